"""A subtree's rows on their way to its reducer.

A row is one record, so that picking it is one copy and a parcel is one string of bytes.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import vstack

from hedgerow.engine.counts import rows_of
from hedgerow.runtime.threads import spans
from hedgerow.spark.codes import NO_RARE, Coded, Coding

_PARCEL_BYTES = 1 << 15
"""PySpark holds a thousand items of a shuffle before it looks at its memory."""
_CELLS_PER_COPY = 1 << 17

Parcel = tuple[bytes, Any]
"""Records, and their rare features' codes if the table has any."""


def _record_type(coding: Coding) -> np.dtype:
    n_categories = coding.bins.n_features - coding.bins.n_numeric
    codes = [("dense", np.uint8, (coding.n_dense,)), ("levels", np.uint32, (n_categories,))]
    return np.dtype([*codes, ("label", np.int16), ("weight", np.int32)])


class Packer:
    """Makes parcels from one shard."""

    def __init__(self, coded: Coded, coding: Coding) -> None:
        records = self._records = np.empty(len(coded.labels), _record_type(coding))
        for rows in _blocks(records):
            records["dense"][rows] = coded.by_feature[:, rows].T
        records["levels"], records["label"] = coded.levels.T, coded.labels
        self._rare = coded.rare if coded.rare.shape[1] else None
        self._rows_per_parcel = 1 + _PARCEL_BYTES * len(records) // (records.nbytes + 5 * coded.rare.nnz)

    def parcels(self, entries: np.ndarray) -> Iterator[Parcel]:
        rows = rows_of(entries)
        records = self._records.take(rows)
        records["weight"] = entries >> 32
        for some in spans(len(rows), self._rows_per_parcel):
            yield records[some].tobytes(), None if self._rare is None else self._rare[rows[some]]


def unpacked(parcels: list[Parcel], coding: Coding) -> Coded:
    """The rows of `parcels`, numbered afresh. The list is emptied, to free them."""
    records = np.frombuffer(b"".join(own for own, _ in parcels), _record_type(coding))
    rare = NO_RARE if parcels[0][1] is None else vstack([own for _, own in parcels], "csr")
    parcels.clear()
    by_feature = np.empty((coding.n_dense, len(records)), np.uint8)
    for rows in _blocks(records):
        by_feature[:, rows] = records["dense"][rows].T
    levels, numbers = records["levels"].T.copy(), np.arange(len(records), dtype=np.uint32)
    return Coded(by_feature, rare, levels, records["label"].copy(), records["weight"].copy(), numbers)


def _blocks(records: np.ndarray) -> Any:
    """Runs of rows that are transposed within the cache."""
    return spans(len(records), 256 + _CELLS_PER_COPY // records.itemsize)
