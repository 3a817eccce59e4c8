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
from hedgerow.methods.wide.selection import best_first, select_by_share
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
class _Ground:
    """A table that trees can grow on: the user's, or its codes."""

    data: TrainingSet
    weights: np.ndarray | None
    settings: Settings
    encoder: Encoder | None = None

    @cached_property
    def relevance(self) -> Relevance:
        return measure_relevance(self.data, self.weights)

    def encoded(self, encoder: Encoder, codes: np.ndarray, settings: Settings) -> "_Ground":
        table = MatrixTable(codes)
        schema = Schema.learn(table)
        return _Ground(
            replace(self.data, schema=schema, values=schema.values(table)), self.weights, settings, encoder
        )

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


def plan(
    data: TrainingSet,
    weights: np.ndarray | None,
    settings: Settings,
    seed: int,
    relevance: Relevance | None = None,
) -> list[Stand]:
    """The stands that make up the forest. Those on the same table are neighbours.

    If `data` is a sample of a larger table, `relevance` is that of the whole.
    """
    ground, features = _Ground(data, weights, settings), data.binned.varying
    if relevance is not None:
        ground.relevance = relevance
    if settings.selection == "filter":
        features = select_by_share(
            ground.relevance, RowSample(data, weights).correlations, data.n_threads
        ).kept
    pools = [ground.pool(features)]
    if settings.draws == "auto" and draw_weights(features, ground.relevance).any():
        pools.append(Pool(features, "weighted"))
    n_rounds = MAX_ROUNDS if settings.selection == "pilots" else 0
    may_add_codes = settings.codes == "auto" and discriminant.suits(data, features)

    linear = None
    if len(features) > 1 and (n_rounds or len(pools) > 1 or may_add_codes):
        pilots = Pilots(data, weights, seed)
        trials = narrow_down(pilots, partial(ground.try_out, pilots), pools, n_rounds)
        pools = [trial.pool for trial in trials]
        if may_add_codes:
            linear = _linear_codes(ground, features, pilots, min(trials, key=pilots.mean_loss))
    if settings.codes == "autoencoder":
        coded = _autoencoded(ground, pools[-1].features, seed)
        return coded.stands([coded.pool()], settings.n_estimators)
    if linear is None:
        return ground.stands(pools, settings.n_estimators)
    n_linear = settings.n_estimators // 2
    return ground.stands(pools, settings.n_estimators - n_linear) + linear.stands([linear.pool()], n_linear)


def _autoencoded(ground: _Ground, features: np.ndarray, seed: int) -> _Ground:
    data, autoencoder = ground.data, StackedAutoencoder.as_published(random_state=seed % 2**32)
    encoder, _ = autoencoder.train(data, ground.weights, best_first(features, ground.relevance))
    return ground.encoded(encoder, encoder.encode(data.values, data.n_threads), ground.settings)


def _linear_codes(ground: _Ground, features: np.ndarray, pilots: Pilots, rival: Trial) -> _Ground | None:
    """The table as linear codes, unless trees on those are clearly worse than `rival`."""
    fitted = discriminant.fit_discriminant(ground.data, ground.weights, features)
    if fitted is None:
        return None
    min_rows_leaf = max(ground.settings.min_samples_leaf, _MIN_ROWS_LEAF_ON_CODES)
    coded = ground.encoded(*fitted, ground.settings._replace(draws="uniform", min_samples_leaf=min_rows_leaf))
    trial = coded.try_out(pilots, coded.pool())
    return None if pilots.clearly_beats(rival, trial) else coded
