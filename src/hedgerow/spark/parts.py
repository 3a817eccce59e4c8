"""The raw rows that one task holds at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from hedgerow.errors import HedgerowError
from hedgerow.runtime.hashing import fraction, mix
from hedgerow.runtime.kernel import kernel
from hedgerow.table.inputs import ALL_ROWS, ArrowTable, MatrixTable, SparseTable, Table
from hedgerow.table.labels import encode_labels

BLOCK_BYTES = 1 << 23


class Block(NamedTuple):
    """Rows as they were read, before anything is known of the rest. None has a weight of zero."""

    X: Table
    classes: np.ndarray
    codes: np.ndarray
    """Each row's position in this block's own `classes`."""
    weights: np.ndarray | None
    n_unlabelled: int = 0
    """Rows of a file that were left out."""

    @classmethod
    def of(cls, X: Table, y: Any, label: str, weights: np.ndarray | None) -> Self:
        if not isinstance(y, np.ndarray) and pc.any(pc.is_null(y, nan_is_null=True)).as_py():
            raise HedgerowError(
                f"Column {label!r} is null or NaN in some rows, and every row needs a label. Drop them, as "
                f"with df.dropna(subset=[{label!r}])."
            )
        try:
            classes, codes = encode_labels(y)
        except HedgerowError as error:
            raise HedgerowError(f"Column {label!r} cannot be the labels. {error}") from None
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            X, codes, weights = copy_of_rows(X, kept), codes[kept], weights[kept]
        return cls(X, classes, codes, weights)


class Part(NamedTuple):
    """A block in the terms of the whole table."""

    X: Table
    labels: np.ndarray
    weights: np.ndarray | None
    numbers: np.ndarray
    """The rows' ascending numbers in the whole table."""

    def take(self, rows: np.ndarray) -> Part:
        """A copy of the rows in the mask `rows`."""
        if rows.all():
            return self
        weights = None if self.weights is None else self.weights[rows]
        return Part(
            copy_of_rows(self.X, np.flatnonzero(rows)), self.labels[rows], weights, self.numbers[rows]
        )

    @classmethod
    def join(cls, parts: Sequence[Part]) -> Part:
        """The rows of `parts`, none of them empty, in the order of the whole table."""
        tables, labels, weights, numbers = zip(*sorted(parts, key=lambda part: part.numbers[0]), strict=True)
        return cls(_stacked(tables), np.concatenate(labels), joined(weights), np.concatenate(numbers))


def joined(weights: Sequence[Any]) -> np.ndarray | None:
    return None if weights[0] is None else np.concatenate(weights)


def copy_of_rows(table: Table, rows: np.ndarray) -> Table:
    """`table.take(rows)`, holding on to no other row."""
    taken = table.take(rows)
    if isinstance(taken, ArrowTable):
        return ArrowTable(
            [taken.column(place) for place in range(taken.n_columns)], taken.names, taken.spellings
        )
    if isinstance(taken, MatrixTable):
        return MatrixTable(taken.cells(ALL_ROWS, np.arange(taken.n_columns)), taken.names)
    return taken


def narrowed(table: Table) -> Table:
    """In float32 if that loses nothing. Spark's vectors hold doubles, whatever they were made from."""
    if not isinstance(table, MatrixTable) or table.matrix.dtype != np.float64:
        return table
    with np.errstate(over="ignore"):
        narrow = table.matrix.astype(np.float32)
    is_exact = ((narrow == table.matrix) | np.isnan(narrow)).all()
    return MatrixTable(narrow, table.names) if is_exact else table


def in_form(table: Table, is_sparse: bool) -> Table:
    """A column of vectors may hold both kinds, and all its blocks must take the same form."""
    if isinstance(table, SparseTable) and not is_sparse:
        return MatrixTable(table.sparse.toarray())
    return SparseTable(csr_array(table.matrix)) if isinstance(table, MatrixTable) and is_sparse else table


def bytes_of(table: Table) -> int:
    if isinstance(table, ArrowTable):
        return sum(column.nbytes for column in table.columns)
    return 12 * table.sparse.nnz if isinstance(table, SparseTable) else table.matrix.nbytes  # type: ignore[attr-defined]


def _stacked(tables: Sequence[Any]) -> Table:
    first = tables[0]
    if isinstance(first, SparseTable):
        return SparseTable(vstack([table.sparse for table in tables], "csr"), first.spelling)
    if isinstance(first, MatrixTable):
        return MatrixTable(np.concatenate([table.matrix for table in tables]), first.names)
    names = [str(place) for place in range(first.n_columns)]
    whole = pa.concat_tables(
        [pa.table(table.columns, names) for table in tables], promote_options="permissive"
    )
    return ArrowTable(whole.columns, first.names, first.spellings)


def turns_of(numbers: np.ndarray, key: int = 0) -> np.ndarray:
    """A number in [0, 1) for each row. Those below a rate are a sample that no partitioning changes."""
    turns = np.empty(len(numbers))
    _fill_turns(numbers.astype(np.int64), key, turns)
    return turns


@kernel
def _fill_turns(numbers: np.ndarray, key: int, turns: np.ndarray) -> None:
    for row in range(len(numbers)):
        turns[row] = fraction(mix(key, numbers[row]))
