"""The jobs of one fit: sums over partitions, and clusters of work that DSVLA places on reducers."""

import pickle
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from math import ceil
from typing import Any, Self

import numpy as np
from pyspark import RDD, Broadcast, StorageLevel, TaskContext, inheritable_thread_target

from hedgerow.errors import HedgerowError
from hedgerow.runtime.threads import spans
from hedgerow.spark.balancing import cov, dsvla_plan, loads_of
from hedgerow.spark.interrupts import interruptible
from hedgerow.spark.memory import Memory, caches_in_heap, task_cores
from hedgerow.spark.session import plain_errors
from hedgerow.spark.workers import settled

Work = Callable[[int, list[Any]], Any]
"""From a cluster's number and the pieces that were sent to it, to its result."""

REGIMES = ("auto", "trees", "counts")
BALANCINGS = ("default", "published")
_MOST_PARTIALS = 64
_PARTIAL_BYTES = 1 << 23
"""The most that the parts of one sum take on the driver, unless they are only two."""


@dataclass(frozen=True)
class Placement:
    """Where the clusters of one stage were to run, and what was measured there."""

    stage: str
    n_reducers: int
    costs: np.ndarray
    plan: np.ndarray
    partitions: np.ndarray
    """The number of the Spark partition that each cluster ran in."""
    seconds: np.ndarray
    """Each cluster's CPU time."""
    shuffled_bytes: int
    """Before Spark compresses them."""

    @property
    def planned_loads(self) -> np.ndarray:
        return loads_of(self.plan, self.costs, self.n_reducers)

    @property
    def measured_loads(self) -> np.ndarray:
        return loads_of(self.partitions, self.seconds, self.n_reducers)

    @property
    def planned_cov(self) -> float:
        return cov(self.planned_loads)

    @property
    def measured_cov(self) -> float:
        return cov(self.measured_loads)


@dataclass
class FitReport:
    """How a fit was spread over the cluster."""

    regime: str = ""
    binned_bytes: int = 0
    n_count_passes: int = 0
    placements: list[Placement] = field(default_factory=list)

    @property
    def shuffled_bytes(self) -> int:
        return sum(placement.shuffled_bytes for placement in self.placements)

    def __str__(self) -> str:
        how = (
            "whole trees in each task"
            if self.regime == "trees"
            else f"{self.n_count_passes:,} passes of counts"
        )
        lines = [
            f"On Spark: {how}; {self.binned_bytes / 1e6:,.1f} MB binned, "
            f"{self.shuffled_bytes / 1e6:,.1f} MB shuffled."
        ]
        if shared := [placement for placement in self.placements if placement.n_reducers > 1]:
            busiest = max(shared, key=lambda placement: placement.seconds.sum())
            lines.append(
                f"Reducers' loads in the longest stage ({busiest.stage.lower()}): "
                f"COV {busiest.planned_cov:.3f} planned, {busiest.measured_cov:.3f} measured."
            )
        return "\n".join(lines)


