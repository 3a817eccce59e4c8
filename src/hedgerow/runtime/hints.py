"""Telling the compiler what it cannot know: which memory is needed next, and which tests are a toss-up."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT = ir.IntType(32)
_TO_READ, _INTO_ALL_CACHES, _AS_DATA = _INT(0), _INT(3), _INT(1)


@intrinsic
def prefetch(typing_context: Any, vector: Any, index: Any) -> Any:
    """Start to fetch `vector[index]` into the cache. It changes no result, and any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(first, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _TO_READ, _INTO_ALL_CACHES, _AS_DATA])

    return types.void(vector, index), generate


@intrinsic
def either(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two integers, without a branch. In a chain of such choices, LLVM would bet on branches."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate
