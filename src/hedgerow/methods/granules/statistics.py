"""What the method learns from the rows before it fits anything. Each is a partial result and a merge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hedgerow.runtime.threads import spans
from hedgerow.table.values import Values

_CELLS_PER_BLOCK = 1 << 21


def row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    return spans(n_rows, max(64, _CELLS_PER_BLOCK // (1 + n_columns)))


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that differ in their bytes, in order of appearance, and each row's position among them."""
    if rows.size == 0:
        return rows[:1], np.zeros(len(rows), np.int32)
    as_bytes = pa.binary(rows.shape[1] * rows.itemsize)
    buffer = pa.py_buffer(np.ascontiguousarray(rows))
    encoded = pa.Array.from_buffers(as_bytes, len(rows), [None, buffer]).dictionary_encode()
    distinct = np.frombuffer(
        encoded.dictionary.buffers()[1], rows.dtype, len(encoded.dictionary) * rows.shape[1]
    )
    return distinct.reshape(-1, rows.shape[1]), encoded.indices.to_numpy()


@dataclass(frozen=True)
class RowCounts:
    """Distinct rows, and the integer weight of each."""

    rows: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray | None = None) -> RowCounts:
        distinct, positions = distinct_rows(rows)
        return cls(distinct, np.bincount(positions, weights, len(distinct)).astype(np.int64))

    @classmethod
    def merge(cls, parts: Sequence[RowCounts]) -> RowCounts:
        if len(parts) == 1:
            return parts[0]
        return cls.of(
            np.concatenate([part.rows for part in parts]), np.concatenate([part.counts for part in parts])
        )


@dataclass(frozen=True)
class Moments:
    """The weight, mean and standard deviation of each column's finite values."""

    weights: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def of(cls, values: Values, columns: np.ndarray, weights: np.ndarray | None) -> Moments:
        return cls.merge(
            [
                cls._of_block(values.block(rows, columns), 1.0 if weights is None else weights[rows, None])
                for rows in row_blocks(values.n_rows, len(columns))
            ]
        )

    @classmethod
    def merge(cls, parts: Sequence[Moments]) -> Moments:
        weights, means, deviations = np.array(
            [[part.weights, part.means, part.deviations] for part in parts]
        ).swapaxes(0, 1)
        between = cls._of_block(means, weights)
        within = np.hypot.reduce(deviations * np.sqrt(_shares(weights)), axis=0)
        return cls(between.weights, between.means, np.hypot(within, between.deviations))

    @classmethod
    def _of_block(cls, block: np.ndarray, row_weights: np.ndarray | float) -> Moments:
        is_finite = np.isfinite(block)
        cells, weights = np.where(is_finite, block, 0).astype(np.float64), is_finite * row_weights
        # In units of the largest value, no square can overflow.
        units = np.maximum(np.abs(cells).max(axis=0), np.finfo(np.float64).tiny)
        cells /= units
        shares = _shares(weights)
        means = np.einsum("rc,rc->c", cells, shares)
        cells -= means
        deviations = np.sqrt(np.einsum("rc,rc,rc->c", cells, cells, shares))
        return cls(weights.sum(axis=0), means * units, deviations * units)


def _shares(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=0)
    return weights / np.where(totals > 0, totals, 1)
