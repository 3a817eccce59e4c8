"""Sending many rows through the top of a tree together, and from there on walks.

A *sweep* puts one split's test to a thousand rows, 64 at a time, whether they are at that node or not. That
costs as much as a few steps of walks, so it pays at any node that holds more rows than that. Half of all
steps or more are at such nodes. Each row carries the number of its *group*: the rows at one node.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.engine.forest import Forest
from hedgerow.engine.nodes import feature_of, is_leaf, link_of, low_of, span_of
from hedgerow.engine.ranks import rank_rows
from hedgerow.engine.sparse_walk import nonzeros_of, write_codes
from hedgerow.engine.walk import MAX_ROWS, MAX_WALKS, Cells, Trees, finish_walks, new_walks, takes_part
from hedgerow.runtime.hints import prefetch
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.runtime.lanes import BYTE_WIDTH, aligned_bytes, count, load, store, to_bytes, where
from hedgerow.runtime.threads import spans
from hedgerow.table.values import Values

MAX_GROUPS = 256
_MIN_ROWS = 256
_MAX_SPARSE_FEATURES = 1 << 15
_STEPS_TO_BIN, _STEPS_TO_RANK, _STEPS_TO_CLEAR = 0.5, 0.1, 0.005
"""What a cell costs, in steps of a walk on values."""
_CELLS_PER_TILE = 1 << 17
_NODES_PER_LINE = 8
_LINES_PER_ROW = 2
"""With fewer rows for its size, too little of a tree is visited for fetching all of it to pay."""


class Block(NamedTuple):
    """Some rows, as (features, rows). Features are padded to whole lanes."""

    codes: np.ndarray
    """Those of categories are the ranks in the tree at hand."""
    cells: Cells
    """The same memory."""
    levels: np.ndarray
    level_starts: np.ndarray


class Groups(NamedTuple):
    of_rows: np.ndarray
    positions: np.ndarray
    sizes: np.ndarray
    queue: np.ndarray
    """The groups to be split, in order. The n-th keeps its left rows, and gives group n + 1 the others."""
    splits: np.ndarray
    """The position at which each of those was split."""


def new_groups() -> Groups:
    return Groups(aligned_bytes(MAX_WALKS), *np.empty((4, 2 * MAX_GROUPS), np.int64))


def sweeps_pay(forest: Forest, values: Values) -> bool:
    """Whether to bin rows and sweep, or to walk on their values: a wide row has more cells than steps."""
    bins, is_sparse = forest.bins, values.sparse is not None
    if values.n_rows < _MIN_ROWS or (is_sparse and bins.n_features > _MAX_SPARSE_FEATURES):
        return False
    to_bin = bins.n_features * (_STEPS_TO_CLEAR if is_sparse else _STEPS_TO_BIN)
    return to_bin / forest.n_trees + len(bins.n_levels) * _STEPS_TO_RANK < forest.depth


def rows_per_block(forest: Forest, width: int) -> int:
    """A block should fit the cache, unless fetching a large tree for each block costs more."""
    n_cells = max(1 << 19, min(64 * forest.n_nodes // forest.n_trees, 1 << 23))
    return min(max(n_cells // (1 + width), _MIN_ROWS), MAX_ROWS)


def block_of(forest: Forest, values: Values, rows: slice) -> Block:
    """Sparse `values` must be compressed by row."""
    bins, n_rows = forest.bins, rows.stop - rows.start
    # An odd count of cache lines spreads features over the cache.
    stride = (n_rows + BYTE_WIDTH - 1) & -BYTE_WIDTH | BYTE_WIDTH
    flat = aligned_bytes(bins.n_features * stride)
    codes, levels = flat.reshape(-1, stride), np.empty((len(bins.n_levels), n_rows), np.uint32)
    block = Block(codes, Cells(flat, 1, stride), levels, bins.level_starts)
    if values.sparse is not None:
        codes[:] = forest.walk_sparse_bins.zero_codes[:, None]
        write_codes(forest.walk_sparse_bins, nonzeros_of(values.sparse, rows), 0, n_rows, 0, block.cells)
        return block
    codes[:, n_rows:] = 0  # padding counts in the sizes of groups, which set the order of sums of credits
    for tile in spans(n_rows, max(_CELLS_PER_TILE // (1 + bins.n_features), _MIN_ROWS)):
        own = slice(rows.start + tile.start, rows.start + tile.stop)
        codes[: bins.n_numeric, tile], levels[:, tile] = bins.encode_apart(
            *values.block_with(own, bins.columns)
        )
    return block


def vote_by_sweeps(
    forest: Forest, values: Values, rows: slice, in_bag: np.ndarray, votes: np.ndarray
) -> None:
    block = block_of(forest, values, rows)
    _vote(forest.walk_trees, forest.ranks, block, in_bag, new_groups(), new_walks(), votes)


@kernel
def _vote(
    trees: Trees,
    ranks: np.ndarray,
    block: Block,
    in_bag: np.ndarray,
    groups: Groups,
    scratch: np.ndarray,
    votes: np.ndarray,
) -> None:
    for tree in range(len(ranks)):
        turn_to(trees, tree, ranks, block)
        for first in range(0, len(votes), MAX_WALKS):
            n_rows = min(len(votes) - first, MAX_WALKS)
            sweep_top(trees.nodes, trees.node_starts[tree], block.codes, first, n_rows, groups)
            n_walks = start_at_groups(trees, tree, groups, first, n_rows, in_bag, scratch)
            finish_walks(trees, None, None, block.cells, tree, scratch, n_walks, votes)


@inline
def turn_to(trees: Trees, tree: int, ranks: np.ndarray, block: Block) -> None:
    """Rank the block's levels as `tree` does, and fetch its nodes."""
    n_numeric = len(block.codes) - len(block.levels)
    rank_rows(block.levels, block.level_starts, ranks[tree], block.codes[n_numeric:])
    root = trees.node_starts[tree]
    end = min(trees.node_starts[tree + 1], root + _NODES_PER_LINE * _LINES_PER_ROW * block.codes.shape[1])
    for position in range(root, end, _NODES_PER_LINE):
        prefetch(trees.nodes, position)


