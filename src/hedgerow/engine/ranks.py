"""Categories as ordered codes: each tree ranks the levels by the classes of its own rows.

With two classes, the best split of the root is then a cut in that order. With more, levels are ordered along
the axis on which their class shares differ most. Levels that the tree has not seen get rank 0, like gaps.

An order of many levels also records the noise in the labels, and would draw splits away from real columns.
Such a category gets only as many ranks as its rows can tell apart. Where that is few, some trees order it at
random instead, which lets them find levels that matter only together with other columns.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.engine.bagging import Sample
from hedgerow.engine.counts import row_of, weight_of
from hedgerow.runtime.hashing import fraction, mix
from hedgerow.runtime.kernel import inline, kernel

_N_RANKS = 255
_FEW_LEVELS = 32
_MAX_GROUPS = 64
"""More classes than this are pooled into groups, differently in each tree, to bound the table of counts."""
_ROUNDS = 4
_CHANCE_RATIO = 1.26
"""The variance ratio of a category without signal: above 1, since the bootstrap repeats rows."""


class _Levels(NamedTuple):
    """All categories' levels, end to end."""

    starts: np.ndarray
    scores: np.ndarray
    weights: np.ndarray


def rank_levels(
    levels: np.ndarray, level_starts: np.ndarray, sample: Sample, n_classes: int, key: int
) -> np.ndarray:
    """One tree's rank for every level of every category, from its rows."""
    if len(levels) == 0:
        return np.zeros(0, np.uint8)
    counts = np.zeros((level_starts[-1], min(n_classes, _MAX_GROUPS)), np.int64)
    groups = _groups(n_classes, key)[sample.labels]
    _count(levels, level_starts, sample.entries, sample.sizes, groups, counts)
    return ranks_from_counts(counts, level_starts, len(sample.entries), key)


def ranks_from_counts(counts: np.ndarray, level_starts: np.ndarray, n_rows: int, key: int) -> np.ndarray:
    """The same from the (levels, classes) weights of the tree's `n_rows` distinct rows."""
    if counts.shape[1] > _MAX_GROUPS:
        counts = counts @ (_groups(counts.shape[1], key)[:, None] == np.arange(_MAX_GROUPS))
    counts = np.ascontiguousarray(counts, np.int64)
    levels = _Levels(level_starts, np.empty(len(counts)), counts.sum(axis=1))
    n_ranks, ranks = np.empty(len(level_starts) - 1), np.zeros(len(counts), np.uint8)
    _score(counts, levels, n_rows, key, np.empty((3, counts.shape[1])), n_ranks)
    _assign(levels, np.argsort(levels.scores), n_ranks, key, ranks)
    return ranks


def _groups(n_classes: int, key: int) -> np.ndarray:
    if n_classes <= _MAX_GROUPS:
        return np.arange(n_classes)
    return np.random.default_rng(key % 2**64).permutation(n_classes) % _MAX_GROUPS


@kernel
def _count(
    levels: np.ndarray,
    level_starts: np.ndarray,
    entries: np.ndarray,
    sizes: np.ndarray,
    groups: np.ndarray,
    counts: np.ndarray,
) -> None:
    for category in range(len(levels)):
        column, own, start = levels[category], counts[level_starts[category] :], 0
        for label in range(len(sizes)):
            group = uint64(groups[label])
            for at in range(start, start + sizes[label]):
                entry = entries[uint64(at)]
                own[column[row_of(entry)], group] += weight_of(entry)
            start += sizes[label]


@kernel
def rank_rows(levels: np.ndarray, level_starts: np.ndarray, ranks: np.ndarray, row_ranks: np.ndarray) -> None:
    """Write the rank of each row's level in each category."""
    for category in range(len(levels)):
        column, own, target = levels[category], ranks[level_starts[category] :], row_ranks[category]
        for row in range(len(column)):
            target[row] = own[column[row]]


