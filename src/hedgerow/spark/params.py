"""The parameters of the Spark estimators and models, under MLlib's names where it has one."""

from collections.abc import Callable
from typing import Any

from pyspark.ml.param import Param, Params, TypeConverters

from hedgerow.errors import HedgerowError
from hedgerow.table.names import suggestion


class Setting(Param):
    """A parameter with its default. One that is handed to the local estimator gives its name there."""

    def __init__(
        self, doc: str, convert: Callable | None = None, default: Any = None, local: str = ""
    ) -> None:
        super().__init__(Params._dummy(), "", doc, convert)
        self.default, self.local = default, local

    def __set_name__(self, owner: type, name: str) -> None:
        """Give the class MLlib's getter and setter."""
        self.name, title = name, name[0].upper() + name[1:]
        setattr(owner, f"get{title}", lambda stage: stage.value_of(name))
        setattr(owner, f"set{title}", lambda stage, value: stage.setParams(**{name: value}))


TEXT, WHOLE, NUMBER = TypeConverters.toString, TypeConverters.toInt, TypeConverters.toFloat
FLAG, NAMES = TypeConverters.toBoolean, TypeConverters.toListString


class Columns(Params):
    """What estimators and models share."""

    featuresCol = Setting("A vector column to predict from. Default: 'features', if it is one.", TEXT)
    inputCols = Setting("Plain columns to predict from. Default: all but the label and weight.", NAMES)
    labelCol = Setting("The column of classes.", TEXT, "label")
    predictionCol = Setting("The output column of classes; empty for none.", TEXT, "prediction")
    probabilityCol = Setting("The output column of probabilities; empty for none.", TEXT, "probability")
    rawPredictionCol = Setting("The same, under the name that evaluators read.", TEXT, "rawPrediction")

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._setDefault(**{one.name: one.default for one in self._settings() if one.default is not None})
        self.setParams(**settings)

    def _settings(self) -> list[Setting]:
        return [param for param in self.params if isinstance(param, Setting)]

    def setParams(self, **settings: Any) -> Any:
        for name, value in settings.items():
            if not self.hasParam(name):
                hint = suggestion(name, [param.name for param in self.params]).replace(
                    "columns", "parameters"
                )
                raise HedgerowError(f"{type(self).__name__} has no parameter {name!r}. {hint}")
            self._set(**{name: value})
        return self

    def value_of(self, name: str) -> Any:
        """None for a parameter that is left to the data, or to the local estimator."""
        return self.getOrDefault(name) if self.isDefined(name) else None

    def named_features(self) -> str | list[str] | None:
        vector, plain = self.value_of("featuresCol"), self.value_of("inputCols")
        if vector is not None and plain is not None:
            raise HedgerowError("Both featuresCol and inputCols are set. Keep one of them.")
        return plain if vector is None else vector
