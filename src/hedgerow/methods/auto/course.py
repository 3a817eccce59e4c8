"""The bounded sample on which candidates race, and their votes on rows that they did not learn from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp
from typing import NamedTuple

import numpy as np

from hedgerow.engine.prediction import out_of_bag_proba, predict_proba
from hedgerow.methods.auto.candidates import Candidate, Shared
from hedgerow.methods.base import TrainingSet
from hedgerow.methods.forest import ForestClassifier
from hedgerow.runtime.hashing import derive_key
from hedgerow.scoring.folds import copies, repeats_of
from hedgerow.scoring.splits import N_FOLDS, Fold, dealt_folds, some_of
from hedgerow.table.inputs import MatrixTable
from hedgerow.table.values import ColumnValues, MatrixValues, Values

_MOST_ROWS_OUT_OF_BAG = 12_000
_TRAIN_BOUNDS, _TEST_BOUNDS = (12_000, 48_000), (8_000, 16_000)
_MOST_CELLS, _LEAST_ROWS = 20_000_000, 2_000
_MOST_VOTES = 2_000_000
_ROWS_TIMES_TREES = 100_000
_TREES_OUT_OF_BAG, _TREES_HELD_OUT = (64, 150), (32, 100)
_MOST_ROWS_FOR_FIVE_FOLDS = 600


class Leg(NamedTuple):
    """Rows to fit on, and the rows that the fit then votes on."""

    train: TrainingSet
    test: Values
    places: np.ndarray
    """Where those are among the course's scored rows."""


class Scored(NamedTuple):
    labels: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray
    """Rows of one number, such as copies or a group, are one piece of evidence."""


class Votes(NamedTuple):
    halves: np.ndarray
    """(2, scored rows, classes): the votes of each half of the trees, or twice those of all."""
    n_voters: float
    """The trees that vote on a row."""


@dataclass
class Course:
    """Candidates are fitted on each leg's rows and vote on its others."""

    legs: list[Leg]
    scored: Scored
    seed: int

    @property
    def sample(self) -> TrainingSet:
        return self.legs[0].train

    def rows_times_trees(self, candidate: Candidate, n_estimators: int) -> int:
        """The work of a candidate's trial, from which that of its final fit can be told."""
        return sum(len(leg.train.labels) for leg in self.legs) * self._n_trees(candidate, n_estimators)

    def _n_trees(self, candidate: Candidate, n_estimators: int) -> int:
        n_rows = sum(len(leg.train.labels) for leg in self.legs)
        # Several folds are a short table's, whose fit should feel instant.
        effort = 6 if len(self.legs) == 1 else 1 if candidate.is_forest else 3
        affordable = effort * _ROWS_TIMES_TREES // n_rows
        return _even_count(affordable, _TREES_HELD_OUT, n_estimators)

    def run(
        self, candidate: Candidate, shared: Shared, n_estimators: int
    ) -> Iterator[tuple[Votes, np.ndarray]]:
        """The votes after each leg, with the places that it filled."""
        n_trees = self._n_trees(candidate, n_estimators)
        votes = Votes(np.zeros((2, len(self.scored.labels), len(self.sample.classes))), n_trees)
        for number, (train, test, places) in enumerate(self.legs):
            data, seed = candidate.rows_of(train), derive_key(self.seed, number)
            model = candidate.estimator(data, shared, n_trees, seed)
            if isinstance(model, ForestClassifier):
                bag = model.bag(data)
                for half, trees in zip(votes.halves, _halves(n_trees), strict=True):
                    half[places] = predict_proba(model.grow(data, bag, trees, seed), test, data.n_threads)
            else:
                votes.halves[:, places] = model.fit_prepared(data).predict_proba(test)
            yield votes, places


