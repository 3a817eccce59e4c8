"""One finished tree, in the order that makes equal trees equal arrays."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.engine.nodes import (
    FEATURE_SHIFT,
    LEAF_SPAN,
    LINK_SHIFT,
    MAX_FEATURES,
    SPAN_SHIFT,
    feature_of,
    is_leaf,
    link_of,
    make_leaf,
)
from hedgerow.runtime.hashing import mix
from hedgerow.runtime.kernel import inline, kernel

_RECENT_LEAVES = 1024


class Tree(NamedTuple):
    nodes: np.ndarray
    """Level by level, left to right."""
    tallies: np.ndarray
    """Leaves with the same class weights mostly share their tallies."""
    ranks: np.ndarray
    """The uint8 rank of every level of every category."""


def pack_tree(nodes: np.ndarray, tallies: np.ndarray, ranks: np.ndarray) -> Tree:
    """The tree that can be reached from `nodes[0]`, where nodes may lie in any order."""
    packed, shared = np.empty(len(nodes), np.int64), np.empty(len(tallies), np.int64)
    n_nodes, n_tallies = _pack(nodes, tallies, np.zeros(_RECENT_LEAVES, np.int64), packed, shared)
    return Tree(packed[:n_nodes], shared[:n_tallies].copy(), ranks)


@kernel
def _pack(
    nodes: np.ndarray, tallies: np.ndarray, recent: np.ndarray, packed: np.ndarray, shared: np.ndarray
) -> tuple[int, int]:
    packed[0] = 0  # until its turn comes, a packed node holds its old position
    index, n_nodes, n_tallies = 0, 1, 0
    while index < n_nodes:
        old = packed[uint64(index)]
        node = nodes[uint64(old)]
        if is_leaf(node):
            own = tallies[link_of(node) : link_of(node) + feature_of(node)]
            digest = 0
            for tally in own:
                digest = mix(digest, tally)
            slot = uint64(digest & (_RECENT_LEAVES - 1))
            if not _holds(recent[slot], shared, own):
                recent[slot] = make_leaf(n_tallies, len(own))
                for tally in own:
                    shared[uint64(n_tallies)] = tally
                    n_tallies += 1
            packed[uint64(index)] = recent[slot]
        else:
            packed[uint64(n_nodes)], packed[uint64(n_nodes + 1)] = (
                old + link_of(node),
                old + link_of(node) + 1,
            )
            packed[uint64(index)] = node & ((1 << LINK_SHIFT) - 1) | (n_nodes - index) << LINK_SHIFT
            n_nodes += 2
        index += 1
    return n_nodes, n_tallies


@inline
def _holds(leaf: int, shared: np.ndarray, tallies: np.ndarray) -> bool:
    same = feature_of(leaf) == len(tallies)
    for i in range(len(tallies) if same else 0):
        same &= shared[uint64(link_of(leaf) + i)] == tallies[i]
    return same


def class_weights(tree: Tree, n_classes: int) -> np.ndarray:
    """The training weight of each class at each node, as a (nodes, classes) array."""
    weights = np.zeros((len(tree.nodes), n_classes), np.int32)
    _add_up(tree.nodes, tree.tallies, weights)
    return weights


@kernel
def _add_up(nodes: np.ndarray, tallies: np.ndarray, weights: np.ndarray) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if is_leaf(node):
            for tally in tallies[link_of(node) : link_of(node) + feature_of(node)]:
                weights[index, tally >> 32] = tally
        else:
            left = index + link_of(node)
            for label in range(weights.shape[1]):
                weights[index, label] = weights[left, label] + weights[left + 1, label]


class Fields(NamedTuple):
    """The parts of nodes, an array each, for code outside kernels."""

    low: np.ndarray
    span: np.ndarray
    feature: np.ndarray
    link: np.ndarray
    is_leaf: np.ndarray


def fields_of(nodes: np.ndarray) -> Fields:
    link = (nodes.view(np.uint64) >> LINK_SHIFT).view(np.int64)
    span = nodes >> SPAN_SHIFT & 255
    return Fields(nodes & 255, span, nodes >> FEATURE_SHIFT & (MAX_FEATURES - 1), link, span == LEAF_SPAN)


def nodes_of(
    low: np.ndarray | int, span: np.ndarray | int, feature: np.ndarray, link: np.ndarray
) -> np.ndarray:
    low, span, feature, link = (np.asarray(part, np.int64) for part in (low, span, feature, link))
    return low | span << SPAN_SHIFT | feature << FEATURE_SHIFT | link << LINK_SHIFT
