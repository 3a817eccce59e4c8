"""From a threshold, costs or class weights to the one rule that picks a label."""

from typing import Any

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TrainingSet


def decision_weights(
    data: TrainingSet, threshold: float | None, costs: Any, class_weights: np.ndarray
) -> np.ndarray:
    """What each class's probability is multiplied by, before the greatest is taken."""
    if threshold is not None and costs is not None:
        raise HedgerowError("Give a threshold or costs, not both: the costs set the threshold.")
    if threshold is not None:
        if len(data.classes) != 2:
            raise HedgerowError(
                f"A threshold needs two classes, and there are {len(data.classes)}. Give costs."
            )
        return np.array([threshold, 1 - threshold], np.float64)
    if costs is None:
        return class_weights
    if unknown := [label for label in costs if label not in data.classes.tolist()]:
        raise HedgerowError(
            f"A cost is given for {unknown[0]!r}, which is not among the classes {data.classes.tolist()}."
        )
    weights = data.class_weights(costs)
    if not np.all((weights > 0) & (weights < np.inf)):
        raise HedgerowError(f"Costs must be finite and above zero, and these are not: {costs}.")
    return weights


def decision_note(weights: np.ndarray, classes: np.ndarray) -> list[str]:
    if np.all(weights == weights[0]):
        return []
    if len(classes) > 2:
        return ["Predicts the class whose probability times its cost of being missed is greatest."]
    return [
        f"Predicts {classes.tolist()[1]!r} when its probability is above {weights[0] / weights.sum():.4g}."
    ]
