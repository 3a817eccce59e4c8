"""Fitting the ensembles: `Passes` reads the rows, and `fit_ensemble` decides from what it reports."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hedgerow.engine.forest import Forest
from hedgerow.methods.base import TrainingSet
from hedgerow.methods.granules.encoding import Encoding
from hedgerow.methods.granules.ensemble import Ensemble, Member, Votes, some
from hedgerow.methods.granules.entropy import Entropy, Tolerance, reaches_of, whole_weights
from hedgerow.methods.granules.forests import Grove, Shape
from hedgerow.methods.granules.gaps import Gaps, choose_granules, columns_with_gaps
from hedgerow.methods.granules.learners import Examples, Foreign, Learner, Networks
from hedgerow.methods.granules.plan import FALLBACK_WEIGHTS, merit
from hedgerow.methods.granules.statistics import Moments, RowCounts
from hedgerow.runtime.hashing import derive_key
from hedgerow.runtime.threads import map_in_threads
from hedgerow.table.kinds import Kind

ENTROPY_ERROR = 0.005
MAX_INPUT_CELLS = 1 << 27
"""A member that is not a forest learns from a sample of its granule if its inputs would be more."""


@dataclass(frozen=True)
class Settings:
    member: Any
    member_trees: int
    shape: Shape
    min_rows: int
    radius: float
    complete_rows_only: bool
    hard_votes: bool
    fallback_weight: float | None
    """None to choose it."""


class Trained(NamedTuple):
    learner: Learner
    accuracy: float
    share_of_rows: float
    rows: np.ndarray
    """The training rows that have a probability from a part of the learner that did not see them."""
    proba: np.ndarray


class Passes:
    """All that a fit reads from the rows of one table."""

    def __init__(self, data: TrainingSet, weights: np.ndarray | None, settings: Settings) -> None:
        self.data, self.weights, self.settings = data, weights, settings
        self.n_rows, self.n_classes = len(data.labels), len(data.classes)
        self.grove = Grove(data.binned, data.labels, self.n_classes, weights, data.n_threads)
        # A gap in a column that is empty or constant hides nothing.
        self.in_use = np.sort(data.binned.bins.columns[data.binned.varying]).astype(np.int64)
        self.gaps = Gaps.of(data.values, columns_with_gaps(data.values, self.in_use))
        self._row_weights = np.ones(self.n_rows) if weights is None else weights

    @cached_property
    def patterns(self) -> RowCounts:
        return RowCounts.of(self.gaps.bits[self._row_weights > 0])

    def entropies(self, column_sets: list[np.ndarray], seed: int) -> list[Entropy]:
        if not column_sets:
            return []
        schema, columns = self.data.schema, np.unique(np.concatenate(column_sets))
        ordered = columns[(schema.n_levels[columns] == 0) & (schema.kinds[columns] != Kind.BOOLEAN)]
        reaches = np.zeros(schema.n_columns)
        deviations = Moments.of(self.data.values, ordered, self.weights).deviations
        reaches[ordered] = reaches_of(self.settings.radius, deviations)
        is_counted = self._row_weights > 0
        if self.settings.complete_rows_only and (complete := is_counted & ~self.gaps.bits.any(axis=1)).any():
            is_counted = complete
        rows = np.flatnonzero(is_counted)
        weights = None if self.weights is None else whole_weights(self.weights[rows])
        tolerance = Tolerance(some(self.data.values, rows), self.data.labels[rows], weights, reaches)
        return map_in_threads(
            lambda columns: tolerance.entropy(columns, ENTROPY_ERROR, seed % 2**63),
            column_sets,
            self.data.n_threads,
            "Counting pairs",
        )

    def train(self, missing: np.ndarray, seed: int) -> Trained:
        """The member for the maximal granule of `missing`."""
        covered = self.gaps.lie_within(self.gaps.bits_of(missing)) & (self._row_weights > 0)
        rows, learner = np.flatnonzero(covered), None
        share = float(self._row_weights[rows].sum() / self._row_weights.sum())
        if self.settings.member == "forest":
            bag = self.grove.bag(covered)
            forest = self.grove.grow(bag, missing, self.settings.shape, self.settings.member_trees, seed)
            proba = self.grove.unseen_proba(forest, bag, seed)[rows]
            learner = forest.trimmed()
        else:
            learner, rows, proba = self._train_on_inputs(missing, rows, np.random.default_rng(seed % 2**63))
        scored = ~np.isnan(proba[:, 0])
        rows, proba = rows[scored], proba[scored]
        is_right = proba.argmax(axis=1) == self.data.labels[rows]
        accuracy = np.average(is_right, weights=self._row_weights[rows]) if len(rows) else 1 / self.n_classes
        return Trained(learner, min(float(accuracy), 1.0), share, rows, proba)

    def _train_on_inputs(
        self, missing: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> tuple[Learner, np.ndarray, np.ndarray]:
        encoding = self._encoding.without(missing)
        if len(rows) > (most := 1 + MAX_INPUT_CELLS // len(encoding.columns)):
            rows = np.sort(rng.choice(rows, most, replace=False))
        inputs = encoding.encode(some(self.data.values, rows))
        weights = None if self.weights is None else self.weights[rows]
        examples = Examples(encoding, inputs, self.data.labels[rows], weights, self.n_classes)
        member = self.settings.member
        learner, proba = (
            Networks.fit(examples, rng) if member == "network" else Foreign.fit(examples, rng, member)
        )
        return learner, rows, proba

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding.of(self.data.values, self.in_use, self.data.schema.n_levels, self.weights)

    def fallback(self, lost: np.ndarray, n_trees: int, seed: int) -> Forest:
        return self.grove.grow(self.grove.bag(), lost, self.settings.shape, n_trees, seed)

    def brier_sums(self, votes: Votes, fallback: Forest, seed: int) -> np.ndarray:
        """The squared error of the blend on unseen rows, for each of `FALLBACK_WEIGHTS`. Parts' sums add up."""
        proba = self.grove.unseen_proba(fallback, self.grove.bag(), seed)
        rows = np.flatnonzero((votes.weights > 0) & ~np.isnan(proba[:, 0]))
        votes, proba = Votes(votes.sums[rows], votes.weights[rows]), proba[rows]
        sums = np.empty(len(FALLBACK_WEIGHTS))
        for index, weight in enumerate(FALLBACK_WEIGHTS):
            errors = votes.blended(proba, weight)
            errors[np.arange(len(rows)), self.data.labels[rows]] -= 1
            sums[index] = np.einsum("rc,rc,r->", errors, errors, self._row_weights[rows])
        return sums


