"""How the rule tree's nodes choose their splits: score every attribute (map), then take the best (reduce).

An ordered attribute offers its cut of least Gini impurity, and a category a branch for each level.
Offers whose information gain is positive and at least the mean are compared by gain ratio or similarity.
"""

from math import ceil, log, log2, sqrt
from typing import NamedTuple

import numpy as np

from hedgerow.engine.levelwise.batch import Batch, Sums, new_sums, read_slot, totals_of, weigh
from hedgerow.engine.levelwise.boundaries import keep_boundaries
from hedgerow.engine.levelwise.branching import LEAF, MULTIWAY, heaviest_code
from hedgerow.engine.levelwise.chooser import Chooser
from hedgerow.engine.levelwise.frontier import Lists
from hedgerow.engine.levelwise.requests import width_of
from hedgerow.engine.scores import GINI, NO_CUT, best_split, cut_of
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.table.bins import N_CODES, Bins

GAIN_RATIO, SIMILARITY = 0, 1
_NOISE = 1e-9
"""Scores, and bits a row, that differ by less are equal."""
_MOST_ROWS_ASKED_OF_A_SIDE = 25
_MANY_CODES = 200
"""A feature of more codes has bins at quantiles, and about as many values as rows."""
_CHANCE_BITS = 1 / (2 * log(2))
"""What each degree of freedom of a table gains by chance (Miller 1955)."""


class Rules(NamedTuple):
    """Weights are in the tree's integer units."""

    criterion: int
    min_side: int
    row_weight: float
    """What one row weighs."""
    boundary_points: bool
    penalised: bool
    """Whether a gain is charged for what chance would give, and a cut may not shave off a few rows."""


class Scratch(NamedTuple):
    sums: Sums
    cuts: np.ndarray
    pure_in: np.ndarray
    branches: np.ndarray
    """(branches, classes) weights of the split being measured."""


class RuleSplits(Chooser):
    candidate = np.dtype(
        [
            *((name, np.float64) for name in ("gain", "score")),
            *((name, np.int32) for name in ("cut", "side", "n_branches", "n_cuts")),
            ("min_side", np.int64),
        ]
    )
    gain_field = "gain"
    tries_all = True

    def __init__(self, bins: Bins, n_classes: int, rules: Rules, min_split: int, max_depth: int) -> None:
        self.min_split, self.max_depth = np.array([min_split]), max_depth
        self._rules, self._n_classes = rules, n_classes
        self._lists = Lists(np.array([0, bins.n_features]), np.arange(bins.n_features))
        self._n_levels = np.concatenate([np.zeros(bins.n_numeric, np.int64), bins.n_levels])
        self.n_cuts_scored = 0

    def features(self, nodes: np.ndarray) -> tuple[Lists, np.ndarray]:
        return self._lists, nodes["tree"]

    def score(self, batch: Batch, first: int, end: int, candidates: np.ndarray) -> None:
        scratch = Scratch(
            new_sums(self._n_classes),
            np.empty(N_CODES, np.int32),
            np.empty(N_CODES, np.int32),
            np.empty((N_CODES, self._n_classes), np.int64),
        )
        _score(batch, first, end, self._rules, self._n_levels, scratch, candidates)

    def halve_gains(self, candidates: np.ndarray, n_times: int) -> None:
        for name in ("gain", "score"):
            candidates[name] /= 2**n_times

    def choose(self, batch: Batch, candidates: np.ndarray, choices: np.ndarray) -> None:
        self.n_cuts_scored += _choose(batch, candidates, self._rules, choices)


@kernel
def _score(
    batch: Batch,
    first: int,
    end: int,
    rules: Rules,
    n_levels: np.ndarray,
    scratch: Scratch,
    candidates: np.ndarray,
) -> None:
    for slot in range(first, end):
        candidate = candidates[slot]
        candidate.n_branches = candidate.n_cuts = 0
        candidate.gain = candidate.score = -np.inf
        candidate.min_side = max(rules.min_side, batch.min_sides[batch.slots.owners[slot]])
        n_classes = read_slot(batch, slot, scratch.sums)
        if n_classes == 0:
            continue
        width, own_levels = width_of(batch.slots, slot), n_levels[batch.slots.features[slot]]
        weight = weigh(scratch.sums, n_classes)
        if 0 < own_levels < N_CODES:
            candidate.cut = MULTIWAY
            candidate.n_branches = _branch_by_level(scratch, n_classes, width, candidate.min_side)
        else:
            candidate.n_cuts = batch.n_occupied[slot] - 1
            _find_cut(scratch, n_classes, width, weight, rules, candidate)
        if candidate.n_branches < 2:
            if weight - scratch.sums.sizes[heaviest_code(scratch.sums.sizes[:width])] < rules.min_side:
                batch.n_occupied[slot] = 1  # as good as constant, so no node below asks for it
            continue

        branches, n_rows = scratch.branches[: candidate.n_branches], weight / rules.row_weight
        if own_levels >= N_CODES:  # they were put in order by their classes, so each one's side costs a bit
            bits = min(batch.n_occupied[slot] * own_levels / (N_CODES - 1), n_rows)
        elif not rules.penalised:
            bits = 0.0
        elif own_levels:
            bits = _CHANCE_BITS * _freedom_beyond_two_branches(branches, n_classes)
        else:  # the bits that name the cut, as in C4.5 release 8
            bits = log2(max(batch.n_occupied[slot] - 1, n_rows - 1 if width > _MANY_CODES else 0))
        gain, split_info, similarity = measure(branches, n_classes)
        candidate.gain = gain - bits / n_rows
        candidate.score = similarity if rules.criterion == SIMILARITY else candidate.gain / split_info


