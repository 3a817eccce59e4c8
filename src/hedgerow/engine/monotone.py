"""Making a two-class tree monotonic.

The scorer lets a constrained feature split only in its own direction. That orders the two children, but not
the leaves below them. So each such split also sets a bound between its sides, to which leaves are clipped.
"""

import numpy as np

from hedgerow.engine.nodes import LEAF_SPAN, feature_of, is_leaf, link_of
from hedgerow.engine.tree import Tree, class_weights, fields_of, nodes_of, pack_tree
from hedgerow.runtime.kernel import kernel

_MAX_TOTAL = 1 << 29
_MAX_STEPS = 1 << 16


def clip_leaves(tree: Tree, trends: np.ndarray) -> Tree:
    """The tree in which the share of class 1 follows each feature's trend: 1 rising, -1 falling, 0 free."""
    weights, leaves = class_weights(tree, 2).astype(np.int64), np.flatnonzero(fields_of(tree.nodes).is_leaf)
    # Bounds are whole steps, and a clipped leaf weighs a multiple of `n_steps`, so that its share is exact.
    n_steps = min(_MAX_TOTAL // len(leaves), _MAX_STEPS)
    shares = weights[:, 1] / weights.sum(axis=1) * n_steps
    bounds = np.empty((len(shares), 2), np.int64)
    bounds[0] = 0, n_steps
    _set_bounds(tree.nodes, trends, shares, bounds)

    weights = weights[leaves] * np.clip(_MAX_TOTAL // weights[0].sum(), 1, n_steps)
    totals, (lowest, highest) = weights.sum(axis=1), bounds[leaves].T
    is_low, is_high = weights[:, 1] * n_steps < lowest * totals, weights[:, 1] * n_steps > highest * totals
    steps = np.where(is_low, lowest, highest)
    clipped = np.column_stack([n_steps - steps, steps]) * np.maximum(totals // n_steps, 1)[:, None]
    weights = np.where((is_low | is_high)[:, None], clipped, weights)

    sizes, nodes = np.count_nonzero(weights, axis=1), tree.nodes.copy()
    nodes[leaves] = nodes_of(0, LEAF_SPAN, sizes, np.cumsum(sizes) - sizes)
    return pack_tree(nodes, (np.arange(2) << 32 | weights)[weights > 0], tree.ranks)


@kernel
def _set_bounds(nodes: np.ndarray, trends: np.ndarray, shares: np.ndarray, bounds: np.ndarray) -> None:
    for index in range(len(nodes)):
        if is_leaf(nodes[index]):
            continue
        left, lowest, highest = index + link_of(nodes[index]), bounds[index, 0], bounds[index, 1]
        for child in (left, left + 1):
            bounds[child, 0], bounds[child, 1] = lowest, highest
        trend = trends[feature_of(nodes[index])]
        if trend:
            middle = min(max(shares[left], lowest), highest) + min(max(shares[left + 1], lowest), highest)
            bounds[left + (trend < 0), 1] = bounds[left + (trend > 0), 0] = round(middle / 2)
