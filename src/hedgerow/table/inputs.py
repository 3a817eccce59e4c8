"""The three forms that a table takes inside Hedgerow: a dense matrix, a sparse matrix and Arrow columns."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.table.frames import arrow_column, is_instance
from hedgerow.table.kinds import Column, chunks_of
from hedgerow.table.limits import MAX_COLUMNS, refuse_over

Rows = slice | np.ndarray
ALL_ROWS = slice(None)
SPELLING_KEY = b"hedgerow.spelling"
"""The Arrow field metadata in which the file reader notes how a column was written."""

_MAX_BYTES_COPIED = 1 << 28


class Table(ABC):
    n_rows: int
    n_columns: int
    names: list[str] | None

    @abstractmethod
    def take(self, rows: Rows) -> Table:
        """The given rows, by number or by mask. A large table is not copied."""

    @abstractmethod
    def select(self, columns: Sequence[int]) -> Table:
        """The columns at the given positions."""

    @abstractmethod
    def column(self, position: int, rows: slice = ALL_ROWS) -> Column:
        """One column as Arrow."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_columns

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, rows: Any) -> Table:
        """Lets scikit-learn's splitters, which write `X[rows, ...]`, divide a table."""
        return self.take(rows[0] if isinstance(rows, tuple) else rows)

    def _names_at(self, columns: Sequence[int]) -> list[str] | None:
        return self.names and [self.names[column] for column in columns]

    def _row_numbers(self, rows: Rows, chosen: np.ndarray | None) -> np.ndarray:
        """`rows` of this table as row numbers of the data beneath, of which it shows `chosen`."""
        return (np.arange(self.n_rows) if chosen is None else chosen)[rows]


