"""A binned table that is spread over a cluster, and the choice of regime for growing trees on it."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pyspark import RDD, Broadcast

from hedgerow.engine.bagging import Bag, WeightTotals, make_bag
from hedgerow.engine.levelwise.requests import COUNT_BYTES, Request
from hedgerow.engine.levelwise.sapling import ROUND_BYTES, Counts
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.errors import HedgerowError
from hedgerow.scoring.drift import GapTally
from hedgerow.spark.cluster import Cluster
from hedgerow.spark.codes import Coded, Coding, merge_extremes
from hedgerow.spark.edges import find_coding
from hedgerow.spark.parts import Part
from hedgerow.spark.rows import Rows, in_one_task
from hedgerow.table.binned import BinnedTable

if TYPE_CHECKING:
    from hedgerow.methods.base import TrainingSet

_SHARD_BYTES = 1 << 23
_PARTITION_BYTES = 1 << 25
ROW_OVERHEAD = 14
"""The bytes of a row's label, weight and number."""


class Layout(NamedTuple):
    """What turns any of the table's coded rows into a `BinnedTable`."""

    coding: Coding
    has_missing: np.ndarray

    def table(self, coded: Coded) -> BinnedTable:
        return self.coding.table(coded, self.has_missing)

    def select(self, features: slice) -> Layout:
        return Layout(self.coding.select(features), self.has_missing[features])


class Outline(NamedTuple):
    """What the driver knows of the cells."""

    table: BinnedTable
    """Two rows that vary, and have gaps, just where the whole table does."""
    gaps: GapTally


