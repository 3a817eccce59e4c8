"""The confusion matrix, ROC, calibration and gains of some rows' outcomes."""

from typing import NamedTuple

import numpy as np

from hedgerow.report.page.charts import Chart, Series, points
from hedgerow.report.wording import plain
from hedgerow.scoring.evaluation import Outcomes

MOST_CLASSES = 30
FEWEST_ROWS = 5
"""No figure about a value or a range of scores is shown for fewer rows."""
_ROC_POINTS, _NAMED_CURVES, _CALIBRATION_BINS = 200, 4, 10
_THRESHOLDS = 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.0


class Confusion(NamedTuple):
    names: list[str]
    counts: list[list[int]]
    """By true class, then by predicted class."""
    n_single: int
    """The names that stand for one class each."""


class Gain(NamedTuple):
    threshold: float
    rows: int
    share: float
    precision: float
    recall: float
    lift: float


class Curves:
    """With two classes, the figures are about the rarer one. With more, about each row's predicted class."""

    def __init__(self, classes: np.ndarray, outcomes: Outcomes) -> None:
        self._names = [plain(label) for label in classes.tolist()]
        self._truth, self._predicted, self._probabilities = outcomes
        sizes = np.bincount(self._truth, minlength=len(classes))
        self._largest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
        self.focus = int(sizes[1] <= sizes[0]) if len(classes) == 2 else None
        claimed = self._predicted if self.focus is None else np.full(len(self._truth), self.focus)
        self._scores, self._hits = (
            self._probabilities[np.arange(len(claimed)), claimed],
            self._truth == claimed,
        )

    def confusion(self) -> Confusion:
        names = [self._names[code] for code in self._largest]
        names += ["(other classes)"] * (len(names) < len(self._names))
        places = np.full(len(self._names), len(names) - 1)
        places[self._largest] = np.arange(len(self._largest))
        cells = places[self._truth] * len(names) + places[self._predicted]
        counts = np.bincount(cells, minlength=len(names) ** 2).reshape(len(names), -1)
        return Confusion(names, counts.tolist(), len(self._largest))

    def roc(self) -> Chart | None:
        found = []
        for code in self._largest.tolist() if self.focus is None else [self.focus]:
            is_own = self._truth == code
            if is_own.any() and not is_own.all():
                found.append((*_roc(self._probabilities[:, code], is_own), self._names[code]))
        series = [
            Series(f"{name} (AUC {area:.3f})" if rank < _NAMED_CURVES else None, line)
            for rank, (area, line, name) in enumerate(sorted(found))
        ]
        title = "ROC" + ", each class against the rest" * (self.focus is None)
        return Chart(title, series, "False alarms", "Found", has_diagonal=True) if series else None

    def calibration(self) -> Chart:
        bins = np.minimum(self._scores * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
        rows, said, happened = (np.bincount(bins, weights) for weights in (None, self._scores, self._hits))
        shown = rows >= FEWEST_ROWS
        line = points(said[shown] / rows[shown], happened[shown] / rows[shown])
        name = "the predicted class" if self.focus is None else self._names[self.focus]
        return Chart(
            "Calibration", [Series(name, line, line)], "Probability given", "Came true", has_diagonal=True
        )

    def gains(self) -> list[Gain]:
        gains: list[Gain] = []
        n_rows, n_hits = len(self._hits), int(self._hits.sum())
        for threshold in _THRESHOLDS if n_hits else ():
            is_taken = self._scores >= np.float32(threshold)
            rows, hits = int(is_taken.sum()), int(self._hits[is_taken].sum())
            if rows > (gains[-1].rows if gains else 0):
                lift = hits / rows / (n_hits / n_rows)
                gains.append(Gain(threshold, rows, rows / n_rows, hits / rows, hits / n_hits, lift))
        return gains


def _roc(scores: np.ndarray, is_own: np.ndarray) -> tuple[float, list[tuple[float, float]]]:
    """The area under the whole curve, and points evenly spaced along it."""
    cuts = np.unique(scores)[::-1]
    alarms, found = (
        np.append(0, 1 - np.sort(side).searchsorted(cuts) / len(side))
        for side in (scores[~is_own], scores[is_own])
    )
    after = (alarms + found).searchsorted(np.linspace(0, 2, _ROC_POINTS))
    shown = np.unique(np.append(after, after - 1).clip(0, len(cuts)))
    return float(np.trapezoid(found, alarms)), points(alarms[shown], found[shown])
