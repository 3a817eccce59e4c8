"""How much one feature repeats another: correlation and PDD (step 4).

Features are correlated by their codes, which makes this a rank correlation: gaps, infinities and outliers
need no care, and the sums are whole numbers that add up over partitions in any order.
"""

import operator
from typing import NamedTuple

import numpy as np

from hedgerow.methods.base import TrainingSet
from hedgerow.methods.wide.relevance import count_classes, units_of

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
    def of(cls, codes: np.ndarray, others: np.ndarray) -> "ProductSums":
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

    def merge(self, other: "ProductSums") -> "ProductSums":
        return ProductSums._make(map(operator.add, self, other))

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


class RowSample:
    """Correlations among the features of a table, on at most `SAMPLE_ROWS` of its rows."""

    def __init__(self, data: TrainingSet, weights: np.ndarray | None) -> None:
        n_rows = len(data.labels)
        self._data, self._units = data, units_of(weights, n_rows)
        self._rows = np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, SAMPLE_ROWS), replace=False))
        self._category_codes: dict[int, np.ndarray] = {}

    def correlations(self, features: np.ndarray, others: np.ndarray) -> np.ndarray:
        codes = self._codes(features)
        varies = codes.min(axis=1) < codes.max(axis=1)  # most columns of a sparse table do not, in a sample
        correlations = np.zeros((len(features), len(others)))
        correlations[varies] = ProductSums.of(codes[varies], self._codes(others)).correlations()
        return correlations

    def _codes(self, features: np.ndarray) -> np.ndarray:
        table = self._data.binned
        codes = np.empty((len(features), len(self._rows)), np.uint8)
        is_dense = features < len(table.by_feature)
        codes[is_dense] = table.by_feature[np.ix_(features[is_dense], self._rows)]
        for place in np.flatnonzero(features >= table.bins.n_numeric):
            codes[place] = self._codes_of_category(int(features[place]))
        return codes

    def _codes_of_category(self, feature: int) -> np.ndarray:
        if feature not in self._category_codes:
            data, table = self._data, self._data.binned
            counts = count_classes(
                table, slice(feature, feature + 1), data.labels, self._units, len(data.classes)
            )
            levels = table.levels[feature - table.bins.n_numeric, self._rows]
            self._category_codes[feature] = level_places(counts)[levels]
        return self._category_codes[feature]
