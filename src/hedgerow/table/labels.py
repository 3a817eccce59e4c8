"""Class labels: any values in, sorted classes and dense codes out, and the same values back."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.errors import HedgerowError
from hedgerow.runtime.state import State, require
from hedgerow.table.frames import arrow_column, is_instance
from hedgerow.table.inputs import as_array
from hedgerow.table.kinds import Column, chunks_of, to_numpy
from hedgerow.table.limits import MAX_CLASSES, refuse_over
from hedgerow.table.names import listed

_STORED_AS_NUMBERS = "biufmM"


def encode_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and for each row the int32 position of its label among them."""
    labels = _one_column(y)
    column = arrow_column(labels, "y")
    if pa.types.is_dictionary(column.type):
        found = pa.concat_arrays([chunk.dictionary_decode() for chunk in chunks_of(column.unique())])
    else:
        found = column.unique()
    found = found.sort() if len(found) > found.null_count else found
    classes = to_numpy(found)
    if found.null_count or (classes.dtype.kind == "f" and np.isnan(classes).any()):
        gaps = np.flatnonzero(to_numpy(pc.is_null(column, nan_is_null=True)))
        raise HedgerowError(
            f"Input y contains NaN or None in {len(gaps):,} of its rows, first at position {gaps[0]}. "
            "Drop the rows that have no label."
        )
    if classes.dtype.kind == "f":
        if np.isinf(classes).any():
            raise HedgerowError(
                "Input y contains infinity, which is not a class. Drop or relabel those rows."
            )
        if (fractions := classes[classes != np.floor(classes)]).size:
            raise HedgerowError(
                f"Unknown label type: continuous. y has values such as {fractions[0]}, and Hedgerow predicts "
                "classes. Cut y into ranges, or pass it as text if these values are the classes."
            )
    refuse_over(MAX_CLASSES, len(classes), "y", "classes", "Check that it is the column to predict.")
    codes = to_numpy(pc.index_in(column, value_set=found)).astype(np.int32)
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "US":
        classes = np.array([text.encode() for text in classes] if labels.dtype.kind == "S" else list(classes))
    return classes, codes


def codes_among(classes: np.ndarray, y: Any, holder: str = "y") -> np.ndarray:
    """The position of each label among a model's `classes`. Labels that training never saw are refused."""
    found, codes = encode_labels(y)
    known = {label: position for position, label in enumerate(classes.tolist())}
    if unseen := [label for label in found.tolist() if label not in known]:
        raise unseen_labels(holder, unseen, classes)
    return np.array([known[label] for label in found.tolist()], np.int32)[codes]


def codes_of_rows(classes: np.ndarray, y: Any, n_rows: int, suffix: str = "") -> np.ndarray:
    """`codes_among`, for labels that go with a table of `n_rows`. Messages add `suffix` to X and y."""
    codes = codes_among(classes, y, f"y{suffix}")
    if len(codes) != n_rows:
        raise HedgerowError(
            f"X{suffix} has {n_rows:,} rows and y{suffix} has {len(codes):,}. Pass a label a row."
        )
    return codes


def unseen_labels(holder: str, unseen: list[Any], classes: np.ndarray) -> HedgerowError:
    return HedgerowError(
        f"{holder} has labels that training never saw: {listed(unseen)}. The model knows "
        f"{listed(classes.tolist())}. Spell the labels as in training, or drop those rows."
    )


def _one_column(y: Any) -> Any:
    if y is None:
        raise HedgerowError("A classifier requires y to be passed, but the target y is None.")
    if is_instance(y, "scipy.sparse", "sparray", "spmatrix"):
        raise HedgerowError("Sparse y is not supported. Pass a dense array with one label for each row.")
    if isinstance(y, Column) or is_instance(y, "pandas", "Series") or is_instance(y, "polars", "Series"):
        return y
    labels = as_array(y)
    if labels.shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        return labels[:, 0]
    if labels.ndim != 1:
        raise HedgerowError(
            f"y should be a 1d array with one label for each row, but has shape {labels.shape}."
        )
    return labels


def classes_to_state(classes: np.ndarray) -> State:
    kind = classes.dtype.kind
    if kind in _STORED_AS_NUMBERS:
        values = classes.astype(np.int64) if kind in "mM" else classes
        return {"dtype": classes.dtype.str, "values": values.tolist()}
    texts = [label.decode() if kind == "S" else str(label) for label in classes.tolist()]
    return {"dtype": kind, "values": texts}


def classes_from_state(state: State) -> np.ndarray:
    dtype, values = state["dtype"], state["values"]
    require(
        isinstance(values, list) and 0 < len(values) <= MAX_CLASSES, "the number of classes is out of range"
    )
    require(len(set(values)) == len(values), "a class is repeated")
    if dtype in ("O", "U", "S"):
        require(all(type(value) is str for value in values), "a class is not text")
        return np.array([value.encode() for value in values] if dtype == "S" else values, dtype)
    require(
        isinstance(dtype, str) and dtype[1:2] in set(_STORED_AS_NUMBERS), "the classes' type is not known"
    )
    require(all(isinstance(value, int | float) for value in values), "a class is not a number")
    try:
        return np.array(values, np.dtype(dtype))
    except OverflowError, SyntaxError:
        raise ValueError("a class does not fit its type") from None
