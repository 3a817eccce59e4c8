"""A forest as a few narrow arrays, and back.

Nodes lie level by level, so the children of the n-th split are nodes 2n + 1 and 2n + 2 and need no link.
"""

from collections.abc import Iterator

import numpy as np

from hedgerow.engine.forest import Forest
from hedgerow.engine.nodes import LEAF_SPAN, LOWER_HALF, MAX_FEATURES, MAX_NODES
from hedgerow.engine.tree import Tree, fields_of, nodes_of
from hedgerow.runtime.state import State, array_of, require
from hedgerow.table.bins import Bins, starts_of


def forest_to_state(forest: Forest) -> State:
    n_splits, n_tallies = np.diff(forest.node_starts) // 2, np.diff(forest.tally_starts)
    split_starts, leaf_starts = starts_of(n_splits), starts_of(n_splits + 1)
    # Filled a tree at a time, so that a large forest is not held a third time in pieces.
    state = {
        name: np.empty(size, np.min_scalar_type(int(bound)))
        for name, size, bound in (
            ("is_leaf", forest.n_nodes, 1),
            ("split_low", split_starts[-1], 255),
            ("split_span", split_starts[-1], 255),
            ("split_feature", split_starts[-1], forest.bins.n_features),
            ("leaf_first_tally", leaf_starts[-1], n_tallies.max()),
            ("leaf_n_tallies", leaf_starts[-1], forest.n_classes),
        )
    }
    for number, tree in enumerate(forest):
        fields = fields_of(tree.nodes)
        splits, leaves = np.flatnonzero(~fields.is_leaf), np.flatnonzero(fields.is_leaf)
        for name, starts, numbers in (
            ("is_leaf", forest.node_starts, fields.is_leaf),
            ("split_low", split_starts, fields.low[splits]),
            ("split_span", split_starts, fields.span[splits]),
            ("split_feature", split_starts, fields.feature[splits]),
            ("leaf_first_tally", leaf_starts, fields.link[leaves]),
            ("leaf_n_tallies", leaf_starts, fields.feature[leaves]),
        ):
            state[name][starts[number] : starts[number + 1]] = numbers
    return state | {
        "is_leaf": np.packbits(state["is_leaf"]),
        "tree_n_splits": _narrow(n_splits),
        "tree_n_tallies": _narrow(n_tallies),
        "tally_class": _narrow(forest.tallies >> 32),
        "tally_weight": _narrow(forest.tallies & LOWER_HALF),
        "ranks": forest.ranks,
        "bins": forest.bins.to_state(),
    }


def _narrow(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(int(numbers.max(initial=0))))


def forest_from_state(state: State, levels_by_column: np.ndarray, n_classes: int) -> Forest:
    """The stored forest, with every index that a kernel will follow checked."""
    bins = Bins.from_state(state["bins"], levels_by_column)
    require(bins.n_features <= MAX_FEATURES, "there are too many features")
    return Forest.of(_read_trees(state, bins, n_classes), bins, n_classes)


def _unsigned(state: State, key: str, size: int | None = None) -> np.ndarray:
    require(getattr(state[key], "dtype", None) in (np.uint8, np.uint16, np.uint32), f"{key} is not unsigned")
    numbers = array_of(state, key, state[key].dtype)
    require(size is None or len(numbers) == size, f"{key} has the wrong length")
    return numbers


def _read_trees(state: State, bins: Bins, n_classes: int) -> Iterator[Tree]:
    n_splits = _unsigned(state, "tree_n_splits").astype(np.int64)
    n_trees = len(n_splits)
    require(n_trees > 0 and n_splits.max() < MAX_NODES // 2, "the count of trees or nodes is out of range")
    split_starts, tally_starts = starts_of(n_splits), starts_of(_unsigned(state, "tree_n_tallies", n_trees))
    lows, spans, features = (
        _unsigned(state, f"split_{part}", split_starts[-1]) for part in ("low", "span", "feature")
    )
    firsts, lengths = (
        _unsigned(state, f"leaf_{part}", split_starts[-1] + n_trees) for part in ("first_tally", "n_tallies")
    )
    classes, weights = (_unsigned(state, f"tally_{part}", tally_starts[-1]) for part in ("class", "weight"))
    all_leaves = np.unpackbits(array_of(state, "is_leaf", np.uint8)).view(np.bool_)
    ranks = array_of(state, "ranks", np.uint8, ndim=2)

    require(ranks.shape == (n_trees, bins.level_starts[-1]), "ranks do not match the levels")
    require(
        np.all(classes < n_classes) and np.all((weights > 0) & (weights < 1 << 31)), "a tally is out of range"
    )
    require(np.all((lengths > 0) & (lengths <= n_classes)), "a leaf has too few or too many tallies")
    require(np.all(features < bins.n_features) and np.all(spans < LEAF_SPAN), "a split is out of range")
    last_cuts = np.concatenate([bins.n_edges, np.full(len(bins.n_levels), 255)])
    tallies = classes.astype(np.int64) << 32 | weights

    for tree in range(n_trees):
        own = slice(split_starts[tree], split_starts[tree + 1])
        own_leaves = slice(own.start + tree, own.stop + tree + 1)
        own_tallies = tallies[tally_starts[tree] : tally_starts[tree + 1]]
        is_leaf = all_leaves[own.start + own_leaves.start : own.stop + own_leaves.stop]
        splits, leaves = np.flatnonzero(~is_leaf), np.flatnonzero(is_leaf)
        require(len(splits) == n_splits[tree] == len(leaves) - 1, "a tree's nodes are miscounted")
        links = np.arange(1, len(is_leaf), 2) - splits
        require(np.all(links > 0), "a node comes before its parent")
        require(
            np.all(lows[own].astype(np.int64) + spans[own] <= last_cuts[features[own]]), "a split has no edge"
        )
        ends = firsts[own_leaves].astype(np.int64) + lengths[own_leaves]
        require(ends.max() <= min(len(own_tallies), MAX_NODES), "a leaf's tallies are out of range")
        require(_are_equal_or_apart(firsts[own_leaves], ends), "leaves share part of their tallies")
        nodes = np.empty(len(is_leaf), np.int64)
        nodes[splits] = nodes_of(lows[own], spans[own], features[own], links)
        nodes[leaves] = nodes_of(0, LEAF_SPAN, lengths[own_leaves], firsts[own_leaves])
        yield Tree(nodes, own_tallies, ranks[tree])


def _are_equal_or_apart(starts: np.ndarray, ends: np.ndarray) -> bool:
    """Of runs. Prediction keeps one share for each tally, so it cannot be in two different runs."""
    end_at = np.zeros(ends.max(), np.int64)
    end_at[starts] = ends
    distinct = np.flatnonzero(end_at)
    return np.array_equal(end_at[starts], ends) and bool(np.all(end_at[distinct[:-1]] <= distinct[1:]))
