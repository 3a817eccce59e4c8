"""A table seen through a schema: blocks of floats, whatever form the user's data has.

NaN is a gap or an unseen level, infinity is a value, a category is a code from 1, and times are seconds.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.table.inputs import ALL_ROWS, MatrixTable, Rows, SparseTable, Table
from hedgerow.table.kinds import (
    NUMERIC,
    Column,
    Kind,
    as_text,
    common_kind,
    kind_of_type,
    level_codes,
    ordered_values,
)

if TYPE_CHECKING:
    from hedgerow.table.schema import Schema

_CASTS = {
    Kind.NUMBER: [pa.float64()],
    Kind.INTEGER: [pa.int64(), pa.float64()],
    Kind.BOOLEAN: [pa.bool_(), pa.float64()],
    Kind.DATE: [pa.timestamp("us")],
    Kind.DATETIME: [
        pa.timestamp("us"),
        pa.timestamp("us", "UTC"),
        pa.timestamp("ns"),
        pa.timestamp("ns", "UTC"),
    ],
}


class Values(ABC):
    n_rows: int
    matrix: np.ndarray | None = None
    """The user's own array, if it can be read as it is."""
    sparse: Any = None
    """The user's SciPy matrix, in CSR or CSC form."""

    @property
    def float_rows(self) -> np.ndarray | None:
        """`matrix`, if kernels can read its rows in place."""
        matrix = self.matrix
        is_ready = (
            matrix is not None and matrix.dtype in (np.float32, np.float64) and matrix.flags.c_contiguous
        )
        return matrix if is_ready else None

    def block_with(self, rows: slice, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A block that has `columns` and maybe others, which spares a copy, and where in it they are."""
        if (matrix := self.float_rows) is not None:
            return matrix[rows], columns
        return self.block(rows, columns), np.arange(len(columns), dtype=columns.dtype)

    @abstractmethod
    def take(self, rows: Rows) -> Values:
        """The given rows, by number or by mask."""

    def take_ascending(self, rows: np.ndarray) -> Values:
        """`take`, without a copy if the rows adjoin."""
        if len(rows) == self.n_rows:
            return self
        are_a_run = len(rows) and rows[-1] - rows[0] < len(rows)
        return self.take(slice(rows[0], rows[-1] + 1) if are_a_run else rows)

    @abstractmethod
    def block(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        """float32 or float64, (rows, columns), in either memory order. It may be a view: never write."""


def _float_type(*dtypes: np.dtype) -> type:
    """The narrower float type that loses none of the values."""
    narrow = all(dtype.itemsize <= (4 if dtype.kind == "f" else 2) for dtype in dtypes)
    return np.float32 if narrow else np.float64


class MatrixValues(Values):
    def __init__(self, table: MatrixTable, positions: np.ndarray | None = None):
        self._table, self._positions, self.n_rows = table, positions, table.n_rows
        if positions is None and table.chosen is None:
            self.matrix = table.matrix

    def take(self, rows: Rows) -> MatrixValues:
        return MatrixValues(self._table.take(rows), self._positions)

    def block(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        cells = self._table.cells(rows, columns if self._positions is None else self._positions[columns])
        return cells.astype(_float_type(cells.dtype), copy=False)


class SparseValues(Values):
    def __init__(self, table: SparseTable):
        self._table, self.sparse, self.n_rows = table, table.sparse, table.n_rows

    def take(self, rows: Rows) -> SparseValues:
        return SparseValues(self._table.take(rows))

    def block(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        part = self.sparse[rows][:, columns] if self.sparse.format == "csr" else self.sparse[:, columns][rows]
        return part.toarray().astype(_float_type(part.dtype), copy=False)


class ColumnValues(Values):
    """Converts a column when it is first read. One that maps a file is converted afresh for each block."""

    def __init__(self, schema: Schema, table: Table, positions: np.ndarray | None):
        self._schema, self._table, self._positions, self.n_rows = schema, table, positions, table.n_rows
        self._on_disk = getattr(table, "release", None) is not None
        self._converted: dict[int, np.ndarray] = {}

    def take(self, rows: Rows) -> ColumnValues:
        return ColumnValues(self._schema, self._table.take(rows), self._positions)

    def block(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        parts = [self._read(column, rows) for column in np.asarray(columns).tolist()]
        n_rows = len(range(self.n_rows)[rows])
        block: np.ndarray = np.empty((len(parts), n_rows), _float_type(*{part.dtype for part in parts}))
        for target, part in zip(block, parts, strict=True):
            target[:] = part
        return block.T

    def _read(self, column: int, rows: slice) -> np.ndarray:
        if self._on_disk:
            return self._convert(column, rows)
        if column not in self._converted:
            self._converted[column] = self._convert(column, ALL_ROWS)
        return self._converted[column][rows]

    def _convert(self, column: int, rows: slice) -> np.ndarray:
        kind = Kind(self._schema.kinds[column])
        position = column if self._positions is None else int(self._positions[column])
        if kind not in (Kind.EMPTY, Kind.IDENTIFIER) and position >= 0:
            cells = self._table.column(position, rows)
            if kind == Kind.CATEGORY:
                return level_codes(cells, self._schema.level_sets[column])
            if cells.null_count < len(cells):
                cells = _as_kind(cells, kind, self._schema.name_of(column))
                return ordered_values(cells, self._schema.origins.get(column, 0))
        return np.broadcast_to(np.float32(np.nan), len(range(self.n_rows)[rows]))


def _as_kind(cells: Column, kind: Kind, name: str) -> Column:
    """`cells` in a type of the trained kind. Text is taken only in the plain spelling of JSON."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    found = kind_of_type(cells.type)
    if found is not None and common_kind(found, kind) is not None:
        return cells
    present = as_text(cells).drop_null()
    if not len(present):
        return pa.nulls(len(cells), pa.float32())
    example = present[0].as_py()
    for arrow_type in _CASTS.get(kind, []) if found == Kind.CATEGORY else []:
        try:
            return cells.cast(arrow_type)
        except pa.ArrowInvalid as error:
            example = str(error).partition("'")[2].rpartition("'")[0] or example
    raise HedgerowError(
        f"Column {name!r} held {'number' if kind in NUMERIC else kind.name.lower()}s in training, but now "
        f"holds {example!r} ({cells.type}). Convert it to the type that it had in training."
    )