class OutOfBagCourse(Course):
    """A short table, on which each forest is grown once and every row is scored by the trees without it.

    Copies of a row are drawn together. Candidates with a step that reads the labels still run on folds,
    and so do all if there are weights, since a heavy row is hardly ever out of the bag.
    """

    def __init__(self, data: TrainingSet, is_weighted: bool, seed: int) -> None:
        self._data, self._is_weighted, self.seed = _as_matrix(data), is_weighted, seed
        clusters = np.unique(copies(self._data.values, data.schema.features), return_inverse=True)[1]
        self.scored = Scored(data.labels, _weights_of(data), clusters)

    @property
    def sample(self) -> TrainingSet:
        return self._data

    @cached_property
    def legs(self) -> list[Leg]:  # type: ignore[override]
        data, rng = self._data, np.random.default_rng(self.seed)
        n_folds = N_FOLDS if len(data.labels) <= _MOST_ROWS_FOR_FIVE_FOLDS else 3
        folds = dealt_folds(data.labels, self.scored.clusters, rng, n_folds)
        return [Leg(data.take(train), data.values.take(test), test) for train, test in folds]

    def rows_times_trees(self, candidate: Candidate, n_estimators: int) -> int:
        if self._is_weighted or not candidate.is_forest:
            return super().rows_times_trees(candidate, n_estimators)
        return len(self._data.labels) * self._n_bagged_trees(n_estimators)

    def _n_bagged_trees(self, n_estimators: int) -> int:
        return _even_count(_ROWS_TIMES_TREES // len(self._data.labels), _TREES_OUT_OF_BAG, n_estimators)

    def run(
        self, candidate: Candidate, shared: Shared, n_estimators: int
    ) -> Iterator[tuple[Votes, np.ndarray]]:
        data, n_trees = candidate.rows_of(self._data), self._n_bagged_trees(n_estimators)
        model = candidate.estimator(data, shared, n_trees, self.seed)
        if self._is_weighted or not isinstance(model, ForestClassifier):
            yield from super().run(candidate, shared, n_estimators)
            return
        bag, halves = model.bag(data), []
        bag = bag._replace(numbers=self.scored.clusters[bag.rows].astype(np.uint32))
        for seed in (derive_key(self.seed, -1), derive_key(self.seed, -2)):
            forest = model.grow(data, bag, range(n_trees // 2), seed)
            halves.append(out_of_bag_proba(forest, data.values, bag, seed, data.n_threads))
        votes = np.array(halves)
        votes = np.where(np.isnan(votes), votes[::-1], votes)
        class_shares = np.bincount(data.labels, self.scored.weights, len(data.classes))
        votes = np.where(np.isnan(votes), class_shares / class_shares.sum(), votes)
        yield Votes(votes, n_trees * exp(-1)), np.arange(len(data.labels))


def random_course(data: TrainingSet, is_weighted: bool, seed: int) -> Course | None:
    """The course for rows that come in no order and in no groups."""
    n_rows, rng = len(data.labels), np.random.default_rng(seed)
    if n_rows <= min(_MOST_ROWS_OUT_OF_BAG, _most_rows(data), _MOST_VOTES // len(data.classes)):
        return _out_of_bag_course(data, is_weighted, seed)
    n_train, n_test = _sizes(data, 1)
    rows = rng.permutation(some_of(np.arange(n_rows), n_train + n_test, rng))
    n_train = min(n_train, 3 * n_rows // 4)
    fold = Fold(np.sort(rows[:n_train]), np.sort(rows[n_train:]))
    course = course_of(data, [fold], None, seed)
    if course is None or 2 * len(course.scored.labels) < len(fold.test):  # most rows are copies
        return _out_of_bag_course(
            data.take(some_of(fold.train, _MOST_ROWS_OUT_OF_BAG, rng)), is_weighted, seed
        )
    return course


def _out_of_bag_course(data: TrainingSet, is_weighted: bool, seed: int) -> Course | None:
    course = OutOfBagCourse(data, is_weighted, seed)
    return course if course.scored.clusters.any() else None


def course_of(data: TrainingSet, folds: list[Fold], groups: np.ndarray | None, seed: int) -> Course | None:
    """The course on samples of the given folds. None if they hold no row to score."""
    rng, sizes = np.random.default_rng(seed), _sizes(data, max(1, len(folds)))
    stretches = []
    for train, test in (fold.at_most(*sizes, rng) for fold in folds):
        stretches.append((data.take(train), data.take(test), test if groups is None else groups[test]))
    return _course(stretches, seed)


def held_out_course(data: TrainingSet, values: Values, labels: np.ndarray, seed: int) -> Course | None:
    """The course whose scored rows are those of another table."""
    rng, fold = np.random.default_rng(seed), Fold(np.arange(len(data.labels)), np.arange(len(labels)))
    train, test = fold.at_most(*_sizes(data, 1), rng)
    held_out = replace(data, values=values.take(test), labels=labels[test], weights=None)
    return _course([(data.take(train), held_out, test)], seed)


def _course(stretches: list[tuple[TrainingSet, TrainingSet, np.ndarray]], seed: int) -> Course | None:
    legs, scored, n_scored = [], [], 0
    for train, test, clusters in stretches:
        train, values = _as_matrix(train), _matrix_of(test)
        new = np.flatnonzero(~repeats_of(train.values, values, train.schema.features))
        if len(new):
            legs.append(Leg(train, values.take(new), n_scored + np.arange(len(new))))
            scored.append((test.labels[new], _weights_of(test)[new], clusters[new]))
            n_scored += len(new)
    if not legs:
        return None
    labels, weights, clusters = map(np.concatenate, zip(*scored, strict=True))
    return Course(legs, Scored(labels, weights, np.unique(clusters, return_inverse=True)[1]), seed)


def _most_rows(data: TrainingSet) -> int:
    sparse = data.values.sparse
    width = data.schema.n_columns if sparse is None else 1 + sparse.nnz // len(data.labels)
    return max(_MOST_CELLS // width, _LEAST_ROWS)


def _sizes(data: TrainingSet, n_folds: int) -> tuple[int, int]:
    """The most rows to fit on and to score in each fold, which bound the cost of the search."""
    n_rows = len(data.labels)
    n_train = min(np.clip(n_rows // (3 + n_folds), *_TRAIN_BOUNDS), _most_rows(data))
    n_test = min(np.clip(n_rows // 8, *_TEST_BOUNDS), _most_rows(data), _MOST_VOTES // len(data.classes))
    return int(n_train), max(1, int(n_test) // n_folds)


def _as_matrix(data: TrainingSet) -> TrainingSet:
    plain = replace(data, values=_matrix_of(data))
    vars(plain)["binned"] = data.binned
    return plain


def _matrix_of(data: TrainingSet) -> Values:
    """Arrow columns converted once, since every candidate reads them."""
    values, n_columns = data.values, data.schema.n_columns
    if not isinstance(values, ColumnValues) or values.n_rows * n_columns > _MOST_CELLS:
        return values
    return MatrixValues(MatrixTable(np.ascontiguousarray(values.block(slice(None), np.arange(n_columns)))))


def _weights_of(data: TrainingSet) -> np.ndarray:
    return np.ones(len(data.labels)) if data.weights is None else data.weights


def _even_count(wanted: int, bounds: tuple[int, int], n_estimators: int) -> int:
    """A count of trial trees. A user who asks for few trees gets a quick search too."""
    return min(int(np.clip(wanted, *bounds)), max(n_estimators, bounds[0] // 2)) // 2 * 2


def _halves(n_trees: int) -> tuple[range, range]:
    return range(n_trees // 2), range(n_trees // 2, n_trees)