class Weighing(NamedTuple):
    """How much each row counts for some trees."""

    factors: np.ndarray | None = None
    """One for each class."""
    needed: np.ndarray | None = None
    """A row that lacks one of these features does not count."""

    def of(self, coded: Any) -> np.ndarray | None:
        """For `Coded` rows or, if no feature is needed, a `Part`."""
        weights = self.by_class(coded.labels, coded.weights)
        if self.needed is None:
            return weights
        return coded.lack_none(self.needed) * (1.0 if weights is None else weights)

    def by_class(self, labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        return weights if self.factors is None else self.factors[labels] * (1 if weights is None else weights)


class Draw(NamedTuple):
    """How trees draw their rows, in whichever shard those are."""

    weighing: Weighing
    n_classes: int
    totals: WeightTotals
    n_counted: int
    """The rows of positive weight."""
    n_draws: int | None = None
    """The bootstrap's size, if there is one."""

    def bag(self, coded: Coded | Part, is_shard: bool) -> Bag:
        labels, weights = coded.labels.astype(np.int32), self.weighing.of(coded)
        numbers = coded.numbers if is_shard else None
        return make_bag(labels, self.n_classes, weights, self.n_draws, numbers, self.totals)


class Spread:
    """Every row's codes, cached on the executors."""

    def __init__(
        self,
        rows: Rows,
        coded: RDD[Coded],
        sizes: Counter,
        outline: Outline,
        shared_layout: Broadcast[Layout],
    ) -> None:
        """`sizes` has the bytes of each partition of `coded`."""
        self.rows, self.cluster, self._coded = rows, rows.cluster, coded
        self.outline, self.shared_layout = outline, shared_layout
        self.bins, self.varying, self.gaps = outline.table.bins, outline.table.varying, outline.gaps
        n_rows = rows.n_rows
        self.n_bytes, self._most_bytes = sum(sizes.values()), max(sizes.values())
        self.row_bytes = max(self.n_bytes / n_rows - ROW_OVERHEAD, 1)
        memory = self.cluster.memory
        # In the first regime the table also passes through the driver, and its JVM.
        fits = n_rows <= memory.rows_to_grow_on(self.row_bytes) and self.n_bytes <= memory.driver_bytes // 3
        self.is_whole = fits if self.cluster.regime == "auto" else self.cluster.regime == "trees"
        if self.n_bytes > self.cluster.report.binned_bytes:
            self.cluster.report.regime = "trees" if self.is_whole else "counts"
            self.cluster.report.binned_bytes = self.n_bytes

    @classmethod
    def of(cls, rows: Rows, short_edges: bool = False) -> Spread:
        cluster, coding, schema = rows.cluster, find_coding(rows, short_edges), rows.shared_schema
        shared = cluster.share(coding)
        coded = cluster.keep(
            rows.parts.map(lambda part: shared.value.encode(schema.value, part)).mapPartitions(_shards)
        )
        extremes, n_gaps, sizes = _measured(cluster, coded)
        table, lacked = coding.outline(extremes), np.flatnonzero(n_gaps)
        gaps = Counter(dict(np.c_[coding.bins.columns[lacked], n_gaps[lacked]].tolist()))
        outline = Outline(table, GapTally(rows.n_rows, gaps))
        return cls(rows, coded, sizes, outline, cluster.share(Layout(coding, table.has_missing)))

    def sampled(self, numbers: np.ndarray, weights: np.ndarray) -> Spread:
        """To grow trees on: the rows with the ascending `numbers`, numbered afresh and with `weights`."""
        shared = self.cluster.share((numbers, weights))
        chosen = self.numbered(numbers).map(lambda coded: renumbered(coded, *shared.value))
        coded = self.cluster.keep(chosen.mapPartitions(_shards))
        rows = replace(self.rows, n_rows=len(numbers), is_weighted=True)
        return Spread(rows, coded, _measured(self.cluster, coded)[2], self.outline, self.shared_layout)

    def numbered(self, numbers: np.ndarray) -> RDD[Coded]:
        """The rows with these `numbers`, in pieces of which none is empty."""
        shared = self.cluster.share(numbers)
        found = self._coded.map(
            lambda coded: coded.take(np.flatnonzero(np.isin(coded.numbers, shared.value)))
        )
        return found.filter(lambda coded: len(coded.numbers) > 0)

    @cached_property
    def shards(self) -> RDD[Coded]:
        """In enough partitions to keep the cluster busy, and no more: every pass pays for each."""
        present, n_slots = self._coded.getNumPartitions(), self.cluster.n_slots
        wanted = n_slots * ceil(self.n_bytes / _PARTITION_BYTES / n_slots)
        if present > 2 * wanted:
            return self._coded.coalesce(wanted).mapPartitions(_shards)
        if present < n_slots and self.n_bytes > _PARTITION_BYTES:
            keyed = self._coded.map(lambda coded: (hash((int(coded.numbers[0]), 0)), coded))
            return self.cluster.keep(keyed.partitionBy(wanted, abs).values())
        return self._coded

    @cached_property
    def whole(self) -> Broadcast[Coded]:
        """The whole table on every executor."""
        return self.cluster.share(Coded.join(list(self.cluster.fetch(self._coded, self._most_bytes))))

    def on_sample(self, stage: str, parts: RDD[Part], work: Callable[[TrainingSet, np.ndarray], Any]) -> Any:
        """`work`, in one task, on some rows and their numbers, with the whole table's schema and bins."""
        schema, layout, classes = self.rows.shared_schema, self.shared_layout, self.rows.classes
        varying = self.varying

        def run(part: Part) -> Any:
            from hedgerow.methods.base import TrainingSet  # most tasks never need scikit-learn

            data = TrainingSet(
                schema.value, schema.value.values(part.X), classes, part.labels, part.weights, None, 1
            )
            table = vars(data)["binned"] = layout.value.table(layout.value.coding.encode(schema.value, part))
            vars(table)["varying"] = varying
            return work(data, part.numbers)

        return in_one_task(self.cluster, stage, parts, run)

    def draw(self, weighing: Weighing) -> Draw:
        """Without a bootstrap."""
        n_rows, n_classes = self.rows.n_rows, len(self.rows.classes)
        if weighing.factors is None and weighing.needed is None and not self.rows.is_weighted:
            return Draw(weighing, n_classes, WeightTotals.of(None, n_rows), n_rows)

        def weigh(coded: Coded) -> tuple[WeightTotals, int]:
            weights = weighing.of(coded)
            return WeightTotals.of(weights, len(coded.labels)), int(np.count_nonzero(weights))  # type: ignore[arg-type]

        totals, n_counted = self.cluster.total(
            self.shards.map(weigh), lambda first, second: (first[0].merge(second[0]), first[1] + second[1])
        )
        if not n_counted:
            raise HedgerowError("class_weight is zero for every row. At least one weight must be non-zero.")
        return Draw(weighing, n_classes, totals, n_counted)

    def counts(self, draw: Draw) -> Counts:
        memory = self.cluster.memory
        round_bytes = min(ROUND_BYTES, memory.result_bytes, memory.room // 4)
        return Counts(_SummedCounts(self, draw), self.bins, draw.n_classes, round_bytes)


@dataclass(frozen=True)
class _SummedCounts:
    """The level-wise grower's source: each request is one pass over the shards."""

    spread: Spread
    draw: Draw

    def answer(self, request: Request) -> np.ndarray:
        cluster, layout, draw = self.spread.cluster, self.spread.shared_layout, self.draw
        cluster.report.n_count_passes += 1
        with cluster.lend(request) as shared:
            answers = self.spread.shards.map(
                lambda coded: shard_of(coded, layout.value, draw).answer(shared.value)
            )
            return cluster.total(answers, operator.iadd, request.size * COUNT_BYTES)


def renumbered(rows: Any, numbers: np.ndarray, weights: np.ndarray) -> Any:
    """`Coded` rows or a `Part`, as rows of the sample that has the ascending `numbers` and `weights`."""
    places = numbers.searchsorted(rows.numbers)
    return rows._replace(weights=weights[places], numbers=places.astype(rows.numbers.dtype))


def shard_of(coded: Coded, layout: Layout, draw: Draw) -> Shard:
    return Shard(layout.table(coded), draw.bag(coded, is_shard=True), max_bytes=2 * _SHARD_BYTES)


def _size(coded: Coded) -> int:
    return coded.n_bytes + ROW_OVERHEAD * len(coded.labels)


def _shards(pieces: Iterable[Coded]) -> Iterator[Coded]:
    held, n_bytes = [], 0
    for piece in pieces:
        held.append(piece)
        n_bytes += _size(piece)
        if n_bytes >= _SHARD_BYTES:
            yield Coded.join(held)
            held, n_bytes = [], 0
    if held:
        yield Coded.join(held)


def _measured(cluster: Cluster, coded: RDD[Coded]) -> tuple[np.ndarray, np.ndarray, Counter]:
    """The features' extremes and gaps, and the partitions' bytes."""
    measures = coded.mapPartitionsWithIndex(lambda index, own: (_measure(index, one) for one in own))
    return cluster.total(measures, _merge_measures)


def _measure(partition: int, coded: Coded) -> tuple[np.ndarray, np.ndarray, Counter]:
    return coded.extremes(), coded.n_gaps(), Counter({partition: _size(coded)})


def _merge_measures(first: tuple, second: tuple) -> tuple:
    return merge_extremes(first[0], second[0]), first[1] + second[1], first[2] + second[2]
