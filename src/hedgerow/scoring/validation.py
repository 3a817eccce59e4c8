"""Scores on rows that no fitted step has seen.

A copy of the estimator is fitted from scratch, schema and bins included. Out-of-bag scores would be
cheaper, but duplicate rows and any supervised step before the trees flatter them.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.scoring.evaluation import outcomes_of, score_parts
from hedgerow.scoring.folds import copies, deal, repeats_of
from hedgerow.scoring.metrics import Scores
from hedgerow.scoring.splits import (
    N_FOLDS,
    Fold,
    dealt_folds,
    forward_folds,
    group_numbers,
    some_of,
    times_in,
)
from hedgerow.table.inputs import Table, as_table
from hedgerow.table.labels import codes_among, encode_labels
from hedgerow.table.schema import Schema

ENOUGH_ROWS = 2_000
ENOUGH_CLASS_ROWS = 50
_ENOUGH_GROUPS = 200
_HEAVY_SHARE = 0.02
# A big table is sampled, so that scoring costs a fraction of the fit.
_MOST_CELLS = 20_000_000
_ROW_BOUNDS = 50_000, 250_000


class Rows(NamedTuple):
    X: Table
    y: np.ndarray

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(self.X.take(rows), self.y[rows])


@dataclass(frozen=True)
class Separation:
    """What sets the rows that a model will meet apart from those of training. By default, nothing."""

    time: str | None = None
    """The column by which they come later."""
    groups: np.ndarray | None = None
    """Each training row's group; they will be of other groups."""
    valid: Rows | None = None
    """Some such rows."""

    @property
    def is_none(self) -> bool:
        return self.valid is None and self.time is None and self.groups is None

    @property
    def steers_by_valid(self) -> bool:
        return self.valid is not None and self.time is None and self.groups is None

    def fit(self, estimator: Any, X: Table, y: np.ndarray) -> Any:
        """Fit `estimator`. One that chooses among models is told what to choose on."""
        if not _chooses(estimator):
            return estimator.fit(X, y)
        if self.valid is not None and self.steers_by_valid:
            # A class that a sample of the training rows lacks cannot steer a choice among its models.
            X_val, y_val = self.valid.take(np.flatnonzero(np.isin(self.valid.y, np.unique(y))))
            return estimator.fit(X, y, X_val=X_val, y_val=y_val)
        if self.time is not None:
            estimator.set_params(time=self.time)
        return estimator.fit(X, y, groups=self.groups)

    def of_rows(self, rows: np.ndarray) -> Separation:
        return self if self.groups is None else replace(self, groups=self.groups[rows])


def _chooses(estimator: Any) -> bool:
    return bool(has_fit_parameter(estimator, "X_val"))


@dataclass(frozen=True)
class Validation:
    scores: Scores
    folds: int
    fitted_rows: int
    """The most rows that one of the scored copies was fitted on."""
    repeated_rows: int
    """Rows that repeat another. A random split kept them on its side, and any other left them unscored."""
    split: str = "random"
    """Or "time", "group" or "file"."""


class _Round(NamedTuple):
    """One copy's rows."""

    train: np.ndarray
    test: Rows
    separation: Separation


class _Plan(NamedTuple):
    split: str
    rounds: list[_Round]
    n_repeats: int


def validate(
    estimator: Any,
    X: Any,
    y: Any,
    seed: int,
    separation: Separation | None = None,
    on_fold: Callable[[Any, Table, np.ndarray], None] | None = None,
) -> Validation | None:
    """Fit and score copies of `estimator`. None if there are too few rows to keep some apart at random.

    `on_fold` gets each fitted copy with its unseen rows and their labels. The copies share one time budget.
    """
    rng, separation = np.random.default_rng(seed), separation or Separation()
    classes, codes = encode_labels(y)
    rows, parts = Rows(as_table(X), classes[codes]), []
    # What these parts of the table would warn of, a fit on the whole says better.
    with warnings.catch_warnings(action="ignore", category=HedgerowWarning):
        if separation.is_none:
            plan = _at_random(rows, codes, rng)
        else:
            plan = _apart(rows, codes, separation, _chooses(estimator), rng)
        for train, test, own in plan.rounds:
            copy = clone(estimator)
            if budget := getattr(copy, "time_budget", None):
                copy.time_budget = budget / len(plan.rounds)
            own.fit(copy, *rows.take(train))
            parts.append(outcomes_of(copy, test.X, codes_among(classes, test.y), classes))
            if on_fold:
                on_fold(copy, *test)
    if not parts:
        return None
    fitted_rows = max(len(each.train) for each in plan.rounds)
    return Validation(score_parts(classes, parts), len(parts), fitted_rows, plan.n_repeats, plan.split)


