"""What the grower asks of the rows. An answer is one int32 vector, and the answers of shards add up.

A request is whole in itself: it holds the trees so far, so whoever answers needs no memory of earlier ones.
A *slot* is one feature at one node. Its answer is a *table*: weights by (class of the node, code).
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numba import uint64

from hedgerow.engine.nodes import LEAF_SPAN, MAX_NODES, SPAN_SHIFT
from hedgerow.engine.tree import fields_of
from hedgerow.runtime.kernel import inline, inline_view
from hedgerow.runtime.state import State, array_of, require
from hedgerow.table.bins import N_CODES, Bins, starts_of

COUNT_BYTES = 4


def widths_of(bins: Bins) -> np.ndarray:
    """How many codes, or ranks, each feature has."""
    return np.concatenate([bins.n_edges + 2, np.minimum(bins.n_levels + 1, N_CODES)])


class Slots(NamedTuple):
    """The slots of some nodes, node after node. All arrays are int64."""

    nodes: np.ndarray
    class_starts: np.ndarray
    classes: np.ndarray
    """The classes to count at each node, ascending."""
    feature_starts: np.ndarray
    """Each node's first slot."""
    features: np.ndarray
    owners: np.ndarray
    """Each slot's position in `nodes`."""
    starts: np.ndarray
    """Where each slot's table begins in the answer."""
    widths: np.ndarray
    """`widths_of` the bins."""


@inline_view
def classes_of(slots: Slots, owner: int) -> np.ndarray:
    return slots.classes[slots.class_starts[owner] : slots.class_starts[owner + 1]]


@inline
def width_of(slots: Slots, slot: int) -> int:
    return slots.widths[uint64(slots.features[uint64(slot)])]


def lay_out(
    nodes: np.ndarray,
    n_classes: np.ndarray,
    classes: np.ndarray,
    n_features: np.ndarray,
    features: np.ndarray,
    widths: np.ndarray,
) -> Slots:
    owners = np.arange(len(nodes)).repeat(n_features)
    starts = starts_of(n_classes[owners] * widths[features])
    nodes = np.ascontiguousarray(nodes)
    return Slots(
        nodes, starts_of(n_classes), classes, starts_of(n_features), features, owners, starts, widths
    )


def part_of(slots: Slots, first: int, end: int) -> Slots:
    """The slots from `first` up to `end`, and the nodes that they belong to."""
    low, high = slots.owners[first], slots.owners[end - 1] + 1
    class_starts = slots.class_starts[low : high + 1]
    return Slots(
        slots.nodes[low:high],
        class_starts - class_starts[0],
        slots.classes[class_starts[0] : class_starts[-1]],
        np.minimum(np.maximum(slots.feature_starts[low : high + 1], first), end) - first,
        slots.features[first:end],
        slots.owners[first:end] - low,
        slots.starts[first : end + 1] - slots.starts[first],
        slots.widths,
    )


