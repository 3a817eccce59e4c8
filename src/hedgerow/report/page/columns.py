"""Which columns a model does without, and which go missing together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.methods.base import TableClassifier
from hedgerow.methods.granules.gaps import Gaps, columns_with_gaps
from hedgerow.methods.granules.statistics import RowCounts
from hedgerow.methods.makeup import blend_of
from hedgerow.methods.wide.classifier import WideForestClassifier
from hedgerow.report.mixture import used_columns
from hedgerow.table.kinds import Kind
from hedgerow.table.schema import Schema
from hedgerow.table.values import Values

_MOST_NAMES, _MOST_PATTERNS = 12, 10


class Names(NamedTuple):
    first: list[str]
    total: int

    @classmethod
    def of(cls, names: Sequence[str]) -> Names:
        return cls(list(names[:_MOST_NAMES]), len(names))

    @classmethod
    def at(cls, schema: Schema, columns: np.ndarray) -> Names:
        return cls([schema.name_of(column) for column in columns[:_MOST_NAMES].tolist()], len(columns))


class Pattern(NamedTuple):
    missing: Names
    share: float


def left_out(model: TableClassifier, values: Values, dropped: Sequence[str]) -> list[tuple[str, Names]]:
    """Each reason for which there are columns, with those."""
    schema, found = model.schema_, [("You left it out", Names.of(dropped))]
    is_left = np.ones(schema.n_columns, np.bool_)
    is_left[used_columns(model)] = False
    is_selective = all(isinstance(part.estimator, WideForestClassifier) for part in blend_of(model).parts)
    for reason, applies in {
        "An identifier: its values hardly repeat": schema.kinds == Kind.IDENTIFIER,
        "Empty in training": schema.kinds == Kind.EMPTY,
        "The same in every row looked at": _is_constant(values),
        "Not selected, or never split on" if is_selective else "Never split on": is_left.copy(),
    }.items():
        found.append((reason, Names.at(schema, np.flatnonzero(is_left & applies))))
        is_left &= ~applies
    return [(reason, names) for reason, names in found if names.total]


def _is_constant(values: Values) -> np.ndarray:
    if values.matrix is None:
        return np.bincount(values.sparse.indices, minlength=values.sparse.shape[1]) == 0
    return np.all(values.matrix == values.matrix[0], axis=0) | np.isnan(values.matrix).all(axis=0)


def missing_patterns(schema: Schema, values: Values) -> tuple[list[Pattern], int]:
    """The commonest patterns, and how many there are. None if no row has a gap."""
    columns = columns_with_gaps(values, np.flatnonzero(~np.isin(schema.kinds, (Kind.EMPTY, Kind.IDENTIFIER))))
    if not len(columns):
        return [], 0
    gaps = Gaps.of(values, columns)
    found = RowCounts.of(gaps.bits)
    return [
        Pattern(Names.at(schema, gaps.columns_of(found.rows[place])), found.counts[place] / values.n_rows)
        for place in np.argsort(-found.counts, kind="stable")[:_MOST_PATTERNS]
    ], len(found.counts)
