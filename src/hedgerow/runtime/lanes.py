"""Eight 32-bit numbers as one value inside kernels.

LLVM will not vectorise loops of a few rounds, a running sum, or a search for a maximum over floats.
With this type a kernel says so itself, and LLVM picks the instructions for the processor at hand.
Operators work lane by lane, a plain number stands for eight of itself, and comparisons give masks.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

WIDTH = 8


class Lanes(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


INTEGERS, FLOATS, MASK = Lanes(types.int32), Lanes(types.float32), Lanes(types.boolean)


@register_model(Lanes)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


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
    return _shuffle(builder, vector, vector, [0] * WIDTH)


def _define(operation: Any, on_integers: str, on_floats: str, comparison: str | None = None) -> None:
    @infer_global(operation)
    class _Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            lanes = next((operand for operand in operands if isinstance(operand, Lanes)), None)
            return lanes and (MASK if comparison else lanes)(lanes, lanes)

    @lower_builtin(operation, Lanes, Lanes)
    def _lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        instruction = getattr(builder, on_floats if signature.args[0] == FLOATS else on_integers)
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


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any, width: int = WIDTH) -> Any:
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
    """`array[start : start + WIDTH]` of a contiguous vector."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return Lanes(array.dtype)(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, Lanes(array.dtype)), build


@intrinsic
def integers(typing: Any, value: Any) -> Any:
    """Integer lanes that all hold `value`."""
    return INTEGERS(INTEGERS), lambda context, builder, signature, values: values[0]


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
    return chosen(MASK, chosen, chosen), lambda context, builder, signature, values: builder.select(*values)


@intrinsic
def largest(typing: Any, lanes: Any) -> Any:
    """The greatest of integer lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.smax.v{WIDTH}i32", ir.IntType(32), values[0])

    return types.int32(INTEGERS), build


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
        return builder.ctpop(builder.zext(builder.bitcast(is_below, ir.IntType(16)), ir.IntType(64)))

    return types.int64(array, types.intp, types.float64), build