def fit_ensemble(passes: Passes, lost: np.ndarray, max_members: int, n_trees: int, seed: int) -> Ensemble:
    """The members and the fallback for the table without the columns `lost`."""
    settings = passes.settings
    granules = choose_granules(
        passes.patterns, passes.gaps.columns, lost, len(passes.in_use), max_members, settings.min_rows
    )
    entropies = passes.entropies([granule.missing for granule in granules], seed)
    members, votes = [], Votes.none(passes.n_rows, passes.n_classes)
    for number, (granule, entropy) in enumerate(zip(granules, entropies, strict=True)):
        trained = passes.train(granule.missing, derive_key(seed, number))
        weight = merit(trained.accuracy, trained.share_of_rows, entropy.value, passes.n_rows)
        votes.add(trained.rows, trained.proba, weight, settings.hard_votes)
        members.append(Member(*granule, trained.accuracy, *entropy, weight, trained.learner))
    total = sum(member.weight for member in members) or 1.0
    members = [replace(member, weight=member.weight / total) for member in members]

    seed = derive_key(seed, -2)
    fallback, fallback_weight = passes.fallback(lost, n_trees, seed), settings.fallback_weight
    if fallback_weight is None and members:
        sums = passes.brier_sums(Votes(votes.sums / total, votes.weights / total), fallback, seed)
        fallback_weight = FALLBACK_WEIGHTS[sums.argmin()]
    return Ensemble(
        lost, tuple(members), fallback.trimmed(), float(1 if fallback_weight is None else fallback_weight)
    )
