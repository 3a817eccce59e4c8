"""Making up for the rows that sites withhold.

A node's weight in each class is known from its parent's table, withheld rows included. Without this, the
leaves below would lack those rows, and a site that holds mostly one class would bend their probabilities.
"""

import numpy as np
from numba import uint64

from hedgerow.engine.levelwise.requests import Count, Slots, classes_of, width_of
from hedgerow.engine.nodes import LOWER_HALF, link_of
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.table.bins import N_CODES


def make_up_shortfall(request: Count, answer: np.ndarray) -> None:
    """Scale each class of each node that a site withheld up to its known weight."""
    tables, marks = request.parts(answer)
    if marks.any():
        _scale(request.slots, request.nodes, request.tallies, marks, np.empty(N_CODES, np.int64), tables)


@kernel
def _scale(
    slots: Slots,
    nodes: np.ndarray,
    tallies: np.ndarray,
    marks: np.ndarray,
    margin: np.ndarray,
    tables: np.ndarray,
) -> None:
    for slot in range(len(slots.features)):
        owner, width = slots.owners[slot], width_of(slots, slot)
        if not marks[owner]:
            continue
        n_classes = len(classes_of(slots, owner))
        margin[:width] = 0
        for position in range(n_classes):
            row = tables[slots.starts[slot] + position * width :]
            for code in range(width):
                margin[code] += row[uint64(code)]
        for position in range(n_classes):
            start = slots.starts[slot] + position * width
            weight = tallies[link_of(nodes[slots.nodes[owner]]) + position] & LOWER_HALF
            _stretch(tables[start : start + width], margin, weight)


@inline
def _stretch(row: np.ndarray, margin: np.ndarray, weight: int) -> None:
    """A class that only the withholding sites have is spread like the rest, so that it favours no split."""
    seen = seen_in_all = 0
    for code in range(len(row)):
        seen += row[code]
        seen_in_all += margin[code]
    if seen >= weight or seen_in_all == 0:
        return
    running = given = 0
    for code in range(len(row)):
        if margin[code]:
            running += row[code] if seen else margin[code]
            due = running * weight // (seen if seen else seen_in_all)
            row[code], given = due - given, due
