"""`WideForestClassifier`, by default and as published, beside scikit-learn's forest, as Markdown.

    python -m benchmarks.wide                       # everything
    python -m benchmarks.wide kappa --tables madelon colon --models default scikit-learn

Forests have 150 trees and all the cores. Every fitted step, selection included, is inside the training
fold and inside the time.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import scipy.sparse

import hedgerow
from benchmarks import measure, tables, wide_tables
from benchmarks.measure import duration, in_child, print_table, timed
from benchmarks.tables import Split
from benchmarks.wide_tables import OTHERS, WIDE, Labelled

REFERENCE = "scikit-learn"
_MOST_ROWS = 15_000


def reference(random_state: int, n_estimators: int = 150) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(n_estimators, n_jobs=-1, random_state=random_state)


MODELS: dict[str, Callable[..., Any]] = {
    "default": hedgerow.WideForestClassifier,
    "no-codes": partial(hedgerow.WideForestClassifier, codes=None),
    "published": hedgerow.WideForestClassifier.as_published,
    "plain": hedgerow.ForestClassifier,
    REFERENCE: reference,
}


@dataclass(frozen=True)
class Result:
    fit: float
    processor: float
    """The seconds of one fit, summed over the cores."""
    predict: float
    accuracy: float
    kappa: float


def run(model: str, split: Split, seed: int = 0, budget: float = 0.0, n_trees: int = 150) -> Result:
    from sklearn.metrics import cohen_kappa_score

    if model == REFERENCE and not scipy.sparse.issparse(split.X_train):
        split = tables.as_numbers(split)

    def fit_once() -> tuple[Any, float]:
        start = time.process_time()
        return MODELS[model](n_estimators=n_trees, random_state=seed).fit(
            split.X_train, split.y_train
        ), time.process_time() - start

    fit, (fitted, processor) = timed(fit_once, budget)
    predict, answers = timed(lambda: fitted.predict(split.X_test), budget / 10)
    return Result(
        fit, processor, predict, np.mean(answers == split.y_test), cohen_kappa_score(split.y_test, answers)
    )


def warm_up(model: str, is_sparse: bool = False) -> None:
    """Load the compiled code, so that no measurement pays for that."""
    X, y = wide_tables.url_shape(300, 5_000) if is_sparse else wide_tables.deepfakes_shape(100, 600)
    run(model, Split(X, y, X, y), n_trees=2)


def folds(table: Labelled, repeats: int) -> Iterator[Split]:
    from sklearn.model_selection import RepeatedStratifiedKFold
    from sklearn.utils import _safe_indexing as rows_of

    X, y = table
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:_MOST_ROWS])
    for train, test in RepeatedStratifiedKFold(n_splits=3, n_repeats=repeats, random_state=0).split(
        rows, y[rows]
    ):
        yield Split(rows_of(X, rows[train]), y[rows[train]], rows_of(X, rows[test]), y[rows[test]])


def cross_validate(
    title: str, makers: dict[str, Callable[[], Labelled]], options: argparse.Namespace
) -> None:
    """A table of each model's mean Kappa and median processor time to fit."""
    kappas = []

    def rows() -> Iterator[list[str]]:
        for name, make in makers.items():
            if options.tables and name not in options.tables:
                continue
            splits = list(folds(make(), options.repeats))
            results = [
                [run(model, split, seed) for seed, split in enumerate(splits)] for model in options.models
            ]
            kappas.append([np.mean([result.kappa for result in own]) for own in results])
            times = [duration(np.median([result.processor for result in own])) for own in results]
            yield [name, *(f"{kappa:.3f} ({spent})" for kappa, spent in zip(kappas[-1], times, strict=True))]
        if len(kappas) > 1:
            yield ["Mean", *(f"{kappa:.3f}" for kappa in np.mean(kappas, axis=0))]

    print_table(
        f"{title}: 3-fold Kappa over {options.repeats} repeats (processor time of a fit)",
        ["Table", *options.models],
        rows(),
    )


def kappa(options: argparse.Namespace) -> None:
    cross_validate("Wide tables", {name: partial(wide_tables.public, *WIDE[name]) for name in WIDE}, options)


def others(options: argparse.Namespace) -> None:
    makers = {name: partial(wide_tables.public, *OTHERS[name]) for name in OTHERS}
    cross_validate(f"Other tables, at most {_MOST_ROWS:,} rows", makers, options)


