"""The split scorer: the best cut of one feature at one node, from the class weights left of each cut.

A cut's *merit* packs its gain and its place into one integer, so that a maximum picks the greatest gain
and, among equal gains, the lowest cut. The gain keeps five digits, which is also what makes near ties equal.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from hedgerow.runtime.hashing import fraction, mix
from hedgerow.runtime.kernel import inline
from hedgerow.runtime.lanes import WIDTH, floats, integers, largest, load, reinterpret, store, where

GINI, ENTROPY = 0, 1
NO_CUT = -1
"""The merit of a feature that cannot be split."""
BEST = -1.0
"""In place of a chance: try every cut."""


class Totals(NamedTuple):
    """The node being split."""

    weights: np.ndarray
    """int32 weight of each class present."""
    shares: np.ndarray
    """The same as float32 fractions."""
    weight: int
    min_side: int
    """The least weight that a child may have."""
    criterion: int


@inline
def cut_of(merit: int) -> int:
    return 255 - (merit & 255)


@inline
def gain_bits(merit: int) -> int:
    """An integer that grows with the gain."""
    return merit >> 8


@inline
def gain_of(merit: int) -> float:
    """The fall in impurity, times the node's weight."""
    return np.int32(merit & ~255).view(np.float32)  # type: ignore[return-value]


@inline
def chance_of(node_key: int, feature: int, random_cuts: bool) -> float:
    """The `chance` that `best_split` takes for a feature at a node."""
    return fraction(mix(~node_key, feature)) if random_cuts else BEST


@inline
def best_split(
    left: np.ndarray,
    cuts: np.ndarray,
    n_cuts: int,
    may_lack: bool,
    totals: Totals,
    trend: int = 0,
    chance: float = BEST,
) -> tuple[int, int]:
    """The merit of a feature's best cut, and where missing values go: 0 left, 1 right, -1 if there are none.

    `left[c, i]` is the weight of class c with codes up to `cuts[i]`, missing values included. It is spent.
    Both are read in whole lanes, so they must hold cuts, or the node's totals, up to the next multiple of 8.
    With two classes, a `trend` of 1 admits only cuts above which class 1 is no rarer, and -1 the opposite.
    A `chance` in [0, 1) admits only the cut nearest to that fraction of the node's weight.
    """
    missing_at = n_cuts
    if may_lack:
        missing_at = 0
        while missing_at < n_cuts and cuts[missing_at] != 0:
            missing_at += 1
    best, side, missing = NO_CUT, -1, 0
    for direction in range(2):
        min_left, max_left = totals.min_side, totals.weight - max(totals.min_side, missing + 1)
        if chance >= 0:
            min_left, max_left = _nearest_weight(
                left, n_cuts, len(totals.weights), min_left, max_left, chance
            )
        merit = _best_cut(left, cuts, n_cuts, min_left, max_left, trend, totals)
        if gain_bits(merit) > gain_bits(best):
            best, side = merit, direction
        if direction == 0 and missing_at < n_cuts:
            missing = _move_missing_right(left, n_cuts, missing_at, len(totals.weights))
        if missing == 0:
            return best, -1
    return best, side


@inline
def _move_missing_right(left: np.ndarray, n_cuts: int, missing_at: int, n_classes: int) -> int:
    total = 0
    for label in range(n_classes):
        missing = left[label, missing_at]
        total += missing
        if missing:
            for start in range(0, n_cuts, WIDTH):
                store(left[label], start, load(left[label], start) - missing)
    return total


@inline
def _weight_left(left: np.ndarray, n_classes: int, start: int) -> Any:
    weight = integers(0)
    for label in range(n_classes):
        weight += load(left[label], start)
    return weight


@inline
def _nearest_weight(
    left: np.ndarray, n_cuts: int, n_classes: int, min_left: int, max_left: int, chance: float
) -> tuple[int, int]:
    """Narrow the range of weights that may go left to the one nearest a point in it, or to none."""
    target = min_left + int(chance * (max_left + 1 - min_left))
    below, negated_above = integers(-1), integers(-max_left - 1)
    for start in range(0, n_cuts, WIDTH):
        weight = _weight_left(left, n_classes, start)
        below = where((weight <= target) & (weight > below), weight, below)
        negated_above = where((weight > target) & (0 - weight > negated_above), 0 - weight, negated_above)
    lower, upper = int64(largest(below)), -int64(largest(negated_above))
    takes_upper = lower < min_left or (upper <= max_left and upper - target < target - lower)
    nearest = upper if takes_upper else lower
    return max(nearest, min_left), min(nearest, max_left)


@inline
def _best_cut(
    left: np.ndarray, cuts: np.ndarray, n_cuts: int, min_left: int, max_left: int, trend: int, totals: Totals
) -> int:
    n_classes = len(totals.weights)
    best = integers(NO_CUT)
    if totals.criterion == GINI and n_classes == 2 and trend == 0:
        for start in range(0, n_cuts, WIDTH):
            first = load(left[0], start)
            weight_left = first + load(left[1], start)
            excess = floats(first) - floats(weight_left) * totals.shares[0]
            gain = _gini_gain(excess * (excess + excess), weight_left, totals.weight)
            best = _better(best, gain, load(cuts, start), weight_left, min_left, max_left)
        return largest(best)

    for start in range(0, n_cuts, WIDTH):
        weight_left = _weight_left(left, n_classes, start)
        if totals.criterion == GINI:
            squares = floats(0)
            for label in range(n_classes):
                excess = floats(load(left[label], start)) - floats(weight_left) * totals.shares[label]
                squares += excess * excess
            gain = _gini_gain(squares, weight_left, totals.weight)
        else:
            gain = floats(0)
            for label in range(n_classes):
                in_left, share = load(left[label], start), totals.shares[label]
                gain += _surprise(in_left, floats(weight_left) * share)
                gain += _surprise(
                    totals.weights[label] - in_left, floats(totals.weight - weight_left) * share
                )
            gain = where(gain > 0, gain, 0)
        if trend:
            excess = floats(load(left[0], start)) - floats(weight_left) * totals.shares[0]
            weight_left = where(excess * trend >= 0, weight_left, -1)
        best = _better(best, gain, load(cuts, start), weight_left, min_left, max_left)
    return largest(best)


@inline
def _gini_gain(squares: Any, weight_left: Any, weight: int) -> Any:
    """From the squared excesses of the classes on the left over their shares.

    The usual form subtracts large sums of squares, and would lose a rare class's gain in float32.
    """
    return squares * weight / (floats(weight_left) * floats(weight - weight_left))


@inline
def _better(best: Any, gain: Any, cuts: Any, weight_left: Any, min_left: int, max_left: int) -> Any:
    merit = ((reinterpret(gain) + 128) | 255) - cuts
    merit = where((weight_left >= min_left) & (weight_left <= max_left), merit, NO_CUT)
    return where(merit > best, merit, best)


@inline
def _surprise(observed: Any, expected: Any) -> Any:
    """observed * log2(observed / expected), and 0 where nothing was observed."""
    bits = reinterpret(floats(observed) / expected)
    exponent = (bits - 0x3F3504F3) >> 23  # leaves a mantissa between the roots of 1/2 and 2
    mantissa = reinterpret(bits - (exponent << 23))
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    arctanh = z * (1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7))))
    return floats(observed) * (floats(exponent) + arctanh * 2.8853900817779268)
