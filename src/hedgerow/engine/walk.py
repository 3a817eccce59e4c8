"""Sending rows down trees.

A *walk* is one row on its way down one tree, as an int64: the tree above bit 48, the row above bit 32, and
the node's position below. A thousand walks take each part of a step together, in a loop of its own.
Arithmetic then vectorises and no read waits for another, which is twice as fast as taking whole steps.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint8, uint32, uint64

from hedgerow.engine.nodes import LOWER_HALF, feature_of, goes_right, is_leaf, last_left_of, link_of, span_of
from hedgerow.runtime.kernel import inline, kernel

MAX_ROWS = 1 << 16
MAX_WALKS = 1024
TREE_SHIFT = 48
NO_BAG = np.empty((0, 0), np.uint8)


class Trees(NamedTuple):
    """All trees' arrays, end to end."""

    nodes: np.ndarray
    node_starts: np.ndarray
    tally_starts: np.ndarray
    labels: np.ndarray
    shares: np.ndarray
    """Each tally's share of its leaf, in units of 2**-32: sums of those are exact in any order."""
    steps_per_round: int
    """Steps taken before finished walks are set aside."""


class Ranks(NamedTuple):
    table: np.ndarray
    """For each tree, `width` bytes: each numeric code as it is, then the rank of every level."""
    width: int
    starts: np.ndarray
    """Where each feature's codes begin in that table, as uint32; 0 for numeric features.

    A block of codes comes with these added.
    """


class Edges(NamedTuple):
    """What tests raw values without binning them."""

    columns: np.ndarray
    starts: np.ndarray
    uppers: np.ndarray
    """The greatest value of each code of each numeric feature; NaN for code 0."""


class Cells(NamedTuple):
    """A block of at most `MAX_ROWS` rows in either memory order: codes by feature, or values by column."""

    flat: np.ndarray
    row_stride: int
    column_stride: int


def cells_of(block: np.ndarray) -> Cells:
    if block.flags.f_contiguous:
        return Cells(block.ravel("F"), 1, len(block))
    return Cells(block.ravel(), block.shape[1], 1)


def new_walks() -> np.ndarray:
    """Scratch space. Its rows are a little longer than needed, so that they do not share cache sets."""
    return np.empty((4, MAX_WALKS + 8), np.int64)