class Cluster:
    """Use it in a `with` block, which releases every cache and broadcast and makes errors plain."""

    def __init__(self, spark: Any, regime: str = "auto", balancing: str = "default") -> None:
        for name, value, choices in (("regime", regime, REGIMES), ("balancing", balancing, BALANCINGS)):
            if value not in choices:
                raise HedgerowError(f"{name} is {value!r}. Pass one of {', '.join(map(repr, choices))}.")
        self._spark, self._task_cores = spark, task_cores(spark.sparkContext)
        self.context, self.regime, self.balancing = spark.sparkContext, regime, balancing
        self.memory, self.report, self._held = Memory.of(spark), FitReport(), ExitStack()
        self._storage = StorageLevel.MEMORY_AND_DISK if caches_in_heap(spark) else StorageLevel.DISK_ONLY

    def __enter__(self) -> Self:
        self._held.enter_context(plain_errors())
        self._held.enter_context(interruptible(self.context))
        return self

    def __exit__(self, *failure: Any) -> None:
        self._held.__exit__(*failure)

    @property
    def n_slots(self) -> int:
        """The tasks that can run at once. It grows as executors join."""
        return max(1, self.context.defaultParallelism // self._task_cores)

    def keep(self, rdd: RDD) -> RDD:
        """Cache `rdd` until the fit ends."""
        self._held.callback(rdd.unpersist)
        return rdd.persist(self._storage)

    def share[Item](self, value: Item) -> Broadcast[Item]:
        """Broadcast `value` until the fit ends."""
        return self._held.enter_context(self.lend(value))

    @contextmanager
    def lend[Item](self, value: Item) -> Iterator[Broadcast[Item]]:
        shared = self.context.broadcast(value)
        try:
            yield shared
        finally:
            shared.destroy()

    def total[Item](self, partials: RDD[Item], merge: Callable[[Item, Item], Item], n_bytes: int = 0) -> Item:
        """Merge `partials` of about `n_bytes` each: on executors first, if they would crowd the driver."""
        n_bytes_sent = min(_PARTIAL_BYTES, self.memory.result_bytes)
        n_groups = min(max(1, n_bytes_sent // (1 + n_bytes)), _MOST_PARTIALS)
        while (n_partials := partials.getNumPartitions()) > max(n_groups, 2):
            partials = _merged(partials, merge, max(n_groups, ceil(n_partials / _MOST_PARTIALS)))
        return partials.mapPartitions(settled).reduce(merge)

    def fetch[Item](self, rdd: RDD[Item], partition_bytes: int) -> Iterator[Item]:
        """The items of `rdd` in order, in as many jobs as the driver's limit on a result needs."""
        n_partitions, at_once = (
            rdd.getNumPartitions(),
            max(1, self.memory.result_bytes // (1 + partition_bytes)),
        )
        if n_partitions <= at_once:
            yield from rdd.collect()
            return
        was_cached = rdd.is_cached
        if not was_cached:
            self.keep(rdd).count()  # so that all are computed at once, though few are fetched at a time
        for some in spans(n_partitions, at_once):
            yield from self.context.runJob(rdd, iter, range(n_partitions)[some])
        if not was_cached:
            rdd.unpersist()

    def overlapped[Item](self, jobs: Iterable[Callable[[], Item]]) -> Generator[Item]:
        """The results of `jobs` in order. Two run at a time, so that no executor waits for the driver."""
        tag, running = f"hedgerow-{uuid.uuid4()}", deque[Future[Item]]()

        def tagged(job: Callable[[], Item]) -> Item:
            self.context.addJobTag(tag)
            return job()

        with ThreadPoolExecutor(2, "hedgerow") as pool:
            try:
                for job in jobs:
                    running.append(pool.submit(inheritable_thread_target(self._spark)(tagged), job))
                    if len(running) > 2:  # one waits its turn, since the second may end before the first
                        yield running[0].result()
                        running.popleft()
                yield from (future.result() for future in running)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                while any(future.running() for future in running):  # one may be just about to submit its job
                    self.context.cancelJobsWithTag(tag)
                    time.sleep(0.05)

    def run(
        self,
        stage: str,
        costs: Any,
        work: Work,
        pieces: RDD[tuple[int, Any]] | None = None,
        n_reducers: int = 0,
        result_bytes: int = 0,
    ) -> list[Any]:
        """Place the clusters of the given `costs`, send each one's `pieces` to it, and return their results.

        `result_bytes` bounds all the results together.
        """
        costs = np.asarray(costs, np.float64)
        n_reducers = min(max(n_reducers, self.n_slots), len(costs))
        plan = dsvla_plan(costs, n_reducers, from_greedy=self.balancing == "default")
        if pieces is None:
            arrivals = self.context.parallelize([], n_reducers)
        else:
            packed = pieces.mapValues(lambda piece: pickle.dumps(piece, pickle.HIGHEST_PROTOCOL))
            arrivals = packed.partitionBy(n_reducers, plan.tolist().__getitem__)
        done = arrivals.mapPartitionsWithIndex(lambda reducer, own: _reduce(work, plan == reducer, own))
        heaviest = loads_of(plan, costs, n_reducers).max() / (costs.sum() or 1)
        fits = result_bytes <= self.memory.result_bytes
        found = done.collect() if fits else self.fetch(done, int(result_bytes * heaviest))
        outcomes = sorted(found, key=lambda outcome: outcome[0])
        if pieces is not None:
            arrivals.cleanShuffleDependencies()
        _, partitions, seconds, sizes, results = zip(*outcomes, strict=True)
        self.report.placements.append(
            Placement(stage, n_reducers, costs, plan, np.array(partitions), np.array(seconds), sum(sizes))
        )
        return [raised_or(result) for result in results]


def raised_or(result: Any) -> Any:
    """A task returns its error: Spark would log one that was raised, with Java's trace, and try again."""
    if isinstance(result, HedgerowError):
        raise result
    return result


def _merged[Item](partials: RDD[Item], merge: Callable[[Item, Item], Item], n_groups: int) -> RDD[Item]:
    keyed = partials.mapPartitionsWithIndex(lambda index, own: ((index % n_groups, one) for one in own))
    return keyed.reduceByKey(merge, n_groups, int).values()


def _reduce(work: Work, is_own: np.ndarray, arrivals: Iterable[tuple[int, bytes]]) -> Iterator[tuple]:
    pieces = defaultdict(list)
    for cluster, packed in settled(arrivals):
        pieces[cluster].append(packed)
    task = TaskContext.get()
    assert task is not None
    for cluster in np.flatnonzero(is_own).tolist():
        started, own = time.process_time(), pieces.pop(cluster, [])
        n_bytes = sum(map(len, own))
        for place in range(len(own)):
            own[place] = pickle.loads(own[place])
        try:
            result = work(cluster, own)
        except HedgerowError as error:
            result = HedgerowError(str(error))
        yield cluster, task.partitionId(), time.process_time() - started, n_bytes, result
