"""From a table and the estimator's settings to what each tree will be grown on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import isqrt
from typing import NamedTuple

import numpy as np

from hedgerow.engine.training import Growth
from hedgerow.methods.base import TrainingSet
from hedgerow.methods.wide import discriminant
from hedgerow.methods.wide.autoencoder import StackedAutoencoder
from hedgerow.methods.wide.encoder import Encoder
from hedgerow.methods.wide.pilots import MAX_ROUNDS, Pilots, Pool, Trial, narrow_down
from hedgerow.methods.wide.redundancy import RowSample
from hedgerow.methods.wide.relevance import Relevance, measure_relevance
from hedgerow.methods.wide.selection import Correlate, best_first, select_by_share
from hedgerow.methods.wide.subspaces import Strata, subspace_size, tickets_for
from hedgerow.table.inputs import MatrixTable
from hedgerow.table.schema import Schema

_SIGNIFICANCE = 0.01
_MIN_ROWS_LEAF_ON_CODES = 5
"""Fully grown trees on one linear code would all copy the nearest row's class."""


class Settings(NamedTuple):
    """The parameters of `WideForestClassifier` that shape its trees."""

    n_estimators: int
    selection: str | None
    codes: str | None
    draws: str
    n_strata: int | None
    max_depth: int | None
    min_samples_leaf: int


class Stand(NamedTuple):
    """Trees that grow alike."""

    data: TrainingSet
    encoder: Encoder | None
    """What made the columns of `data`, if they are codes."""
    pool: Pool
    growth: Growth
    n_trees: int


