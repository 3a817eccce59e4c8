"""How much each feature says about the class: NCD, the paper's normalised gain ratio (steps 1 and 2).

The one statistic is the weight of each class at each code of each feature. It is a table of integers,
so the tables of a data set's partitions add up to the whole's. `gains_of` needs nothing else.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import uint64
from scipy.special import chdtrc, xlogy

from hedgerow.engine.bagging import WeightTotals
from hedgerow.methods.base import TrainingSet
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.runtime.threads import map_in_threads
from hedgerow.table.binned import BinnedTable
from hedgerow.table.bins import Bins, starts_of
from hedgerow.table.sparse_codes import SparseCodes

N_BINS = 10
_COUNTS_PER_TASK = 1 << 18
_CELLS_PER_TASK = 1 << 24


class RowClasses(NamedTuple):
    """The rows' classes and weights. The weights are integers, so that their sums do not depend on order."""

    labels: np.ndarray
    units: np.ndarray
    totals: np.ndarray
    """The weight of each class."""

    @classmethod
    def of(cls, labels: np.ndarray, n_classes: int, weights: np.ndarray | None) -> RowClasses:
        if weights is None:
            units = np.ones(len(labels), np.int64)
        else:
            units = np.ceil(weights * WeightTotals.of(weights, len(labels)).scale).astype(np.int64)
        return cls(labels, units, np.bincount(labels, units, n_classes).astype(np.int64))


class Gains(NamedTuple):
    """For each feature, what its class counts say. Entropies are in bits."""

    gain: np.ndarray
    split_information: np.ndarray
    n_bins: np.ndarray
    """Its bins that hold a row."""
    dependence: np.ndarray
    """The lesser of Pearson's and the G statistic, per row. Each overstates where the other does not:
    Pearson's on a rare value in a rare class, G on many thinly filled bins."""


@dataclass(frozen=True)
class Relevance:
    """The scores of all the features of a table."""

    gains: Gains
    n_classes: int
    n_rows: int
    effective_rows: float
    """With weights, the number of equally weighted rows that would be as informative."""

    @cached_property
    def varying(self) -> np.ndarray:
        return np.flatnonzero(self.gains.n_bins > 1)

    @cached_property
    def ncd(self) -> np.ndarray:
        """IG / (AIG + SI) / min(log m, log c), where AIG is the mean gain of the features that vary."""
        gain, split_information, n_bins, _ = self.gains
        mean_gain = gain.sum() / max(len(self.varying), 1)
        divisor = (mean_gain + split_information) * np.log2(np.minimum(n_bins, self.n_classes))
        return np.divide(gain, divisor, out=np.zeros(len(gain)), where=divisor > 0)

    @cached_property
    def degrees_of_freedom(self) -> np.ndarray:
        return (self.gains.n_bins - 1) * (self.n_classes - 1)

    @cached_property
    def p_values(self) -> np.ndarray:
        """The chance that a feature unrelated to the class would depend on it as much."""
        return chdtrc(self.degrees_of_freedom.clip(min=1), self.effective_rows * self.gains.dependence)


def measure_relevance(data: TrainingSet, weights: np.ndarray | None) -> Relevance:
    """Count and score a few features at a time, so that a wide table's counts are never all in memory."""
    table, classes = data.binned, RowClasses.of(data.labels, len(data.classes), weights)

    def score(features: slice) -> Gains:
        return gains_of(count_classes(table, features, classes), table.bins, features)

    parts = map_in_threads(score, _tasks(table, len(data.classes)), data.n_threads, "Scoring columns")
    gains = Gains(*map(np.concatenate, zip(*parts, strict=True))) if parts else Gains(*np.empty((4, 0)))
    effective_rows = float(classes.totals.sum()) ** 2 / np.square(classes.units, dtype=np.float64).sum()
    return Relevance(gains, int(np.count_nonzero(classes.totals)), table.n_rows, effective_rows)


def equal_runs(numbers: np.ndarray) -> list[slice]:
    """The stretches over which `numbers`, none of them negative, stay the same."""
    starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    return [slice(*ends) for ends in pairwise([*starts, len(numbers)])]


def _tasks(table: BinnedTable, n_classes: int) -> list[slice]:
    n_features = table.bins.n_features
    n_cells = np.full(n_features, table.n_rows)
    n_cells[len(table.by_feature) : table.bins.n_numeric] = np.diff(table.sparse.starts)
    costs = code_counts(table.bins, slice(0, n_features)) * n_classes / _COUNTS_PER_TASK
    return equal_runs(np.cumsum(costs + n_cells / _CELLS_PER_TASK).astype(np.int64))


def code_counts(bins: Bins, features: slice) -> np.ndarray:
    """How many codes each of `features` has, the one for gaps included."""
    categories = _within(features, bins.n_numeric, bins.n_features)
    return np.concatenate([bins.n_edges[features] + 2, bins.n_levels[categories] + 1])


