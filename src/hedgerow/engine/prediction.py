"""A forest's class probabilities for a table's rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.engine.bagging import Bag, RowDrawer
from hedgerow.engine.counts import rows_of
from hedgerow.engine.forest import Forest
from hedgerow.engine.sparse_walk import vote_sparse
from hedgerow.engine.training import ROWS_STREAM, tree_key
from hedgerow.engine.walk import MAX_ROWS, Cells, Edges, cells_of, new_walks, vote
from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.values import Values

_STEPS_PER_THREAD = 300_000
"""Less work than this is done before a thread could start."""
_STEPS_PER_BLOCK = 1 << 27
"""Few enough for Ctrl-C to wait for them."""
_STEPS_PER_BINNED_CELL = 1.5
_ROWS_TO_DRAW_IN_THREADS = 50_000
_MIN_ROWS_TO_BIN = 256
_CELLS_PER_BLOCK = 1 << 19
_CELLS_PER_TILE = 1 << 21
_NO_BAG = np.empty((0, 0), np.uint8)


def predict_proba(forest: Forest, values: Values, n_threads: int) -> np.ndarray:
    """The mean over trees of the class shares in each row's leaf."""
    votes = _votes(forest, values, _NO_BAG, n_threads)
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

    eights = spans(forest.n_trees, 8)
    is_quick = len(bag.rows) < _ROWS_TO_DRAW_IN_THREADS
    in_bag = np.column_stack(
        list(map(bits_of, eights)) if is_quick else map_in_threads(bits_of, eights, n_threads)
    )
    votes = _votes(forest, values, in_bag, n_threads)
    with np.errstate(invalid="ignore"):
        return votes / votes.sum(axis=1, keepdims=True)


def _votes(forest: Forest, values: Values, in_bag: np.ndarray, n_threads: int) -> np.ndarray:
    n_rows, width = values.n_rows, forest.bins.n_features
    votes, steps_per_row = np.zeros((n_rows, forest.n_classes)), forest.n_trees * forest.depth
    source: Any = values
    add_votes: Callable[[Forest, Any, slice, np.ndarray, np.ndarray], None] = _vote_on_dense
    if values.sparse is not None:
        add_votes, source = _vote_on_sparse, values.sparse.tocsr()
        width = source.nnz // max(n_rows, 1)

    def vote_on(rows: slice) -> None:
        add_votes(forest, source, rows, in_bag[rows], votes[rows])

    size = min(max(_CELLS_PER_BLOCK // (1 + width), 256), MAX_ROWS, 1 + int(_STEPS_PER_BLOCK / steps_per_row))
    if n_rows * steps_per_row < _STEPS_PER_THREAD:
        for rows in spans(n_rows, size):
            vote_on(rows)
    else:
        n_blocks = n_threads * -(-n_rows // (n_threads * size))
        map_in_threads(vote_on, spans(n_rows, -(-n_rows // n_blocks)), n_threads)
    return votes


def cells_to_walk(forest: Forest, values: Values, rows: slice) -> tuple[Edges | None, Cells]:
    """A block as codes, or as values with the edges that test them.

    A step on codes is quicker than one on values, but a wide table has more cells than a row has steps.
    """
    bins, matrix = forest.bins, values.matrix
    if (
        values.n_rows >= _MIN_ROWS_TO_BIN
        and bins.n_features * _STEPS_PER_BINNED_CELL < forest.n_trees * forest.depth
    ):
        codes, ranks = bins.encode(values.block(rows, bins.columns)).T, forest.walk_ranks
        return None, cells_of(codes if ranks is None else codes + ranks.starts)
    if matrix is not None and matrix.dtype in (np.float32, np.float64) and matrix.flags.c_contiguous:
        return forest.walk_edges, cells_of(matrix[rows])
    edges = forest.walk_edges._replace(columns=np.arange(bins.n_features, dtype=np.uint32))
    return edges, cells_of(values.block(rows, bins.columns))


def _vote_on_dense(
    forest: Forest, values: Values, rows: slice, in_bag: np.ndarray, votes: np.ndarray
) -> None:
    edges, cells = cells_to_walk(forest, values, rows)
    vote(forest.walk_trees, forest.walk_ranks, edges, cells, in_bag, new_walks(), votes)


def _vote_on_sparse(forest: Forest, csr: Any, rows: slice, in_bag: np.ndarray, votes: np.ndarray) -> None:
    bins, starts = forest.walk_sparse_bins, csr.indptr[rows.start : rows.stop + 1].astype(np.int64)
    own = slice(starts[0], starts[-1])
    columns, values = csr.indices[own].astype(np.uint32), csr.data[own].astype(np.float64)
    tile = np.tile(bins.zero_codes, min(len(votes), 1 + _CELLS_PER_TILE // (1 + len(bins.zero_codes))))
    vote_sparse(
        forest.walk_trees, bins, starts - starts[0], columns, values, tile, in_bag, new_walks(), votes
    )
