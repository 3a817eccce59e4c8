"""The kernels that read rows: sending them down the trees so far, and counting them.

Each tree's entries (see `engine.counts`) are kept so that a node's lie together, still grouped by class.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.engine.counts import row_of, weight_of
from hedgerow.engine.levelwise.requests import Slots, classes_of, width_of
from hedgerow.engine.nodes import feature_of, goes_right, link_of
from hedgerow.runtime.hints import prefetch
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.table.sparse_codes import SparseRows

PLACE = np.dtype([("tree", np.int64), ("start", np.int64), ("stop", np.int64)])
"""Where a node's entries lie."""
_FEATURES_AT_ONCE = 24
"""Their tables for one class fit the first-level cache."""
_ROWS_AT_ONCE = 256
_ROWS_AHEAD = 48
"""Deep in a tree a node's rows lie far apart. Fetching them ahead makes counting three times as fast."""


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
    rare: SparseRows
    """The rare columns of a sparse matrix, which follow the dense features."""
    zero_codes: np.ndarray


class Scratch(NamedTuple):
    in_row: np.ndarray
    in_tables: np.ndarray
    rare_starts: np.ndarray
    """For each rare feature, one more than where the class at hand is counted; 0 if it is not."""


def new_scratch(rows: Rows) -> Scratch:
    in_row, in_tables = np.zeros((2, _FEATURES_AT_ONCE), np.uint64)
    return Scratch(in_row, in_tables, np.zeros(len(rows.zero_codes), np.int64))


@kernel
def divide(
    rows: Rows,
    ranks: np.ndarray,
    nodes: np.ndarray,
    splits: np.ndarray,
    places: np.ndarray,
    entries: np.ndarray,
    spare: np.ndarray,
    column: np.ndarray,
) -> None:
    """Pass the entries of the nodes `splits` on to their children. `column` has room for a rare feature."""
    for index in splits:
        node, place = nodes[index], places[index]
        own = entries[place.start : place.stop]
        rare = feature_of(node) - len(rows.by_feature)
        category = rare - len(rows.zero_codes)
        if rare < 0:
            n_left = _partition(own, spare, node, rows.by_feature[feature_of(node)], None)
        elif category < 0:
            _look_up(rows, rare, own, column)
            n_left = _partition(own, spare, node, column, None)
        else:
            level_ranks = ranks[place.tree, rows.level_starts[category] :]
            n_left = _partition(own, spare, node, rows.levels[category], level_ranks)
        left, right = places[index + link_of(node)], places[index + link_of(node) + 1]
        left.tree = right.tree = place.tree
        left.start, right.stop = place.start, place.stop
        left.stop = right.start = place.start + n_left


@inline
def _look_up(rows: Rows, rare: int, entries: np.ndarray, column: np.ndarray) -> None:
    for entry in entries:
        row = row_of(entry)
        low, high = rows.rare.starts[row], rows.rare.starts[row + uint64(1)]
        end = high
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if rows.rare.features[middle] < rare else (low, middle)
        is_listed = low < end and rows.rare.features[low] == rare
        column[row] = rows.rare.codes[low] if is_listed else rows.zero_codes[rare]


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
    scratch: Scratch,
    tables: np.ndarray,
) -> None:
    """Add the entries' weights to the tables of the slots from `first` up to `end`."""
    while first < end:
        owner = slots.owners[first]
        stop = min(end, slots.feature_starts[owner + 1])
        place = places[slots.nodes[owner]]
        own = entries[place.start : place.stop]
        classes = classes_of(slots, owner)
        for position in range(len(classes)):
            label = classes[position]
            of_class = own[_first_of(label, own, rows.labels) : _first_of(label + 1, own, rows.labels)]
            if len(of_class):
                _count_class(rows, ranks[place.tree], slots, first, stop, position, of_class, scratch, tables)
                if len(rows.zero_codes):
                    _count_rare(rows, slots, first, stop, position, of_class, scratch.rare_starts, tables)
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
    scratch: Scratch,
    tables: np.ndarray,
) -> None:
    in_row, in_tables, n_waiting = scratch.in_row, scratch.in_tables, 0
    for slot in range(first, end):
        feature = slots.features[slot]
        start = slots.starts[slot] + position * slots.widths[feature]
        category = feature - len(rows.by_feature) - len(rows.zero_codes)
        if feature < len(rows.by_feature):
            in_row[n_waiting], in_tables[n_waiting] = feature * rows.feature_step, start
            n_waiting += 1
        elif category >= 0:
            column, level_ranks = rows.levels[category], ranks[rows.level_starts[category] :]
            for entry in entries:
                tables[uint64(start + _code_of(entry, column, level_ranks))] += weight_of(entry)
        if n_waiting == _FEATURES_AT_ONCE or (n_waiting and slot == end - 1):
            for low in range(0, len(entries), _ROWS_AT_ONCE):
                for group in range(0, n_waiting, 4):
                    _count_four(rows, entries[low:], scratch, group, n_waiting, tables)
            n_waiting = 0


