"""Permutation importance: how much worse a model does on unseen rows when one column is shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hedgerow.engine.swaps import MAX_ROWS, vote_shifts
from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableClassifier, seed_of
from hedgerow.methods.granules.classifier import GranuleClassifier
from hedgerow.methods.makeup import blend_of
from hedgerow.report.codes import code_shifts
from hedgerow.report.mixture import Term, edited, in_memory, terms_of, used_columns
from hedgerow.runtime.blas import one_blas_thread
from hedgerow.runtime.threads import iterate_in_threads, spans, thread_count
from hedgerow.table.inputs import ALL_ROWS
from hedgerow.table.labels import codes_of_rows
from hedgerow.table.names import positions_of
from hedgerow.table.schema import Schema
from hedgerow.table.values import Values

_SHIFTS_PER_BLOCK = 1 << 18
_CELLS_PER_BLOCK = 1 << 22
_TIE = 1e-13
"""Votes that would be equal, had they been summed afresh, differ by less."""


class Importance(NamedTuple):
    """What shuffling one column costs. The errors are standard errors over the rows."""

    column: str
    brier_rise: float
    """In the mean over rows of half the squared distance of the probabilities from the truth."""
    brier_error: float
    accuracy_drop: float
    accuracy_error: float


@dataclass(frozen=True)
class Losses:
    """The mean loss that one column's shuffling adds to a row, summed over rows. Those of folds add up."""

    n_rows: int
    sums: np.ndarray
    """Of the Brier score and of the errors."""
    squares: np.ndarray

    def __add__(self, other: Losses) -> Losses:
        return Losses(self.n_rows + other.n_rows, self.sums + other.sums, self.squares + other.squares)

    def importance(self, name: str) -> Importance:
        means = self.sums / self.n_rows
        errors = np.sqrt(np.maximum(self.squares / self.n_rows - means**2, 0) / max(self.n_rows - 1, 1))
        return Importance(name, float(means[0]), float(errors[0]), float(means[1]), float(errors[1]))


def permutation_importance(
    model: TableClassifier,
    X: Any,
    y: Any,
    *,
    n_repeats: int = 5,
    columns: Sequence[str | int] | None = None,
    random_state: Any = 0,
) -> list[Importance]:
    """The importance of `columns`, greatest first, on rows that `model` was not fitted on.

    By default the columns are all that the model uses; any other has no effect.

    >>> from hedgerow import ForestClassifier
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> forest = ForestClassifier(20, random_state=0).fit(X[:300], X[:300, 1] > 0)
    >>> permutation_importance(forest, X[300:], X[300:, 1] > 0)[0].column
    'x1'
    """
    asked, schema = used_columns(model), model.schema_
    if n_repeats < 1:
        raise HedgerowError(f"n_repeats is {n_repeats}. Shuffle at least once.")
    if columns is not None:
        asked = np.unique(
            np.array(positions_of(columns, schema.names, schema.n_columns, "columns"), np.int64)
        )
    values, truth = labelled(model, X, y)
    rng = np.random.default_rng(seed_of(random_state))
    lenders = np.array([rng.permutation(values.n_rows) for _ in range(n_repeats)])
    return ranked(shuffle_losses(model, values, truth, asked, lenders), schema)


def labelled(model: TableClassifier, X: Any, y: Any) -> tuple[Values, np.ndarray]:
    values = model.schema_.values(X)
    return values, codes_of_rows(model.classes_, y, values.n_rows)


def ranked(losses: dict[int, Losses], schema: Schema) -> list[Importance]:
    found = [own.importance(schema.name_of(column)) for column, own in losses.items()]
    return sorted(found, key=lambda importance: -importance.brier_rise)


def shuffle_losses(
    model: TableClassifier, values: Values, truth: np.ndarray, columns: np.ndarray, lenders: np.ndarray
) -> dict[int, Losses]:
    """Each row of `lenders` is one shuffle: for every row, the row that it borrows each column from."""
    if not len(columns):
        return {}
    blend, n_threads = blend_of(model), thread_count(model.n_jobs)
    values = in_memory(values, model.n_features_in_)

    def measure(rows: slice) -> np.ndarray:
        own = values.take(rows)
        votes = blend.votes(own)[:, None]
        added = -len(lenders) * _losses(model, votes, truth[rows])
        for order in lenders:
            lent = values.take(order[rows])
            shifts = sum(part.weight * _shifts(part.estimator, own, lent, columns) for part in blend.parts)
            added = added + _losses(model, votes + shifts, truth[rows])
        added[np.abs(added) < _TIE] = 0
        added /= len(lenders)
        return np.array([added.sum(axis=1), np.square(added).sum(axis=1)])

    height = np.clip(_SHIFTS_PER_BLOCK // (len(columns) * len(model.classes_)), 16, MAX_ROWS)
    blocks = spans(values.n_rows, min(int(height), max(-(-values.n_rows // n_threads), 64)))
    with one_blas_thread():
        sums, squares = np.asarray(sum(iterate_in_threads(measure, blocks, n_threads, "Shuffling")))
    return {
        column: Losses(values.n_rows, sums[:, place], squares[:, place])
        for place, column in enumerate(columns.tolist())
    }


def _losses(model: TableClassifier, votes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The Brier scores and the errors, as (2, rows, columns), of votes of shape (rows, columns, classes)."""
    blend, n_classes = blend_of(model), votes.shape[2]
    probabilities = blend.calibrated(votes.reshape(-1, n_classes)).reshape(votes.shape)
    of_truth = probabilities[np.arange(len(truth)), :, truth]
    brier = (np.einsum("rck,rck->rc", probabilities, probabilities) + 1) / 2 - of_truth
    chosen = (probabilities * blend.decision_weights - _TIE * np.arange(n_classes)).argmax(axis=2)
    return np.array([brier, chosen != truth[:, None]])


def _shifts(model: TableClassifier, own: Values, lent: Values, columns: np.ndarray) -> np.ndarray:
    """The change in the votes of a model that is not a blend, were each cell of `own` that of `lent`."""
    shifts = np.zeros((own.n_rows, len(columns), len(model.classes_)))
    is_granular = isinstance(model, GranuleClassifier)
    is_linear = not isinstance(model, GranuleClassifier) or (model.member, model.voting) == ("forest", "soft")
    for term in terms_of(model, own) if is_linear else ():
        if isinstance(term, Term):
            pair = own.take_ascending(term.rows), lent.take_ascending(term.rows)
            if term.encoder is None:
                found = vote_shifts(term.forest, *pair, columns)
            else:
                found = code_shifts(term.forest, term.encoder, *pair, columns)
            found *= term.weights[:, None, None]
            shifts[term.rows if len(term.rows) < own.n_rows else ALL_ROWS] += found
    if is_granular:
        # A cell that gains or loses a gap changes which members vote, so its row is predicted afresh.
        old, new = own.block(ALL_ROWS, columns), lent.block(ALL_ROWS, columns)
        is_afresh = np.isnan(old) != np.isnan(new)
        if not is_linear:
            is_afresh |= (old < new) | (old > new)
        rows, places = np.nonzero(is_afresh)
        width, votes = 1 if own.sparse is not None else model.n_features_in_, model.predict_proba(own)
        for part in spans(len(rows), max(_CELLS_PER_BLOCK // (width + 256), 1)):
            cells = rows[part], places[part]
            changed = edited(own, rows[part], columns[places[part]], new[cells])
            shifts[cells] = model.predict_proba(changed) - votes[rows[part]]
    return shifts
