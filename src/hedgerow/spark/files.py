"""Files that executors read with Hedgerow's own reader, so that they mean what they do locally."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.runtime.threads import spans
from hedgerow.scoring.drift import GapTally
from hedgerow.spark.cluster import Cluster, raised_or
from hedgerow.spark.parts import BLOCK_BYTES, Block, bytes_of, copy_of_rows
from hedgerow.spark.rows import Rows
from hedgerow.spark.workers import on_one_thread
from hedgerow.table.options import ReadOptions
from hedgerow.table.reading import Source

TASK_BYTE_BOUNDS = 1 << 22, 1 << 27


def _groups(cluster: Cluster, paths: Sequence[Path]) -> RDD[list[Path]]:
    """Runs of whole files, one for each task. A file too small to hold many rows is never left alone."""
    sizes = [path.stat().st_size for path in paths]
    wanted = np.clip(sum(sizes) / cluster.n_slots, *TASK_BYTE_BOUNDS)
    groups: list[list[Path]] = [[]]
    n_bytes, n_left = 0, sum(sizes)
    for path, size in zip(paths, sizes, strict=True):
        if min(n_bytes, n_left) >= TASK_BYTE_BOUNDS[0] and n_bytes + size / 2 > wanted:
            groups.append([])
            n_bytes = 0
        groups[-1].append(path.resolve())
        n_bytes, n_left = n_bytes + size, n_left - size
    return cluster.context.parallelize(groups, len(groups))


def _told(items: Iterable[Any]) -> Iterator[Any]:
    """`items`, then the warnings that they gave and any error, for the driver to give again."""
    with warnings.catch_warnings(record=True, action="always", category=HedgerowWarning) as caught:
        try:
            yield from items
        except HedgerowError as error:
            yield HedgerowError(str(error))
    yield from (HedgerowWarning(str(each.message)) for each in caught if each.category is HedgerowWarning)


def read_rows(
    cluster: Cluster, paths: Sequence[Path], options: ReadOptions, target: str, drop: Sequence[str]
) -> Rows:
    groups = _groups(cluster, paths)
    is_part = groups.getNumPartitions() > 1

    def blocks(group: list[Path]) -> Iterator[Block]:
        with Source(group, options) as source:
            X, y, name, n_unlabelled, *_ = source.training_set(target, drop, is_part=is_part)
            row_bytes = 1 + bytes_of(copy_of_rows(X, np.arange(min(len(y), 1000)))) // min(len(y), 1000)
            for rows in spans(len(y), max(BLOCK_BYTES // row_bytes, 256)):
                block = Block.of(copy_of_rows(X, np.arange(rows.start, rows.stop)), y[rows], name, None)
                yield block._replace(n_unlabelled=0 if rows.start else n_unlabelled)

    rows = Rows.of(cluster, groups.flatMap(lambda group: _told(blocks(group))))
    if len(rows.classes) == 1:
        raise HedgerowError(f"The target has only one class, {rows.classes[0]!r}. Add rows of another class.")
    return rows


class Predictions:
    """The rows' predictions in order, a table at a time. Once they are read, `gaps` is the rows' tally."""

    def __init__(
        self, cluster: Cluster, model: Any, paths: Sequence[Path], options: ReadOptions, keep: Sequence[str]
    ):
        from hedgerow.store.predictions import prediction_tables

        shared = cluster.share(on_one_thread(model))

        def predict(group: list[Path]) -> Iterator[pa.Table | GapTally]:
            model = shared.value
            with Source(group, options) as source:
                for table, kept in source.batches_keeping(model.schema_, keep):
                    values = model.schema_.values(table)
                    yield GapTally.of(model.schema_, values)
                    yield from prediction_tables(model, [(values, kept)])

        self._cluster, self.gaps = cluster, GapTally()
        self._answers = _groups(cluster, paths).flatMap(lambda group: _told(predict(group)))

    def __iter__(self) -> Iterator[pa.Table]:
        for item in self._cluster.fetch(self._answers, self._cluster.memory.result_bytes):
            if isinstance(item, GapTally):
                self.gaps += item
            elif isinstance(item, HedgerowWarning):
                warnings.warn(item, stacklevel=1)
            else:
                yield raised_or(item)
