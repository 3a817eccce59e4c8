"""How a forest's votes shift when a row borrows one feature from another row, for all features at once.

A tree's vote changes only if the borrowed value turns the other way at a node of the row's own path. So each
path is walked once, and a *detour* starts from the first such node of each feature. With a hundred features,
that is a twentieth of the steps of predicting again for each.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from hedgerow.engine.forest import Forest
from hedgerow.engine.nodes import LOWER_HALF, feature_of, goes_right, is_leaf, link_of
from hedgerow.engine.walk import (
    MAX_WALKS,
    Cells,
    Ranks,
    Trees,
    cells_of,
    read_codes,
    row_of,
    set_aside,
    take_step,
    tested_feature,
)
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.table.inputs import ALL_ROWS
from hedgerow.table.values import Values

MAX_ROWS = MAX_WALKS


class _Detours(NamedTuple):
    """Those of one tree."""

    starts: np.ndarray
    """Each one's row, above bit 32, and first node."""
    features: np.ndarray
    places: np.ndarray
    """Each feature's place among those that are borrowed."""
    last_trees: np.ndarray
    """For each row and place, the last tree in which it took a detour."""
    leaves: np.ndarray
    """Where each row's own path ends."""


def vote_shifts(forest: Forest, own: Values, lent: Values, columns: np.ndarray) -> np.ndarray:
    """The change in probabilities, as (rows, columns, classes), were each cell of `own` that of `lent`.

    `columns` ascend. There are at most `MAX_ROWS` rows.
    """
    n_rows, bins = own.n_rows, forest.bins
    shifts = np.zeros((n_rows, len(columns), forest.n_classes))
    is_borrowed = np.isin(bins.columns, columns)
    if not is_borrowed.any():
        return shifts
    block = own.block(ALL_ROWS, bins.columns)
    block = np.concatenate([block, np.where(is_borrowed, lent.block(ALL_ROWS, bins.columns), block)])
    codes, ranks = bins.encode(block).T, forest.walk_ranks
    if ranks is not None:
        codes = codes + ranks.starts
    most = n_rows * len(columns) + 1
    detours = _Detours(
        np.empty(most, np.int64),
        np.empty(most, np.int64),
        columns.searchsorted(bins.columns) * is_borrowed,
        np.full(shifts.shape[:2], -1, np.int32),
        np.empty(n_rows, np.int64),
    )
    scratch = np.empty((6, MAX_WALKS + 8), np.int64)
    _shift(forest.walk_trees, ranks, cells_of(codes), detours, scratch, shifts)
    shifts /= forest.n_trees * 2.0**32
    return shifts


@kernel
def _shift(
    trees: Trees,
    ranks: Ranks | None,
    cells: Cells,
    detours: _Detours,
    scratch: np.ndarray,
    shifts: np.ndarray,
) -> None:
    """`cells` holds the codes of the rows, and then those of the rows that lend to them."""
    for tree in range(len(trees.node_starts) - 1):
        n_detours = _find_detours(trees, ranks, cells, tree, detours, scratch)
        for first in range(0, n_detours, MAX_WALKS):
            n_walks = min(n_detours - first, MAX_WALKS)
            _follow_detours(trees, ranks, cells, tree, detours, first, n_walks, scratch, shifts)


@inline
def _find_detours(
    trees: Trees, ranks: Ranks | None, cells: Cells, tree: int, detours: _Detours, scratch: np.ndarray
) -> int:
    walks, at, codes, done = scratch[0], scratch[1], scratch[2], scratch[3]
    lenders, lent_codes = scratch[4], scratch[5]
    n_walks = n_rows = len(detours.leaves)
    n_detours = 0
    for row in range(n_rows):
        walks[row], at[row] = row << 32 | trees.node_starts[tree], trees.nodes[trees.node_starts[tree]]
    while n_walks:
        for i in range(n_walks):
            lenders[i] = walks[i] + (n_rows << 32)
        read_codes(ranks, None, cells, tree, walks, at, n_walks, codes)
        read_codes(ranks, None, cells, tree, lenders, at, n_walks, lent_codes)
        n_turning = 0
        for i in range(n_walks):
            done[uint64(n_turning)] = i
            n_turning += (goes_right(at[i], codes[i]) != goes_right(at[i], lent_codes[i])) & ~is_leaf(at[i])
        for turning in range(n_turning):
            walk = uint64(done[turning])
            node, row = at[walk], row_of(walks[walk])
            place = uint64(detours.places[uint64(feature_of(node))])
            detours.starts[uint64(n_detours)] = (
                walks[walk] + link_of(node) + goes_right(node, lent_codes[walk])
            )
            detours.features[uint64(n_detours)] = feature_of(node)
            n_detours += detours.last_trees[row, place] != tree
            detours.last_trees[row, place] = tree
        take_step(trees.nodes, codes, n_walks, walks, at)
        n_going = set_aside(walks, at, n_walks, done)
        for i in range(n_walks - n_going):
            detours.leaves[row_of(done[i])] = trees.nodes[uint64(done[i] & LOWER_HALF)]
        n_walks = n_going
    return n_detours


@inline
def _follow_detours(
    trees: Trees,
    ranks: Ranks | None,
    cells: Cells,
    tree: int,
    detours: _Detours,
    first: int,
    n_walks: int,
    scratch: np.ndarray,
    shifts: np.ndarray,
) -> None:
    """These walks hold the number of their detour, counted from `first`, where others hold their row."""
    walks, at, codes, done, readers = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    starts, features, to_lender = detours.starts[first:], detours.features[first:], len(shifts) << 32
    for i in range(n_walks):
        walks[i], at[i] = i << 32 | starts[i] & LOWER_HALF, trees.nodes[uint64(starts[i] & LOWER_HALF)]
    while n_walks:
        for i in range(n_walks):
            detour = row_of(walks[i])
            readers[i] = starts[detour] + to_lender * (int64(tested_feature(at[i])) == features[detour])
        read_codes(ranks, None, cells, tree, readers, at, n_walks, codes)
        take_step(trees.nodes, codes, n_walks, walks, at)
        n_going = set_aside(walks, at, n_walks, done)
        for i in range(n_walks - n_going):
            detour = row_of(done[i])
            row, place = row_of(starts[detour]), uint64(detours.places[uint64(features[detour])])
            _add_shares(trees, tree, trees.nodes[uint64(done[i] & LOWER_HALF)], 1.0, shifts[row, place])
            _add_shares(trees, tree, detours.leaves[row], -1.0, shifts[row, place])
        n_walks = n_going


@inline
def _add_shares(trees: Trees, tree: int, leaf: int, sign: float, votes: np.ndarray) -> None:
    first = trees.tally_starts[tree] + link_of(leaf)
    for tally in range(first, first + feature_of(leaf)):
        votes[trees.labels[uint64(tally)]] += sign * trees.shares[uint64(tally)]
