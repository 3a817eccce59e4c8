"""Scores on rows that no fitted step has seen.

A copy of the estimator is fitted from scratch, schema and bins included. Out-of-bag scores would be
cheaper, but duplicate rows and any supervised step before the trees flatter them.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.scoring.folds import copies, deal
from hedgerow.scoring.metrics import Scores, score
from hedgerow.table.inputs import Table, as_table
from hedgerow.table.labels import codes_among, encode_labels
from hedgerow.table.schema import Schema

N_FOLDS = 5
ENOUGH_ROWS = 2_000
"""Folds are scored until this many rows are: all five on a small table, one on a large."""
# A big table is sampled, so that scoring costs a fraction of the fit.
_MOST_CELLS = 20_000_000
_ROW_BOUNDS = 50_000, 250_000

Outcomes = tuple[np.ndarray, np.ndarray, np.ndarray]
"""True codes, predicted codes and probabilities."""


@dataclass(frozen=True)
class Validation:
    scores: Scores
    folds: int
    fitted_rows: int
    """The most rows that one of the scored copies was fitted on."""


def validate(estimator: Any, X: Any, y: Any, seed: int) -> Validation | None:
    """Fit and score copies of `estimator`. None if there are too few rows to keep some apart."""
    rng = np.random.default_rng(seed)
    table = as_table(X)
    classes, codes = encode_labels(y)
    most_rows = int(np.clip(_MOST_CELLS // table.n_columns, *_ROW_BOUNDS))
    if table.n_rows > most_rows:
        sample = np.sort(rng.choice(table.n_rows, most_rows, replace=False))
        table, codes = table.take(sample), codes[sample]
    parts, fitted_rows = [], 0
    # What these parts of the table would warn of, a fit on the whole says better.
    with warnings.catch_warnings(action="ignore", category=HedgerowWarning):
        schema = Schema.learn(table)
        folds = deal(codes, copies(schema.values(table), schema.features), N_FOLDS, rng)
        for fold in np.unique(folds):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            if not len(train):
                return None
            copy = clone(estimator).fit(table.take(train), classes[codes[train]])
            parts.append(_outcomes(copy, table.take(test), codes[test], classes))
            fitted_rows = max(fitted_rows, len(train))
            if sum(len(part[0]) for part in parts) >= ENOUGH_ROWS:
                break
    return Validation(_score_parts(classes, parts), len(parts), fitted_rows)


def evaluate_batches(model: Any, batches: Iterable[Any]) -> tuple[Scores, int]:
    """A fitted model's scores on a source's labelled batches, and the number of rows that had no label."""
    parts, n_unlabelled = [], 0
    for batch in batches:
        n_unlabelled += batch.n_unlabelled
        if len(batch.y):
            parts.append(_outcomes(model, batch.X, codes_among(model.classes_, batch.y), model.classes_))
    if not parts:
        raise HedgerowError("No row has a label, so there is nothing to score. Use `hedgerow predict`.")
    return _score_parts(model.classes_, parts), n_unlabelled


def _outcomes(model: Any, X: Table, truth: np.ndarray, classes: np.ndarray) -> Outcomes:
    known = model.predict_proba(X)
    probabilities = np.zeros((len(truth), len(classes)))
    probabilities[:, codes_among(classes, model.classes_)] = known  # a copy may have missed a rare class
    return truth, codes_among(classes, model.labels_of(known)), probabilities


def _score_parts(classes: np.ndarray, parts: list[Outcomes]) -> Scores:
    return score(classes, *(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
