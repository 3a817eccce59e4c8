"""Trees and the bins that they test: all that prediction needs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, log2

import numpy as np
from numba import uint64

from hedgerow.engine.nodes import (
    LOWER_HALF,
    feature_of,
    is_leaf,
    last_left_of,
    link_of,
    low_of,
    make_node,
    span_of,
)
from hedgerow.engine.sparse_walk import SparseBins
from hedgerow.engine.tree import Tree
from hedgerow.engine.walk import Edges, Ranks, Trees
from hedgerow.errors import HedgerowError
from hedgerow.runtime.kernel import kernel
from hedgerow.table.bins import N_CODES, Bins, starts_of


@dataclass(frozen=True)
class Forest:
    bins: Bins
    n_classes: int
    nodes: np.ndarray
    node_starts: np.ndarray
    tallies: np.ndarray
    tally_starts: np.ndarray
    ranks: np.ndarray
    """uint8 (trees, levels)."""

    @classmethod
    def of(cls, trees: Iterable[Tree], bins: Bins, n_classes: int) -> Forest:
        # A bytearray grows in place, so the trees are never in memory twice.
        nodes, tallies, ranks, sizes = bytearray(), bytearray(), bytearray(), []
        for tree in trees:
            nodes += tree.nodes.data
            tallies += tree.tallies.data
            ranks += tree.ranks.data
            sizes.append((len(tree.nodes), len(tree.tallies)))
        n_nodes, n_tallies = np.transpose(sizes)
        if n_nodes.sum() > LOWER_HALF:
            raise HedgerowError(f"The forest has over {LOWER_HALF:,} nodes. Grow fewer or smaller trees.")
        return cls(
            bins,
            n_classes,
            np.frombuffer(nodes, np.int64),
            starts_of(n_nodes),
            np.frombuffer(tallies, np.int64),
            starts_of(n_tallies),
            np.frombuffer(ranks, np.uint8).reshape(len(sizes), bins.level_starts[-1]),
        )

    @property
    def n_trees(self) -> int:
        return len(self.ranks)

    @property
    def n_nodes(self) -> int:
        return len(self.nodes)

    @cached_property
    def depth(self) -> float:
        """That of a balanced tree of the mean size, root and leaf counted."""
        return log2(1 + self.n_nodes / self.n_trees)

    def __iter__(self) -> Iterator[Tree]:
        nodes, tallies = (
            np.split(self.nodes, self.node_starts[1:-1]),
            np.split(self.tallies, self.tally_starts[1:-1]),
        )
        return map(Tree, nodes, tallies, self.ranks, strict=True)

    def trimmed(self) -> Forest:
        """The same forest without the features and edges that no node tests. It takes this one's nodes."""
        bins = self.bins
        if self.n_nodes > 50 * (len(bins.edges) + bins.n_features) and len(bins.n_levels) == 0:
            return self  # nearly all are in use, and the search would cost more than it saves
        # Each numeric feature has a place for each cut, and each category has one place.
        places = starts_of(np.concatenate([bins.n_edges + 1, np.ones_like(bins.n_levels)]))
        is_tested = np.zeros(places[-1] + 1, np.bool_)
        _mark_tests(self.nodes, places, bins.n_numeric, is_tested)
        is_used = np.logical_or.reduceat(is_tested[:-1], places[:-1])
        is_tested[places[:-1]] = False  # cut 0 parts gaps from values, and needs no edge
        edges_before = np.zeros(len(is_tested) + 1, np.int32)  # in place: a wide table has many millions
        edges_before[1:] = is_tested
        np.cumsum(edges_before, dtype=np.int32, out=edges_before)
        _renumber(self.nodes, places, bins.n_numeric, np.cumsum(is_used) - 1, edges_before)

        numeric, categories = np.split(is_used, [bins.n_numeric])
        keep_edge = np.delete(is_tested[: places[bins.n_numeric]], places[: bins.n_numeric])
        n_edges = np.diff(edges_before[places[: bins.n_numeric + 1]]).astype(np.int64)
        trimmed = Bins(
            bins.columns[is_used], n_edges[numeric], bins.edges[keep_edge], bins.n_levels[categories]
        )
        ranks = np.ascontiguousarray(self.ranks[:, np.repeat(categories, bins.n_levels + 1)])
        return replace(self, bins=trimmed, ranks=ranks)

    @cached_property
    def walk_trees(self) -> Trees:
        shares = np.zeros(len(self.tallies))
        _share_out(self.nodes, self.node_starts, self.tallies, self.tally_starts, shares)
        labels = (self.tallies >> 32).astype(np.uint32)
        steps_per_round = min(ceil(self.depth / 4), 4) if self.bins.n_features else 0
        return Trees(self.nodes, self.node_starts, self.tally_starts, labels, shares, steps_per_round)

    @cached_property
    def walk_ranks(self) -> Ranks | None:
        if len(self.bins.n_levels) == 0:
            return None
        codes = np.broadcast_to(np.arange(N_CODES, dtype=np.uint8), (self.n_trees, N_CODES))
        starts = np.concatenate(
            [np.zeros(self.bins.n_numeric, np.int64), N_CODES + self.bins.level_starts[:-1]]
        )
        table = np.hstack([codes, self.ranks])
        return Ranks(table.ravel(), table.shape[1], starts.astype(np.uint32))

    @cached_property
    def walk_edges(self) -> Edges:
        bins = self.bins
        uppers = np.insert(bins.edges, bins.edge_starts[:-1], np.nan)
        padded = np.concatenate([uppers, np.zeros(N_CODES)])  # a walk that rests at a leaf reads on
        return Edges(bins.columns.astype(np.uint32), starts_of(bins.n_edges + 1), padded)

    @cached_property
    def walk_sparse_bins(self) -> SparseBins:
        bins = self.bins
        features = np.full(bins.columns.max(initial=0) + 1, -1, np.int32)
        features[bins.columns] = np.arange(bins.n_features)
        zero_codes = 1 + np.diff(starts_of(bins.edges < 0)[bins.edge_starts])
        return SparseBins(features, bins.edges, bins.edge_starts, zero_codes.astype(np.uint8))