def generated(options: argparse.Namespace) -> None:
    makers = {
        "xor-20": wide_tables.xor,
        "xor-100": partial(wide_tables.xor, n_columns=100),
        "noise": wide_tables.noise,
    }
    cross_validate("Generated tables", makers, options)


def race(title: str, split: Split, options: argparse.Namespace) -> None:
    results = {}
    for model in options.models:
        warm_up(model, scipy.sparse.issparse(split.X_train))
        results[model] = run(
            model, split, budget=2, n_trees=options.peer_trees if model == REFERENCE else 150
        )
    rows = (
        [
            model,
            duration(found.fit),
            f"{results[REFERENCE].fit / found.fit:.1f}x" if REFERENCE in results else "",
            duration(found.processor),
            duration(found.predict),
            f"{found.accuracy:.4f}",
        ]
        for model, found in results.items()
    )
    header = [
        "Model",
        "Fit",
        f"Times faster than {REFERENCE}",
        "Processor time",
        f"Predicting {len(split.y_test):,} rows",
        "Accuracy",
    ]
    print_table(f"{title}, {split.shape}; {REFERENCE} with {options.peer_trees} trees", header, rows)


def speed(options: argparse.Namespace) -> None:
    race("Generated", tables.wide(), options)


def url(options: argparse.Namespace) -> None:
    race("URL sample", next(folds(wide_tables.url_sample(), 1)), options)


def unmapped_bytes(process: int) -> int:
    """The memory that a process holds, less the pages of files that it maps."""
    memory = psutil.Process(process).memory_info()
    return memory.rss - memory.shared


def watch(process: int, peak: Any) -> None:
    while True:
        peak.value = max(peak.value, unmapped_bytes(process))
        time.sleep(0.005)


@contextmanager
def unmapped_peak() -> Iterator[Any]:
    """The most `unmapped_bytes` within the block. A thread would miss what happens while the GIL is held."""
    context = multiprocessing.get_context("spawn")
    peak = context.Value("q", 0, lock=False)
    watcher = context.Process(target=watch, args=(os.getpid(), peak), daemon=True)
    watcher.start()
    while not peak.value and watcher.is_alive():
        time.sleep(0.01)
    yield peak
    watcher.terminate()


def fit_huge(shape: str, model: str, share: float) -> list[str]:
    """One row of the table of the paper's shapes. The process must be a new one."""
    warm_up(model, shape == "url")
    with tempfile.TemporaryDirectory() as folder:
        if shape == "url":
            make, n_rows = wide_tables.url_shape, 2_396_130
            X, y = make(int(share * n_rows))
        else:
            make, n_rows = wide_tables.deepfakes_shape, 20_000
            X, y = make(
                int(share * n_rows), mapped_to=Path(folder, "X") if shape == "deepfakes-mapped" else None
            )
        before, start = unmapped_bytes(os.getpid()), time.process_time()
        with unmapped_peak() as peak:
            seconds, fitted = timed(lambda: MODELS[model](random_state=0).fit(X, y))
        processor = time.process_time() - start
    title = "{}, {:,} x {:,}".format(shape, *X.shape)
    X, y = make(2_000, seed=1)
    sizes = (f"{n_bytes / 1e9:.1f} GB" for n_bytes in (peak.value, peak.value - before))
    return [title, model, duration(seconds), duration(processor), *sizes, f"{fitted.score(X, y):.3f}"]


def huge(options: argparse.Namespace) -> None:
    rows = (
        in_child(fit_huge, shape, model, options.share)
        for shape in options.tables or ("url", "deepfakes", "deepfakes-mapped")
        for model in options.models
        if model in ("default", "published")
    )
    header = [
        "Shape",
        "Model",
        "Fit",
        "Processor time",
        "Peak memory",
        "Of which beside the input",
        "Accuracy",
    ]
    print_table("The paper's shapes, generated", header, rows)


SECTIONS = {
    "kappa": kappa,
    "others": others,
    "generated": generated,
    "speed": speed,
    "url": url,
    "huge": huge,
}


def main() -> None:
    parser = measure.section_parser(__doc__, SECTIONS)
    parser.add_argument("--tables", nargs="+", help="only the tables of these names")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--repeats", type=int, default=5, help="of cross-validation (default: 5)")
    parser.add_argument("--peer-trees", type=int, default=150, help="for speed and url (default: 150)")
    parser.add_argument("--share", type=float, default=1.0, help="of the huge shapes' rows (default: 1)")
    measure.run_sections(parser, SECTIONS, packages=["scikit-learn"])


if __name__ == "__main__":
    main()
