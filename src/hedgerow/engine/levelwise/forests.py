"""A forest from a source of counts: whole, or down to subtrees that the depth-first kernel finishes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hedgerow.engine.bagging import Sample
from hedgerow.engine.counts import rows_of
from hedgerow.engine.grow import Limits
from hedgerow.engine.levelwise.grower import grow
from hedgerow.engine.levelwise.random_splits import RandomSplits
from hedgerow.engine.levelwise.requests import Count, lay_out, widths_of
from hedgerow.engine.levelwise.sapling import Counts, Sapling
from hedgerow.engine.nodes import LINK_SHIFT, MAX_NODES
from hedgerow.engine.ranks import ranks_from_counts
from hedgerow.engine.training import SUBSPACE_STREAM, Grower, Growth, tree_key
from hedgerow.engine.tree import Tree, fields_of, pack_tree
from hedgerow.errors import HedgerowError


class Subtree(NamedTuple):
    """An open node, with all that the depth-first kernel needs beside its rows."""

    tree: int
    """Its tree's number in the forest."""
    key: int
    depth: int
    weight: int
    limits: Limits
    """Its tree's limits, with the depth that is left."""
    pool: np.ndarray
    ranks: np.ndarray
    spent: np.ndarray
    """The features that its ancestors could not split on."""

    def finish(self, grower: Grower, entries: np.ndarray, labels: np.ndarray) -> Tree:
        """Grow it depth first from its `entries`, in any order. `labels` are those of `grower`'s rows."""
        entries = entries[np.argsort(labels[rows_of(entries)], kind="stable")]
        classes, starts, sizes = np.unique(labels[rows_of(entries)], return_index=True, return_counts=True)
        sample = Sample(entries, classes, sizes, np.add.reduceat(entries >> 32, starts))
        return grower.grow_from(sample, self.ranks, self.pool, self.limits, self.key, self.spent.tolist())


class Tops:
    """The trees with the numbers `trees` of the forest that `seed` stands for, grown together.

    Nodes that weigh no more than `subtree_weight` are left open, as `subtrees`.
    """

    def __init__(
        self, counts: Counts, growth: Growth, trees: range, seed: int, n_threads: int, subtree_weight: int = 0
    ) -> None:
        self._counts, self._growth = counts, growth
        self._sapling = Sapling(counts, trees, seed, ranks_from_counts)
        pools = [growth.subspace(tree_key(seed, number, SUBSPACE_STREAM)) for number in trees]
        chooser = RandomSplits(self._sapling, growth, pools, counts.bins.n_features)
        parked = grow(counts, self._sapling, chooser, n_threads, subtree_weight)
        self._open = parked.take(np.lexsort((parked["key"], parked["tree"])))
        fields = self._open[["tree", "depth", "key", "weight", "legacy"]].tolist()
        self.subtrees = [
            Subtree(
                trees[tree],
                key,
                depth,
                weight,
                chooser.limits[tree]._replace(max_depth=chooser.max_depth - depth),
                pools[tree],
                self._sapling.ranks[tree],
                chooser.spent_features(legacy),
            )
            for tree, depth, key, weight, legacy in fields
        ]

    def request(self) -> Count:
        """The request for which `Shard.entries` gives the rows of each of `subtrees`."""
        none, zeros = np.empty(0, np.int64), np.zeros(len(self._open), np.int64)
        widths = widths_of(self._counts.bins)
        return self._sapling.request(lay_out(self._open["index"], zeros, none, zeros, none, widths))

    def trees(self, finished: Iterable[Tree] = ()) -> Iterator[Tree]:
        """The whole trees, given a finished tree for each of `subtrees`, in their order."""
        parts = iter(finished)
        for position in range(len(self._sapling.keys)):
            places = self._open["index"][self._open["tree"] == position].tolist()
            if places:
                tree = self._graft(position, [(place, next(parts)) for place in places])
            else:
                tree = self._sapling.tree(position)
            yield self._growth.cut_back(tree, self._counts.n_classes)

    def _graft(self, position: int, parts: list[tuple[int, Tree]]) -> Tree:
        sapling = self._sapling
        nodes = np.concatenate([sapling.nodes, *(part.nodes for _, part in parts)])
        tallies = np.concatenate([sapling.tallies, *(part.tallies for _, part in parts)])
        if max(len(nodes), len(tallies)) > MAX_NODES:
            raise HedgerowError(f"A tree would have over {MAX_NODES:,} nodes. Raise min_samples_leaf.")
        start, first_tally = len(sapling.nodes), len(sapling.tallies)
        for place, part in parts:
            is_leaf = fields_of(part.nodes).is_leaf
            nodes[start : start + len(is_leaf)] += (is_leaf * first_tally) << LINK_SHIFT
            nodes[place : place + 1] = nodes[start : start + 1] + (
                (~is_leaf[:1] * (start - place)) << LINK_SHIFT
            )
            start, first_tally = start + len(is_leaf), first_tally + len(part.tallies)
        return pack_tree(nodes[position:], tallies, sapling.ranks[position])
