"""A state as flat named arrays, which is all that a safetensors file holds."""

import hashlib
import json
from typing import Any

import numpy as np

from hedgerow.runtime.state import State

Arrays = dict[str, np.ndarray]

_DOCUMENT = "document"
_REFERENCE = "$array"


def pack(state: State) -> Arrays:
    """The state's arrays, numbered, and a UTF-8 JSON document that refers to them."""
    arrays: Arrays = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise TypeError(f"a {type(value).__name__} is neither JSON nor an array of numbers")
        name = str(len(arrays))
        arrays[name] = np.require(value, value.dtype.newbyteorder("<"), "C")
        return {_REFERENCE: name}

    document = json.dumps(state, default=set_aside, separators=(",", ":"))
    return {**arrays, _DOCUMENT: np.frombuffer(document.encode(), np.uint8)}


def unpack(arrays: Arrays) -> State:
    # Each array is used once, so that a small file cannot unfold into a huge model.
    unused = dict(arrays)

    def put_back(fields: dict[str, Any]) -> object:
        return unused.pop(fields[_REFERENCE]) if fields.keys() == {_REFERENCE} else fields

    state: State = json.loads(unused.pop(_DOCUMENT).tobytes(), object_hook=put_back)
    return state


def checksum(arrays: Arrays) -> str:
    """SHA-256 over each array's name, type, shape and bytes, in the order of the names."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()
