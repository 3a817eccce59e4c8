"""Crediting each change in a class's share, on a row's way down a tree, to the feature that was tested.

The changes of one path add up to the leaf's share less the root's (Saabas 2014).
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint32, uint64

from hedgerow.engine.forest import Forest
from hedgerow.engine.nodes import LOWER_HALF, feature_of, is_leaf, link_of
from hedgerow.engine.prediction import cells_to_walk
from hedgerow.engine.walk import (
    MAX_WALKS,
    TREE_SHIFT,
    Cells,
    Edges,
    Ranks,
    Trees,
    new_walks,
    read_codes,
    row_of,
    set_aside,
    take_step,
    unless_leaf,
)
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.inputs import ALL_ROWS
from hedgerow.table.values import Values

_CELLS_PER_BLOCK = 1 << 19
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 16, 1 << 14
_STEPS_PER_THREAD = _NODES_PER_THREAD = 150_000


class Shares(NamedTuple):
    """Of some classes."""

    changes: np.ndarray
    """Each node's share of each, less any parent's, as float32 (classes, nodes)."""
    at_roots: np.ndarray
    """The mean over the trees."""


class Ledger(NamedTuple):
    """Where the credits of some rows go."""

    credits: np.ndarray
    rows: np.ndarray
    """Each row's row in `credits`."""
    places: np.ndarray
    """Each feature's column in `credits`."""
    weights: np.ndarray
    """What each row's mean credits over the trees are multiplied by."""


def shares_of(forest: Forest, classes: np.ndarray, n_threads: int) -> Shares:
    changes, slots = np.empty((len(classes), forest.n_nodes), np.float32), np.full(forest.n_classes, -1)
    slots[classes] = np.arange(len(classes))
    trees, starts = list(forest), forest.node_starts
    most = np.diff(starts).max()

    def fill(some: slice) -> None:
        order, scales = np.empty(most, np.uint32), np.empty(most, np.float32)
        for (nodes, tallies, _), start in zip(trees[some], starts[some], strict=True):
            _find_changes(nodes, tallies, slots, order, scales[: len(nodes)], changes, start)

    trees_at_once = 1 + _NODES_PER_THREAD * forest.n_trees // forest.n_nodes
    map_in_threads(fill, spans(forest.n_trees, trees_at_once), n_threads)
    return Shares(changes, changes[:, starts[:-1]].mean(axis=1, dtype=np.float64))


@kernel
def _find_changes(
    nodes: np.ndarray,
    tallies: np.ndarray,
    slots: np.ndarray,
    order: np.ndarray,
    scales: np.ndarray,
    changes: np.ndarray,
    start: int,
) -> None:
    """The tree's part of `changes`, from `start`, goes from zeros to weights to shares to changes."""
    for slot in range(len(changes)):
        changes[slot, start : start + len(nodes)] = 0
    splits = order[: _splits_first(nodes, order)]
    for leaf in order[len(splits) : len(nodes)]:
        first, total = link_of(nodes[leaf]), 0
        for index in range(first, first + feature_of(nodes[leaf])):
            slot, weight = slots[uint64(tallies[uint64(index)] >> 32)], tallies[uint64(index)] & LOWER_HALF
            changes[uint64(max(slot, 0)), uint64(start + leaf)] += weight * (slot >= 0)
            total += weight
        scales[leaf] = total
    _add_up(splits, scales)
    for node in range(len(nodes)):
        scales[node] = float32(1) / scales[node]
    for slot in range(len(changes)):
        own = changes[slot, start : start + len(nodes)]
        _add_up(splits, own)
        for node in range(len(nodes)):
            own[node] *= scales[node]
        for number in range(len(splits) - 1, -1, -1):
            share = own[splits[uint64(number)]]
            own[uint64(2 * number + 1)] -= share
            own[uint64(2 * number + 2)] -= share


@inline
def _add_up(splits: np.ndarray, weights: np.ndarray) -> None:
    """Nodes lie level by level, so the children of the n-th split are nodes 2n + 1 and 2n + 2."""
    for number in range(len(splits) - 1, -1, -1):
        weights[splits[uint64(number)]] = weights[uint64(2 * number + 1)] + weights[uint64(2 * number + 2)]


