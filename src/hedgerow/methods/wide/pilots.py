"""Small trial forests that narrow the columns down, and the choice among what they find.

A pilot's losses only ever steer that choice. Out of bag, they are flattered by the selection before them,
so they are never shown.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hedgerow.engine.bagging import make_bag
from hedgerow.engine.forest import Forest
from hedgerow.engine.importance import impurity_importances
from hedgerow.engine.prediction import out_of_bag_proba, predict_proba
from hedgerow.engine.training import Growth, grow_forest
from hedgerow.methods.base import TrainingSet
from hedgerow.runtime.hashing import derive_key

MAX_ROUNDS = 4
_MOST_ROWS_OUT_OF_BAG = 4_000
_TREES_OUT_OF_BAG, _TREES_HELD_OUT = 100, 50
_MOST_HELD_OUT, _MOST_GROWN_ON = 5_000, 50_000
_CLEARLY = 2.0
"""Standard errors."""
_SHARPNESS = 1, 1.5, 2, 3, 5, 8


@dataclass(frozen=True, eq=False)
class Pool:
    """The features that some trees may use, and how they draw from them."""

    features: np.ndarray
    draws: str


class Trial(NamedTuple):
    pool: Pool
    losses: np.ndarray
    """One for each row that pilots are scored on."""
    importances: np.ndarray
    """One for each feature of the pool."""


class Pilots:
    """Grows pilots on one table, on a bounded sample of its rows, and compares them row by row."""

    def __init__(self, data: TrainingSet, weights: np.ndarray | None, seed: int) -> None:
        self._seed, self._n_grown = seed, 0
        weights = np.ones(len(data.labels)) if weights is None else weights
        grown_on = scored = np.flatnonzero(weights)
        self._holds_out = len(scored) > _MOST_ROWS_OUT_OF_BAG
        if self._holds_out:
            rows = np.random.default_rng(seed).permutation(scored)
            n_scored = min(len(rows) // 4, _MOST_HELD_OUT)
            scored, grown_on = np.sort(rows[:n_scored]), rows[n_scored : n_scored + _MOST_GROWN_ON]
        self._in_bag, self._n_draws = np.zeros(len(weights)), len(grown_on)
        self._in_bag[grown_on] = weights[grown_on]
        self._bag = make_bag(data.labels, len(data.classes), self._in_bag, self._n_draws)
        self._scored, self._shares = scored, weights[scored] / weights[scored].sum()

    def run(self, data: TrainingSet, pool: Pool, growth: Growth) -> Trial:
        """Grow one pilot on `data`, which is the table or its codes."""
        self._n_grown += 1
        seed = derive_key(self._seed, -self._n_grown)  # the final trees count upwards
        trees = range(_TREES_HELD_OUT if self._holds_out else _TREES_OUT_OF_BAG)
        forest, proba = self._grow_and_ask(data, growth, trees, seed)
        importances = impurity_importances(forest, growth.criterion, data.schema.n_columns)
        losses = sharpened_losses(proba, data.labels[self._scored], self._shares)
        return Trial(pool, losses, importances[data.binned.bins.columns[pool.features]])

    def _grow_and_ask(
        self, data: TrainingSet, growth: Growth, trees: range, seed: int
    ) -> tuple[Forest, np.ndarray]:
        """A forest, and its probabilities for the scored rows. No other method reads a column."""
        forest = grow_forest(data.binned, self._bag, growth, trees, seed, data.n_threads).trimmed()
        if self._holds_out:
            return forest, predict_proba(forest, data.values.take(self._scored), data.n_threads)
        return forest, out_of_bag_proba(forest, data.values, self._bag, seed, data.n_threads)[self._scored]

    def mean_loss(self, trial: Trial) -> float:
        return float(self._shares @ trial.losses)

    def clearly_beats(self, trial: Trial, other: Trial) -> bool:
        gains = other.losses - trial.losses
        gain = self._shares @ gains
        return bool(gain > _CLEARLY * np.linalg.norm(self._shares * (gains - gain)))


def sharpened_losses(proba: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each row's Brier loss, after raising the probabilities to the power that suits them best.

    Trees on few columns agree more. Unsharpened, that alone would win, even with more rows wrong.
    """
    proba = np.nan_to_num(proba, nan=1 / proba.shape[1])  # rows that every tree drew

    def losses(power: float) -> np.ndarray:
        sharp = proba**power
        sharp /= sharp.sum(axis=1, keepdims=True)
        sharp[np.arange(len(labels)), labels] -= 1
        return np.einsum("rc,rc->r", sharp, sharp)

    return min(map(losses, _SHARPNESS), key=lambda own: shares @ own)


def narrow_down(
    pilots: Pilots, try_out: Callable[[Pool], Trial], starts: list[Pool], n_rounds: int
) -> list[Trial]:
    """The trials whose pools deserve trees, widest first.

    The first of `starts` stands unless something clearly beats it. Each round keeps the features of at
    least mean importance in the pilot before. The best pool shares the trees with wider ones about as good.
    """
    trials = [try_out(starts[0])]
    for pool in starts[1:]:
        trial = try_out(pool)
        if pilots.clearly_beats(trial, trials[-1]):
            trials.append(trial)
    best = trials[-1]
    for _ in range(n_rounds):
        last = trials[-1]
        is_kept = last.importances >= last.importances.mean()
        if is_kept.all() or not is_kept.any() or pilots.clearly_beats(best, last):
            break
        pool = replace(starts[0], features=last.pool.features[is_kept])
        trials.append(try_out(pool))
        best = min(best, trials[-1], key=pilots.mean_loss)
    if not pilots.clearly_beats(best, trials[0]):
        return trials[:1]
    wide_enough = [trial for trial in trials if len(trial.pool.features) >= len(best.pool.features)]
    return [trial for trial in wide_enough if not pilots.clearly_beats(best, trial)]
