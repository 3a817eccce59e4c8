"""SIPDT (Yao 2023): one pruned tree, whose attributes are scored in parallel."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from hedgerow.engine.bagging import make_bag
from hedgerow.engine.forest import Forest
from hedgerow.engine.importance import impurity_importances
from hedgerow.engine.levelwise.rule_splits import GAIN_RATIO, SIMILARITY
from hedgerow.engine.levelwise.rule_tree import RuleGrowth, RuleTree, grow_rule_tree
from hedgerow.engine.levelwise.sapling import Counts
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.engine.prediction import predict_proba
from hedgerow.engine.scores import ENTROPY
from hedgerow.engine.storage import forest_from_state, forest_to_state
from hedgerow.methods.base import TableClassifier, TrainingSet
from hedgerow.methods.forest import COUNT, SHARE, rows_of_share
from hedgerow.runtime.state import State, require
from hedgerow.runtime.threads import thread_count
from hedgerow.table.bins import Bins
from hedgerow.table.short_edges import with_short_edges
from hedgerow.table.values import Values

CRITERIA = {"gain_ratio": GAIN_RATIO, "similarity": SIMILARITY}


class RuleTreeClassifier(TableClassifier):
    """One pruned tree that can be read as rules. docs/tree.md explains the parameters.

    >>> import pyarrow as pa
    >>> table = pa.table({"size": [1.0, None, 3.0, 4.0] * 5, "colour": ["red", "red", "blue", None] * 5})
    >>> tree = RuleTreeClassifier().fit(table, ["keep", "keep", "sell", "sell"] * 5)
    >>> tree.predict(pa.table({"colour": ["blue"], "size": [3.5]})).tolist()
    ['sell']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "criterion": [StrOptions(set(CRITERIA))],
        "confidence": [Interval(Real, 0, 0.5, closed="right"), None],
        "max_depth": [COUNT, None],
        "min_samples_split": [Interval(Integral, 2, None, closed="left"), SHARE],
        "min_samples_leaf": [COUNT, SHARE],
        "split_penalty": ["boolean"],
        "boundary_points": ["boolean"],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        *,
        criterion: str = "gain_ratio",
        confidence: float | None = 0.25,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 2,
        split_penalty: bool = True,
        boundary_points: bool = False,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.confidence = confidence
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.split_penalty = split_penalty
        self.boundary_points = boundary_points
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    @classmethod
    def as_published(cls, **parameters: Any) -> Self:
        """The paper's settings: only boundary points are scored, and a split's gain is taken as it is."""
        return cls(**{"boundary_points": True, "split_penalty": False, **parameters})

    def _fit(self, data: TrainingSet) -> None:
        table = with_short_edges(data.binned, data.schema, data.values, data.n_threads)
        n_rows, n_classes = rows_stood_for(data), len(data.classes)
        bag = make_bag(data.labels, n_classes, data.weighted_by_class(self.class_weight), None)
        counts = Counts(Shard(table, bag, data.n_threads), table.bins, n_classes)
        self.keep(grow_rule_tree(counts, self.growth(n_rows), data.n_threads, n_rows), table.bins, n_classes)

    def growth(self, n_rows: int) -> RuleGrowth:
        """The engine's settings for a table of `n_rows`."""
        return RuleGrowth(
            criterion=CRITERIA[self.criterion],
            confidence=self.confidence,
            min_rows_leaf=rows_of_share(self.min_samples_leaf, n_rows),
            min_rows_split=rows_of_share(self.min_samples_split, n_rows),
            max_depth=self.max_depth,
            boundary_points=self.boundary_points,
            penalised=self.split_penalty,
        )

    def keep(self, grown: RuleTree, bins: Bins, n_classes: int) -> None:
        """Take a tree that was grown on `bins` as this model's."""
        self.forest_ = Forest.of([grown.tree], bins, n_classes).trimmed()
        self.row_weight_ = grown.row_weight

    @property
    def n_leaves_(self) -> int:
        self._require_fitted()
        return (self.forest_.n_nodes + 1) // 2

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the information that the splits gain."""
        self._require_fitted()
        return impurity_importances(self.forest_, ENTROPY, self.n_features_in_)

    def fit_notes(self) -> list[str]:
        leaves = "1 leaf" if self.n_leaves_ == 1 else f"{self.n_leaves_:,} leaves"
        return [f"The tree has {leaves}, and tests {self.forest_.bins.n_features:,} of the columns."]

    def _predict_proba(self, values: Values) -> np.ndarray:
        return predict_proba(self.forest_, values, thread_count(self.n_jobs))

    def _fitted_state(self) -> State:
        return {"forest": forest_to_state(self.forest_), "row_weight": self.row_weight_}

    def _restore(self, state: State) -> None:
        self.forest_ = forest_from_state(state["forest"], self.schema_.n_levels, len(self.classes_))
        self.row_weight_ = state["row_weight"]
        require(self.forest_.n_trees == 1, "a rule tree has several trees")
        require(type(self.row_weight_) is float and 1e-300 < self.row_weight_ < np.inf, "bad weight of a row")


def rows_stood_for(data: TrainingSet) -> int:
    """How much evidence the rows are. Whole weights are repeats; others only say which rows matter more."""
    if data.weights is None or not np.array_equal(data.weights, np.rint(data.weights)):
        return len(data.labels)
    return int(data.weights.sum())
