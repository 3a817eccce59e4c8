"""A fitted ensemble, and how its members vote."""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from hedgerow.engine.forest import Forest
from hedgerow.engine.prediction import predict_proba
from hedgerow.engine.storage import forest_from_state, forest_to_state
from hedgerow.methods.granules.encoding import columns_from_state
from hedgerow.methods.granules.gaps import Gaps
from hedgerow.methods.granules.learners import Learner, learner_from_state, learner_proba, learner_to_state
from hedgerow.runtime.state import State, require
from hedgerow.table.values import Values

_COUNTS, _SHARES = ("n_own_rows", "n_rows"), ("accuracy", "entropy", "entropy_error", "weight")


@dataclass(frozen=True)
class Member:
    missing: np.ndarray
    """It answers the rows that lack no columns but these."""
    n_own_rows: int
    n_rows: int
    accuracy: float
    entropy: float
    entropy_error: float
    weight: float
    learner: Learner

    def to_state(self) -> State:
        return vars(self) | {"learner": learner_to_state(self.learner)}

    @classmethod
    def from_state(cls, state: State, levels_by_column: np.ndarray, n_classes: int) -> Member:
        require(all(type(state[key]) is int and state[key] > 0 for key in _COUNTS), "a member has no rows")
        require(
            all(type(state[key]) is float and 0 <= state[key] <= 1 for key in _SHARES),
            "a member's accuracy, entropy or weight is out of range",
        )
        return cls(
            missing=columns_from_state(state, "missing", len(levels_by_column)),
            learner=learner_from_state(state["learner"], levels_by_column, n_classes),
            **{key: state[key] for key in (*_COUNTS, *_SHARES)},
        )


class Votes(NamedTuple):
    """Weighted probabilities and weights, each summed over the members that cover a row."""

    sums: np.ndarray
    weights: np.ndarray

    @classmethod
    def none(cls, n_rows: int, n_classes: int) -> Votes:
        return cls(np.zeros((n_rows, n_classes)), np.zeros(n_rows))

    def add(self, rows: np.ndarray, proba: np.ndarray, weight: float, hard: bool) -> None:
        """A member abstains where its probabilities are NaN."""
        if (is_nan := np.isnan(proba)).any():
            answered = ~is_nan.any(axis=1)
            rows, proba = rows[answered], proba[answered]
        if hard:
            self.sums[rows, proba.argmax(axis=1)] += weight
        else:
            self.sums[rows] += weight * proba
        self.weights[rows] += weight

    def blended(self, fallback: np.ndarray, fallback_weight: float) -> np.ndarray:
        """The fallback votes as one more member, and alone where no member has a say."""
        weights = np.where(self.weights > 0, fallback_weight, 1.0)[:, None]
        return (self.sums + weights * fallback) / (self.weights[:, None] + weights)


@dataclass(frozen=True)
class Ensemble:
    """Members and a fallback forest, none of which reads the columns `lost`."""

    lost: np.ndarray
    members: tuple[Member, ...]
    fallback: Forest
    """Grown on all rows, gaps and all."""
    fallback_weight: float
    """The members' weights add up to 1."""

    def votes(self, values: Values, gaps: Gaps, hard: bool, n_threads: int) -> Votes:
        votes = Votes.none(values.n_rows, self.fallback.n_classes)
        for member in self.members:
            rows = np.flatnonzero(gaps.lie_within(gaps.bits_of(member.missing)))
            if len(rows):
                proba = learner_proba(member.learner, values.take_ascending(rows), n_threads)
                votes.add(rows, proba, member.weight, hard)
        return votes

    def members_proba(self, values: Values, gaps: Gaps, hard: bool, n_threads: int) -> np.ndarray:
        votes = self.votes(values, gaps, hard, n_threads)
        with np.errstate(invalid="ignore"):
            return votes.sums / votes.weights[:, None]

    def proba(self, values: Values, gaps: Gaps, hard: bool, n_threads: int) -> np.ndarray:
        votes = self.votes(values, gaps, hard, n_threads)
        fallback = np.zeros_like(votes.sums)
        rows = np.flatnonzero((votes.weights == 0) | (self.fallback_weight > 0))
        if len(rows):
            fallback[rows] = predict_proba(self.fallback, values.take_ascending(rows), n_threads)
        return votes.blended(fallback, self.fallback_weight)

    def to_state(self) -> State:
        members = [member.to_state() for member in self.members]
        return vars(self) | {"members": members, "fallback": forest_to_state(self.fallback)}

    @classmethod
    def from_state(cls, state: State, levels_by_column: np.ndarray, n_classes: int) -> Ensemble:
        weight = state["fallback_weight"]
        require(type(weight) is float and 0 <= weight < inf, "the fallback's weight is out of range")
        return cls(
            columns_from_state(state, "lost", len(levels_by_column)),
            tuple(Member.from_state(member, levels_by_column, n_classes) for member in state["members"]),
            forest_from_state(state["fallback"], levels_by_column, n_classes),
            weight,
        )


def route(ensembles: list[Ensemble], gaps: Gaps) -> np.ndarray:
    """Each row's ensemble: the first to have lost the most columns, of those that lost none that it has."""
    chosen = np.zeros(len(gaps.bits), np.int64)
    for index in sorted(range(1, len(ensembles)), key=lambda index: (len(ensembles[index].lost), -index)):
        chosen[gaps.hold_all(ensembles[index].lost)] = index
    return chosen


def answering(ensembles: list[Ensemble], index: int) -> Ensemble:
    """What answers the rows routed to `index`. A spare without members only replaces the main fallback."""
    chosen = ensembles[index]
    return chosen if chosen.members else replace(ensembles[0], fallback=chosen.fallback)
