"""Turning a forest's votes into probabilities that come true as often as they say.

The map is `softmax(slopes * log(votes + floor) + offsets)`. For two classes that is beta calibration (Kull,
Silva Filho and Flach 2017) with a floor. Slopes are positive, so a class never loses by gaining votes.
"""

from dataclasses import dataclass

import numpy as np

from hedgerow.runtime.state import State, array_of, require

_FLOORS = 0.002, 0.01, 0.05, 0.25
_SLOPE_BOUNDS = 0.02, 50.0
_LARGEST_OFFSET = 1e4
_SLOPE_PRIOR, _OFFSET_PRIOR = 1.0, 4.0
"""How firmly, in rows' worth of curvature, a few rows leave the votes as they are."""
_MOST_STEPS = 25
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Calibration:
    floor: float
    slopes: np.ndarray
    offsets: np.ndarray

    def __call__(self, votes: np.ndarray) -> np.ndarray:
        return _softmax((np.log(votes + self.floor) * self.slopes + self.offsets).T).T

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, n_classes: int) -> "Calibration":
        slopes, offsets = (array_of(state, key, np.float64) for key in ("slopes", "offsets"))
        require(len(slopes) == len(offsets) == n_classes, "the calibration does not match the classes")
        require(type(state["floor"]) is float and 0 < state["floor"] <= 1, "the floor is out of range")
        require(np.all((slopes > 0) & (slopes <= _SLOPE_BOUNDS[1])), "a slope is out of range")
        require(np.all(np.abs(offsets) <= _LARGEST_OFFSET), "an offset is out of range")
        return cls(state["floor"], slopes, offsets)


def _softmax(scores: np.ndarray) -> np.ndarray:
    """Of (classes, rows)."""
    powers = np.exp(scores - scores.max(axis=0))
    return powers / powers.sum(axis=0)