def _within(features: slice, start: int, stop: int) -> slice:
    """The part of `features` that lies from `start` to `stop`, counted from `start`."""
    return slice(*(min(max(end, start), stop) - start for end in (features.start, features.stop)))


def count_classes(table: BinnedTable, features: slice, classes: RowClasses) -> np.ndarray:
    """The weight of each class at each code, as int64 of shape (the features' codes end to end, classes)."""
    bins, sparse, (labels, units, totals) = table.bins, table.sparse, classes
    starts = starts_of(code_counts(bins, features))
    counts = np.zeros((starts[-1], len(totals)), np.int64)
    dense = table.by_feature[features]
    rare = _within(features, len(table.by_feature), bins.n_numeric)
    levels = table.levels[_within(features, bins.n_numeric, bins.n_features)]
    if len(dense):
        _count(dense, labels, units, starts, counts)
    if rare.stop > rare.start:
        part = sparse._replace(
            starts=sparse.starts[rare.start : rare.stop + 1], zero_codes=sparse.zero_codes[rare]
        )
        _count_rare(part, labels, units, totals, starts[len(dense) :], counts)
    if len(levels):
        _count(levels, labels, units, starts[-1 - len(levels) :], counts)
    return counts


@kernel
def _count_rare(
    sparse: SparseCodes,
    labels: np.ndarray,
    units: np.ndarray,
    totals: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """All rows start at zero's code, and those that are listed move."""
    for feature in range(len(sparse.zero_codes)):
        own, zero = counts[starts[feature] :], sparse.zero_codes[feature]
        for i in range(len(totals)):
            own[zero, i] = totals[i]
        for cell in range(sparse.starts[feature], sparse.starts[feature + 1]):
            row = sparse.rows[uint64(cell)]
            label, weight = uint64(labels[row]), units[row]
            own[zero, label] -= weight
            own[sparse.codes[uint64(cell)], label] += weight


@kernel
def _count(
    codes: np.ndarray, labels: np.ndarray, units: np.ndarray, starts: np.ndarray, counts: np.ndarray
) -> None:
    for feature in range(len(codes)):
        column, own = codes[feature], counts[starts[feature] :]
        for row in range(len(column)):
            own[column[row], uint64(labels[row])] += units[row]


def gains_of(counts: np.ndarray, bins: Bins, features: slice) -> Gains:
    """The scores of `features`, from their class counts over the whole table."""
    starts = starts_of(code_counts(bins, features))
    pooled, n_bins = np.zeros_like(counts), np.empty(len(starts) - 1, np.int64)
    n_pooled = _pool(counts, starts, bins.n_numeric - features.start, pooled, n_bins)
    joint = pooled[:n_pooled] / counts[: starts[1]].sum()
    firsts = starts_of(n_bins)[:-1]
    of_class, of_bin = joint[: n_bins[0]].sum(axis=0), np.einsum("bc->b", joint)
    joint, of_class = joint[:, of_class > 0], of_class[of_class > 0]
    lift = joint / np.outer(of_bin, of_class)
    gain, pearson, entropy = (
        np.add.reduceat(terms, firsts).round(14).clip(min=0)  # rounded, so that equal scores tie
        for terms in (
            np.einsum("bc->b", xlogy(joint, lift)),
            np.einsum("bc,bc->b", joint, lift - 1),
            -xlogy(of_bin, of_bin),
        )
    )
    return Gains(gain / np.log(2), entropy / np.log(2), n_bins, np.minimum(2 * gain, pearson))


@kernel
def _pool(
    counts: np.ndarray, starts: np.ndarray, n_numeric: int, pooled: np.ndarray, n_bins: np.ndarray
) -> int:
    """Add each feature's codes up into bins for scoring, leaving out empty ones, and return their number.

    Gaps, each level of a category and each of up to ten values have a bin of their own. Other numbers go to
    the tenth of the rows that their middle row is in. A value that fills a tenth, as zero does in a sparse
    column, shares its bin with no other.
    """
    n_pooled = 0
    for feature in range(len(n_bins)):
        own = counts[starts[feature] : starts[feature + 1]]
        present = n_values = 0
        for code in range(1, len(own)):
            weight = _weight_at(own, code)
            present += weight
            n_values += weight > 0
        is_pooled = feature < n_numeric and n_values > N_BINS
        first, below, last_group = n_pooled, 0, -1
        for code in range(len(own)):
            weight = _weight_at(own, code)
            if weight == 0:
                continue
            group = N_BINS + code
            if is_pooled and code > 0:
                if weight * N_BINS < present:
                    group = int((below + weight / 2) * N_BINS / present)
                below += weight
            n_pooled += group != last_group
            last_group = group
            for label in range(own.shape[1]):
                pooled[uint64(n_pooled - 1), label] += own[code, label]
        n_bins[feature] = n_pooled - first
    return n_pooled


@inline
def _weight_at(counts: np.ndarray, code: int) -> int:
    weight = 0
    for label in range(counts.shape[1]):
        weight += counts[uint64(code), label]
    return weight
