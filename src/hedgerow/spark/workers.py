"""Keeping a Python worker quick from one task to the next."""

import gc
import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")

_n_modules_frozen = 0


def settled(items: Iterable[Item]) -> Iterable[Item]:
    """`items`, for a task to pass its input through.

    PySpark collects garbage after every task. With Numba and SciPy loaded, walking over their objects takes
    longer than a small task does, so whatever is alive after new imports is set aside.
    """
    global _n_modules_frozen
    if len(sys.modules) > _n_modules_frozen:
        gc.collect()
        gc.freeze()
        _n_modules_frozen = len(sys.modules)
    return items
