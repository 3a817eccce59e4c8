"""The form in which a fitted object is stored or sent: arrays and JSON, never code."""

from typing import Any

import numpy as np

State = dict[str, Any]
"""Nested dicts and lists of JSON scalars and numeric arrays."""


def require(holds: object, what: str) -> None:
    """Refuse a state that breaks a rule. Kernels check no bounds, so every index is checked on the way in."""
    if not holds:
        raise ValueError(what)


def array_of(state: State, key: str, dtype: type, ndim: int = 1) -> np.ndarray:
    """The array stored under `key`, in the layout that kernels are compiled for."""
    array = state[key]
    require(
        isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == ndim,
        f"{key} is not an array of the expected type",
    )
    return np.require(array, requirements=["C", "A", "W"])
