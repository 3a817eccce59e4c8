"""What a schema needs to know of a table, in a form that adds up over batches, partitions and sites."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import HedgerowError
from hedgerow.table.inputs import ArrowTable, MatrixTable, SparseTable, Table
from hedgerow.table.kinds import (
    EXACT_INTEGERS,
    Column,
    Kind,
    as_text,
    chunks_of,
    common_kind,
    kind_of_dtype,
    kind_of_type,
    minus_origin,
    ticks_of,
    to_numpy,
)

_ID_WORD = re.compile(r"(?i:^(u?u|gu|row)?id[\W_]|(^|[\W_])(u?u|gu|row)?id$)|[a-z0-9]I[dD]$|^I[dD][A-Z][a-z]")
_ROW_NUMBER = re.compile(r"(?i)(index|idx|row[\W_]?(n(o|r|um|umber|ames))?|unnamed: 0|__index_level_0__|#|)")


def is_named_like_id(name: str) -> bool:
    return bool(_ID_WORD.search(name) or _ROW_NUMBER.fullmatch(name))


@dataclass(frozen=True)
class ColumnSurvey:
    """The findings on a column that needs more than its kind."""

    counts: pa.Table | None = None
    """Of a category: each `level`, and the `rows` that have it."""
    span: tuple[int, int] | None = None
    """The least and greatest value (in seconds, for times), where float64 might not hold them."""
    rounded: bool = False
    """Whether different integers fall on one float64 even when counted from an origin."""
    repeats: bool = False
    """Whether an integer column named like an id has a value twice within one batch."""
    spelling: str = ""

    def merge(self, other: ColumnSurvey) -> ColumnSurvey:
        counts = [part.counts for part in (self, other) if part.counts is not None]
        ends = [*(self.span or ()), *(other.span or ())]
        return ColumnSurvey(
            counts=add_counts(counts) if counts else None,
            span=(min(ends), max(ends)) if ends else None,
            rounded=self.rounded or other.rounded,
            repeats=self.repeats or other.repeats,
            spelling=self.spelling or other.spelling,
        )

    @property
    def origin(self) -> int:
        """The value nearest to zero, so that a far-off sentinel costs the small values nothing."""
        return 0 if self.span is None else min(max(0, self.span[0]), self.span[1])


@dataclass(frozen=True)
class Survey:
    names: list[str] | None
    kinds: np.ndarray
    n_rows: int
    columns: dict[int, ColumnSurvey] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table) -> Survey:
        if isinstance(table, ArrowTable):
            kinds = np.empty(table.n_columns, np.uint8)
            details = range(table.n_columns)
        else:
            assert isinstance(table, MatrixTable | SparseTable)
            dtype = table.matrix.dtype if isinstance(table, MatrixTable) else table.sparse.dtype
            kinds = np.full(table.n_columns, kind_of_dtype(dtype), np.uint8)
            details = _integers_to_look_at(table)  # type: ignore[assignment]
        columns = {}
        for position in details:
            id_like = table.names is not None and is_named_like_id(table.names[position])
            kinds[position], found = _survey_column(table, position, id_like)
            if isinstance(table, ArrowTable) and table.spellings[position]:
                found = replace(found, spelling=table.spellings[position])
            if found is not _NOTHING:
                columns[position] = found
        if isinstance(table, SparseTable) and table.spelling:
            columns[0] = ColumnSurvey(spelling=table.spelling)
        return cls(table.names, kinds, table.n_rows, columns)

    def merge(self, other: Survey) -> Survey:
        """The survey of both parts' rows. The parts must have the same columns in the same order."""
        if self.names != other.names or len(self.kinds) != len(other.kinds):
            odd = sorted(set(self.names or ()) ^ set(other.names or ()))
            detail = f"only one has {odd[0]!r}" if odd else "their number or order differs"
            raise HedgerowError(f"Two parts of the table have different columns: {detail}.")
        kinds = self.kinds.copy()
        for position in np.flatnonzero(self.kinds != other.kinds):
            ours, theirs = Kind(self.kinds[position]), Kind(other.kinds[position])
            if (kind := common_kind(ours, theirs)) is None:
                name = self.names[position] if self.names else int(position)
                raise HedgerowError(
                    f"Column {name!r} is {ours.name.lower()} in "
                    f"one part of the table and {theirs.name.lower()} in another. Give it one type."
                )
            kinds[position] = kind
        columns = {
            position: self.columns.get(position, _NOTHING).merge(other.columns.get(position, _NOTHING))
            for position in sorted({*self.columns, *other.columns})
        }
        return Survey(self.names, kinds, self.n_rows + other.n_rows, columns)


