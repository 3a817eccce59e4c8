"""Growing many trees on a binned table, a thread each."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import ceil, log2

import numpy as np

from hedgerow.engine.bagging import Bag, RowDrawer, Sample
from hedgerow.engine.blocks import with_blocks
from hedgerow.engine.draws import Draws
from hedgerow.engine.forest import Forest
from hedgerow.engine.grow import Limits, grow, new_frontier, plant
from hedgerow.engine.monotone import clip_leaves
from hedgerow.engine.nodes import MAX_FEATURES, MAX_NODES
from hedgerow.engine.pruning import keep_best_leaves, prune_weakest_links
from hedgerow.engine.ranks import rank_levels, rank_rows
from hedgerow.engine.rare import new_rare, share_out
from hedgerow.engine.scores import GINI
from hedgerow.engine.search import Codes, new_scratch
from hedgerow.engine.tree import Tree, pack_tree
from hedgerow.errors import HedgerowError
from hedgerow.runtime.hashing import derive_key
from hedgerow.runtime.threads import iterate_in_threads, spans
from hedgerow.table.binned import BinnedTable

ROWS_STREAM, RANKS_STREAM, ROOT_STREAM, SUBSPACE_STREAM = range(4)
_STEPS_TO_SHARE = 55_000
"""Smaller trees spend more time in Python than in kernels, and threads would only queue for the GIL."""
_STEPS_PER_TASK = 2_000_000


@dataclass(frozen=True)
class Growth:
    """How each tree grows. A count of rows stands for that many rows of the tree's mean weight."""

    features_per_node: int
    subspace: Callable[[int], np.ndarray]
    """From a random key to the features that one tree may use."""
    tickets: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    criterion: int = GINI
    max_depth: int | None = None
    min_rows_leaf: int = 1
    min_rows_split: int = 2
    min_share_leaf: float = 0.0
    min_decrease: float = 0.0
    max_leaves: int | None = None
    ccp_alpha: float = 0.0
    random_cuts: bool = False
    trends: np.ndarray | None = None
    """For two classes, int8 for each feature: 1 or -1 where class 1 must rise or fall with it."""

    def limits(self, n_rows: int, weight: int) -> Limits:
        def weight_of(rows: int, no_limit: int) -> int:
            return ceil((rows - 0.5) * weight / n_rows) if rows > no_limit else no_limit

        min_side = min(max(weight_of(self.min_rows_leaf, 1), ceil(self.min_share_leaf * weight)), weight)
        min_split = max(weight_of(self.min_rows_split, 2), 2 * min_side)
        max_depth = MAX_NODES if self.max_depth is None else int(self.max_depth)
        return Limits(self.criterion, max_depth, min_side, min_split, float(self.min_decrease * weight))

    def steps_per_tree(self, n_rows: int) -> int:
        """Roughly a tree's work, in codes read. A node costs about as much as reading 16 rows."""
        depth = min(log2(2 + n_rows / self.min_rows_leaf), self.max_depth or MAX_NODES)
        return 1 + int(n_rows * (depth + 16 / self.min_rows_leaf) * (self.features_per_node + 1))

    def cut_back(self, tree: Tree, n_classes: int) -> Tree:
        """Apply the limits that need the whole tree."""
        if self.max_leaves:
            tree = keep_best_leaves(tree, n_classes, self.criterion, self.max_leaves)
        if self.ccp_alpha:
            tree = prune_weakest_links(tree, n_classes, self.criterion, self.ccp_alpha)
        return tree if self.trends is None else clip_leaves(tree, self.trends)


def tree_key(seed: int, tree: int, stream: int) -> int:
    return derive_key(derive_key(seed, tree), stream)


