"""The best split of one node among the features that it draws."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.engine.counts import BATCH, compare_pairs, fill_histograms, sum_up
from hedgerow.engine.draws import Draws, draw_batch, put_back
from hedgerow.engine.scores import NO_CUT, Totals, best_split, chance_of, gain_bits, gain_of
from hedgerow.runtime.kernel import inline, inline_view
from hedgerow.table.bins import N_CODES

_PAIRS_PER_CLASS = 2000
"""Comparing all pairs of rows beats histograms while there are at most this many pairs for each class."""
SCATTERED = 16
"""A node with under one in this many of the table's rows reads them from the row-major copy."""


class Codes(NamedTuple):
    """The table as one tree sees it."""

    by_feature: np.ndarray
    by_row: np.ndarray
    ranks: np.ndarray
    """uint8 (categories, rows): this tree's rank for each row's level.

    A sparse table has no categories, and one row here, for whichever rare feature is being split.
    """
    n_codes: np.ndarray
    may_lack: np.ndarray
    """For each feature, whether code 0 can occur."""
    trends: np.ndarray
    """For each feature, the direction in which it must be monotonic, or 0."""
    random_cuts: bool


class Scratch(NamedTuple):
    histograms: np.ndarray
    left: np.ndarray
    row_cuts: np.ndarray
    bin_cuts: np.ndarray
    batch: np.ndarray
    is_spent: np.ndarray
    """Features that cannot split this node, and so cannot split any node below it."""
    spent: np.ndarray
    """The same features, in the order found."""


def new_scratch(n_features: int, n_classes: int) -> Scratch:
    return Scratch(
        histograms=np.zeros((n_classes, BATCH * N_CODES), np.int32),
        left=np.empty((BATCH, n_classes, N_CODES), np.int32),
        row_cuts=np.empty((BATCH, N_CODES), np.int32),
        bin_cuts=np.arange(N_CODES, dtype=np.int32),
        batch=np.zeros(BATCH, np.int64),
        is_spent=np.zeros(n_features, np.bool_),
        spent=np.empty(n_features + 1, np.int32),
    )


@inline_view
def column_of(codes: Codes, feature: int, n_rows: int) -> np.ndarray:
    """A feature's codes, from the copy that a node of `n_rows` reads fastest."""
    if feature >= len(codes.by_feature):
        return codes.ranks[uint64(min(feature - len(codes.by_feature), len(codes.ranks) - 1))]
    if n_rows * SCATTERED < len(codes.by_row):
        return codes.by_row[:, uint64(feature)]
    return codes.by_feature[uint64(feature)]


@inline
def score_feature(
    codes: Codes, feature: int, left: np.ndarray, cuts: np.ndarray, n_cuts: int, totals: Totals, key: int
) -> tuple[int, int]:
    chance = chance_of(key, feature, codes.random_cuts)
    index = uint64(feature)
    return best_split(left, cuts, n_cuts, codes.may_lack[index], totals, codes.trends[index], chance)


@inline
def find_split(
    codes: Codes,
    entries: np.ndarray,
    sizes: np.ndarray,
    totals: Totals,
    perfect_gain: float,
    draws: Draws,
    key: int,
    scratch: Scratch,
    n_spent: int,
) -> tuple[int, int, int, int]:
    """The best feature, its merit, its side for missing values, and the new count of spent features."""
    n_rows, batch = len(entries), scratch.batch
    by_pairs = n_rows <= N_CODES and n_rows * n_rows <= _PAIRS_PER_CLASS * len(sizes)
    best_feature, best_merit, best_side = 0, NO_CUT, 0
    turn = n_tried = 0
    while True:
        n_batch, turn = draw_batch(draws, key, turn, n_tried, best_merit != NO_CUT, scratch.is_spent, batch)
        if n_batch == 0:
            break
        n_tried += n_batch
        columns = (
            column_of(codes, batch[0], n_rows),
            column_of(codes, batch[uint64(min(1, n_batch - 1))], n_rows),
            column_of(codes, batch[uint64(min(2, n_batch - 1))], n_rows),
            column_of(codes, batch[uint64(n_batch - 1)], n_rows),
        )
        if by_pairs:
            compare_pairs(entries, sizes, columns, scratch.row_cuts, scratch.left)
        else:
            fill_histograms(entries, sizes, columns, n_batch, scratch.histograms)

        for slot in range(n_batch):
            index = uint64(batch[slot])
            left, cuts, n_cuts = scratch.left[slot], scratch.row_cuts[slot], n_rows
            if not by_pairs:
                cuts, n_cuts = scratch.bin_cuts, codes.n_codes[index]
                for label in range(len(sizes)):
                    sum_up(scratch.histograms[label, slot * N_CODES :], n_cuts, left[label])
            merit, side = score_feature(codes, batch[slot], left, cuts, n_cuts, totals, key)
            scratch.spent[uint64(n_spent)] = index
            is_spent = (merit == NO_CUT) & (codes.trends[index] == 0)  # a trend may yet hold further down
            n_spent += is_spent & (not scratch.is_spent[index])
            scratch.is_spent[index] = is_spent
            if gain_bits(merit) > gain_bits(best_merit):
                best_feature, best_merit, best_side = batch[slot], merit, side
        if gain_of(best_merit) >= perfect_gain:
            break
    put_back(draws, turn)
    return best_feature, best_merit, best_side, n_spent
