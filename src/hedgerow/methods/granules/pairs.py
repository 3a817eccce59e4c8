"""Counting the tolerant pairs of rows that differ in class, exactly.

Two cells are tolerant unless they lie further apart than their column's *reach*, which is 0 for a nominal
column. A gap is NaN, and so is never further. Work is measured in *steps* of about one comparison of cells.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.methods.granules.statistics import RowCounts, distinct_rows
from hedgerow.runtime.kernel import kernel
from hedgerow.runtime.threads import spans

STEPS_TO_SORT_A_ROW = 300
_STEPS_TO_BEGIN_A_SWEEP = 300_000
_STEPS_PER_CALL = 1 << 27  # Ctrl-C is seen between calls
_TILE = 512


class Side(NamedTuple):
    cells: np.ndarray
    """(columns, rows): the columns that are still to be compared."""
    labels: np.ndarray
    weights: np.ndarray


class Sweep(NamedTuple):
    """Row i on the left is paired with the rows from `starts[i]` up to `ends[i]` on the right."""

    left: Side
    right: Side
    reaches: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


def count_mixed_pairs(tuples: RowCounts, reaches: np.ndarray, max_steps: float) -> int | None:
    """The weight of the ordered tolerant pairs of different class; None if that takes over `max_steps`.

    A tuple is a row's cells followed by its label.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        sample = tuples.rows[:1024, :-1]
        order = np.argsort(-np.count_nonzero(np.abs(np.diff(sample, axis=0)) > reaches, axis=0))
    # The column that parts the most rows comes first: it is the one to sort by.
    table = Side(tuples.rows.T[order], tuples.rows[:, -1].astype(np.int32), tuples.counts)
    reaches, n_rows = reaches[order], len(table.labels)

    patterns, pattern_of = distinct_rows(np.isnan(table.cells).T)
    steps = len(patterns) * (n_rows * STEPS_TO_SORT_A_ROW + len(patterns) * _STEPS_TO_BEGIN_A_SWEEP // 2)
    sweeps = _sweeps_by_pattern(table, reaches, patterns, pattern_of)
    if n_rows * n_rows * len(reaches) // 2 < steps:
        steps = 0
        sweeps = iter([Sweep(table, table, reaches, np.zeros(n_rows, np.int64), np.arange(n_rows))])
    if steps > max_steps:
        return None
    total = 0
    for sweep in sweeps:
        own_steps = int((sweep.ends - sweep.starts).sum()) * len(sweep.reaches)
        steps += own_steps
        if steps > max_steps:
            return None
        total += _count(sweep, own_steps, int(table.labels.max()) + 1)
    return 2 * total


def _sweeps_by_pattern(
    table: Side, reaches: np.ndarray, patterns: np.ndarray, pattern_of: np.ndarray
) -> Iterator[Sweep]:
    """Sweeps that hold each unordered tolerant pair once: one for any two patterns of gaps."""
    sizes = np.bincount(pattern_of)
    members = np.split(np.argsort(pattern_of, kind="stable"), np.cumsum(sizes)[:-1])
    for first, second in combinations_with_replacement(np.argsort(-sizes).tolist(), 2):
        shared = ~(patterns[first] | patterns[second])
        groups = [members[first]] if first == second else [members[first], members[second]]
        yield _sweep(table, reaches, shared, groups)


def _sweep(table: Side, reaches: np.ndarray, shared: np.ndarray, groups: list[np.ndarray]) -> Sweep:
    """The pairs within one group of rows, or between two, none of which lacks a `shared` column."""
    rows = np.concatenate(groups)
    nominal, continuous = np.flatnonzero(shared & (reaches == 0)), np.flatnonzero(shared & (reaches > 0))
    keys = distinct_rows(table.cells[np.ix_(nominal, rows)].T)[1]
    places, reach = np.zeros(len(rows)), 0.0
    if len(continuous):
        places, reach = table.cells[continuous[0], rows], reaches[continuous[0]]
    order = np.argsort(places)
    order = order[np.argsort(keys[order].astype(np.min_scalar_type(keys.max())), kind="stable")]
    left = order[order < len(groups[0])]
    right = order[order >= len(groups[0])] if len(groups) == 2 else left

    starts, ends = np.empty((2, len(left)), np.int64)
    _find_windows(keys[left], places[left], keys[right], places[right], reach, starts, ends)
    if len(groups) == 1:
        ends = np.arange(len(left))
    rest = continuous[1:]
    sides = (
        Side(table.cells[np.ix_(rest, chosen)], table.labels[chosen], table.weights[chosen])
        for chosen in (rows[left], rows[right])
    )
    return Sweep(next(sides), next(sides), reaches[rest], starts, ends)


def _count(sweep: Sweep, steps: int, n_classes: int) -> int:
    if not len(sweep.reaches):
        return _count_by_class(sweep, np.zeros(n_classes, np.int64))
    n_rows, alive = len(sweep.starts), np.empty(_TILE, np.int64)
    calls = spans(n_rows, 1 + n_rows // (1 + steps // _STEPS_PER_CALL))
    return sum(_count_by_comparing(sweep, rows.start, rows.stop, alive) for rows in calls)


@kernel
def _find_windows(
    keys: np.ndarray,
    places: np.ndarray,
    other_keys: np.ndarray,
    other_places: np.ndarray,
    reach: float,
    starts: np.ndarray,
    ends: np.ndarray,
) -> None:
    """For each row, the others of its key within `reach` of its place. Both are sorted by key, then place."""
    start = end = 0
    for row in range(len(keys)):
        key, place = keys[row], places[row]
        while start < len(other_keys) and (
            other_keys[start] < key or (other_keys[start] == key and place - other_places[start] > reach)
        ):
            start += 1
        while end < len(other_keys) and (
            other_keys[end] < key or (other_keys[end] == key and not other_places[end] - place > reach)
        ):
            end += 1
        starts[row], ends[row] = start, end


@kernel
def _count_by_class(sweep: Sweep, class_weights: np.ndarray) -> int:
    """Count when every pair of a window is tolerant, from the classes' weights in the sliding window."""
    left, right = sweep.left, sweep.right
    total = weight = start = end = 0
    for row in range(len(sweep.starts)):
        while end < sweep.ends[row]:
            class_weights[right.labels[end]] += right.weights[end]
            weight += right.weights[end]
            end += 1
        while start < sweep.starts[row]:
            class_weights[right.labels[start]] -= right.weights[start]
            weight -= right.weights[start]
            start += 1
        total += left.weights[row] * (weight - class_weights[left.labels[row]])
    return total


@kernel
def _count_by_comparing(sweep: Sweep, first_row: int, end_row: int, alive: np.ndarray) -> int:
    """Count a tile of a window at a time, column by column, in loops that vectorise."""
    left, right, total = sweep.left, sweep.right, 0
    for row in range(first_row, end_row):
        label = left.labels[row]
        for start in range(sweep.starts[row], sweep.ends[row], _TILE):
            size, weight = min(_TILE, sweep.ends[row] - start), 0
            for i in range(size):
                other = uint64(start + i)
                alive[i] = right.weights[other] * (right.labels[other] != label)
            for column in range(len(sweep.reaches)):
                cell, cells, reach = left.cells[column, row], right.cells[column], sweep.reaches[column]
                weight = 0
                for i in range(size):
                    alive[i] = 0 if abs(cells[uint64(start + i)] - cell) > reach else alive[i]
                    weight += alive[i]
                if weight == 0:
                    break
            total += left.weights[row] * weight
    return total
