"""The open nodes that wait for their tables, and which of them make up the next round.

The children of one round go first in the next, while their parents' tables are still at hand. Where all
nodes try the same features, a child tries only those that varied in its parent, and the heaviest child of a
split is inferred from its parent and siblings instead of counted.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.engine.levelwise.batch import COUNTED, HELPER, INFERRED, NO_PARENT, OPEN_NODE, Batch, Kin
from hedgerow.engine.levelwise.requests import lay_out
from hedgerow.engine.nodes import LOWER_HALF
from hedgerow.runtime.kernel import inline, inline_view, kernel
from hedgerow.runtime.lanes import WIDTH

_FIRST_BUFFER = 1 << 18
"""Counts enough for a small table's rounds, so that its buffers never grow."""
_NONE = np.empty(0, np.int64)


class Lists(NamedTuple):
    """Lists of features, end to end."""

    starts: np.ndarray
    features: np.ndarray


class _Offers(NamedTuple):
    """The features that the waiting nodes may try."""

    lists: Lists
    which: np.ndarray
    """For each node, the list that it takes if it has no parent in the last batch."""
    of_parents: Lists
    n_occupied: np.ndarray
    """That of the last batch."""


class _Taken(NamedTuple):
    nodes: np.ndarray
    n_features: np.ndarray
    sibling_ends: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    features: np.ndarray
    parent_slots: np.ndarray


class Frontier:
    def __init__(self, roots: np.ndarray, widths: np.ndarray, round_size: int, infers: bool) -> None:
        self.waiting = roots
        self._widths, self._round_size, self._infers = widths, round_size, infers
        self._before: Batch | None = None
        self._buffers = list(np.empty((2, _FIRST_BUFFER), np.int32))

    def take(self, lists: Lists, which: np.ndarray, tallies: np.ndarray) -> tuple[Batch, Kin | None]:
        """As many nodes as the budget allows, and at least one. Node i is offered the list `which[i]`."""
        before = self._before
        of_parents = Lists(before.slots.feature_starts, before.slots.features) if before else lists
        n_occupied = before.n_occupied if before else _NONE
        offers = _Offers(lists, np.ascontiguousarray(which), of_parents, n_occupied)
        n_nodes, n_classes, n_slots = _measure(self.waiting, offers, self._widths, self._round_size)
        sizes = n_nodes, n_nodes, n_classes, n_classes, n_slots, n_slots
        taken = _Taken(np.empty(n_nodes, OPEN_NODE), *[np.empty(size, np.int64) for size in sizes])
        _take(self.waiting, offers, tallies, taken)
        nodes, self.waiting = taken.nodes, self.waiting[n_nodes:]

        slots = lay_out(
            nodes["index"], nodes["n_classes"], taken.classes, taken.n_features, taken.features, self._widths
        )
        batch = Batch(
            nodes,
            slots,
            tables=self._free_tables(slots.starts[-1] + WIDTH),
            weights=taken.weights,
            is_partial=np.zeros(n_nodes, np.bool_),
            is_scored=nodes["role"] != HELPER,
            min_sides=np.zeros(n_nodes, np.int64),
            n_occupied=np.empty(n_slots, np.int64),
        )
        self._before = batch if self._infers else None
        return batch, Kin(before, taken.parent_slots, taken.sibling_ends) if before else None

    def put(self, children: np.ndarray, is_wanted: np.ndarray, again: np.ndarray) -> None:
        """After a round: the new `children`, family by family, and the nodes to ask about `again`."""
        queued = np.empty(len(children) + len(again) + len(self.waiting), OPEN_NODE)
        self.waiting = queued[: _line_up(children, is_wanted, self._infers, (again, self.waiting), queued)]

    def _free_tables(self, size: int) -> np.ndarray:
        """Buffers are kept, since the first touch of new memory costs more than filling it."""
        if self._infers:  # the last batch's tables are still needed
            self._buffers.reverse()
        if len(self._buffers[0]) < size:
            self._buffers[0] = np.empty(2 * size, np.int32)
        return self._buffers[0][:size]


