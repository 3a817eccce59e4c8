"""Writing an ONNX graph node by node."""

from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hedgerow.errors import HedgerowError

MOST_BYTES = 2_000_000_000
"""A protocol buffer, which an ONNX file is, holds under 2 GiB."""
ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 21, ML: 5}, 10
_ROWS = "rows"


def refuse_if_over_limit(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise HedgerowError(
            f"The model is too large for ONNX: it needs {n_bytes / 1e9:,.1f} GB or more, and a file holds "
            f"{MOST_BYTES / 1e9:g} GB. Fit fewer trees, or smaller ones (min_samples_leaf, max_depth)."
        )


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """A tensor is known by its name. Any other operand becomes a constant."""

    def __init__(self, reserved: Iterable[str]) -> None:
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        self.model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets, producer_name="hedgerow")
        self.model.graph.name = "hedgerow"
        taken = set(reserved)
        self._names = (name for number in count() if (name := f"_{number}") not in taken)
        self._n_bytes = 0

    def input(self, name: str, dtype: Any, width: int, note: str) -> str:
        described = helper.make_tensor_value_info(name, _element_type(dtype), [_ROWS, width], note)
        self.model.graph.input.append(described)
        return name

    def output(self, name: str, tensor: str, dtype: Any, *widths: int) -> None:
        self.model.graph.node.append(helper.make_node("Identity", [tensor], [name]))
        self.model.graph.output.append(
            helper.make_tensor_value_info(name, _element_type(dtype), [_ROWS, *widths])
        )

    def __call__(self, operator: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        names = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        node = self.model.graph.node.add(
            op_type=operator, domain=domain, input=names, output=[next(self._names)]
        )
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):  # `make_attribute` would look at the type of each number
                node.attribute.add(name=name, type=onnx.AttributeProto.INTS).ints.extend(value.tolist())
            else:
                node.attribute.append(helper.make_attribute(name, value))
        self._count(node.ByteSize())
        return node.output[0]

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), next(self._names)
        self._count(array.nbytes)
        self.model.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def cast(self, tensor: str, dtype: Any) -> str:
        return self("Cast", tensor, to=_element_type(dtype))

    def sum(self, tensors: list[str]) -> str:
        """From left to right, as in Python, so that ties stay ties."""
        total, *others = tensors
        for tensor in others:
            total = self("Add", total, tensor)
        return total

    def _count(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes
        refuse_if_over_limit(self._n_bytes)
