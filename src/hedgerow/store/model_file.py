"""The model file: safetensors with a format number and a checksum. It holds data, never code."""

import json
import os
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

import hedgerow
from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableClassifier, TableEstimator
from hedgerow.runtime.state import require
from hedgerow.store.atomic import replacing
from hedgerow.store.packing import Arrays, checksum, pack, unpack

FORMAT = 1
MAX_BYTES = 64 * 2**30

# What `from_state` and JSON raise for fields that are absent, out of range or of another type.
MALFORMED = (
    SafetensorError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
)


def save(model: TableEstimator, path: str | os.PathLike[str], *, target: str | None = None) -> None:
    """Write a fitted model. An earlier file at `path` stays whole until the new one is.

    `target` names the column of labels, for `hedgerow evaluate`.
    """
    name = type(model).__name__
    if _model_class(name) is not type(model):
        raise HedgerowError(f"Only Hedgerow's own estimators can be saved, and a {name} is not one.")
    arrays = pack({"class": name, "target": target, "state": model.to_state()})
    _check_size(sum(array.nbytes for array in arrays.values()), path)
    write_arrays(arrays, path)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` or `hedgerow fit` wrote to `path`."""
    return _read_model(path)[0]


def read_classifier(path: str | os.PathLike[str]) -> tuple[TableClassifier, str | None]:
    """A model that predicts, and the name of its column of labels if that was saved."""
    model, target = _read_model(path)
    if not isinstance(model, TableClassifier):
        raise HedgerowError(
            f"{path} holds a {type(model).__name__}, which predicts nothing. Name a classifier."
        )
    return model, target


def _read_model(path: str | os.PathLike[str]) -> tuple[TableEstimator, str | None]:
    try:
        content = unpack(read_arrays(path))
        model_class, target = _model_class(content["class"]), content["target"]
        if model_class is None:
            raise HedgerowError(f"{path} holds a kind of model that this Hedgerow lacks. Upgrade Hedgerow.")
        require(target is None or isinstance(target, str), "the target's name is not text")
        return model_class.from_state(content["state"]), target
    except OSError as error:
        raise HedgerowError(f"Cannot read {path}: {error.strerror or error}.") from error
    except HedgerowError:
        raise
    except MALFORMED as error:
        raise HedgerowError(
            f"{path} is damaged, or is not a Hedgerow model. Copy it again, or fit the model again."
        ) from error


def write_arrays(arrays: Arrays, path: str | os.PathLike[str]) -> None:
    # One key, since safetensors writes several in no fixed order and equal models should be equal files.
    metadata = {"hedgerow": json.dumps({"format": FORMAT, "sha256": checksum(arrays)})}
    with replacing(path) as draft:
        try:
            save_file(arrays, draft, metadata)
        except SafetensorError as error:
            raise OSError(str(error).rpartition("I/O error: ")[2]) from error


def read_arrays(path: str | os.PathLike[str]) -> Arrays:
    with Path(path).open("rb") as opened:  # Python's errors say more than those of safetensors
        _check_size(os.fstat(opened.fileno()).st_size, path)
    # Not mapped: a model in use must not change, or crash the process, when its file does.
    with safe_open(path, framework="numpy", backend="pread") as file:
        header = json.loads(file.metadata()["hedgerow"])
        if header["format"] > FORMAT:
            raise HedgerowError(
                f"{path} has model format {header['format']}, and this Hedgerow reads format {FORMAT}. "
                "Upgrade Hedgerow."
            )
        arrays: Arrays = file.get_tensors()
    require(header == {"format": FORMAT, "sha256": checksum(arrays)}, "the checksum does not match")
    return arrays


def _model_class(name: str) -> type[TableEstimator] | None:
    """The public estimators are the only classes that a file can name."""
    found = getattr(hedgerow, name) if name in hedgerow.__all__ else None
    return found if isinstance(found, type) and issubclass(found, TableEstimator) else None


def _check_size(n_bytes: int, path: str | os.PathLike[str]) -> None:
    if n_bytes > MAX_BYTES:
        raise HedgerowError(
            f"{path}: a model may take {MAX_BYTES / 2**30:g} GiB, and this takes {n_bytes / 2**30:.1f}. "
            "Fit fewer trees, or larger leaves."
        )
