"""Crediting each change in a class's share, on a row's way down a tree, to the feature that was tested.

The changes of one path add up to the leaf's share less the root's (Saabas 2014).
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from hedgerow.engine.forest import Forest
from hedgerow.engine.nodes import LOWER_HALF, feature_of, is_leaf, link_of
from hedgerow.engine.tree import class_weights
from hedgerow.engine.walk import (
    _MAX_WALKS,
    _TREE_SHIFT,
    Cells,
    Edges,
    Ranks,
    Trees,
    _read_codes,
    _row_of,
    _set_aside,
    _step,
    _unless_leaf,
    cells_of,
    new_walks,
)
from hedgerow.runtime.kernel import kernel
from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.values import Values

_CELLS_PER_BLOCK = 1 << 17
"""A block's credits stay in the cache while all the trees pass."""
_MIN_BLOCK_ROWS = 64
_STEPS_PER_THREAD = 150_000


class Ledger(NamedTuple):
    """Where the credits of some rows go."""

    credits: np.ndarray
    rows: np.ndarray
    """Each row's row in `credits`."""
    places: np.ndarray
    """Each feature's column in `credits`."""
    weights: np.ndarray
    """What each row's mean credits over the trees are multiplied by."""


def share_changes(forest: Forest, classes: np.ndarray, n_threads: int) -> np.ndarray:
    """Each node's share of each of `classes`, less any parent's, as float32 (nodes, classes)."""
    changes, trees = np.empty((forest.n_nodes, len(classes)), np.float32), list(forest)

    def fill(some: slice) -> None:
        for tree in range(some.start, some.stop):
            own = changes[forest.node_starts[tree] : forest.node_starts[tree + 1]]
            _find_changes(trees[tree].nodes, class_weights(trees[tree], forest.n_classes), classes, own)

    trees_at_once = 1 + _STEPS_PER_THREAD * forest.n_trees // forest.n_nodes
    map_in_threads(fill, spans(forest.n_trees, trees_at_once), n_threads)
    return changes


@kernel
def _find_changes(nodes: np.ndarray, weights: np.ndarray, classes: np.ndarray, changes: np.ndarray) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        node, total = uint64(index), 0
        for label in range(weights.shape[1]):
            total += weights[node, label]
        scale = 1 / max(total, 1)
        for slot in range(len(classes)):
            changes[node, slot] = weights[node, uint64(classes[slot])] * scale
        if not is_leaf(nodes[node]):
            left = index + link_of(nodes[node])
            for slot in range(len(classes)):
                changes[uint64(left), slot] -= changes[node, slot]
                changes[uint64(left + 1), slot] -= changes[node, slot]


def add_credits(
    forest: Forest, changes: np.ndarray, slots: np.ndarray, values: Values, ledger: Ledger, n_threads: int
) -> None:
    """Add each row's credits for its own column, given by `slots`, of `share_changes`."""
    width, steps_per_row = forest.bins.n_features, forest.n_trees * forest.depth
    if not width:
        return
    weights, ranks = ledger.weights / forest.n_trees, forest.walk_ranks

    def credit(rows: slice) -> None:
        edges: Edges | None = forest.walk_edges
        if width < steps_per_row and values.n_rows > _MIN_BLOCK_ROWS:
            block, edges = forest.bins.encode(values.block(rows, forest.bins.columns)).T, None
            block = block if ranks is None else block + ranks.starts
        elif values.matrix is not None and values.matrix.dtype in (np.float32, np.float64):
            block = values.matrix[rows]
        else:
            block = values.block(rows, forest.bins.columns)
            edges = forest.walk_edges._replace(columns=np.arange(width, dtype=np.uint32))
        own = ledger._replace(rows=ledger.rows[rows], weights=weights[rows])
        sums = np.zeros(len(own.rows) * (width + 1))
        _credit(forest.walk_trees, ranks, edges, cells_of(block), changes, slots[rows], new_walks(), sums)
        _enter(sums.reshape(-1, width + 1), own)

    height = max(_CELLS_PER_BLOCK // width, _MIN_BLOCK_ROWS)
    if values.n_rows * steps_per_row > _STEPS_PER_THREAD:
        height = min(height, -(-values.n_rows // n_threads))
    map_in_threads(credit, spans(values.n_rows, min(height, 1 << 14)), n_threads)


@kernel
def _credit(
    trees: Trees,
    ranks: Ranks | None,
    edges: Edges | None,
    cells: Cells,
    changes: np.ndarray,
    slots: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`sums` has for each row a place for walks that rest at a leaf, and then one for each feature."""
    walks, at, codes, spare = scratch[0], scratch[1], scratch[2], scratch[3]
    n_rows, n_trees = len(slots), len(trees.node_starts) - 1
    trees_at_once, stride = max(_MAX_WALKS // n_rows, 1), uint32(len(sums) // n_rows)
    for base in range(0, n_trees, trees_at_once):
        for first_row in range(0, n_rows, _MAX_WALKS):
            n_walks = 0
            for tree in range(base, min(base + trees_at_once, n_trees)):
                for row in range(first_row, min(first_row + _MAX_WALKS, n_rows)):
                    walks[n_walks] = (tree - base) << _TREE_SHIFT | row << 32 | trees.node_starts[tree]
                    at[n_walks] = trees.nodes[trees.node_starts[tree]]
                    n_walks += 1
            while n_walks:
                for _ in range(trees.steps_per_round):
                    _read_codes(ranks, edges, cells, base, walks, at, n_walks, codes)
                    for i in range(n_walks):
                        spare[i] = _row_of(walks[i]) * stride + uint64(
                            _unless_leaf(at[i], feature_of(at[i]) + 1)
                        )
                    _step(trees.nodes, codes, n_walks, walks, at)
                    for i in range(n_walks):
                        slot = uint64(slots[_row_of(walks[i])])
                        sums[uint64(spare[i])] += changes[uint64(walks[i] & LOWER_HALF), slot]
                n_walks = _set_aside(walks, at, n_walks, spare)


@kernel
def _enter(sums: np.ndarray, ledger: Ledger) -> None:
    for row in range(len(sums)):
        credits, weight = ledger.credits[ledger.rows[row]], ledger.weights[row]
        for feature in range(len(ledger.places)):
            credits[uint64(ledger.places[feature])] += weight * sums[row, feature + 1]
