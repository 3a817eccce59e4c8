"""Growing the ensemble's forests on one binned table, with a leaf size and a breadth that suit it."""

from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

import numpy as np

from hedgerow.engine.bagging import Bag, make_bag
from hedgerow.engine.forest import Forest
from hedgerow.engine.importance import impurity_importances
from hedgerow.engine.prediction import out_of_bag_proba
from hedgerow.engine.scores import GINI
from hedgerow.engine.training import Growth, grow_forest
from hedgerow.methods.base import TrainingSet
from hedgerow.runtime.hashing import derive_key
from hedgerow.table.binned import BinnedTable, bin_table

_PILOT_ROWS = 4000
_PILOT_WORK = 40_000
"""Rows times trees in one pilot forest."""
_MAX_PILOT_TREES = 40
_NO_COLUMNS = np.empty(0, np.int64)


class Shape(NamedTuple):
    min_rows_leaf: int
    breadth: int
    """A node tries this many times the square root of the features."""
    max_depth: int | None = None


SHAPES = (Shape(1, 1), Shape(3, 1), Shape(8, 1), Shape(1, 2), Shape(4, 2))
_SHALLOW = Shape(8, 2, max_depth=4)


@dataclass(frozen=True)
class Grove:
    """Labelled, binned rows on which to grow forests."""

    table: BinnedTable
    labels: np.ndarray
    n_classes: int
    weights: np.ndarray | None
    n_threads: int

    @classmethod
    def pilot(cls, data: TrainingSet, weights: np.ndarray | None, seed: int) -> "Grove":
        """A sample of the rows that is large enough to choose settings on."""
        if len(data.labels) <= _PILOT_ROWS:
            return cls(data.binned, data.labels, len(data.classes), weights, data.n_threads)
        usable = np.arange(len(data.labels)) if weights is None else np.flatnonzero(weights)
        rows = np.sort(
            np.random.default_rng(seed).choice(usable, min(_PILOT_ROWS, len(usable)), replace=False)
        )
        table = bin_table(data.schema, data.values.take(rows), None, data.n_threads)
        return cls(
            table,
            data.labels[rows],
            len(data.classes),
            None if weights is None else weights[rows],
            data.n_threads,
        )

    def bag(self, rows: np.ndarray | None = None) -> Bag:
        """The bootstrap of the rows in the mask `rows`, or of all."""
        weights = self.weights
        if rows is not None:
            weights = rows * (1.0 if weights is None else weights)
        n_draws = len(self.labels) if weights is None else np.count_nonzero(weights)
        return make_bag(self.labels, self.n_classes, weights, n_draws)

    def grow(self, bag: Bag, without: np.ndarray, shape: Shape, n_trees: int, seed: int) -> Forest:
        """A forest that never tests the columns `without`."""
        features = self.table.varying
        features = features[~np.isin(self.table.bins.columns[features], without)]
        growth = Growth(
            features_per_node=max(1, shape.breadth * isqrt(len(features))),
            subspace=lambda key: features,
            max_depth=shape.max_depth,
            min_rows_leaf=shape.min_rows_leaf,
        )
        return grow_forest(self.table, bag, growth, range(n_trees), seed, self.n_threads)

    def unseen_proba(self, forest: Forest, bag: Bag, seed: int) -> np.ndarray:
        return out_of_bag_proba(forest, self.table, bag, seed, self.n_threads)

    def best_shape(self, shapes: list[Shape], seed: int) -> Shape:
        """The shape with the least out-of-bag Brier score."""
        bag = self.bag()
        return shapes[0] if len(shapes) == 1 else min(shapes, key=lambda shape: self._brier(bag, shape, seed))

    def _brier(self, bag: Bag, shape: Shape, seed: int) -> float:
        # Squaring one small forest's errors would count its noise against small leaves. In the product of two
        # independent forests' errors the noise cancels, which leaves the score of a large forest.
        errors = []
        for key in (derive_key(seed, 0), derive_key(seed, 1)):
            proba = self.unseen_proba(self.grow(bag, _NO_COLUMNS, shape, self._n_pilot_trees, key), bag, key)
            proba[np.arange(len(proba)), self.labels] -= 1
            errors.append(proba)
        products = np.einsum("rc,rc->r", *errors)
        return float(np.nansum(products if self.weights is None else products * self.weights))

    def columns_by_importance(self, n_columns: int, seed: int) -> np.ndarray:
        """The columns that matter, the most important first.

        Only shallow trees are asked, since deep ones favour columns of many values whatever their worth.
        """
        forest = self.grow(self.bag(), _NO_COLUMNS, _SHALLOW, _MAX_PILOT_TREES, seed)
        importances = impurity_importances(forest, GINI, n_columns)
        columns = np.flatnonzero(importances)
        return columns[np.argsort(-importances[columns], kind="stable")]

    @property
    def _n_pilot_trees(self) -> int:
        return min(_PILOT_WORK // len(self.labels), _MAX_PILOT_TREES)