@inline
def _splits_first(nodes: np.ndarray, order: np.ndarray) -> int:
    """List the splits, ascending, and then the leaves. A test of each node's kind would be mispredicted."""
    n_splits, n_leaves, first_leaf = 0, 0, len(nodes) // 2
    for index in range(len(nodes)):
        ends = is_leaf(nodes[index])
        order[uint64(first_leaf + n_leaves if ends else n_splits)] = index
        n_leaves += ends
        n_splits += not ends
    return n_splits


def add_credits(
    forest: Forest, changes: np.ndarray, slots: np.ndarray, values: Values, ledger: Ledger, n_threads: int
) -> None:
    """Add each row's credits for its own row, given by `slots`, of `Shares.changes`.

    A block holds rows of one slot. They take like paths and read one array, which halves the time.
    """
    width, n_steps = forest.bins.n_features, values.n_rows * forest.n_trees * forest.depth
    if not width:
        return

    def credit(rows: np.ndarray) -> None:
        edges, cells = cells_to_walk(forest, values.take_ascending(rows), ALL_ROWS)
        own, sums = changes[slots[rows[0]]], np.zeros((len(rows), width + 1))
        _credit(forest.walk_trees, forest.walk_ranks, edges, cells, own, new_walks(), sums)
        _enter(sums, 1 / forest.n_trees, rows, ledger)

    if values.n_rows == 1:
        credit(np.zeros(1, np.int64))
        return
    n_threads = n_threads if n_steps > _STEPS_PER_THREAD else 1
    height = min(max(_CELLS_PER_BLOCK // width, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)
    height = min(height, -(-values.n_rows // n_threads))
    order = slots.argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(slots[order])) + 1)
    blocks = [
        rows for group in groups if len(group) for rows in np.array_split(group, -(-len(group) // height))
    ]
    if n_threads == 1:
        for rows in blocks:
            credit(rows)
    else:
        map_in_threads(credit, blocks, n_threads)


@kernel
def _credit(
    trees: Trees,
    ranks: Ranks | None,
    edges: Edges | None,
    cells: Cells,
    changes: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`sums` has for each row a place for walks that rest at a leaf, and then one for each feature."""
    walks, at, codes, spare = scratch[0], scratch[1], scratch[2], scratch[3]
    n_rows, n_trees = len(sums), len(trees.node_starts) - 1
    trees_at_once, stride = max(MAX_WALKS // n_rows, 1), uint32(sums.shape[1])
    for base in range(0, n_trees, trees_at_once):
        for first_row in range(0, n_rows, MAX_WALKS):
            n_walks = 0
            for tree in range(base, min(base + trees_at_once, n_trees)):
                root = trees.node_starts[tree]
                for row in range(first_row, min(first_row + MAX_WALKS, n_rows)):
                    walks[uint64(n_walks)] = (tree - base) << TREE_SHIFT | row << 32 | root
                    at[uint64(n_walks)] = trees.nodes[root]
                    n_walks += 1
            while n_walks:
                for _ in range(trees.steps_per_round):
                    read_codes(ranks, edges, cells, base, walks, at, n_walks, codes)
                    for i in range(n_walks):
                        place = uint64(unless_leaf(at[i], feature_of(at[i]) + 1))
                        spare[i] = row_of(walks[i]) * stride + place
                    take_step(trees.nodes, codes, n_walks, walks, at)
                    for i in range(n_walks):
                        sums.flat[uint64(spare[i])] += changes[uint64(walks[i] & LOWER_HALF)]
                n_walks = set_aside(walks, at, n_walks, spare)


@kernel
def _enter(sums: np.ndarray, scale: float, rows: np.ndarray, ledger: Ledger) -> None:
    for index in range(len(rows)):
        credits, weight = ledger.credits[ledger.rows[rows[index]]], scale * ledger.weights[rows[index]]
        for feature in range(len(ledger.places)):
            credits[uint64(ledger.places[feature])] += weight * sums[index, feature + 1]