class MatrixTable(Table):
    """A numeric array, or the rows `chosen` of it."""

    def __init__(self, matrix: np.ndarray, names: list[str] | None = None, chosen: np.ndarray | None = None):
        self.matrix, self.names, self.chosen = matrix, names, chosen
        self.n_rows, self.n_columns = matrix.shape
        if chosen is not None:
            self.n_rows = len(chosen)

    def take(self, rows: Rows) -> MatrixTable:
        if self.chosen is None and isinstance(rows, slice):
            return MatrixTable(self.matrix[rows], self.names)
        chosen = self._row_numbers(rows, self.chosen)
        if len(chosen) * self.n_columns * self.matrix.itemsize <= _MAX_BYTES_COPIED:
            return MatrixTable(self.matrix[chosen], self.names)
        return MatrixTable(self.matrix, self.names, chosen)

    def select(self, columns: Sequence[int]) -> MatrixTable:
        return MatrixTable(
            self.matrix[:, _as_slice(np.asarray(columns))], self._names_at(columns), self.chosen
        )

    def column(self, position: int, rows: slice = ALL_ROWS) -> Column:
        return arrow_column(self.cells(rows, np.array([position]))[:, 0], str(position))

    def cells(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        """A block in the matrix's own dtype: a view where the columns are adjacent."""
        span = _as_slice(columns)
        if self.chosen is None:
            return self.matrix[rows, span]
        return self.matrix[self.chosen[rows] if isinstance(span, slice) else self.chosen[rows, None], span]


class SparseTable(Table):
    """A SciPy matrix in CSR or CSC form, with sorted indices and no repeated entry."""

    def __init__(self, sparse: Any, spelling: str = ""):
        self.sparse, self.names, self.spelling = sparse, None, spelling
        self.n_rows, self.n_columns = sparse.shape

    def take(self, rows: Rows) -> SparseTable:
        return _from_sparse(self.sparse[rows], self.spelling)

    def select(self, columns: Sequence[int]) -> SparseTable:
        return _from_sparse(self.sparse[:, columns])

    def column(self, position: int, rows: slice = ALL_ROWS) -> Column:
        return pa.array(self.sparse[rows, position : position + 1].toarray()[:, 0], from_pandas=True)


class ArrowTable(Table):
    """Arrow columns, or the rows `chosen` of them.

    Columns that map a file come with `release`, which gives the pages read so far back to the system.
    """

    def __init__(
        self,
        columns: list[Column],
        names: list[str] | None,
        spellings: list[str] | None = None,
        chosen: np.ndarray | None = None,
        release: Callable[[], None] | None = None,
    ):
        self.columns, self.names, self.chosen, self.release = columns, names, chosen, release
        self.spellings = spellings or [""] * len(columns)
        self.n_columns = len(columns)
        self.n_rows = len(chosen) if chosen is not None else len(columns[0]) if columns else 0

    def take(self, rows: Rows) -> ArrowTable:
        chosen = self._row_numbers(rows, self.chosen)
        return ArrowTable(self.columns, self.names, self.spellings, chosen, self.release)

    def select(self, columns: Sequence[int]) -> ArrowTable:
        spellings = [self.spellings[column] for column in columns]
        kept = [self.columns[column] for column in columns]
        return ArrowTable(kept, self._names_at(columns), spellings, self.chosen, self.release)

    def column(self, position: int, rows: slice = ALL_ROWS) -> Column:
        if self.release:
            self.release()
        column = self.columns[position]
        return column[rows] if self.chosen is None else _gather(column, self.chosen[rows])


def _gather(column: Column, rows: np.ndarray) -> Column:
    """`column.take(rows)` at a cost that follows `rows`: Arrow's own first joins all the chunks."""
    chunks = chunks_of(column)
    if len(chunks) == 1 or not len(rows):
        return chunks[0].take(rows)
    if (rows[1:] < rows[:-1]).any():
        order = np.argsort(rows)
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return _gather(column, rows[order]).take(back)
    starts = np.cumsum([0, *map(len, chunks)])
    cuts = np.searchsorted(rows, starts)
    used = np.flatnonzero(np.diff(cuts))
    return pa.chunked_array([chunks[i].take(rows[cuts[i] : cuts[i + 1]] - starts[i]) for i in used])


def _as_slice(columns: np.ndarray) -> slice | np.ndarray:
    if len(columns) and columns[-1] - columns[0] == len(columns) - 1 and (np.diff(columns) == 1).all():
        return slice(columns[0], columns[-1] + 1)
    return columns


def as_table(X: Any) -> Table:
    """A user's table in one of the three forms, copied only where its layout demands it."""
    if isinstance(X, Table):
        return X
    table = _convert(X)
    for size, things in ((table.n_columns, "feature(s)"), (table.n_rows, "sample(s)")):
        if not size:
            shape = getattr(X, "shape", table.shape)
            raise HedgerowError(f"X has 0 {things} (shape={shape}) while a minimum of 1 is required.")
    refuse_over(MAX_COLUMNS, table.n_columns, "X", "columns", "Hash the features into fewer columns.")
    return table


def check_names(names: Sequence[str], holder: str) -> None:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise HedgerowError(f"{holder} has {count} columns named {name!r}. Give each a name of its own.")


def _convert(X: Any) -> Table:
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if is_instance(X, "scipy.sparse", "sparray", "spmatrix"):
        _require_2d(X.shape)
        return _from_sparse(X)
    if is_instance(X, "pandas", "DataFrame"):
        return _from_pandas(X)
    if is_instance(X, "polars", "LazyFrame"):
        X = X.collect()
    if is_instance(X, "polars", "DataFrame"):
        return _from_columns(X.get_columns(), X.columns)
    if isinstance(X, Column) or is_instance(X, "pandas", "Series") or is_instance(X, "polars", "Series"):
        _require_2d((len(X),))
    if hasattr(X, "__arrow_c_stream__"):
        arrow = X if isinstance(X, pa.Table) else pa.table(X)
        spellings = [(field.metadata or {}).get(SPELLING_KEY, b"").decode() for field in arrow.schema]
        return _from_columns(arrow.columns, arrow.column_names, spellings)
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        X = {name: [row.get(name) for row in X] for name in dict.fromkeys(key for row in X for key in row)}
    if isinstance(X, Mapping):
        return _from_columns([as_array(cells) for cells in X.values()], [str(name) for name in X])
    return _from_array(as_array(X))


def as_array(cells: Any) -> np.ndarray:
    """Nested lists as an array in which numbers beside text stay numbers."""
    try:
        array = np.asarray(cells)
    except ValueError:
        raise HedgerowError("The rows differ in length. Give each row one value for every column.") from None
    if array.dtype.kind in "US" and not isinstance(cells, np.ndarray):
        return np.array(cells, dtype=object)
    return array


def _require_2d(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise HedgerowError(
            f"Expected a 2D table of rows and columns, got a {len(shape)}D array of shape {shape}. Reshape "
            "your data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )


def _from_array(array: np.ndarray) -> Table:
    if array.dtype.names and array.ndim == 1:
        return _from_columns([array[name] for name in array.dtype.names], list(array.dtype.names))
    _require_2d(array.shape)
    if is_instance(array, "numpy.ma", "MaskedArray"):
        gap: Any = np.nan if array.dtype.kind in "biuf" else None
        array = np.where(np.ma.getmaskarray(array), gap, array)
    array = np.asarray(array)
    if array.dtype.kind in "biuf":
        return MatrixTable(array)
    return _from_columns(list(array.T), None)


def _from_sparse(sparse: Any, spelling: str = "") -> SparseTable:
    if sparse.dtype.kind not in "biuf":
        raise HedgerowError("Complex data not supported: split it into real and imaginary columns.")
    if sparse.format not in ("csr", "csc"):
        sparse = sparse.tocsr()
    if not sparse.has_canonical_format:
        sparse = sparse.copy()
        sparse.sum_duplicates()
    return SparseTable(sparse, spelling)


def _from_pandas(frame: Any) -> Table:
    labels = frame.columns.tolist()
    names = None if labels == list(range(len(labels))) else [str(label) for label in labels]
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "biuf":
        check_names(names or [], "X")
        return MatrixTable(frame.to_numpy(), names)
    return _from_columns([column for _, column in frame.items()], names)


def _from_columns(columns: list[Any], names: list[str] | None, spellings: list[str] | None = None) -> Table:
    check_names(names or [], "X")
    if any(getattr(column, "ndim", 1) != 1 for column in columns) or len(set(map(len, columns))) > 1:
        raise HedgerowError("The columns of X differ in shape. Give each column one value for every row.")
    labels = names or [f"x{position}" for position in range(len(columns))]
    return ArrowTable(list(map(arrow_column, columns, labels, strict=True)), names, spellings)
