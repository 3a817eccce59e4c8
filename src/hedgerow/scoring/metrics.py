"""How good predictions are, beside always answering with the commonest class."""

from dataclasses import dataclass

import numpy as np

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # as in scikit-learn's log loss


@dataclass(frozen=True)
class ClassScore:
    label: object
    rows: int
    recall: float | None


@dataclass(frozen=True)
class Scores:
    """A score is None where the rows leave it undefined, as AUC is by rows of one class."""

    rows: int
    accuracy: float
    kappa: float | None
    auc: float | None
    log_loss: float
    baseline_accuracy: float
    baseline_log_loss: float
    classes: list[ClassScore]


def score(classes: np.ndarray, truth: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray) -> Scores:
    """`truth` and `predicted` are positions in `classes`, which are also the columns of `probabilities`."""
    n_rows, n_classes = probabilities.shape
    actual = np.bincount(truth, minlength=n_classes)
    hits = np.bincount(truth[truth == predicted], minlength=n_classes)
    shares = actual / n_rows
    accuracy = float(hits.sum() / n_rows)
    return Scores(
        rows=n_rows,
        accuracy=accuracy,
        kappa=kappa(accuracy, actual, np.bincount(predicted, minlength=n_classes), n_rows),
        auc=auc(truth, probabilities),
        log_loss=log_loss(probabilities[np.arange(n_rows), truth]),
        baseline_accuracy=float(shares.max()),
        baseline_log_loss=log_loss(shares[truth]),
        classes=[
            ClassScore(label, rows, hit / rows if rows else None)
            for label, rows, hit in zip(classes.tolist(), actual.tolist(), hits.tolist(), strict=True)
        ],
    )


def kappa(accuracy: float, actual: np.ndarray, predicted: np.ndarray, n_rows: int) -> float | None:
    """Cohen's, from how many rows have each class and how many were predicted to."""
    chance = float((actual / n_rows) @ predicted / n_rows)
    return (accuracy - chance) / (1 - chance) if chance < 1 else None


def log_loss(probability_of_truth: np.ndarray) -> float:
    return abs(float(np.log(np.maximum(probability_of_truth, _LEAST_PROBABILITY), dtype=np.float64).mean()))


def auc(truth: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Area under the ROC curve of each class that occurs against the rest, averaged."""
    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return None
    areas = []
    for code in present[1:] if probabilities.shape[1] == 2 else present:
        own, rest = probabilities[truth == code, code], np.sort(probabilities[truth != code, code])
        own.sort()
        # Pairs in the right order, a tie counting half.
        pairs = (rest.searchsorted(own, "left").sum() + rest.searchsorted(own, "right").sum()) / 2
        areas.append(pairs / len(own) / len(rest))
    return float(np.mean(areas))
