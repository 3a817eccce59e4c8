"""Codes of the columns of a sparse matrix that are nearly all zero. Time and memory follow the non-zeros."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from hedgerow.runtime.threads import map_in_threads
from hedgerow.table.bins import encode_numbers, starts_of
from hedgerow.table.edges import find_edges

_CELLS_PER_TASK = 1 << 20


class SparseCodes(NamedTuple):
    """Compressed columns. A row that a feature does not list has that feature's zero code."""

    starts: np.ndarray
    rows: np.ndarray
    codes: np.ndarray
    zero_codes: np.ndarray

    @classmethod
    def none(cls) -> SparseCodes:
        return cls(np.zeros(1, np.int64), np.empty(0, np.uint32), *np.empty((2, 0), np.uint8))

    @property
    def n_features(self) -> int:
        return len(self.zero_codes)

    def select(self, features: np.ndarray, n_rows: int) -> SparseCodes:
        part = self._matrix(n_rows)[:, features]
        return SparseCodes(*_arrays(part), self.zero_codes[features])

    def by_row(self, n_rows: int) -> SparseRows:
        return SparseRows(*_arrays(self._matrix(n_rows).tocsr()))

    def _matrix(self, n_rows: int) -> Any:
        starts = self.starts.astype(np.int32) if self.starts[-1] < 2**31 else self.starts
        return csc_array((self.codes, self.rows.view(np.int32), starts), shape=(n_rows, self.n_features))


class SparseRows(NamedTuple):
    """The same codes as compressed rows, each row's features ascending."""

    starts: np.ndarray
    features: np.ndarray
    codes: np.ndarray


def _arrays(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.int64), indices, matrix.data


def bin_rare_columns(
    csc: Any, columns: np.ndarray, n_threads: int
) -> tuple[SparseCodes, list[tuple[np.ndarray, np.ndarray]]]:
    """The codes of `columns`, which come in descending order of their non-zeros, and their edges in parts.

    Columns of about the same length are padded with zeros into a block, and binned like dense ones.
    """
    sizes = np.diff(csc.indptr)[columns]
    starts = starts_of(sizes)
    sparse = SparseCodes(
        starts,
        np.empty(starts[-1], np.uint32),
        np.empty(starts[-1], np.uint8),
        np.empty(len(sizes), np.uint8),
    )

    def width_of(feature: int) -> int:
        return int(sizes[feature] * 1.05) + 1  # enough zeros for them to get a bin of their own

    def bin_some(features: slice) -> tuple[np.ndarray, np.ndarray]:
        part, cells = csc[:, columns[features]], slice(starts[features.start], starts[features.stop])
        is_listed = np.arange(width_of(features.start)) < sizes[features, None]
        block = np.zeros(is_listed.shape, np.float32 if csc.dtype == np.float32 else np.float64)
        block[is_listed] = part.data
        edges, n_edges = find_edges(block, None)
        codes = np.empty(block.shape, np.uint8)
        encode_numbers(block, edges, starts_of(n_edges), codes)
        sparse.rows[cells], sparse.codes[cells] = part.indices, codes[is_listed]
        sparse.zero_codes[features] = codes[:, -1]
        return edges, n_edges

    groups, start, negated = [], 0, -sizes
    while start < len(sizes):
        half_as_long = int(np.searchsorted(negated, negated[start] // 2, side="right"))
        groups.append(slice(start, min(start + 1 + _CELLS_PER_TASK // width_of(start), half_as_long)))
        start = groups[-1].stop
    return sparse, map_in_threads(bin_some, groups, n_threads, "Binning columns")
