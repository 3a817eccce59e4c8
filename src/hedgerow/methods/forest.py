"""Breiman's random forest."""

import warnings
from dataclasses import replace
from math import ceil, isqrt, log2
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from hedgerow.engine.bagging import Bag, WeightTotals, make_bag
from hedgerow.engine.forest import Forest
from hedgerow.engine.importance import impurity_importances
from hedgerow.engine.prediction import out_of_bag_proba, predict_proba
from hedgerow.engine.scores import ENTROPY, GINI
from hedgerow.engine.storage import forest_from_state, forest_to_state
from hedgerow.engine.training import Growth, grow_forest
from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.methods.base import TableClassifier, TrainingSet, seed_of
from hedgerow.methods.monotonic import column_trends
from hedgerow.runtime.state import State
from hedgerow.runtime.threads import thread_count
from hedgerow.table.values import Values

CRITERIA = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY}
COUNT = Interval(Integral, 1, None, closed="left")
SHARE = Interval(RealNotInt, 0, 1, closed="right")
CLASS_WEIGHT = [StrOptions({"balanced", "balanced_subsample"}), dict, None]


class ForestClassifier(TableClassifier):
    """A random forest for tables with numbers, dates, categories and gaps.

    The parameters are those of scikit-learn's `RandomForestClassifier`; docs/forest.md lists differences.

    >>> import pyarrow as pa
    >>> table = pa.table({"size": [1.0, None, 3.0, 4.0] * 5, "colour": ["red", "red", "blue", None] * 5})
    >>> forest = ForestClassifier(random_state=0).fit(table, ["keep", "keep", "sell", "sell"] * 5)
    >>> forest.predict(pa.table({"colour": ["blue"], "size": [3.5]})).tolist()
    ['sell']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [COUNT],
        "criterion": [StrOptions(set(CRITERIA))],
        "splitter": [StrOptions({"best", "random"})],
        "max_depth": [COUNT, None],
        "min_samples_split": [Interval(Integral, 2, None, closed="left"), SHARE],
        "min_samples_leaf": [COUNT, SHARE],
        "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
        "max_features": [StrOptions({"sqrt", "log2"}), COUNT, SHARE, None],
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
        "min_impurity_decrease": [Interval(Real, 0, None, closed="left")],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "class_weight": CLASS_WEIGHT,
        "ccp_alpha": [Interval(Real, 0, None, closed="left")],
        "max_samples": [Interval(Integral, 1, 1 << 28, closed="both"), SHARE, None],
        "monotonic_cst": [dict, "array-like", None],
    }

    def __init__(
        self,
        n_estimators: int = 150,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst

    def _fit(self, data: TrainingSet) -> None:
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise HedgerowError(
                "oob_score and max_samples need the bootstrap. Set bootstrap=True, or leave them out."
            )
        bag, seed = self.bag(data), seed_of(self.random_state)
        self.forest_ = self.grow(data, bag, range(self.n_estimators), seed).trimmed()
        self.__dict__.pop("oob_score_", None)
        self.__dict__.pop("oob_decision_function_", None)
        if self.oob_score:
            self._score_out_of_bag(data, bag, seed)

    def bag(self, data: TrainingSet, rows: np.ndarray | None = None) -> Bag:
        """What the trees draw from. With `rows`, those alone, each drawn as it is among the others."""
        n_rows, weights = len(data.labels), data.weighted_by_class(self.class_weight)
        n_draws = rows_of_share(self.max_samples or 1.0, n_rows) if self.bootstrap else None
        if rows is None:
            return make_bag(data.labels, len(data.classes), weights, n_draws)
        own, totals = None if weights is None else weights[rows], WeightTotals.of(weights, n_rows)
        return make_bag(data.labels[rows], len(data.classes), own, n_draws, rows, totals)

    def grow(self, data: TrainingSet, bag: Bag, trees: range, seed: int) -> Forest:
        table = data.binned
        growth = self.growth(len(data.labels), table.varying)
        if self.monotonic_cst is not None:
            trends = column_trends(self.monotonic_cst, data.schema, len(data.classes))[table.bins.columns]
            growth = replace(growth, trends=trends if trends.any() else None)
        return grow_forest(table, bag, growth, trees, seed, data.n_threads)

    def growth(self, n_rows: int, features: np.ndarray) -> Growth:
        """The engine's settings for a table of `n_rows` in which `features` vary."""
        return Growth(
            features_per_node=features_per_node(self.max_features, len(features)),
            subspace=lambda key: features,
            criterion=CRITERIA[self.criterion],
            max_depth=self.max_depth,
            min_rows_leaf=rows_of_share(self.min_samples_leaf, n_rows),
            min_rows_split=rows_of_share(self.min_samples_split, n_rows),
            min_share_leaf=self.min_weight_fraction_leaf,
            min_decrease=self.min_impurity_decrease,
            max_leaves=self.max_leaf_nodes,
            ccp_alpha=self.ccp_alpha,
            random_cuts=self.splitter == "random",
        )

    def _score_out_of_bag(self, data: TrainingSet, bag: Bag, seed: int) -> None:
        proba = out_of_bag_proba(self.forest_, data.values, bag, seed, data.n_threads)
        scored = ~np.isnan(proba[:, 0])
        if n_unscored := len(bag.rows) - np.count_nonzero(scored):
            message = (
                f"Every tree drew {n_unscored:,} rows, so they have no out-of-bag score. Grow more trees."
            )
            warnings.warn(message, HedgerowWarning, stacklevel=5)
        score = self.oob_score if callable(self.oob_score) else lambda *labels: np.mean(np.equal(*labels))
        truth, predicted = data.classes[data.labels[scored]], data.classes[proba[scored].argmax(axis=1)]
        self.oob_score_ = float(score(truth, predicted)) if scored.any() else np.nan
        self.oob_decision_function_ = proba
        if data.kept is not None:
            self.oob_decision_function_ = np.full((len(data.kept), proba.shape[1]), np.nan)
            self.oob_decision_function_[data.kept] = proba

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity. Such scores favour columns of many values."""
        self._require_fitted()
        return impurity_importances(self.forest_, CRITERIA[self.criterion], self.n_features_in_)

    def _predict_proba(self, values: Values) -> np.ndarray:
        return predict_proba(self.forest_, values, thread_count(self.n_jobs))

    def _fitted_state(self) -> State:
        return {"forest": forest_to_state(self.forest_)}

    def _restore(self, state: State) -> None:
        self.forest_ = forest_from_state(state["forest"], self.schema_.n_levels, len(self.classes_))


def features_per_node(max_features: str | float | None, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, isqrt(n_features) if max_features == "sqrt" else int(log2(max(n_features, 1))))
    return max(1, int(max_features if isinstance(max_features, Integral) else max_features * n_features))


def rows_of_share(count_or_share: float, n_rows: int) -> int:
    return int(count_or_share) if isinstance(count_or_share, Integral) else ceil(count_or_share * n_rows)
