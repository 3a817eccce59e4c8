"""A row's strongest contributions, in words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hedgerow.report.wording import plain, threshold
from hedgerow.table.inputs import Table
from hedgerow.table.kinds import Kind, as_text
from hedgerow.table.schema import Schema
from hedgerow.table.values import Values

_NEGLIGIBLE = 1e-9
_VISIBLE = 0.0005


class Reason(NamedTuple):
    column: str
    text: str
    """Such as "income is 42400" or "housing is missing"."""
    contribution: float


class Explanation(NamedTuple):
    """One row's. `str` gives it as a sum."""

    prediction: Any
    label: Any
    """The class that the figures are about."""
    probability: float
    base: float
    score: float
    """The probability before any calibration."""
    reasons: tuple[Reason, ...]

    @property
    def rest(self) -> float:
        """What all the other columns add."""
        return self.score - self.base - sum(reason.contribution for reason in self.reasons)

    def __str__(self) -> str:
        about = ", with" if self.label == self.prediction else f", while {plain(self.label)} has"
        lines = [f"{plain(self.prediction)}{about} probability {self.probability:.3f}"]
        lines.append(f"  {self.base:6.3f}  to start with")
        lines += [f"  {reason.contribution:+.3f}  {reason.text}" for reason in self.reasons]
        if abs(rest := self.rest) >= _VISIBLE:
            lines.append(f"  {rest:+.3f}  the other columns together")
        if abs(self.probability - self.score) >= _VISIBLE:
            lines.append(f"  {self.probability - self.score:+.3f}  calibration")
        return "\n".join(lines)


def shown_value(schema: Schema, column: int, value: float) -> str:
    """A value of `Values.block` as the user would write it."""
    found = threshold(schema, column, value)
    if isinstance(found, bool):
        return str(found).lower()
    if int(schema.kinds[column]) == Kind.INTEGER and value % 1 and np.isfinite(value):
        found = value + schema.origins.get(column, 0)
    if isinstance(found, float):
        # A float32 has digits in float64 that nobody wrote.
        with np.errstate(over="ignore"):
            is_narrow = float(np.float32(found)) == found and not found.is_integer()
        return (str(np.float32(found)) if is_narrow else repr(found)).removesuffix(".0")
    return repr(found) if isinstance(found, str) else str(found)


class Phrases:
    """What the cells of some rows hold."""

    def __init__(self, schema: Schema, table: Table, values: Values) -> None:
        self._schema, self._table, self._values = schema, table, values
        self._positions = schema.positions_in(table.names, table.n_columns)
        self._known: dict[tuple[int, float], tuple[str, str]] = {}
        self._typed: dict[int, Any] = {}

    def cells(self, columns: np.ndarray) -> np.ndarray:
        """The values of each row's own `columns`."""
        rows = np.broadcast_to(np.arange(len(columns))[:, None], columns.shape)
        if self._values.matrix is not None:
            return self._values.matrix[rows, columns]
        return np.asarray(self._values.sparse[rows.ravel(), columns.ravel()], np.float64).reshape(
            columns.shape
        )

    def of(self, row: int, column: int, value: float) -> tuple[str, str]:
        """The column's name, and a phrase."""
        if (known := self._known.get((column, value))) is not None:
            return known
        name = self._schema.name_of(column)
        if value != value:
            return name, f"{plain(name)} is {self._gap(row, column)}"
        self._known[column, value] = name, f"{plain(name)} is {shown_value(self._schema, column, value)}"
        return self._known[column, value]

    def _gap(self, row: int, column: int) -> str:
        position = column if self._positions is None else int(self._positions[column])
        if int(self._schema.kinds[column]) != Kind.CATEGORY or position < 0:
            return "missing"
        if column not in self._typed:
            self._typed[column] = as_text(self._table.column(position))
        typed = self._typed[column][row].as_py()
        return "missing" if typed is None else f"{typed!r}, a rare or new level that counts as missing"


def strongest(
    credits: np.ndarray, columns: np.ndarray, top: int, phrases: Phrases
) -> Iterator[tuple[Reason, ...]]:
    """For each row of `credits`, whose columns are `columns`, the largest in size that are not zero."""
    top = min(top, len(columns))
    if not top:
        yield from [()] * len(credits)
        return
    places = np.sort(np.argpartition(-np.abs(credits), top - 1, axis=1)[:, :top], axis=1)
    order = np.argsort(-np.abs(np.take_along_axis(credits, places, 1)), axis=1, kind="stable")
    places = np.take_along_axis(places, order, 1)
    parts = columns[places], phrases.cells(columns[places]), np.take_along_axis(credits, places, 1)
    for row, own in enumerate(zip(*(part.tolist() for part in parts), strict=True)):
        yield tuple(
            Reason(*phrases.of(row, column, value), credit)
            for column, value, credit in zip(*own, strict=True)
            if abs(credit) > _NEGLIGIBLE
        )