@kernel
def vote(
    trees: Trees,
    ranks: Ranks | None,
    edges: Edges | None,
    cells: Cells,
    in_bag: np.ndarray,
    scratch: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Add the class shares of each row's leaf in each tree to `votes`.

    `cells` holds codes or, given `edges`, values. Numba compiles away a `ranks` or `edges` of None.
    `in_bag` is empty, or has for each row a bit for each tree that is to leave it out.
    """
    n_rows, n_trees = len(votes), len(trees.node_starts) - 1
    for base in range(0, n_trees, trees_at_once(n_rows)):
        for first in range(0, n_rows, MAX_WALKS):
            n_walks = start_at_roots(trees, base, first, n_rows, in_bag, scratch)
            finish_walks(trees, ranks, edges, cells, base, scratch, n_walks, votes)


@inline
def trees_at_once(n_rows: int) -> int:
    return max(MAX_WALKS // max(n_rows, 1), 1)


@inline
def start_at_roots(
    trees: Trees, base: int, first: int, n_rows: int, in_bag: np.ndarray, scratch: np.ndarray
) -> int:
    """Fill `scratch` with walks of the rows from `first` down the trees from `base`, and return how many."""
    walks, at, n_walks = scratch[0], scratch[1], 0
    for tree in range(base, min(base + trees_at_once(n_rows), len(trees.node_starts) - 1)):
        root = trees.node_starts[tree]
        for row in range(first, min(first + MAX_WALKS, n_rows)):
            walks[uint64(n_walks)] = (tree - base) << TREE_SHIFT | row << 32 | root
            at[uint64(n_walks)] = trees.nodes[root]
            n_walks += takes_part(in_bag, row, tree)
    return n_walks


@inline
def takes_part(in_bag: np.ndarray, row: int, tree: int) -> bool:
    return len(in_bag) == 0 or not in_bag[row, tree >> 3] >> (tree & 7) & 1


@inline
def finish_walks(
    trees: Trees,
    ranks: Ranks | None,
    edges: Edges | None,
    cells: Cells,
    base: int,
    scratch: np.ndarray,
    n_walks: int,
    votes: np.ndarray,
) -> None:
    """Take the walks in `scratch`, whose trees are counted from `base`, to their leaves, and vote."""
    walks, at, codes, done = scratch[0], scratch[1], scratch[2], scratch[3]
    while n_walks:
        n_going = set_aside(walks, at, n_walks, done)
        for i in range(n_walks - n_going):
            _add_leaf(trees, base, done[i], votes)
        n_walks = n_going
        for _ in range(trees.steps_per_round):
            read_codes(ranks, edges, cells, base, walks, at, n_walks, codes)
            take_step(trees.nodes, codes, n_walks, walks, at)


@inline
def read_codes(
    ranks: Ranks | None,
    edges: Edges | None,
    cells: Cells,
    base: int,
    walks: np.ndarray,
    at: np.ndarray,
    n_walks: int,
    codes: np.ndarray,
) -> None:
    """For each walk, the code or rank that its node tests. A walk at a leaf reads feature 0, to no effect."""
    if edges is None:
        for i in range(n_walks):
            codes[i] = _place(cells, walks[i], tested_feature(at[i]))
        for i in range(n_walks):
            codes[i] = cells.flat[uint64(codes[i])]
    else:
        for i in range(n_walks):
            codes[i] = _place(cells, walks[i], edges.columns[tested_feature(at[i])])
        for i in range(n_walks):
            value, feature = cells.flat[uint64(codes[i])], tested_feature(at[i])
            if ranks is not None and ranks.starts[feature]:
                codes[i] = ranks.starts[feature] + (int64(value) if value == value else 0)
            else:  # any code on the right side of the cut will do
                cut = int64(uint8(last_left_of(at[i])))
                upper = edges.uppers[uint64(edges.starts[feature] + cut)]
                codes[i] = (cut + (not value <= upper)) * (value == value) & 255
    if ranks is not None:
        for i in range(n_walks):
            codes[i] += int64(uint32(base + (walks[i] >> TREE_SHIFT)) * uint64(uint32(ranks.width)))
        for i in range(n_walks):
            codes[i] = ranks.table[uint64(codes[i])]


@inline
def take_step(nodes: np.ndarray, codes: np.ndarray, n_walks: int, walks: np.ndarray, at: np.ndarray) -> None:
    for i in range(n_walks):
        walks[i] += unless_leaf(at[i], link_of(at[i]) + goes_right(at[i], codes[i]))
    for i in range(n_walks):
        at[i] = nodes[uint64(walks[i] & LOWER_HALF)]


@inline
def set_aside(walks: np.ndarray, at: np.ndarray, n_walks: int, done: np.ndarray) -> int:
    """Move the walks that are at a leaf to `done`, and return how many are left."""
    n_going = 0
    for i in range(n_walks):
        walk, node = walks[i], at[i]
        walks[uint64(n_going)] = done[uint64(i - n_going)] = walk
        at[uint64(n_going)] = node
        n_going += not is_leaf(node)
    return n_going


@inline
def _add_leaf(trees: Trees, base: int, walk: int, votes: np.ndarray) -> None:
    leaf = trees.nodes[uint64(walk & LOWER_HALF)]
    tally = uint64(trees.tally_starts[uint64(base + (walk >> TREE_SHIFT))] + link_of(leaf))
    end = tally + uint64(feature_of(leaf))
    while tally < end:
        votes[row_of(walk), trees.labels[tally]] += trees.shares[tally]
        tally += uint64(1)


@inline
def unless_leaf(node: int, number: int) -> int:
    return number & (span_of(node) - 255) >> 63


@inline
def tested_feature(node: int) -> int:
    return uint64(unless_leaf(node, feature_of(node)))


@inline
def row_of(walk: int) -> int:
    return uint64(walk >> 32 & 0xFFFF)


@inline
def _place(cells: Cells, walk: int, column: int) -> int:
    """32-bit factors multiply in one vector instruction."""
    return int64(row_of(walk) * uint32(cells.row_stride) + column * uint32(cells.column_stride))
