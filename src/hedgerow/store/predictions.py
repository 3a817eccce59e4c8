"""A model's predictions as a table."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from hedgerow.methods.base import TableClassifier
from hedgerow.runtime.threads import spans
from hedgerow.store.tables import after_kept, write_parts
from hedgerow.table.inputs import Table
from hedgerow.table.values import Values

Batch = tuple[Table | Values, pa.Table | None]
"""Rows to predict, and any columns of the same rows to copy to the output."""

_MOST_PROBABILITIES = 1 << 22


def write_predictions(model: TableClassifier, batches: Iterable[Batch], output: Path | BinaryIO) -> int:
    """Write any copied columns, `prediction` and each class's probability. Returns the number of rows."""
    return write_tables(model, prediction_tables(model, batches), output)


def write_tables(model: TableClassifier, parts: Iterator[pa.Table], output: Path | BinaryIO) -> int:
    """Write what `prediction_tables` gave, wherever that ran."""
    return write_parts(parts, lambda: pa.table(_answers(model, np.empty((0, len(model.classes_))))), output)


def prediction_tables(model: TableClassifier, batches: Iterable[Batch]) -> Iterator[pa.Table]:
    for batch, copied in batches:
        for rows in spans(batch.n_rows, _MOST_PROBABILITIES // len(model.classes_)):
            whole = rows.stop - rows.start == batch.n_rows
            answers = _answers(model, model.predict_proba(batch if whole else batch.take(rows)))
            yield pa.table(answers) if copied is None else after_kept(copied[rows], answers)


def _answers(model: TableClassifier, probabilities: np.ndarray) -> dict[str, Any]:
    classes = pa.array(model.classes_)
    predicted = pa.array(model.labels_of(probabilities), classes.type)
    names = ["prediction", *(f"probability_{label}" for label in classes.cast(pa.string()).to_pylist())]
    return dict(zip(names, [predicted, *np.ascontiguousarray(probabilities.T, np.float32)], strict=True))
