"""The rule tree beside scikit-learn's tree and Weka's J48.

python -m benchmarks.tree [speed] [growth] [accuracy] [boundaries] [shards] [--tables NAME ...]
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from benchmarks import tree_peers
from benchmarks.measure import (
    duration,
    in_child,
    megabytes,
    peak_bytes,
    print_table,
    reset_peak,
    run_sections,
    section_parser,
    timed,
)
from benchmarks.tables import DATA, TABLES, Split, as_numbers, noisy_rows, public
from benchmarks.tree_peers import Outcome
from hedgerow import RuleTreeClassifier
from hedgerow.engine.bagging import make_bag
from hedgerow.engine.levelwise.requests import Request, Source
from hedgerow.engine.levelwise.rule_tree import grow_rule_tree
from hedgerow.engine.levelwise.sapling import Counts
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.methods.base import TrainingSet

SCORED = {
    "papers/adult-train.csv.gz": "income",
    "papers/credit-approval.csv": "A16",
    "papers/loan-prediction.csv": "Loan_Status",
    "papers/mushroom.csv": "class",
    "messy/arrhythmia.csv": "class",
    "messy/heart-cleveland.csv": "num",
    "messy/hepatitis.csv": "Class",
    "messy/horse-colic.csv": "surgical_lesion",
    "messy/sick.csv": "Class",
    "messy/titanic.csv": "survived",
}


def generated(n_rows: int) -> Split:
    return Split(*noisy_rows(n_rows), *noisy_rows(100_000, seed=1))


TIMED: dict[str, Callable[[], Split]] = {
    "million": lambda: generated(1_000_000),
    **{name: TABLES[name] for name in ("covertype", "credit", "flights", "n-baiot", "many-classes")},
    "madelon": lambda: public("wide/madelon.parquet", "label", 2_000),
    "isolet": lambda: public("wide/isolet.parquet", "label", 1_200),
    "small": lambda: generated(500),
}


def speed(options: argparse.Namespace) -> None:
    """Whole fits, from the user's table to the pruned tree."""

    def row(name: str) -> list[object]:
        split = TIMED[name]()
        numbers = as_numbers(split)
        RuleTreeClassifier().fit(split.X_train[:300], split.y_train[:300])
        alone, _ = timed(lambda: RuleTreeClassifier(n_jobs=1).fit(split.X_train, split.y_train), 1)
        seconds, ours = timed(lambda: RuleTreeClassifier().fit(split.X_train, split.y_train), 1)
        peer = DecisionTreeClassifier(random_state=0)
        peer_seconds, _ = timed(lambda: peer.fit(numbers.X_train, numbers.y_train), 1)
        return [
            name,
            split.shape,
            duration(seconds),
            duration(peer_seconds),
            f"{peer_seconds / seconds:.1f}x",
            f"{peer_seconds / alone:.1f}x",
            f"{ours.score(split.X_test, split.y_test):.3f} / {peer.score(numbers.X_test, split.y_test):.3f}",
            f"{ours.n_leaves_:,} / {peer.get_n_leaves():,}",
        ]

    header = ["Table", "Shape", "Hedgerow", "scikit-learn", "Faster", "On one thread", "Accuracy", "Leaves"]
    print_table("Fit", header, map(row, options.tables or TIMED))


def _fit_cost(n_rows: int) -> list[object]:
    X, y = noisy_rows(n_rows)
    RuleTreeClassifier().fit(X[:300], y[:300])
    before = reset_peak()
    seconds, model = timed(lambda: RuleTreeClassifier().fit(X, y))
    memory = megabytes(peak_bytes() - before)
    return [f"{n_rows:,}", duration(seconds), megabytes(X.nbytes), memory, f"{model.n_leaves_:,}"]


def growth(options: argparse.Namespace) -> None:
    rows = (in_child(_fit_cost, n_rows) for n_rows in (1_000_000, 10_000_000))
    print_table("Ten times the rows", ["Rows", "Fit", "Table", "Memory beside it", "Leaves"], rows)


def _folds(file: str) -> Iterator[Split]:
    frame = pd.read_csv(DATA / file, keep_default_na=False, na_values=[""])
    y = np.unique(frame.pop(SCORED[file]), return_inverse=True)[1]
    for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(frame, y):
        yield Split(frame.iloc[train], y[train], frame.iloc[test], y[test])


def _ours(model: RuleTreeClassifier) -> Callable[[Split], Outcome]:
    def run(split: Split) -> Outcome:
        predicted = model.fit(split.X_train, split.y_train).predict(split.X_test)
        return Outcome(int((predicted == split.y_test).sum()), model.n_leaves_)

    return run


