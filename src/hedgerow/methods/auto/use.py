"""How the model will be used, which decides the rows that candidates are scored on."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.methods.auto.course import Course, course_of, held_out_course, random_course
from hedgerow.methods.base import TrainingSet
from hedgerow.scoring.splits import (
    Fold,
    dealt_folds,
    forward_folds,
    group_numbers,
    time_position,
    times_in,
    whole,
)
from hedgerow.table.inputs import Table
from hedgerow.table.labels import codes_of_rows
from hedgerow.table.values import Values

_MOST_FOLDS = 10


@dataclass(frozen=True)
class Use:
    """By default, on further rows like those of training."""

    rows: str = "unseen rows"
    """What is scored, in words."""
    folds: list[Fold] | None = None
    groups: np.ndarray | None = None
    held_out: tuple[Values, np.ndarray] | None = None
    time_column: int | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        data: TrainingSet,
        cv: Any,
        time: str | int | None,
        groups: Any,
        X_val: Any,
        y_val: Any,
    ) -> Use:
        """`data` is `table` without its rows of zero weight."""
        kept = slice(None) if data.kept is None else data.kept
        numbers = None if groups is None else group_numbers(groups, table.n_rows)[kept]
        if X_val is not None or y_val is not None:
            if cv is not None or time is not None or groups is not None:
                raise HedgerowError("X_val says which rows to score on. Leave out cv, time and groups.")
            return cls("validation rows", held_out=_held_out(data, X_val, y_val))
        if time is not None:
            if cv is not None:
                raise HedgerowError("Give time or cv, not both: each says which rows to score on.")
            folds = forward_folds(times_in(table, time)[kept], numbers)
            return cls("later rows", folds, numbers, time_column=time_position(table, time))
        if cv is not None:
            return cls("rows that cv held out", _folds_of(cv, table, data, groups), numbers)
        return cls() if numbers is None else cls("rows of unseen groups", groups=numbers)

    @property
    def is_random(self) -> bool:
        return self.folds is None and self.groups is None and self.held_out is None

    def course(self, data: TrainingSet, is_weighted: bool, seed: int) -> Course | None:
        if self.held_out is not None:
            return held_out_course(data, *self.held_out, seed)
        if self.folds is not None:
            return course_of(data, self.folds, self.groups, seed)
        if self.groups is None:
            return random_course(data, is_weighted, seed)
        folds = dealt_folds(data.labels, self.groups, np.random.default_rng(seed))
        return course_of(data, folds, self.groups, seed)


def _held_out(data: TrainingSet, X_val: Any, y_val: Any) -> tuple[Values, np.ndarray]:
    if X_val is None or y_val is None:
        raise HedgerowError("X_val and y_val go together. Pass both.")
    values = data.schema.values(X_val)
    return values, codes_of_rows(data.classes, y_val, values.n_rows, "_val")


def _folds_of(cv: Any, table: Table, data: TrainingSet, groups: Any) -> list[Fold]:
    """A splitter's first folds, in the numbering of the rows that have weight."""
    from sklearn.model_selection import StratifiedGroupKFold, check_cv

    is_kept = np.ones(table.n_rows, np.bool_) if data.kept is None else data.kept
    labels = np.zeros(table.n_rows, np.int32)
    labels[is_kept] = data.labels
    is_count = isinstance(cv, int | np.integer)
    splitter = (
        StratifiedGroupKFold(cv) if is_count and groups is not None else check_cv(cv, labels, classifier=True)
    )
    splits = splitter.split(table, labels, None if groups is None else np.asarray(groups))
    numbers = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    sides = ((numbers[train], numbers[test]) for train, test in islice(splits, _MOST_FOLDS))
    return whole(Fold(train[train >= 0], test[test >= 0]) for train, test in sides)
