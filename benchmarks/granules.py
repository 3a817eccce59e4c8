"""GranuleClassifier against the paper's figures and against other ways of handling gaps.

    python -m benchmarks.granules [SECTION ...] [--keep FOLDER]

The accuracy sections take most of an hour. With --keep, each model's scores are stored in files that begin
with its name, and computed only once: delete those of a model that has changed.
"""

import argparse
import json
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.metrics import accuracy_score, cohen_kappa_score, make_scorer
from sklearn.model_selection import StratifiedKFold, train_test_split

from benchmarks.gaps import FILES, RIVALS, blanked, generated, on_numbers, read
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
from benchmarks.tables import DATA
from hedgerow import GranuleClassifier, tolerance_entropy

SMALL = 2000
"""Tables of fewer rows are validated more often."""

PRINTED = {
    "published": (81.6265, 88.2494, 100, 84.0290),
    "XGBoost": (75.4599, 87.6712, 99.7538, 83.3838),
    "random forest": (76.5934, 85.0481, 100, 85.7027),
    "GBDT": (71.7033, 82.7885, 100, 86.2422),
    "AdaBoost": (77.4725, 82.2115, 100, 85.8737),
    "stacking": (75.8791, 84.2788, 100, 86.4469),
}
"""Table 4 of Dong, Shen and Li (2023), for the first four of `FILES`."""

MEMBERS_PART = ["Members", "Rows they answer", "Kappa without fallback"]

Scores = dict[str, float]


@dataclass(frozen=True)
class Trial:
    """One round of cross-validation on one table."""

    table: str
    n_folds: int
    repeat: int
    share: float = 0.0
    by_class: bool = False
    lost: str | None = None
    """A column that is emptied in the rows to predict."""

    def folds(self) -> Iterator[tuple[pd.DataFrame, np.ndarray, pd.DataFrame, np.ndarray]]:
        X, y = read(self.table)
        X = blanked(X, y, self.share, self.by_class, self.repeat) if self.share else X
        seen = X.assign(**{self.lost: X[self.lost].mask(np.ones(len(X), bool))}) if self.lost else X
        for train, test in StratifiedKFold(self.n_folds, shuffle=True, random_state=self.repeat).split(X, y):
            yield X.iloc[train], y[train], seen.iloc[test], y[test]


def trials(table: str, n_folds: int, repeats: tuple[int, int], **damage: Any) -> list[Trial]:
    """`repeats` is for a small table and for a large one."""
    n_repeats = repeats[len(read(table)[1]) >= SMALL]
    return [Trial(table, n_folds, repeat, **damage) for repeat in range(n_repeats)]


def scores_of(truth: np.ndarray, predicted: np.ndarray) -> Scores:
    return {"accuracy": accuracy_score(truth, predicted), "kappa": cohen_kappa_score(truth, predicted)}


def kept(folder: Path, name: str, compute: Callable[[], Any]) -> Any:
    path = folder / f"{name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def granule_scores(model: GranuleClassifier, y: np.ndarray, X_test: Any, y_test: np.ndarray) -> Scores:
    """Without the fallback, a row that no member answers gets the commonest class."""
    proba = model.members_proba(X_test)
    answered = ~np.isnan(proba[:, 0])
    alone = np.where(answered, model.labels_of(proba), np.bincount(y).argmax())
    return scores_of(y_test, model.predict(X_test)) | {
        "members": len(model.granules_),
        "answered": answered.mean(),
        "alone": cohen_kappa_score(y_test, alone),
    }


def fold_scores(name: str, trial: Trial) -> Iterator[Scores]:
    ours = {
        "default": GranuleClassifier,
        "named": partial(GranuleClassifier, may_go_missing=trial.lost),
        "published": GranuleClassifier.as_published,
    }
    for X, y, X_test, y_test in trial.folds():
        if name in ours:
            yield granule_scores(ours[name](random_state=trial.repeat).fit(X, y), y, X_test, y_test)
        else:
            yield scores_of(y_test, RIVALS[name](X.shape[1]).fit(X, y).predict(X_test))


def scores(name: str, rounds: list[Trial], folder: Path) -> pd.DataFrame:
    """A row for each fold."""
    folds = []
    for trial in rounds:
        key = "-".join(map(str, [name, *vars(trial).values()]))
        folds += kept(folder, key, lambda trial=trial: list(fold_scores(name, trial)))
    return pd.DataFrame(folds)


