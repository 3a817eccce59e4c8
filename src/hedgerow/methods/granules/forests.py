"""Growing the ensemble's forests on one binned table, with a leaf size and a breadth that suit it."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt
from typing import NamedTuple

import numpy as np

from hedgerow.engine.bagging import Bag, WeightTotals, make_bag
from hedgerow.engine.forest import Forest
from hedgerow.engine.importance import impurity_importances
from hedgerow.engine.prediction import out_of_bag_proba
from hedgerow.engine.scores import GINI
from hedgerow.engine.training import Growth, grow_forest
from hedgerow.methods.base import TrainingSet
from hedgerow.runtime.hashing import derive_key
from hedgerow.table.binned import BinnedTable
from hedgerow.table.values import Values

_PILOT_ROWS = 4000
_PILOT_WORK = 40_000
"""Rows times trees in one pilot forest."""
_MAX_PILOT_TREES = 40
NO_COLUMNS = np.empty(0, np.int64)


class Shape(NamedTuple):
    min_rows_leaf: int
    breadth: int = 1
    """A node tries this many times the square root of the features."""
    max_depth: int | None = None

    def growth(self, features: np.ndarray) -> Growth:
        return Growth(
            features_per_node=max(1, self.breadth * isqrt(len(features))),
            subspace=lambda key: features,
            max_depth=self.max_depth,
            min_rows_leaf=self.min_rows_leaf,
        )


_SHAPES = (Shape(1, 1), Shape(3, 1), Shape(8, 1), Shape(1, 2), Shape(4, 2))
_BROAD, _MIN_FEATURES_FOR_BROAD = Shape(1, 4), 64
_SHALLOW = Shape(8, 2, max_depth=4)


def subseed(seed: int, number: int) -> int:
    """A seed for one part of a fit, which NumPy takes too."""
    return derive_key(seed, number) % 2**63


@dataclass(frozen=True)
class Grove:
    """Labelled, binned rows on which to grow forests."""

    values: Values
    table: BinnedTable
    labels: np.ndarray
    n_classes: int
    weights: np.ndarray | None
    n_threads: int

    @classmethod
    def of(cls, data: TrainingSet, weights: np.ndarray | None) -> Grove:
        return cls(data.values, data.binned, data.labels, len(data.classes), weights, data.n_threads)

    @classmethod
    def pilot(cls, data: TrainingSet, weights: np.ndarray | None, seed: int) -> Grove:
        """A sample of the rows that is large enough to choose settings on."""
        if len(data.labels) <= _PILOT_ROWS:
            return cls.of(data, weights)
        usable = np.arange(len(data.labels)) if weights is None else np.flatnonzero(weights)
        rows = np.sort(np.random.default_rng(seed).permutation(usable)[:_PILOT_ROWS])
        sample = replace(data, values=data.values.take(rows), labels=data.labels[rows], weights=None)
        return cls.of(sample, None if weights is None else weights[rows])

    def within(self, rows: np.ndarray) -> Grove:
        """The grove in which only the rows of the mask `rows` have weight."""
        return replace(self, weights=rows * (1.0 if self.weights is None else self.weights))

    @cached_property
    def _n_draws(self) -> int:
        return len(self.labels) if self.weights is None else int(np.count_nonzero(self.weights))

    @cached_property
    def _totals(self) -> WeightTotals:
        return WeightTotals.of(self.weights, len(self.labels))

    @cached_property
    def _bag(self) -> Bag:
        return make_bag(self.labels, self.n_classes, self.weights, self._n_draws, totals=self._totals)

    def grow(self, without: np.ndarray, shape: Shape, n_trees: int, seed: int) -> Forest:
        """A forest that never tests the columns `without`."""
        features = self.table.varying
        growth = shape.growth(features[~np.isin(self.table.bins.columns[features], without)])
        return grow_forest(self.table, self._bag, growth, range(n_trees), seed, self.n_threads).trimmed()

    def unseen_proba(self, forest: Forest, rows: np.ndarray, seed: int) -> np.ndarray:
        """The out-of-bag probabilities of `rows`, from a forest that `grow` made with `seed`."""
        weights = None if self.weights is None else self.weights[rows]
        # As a shard, these rows are drawn just as they were among the rest.
        bag = make_bag(self.labels[rows], self.n_classes, weights, self._n_draws, rows, self._totals)
        bag = bag._replace(is_shard=len(rows) < self._n_draws)
        return out_of_bag_proba(forest, self.values.take_ascending(rows), bag, seed, self.n_threads)

    def best_shape(self, seed: int) -> Shape:
        """The shape with the least out-of-bag Brier score."""
        shapes = [*_SHAPES, _BROAD] if len(self.table.varying) >= _MIN_FEATURES_FOR_BROAD else _SHAPES
        return min(shapes, key=lambda shape: self._brier(shape, seed))

    def _brier(self, shape: Shape, seed: int) -> float:
        # Squaring one small forest's errors would count its noise against small leaves. In the product of two
        # independent forests' errors the noise cancels, which leaves the score of a large forest.
        errors, rows = [], np.arange(len(self.labels))
        n_trees = min(_PILOT_WORK // len(rows), _MAX_PILOT_TREES)
        for key in (subseed(seed, 0), subseed(seed, 1)):
            errors.append(self.unseen_proba(self.grow(NO_COLUMNS, shape, n_trees, key), rows, key))
            errors[-1][rows, self.labels] -= 1
        products = np.einsum("rc,rc->r", *errors)
        return float(np.nansum(products if self.weights is None else products * self.weights))

    def columns_by_importance(self, n_columns: int, seed: int) -> np.ndarray:
        """The columns of at least mean importance, the most important first.

        Only shallow trees are asked, since deep ones favour columns of many values whatever their worth.
        """
        forest = self.grow(NO_COLUMNS, _SHALLOW, _MAX_PILOT_TREES, seed)
        importances = impurity_importances(forest, GINI, n_columns)
        columns = np.flatnonzero(importances * (1 + len(self.table.varying)) > 1)
        return columns[np.argsort(-importances[columns], kind="stable")]
