"""An even sample of labelled rows that come in batches, in bounded memory."""

from typing import Any

import numpy as np
import scipy.sparse

from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableClassifier
from hedgerow.report.importance import labelled
from hedgerow.report.mixture import as_values, in_memory
from hedgerow.table.values import Values

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 100_000, 200, 20_000_000


class RowSample:
    """Each row draws a lot, and those with the lowest lots stay."""

    def __init__(self, model: TableClassifier, seed: int, most_rows: int = _MOST_ROWS) -> None:
        self._model, self._rng, self._most_rows = model, np.random.default_rng(seed), most_rows
        self._parts: list[tuple[Any, np.ndarray, np.ndarray]] = []
        self._n_held, self._highest_lot = 0, 1.0
        self.n_seen = 0

    def add(self, X: Any, y: Any) -> None:
        if not len(y):
            return
        values, truth = labelled(self._model, X, y)
        if values.sparse is None:
            self._most_rows = min(
                self._most_rows, max(_MOST_CELLS // self._model.n_features_in_, _FEWEST_ROWS)
            )
        lots = self._rng.random(len(truth))
        rows = self._lowest(lots)
        rows = rows[lots[rows] <= self._highest_lot]
        self.n_seen += len(truth)
        if len(rows):
            own = in_memory(values, self._model.n_features_in_, rows)
            self._parts.append((own.sparse if own.matrix is None else own.matrix, truth[rows], lots[rows]))
            self._n_held += len(rows)
        if self._n_held > 2 * self._most_rows:
            self._thin()

    def rows(self) -> tuple[Values, np.ndarray]:
        """The rows, in the order that they came, and their labels."""
        if not self._parts:
            raise HedgerowError("No row has a label, so there is nothing to measure.")
        self._thin()
        matrix, truth, _ = self._parts[0]
        return as_values(matrix), self._model.classes_[truth]

    def _lowest(self, lots: np.ndarray) -> np.ndarray:
        return np.sort(np.argsort(lots)[: self._most_rows])

    def _thin(self) -> None:
        matrices, truths, all_lots = zip(*self._parts, strict=True)
        is_dense, lots = isinstance(matrices[0], np.ndarray), np.concatenate(all_lots)
        matrix = np.concatenate(matrices) if is_dense else scipy.sparse.vstack(matrices, "csr")
        rows = self._lowest(lots)
        self._parts, self._n_held = [(matrix[rows], np.concatenate(truths)[rows], lots[rows])], len(rows)
        if len(rows) == self._most_rows:
            self._highest_lot = lots[rows].max()
