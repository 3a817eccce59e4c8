"""The cells of a request as a model's values, with text read as it would be in a file."""

import datetime
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import HedgerowError
from hedgerow.table import few_rows
from hedgerow.table.following import FORMS, spelling_of
from hedgerow.table.frames import arrow_column
from hedgerow.table.inputs import ArrowTable, MatrixTable
from hedgerow.table.kinds import MOMENTS, NUMERIC, Kind, kind_of_type
from hedgerow.table.schema import Schema
from hedgerow.table.text.forms import parse, without_marked
from hedgerow.table.text.levels import KnownLevels
from hedgerow.table.text.remarks import not_readable, shortened
from hedgerow.table.values import MatrixValues, Values

Columns = dict[str, Sequence[Any] | np.ndarray]

_MOST_CELLS_ONE_BY_ONE = 64
"""Rows of a column. Arrow costs tens of microseconds a column, however short."""
_MOST_RETYPINGS_KEPT = 1024
_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")


class Reader:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._known = {
            column: KnownLevels(levels, spelling_of(schema, column).missing)
            for column, levels in schema.level_sets.items()
        }
        self._has_marks = any(spelling_of(schema, column).missing for column in schema.spellings)
        self._last_match: tuple[list[str] | None, list[int] | None] = None, None
        self._encoders: list[Callable[[Any], float]] | None = None
        if schema.names is not None:
            self._encoders = [self._plain_encoder(column) for column in range(schema.n_columns)]

    def values(self, columns: Columns) -> Values:
        """Columns of equal length, matched by name, or by position if the model's have none."""
        cells = list(columns.values())
        names = list(columns)
        if self.schema.names is None and set(names) == {f"x{at}" for at in range(len(names))}:
            cells = [columns[f"x{at}"] for at in range(len(names))]
        elif self.schema.names is None:
            raise HedgerowError(
                f"The model's {self.schema.n_columns:,} columns have no names. Send each row as a list, or "
                "call them x0, x1 and so on."
            )
        n_rows = len(cells[0]) if cells else 0
        if (positions := self._positions_of(names)) is not None:
            cells = [cells[at] if at >= 0 else [None] * n_rows for at in positions]
        if not n_rows:
            raise HedgerowError("The request has no rows.")
        if n_rows <= _MOST_CELLS_ONE_BY_ONE and (matrix := self._plain_matrix(cells)) is not None:
            return MatrixValues(MatrixTable(matrix))
        arrays = [self.read(column, own) for column, own in enumerate(cells)]
        return self.schema.values(ArrowTable(arrays, self.schema.names))

    def _positions_of(self, names: list[str]) -> list[int] | None:
        """Matching loosely is slow, and a caller mostly sends the same names each time."""
        last_names, positions = self._last_match
        if names != last_names:
            found = self.schema.positions_in(names, len(names), "The request")
            positions = None if found is None else found.tolist()
            self._last_match = names, positions
        return positions

    def matrix_values(self, rows: Any) -> Values:
        """Rows that hold every column, in the order of training."""
        self.schema.positions_in(None, len(rows[0]), "The request")
        if not isinstance(rows, np.ndarray):
            if any(len(row) != len(rows[0]) for row in rows):
                raise HedgerowError("The rows differ in length. Give each row one value for every column.")
            is_numeric = all(set(map(type, row)) <= {float, int, type(None)} for row in rows)
            if not (is_numeric and self.schema.takes_raw_numbers):
                return self.values(self._by_name(zip(*rows, strict=True)))
            rows = np.array(rows, np.float64)
        if self.schema.takes_raw_numbers and not self._has_marks:
            return self.schema.values(rows)
        return self.values(self._by_name(rows.T))

    def _by_name(self, columns: Any) -> Columns:
        return {self.schema.name_of(column): cells for column, cells in enumerate(columns)}

    def read(self, column: int, cells: Any) -> pa.Array:
        """One column as Arrow, in the kind and with the levels of training."""
        kind, name = Kind(self.schema.kinds[column]), self.schema.name_of(column)
        if kind not in FORMS:
            return pa.nulls(len(cells))
        if isinstance(cells, list | tuple):
            cells = np.fromiter(cells, object, len(cells))
        array, trained = arrow_column(cells, name), spelling_of(self.schema, column)
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        if array.null_count == len(array):
            return pa.nulls(len(array))
        if kind != Kind.CATEGORY and kind_of_type(array.type) != Kind.CATEGORY:
            return without_marked(array, trained.missing)
        if kind <= Kind.INTEGER and isinstance(cells, np.ndarray) and float in map(type, cells):
            return self._read_floats_apart(column, cells)
        form = FORMS[kind]._replace(unit=trained.unit if kind <= Kind.INTEGER else "")
        parsed = parse(array, name, form, trained.missing)
        if kind == Kind.CATEGORY:
            return self._known[column].match(parsed.values()).values()
        if parsed.strays:
            row, text = parsed.strays[0]
            advice = "Send null for a value that is unknown."
            place = f"Row {row + 1:,}, column {name!r}"
            raise HedgerowError(f"{not_readable(place, text, form, parsed.n_strays)} {advice}")
        style = trained.style or "."
        if parsed.ambiguous and style not in parsed.readings:
            raise HedgerowError(
                f"Column {name!r}: {shortened(parsed.ambiguous.text)} could be read in more than one way. "
                "Send dates as YYYY-MM-DD."
            )
        values = parsed.values(style)
        return values.view(pa.time64("us")) if kind == Kind.TIME and parsed.n_filled else values

    def _read_floats_apart(self, column: int, cells: np.ndarray) -> pa.Array:
        """Read as text beside the others, 1.234 would be 1234 to a model that knows decimal commas."""
        floats = self.read(column, [cell if type(cell) is float else None for cell in cells])
        others = self.read(column, [None if type(cell) is float else cell for cell in cells])
        if floats.null_count == len(floats):  # NaN among integers that float64 would round
            return others
        return pc.coalesce(floats, others.cast(pa.float64(), safe=False))

    def _plain_matrix(self, cells: list[Any]) -> np.ndarray | None:
        if self._encoders is None:
            return None
        try:
            by_column = [
                list(map(encode, own.tolist() if isinstance(own, np.ndarray) else own))
                for encode, own in zip(self._encoders, cells, strict=True)
            ]
        except few_rows.NotPlainError, OverflowError, ValueError:
            return None
        return np.ascontiguousarray(np.array(by_column).T)

    def _plain_encoder(self, column: int) -> Callable[[Any], float]:
        """For cells that need no reading: numbers, gaps, known levels and ISO dates."""
        kind = Kind(self.schema.kinds[column])
        encode = few_rows.encoder_of(
            kind, self.schema.level_sets.get(column), self.schema.origins.get(column, 0)
        )

        @lru_cache(_MOST_RETYPINGS_KEPT)
        def encode_retyped(text: str) -> float:
            return encode(self.read(column, [text])[0].as_py())

        def encode_level(cell: Any) -> float:
            code = encode(cell)
            if code == code or type(cell) is not str:
                return code
            return (encode_retyped if len(cell) < 100 else encode_retyped.__wrapped__)(cell)

        def encode_moment(cell: Any) -> float:
            is_iso = type(cell) is str and _ISO_MOMENT.fullmatch(cell)
            return encode(datetime.datetime.fromisoformat(cell) if is_iso else cell)

        def encode_unmarked(cell: Any) -> float:
            if cell in marked_numbers if type(cell) in (int, float) else cell in marks:
                raise few_rows.NotPlainError
            return plain(cell)

        plain = encode_level if kind == Kind.CATEGORY else encode_moment if kind in MOMENTS else encode
        marks = spelling_of(self.schema, column).missing
        marked_numbers = {float(mark) for mark in marks if re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", mark)}
        return encode_unmarked if marks and kind in (*NUMERIC, *MOMENTS) else plain
