"""A forest's class probabilities for a table's rows."""

from math import ceil

import numpy as np

from hedgerow.engine.bagging import Bag, RowDrawer
from hedgerow.engine.counts import rows_of
from hedgerow.engine.forest import Forest
from hedgerow.engine.sparse_walk import nonzeros_of, vote_sparse
from hedgerow.engine.sweep import rows_per_block, sweeps_pay, vote_by_sweeps
from hedgerow.engine.training import ROWS_STREAM, tree_key
from hedgerow.engine.walk import NO_BAG, Cells, Edges, cells_of, new_walks, vote
from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.inputs import SparseTable
from hedgerow.table.values import SparseValues, Values

_STEPS_PER_THREAD, _SWEPT_STEPS_PER_THREAD = 300_000, 1_500_000
"""Less work than this is done before a thread could start."""
_STEPS_PER_BLOCK = 1 << 27
"""Few enough for Ctrl-C to wait for them."""
_ROWS_TO_DRAW_IN_THREADS = 50_000
_CELLS_PER_TILE = 1 << 21


def predict_proba(forest: Forest, values: Values, n_threads: int) -> np.ndarray:
    """The mean over trees of the class shares in each row's leaf."""
    votes = _votes(forest, values, NO_BAG, n_threads)
    votes /= forest.n_trees * 2.0**32
    return votes


def out_of_bag_proba(forest: Forest, values: Values, bag: Bag, seed: int, n_threads: int) -> np.ndarray:
    """Each training row's probabilities from the trees that did not draw it; NaN if all did."""

    def bits_of(trees: slice) -> np.ndarray:
        drawer, bits = RowDrawer(bag), np.full(values.n_rows, 255, np.uint8)
        bits[bag.rows] = 0
        for tree in range(trees.start, trees.stop):
            bits[rows_of(drawer.draw(tree_key(seed, tree, ROWS_STREAM)).entries)] |= 1 << tree % 8
        return bits

    is_quick = len(bag.rows) < _ROWS_TO_DRAW_IN_THREADS
    in_bag = np.column_stack(map_in_threads(bits_of, spans(forest.n_trees, 8), n_threads, is_quick=is_quick))
    votes = _votes(forest, values, in_bag, n_threads)
    with np.errstate(invalid="ignore"):
        return votes / votes.sum(axis=1, keepdims=True)


def _votes(forest: Forest, values: Values, in_bag: np.ndarray, n_threads: int) -> np.ndarray:
    n_rows, width = values.n_rows, forest.bins.n_features
    votes, steps_per_row = np.zeros((n_rows, forest.n_classes)), forest.n_trees * forest.depth
    add_votes, quick_steps = _vote_on_values, _STEPS_PER_THREAD
    if values.sparse is not None and values.sparse.format != "csr":
        values = SparseValues(SparseTable(values.sparse.tocsr()))
    if sweeps_pay(forest, values):
        add_votes, quick_steps = vote_by_sweeps, _SWEPT_STEPS_PER_THREAD
    elif values.sparse is not None:
        add_votes, width = _vote_on_nonzeros, values.sparse.nnz // max(n_rows, 1)

    def vote_on(rows: slice) -> None:
        add_votes(forest, values, rows, in_bag[rows], votes[rows])

    most_rows = rows_per_block(forest, width)
    n_blocks = max(ceil(n_rows / most_rows), ceil(n_rows * steps_per_row / _STEPS_PER_BLOCK), 1)
    is_quick = n_rows * steps_per_row < quick_steps
    n_blocks += 0 if is_quick else -n_blocks % n_threads
    map_in_threads(vote_on, spans(n_rows, ceil(n_rows / n_blocks) or 1), n_threads, is_quick=is_quick)
    return votes


def values_to_walk(forest: Forest, values: Values, rows: slice) -> tuple[Edges, Cells]:
    """A block that is not binned, and the edges that test it."""
    edges = forest.walk_edges
    block, columns = values.block_with(rows, edges.columns)
    return edges if columns is edges.columns else edges._replace(columns=columns), cells_of(block)


def _vote_on_values(
    forest: Forest, values: Values, rows: slice, in_bag: np.ndarray, votes: np.ndarray
) -> None:
    edges, cells = values_to_walk(forest, values, rows)
    vote(forest.walk_trees, forest.walk_ranks, edges, cells, in_bag, new_walks(), votes)


def _vote_on_nonzeros(
    forest: Forest, values: Values, rows: slice, in_bag: np.ndarray, votes: np.ndarray
) -> None:
    bins = forest.walk_sparse_bins
    tile = np.tile(bins.zero_codes, min(len(votes), 1 + _CELLS_PER_TILE // (1 + len(bins.zero_codes))))
    vote_sparse(forest.walk_trees, bins, nonzeros_of(values.sparse, rows), tile, in_bag, new_walks(), votes)
