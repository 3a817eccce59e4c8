"""Where a numeric column is cut into bins. Labels play no part in it.

A column of up to 255 distinct values gets a bin for each. In other columns most edges sit at quantiles,
some at ranks that grow geometrically from either end (rare extremes), and some at equal steps of value
(sentinels and gaps). A value that fills many rows gets a bin to itself, and no more than that.
"""

import numpy as np
from numba import uint64

from hedgerow.runtime.hints import either
from hedgerow.runtime.kernel import inline, kernel

MAX_EDGES = 254
_PER_TAIL = 26
_BY_VALUE = 20
_BY_QUANTILE = MAX_EDGES - 2 * _PER_TAIL - _BY_VALUE
_LARGEST_FLOAT = np.finfo(np.float64).max


def find_edges(columns: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Edges for each row of `columns`, end to end, and their counts.

    A bin holds the values above one edge, up to and including the next.
    """
    if weights is None:
        ordered, ordered_weights = np.sort(columns, axis=1), np.empty((0, 0))
    else:
        order = np.argsort(columns, axis=1)
        ordered, ordered_weights = np.take_along_axis(columns, order, axis=1), weights[order]
    edges = np.empty(len(columns) * min(columns.shape[1], MAX_EDGES))
    n_edges = np.empty(len(columns), np.int64)
    _find_edges(
        ordered,
        ordered_weights,
        np.empty(columns.shape[1] + 1),
        np.empty(MAX_EDGES, np.int64),
        edges,
        n_edges,
    )
    return edges[: n_edges.sum()].copy(), n_edges


@kernel
def _find_edges(
    ordered: np.ndarray,
    weights: np.ndarray,
    mass: np.ndarray,
    cuts: np.ndarray,
    edges: np.ndarray,
    n_edges: np.ndarray,
) -> None:
    n_found = 0
    for column in range(len(ordered)):
        n_distinct = _collapse_ties(ordered, weights, column, mass)
        distinct = ordered[column, :n_distinct]
        if n_distinct <= MAX_EDGES + 1:
            n_cuts = max(n_distinct - 1, 0)
            for cut in range(n_cuts):
                cuts[cut] = cut
        else:
            n_cuts = _choose_cuts(distinct, mass[:n_distinct], cuts)
        for i in range(n_cuts):
            edges[n_found + i] = _between(np.float64(distinct[cuts[i]]), np.float64(distinct[cuts[i] + 1]))
        n_edges[column] = n_cuts
        n_found += n_cuts


@inline
def _collapse_ties(ordered: np.ndarray, weights: np.ndarray, column: int, mass: np.ndarray) -> int:
    """Move a sorted column's distinct values to its front, with the weight up to each in `mass`."""
    values = ordered[column]
    n_distinct, total = 0, 0.0
    for row in range(len(values)):
        value = values[row]
        if value != value:  # NaN sorts last
            break
        total = total + weights[column, row] if weights.size else row + 1.0
        values[uint64(n_distinct)] = value
        mass[uint64(n_distinct)] = total
        n_distinct += row + 1 == len(values) or values[row + 1] != value
    return n_distinct


@inline
def _choose_cuts(distinct: np.ndarray, mass: np.ndarray, cuts: np.ndarray) -> int:
    """Fill `cuts` with the ascending positions in `distinct` that an edge follows."""
    n_distinct = len(distinct)
    _cap_heavy_values(mass)
    n_cuts = 0
    for step in range(_BY_QUANTILE):
        target = mass[-1] * (step + 1) / (_BY_QUANTILE + 1)
        above = count_under(mass[:-1], target)
        nearer_below = above > 0 and target - mass[above - 1] < mass[above] - target
        n_cuts = _insert(cuts, n_cuts, above - nearer_below, n_distinct)

    growth = max(n_distinct / 100, _PER_TAIL) ** (1 / (_PER_TAIL - 1))
    reach, rank = 1.0, 0
    for _ in range(_PER_TAIL):
        rank = max(rank + 1, int(reach))
        n_cuts = _insert(cuts, n_cuts, rank - 1, n_distinct)
        n_cuts = _insert(cuts, n_cuts, n_distinct - 1 - rank, n_distinct)
        reach *= growth

    lowest, highest = np.float64(distinct[1]), np.float64(distinct[-2])  # the very ends may be infinite
    for step in range(_BY_VALUE):
        share = (step + 1) / (_BY_VALUE + 1)
        n_cuts = _insert(
            cuts, n_cuts, count_under(distinct[:-1], lowest * (1 - share) + highest * share) - 1, n_distinct
        )
    return n_cuts


@inline
def _cap_heavy_values(mass: np.ndarray) -> None:
    """Let no value weigh much over two quantile steps: enough for an edge on each side of it."""
    for _ in range(8):
        cap = 2 * mass[-1] / (_BY_QUANTILE + 1)
        n_heavy = int(mass[0] > 1.1 * cap)
        for i in range(1, len(mass)):
            n_heavy += mass[uint64(i)] - mass[uint64(i - 1)] > 1.1 * cap
        if n_heavy == 0:
            return
        before, total = 0.0, 0.0
        for i in range(len(mass)):
            total += min(mass[i] - before, cap)
            before, mass[i] = mass[i], total


@inline
def count_under(ascending: np.ndarray, target: float) -> int:
    """How many of the numbers lie below `target`, by a binary search without branches."""
    start, size = 0, len(ascending) + 1
    while size > 1:
        half = size >> 1
        start = either(ascending[uint64(start + half - 1)] < target, start + half, start)
        size -= half
    return start


@inline
def code_of(value: float, feature: int, edges: np.ndarray, edge_starts: np.ndarray) -> int:
    """For one cell at a time, as of a sparse matrix."""
    return count_under(edges[edge_starts[feature] : edge_starts[feature + 1]], value) + (value == value)


@inline
def _insert(cuts: np.ndarray, n_cuts: int, cut: int, n_distinct: int) -> int:
    """Add `cut` to the ascending `cuts[:n_cuts]` unless it is there or lies outside the values."""
    at = count_under(cuts[:n_cuts], cut) if n_cuts and cut <= cuts[n_cuts - 1] else n_cuts
    if cut < 0 or cut >= n_distinct - 1 or (at < n_cuts and cuts[at] == cut):
        return n_cuts
    for i in range(n_cuts, at, -1):
        cuts[uint64(i)] = cuts[uint64(i - 1)]
    cuts[at] = cut
    return n_cuts + 1


@inline
def _between(low: float, high: float) -> float:
    """A number in [low, high): the middle, where floats have one."""
    middle = max(low, -_LARGEST_FLOAT) / 2 + min(high, _LARGEST_FLOAT) / 2
    return middle if low <= middle < high else low
