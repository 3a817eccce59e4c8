"""Eight 32-bit numbers, or 64 bytes, as one value inside kernels.

LLVM will not vectorise loops of a few rounds, a running sum, or a search for a maximum over floats.
With this type a kernel says so itself, and LLVM picks the instructions for the processor at hand.
Operators work lane by lane, a plain number stands for itself in every lane, and comparisons give masks.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

WIDTH, BYTE_WIDTH = 8, 64


def aligned_bytes(size: int) -> np.ndarray:
    """Empty bytes that begin on a cache line, so that no lanes of them straddle two."""
    room = np.empty(size + BYTE_WIDTH, np.uint8)
    return room[-room.ctypes.data % BYTE_WIDTH :][:size]


class Lanes(types.Type):
    def __init__(self, dtype: types.Type, width: int | None = None) -> None:
        self.dtype, self.width = dtype, width or (BYTE_WIDTH if dtype == types.uint8 else WIDTH)
        super().__init__(f"Lanes({dtype}, {self.width})")

    @property
    def mask(self) -> Lanes:
        return Lanes(types.boolean, self.width)


INTEGERS, FLOATS, BYTES = Lanes(types.int32), Lanes(types.float32), Lanes(types.uint8)


@register_model(Lanes)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        lane_type = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(lane_type, lanes.width))


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    )


@lower_cast(types.Number, Lanes)
def _repeat(context: Any, builder: Any, number: Any, lanes: Lanes, value: Any) -> Any:
    vector = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    vector = builder.insert_element(
        vector, context.cast(builder, value, number, lanes.dtype), ir.IntType(32)(0)
    )
    return _shuffle(builder, vector, vector, [0] * lanes.width)


def _define(operation: Any, on_integers: str, on_floats: str, comparison: str | None = None) -> None:
    @infer_global(operation)
    class _Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            lanes = next((operand for operand in operands if isinstance(operand, Lanes)), None)
            return lanes and (lanes.mask if comparison else lanes)(lanes, lanes)

    @lower_builtin(operation, Lanes, Lanes)
    def _lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        instruction = getattr(builder, on_floats if signature.args[0] == FLOATS else on_integers)
        if comparison and signature.args[0] == BYTES:
            instruction = builder.icmp_unsigned
        return instruction(comparison, *operands) if comparison else instruction(*operands)


for _operation in (operator.add, operator.iadd):
    _define(_operation, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.and_, "and_", "and_")
_define(operator.or_, "or_", "or_")
_define(operator.rshift, "ashr", "ashr")
_define(operator.lshift, "shl", "shl")
for _operation, _symbol in ((operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.ge, ">=")):
    _define(_operation, "icmp_signed", "fcmp_ordered", _symbol)
_define(operator.eq, "icmp_signed", "fcmp_ordered", "==")


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any, width: int = 0) -> Any:
    width = width or Lanes(array_type.dtype).width
    array = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(width - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems, axis=0)
    vector_type = ir.VectorType(context.get_value_type(array_type.dtype), width)
    return builder.bitcast(builder.gep(array.data, [start]), vector_type.as_pointer())


def _call(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """As many items of a contiguous vector, from `start`, as there are lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=1)

    return Lanes(array.dtype)(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, Lanes(array.dtype)), build


@intrinsic
def integers(typing: Any, value: Any) -> Any:
    """Integer lanes that all hold `value`."""
    return INTEGERS(INTEGERS), lambda context, builder, signature, values: values[0]


@intrinsic
def to_bytes(typing: Any, value: Any) -> Any:
    """Byte lanes that all hold `value`."""
    return BYTES(BYTES), lambda context, builder, signature, values: values[0]


@intrinsic
def floats(typing: Any, value: Any) -> Any:
    """Float lanes from integer lanes, or from one number."""
    if value != INTEGERS:
        return FLOATS(FLOATS), lambda context, builder, signature, values: values[0]
    return FLOATS(value), lambda context, builder, _, values: builder.sitofp(
        values[0], context.get_value_type(FLOATS)
    )


@intrinsic
def reinterpret(typing: Any, lanes: Any) -> Any:
    """The same bits, as integers if they were floats and as floats if they were integers."""
    other = INTEGERS if lanes == FLOATS else FLOATS
    return other(lanes), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(other)
    )


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen(chosen.mask, chosen, chosen), lambda context, builder, signature, values: builder.select(
        *values
    )


@intrinsic
def largest(typing: Any, lanes: Any) -> Any:
    """The greatest of integer lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.smax.v{WIDTH}i32", ir.IntType(32), values[0])

    return types.int32(INTEGERS), build


def _count_set(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(mask.type.count))
    return builder.ctpop(builder.zext(bits, ir.IntType(64)))


@intrinsic
def count(typing: Any, mask: Any) -> Any:
    """How many lanes of a mask are set."""
    return types.int64(mask), lambda context, builder, signature, values: _count_set(builder, values[0])


@intrinsic
def running_sum(typing: Any, lanes: Any) -> Any:
    """In each lane, the sum of the integer lanes up to it."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, zeros = values[0], ir.Constant(values[0].type, None)
        # Shifts stay inside each half until the last step, since crossing halves is slow on x86.
        for picks in ([8, 0, 1, 2, 8, 4, 5, 6], [8, 8, 0, 1, 8, 8, 4, 5], [8, 8, 8, 8, 3, 3, 3, 3]):
            sums = builder.add(sums, _shuffle(builder, sums, zeros, picks))
        return sums

    return INTEGERS(INTEGERS), build


@intrinsic
def last(typing: Any, lanes: Any) -> Any:
    """The last lane's value in every lane."""
    picks = [WIDTH - 1] * WIDTH
    return lanes(lanes), lambda context, builder, _, values: _shuffle(builder, values[0], values[0], picks)


@intrinsic
def count_below(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """How many of `array[start : start + 16]`, which are float64, lie below `value`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = builder.load(_address(context, builder, array, values[0], values[1], width=16), align=8)
        limit = builder.insert_element(ir.Constant(numbers.type, ir.Undefined), values[2], ir.IntType(32)(0))
        is_below = builder.fcmp_ordered("<", numbers, _shuffle(builder, limit, limit, [0] * 16))
        return _count_set(builder, is_below)

    return types.int64(array, types.intp, types.float64), build
