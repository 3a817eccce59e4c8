"""The granule ensemble on a spread table: the passes over the rows that its plan asks for."""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import ceil, log, sqrt
from typing import Any

import numpy as np
from pyspark import RDD

from hedgerow.engine.bagging import make_bag
from hedgerow.engine.forest import Forest
from hedgerow.engine.prediction import out_of_bag_proba
from hedgerow.methods.base import TrainingSet, seed_of
from hedgerow.methods.granules.classifier import GranuleClassifier
from hedgerow.methods.granules.ensemble import Votes
from hedgerow.methods.granules.entropy import RISK, Entropy, Tolerance, reaches_of, whole_weights
from hedgerow.methods.granules.forests import NO_COLUMNS
from hedgerow.methods.granules.gaps import Gaps
from hedgerow.methods.granules.passes import (
    ENTROPY_ERROR,
    MAX_SCORED_ROWS,
    Learning,
    Passes,
    Scored,
    Trained,
    ordered_columns,
)
from hedgerow.methods.granules.statistics import Moments, RowCounts
from hedgerow.spark.forests import weighing_of
from hedgerow.spark.growing import grow_forest
from hedgerow.spark.parts import Part, joined
from hedgerow.spark.rows import sample_of, where
from hedgerow.spark.spread import Draw, Spread, Weighing
from hedgerow.table.inputs import ALL_ROWS, MatrixTable
from hedgerow.table.values import MatrixValues

PILOT_ROWS = 16_000
MEMBER_ROWS = 100_000
"""For a member that is not a forest."""
ENTROPY_ROWS = 1 << 20


def fit_granules(model: GranuleClassifier, spread: Spread) -> None:
    rows, seed = spread.rows, seed_of(model.random_state)
    weighing = weighing_of(rows, model.class_weight)
    model._named_columns(rows.schema)
    learning, ranked = spread.on_sample(
        "Growing pilots",
        rows.sample(PILOT_ROWS),
        lambda data, _: model.run_pilots(data, weighing.by_class(data.labels, data.weights), seed),
    )
    model.fit_passes(SpreadPasses(spread, weighing, learning), rows.schema, ranked, seed)


