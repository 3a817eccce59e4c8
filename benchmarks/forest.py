"""`ForestClassifier` beside scikit-learn, oneDAL and YDF, as Markdown.

    python -m benchmarks.forest                     # everything
    python -m benchmarks.forest speed --tables noisy covertype --peers oneDAL

Times include binning. Every ratio is the peer's figure over Hedgerow's, so higher is better.
"""

import argparse
import itertools
import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import measure
from benchmarks.forests import FORESTS, Forest
from benchmarks.measure import HEDGEROW, duration, in_child, megabytes, print_table, run_command, timed
from benchmarks.tables import TABLES, Split, noisy_rows

OURS, REFERENCE = "Hedgerow", "scikit-learn"
EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "loans.csv"


@dataclass(frozen=True)
class Result:
    fit: float
    batch: float
    row: float | None
    accuracy: float
    kappa: float


Results = dict[str, dict[str, Result]]
"""By table, then by library."""


def agreement(truth: np.ndarray, probabilities: np.ndarray) -> tuple[float, float]:
    from sklearn.metrics import cohen_kappa_score

    predicted = probabilities.argmax(axis=1)
    return float(np.mean(predicted == truth)), cohen_kappa_score(truth, predicted)


def warm_up(library: type[Forest]) -> None:
    """Import the library and load its compiled code, so that no measurement pays for that."""
    X, y = noisy_rows(2_000)
    forest = library(n_trees=2)
    split = forest.prepare(Split(X, y, X, y))
    forest.fit(split.X_train, y)
    forest.probabilities(split.X_test)


def race(forest: Forest, table: Split) -> Result | None:
    split = forest.prepare(table)
    if split is None:
        return None
    fit, _ = timed(lambda: forest.fit(split.X_train, split.y_train), budget=4)
    forest.probabilities(split.X_test)
    batch, probabilities = timed(lambda: forest.probabilities(split.X_test), budget=0.5)
    row = None
    if isinstance(table.X_test, np.ndarray):
        predict = forest.row_predictor()
        rows = itertools.cycle(table.X_test[:2_000, None])  # one row over and over would stay in the cache
        predict(next(rows))
        row, _ = timed(lambda: predict(next(rows)), budget=0.2)
    return Result(fit, batch, row, *agreement(split.y_test, probabilities))


def speed(options: argparse.Namespace) -> None:
    libraries = [OURS, *options.peers]
    for library in libraries:
        warm_up(FORESTS[library])
    results: Results = {}

    def rows() -> Iterator[list[str]]:
        for name in options.tables:
            table = TABLES[name]()
            title = f"{name}, {table.shape}"
            results[title] = {}
            for library in libraries:
                if found := race(FORESTS[library](options.trees), table):
                    results[title][library] = found
                    times = [duration(time) if time else "" for time in (found.fit, found.batch, found.row)]
                    yield [title, library, *times, f"{found.accuracy:.4f}", f"{found.kappa:.4f}"]

    header = ["Table", "Library", "Fit", "Batch prediction", "One row", "Accuracy", "Kappa"]
    print_table(f"Times with {options.trees} trees", header, rows())
    header = ["Table", "Fit", "Batch prediction", "One row", "Kappa", f"Kappa less {REFERENCE}'s"]
    print_table("Times faster than the fastest peer", header, ratios(results))


def ratios(results: Results) -> Iterator[list[str]]:
    leads: dict[str, list[float]] = {"fit": [], "batch": [], "row": []}
    gains = []
    for title, by_library in results.items():
        ours, cells = by_library[OURS], []
        for job, found in leads.items():
            peers = [(getattr(result, job), name) for name, result in by_library.items() if name != OURS]
            if peers and getattr(ours, job):
                time, fastest = min(peers)
                found.append(time / getattr(ours, job))
                cells.append(f"{found[-1]:.1f}x {fastest}")
            else:
                cells.append("")
        if REFERENCE in by_library:
            gains.append(ours.kappa - by_library[REFERENCE].kappa)
        yield [title, *cells, f"{ours.kappa:.4f}", f"{gains[-1]:+.4f}" if gains else ""]
    means = [f"{statistics.geometric_mean(found):.1f}x" if found else "" for found in leads.values()]
    yield ["Mean (geometric for ratios)", *means, "", f"{statistics.mean(gains):+.4f}" if gains else ""]


