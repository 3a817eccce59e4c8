"""One pruned tree with multiway splits, from a source of counts."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.special import betaincinv

from hedgerow.engine.levelwise.grower import grow
from hedgerow.engine.levelwise.rule_splits import GAIN_RATIO, Rules, RuleSplits
from hedgerow.engine.levelwise.sapling import Counts, Sapling
from hedgerow.engine.nodes import LOWER_HALF, MAX_FEATURES, MAX_NODES
from hedgerow.engine.pruning import prune_by_cost
from hedgerow.engine.tree import Tree, class_weights, fields_of
from hedgerow.errors import HedgerowError
from hedgerow.table.bins import N_CODES, Bins


@dataclass(frozen=True)
class RuleGrowth:
    """How the tree grows. A count of rows stands for that many rows of the mean weight."""

    criterion: int = GAIN_RATIO
    confidence: float | None = 0.25
    min_rows_leaf: int = 2
    min_rows_split: int = 4
    max_depth: int | None = None
    boundary_points: bool = False
    penalised: bool = True


@dataclass(frozen=True)
class RuleTree:
    tree: Tree
    row_weight: float
    """What one row weighs in the tree's tallies."""
    n_cuts_scored: int


def grow_rule_tree(
    counts: Counts, growth: RuleGrowth, n_threads: int, n_rows: float | None = None
) -> RuleTree:
    """The tree of a source without a bootstrap. `n_rows` is what its rows stand for, if not themselves."""
    if counts.bins.n_features > MAX_FEATURES:
        raise HedgerowError(f"The table has over {MAX_FEATURES:,} columns in use. Drop some of them.")
    sapling = Sapling(counts, range(1), 0, _rank_levels, redraws=False)
    weight = int(sapling.roots["weight"][0])
    row_weight = weight / float(n_rows or sapling.n_rows[0])

    def weight_of(rows: int) -> int:
        return min(ceil(rows * row_weight * (1 - 1e-9)), weight + 1)

    min_side = weight_of(growth.min_rows_leaf) if growth.min_rows_leaf > 1 else 1
    rules = Rules(
        growth.criterion, min_side, row_weight, bool(growth.boundary_points), bool(growth.penalised)
    )
    min_split = max(weight_of(growth.min_rows_split) if growth.min_rows_split > 2 else 0, 2 * min_side)
    max_depth = min(growth.max_depth or MAX_NODES, MAX_NODES)
    chooser = RuleSplits(counts.bins, counts.n_classes, rules, min_split, max_depth)
    grow(counts, sapling, chooser, n_threads)
    tree = sapling.tree(0)
    if growth.confidence is not None:
        tree = prune_by_errors(tree, counts.bins, counts.n_classes, row_weight, growth.confidence)
    return RuleTree(tree, row_weight, chooser.n_cuts_scored)


def _rank_levels(by_level: np.ndarray, level_starts: np.ndarray, n_rows: int, key: int) -> np.ndarray:
    """A level's rank is its code. If there are too many for a branch each, like levels adjoin."""
    ranks = np.arange(len(by_level)) - np.repeat(level_starts[:-1], np.diff(level_starts))
    for category in np.flatnonzero(np.diff(level_starts) > N_CODES):
        own = slice(level_starts[category], level_starts[category + 1])
        table = by_level[own]
        seen = 1 + np.flatnonzero(table[1:].any(axis=1))
        shares = table[seen] / table[seen].sum(axis=1, keepdims=True)
        favoured = (shares - table.sum(axis=0) / table.sum()).argmax(axis=1)
        in_order = seen[np.lexsort((shares[:, -1], favoured))]
        ranks[own] = 0
        ranks[own][in_order] = 1 + np.arange(len(seen)) * (N_CODES - 1) // len(seen)
    return ranks.astype(np.uint8)


def error_bound(errors: np.ndarray, rows: np.ndarray, confidence: float) -> np.ndarray:
    """C4.5's U: the error rate at which so few errors would be seen with a chance of `confidence`."""
    return betaincinv(errors + 1, rows - errors, 1 - confidence)


def prune_by_errors(tree: Tree, bins: Bins, n_classes: int, row_weight: float, confidence: float) -> Tree:
    """C4.5's pruning: a subtree goes if a leaf's bound on errors is no more than its leaves' together."""
    weights = class_weights(tree, n_classes)
    totals = weights.sum(axis=1, dtype=np.int64)
    # The bound is slow to compute, and most nodes are small and alike.
    cases, case_of = np.unique(totals << 32 | totals - weights.max(axis=1), return_inverse=True)
    rows, errors = (cases >> 32) / row_weight, (cases & LOWER_HALF) / row_weight
    costs = (rows * error_bound(errors, rows, confidence))[case_of]
    costs[continues_chain(tree, bins)] = np.inf  # a multiway split stays or goes as a whole
    return prune_by_cost(tree, weights, costs)


def continues_chain(tree: Tree, bins: Bins) -> np.ndarray:
    """For each node, whether it is a later test of a multiway split."""
    fields = fields_of(tree.nodes)
    is_multiway = np.concatenate([np.zeros(bins.n_numeric, np.bool_), bins.n_levels < N_CODES])
    splits = np.flatnonzero(~fields.is_leaf)
    tests = splits[is_multiway[fields.feature[splits]]]
    rights = tests + fields.link[tests] + 1
    continues = np.zeros(len(tree.nodes), np.bool_)
    continues[rights] = ~fields.is_leaf[rights] & (fields.feature[rights] == fields.feature[tests])
    return continues
