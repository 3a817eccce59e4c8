"""Hedgerow on Spark: against MLlib, on one worker and two, beyond a worker's memory, and reducers' loads.

All tables are generated. Every session runs on this machine, on loopback.
"""

import argparse
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import accuracy_score, cohen_kappa_score

import hedgerow
from benchmarks.measure import (
    duration,
    in_child,
    megabytes,
    peak_bytes,
    print_table,
    run_sections,
    section_parser,
    timed,
)
from benchmarks.tables import noisy_rows
from hedgerow.spark.balancing import cov, dsvla_plan, greedy_plan, loads_of
from hedgerow.spark.memory import LEAN_ALLOCATORS

N_TREES, DEPTH = 20, 20
WARM_UP_ROWS = 2000


@contextmanager
def session(master: str, **settings: str) -> Iterator[Any]:
    from hedgerow.spark import start_session

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    dotted = {name if "." in name else name.replace("_", "."): value for name, value in settings.items()}
    spark = start_session(master, dotted)
    spark.sparkContext.setLogLevel("ERROR")
    try:
        yield spark
    finally:
        spark.stop()


@contextmanager
def noisy_frame(spark: Any, n_rows: int, seed: int = 0) -> Iterator[Any]:
    """Cached, with the vector column that MLlib needs, so that both sides start from the same frame."""
    from pyspark.ml.feature import VectorAssembler

    X, y = noisy_rows(n_rows, seed)
    names = [f"x{column}" for column in range(X.shape[1])]
    with tempfile.TemporaryDirectory() as folder:
        for number, rows in enumerate(np.array_split(np.arange(n_rows), 2)):
            pq.write_table(
                pa.table([*X[rows].T, y[rows]], [*names, "label"]), Path(folder, f"{number}.parquet")
            )
        assembled = VectorAssembler(inputCols=names, outputCol="features").transform(
            spark.read.parquet(folder)
        )
        frame = assembled.select("features", "label").cache()
        frame.count()
        yield frame
        frame.unpersist()


def _scores(truth: Any, predicted: Any) -> tuple[str, str]:
    return f"{accuracy_score(truth, predicted):.4f}", f"{cohen_kappa_score(truth, predicted):.4f}"


