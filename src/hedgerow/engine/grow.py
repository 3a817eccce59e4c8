"""Growing one whole tree, depth first, in one kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import int64, uint8, uint64

from hedgerow.engine.bagging import Sample
from hedgerow.engine.blocks import copy_to_block
from hedgerow.engine.counts import row_of, weight_of
from hedgerow.engine.draws import Draws
from hedgerow.engine.nodes import LINK_SHIFT, goes_right, make_leaf, make_node
from hedgerow.engine.rare import Rare, find_rare_split
from hedgerow.engine.scores import GINI, NO_CUT, Totals, cut_of, gain_of
from hedgerow.engine.search import Codes, Scratch, column_of, find_split
from hedgerow.runtime.hashing import mix
from hedgerow.runtime.kernel import inline, kernel

_MAX_OPEN = 40
"""The smaller child is grown first, so fewer nodes wait than the row count has bits."""

OPEN_NODE = np.dtype(
    [(name, np.int64) for name in ("index", "start", "stop", "n_classes", "depth", "tier", "n_spent", "key")]
)


class Limits(NamedTuple):
    """When a node stays a leaf. Weights and gains are in the tree's integer units."""

    criterion: int
    max_depth: int
    min_side: int
    min_split: int
    min_gain: float


class Frontier(NamedTuple):
    """The nodes still to grow, each in a slot of these arrays."""

    stack: np.ndarray
    nodes: np.ndarray
    labels: np.ndarray
    """(slots, classes): the classes present in a node, ascending. Its entries are grouped in that order."""
    sizes: np.ndarray
    weights: np.ndarray
    shares: np.ndarray


def new_frontier(n_classes: int) -> Frontier:
    return Frontier(
        stack=np.empty(_MAX_OPEN, np.int64),
        nodes=np.zeros(_MAX_OPEN, OPEN_NODE),
        labels=np.empty((_MAX_OPEN, n_classes), np.int32),
        sizes=np.empty((_MAX_OPEN, n_classes), np.int32),
        weights=np.empty((_MAX_OPEN, n_classes), np.int32),
        shares=np.empty(n_classes, np.float32),
    )


def plant(frontier: Frontier, scratch: Scratch, sample: Sample, key: int, spent: Sequence[int]) -> None:
    """Make `sample` the root, with the features `spent` known to be of no use."""
    scratch.is_spent.fill(False)
    scratch.spent[: len(spent)] = spent
    scratch.is_spent[scratch.spent[: len(spent)]] = True
    n_classes = len(sample.labels)
    frontier.nodes[0] = (0, 0, len(sample.entries), n_classes, 0, 0, len(spent), key)
    frontier.labels[0, :n_classes] = sample.labels
    frontier.sizes[0, :n_classes] = sample.sizes
    frontier.weights[0, :n_classes] = sample.weights


@kernel
def grow(
    tiers: tuple[Codes, ...],
    rare: Rare | None,
    entries: np.ndarray,
    spare: np.ndarray,
    limits: Limits,
    draws: Draws,
    frontier: Frontier,
    scratch: Scratch,
    nodes: np.ndarray,
    tallies: np.ndarray,
    stop: np.ndarray,
) -> int:
    """Fill `nodes` and `tallies` from the root in `frontier`, and return how many nodes there are.

    `tiers` is the table and its blocks, and a node's entries number the rows of its tier.
    Returns 0 if `nodes` was too short, or another thread set `stop[0]`.
    """
    stack = frontier.stack
    for place in range(len(stack)):
        stack[place] = place
    n_open, n_nodes, n_tallies, n_spent = 1, 1, 0, frontier.nodes[0].n_spent
    codes, tier = tiers[0], 0
    block_rows = len(tiers[1].by_row), len(tiers[2].by_row)
    while n_open:
        slot = uint64(stack[uint64(n_open - 1)])
        node = frontier.nodes[slot]
        index, start, n_classes = node.index, node.start, node.n_classes
        weights, rows = frontier.weights[slot, :n_classes], entries[start : node.stop]

        feature, merit, side = 0, NO_CUT, 0
        if n_classes > 1 and node.depth < limits.max_depth:
            totals, perfect_gain = _totals(weights, frontier.shares, limits)
            if totals.weight >= limits.min_split:
                while n_spent > node.n_spent:
                    n_spent -= 1
                    scratch.is_spent[uint64(scratch.spent[uint64(n_spent)])] = False
                if tier != node.tier:
                    codes, tier = tiers[node.tier], node.tier
                if rare is None and tier + 1 < len(tiers) and len(rows) <= block_rows[tier]:
                    copy_to_block(codes, rows, tiers[tier + 1])
                    codes, tier = tiers[tier + 1], tier + 1
                sizes = frontier.sizes[slot, :n_classes]
                feature, merit, side, n_spent = find_split(
                    codes, rows, sizes, totals, perfect_gain, draws, node.key, scratch, n_spent
                )
                if rare is not None and not gain_of(merit) >= perfect_gain:
                    found = find_rare_split(rare, codes, rows, sizes, totals, node.key, scratch, merit)
                    if found[1] != NO_CUT:
                        feature, merit, side = found
        if merit == NO_CUT or gain_of(merit) < limits.min_gain:
            nodes[uint64(index)] = make_leaf(n_tallies, n_classes)
            for i in range(n_classes):
                tallies[uint64(n_tallies + i)] = np.int64(frontier.labels[slot, i]) << 32 | weights[i]
            n_tallies += n_classes
            n_open -= 1
            continue
        if stop[0] or n_nodes + 2 > len(nodes):
            return 0

        # The left child takes over its parent's slot.
        other = uint64(stack[uint64(n_open)])
        column = column_of(codes, feature, len(rows))
        n_left, test = _divide(rows, spare, column, cut_of(merit), side, frontier, slot, other)
        nodes[uint64(index)] = test | make_node(0, 0, feature, 0) | (n_nodes - index) << LINK_SHIFT
        right = frontier.nodes[other]
        node.index, right.index = n_nodes, n_nodes + 1
        node.stop, right.start, right.stop = start + n_left, start + n_left, node.stop
        node.depth = right.depth = node.depth + 1
        node.tier = right.tier = tier
        node.n_spent = right.n_spent = n_spent
        node.key, right.key = mix(node.key, 0), mix(node.key, 1)
        left_first = 2 * n_left < len(rows)
        stack[uint64(n_open - 1 + left_first)], stack[uint64(n_open - left_first)] = slot, other
        n_nodes += 2
        n_open += 1
    return n_nodes


