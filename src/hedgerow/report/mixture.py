"""Any model made of trees as a weighted sum of forests, whose weights may differ from row to row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hedgerow.engine.forest import Forest
from hedgerow.methods.base import TableClassifier
from hedgerow.methods.granules.classifier import GranuleClassifier
from hedgerow.methods.granules.ensemble import Ensemble, answering, route
from hedgerow.methods.granules.gaps import Gaps, columns_with_gaps
from hedgerow.methods.makeup import blend_of, forests_of
from hedgerow.methods.wide.encoder import Encoder
from hedgerow.table.inputs import ALL_ROWS, MatrixTable, Rows, SparseTable
from hedgerow.table.values import MatrixValues, SparseValues, Values


class Term(NamedTuple):
    forest: Forest
    encoder: Encoder | None
    """If the trees test codes, what makes them."""
    rows: np.ndarray
    """The rows that it votes on, ascending."""
    weights: np.ndarray
    is_hard: bool = False
    """Whether its whole vote goes to its best class."""


class Fixed(NamedTuple):
    """The answer for rows that no forest is asked about."""

    rows: np.ndarray
    votes: np.ndarray


def terms_of(model: TableClassifier, values: Values, weight: float = 1.0) -> Iterator[Term | Fixed]:
    """What adds up to `weight` times the votes of a model that is not a blend."""
    if isinstance(model, GranuleClassifier):
        yield from _granule_terms(model, values, weight)
        return
    forests, rows = forests_of(model), np.arange(values.n_rows)
    n_trees = sum(forest.n_trees for forest, _ in forests)
    for forest, encoder in forests:
        yield Term(forest, encoder, rows, np.full(len(rows), weight * forest.n_trees / n_trees))


def _granule_terms(model: GranuleClassifier, values: Values, weight: float) -> Iterator[Term | Fixed]:
    gaps = Gaps.of(values, columns_with_gaps(values, model.columns_in_use_))
    chosen, is_empty = route(model.ensembles_, gaps), gaps.hold_all(model.columns_in_use_)
    yield Fixed(np.flatnonzero(is_empty), weight * model.empty_row_proba_)
    for index in np.unique(chosen[~is_empty]).tolist():
        rows = np.flatnonzero((chosen == index) & ~is_empty)
        for term in _ensemble_terms(answering(model.ensembles_, index), gaps.take(rows), model.voting):
            if len(term.rows):
                yield term._replace(rows=rows[term.rows], weights=weight * term.weights)


def _ensemble_terms(ensemble: Ensemble, gaps: Gaps, voting: str) -> Iterator[Term]:
    covered = [gaps.lie_within(gaps.bits_of(member.missing)) for member in ensemble.members]
    totals = np.zeros(len(gaps.bits))
    for member, covers in zip(ensemble.members, covered, strict=True):
        totals += member.weight * covers
    of_fallback = np.where(totals > 0, ensemble.fallback_weight, 1.0)
    totals += of_fallback
    for member, covers in zip(ensemble.members, covered, strict=True):
        assert isinstance(member.learner, Forest)
        yield Term(
            member.learner, None, np.flatnonzero(covers), member.weight / totals[covers], voting == "hard"
        )
    rows = np.flatnonzero(of_fallback)
    yield Term(ensemble.fallback, None, rows, of_fallback[rows] / totals[rows])


def used_columns(model: TableClassifier) -> np.ndarray:
    """The columns that can change an answer, ascending."""
    found = []
    for part in blend_of(model).parts:
        if isinstance(part.estimator, GranuleClassifier):
            found.append(part.estimator.columns_in_use_)
        else:
            found += [
                forest.bins.columns if encoder is None else encoder.inputs.columns
                for forest, encoder in forests_of(part.estimator)
            ]
    return np.unique(np.concatenate(found))


def in_memory(values: Values, n_columns: int, rows: Rows | None = None) -> Values:
    """The rows, converted once, as a matrix from which rows are quick to take."""
    if values.sparse is not None:
        return SparseValues(SparseTable((values if rows is None else values.take(rows)).sparse.tocsr()))
    values = values if rows is None else values.take(rows)
    if values.float_rows is not None:
        return values
    return as_values(np.ascontiguousarray(values.block(ALL_ROWS, np.arange(n_columns))))


def as_values(matrix: Any) -> Values:
    return (
        MatrixValues(MatrixTable(matrix))
        if isinstance(matrix, np.ndarray)
        else SparseValues(SparseTable(matrix))
    )


def edited(values: Values, rows: np.ndarray, columns: np.ndarray, cells: np.ndarray) -> Values:
    """A copy of each of `rows` of `in_memory` values, with the cell in its one of `columns` replaced."""
    copies = np.arange(len(rows))
    if values.matrix is not None:
        matrix = values.matrix[rows].astype(np.result_type(values.matrix, cells), copy=False)
        matrix[copies, columns] = cells
        return as_values(matrix)
    old = values.sparse[rows].tocoo()
    is_kept = old.col != columns[old.row]
    places = np.append(old.row[is_kept], copies), np.append(old.col[is_kept], columns)
    return as_values(type(values.sparse)((np.append(old.data[is_kept], cells), places), old.shape))
