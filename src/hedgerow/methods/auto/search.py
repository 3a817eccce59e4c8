"""Which candidates to try, in what order, and which to keep."""

import time
from dataclasses import dataclass, replace
from math import isqrt
from typing import NamedTuple

import numpy as np

from hedgerow.methods.auto.candidates import PLAIN, Candidate, Shared
from hedgerow.methods.auto.carrying import idle_columns
from hedgerow.methods.auto.course import Course, Votes
from hedgerow.methods.auto.use import Use
from hedgerow.methods.base import TrainingSet
from hedgerow.scoring.calibration import Calibration, fit_calibration
from hedgerow.scoring.losses import LOSSES, Judged, standard_errors_of

CLEARLY = 1.645
"""Standard errors: one chance in twenty."""
_LEAST_GAIN, _LEAST_GAIN_OF_BREADTH = 0.002, 0.01
"""Shares of the loss. A broader search at each split must also pay for its time."""
_NOISE = 0.01
"""Larger leaves are cheap to try, so a rise of this share does not end their ladder."""
_LEAVES, _BREADTHS = (4, 16, 64, 256), (3, 9)
_LEAST_LEAVES_PER_TREE = 16
_MOST_PARTS, _MOST_CONTENDERS = 3, 5
_VOTES_TO_CALIBRATE_ON, _LEAST_ROWS_TO_CALIBRATE_ON = 16_000, 1_000


class Goal(NamedTuple):
    """The final model, as far as it bears on the choice."""

    metric: str
    n_estimators: int
    shared: Shared
    class_weights: np.ndarray
    decision_weights: np.ndarray
    calibrates: bool
    deadline: float
    """On the clock of `time.monotonic`."""


@dataclass(frozen=True)
class Entry:
    """A candidate or an even blend of several, and how it did."""

    candidates: tuple[Candidate, ...]
    votes: Votes
    losses: np.ndarray
    loss: float
    final_seconds: float
    """What fitting it on the whole table should take."""

    def blended(self, other: Entry) -> tuple[Votes, float]:
        share = len(other.candidates) / (len(self.candidates) + len(other.candidates))
        halves = (1 - share) * self.votes.halves + share * other.votes.halves
        seconds = (1 - share) * self.final_seconds + share * other.final_seconds
        return Votes(halves, self.votes.n_voters + other.votes.n_voters), seconds