@inline
def _branch_by_level(scratch: Scratch, n_classes: int, width: int, min_side: int) -> int:
    """Fill `scratch.branches` for a multiway split, and return how many there are."""
    sums, branches = scratch.sums, scratch.branches
    heaviest, n_branches = heaviest_code(sums.sizes[:width]), 1
    for label in range(n_classes):
        branches[0, label] = sums.weights[label]
    for code in range(width):
        if sums.sizes[code] >= min_side and code != heaviest:
            for label in range(n_classes):
                below = sums.left[label, code - 1] if code else 0
                branches[n_branches, label] = sums.left[label, code] - below
                branches[0, label] -= branches[n_branches, label]
            n_branches += 1
    return n_branches if sums.sizes[heaviest] >= min_side else 0


@inline
def _freedom_beyond_two_branches(branches: np.ndarray, n_classes: int) -> int:
    n_filled = 0
    for branch in range(len(branches)):
        for label in range(n_classes):
            n_filled += branches[branch, label] > 0
    return max(n_filled - len(branches) - 2 * (n_classes - 1), 0)


@inline
def _find_cut(
    scratch: Scratch, n_classes: int, width: int, weight: int, rules: Rules, candidate: np.record
) -> None:
    """Note the best cut in `candidate`, and its two sides in `scratch.branches`."""
    sums, min_side = scratch.sums, candidate.min_side
    if rules.penalised:  # C4.5 asks a tenth of a mean class of each side
        tenth = weight / (10 * len(sums.weights))
        min_side = max(min_side, ceil(min(tenth, _MOST_ROWS_ASKED_OF_A_SIDE * rules.row_weight)))
    missing = scratch.branches[1]
    for label in range(n_classes):
        missing[label] = sums.left[label, 0]
    cuts, n_cuts = sums.codes, width
    if rules.boundary_points:
        cuts, n_cuts = scratch.cuts, keep_boundaries(sums, n_classes, width, scratch.pure_in, scratch.cuts)
        candidate.n_cuts = n_cuts
    totals = totals_of(sums, n_classes, weight, min_side, GINI)
    merit, side = best_split(sums.left, cuts, n_cuts, sums.sizes[0] > 0, totals)
    if merit == NO_CUT:
        return
    candidate.cut, candidate.side, candidate.n_branches = cut_of(merit), side, 2
    place = 0 if rules.boundary_points else candidate.cut
    while cuts[place] != candidate.cut:
        place += 1
    for label in range(n_classes):  # `best_split` has taken the missing values out of `left`
        in_left = sums.left[label, place] + missing[label] * (side == 0)
        scratch.branches[0, label], scratch.branches[1, label] = in_left, sums.weights[label] - in_left


@inline
def _bits(weight: float) -> float:
    return weight * log2(weight) if weight > 1 else 0.0


@inline
def measure(branches: np.ndarray, n_classes: int) -> tuple[float, float, float]:
    """The information gain, split information and similarity of a (branches, classes) table of weights."""
    cell_bits = branch_bits = class_bits = cell_squares = branch_squares = class_squares = total = 0.0
    for label in range(n_classes):
        in_class = 0.0
        for branch in range(len(branches)):
            cell = float(branches[branch, label])
            in_class += cell
            cell_bits += _bits(cell)
            cell_squares += cell * cell
        class_bits += _bits(in_class)
        class_squares += in_class * in_class
        total += in_class
    for branch in range(len(branches)):
        in_branch = 0.0
        for label in range(n_classes):
            in_branch += branches[branch, label]
        branch_bits += _bits(in_branch)
        branch_squares += in_branch * in_branch
    split_bits = _bits(total) - branch_bits
    gain = (split_bits - class_bits + cell_bits) / total
    return gain, split_bits / total, cell_squares / sqrt(branch_squares * class_squares)


@kernel
def _choose(batch: Batch, candidates: np.ndarray, rules: Rules, choices: np.ndarray) -> int:
    """Among equal scores the first feature wins. Returns how many cuts between values were scored."""
    n_cuts = 0
    for owner in range(len(choices)):
        own = range(batch.slots.feature_starts[owner], batch.slots.feature_starts[owner + 1])
        total_gain, n_useful = 0.0, 0
        for slot in own:
            n_cuts += candidates[slot].n_cuts
            if candidates[slot].n_branches > 1 and candidates[slot].gain > _NOISE:
                total_gain += candidates[slot].gain
                n_useful += 1
        min_gain = max(total_gain / max(n_useful, 1) - _NOISE, _NOISE)
        choice, best = choices[owner], 0.0
        choice.slot = LEAF
        for slot in own:
            offer = candidates[slot]
            if offer.n_branches > 1 and offer.gain >= min_gain and offer.score > best * (1 + _NOISE):
                choice.slot, choice.cut, choice.side = slot, offer.cut, offer.side
                choice.n_branches, choice.min_side = offer.n_branches, offer.min_side
                best = offer.score
    return n_cuts
