"""Sending rows down trees.

A *walk* is one row on its way down one tree, as an int64: the tree above bit 48, the row above bit 32, and
the node's position below. Many walks take a step in turn, so that none waits for memory or on a branch.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from hedgerow.engine.nodes import LOWER_HALF, feature_of, goes_right, is_leaf, link_of, low_of, span_of
from hedgerow.runtime.kernel import inline, kernel

MAX_WALKS = 1 << 15


class Trees(NamedTuple):
    """All trees' arrays, end to end."""

    nodes: np.ndarray
    node_starts: np.ndarray
    tally_starts: np.ndarray
    labels: np.ndarray
    shares: np.ndarray
    """Each tally's share of its leaf, in units of 2**-32: sums of those are exact in any order."""


class Ranks(NamedTuple):
    table: np.ndarray
    """uint8 (trees, codes): each numeric code as it is, then the rank of every level."""
    starts: np.ndarray
    """Where each feature's codes begin in that table; 0 for numeric features."""


class Edges(NamedTuple):
    """What tests raw values without binning them."""

    columns: np.ndarray
    starts: np.ndarray
    uppers: np.ndarray
    """The greatest value of each code of each numeric feature; NaN for code 0."""


@kernel
def vote(
    trees: Trees,
    ranks: Ranks | None,
    edges: Edges | None,
    cells: np.ndarray,
    first_tree: int,
    end_tree: int,
    walks: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Add the class shares of each row's leaf in each tree to `votes`.

    `cells` is (rows, features) codes or, given `edges`, (rows, columns) values. `walks` is (2, n) scratch
    space, with n at least the rows. Numba compiles away whichever of `ranks` and `edges` is None.
    """
    active, done = walks[0], walks[1]
    trees_at_once = len(active) // max(len(cells), 1)
    for base in range(first_tree, end_tree, trees_at_once):
        n_active = n_done = 0
        for tree in range(min(trees_at_once, end_tree - base)):
            root = trees.node_starts[base + tree]
            stump = is_leaf(trees.nodes[root])
            target, start = (done, n_done) if stump else (active, n_active)
            for row in range(len(cells)):
                target[uint64(start + row)] = tree << 48 | row << 32 | root
            n_done, n_active = n_done + stump * len(cells), n_active + (not stump) * len(cells)

        while n_active:
            n_left = 0
            for i in range(n_active):
                walk = active[i]
                node = trees.nodes[uint64(walk & LOWER_HALF)]
                walk += link_of(node) + _is_right(
                    node, cells[_row_of(walk)], ranks, edges, base + (walk >> 48)
                )
                active[uint64(n_left)] = done[uint64(n_done + i - n_left)] = walk
                n_left += not is_leaf(trees.nodes[uint64(walk & LOWER_HALF)])
            n_done, n_active = n_done + n_active - n_left, n_left

        for walk in done[:n_done]:
            leaf = trees.nodes[uint64(walk & LOWER_HALF)]
            tally = uint64(trees.tally_starts[uint64(base + (walk >> 48))] + link_of(leaf))
            end = tally + uint64(feature_of(leaf))
            while tally < end:
                votes[_row_of(walk), trees.labels[tally]] += trees.shares[tally]
                tally += uint64(1)


@inline
def _row_of(walk: int) -> int:
    return uint64(walk >> 32 & 0xFFFF)


@inline
def _is_right(node: int, row: np.ndarray, ranks: Ranks | None, edges: Edges | None, tree: int) -> bool:
    feature = uint64(feature_of(node))
    if edges is None:
        code = int64(row[feature])
    else:
        value = row[edges.columns[feature]]
        if ranks is None or ranks.starts[feature] == 0:
            upper = edges.uppers[uint64(edges.starts[feature] + low_of(node) + span_of(node))]
            return not ((value <= upper) | ((value != value) & (low_of(node) == 0)))
        code = int64(value) if value == value else 0
    if ranks is not None:
        code = int64(ranks.table[uint64(tree), uint64(ranks.starts[feature] + code)])
    return goes_right(node, code)