@kernel
def _mark_tests(nodes: np.ndarray, places: np.ndarray, n_numeric: int, is_tested: np.ndarray) -> None:
    for node in nodes:
        feature = len(places) - 1 if is_leaf(node) else feature_of(node)
        is_tested[uint64(places[uint64(feature)] + last_left_of(node) * (feature < n_numeric))] = True


@kernel
def _renumber(
    nodes: np.ndarray, places: np.ndarray, n_numeric: int, features: np.ndarray, edges_before: np.ndarray
) -> None:
    for index in range(len(nodes)):
        node = nodes[index]
        if not is_leaf(node):
            feature, low, span = feature_of(node), low_of(node), span_of(node)
            if feature < n_numeric:
                span = (
                    edges_before[places[feature] + last_left_of(node) + 1]
                    - edges_before[places[feature]]
                    - low
                )
            nodes[index] = make_node(low, span, features[feature], link_of(node))


@kernel
def _share_out(
    nodes: np.ndarray,
    node_starts: np.ndarray,
    tallies: np.ndarray,
    tally_starts: np.ndarray,
    shares: np.ndarray,
) -> None:
    shares[:] = 2.0**32
    for tree in range(len(node_starts) - 1):
        for node in nodes[node_starts[tree] : node_starts[tree + 1]]:
            if is_leaf(node) & (feature_of(node) > 1):
                first = tally_starts[tree] + link_of(node)
                total = 0
                for tally in range(first, first + feature_of(node)):
                    total += tallies[tally] & LOWER_HALF
                for tally in range(first, first + feature_of(node)):
                    shares[tally] = ((tallies[tally] & LOWER_HALF) << 32) // total
