"""What all of Hedgerow's estimators share: taking a table as it is, and being stored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from hedgerow.errors import HedgerowError
from hedgerow.methods.parameters import parameters_from_state, parameters_to_state
from hedgerow.runtime.state import State
from hedgerow.runtime.threads import thread_count
from hedgerow.scoring.drift import Departure, GapTally, departures
from hedgerow.table.binned import BinnedTable, bin_table
from hedgerow.table.inputs import as_table
from hedgerow.table.labels import classes_from_state, classes_to_state, encode_labels
from hedgerow.table.schema import Schema
from hedgerow.table.values import Values


@dataclass(frozen=True)
class TrainingSet:
    """The rows of positive weight that a fit was given."""

    schema: Schema
    values: Values
    classes: np.ndarray
    labels: np.ndarray
    """Each row's position in `classes`."""
    weights: np.ndarray | None
    """None if all rows count once."""
    kept: np.ndarray | None
    """A mask of these rows among those given; None if it is all of them."""
    n_threads: int

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any, n_jobs: int | None) -> TrainingSet:
        table = as_table(X)
        classes, labels = encode_labels(y)
        if len(labels) != table.n_rows:
            raise HedgerowError(
                f"Found input variables with inconsistent numbers of samples: X has {table.n_rows:,} rows "
                f"and y has {len(labels):,}. Pass one label for each row."
            )
        weights, kept = _checked_weights(sample_weight, table.n_rows), None
        if weights is not None and not weights.all():
            kept = weights > 0
            table, labels, weights = table.take(np.flatnonzero(kept)), labels[kept], weights[kept]
        if weights is not None and np.all(weights == 1):
            weights = None
        schema = Schema.learn(table)
        return cls(schema, schema.values(table), classes, labels, weights, kept, thread_count(n_jobs))

    @cached_property
    def binned(self) -> BinnedTable:
        return bin_table(self.schema, self.values, self.weights, self.n_threads)

    @cached_property
    def gaps(self) -> GapTally:
        if self.values.sparse is not None:
            return GapTally.of(self.schema, self.values)
        return GapTally.of_codes(self.binned)

    def take(self, rows: np.ndarray) -> TrainingSet:
        """The given rows. Those of a dense table keep their bins."""
        weights = None if self.weights is None else self.weights[rows]
        part = replace(
            self, values=self.values.take(rows), labels=self.labels[rows], weights=weights, kept=None
        )
        if self.values.sparse is None:
            table = self.binned
            by_feature, levels = table.by_feature.take(rows, axis=1), table.levels.take(rows, axis=1)
            vars(part)["binned"] = replace(table, by_feature=by_feature, levels=levels)
        return part

    def without(self, columns: tuple[int, ...]) -> TrainingSet:
        """The same rows, on which no tree will test `columns`."""
        part = replace(self)
        vars(part)["binned"] = self.binned.select(np.flatnonzero(~np.isin(self.binned.bins.columns, columns)))
        return part

    def class_weights(self, class_weight: Any, name: str = "class_weight") -> np.ndarray:
        """Each class's weight, given as in scikit-learn."""
        if class_weight is None:
            return np.ones(len(self.classes))
        if isinstance(class_weight, str):
            totals = np.bincount(self.labels, self.weights, len(self.classes))
            return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
        names = self.classes.tolist()
        if not set(names) <= set(class_weight) and (
            unknown := [key for key in class_weight if key not in names]
        ):
            raise HedgerowError(
                f"{name} names {unknown[0]!r}, which is not a class. The classes are {names}."
            )
        return np.array([class_weight.get(label, 1) for label in names], np.float64)

    def weighted_by_class(self, class_weight: Any) -> np.ndarray | None:
        """The rows' weights times their classes' weights."""
        if class_weight is None:
            return self.weights
        weights = self.class_weights(class_weight)[self.labels] * (
            1 if self.weights is None else self.weights
        )
        return _checked_weights(weights, len(weights), "class_weight")