@dataclass
class Ground:
    """A table that trees can grow on: the user's, or its codes.

    Only the methods from `relevance` to `autoencoded` read cells. A table on a cluster replaces those.
    """

    data: TrainingSet
    weights: np.ndarray | None
    settings: Settings
    encoder: Encoder | None = None

    @cached_property
    def relevance(self) -> Relevance:
        return measure_relevance(self.data, self.weights)

    def correlate(self) -> Correlate:
        return RowSample(self.data, self.weights).correlations

    def pilots(self, seed: int) -> Pilots:
        return Pilots(self.data, self.weights, seed)

    def suits_linear_codes(self, features: np.ndarray) -> bool:
        return discriminant.suits(self.data, features)

    def linear_codes(self, features: np.ndarray) -> tuple[Encoder, np.ndarray] | None:
        return discriminant.fit_discriminant(self.data, self.weights, features)

    def autoencoded(self, features: np.ndarray, seed: int) -> Ground:
        data = self.data
        encoder = train_autoencoder(data, self.weights, best_first(features, self.relevance), seed)
        return self.encoded(encoder, encoder.encode(data.values, data.n_threads), self.settings)

    def encoded(self, encoder: Encoder, codes: np.ndarray, settings: Settings) -> Ground:
        table = MatrixTable(codes)
        schema, own = Schema.learn(table), self.data
        data = TrainingSet(
            schema, schema.values(table), own.classes, own.labels, own.weights, own.kept, own.n_threads
        )
        return Ground(data, self.weights, settings, encoder)

    def pool(self, features: np.ndarray | None = None) -> Pool:
        """`features`, by default all that vary, with the draws that were asked for."""
        draws = "uniform" if self.settings.draws == "auto" else self.settings.draws
        return Pool(self.data.binned.varying if features is None else features, draws)

    def growth(self, pool: Pool) -> Growth:
        return growth_of(pool, self.settings, lambda: self.relevance)

    def try_out(self, pilots: Pilots, pool: Pool) -> Trial:
        return pilots.run(self.data, pool, self.growth(pool))

    def stands(self, pools: list[Pool], n_trees: int) -> list[Stand]:
        """`n_trees` dealt out among `pools`. With too few to go round, the last pools get them."""
        shares = [(n_trees + place) // len(pools) for place in range(len(pools))]
        return [
            Stand(self.data, self.encoder, pool, self.growth(pool), share)
            for pool, share in zip(pools, shares, strict=True)
            if share
        ]


def draw_weights(features: np.ndarray, relevance: Relevance) -> np.ndarray:
    """Half by NCD, among the features that chance does not explain; all zero if there are none.

    The other half is spread evenly, since NCD is blind to features that matter only together.
    """
    ncd = relevance.ncd[features] * (relevance.p_values[features] <= _SIGNIFICANCE)
    return ncd + ncd.sum() / max(len(ncd), 1)


def growth_of(pool: Pool, settings: Settings, relevance: Callable[[], Relevance]) -> Growth:
    """`relevance` is called only if the pool's draws need it."""
    features = pool.features
    growth = Growth(
        features_per_node=max(1, isqrt(len(features))),
        subspace=lambda key: features,
        max_depth=settings.max_depth,
        min_rows_leaf=settings.min_samples_leaf,
    )
    if pool.draws == "weighted":
        return replace(growth, tickets=tickets_for(features, draw_weights(features, relevance())))
    if pool.draws == "strata":
        n_strata = min(settings.n_strata or subspace_size(len(features)), len(features))
        strata = Strata(best_first(features, relevance()), n_strata)
        return replace(growth, features_per_node=n_strata, subspace=strata)
    return growth


def plan(data: TrainingSet, weights: np.ndarray | None, settings: Settings, seed: int) -> list[Stand]:
    return plan_on(Ground(data, weights, settings), seed)


def plan_on(ground: Ground, seed: int) -> list[Stand]:
    """The stands that make up the forest. Those on the same table are neighbours."""
    settings, features = ground.settings, ground.data.binned.varying
    if settings.selection == "filter":
        features = select_by_share(ground.relevance, ground.correlate(), ground.data.n_threads).kept
    pools = [ground.pool(features)]
    if settings.draws == "auto" and draw_weights(features, ground.relevance).any():
        pools.append(Pool(features, "weighted"))
    n_rounds = MAX_ROUNDS if settings.selection == "pilots" else 0
    may_add_codes = settings.codes == "auto" and ground.suits_linear_codes(features)

    linear = None
    if len(features) > 1 and (n_rounds or len(pools) > 1 or may_add_codes):
        pilots = ground.pilots(seed)
        trials = narrow_down(pilots, partial(ground.try_out, pilots), pools, n_rounds)
        pools = [trial.pool for trial in trials]
        if may_add_codes:
            linear = _linear_codes(ground, features, pilots, min(trials, key=pilots.mean_loss))
    if settings.codes == "autoencoder":
        coded = ground.autoencoded(pools[-1].features, seed)
        return coded.stands([coded.pool()], settings.n_estimators)
    if linear is None:
        return ground.stands(pools, settings.n_estimators)
    n_linear = settings.n_estimators // 2
    return ground.stands(pools, settings.n_estimators - n_linear) + linear.stands([linear.pool()], n_linear)


def train_autoencoder(
    data: TrainingSet, weights: np.ndarray | None, ranked: np.ndarray, seed: int
) -> Encoder:
    return StackedAutoencoder.as_published(random_state=seed % 2**32).train(data, weights, ranked)[0]


def _linear_codes(ground: Ground, features: np.ndarray, pilots: Pilots, rival: Trial) -> Ground | None:
    """The table as linear codes, unless trees on those are clearly worse than `rival`."""
    fitted = ground.linear_codes(features)
    if fitted is None:
        return None
    min_rows_leaf = max(ground.settings.min_samples_leaf, _MIN_ROWS_LEAF_ON_CODES)
    coded = ground.encoded(*fitted, ground.settings._replace(draws="uniform", min_samples_leaf=min_rows_leaf))
    trial = coded.try_out(pilots, coded.pool())
    return None if pilots.clearly_beats(rival, trial) else coded