class Search:
    def __init__(self, data: TrainingSet, course: Course, goal: Goal) -> None:
        self._data, self._course, self._goal = data, course, goal
        self._shares = course.scored.weights / course.scored.weights.sum()
        self.entries: dict[Candidate, Entry] = {}
        self.dropped: list[Candidate] = []
        """Those that fell clearly behind before their last fold."""
        self.is_cut_short = False
        self._barred: set[Candidate] = set()

    def run(self, kinds: list[str], use: Use) -> None:
        """Change one setting of the plain forest at a time for as long as that helps, then try the others."""
        self._try(PLAIN)
        best = self._tune_forest(use) if "forest" in kinds else PLAIN
        for kind in kinds:
            if kind == "extra_trees":
                # Random cuts smooth by themselves, and need more columns to choose from.
                leaf, breadth = max(1, best.leaf // 4), max(best.breadth, _BREADTHS[0])
                self._try(Candidate(kind, leaf, breadth, best.left_out))
            elif kind != "forest":
                self._try(Candidate(kind, best.leaf if kind == "granules" else 1))

    def _tune_forest(self, use: Use) -> Candidate:
        best = PLAIN
        # Later rows lie beyond every cut of the time, where trees repeat whatever the last period did.
        if use.time_column is not None and self._try(timeless := Candidate(left_out=(use.time_column,))):
            best = timeless
        best = self._climb(best, self._larger_leaves(best), -_NOISE)
        if best.left_out:
            best = self._with_time_if_it_always_helps(best)
        if not (use.is_random or self._must_stop()):
            idle = idle_columns(self._course, best, self._goal.shared, CLEARLY)
            best = self._climb(best, [replace(best, left_out=best.left_out + idle)] if idle else [])
        broad = self._climb(best, self._broader(best), _LEAST_GAIN_OF_BREADTH)
        return best if broad == best else self._climb(broad, self._larger_leaves(broad))

    def _with_time_if_it_always_helps(self, timeless: Candidate) -> Candidate:
        """Each period is one piece of evidence about the time, however many rows it has."""
        timed = replace(timeless, left_out=())
        if (entry := self.entries.get(timed) or self._try(timed)) is None:
            return timeless
        gains = self._shares * (self.entries[timeless].losses - entry.losses)
        if all(gains[leg.places].sum() > 0 for leg in self._course.legs):
            return timed
        self._barred.add(timed)
        return timeless

    def choice(self) -> Entry:
        """The best affordable candidate with those that add to it, if that clearly beats the plain one."""
        plain = self.entries[PLAIN]
        seconds = max(self._goal.deadline - time.monotonic(), plain.final_seconds)
        allowed = [entry for candidate, entry in self.entries.items() if candidate not in self._barred]
        affordable = [entry for entry in allowed if entry.final_seconds <= seconds] or [plain]
        best, *others = sorted(affordable, key=lambda entry: entry.loss)[:_MOST_CONTENDERS]
        for other in others:
            if len(best.candidates) < min(_MOST_PARTS, self._goal.n_estimators):
                blend = self._entry(best.candidates + other.candidates, *best.blended(other))
                best = blend if _gains(blend, best, _LEAST_GAIN) else best
        return best if _gains(best, plain, _LEAST_GAIN) and self.evidence(best) > CLEARLY else plain

    def evidence(self, entry: Entry) -> float:
        """The standard errors by which `entry` beats the plain forest."""
        gains = self.entries[PLAIN].losses - entry.losses
        return standard_errors_of(gains, self._shares, self._course.scored.clusters)

    def _larger_leaves(self, start: Candidate) -> list[Candidate]:
        largest = len(self._course.sample.labels) // _LEAST_LEAVES_PER_TREE
        return [replace(start, leaf=leaf) for leaf in _LEAVES if start.leaf < leaf <= largest]

    def _broader(self, start: Candidate) -> list[Candidate]:
        n_features = len(self._data.binned.varying)
        steps = zip((1, *_BREADTHS), _BREADTHS, strict=False)
        return [
            replace(start, breadth=step)
            for last, step in steps
            if last * isqrt(n_features) < 0.7 * n_features
        ]

    def _climb(self, best: Candidate, steps: list[Candidate], least_gain: float = 0.0) -> Candidate:
        """The best of `best` and `steps`, which are tried in order until one fails to gain enough."""
        for step in steps:
            entry = self._try(step)
            if entry is None or not _gains(entry, self.entries[best], least_gain):
                break
            best = step if _gains(entry, self.entries[best], 0) else best
        return best

    def _try(self, candidate: Candidate) -> Entry | None:
        goal, started = self._goal, time.monotonic()
        if self._must_stop():
            return None
        is_done = np.zeros(len(self._shares), np.bool_)
        for votes, places in self._course.run(candidate, goal.shared, goal.n_estimators):
            is_done[places] = True
            if is_done.all():
                break
            if self._must_stop():
                return None
            if not candidate.is_forest and self._falls_behind(votes, np.flatnonzero(is_done)):
                self.dropped.append(candidate)
                return None
        work = (
            len(self._data.labels)
            * goal.n_estimators
            / self._course.rows_times_trees(candidate, goal.n_estimators)
        )
        self.entries[candidate] = self._entry((candidate,), votes, (time.monotonic() - started) * work)
        return self.entries[candidate]

    def _must_stop(self) -> bool:
        """Whether what is left of the budget is needed to fit the leader."""
        if self.entries and time.monotonic() + 1.5 * self._leader().final_seconds > self._goal.deadline:
            self.is_cut_short = True
        return self.is_cut_short

    def _leader(self) -> Entry:
        return min(self.entries.values(), key=lambda entry: entry.loss)

    def _falls_behind(self, votes: Votes, places: np.ndarray) -> bool:
        lead = self._losses(votes, places) - self._losses(self._leader().votes, places)
        shares = self._shares[places] / self._shares[places].sum()
        return standard_errors_of(lead, shares, self._course.scored.clusters[places]) > CLEARLY

    def _entry(self, candidates: tuple[Candidate, ...], votes: Votes, final_seconds: float) -> Entry:
        losses = self._losses(votes, np.arange(len(self._shares)))
        return Entry(candidates, votes, losses, float(self._shares @ losses), final_seconds)

    def _losses(self, votes: Votes, places: np.ndarray) -> np.ndarray:
        """Each row's loss after calibration, as it would be with all the final model's trees.

        Few trees add noise, which would count against small leaves. Its cost falls as one over their number,
        so the losses of the two halves tell how much of it more trees will remove.
        """
        goal, labels = self._goal, self._course.scored.labels[places]
        halves, shares = votes.halves[:, places], self._shares[places] / self._shares[places].sum()
        whole = halves.mean(axis=0)
        calibration = Calibration.undoing(goal.class_weights)
        if goal.calibrates or goal.metric in ("log_loss", "brier"):
            some = slice(None, None, 1 + len(places) // _rows_to_calibrate_on(whole.shape[1]))
            calibration = fit_calibration(whole[some], labels[some], shares[some], goal.class_weights)
        of_whole, *of_halves = (
            LOSSES[goal.metric](Judged(labels, shares, calibration(part), goal.decision_weights))
            for part in (whole, *halves)
        )
        to_come = max(0, 1 - votes.n_voters / goal.n_estimators)
        return of_whole - to_come * (np.mean(of_halves, axis=0) - of_whole)


def _rows_to_calibrate_on(n_classes: int) -> int:
    return max(_VOTES_TO_CALIBRATE_ON // n_classes, _LEAST_ROWS_TO_CALIBRATE_ON)


def _gains(entry: Entry, other: Entry, least: float) -> bool:
    return entry.loss < other.loss - least * abs(other.loss)
