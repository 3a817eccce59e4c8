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
ENOUGH_CLASS_ROWS = 50
_HEAVY_SHARE = 0.02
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
    repeated_rows: int
    """The rows that repeat an earlier one, and were kept on its side."""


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
        groups = copies(schema.values(table), schema.features)
        group_sizes = np.unique(groups, return_counts=True)[1]
        if len(group_sizes) < 2:
            return None
        folds = deal(codes, groups, N_FOLDS, rng)
        for fold in range(_folds_to_score(folds, codes, group_sizes, table.n_columns)):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            copy = clone(estimator).fit(table.take(train), classes[codes[train]])
            parts.append(_outcomes(copy, table.take(test), codes[test], classes))
            fitted_rows = max(fitted_rows, len(train))
    return Validation(_score_parts(classes, parts), len(parts), fitted_rows, len(groups) - len(group_sizes))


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
    probabilities = np.zeros((len(truth), len(classes)), np.float32)
    probabilities[:, codes_among(classes, model.classes_)] = known  # a copy may have missed a rare class
    return truth, codes_among(classes, model.labels_of(known)), probabilities


def _score_parts(classes: np.ndarray, parts: list[Outcomes]) -> Scores:
    return score(classes, *(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
