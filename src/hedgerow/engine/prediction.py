"""A forest's class probabilities for a table's rows."""

from math import log2

import numpy as np

from hedgerow.engine.bagging import Bag, RowDrawer
from hedgerow.engine.counts import rows_of
from hedgerow.engine.forest import Forest
from hedgerow.engine.training import ROWS_STREAM, tree_key
from hedgerow.engine.walk import MAX_WALKS, Edges, vote
from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.binned import BinnedTable
from hedgerow.table.values import Values

_STEPS_PER_THREAD = 300_000
"""Less work than this is done before a thread could start."""
_STEPS_PER_BINNED_CELL = 4
_MIN_ROWS_TO_BIN = 256
_CELLS_PER_BLOCK = 1 << 19
_WALKS_AT_ONCE = 2048


def predict_proba(forest: Forest, values: Values, n_threads: int) -> np.ndarray:
    """The mean over trees of the class shares in each row's leaf."""
    n_rows, n_features = values.n_rows, forest.bins.n_features
    votes = np.zeros((n_rows, forest.n_classes))
    steps_per_row = forest.n_trees * log2(1 + forest.n_nodes / forest.n_trees)
    # A step on codes is quicker than one on values, but a wide table has more cells than a row has steps.
    binned = n_rows >= _MIN_ROWS_TO_BIN and n_features * _STEPS_PER_BINNED_CELL < steps_per_row
    add_votes = _vote_on_codes if binned else _vote_on_values
    if n_rows * steps_per_row < _STEPS_PER_THREAD:
        add_votes(forest, values, slice(0, n_rows), votes)
    else:
        n_blocks = n_threads * -(-n_rows // (n_threads * _block_rows(n_features)))
        blocks = spans(n_rows, -(-n_rows // n_blocks))
        map_in_threads(lambda rows: add_votes(forest, values, rows, votes[rows]), blocks, n_threads)
    votes /= forest.n_trees * 2.0**32
    return votes


def _block_rows(n_features: int) -> int:
    return min(max(_CELLS_PER_BLOCK // (1 + n_features), 256), MAX_WALKS)


def _new_walks(n_rows: int) -> np.ndarray:
    return np.empty((2, max(n_rows, _WALKS_AT_ONCE)), np.int64)


def _vote_on_codes(forest: Forest, values: Values, rows: slice, votes: np.ndarray) -> None:
    codes = np.ascontiguousarray(forest.bins.encode(values.block(rows, forest.bins.columns)).T)
    vote(forest.walk_trees, forest.walk_ranks, None, codes, 0, forest.n_trees, _new_walks(len(codes)), votes)


def _vote_on_values(forest: Forest, values: Values, rows: slice, votes: np.ndarray) -> None:
    edges, matrix = forest.walk_edges, values.matrix
    if matrix is not None and matrix.dtype in (np.float32, np.float64) and matrix.flags.c_contiguous:
        cells = matrix[rows]
    else:
        cells = np.ascontiguousarray(values.block(rows, forest.bins.columns))
        edges = Edges(np.arange(cells.shape[1], dtype=np.uint32), edges.starts, edges.uppers)
    vote(forest.walk_trees, forest.walk_ranks, edges, cells, 0, forest.n_trees, _new_walks(len(cells)), votes)


def out_of_bag_proba(forest: Forest, table: BinnedTable, bag: Bag, seed: int, n_threads: int) -> np.ndarray:
    """Each training row's probabilities from the trees that did not draw it; NaN if all did."""
    codes = np.ascontiguousarray(table.codes(slice(None)).T)
    in_use = np.zeros(table.n_rows, np.bool_)
    in_use[bag.rows] = True

    def vote_with(trees: slice) -> np.ndarray:
        drawer, walks, votes = (
            RowDrawer(bag),
            _new_walks(MAX_WALKS),
            np.zeros((table.n_rows, forest.n_classes)),
        )
        for tree in range(trees.start, trees.stop):
            unseen = in_use.copy()
            unseen[rows_of(drawer.draw(tree_key(seed, tree, ROWS_STREAM)).entries)] = False
            for rows in np.array_split(np.flatnonzero(unseen), 1 + table.n_rows // MAX_WALKS):
                part = votes.take(rows, axis=0)
                vote(
                    forest.walk_trees,
                    forest.walk_ranks,
                    None,
                    codes.take(rows, axis=0),
                    tree,
                    tree + 1,
                    walks,
                    part,
                )
                votes[rows] = part
        return votes

    votes = np.sum(
        map_in_threads(vote_with, spans(forest.n_trees, -(-forest.n_trees // n_threads)), n_threads), axis=0
    )
    with np.errstate(invalid="ignore"):
        return votes / votes.sum(axis=1, keepdims=True)