def grow_forest(
    table: BinnedTable, bag: Bag, growth: Growth, trees: range, seed: int, n_threads: int
) -> Forest:
    """The trees with the numbers `trees` of the forest that `seed` stands for."""
    if table.bins.n_features > MAX_FEATURES:
        raise HedgerowError(f"The table has over {MAX_FEATURES:,} columns in use. Drop some of them.")
    stop, own = np.zeros(1, np.bool_), threading.local()
    setting_up = threading.Lock()  # the table makes its other layouts on first use

    def grow_some(some: slice) -> list[Tree]:
        if not hasattr(own, "grower"):
            with setting_up:
                own.grower = Grower(table, bag, growth, stop)
        return [own.grower.grow(seed, tree) for tree in trees[some]]

    steps = growth.steps_per_tree(len(bag.rows))
    n_threads = n_threads if steps >= _STEPS_TO_SHARE else 1
    tasks = spans(len(trees), 1 + min(_STEPS_PER_TASK // steps, len(trees) // (4 * n_threads)))
    grown = iterate_in_threads(grow_some, tasks, n_threads, "Growing trees", lambda: stop.fill(True))
    return Forest.of(chain.from_iterable(grown), table.bins, len(bag.class_starts) - 1)


class Grower:
    """One thread's working memory, used again for each of its trees. Setting `stop[0]` abandons the tree."""

    def __init__(self, table: BinnedTable, bag: Bag, growth: Growth, stop: np.ndarray) -> None:
        self._table, self._drawer, self._growth, self._stop = table, RowDrawer(bag), growth, stop
        self._n_classes = len(bag.class_starts) - 1
        self._row_ranks = np.empty(
            (len(table.levels) + bool(table.sparse.n_features), table.n_rows), np.uint8
        )
        self._rare = new_rare(table, self._n_classes) if table.sparse.n_features else None
        trends = np.zeros(table.bins.n_features, np.int8) if growth.trends is None else growth.trends
        codes = Codes(
            table.by_feature,
            table.by_row,
            self._row_ranks,
            table.n_codes,
            table.may_lack,
            trends,
            growth.random_cuts,
        )
        self._tiers = with_blocks(codes)
        self._spare, self._tallies = np.empty((2, len(bag.rows) + 1), np.int64)
        self._nodes = np.empty(min(2 * len(bag.rows), MAX_NODES), np.int64)
        self._swaps = np.empty(table.bins.n_features, np.int32)
        self._frontier = new_frontier(self._n_classes)
        self._scratch = new_scratch(table.bins.n_features, self._n_classes)

    def grow(self, seed: int, number: int) -> Tree:
        """Tree `number` of the forest that `seed` stands for."""
        table, growth, n_classes = self._table, self._growth, self._n_classes
        rows_key, ranks_key, root_key, subspace_key = (tree_key(seed, number, stream) for stream in range(4))
        sample = self._drawer.draw(rows_key)
        ranks = rank_levels(table.levels, table.bins.level_starts, sample, n_classes, ranks_key)
        limits = growth.limits(len(sample.entries), int(sample.weights.sum()))
        tree = self.grow_from(sample, ranks, growth.subspace(subspace_key), limits, root_key)
        return growth.cut_back(tree, n_classes)

    def grow_from(
        self,
        sample: Sample,
        ranks: np.ndarray,
        pool: np.ndarray,
        limits: Limits,
        key: int,
        spent: Sequence[int] = (),
    ) -> Tree:
        """The subtree of a node that holds `sample` and has the key `key`. It spends the entries."""
        table, growth = self._table, self._growth
        if len(ranks):
            rank_rows(table.levels, table.bins.level_starts, ranks, self._row_ranks)
        plant(self._frontier, self._scratch, sample, key, spent)
        rare, tickets, per_node = self._rare, growth.tickets, growth.features_per_node
        if rare is not None:
            rare, pool, tickets, per_node = share_out(rare, len(table.by_feature), pool, tickets, per_node)
        draws = Draws(pool.astype(np.int32), self._swaps, tickets, min(per_node, len(pool)))
        n_nodes = grow(
            self._tiers,
            rare,
            sample.entries,
            self._spare,
            limits,
            draws,
            self._frontier,
            self._scratch,
            self._nodes,
            self._tallies,
            self._stop,
        )
        if n_nodes == 0:
            raise HedgerowError(
                f"A tree would have over {MAX_NODES:,} nodes. Raise min_samples_leaf, or set max_depth."
            )
        return pack_tree(self._nodes[:n_nodes], self._tallies[: len(sample.entries)], ranks)
