"""A whole table as codes: what every method trains on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.bins import N_CODES, Bins, encode_levels, encode_numbers, starts_of
from hedgerow.table.edges import find_edges
from hedgerow.table.schema import Schema
from hedgerow.table.values import Values

_CELLS_PER_TASK = 1 << 20
_CELLS_PER_COPY = 1 << 16  # turning rows into columns is several times faster within the cache
_MAX_COLUMNS_PER_TASK = 256
_MAX_FEATURES_BY_ROW = 1024
_MAX_BYTES_BY_ROW = 1 << 30


@dataclass(frozen=True)
class BinnedTable:
    bins: Bins
    by_feature: np.ndarray
    """uint8 codes of shape (numeric features, rows)."""
    levels: np.ndarray
    """uint32 codes of shape (categories, rows)."""
    has_missing: np.ndarray
    """For each numeric feature, whether any row lacks it."""

    @property
    def n_rows(self) -> int:
        return self.by_feature.shape[1]

    @cached_property
    def varying(self) -> np.ndarray:
        """The features that are not the same in every row."""
        numeric = self.bins.n_edges > 0
        gaps_only = np.flatnonzero(~numeric & self.has_missing)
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
        """`by_feature` transposed, where a few scattered rows are quicker to read; empty if that would not pay."""
        if len(self.by_feature) > _MAX_FEATURES_BY_ROW or self.by_feature.nbytes > _MAX_BYTES_BY_ROW:
            return np.empty((0, 0), np.uint8)
        by_row = np.empty(self.by_feature.shape[::-1], np.uint8)
        for rows in spans(self.n_rows, 256 + _CELLS_PER_COPY // (1 + len(self.by_feature))):
            by_row[rows] = self.by_feature[:, rows].T
        return by_row

    def codes(self, rows: slice | np.ndarray) -> np.ndarray:
        """All features' codes for `rows`, as `Bins.encode` gives them."""
        wide = self.bins.n_levels.max(initial=0) >= N_CODES
        parts = [self.by_feature[:, rows], self.levels[:, rows]]
        return np.ascontiguousarray(
            np.concatenate(parts, dtype=np.uint32 if wide else np.uint8, casting="unsafe")
        )


def bin_table(schema: Schema, values: Values, weights: np.ndarray | None, n_threads: int) -> BinnedTable:
    """Find the bins of every feature of `values` and encode it, a few columns at a time."""
    is_category = schema.n_levels[schema.features] > 0
    numeric, categories = schema.features[~is_category], schema.features[is_category]
    by_feature = np.empty((len(numeric), values.n_rows), np.uint8)
    has_missing = np.empty(len(numeric), np.bool_)

    def bin_some(features: slice) -> tuple[np.ndarray, np.ndarray]:
        columns = read_columns(values, numeric[features])
        padded, n_edges = find_edges(columns, weights)
        edges = padded[np.arange(padded.shape[1]) < n_edges[:, None]]
        encode_numbers(columns, edges, starts_of(n_edges), by_feature[features])
        has_missing[features] = by_feature[features].min(axis=1) == 0
        return edges, n_edges

    width = min(max(1, _CELLS_PER_TASK // values.n_rows), _MAX_COLUMNS_PER_TASK)
    found = map_in_threads(bin_some, spans(len(numeric), width), n_threads, "Binning columns")
    levels = np.empty((len(categories), values.n_rows), np.uint32)
    for features in spans(len(categories), width):
        levels[features] = encode_levels(read_columns(values, categories[features]))
    bins = Bins(
        columns=np.concatenate([numeric, categories]).astype(np.int64),
        n_edges=np.concatenate([np.empty(0, np.int64), *(n_edges for _, n_edges in found)]),
        edges=np.concatenate([np.empty(0), *(edges for edges, _ in found)]),
        n_levels=schema.n_levels[categories].astype(np.int64),
    )
    return BinnedTable(bins, by_feature, levels, has_missing)


def read_columns(values: Values, columns: np.ndarray) -> np.ndarray:
    """The values of `columns` as a contiguous (columns, rows) array."""
    pieces = spans(values.n_rows, max(1024, _CELLS_PER_COPY // len(columns)))
    first = values.block(pieces[0], columns)
    by_column = np.empty((len(columns), values.n_rows), first.dtype)
    for rows in pieces:
        by_column[:, rows] = (values.block(rows, columns) if rows.start else first).T
    return by_column
