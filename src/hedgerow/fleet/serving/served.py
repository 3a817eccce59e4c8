"""A model in service: its answers, and the watch that is kept on the rows that it is given."""

import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hedgerow.fleet.serving.bodies import plain_cells
from hedgerow.fleet.serving.cells import Reader
from hedgerow.fleet.web import log
from hedgerow.methods.base import TableClassifier
from hedgerow.scoring.drift import Departure, GapTally, drift_warning
from hedgerow.table.inputs import ArrowTable, MatrixTable
from hedgerow.table.values import MatrixValues, Values

_WINDOW_ROWS = 500
"""Drift is judged on the last full window of rows and the one that is filling."""
_ROWS_BETWEEN_CHECKS = 20
_WARM_UP_ROWS = (1, 300)
_MOST_WARM_UP_CELLS = 1 << 22


@dataclass
class Traffic:
    """What has been asked of a model."""

    requests: int = 0
    refused: int = 0
    labels: Counter[Any] = field(default_factory=Counter)
    gaps: GapTally = field(default_factory=GapTally)


class Served:
    """Any thread may use it."""

    def __init__(self, model: TableClassifier, version: str) -> None:
        self.model, self.version, self.reader = model, version, Reader(model.schema_)
        self.classes = plain_cells(model.classes_)
        self.departures: list[Departure] = []
        self._lock, self._traffic = threading.Lock(), Traffic()
        self._earlier, self._recent, self._n_unchecked = GapTally(), GapTally(), 0
        self._warm_up()

    def answer(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Labels and probabilities."""
        probabilities = self.model.predict_proba(values)
        labels = self.model.labels_of(probabilities)
        gaps = self._gaps_in(values)
        with self._lock:
            self._traffic.requests += 1
            self._traffic.labels.update(plain_cells(labels))
            self._traffic.gaps = _with_more(self._traffic.gaps, gaps)
            self._watch(gaps)
        return labels, probabilities

    def count_refusal(self) -> None:
        with self._lock:
            self._traffic.refused += 1

    def take_traffic(self, fewest_rows: int) -> Traffic:
        """The traffic since the last call. Labels and gaps stay behind until they cover `fewest_rows`."""
        with self._lock:
            traffic, self._traffic = self._traffic, Traffic()
            if traffic.gaps.n_rows >= fewest_rows:
                return traffic
            self._traffic = Traffic(labels=traffic.labels, gaps=traffic.gaps)
            return Traffic(traffic.requests, traffic.refused)

    @property
    def warning(self) -> str | None:
        departures = self.departures
        return drift_warning(departures) if departures else None

    def _gaps_in(self, values: Values) -> GapTally:
        if values.n_rows > 1 or values.matrix is None:
            return GapTally.of(self.model.schema_, values)
        # Counting block by block would take nearly as long as predicting the row.
        features = self.model.schema_.features
        lacking = features[np.isnan(values.matrix[0].take(features))]
        return GapTally(1, Counter(lacking.tolist()))

    def _watch(self, gaps: GapTally) -> None:
        if self._recent.n_rows >= _WINDOW_ROWS:
            is_stale = gaps.n_rows >= _WINDOW_ROWS or self._recent.n_rows > 2 * _WINDOW_ROWS
            self._earlier, self._recent = GapTally() if is_stale else self._recent, GapTally()
        self._recent = _with_more(self._recent, gaps)
        self._n_unchecked += gaps.n_rows
        if self._n_unchecked >= _ROWS_BETWEEN_CHECKS:
            known = {departure.column for departure in self.departures}
            self.departures, self._n_unchecked = self.model.drift(self._earlier + self._recent), 0
            if any(departure.column not in known for departure in self.departures):
                log.warning("%s", self.warning)

    def _warm_up(self) -> None:
        """Load or compile the kernels now, so that no request waits for them."""
        schema = self.model.schema_
        for n_rows in _WARM_UP_ROWS:
            if n_rows > 1 and n_rows * schema.n_columns > _MOST_WARM_UP_CELLS:
                break
            for dtype in (np.float64, np.float32):
                matrix = np.full((n_rows, schema.n_columns), np.nan, dtype)
                self.model.predict_proba(MatrixValues(MatrixTable(matrix)))
        if schema.names is not None:
            arrays = [self.reader.read(column, [None]) for column in range(schema.n_columns)]
            self.model.predict_proba(ArrowTable(arrays, schema.names))


def _with_more(own: GapTally, more: GapTally) -> GapTally:
    """`own + more`, which takes over `own`'s counter instead of copying it."""
    if more.gaps:
        own.gaps.update(more.gaps)
    return GapTally(own.n_rows + more.n_rows, own.gaps)


class Slot:
    """Where the model in service is found. A request keeps the one that it began with, so a swap is safe."""

    def __init__(self, name: str, served: Served | None = None) -> None:
        self.name = name.encode(errors="replace").decode()  # a file's name need not be UTF-8
        self.served = served
