"""The four classifiers as `pyspark.ml` estimators. Each fits a local one on the cluster."""

from typing import Any, ClassVar, Self

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from sklearn.utils._param_validation import InvalidParameterError

import hedgerow
from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableClassifier
from hedgerow.spark.fitting import fit_frame
from hedgerow.spark.model import HedgerowModel
from hedgerow.spark.params import FLAG, NAMES, NUMBER, TEXT, WHOLE, Columns, Setting

_STRATEGIES = {"auto": "sqrt", "sqrt": "sqrt", "log2": "log2", "all": None, "onethird": 1 / 3}


class _Classifier(Estimator, Columns, DefaultParamsReadable, DefaultParamsWritable):
    _method: ClassVar[str]

    weightCol = Setting("A column of the rows' weights.", TEXT)
    classWeight = Setting("'balanced' gives each class the same weight.", TEXT, local="class_weight")
    regime = Setting("'trees' (whole trees in each task), 'counts' (summed counts) or 'auto'.", TEXT, "auto")
    balancing = Setting(
        "DSVLA starts from the greedy plan ('default'), or not ('published').", TEXT, "default"
    )
    localParams = Setting("Further parameters of the local estimator, as a dict.")

    def __init__(self, **settings: Any) -> None:
        Columns.__init__(self, **settings)

    def to_local(self) -> TableClassifier:
        """The unfitted local estimator with these settings."""
        method = getattr(hedgerow, self._method)
        estimator = (
            method.as_published() if self.hasParam("published") and self.value_of("published") else method()
        )
        for name in (others := self.value_of("localParams") or {}):
            if name not in estimator.get_params():
                raise HedgerowError(
                    f"localParams names {name!r}, which hedgerow.{self._method} does not have."
                )
        given = [one for one in self._settings() if one.local and self.value_of(one.name) is not None]
        estimator.set_params(**{one.local: self._local_value(one.name) for one in given} | others)
        try:
            estimator._validate_params()
        except InvalidParameterError as error:
            message = str(error)
            for one in given:
                message = message.replace(repr(one.local), repr(one.name))
            raise HedgerowError(message) from None
        return estimator

    def _local_value(self, name: str) -> Any:
        value = self.getOrDefault(name)
        if name == "seed":
            return value % 2**32  # MLlib's seeds are 64 bits, and signed
        if name == "subsamplingRate":
            return None if value == 1 else value
        if name == "featureSubsetStrategy":
            return _features_per_node(value)
        return value

    def _fit(self, dataset: DataFrame) -> HedgerowModel:
        label, weight, regime, balancing = map(
            self.value_of, ("labelCol", "weightCol", "regime", "balancing")
        )
        local, features, report = fit_frame(
            self.to_local(), dataset, label, self.named_features(), weight, regime, balancing
        )
        model = self._copyValues(HedgerowModel(local))
        model.summary = report
        return model.setParams(featuresCol=features.names[0]) if features.is_vector else model


def _features_per_node(strategy: str) -> str | float | None:
    if strategy.lower() in _STRATEGIES:
        return _STRATEGIES[strategy.lower()]
    try:
        return int(strategy) if strategy.isdigit() else float(strategy)
    except ValueError:
        raise HedgerowError(
            f"featureSubsetStrategy is {strategy!r}. Pass {', '.join(_STRATEGIES)}, a count or a share."
        ) from None


class _Published(Columns):
    published = Setting("Start from the settings of the method's paper.", FLAG, False)

    @classmethod
    def as_published(cls, **settings: Any) -> Self:
        """The paper's settings, with DSVLA as published."""
        return cls(**{"published": True, "balancing": "published", **settings})


class _Leaves(Columns):
    minInstancesPerNode = Setting("The fewest rows in a leaf.", WHOLE, local="min_samples_leaf")


class _Depth(_Leaves):
    maxDepth = Setting("The most tests on a path. Default: no limit.", WHOLE, local="max_depth")


class _Trees(Columns):
    numTrees = Setting("The number of trees.", WHOLE, 150, "n_estimators")
    seed = Setting("The same seed gives the same model.", WHOLE, 0, "random_state")


class ForestClassifier(_Classifier, _Trees, _Depth):
    """A random forest."""

    _method = "ForestClassifier"

    impurity = Setting("'gini' or 'entropy'.", TEXT, "gini", "criterion")
    featureSubsetStrategy = Setting(
        "The features that a node tries: auto, sqrt, log2, onethird, all, a count or a share.",
        TEXT,
        "auto",
        "max_features",
    )
    bootstrap = Setting("Whether each tree draws its rows.", FLAG, True, "bootstrap")
    subsamplingRate = Setting(
        "The size of a tree's draw, as a share of the rows.", NUMBER, 1.0, "max_samples"
    )
    minWeightFractionPerNode = Setting(
        "The least share of the weight in a leaf.", NUMBER, 0.0, "min_weight_fraction_leaf"
    )


class RuleTreeClassifier(_Classifier, _Published, _Depth):
    """One pruned tree that can be read as rules."""

    _method = "RuleTreeClassifier"

    impurity = Setting("'gain_ratio' or 'similarity'.", TEXT, local="criterion")
    confidence = Setting("Pruning's confidence: less prunes more.", NUMBER, local="confidence")


class WideForestClassifier(_Classifier, _Published, _Trees, _Depth):
    """A forest for tables in which most columns are irrelevant or redundant."""

    _method = "WideForestClassifier"


class GranuleClassifier(_Classifier, _Published, _Trees, _Leaves):
    """One member for each common pattern of gaps."""

    _method = "GranuleClassifier"

    member = Setting("'forest' or 'network'.", TEXT, local="member")
    maxMembers = Setting("The most patterns that get a member.", WHOLE, local="max_members")
    mayGoMissing = Setting(
        "Columns that may be empty or absent at prediction.", NAMES, local="may_go_missing"
    )
