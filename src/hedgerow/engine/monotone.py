"""Making a two-class tree monotonic.

The scorer lets a constrained feature split only in its own direction. That orders the two children, but not
the leaves below them. So the tree is unfolded from its root, and each new leaf moves from its parent's share
of class 1 towards its own, as far as its neighbours allow. Neighbours are leaves that a row could pass
between by a change in one constrained feature alone. The tree is monotonic after every move.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.engine.nodes import LEAF_SPAN, feature_of, is_leaf, last_left_of, link_of, low_of
from hedgerow.engine.tree import Tree, class_weights, fields_of, nodes_of, pack_tree
from hedgerow.runtime.kernel import inline, kernel

_MAX_TOTAL = 1 << 29
_MAX_STEPS = 1 << 16
_MAX_VISITS = 128
"""After so many nodes, the search for neighbours takes whole subtrees for such, which is safe."""
_SWEEPS = 2
_FIRST, _LAST, _HAS_GAPS = range(3)


class _Unfolding(NamedTuple):
    nodes: np.ndarray
    trends: np.ndarray
    targets: np.ndarray
    parents: np.ndarray
    least: np.ndarray
    """(nodes, 2): the least share among a node's leaves so far, and the least negated share."""
    box: np.ndarray
    """(features, 3): the codes of the rows that reach the leaf being moved."""
    queue: np.ndarray


def clip_leaves(tree: Tree, trends: np.ndarray) -> Tree:
    """The tree in which the share of class 1 follows each feature's trend: 1 rising, -1 falling, 0 free."""
    weights, leaves = class_weights(tree, 2), np.flatnonzero(fields_of(tree.nodes).is_leaf)
    totals = weights.sum(axis=1, dtype=np.int64)
    # Shares are whole steps, and a leaf weighs a multiple of `n_steps`, so that its share is exact.
    n_steps = min(_MAX_TOTAL // len(leaves), _MAX_STEPS)
    targets = np.rint(weights[:, 1] / totals * n_steps).astype(np.int64)
    box = np.tile(np.array([1, 255, True], np.int64), (len(trends), 1))
    parents, least = np.empty_like(targets), np.empty((len(targets), 2), np.int64)
    _unfold(
        _Unfolding(tree.nodes, trends, targets, parents, least, box, np.empty(2 * _MAX_VISITS + 1, np.int64))
    )

    steps, multiples = least[leaves, 0], totals[leaves] * min(_MAX_TOTAL / n_steps / totals[0], 1)
    weights = np.column_stack([n_steps - steps, steps]) * multiples.clip(min=1).astype(np.int64)[:, None]
    sizes, nodes = np.count_nonzero(weights, axis=1), tree.nodes.copy()
    nodes[leaves] = nodes_of(0, LEAF_SPAN, sizes, np.cumsum(sizes) - sizes)
    return pack_tree(nodes, (np.arange(2) << 32 | weights)[weights > 0], tree.ranks)


@kernel
def _unfold(tree: _Unfolding) -> None:
    nodes, least = tree.nodes, tree.least
    least[0, 0], least[0, 1] = tree.targets[0], -tree.targets[0]
    for index in range(len(nodes)):
        if not is_leaf(nodes[index]):
            left = index + link_of(nodes[index])
            for child in range(left, left + 2):
                tree.parents[child], least[child, 0], least[child, 1] = (
                    index,
                    least[index, 0],
                    least[index, 1],
                )
            for child in range(left, left + 2):
                _move(tree, child, index)
    for _ in range(_SWEEPS):  # a leaf may have been held by a neighbour that has since moved on
        for index in range(len(nodes)):
            if is_leaf(nodes[index]):
                _move(tree, index, len(nodes))


@inline
def _move(tree: _Unfolding, leaf: int, last_unfolded: int) -> None:
    """Falling is rising with every share negated."""
    nodes, least = tree.nodes, tree.least
    way = int(tree.targets[leaf] < least[leaf, 0])
    sign, child = 1 - 2 * way, leaf
    start, goal = least[leaf, way], sign * tree.targets[leaf]
    if start == goal:
        return
    _draw_box(tree, leaf)
    while child and goal > start:
        parent = tree.parents[child]
        left, feature = parent + link_of(nodes[parent]), feature_of(nodes[parent])
        lean = tree.trends[feature] * sign * (1 if child == left else -1)
        if lean > 0 and last_left_of(nodes[parent]) and tree.box[feature, _FIRST] <= tree.box[feature, _LAST]:
            goal = _least_neighbour(tree, 2 * left + 1 - child, feature, way, goal, last_unfolded)
        child = parent

    least[leaf, way], least[leaf, 1 - way] = max(start, goal), -max(start, goal)
    while leaf:
        leaf = tree.parents[leaf]
        left, box = leaf + link_of(nodes[leaf]), tree.box[feature_of(nodes[leaf])]
        box[_FIRST], box[_LAST], box[_HAS_GAPS] = 1, 255, True
        for side in range(2):
            least[leaf, side] = min(least[left, side], least[left + 1, side])


@inline
def _draw_box(tree: _Unfolding, child: int) -> None:
    while child:
        parent = tree.parents[child]
        node = tree.nodes[parent]
        box, is_left = tree.box[feature_of(node)], child == parent + link_of(node)
        if is_left:
            box[_LAST] = min(box[_LAST], last_left_of(node))
        else:
            box[_FIRST] = max(box[_FIRST], last_left_of(node) + 1)
        box[_HAS_GAPS] &= is_left == (low_of(node) == 0)
        child = parent


@inline
def _least_neighbour(tree: _Unfolding, top: int, free: int, way: int, limit: int, last_unfolded: int) -> int:
    """The least of `limit` and the shares under `top` that the box reaches when feature `free` changes."""
    queue = tree.queue
    queue[0], n_visited, n_queued = top, 0, 1
    while n_visited < n_queued:
        index = queue[n_visited]
        node, n_visited = tree.nodes[index], n_visited + 1
        if tree.least[index, way] >= limit:
            continue
        if is_leaf(node) or index > last_unfolded or n_visited > _MAX_VISITS:
            limit = tree.least[index, way]
            continue
        box, cut = tree.box[feature_of(node)], last_left_of(node)
        first, last, has_gaps = box[_FIRST], box[_LAST], box[_HAS_GAPS]
        if feature_of(node) == free:
            first, last, has_gaps = 1, 255, 0
        if first <= min(last, cut) or (has_gaps and low_of(node) == 0):
            queue[n_queued], n_queued = index + link_of(node), n_queued + 1
        if max(first, cut + 1) <= last or (has_gaps and low_of(node) == 1):
            queue[n_queued], n_queued = index + link_of(node) + 1, n_queued + 1
    return limit