@inline
def _count_four(
    rows: Rows, entries: np.ndarray, scratch: Scratch, first: int, end: int, tables: np.ndarray
) -> None:
    """Count the first `_ROWS_AT_ONCE` entries for up to four of the features in `scratch`, from `first`."""
    cells, step, in_row, in_tables = rows.cells, uint64(rows.row_step), scratch.in_row, scratch.in_tables
    column0, table0 = cells[in_row[first] :], tables[in_tables[first] :]
    column1, table1 = cells[in_row[first + 1] :], tables[in_tables[first + 1] :]
    column2, table2 = cells[in_row[first + 2] :], tables[in_tables[first + 2] :]
    column3, table3 = cells[in_row[first + 3] :], tables[in_tables[first + 3] :]
    for at in range(min(len(entries), _ROWS_AT_ONCE)):
        if at + _ROWS_AHEAD < len(entries):
            ahead = row_of(entries[uint64(at + _ROWS_AHEAD)]) * step
            for column in (column0, column1, column2, column3):
                prefetch(column, ahead)
        row, weight = row_of(entries[at]) * step, np.int32(weight_of(entries[at]))
        code0, code1, code2, code3 = column0[row], column1[row], column2[row], column3[row]
        table0[code0] += weight
        if first + 1 < end:
            table1[code1] += weight
            if first + 2 < end:
                table2[code2] += weight
                if first + 3 < end:
                    table3[code3] += weight


@inline
def _count_rare(
    rows: Rows,
    slots: Slots,
    first: int,
    end: int,
    position: int,
    entries: np.ndarray,
    starts: np.ndarray,
    tables: np.ndarray,
) -> None:
    """Count the non-zeros, and give the rest of the weight to each feature's zero code."""
    for slot in range(end - 1, first - 1, -1):
        rare = slots.features[slot] - len(rows.by_feature)
        if 0 <= rare < len(starts):
            starts[rare] = 1 + slots.starts[slot] + position * width_of(slots, slot)
    total = 0
    for entry in entries:
        row = np.int64(row_of(entry))
        total += weight_of(entry)
        for cell in range(rows.rare.starts[row], rows.rare.starts[row + 1]):
            after = starts[rows.rare.features[uint64(cell)]]
            if after:
                tables[uint64(after - 1 + rows.rare.codes[uint64(cell)])] += weight_of(entry)
    for slot in range(end - 1, first - 1, -1):  # a feature drawn twice was counted in its first slot
        rare, width = slots.features[slot] - len(rows.by_feature), width_of(slots, slot)
        if 0 <= rare < len(starts):
            start, counted, listed = slots.starts[slot] + position * width, starts[rare] - 1, 0
            for code in range(width):
                tables[start + code] = tables[counted + code]
                listed += tables[counted + code]
            tables[start + rows.zero_codes[rare]] += total - listed
            if start == counted:
                starts[rare] = 0


@kernel
def count_levels(rows: Rows, entries: np.ndarray, by_level: np.ndarray) -> None:
    """Add the entries' weights to `by_level[level, class]`, for every category."""
    for category in range(len(rows.levels)):
        column, table = rows.levels[category], by_level[rows.level_starts[category] :]
        for entry in entries:
            table[column[row_of(entry)], uint64(rows.labels[row_of(entry)])] += weight_of(entry)
