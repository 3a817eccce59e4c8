"""Estimators' parameters as JSON."""

from typing import Any

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.runtime.state import State


def parameters_to_state(parameters: dict[str, Any]) -> State:
    return {name: _to_json(name, value) for name, value in parameters.items()}


def parameters_from_state(state: State) -> dict[str, Any]:
    return {
        name: dict(value["pairs"]) if isinstance(value, dict) else value
        for name, value in dict(state).items()
    }


def _to_json(name: str, value: Any) -> Any:
    if isinstance(value, np.random.RandomState):
        return None  # spent by the fit: it could not repeat the model anyway
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):  # JSON's keys are text, and classes need not be
        return {"pairs": [_to_json(name, pair) for pair in value.items()]}
    if isinstance(value, list | tuple):
        return [_to_json(name, item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise HedgerowError(
        f"A model file holds no code such as {name}={value!r}. Use a plain value, or pickle the model."
    )
