"""Text columns with too many values to count on the driver, such as identifiers."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD

from hedgerow.spark.cluster import Cluster
from hedgerow.spark.parts import Part
from hedgerow.table.limits import MAX_LEVELS
from hedgerow.table.schema import FEW_LEVELS, MIN_LEVEL_ROWS
from hedgerow.table.survey import Survey, add_counts

MOST_LEVELS_SENT = 1 << 14
_BYTES_PER_LEVEL = 256
"""On a reducer, with its copies."""


def thinned(survey: Survey) -> tuple[Survey, tuple[int, ...]]:
    """`survey` without the counts of columns that have too many levels, and those columns."""
    crowded = {
        column: replace(found, counts=None)
        for column, found in survey.columns.items()
        if found.counts is not None and len(found.counts) > MOST_LEVELS_SENT
    }
    return replace(survey, columns=survey.columns | crowded), tuple(crowded)


def with_common_levels(cluster: Cluster, parts: RDD[Part], survey: Survey, columns: list[int]) -> Survey:
    """Count `columns` on reducers, a share of the levels each. Only those that a schema keeps come back."""
    n_shares = max(cluster.n_slots, ceil(survey.n_rows * _BYTES_PER_LEVEL / cluster.memory.room))

    def send(part: Part) -> Iterator[tuple[int, pa.Table]]:
        for place, found in Survey.of(part.X.select(columns)).columns.items():
            if found.counts is not None:
                texts = found.counts["level"].cast(pa.large_binary()).to_pylist()
                shares = np.fromiter(map(zlib.crc32, texts), np.int64, len(texts)) % n_shares
                for share in np.unique(shares).tolist():
                    yield place * n_shares + share, found.counts.filter(shares == share)

    def common(_: int, pieces: list[pa.Table]) -> list[pa.Table]:
        if not pieces:
            return []
        counts = add_counts(pieces)
        is_kept = np.array(pc.greater_equal(counts["rows"], MIN_LEVEL_ROWS))
        is_kept[: FEW_LEVELS + 1] = True  # enough to show that the levels are many
        return [counts.take(np.flatnonzero(is_kept)[: MAX_LEVELS + FEW_LEVELS + 2])]

    n_clusters = len(columns) * n_shares
    found = cluster.run("Counting levels", np.ones(n_clusters), common, parts.flatMap(send), n_clusters)
    surveys = dict(survey.columns)
    for place, column in enumerate(columns):
        own = [counts for share in found[place * n_shares :][:n_shares] for counts in share]
        surveys[column] = replace(surveys[column], counts=pa.concat_tables(own))
    return replace(survey, columns=surveys)
