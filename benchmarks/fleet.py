"""Training across sites and serving, with real processes on this machine.

    python -m benchmarks.fleet [adult] [tree] [forest] [serving] [swap]

`serving` and `swap` need wrk, the load generator.
"""

import argparse
import json
import multiprocessing
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import cohen_kappa_score

import hedgerow
from benchmarks.measure import duration, megabytes, print_table, run_sections, section_parser, timed
from benchmarks.tables import DATA, noisy_rows
from hedgerow.fleet.addresses import Listener
from hedgerow.fleet.cloud.admin import Admin
from hedgerow.fleet.local import LocalFleet
from hedgerow.fleet.serving.app import serving as serving_from
from hedgerow.fleet.serving.served import Served, Slot
from hedgerow.table.reading import Source

_WRK_SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("POST", nil, nil, body) end
end
function request() turn = turn % #requests + 1; return requests[turn] end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


@contextmanager
def fleet_of(tables: list[pa.Table], floor: int = 10) -> Iterator[tuple[LocalFleet, Admin]]:
    with tempfile.TemporaryDirectory() as folder, closing(LocalFleet(Path(folder))) as fleet:
        admin = fleet.start_cloud()
        for number, table in enumerate(tables):
            pq.write_table(table, path := fleet.folder / f"{number}.parquet")
            fleet.add_site(f"site-{number}", path, "--floor", floor)
        fleet.await_sites()
        yield fleet, admin


def trained(fleet: LocalFleet, admin: Admin, job: dict[str, Any]) -> Any:
    admin.download(job["version"], fleet.folder / "model")
    return hedgerow.load(fleet.folder / "model")


def kappa(model: Any, test: pa.Table, target: str) -> float:
    return cohen_kappa_score(test[target].to_numpy(), model.predict(test.drop(target)))


def read_adult(most_rows: int) -> list[pa.Table]:
    return [
        hedgerow.read_table(DATA / f"papers/adult-{part}.csv.gz")[:most_rows] for part in ("train", "test")
    ]


def generated(n_rows: int, seed: int = 0) -> pa.Table:
    X, y = noisy_rows(n_rows, seed)
    return pa.table([*np.ascontiguousarray(X.T), y], [*(f"x{column}" for column in range(18)), "label"])


def adult(options: argparse.Namespace) -> None:
    train, test = read_adult(options.rows)
    estimators = {"tree": hedgerow.RuleTreeClassifier(), "forest": hedgerow.ForestClassifier(random_state=0)}
    pooled = {
        method: kappa(estimator.fit(train.drop("income"), train["income"]), test, "income")
        for method, estimator in estimators.items()
    }
    first, second = np.random.default_rng(0).random((2, len(train)))

    def rows() -> Iterator[list[object]]:
        for only, share, floor in (("<=50K", 0.13, 1), ("<=50K", 0.13, 10), (">50K", 0.3, 10)):
            site = np.where((train["income"].to_numpy() == only) & (second < share), 2, first > 0.7)
            tables = [train.filter(site == number) for number in range(3)]
            with fleet_of(tables, floor) as (fleet, admin):
                for method in estimators:
                    job = admin.finished(admin.submit(target="income", method=method, holdout=0))
                    found, report = kappa(trained(fleet, admin, job), test, "income"), job["report"]
                    yield [
                        *(" / ".join(f"{len(table):,}" for table in tables), f"`{only}`", floor, method),
                        *(f"{pooled[method]:.3f}", f"{found:.3f}", f"{found - pooled[method]:+.3f}"),
                        *(report["rounds"], megabytes(report["bytes_up"])),
                    ]

    header = (
        "Sites' rows",
        "Third's class",
        "Floor",
        "Model",
        "Pooled",
        "Across",
        "Change",
        "Rounds",
        "Sent",
    )
    print_table("Kappa on Adult's test rows", header, rows())


def at_scale(method: str, estimator: Any, n_rows: int, budget: float) -> None:
    table, test = generated(n_rows), generated(100_000, seed=1)
    cuts = [0, n_rows // 2, n_rows * 4 // 5, n_rows]
    with fleet_of([table[cuts[site] : cuts[site + 1]] for site in range(3)]) as (fleet, admin):
        files = sorted(fleet.folder.glob("*.parquet"))
        recipe = {"target": "label", "method": method, "min_rows": 1000, "holdout": 0}

        def fit_files() -> None:
            with Source(files) as source:
                estimator.fit(*source.training_set("label")[:2])

        estimator.fit(table[:5000].drop("label"), table["label"][:5000])
        admin.finished(admin.submit(**recipe, max_depth=2, trees=1))  # each process loads its kernels
        in_memory, _ = timed(lambda: estimator.fit(table.drop("label"), table["label"]), budget)
        from_files, _ = timed(fit_files, budget)
        across, job = timed(lambda: admin.finished(admin.submit(**recipe)), 3 * budget)
        report, parquet = job["report"], sum(file.stat().st_size for file in files)
        rows = [
            ("Local fit, rows in memory", duration(in_memory)),
            ("Local fit, from the three files", duration(from_files)),
            ("Across sites, from the three files", duration(across)),
            (
                "Times the local fit: in memory, from files",
                f"{across / in_memory:.1f}, {across / from_files:.1f}",
            ),
            ("Rounds", f"{report['rounds']:,}"),
            ("The rows as Parquet", megabytes(parquet)),
            ("Sent by the sites", f"{megabytes(report['bytes_up'])} ({report['bytes_up'] / parquet:.0%})"),
            ("Sent by the cloud", megabytes(report["bytes_down"])),
            ("Kappa: local", f"{kappa(estimator, test, 'label'):.3f}"),
            ("Kappa: across sites", f"{kappa(trained(fleet, admin, job), test, 'label'):.3f}"),
        ]
    print_table(f"The {method} on {n_rows:,} x 18, nodes of 1,000+ rows", ("", "Measured"), rows)


def tree(options: argparse.Namespace) -> None:
    at_scale("tree", hedgerow.RuleTreeClassifier(min_samples_split=1000), options.rows, budget=2)


def forest(options: argparse.Namespace) -> None:
    at_scale("forest", hedgerow.ForestClassifier(min_samples_split=1000, random_state=0), options.rows, 0)


class Peer:
    """scikit-learn's forest, with what Hedgerow's server asks of a model. Cells come to it as numbers."""

    def __init__(self, ours: Any, X: pa.Table, y: Any) -> None:
        self.schema_, self.classes_, self.drift = ours.schema_, ours.classes_, lambda _: []
        self._forest = RandomForestClassifier(150, random_state=0, n_jobs=-1).fit(self._numbers(X), y)
        self._forest.n_jobs = 1  # its best for one row

    def _numbers(self, X: Any) -> np.ndarray:
        return self.schema_.values(X).block(slice(None), self.schema_.features)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._forest.predict_proba(self._numbers(X))

    def labels_of(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[probabilities.argmax(axis=1)]


def _serve(is_peer: bool, train: pa.Table, test: pa.Table, target: str, pipe: Any) -> None:
    X, y = train.drop(target), train[target].to_numpy()
    model = hedgerow.ForestClassifier(random_state=0).fit(X, y)
    model = Peer(model, X, y) if is_peer else model
    found = cohen_kappa_score(
        test[target].to_numpy(), model.labels_of(model.predict_proba(test.drop(target)))
    )
    with serving_from(Slot("model", Served(model, "1")), Listener()) as url:
        pipe.send((url, found))
        pipe.recv()


def under_load(
    url: str, records: pa.Table, connections: int, seconds: int
) -> tuple[int, float, float, float, int]:
    """Requests, their rate, the median and 99th percentile of their seconds, and failures."""
    with tempfile.TemporaryDirectory() as folder:
        script, bodies = Path(folder, "load.lua"), Path(folder, "bodies")
        script.write_text(_WRK_SCRIPT)
        bodies.write_text("".join(json.dumps(record) + "\n" for record in records[:2000].to_pylist()))
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "-s",
            script,
            f"{url}/predict",
            "--",
            bodies,
        ]
        count, micros, median, p99, failed = map(
            float, subprocess.check_output(command).splitlines()[-1].split()
        )
    return int(count), count / micros * 1e6, median / 1e6, p99 / 1e6, int(failed)


def serving(options: argparse.Namespace) -> None:
    n_rows = min(options.rows, 10_000)
    tables = {
        "Adult": (*read_adult(options.rows), "income"),
        f"Generated, {n_rows:,} x 18": (generated(n_rows), generated(n_rows, seed=1), "label"),
    }

    def measure(is_peer: bool, train: pa.Table, test: pa.Table, target: str) -> tuple[float, dict[int, Any]]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        server = context.Process(target=_serve, args=(is_peer, train, test, target, theirs), daemon=True)
        server.start()
        try:
            url, found = ours.recv()
            return found, {n: under_load(url, test.drop(target), n, options.seconds) for n in (1, 16)}
        finally:
            server.kill()

    def rows() -> Iterator[list[object]]:
        for name, table in tables.items():
            (our_kappa, ours), (peer_kappa, peers) = (measure(is_peer, *table) for is_peer in (False, True))
            for connections in ours:
                (_, rate, _, p99, failed), (_, peer_rate, _, peer_p99, peer_failed) = (
                    side[connections] for side in (ours, peers)
                )
                yield [
                    *(name, connections, f"{rate:,.0f} / {peer_rate:,.0f}", f"{rate / peer_rate:.0f}x"),
                    *(f"{duration(p99)} / {duration(peer_p99)}", f"1/{peer_p99 / p99:.0f}"),
                    *(f"{our_kappa:.3f} / {peer_kappa:.3f}", failed + peer_failed),
                ]

    header = ("Table", "Connections", "Requests a second", "Ratio", "p99", "Ratio", "Kappa", "Failed")
    print_table("One-row requests, 150 trees: Hedgerow / scikit-learn", header, rows())


def swap(options: argparse.Namespace) -> None:
    train, test = read_adult(options.rows)
    with fleet_of([train[:100]]) as (fleet, admin):
        for seed in range(3):  # a site keeps two, so each swap is a download
            model = hedgerow.ForestClassifier(random_state=seed).fit(train.drop("income"), train["income"])
            hedgerow.save(model, fleet.folder / "model")
            size = admin.upload(fleet.folder / "model")["bytes"]
        admin.laggards(admin.roll_out(3, [])["sites"], 600)
        done, swaps = threading.Event(), []

        def keep_swapping() -> None:
            while not done.is_set():
                swaps.append(not admin.laggards(admin.roll_out(1 + len(swaps) % 3, [])["sites"], 60))

        thread = threading.Thread(target=keep_swapping)
        thread.start()
        try:
            count, _, median, p99, failed = under_load(
                fleet.url("site-0"), test.drop("income"), 16, 2 * options.seconds
            )
        finally:
            done.set()
            thread.join()
    header = ("Model", "Swaps", "Requests", "Failed", "Median", "p99")
    row = (f"150 trees, {megabytes(size)}", sum(swaps), f"{count:,}", failed, duration(median), duration(p99))
    print_table(f"Swapping versions at a site for {2 * options.seconds} s, 16 connections", header, [row])


SECTIONS = {section.__name__: section for section in (adult, tree, forest, serving, swap)}

if __name__ == "__main__":
    parser = section_parser(__doc__, SECTIONS)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the most rows of a table")
    parser.add_argument("--seconds", type=int, default=4, help="of each load")
    run_sections(parser, SECTIONS, ["scikit-learn", "fastapi", "uvicorn"])
