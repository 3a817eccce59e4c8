"""Metrics as a loss for each row, so that two models can be compared with a standard error.

The weighted mean of the losses is the metric, or one minus it where more is better. Where a metric is no
mean over rows, a row's loss is that plus the row's influence on it (the delta method).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_LEAST_PROBABILITY = 1e-6


class Judged(NamedTuple):
    """Rows, and what a model said of them."""

    labels: np.ndarray
    shares: np.ndarray
    """The rows' weights, which add up to 1."""
    probabilities: np.ndarray
    decision_weights: np.ndarray

    def predicted(self) -> np.ndarray:
        return (self.probabilities * self.decision_weights).argmax(axis=1)

    def of_truth(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self.labels)), self.labels]

    def class_shares(self, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, self.shares, self.probabilities.shape[1])


def _log_loss(rows: Judged) -> np.ndarray:
    return -np.log(np.maximum(rows.of_truth(), _LEAST_PROBABILITY))


def _brier(rows: Judged) -> np.ndarray:
    return np.square(rows.probabilities).sum(axis=1) - 2 * rows.of_truth() + 1


def _errors(rows: Judged) -> np.ndarray:
    return (rows.predicted() != rows.labels).astype(np.float64)


def _balanced_errors(rows: Judged) -> np.ndarray:
    actual = rows.class_shares(rows.labels)
    return _errors(rows) / (actual[rows.labels] * np.count_nonzero(actual))


def _kappa(rows: Judged) -> np.ndarray:
    predicted, errors = rows.predicted(), _errors(rows)
    actual, given = rows.class_shares(rows.labels), rows.class_shares(predicted)
    chance = actual @ given
    room = max(1 - chance, 1e-12)
    pull_on_chance = given[rows.labels] + actual[predicted] - 2 * chance
    return (errors + rows.shares @ errors / room * pull_on_chance) / room


def _auc(rows: Judged) -> np.ndarray:
    present = np.unique(rows.labels)
    losses = np.zeros(len(rows.labels))
    for code in present if len(present) > 1 else []:
        is_own = rows.labels == code
        ranks = np.unique(rows.probabilities[:, code], return_inverse=True)[1]
        own, rest = (np.bincount(ranks, rows.shares * side) for side in (is_own, ~is_own))
        own_below, rest_below = ((np.cumsum(side) - side / 2) / side.sum() for side in (own, rest))
        # The share of the other side that each row is in the wrong order with.
        wrong = np.where(is_own, 1 - rest_below[ranks], own_below[ranks])
        loss = own @ (1 - rest_below) / own.sum()
        losses += loss + (wrong - loss) / np.where(is_own, own.sum(), rest.sum())
    return losses / len(present)


LOSSES: dict[str, Callable[[Judged], np.ndarray]] = {
    "log_loss": _log_loss,
    "brier": _brier,
    "auc": _auc,
    "accuracy": _errors,
    "balanced_accuracy": _balanced_errors,
    "kappa": _kappa,
}


def standard_errors_of(gains: np.ndarray, shares: np.ndarray, clusters: np.ndarray) -> float:
    """How many standard errors the mean of `gains` is above zero. The rows of a cluster count as one."""
    mean = shares @ gains
    error = np.linalg.norm(np.bincount(clusters, shares * (gains - mean)))
    return float(mean / max(error, 1e-12))
