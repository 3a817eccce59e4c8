"""What a fitted `AutoClassifier` is: a weighted mean of ordinary models, a calibration and a decision."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hedgerow.methods.base import TableClassifier
from hedgerow.scoring.calibration import Calibration
from hedgerow.table.values import Values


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
        return sum(part.weight * part.estimator.predict_proba(values) for part in self.parts)

    def probabilities(self, values: Values) -> np.ndarray:
        votes = self.votes(values)
        return votes if self.calibration is None else self.calibration(votes)
