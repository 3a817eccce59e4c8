"""Which members to fit, and their weights: decided from what a `Reader` reports, never from rows."""

from dataclasses import dataclass, replace
from itertools import chain, combinations, islice
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, rel_entr

from hedgerow.methods.granules.ensemble import Ensemble, Member, Votes
from hedgerow.methods.granules.forests import NO_COLUMNS, subseed
from hedgerow.methods.granules.gaps import choose_granules
from hedgerow.methods.granules.passes import Reader

_MAX_COMBINATIONS = 8
_FEW_GAPS = 30
_SIGNIFICANCE = 0.01
_FALLBACK_STREAM, _ENTROPY_STREAM = -2, -3


@dataclass(frozen=True)
class Weighing:
    """Which granules get a member, and how much say each has."""

    min_rows: int
    radius: float
    complete_rows_only: bool
    hard_votes: bool
    fallback_weights: np.ndarray
    """Those to choose from."""


class Job(NamedTuple):
    """One ensemble to fit."""

    lost: np.ndarray
    max_members: int
    n_trees: int


def spare_sets(named: list[int]) -> list[np.ndarray]:
    """The sets of named columns to prepare for: each alone, a few small sets, and all together."""
    between = chain.from_iterable(combinations(named, size) for size in range(2, len(named)))
    sets = [*combinations(named, 1), *islice(between, _MAX_COMBINATIONS)]
    if len(named) > 1:
        sets.append(tuple(named))
    return [np.sort(columns).astype(np.int64) for columns in sets]


def needs_spare(passes: Reader, column: int) -> bool:
    """Whether training has taught the fallback nothing about gaps in `column`, which a spare would hide.

    That is so if the gaps are few, and a G-test finds nothing special in the classes of their rows.
    """
    found = passes.class_weights(lacking=np.array([column]))
    if not found.any():
        return True
    shares = _class_shares(passes)
    statistic = max(0, 2 * rel_entr(found, found.sum() * shares).sum())
    return found.sum() < _FEW_GAPS and chdtrc(np.count_nonzero(shares) - 1, statistic) > _SIGNIFICANCE


def fit_ensemble(passes: Reader, job: Job, weighing: Weighing, seed: int) -> Ensemble:
    members, votes = _fit_members(passes, job, weighing, seed) if job.max_members else ((), None)
    seed, choices = subseed(seed, _FALLBACK_STREAM), weighing.fallback_weights
    fallback, best = passes.fallback(job.lost, job.n_trees, seed), 0
    if members and votes and len(choices) > 1:
        best = int(passes.brier_sums(votes, fallback, seed, choices).argmin())
    return Ensemble(job.lost, members, fallback, float(choices[best]))


def _fit_members(passes: Reader, job: Job, weighing: Weighing, seed: int) -> tuple[tuple[Member, ...], Votes]:
    """The members, weighted by the paper's equation 8, and their votes on the trial rows."""
    granules = choose_granules(
        passes.patterns, passes.gap_columns, job.lost, len(passes.in_use), job.max_members, weighing.min_rows
    )
    entropies = passes.entropies(
        [granule.missing for granule in granules],
        weighing.radius,
        weighing.complete_rows_only,
        subseed(seed, _ENTROPY_STREAM),
    )
    members, votes = [], Votes.none(len(passes.trial_rows), passes.n_classes)
    for number, (granule, entropy) in enumerate(zip(granules, entropies, strict=True)):
        trained = passes.train(granule.missing, subseed(seed, number))
        # The floor of one pair keeps a zero entropy from silencing a member.
        merit = trained.accuracy * trained.share_of_rows * max(entropy.value, 1 / passes.n_rows**2)
        votes.add(trained.trial_places, trained.trial_proba, merit, weighing.hard_votes)
        members.append(Member(*granule, trained.accuracy, *entropy, merit, trained.learner))
    total = sum(member.weight for member in members) or 1.0
    weighted = tuple(replace(member, weight=member.weight / total) for member in members)
    return weighted, Votes(votes.sums / total, votes.weights / total)


def empty_row_proba(passes: Reader) -> np.ndarray:
    """The classes' shares among the wholly empty training rows, with their shares in all as one row more."""
    weights = passes.class_weights(lacking=passes.in_use) + _class_shares(passes)
    return weights / weights.sum()


def _class_shares(passes: Reader) -> np.ndarray:
    weights = passes.class_weights(lacking=NO_COLUMNS)
    return weights / weights.sum()
