"""The decorators behind all compiled code.

Kernels release the GIL and cannot allocate: callers pass in every array, scratch space included.
That spares them reference counting, which would otherwise cost more than a small node's arithmetic.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call from Python, and keep the result on disk where that is allowed."""
    compiled = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder to write in, as in a read-only install
        compiled._cache = _ImportAwareCache(function)
    return cast(Function, compiled)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel: compiled into its callers, and not to be called from Python."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": _PartCompiler}
    return cast(Function, njit(**options, **_OPTIONS)(function))


def inline_view[Function: Callable[..., Any]](function: Function) -> Function:
    """`inline` for a function that returns an array view, which Numba allows only by pasting its source."""
    return cast(Function, njit(inline="always", **_OPTIONS)(function))


class _PartLibrary(JITCodeLibrary):
    """Code that is only ever linked into a kernel, where it is optimised and made into machine code once.

    Numba would do both for each part, and again for each part that calls it.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PartCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        # Numba finds a part's code by its entry point, which must be a built-in that no other part has.
        entry_point = [].clear
        self.state.targetctx.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)


class _ImportAwareCache(FunctionCache):
    """Numba notices edits to a kernel's own file only. This also notices edits to the files it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _fingerprint(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):  # from a zip, Numba does not check that its cache folder can exist
            # Numba's own method would first import its whole compiler, which stored code does not need.
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full or read-only disk costs a compilation, not the fit
            super().save_overload(signature, compiled)


@cache
def _fingerprint(module_name: str) -> str:
    module: Any = import_module(module_name)
    source = module.__loader__.get_data(module.__file__)
    imported = re.findall(rb"^from (hedgerow[\w.]*) import", source, re.MULTILINE)
    parts = [source, *(_fingerprint(name.decode()).encode() for name in imported)]
    return hashlib.sha256(b"".join(parts)).hexdigest()