def most_important(table: str, folder: Path) -> str:
    """The column whose shuffling costs scikit-learn's forest the most Kappa on held-out rows."""

    def compute() -> str:
        X, X_test, y, y_test = train_test_split(*read(table), test_size=1 / 3, random_state=0)
        forest = RIVALS["NaN forest"](X.shape[1]).fit(X, y)
        found = permutation_importance(
            forest, X_test, y_test, scoring=make_scorer(cohen_kappa_score), random_state=0
        )
        return X.columns[found.importances_mean.argmax()]

    return kept(folder, f"most-important-{table}", compute)


def paper(options: argparse.Namespace) -> None:
    tables, n_folds = list(FILES)[:4], 10

    def row(name: str) -> list[str]:
        model = "median" if name == "random forest" else name
        found = [
            100 * scores(model, trials(table, n_folds, (5, 1)), options.keep).accuracy for table in tables
        ]
        # Repeats reuse the same rows, so the error is that of one round of folds.
        means, errors = np.transpose([(folds.mean(), folds.std() / n_folds**0.5) for folds in found])
        means, errors = [*means, means.mean()], [*errors, np.linalg.norm(errors) / len(tables)]
        cells = [f"{mean:.2f} ± {error:.2f}" for mean, error in zip(means, errors, strict=True)]
        if name in PRINTED:
            printed = [*PRINTED[name], np.mean(PRINTED[name])]
            cells = [f"{cell} ({figure:.2f})" for cell, figure in zip(cells, printed, strict=True)]
        return [name, *cells]

    title = "Accuracy in percent ± standard error, with the paper's figure in brackets"
    print_table(title, ["Model", *tables, "Mean"], map(row, ["default", *PRINTED]))
    print_table(
        "The members' part",
        ["Table, model", "Kappa", *MEMBERS_PART],
        (
            [f"{table}, {name}", f"{found.kappa:.3f}", *members_part(found)]
            for table in tables
            for name in ("default", "published")
            for found in [scores(name, trials(table, n_folds, (5, 1)), options.keep).mean()]
        ),
    )


def members_part(found: pd.Series) -> list[str]:
    return [f"{found.members:.1f}", f"{found.answered:.0%}", f"{found.alone:.3f}"]


def print_kappas(title: str, groups: dict[str, list[list[Trial]]], names: list[str], folder: Path) -> None:
    """A line for each group: the mean over its lists of trials. The first name's members are described."""

    def row(label: str) -> list[str]:
        found = [
            pd.DataFrame([scores(name, rounds, folder).mean() for rounds in groups[label]]).mean()
            for name in names
        ]
        return [label, *(f"{means.kappa:.3f}" for means in found), *members_part(found[0])]

    print_table(title, ["", *names, *MEMBERS_PART], map(row, groups))


def blanks(options: argparse.Namespace) -> None:
    rounds = {
        f"{share:.0%} {'by class' if by_class else 'at random'}": [
            trials(table, 3, (3, 1), share=share, by_class=by_class) for table in FILES
        ]
        for by_class in (False, True)
        for share in (0.1, 0.3, 0.5)
    }
    names = ["default", "NaN forest", "median", "iterative"]
    print_kappas("Kappa with cells blanked, mean of the ten tables", rounds, names, options.keep)
    by_table = dict(zip(FILES, map(list, zip(*rounds.values(), strict=True)), strict=True))
    print_kappas("The same by table, mean of the six ways", by_table, names, options.keep)


def lost(options: argparse.Namespace) -> None:
    columns = {table: most_important(table, options.keep) for table in FILES}
    rounds = {
        f"{table}: {column}": [trials(table, 3, (3, 1), lost=column)] for table, column in columns.items()
    }
    rounds["Mean"] = [own for (own,) in rounds.values()]
    title = "Kappa with the most important column lost at prediction"
    print_kappas(title, rounds, ["named", "default", "NaN forest"], options.keep)


