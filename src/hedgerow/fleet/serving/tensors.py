"""The bodies of the Open Inference Protocol (KServe v2), with its extension for binary tensors."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import to_json

from hedgerow.errors import HedgerowError
from hedgerow.fleet.serving.bodies import plain_cells, read_json
from hedgerow.table.kinds import TEMPORAL, Kind
from hedgerow.table.names import listed
from hedgerow.table.schema import Schema

HEADER_LENGTH = "Inference-Header-Content-Length"
OUTPUTS = ("label", "probabilities")

_DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}
_LENGTH = struct.Struct("<I")


@dataclass
class Inference:
    columns: dict[str, Any]
    """Each input of one value a row: a list, or an array."""
    rows: Any
    """In place of those, the rows of a single input that holds every column."""
    outputs: dict[str, bool]
    """The outputs to give, and whether each goes as bytes."""
    id: Any


def read_inference(body: bytes, header_length: str | None, schema: Schema) -> Inference:
    try:
        split = len(body) if header_length is None else int(header_length)
        request = read_json(body[:split])
        inference = Inference({}, None, _wanted_outputs(request), request.get("id"))
        binary = memoryview(body)[split:]
        for tensor in request["inputs"]:
            size = (tensor.get("parameters") or {}).get("binary_data_size")
            cells = _cells_of(tensor, None if size is None else binary[:size])
            binary = binary[size or 0 :]
            _place(inference, tensor, cells, len(request["inputs"]) == 1, schema)
    except HedgerowError:
        raise
    except LookupError, TypeError, AttributeError, ValueError, struct.error:
        raise HedgerowError(
            "The body is not an inference request. It needs `inputs`, each with a name, a shape, a datatype "
            "and as much data as those say. For plain records, use /predict."
        ) from None
    if len(set(map(len, inference.columns.values()))) > 1:
        raise HedgerowError("The inputs differ in length. Give each one value for every row.")
    return inference


def _wanted_outputs(request: Any) -> dict[str, bool]:
    as_bytes = bool((request.get("parameters") or {}).get("binary_data_output"))
    wanted = {
        output["name"]: bool((output.get("parameters") or {}).get("binary_data", as_bytes))
        for output in request.get("outputs") or [{"name": name} for name in OUTPUTS]
    }
    if unknown := [name for name in wanted if name not in OUTPUTS]:
        raise HedgerowError(f"The model has no output {listed(unknown)}. It has {listed(OUTPUTS)}.")
    return wanted


def _cells_of(tensor: Any, binary: memoryview | None) -> Any:
    datatype = tensor["datatype"]
    if datatype != "BYTES" and datatype not in _DTYPES:
        raise HedgerowError(f"Input {tensor['name']!r} has the unknown datatype {datatype!r}.")
    if binary is None:
        cells = tensor["data"]
        if type(cells) is not list:
            raise TypeError
        return [cell for row in cells for cell in row] if set(map(type, cells)) == {list} else cells
    if datatype != "BYTES":
        numbers = np.frombuffer(binary, np.uint8 if datatype == "BOOL" else _DTYPES[datatype])
        return numbers.astype({"BOOL": np.bool_, "FP16": np.float32}.get(datatype, numbers.dtype))
    texts, at = [], 0
    while at < len(binary):
        start = at + _LENGTH.size
        at = start + _LENGTH.unpack_from(binary, at)[0]
        texts.append(str(binary[start:at], "utf-8") or None)
    if at > len(binary):
        raise ValueError
    return texts


def _place(inference: Inference, tensor: Any, cells: Any, is_alone: bool, schema: Schema) -> None:
    name, shape = tensor["name"], tensor["shape"]
    if type(name) is not str or not all(type(size) is int for size in shape):
        raise TypeError
    if not 1 <= len(shape) <= 2 or min(shape) < 1 or math.prod(shape) != len(cells):
        raise HedgerowError(
            f"Input {name!r} has {len(cells):,} values and the shape {shape}. The shape must count them, as "
            "[rows] or [rows, columns]."
        )
    width = len(cells) // shape[0]
    if is_alone and (width > 1 or (schema.names is None and schema.n_columns == 1)):
        if isinstance(cells, np.ndarray):
            inference.rows = cells.reshape(-1, width)
        else:
            inference.rows = [cells[start : start + width] for start in range(0, len(cells), width)]
    elif width > 1 or name in inference.columns:
        raise HedgerowError(f"Input {name!r} must be given once, with one value a row.")
    else:
        inference.columns[name] = cells


def write_inference(
    fields: dict[str, Any], inference: Inference, labels: np.ndarray, probabilities: np.ndarray
) -> tuple[bytes, int | None]:
    """The body of the response, and the length of its JSON if bytes follow."""
    arrays = {"label": labels, "probabilities": probabilities}
    outputs, tails = [], []
    for name, as_bytes in inference.outputs.items():
        array, datatype = arrays[name], datatype_of(arrays[name])
        output: dict[str, Any] = {"name": name, "datatype": datatype, "shape": array.shape}
        if not as_bytes:
            output["data"] = plain_cells(array.ravel())
        elif datatype == "BYTES":
            texts = [text.encode() for text in plain_cells(array)]
            tails.append(b"".join(_LENGTH.pack(len(text)) + text for text in texts))
        else:
            tails.append(array.astype(_DTYPES[datatype]).tobytes())
        if as_bytes:
            output["parameters"] = {"binary_data_size": len(tails[-1])}
        outputs.append(output)
    if inference.id is not None:
        fields = {**fields, "id": inference.id}
    header = to_json({**fields, "outputs": outputs})
    return b"".join([header, *tails]), len(header) if tails else None


def datatype_of(array: np.ndarray) -> str:
    return {"b": "BOOL", "i": "INT64", "u": "UINT64", "f": "FP64"}.get(array.dtype.kind, "BYTES")


def describe_inputs(schema: Schema) -> list[dict[str, Any]]:
    if schema.names is None and schema.takes_raw_numbers:
        return [{"name": "input", "datatype": "FP64", "shape": [-1, schema.n_columns]}]
    return [
        {"name": schema.name_of(column), "datatype": _input_type(schema, column), "shape": [-1]}
        for column in schema.features.tolist()
    ]


def _input_type(schema: Schema, column: int) -> str:
    """Integers and booleans go as FP64, which has NaN for a gap, unless it would round them."""
    if schema.kinds[column] in (*TEMPORAL, Kind.CATEGORY):
        return "BYTES"
    return "INT64" if column in schema.origins else "FP64"
