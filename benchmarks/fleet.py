"""Training across sites and serving, with real processes on this machine.

    python -m benchmarks.fleet [adult] [floor] [tree] [forest] [serving] [swap]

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
from dataclasses import dataclass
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
from benchmarks.width_peer import best_jobs
from hedgerow.fleet.addresses import Listener
from hedgerow.fleet.cloud.admin import Admin
from hedgerow.fleet.local import LocalFleet
from hedgerow.fleet.serving.app import serving as serving_from
from hedgerow.fleet.serving.served import Served, Slot
from hedgerow.fleet.training.coordinator import default_min_rows
from hedgerow.table.reading import Source

_UNEVEN = (0.5, 0.3, 0.2)
_FIRST_DEAL = 100
"""The cloud's preference among splits was tuned on deals with lower seeds."""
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


def write_tables(fleet: LocalFleet, tables: list[pa.Table]) -> list[Path]:
    paths = [fleet.folder / f"{number}.parquet" for number in range(len(tables))]
    for table, path in zip(tables, paths, strict=True):
        pq.write_table(table, path)
    return paths


@contextmanager
def fleet_of(tables: list[pa.Table], floor: int = 10) -> Iterator[tuple[LocalFleet, Admin]]:
    with tempfile.TemporaryDirectory() as folder, closing(LocalFleet(Path(folder))) as fleet:
        admin = fleet.start_cloud()
        for number, path in enumerate(write_tables(fleet, tables)):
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


@dataclass(frozen=True)
class Layout:
    """How rows are dealt to sites, and the sites' floor."""

    shares: tuple[float, ...]
    lone_class: tuple[str, float] | None = None
    """A class, and the share of its rows that go to one more site, which has no others."""
    floor: int = 10

    def deal(self, table: pa.Table, target: str, seed: int) -> list[pa.Table]:
        rng, n_sites = np.random.default_rng(seed), len(self.shares)
        site = rng.choice(n_sites, len(table), p=self.shares)
        if self.lone_class:
            label, share = self.lone_class
            site[(table[target].to_numpy() == label) & (rng.random(len(table)) < share)] = n_sites
        return [table.filter(site == number) for number in range(site.max() + 1)]

    def __str__(self) -> str:
        shares = [f"{share:.0%}" for share in self.shares]
        text = f"{len(shares)} alike" if len(set(shares)) == 1 else " / ".join(shares)
        return f"{text}, and one with only `{self.lone_class[0]}`" if self.lone_class else text


def against_pooled(
    title: str, train: pa.Table, test: pa.Table, target: str, layouts: list[Layout], n_deals: int
) -> None:
    def pooled(estimator: Any) -> float:
        return kappa(estimator.fit(train.drop(target), train[target]), test, target)

    bars = {
        "tree": pooled(hedgerow.RuleTreeClassifier()),
        "forest": pooled(hedgerow.ForestClassifier(random_state=0)),
    }
    min_rows = default_min_rows(len(train))
    alike = pooled(hedgerow.ForestClassifier(min_samples_split=min_rows, random_state=0))

    def changes(layout: Layout) -> Iterator[str]:
        found: dict[str, list[float]] = {method: [] for method in bars}
        with fleet_of(layout.deal(train, target, _FIRST_DEAL), layout.floor) as (fleet, admin):
            for seed in range(_FIRST_DEAL, _FIRST_DEAL + n_deals):
                write_tables(fleet, layout.deal(train, target, seed))  # sites read them for each job
                for method, bar in bars.items():
                    job = admin.finished(admin.submit(target=target, method=method, holdout=0))
                    found[method].append(kappa(trained(fleet, admin, job), test, target) - bar)
        return (f"{np.mean(own):+.3f} ({min(own):+.3f})" for own in found.values())

    print_table(
        f"{title}, {len(train):,} rows: Kappa less pooled training's, mean (worst) of {n_deals} deals",
        ("Sites", "Floor", "Tree", "Forest"),
        ([layout, layout.floor, *changes(layout)] for layout in layouts),
    )
    print(f"\nPooled: tree {bars['tree']:.3f}, forest {bars['forest']:.3f};", end=" ")
    print(f"the forest with the sites' default of {min_rows} rows to a split, {alike:.3f}.")


def adult(options: argparse.Namespace) -> None:
    layouts = [
        Layout((0.7, 0.3), ("<=50K", 0.13), floor=1),
        Layout((0.7, 0.3), ("<=50K", 0.13)),
        Layout((0.7, 0.3), (">50K", 0.3)),
        Layout(_UNEVEN),
    ]
    against_pooled("Adult", *read_adult(options.rows), "income", layouts, options.deals)


def floor(options: argparse.Namespace) -> None:
    train, test = read_adult(options.rows)
    against_pooled("Adult", train, test, "income", [Layout((0.1,) * 10)], options.deals)
    against_pooled("Adult", train[:1000], test, "income", [Layout(_UNEVEN)], options.deals)
    cover = pq.read_table(DATA / "large/covertype-sample.parquet")
    cover = cover.take(np.random.default_rng(0).permutation(len(cover)))
    layouts = [Layout(_UNEVEN, floor=1), Layout(_UNEVEN)]
    against_pooled("Covertype", cover[:80_000][: options.rows], cover[80_000:], "Cover_Type", layouts, 1)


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
        self._forest = RandomForestClassifier(ours.n_estimators, random_state=0, n_jobs=-1)
        self._forest.fit(self._numbers(X), y)

    def _numbers(self, X: Any) -> np.ndarray:
        return self.schema_.values(X).block(slice(None), self.schema_.features)

    def predict_proba(self, X: Any) -> np.ndarray:
        numbers = self._numbers(X)
        self._forest.n_jobs = best_jobs(len(numbers))
        return self._forest.predict_proba(numbers)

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
            under_load(url, test.drop(target), 1, 1)  # the first requests are slower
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


SECTIONS = {section.__name__: section for section in (adult, floor, tree, forest, serving, swap)}

if __name__ == "__main__":
    parser = section_parser(__doc__, SECTIONS)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the most rows of a table")
    parser.add_argument("--deals", type=int, default=5, help="how often rows are dealt to sites")
    parser.add_argument("--seconds", type=int, default=4, help="of each load")
    run_sections(parser, SECTIONS, ["scikit-learn", "fastapi", "uvicorn"])
