"""`to_onnx`."""

import json
import os
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableClassifier
from hedgerow.methods.makeup import blend_of, require_trees
from hedgerow.store.atomic import check_destination, replacing


def to_onnx(model: TableClassifier, path: str | os.PathLike[str]) -> None:
    """Write a fitted classifier that is made of trees as an ONNX file. docs/onnx.md describes its inputs."""
    if find_spec("onnx") is None:
        raise HedgerowError(
            'Exporting needs the onnx extra. In Hedgerow\'s folder, run: pip install ".[onnx]"'
        )
    from hedgerow.store.onnx.columns import MATRIX, OUTPUTS, Columns, input_names
    from hedgerow.store.onnx.graph import Graph
    from hedgerow.store.onnx.methods import blend_probabilities

    require_trees(model, "export")
    check_destination(path)
    blend, schema, classes = blend_of(model), model.schema_, _storable(model.classes_)
    graph = Graph([*input_names(schema).values(), MATRIX, *OUTPUTS])
    probabilities = blend_probabilities(graph, blend, Columns(graph, schema))
    best = graph("ArgMax", graph("Mul", probabilities, blend.decision_weights), axis=1, keepdims=0)
    graph.output(OUTPUTS[0], graph("Gather", classes, best), classes.dtype)
    graph.output(OUTPUTS[1], probabilities, np.float64, len(classes))
    graph.model.producer_version = version("hedgerow")
    graph.model.metadata_props.add(key="classes", value=json.dumps(classes.tolist()))
    with replacing(path) as draft:
        draft.write_bytes(graph.model.SerializeToString())


def _storable(classes: np.ndarray) -> np.ndarray:
    """Numbers and booleans as they are, and other labels as text."""
    if classes.dtype == object:
        classes = np.array(classes.tolist())
    if classes.dtype.kind in "biuf":
        widest = {"b": np.bool_, "f": np.float64}.get(classes.dtype.kind, np.int64)
        return classes if classes.dtype == np.uint64 else classes.astype(widest)
    return np.array([label.decode() if isinstance(label, bytes) else str(label) for label in classes], object)
