import os
import signal
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from pyspark import RDD, TaskContext

from hedgerow import HedgerowError
from hedgerow.spark import start_session
from hedgerow.spark.balancing import dsvla_plan
from hedgerow.spark.cluster import Cluster
from hedgerow.spark.memory import LEAN_ALLOCATORS, SETTING, Memory


@pytest.mark.parametrize(("balancing", "shuffles"), [("default", False), ("published", True)])
def test_each_cluster_runs_in_the_partition_that_dsvla_chose(spark, balancing, shuffles):
    costs = np.random.default_rng(0).lognormal(size=12)
    pieces = spark.sparkContext.parallelize([(n % 12, n) for n in range(24)], 2) if shuffles else None
    with Cluster(spark, balancing=balancing) as cluster:
        found = cluster.run(
            "Test", costs, lambda _, own: (TaskContext.get().partitionId(), sorted(own)), pieces, 3
        )
    plan = dsvla_plan(costs, 3, from_greedy=balancing == "default").tolist()
    assert plan != [number % 3 for number in range(12)]
    assert found == [(plan[n], [n, n + 12] * shuffles) for n in range(12)]
    (placement,) = cluster.report.placements
    assert placement.partitions.tolist() == plan
    assert placement.planned_loads.sum() == pytest.approx(costs.sum())
    assert placement.measured_loads.sum() == pytest.approx(placement.seconds.sum())
    assert (placement.shuffled_bytes > 0) == shuffles


def test_a_failure_is_plain_and_releases_everything(spark):
    def refuse(row):
        raise HedgerowError("Row 7 is wrong.")

    with pytest.raises(HedgerowError, match=r"^Row 7 is wrong\.$"), Cluster(spark) as cluster:
        shared, kept = cluster.share([1]), cluster.keep(spark.sparkContext.parallelize([1], 1))
        kept.map(refuse).collect()
    assert not shared._jbroadcast.isValid()
    assert spark.sparkContext._jsc.getPersistentRDDs().isEmpty()


def test_a_worker_that_dies_is_reported_plainly(spark):
    with pytest.raises(HedgerowError, match="A Python worker died"), Cluster(spark) as cluster:
        cluster.run("Test", [1], lambda *_: os._exit(1))


def test_large_partial_sums_are_merged_before_they_reach_the_driver(spark, monkeypatch):
    collect, n_collected = RDD.collect, []

    def counting(rdd):
        n_collected.append(len(found := collect(rdd)))
        return found

    monkeypatch.setattr(RDD, "collect", counting)
    with Cluster(spark) as cluster:
        numbers = spark.sparkContext.parallelize(range(10), 5)
        assert [cluster.total(numbers, np.add, n_bytes) for n_bytes in (8, 1 << 24)] == [45, 45]
    assert n_collected == [5, 1]


@pytest.mark.parametrize("overlapped", [False, True])
def test_ctrl_c_cancels_the_job_and_leaves_the_session_usable(spark, caplog, overlapped):
    context, handler = spark.sparkContext, signal.getsignal(signal.SIGINT)

    def wait_until(has_job):
        deadline = time.monotonic() + 60
        while bool(context.statusTracker().getActiveJobsIds()) != has_job:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def press():
        wait_until(True)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def endless():
        spark.range(10**13, numPartitions=1).where("hash(id) = id + 0.5").collect()

    wait_until(False)
    context.setLocalProperty("kept.by", "this thread's connection")
    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt), Cluster(spark) as cluster:
        list(cluster.overlapped([endless] * 4)) if overlapped else endless()
    wait_until(False)
    assert spark.range(3).count() == 3
    assert context.getLocalProperty("kept.by") == "this thread's connection"
    assert not context.getJobTags()
    assert signal.getsignal(signal.SIGINT) is handler
    assert not caplog.records


def test_memory_follows_the_setting(spark):
    try:
        spark.conf.set(SETTING, "1g")
        assert Memory.of(spark).room == (1024 - 300) << 20
        spark.conf.set(SETTING, "plenty")
        with pytest.raises(HedgerowError, match="'plenty' is not an amount of memory"):
            Memory.of(spark)
    finally:
        spark.conf.unset(SETTING)


@pytest.mark.parametrize(("allocators", "room"), [({}, 2048 - 1820), (LEAN_ALLOCATORS, 2048 - 620)])
def test_sparks_own_limit_counts_address_space(allocators, room):
    settings = {"spark.executor.pyspark.memory": "8g", "spark.executor.cores": "4"} | allocators
    context = SimpleNamespace(master="yarn", _conf=settings)
    assert Memory.of(SimpleNamespace(conf=settings, sparkContext=context)).room == room << 20


def test_no_java_or_no_such_master_is_said_plainly(monkeypatch, tmp_path):
    monkeypatch.setattr("hedgerow.spark.session._running_session", lambda: None)
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HedgerowError, match="Install Java 17"):
        start_session()
    with pytest.raises(HedgerowError, match="'locl' is not a Spark master"):
        start_session("locl")
