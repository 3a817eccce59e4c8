"""Sending the rows of a sparse matrix down trees, a few at a time, through a tile of dense codes."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from hedgerow.engine.walk import Cells, Trees, vote
from hedgerow.runtime.kernel import kernel
from hedgerow.table.edges import code_of


class SparseBins(NamedTuple):
    features: np.ndarray
    """The feature of each column up to the last one in use, or -1."""
    edges: np.ndarray
    edge_starts: np.ndarray
    zero_codes: np.ndarray


class Nonzeros(NamedTuple):
    """Compressed rows, in the types that the kernels are compiled for."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def nonzeros_of(csr: Any, rows: slice) -> Nonzeros:
    starts = csr.indptr[rows.start : rows.stop + 1].astype(np.int64)
    own = slice(starts[0], starts[-1])
    return Nonzeros(starts - starts[0], csr.indices[own].astype(np.uint32), csr.data[own].astype(np.float64))


@kernel
def vote_sparse(
    trees: Trees,
    bins: SparseBins,
    nonzeros: Nonzeros,
    tile: np.ndarray,
    in_bag: np.ndarray,
    scratch: np.ndarray,
    votes: np.ndarray,
) -> None:
    """`vote` for compressed rows. `tile` is the zero codes, repeated for as many rows as go at once."""
    width = len(bins.zero_codes)
    cells, rows_at_once = Cells(tile, width, 1), max(len(tile) // max(width, 1), 1)
    for first in range(0, len(votes), rows_at_once):
        end = min(first + rows_at_once, len(votes))
        for clearing in range(2):
            write_codes(bins, nonzeros, first, end, clearing, cells)
            if not clearing:
                vote(trees, None, None, cells, in_bag[first:end], scratch, votes[first:end])


@kernel
def write_codes(
    bins: SparseBins, nonzeros: Nonzeros, first: int, end: int, clearing: int, cells: Cells
) -> None:
    """Put the codes of the non-zeros of some rows in `cells`, or put the zero codes back."""
    for row in range(first, end):
        for cell in range(nonzeros.starts[row], nonzeros.starts[row + 1]):
            column, value = uint64(nonzeros.columns[uint64(cell)]), nonzeros.values[uint64(cell)]
            feature = bins.features[column] if column < len(bins.features) else -1
            if feature < 0:
                continue
            place = uint64((row - first) * cells.row_stride + feature * cells.column_stride)
            if clearing:
                cells.flat[place] = bins.zero_codes[feature]
            else:
                cells.flat[place] = code_of(value, feature, bins.edges, bins.edge_starts)
