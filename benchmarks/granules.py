"""GranuleClassifier against the paper's figures and against other ways of handling gaps.

    python -m benchmarks.granules [SECTION ...] [--keep FOLDER]

The rivals take most of an hour. With --keep, their scores are stored and computed only once.
"""

import json
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.inspection import permutation_importance
from sklearn.metrics import accuracy_score, cohen_kappa_score, make_scorer
from sklearn.model_selection import StratifiedKFold, train_test_split

from benchmarks.gaps import FILES, RIVALS, blanked, read

SMALL = 2000
"""Tables of fewer rows are validated more often."""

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


def kept(folder: Path | None, name: str, compute: Callable[[], Any]) -> Any:
    if folder is None:
        return compute()
    path = folder / f"{name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def rival_scores(rival: str, trial: Trial, folder: Path | None) -> list[Scores]:
    def compute() -> list[Scores]:
        return [
            scores_of(y_test, RIVALS[rival](X.shape[1]).fit(X, y).predict(X_test))
            for X, y, X_test, y_test in trial.folds()
        ]

    return kept(folder, "-".join(map(str, [rival, *vars(trial).values()])), compute)


@cache
def most_important(table: str, folder: Path | None) -> str:
    """The column whose shuffling costs scikit-learn's forest the most Kappa on held-out rows."""

    def compute() -> str:
        X, X_test, y, y_test = train_test_split(*read(table), test_size=1 / 3, random_state=0)
        forest = RIVALS["NaN forest"](X.shape[1]).fit(X, y)
        found = permutation_importance(
            forest, X_test, y_test, scoring=make_scorer(cohen_kappa_score), random_state=0
        )
        return X.columns[found.importances_mean.argmax()]

    return kept(folder, f"most-important-{table}", compute)
