"""Sending the rows of a sparse matrix down trees, a few at a time, through a tile of dense codes."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.engine.walk import Cells, Trees, vote
from hedgerow.runtime.kernel import kernel
from hedgerow.table.edges import count_under


class SparseBins(NamedTuple):
    features: np.ndarray
    """The feature of each column up to the last one in use, or -1."""
    edges: np.ndarray
    edge_starts: np.ndarray
    zero_codes: np.ndarray


@kernel
def vote_sparse(
    trees: Trees,
    bins: SparseBins,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    tile: np.ndarray,
    in_bag: np.ndarray,
    scratch: np.ndarray,
    votes: np.ndarray,
) -> None:
    """`vote` for compressed rows. `tile` is the zero codes, repeated for as many rows as go at once."""
    width = len(bins.zero_codes)
    rows_at_once = max(len(tile) // max(width, 1), 1)
    for first in range(0, len(votes), rows_at_once):
        end = min(first + rows_at_once, len(votes))
        for clearing in range(2):
            for row in range(first, end):
                codes = tile[(row - first) * width :]
                for cell in range(starts[row], starts[row + 1]):
                    column, value = uint64(columns[uint64(cell)]), values[uint64(cell)]
                    feature = bins.features[column] if column < len(bins.features) else -1
                    if feature >= 0 and clearing:
                        codes[feature] = bins.zero_codes[feature]
                    elif feature >= 0:
                        edges = bins.edges[bins.edge_starts[feature] : bins.edge_starts[feature + 1]]
                        codes[feature] = count_under(edges, value) + (value == value)
            if not clearing:
                vote(trees, None, None, Cells(tile, width, 1), in_bag[first:end], scratch, votes[first:end])
