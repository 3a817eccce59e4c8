"""Binned rows in a form that is cheap to cut, send and join: codes without the bins that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from hedgerow.runtime.kernel import kernel
from hedgerow.runtime.threads import spans
from hedgerow.spark.parts import Part, joined
from hedgerow.table.binned import BinnedTable, read_columns
from hedgerow.table.bins import Bins, encode_levels, encode_numbers, starts_of
from hedgerow.table.edges import code_of
from hedgerow.table.inputs import SparseTable
from hedgerow.table.schema import Schema
from hedgerow.table.sparse_codes import SparseCodes
from hedgerow.table.values import SparseValues

_CELLS_AT_ONCE = 1 << 20


class Coded(NamedTuple):
    by_feature: np.ndarray
    rare: Any
    """CSR (rows, rare features), in which a listed 0 is a gap."""
    levels: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    numbers: np.ndarray

    @property
    def n_bytes(self) -> int:
        return self.by_feature.nbytes + 5 * self.rare.nnz + self.levels.nbytes

    def take(self, rows: np.ndarray) -> Coded:
        return Coded(
            self.by_feature.take(rows, axis=1),
            self.rare[rows] if self.rare.shape[1] else NO_RARE,
            self.levels.take(rows, axis=1),
            self.labels[rows],
            None if self.weights is None else self.weights[rows],
            self.numbers[rows],
        )

    def select(self, features: slice) -> Coded:
        """A run of features alone."""
        ends = np.array([features.start, features.stop]) - len(self.by_feature)
        rare, levels = slice(*ends.clip(0, self.rare.shape[1])), slice(*(ends - self.rare.shape[1]).clip(0))
        return self._replace(
            by_feature=self.by_feature[features], rare=self.rare[:, rare], levels=self.levels[levels]
        )

    @classmethod
    def join(cls, pieces: Sequence[Coded]) -> Coded:
        if len(pieces) == 1:
            return pieces[0]
        by_feature, rare, levels, labels, weights, numbers = zip(*pieces, strict=True)
        return cls(
            np.hstack(by_feature),
            vstack(rare, "csr") if rare[0].shape[1] else NO_RARE,
            np.hstack(levels),
            np.concatenate(labels),
            joined(weights),
            np.concatenate(numbers),
        )

    def lack_none(self, features: np.ndarray) -> np.ndarray:
        """For each row, whether it has a value for all of the ascending `features`."""
        n_dense, n_numeric = len(self.by_feature), len(self.by_feature) + self.rare.shape[1]
        dense, rare, categories = np.split(features, np.searchsorted(features, [n_dense, n_numeric]))
        is_whole = self.by_feature[dense].all(axis=0) & self.levels[categories - n_numeric].all(axis=0)
        gaps = np.flatnonzero(self.rare.data == 0)
        gaps = gaps[np.isin(self.rare.indices[gaps], rare - n_dense)]
        is_whole[self.rare.indptr.searchsorted(gaps, "right") - 1] = False
        return is_whole

    def n_gaps(self) -> np.ndarray:
        """For each feature, the rows that lack it."""
        rare = np.bincount(self.rare.indices[self.rare.data == 0], minlength=self.rare.shape[1])
        dense, levels = ((own == 0).sum(axis=1) for own in (self.by_feature, self.levels))
        return np.concatenate([dense, rare, levels])

    def extremes(self) -> np.ndarray:
        """Each feature's least and greatest code, as (features, 2). A rare feature tells only of gaps."""
        rare = np.ones((self.rare.shape[1], 2), np.uint8)
        rare[self.rare.indices[self.rare.data == 0], 0] = 0
        dense, levels = (np.c_[own.min(axis=1), own.max(axis=1)] for own in (self.by_feature, self.levels))
        return np.concatenate([dense, rare, levels])


NO_RARE = csr_array((1, 0), dtype=np.uint8)


def merge_extremes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.c_[np.minimum(first[:, 0], second[:, 0]), np.maximum(first[:, 1], second[:, 1])]


@dataclass(frozen=True)
class Coding:
    """The whole table's bins, whose first `n_dense` features are kept dense."""

    bins: Bins
    n_dense: int

    @cached_property
    def zero_codes(self) -> np.ndarray:
        negative = np.diff(starts_of(self.bins.edges < 0)[self.bins.edge_starts[self.n_dense :]])
        return (1 + negative).astype(np.uint8)

    def select(self, features: slice) -> Coding:
        chosen = np.arange(features.start, features.stop)
        return Coding(self.bins.select(chosen), int(np.count_nonzero(chosen < self.n_dense)))

    def encode(self, schema: Schema, part: Part) -> Coded:
        bins, values, rare = self.bins, schema.values(part.X), NO_RARE
        dense, listed, categories = np.split(bins.columns, [self.n_dense, bins.n_numeric])
        if values.sparse is not None:
            if len(listed):
                rare = self._rare_codes(csr_array(values.sparse)[:, listed])
            values, dense = SparseValues(SparseTable(values.sparse[:, dense].tocsc())), np.arange(len(dense))
        by_feature = np.empty((len(dense), values.n_rows), np.uint8)
        for some in spans(len(dense), 1 + _CELLS_AT_ONCE // values.n_rows):
            starts = bins.edge_starts[some.start : some.stop + 1]
            encode_numbers(read_columns(values, dense[some]), bins.edges, starts, by_feature[some])
        levels = np.empty((0, values.n_rows), np.uint32)
        if len(categories):
            levels = encode_levels(read_columns(values, categories))
        labels, numbers = part.labels.astype(np.int16), part.numbers.astype(np.uint32)
        return Coded(by_feature, rare, levels, labels, part.weights, numbers)

    def _rare_codes(self, cells: Any) -> Any:
        codes, starts = np.empty(cells.nnz, np.uint8), self.bins.edge_starts[self.n_dense :]
        _encode_listed(
            cells.data.astype(np.float64), cells.indices.astype(np.int64), self.bins.edges, starts, codes
        )
        return csr_array((codes, cells.indices, cells.indptr), cells.shape)

    def table(self, coded: Coded, has_missing: np.ndarray) -> BinnedTable:
        sparse = SparseCodes.none()
        if coded.rare.shape[1]:
            rare = coded.rare.tocsc()
            starts, rows = rare.indptr.astype(np.int64), rare.indices.astype(np.uint32)
            sparse = SparseCodes(starts, rows, rare.data, self.zero_codes)
        return BinnedTable(self.bins, coded.by_feature, coded.levels, has_missing, sparse)

    def outline(self, extremes: np.ndarray) -> BinnedTable:
        """A table of two rows that varies, and has gaps, just where the whole table does."""
        numeric, levels = np.split(extremes, [self.bins.n_numeric])
        return BinnedTable(self.bins, numeric[: self.n_dense], levels, numeric[:, 0] == 0)


@kernel
def _encode_listed(
    values: np.ndarray, features: np.ndarray, edges: np.ndarray, edge_starts: np.ndarray, codes: np.ndarray
) -> None:
    for cell in range(len(values)):
        codes[cell] = code_of(values[cell], features[cell], edges, edge_starts)