@inline
def _totals(weights: np.ndarray, shares: np.ndarray, limits: Limits) -> tuple[Totals, float]:
    """The node's totals, and a gain that no split can beat, at which the search may end."""
    weight = 0
    for i in range(len(weights)):
        weight += weights[i]
    for i in range(len(weights)):
        shares[i] = np.float32(weights[i]) / np.float32(weight)
    perfect_gain = np.inf
    if len(weights) == 2 and limits.criterion == GINI and weight < 1000:
        perfect_gain = 1.9999 * weights[0] * shares[1]
    return Totals(weights, shares, weight, limits.min_side, limits.criterion), perfect_gain


@inline
def _divide(
    entries: np.ndarray,
    spare: np.ndarray,
    column: np.ndarray,
    cut: int,
    side: int,
    frontier: Frontier,
    slot: int,
    other: int,
) -> tuple[int, int]:
    """Move the left child's entries to the front, in order, and note both children's classes.

    Returns their count, and the `low` and `span` bits of the node.
    """
    low = int(side == 1)
    test = make_node(low, cut - low, 0, 0)
    labels, sizes, weights = frontier.labels, frontier.sizes, frontier.weights
    n_left = n_right = n_left_classes = n_right_classes = total_left = total_right = 0
    gap = uint8(255)  # unused codes above the cut; codes up to the cut wrap around to more than any of those
    for i in range(frontier.nodes[slot].n_classes):
        label, size, weight = labels[slot, i], sizes[slot, i], weights[slot, i]
        first, right_before = n_left + n_right, n_right
        for at in range(first, first + size):
            entry = entries[uint64(at)]
            code = column[row_of(entry)]
            entries[uint64(at - n_right)] = spare[uint64(n_right)] = entry
            n_right += goes_right(test, code)
            gap = min(gap, uint8(code - cut - 1))
        size_right, weight_right = n_right - right_before, 0
        for at in range(right_before, n_right):  # in the loop above, this would compile to a branch
            weight_right += weight_of(spare[uint64(at)])
        n_left += size - size_right
        total_left += weight - weight_right
        total_right += weight_right
        place = uint64(n_left_classes)
        labels[slot, place], sizes[slot, place], weights[slot, place] = (
            label,
            size - size_right,
            weight - weight_right,
        )
        n_left_classes += size_right < size
        place = uint64(n_right_classes)
        labels[other, place], sizes[other, place], weights[other, place] = label, size_right, weight_right
        n_right_classes += size_right > 0
    for i in range(n_right):
        entries[uint64(n_left + i)] = spare[i]
    frontier.nodes[slot].n_classes, frontier.nodes[other].n_classes = n_left_classes, n_right_classes

    if side < 0:  # no missing value came this way, so one will follow the heavier child
        low = int(total_right > total_left)
    if cut > 0:
        cut += int64(gap) // 2
    return n_left, make_node(low, cut - low, 0, 0)
