"""Bins whose edges are short in the user's units, for models that people read.

A printed threshold has to be the model's own, or the rule and the model would disagree on the values between
the two. So the edges are rounded before anything is fitted. Like the edges themselves, this sees no label.
"""

from dataclasses import replace
from math import floor, log10
from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.runtime.kernel import inline, kernel
from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.binned import BinnedTable, read_columns
from hedgerow.table.bins import N_CODES, encode_numbers
from hedgerow.table.inputs import SparseTable
from hedgerow.table.kinds import SECONDS_PER_DAY, TEMPORAL
from hedgerow.table.schema import Schema
from hedgerow.table.values import SparseValues, Values

_CELLS_PER_TASK = 1 << 20
_LEEWAY = 1 / 8
"""How far an edge may move into a bin of several values."""
_CLOCK_STEPS = (float(SECONDS_PER_DAY), 3600.0, 60.0)
_NOT_A_TIME = -1
_FLOAT32_STEP = 2.0**-23
_LARGEST_FLOAT = np.finfo(np.float64).max
_TINY, _HUGE = 1e-7, 1e22
_POWERS_OF_TEN = np.array([float(10**power) for power in range(309)])
"""Between these, 15 digits need only the powers of ten that float64 holds exactly."""


class _Cells(NamedTuple):
    """Some features' values and codes, end to end."""

    starts: np.ndarray
    values: np.ndarray
    codes: np.ndarray
    zero_codes: np.ndarray
    """Empty, unless the features are sparse and their zeros are not listed."""


def with_short_edges(table: BinnedTable, schema: Schema, values: Values, n_threads: int) -> BinnedTable:
    """`table`, the codes of `values`, with every edge moved to the shortest number that serves as well."""
    bins, n_dense = table.bins, len(table.by_feature)
    edges, by_feature = bins.edges.copy(), np.empty_like(table.by_feature)
    columns = bins.columns[: bins.n_numeric]
    clocks = np.full(len(columns), _NOT_A_TIME)
    for feature in np.flatnonzero(np.isin(schema.kinds[columns], TEMPORAL)):
        clocks[feature] = schema.origins.get(int(columns[feature]), 0) % SECONDS_PER_DAY
    if values.sparse is not None:
        values = SparseValues(SparseTable(values.sparse.tocsc()))

    def shorten(cells: _Cells, features: slice) -> bool:
        starts = bins.edge_starts[features.start : features.stop + 1]
        crossed = _shorten(cells, clocks[features], starts, np.empty((2, N_CODES)), edges)
        _mend_extremes(edges[starts[0] : starts[-1]], bins.edges[starts[0] : starts[-1]])
        return crossed

    def shorten_dense(features: slice) -> None:
        block, codes = read_columns(values, columns[features]), table.by_feature[features]
        starts = np.arange(len(block) + 1) * table.n_rows
        if shorten(_Cells(starts, block.ravel(), codes.ravel(), np.empty(0, np.uint8)), features):
            edge_starts = bins.edge_starts[features.start : features.stop + 1]
            encode_numbers(block, edges, edge_starts, by_feature[features])
        else:
            by_feature[features] = codes

    map_in_threads(shorten_dense, spans(n_dense, max(1, _CELLS_PER_TASK // table.n_rows)), n_threads)
    if (rare := table.sparse).n_features:
        listed = values.sparse[:, columns[n_dense:]].data
        listed = listed if listed.dtype == np.float32 else listed.astype(np.float64, copy=False)
        shorten(_Cells(rare.starts, listed, rare.codes, rare.zero_codes), slice(n_dense, len(columns)))
    return replace(table, bins=replace(bins, edges=edges), by_feature=by_feature)


def _mend_extremes(edges: np.ndarray, before: np.ndarray) -> None:
    """A short number made with an inexact power of ten is off in its last bits."""
    sizes = np.abs(edges)
    for place in np.flatnonzero((edges != before) & ((sizes < _TINY) & (sizes > 0) | (sizes > _HUGE))):
        edges[place] = float(f"{edges[place]:.12g}")


@kernel
def _shorten(
    cells: _Cells, clocks: np.ndarray, edge_starts: np.ndarray, extremes: np.ndarray, edges: np.ndarray
) -> bool:
    """Move `edges`, and say whether any has passed a value. Those of sparse features never do."""
    lowest, highest, is_dense, crossed = extremes[0], extremes[1], len(cells.zero_codes) == 0, False
    for feature in range(len(clocks)):
        own = edges[edge_starts[feature] : edge_starts[feature + 1]]
        lowest[: len(own) + 2], highest[: len(own) + 2] = np.inf, -np.inf
        if not is_dense:
            lowest[cells.zero_codes[feature]] = highest[cells.zero_codes[feature]] = 0
        for cell in range(cells.starts[feature], cells.starts[feature + 1]):
            value, code = cells.values[uint64(cell)], cells.codes[uint64(cell)]
            if value < lowest[code]:
                lowest[code] = value
            if value > highest[code]:
                highest[code] = value
        for place in range(len(own)):
            low, high = highest[place + 1], lowest[place + 2]
            if lowest[place + 1] > low or high > highest[place + 2]:
                continue  # a bin without values
            room_below, room_above = low - lowest[place + 1], highest[place + 2] - high
            start, end = max(low, -_LARGEST_FLOAT), min(high, _LARGEST_FLOAT)
            if is_dense and 0 < room_below < np.inf and 0 < room_above < np.inf:  # it was only a quantile
                start, end = low - _LEEWAY * room_below, high + _LEEWAY * room_above
            is_float32 = np.float32(low) == low and np.float32(high) == high
            edge = _shortest(start, end, clocks[feature], is_float32)
            if edge == edge:
                own[place] = edge
                crossed |= not low <= edge < high
    return crossed


@inline
def _shortest(low: float, high: float, clock: int, is_float32: bool) -> float:
    """The roundest number in [low, high), near the middle; NaN if none is short."""
    middle, reach = low / 2 + high / 2, high / 2 - low / 2
    if clock != _NOT_A_TIME:
        for step in _CLOCK_STEPS:
            edge = np.rint((middle + clock) / step - 1e-9) * step - clock
            if low <= edge < high:
                return edge
    if not reach > 0:
        return np.nan
    power = max(floor(log10(reach)), 0)  # whole numbers are all equally short, so none need be rounder
    for careful in (True, False):
        for digits in range(-power, 308 if careful or _TINY < abs(middle) < _HUGE else -power):
            scale = _POWERS_OF_TEN[abs(digits)]
            if scale * abs(middle) > 1e15 and digits > 0:
                break
            nearest = np.rint(middle * scale if digits > 0 else middle / scale)
            for count in (nearest, nearest - 1, nearest + 1):
                edge = count / scale if digits > 0 else count * scale
                if low <= edge < high and (not careful or _is_safe(edge, low, high, is_float32)):
                    return edge + 0.0  # never minus zero
    return np.nan


@inline
def _is_safe(edge: float, low: float, high: float, is_float32: bool) -> bool:
    """Whether values fall on the same side of `edge` in float32 and in float64, as 0.1 does not of 0.1."""
    if edge == np.rint(edge) and abs(edge) <= _HUGE:
        return True
    margin = abs(edge) * _FLOAT32_STEP
    return low + margin < edge < high - margin and not (is_float32 and np.inf > np.float32(edge) > edge)