@dataclass(frozen=True)
class Census:
    """The first request for some trees: what each one's sample holds."""

    keys: np.ndarray
    """The key that each tree's rows are drawn with."""
    n_classes: int
    n_level_codes: int

    @property
    def size(self) -> int:
        """The length of the answer."""
        return len(self.keys) * (1 + self.n_classes * (1 + self.n_level_codes))

    def parts(self, answer: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Views of an answer: rows by tree, weights by (tree, class), and weights by (tree, level, class)."""
        n_trees = len(self.keys)
        n_rows, by_class, by_level = np.split(answer, [n_trees, n_trees * (1 + self.n_classes)])
        return (
            n_rows,
            by_class.reshape(n_trees, self.n_classes),
            by_level.reshape(n_trees, self.n_level_codes, self.n_classes),
        )

    def to_state(self) -> State:
        return {"kind": "census", "keys": self.keys}


@dataclass(frozen=True)
class Count:
    """A request for the tables of some leaves of the trees so far."""

    keys: np.ndarray
    ranks: np.ndarray
    """uint8 (trees, levels)."""
    nodes: np.ndarray
    """All the trees' nodes, the roots first. Later requests only turn leaves into splits, and append."""
    slots: Slots
    tallies: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """What the leaves link to: their weights, as their parents' tables gave them. They cross no wire."""

    @property
    def size(self) -> int:
        """The length of the answer."""
        return int(self.slots.starts[-1]) + len(self.slots.nodes)

    def parts(self, answer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of an answer: the slots' tables end to end, and by node the shards that withheld it.

        A shard that keeps its rows of a node to itself gives zeros for the node's tables, and 1 for its mark.
        The grower then splits that node on the other shards' rows, and infers no sibling from it.
        """
        return answer[: self.slots.starts[-1]], answer[self.slots.starts[-1] :]

    def to_state(self) -> State:
        slots = self.slots
        return {
            "kind": "count",
            "keys": self.keys,
            "ranks": self.ranks,
            "nodes": np.where(fields_of(self.nodes).is_leaf, LEAF_SPAN << SPAN_SHIFT, self.nodes),
            "asked": slots.nodes.astype(np.uint32),
            "n_classes": np.diff(slots.class_starts).astype(np.uint32),
            "classes": slots.classes.astype(np.uint32),
            "n_features": np.diff(slots.feature_starts).astype(np.uint32),
            "features": slots.features.astype(np.uint32),
        }


Request = Census | Count


class Source(Protocol):
    """All that the grower knows of the rows."""

    def answer(self, request: Request) -> np.ndarray:
        """An int32 vector of length `request.size`: the sum of every shard's answer."""


def request_from_state(state: State, bins: Bins, n_classes: int, max_bytes: int) -> Request:
    """A request that came over a wire, checked against the holder's own bins and its limit on an answer."""
    require(state["kind"] in ("census", "count"), "the kind of request is unknown")
    keys = array_of(state, "keys", np.int64)
    require(len(keys) > 0, "the request names no tree")
    request: Request
    if state["kind"] == "census":
        request = Census(keys, n_classes, int(bins.level_starts[-1]))
    else:
        nodes, ranks = array_of(state, "nodes", np.int64), array_of(state, "ranks", np.uint8, ndim=2)
        request = Count(keys, ranks, nodes, _slots_from_state(state, bins, n_classes))
        _check_trees(request, bins)
    require(request.size * COUNT_BYTES <= max_bytes, "the answer would be too large")
    return request


def _slots_from_state(state: State, bins: Bins, n_all_classes: int) -> Slots:
    asked, n_classes, classes, n_features, features = (
        array_of(state, key, np.uint32).astype(np.int64)
        for key in ("asked", "n_classes", "classes", "n_features", "features")
    )
    require(len(asked) == len(n_classes) == len(n_features), "the nodes asked about are miscounted")
    require(n_classes.sum() == len(classes) and n_features.sum() == len(features), "the slots are miscounted")
    require(np.all(classes < n_all_classes) and np.all(features < bins.n_features), "a slot is out of range")
    places = np.repeat(np.arange(len(asked)), n_classes) * n_all_classes + classes
    require(np.all(np.diff(places) > 0), "a node's classes are out of order")
    return lay_out(asked, n_classes, classes, n_features, features, widths_of(bins))


def _check_trees(request: Count, bins: Bins) -> None:
    n_trees, n_nodes, asked = len(request.keys), len(request.nodes), request.slots.nodes
    require(request.ranks.shape == (n_trees, bins.level_starts[-1]), "ranks do not match the levels")
    limits = np.repeat(request.slots.widths[bins.n_numeric :], bins.n_levels + 1)
    require(np.all(request.ranks < limits), "a rank is out of range")
    require(n_trees <= n_nodes <= MAX_NODES, "the count of nodes is out of range")
    fields = fields_of(request.nodes)
    splits = np.flatnonzero(~fields.is_leaf)
    require(np.all(fields.feature[splits] < bins.n_features), "a split is out of range")
    require(np.all(fields.link[splits] > 0), "a node comes before its parent")
    lefts = np.sort(splits + fields.link[splits])
    require(np.array_equal(lefts, np.arange(n_trees, n_nodes - 1, 2)), "the nodes do not form trees")
    require(n_trees + 2 * len(splits) == n_nodes, "a node has no parent")
    require(np.all(asked < n_nodes) and np.all(fields.is_leaf[asked]), "a node asked about is no leaf")
    require(len(np.unique(asked)) == len(asked), "a node is asked about twice")
