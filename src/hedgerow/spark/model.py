"""A fitted local classifier as a `pyspark.ml` model."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import Broadcast
from pyspark.errors import AnalysisException
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import DataFrame, functions, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableClassifier
from hedgerow.methods.forest import ForestClassifier
from hedgerow.methods.rule_tree import RuleTreeClassifier
from hedgerow.runtime.threads import spans
from hedgerow.spark.answers import BareForest, answers
from hedgerow.spark.cluster import FitReport
from hedgerow.spark.frames import VECTOR, Features, choose_features, is_vector, require_frame
from hedgerow.spark.params import Columns
from hedgerow.spark.workers import on_one_thread
from hedgerow.store.model_file import read_classifier, save
from hedgerow.table.kinds import EXACT_INTEGERS, NUMERIC, TEMPORAL, Kind, common_kind, kind_of_type
from hedgerow.table.names import find_names

_CHUNK_BYTES = 1 << 24


class HedgerowModel(Model, Columns, MLReadable, MLWritable):
    """Scores DataFrames with any fitted Hedgerow classifier, wherever that was fitted."""

    def __init__(self, local: TableClassifier, **settings: Any) -> None:
        if not isinstance(local, TableClassifier):
            raise HedgerowError(
                f"A {type(local).__name__} is not one of Hedgerow's classifiers. Pass a fitted one."
            )
        local._require_fitted()
        Columns.__init__(self, **settings)
        self._local = local
        self._sent: dict[str, Broadcast] = {}
        self.summary: FitReport | None = None
        """How the fit was spread over the cluster. It is not saved."""

    def to_local(self) -> Any:
        """The ordinary model, which needs no Spark."""
        return self._local

    @property
    def classes(self) -> list[Any]:
        """In the order of the probabilities."""
        return self._local.classes_.tolist()

    @property
    def numClasses(self) -> int:
        return len(self._local.classes_)

    @property
    def numFeatures(self) -> int:
        return self._local.n_features_in_

    @property
    def featureImportances(self) -> Any:
        return Vectors.dense(self._local.feature_importances_)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        require_frame(dataset)
        prediction, *vectors = map(self.value_of, ("predictionCol", "probabilityCol", "rawPredictionCol"))
        present = {name.lower() for name in dataset.columns}
        if taken := [name for name in (prediction, *vectors) if name and name.lower() in present]:
            raise HedgerowError(
                f"The DataFrame has a column {taken[0]!r} already. Drop it, or rename the output with "
                "predictionCol, probabilityCol and rawPredictionCol."
            )
        features, classes = self._features(dataset), _spark_classes(self._local.classes_)
        self._check_types(dataset, [] if features.is_vector else features.names)
        shared = self._shared(dataset.sparkSession.sparkContext)

        def score(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
            return answers(shared.value, features, classes, batches)

        kind = types.StructType().add("label", from_arrow_type(classes.type))
        udf: Any = functions.arrow_udf(score, kind.add("proba", types.ArrayType(types.DoubleType())))  # type: ignore[call-overload]
        scored = udf(*features.columns(dataset))  # Spark runs it once for all the outputs
        outputs = {prediction: scored["label"]} | dict.fromkeys(vectors, array_to_vector(scored["proba"]))
        outputs.pop("", None)
        return dataset.withColumns(outputs)

    def _features(self, frame: DataFrame) -> Features:
        schema, named = self._local.schema_, self.named_features()
        if schema.names is None:
            return choose_features(frame, named, [self.value_of("labelCol")])
        vector = self.value_of("featuresCol") or VECTOR
        is_assembled = vector in frame.columns and is_vector(frame.schema[vector].dataType)
        if is_assembled and (self.isSet("featuresCol") or not set(schema.names) & set(frame.columns)):
            return Features([vector], True)
        positions = schema.positions_in(frame.columns, len(frame.columns), "The DataFrame")
        wanted = schema.features if positions is None else positions[schema.features]
        names = [frame.columns[position] for position in wanted if position >= 0]
        return choose_features(frame, names or frame.columns[:1], [])

    def _check_types(self, frame: DataFrame, names: list[str]) -> None:
        """A frame is lazy, and a fault that is found here is not found later within Java's trace."""
        schema = self._local.schema_
        for name, column in zip(names, find_names(names, schema.names or []), strict=True):
            found = frame.schema[name].dataType
            kind, trained = kind_of_type(to_arrow_type(found)), Kind(schema.kinds[column])
            is_compared = column >= 0 and trained in (*NUMERIC, *TEMPORAL) and kind != Kind.CATEGORY
            if is_compared and kind is not None and common_kind(kind, trained) is None:
                raise HedgerowError(
                    f"Column {name!r} held {trained.name.lower()}s in training, and is now "
                    f"{found.simpleString()}. Cast it to the type that it had."
                )

    def _shared(self, context: Any) -> Broadcast:
        """One broadcast for all frames. Spark drops it when this model and those frames are gone."""
        if context.applicationId not in self._sent:
            self._sent[context.applicationId] = context.broadcast(_for_tasks(self._local))
        return self._sent[context.applicationId]

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader()


