"""Dividing rows into folds so that a row and its copies are never on opposite sides."""

import numpy as np

from hedgerow.runtime.threads import spans
from hedgerow.table.values import Values

_BLOCK_CELLS = 1 << 21
_CROWDED = 4
"""Rows per possible row, above which equal rows are expected of new data too."""


def deal(codes: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. Groups stay whole, and the groups of each class are dealt round like cards."""
    _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(first_rows)), codes[first_rows]))
    fold_of_group = np.empty(len(order), np.intp)
    fold_of_group[order] = np.arange(len(order)) % n_folds
    return fold_of_group[group_of_row]


def copies(values: Values, features: np.ndarray) -> np.ndarray:
    """A number per row, shared by rows that agree in all of `features`.

    Where the columns allow only a few different rows, as three yes/no answers do, equal rows are
    not copies of one record, and each gets a number of its own.
    """
    hashes = _hash_rows(values, features)
    return np.arange(values.n_rows) if _is_crowded(values, features, hashes) else hashes


def repeats_of(known: Values, values: Values, features: np.ndarray) -> np.ndarray:
    """A mask of the rows of `values` that are copies of a `known` row."""
    hashes = _hash_rows(known, features)
    if _is_crowded(known, features, hashes):
        return np.zeros(values.n_rows, np.bool_)
    return np.isin(_hash_rows(values, features), hashes)


def _is_crowded(values: Values, features: np.ndarray, hashes: np.ndarray) -> bool:
    most_possible = values.n_rows / _CROWDED
    distinct = np.unique(hashes, return_index=True)[1]
    return len(distinct) <= most_possible and _combine_in_at_most(
        values.take(distinct), features, most_possible
    )


def _combine_in_at_most(values: Values, features: np.ndarray, limit: float) -> bool:
    """Whether the columns' values can be combined in at most `limit` ways."""
    if values.sparse is not None:
        features = np.intersect1d(features, values.sparse.nonzero()[1])
    ways = 1
    for column in features:
        ways *= len(np.unique(values.block(slice(0, values.n_rows), np.array([column]))))
        if ways > limit:
            return False
    return True


def _hash_rows(values: Values, features: np.ndarray) -> np.ndarray:
    hashes = np.zeros(values.n_rows, np.uint64)
    if values.sparse is not None:
        cells = values.sparse.tocoo()
        used = (cells.data != 0) & np.isin(cells.col, features)
        np.add.at(hashes, cells.row[used], _hash_cells(cells.data[used], cells.col[used]))
    elif len(features):
        for rows in spans(values.n_rows, max(1, _BLOCK_CELLS // len(features))):
            hashes[rows] = _hash_cells(values.block(rows, features), features).sum(axis=1)
    return hashes


def _hash_cells(cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
    canonical = np.add(cells, 0.0, dtype=np.float64)  # -0.0 becomes 0.0
    canonical[np.isnan(canonical)] = np.nan
    bits = canonical.view(np.uint64)
    bits += (columns.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits ^= bits >> 32
        bits *= np.uint64(0xD6E8FEB86659FD93)
    return bits ^ (bits >> 32)
