"""The tables of one round's nodes: inferring a sibling's, and making one ready for the scorer."""

from typing import NamedTuple

import numpy as np

from hedgerow.engine.levelwise.requests import Slots, classes_of, width_of
from hedgerow.engine.scores import Totals
from hedgerow.runtime.kernel import inline, inline_view, kernel
from hedgerow.runtime.lanes import WIDTH, integers, largest, last, load, running_sum, store, where
from hedgerow.table.bins import N_CODES

COUNTED, INFERRED, HELPER = range(3)
"""A node's role. A helper will not be split, and is counted so that its larger sibling can be inferred."""

OPEN_NODE = np.dtype(
    [
        *((name, np.int64) for name in ("index", "tree", "depth", "key", "weight")),
        ("first_tally", np.int64),
        ("n_classes", np.int64),
        ("parent", np.int64),  # its place in the last batch, or NO_PARENT
        ("n_siblings", np.int64),
        ("role", np.int64),
        ("n_attempts", np.int64),  # how often the features asked for were not enough
        ("legacy", np.int64),  # the chooser's own note, which children inherit
    ]
)

NO_PARENT = -1
INCONSISTENT = -1


class Batch(NamedTuple):
    """The nodes of a round, the counted ones first."""

    nodes: np.ndarray
    slots: Slots
    tables: np.ndarray
    """Laid out by `slots`, with a lane to spare at the end."""
    weights: np.ndarray
    """What the parent's table gave for each of `slots.classes`."""
    is_partial: np.ndarray
    """For each node, whether a shard withheld rows that the parent's table holds."""
    is_scored: np.ndarray
    min_sides: np.ndarray
    """For each node, the least weight of a child, where that is more than its tree asks."""
    n_occupied: np.ndarray
    """For each slot, once read, the codes that hold rows, or INCONSISTENT."""


class Kin(NamedTuple):
    """What a batch's inferred tables are made from."""

    before: Batch
    parent_slots: np.ndarray
    """For each slot, the same feature's slot at the parent, in `before`."""
    sibling_ends: np.ndarray
    """For each inferred node, where its siblings end among the batch's nodes."""


class Sums(NamedTuple):
    """One slot as the scorer reads it. Classes without weight are left out."""

    left: np.ndarray
    """(classes, codes): the weight up to and including each code."""
    sizes: np.ndarray
    """The weight at each code."""
    codes: np.ndarray
    weights: np.ndarray
    shares: np.ndarray


def new_sums(n_classes: int) -> Sums:
    return Sums(
        np.empty((n_classes, N_CODES), np.int32),
        np.empty(N_CODES, np.int32),
        np.arange(N_CODES, dtype=np.int32),
        np.empty(n_classes, np.int32),
        np.empty(n_classes, np.float32),
    )


@kernel
def infer(batch: Batch, kin: Kin, first: int, end: int) -> None:
    """Fill the inferred tables among the slots `first` up to `end`: the parent's less the siblings'."""
    slots = batch.slots
    for slot in range(first, end):
        owner = slots.owners[slot]
        if batch.nodes[owner].role == INFERRED and batch.is_scored[owner]:
            _take_in(batch, slot, kin.before, kin.parent_slots[slot], False)
            offset, sibling_end = slot - slots.feature_starts[owner], kin.sibling_ends[owner]
            for sibling in range(sibling_end - batch.nodes[owner].n_siblings, sibling_end):
                _take_in(batch, slot, batch, slots.feature_starts[sibling] + offset, True)


@inline
def _take_in(batch: Batch, slot: int, other: Batch, other_slot: int, subtract: bool) -> None:
    """Copy, or subtract, another slot's rows of the classes that both have."""
    classes = classes_of(batch.slots, batch.slots.owners[slot])
    other_classes = classes_of(other.slots, other.slots.owners[other_slot])
    width, there = width_of(batch.slots, slot), 0
    for here in range(len(classes)):
        while there < len(other_classes) and other_classes[there] < classes[here]:
            there += 1
        if there < len(other_classes) and other_classes[there] == classes[here]:
            target = batch.tables[batch.slots.starts[slot] + here * width :]
            source = other.tables[other.slots.starts[other_slot] + there * width :]
            whole = width & -WIDTH
            for code in range(0, whole, WIDTH):
                lanes = load(source, code)
                store(target, code, load(target, code) - lanes if subtract else lanes)
            for code in range(whole, width):
                target[code] = target[code] - source[code] if subtract else source[code]


@inline
def read_slot(batch: Batch, slot: int, sums: Sums) -> int:
    """Fill `sums`, and return how many classes it holds; 0 if the slot cannot be split."""
    slots = batch.slots
    owner, width = slots.owners[slot], width_of(slots, slot)
    batch.n_occupied[slot] = 0
    if not batch.is_scored[owner]:
        return 0
    for start in range(0, width, WIDTH):
        store(sums.sizes, start, 0)
    n_classes, signs, agrees, at = 0, integers(0), True, slots.starts[slot]
    for expected in batch.weights[slots.class_starts[owner] : slots.class_starts[owner + 1]]:
        left, before = sums.left[n_classes], integers(0)
        for start in range(0, width, WIDTH):
            lanes = where(load(sums.codes, start) < width, load(batch.tables, at + start), 0)
            signs = signs | lanes
            store(sums.sizes, start, load(sums.sizes, start) + lanes)
            running = running_sum(lanes)
            store(left, start, running + before)
            before += last(running)
        weight = largest(before)
        agrees &= (weight == expected) | (batch.is_partial[owner] & (0 <= weight < expected))
        sums.weights[n_classes] = weight
        n_classes += weight > 0
        at += width

    occupied = integers(0)
    for start in range(0, width, WIDTH):
        occupied += where(load(sums.sizes, start) > 0, integers(1), 0)
    n_occupied = largest(running_sum(occupied))
    if not agrees or largest(where(signs < 0, integers(1), 0)):
        n_occupied = INCONSISTENT
    batch.n_occupied[slot] = n_occupied
    return n_classes if n_occupied > 1 and n_classes > 1 else 0


@inline
def weigh(sums: Sums, n_classes: int) -> int:
    """The weight of the slot in `sums`. Its classes' shares are filled in."""
    weight = 0
    for label in range(n_classes):
        weight += sums.weights[label]
    for label in range(n_classes):
        sums.shares[label] = np.float32(sums.weights[label]) / np.float32(weight)
    return weight


@inline_view
def totals_of(sums: Sums, n_classes: int, weight: int, min_side: int, criterion: int) -> Totals:
    return Totals(sums.weights[:n_classes], sums.shares[:n_classes], weight, min_side, criterion)
