"""Explanations, the report and the ONNX export.

python -m benchmarks.report [SECTION ...] [--tables NAME ...] [--trees N] [--rows N]
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np

import hedgerow
from benchmarks.measure import (
    HEDGEROW,
    duration,
    megabytes,
    print_table,
    run_command,
    run_sections,
    section_parser,
    timed,
)
from benchmarks.tables import DATA, TABLES, noisy_rows

_PEERS = Path.home() / ".cache" / "hedgerow-benchmarks"
_FILES = {
    "loans": (Path(__file__).resolve().parents[1] / "examples" / "loans.csv", "repaid"),
    "credit": (DATA / "large/give-me-some-credit.parquet", "SeriousDlqin2yrs"),
    "isolet": (DATA / "wide/isolet.parquet", "-1"),
    "arcene": (DATA / "wide/arcene.parquet", "-1"),
}


def hundred_columns(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Generated: `n_rows` to fit on, then as many to shuffle."""
    from sklearn.datasets import make_classification

    X, y = make_classification(2 * n_rows, 100, n_informative=15, n_redundant=10, random_state=0)
    return X.astype(np.float32), y


def peer_forest(n_trees: int, n_rows: int) -> Any:
    """Kept on disk, since its fit takes long and is not what is measured."""
    from sklearn.ensemble import RandomForestClassifier

    path = _PEERS / f"hundred-columns-{n_trees}-{n_rows}.joblib"
    if not path.exists():
        X, y = hundred_columns(n_rows)
        _PEERS.mkdir(parents=True, exist_ok=True)
        joblib.dump(
            RandomForestClassifier(n_trees, random_state=0, n_jobs=-1).fit(X[:n_rows], y[:n_rows]), path
        )
    return joblib.load(path)


def importance(options: argparse.Namespace) -> None:
    from sklearn.inspection import permutation_importance

    n_trees, n_rows = options.trees or 50, options.rows or 50_000
    X, y = hundred_columns(n_rows)
    ours = hedgerow.ForestClassifier(n_trees, random_state=0).fit(X[:n_rows], y[:n_rows])
    peer, X, y = peer_forest(n_trees, n_rows), X[n_rows:], y[n_rows:]
    hedgerow.permutation_importance(ours, X[:500], y[:500], n_repeats=1)
    seconds, found = timed(lambda: hedgerow.permutation_importance(ours, X, y, n_repeats=2), 2)
    peer_seconds, theirs = timed(lambda: permutation_importance(peer, X, y, n_repeats=2, random_state=0))
    drops = {entry.column: entry.accuracy_drop for entry in found}
    alike = np.corrcoef([drops.get(f"x{column}", 0) for column in range(100)], theirs.importances_mean)[0, 1]
    print_table(
        f"Permutation importance, {n_rows:,} x 100, {n_trees} trees, 2 shuffles",
        ["", "Time", "Accuracy", "Ratio", "Correlation of the drops in accuracy"],
        [
            ["scikit-learn", duration(peer_seconds), f"{peer.score(X, y):.4f}", "", ""],
            [
                "Hedgerow",
                duration(seconds),
                f"{ours.score(X, y):.4f}",
                f"{peer_seconds / seconds:.0f}x",
                f"{alike:.3f}",
            ],
        ],
    )


