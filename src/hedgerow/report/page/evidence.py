"""What models showed on rows that they had not seen: their answers, and what each column was worth."""

from typing import Any

import numpy as np

from hedgerow.methods.base import TableClassifier
from hedgerow.methods.granules.classifier import GranuleClassifier
from hedgerow.methods.makeup import blend_of, other_than_trees
from hedgerow.report.explainer import Explainer
from hedgerow.report.importance import Losses, shuffle_losses
from hedgerow.report.mixture import in_memory, used_columns
from hedgerow.scoring.evaluation import Outcomes, outcomes_of
from hedgerow.table.labels import codes_among
from hedgerow.table.values import Values

MOST_COLUMNS = 200
_MOST_ROWS, _FEWEST_ROWS, _SCREENED_ROWS = 5_000, 100, 200
_N_SHUFFLES = 3
_MOST_CELLS = 10_000_000
_MOST_SHIFTS, _MOST_PREDICTIONS = 4_000_000, 50_000
"""For one shuffle: of classes' votes by detours, and of rows predicted afresh."""


class Evidence:
    """Gathered from one model, or from a copy for each fold."""

    def __init__(self, classes: np.ndarray, seed: int) -> None:
        self._classes, self._rng = classes, np.random.default_rng(seed)
        self._losses: dict[int, Losses] = {}
        self.outcomes: list[Outcomes] = []
        self.n_shuffled = 0
        self.is_screened = False
        """Whether a model used so many columns that only those that moved its scores most were shuffled."""

    def add(self, model: TableClassifier, X: Any, y: np.ndarray) -> None:
        values = model.schema_.values(X)
        self.outcomes.append(outcomes_of(model, values, codes_among(self._classes, y), self._classes))
        self.shuffle(model, values, y)

    def shuffle(self, model: TableClassifier, values: Values, y: np.ndarray) -> None:
        rows = self._rng.permutation(np.flatnonzero(np.isin(y, model.classes_)))  # a copy may lack a class
        if not len(rows):
            return
        width = model.n_features_in_ if values.sparse is None else 1
        rows = np.sort(rows[: np.clip(_MOST_CELLS // width, _FEWEST_ROWS, _MOST_ROWS)])
        values, truth = in_memory(values, model.n_features_in_, rows), codes_among(model.classes_, y[rows])
        columns = self._columns(model, values)
        rows = np.sort(self._rng.permutation(len(rows))[: _affordable_rows(model, values, columns)])
        lenders = np.array([self._rng.permutation(len(rows)) for _ in range(_N_SHUFFLES)])
        for column, own in shuffle_losses(model, values.take(rows), truth[rows], columns, lenders).items():
            self._losses[column] = self._losses[column] + own if column in self._losses else own
        self.n_shuffled += len(rows)

    @property
    def losses(self) -> dict[int, Losses]:
        """A column costs nothing in the folds whose model did without it."""
        return {
            column: Losses(self.n_shuffled, own.sums, own.squares) for column, own in self._losses.items()
        }

    def _columns(self, model: TableClassifier, values: Values) -> np.ndarray:
        """The labels play no part in this choice, so it does not flatter the columns chosen."""
        used = used_columns(model)
        if len(used) <= MOST_COLUMNS or other_than_trees(model):
            return used
        self.is_screened = True
        some = values.take(np.sort(self._rng.permutation(values.n_rows)[:_SCREENED_ROWS]))
        sizes = sum(np.abs(found.values).sum(axis=0) for _, _, found in Explainer(model).in_batches(some))
        return np.sort(used[np.argsort(-np.asarray(sizes))[:MOST_COLUMNS]])


def _affordable_rows(model: TableClassifier, values: Values, columns: np.ndarray) -> int:
    n_rows, afresh = _MOST_SHIFTS // (1 + len(columns) * len(model.classes_)), 0.0
    for _, part, _ in blend_of(model).parts:
        if isinstance(part, GranuleClassifier) and (part.member, part.voting) != ("forest", "soft"):
            afresh += len(columns)
        elif isinstance(part, GranuleClassifier):
            lacking = np.isnan(values.block(slice(None), columns)).mean(axis=0)
            afresh += float(2 * lacking @ (1 - lacking))
        elif any(member.encoder for member in getattr(part, "members_", ())):
            afresh += len(columns)
    return max(min(n_rows, int(_MOST_PREDICTIONS / (1 + afresh))), _FEWEST_ROWS)