@inline_view
def _offered(offers: _Offers, at: int, parent: int) -> tuple[np.ndarray, range]:
    """An array of features, and the places in it that are offered to the waiting node `at`."""
    lists, number = (offers.lists, offers.which[at]) if parent == NO_PARENT else (offers.of_parents, parent)
    return lists.features, range(lists.starts[number], lists.starts[number + 1])


@inline
def _is_tried(offers: _Offers, parent: int, place: int) -> bool:
    return parent == NO_PARENT or offers.n_occupied[place] > 1


@kernel
def _measure(
    waiting: np.ndarray, offers: _Offers, widths: np.ndarray, round_size: int
) -> tuple[int, int, int]:
    """How many nodes fit the round, and how many classes and slots they have in all."""
    size = n_classes = n_slots = 0
    for at in range(len(waiting)):
        node, n_tried, n_codes = waiting[at], 0, 0
        features, places = _offered(offers, at, node.parent)
        for place in places:
            if _is_tried(offers, node.parent, place):
                n_tried, n_codes = n_tried + 1, n_codes + widths[features[place]]
        if node.role != INFERRED:
            size += node.n_classes * n_codes + 1
            if at and size > round_size:
                return at, n_classes, n_slots
        n_classes, n_slots = n_classes + node.n_classes, n_slots + n_tried
    return len(waiting), n_classes, n_slots


@kernel
def _take(waiting: np.ndarray, offers: _Offers, tallies: np.ndarray, taken: _Taken) -> None:
    """Fill `taken` from the head of the queue, with the counted nodes first."""
    owner = position = slot = 0
    for takes_inferred in (False, True):
        n_counted = 0
        for at in range(len(taken.nodes)):
            node = waiting[at]
            n_counted += node.role != INFERRED
            if (node.role == INFERRED) != takes_inferred:
                continue
            for tally in tallies[node.first_tally : node.first_tally + node.n_classes]:
                taken.classes[position], taken.weights[position] = tally >> 32, tally & LOWER_HALF
                position += 1
            first_slot = slot
            features, places = _offered(offers, at, node.parent)
            for place in places:
                if _is_tried(offers, node.parent, place):
                    taken.features[slot], taken.parent_slots[slot] = features[place], place
                    slot += 1
            taken.nodes[owner] = node
            taken.n_features[owner], taken.sibling_ends[owner] = slot - first_slot, n_counted
            owner += 1


@kernel
def _line_up(
    children: np.ndarray,
    is_wanted: np.ndarray,
    infers: bool,
    older: tuple[np.ndarray, np.ndarray],
    queued: np.ndarray,
) -> int:
    """Fill `queued`, and return its length. An inferred child comes straight after its siblings."""
    n_queued = first = 0
    while first < len(children):
        end = first + children[first].n_siblings + 1
        heaviest, n_closed = first, 0
        for child in range(first, end):
            n_closed += not is_wanted[child]
            if children[child].weight >= children[heaviest].weight:
                heaviest = child
        # Inferring costs the tables of the closed siblings, and saves one.
        is_inferred = infers and is_wanted[heaviest] and n_closed <= 1
        for child in range(first, end):
            if child != heaviest and (is_wanted[child] or is_inferred):
                _put(queued, n_queued, children[child], COUNTED if is_wanted[child] else HELPER, infers)
                n_queued += 1
        if is_wanted[heaviest]:
            _put(queued, n_queued, children[heaviest], INFERRED if is_inferred else COUNTED, infers)
            n_queued += 1
        first = end

    for nodes in older:  # their parents' tables are gone
        for at in range(len(nodes)):
            if nodes[at].role != HELPER:
                _put(queued, n_queued, nodes[at], COUNTED, False)
                n_queued += 1
    return n_queued


@inline
def _put(queued: np.ndarray, at: int, node: np.void, role: int, keeps_parent: bool) -> None:
    queued[at] = node
    queued[at].role = role
    if not keeps_parent:
        queued[at].parent = NO_PARENT