@dataclass(frozen=True)
class Footprint:
    seconds: float
    bytes_before: int
    peak_bytes: int
    file_bytes: int
    accuracy: float


def footprint(library: str, n_rows: int, n_trees: int) -> Footprint:
    """Fit on the noisy table in this process, which must be a new one."""
    warm_up(FORESTS[library])
    X, y = noisy_rows(n_rows)
    forest = FORESTS[library](n_trees)
    before = measure.reset_peak()
    seconds, _ = timed(lambda: forest.fit(X, y))
    peak = measure.peak_bytes()
    with tempfile.TemporaryDirectory() as folder:
        forest.save(Path(folder, "model"))
        file_bytes = Path(folder, "model").stat().st_size
    X, y = noisy_rows(50_000, seed=1)
    return Footprint(seconds, before, peak, file_bytes, agreement(y, forest.probabilities(X))[0])


def memory(options: argparse.Namespace) -> None:
    ours, theirs = (in_child(footprint, library, 1_000_000, options.trees) for library in (OURS, REFERENCE))
    sizes: dict[str, Callable[[Footprint], int]] = {
        "Model file": lambda found: found.file_bytes,
        "Peak memory of the process": lambda found: found.peak_bytes,
        "Of which added by the fit": lambda found: found.peak_bytes - found.bytes_before,
    }
    rows = [
        [name, megabytes(size(ours)), megabytes(size(theirs)), f"{size(theirs) / size(ours):.1f}x"]
        for name, size in sizes.items()
    ]
    rows.append(["Accuracy", f"{ours.accuracy:.4f}", f"{theirs.accuracy:.4f}", ""])
    print_table(f"Size at 1,000,000 x 18, {options.trees} trees", ["", OURS, REFERENCE, "Ratio"], rows)


def scale(options: argparse.Namespace) -> None:
    def rows() -> Iterator[list[str]]:
        times = []
        for n_rows in (500_000, 5_000_000):
            found = in_child(footprint, OURS, n_rows, 150)
            times.append(found.seconds)
            sizes = megabytes(found.peak_bytes), megabytes(found.file_bytes)
            growth = f"{found.seconds / times[0]:.1f}x"
            yield [f"{n_rows:,}", duration(found.seconds), growth, *sizes, f"{found.accuracy:.4f}"]

    header = ["Rows", "Fit", "Growth", "Peak memory", "Model file", "Accuracy"]
    print_table("Ten times the rows: 18 columns, 150 trees", header, rows())


def start(options: argparse.Namespace) -> None:
    def first_and_later(*arguments: object) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            output = ("-o", Path(folder, "model")) if "fit" in arguments else ()
            environment = {"NUMBA_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}  # as when installed
            run = partial(run_command, *HEDGEROW, *arguments, *output, environment=environment)
            return [duration(timed(run)[0]), duration(timed(run, budget=6 if output else 1)[0])]

    fit = "fit", EXAMPLE, "--target", "repaid"
    commands = {"fit": fit, "fit --method forest": (*fit, "--method", "forest"), "--help": ("--help",)}
    rows = ([f"`hedgerow {name}`", *first_and_later(*arguments)] for name, arguments in commands.items())
    print_table(f"Starting up, on examples/{EXAMPLE.name}", ["Command", "First run ever", "Later runs"], rows)


SECTIONS = {"speed": speed, "memory": memory, "scale": scale, "start": start}


def main() -> None:
    peers = [name for name in FORESTS if name != OURS]
    parser = measure.section_parser(__doc__, SECTIONS)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--trees", type=int, default=50, help="for speed and memory (default: 50)")
    measure.run_sections(parser, SECTIONS, packages=["scikit-learn", "scikit-learn-intelex", "ydf"])


if __name__ == "__main__":
    main()
