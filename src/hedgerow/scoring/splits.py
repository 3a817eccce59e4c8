"""Folds that match how a model will be used: on later rows, or on new groups."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from hedgerow.errors import HedgerowError
from hedgerow.scoring.folds import deal
from hedgerow.table.frames import arrow_column
from hedgerow.table.inputs import Table, as_array
from hedgerow.table.kinds import Kind, as_text, kind_of_type, ordered_values, to_numpy
from hedgerow.table.names import positions_of

N_FOLDS = 5
_TIME_CUTS = 0.55, 0.7, 0.85
"""The shares of the rows after which a period to score begins."""


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray

    def at_most(self, n_train: int, n_test: int, rng: np.random.Generator) -> Fold:
        return Fold(some_of(self.train, n_train, rng), some_of(self.test, n_test, rng))


def some_of(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def dealt_folds(
    codes: np.ndarray, groups: np.ndarray, rng: np.random.Generator, n_folds: int = N_FOLDS
) -> list[Fold]:
    """Stratified folds that keep each group on one side; none if there is only one group."""
    dealt = deal(codes, groups, n_folds, rng)
    return whole(
        Fold(np.flatnonzero(dealt != fold), np.flatnonzero(dealt == fold)) for fold in range(n_folds)
    )


def forward_folds(times: np.ndarray, groups: np.ndarray | None = None) -> list[Fold]:
    """Up to three late periods, latest first, each with all earlier rows to fit on.

    Rows of one moment stay together, and rows of unknown time are on neither side. With `groups`, a period
    keeps only the groups that are new in it.
    """
    moments, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(moments) < 2:
        return []
    shares_before = np.cumsum(counts)[:-1] / counts.sum()
    starts = np.unique([moments[1 + np.abs(shares_before - cut).argmin()] for cut in _TIME_CUTS])
    folds, is_left = [], np.ones(len(times), np.bool_)
    for start in starts[::-1]:
        train, test = np.flatnonzero(times < start), np.flatnonzero(is_left & (times >= start))
        is_left[test] = False
        folds.append(Fold(train, test if groups is None else test[~np.isin(groups[test], groups[train])]))
    return whole(folds)


def whole(folds: Iterable[Fold]) -> list[Fold]:
    """Those with rows on both sides."""
    return [fold for fold in folds if len(fold.train) and len(fold.test)]


def time_position(table: Table, column: str | int) -> int:
    return positions_of(column, table.names, table.n_columns, "time")[0]


def times_in(table: Table, column: str | int) -> np.ndarray:
    """A column of numbers or dates as floats, with NaN for gaps."""
    cells = table.column(time_position(table, column))
    if kind_of_type(cells.type) in (Kind.CATEGORY, Kind.EMPTY):
        raise HedgerowError(
            f"Column {column!r} holds no numbers or dates, so it cannot put the rows in order of time. "
            "Convert it, or name another."
        )
    return ordered_values(cells).astype(np.float64)


def group_numbers(groups: Any, n_rows: int) -> np.ndarray:
    """A number for each row's group, from labels of any type. A row without one is a group of its own."""
    cells = groups if hasattr(groups, "null_count") or hasattr(groups, "iloc") else as_array(groups)
    if getattr(cells, "ndim", 1) != 1 or len(cells) != n_rows:
        raise HedgerowError(f"groups must have one entry for each of the {n_rows:,} rows.")
    texts = as_text(arrow_column(cells, "groups"))
    numbers = to_numpy(pc.index_in(texts, value_set=texts.unique(), skip_nulls=True).fill_null(-1))
    return np.where(numbers < 0, n_rows + np.arange(n_rows), numbers)
