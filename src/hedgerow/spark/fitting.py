"""From a configured local estimator and a DataFrame to a fitted local model."""

from collections.abc import Callable, Sequence
from typing import Any

from pyspark.sql import DataFrame
from sklearn.base import clone

from hedgerow.errors import HedgerowError
from hedgerow.methods.auto.classifier import AutoClassifier
from hedgerow.methods.base import TableClassifier
from hedgerow.methods.forest import ForestClassifier
from hedgerow.methods.granules.classifier import GranuleClassifier
from hedgerow.methods.rule_tree import RuleTreeClassifier
from hedgerow.methods.wide.classifier import WideForestClassifier
from hedgerow.spark.auto import fit_auto
from hedgerow.spark.cluster import Cluster, FitReport
from hedgerow.spark.forests import fit_forest, fit_rule_tree
from hedgerow.spark.frames import Features, blocks_of, choose_features, find_column, require_frame
from hedgerow.spark.granules import fit_granules
from hedgerow.spark.rows import Rows
from hedgerow.spark.spread import Spread
from hedgerow.spark.wide import fit_wide

_METHODS: dict[type, Callable[[Any, Spread], None]] = {
    ForestClassifier: fit_forest,
    RuleTreeClassifier: fit_rule_tree,
    WideForestClassifier: fit_wide,
    GranuleClassifier: fit_granules,
    AutoClassifier: lambda model, spread: fit_auto(model, spread, _fit_spread),
}


def fit(
    estimator: TableClassifier,
    frame: DataFrame,
    label: str,
    *,
    features: str | Sequence[str] | None = None,
    weight: str | None = None,
    regime: str = "auto",
    balancing: str = "default",
) -> Any:
    """A copy of a local classifier, fitted on the cluster to predict the column `label`."""
    return fit_frame(estimator, frame, label, features, weight, regime, balancing)[0]


def fit_frame(
    estimator: TableClassifier,
    frame: DataFrame,
    label: str,
    features: str | Sequence[str] | None,
    weight: str | None,
    regime: str,
    balancing: str,
) -> tuple[TableClassifier, Features, FitReport]:
    require_frame(frame)
    require_method(estimator)
    if frame.isStreaming:
        raise HedgerowError("Cannot fit on a stream. Fit on a table, then transform the stream.")
    label, weight = find_column(frame, label, "labelCol"), weight and find_column(frame, weight, "weightCol")
    chosen = choose_features(frame, features, [label, weight])
    with Cluster(frame.sparkSession, regime, balancing) as cluster:
        model = fit_rows(estimator, Rows.of(cluster, blocks_of(frame, chosen, label, weight or None)))
    return model, chosen, cluster.report


def require_method(estimator: TableClassifier) -> None:
    if type(estimator) not in _METHODS:
        names = ", ".join(method.__name__ for method in _METHODS)
        raise HedgerowError(f"A {type(estimator).__name__} cannot be fitted on Spark. These can: {names}.")
    estimator._validate_params()


def fit_rows(estimator: TableClassifier, rows: Rows) -> TableClassifier:
    return _fit_spread(estimator, Spread.of(rows, short_edges=isinstance(estimator, RuleTreeClassifier)))


def _fit_spread(estimator: TableClassifier, spread: Spread) -> TableClassifier:
    model = clone(estimator)
    _METHODS[type(model)](model, spread)
    model._adopt(spread.rows.schema, spread.rows.classes)
    model.training_gaps_ = spread.gaps
    return model
