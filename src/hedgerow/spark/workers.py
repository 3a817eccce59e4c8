"""What suits a Python worker: one core, and many small tasks."""

import copy
import gc
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

_n_modules_frozen = 0


def on_one_thread(model: Any) -> Any:
    """A task has one core."""
    single = copy.copy(model)
    single.n_jobs = 1
    if blend := getattr(model, "blend_", None):
        parts = tuple(part._replace(estimator=on_one_thread(part.estimator)) for part in blend.parts)
        single.blend_ = replace(blend, parts=parts)
    return single


def settled[Item](items: Iterable[Item]) -> Iterable[Item]:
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
