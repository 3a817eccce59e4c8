"""The wide forest on a spread table.

The local plan runs on the driver, which has the labels of the pilots' rows and no cell. Each of its steps
that reads cells is a job.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow.engine.bagging import WeightTotals
from hedgerow.engine.forest import Forest
from hedgerow.engine.prediction import out_of_bag_proba, predict_proba
from hedgerow.engine.training import Growth
from hedgerow.methods.base import TrainingSet, seed_of
from hedgerow.methods.wide.classifier import WideForestClassifier
from hedgerow.methods.wide.discriminant import fit_discriminant
from hedgerow.methods.wide.encoder import Encoder
from hedgerow.methods.wide.pilots import Pilots
from hedgerow.methods.wide.planning import Ground, Stand, plan_on, train_autoencoder
from hedgerow.methods.wide.relevance import Relevance
from hedgerow.methods.wide.selection import Correlate, best_first
from hedgerow.runtime.blas import one_blas_thread
from hedgerow.spark.forests import weighing_of
from hedgerow.spark.growing import grow_forest
from hedgerow.spark.parts import Part, joined
from hedgerow.spark.relevance import correlator, measure_relevance
from hedgerow.spark.rows import Rows, sample_of, where
from hedgerow.spark.spread import Draw, Spread, Weighing, renumbered
from hedgerow.table.inputs import MatrixTable
from hedgerow.table.kinds import Kind
from hedgerow.table.schema import Schema
from hedgerow.table.values import MatrixValues

SAMPLE_ROWS = 55_000
"""As many as the pilots use."""


@dataclass(frozen=True)
class _SpreadSet(TrainingSet):
    """A sample's labels and weights. It has no values, and its bins are the outline of `spread`."""

    spread: Spread
    numbers: np.ndarray

    @property
    def binned(self) -> Any:
        return self.spread.outline.table


def fit_wide(model: WideForestClassifier, spread: Spread) -> None:
    rows, seed = spread.rows, seed_of(model.random_state)
    draw = spread.draw(weighing_of(rows, model.class_weight))._replace(n_draws=rows.n_rows)
    data = _sample_set(spread)
    ground = _SpreadGround(
        data, draw.weighing.by_class(data.labels, data.weights), model.settings(), draw=draw
    )

    def grow_stand(stand: Stand, trees: range) -> Forest:
        if isinstance(stand.data, _SpreadSet):
            return grow_forest(stand.data.spread, draw, stand.growth, trees, seed)
        assert stand.encoder is not None
        left_out = stand.data.values.matrix
        return grow_forest(
            Spread.of(_encoded(rows, stand.encoder, left_out)), draw, stand.growth, trees, seed
        )

    model.grow(plan_on(ground, seed), grow_stand)


def _sample_set(spread: Spread) -> _SpreadSet:
    rows, no_values = spread.rows, MatrixValues(MatrixTable(np.empty((0, 0))))
    found = sample_of(rows.parts, SAMPLE_ROWS / rows.n_rows).map(
        lambda part: (part.labels, part.weights, part.numbers)
    )
    labels, weights, numbers = zip(*found.collect(), strict=True)
    return _SpreadSet(
        rows.schema,
        no_values,
        rows.classes,
        np.concatenate(labels),
        joined(weights),
        None,
        1,
        spread,
        np.concatenate(numbers),
    )


