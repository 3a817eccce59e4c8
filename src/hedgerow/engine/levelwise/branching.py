"""Turning the chosen splits into nodes. Every node starts as a leaf, so the trees are whole at any time."""

from typing import NamedTuple

import numpy as np

from hedgerow.engine.levelwise.batch import Batch
from hedgerow.engine.levelwise.requests import classes_of, width_of
from hedgerow.engine.nodes import low_of, make_leaf, make_node, span_of
from hedgerow.runtime.hashing import mix
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.table.bins import N_CODES

CHOICE = np.dtype([(name, np.int64) for name in ("slot", "cut", "side", "n_branches", "min_side")])
"""What becomes of a node. `cut` and `side` are those of `best_split`."""
LEAF, TRY_AGAIN = -1, -2
"""In place of a slot."""
MULTIWAY = -1
"""In place of a cut: each code of at least `min_side` gets a branch, and the heaviest takes the rest too."""


class Workspace(NamedTuple):
    sizes: np.ndarray
    tests: np.ndarray
    rest: np.ndarray
    taken: np.ndarray


def new_workspace(n_classes: int) -> Workspace:
    return Workspace(*np.empty((2, N_CODES), np.int64), *np.empty((2, n_classes), np.int64))


@kernel
def branch(
    batch: Batch,
    choices: np.ndarray,
    space: Workspace,
    nodes: np.ndarray,
    n_nodes: int,
    tallies: np.ndarray,
    n_tallies: int,
    children: np.ndarray,
) -> int:
    """Append to `nodes` and `tallies`, fill `children`, and return the new count of tallies.

    A multiway split is a chain: each test's left child is a branch, and so is the last one's right child.
    """
    slots, n_children = batch.slots, 0
    for owner in range(len(choices)):
        choice, parent = choices[owner], batch.nodes[owner]
        if choice.slot < 0:
            continue
        classes, width = classes_of(slots, owner), width_of(slots, choice.slot)
        table = batch.tables[slots.starts[choice.slot] :]
        _add_margins(table, len(classes), width, space)
        if choice.cut == MULTIWAY:
            _list_branches(space.sizes[:width], choice.min_side, space.tests)
        else:
            space.tests[0] = _place_cut(space.sizes[:width], choice.cut, choice.side)

        index, key = parent.index, parent.key
        for number in range(choice.n_branches):
            child = children[n_children]
            n_children += 1
            if number + 1 < choice.n_branches:
                test = space.tests[number]
                nodes[index] = test | make_node(0, 0, slots.features[choice.slot], n_nodes - index)
                _take(table, len(classes), width, test, space)
                child.index, child.key, weights = n_nodes, mix(key, 0), space.taken
                index, key = n_nodes + 1, mix(key, 1)
                n_nodes += 2
            else:
                child.index, child.key, weights = index, key, space.rest
            first_tally, weight = n_tallies, 0
            for position in range(len(classes)):
                if weights[position]:
                    tallies[n_tallies] = classes[position] << 32 | weights[position]
                    n_tallies += 1
                    weight += weights[position]
            child.first_tally, child.n_classes = first_tally, n_tallies - first_tally
            nodes[child.index] = make_leaf(first_tally, child.n_classes)
            child.tree, child.depth, child.weight = parent.tree, parent.depth + 1, weight
            child.n_attempts, child.legacy = 0, parent.legacy
            child.parent, child.n_siblings = owner, choice.n_branches - 1
    return n_tallies


@inline
def _add_margins(table: np.ndarray, n_classes: int, width: int, space: Workspace) -> None:
    sizes = space.sizes
    for code in range(width):
        sizes[code] = 0
    for position in range(n_classes):
        row, total = table[position * width :], 0
        for code in range(width):
            sizes[code] += row[code]
            total += row[code]
        space.rest[position] = total


@inline
def _take(table: np.ndarray, n_classes: int, width: int, test: int, space: Workspace) -> None:
    """Move the class weights that go left from `space.rest` to `space.taken`."""
    for position in range(n_classes):
        row, total = table[position * width + low_of(test) :], 0
        for code in range(span_of(test) + 1):
            total += row[code]
        space.taken[position] = total
        space.rest[position] -= total


@inline
def heaviest_code(sizes: np.ndarray) -> int:
    heaviest = 0
    for code in range(len(sizes)):
        if sizes[code] > sizes[heaviest]:
            heaviest = code
    return heaviest


@inline
def _list_branches(sizes: np.ndarray, min_side: int, tests: np.ndarray) -> None:
    heaviest, n_tests = heaviest_code(sizes), 0
    for code in range(len(sizes)):
        if sizes[code] >= min_side and code != heaviest:
            tests[n_tests] = make_node(code, 0, 0, 0)
            n_tests += 1


@inline
def _place_cut(sizes: np.ndarray, cut: int, side: int) -> int:
    """The test that the depth-first kernel would make: amid the unused codes above the cut."""
    low = int(side == 1)
    if side < 0:  # no missing value came this way, so one will follow the heavier child
        excess = 0
        for code in range(len(sizes)):
            excess += sizes[code] if code > cut else -sizes[code]
        low = int(excess > 0)
    if cut > 0:
        above = cut + 1
        while sizes[above] == 0:
            above += 1
        cut += (above - cut - 1) // 2
    return make_node(low, cut - low, 0, 0)
