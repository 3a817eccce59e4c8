"""Growing many trees on a binned table, a thread each."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from hedgerow.engine.bagging import Bag, RowDrawer
from hedgerow.engine.draws import Draws
from hedgerow.engine.forest import Forest
from hedgerow.engine.grow import Limits, grow, new_frontier, plant
from hedgerow.engine.nodes import MAX_FEATURES, MAX_NODES
from hedgerow.engine.pruning import keep_best_leaves, prune_weakest_links
from hedgerow.engine.ranks import rank_levels
from hedgerow.engine.scores import GINI
from hedgerow.engine.search import Codes, new_scratch
from hedgerow.engine.tree import Tree, pack_tree
from hedgerow.errors import HedgerowError
from hedgerow.runtime.hashing import derive_key
from hedgerow.runtime.threads import iterate_in_threads
from hedgerow.table.binned import BinnedTable
from hedgerow.table.bins import N_CODES

ROWS_STREAM, RANKS_STREAM, ROOT_STREAM, SUBSPACE_STREAM = range(4)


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

    def limits(self, n_rows: int, weight: int) -> Limits:
        def weight_of(rows: int, no_limit: int) -> int:
            return ceil((rows - 0.5) * weight / n_rows) if rows > no_limit else no_limit

        min_side = min(max(weight_of(self.min_rows_leaf, 1), ceil(self.min_share_leaf * weight)), weight)
        min_split = max(weight_of(self.min_rows_split, 2), 2 * min_side)
        max_depth = MAX_NODES if self.max_depth is None else int(self.max_depth)
        return Limits(self.criterion, max_depth, min_side, min_split, float(self.min_decrease * weight))


def tree_key(seed: int, tree: int, stream: int) -> int:
    return derive_key(derive_key(seed, tree), stream)


def grow_forest(
    table: BinnedTable, bag: Bag, growth: Growth, trees: range, seed: int, n_threads: int
) -> Forest:
    """The trees with the numbers `trees` of the forest that `seed` stands for."""
    if table.bins.n_features > MAX_FEATURES:
        raise HedgerowError(f"The table has over {MAX_FEATURES:,} columns in use. Drop some of them.")
    stop, own = np.zeros(1, np.bool_), threading.local()
    codes = _codes_of(table)

    def grow_one(tree: int) -> Tree:
        if not hasattr(own, "grower"):
            own.grower = _Grower(table, codes, bag, growth, stop)
        return own.grower.grow(seed, tree)

    grown = iterate_in_threads(grow_one, trees, n_threads, "Growing trees", lambda: stop.fill(True))
    return Forest.of(grown, table.bins, len(bag.class_starts) - 1)


def _codes_of(table: BinnedTable) -> Codes:
    bins = table.bins
    return Codes(
        table.by_feature,
        table.by_row,
        ranks=np.empty((0, 0), np.uint8),
        n_codes=np.concatenate([bins.n_edges + 2, np.minimum(bins.n_levels + 1, N_CODES)]),
        may_lack=np.concatenate([table.has_missing, table.levels.min(axis=1) == 0]),
    )


class _Grower:
    """One thread's working memory, used again for each of its trees."""

    def __init__(self, table: BinnedTable, codes: Codes, bag: Bag, growth: Growth, stop: np.ndarray) -> None:
        self.table, self.drawer, self.growth, self.stop = table, RowDrawer(bag), growth, stop
        self.codes = codes._replace(ranks=np.empty(table.levels.shape, np.uint8))
        self.n_classes = len(bag.class_starts) - 1
        self.spare, self.tallies = np.empty((2, len(bag.rows) + 1), np.int64)
        self.nodes = np.empty(min(2 * len(bag.rows), MAX_NODES), np.int64)
        self.swaps = np.empty(table.bins.n_features, np.int32)
        self.frontier = new_frontier(self.n_classes)
        self.scratch = new_scratch(table.bins.n_features, self.n_classes)

    def grow(self, seed: int, number: int) -> Tree:
        table, growth, frontier = self.table, self.growth, self.frontier
        rows_key, ranks_key, root_key, subspace_key = (tree_key(seed, number, stream) for stream in range(4))
        sample = self.drawer.draw(rows_key)
        entries, n_rows = sample.entries, len(sample.entries)
        ranks = rank_levels(
            table.levels, table.bins.level_starts, entries, sample.sizes, ranks_key, self.codes.ranks
        )
        plant(frontier, sample, root_key)
        pool = growth.subspace(subspace_key).astype(np.int32)
        draws = Draws(pool, self.swaps, growth.tickets, min(growth.features_per_node, len(pool)))
        limits = growth.limits(n_rows, int(sample.weights.sum()))
        n_nodes = grow(
            self.codes,
            entries,
            self.spare,
            limits,
            draws,
            frontier,
            self.scratch,
            self.nodes,
            self.tallies,
            self.stop,
        )
        if n_nodes == 0:
            raise HedgerowError(
                f"A tree would have over {MAX_NODES:,} nodes. Raise min_samples_leaf, or set max_depth."
            )
        tree = pack_tree(self.nodes[:n_nodes], self.tallies[:n_rows], ranks)
        if growth.max_leaves:
            tree = keep_best_leaves(tree, self.n_classes, growth.criterion, growth.max_leaves)
        if growth.ccp_alpha:
            tree = prune_weakest_links(tree, self.n_classes, growth.criterion, growth.ccp_alpha)
        return tree
