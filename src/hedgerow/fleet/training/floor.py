"""The floor: the fewest of its rows that a site will describe apart from the others."""

import numpy as np

from hedgerow.engine.levelwise.requests import Count, Request
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.engine.tree import fields_of

_TAIL_GROWTH = 1.3


def answer_above_floor(shard: Shard, request: Request, floor: int) -> np.ndarray:
    answer = shard.answer(request)
    if floor > 1 and isinstance(request, Count):
        (tables, marks), slots = request.parts(answer), request.slots
        marks[:] = is_withheld = withheld_nodes(request.nodes, shard.node_sizes(request), floor)[slots.nodes]
        if is_withheld.any():
            tables[np.repeat(is_withheld, np.diff(slots.starts[slots.feature_starts]))] = 0
    return answer


def withheld_nodes(nodes: np.ndarray, sizes: np.ndarray, floor: int) -> np.ndarray:
    """A node of too few rows, its sibling and all below them: any of those would give it by subtraction."""
    fields = fields_of(nodes)
    splits = np.flatnonzero(~fields.is_leaf)
    lefts = splits + fields.link[splits]
    is_withheld = (sizes > 0) & (sizes < floor)
    is_withheld[lefts] = is_withheld[lefts + 1] = is_withheld[lefts] | is_withheld[lefts + 1]
    ancestors = np.arange(len(nodes))
    ancestors[lefts] = ancestors[lefts + 1] = splits
    while True:  # each turn looks twice as far up
        is_withheld |= is_withheld[ancestors]
        further = ancestors[ancestors]
        if np.array_equal(further, ancestors):
            return is_withheld
        ancestors = further


def grouped(column: np.ndarray, floor: int, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and size of each of about `n_groups` runs of the sorted values, none shorter than `floor`.

    Equal values stay together, and runs are short at the ends, where rare extremes lie.
    """
    ordered = np.sort(column)
    ordered = ordered[np.searchsorted(ordered, -np.inf, "right") : np.searchsorted(ordered, np.inf)]
    n_rows = len(ordered)
    if n_rows < floor:
        return np.empty(0), np.empty(0, np.int64)
    is_step = ordered[1:] != ordered[:-1]
    if np.count_nonzero(is_step) < n_groups:
        cuts = np.flatnonzero(is_step) + 1
    else:
        tail = floor * _TAIL_GROWTH ** np.arange(np.log(n_rows / floor) / np.log(_TAIL_GROWTH))
        ranks = np.concatenate([np.linspace(0, n_rows, n_groups), tail, n_rows - tail])
        values = ordered[ranks.astype(np.int64).clip(0, n_rows - 1)]
        cuts = np.union1d(np.searchsorted(ordered, values), np.searchsorted(ordered, values, "right"))
    starts = [0]
    for cut in cuts.tolist():
        if cut - starts[-1] >= floor and n_rows - cut >= floor:
            starts.append(cut)
    sizes = np.diff([*starts, n_rows])
    lowest, highest = ordered[starts], ordered[np.array(starts) + sizes - 1]
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.nan_to_num(np.add.reduceat(ordered, starts, dtype=np.float64) / sizes)
    return means.clip(lowest, highest), sizes
