"""The incomplete tables, the ways of damaging them and the rivals that `benchmarks.granules` compares."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from benchmarks.tables import DATA, noisy_rows

FILES = {
    "Loan": ("papers/loan-prediction.csv", "Loan_Status"),
    "Credit": ("papers/credit-approval.csv", "A16"),
    "Mushroom": ("papers/mushroom.csv", "class"),
    "Adult": ("papers/adult-train.csv.gz", "income"),
    "Horse colic": ("messy/horse-colic.csv", "surgical_lesion"),
    "Hepatitis": ("messy/hepatitis.csv", "Class"),
    "Heart": ("messy/heart-cleveland.csv", "num"),
    "Sick": ("messy/sick.csv", "Class"),
    "Titanic": ("messy/titanic.csv", "survived"),
    "Arrhythmia": ("messy/arrhythmia.csv", "class"),
}
_MANY_COLUMNS = 50


@cache
def read(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    file, target = FILES[name]
    frame = pd.read_csv(DATA / file, keep_default_na=False, na_values=[""])
    return frame, np.unique(frame.pop(target), return_inverse=True)[1]


def blanked(frame: pd.DataFrame, y: np.ndarray, share: float, by_class: bool, seed: int) -> pd.DataFrame:
    """`share` of all cells emptied. By class, each column draws one class that loses twice as many."""
    rng = np.random.default_rng(seed)
    rates = np.ones(frame.shape)
    if by_class:
        rates += y[:, None] == rng.integers(y.max() + 1, size=frame.shape[1])
    return frame.mask(rng.random(frame.shape) < share * rates / rates.mean(axis=0))


def generated(n_rows: int, n_patterns: int = 500) -> tuple[np.ndarray, np.ndarray]:
    """The noisy table, with patterns of up to four gaps. The k-th commonest is 1/k as common as the first."""
    X, y = noisy_rows(n_rows)
    rng, patterns = np.random.default_rng(0), {(): None}
    while len(patterns) < n_patterns:
        patterns[tuple(sorted(rng.choice(X.shape[1], rng.integers(1, 5), replace=False)))] = None
    masks = np.array([np.isin(np.arange(X.shape[1]), pattern) for pattern in patterns])
    shares = 1 / np.arange(1, n_patterns + 1)
    X[masks[rng.choice(n_patterns, n_rows, p=shares / shares.sum())]] = np.nan
    return X, y


def on_numbers(*steps: Any) -> Any:
    """A pipeline in which levels become ranks. Rare levels share one; gaps and unseen levels are NaN."""
    ranks = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, min_frequency=5)
    text = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((ranks, text), remainder="passthrough"), *steps)


def _median() -> Any:
    return SimpleImputer(strategy="median", keep_empty_features=True)


def _iterative(n_columns: int) -> Any:
    # On hundreds of columns the defaults take minutes for each fold.
    limits = {"n_nearest_features": 20, "max_iter": 5} if n_columns > _MANY_COLUMNS else {}
    return IterativeImputer(keep_empty_features=True, random_state=0, **limits)


def _forest() -> Any:
    return RandomForestClassifier(150, random_state=0)


def _boosting() -> Any:
    return GradientBoostingClassifier(random_state=0)


def _xgboost() -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(n_jobs=1, random_state=0)


RIVALS: dict[str, Callable[[int], Any]] = {
    "NaN forest": lambda n_columns: on_numbers(_forest()),
    "median": lambda n_columns: on_numbers(_median(), _forest()),
    "iterative": lambda n_columns: on_numbers(_iterative(n_columns), _forest()),
    "XGBoost": lambda n_columns: on_numbers(_xgboost()),
    "GBDT": lambda n_columns: on_numbers(_median(), _boosting()),
    "AdaBoost": lambda n_columns: on_numbers(_median(), AdaBoostClassifier(random_state=0)),
    "stacking": lambda n_columns: on_numbers(
        _median(), StackingClassifier([("forest", _forest()), ("boosting", _boosting())], cv=3)
    ),
}
"""Each makes a model for a table of that many columns."""
