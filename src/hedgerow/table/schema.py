"""What each column of the training table was taken for. A model reads every later table through it."""

import datetime
import math
import warnings
from dataclasses import dataclass, field, fields
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.runtime.state import State, array_of, require
from hedgerow.table import few_rows
from hedgerow.table.inputs import MatrixTable, SparseTable, Table, as_table
from hedgerow.table.kinds import SECONDS_PER_DAY, TEMPORAL, Kind
from hedgerow.table.limits import MAX_COLUMNS, MAX_LEVELS, refuse_over
from hedgerow.table.names import find_names, listed, suggestion
from hedgerow.table.survey import ColumnSurvey, Survey, is_named_like_id
from hedgerow.table.values import ColumnValues, MatrixValues, SparseValues, Values

FEW_LEVELS = 32
MIN_LEVEL_ROWS = 5
"""With more than `FEW_LEVELS` levels, rarer ones count as missing, which keeps names out of a model."""
_MIN_IDENTIFIER_ROWS = 10  # fewer rows than this can all differ by chance


class ColumnDescription(NamedTuple):
    name: str
    kind: str
    detail: str


@dataclass(eq=False)
class Schema:
    names: list[str] | None
    kinds: np.ndarray
    """The `Kind` of each column, as uint8."""
    level_sets: dict[int, pa.Array] = field(default_factory=dict)
    """The sorted levels of each category column. Level i has the code i + 1."""
    origins: dict[int, int] = field(default_factory=dict)
    """What is subtracted from a column whose values float64 would not keep apart."""
    spellings: dict[int, str] = field(default_factory=dict)
    """The file reader's notes on how a column was written, which it follows again at prediction."""
    optional: frozenset[int] = frozenset()
    """Columns that a later table may lack, which are then missing in every row. Not stored."""

    @classmethod
    def learn(cls, table: Table) -> Schema:
        return cls.from_survey(Survey.of(table))

    @classmethod
    def from_survey(cls, survey: Survey) -> Schema:
        schema = cls(survey.names, survey.kinds.copy())
        if survey.names is not None and survey.n_rows > 1:
            for column in np.flatnonzero(survey.kinds == Kind.INTEGER).tolist():
                repeats = survey.columns.get(column, ColumnSurvey()).repeats
                if not repeats and is_named_like_id(survey.names[column]):
                    schema.kinds[column] = Kind.IDENTIFIER
        rounded = []
        for column, found in survey.columns.items():
            if found.counts is not None:
                schema._choose_levels(column, found.counts)
            if schema.kinds[column] == Kind.IDENTIFIER:
                continue
            if found.origin:
                schema.origins[column] = found.origin
            if found.spelling:
                schema.spellings[column] = found.spelling
            if found.rounded:
                rounded.append(schema.name_of(column))
        if rounded:
            warnings.warn(
                f"The integers of {listed(rounded)} span more than 2**53, so close ones count as equal. "
                "If they are codes, pass them as text.",
                HedgerowWarning,
                stacklevel=2,
            )
        return schema

    def _choose_levels(self, column: int, counts: pa.Table) -> None:
        name, levels = self.name_of(column), counts["level"]
        if len(levels) > FEW_LEVELS:
            levels = levels.filter(pc.greater_equal(counts["rows"], MIN_LEVEL_ROWS))
        elif len(levels) >= (2 if is_named_like_id(name) else _MIN_IDENTIFIER_ROWS):
            levels = levels if pc.max(counts["rows"]).as_py() > 1 else levels[:0]
        refuse_over(MAX_LEVELS, len(levels), f"Column {name!r}", "levels", "Drop it, or group its levels.")
        if len(levels):
            self.level_sets[column] = levels.combine_chunks().sort()
        else:
            self.kinds[column] = Kind.IDENTIFIER if len(counts) else Kind.EMPTY

    @cached_property
    def n_columns(self) -> int:
        return len(self.kinds)

    @cached_property
    def features(self) -> np.ndarray:
        """The columns that a model may use."""
        return np.flatnonzero(self.kinds != np.uint8(Kind.IDENTIFIER))

    @cached_property
    def n_levels(self) -> np.ndarray:
        """For each column, its number of levels, or 0 if its values are ordered."""
        n_levels = np.zeros(self.n_columns, np.int64)
        n_levels[list(self.level_sets)] = [len(levels) for levels in self.level_sets.values()]
        return n_levels

    @cached_property
    def takes_raw_numbers(self) -> bool:
        """Whether a numeric matrix with these columns needs no conversion."""
        return not (self.level_sets or self.origins or np.isin(self.kinds, TEMPORAL).any())

    @cached_property
    def _cell_encoders(self) -> list[few_rows.Encoder]:
        return [
            few_rows.encoder_of(Kind(kind), self.level_sets.get(column), self.origins.get(column, 0))
            for column, kind in enumerate(self.kinds.tolist())
        ]

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, so that predicting does not change a model's pickle."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def levels(self, column: int) -> list[str]:
        return self.level_sets[column].to_pylist() if column in self.level_sets else []

    def name_of(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def describe(self, limit: int | None = None) -> list[ColumnDescription]:
        """What each of the first `limit` columns was taken for."""
        return [
            ColumnDescription(self.name_of(column), Kind(kind).name.lower(), self._detail(column))
            for column, kind in enumerate(self.kinds[:limit].tolist())
        ]

    def _detail(self, column: int) -> str:
        if self.kinds[column] == Kind.IDENTIFIER:
            return "ignored: its values hardly repeat"
        count = self.n_levels[column]
        return f"{count:,} level{'s' * int(count > 1)}" if count else ""

    def user_value(self, column: int, value: float) -> Any:
        """A value of `Values.block` in the user's terms: a level, number, date, time or duration.

        A threshold is rounded down to one that the column can hold (times, to the microsecond), so that
        `x <= value` and `x <= user_value(column, value)` choose the same rows.
        """
        kind = int(self.kinds[column])  # NumPy takes microseconds to compare its own with a Kind
        if not math.isfinite(value):
            return None if math.isnan(value) else float(value)
        if kind == Kind.CATEGORY:
            return self.level_sets[column][int(value) - 1].as_py()
        origin = self.origins.get(column, 0)
        if kind == Kind.BOOLEAN:
            return bool(value >= 1)
        if kind == Kind.INTEGER:
            return math.floor(value) + origin
        if kind not in TEMPORAL:
            return float(value) + origin
        micros = round(Fraction(float(value)) * 10**6)
        if micros // 10**6 + micros % 10**6 / 10**6 > value:
            micros -= 1
        elapsed = datetime.timedelta(seconds=origin, microseconds=micros)
        if kind == Kind.DURATION:
            return elapsed
        if kind == Kind.TIME:
            return (
                datetime.datetime.min
                + datetime.timedelta(0, 0, micros % (SECONDS_PER_DAY * 10**6))
                + datetime.timedelta(seconds=origin)
            ).time()
        moment = datetime.datetime(1970, 1, 1) + elapsed
        return moment.date() if kind == Kind.DATE else moment

    def values(self, X: Any) -> Values:
        """`X` as numbers, with its columns matched to this schema's."""
        if (
            type(X) is np.ndarray
            and self.takes_raw_numbers
            and X.shape[1:] == self.kinds.shape
            and X.dtype.kind in "fiub"
            and len(X)
        ):
            return MatrixValues(MatrixTable(X))
        if isinstance(X, Values):
            return X
        if self.n_columns <= few_rows.MOST_COLUMNS and (found := few_rows.python_rows(X)):
            names, rows = found
            matrix = few_rows.encode(rows, self._cell_encoders, self.positions_in(names, len(names)))
            if matrix is not None:
                return MatrixValues(MatrixTable(matrix))
        table = as_table(X)
        positions = self.positions_in(table.names, table.n_columns)
        is_whole = not self.optional or positions is None or positions.min() >= 0
        if isinstance(table, MatrixTable) and self.takes_raw_numbers and is_whole:
            return MatrixValues(table, positions)
        if isinstance(table, SparseTable) and self.takes_raw_numbers:
            return SparseValues(table)
        return ColumnValues(self, table, positions)

    def positions_in(self, names: list[str] | None, n_columns: int, holder: str = "X") -> np.ndarray | None:
        """Where each column is in another table (-1 if absent and not needed). None if all are in place."""
        if names is None or self.names is None:
            if n_columns != self.n_columns:
                raise HedgerowError(
                    f"{holder} has {n_columns} features, but Hedgerow is expecting {self.n_columns} features "
                    "as input. Columns without names are matched by position."
                )
            return None
        if names == self.names:
            return None
        positions = np.array(find_names(self.names, names))
        lacking = self.features[positions[self.features] < 0].tolist()
        if absent := [self.names[column] for column in lacking if column not in self.optional]:
            spare = [names[position] for position in sorted(set(range(len(names))).difference(positions))]
            hint = suggestion(absent[0], spare) if spare else ""
            advice = hint if hint.endswith("?") else "Add what is lacking, with empty cells if unknown."
            raise HedgerowError(
                f"{holder} lacks the column{'s' * (len(absent) > 1)} {listed(absent)}, which the model was "
                f"trained on. {advice}"
            )
        return positions

    def to_state(self) -> State:
        uniform = (self.kinds == self.kinds[0]).all()
        return {
            "names": self.names,
            "n_columns": self.n_columns,
            "kinds": self.kinds[:1] if uniform else self.kinds,
            "levels": [[column, levels.to_pylist()] for column, levels in self.level_sets.items()],
            "origins": [list(pair) for pair in self.origins.items()],
            "spellings": [list(pair) for pair in self.spellings.items()],
        }

    @classmethod
    def from_state(cls, state: State) -> Schema:
        names, n_columns, kinds = state["names"], state["n_columns"], array_of(state, "kinds", np.uint8)
        require(
            type(n_columns) is int and 0 < n_columns <= MAX_COLUMNS, "the number of columns is out of range"
        )
        require(len(kinds) in (1, n_columns) and kinds.max() <= max(Kind), "the columns' kinds are not valid")
        kinds = np.full(n_columns, kinds)
        require(names is None or (_are_distinct_texts(names) and len(names) == n_columns), "bad column names")
        levels, origins, spellings = (dict(state[key]) for key in ("levels", "origins", "spellings"))
        columns = [*levels, *origins, *spellings]
        require(all(type(column) is int and 0 <= column < n_columns for column in columns), "no such column")
        require(
            sorted(levels) == np.flatnonzero(kinds == Kind.CATEGORY).tolist(), "levels do not match kinds"
        )
        require(
            all(_are_distinct_texts(x) and 0 < len(x) <= MAX_LEVELS for x in levels.values()), "bad levels"
        )
        require(
            all(type(origin) is int and abs(origin) < 1 << 64 for origin in origins.values()), "bad origin"
        )
        require(all(type(spelling) is str for spelling in spellings.values()), "bad spelling")
        level_sets = {column: pa.array(texts, pa.large_string()) for column, texts in levels.items()}
        return cls(names, kinds, level_sets, origins, spellings)


def _are_distinct_texts(texts: Any) -> bool:
    return (
        isinstance(texts, list) and all(type(text) is str for text in texts) and len(set(texts)) == len(texts)
    )
