"""Noticing a broken feed: columns that are missing far more, or far less, often than in training.

A level that the model does not know is a gap to it, so missing and unseen values are counted together.
"""

from collections import Counter
from dataclasses import dataclass, field
from math import log
from typing import NamedTuple

import numpy as np

from hedgerow.runtime.state import State, require
from hedgerow.runtime.threads import spans
from hedgerow.table.binned import BinnedTable
from hedgerow.table.schema import Schema
from hedgerow.table.values import Values

_BLOCK_CELLS = 1 << 21
_LEAST_CHANGE = 0.1
_LEAST_ODDS_RATIO = 3
_LEAST_ROWS_CHANGED = 5
_FALSE_ALARMS = 1e-4
"""The chance that any column of a sound table is named."""
_MOST_NAMED = 5


@dataclass(frozen=True)
class GapTally:
    """Rows seen, and how many of them lacked each column. Tallies of parts of a table add with `+`."""

    n_rows: int = 0
    gaps: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, schema: Schema, values: Values) -> GapTally:
        if values.sparse is not None:
            is_gap = np.isnan(values.sparse.data)
            columns = values.sparse.tocoo().col[is_gap].tolist() if is_gap.any() else []
            return cls(values.n_rows, Counter(columns))
        features = schema.features
        counts = np.zeros(len(features), np.int64)
        for rows in spans(values.n_rows, 1 + _BLOCK_CELLS // (1 + len(features))):
            counts += np.isnan(values.block(rows, features)).sum(axis=0)
        return cls._of_counts(values.n_rows, features, counts)

    @classmethod
    def of_codes(cls, table: BinnedTable) -> GapTally:
        """The same from a binned dense table, without reading its values again."""
        features, n_numeric = np.flatnonzero(table.may_lack), table.bins.n_numeric
        present = [
            np.count_nonzero(table.by_feature[at] if at < n_numeric else table.levels[at - n_numeric])
            for at in features
        ]
        return cls._of_counts(table.n_rows, table.bins.columns[features], table.n_rows - np.array(present))

    @classmethod
    def _of_counts(cls, n_rows: int, columns: np.ndarray, counts: np.ndarray) -> GapTally:
        found = counts.nonzero()[0]
        return cls(n_rows, Counter(dict(zip(columns[found].tolist(), counts[found].tolist(), strict=True))))

    def __add__(self, other: GapTally) -> GapTally:
        return GapTally(self.n_rows + other.n_rows, self.gaps + other.gaps)

    def share(self, column: int) -> float:
        return self.gaps[column] / max(self.n_rows, 1)

    def to_state(self) -> State:
        """Plain JSON."""
        return {"n_rows": self.n_rows, "gaps": [list(pair) for pair in sorted(self.gaps.items())]}

    @classmethod
    def from_state(cls, state: State, n_columns: int) -> GapTally:
        n_rows, gaps = state["n_rows"], Counter(dict(state["gaps"]))
        require(
            all(type(number) is int for number in [n_rows, *gaps, *gaps.values()]), "a tally is not whole"
        )
        require(0 <= n_rows < 1 << 62, "a tally's rows are out of range")
        require(
            all(0 <= column < n_columns and 0 <= count <= n_rows for column, count in gaps.items()),
            "a tally is out of range",
        )
        return cls(n_rows, gaps)


class Departure(NamedTuple):
    column: str
    trained_share: float
    share: float
    is_category: bool

    def __str__(self) -> str:
        state = "missing or unseen" if self.is_category else "missing"
        return (
            f"{self.column!r} is {state} in {self.share:.0%} of rows ({self.trained_share:.0%} in training)"
        )


def departures(schema: Schema, trained: GapTally, seen: GapTally) -> list[Departure]:
    """The columns whose share of gaps has changed by much, and by more than chance; largest change first."""
    if not trained.n_rows or not seen.n_rows:
        return []
    least_surprise = log(schema.n_columns / _FALSE_ALARMS)
    found = []
    for column in sorted((trained.gaps.keys() | seen.gaps.keys()) - schema.optional):
        before, now = trained.share(column), seen.share(column)
        low, high = sorted((before, now))
        is_large = high - low >= max(_LEAST_CHANGE, _LEAST_ROWS_CHANGED / seen.n_rows)
        is_sharp = high * (1 - low) >= _LEAST_ODDS_RATIO * low * (1 - high)
        if is_large and is_sharp and _surprise(trained, seen, column) > least_surprise:
            found.append(Departure(schema.name_of(column), before, now, column in schema.level_sets))
    return sorted(found, key=lambda departure: -abs(departure.share - departure.trained_share))


def _surprise(first: GapTally, second: GapTally, column: int) -> float:
    """The log of the likelihood ratio between a share of gaps for each tally and one share for both."""

    def log_likelihood(n_gaps: int, n_rows: int) -> float:
        return sum(count * log(count / n_rows) for count in (n_gaps, n_rows - n_gaps) if count)

    apart = sum(log_likelihood(tally.gaps[column], tally.n_rows) for tally in (first, second))
    return apart - log_likelihood(first.gaps[column] + second.gaps[column], first.n_rows + second.n_rows)


def drift_warning(found: list[Departure]) -> str:
    """One line for a user about some departures."""
    more = f"; and {len(found) - _MOST_NAMED:,} more columns" if len(found) > _MOST_NAMED else ""
    return (
        f"These rows are unlike those of training: {'; '.join(map(str, found[:_MOST_NAMED]))}{more}. "
        "Check where they come from, or fit the model again."
    )
