"""How much one feature repeats another: correlation and PDD (step 4).

Features are correlated by their codes, which makes this a rank correlation: gaps, infinities and outliers
need no care, and the sums are whole numbers that add up over partitions in any order.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hedgerow.methods.base import TrainingSet
from hedgerow.methods.wide.relevance import RowClasses, count_classes
from hedgerow.table.binned import BinnedTable

SAMPLE_ROWS = 1024
"""So many products of two codes from -128 to 127 add up exactly in float32."""


class ProductSums(NamedTuple):
    """What the correlations of some features with some others need to know of the rows."""

    n_rows: int
    sums: np.ndarray
    squares: np.ndarray
    other_sums: np.ndarray
    other_squares: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, others: np.ndarray) -> ProductSums:
        """From two uint8 arrays of shape (features, rows), for at most `SAMPLE_ROWS` rows."""
        left, right = (np.subtract(side, 128, dtype=np.float32) for side in (codes, others))
        sums = (
            left.sum(axis=1),
            np.einsum("fr,fr->f", left, left),
            right.sum(axis=1),
            np.einsum("fr,fr->f", right, right),
            left @ right.T,
        )
        return cls(codes.shape[1], *(part.astype(np.float64) for part in sums))

    def merge(self, other: ProductSums) -> ProductSums:
        return ProductSums._make(map(operator.add, self, other, strict=True))

    def correlations(self) -> np.ndarray:
        """Of shape (features, others), and 0 where either is constant."""
        spread = np.sqrt(self.n_rows * self.squares - self.sums**2)
        other_spread = np.sqrt(self.n_rows * self.other_squares - self.other_sums**2)
        covariance = self.n_rows * self.products - np.outer(self.sums, self.other_sums)
        covariance /= spread.clip(min=1)[:, None]
        covariance /= other_spread.clip(min=1)
        return covariance


def pdd(dominant_ncd: np.ndarray, candidate_ncd: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """The size of the correlation, times the dominant feature's share of the two relevances."""
    both = np.add(dominant_ncd, candidate_ncd)
    share = np.divide(dominant_ncd, both, out=np.full(both.shape, 0.5), where=both > 0)
    return share * np.abs(correlation)


def level_places(counts: np.ndarray) -> np.ndarray:
    """A code from 0 to 255 for each level: its place on the axis along which class shares differ most.

    `counts` is (levels, classes). The places do not depend on how the levels are spelt, so a category
    correlates fully with a renamed copy of itself.
    """
    totals = counts.sum(axis=1, keepdims=True)
    excess = (counts - totals * (counts.sum(axis=0) / totals.sum())) / totals.clip(min=1)
    axis = np.linalg.svd(excess * np.sqrt(totals), full_matrices=False)[2][0]
    places = excess @ axis
    return np.rint(255 * (places - places.min()) / (np.ptp(places) or 1)).astype(np.uint8)


def sampled_rows(n_rows: int) -> np.ndarray:
    """The ascending rows that features are correlated on."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, SAMPLE_ROWS), replace=False))


class RowSample:
    """Correlations among the features of a table, on at most `SAMPLE_ROWS` of its rows."""

    def __init__(self, data: TrainingSet, weights: np.ndarray | None) -> None:
        table, classes = data.binned, RowClasses.of(data.labels, len(data.classes), weights)

        def places_of(feature: int) -> np.ndarray:
            return level_places(count_classes(table, slice(feature, feature + 1), classes))

        self._codes = OrderedCodes(table, sampled_rows(table.n_rows), cache(places_of))

    def correlations(self, features: np.ndarray, others: np.ndarray) -> np.ndarray:
        codes = self._codes.of(features)
        varies = codes.min(axis=1) < codes.max(axis=1)  # in a sample, most columns of a sparse table do not
        correlations = np.zeros((len(features), len(others)))
        if varies.any():
            correlations[varies] = ProductSums.of(codes[varies], self._codes.of(others)).correlations()
        return correlations


class OrderedCodes:
    """Some ascending `rows` of a table, a byte a cell. `places_of` gives a category's `level_places`."""

    def __init__(self, table: BinnedTable, rows: np.ndarray, places_of: Callable[[int], np.ndarray]) -> None:
        self._table, self._rows, self._places_of = table, rows, places_of
        self._rare = self._rare_codes()

    def _rare_codes(self) -> Any:
        """The sample of the sparse features as CSR (features, rows): each code less zero's, modulo 256."""
        sparse = self._table.sparse
        in_sample = np.zeros(self._table.n_rows, np.bool_)
        in_sample[self._rows] = True
        cells = np.flatnonzero(in_sample[sparse.rows])
        rows, starts = np.searchsorted(self._rows, sparse.rows[cells]), np.searchsorted(cells, sparse.starts)
        offsets = sparse.codes[cells] - np.repeat(sparse.zero_codes, np.diff(starts))
        return csr_array((offsets, rows, starts), shape=(sparse.n_features, len(self._rows)))

    def of(self, features: np.ndarray) -> np.ndarray:
        """Of shape (features, rows)."""
        n_dense, n_numeric = len(self._table.by_feature), self._table.bins.n_numeric
        codes = np.empty((len(features), len(self._rows)), np.uint8)
        is_dense, is_category = features < n_dense, features >= n_numeric
        codes[is_dense] = self._table.by_feature[np.ix_(features[is_dense], self._rows)]
        if (is_rare := ~is_dense & ~is_category).any():
            rare = features[is_rare] - n_dense
            listed = self._rare[rare].toarray()
            codes[is_rare] = listed + self._table.sparse.zero_codes[rare, None]
        for place in np.flatnonzero(is_category):
            feature = int(features[place])
            codes[place] = self._places_of(feature)[self._table.levels[feature - n_numeric, self._rows]]
        return codes
