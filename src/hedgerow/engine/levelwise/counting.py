"""The kernels that read rows: sending them down the trees so far, and counting them.

Each tree's entries (see `engine.counts`) are kept so that a node's lie together, still grouped by class.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.engine.counts import row_of, weight_of
from hedgerow.engine.levelwise.requests import Slots
from hedgerow.engine.nodes import feature_of, goes_right, link_of
from hedgerow.runtime.kernel import inline, kernel

PLACE = np.dtype([("tree", np.int64), ("start", np.int64), ("stop", np.int64)])
"""Where a node's entries lie."""
FEATURES_AT_ONCE = 24
"""Their tables for one class fit the first-level cache."""


class Rows(NamedTuple):
    """A shard's table."""

    by_feature: np.ndarray
    cells: np.ndarray
    """The same codes as one vector, row by row where the table keeps such a copy."""
    row_step: int
    feature_step: int
    levels: np.ndarray
    level_starts: np.ndarray
    labels: np.ndarray


@kernel
def divide(
    rows: Rows,
    ranks: np.ndarray,
    nodes: np.ndarray,
    splits: np.ndarray,
    places: np.ndarray,
    entries: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Pass the entries of the nodes `splits` on to their children, in order."""
    for index in splits:
        node, place = nodes[index], places[index]
        own = entries[place.start : place.stop]
        category = feature_of(node) - len(rows.by_feature)
        if category < 0:
            n_left = _partition(own, spare, node, rows.by_feature[feature_of(node)], None)
        else:
            level_ranks = ranks[place.tree, rows.level_starts[category] :]
            n_left = _partition(own, spare, node, rows.levels[category], level_ranks)
        left, right = places[index + link_of(node)], places[index + link_of(node) + 1]
        left.tree = right.tree = place.tree
        left.start, right.stop = place.start, place.stop
        left.stop = right.start = place.start + n_left


@inline
def _code_of(entry: int, column: np.ndarray, ranks: np.ndarray | None) -> int:
    if ranks is None:
        return column[row_of(entry)]
    return ranks[column[row_of(entry)]]


@inline
def _partition(
    entries: np.ndarray, spare: np.ndarray, node: int, column: np.ndarray, ranks: np.ndarray | None
) -> int:
    n_right = 0
    for at in range(len(entries)):
        entry = entries[at]
        entries[uint64(at - n_right)] = spare[uint64(n_right)] = entry
        n_right += goes_right(node, _code_of(entry, column, ranks))
    n_left = len(entries) - n_right
    for i in range(n_right):
        entries[uint64(n_left + i)] = spare[i]
    return n_left


@kernel
def count(
    rows: Rows,
    ranks: np.ndarray,
    slots: Slots,
    first: int,
    end: int,
    places: np.ndarray,
    entries: np.ndarray,
    offsets: np.ndarray,
    tables: np.ndarray,
) -> None:
    """Add the entries' weights to the tables of the slots from `first` up to `end`.

    `offsets` is uint64 (2, FEATURES_AT_ONCE) scratch space.
    """
    while first < end:
        owner = slots.owners[first]
        stop = min(end, slots.feature_starts[owner + 1])
        place = places[slots.nodes[owner]]
        own = entries[place.start : place.stop]
        classes = slots.classes[slots.class_starts[owner] : slots.class_starts[owner + 1]]
        for position in range(len(classes)):
            label = classes[position]
            of_class = own[_first_of(label, own, rows.labels) : _first_of(label + 1, own, rows.labels)]
            if len(of_class):
                _count_class(rows, ranks[place.tree], slots, first, stop, position, of_class, offsets, tables)
        first = stop


@inline
def _first_of(label: int, entries: np.ndarray, labels: np.ndarray) -> int:
    """How many entries have a lower class."""
    low, high = 0, len(entries)
    if high == 0 or labels[row_of(entries[0])] >= label:
        return 0
    if labels[row_of(entries[high - 1])] < label:
        return high
    while low < high:
        middle = (low + high) >> 1
        if labels[row_of(entries[middle])] < label:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _count_class(
    rows: Rows,
    ranks: np.ndarray,
    slots: Slots,
    first: int,
    end: int,
    position: int,
    entries: np.ndarray,
    offsets: np.ndarray,
    tables: np.ndarray,
) -> None:
    in_row, in_tables, n_waiting = offsets[0], offsets[1], 0
    for slot in range(first, end):
        feature = slots.features[slot]
        start = slots.starts[slot] + position * slots.widths[feature]
        category = feature - len(rows.by_feature)
        if category < 0:
            in_row[n_waiting], in_tables[n_waiting] = feature * rows.feature_step, start
            n_waiting += 1
        else:
            column, level_ranks = rows.levels[category], ranks[rows.level_starts[category] :]
            for entry in entries:
                tables[uint64(start + _code_of(entry, column, level_ranks))] += weight_of(entry)
        if n_waiting == FEATURES_AT_ONCE or (n_waiting and slot == end - 1):
            for entry in entries:
                row, weight = row_of(entry) * uint64(rows.row_step), np.int32(weight_of(entry))
                for i in range(n_waiting):
                    tables[in_tables[uint64(i)] + rows.cells[row + in_row[uint64(i)]]] += weight
            n_waiting = 0


@kernel
def count_levels(rows: Rows, entries: np.ndarray, by_level: np.ndarray) -> None:
    """Add the entries' weights to `by_level[level, class]`, for every category."""
    for category in range(len(rows.levels)):
        column, table = rows.levels[category], by_level[rows.level_starts[category] :]
        for entry in entries:
            table[column[row_of(entry)], uint64(rows.labels[row_of(entry)])] += weight_of(entry)
