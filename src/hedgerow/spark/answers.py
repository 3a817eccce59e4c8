"""What a task of `transform` runs. Its imports are few, since every new worker pays for them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.engine.forest import Forest
from hedgerow.engine.prediction import predict_proba
from hedgerow.spark.frames import Features
from hedgerow.spark.workers import settled
from hedgerow.table.inputs import Table
from hedgerow.table.schema import Schema


class BareForest(NamedTuple):
    """Stands for a classifier that is one forest, whose own class would bring scikit-learn with it."""

    schema: Schema
    forest: Forest
    classes_: np.ndarray

    def predict_proba(self, X: Table) -> np.ndarray:
        return predict_proba(self.forest, self.schema.values(X), 1)

    def labels_of(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[probabilities.argmax(axis=1)]


def answers(model: Any, features: Features, classes: pa.Array, batches: Iterator[Any]) -> Iterator[pa.Array]:
    """For each batch of the columns of `features`, structs of a `label` among `classes` and `proba`."""
    for batch in settled(batches):
        columns = batch if isinstance(batch, tuple) else (batch,)
        proba = np.empty((0, len(classes)))
        if len(columns[0]):
            proba = model.predict_proba(features.table(columns))
        chosen = np.searchsorted(model.classes_, model.labels_of(proba))
        starts = np.arange(len(proba) + 1, dtype=np.int32) * len(classes)
        lists = pa.ListArray.from_arrays(starts, proba.astype(np.float64, copy=False).ravel())
        yield pa.StructArray.from_arrays([classes.take(chosen), lists], ["label", "proba"])
