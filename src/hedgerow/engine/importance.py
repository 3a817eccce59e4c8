"""How much each split, and so each column, purifies the training rows."""

import numpy as np
from scipy.special import xlogy

from hedgerow.engine.forest import Forest
from hedgerow.engine.scores import GINI
from hedgerow.engine.tree import class_weights, fields_of
from hedgerow.runtime.threads import spans

_CELLS_AT_ONCE = 1 << 16


def weighted_impurity(weights: np.ndarray, criterion: int) -> np.ndarray:
    """Each node's impurity times its weight, from its class weights."""
    totals = np.einsum("nc->n", weights, dtype=np.float64)
    if criterion == GINI:
        return totals - np.einsum("nc,nc->n", weights, weights, dtype=np.float64) / totals
    return (xlogy(totals, totals) - xlogy(weights, weights).sum(axis=1)) / np.log(2)


def split_gains(nodes: np.ndarray, weights: np.ndarray, criterion: int) -> np.ndarray:
    """The fall in weighted impurity at each node of a tree, or of several end to end; 0 at leaves."""
    impurity, fields = weighted_impurity(weights, criterion), fields_of(nodes)
    splits = np.flatnonzero(~fields.is_leaf)
    left = splits + fields.link[splits]
    gains = np.zeros(len(impurity))
    gains[splits] = np.maximum(impurity[splits] - impurity[left] - impurity[left + 1], 0)
    return gains


def impurity_importances(forest: Forest, criterion: int, n_columns: int) -> np.ndarray:
    """Each column's share of the fall in impurity, averaged over trees."""
    by_feature, trees = np.zeros(forest.bins.n_features), list(forest)
    trees_at_once = 1 + _CELLS_AT_ONCE * forest.n_trees // (forest.n_nodes * forest.n_classes)
    for some in spans(forest.n_trees, trees_at_once):
        starts = forest.node_starts[some.start : some.stop + 1]
        nodes = forest.nodes[starts[0] : starts[-1]]
        weights = np.concatenate([class_weights(tree, forest.n_classes) for tree in trees[some]])
        gains = split_gains(nodes, weights, criterion)
        totals = np.add.reduceat(gains, starts[:-1] - starts[0]).repeat(np.diff(starts))
        splits = np.flatnonzero(gains)
        np.add.at(by_feature, fields_of(nodes[splits]).feature, gains[splits] / totals[splits])
    importances = np.bincount(forest.bins.columns, by_feature, n_columns)
    return importances / (importances.sum() or 1)
