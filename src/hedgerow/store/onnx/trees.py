"""A forest as one `TreeEnsemble`, whose trees give the numbers of their leaves for a table of class shares.

Sets of levels would grow with nodes times levels. Instead a lookup turns a category into its rank in each
tree, and nodes compare ranks as they do numbers, so the graph grows with nodes plus trees times levels.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx import numpy_helper

from hedgerow.engine.forest import Forest
from hedgerow.engine.tree import Fields, fields_of
from hedgerow.errors import HedgerowError
from hedgerow.store.onnx.graph import ML, Graph, refuse_if_over_limit

_AT_MOST, _BELOW, _EQUAL = 0, 1, 4
_LEAST_BYTES_PER_NODE = 20


class Source(NamedTuple):
    """Where a forest's features come from."""

    block: Callable[[np.ndarray], str]
    codes: Callable[[int], str]
    zeros: Callable[[], str]


class _Tests(NamedTuple):
    inputs: np.ndarray
    modes: np.ndarray
    thresholds: np.ndarray
    takes_gaps: np.ndarray


def forest_probabilities(graph: Graph, forest: Forest, source: Source) -> str:
    """What `predict_proba` gives, to the last bit."""
    refuse_if_over_limit(forest.n_nodes * _LEAST_BYTES_PER_NODE)
    nodes = fields_of(forest.nodes)
    trees = np.repeat(np.arange(forest.n_trees), np.diff(forest.node_starts))
    splits, leaves = np.flatnonzero(~nodes.is_leaf), np.flatnonzero(nodes.is_leaf)
    inputs, tests = _tests(graph, forest, source, Fields(*(part[splits] for part in nodes)), trees[splits])
    lefts = splits + nodes.link[splits]
    rights = lefts + 1

    numbers = np.empty(forest.n_nodes, np.int64)
    numbers[splits], numbers[leaves] = np.arange(len(splits)), np.arange(len(leaves))
    # A root must be a split, so a tree that is one leaf gets a split with that leaf on both sides.
    roots = forest.node_starts[:-1]
    stumps, root_numbers = roots[nodes.is_leaf[roots]], numbers[roots]
    root_numbers[nodes.is_leaf[roots]] = len(splits) + np.arange(len(stumps))
    lefts, rights = np.append(lefts, stumps), np.append(rights, stumps)
    tests = _Tests(*(np.pad(part, (0, len(stumps))) for part in tests))

    firsts = forest.tally_starts[trees[leaves]] + nodes.link[leaves]
    shares, share_rows = _leaf_shares(forest, firsts, nodes.feature[leaves])
    reached = graph(
        "TreeEnsemble",
        inputs,
        domain=ML,
        n_targets=forest.n_trees,
        tree_roots=root_numbers,
        nodes_featureids=tests.inputs,
        nodes_modes=numpy_helper.from_array(tests.modes),
        nodes_splits=numpy_helper.from_array(tests.thresholds),
        nodes_missing_value_tracks_true=tests.takes_gaps.astype(np.int64),
        nodes_truenodeids=numbers[lefts],
        nodes_trueleafs=nodes.is_leaf[lefts].astype(np.int64),
        nodes_falsenodeids=numbers[rights],
        nodes_falseleafs=nodes.is_leaf[rights].astype(np.int64),
        leaf_targetids=trees[leaves],
        leaf_weights=numpy_helper.from_array(share_rows.astype(np.float64)),
    )
    votes = graph("ReduceSum", graph("Gather", shares, graph.cast(reached, np.int64)), [1], keepdims=0)
    return graph("Div", votes, forest.n_trees * 2.0**32)


def _tests(
    graph: Graph, forest: Forest, source: Source, splits: Fields, trees: np.ndarray
) -> tuple[str, _Tests]:
    """The matrix that the trees read, and the test that sends a row left at each split."""
    bins, cuts = forest.bins, splits.low + splits.span
    is_numeric, is_one_rank = splits.feature < bins.n_numeric, splits.low > 1
    if np.any(is_one_rank & (is_numeric | (splits.span > 0))):
        raise HedgerowError(
            "The model has a split that Hedgerow does not grow, and ONNX cannot make. Refit it."
        )
    tests = _Tests(
        splits.feature.copy(),
        np.where(is_one_rank, _EQUAL, _AT_MOST).astype(np.uint8),
        cuts.astype(np.float64),
        splits.low == 0,
    )
    uppers = forest.walk_edges
    tests.thresholds[is_numeric] = uppers.uppers[uppers.starts[splits.feature[is_numeric]] + cuts[is_numeric]]
    is_for_gaps = is_numeric & (cuts == 0)
    tests.modes[is_for_gaps], tests.thresholds[is_for_gaps] = _BELOW, -np.inf

    blocks = [source.block(bins.columns[: bins.n_numeric])] if bins.n_numeric else []
    inputs, width = np.empty((len(bins.n_levels), forest.n_trees), np.int64), bins.n_numeric
    for category, column in enumerate(bins.columns[bins.n_numeric :].tolist()):
        own = forest.ranks[:, bins.level_starts[category] : bins.level_starts[category + 1]]
        orders: dict[bytes, int] = {}  # trees that rank the levels alike share an input
        inputs[category] = [width + orders.setdefault(ranks.tobytes(), len(orders)) for ranks in own]
        table = np.frombuffer(b"".join(orders), np.uint8).reshape(len(orders), -1).T
        ranks = graph.cast(graph("Gather", table, graph("Squeeze", source.codes(column), [1])), np.float64)
        blocks.append(graph("Where", graph("Equal", ranks, 0.0), np.nan, ranks))
        width += len(orders)
    tests.inputs[~is_numeric] = inputs[splits.feature[~is_numeric] - bins.n_numeric, trees[~is_numeric]]
    return graph("Concat", *(blocks or [source.zeros()]), axis=1), tests


def _leaf_shares(forest: Forest, firsts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A table of class shares in units of 2**-32, and each leaf's row. Pure leaves share a row a class."""
    labels, shares = forest.walk_trees.labels, forest.walk_trees.shares
    keys = np.where(
        lengths == 1, -1 - labels[firsts].astype(np.int64), firsts * (forest.n_classes + 1) + lengths
    )
    _, examples, rows = np.unique(keys, return_index=True, return_inverse=True)
    refuse_if_over_limit(8 * len(examples) * forest.n_classes)
    table, firsts, lengths = np.zeros((len(examples), forest.n_classes)), firsts[examples], lengths[examples]
    for rank in range(lengths.max()):
        longer = np.flatnonzero(lengths > rank)
        table[longer, labels[firsts[longer] + rank]] += shares[firsts[longer] + rank]
    return table, rows
