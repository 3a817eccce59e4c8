"""Categories as ordered codes: each tree ranks the levels by the classes of its own rows.

With two classes, the best split of the root is then a cut in that order. With more, levels are ordered along
the axis on which their class shares differ most. Levels that the tree has not seen get rank 0, like gaps.
"""

import numpy as np
from numba import uint64

from hedgerow.engine.counts import row_of, weight_of
from hedgerow.runtime.hashing import fraction, mix
from hedgerow.runtime.kernel import inline, kernel

_N_RANKS = 255
_ROUNDS = 4


def rank_levels(
    levels: np.ndarray,
    level_starts: np.ndarray,
    entries: np.ndarray,
    sizes: np.ndarray,
    key: int,
    row_ranks: np.ndarray,
) -> np.ndarray:
    """One tree's rank for every level of every category. Each entry's ranks are written to `row_ranks`."""
    ranks = np.zeros(level_starts[-1], np.uint8)
    if len(levels):
        scores, weights = np.empty((2, len(ranks)))
        _score_levels(levels, level_starts, entries, sizes, key, np.empty(len(sizes)), scores, weights)
        _assign_ranks(levels, level_starts, entries, np.argsort(scores), weights, ranks, row_ranks)
    return ranks


@kernel
def _score_levels(
    levels: np.ndarray,
    level_starts: np.ndarray,
    entries: np.ndarray,
    sizes: np.ndarray,
    key: int,
    axis: np.ndarray,
    all_scores: np.ndarray,
    all_weights: np.ndarray,
) -> None:
    """Score levels by reciprocal averaging. Scores of category c lie in [2c, 2c + 2), for one sort to order all."""
    for category in range(len(levels)):
        first, end = level_starts[category], level_starts[category + 1]
        column, scores, weights = levels[category], all_scores[first:end], all_weights[first:end]
        for label in range(len(sizes)):
            axis[label] = fraction(mix(key, label))
        for round_ in range(_ROUNDS if len(sizes) > 2 else 1):
            if round_:
                _average_over_classes(column, entries, sizes, scores, axis)
            _average_over_levels(column, entries, sizes, axis, scores, weights)
        for level in range(len(scores)):
            scores[level] += 2 * category + 1e-6 * fraction(
                mix(key, first + level)
            )  # ties fall differently in each tree


@inline
def _average_over_levels(
    column: np.ndarray,
    entries: np.ndarray,
    sizes: np.ndarray,
    axis: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
) -> None:
    lowest = highest = axis[0]
    for place in axis:
        lowest, highest = min(lowest, place), max(highest, place)
    scores[:] = 0
    weights[:] = 0
    start = 0
    for label in range(len(sizes)):
        place = (axis[label] - lowest) / max(highest - lowest, 1e-12)
        for entry in entries[start : start + sizes[label]]:
            level = column[row_of(entry)]
            scores[level] += place * weight_of(entry)
            weights[level] += weight_of(entry)
        start += sizes[label]
    for level in range(len(scores)):
        scores[level] /= max(weights[level], 1)


@inline
def _average_over_classes(
    column: np.ndarray, entries: np.ndarray, sizes: np.ndarray, scores: np.ndarray, axis: np.ndarray
) -> None:
    start = 0
    for label in range(len(sizes)):
        total, weight = 0.0, 0
        for entry in entries[start : start + sizes[label]]:
            total += scores[column[row_of(entry)]] * weight_of(entry)
            weight += weight_of(entry)
        axis[label] = total / weight
        start += sizes[label]


@kernel
def _assign_ranks(
    levels: np.ndarray,
    level_starts: np.ndarray,
    entries: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    ranks: np.ndarray,
    row_ranks: np.ndarray,
) -> None:
    for category in range(len(levels)):
        first, end = level_starts[category], level_starts[category + 1]
        weights[first] = 0
        n_seen = 0
        for level in range(first, end):
            n_seen += weights[level] > 0
        place = 0
        for level in order[first:end]:
            if weights[level] > 0:
                ranks[level] = 1 + place * min(n_seen, _N_RANKS) // n_seen
                place += 1
        for entry in entries:
            row_ranks[category, row_of(entry)] = ranks[uint64(first + levels[category, row_of(entry)])]
