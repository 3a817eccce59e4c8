"""The relevance and redundancy of a spread table's features, from sums that add up over partitions."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np

from hedgerow.methods.wide.redundancy import OrderedCodes, ProductSums, level_places, sampled_rows
from hedgerow.methods.wide.relevance import (
    Gains,
    Relevance,
    RowClasses,
    code_counts,
    count_classes,
    equal_runs,
    gains_of,
)
from hedgerow.methods.wide.selection import Correlate
from hedgerow.runtime.blas import one_blas_thread
from hedgerow.spark.codes import Coded
from hedgerow.spark.spread import Draw, Layout, Spread

_COUNTS_PER_CLUSTER = 1 << 20
_BYTES_PER_COUNT = 8
_MOST_CORRELATING_TASKS = 4
"""Each returns a whole block of products, however few of the sampled rows it has."""


def measure_relevance(spread: Spread, draw: Draw) -> Relevance:
    """Each reducer scores a run of features. A shard sends their counts or codes, whichever is less."""
    layout, bins = spread.shared_layout, spread.bins
    n_counts = code_counts(bins, slice(0, bins.n_features)) * draw.n_classes
    runs = equal_runs(np.cumsum(n_counts) // _COUNTS_PER_CLUSTER)
    sizes = [int(n_counts[run].sum()) * _BYTES_PER_COUNT for run in runs]

    def send(coded: Coded) -> Iterator[tuple[int, Any]]:
        coded = _in_units(coded, draw)
        for number, run in enumerate(runs):
            own = coded.select(run)
            is_small = own.n_bytes + coded.weights.nbytes < sizes[number]  # type: ignore[union-attr]
            yield number, own if is_small else _count(own, layout.value.select(run), draw.n_classes)

    def score(number: int, pieces: list[Any]) -> Gains:
        own = layout.value.select(runs[number])
        counts = sum(
            _count(piece, own, draw.n_classes) if isinstance(piece, Coded) else piece for piece in pieces
        )
        return gains_of(counts, own.coding.bins, slice(0, own.coding.bins.n_features))  # type: ignore[arg-type]

    def weigh(coded: Coded) -> np.ndarray:
        units = np.asarray(_in_units(coded, draw).weights, np.float64)
        return np.append(np.bincount(coded.labels, units, draw.n_classes), units @ units)

    gains = Gains(*np.empty((4, 0)))
    if runs:
        n_sent = min(spread.n_bytes, sum(sizes) * ceil(spread.n_bytes / _COUNTS_PER_CLUSTER))
        n_reducers = ceil(2 * n_sent / spread.cluster.memory.room)
        parts = spread.cluster.run("Scoring columns", sizes, score, spread.shards.flatMap(send), n_reducers)
        gains = Gains(*map(np.concatenate, zip(*parts, strict=True)))
    *totals, squares = spread.cluster.total(spread.shards.map(weigh), np.add)
    return Relevance(gains, int(np.count_nonzero(totals)), spread.rows.n_rows, sum(totals) ** 2 / squares)


def correlator(spread: Spread, draw: Draw) -> Correlate:
    """On the rows that a local fit samples. Each call is one job."""
    cluster, layout = spread.cluster, spread.shared_layout
    places = cluster.share(_level_places(spread, draw))
    n_tasks = min(cluster.n_slots, _MOST_CORRELATING_TASKS)
    pieces = cluster.keep(spread.numbered(sampled_rows(spread.rows.n_rows)))
    pieces.count()  # on all the executors, before a few tasks gather them
    sample = cluster.keep(pieces.coalesce(n_tasks).glom().filter(bool).map(Coded.join))

    def correlate(features: np.ndarray, others: np.ndarray) -> np.ndarray:
        def multiply(coded: Coded) -> ProductSums:
            codes = OrderedCodes(
                layout.value.table(coded), np.arange(len(coded.labels)), places.value.__getitem__
            )
            with one_blas_thread():
                return ProductSums.of(codes.of(features), codes.of(others))

        return cluster.total(sample.map(multiply), ProductSums.merge).correlations()

    return correlate


def _level_places(spread: Spread, draw: Draw) -> dict[int, np.ndarray]:
    """For each category, from its class counts on every row."""
    layout, bins = spread.shared_layout, spread.bins
    run = slice(bins.n_numeric, bins.n_features)
    if run.start == run.stop:
        return {}

    def count(coded: Coded) -> np.ndarray:
        return _count(_in_units(coded, draw).select(run), layout.value.select(run), draw.n_classes)

    ends = np.cumsum(code_counts(bins, run))
    counts = spread.cluster.total(
        spread.shards.map(count), np.add, ends[-1] * draw.n_classes * _BYTES_PER_COUNT
    )
    return dict(enumerate(map(level_places, np.split(counts, ends[:-1])), run.start))


def _in_units(coded: Coded, draw: Draw) -> Coded:
    """`coded` with the integer weights that it has for `draw`."""
    weights = draw.weighing.of(coded)
    units = np.ones(len(coded.labels)) if weights is None else np.ceil(weights * draw.totals.scale)
    return coded._replace(weights=units.astype(np.int64))


def _count(coded: Coded, layout: Layout, n_classes: int) -> np.ndarray:
    """`coded` has integer weights."""
    labels, units = coded.labels.astype(np.int32), np.asarray(coded.weights)
    classes = RowClasses(labels, units, np.bincount(labels, units, n_classes).astype(np.int64))
    return count_classes(layout.table(coded), slice(0, layout.coding.bins.n_features), classes)