def contributions(options: argparse.Namespace) -> None:
    def measure(name: str) -> list[str]:
        split = TABLES[name]()
        model = hedgerow.ForestClassifier(options.trees or 150, random_state=0).fit(
            split.X_train[: options.rows], split.y_train[: options.rows]
        )
        X, kept = split.X_test[: options.rows or 30_000], hedgerow.Explainer(model)
        found = kept.contributions(X)
        error = np.abs(found.base + found.values.sum(axis=1) - found.scores).max()
        row = X[:1]
        kept.contributions(row)
        predicting, first, again, one_prediction, one_row = (
            timed(work, 1.5)[0]
            for work in (
                lambda: model.predict_proba(X),
                lambda: hedgerow.Explainer(model).contributions(X),
                lambda: kept.contributions(X),
                lambda: model.predict_proba(row),
                lambda: kept.contributions(row),
            )
        )
        ratios = (
            f"{ratio:.1f}x" for ratio in (first / predicting, again / predicting, one_row / one_prediction)
        )
        return [name, "{:,} x {:,}".format(*X.shape), duration(predicting), *ratios, f"{error:.0e}"]

    header = [
        "Table",
        "Rows explained",
        "predict_proba",
        "New explainer",
        "Kept",
        "Kept, one row",
        "Largest error",
    ]
    names = options.tables or ["noisy", "many-classes", "covertype", "flights", "wide"]
    print_table("Contributions, as multiples of predict_proba's time", header, map(measure, names))


def page(options: argparse.Namespace) -> None:
    def measure(folder: str) -> Iterator[list[str]]:
        for name in options.tables or _FILES:
            (path, target), report = _FILES[name], Path(options.keep or folder, f"{name}.html")
            fit = *HEDGEROW, "fit", path, f"--target={target}", f"--method={options.method}", "--json"
            fit = *fit, "-o", Path(folder, "model")
            # A small fit compiles. Anything that it leaves to compile counts against the report.
            run_command(*fit, "--trees=4", "--report", report)
            reported, plain = run_command(*fit, "--report", report), run_command(*fit)
            fields = json.loads(plain.output)
            shape = f"{fields['rows']:,} x {fields['n_columns']:,}, {len(fields['classes'])} classes"
            added = reported.seconds - plain.seconds
            yield [
                name,
                shape,
                duration(plain.seconds),
                f"{added:.1f} s",
                f"{report.stat().st_size / 1e3:.0f} kB",
            ]

    with tempfile.TemporaryDirectory() as folder:
        header = ["Table", "Shape", "hedgerow fit", "Added by --report", "Page"]
        print_table(f"The report, --method {options.method}", header, measure(folder))


def export(options: argparse.Namespace) -> None:
    import onnxruntime

    def measure(path: Path) -> Iterator[list[str]]:
        X = noisy_rows(10_000, seed=1)[0].astype(np.float64)
        for n_rows in [options.rows] if options.rows else [24_000, 240_000]:
            model = hedgerow.ForestClassifier(random_state=0).fit(*noisy_rows(n_rows))
            seconds, _ = timed(lambda model=model: hedgerow.to_onnx(model, path))
            loading, session = timed(lambda: onnxruntime.InferenceSession(path))
            running, (found,) = timed(lambda session=session: session.run(["probabilities"], {"X": X}))
            error = np.abs(found - model.predict_proba(X)).max()
            size = megabytes(path.stat().st_size)
            yield [
                f"{model.forest_.n_nodes:,}",
                duration(seconds),
                size,
                duration(loading),
                duration(running),
                f"{error:g}",
            ]

    with tempfile.TemporaryDirectory() as folder:
        header = ["Nodes", "to_onnx", "File", "Runtime loads it", "10,000 rows", "Largest difference"]
        print_table("Export of 150 trees on generated rows", header, measure(Path(folder, "model.onnx")))


SECTIONS = {"importance": importance, "contributions": contributions, "page": page, "export": export}

if __name__ == "__main__":
    parser = section_parser(__doc__, SECTIONS)
    parser.add_argument("--tables", nargs="+", help="for contributions or page")
    parser.add_argument("--trees", type=int, help="for importance or contributions")
    parser.add_argument("--rows", type=int, help="for all but page")
    parser.add_argument("--method", default="auto", help="for page")
    parser.add_argument("--keep", metavar="FOLDER", help="where page is to leave its reports")
    run_sections(parser, SECTIONS, ["scikit-learn", "onnx", "onnxruntime"])