def _most_rows(table: Table) -> int:
    return int(np.clip(_MOST_CELLS // table.n_columns, *_ROW_BOUNDS))


def _at_random(rows: Rows, codes: np.ndarray, rng: np.random.Generator) -> _Plan:
    sample = some_of(np.arange(len(codes)), _most_rows(rows.X), rng)
    table, codes = rows.X if len(sample) == len(codes) else rows.X.take(sample), codes[sample]
    schema = Schema.learn(table)
    groups = copies(schema.values(table), schema.features)
    group_sizes = np.unique(groups, return_counts=True)[1]
    if len(group_sizes) < 2:
        return _Plan("random", [], 0)
    folds = deal(codes, groups, N_FOLDS, rng)
    rounds = [
        _Round(sample[folds != fold], rows.take(sample[folds == fold]), Separation())
        for fold in range(_folds_to_score(folds, codes, group_sizes, table.n_columns))
    ]
    return _Plan("random", rounds, len(groups) - len(group_sizes))


def _apart(
    rows: Rows, codes: np.ndarray, separation: Separation, chooses: bool, rng: np.random.Generator
) -> _Plan:
    """The rounds for a separation, without the rows to score that repeat a row to fit on."""
    if separation.valid is not None:
        split, rounds = "file", list(_on_valid(rows, separation.valid, separation, chooses, rng))
    else:
        split, folds = _folds_apart(rows.X, codes, separation, rng)
        most = _most_rows(rows.X) // min(len(folds), 2)
        sampled = [fold.at_most(most, most // 4, rng) for fold in folds]
        rounds = [_Round(train, rows.take(test), separation.of_rows(train)) for train, test in sampled]
    kept, n_repeats = [], 0
    for each in rounds:
        known = rows.X.take(each.train)
        schema = Schema.learn(known)
        is_repeat = repeats_of(schema.values(known), schema.values(each.test.X), schema.features)
        n_repeats += int(is_repeat.sum())
        if not is_repeat.all():
            kept.append(each._replace(test=each.test.take(np.flatnonzero(~is_repeat))))
    if not kept:
        raise HedgerowError(
            "Every row to score repeats a row to fit on. Give rows that the model has not seen."
        )
    return _Plan(split, kept, n_repeats)


def _on_valid(
    rows: Rows, valid: Rows, separation: Separation, chooses: bool, rng: np.random.Generator
) -> Iterator[_Round]:
    """If the rows of `valid` steer a choice, each half is scored by a model that the other half steered."""
    train = some_of(np.arange(len(rows.y)), _most_rows(rows.X), rng)
    if not (chooses and separation.steers_by_valid):
        yield _Round(train, valid, separation.of_rows(train))
        return
    schema = Schema.learn(valid.X)
    halves = dealt_folds(encode_labels(valid.y)[1], copies(schema.values(valid.X), schema.features), rng, 2)
    if not halves:
        raise HedgerowError("The validation rows are all alike. Give at least two that differ.")
    for steering, scored in halves:
        yield _Round(train, valid.take(scored), Separation(valid=valid.take(steering)))


def _folds_apart(
    table: Table, codes: np.ndarray, separation: Separation, rng: np.random.Generator
) -> tuple[str, list[Fold]]:
    groups = None if separation.groups is None else group_numbers(separation.groups, table.n_rows)
    if separation.time is not None:
        if not (folds := forward_folds(times_in(table, separation.time), groups)):
            lack = (
                "holds fewer than two different times"
                if groups is None
                else "has no new group at a late time"
            )
            raise HedgerowError(f"Column {separation.time!r} {lack}, so there are no later rows to score on.")
        return "time", folds
    if groups is None or not (folds := dealt_folds(codes, groups, rng)):
        raise HedgerowError("All rows are in one group, so there is no unseen group to score on.")
    is_steady = len(folds[0].test) >= ENOUGH_ROWS and len(np.unique(groups[folds[0].test])) >= _ENOUGH_GROUPS
    return "group", folds[:1] if is_steady else folds


def _folds_to_score(folds: np.ndarray, codes: np.ndarray, group_sizes: np.ndarray, n_columns: int) -> int:
    """The fewest that give steady scores: all of them on a small table, one on a large."""
    n_folds, n_rows = int(folds.max()) + 1, len(folds)
    if group_sizes.max() > _HEAVY_SHARE * n_rows:
        return n_folds  # one much-repeated row would swamp its own fold and be absent from the others
    class_rows = np.bincount(codes)
    for count in range(1, n_folds):
        scored = np.bincount(codes[folds < count], minlength=len(class_rows))
        rare_class_scored = np.all(scored >= np.minimum(class_rows, ENOUGH_CLASS_ROWS))
        another_is_costly = (count + 1) * n_rows * n_columns > _MOST_CELLS // 4
        if scored.sum() >= ENOUGH_ROWS and (rare_class_scored or another_is_costly):
            return count
    return n_folds
