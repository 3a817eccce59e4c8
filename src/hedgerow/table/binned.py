"""A whole table as codes: what every method trains on."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.bins import N_CODES, Bins, encode_levels, encode_numbers, starts_of
from hedgerow.table.edges import find_edges
from hedgerow.table.inputs import SparseTable
from hedgerow.table.schema import Schema
from hedgerow.table.sparse_codes import SparseCodes, SparseRows, bin_rare_columns
from hedgerow.table.values import SparseValues, Values

_CELLS_PER_TASK = 1 << 20
_CELLS_PER_COPY = 1 << 16  # turning rows into columns is several times faster within the cache
_MAX_COLUMNS_PER_TASK = 256
_MAX_FEATURES_BY_ROW = 1024
_MAX_BYTES_BY_ROW = 1 << 30
_ROWS_PER_RARE_CELL = 16
"""A sparse column with more non-zeros than one in this many rows takes about as little room dense."""
_MAX_CELLS_ALL_DENSE = 1 << 18


@dataclass(frozen=True)
class BinnedTable:
    """Features come in this order: dense numbers, the rare columns of a sparse matrix, categories."""

    bins: Bins
    by_feature: np.ndarray
    """uint8 codes of shape (dense numeric features, rows)."""
    levels: np.ndarray
    """uint32 codes of shape (categories, rows)."""
    has_missing: np.ndarray
    """For each numeric feature, whether any row lacks it."""
    sparse: SparseCodes = field(default_factory=SparseCodes.none)

    @property
    def n_rows(self) -> int:
        return self.by_feature.shape[1]

    @cached_property
    def varying(self) -> np.ndarray:
        """The features that are not the same in every row."""
        numeric = (self.bins.n_edges > 0) | self.has_missing
        gaps_only = np.flatnonzero(((self.bins.n_edges == 0) & self.has_missing)[: len(self.by_feature)])
        numeric[gaps_only] = [self.by_feature[feature].any() for feature in gaps_only]
        return np.flatnonzero(np.concatenate([numeric, self.levels.min(axis=1) < self.levels.max(axis=1)]))

    @cached_property
    def n_codes(self) -> np.ndarray:
        """For each feature, a bound on the codes or ranks that a tree sees."""
        return np.concatenate([self.bins.n_edges + 2, np.minimum(self.bins.n_levels + 1, N_CODES)])

    @cached_property
    def may_lack(self) -> np.ndarray:
        """For each feature, whether code 0 occurs."""
        return np.concatenate([self.has_missing, self.levels.min(axis=1) == 0])

    @cached_property
    def by_row(self) -> np.ndarray:
        """`by_feature` transposed, where scattered rows are quicker to read; empty if that would not pay."""
        if len(self.by_feature) > _MAX_FEATURES_BY_ROW or self.by_feature.nbytes > _MAX_BYTES_BY_ROW:
            return np.empty((0, 0), np.uint8)
        by_row = np.empty(self.by_feature.shape[::-1], np.uint8)
        for rows in spans(self.n_rows, 256 + _CELLS_PER_COPY // (1 + len(self.by_feature))):
            by_row[rows] = self.by_feature[:, rows].T
        return by_row

    @cached_property
    def sparse_rows(self) -> SparseRows:
        return self.sparse.by_row(self.n_rows)

    def codes(self, rows: slice | np.ndarray) -> np.ndarray:
        """A dense table's codes for `rows`, as `Bins.encode` gives them."""
        return self.bins.joined(self.by_feature[:, rows], self.levels[:, rows])

    def select(self, features: np.ndarray) -> BinnedTable:
        """The table of the ascending `features`, which are numbered afresh."""
        n_dense, n_numeric = len(self.by_feature), self.bins.n_numeric
        dense, rare, categories = np.split(features, np.searchsorted(features, [n_dense, n_numeric]))
        return BinnedTable(
            self.bins.select(features),
            self.by_feature[dense],
            self.levels[categories - n_numeric],
            self.has_missing[features[features < n_numeric]],
            self.sparse.select(rare - n_dense, self.n_rows),
        )


def bin_table(schema: Schema, values: Values, weights: np.ndarray | None, n_threads: int) -> BinnedTable:
    """Find the bins of every feature of `values` and encode it, a few columns at a time."""
    is_category = schema.n_levels[schema.features] > 0
    numeric, categories = schema.features[~is_category], schema.features[is_category]
    rare, sparse = numeric[:0], SparseCodes.none()
    rare_edges: list[tuple[np.ndarray, np.ndarray]] = []
    if values.sparse is not None:
        values = SparseValues(SparseTable(values.sparse.tocsc()))
        numeric, rare = frequent_and_rare(numeric, np.diff(values.sparse.indptr)[numeric], values.n_rows)
        sparse, rare_edges = bin_rare_columns(values.sparse, rare, n_threads)
    by_feature = np.empty((len(numeric), values.n_rows), np.uint8)
    has_missing = np.empty(len(numeric) + len(rare), np.bool_)
    has_missing[len(numeric) :] = np.minimum.reduceat(sparse.codes, sparse.starts[:-1]) == 0

    def bin_some(features: slice) -> tuple[np.ndarray, np.ndarray]:
        columns = read_columns(values, numeric[features])
        edges, n_edges = find_edges(columns, weights)
        encode_numbers(columns, edges, starts_of(n_edges), by_feature[features])
        has_missing[features] = by_feature[features].min(axis=1) == 0
        return edges, n_edges

    width = min(max(1, _CELLS_PER_TASK // values.n_rows), _MAX_COLUMNS_PER_TASK)
    found = map_in_threads(bin_some, spans(len(numeric), width), n_threads, "Binning columns") + rare_edges
    levels = np.empty((len(categories), values.n_rows), np.uint32)
    for features in spans(len(categories), width):
        levels[features] = encode_levels(read_columns(values, categories[features]))
    bins = Bins(
        columns=np.concatenate([numeric, rare, categories]).astype(np.int64),
        n_edges=np.concatenate([np.empty(0, np.int64), *(n_edges for _, n_edges in found)]),
        edges=np.concatenate([np.empty(0), *(edges for edges, _ in found)]),
        n_levels=schema.n_levels[categories].astype(np.int64),
    )
    return BinnedTable(bins, by_feature, levels, has_missing, sparse)


def frequent_and_rare(columns: np.ndarray, sizes: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the columns that occur, those to keep dense, and the others by descending count of non-zeros."""
    columns, sizes = columns[sizes > 0], sizes[sizes > 0]
    is_rare = (sizes < n_rows / _ROWS_PER_RARE_CELL) & (len(columns) * n_rows > _MAX_CELLS_ALL_DENSE)
    return columns[~is_rare], columns[is_rare][np.argsort(-sizes[is_rare], kind="stable")]


def read_columns(values: Values, columns: np.ndarray) -> np.ndarray:
    """The values of `columns` as a contiguous (columns, rows) array."""
    if values.sparse is not None:
        return np.ascontiguousarray(values.block(slice(None), columns).T)
    pieces = spans(values.n_rows, max(1024, _CELLS_PER_COPY // len(columns)))
    first = values.block(pieces[0], columns)
    by_column = np.empty((len(columns), values.n_rows), first.dtype)
    for rows in pieces:
        by_column[:, rows] = (values.block(rows, columns) if rows.start else first).T
    return by_column