def _checked_weights(given: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray | None:
    if given is None:
        return None
    weights = np.asarray(given, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise HedgerowError(
            f"{name} has shape {weights.shape}. Pass one weight for each of the {n_rows:,} rows."
        )
    if (bad := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))).size:
        raise HedgerowError(
            f"{name} is {weights[bad[0]]} at row {bad[0]}. Weights must be finite and not negative."
        )
    if not weights.any():
        raise HedgerowError(f"{name} is zero for every row. At least one weight must be non-zero.")
    return weights


def seed_of(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(1 << 62, dtype=np.int64))


class TableEstimator(BaseEstimator, ABC):
    """Subclasses have an `n_jobs` parameter, learn in `_fit`, and store what they learnt."""

    n_jobs: int | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from the table `X` and one label a row. Rows of zero weight play no part."""
        self._validate_params()
        return self.fit_prepared(TrainingSet.of(X, y, sample_weight, self.n_jobs))

    def fit_prepared(self, data: TrainingSet) -> Self:
        """`fit`, for callers that try several estimators on one table and bin it once."""
        self._fit(data)
        self._adopt(data.schema, data.classes)
        return self

    def _adopt(self, schema: Schema, classes: np.ndarray) -> None:
        self.schema_, self.classes_, self.n_features_in_ = schema, classes, schema.n_columns
        if schema.names is not None:
            self.feature_names_in_ = np.array(schema.names, object)
        else:
            self.__dict__.pop("feature_names_in_", None)

    def _require_fitted(self) -> None:
        # scikit-learn's own check takes longer than predicting a row.
        if "schema_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def to_state(self) -> State:
        self._require_fitted()
        return {
            "parameters": parameters_to_state(self.get_params(deep=False)),
            "schema": self.schema_.to_state(),
            "classes": classes_to_state(self.classes_),
            "fitted": self._fitted_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        estimator = cls(**parameters_from_state(state["parameters"]))
        estimator._validate_params()
        estimator._adopt(Schema.from_state(state["schema"]), classes_from_state(state["classes"]))
        estimator._restore(state["fitted"])
        return estimator

    @abstractmethod
    def _fit(self, data: TrainingSet) -> None: ...

    @abstractmethod
    def _fitted_state(self) -> State: ...

    @abstractmethod
    def _restore(self, state: State) -> None: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags


class TableClassifier(ClassifierMixin, TableEstimator):
    training_gaps_: GapTally

    def fit_prepared(self, data: TrainingSet) -> Self:
        super().fit_prepared(data)
        self.training_gaps_ = data.gaps
        return self

    def _adopt(self, schema: Schema, classes: np.ndarray) -> None:
        super()._adopt(schema, classes)
        self.training_gaps_ = GapTally()

    def to_state(self) -> State:
        return super().to_state() | {"training_gaps": self.training_gaps_.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = super().from_state(state)
        model.training_gaps_ = GapTally.from_state(state["training_gaps"], model.n_features_in_)
        return model

    def fit_notes(self) -> list[str]:
        """What the method has to say about its fit, a sentence each."""
        self._require_fitted()
        return []

    def drift(self, X: Any) -> list[Departure]:
        """The columns of `X` whose share of missing or unseen values departs sharply from training."""
        self._require_fitted()
        seen = X if isinstance(X, GapTally) else GapTally.of(self.schema_, self.schema_.values(X))
        return departures(self.schema_, self.training_gaps_, seen)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`. Columns are matched by name."""
        self._require_fitted()
        return self._predict_proba(self.schema_.values(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        return self.labels_of(self.predict_proba(X))

    def labels_of(self, probabilities: np.ndarray) -> np.ndarray:
        """The classes that `predict` gives for these probabilities."""
        return self.classes_[probabilities.argmax(axis=1)]

    @abstractmethod
    def _predict_proba(self, values: Values) -> np.ndarray: ...
