"""The neighbourhood tolerance entropy of the class given some columns (Zhao and Qin, 2014)."""

from dataclasses import dataclass
from math import ceil, inf, log
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from hedgerow.engine.bagging import WeightTotals
from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TrainingSet, seed_of
from hedgerow.methods.granules.pairs import STEPS_TO_SORT_A_ROW, count_mixed_pairs
from hedgerow.methods.granules.statistics import Moments, RowCounts, row_blocks
from hedgerow.runtime.threads import spans
from hedgerow.table.inputs import ALL_ROWS, Table, as_table
from hedgerow.table.kinds import Column, Kind, as_text, kind_of_type, level_codes, ordered_values
from hedgerow.table.names import positions_of
from hedgerow.table.values import Values

RISK = 1e-6
"""The chance that an estimate misses its error bound."""
_ROUNDING = 1e-12
_STEPS_PER_SAMPLED_PAIR = 400
"""Counting is exact until it would take some ten times as long as estimating."""
_MAX_CELLS = 1 << 26
_PAIRS_AT_ONCE = 1 << 22


class Entropy(NamedTuple):
    value: float
    error: float
    """0 if the value is exact."""


@dataclass(frozen=True)
class Tolerance:
    """Labelled rows, and how far apart two tolerant cells may lie in each column."""

    values: Values
    labels: np.ndarray
    weights: np.ndarray | None
    """Whole numbers, so that counts are exact."""
    reaches: np.ndarray

    def entropy(self, columns: np.ndarray, max_error: float, seed: int) -> Entropy:
        """The share of the ordered pairs of rows that are tolerant on `columns` and differ in class."""
        n_pairs = ceil(log(2 / RISK) / (2 * max_error**2)) if max_error else 0  # Hoeffding's inequality
        max_steps = n_pairs * _STEPS_PER_SAMPLED_PAIR or inf
        max_tuples = min(max_steps / STEPS_TO_SORT_A_ROW, _MAX_CELLS / (1 + len(columns)))
        tuples = self.tuples(columns, max_tuples if max_error else inf)
        if tuples and (count := count_mixed_pairs(tuples, self.reaches[columns], max_steps)) is not None:
            return Entropy(count / int(tuples.counts.sum()) ** 2, 0.0)
        rng = np.random.default_rng(seed)
        batches = spans(n_pairs, _PAIRS_AT_ONCE)
        n_mixed = sum(self.count_in_sample(columns, pairs.stop - pairs.start, rng) for pairs in batches)
        return Entropy(n_mixed / n_pairs, max_error)

    def tuples(self, columns: np.ndarray, max_tuples: float = inf) -> RowCounts | None:
        """The distinct rows of `columns` and label; None if there are too many."""
        parts: list[RowCounts] = []
        for rows in row_blocks(self.values.n_rows, len(columns)):
            cells = np.empty((rows.stop - rows.start, len(columns) + 1))
            cells[:, :-1], cells[:, -1] = self.values.block(rows, columns), self.labels[rows]
            cells += 0.0  # -0.0 becomes 0.0, so that equal values have equal bytes
            parts.append(RowCounts.of(cells, None if self.weights is None else self.weights[rows]))
            if sum(len(part.counts) for part in parts) > max_tuples:
                return None
        return RowCounts.merge(parts)

    def count_in_sample(self, columns: np.ndarray, n_pairs: int, rng: np.random.Generator) -> int:
        """How many of `n_pairs` drawn at random are tolerant and differ in class."""
        chances = None if self.weights is None else self.weights / self.weights.sum()
        pairs = rng.choice(self.values.n_rows, (2, n_pairs), p=chances)
        pairs = pairs.compress(self.labels[pairs[0]] != self.labels[pairs[1]], axis=1)
        for column in columns:
            cells = self.values.block(ALL_ROWS, np.array([column]))[:, 0].astype(np.float64)
            with np.errstate(invalid="ignore", over="ignore"):
                is_apart = np.abs(cells[pairs[0]] - cells[pairs[1]]) > self.reaches[column]
            pairs = pairs.compress(~is_apart, axis=1)
        return pairs.shape[1]


def whole_weights(weights: np.ndarray | None) -> np.ndarray | None:
    return None if weights is None else np.rint(weights * WeightTotals.of(weights, len(weights)).scale)


def reaches_of(radius: float, deviations: np.ndarray) -> np.ndarray:
    """Scaling the radius by a column's deviation does the same as turning the column into z-scores."""
    return (radius + _ROUNDING) * deviations


def tolerance_entropy(
    X: Any,
    y: Any,
    columns: Any,
    radius: float = 0.2,
    *,
    scale: bool = True,
    sample_weight: Any = None,
    max_error: float = 0.001,
    random_state: Any = 0,
) -> float:
    """The share of all ordered pairs of rows that differ in class though `columns` cannot tell them apart.

    `columns` holds names, or positions from 0. A gap matches anything, levels and booleans match if equal,
    and numbers and times match within `radius` standard deviations (without `scale`, within `radius` itself).

    The result is exact unless counting would take more than a second or two. It is then estimated from a
    seeded sample of pairs, and misses by over `max_error` at most once in a million times.
    `max_error=0` always counts.

    >>> tolerance_entropy({"colour": ["red", "red", "blue", None]}, ["a", "b", "b", "a"], ["colour"])
    0.375
    """
    if not (isinstance(radius, Real) and 0 <= radius < inf):
        raise HedgerowError(f"radius is {radius!r}. Pass a number that is finite and not negative.")
    if not (isinstance(max_error, Real) and 0 <= max_error < 1):
        raise HedgerowError(f"max_error is {max_error!r}. Pass a number from 0 up to 1.")
    table = as_table(X)
    positions = positions_of(columns, table.names, table.n_columns, "columns")
    cells, is_continuous = _as_numbers(table, positions)
    data = TrainingSet.of(cells, y, sample_weight, n_jobs=1)
    chosen, reaches = np.arange(len(positions)), np.zeros(len(positions))
    continuous = np.flatnonzero(is_continuous)
    deviations = Moments.of(data.values, continuous, data.weights).deviations if scale else np.ones(1)
    reaches[continuous] = reaches_of(radius, deviations)
    tolerance = Tolerance(data.values, data.labels, whole_weights(data.weights), reaches)
    return tolerance.entropy(chosen, max_error, seed_of(random_state)).value


def _as_numbers(table: Table, positions: list[int]) -> tuple[np.ndarray, list[bool]]:
    """The columns as floats, and whether each is continuous. Unlike a schema, this keeps rare levels."""
    cells, is_continuous = np.zeros((len(positions) or 1, table.n_rows)), []
    for target, position in zip(cells, positions, strict=False):
        column = table.column(position)
        kind = kind_of_type(column.type)
        is_continuous.append(kind not in (Kind.CATEGORY, Kind.BOOLEAN, Kind.EMPTY, None))
        target[:] = ordered_values(column) if is_continuous[-1] else _codes(column)
    return cells.T, is_continuous


def _codes(column: Column) -> np.ndarray:
    return level_codes(column, pc.drop_null(as_text(pc.unique(column))))
