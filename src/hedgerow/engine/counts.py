"""Class weights left of each cut, for a few features at a time.

A node's rows are *entries*: int64s with the row's weight above bit 32 and its number below, grouped by class.
A large node fills histograms and sums them up. A small one compares every row with every other, which
costs less than clearing and summing 256 bins.
"""

from typing import Any

import numpy as np
from numba import uint64

from hedgerow.engine.nodes import LOWER_HALF
from hedgerow.runtime.kernel import inline
from hedgerow.runtime.lanes import WIDTH, integers, last, load, running_sum, store, where
from hedgerow.table.bins import N_CODES

BATCH = 4
"""Features counted in one pass over a node's rows."""


@inline
def row_of(entry: int) -> int:
    return uint64(entry & LOWER_HALF)


def rows_of(entries: np.ndarray) -> np.ndarray:
    return entries & LOWER_HALF


@inline
def weight_of(entry: int) -> int:
    return entry >> 32


@inline
def fill_histograms(
    entries: np.ndarray, sizes: np.ndarray, columns: Any, n_columns: int, histograms: np.ndarray
) -> None:
    """Add each row's weight to its class's histogram of each of the first `n_columns` of `columns`."""
    start = 0
    for label in range(len(sizes)):
        counts = histograms[label]
        for at in range(start, start + sizes[label]):
            entry = entries[uint64(at)]
            row, weight = row_of(entry), np.int32(weight_of(entry))
            # All codes are read before any count is written, which might otherwise be taken to change them.
            code0, code1, code2, code3 = columns[0][row], columns[1][row], columns[2][row], columns[3][row]
            counts[code0] += weight
            if n_columns > 1:
                counts[uint64(N_CODES + code1)] += weight
                if n_columns > 2:
                    counts[uint64(2 * N_CODES + code2)] += weight
                    if n_columns > 3:
                        counts[uint64(3 * N_CODES + code3)] += weight
        start += sizes[label]


@inline
def sum_up(histogram: np.ndarray, n_codes: int, left: np.ndarray) -> None:
    """Write one class's running sums into `left`, and clear its histogram for the next node."""
    before = integers(0)
    for start in range(0, n_codes, WIDTH):
        sums = running_sum(load(histogram, start))
        store(left, start, sums + before)
        store(histogram, start, 0)
        before += last(sums)


@inline
def compare_pairs(
    entries: np.ndarray, sizes: np.ndarray, columns: Any, cuts: np.ndarray, left: np.ndarray
) -> None:
    """Take each row's code as a cut: fill `cuts[column, row]` and `left[column, class, row]`."""
    n_rows = len(entries)
    for column in range(BATCH):
        store(cuts[column], (n_rows - 1) & -WIDTH, 255)
    for i in range(n_rows):
        row = row_of(entries[i])
        cuts[0, i], cuts[1, i] = columns[0][row], columns[1][row]
        cuts[2, i], cuts[3, i] = columns[2][row], columns[3][row]

    for start in range(0, n_rows, WIDTH):
        cuts0, cuts1, cuts2, cuts3 = (
            load(cuts[0], start),
            load(cuts[1], start),
            load(cuts[2], start),
            load(cuts[3], start),
        )
        i = uint64(0)
        for label in range(len(sizes)):
            left0 = left1 = left2 = left3 = integers(0)
            stop = i + uint64(sizes[label])
            while i < stop:
                weight = integers(weight_of(entries[i]))
                left0 += where(cuts[0, i] <= cuts0, weight, 0)
                left1 += where(cuts[1, i] <= cuts1, weight, 0)
                left2 += where(cuts[2, i] <= cuts2, weight, 0)
                left3 += where(cuts[3, i] <= cuts3, weight, 0)
                i += uint64(1)
            store(left[0, label], start, left0)
            store(left[1, label], start, left1)
            store(left[2, label], start, left2)
            store(left[3, label], start, left3)
