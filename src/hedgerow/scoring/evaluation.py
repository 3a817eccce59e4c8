"""A fitted model's scores on labelled rows, whole and by segment."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.scoring.drift import GapTally
from hedgerow.scoring.metrics import Scores, score
from hedgerow.table.kinds import as_text, to_numpy
from hedgerow.table.labels import codes_among
from hedgerow.table.limits import refuse_over

MAX_SEGMENTS = 10_000

Outcomes = tuple[np.ndarray, np.ndarray, np.ndarray]
"""True codes, predicted codes and probabilities."""


class Segment(NamedTuple):
    value: str | None
    """None for the rows that have none."""
    scores: Scores


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    n_unlabelled: int
    gaps: GapTally
    segments: list[Segment]
    """In the order of their values."""
    outcomes: Outcomes


def evaluate_batches(model: Any, batches: Iterable[Any]) -> Evaluation:
    """Scores on a source's labelled batches, and on each value of the column `by` that they may carry."""
    parts, segments, gaps, n_unlabelled = [], _Segments(), GapTally(), 0
    for batch in batches:
        n_unlabelled += batch.n_unlabelled
        if len(batch.y):
            values = model.schema_.values(batch.X)
            parts.append(outcomes_of(model, values, codes_among(model.classes_, batch.y), model.classes_))
            gaps += GapTally.of(model.schema_, values)
            if batch.by is not None:
                segments.add(batch.by)
    if not parts:
        raise HedgerowError("No row has a label, so there is nothing to score. Use `hedgerow predict`.")
    outcomes = _joined(parts)
    by_segment = [
        Segment(value, score(model.classes_, *(array[rows] for array in outcomes)))
        for value, rows in segments.rows()
    ]
    return Evaluation(score(model.classes_, *outcomes), n_unlabelled, gaps, by_segment, outcomes)


def outcomes_of(model: Any, X: Any, truth: np.ndarray, classes: np.ndarray) -> Outcomes:
    known = model.predict_proba(X)
    probabilities = np.zeros((len(truth), len(classes)), np.float32)
    probabilities[:, codes_among(classes, model.classes_)] = known  # a copy may have missed a rare class
    return truth, codes_among(classes, model.labels_of(known)), probabilities


def score_parts(classes: np.ndarray, parts: list[Outcomes]) -> Scores:
    return score(classes, *_joined(parts))


def _joined(parts: list[Outcomes]) -> Outcomes:
    truth, predicted, probabilities = map(np.concatenate, zip(*parts, strict=True))
    return truth, predicted, probabilities


class _Segments:
    """Numbers the values of a column as its batches come."""

    def __init__(self) -> None:
        self._numbers: dict[str | None, int] = {}
        self._parts: list[np.ndarray] = []

    def add(self, cells: pa.Array) -> None:
        found = as_text(cells).dictionary_encode("encode")
        values = [(text or "").strip() or None for text in found.dictionary.to_pylist()]
        numbers = [self._numbers.setdefault(value, len(self._numbers)) for value in values]
        refuse_over(
            MAX_SEGMENTS, len(self._numbers), "The column of segments", "values", "Name one with fewer."
        )
        self._parts.append(np.array(numbers, np.uint16)[to_numpy(found.indices)])

    def rows(self) -> list[tuple[str | None, np.ndarray]]:
        if not self._parts:
            return []
        numbers = np.concatenate(self._parts)
        rows = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
        return sorted(zip(self._numbers, rows, strict=True), key=lambda pair: _natural_order(pair[0]))


def _natural_order(value: str | None) -> tuple[int, float, str]:
    """Numbers by size, then text, then the gap."""
    if value is None:
        return 2, 0, ""
    is_number = value.removeprefix("-").replace(".", "", 1).isdecimal()
    return (0, float(value), value) if is_number else (1, 0, value)
