"""Which columns each row lacks, and the granules that follow from that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hedgerow.methods.granules.statistics import RowCounts, row_blocks
from hedgerow.table.values import Values

_WORDS_TO_COMPARE = 1 << 26
"""The search for granules looks at no more patterns than this much work allows."""


def columns_with_gaps(values: Values, columns: np.ndarray) -> np.ndarray:
    """Those of the ascending `columns` that some row lacks. Results for parts of a table merge by union."""
    if values.sparse is not None:
        sparse = values.sparse
        cells = np.flatnonzero(np.isnan(sparse.data))
        found = (
            sparse.indices[cells]
            if sparse.format == "csr"
            else sparse.indptr.searchsorted(cells, "right") - 1
        )
        return columns[np.isin(columns, found)]
    has_gap = np.zeros(len(columns), np.bool_)
    for rows in row_blocks(values.n_rows, len(columns)):
        has_gap |= np.isnan(values.block(rows, columns)).any(axis=0)
    return columns[has_gap]


@dataclass(frozen=True)
class Gaps:
    """Sets of missing columns, as bits."""

    columns: np.ndarray
    """The column that each bit stands for, ascending. No set holds any other."""
    bits: np.ndarray
    """uint64 of shape (sets, words)."""

    @classmethod
    def of(cls, values: Values, columns: np.ndarray) -> Gaps:
        """The set of each row."""
        bits = np.zeros((values.n_rows, _n_words(len(columns))), np.uint64)
        for rows in row_blocks(values.n_rows, len(columns)) if len(columns) else []:
            bits[rows] = _pack(np.isnan(values.block(rows, columns)))
        return cls(columns, bits)

    def take(self, rows: np.ndarray) -> Gaps:
        return Gaps(self.columns, self.bits[rows])

    def bits_of(self, columns: np.ndarray) -> np.ndarray:
        """The bits of those of `columns` that have one."""
        if not len(self.columns):
            return np.zeros(1, np.uint64)
        places = self.columns.searchsorted(columns)
        is_set = np.zeros(64 * self.bits.shape[1], np.bool_)
        is_set[places[self.columns.take(places, mode="clip") == columns]] = True
        return np.packbits(is_set).view(np.uint64)

    def columns_of(self, bits: np.ndarray) -> np.ndarray:
        return self.columns[np.flatnonzero(np.unpackbits(bits.view(np.uint8)))]

    def lie_within(self, bits: np.ndarray) -> np.ndarray:
        """For each set, whether it has no column beyond `bits`."""
        return ~(self.bits & ~bits).any(axis=1)

    def hold_all(self, columns: np.ndarray) -> np.ndarray:
        """For each set, whether it has every one of `columns`."""
        if len(columns) > len(self.columns):
            return np.zeros(len(self.bits), np.bool_)
        return np.bitwise_count(self.bits & self.bits_of(columns)).sum(axis=1) == len(columns)


def _n_words(n_bits: int) -> int:
    return max(1, -(-n_bits // 64))


def _pack(is_set: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(is_set), 64 * _n_words(is_set.shape[1])), np.bool_)
    padded[:, : is_set.shape[1]] = is_set
    return np.packbits(padded.ravel()).view(np.uint64).reshape(len(is_set), -1)


class Granule(NamedTuple):
    missing: np.ndarray
    """Columns, ascending."""
    n_own_rows: int
    """The rows that lack exactly those."""
    n_rows: int
    """The rows that lack no others: the maximal granule."""


def choose_granules(
    patterns: RowCounts, columns: np.ndarray, lost: np.ndarray, n_in_use: int, most: int, min_rows: int
) -> list[Granule]:
    """The `most` commonest granules that keep a column and have `min_rows`, were every row to lack `lost`.

    `patterns` counts the rows of a `Gaps` over `columns`. The result does not depend on their order.
    """
    without_lost = patterns.rows & ~Gaps(columns, patterns.rows).bits_of(lost)
    patterns = RowCounts.of(without_lost, patterns.counts)
    gaps, counts = Gaps(columns, patterns.rows), patterns.counts
    n_missing = np.bitwise_count(gaps.bits).sum(axis=1, dtype=np.int64)
    # Of equally common patterns, those that lack more tend to have the larger maximal granules.
    order = np.lexsort((*gaps.bits.T, -n_missing, -counts))
    order = order[n_missing[order] + len(lost) < n_in_use]
    granules: list[Granule] = []
    for pattern in order[: max(4 * most, _WORDS_TO_COMPARE // gaps.bits.size)]:
        if len(granules) == most:
            break
        n_rows = int(counts @ gaps.lie_within(gaps.bits[pattern]))
        if n_rows >= min_rows:
            missing = np.union1d(gaps.columns_of(gaps.bits[pattern]), lost)
            granules.append(Granule(missing, int(counts[pattern]), n_rows))
    return granules
