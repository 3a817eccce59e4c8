"""The tables on which `AutoClassifier` is compared with its peers, and their folds."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import RepeatedStratifiedKFold

from benchmarks.tables import DATA, Split

Labelled = tuple[pd.DataFrame, np.ndarray]


def public(file: str, target: str, drop: tuple[str, ...] = ()) -> Labelled:
    frame = (pd.read_parquet if file.endswith(".parquet") else pd.read_csv)(DATA / file)
    y = np.unique(frame.pop(target), return_inverse=True)[1]
    return frame.drop(columns=list(drop)), y


def _first_rows(file: str, target: str, n_rows: int) -> Labelled:
    X, y = public(file, target)
    rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
    return X.iloc[rows], y[rows]


def _bundled(load: Callable[..., Any]) -> Labelled:
    X, y = load(return_X_y=True)
    return pd.DataFrame(X), y


def _pcmac() -> Labelled:
    X, y = datasets.load_svmlight_file(DATA / "wide/pcmac.svm.gz")
    return pd.DataFrame(X.toarray().astype(np.float32)), (y > 1).astype(int)


ELEVEN: dict[str, Callable[[], Labelled]] = {
    "credit-approval": partial(public, "papers/credit-approval.csv", "A16"),
    "loan": partial(public, "papers/loan-prediction.csv", "Loan_Status", ("Loan_ID",)),
    "adult": partial(public, "papers/adult-train.csv.gz", "income"),
    "horse-colic": partial(public, "messy/horse-colic.csv", "surgical_lesion"),
    "sick": partial(public, "messy/sick.csv", "Class"),
    "titanic": partial(public, "messy/titanic.csv", "survived"),
    "arrhythmia": partial(public, "messy/arrhythmia.csv", "class"),
    "madelon": partial(public, "wide/madelon.parquet", "label"),
    "arcene": partial(public, "wide/arcene.parquet", "label"),
    "tox-171": partial(public, "wide/tox-171.parquet", "label"),
    "isolet": partial(public, "wide/isolet.parquet", "label"),
}
OTHERS: dict[str, Callable[[], Labelled]] = {
    "hepatitis": partial(public, "messy/hepatitis.csv", "Class"),
    "heart": partial(public, "messy/heart-cleveland.csv", "num"),
    "colon": partial(public, "wide/colon.parquet", "label"),
    "pcmac": _pcmac,
    "higgs": partial(public, "large/higgs-sample.parquet", "label"),
    "susy": partial(public, "large/susy-sample.parquet", "label"),
    "covertype-10000": partial(_first_rows, "large/covertype-sample.parquet", "Cover_Type", 10_000),
    "breast-cancer": partial(_bundled, datasets.load_breast_cancer),
    "digits": partial(_bundled, datasets.load_digits),
    "wine": partial(_bundled, datasets.load_wine),
}
"""No rule or constant of the search was chosen on these."""


def folds_of(X: pd.DataFrame, y: np.ndarray) -> Iterator[Split]:
    """Three stratified folds, three times over on a table of under 1,500 rows."""
    splitter = RepeatedStratifiedKFold(n_splits=3, n_repeats=3 if len(y) < 1_500 else 1, random_state=0)
    for train, test in splitter.split(X, y):
        yield Split(X.iloc[train], y[train], X.iloc[test], y[test])