def _for_tasks(local: Any) -> Any:
    if type(local) in (ForestClassifier, RuleTreeClassifier):
        return BareForest(
            local.schema_, replace(local.forest_), local.classes_
        )  # a copy has no caches to send
    return on_one_thread(local)


def _spark_classes(classes: np.ndarray) -> pa.Array:
    """Numbers as doubles, which is what MLlib's evaluators take."""
    if classes.dtype.kind in "iuf":
        is_exact = np.abs(classes.astype(np.float64)).max() < EXACT_INTEGERS or classes.dtype.kind == "f"
        return pa.array(classes, pa.float64() if is_exact else pa.int64())
    if classes.dtype.kind == "M" and classes.dtype != "M8[D]":
        return pa.array(classes).cast(pa.timestamp("us", "UTC"))
    return pa.array(classes)


class _Writer(MLWriter):
    """MLlib's metadata, and the model file in rows of Parquet, which Spark writes to any file system."""

    def __init__(self, model: HedgerowModel) -> None:
        super().__init__()
        self._model = model

    def save(self, path: str) -> None:
        with TemporaryDirectory() as folder:  # first, since overwriting begins by deleting
            save(self._model.to_local(), Path(folder, "model"), target=self._model.value_of("labelCol"))
            self._content = Path(folder, "model").read_bytes()
        super().save(path)

    def saveImpl(self, path: str) -> None:
        chunks = [self._content[span] for span in spans(len(self._content), _CHUNK_BYTES)]
        DefaultParamsWriter.saveMetadata(self._model, path, self.sparkSession)
        rows = self.sc.parallelize(list(enumerate(chunks)), len(chunks))
        frame = self.sparkSession.createDataFrame(rows, "place long, bytes binary")
        frame.write.parquet(posixpath.join(path, "data"))


class _Reader(MLReader):
    def load(self, path: str) -> HedgerowModel:
        try:
            metadata = DefaultParamsReader.loadMetadata(path, self.sparkSession)
            rows = self.sparkSession.read.parquet(posixpath.join(path, "data")).select("place", "bytes")
        except AnalysisException:
            raise HedgerowError(
                f"{path} is no saved HedgerowModel. For a model file, use HedgerowModel(hedgerow.load(...))."
            ) from None
        with TemporaryDirectory() as folder:
            with Path(folder, "model").open("wb") as file:
                for place, chunk in rows.toLocalIterator():
                    file.seek(place * _CHUNK_BYTES)
                    file.write(chunk)
            try:
                model = HedgerowModel(read_classifier(file.name)[0])
            except HedgerowError as error:
                raise HedgerowError(str(error).replace(file.name, path)) from None
        model._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(model, metadata)
        return model