@dataclass
class _SpreadGround(Ground):
    data: _SpreadSet
    draw: Draw = field(kw_only=True)

    @cached_property
    def relevance(self) -> Relevance:
        return measure_relevance(self.data.spread, self.draw)

    def correlate(self) -> Correlate:
        return correlator(self.data.spread, self.draw)

    def pilots(self, seed: int) -> Pilots:
        return _SpreadPilots(self.data, self.weights, seed)

    def suits_linear_codes(self, features: np.ndarray) -> bool:
        """They are fitted in one task, on all the rows of a short table."""
        rows = self.data.spread.rows
        fits = rows.rate_for(SAMPLE_ROWS, rows.n_rows) >= 1
        return fits and not rows.is_sparse and super().suits_linear_codes(features)

    def linear_codes(self, features: np.ndarray) -> tuple[Encoder, np.ndarray] | None:
        return self._in_one_task("Fitting linear codes", fit_discriminant, features)

    def autoencoded(self, features: np.ndarray, seed: int) -> Ground:
        ranked = best_first(features, self.relevance)
        encoder = self._in_one_task("Training the autoencoder", train_autoencoder, ranked, seed)
        coded = Spread.of(_encoded(self.data.spread.rows, encoder, None))
        return replace(self, data=replace(self.data, schema=coded.rows.schema, spread=coded), encoder=encoder)

    def _in_one_task(self, stage: str, fit: Callable[..., Any], *arguments: Any) -> Any:
        """`fit(data, weights, *arguments)` on a sample."""
        spread, weighing = self.data.spread, self.draw.weighing

        def fit_here(data: TrainingSet, _: np.ndarray) -> Any:
            with one_blas_thread():
                return fit(data, weighing.by_class(data.labels, data.weights), *arguments)

        return spread.on_sample(stage, spread.rows.sample(SAMPLE_ROWS), fit_here)


class _SpreadPilots(Pilots):
    """A pilot's trees are placed like any others, and each partition answers for its own scored rows."""

    def __init__(self, data: _SpreadSet, weights: np.ndarray | None, seed: int) -> None:
        super().__init__(data, weights, seed)
        spread, in_bag = data.spread, self._in_bag
        self._sample = spread.sampled(data.numbers, in_bag)
        totals = WeightTotals.of(in_bag, len(in_bag))
        self._draw = Draw(Weighing(), len(data.classes), totals, self._n_draws, self._n_draws)
        sample = spread.cluster.share((data.numbers, in_bag))
        asked = spread.cluster.share(data.numbers[self._scored])
        scored = where(spread.rows.parts, lambda part: np.isin(part.numbers, asked.value))
        self._scored_parts = spread.cluster.keep(scored.map(lambda part: renumbered(part, *sample.value)))

    def _grow_and_ask(
        self, data: TrainingSet, growth: Growth, trees: range, seed: int
    ) -> tuple[Forest, np.ndarray]:
        if not isinstance(data, _SpreadSet):  # linear codes: a few columns of a short table
            return super()._grow_and_ask(data, growth, trees, seed)
        draw, schema, holds_out = self._draw, data.spread.rows.shared_schema, self._holds_out
        forest = grow_forest(self._sample, draw, growth, trees, seed).trimmed()
        with data.spread.cluster.lend(forest) as shared:

            def ask(part: Part) -> np.ndarray:
                values = schema.value.values(part.X)
                if holds_out:
                    return predict_proba(shared.value, values, 1)
                return out_of_bag_proba(shared.value, values, draw.bag(part, is_shard=True), seed, 1)

            return forest, np.concatenate(self._scored_parts.map(ask).collect())


def _encoded(rows: Rows, encoder: Encoder, left_out: Any) -> Rows:
    """The rows with codes in place of their columns."""
    before, shared = rows.shared_schema, rows.cluster.share((encoder, left_out))

    def encode(part: Part) -> Part:
        encoder, left_out = shared.value
        if left_out is not None:
            return part._replace(X=MatrixTable(left_out[part.numbers]))
        with one_blas_thread():
            return part._replace(X=MatrixTable(encoder.encode(before.value.values(part.X), 1)))

    schema = Schema(None, np.full(encoder.n_codes, Kind.NUMBER, np.uint8))
    return replace(
        rows,
        parts=rows.cluster.keep(rows.parts.map(encode)),
        schema=schema,
        shared_schema=rows.cluster.share(schema),
        row_bytes=4 * encoder.n_codes,
        cells_per_row=encoder.n_codes,
        is_sparse=False,
    )