class SpreadPasses:
    """`Passes` for a spread table. No function that goes to a task may refer to `self`."""

    def __init__(self, spread: Spread, weighing: Weighing, learning: Learning) -> None:
        self._spread, self._rows, self._cluster = spread, spread.rows, spread.cluster
        self._weighing, self.learning = weighing, learning
        self.n_rows, self.n_classes = spread.rows.n_rows, len(spread.rows.classes)
        self.in_use = np.sort(spread.bins.columns[spread.varying]).astype(np.int64)
        self.gap_columns = self.in_use[np.isin(self.in_use, list(spread.gaps.gaps))]
        self._all = self._draw(weighing)
        self._gaps_of, self._weights_of = _gap_finder(spread, self.gap_columns), _weigher(weighing)
        self._parts = self._rows.parts
        if weighing.factors is not None:
            weights_of = self._weights_of
            self._parts = where(self._parts, lambda part: weights_of(part) > 0)
        trial = sample_of(self._parts, self._scored_rate(self._all)).map(lambda part: part.numbers)
        self.trial_rows = np.concatenate([NO_COLUMNS, *trial.collect()])

    def _draw(self, weighing: Weighing) -> Draw:
        draw = self._spread.draw(weighing)
        return draw._replace(n_draws=draw.n_counted)

    def _scored_rate(self, draw: Draw) -> float:
        return MAX_SCORED_ROWS / draw.n_counted

    def _features_but(self, columns: np.ndarray) -> np.ndarray:
        features = self._spread.varying
        return features[~np.isin(self._spread.bins.columns[features], columns)]

    def _within(self, missing: np.ndarray) -> RDD[Part]:
        """The rows that lack no columns but `missing`."""
        gaps_of = self._gaps_of
        return where(self._parts, lambda part: (gaps := gaps_of(part)).lie_within(gaps.bits_of(missing)))

    @cached_property
    def patterns(self) -> RowCounts:
        gaps_of = self._gaps_of
        partials = self._parts.map(lambda part: RowCounts.of(gaps_of(part).bits))
        return self._cluster.total(partials, lambda *both: RowCounts.merge(both))

    def class_weights(self, lacking: np.ndarray) -> np.ndarray:
        gaps_of, weights_of, n_classes = self._gaps_of, self._weights_of, self.n_classes

        def weigh(part: Part) -> np.ndarray:
            return np.bincount(part.labels, weights_of(part) * gaps_of(part).hold_all(lacking), n_classes)

        if not np.isin(lacking, self.gap_columns).all():
            return np.zeros(n_classes)
        return (
            self._cluster.total(self._parts.map(weigh), np.add) * self._all.n_counted / self._all.totals.total
        )

    def entropies(
        self, column_sets: list[np.ndarray], radius: float, complete_rows_only: bool, seed: int
    ) -> list[Entropy]:
        """Each set's columns go to a reducer, which counts its pairs."""
        if not column_sets:
            return []
        schema, weighing, reaches = (
            self._rows.shared_schema,
            self._weighing,
            self._reaches(column_sets, radius),
        )
        parts, n_rows = self._parts, self._all.n_counted
        n_complete = int(self.patterns.counts[~self.patterns.rows.any(axis=1)].sum())
        if complete_rows_only and n_complete:
            parts, n_rows = self._within(NO_COLUMNS), n_complete
        widths = np.array([2 + len(columns) for columns in column_sets])
        memory = self._cluster.memory
        n_sampled = min(n_rows, ENTROPY_ROWS, memory.rows_to_hold(8 * widths.max()))

        def send(part: Part) -> Iterator[tuple[int, Any]]:
            values, weights = schema.value.values(part.X), weighing.by_class(part.labels, part.weights)
            for number, columns in enumerate(column_sets):
                yield number, (part.numbers[0], values.block(ALL_ROWS, columns), part.labels, weights)

        def count(number: int, pieces: list[Any]) -> Entropy:
            _, cells, labels, weights = zip(*sorted(pieces, key=lambda piece: piece[0]), strict=True)
            values, columns = MatrixValues(MatrixTable(np.concatenate(cells))), column_sets[number]
            tolerance = Tolerance(
                values, np.concatenate(labels), whole_weights(joined(weights)), reaches[columns]
            )
            found = tolerance.entropy(np.arange(len(columns)), ENTROPY_ERROR, seed)
            # Hoeffding's bound for a statistic of pairs, on a sample of the rows.
            sampling_error = sqrt(log(2 / RISK) / values.n_rows) if n_sampled < n_rows else 0.0
            return Entropy(found.value, min(found.error + sampling_error, 1.0))

        n_reducers = ceil(4 * 8 * widths.sum() * n_sampled / memory.room)
        pieces = sample_of(parts, n_sampled / n_rows).flatMap(send)
        return self._cluster.run("Counting pairs", widths, count, pieces, n_reducers)

    def _reaches(self, column_sets: list[np.ndarray], radius: float) -> np.ndarray:
        schema, weights_of = self._rows.shared_schema, self._weights_of
        ordered, reaches = ordered_columns(schema.value, column_sets), np.zeros(schema.value.n_columns)
        if len(ordered):
            partials = self._parts.map(
                lambda part: Moments.of(schema.value.values(part.X), ordered, weights_of(part))
            )
            moments = self._cluster.total(partials, lambda *both: Moments.merge(both))
            reaches[ordered] = reaches_of(radius, moments.deviations)
        return reaches

    def train(self, missing: np.ndarray, seed: int) -> Trained:
        features, learning = self._features_but(missing), self.learning
        needed = features[np.isin(self._spread.bins.columns[features], self.gap_columns)]
        draw = self._draw(self._weighing._replace(needed=needed))
        share = min(draw.totals.total / self._all.totals.total, 1.0)
        if learning.member != "forest":
            return self._train_on_sample(missing, draw, seed)._replace(share_of_rows=share)
        growth, trees = learning.shape.growth(features), range(learning.member_trees)
        forest = grow_forest(self._spread, draw, growth, trees, seed).trimmed()
        return self._scored(self._within(missing), draw, forest, seed).trained(forest, share, self.trial_rows)

    def _train_on_sample(self, missing: np.ndarray, draw: Draw, seed: int) -> Trained:
        weighing, learning, trial_rows = self._weighing, self.learning, self.trial_rows

        def train_here(data: TrainingSet, numbers: np.ndarray) -> Trained:
            passes = Passes(data, weighing.by_class(data.labels, data.weights), learning, seed)
            _, passes.trial_rows, places = np.intersect1d(numbers, trial_rows, return_indices=True)
            trained = passes.train(missing, seed)
            return trained._replace(trial_places=places[trained.trial_places])

        sample = sample_of(self._within(missing), self._rows.rate_for(MEMBER_ROWS, draw.n_counted))
        return self._spread.on_sample("Training a member", sample, train_here)

    def fallback(self, lost: np.ndarray, n_trees: int, seed: int) -> Forest:
        growth = self.learning.shape.growth(self._features_but(lost))
        return grow_forest(self._spread, self._all, growth, range(n_trees), seed).trimmed()

    def brier_sums(self, votes: Votes, fallback: Forest, seed: int, choices: np.ndarray) -> np.ndarray:
        return self._scored(self._parts, self._all, fallback, seed).brier_sums(votes, choices)

    def _scored(self, parts: RDD[Part], draw: Draw, forest: Forest, seed: int) -> Scored:
        """The out-of-bag probabilities of a sample of `parts`, which hold the rows that `draw` counts."""
        schema, weights_of = self._rows.shared_schema, self._weights_of
        with self._cluster.lend(forest) as shared:

            def score(part: Part) -> Scored:
                weights = weights_of(part)
                bag = make_bag(part.labels, draw.n_classes, weights, draw.n_draws, part.numbers, draw.totals)
                proba = out_of_bag_proba(shared.value, schema.value.values(part.X), bag, seed, 1)
                return Scored(part.numbers, part.labels, weights, proba)

            found = sample_of(parts, self._scored_rate(draw)).map(score).collect()
        return Scored(*map(np.concatenate, zip(*found, strict=True)))


def _gap_finder(spread: Spread, columns: np.ndarray) -> Callable[[Part], Gaps]:
    schema = spread.rows.shared_schema
    return lambda part: Gaps.of(schema.value.values(part.X), columns)


def _weigher(weighing: Weighing) -> Callable[[Part], np.ndarray]:
    def weights_of(part: Part) -> np.ndarray:
        weights = weighing.by_class(part.labels, part.weights)
        return np.ones(len(part.labels)) if weights is None else weights

    return weights_of