def against_mllib(options: argparse.Namespace) -> None:
    from pyspark.ml.classification import RandomForestClassifier
    from pyspark.ml.functions import vector_to_array

    from hedgerow.spark import ForestClassifier

    n_rows, settings = int(300_000 * options.scale), {"numTrees": N_TREES, "maxDepth": DEPTH, "seed": 0}

    def rows(spark: Any) -> Iterator[tuple[str, ...]]:
        estimators = {
            "MLlib": RandomForestClassifier(**settings),
            "Hedgerow, whole trees": ForestClassifier(**settings),
            "Hedgerow, counts and subtrees": ForestClassifier(regime="counts", **settings),
        }
        with noisy_frame(spark, min(WARM_UP_ROWS, n_rows)) as small:
            for estimator in estimators.values():
                estimator.fit(small, {estimator.maxDepth: 3})
        with noisy_frame(spark, n_rows) as train, noisy_frame(spark, n_rows // 3, 1) as test:
            times = []
            for name, estimator in estimators.items():
                seconds, model = timed(lambda estimator=estimator: estimator.fit(train))
                times.append(seconds)
                scored = model.transform(test).select("label", "prediction").toArrow()
                yield name, duration(seconds), f"{times[0] / seconds:.1f}x", *_scores(*scored.columns)
            # In the frame's order of rows, which decides each tree's draw.
            cells = train.select(vector_to_array("features"), "label").toArrow()
        X = cells[0].combine_chunks().flatten().to_numpy().reshape(n_rows, -1)
        local = hedgerow.ForestClassifier(N_TREES, max_depth=DEPTH, random_state=0).fit(X, cells[1])
        X, y = noisy_rows(n_rows // 3, 1)
        yield "Hedgerow without Spark", "", "", *_scores(y, local.predict(X))

    with session("local[2]", spark_driver_memory="8g") as spark:
        title = f"{n_rows:,} x 18, {N_TREES} trees of depth {DEPTH}, on local[2] after a small fit"
        print_table(title, ["", "Fit", "Speed-up", "Accuracy", "Kappa"], rows(spark))


def transform(options: argparse.Namespace) -> None:
    """A model's first call includes sending it and, for Hedgerow, loading kernels in the Python workers."""
    from pyspark.ml.classification import RandomForestClassifier

    from hedgerow.spark import ForestClassifier

    def times(model: Any, frame: Any) -> tuple[float, float, float]:
        def predict() -> Any:
            return model.transform(frame).select("label", "prediction").toArrow()

        first, scored = timed(predict)
        return first, timed(predict, 2.0)[0], accuracy_score(*scored.columns)

    def rows(n_rows: int, n_trees: int) -> Iterator[tuple[str, ...]]:
        with (
            session("local[2]", spark_driver_memory="8g") as spark,
            noisy_frame(spark, min(WARM_UP_ROWS, n_rows)) as train,
            noisy_frame(spark, n_rows, 1) as test,
        ):
            ours, theirs = (
                times(kind(numTrees=n_trees, maxDepth=DEPTH, seed=0).fit(train), test)
                for kind in (ForestClassifier, RandomForestClassifier)
            )
        for call, one, other in zip(("First", "Later"), ours, theirs, strict=False):
            scores = f"{ours[2]:.3f} / {theirs[2]:.3f}"
            yield f"{n_rows:,}", call, duration(one), duration(other), f"{other / one:.1f}x", scores

    list(rows(500, 4))  # warms the JVM; Python workers end with their session
    print_table(
        f"150 trees of depth {DEPTH}, fitted on up to {WARM_UP_ROWS:,} rows, on local[2]",
        ["Rows", "Call", "Hedgerow", "MLlib", "Times faster", "Accuracy, ours / MLlib's"],
        (row for n_rows in (500, int(1_000_000 * options.scale)) for row in rows(n_rows, 150)),
    )


def _fit_on_workers(n_workers: int, n_rows: int, n_trees: int) -> tuple[float, float, float]:
    from hedgerow.spark import ForestClassifier

    with session(f"local-cluster[{n_workers},1,2048]", spark_driver_memory="2g") as spark:
        forest = ForestClassifier(numTrees=n_trees, maxDepth=DEPTH)
        with noisy_frame(spark, min(WARM_UP_ROWS, n_rows)) as small:
            forest.fit(small, {forest.numTrees: 4})
        with noisy_frame(spark, n_rows) as frame:
            seconds, model = timed(lambda: forest.fit(frame))
    waves = model.summary.placements[1:]
    return seconds, sum(wave.seconds.sum() for wave in waves), max(wave.measured_cov for wave in waves)


def workers(options: argparse.Namespace) -> None:
    """The trees are the same in every run, so their CPU time shows how fast the machine was just then."""
    n_rows, n_trees = int(1_000_000 * options.scale), max(2, int(600 * options.scale))

    def rows() -> Iterator[tuple[Any, ...]]:
        for pair in (1, 2):
            found = [in_child(_fit_on_workers, n_workers, n_rows, n_trees) for n_workers in (1, 2)]
            for n_workers, (seconds, in_trees, worst) in enumerate(found, start=1):
                speed_up = f"{found[0][0] / seconds:.2f}x"
                yield pair, n_workers, duration(seconds), speed_up, duration(in_trees), f"{worst:.3f}"

    print_table(
        f"{n_rows:,} x 18, {n_trees} trees of depth {DEPTH}, on executors of one core each",
        ["Pair", "Workers", "Fit", "Speed-up", "Trees' CPU time", "Worst measured COV"],
        rows(),
    )


def _watch_workers(seen: dict[int, tuple[int, int]], stop: threading.Event) -> None:
    """Note each Python worker's limit, as the system has it, and its peak."""
    while not stop.wait(0.5):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, OSError, IndexError):
                if "pyspark.worker" in child.cmdline():
                    seen[child.pid] = child.rlimit(psutil.RLIMIT_AS)[1], peak_bytes(child.pid)


def _fit_beyond_memory(n_rows: int, leaf_rows: int, worker_mib: int) -> tuple[str, ...]:
    from hedgerow.spark import ForestClassifier

    n_columns = 115
    schema = ", ".join(f"x{column} tinyint" for column in range(n_columns)) + ", label int"

    def generate(batches: Any) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rng = np.random.default_rng(batch["id"][0].as_py())
            X = rng.integers(-100, 100, (n_columns, len(batch)), np.int8)
            y = X[:20].sum(axis=0) + 100 * rng.standard_normal(len(batch)) > 0
            names = [*(f"x{column}" for column in range(n_columns)), "label"]
            yield pa.record_batch([*X, y.astype(np.int32)], names)

    settings = {
        "spark.driver.memory": "1g",
        "spark.executor.cores": "2",
        "spark.executor.pyspark.memory": f"{2 * worker_mib}m",
        **LEAN_ALLOCATORS,
    }
    seen, stop = {}, threading.Event()
    threading.Thread(target=_watch_workers, args=(seen, stop), daemon=True).start()
    with session("local[2]", **settings) as spark:
        frame = spark.range(n_rows, numPartitions=2 + n_rows // 250_000).mapInArrow(generate, schema)
        model = ForestClassifier(numTrees=N_TREES, minInstancesPerNode=leaf_rows).fit(frame)
        stop.set()
    report, forest = model.summary, model.to_local().forest_
    sizes = (
        report.binned_bytes,
        *max(seen.values(), key=lambda worker: worker[1]),
        peak_bytes(),
        forest.nodes.nbytes + forest.tallies.nbytes,
        report.shuffled_bytes,
    )
    return f"{n_rows:,}", f"{leaf_rows:,}", report.regime, *map(megabytes, sizes)


def memory(options: argparse.Namespace) -> None:
    """From the first fit, the second has a larger model, and the third ten times the rows."""
    sizes = ["Binned", "Worker's limit", "Worker's peak", "Driver's peak", "Model", "Shuffled"]
    print_table(
        f"115 columns, {N_TREES} trees, and 1g for the JVM",
        ["Rows", "Least leaf", "Regime", *sizes],
        (
            in_child(_fit_beyond_memory, int(n_rows * options.scale), leaf_rows, options.worker_mib)
            for n_rows, leaf_rows in ((2_000_000, 100), (2_000_000, 10), (20_000_000, 1000))
        ),
    )


def _plans(costs: np.ndarray, n_reducers: int) -> dict[str, np.ndarray]:
    return {
        "hash": np.arange(len(costs)) % n_reducers,  # what Spark does with integer keys
        "DSVLA alone": dsvla_plan(costs, n_reducers, from_greedy=False),
        "greedy": greedy_plan(costs, n_reducers),
        "ours": dsvla_plan(costs, n_reducers),
    }


def loads(options: argparse.Namespace) -> None:
    """The subtrees of a real fit are the clusters. Plans see their costs, and are judged on their times."""
    from hedgerow.spark import ForestClassifier

    with session("local[2]") as spark, noisy_frame(spark, int(300_000 * options.scale)) as frame:
        forest = ForestClassifier(numTrees=max(4, int(150 * options.scale)), regime="counts")
        forest.fit(frame, {forest.numTrees: 4})
        stages = [one for one in forest.fit(frame).summary.placements if one.stage == "Finishing subtrees"]
    costs, seconds = (np.concatenate([getattr(one, name) for one in stages]) for name in ("costs", "seconds"))

    def rows() -> Iterator[tuple[Any, ...]]:
        for n_reducers in (2, 5, 100):
            plans = _plans(costs, n_reducers)
            greedy = loads_of(plans["greedy"], seconds, n_reducers).max()
            for name, plan in plans.items():
                planned, replayed = (loads_of(plan, each, n_reducers) for each in (costs, seconds))
                covs = f"{cov(planned):.4f}", f"{cov(replayed):.4f}"
                yield n_reducers, name, *covs, duration(replayed.max()), f"{replayed.max() / greedy:.3f}"

    title = f"Simulated: the measured CPU times of {len(costs):,} subtrees (COV {cov(seconds):.2f}), replayed"
    print_table(title, ["Workers", "Plan", "Planned COV", "Replayed COV", "Makespan", "Over greedy"], rows())
    print("\nAs run on two, the measured COV of each wave:", *(f"{one.measured_cov:.3f}" for one in stages))


def plans(options: argparse.Namespace) -> None:
    """Without Spark: how far above the least possible makespan each kind of plan ends."""
    kinds = {
        "Squares of uniform draws": lambda rng, n_clusters: rng.random(n_clusters) ** 2,
        "Zipf, exponent 0.5": lambda rng, n_clusters: (1 + rng.permutation(n_clusters)) ** -0.5,
        "Log-normal": lambda rng, n_clusters: rng.lognormal(size=n_clusters),
    }

    def rows() -> Iterator[tuple[Any, ...]]:
        for kind, (n_reducers, n_clusters) in product(kinds, ((2, 40), (5, 100), (100, 1000))):
            found = []
            for seed in range(10):
                costs = kinds[kind](np.random.default_rng(seed), n_clusters)
                made = _plans(costs, n_reducers).values()
                least = max(costs.sum() / n_reducers, costs.max())
                found.append([loads_of(plan, costs, n_reducers).max() / least for plan in made])
            yield kind, n_reducers, n_clusters, *(f"{mean:.3f}" for mean in np.mean(found, axis=0))

    header = ["Costs", "Reducers", "Clusters", "Hash", "DSVLA alone", "Greedy", "Ours"]
    print_table("Simulated: makespan over its lower bound (10 runs)", header, rows())


SECTIONS = {
    "mllib": against_mllib,
    "transform": transform,
    "workers": workers,
    "memory": memory,
    "loads": loads,
    "plans": plans,
}


if __name__ == "__main__":
    parser = section_parser(__doc__, SECTIONS)
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the tables' sizes")
    parser.add_argument("--worker-mib", type=int, default=720, help="a Python worker's limit, for memory")
    run_sections(parser, SECTIONS, ["pyspark"])
