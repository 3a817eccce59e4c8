"""Hedgerow's forest and its peers behind one interface, with the same settings.

All grow full trees on a bootstrap, try the square root of the columns at each split, average
probabilities and use every core.
"""

import math
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tables import Split, as_numbers


class Forest:
    """`prepare` puts a table in the form that the library wants, and is never timed."""

    def __init__(self, n_trees: int, seed: int = 0) -> None:
        self.n_trees, self.seed = n_trees, seed
        self.model: Any = None

    def prepare(self, split: Split) -> Split | None:
        """None if the library cannot take the table."""
        return split

    def fit(self, X: Any, y: np.ndarray) -> None:
        self.model = self.estimator()(n_estimators=self.n_trees, n_jobs=-1, random_state=self.seed).fit(X, y)

    def estimator(self) -> Any:
        raise NotImplementedError

    def probabilities(self, X: Any) -> np.ndarray:
        return self.model.predict_proba(X)

    def row_predictor(self) -> Callable[[np.ndarray], Any]:
        """The library's quickest call for a matrix of one row. It may spoil the model for batches."""
        return self.model.predict_proba


class Hedgerow(Forest):
    def estimator(self) -> Any:
        from hedgerow import ForestClassifier

        return ForestClassifier

    def save(self, path: Path) -> None:
        from hedgerow import save

        save(self.model, path)


class ScikitLearn(Forest):
    def prepare(self, split: Split) -> Split | None:
        return as_numbers(split)

    def estimator(self) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier

    def row_predictor(self) -> Callable[[np.ndarray], Any]:
        return self.model.set_params(n_jobs=1).predict_proba  # its thread pool costs more than the row

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            pickle.dump(self.model, file, pickle.HIGHEST_PROTOCOL)


class OneDal(Forest):
    def prepare(self, split: Split) -> Split | None:
        numbers = as_numbers(split)
        return None if np.isnan(numbers.X_train).any() else numbers

    def estimator(self) -> Any:
        from sklearnex.ensemble import RandomForestClassifier

        return RandomForestClassifier

    def fit(self, X: Any, y: np.ndarray) -> None:
        super().fit(X, y)
        assert hasattr(self.model, "_onedal_estimator"), "oneDAL fell back to scikit-learn"


class Ydf(Forest):
    def prepare(self, split: Split) -> Split | None:
        if isinstance(split.X_train, np.ndarray):
            return Split({"x": split.X_train}, split.y_train, {"x": split.X_test}, split.y_test)
        train, test = (
            {name: _ydf_column(column) for name, column in X.items()} for X in (split.X_train, split.X_test)
        )
        return Split(train, split.y_train, test, split.y_test)

    def fit(self, X: Any, y: np.ndarray) -> None:
        import ydf

        n_columns = X["x"].shape[1] if "x" in X else len(X)
        learner = ydf.RandomForestLearner(
            label="label",
            num_trees=self.n_trees,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=math.isqrt(n_columns),
            winner_take_all=False,
            compute_oob_performances=False,
            discretize_numerical_columns=True,
            num_threads=os.cpu_count(),
            random_seed=self.seed,
        )
        self.model = learner.train({**X, "label": y}, verbose=0)
        self._class_order = np.argsort([int(label) for label in self.model.label_classes()])

    def probabilities(self, X: Any) -> np.ndarray:
        found = self.model.predict(X)
        return (np.column_stack([1 - found, found]) if found.ndim == 1 else found)[:, self._class_order]

    def row_predictor(self) -> Callable[[np.ndarray], Any]:
        return lambda row: self.model.predict({"x": row}, num_threads=1)


def _ydf_column(column: Any) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return column.to_numpy(np.float32)
    return column.astype("string").fillna("").to_numpy().astype(bytes)


FORESTS: dict[str, type[Forest]] = {
    "Hedgerow": Hedgerow,
    "scikit-learn": ScikitLearn,
    "oneDAL": OneDal,
    "YDF": Ydf,
}
