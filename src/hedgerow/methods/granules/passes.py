"""All that a fit reads from the rows of a table in memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from hedgerow.engine.forest import Forest
from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TrainingSet
from hedgerow.methods.granules.encoding import Encoding
from hedgerow.methods.granules.ensemble import Votes
from hedgerow.methods.granules.entropy import Entropy, Tolerance, reaches_of, whole_weights
from hedgerow.methods.granules.forests import Grove, Shape
from hedgerow.methods.granules.gaps import Gaps, columns_with_gaps
from hedgerow.methods.granules.learners import Examples, Foreign, Learner, Networks
from hedgerow.methods.granules.statistics import Moments, RowCounts
from hedgerow.runtime.threads import map_in_threads
from hedgerow.table.kinds import Kind
from hedgerow.table.names import listed
from hedgerow.table.schema import Schema

ENTROPY_ERROR = 0.005
MAX_SCORED_ROWS = 10_000
MAX_INPUT_CELLS = 1 << 27
"""A member that is not a forest learns from a sample of its granule if its inputs would be more."""


@dataclass(frozen=True)
class Learning:
    """How members and forests are made."""

    member: Any
    member_trees: int
    shape: Shape


class Trained(NamedTuple):
    learner: Learner
    accuracy: float
    share_of_rows: float
    trial_places: np.ndarray
    """The trial rows that the member covers, by their places in `Passes.trial_rows`."""
    trial_proba: np.ndarray
    """Their probabilities, from the parts of the learner that did not see them; NaN if all did."""


class Reader(Protocol):
    """What a fit asks of the rows, wherever they are. `Passes` explains each part."""

    learning: Learning
    n_rows: int
    n_classes: int
    in_use: np.ndarray
    gap_columns: np.ndarray
    trial_rows: np.ndarray

    @property
    def patterns(self) -> RowCounts: ...

    def class_weights(self, lacking: np.ndarray) -> np.ndarray: ...

    def entropies(
        self, column_sets: list[np.ndarray], radius: float, complete_rows_only: bool, seed: int
    ) -> list[Entropy]: ...

    def train(self, missing: np.ndarray, seed: int) -> Trained: ...

    def fallback(self, lost: np.ndarray, n_trees: int, seed: int) -> Forest: ...

    def brier_sums(self, votes: Votes, fallback: Forest, seed: int, choices: np.ndarray) -> np.ndarray: ...


class Scored(NamedTuple):
    """Ascending rows, and their probabilities from the parts of a learner that did not see them."""

    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    proba: np.ndarray

    def trained(self, learner: Learner, share: float, trial_rows: np.ndarray) -> Trained:
        _, in_rows, places = np.intersect1d(self.rows, trial_rows, assume_unique=True, return_indices=True)
        return Trained(learner, self._accuracy(), share, places, self.proba[in_rows])

    def _accuracy(self) -> float:
        weights = self.weights * ~np.isnan(self.proba).any(axis=1)
        if not weights.any():  # too few rows to leave one out
            return 1 / self.proba.shape[1]
        return float(np.average(self.proba.argmax(axis=1) == self.labels, weights=weights))

    def brier_sums(self, votes: Votes, choices: np.ndarray) -> np.ndarray:
        sums = np.empty(len(choices))
        for index, fallback_weight in enumerate(choices):
            errors = votes.blended(self.proba, fallback_weight)
            errors[np.arange(len(self.rows)), self.labels] -= 1
            sums[index] = np.nansum(np.einsum("rc,rc,r->r", errors, errors, self.weights))
        return sums


def ordered_columns(schema: Schema, column_sets: list[np.ndarray]) -> np.ndarray:
    """The columns of the sets in which cells may be near without being equal."""
    columns = np.unique(np.concatenate(column_sets))
    return columns[(schema.n_levels[columns] == 0) & (schema.kinds[columns] != Kind.BOOLEAN)]


class Passes:
    def __init__(self, data: TrainingSet, weights: np.ndarray | None, learning: Learning, seed: int) -> None:
        self.data, self.weights, self.learning = data, weights, learning
        self.n_rows, self.n_classes = len(data.labels), len(data.classes)
        self._grove = Grove.of(data, weights)
        self._row_weights = np.ones(self.n_rows) if weights is None else weights
        self._has_weight = self._row_weights > 0  # a class may have been given no weight
        # A gap in a column that is empty or constant hides nothing.
        self.in_use = np.sort(data.binned.bins.columns[data.binned.varying]).astype(np.int64)
        self._gaps = Gaps.of(data.values, columns_with_gaps(data.values, self.in_use))
        self.gap_columns = self._gaps.columns
        # Every sample takes its rows in this order, so that a granule's sample holds all its trial rows.
        self._turns = np.random.default_rng(seed).permutation(self.n_rows)
        self.trial_rows = self._sample(np.flatnonzero(self._has_weight), MAX_SCORED_ROWS)
        """The rows on which members and fallback are weighed against each other."""

    def _sample(self, rows: np.ndarray, most: int) -> np.ndarray:
        return rows if len(rows) <= most else np.sort(rows[np.argpartition(self._turns[rows], most)[:most]])

    @cached_property
    def patterns(self) -> RowCounts:
        """The rows' gaps, as the bits of a `Gaps` over `gap_columns`."""
        return RowCounts.of(self._gaps.bits[self._has_weight])

    def class_weights(self, lacking: np.ndarray) -> np.ndarray:
        """Each class's weight, in rows of the mean weight, among the rows that lack all the given columns."""
        rows = np.flatnonzero(self._gaps.hold_all(lacking))
        weights = np.bincount(self.data.labels[rows], self._row_weights[rows], self.n_classes)
        return weights / self._row_weights[self._has_weight].mean()

    def entropies(
        self, column_sets: list[np.ndarray], radius: float, complete_rows_only: bool, seed: int
    ) -> list[Entropy]:
        if not column_sets:
            return []
        schema = self.data.schema
        ordered, reaches = ordered_columns(schema, column_sets), np.zeros(schema.n_columns)
        reaches[ordered] = reaches_of(radius, Moments.of(self.data.values, ordered, self.weights).deviations)
        complete = self._has_weight & ~self._gaps.bits.any(axis=1)
        rows = np.flatnonzero(complete if complete_rows_only and complete.any() else self._has_weight)
        weights = None if self.weights is None else whole_weights(self.weights[rows])
        tolerance = Tolerance(self.data.values.take_ascending(rows), self.data.labels[rows], weights, reaches)
        return map_in_threads(
            lambda columns: tolerance.entropy(columns, ENTROPY_ERROR, seed),
            column_sets,
            self.data.n_threads,
            "Counting pairs",
        )

    def train(self, missing: np.ndarray, seed: int) -> Trained:
        """The member for the maximal granule of `missing`."""
        covered = self._gaps.lie_within(self._gaps.bits_of(missing)) & self._has_weight
        rows, learning = np.flatnonzero(covered), self.learning
        share = float(self._row_weights[rows].sum() / self._row_weights.sum())
        learner: Learner
        if learning.member == "forest":
            grove, rows = self._grove.within(covered), self._sample(rows, MAX_SCORED_ROWS)
            learner = grove.grow(missing, learning.shape, learning.member_trees, seed)
            proba = grove.unseen_proba(learner, rows, seed)
        else:
            encoding = self._encoding.without(missing)
            rows = self._sample(rows, 1 + MAX_INPUT_CELLS // len(encoding.columns))
            learner, proba = self._train_on_inputs(missing, encoding, rows, np.random.default_rng(seed))
        return self._scored(rows, proba).trained(learner, share, self.trial_rows)

    def _scored(self, rows: np.ndarray, proba: np.ndarray) -> Scored:
        return Scored(rows, self.data.labels[rows], self._row_weights[rows], proba)

    def _train_on_inputs(
        self, missing: np.ndarray, encoding: Encoding, rows: np.ndarray, rng: np.random.Generator
    ) -> tuple[Learner, np.ndarray]:
        inputs, member = encoding.encode(self.data.values.take_ascending(rows)), self.learning.member
        weights = None if self.weights is None else self.weights[rows]
        examples = Examples(encoding, inputs, self.data.labels[rows], weights, self.n_classes)
        if member == "network":
            return Networks.fit(examples, rng)
        try:
            return Foreign.fit(examples, rng, member)
        except ValueError as error:
            lacking = listed([self.data.schema.name_of(column) for column in missing]) or "nothing"
            raise HedgerowError(
                f"The member {type(member).__name__} failed on the {len(rows):,} rows that may lack "
                f"{lacking}. If it needs more rows, raise min_rows. It said: {error}"
            ) from error

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding.of(self.data.values, self.in_use, self.data.schema.n_levels, self.weights)

    def fallback(self, lost: np.ndarray, n_trees: int, seed: int) -> Forest:
        return self._grove.grow(lost, self.learning.shape, n_trees, seed)

    def brier_sums(self, votes: Votes, fallback: Forest, seed: int, choices: np.ndarray) -> np.ndarray:
        """The blend's squared error on the trial rows, for each of the `choices` of the fallback's weight."""
        proba = self._grove.unseen_proba(fallback, self.trial_rows, seed)
        return self._scored(self.trial_rows, proba).brier_sums(votes, choices)
