"""Crediting each change in a class's share, on a row's way down a tree, to the feature that was tested.

The changes of one path add up to the leaf's share less the root's (Saabas 2014).
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint32, uint64

from hedgerow.engine.forest import Forest
from hedgerow.engine.nodes import LOWER_HALF, feature_of, is_leaf, link_of
from hedgerow.engine.prediction import values_to_walk
from hedgerow.engine.sweep import (
    MAX_GROUPS,
    Block,
    Groups,
    block_of,
    new_groups,
    start_at_groups,
    sweep_top,
    sweeps_pay,
    turn_to,
)
from hedgerow.engine.walk import (
    MAX_WALKS,
    NO_BAG,
    Cells,
    Edges,
    Ranks,
    Trees,
    new_walks,
    read_codes,
    row_of,
    set_aside,
    start_at_roots,
    take_step,
    trees_at_once,
    unless_leaf,
)
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.inputs import ALL_ROWS
from hedgerow.table.values import Values

_CELLS_PER_BLOCK = 1 << 19
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 16, 1 << 14
_STEPS_PER_THREAD = _NODES_PER_THREAD = 150_000
_STEP = np.dtype([("before", np.int64), ("place", np.uint32), ("change", np.float32)])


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


class _Account(NamedTuple):
    """One block's working memory."""

    changes: np.ndarray
    sums: np.ndarray
    """For each row, a place for walks that rest at a leaf, and then one for each feature."""
    scratch: np.ndarray


def shares_of(forest: Forest, classes: np.ndarray, n_threads: int) -> Shares:
    changes, slots = np.empty((len(classes), forest.n_nodes), np.float32), np.full(forest.n_classes, -1)
    slots[classes] = np.arange(len(classes))
    trees, starts = list(forest), forest.node_starts
    most = np.diff(starts).max()

    def fill(some: slice) -> None:
        order, scales = np.empty(most, np.uint32), np.empty(most, np.float32)
        for (nodes, tallies, _), start in zip(trees[some], starts[some], strict=True):
            _find_changes(nodes, tallies, slots, order, scales[: len(nodes)], changes, start)

    trees_per_task = 1 + _NODES_PER_THREAD * forest.n_trees // forest.n_nodes
    map_in_threads(fill, spans(forest.n_trees, trees_per_task), n_threads)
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
        own, trees = values.take_ascending(rows), forest.walk_trees
        account = _Account(changes[slots[rows[0]]], np.zeros((len(rows), width + 1)), new_walks())
        if sweeps_pay(forest, own):
            block, trail = block_of(forest, own, slice(0, len(rows))), np.empty(2 * MAX_GROUPS, _STEP)
            _credit_by_sweeps(trees, forest.ranks, block, new_groups(), trail, account)
        else:
            _credit(trees, forest.walk_ranks, *values_to_walk(forest, own, ALL_ROWS), account)
        _enter(account.sums, 1 / forest.n_trees, rows, ledger)

    if values.n_rows == 1:
        credit(np.zeros(1, np.int64))
        return
    is_quick = n_steps < _STEPS_PER_THREAD
    height = min(max(_CELLS_PER_BLOCK // width, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)
    height = min(height, -(-values.n_rows // (1 if is_quick else n_threads)))
    order = slots.argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(slots[order])) + 1)
    blocks = [
        rows for group in groups if len(group) for rows in np.array_split(group, -(-len(group) // height))
    ]
    map_in_threads(credit, blocks, n_threads, is_quick=is_quick)


@kernel
def _credit(trees: Trees, ranks: Ranks | None, edges: Edges, cells: Cells, account: _Account) -> None:
    n_rows = len(account.sums)
    for base in range(0, len(trees.node_starts) - 1, trees_at_once(n_rows)):
        for first in range(0, n_rows, MAX_WALKS):
            n_walks = start_at_roots(trees, base, first, n_rows, NO_BAG, account.scratch)
            _credit_walks(trees, ranks, edges, cells, base, n_walks, account)


@kernel
def _credit_by_sweeps(
    trees: Trees, ranks: np.ndarray, block: Block, groups: Groups, trail: np.ndarray, account: _Account
) -> None:
    for tree in range(len(ranks)):
        turn_to(trees, tree, ranks, block)
        for first in range(0, len(account.sums), MAX_WALKS):
            n_rows = min(len(account.sums) - first, MAX_WALKS)
            n_groups = sweep_top(trees.nodes, trees.node_starts[tree], block.codes, first, n_rows, groups)
            last_steps = account.scratch[0]
            _trace(trees.nodes, account.changes, groups, n_groups, trail, last_steps)
            for i in range(n_rows):
                sums, step = account.sums[uint64(first + i)], last_steps[groups.of_rows[i]]
                while step:
                    taken = trail[uint64(step)]
                    sums[taken.place] += taken.change
                    step = taken.before
            n_walks = start_at_groups(trees, tree, groups, first, n_rows, NO_BAG, account.scratch)
            _credit_walks(trees, None, None, block.cells, tree, n_walks, account)


@inline
def _trace(
    nodes: np.ndarray,
    changes: np.ndarray,
    groups: Groups,
    n_groups: int,
    trail: np.ndarray,
    last_steps: np.ndarray,
) -> None:
    """Note in `trail`, from place 1, both steps from each swept split, and which one each group took last."""
    last_steps[0] = 0
    for split in range(n_groups - 1):
        group, position = groups.queue[split], groups.splits[split]
        node, before = nodes[uint64(position)], last_steps[uint64(group)]
        for side in range(2):
            step = trail[uint64(2 * split + 1 + side)]
            step.before, step.place = before, feature_of(node) + 1
            step.change = changes[uint64(position + link_of(node) + side)]
        last_steps[uint64(group)], last_steps[split + 1] = 2 * split + 1, 2 * split + 2


@inline
def _credit_walks(
    trees: Trees,
    ranks: Ranks | None,
    edges: Edges | None,
    cells: Cells,
    base: int,
    n_walks: int,
    account: _Account,
) -> None:
    changes, sums, scratch = account
    walks, at, codes, spare = scratch[0], scratch[1], scratch[2], scratch[3]
    stride = uint32(sums.shape[1])
    while n_walks:
        n_walks = set_aside(walks, at, n_walks, spare)
        for _round in range(trees.steps_per_round):
            read_codes(ranks, edges, cells, base, walks, at, n_walks, codes)
            for i in range(n_walks):
                place = uint64(unless_leaf(at[i], feature_of(at[i]) + 1))
                spare[i] = row_of(walks[i]) * stride + place
            take_step(trees.nodes, codes, n_walks, walks, at)
            for i in range(n_walks):
                sums.flat[uint64(spare[i])] += changes[uint64(walks[i] & LOWER_HALF)]


@kernel
def _enter(sums: np.ndarray, scale: float, rows: np.ndarray, ledger: Ledger) -> None:
    for index in range(len(rows)):
        credits, weight = ledger.credits[ledger.rows[rows[index]]], scale * ledger.weights[rows[index]]
        for feature in range(len(ledger.places)):
            credits[uint64(ledger.places[feature])] += weight * sums[index, feature + 1]
