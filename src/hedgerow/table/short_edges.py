"""Bins whose edges are short in the user's units, for models that people read.

A printed threshold has to be the model's own, or the rule and the model would disagree on the values between
the two. So the edges are rounded before anything is fitted. Like the edges themselves, this sees no label.
"""

from dataclasses import replace
from math import floor, log10

import numpy as np

from hedgerow.runtime.kernel import inline, kernel
from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.binned import BinnedTable, read_columns
from hedgerow.table.bins import N_CODES, encode_numbers
from hedgerow.table.kinds import SECONDS_PER_DAY, TEMPORAL
from hedgerow.table.schema import Schema
from hedgerow.table.values import Values

_CELLS_PER_TASK = 1 << 20
_LEEWAY = 1 / 3
"""How far an edge may move into a bin of several values."""
_CLOCK_STEPS = (float(SECONDS_PER_DAY), 3600.0, 60.0)
_NOT_A_TIME = -1
_FLOAT32_STEP = 2.0**-23
_LARGEST_FLOAT = np.finfo(np.float64).max
_EXACT_POWERS = 22
"""float64 holds the powers of ten up to this one."""


def with_short_edges(table: BinnedTable, schema: Schema, values: Values, n_threads: int) -> BinnedTable:
    """`table`, the codes of `values`, with every edge moved to the shortest number that serves as well."""
    bins = table.bins
    edges, by_feature = bins.edges.copy(), np.empty_like(table.by_feature)
    columns = bins.columns[: len(by_feature)]
    clocks = np.full(len(columns), _NOT_A_TIME)
    for feature in np.flatnonzero(np.isin(schema.kinds[columns], TEMPORAL)):
        clocks[feature] = schema.origins.get(int(columns[feature]), 0) % SECONDS_PER_DAY

    def shorten_some(features: slice) -> None:
        cells, codes = read_columns(values, columns[features]), table.by_feature[features]
        starts = bins.edge_starts[features.start : features.stop + 1]
        crossed = _shorten(cells, codes, clocks[features], starts, np.empty((2, N_CODES)), edges)
        own = slice(starts[0], starts[-1])
        _mend_extremes(edges[own], bins.edges[own])
        if crossed:
            encode_numbers(cells, edges, starts, by_feature[features])
        else:
            by_feature[features] = codes

    map_in_threads(shorten_some, spans(len(columns), max(1, _CELLS_PER_TASK // table.n_rows)), n_threads)
    return replace(table, bins=replace(bins, edges=edges), by_feature=by_feature)


def _mend_extremes(edges: np.ndarray, before: np.ndarray) -> None:
    """A short number made with an inexact power of ten is off in its last bits."""
    sizes = np.abs(edges)
    for place in np.flatnonzero((edges != before) & ((sizes < 1e-14) & (sizes > 0) | (sizes > 1e22))):
        edges[place] = float(f"{edges[place]:.12g}")


@kernel
def _shorten(
    cells: np.ndarray,
    codes: np.ndarray,
    clocks: np.ndarray,
    edge_starts: np.ndarray,
    extremes: np.ndarray,
    edges: np.ndarray,
) -> bool:
    """Move `edges`, and say whether any has passed a value."""
    lowest, highest, crossed = extremes[0], extremes[1], False
    for feature in range(len(cells)):
        lowest[:], highest[:] = np.inf, -np.inf
        for row in range(cells.shape[1]):
            value, code = cells[feature, row], codes[feature, row]
            if value < lowest[code]:
                lowest[code] = value
            if value > highest[code]:
                highest[code] = value
        for place in range(edge_starts[feature], edge_starts[feature + 1]):
            below = place - edge_starts[feature] + 1
            low, high = highest[below], lowest[below + 1]
            room_below, room_above = low - lowest[below], highest[below + 1] - high
            if not (room_below >= 0 or room_above >= 0) or low == np.inf or high == -np.inf:
                continue
            is_float32 = np.float32(low) == low and np.float32(high) == high
            start, end = max(low, -_LARGEST_FLOAT), min(high, _LARGEST_FLOAT)
            if 0 < room_below < np.inf and 0 < room_above < np.inf:  # the edge was only a quantile
                start, end = low - _LEEWAY * room_below, high + _LEEWAY * room_above
            edge = _shortest(start, end, clocks[feature], is_float32)
            if edge == edge:
                edges[place] = edge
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
        for digits in range(-power, _EXACT_POWERS + 1 if reach > 1e-18 or not careful else 308):
            scale = 10.0 ** abs(digits)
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
    if edge == np.rint(edge) and abs(edge) <= 1e22:
        return True
    margin = abs(edge) * _FLOAT32_STEP
    return low + margin < edge < high - margin and not (is_float32 and np.inf > np.float32(edge) > edge)
