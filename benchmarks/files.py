"""The command line on a large generated CSV file, beside pandas and scikit-learn, as Markdown.

    python -m benchmarks.files
    python -m benchmarks.files predict --megabytes 200

Hedgerow's fit includes scoring on unseen rows and saving the model. The peer only reads and fits.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import hedgerow
from benchmarks import measure
from benchmarks.measure import HEDGEROW, Run, duration, in_child, megabytes, print_table, run_command, timed
from benchmarks.tables import noisy_rows

TOWNS = pa.array([f"town {number}" for number in range(200)])
BATCH_ROWS = 20_000
DEFAULT_TREES = 150


def write_csv(path: Path, n_bytes: float, seed: int = 0) -> int:
    """54 numbers, of which 6 bear on the label, and two categories. Returns the number of rows."""
    rng, n_rows = np.random.default_rng(seed), 0
    with path.open("wb") as file:
        while file.tell() < n_bytes:
            X, y = noisy_rows(BATCH_ROWS, int(rng.integers(2**62)))
            numbers = np.hstack([X, rng.standard_normal((BATCH_ROWS, 36))]).round(6)
            columns = {f"x{position}": column for position, column in enumerate(numbers.T)}
            for name in ("origin", "destination"):
                columns[name] = TOWNS.take(rng.integers(len(TOWNS), size=BATCH_ROWS))
            columns["label"] = pa.array(["no", "yes"]).take(y)
            style = pyarrow.csv.WriteOptions(include_header=not n_rows, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, style)
            n_rows += BATCH_ROWS
    return n_rows


def fit_with_hedgerow(data: Path, model: Path, n_trees: int) -> Run:
    return run_command(
        *HEDGEROW, "fit", data, "--target", "label", "-o", model, "--trees", n_trees, "--method", "forest"
    )


def fit_with_peer(train: Path, test: Path, n_trees: int) -> tuple[float, int, float]:
    """Seconds, peak bytes and accuracy."""
    import pandas as pd
    from sklearn.ensemble import RandomForestClassifier

    def read(path: Path) -> tuple[pd.DataFrame, pd.Series]:
        towns = dict.fromkeys(["origin", "destination"], pd.CategoricalDtype(TOWNS.to_pylist()))
        frame = pd.read_csv(path, dtype=towns)
        for name in towns:
            frame[name] = frame[name].cat.codes
        return frame, frame.pop("label")

    forest = RandomForestClassifier(n_trees, n_jobs=-1, random_state=0)
    seconds, _ = timed(lambda: forest.fit(*read(train)))
    return seconds, measure.peak_bytes(), forest.score(*read(test))


@contextmanager
def generated_files(size: float) -> Iterator[tuple[Path, Path, Path]]:
    """A training file of `size` megabytes, a test file, and a place for a model."""
    with tempfile.TemporaryDirectory() as folder:
        train, test, model = (Path(folder, name) for name in ("train.csv", "test.csv", "model.hedgerow"))
        write_csv(train, size * 1e6)
        write_csv(test, 20e6, seed=1)
        fit_with_hedgerow(test, model, n_trees=2)  # compiles, if nothing has yet
        yield train, test, model


def accuracy_of(model: Path, test: Path) -> str:
    return f"{json.loads(run_command(*HEDGEROW, 'evaluate', model, test, '--json').output)['accuracy']:.4f}"


def fit(options: argparse.Namespace) -> None:
    def rows() -> Iterator[list[str]]:
        ours = fit_with_hedgerow(train, model, options.trees)
        yield [
            "`hedgerow fit`",
            duration(ours.seconds),
            "",
            megabytes(ours.peak_bytes),
            accuracy_of(model, test),
        ]
        seconds, peak, accuracy = in_child(fit_with_peer, train, test, options.trees)
        ratio = f"{seconds / ours.seconds:.1f}x"
        yield ["pandas and scikit-learn", duration(seconds), ratio, megabytes(peak), f"{accuracy:.4f}"]

    with generated_files(options.megabytes) as (train, test, model):
        title = f"Fitting {options.trees} trees on {megabytes(train.stat().st_size)} of CSV"
        print_table(title, ["", "Time", "Ratio", "Peak memory", "Accuracy"], rows())


def memory(options: argparse.Namespace) -> None:
    with generated_files(options.megabytes) as (train, test, model):
        run = fit_with_hedgerow(train, model, DEFAULT_TREES)
        forest = hedgerow.load(model).forest_
        held = forest.nodes.nbytes + forest.tallies.nbytes
        sizes = map(megabytes, (run.peak_bytes, held, run.peak_bytes - held, model.stat().st_size))
        print_table(
            f"Fitting the default {DEFAULT_TREES} trees on {megabytes(train.stat().st_size)} of CSV",
            ["Time", "Peak memory", "The trees in memory", "Peak beside them", "Model file", "Accuracy"],
            [[duration(run.seconds), *sizes, accuracy_of(model, test)]],
        )


def predict(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, model, output = (Path(folder, name) for name in ("data.csv", "model.hedgerow", "out.csv"))
        write_csv(data, 20e6, seed=1)
        fit_with_hedgerow(data, model, options.trees)

        def rows() -> Iterator[list[str]]:
            for share in (0.1, 0.3, 1):
                n_rows = write_csv(data, options.megabytes * 1e6 * share)
                run = run_command(*HEDGEROW, "predict", model, data, "-o", output)
                yield [
                    megabytes(data.stat().st_size),
                    f"{n_rows:,}",
                    duration(run.seconds),
                    megabytes(run.peak_bytes),
                ]

        print_table(
            f"`hedgerow predict` with {options.trees} trees", ["CSV", "Rows", "Time", "Peak memory"], rows()
        )


SECTIONS = {"fit": fit, "memory": memory, "predict": predict}


def main() -> None:
    parser = measure.section_parser(__doc__, SECTIONS)
    parser.add_argument("--megabytes", type=int, default=1_000, help="the file's size (default: 1000)")
    parser.add_argument("--trees", type=int, default=12, help="default: 12, for the peer's sake")
    measure.run_sections(parser, SECTIONS, packages=["pyarrow", "pandas", "scikit-learn"])


if __name__ == "__main__":
    main()
