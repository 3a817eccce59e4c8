"""How much each split, and so each column, purifies the training rows."""

import numpy as np
from scipy.special import xlogy

from hedgerow.engine.forest import Forest
from hedgerow.engine.scores import GINI
from hedgerow.engine.tree import Tree, class_weights, fields_of


def weighted_impurity(weights: np.ndarray, criterion: int) -> np.ndarray:
    """Each node's impurity times its weight, from its class weights."""
    totals = np.einsum("nc->n", weights, dtype=np.float64)
    if criterion == GINI:
        return totals - np.einsum("nc,nc->n", weights, weights, dtype=np.float64) / totals
    return (xlogy(totals, totals) - xlogy(weights, weights).sum(axis=1)) / np.log(2)


def split_gains(tree: Tree, weights: np.ndarray, criterion: int) -> np.ndarray:
    """The fall in weighted impurity at each node; 0 at leaves."""
    impurity, fields = weighted_impurity(weights, criterion), fields_of(tree.nodes)
    splits = np.flatnonzero(~fields.is_leaf)
    left = splits + fields.link[splits]
    gains = np.zeros(len(impurity))
    gains[splits] = np.maximum(impurity[splits] - impurity[left] - impurity[left + 1], 0)
    return gains


def impurity_importances(forest: Forest, criterion: int, n_columns: int) -> np.ndarray:
    """Each column's share of the fall in impurity, averaged over trees."""
    importances = np.zeros(n_columns)
    for tree in forest:
        gains = split_gains(tree, class_weights(tree, forest.n_classes), criterion)
        splits = np.flatnonzero(gains)
        np.add.at(
            importances,
            forest.bins.columns[fields_of(tree.nodes[splits]).feature],
            gains[splits] / gains.sum(),
        )
    return importances / (importances.sum() or 1)
