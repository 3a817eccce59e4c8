"""What a fitted `AutoClassifier` is: a weighted mean of ordinary models, a calibration and a decision."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import hedgerow
from hedgerow.engine.importance import impurity_importances
from hedgerow.engine.scores import GINI
from hedgerow.methods.base import TableClassifier
from hedgerow.methods.parameters import parameters_from_state, parameters_to_state
from hedgerow.runtime.state import State, array_of, require
from hedgerow.scoring.calibration import Calibration
from hedgerow.table.schema import Schema
from hedgerow.table.values import Values

_PART_CLASSES = "ForestClassifier", "WideForestClassifier", "GranuleClassifier"


class Part(NamedTuple):
    name: str
    estimator: TableClassifier
    """A forest, a wide forest or granules, with the schema and classes of the whole."""
    weight: float


@dataclass(frozen=True)
class Blend:
    parts: tuple[Part, ...]
    """Their weights add up to 1."""
    calibration: Calibration | None
    decision_weights: np.ndarray
    """The label is the class whose probability times this is greatest, and the first of equals."""

    def votes(self, values: Values) -> np.ndarray:
        votes = np.zeros((values.n_rows, len(self.decision_weights)))
        for part in self.parts:
            votes += part.weight * part.estimator.predict_proba(values)
        if votes.shape[1] == 2:  # or the rounding of two sums could break a monotonic constraint
            votes[:, 0] = 1 - votes[:, 1].clip(max=1)
        return votes

    def calibrated(self, votes: np.ndarray) -> np.ndarray:
        return votes if self.calibration is None else self.calibration(votes)

    def importances(self) -> np.ndarray:
        """Each column's share of the fall in impurity. Granules count as their forest of all rows."""
        shares = []
        for _, estimator, weight in self.parts:
            if hasattr(estimator, "ensembles_"):
                own = impurity_importances(estimator.ensembles_[0].fallback, GINI, estimator.n_features_in_)
            else:
                own = estimator.feature_importances_
            shares.append(weight * own)
        return np.sum(shares, axis=0)

    def to_state(self) -> State:
        parts = [
            {
                "name": name,
                "weight": weight,
                "class": type(estimator).__name__,
                "parameters": parameters_to_state(estimator.get_params(deep=False)),
                "fitted": estimator._fitted_state(),
            }
            for name, estimator, weight in self.parts
        ]
        calibration = self.calibration and self.calibration.to_state()
        return {"parts": parts, "calibration": calibration, "decision_weights": self.decision_weights}

    @classmethod
    def from_state(cls, state: State, schema: Schema, classes: np.ndarray) -> Blend:
        parts = tuple(_part_from_state(stored, schema, classes) for stored in state["parts"])
        require(abs(sum(part.weight for part in parts) - 1) < 1e-9, "the parts' weights do not add up to 1")
        weights, calibration = array_of(state, "decision_weights", np.float64), state["calibration"]
        require(len(weights) == len(classes), "the decision does not match the classes")
        require(np.all((weights >= 0) & (weights < np.inf)), "a decision weight is out of range")
        if calibration is not None:
            calibration = Calibration.from_state(calibration, len(classes))
        return cls(parts, calibration, weights)


def _part_from_state(state: State, schema: Schema, classes: np.ndarray) -> Part:
    name, weight = state["name"], state["weight"]
    require(state["class"] in _PART_CLASSES, "a part is of an unknown kind")
    require(type(name) is str and type(weight) is float and weight > 0, "a part is not valid")
    estimator = getattr(hedgerow, state["class"])(**parameters_from_state(state["parameters"]))
    estimator._validate_params()
    estimator._adopt(schema, classes)
    estimator._restore(state["fitted"])
    return Part(name, estimator, weight)