def accuracy(options: argparse.Namespace) -> None:
    learners = {
        "Default": _ours(RuleTreeClassifier()),
        "Similarity": _ours(RuleTreeClassifier(criterion="similarity")),
        "As published": _ours(RuleTreeClassifier.as_published()),
        "scikit-learn": tree_peers.scikit_learn,
        "J48": tree_peers.j48,
    }

    def cells(figures: Any) -> list[str]:
        return [f"{100 * share:.2f} ({n_leaves:,.0f})" for share, n_leaves in figures]

    def rows() -> Iterator[list[str]]:
        table = []
        for file in SCORED:
            folds = list(_folds(file))
            scale = [sum(len(fold.y_test) for fold in folds), len(folds)]
            table.append([np.sum([run(fold) for fold in folds], axis=0) / scale for run in learners.values()])
            yield [file.partition("/")[2].partition(".")[0], *cells(table[-1])]
        yield ["Mean", *cells(np.mean(table, axis=0))]
        leaves = np.array(table)[:, :, 1]
        ratios = np.exp(np.log(leaves / leaves[:, [list(learners).index("scikit-learn")]]).mean(axis=0))
        yield ["Leaves over scikit-learn's, geometric mean", *(f"{ratio:.2f}" for ratio in ratios)]

    print_table("10-fold accuracy in percent (leaves)", ["Table", *learners], rows())


def _partly_continuous(n_continuous: int, noise: float) -> Split:
    """Generated, with 20 columns. Those that are not continuous are text, the quartile of such a column."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120_000, 20))
    y = (X @ 0.6 ** rng.permutation(20) + noise * rng.standard_normal(len(X)) > 0).astype(int)
    frame = pd.DataFrame(X).add_prefix("x")
    for name in frame.columns[n_continuous:]:
        frame[name] = pd.qcut(frame[name], 4, labels=list("abcd"))
    return Split(frame[:100_000], y[:100_000], frame[100_000:], y[100_000:])


def boundaries(options: argparse.Namespace) -> None:
    """The published settings on one thread, with and without boundary points: the best of five fits."""

    models = [RuleTreeClassifier.as_published(boundary_points=is_on, n_jobs=1) for is_on in (True, False)]

    def seconds(model: RuleTreeClassifier, split: Split) -> float:
        return timed(lambda: model.fit(split.X_train, split.y_train))[0]

    def row(noise: float, n_continuous: int) -> list[str]:
        split = _partly_continuous(n_continuous, noise)
        on, off = np.min([[seconds(model, split) for model in models] for _ in range(5)], axis=0)
        on_score, off_score = (model.score(split.X_test, split.y_test) for model in models)
        counts, n_rows = _counts(split, lambda shard: shard), len(split.y_train)
        on_cuts, off_cuts = (
            grow_rule_tree(counts, model.growth(n_rows), 1).n_cuts_scored for model in models
        )
        return [
            f"{noise:g}",
            f"{n_continuous / 20:.0%}",
            f"{on_cuts / off_cuts:.0%}" if off_cuts else "n/a",
            duration(on),
            duration(off),
            f"{on / off:.2f}",
            f"{on_score:.4f} / {off_score:.4f}",
        ]

    header = ["Noise", "Continuous", "Cuts left", "On", "Off", "Time on / off", "Accuracy on / off"]
    cases = [(noise, n_continuous) for noise in (0, 0.5) for n_continuous in (0, 5, 10, 15, 20)]
    print_table("Boundary points", header, (row(*case) for case in cases))


def _counts(split: Split, wrap: Callable[[Shard], Source]) -> Counts:
    data = TrainingSet.of(split.X_train, split.y_train, None, 1)
    shard = Shard(data.binned, make_bag(data.labels, len(data.classes), None, None))
    return Counts(wrap(shard), data.binned.bins, len(data.classes))


class _Meter:
    def __init__(self, source: Source) -> None:
        self.source, self.n_rounds, self.n_bytes = source, 0, 0

    def answer(self, request: Request) -> np.ndarray:
        answer = self.source.answer(request)
        self.n_rounds, self.n_bytes = self.n_rounds + 1, self.n_bytes + answer.nbytes
        return answer


def shards(options: argparse.Namespace) -> None:
    """What one shard is asked for, before any compression."""
    split = generated(1_000_000)

    def row(min_rows: int) -> list[object]:
        counts, model = _counts(split, _Meter), RuleTreeClassifier(min_samples_split=min_rows)
        tree = grow_rule_tree(counts, model.growth(len(split.y_train)), 1).tree
        meter: Any = counts.source
        return [f"{min_rows:,}", meter.n_rounds, megabytes(meter.n_bytes), f"{(len(tree.nodes) + 1) // 2:,}"]

    print_table("Counts asked for", ["min_samples_split", "Rounds", "Answers", "Leaves"], map(row, (2, 1000)))


if __name__ == "__main__":
    sections = {section.__name__: section for section in (speed, growth, accuracy, boundaries, shards)}
    parser = section_parser(__doc__, sections)
    parser.add_argument("--tables", nargs="+", choices=TIMED, help="for speed (default: all)")
    run_sections(parser, sections, ["scikit-learn"])