def pairwise_entropy(cells: list[np.ndarray], y: np.ndarray) -> float:
    """Every pair, in blocks that fit the cache. A level is a code of one byte, and 0 is a gap."""
    count = 0
    for start in range(0, len(y), 16):
        rows = slice(start, start + 16)
        is_mixed = y[rows, None] != y
        for column in cells:
            is_mixed &= (column[rows, None] == column) | (column == 0) | (column[rows, None] == 0)
        count += np.count_nonzero(is_mixed)
    return count / len(y) ** 2


def entropy(options: argparse.Namespace) -> None:
    X, y = read("Adult")
    patterns = [X.columns[row] for row in X.isna().drop_duplicates().to_numpy() if row.any()]
    codes = [[(pd.factorize(X[name])[0] + 1).astype(np.uint8) for name in pattern] for pattern in patterns]
    tolerance_entropy(X, y, patterns[0])
    ours, found = timed(lambda: [tolerance_entropy(X, y, pattern, max_error=0) for pattern in patterns], 1)
    theirs, expected = timed(lambda: [pairwise_entropy(columns, y.astype(np.uint8)) for columns in codes])
    assert found == expected, "the two counts differ"
    print_table(
        "Exact entropies of Adult's patterns",
        ["Patterns", "Hedgerow", "Blocked NumPy", "Ratio"],
        [[len(patterns), duration(ours), duration(theirs), f"{theirs / ours:.0f}x"]],
    )


def fit(options: argparse.Namespace) -> None:
    credit = pd.read_parquet(DATA / "large/give-me-some-credit.parquet")
    tables = {
        "Adult": read("Adult"),
        "Give Me Some Credit": (credit, credit.pop("SeriousDlqin2yrs").to_numpy()),
    }

    def row(name: str) -> list[str]:
        X, X_test, y, y_test = train_test_split(*tables[name], test_size=0.1, random_state=0)
        GranuleClassifier().fit(X[:5000], y[:5000])
        ours, model = timed(lambda: GranuleClassifier(random_state=0).fit(X, y), 3)
        ranks = on_numbers().fit(X)
        forest = RandomForestClassifier(150, n_jobs=-1, random_state=0)
        theirs, _ = timed(partial(forest.fit, ranks.transform(X), y), 3)
        found = granule_scores(model, y, X_test, y_test)
        their_kappa = cohen_kappa_score(y_test, forest.predict(ranks.transform(X_test)))
        kappas = f"{found['kappa']:.3f} / {their_kappa:.3f}"
        return [
            name,
            duration(ours),
            duration(theirs),
            f"{theirs / ours:.1f}x",
            kappas,
            *members_part(pd.Series(found)),
        ]

    header = ["Table", "Hedgerow", "scikit-learn", "Ratio", "Kappa, ours / theirs", *MEMBERS_PART]
    print_table("The whole fit on 90% of the rows, against one forest of 150 trees", header, map(row, tables))


def fit_generated(n_rows: int) -> tuple[float, int, Scores]:
    X, y = generated(n_rows + 20_000)
    GranuleClassifier().fit(X[:5000], y[:5000])
    before = reset_peak()
    seconds, model = timed(lambda: GranuleClassifier(random_state=0).fit(X[:n_rows], y[:n_rows]))
    return seconds, peak_bytes() - before, granule_scores(model, y, X[n_rows:], y[n_rows:])


def scale(options: argparse.Namespace) -> None:
    runs = {n_rows: in_child(fit_generated, n_rows) for n_rows in (100_000, 1_000_000)}
    print_table(
        "A generated table of 18 columns with 500 patterns",
        ["Rows", "Fit", "Ratio", "Memory", "Kappa", *MEMBERS_PART],
        (
            [
                f"{n_rows:,}",
                duration(seconds),
                f"{seconds / runs[100_000][0]:.1f}x",
                megabytes(peak),
                f"{found['kappa']:.3f}",
                *members_part(pd.Series(found)),
            ]
            for n_rows, (seconds, peak, found) in runs.items()
        ),
    )


SECTIONS = {"paper": paper, "blanks": blanks, "lost": lost, "entropy": entropy, "fit": fit, "scale": scale}

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # rare classes, and imputers that stop before they converge
    parser = section_parser(__doc__, SECTIONS)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to store and find scores")
    with tempfile.TemporaryDirectory() as scratch:
        parser.set_defaults(keep=Path(scratch))
        run_sections(parser, SECTIONS, ["scikit-learn"])
