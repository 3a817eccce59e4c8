"""The experiments of the PRFGRSAE paper (Liu, Chen, Mao and Chen 2023), on one machine.

    python -m benchmarks.paper                          # real samples, and generated tables
    python -m benchmarks.paper stages --tables susy url --repeats 3
    python -m benchmarks.paper --tables susy-shape --full
    python -m benchmarks.paper --file SUSY.csv.gz
    python -m benchmarks.paper --file url_svmlight/Day*.svm
    python -m benchmarks.paper --file n-baiot/*.csv --label-by-name

Models are fitted on two thirds of the rows and scored on the rest. A time includes every step of the fit.
"""

import argparse
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.datasets import make_classification
from sklearn.metrics import cohen_kappa_score

from benchmarks import measure, wide_tables
from benchmarks.measure import duration, print_table, timed
from benchmarks.paper_rivals import Gaprf, Imrf, Ksmrf
from benchmarks.tables import Split, noisy_rows
from benchmarks.wide_tables import Labelled
from hedgerow import ForestClassifier, WideForestClassifier, read_table
from hedgerow.table.inputs import as_table
from hedgerow.table.reading import Source

Maker = Callable[..., Any]

MODELS: dict[str, Maker] = {
    "PRFGRSAE": WideForestClassifier.as_published,
    "IMRF*": Imrf,
    "KSMRF*": Ksmrf,
    "GAPRF*": Gaprf,
    "Plain forest": ForestClassifier,
    "Wide default": WideForestClassifier,
}
STAGES = {"filter": {"selection": None}, "codes": {"codes": None}, "strata": {"draws": "uniform"}}
"""What turns each stage off."""


def n_baiot_shape(n_rows: int) -> Labelled:
    X, y = make_classification(
        n_rows, 115, n_informative=20, n_redundant=40, n_classes=11, class_sep=2.0, random_state=0
    )
    return X.astype(np.float32), y


SAMPLES: dict[str, Callable[[], Labelled]] = {
    "susy": partial(wide_tables.public, *wide_tables.OTHERS["susy"]),
    "susy-low-level": partial(wide_tables.public, *wide_tables.OTHERS["susy-low-level"]),
    "n-baiot": partial(wide_tables.public, *wide_tables.OTHERS["n-baiot"]),
    "url": wide_tables.url_sample,
}
SHAPES: dict[str, tuple[Callable[..., Labelled], tuple[int, ...], tuple[int, ...]]] = {
    "deepfakes-shape": (wide_tables.deepfakes_shape, (1_500, 10_000), (20_000, 200_000)),
    "susy-shape": (noisy_rows, (15_000,), (5_000_000,)),
    "url-shape": (wide_tables.url_shape, (6_000,), (2_396_130,)),
    "n-baiot-shape": (n_baiot_shape, (9_000,), (7_062_606,)),
}
"""A generator, its arguments for a modest size, and those for the paper's."""


def users_table(options: argparse.Namespace) -> Labelled:
    if not options.label_by_name:
        with Source(options.file) as source:
            rows = source.training_set(options.target)
        return rows.X, rows.y
    tables = [read_table(path) for path in options.file]
    names = [re.sub(r"^\d+\.", "", path.stem) for path in options.file]  # without a device's number
    labels = np.repeat(names, [len(table) for table in tables])
    return pa.concat_tables(tables, promote_options="permissive"), labels


def chosen_tables(options: argparse.Namespace) -> Iterator[tuple[str, Labelled]]:
    if options.file:
        yield f"{options.file[0].name} (yours)", users_table(options)
        return
    for name in options.tables:
        if name in SAMPLES:
            yield f"{name} (real sample)", SAMPLES[name]()
        else:
            generate, modest, full = SHAPES[name]
            yield f"{name} (generated)", generate(*(full if options.full else modest))


def split_of(table: Labelled, seed: int, most_rows: int | None) -> Split:
    X, y = as_table(table[0]), table[1]
    rows = np.random.default_rng(seed).permutation(len(y))[:most_rows]
    test, train = map(np.sort, np.split(rows, [len(rows) // 3]))
    return Split(X.take(train), y[train], X.take(test), y[test])


def kappa_and_time(make: Maker, splits: list[Split]) -> str:
    kappas, times = [], []
    for seed, split in enumerate(splits):
        seconds, model = timed(partial(make(random_state=seed).fit, split.X_train, split.y_train))
        kappas.append(cohen_kappa_score(split.y_test, model.predict(split.X_test)))
        times.append(seconds)
    return f"{np.mean(kappas):.3f} ({duration(np.median(times))})"


def each_table(options: argparse.Namespace) -> Iterator[tuple[str, list[Split]]]:
    for title, table in chosen_tables(options):
        few = split_of(table, 0, 300)
        for make in MODELS.values():  # so that no measurement pays for loading compiled code
            make(n_estimators=2).fit(few.X_train, few.y_train)
        splits = [split_of(table, seed, options.rows) for seed in range(options.repeats)]
        yield f"{title}, {splits[0].shape}", splits


def trees(options: argparse.Namespace) -> None:
    rows = (
        [
            title,
            n_trees,
            *(kappa_and_time(partial(make, n_estimators=n_trees), splits) for make in MODELS.values()),
        ]
        for title, splits in each_table(options)
        for n_trees in options.trees
    )
    print_table("Kappa (time to fit), by the number of trees", ["Table", "Trees", *MODELS], rows)
    print("\n\\* Our approximation, built from Hedgerow's parts.")


def stages(options: argparse.Namespace) -> None:
    variants = {}
    for switches in product((True, False), repeat=len(STAGES)):
        on = [stage for stage, is_on in zip(STAGES, switches, strict=True) if is_on]
        settings = {key: value for stage in STAGES if stage not in on for key, value in STAGES[stage].items()}
        variants[", ".join(on) or "none"] = partial(WideForestClassifier.as_published, **settings)
    rows = (
        [title, *(kappa_and_time(make, splits) for make in variants.values())]
        for title, splits in each_table(options)
    )
    print_table("Kappa (time to fit) of 150 trees, by the stages that are on", ["Table", *variants], rows)


SECTIONS = {"trees": trees, "stages": stages}


def main() -> None:
    warnings.filterwarnings("ignore", "Numerical issues")  # from scaling N-BaIoT's huge values for k-means
    parser = measure.section_parser(__doc__, SECTIONS)
    parser.add_argument("--tables", nargs="+", choices=[*SAMPLES, *SHAPES], default=[*SAMPLES, *SHAPES])
    parser.add_argument("--full", action="store_true", help="generate the paper's sizes, which takes hours")
    parser.add_argument("--file", nargs="+", type=Path, help="a table of your own, in place of --tables")
    parser.add_argument("--target", default="1", help="its column of labels (default: the first)")
    parser.add_argument("--label-by-name", action="store_true", help="a row's label is its file's name")
    parser.add_argument("--rows", type=int, help="use at most this many of each table")
    parser.add_argument("--trees", nargs="+", type=int, default=[100, 150, 200, 250])
    parser.add_argument("--repeats", type=int, default=1, help="with other splits and seeds (default: 1)")
    measure.run_sections(parser, SECTIONS, packages=["scikit-learn"])


if __name__ == "__main__":
    main()
