"""Cutting a grown tree back."""

import heapq

import numpy as np

from hedgerow.engine.importance import split_gains, weighted_impurity
from hedgerow.engine.nodes import LEAF_SPAN, is_leaf, link_of
from hedgerow.engine.tree import Tree, class_weights, fields_of, nodes_of, pack_tree
from hedgerow.runtime.kernel import kernel


def keep_best_leaves(tree: Tree, n_classes: int, criterion: int, max_leaves: int) -> Tree:
    """The tree that growing the leaf of greatest gain first would reach at `max_leaves`."""
    weights, fields = class_weights(tree, n_classes), fields_of(tree.nodes)
    gains = split_gains(tree.nodes, weights, criterion)
    waiting = [] if fields.is_leaf[0] else [(-gains[0], 0)]
    for _ in range(max_leaves - 1):
        if not waiting:
            break
        _, index = heapq.heappop(waiting)
        for child in (index + fields.link[index], index + fields.link[index] + 1):
            if not fields.is_leaf[child]:
                heapq.heappush(waiting, (-gains[child], child))
    return collapse(tree, weights, np.array([index for _, index in waiting], np.int64))


def prune_weakest_links(tree: Tree, n_classes: int, criterion: int, alpha: float) -> Tree:
    """Breiman's cost-complexity pruning: each leaf costs `alpha` beside its share of the impurity."""
    weights = class_weights(tree, n_classes)
    return prune_by_cost(tree, weights, weighted_impurity(weights, criterion) / weights[0].sum() + alpha)


def prune_by_cost(tree: Tree, weights: np.ndarray, leaf_costs: np.ndarray) -> Tree:
    """Make a leaf of every node that costs no more as one than the best pruning of its subtree does."""
    cheaper = np.zeros(len(tree.nodes), np.bool_)
    _find_cheaper(tree.nodes, leaf_costs.copy(), cheaper)
    return collapse(tree, weights, np.flatnonzero(cheaper))


@kernel
def _find_cheaper(nodes: np.ndarray, costs: np.ndarray, cheaper: np.ndarray) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        if not is_leaf(nodes[index]):
            left = index + link_of(nodes[index])
            cheaper[index] = costs[index] <= costs[left] + costs[left + 1]
            costs[index] = min(costs[index], costs[left] + costs[left + 1])


def collapse(tree: Tree, weights: np.ndarray, new_leaves: np.ndarray) -> Tree:
    """The tree with the nodes `new_leaves` as leaves."""
    owners, labels = np.nonzero(weights[new_leaves])
    sizes = np.bincount(owners, minlength=len(new_leaves))
    nodes = tree.nodes.copy()
    nodes[new_leaves] = nodes_of(0, LEAF_SPAN, sizes, len(tree.tallies) + np.cumsum(sizes) - sizes)
    tallies = np.concatenate([tree.tallies, labels << 32 | weights[new_leaves[owners], labels]])
    return pack_tree(nodes, tallies, tree.ranks)