@inline
def sweep_top(
    nodes: np.ndarray, root: int, codes: np.ndarray, first: int, n_rows: int, groups: Groups
) -> int:
    """Split the rows from `first` into groups, until all are small or at leaves. Returns how many."""
    of_rows, positions, sizes, queue, splits = groups
    least_size = 3 + n_rows // 200
    of_rows[:] = 0
    positions[0], sizes[0], queue[0] = root, n_rows, 0
    n_groups, n_queued = 1, int(not is_leaf(nodes[root]))
    while n_groups <= n_queued and n_groups < MAX_GROUPS:
        group = queue[uint64(n_groups - 1)]
        splits[uint64(n_groups - 1)] = position = positions[uint64(group)]
        node = nodes[uint64(position)]
        n_right = _sweep(node, codes[uint64(feature_of(node)), first:], of_rows, n_rows, group, n_groups)
        left, n_left = position + link_of(node), sizes[uint64(group)] - n_right
        for child, position, size in ((group, left, n_left), (n_groups, left + 1, n_right)):
            positions[uint64(child)], sizes[uint64(child)], queue[uint64(n_queued)] = position, size, child
            n_queued += (size >= least_size) & (not is_leaf(nodes[uint64(position)]))
        n_groups += 1
    return n_groups


@inline
def _sweep(
    node: int, column: np.ndarray, of_rows: np.ndarray, n_rows: int, group: int, right_group: int
) -> int:
    """Move the rows of `group` that go right, and count them. Padding only blurs the count."""
    n_right = 0
    for start in range(0, n_rows, BYTE_WIDTH):
        before = load(of_rows, start)
        moves = (before == group) & (load(column, start) - low_of(node) > span_of(node))
        # As a choice between two numbers, this would compile to a masked store, which stalls the next sweep.
        store(of_rows, start, before + where(moves, to_bytes(right_group - group), 0))
        n_right += count(moves)
    return n_right


@inline
def start_at_groups(
    trees: Trees, tree: int, groups: Groups, first: int, n_rows: int, in_bag: np.ndarray, scratch: np.ndarray
) -> int:
    """Fill `scratch` with walks that go on from where the sweeps left each row, and return how many."""
    walks, at, n_walks = scratch[0], scratch[1], 0
    for i in range(n_rows):
        position = groups.positions[groups.of_rows[i]]
        walks[uint64(n_walks)], at[uint64(n_walks)] = (
            (first + i) << 32 | position,
            trees.nodes[uint64(position)],
        )
        n_walks += takes_part(in_bag, first + i, tree)
    return n_walks