@kernel
def _score(
    counts: np.ndarray, levels: _Levels, n_rows: int, key: int, scratch: np.ndarray, n_ranks: np.ndarray
) -> None:
    """Scores of category c lie within 1 of 4c, for one sort to order all."""
    for category in range(len(n_ranks)):
        first, end = levels.starts[category], levels.starts[category + 1]
        scores, weights = levels.scores[first:end], levels.weights[first:end]
        explained = _project(counts[first:end], weights, key, scratch, scores)
        weights[0] = 0  # gaps keep rank 0
        n_seen, weight = 0, 0
        for level in range(len(weights)):
            n_seen += weights[level] > 0
            weight += weights[level]

        n_ranks[category], prior_weight, at_random = n_seen, 0.0, False
        if n_seen > _FEW_LEVELS:
            variance_ratio = explained / max(1 - explained, 1e-9) * max(n_rows - n_seen, 1) / (n_seen - 1)
            signal_to_noise = max(variance_ratio / _CHANCE_RATIO - 1, 0.01)
            n_strata = (4 * np.sqrt(signal_to_noise) + 1) / 3  # groups three standard errors apart
            prior_weight = weight / n_seen / signal_to_noise
            at_random = fraction(mix(key, -2 - category)) * n_strata**2 < 1
            if not at_random:
                n_ranks[category] = min(n_strata, n_seen)
        for level in range(len(scores)):
            chance = fraction(mix(key, first + level))
            shrunk = scores[level] * weights[level] / max(weights[level] + prior_weight, 1)
            scores[level] = 4 * category + (chance if at_random else shrunk + 1e-6 * chance)


@inline
def _project(
    counts: np.ndarray, weights: np.ndarray, key: int, scratch: np.ndarray, scores: np.ndarray
) -> float:
    """Place classes and levels on one axis by reciprocal averaging.

    Returns the share of the rows' variance along it that their levels explain.
    """
    places, sums, totals = scratch[0], scratch[1], scratch[2]
    n_classes = len(places)
    for label in range(n_classes):
        totals[label] = 0
        for level in range(len(counts)):
            totals[label] += counts[level, label]
        sums[label] = fraction(mix(key, label)) * totals[label]

    between = overall = 0.0
    for _ in range(_ROUNDS if n_classes > 2 else 1):
        overall = _centre(sums, totals, places)
        between = 0.0
        sums[:] = 0
        for level in range(len(counts)):
            score = 0.0
            for label in range(n_classes):
                score += counts[level, label] * places[label]
            scores[level] = score = score / max(weights[level], 1)
            between += weights[level] * score * score
            for label in range(n_classes):
                sums[label] += counts[level, label] * score
    return between / max(overall, 1e-300)


@inline
def _centre(sums: np.ndarray, totals: np.ndarray, places: np.ndarray) -> float:
    """Set `places` to the classes' mean scores, centred and within [-1, 1]. Returns their sum of squares."""
    score = weight = reach = squares = 0.0
    for label in range(len(places)):
        score += sums[label]
        weight += totals[label]
    for label in range(len(places)):
        places[label] = sums[label] / totals[label] - score / weight if totals[label] else 0
        reach = max(reach, abs(places[label]))
    for label in range(len(places)):
        places[label] /= max(reach, 1e-12)
        squares += totals[label] * places[label] ** 2
    return squares


@kernel
def _assign(levels: _Levels, order: np.ndarray, n_ranks: np.ndarray, key: int, ranks: np.ndarray) -> None:
    """Deal the levels seen into equal runs, whose bounds shift from tree to tree."""
    shift = fraction(mix(key, -1))
    for category in range(len(n_ranks)):
        first, end = levels.starts[category], levels.starts[category + 1]
        n_seen = 0
        for level in range(first, end):
            n_seen += levels.weights[level] > 0
        place = 0
        for level in order[first:end]:
            if levels.weights[level] > 0:
                ranks[level] = 1 + int(place * min(n_ranks[category], _N_RANKS - 1) / n_seen + shift)
                place += 1