_NOTHING = ColumnSurvey()


def _integers_to_look_at(table: MatrixTable | SparseTable) -> list[int]:
    """The columns of a matrix that may be identifiers or too large for float64."""
    if isinstance(table, SparseTable) or table.matrix.dtype.kind not in "iu" or not table.n_rows:
        return []
    matrix = table.matrix
    found = {position for position, name in enumerate(table.names or ()) if is_named_like_id(name)}
    if matrix.itemsize == 8 and max(int(matrix.max()), -int(matrix.min())) > EXACT_INTEGERS:
        large = (matrix.max(axis=0) > EXACT_INTEGERS) | (matrix.min(axis=0) < -EXACT_INTEGERS)
        found.update(np.flatnonzero(large).tolist())
    return sorted(found)


def _survey_column(table: Table, position: int, id_like: bool) -> tuple[Kind, ColumnSurvey]:
    if isinstance(table, ArrowTable):
        whole = table.columns[position]
        if pa.types.is_floating(whole.type) and table.n_rows and not whole.null_count:
            return Kind.NUMBER, _NOTHING
    column = table.column(position)
    kind = kind_of_type(column.type)
    assert kind is not None
    if column.null_count == len(column):
        return Kind.EMPTY, _NOTHING
    if kind == Kind.CATEGORY:
        return kind, ColumnSurvey(counts=_count_levels(column))
    if kind == Kind.INTEGER:
        return kind, _survey_integers(column, id_like)
    if getattr(column.type, "unit", None) == "ns":
        # Seconds since 1970 keep microseconds apart in a float64. Only finer times need an origin.
        ticks = to_numpy(ticks_of(column)[0].drop_null())
        if (ticks % 1000).any():
            return kind, ColumnSurvey(span=(int(ticks.min()) // 10**9, int(ticks.max()) // 10**9))
    return kind, _NOTHING


def _survey_integers(column: Column, id_like: bool) -> ColumnSurvey:
    if column.type.bit_width < 64 and not id_like:
        return _NOTHING
    numbers = to_numpy(column.drop_null())
    least, greatest = int(numbers.min()), int(numbers.max())
    found = _NOTHING
    if max(greatest, -least) > EXACT_INTEGERS:
        found = ColumnSurvey(span=(least, greatest))
    if id_like or greatest - least > EXACT_INTEGERS:
        ordered = np.sort(numbers)
        steps = ordered[1:] != ordered[:-1]
        rounded = found.span is not None and (np.diff(minus_origin(ordered, found.origin))[steps] == 0).any()
        found = replace(found, repeats=not steps.all(), rounded=bool(rounded))
    return found


def _count_levels(column: Column) -> pa.Table:
    if not pa.types.is_dictionary(column.type):
        counted = pc.value_counts(column)
        return _counts(counted.field("values"), counted.field("counts"))
    return add_counts(
        [
            _counts(
                chunk.dictionary,
                np.bincount(to_numpy(chunk.indices.drop_null()), None, len(chunk.dictionary)),
            )
            for chunk in chunks_of(column)
        ]
    )


def _counts(levels: pa.Array, rows: pa.Array | np.ndarray) -> pa.Table:
    counts = pa.table({"level": as_text(levels), "rows": rows})
    return counts.filter(pc.and_(counts["level"].is_valid(), pc.greater(counts["rows"], 0)))


def add_counts(parts: list[pa.Table]) -> pa.Table:
    joined = pa.concat_tables(parts)
    encoded = joined["level"].combine_chunks().dictionary_encode()
    rows = np.bincount(to_numpy(encoded.indices), to_numpy(joined["rows"]), len(encoded.dictionary))
    return pa.table({"level": encoded.dictionary, "rows": rows.astype(np.int64)})
