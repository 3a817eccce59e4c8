"""Turning a forest's votes into probabilities that come true as often as they say.

The map is `softmax(slopes * log(votes + floor) + offsets)`. For two classes that is beta calibration (Kull,
Silva Filho and Flach 2017) with a floor. Slopes are positive, so a class never loses by gaining votes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from hedgerow.runtime.state import State, array_of, require

_SLOPE_BOUNDS = 0.02, 50.0
_FLOOR_BOUNDS = 1e-4, 1.0
_USUAL_FLOOR = 0.02
_LARGEST_OFFSET = 1e3
_SLOPE_PRIOR, _FLOOR_PRIOR, _OFFSET_PRIOR = 1.0, 0.5, 4.0
"""Precisions of normal priors, which keep a few rows from moving the votes far."""
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Calibration:
    floor: float
    slopes: np.ndarray
    offsets: np.ndarray

    def __call__(self, votes: np.ndarray) -> np.ndarray:
        scores = np.log(np.add(votes.T, self.floor, order="C")) * self.slopes[:, None] + self.offsets[:, None]
        powers = np.exp(scores - scores.max(axis=0))
        return (powers / powers.sum(axis=0)).T

    @classmethod
    def undoing(cls, class_weights: np.ndarray) -> Calibration:
        """What corrects for class weights in theory, for want of rows to learn from."""
        logs = np.log(np.maximum(class_weights / class_weights.max(), 1e-12))
        return cls(_FLOOR_BOUNDS[0], np.ones(len(logs)), logs.mean() - logs)

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, n_classes: int) -> Calibration:
        slopes, offsets = (array_of(state, key, np.float64) for key in ("slopes", "offsets"))
        require(len(slopes) == len(offsets) == n_classes, "the calibration does not match the classes")
        require(type(state["floor"]) is float and 0 < state["floor"] <= 1, "the floor is out of range")
        require(np.all((slopes > 0) & (slopes <= 2 * _SLOPE_BOUNDS[1])), "a slope is out of range")
        require(np.all(np.abs(offsets) <= _LARGEST_OFFSET), "an offset is out of range")
        return cls(state["floor"], slopes, offsets)


def fit_calibration(
    votes: np.ndarray, labels: np.ndarray, weights: np.ndarray, class_weights: np.ndarray
) -> Calibration:
    """The most probable map, given the votes on unseen rows of a model that was grown with `class_weights`.

    Two classes have a slope each, and more share one. One row's worth of doubt is spread over all classes,
    so that a model that made no mistake does not become certain.
    """
    n_rows, n_classes = votes.shape
    n_slopes = 2 if n_classes == 2 else 1
    by_class, shares, doubt = np.ascontiguousarray(votes.T), weights / weights.sum(), 1 / (n_rows + 2)
    targets = np.full(by_class.shape, doubt / n_classes)
    targets[labels, np.arange(n_rows)] += 1 - doubt
    targets *= shares

    offsets = Calibration.undoing(class_weights).offsets
    usual = np.concatenate([[np.log(_USUAL_FLOOR)], np.zeros(n_slopes), offsets])
    # How much of the class weights reaches the votes depends on the leaves, so theory is a loose guide.
    offset_prior = _OFFSET_PRIOR / (1 + 16 * offsets.var())
    priors = np.repeat([_FLOOR_PRIOR, _SLOPE_PRIOR, offset_prior], [1, n_slopes, n_classes]) / n_rows

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        floor, slopes = np.exp(point[0]), np.exp(point[1 : 1 + n_slopes, None])
        raised = by_class + floor
        sloped = np.log(raised) * slopes
        scores = sloped + point[1 + n_slopes :, None]
        scores -= scores.max(axis=0)
        powers = np.exp(scores)
        totals = powers.sum(axis=0)
        errors = powers * (shares / totals) - targets
        by_slope = np.einsum("cr,cr->c", errors, sloped).reshape(n_slopes, -1).sum(axis=1)
        by_floor = floor * ((errors / raised).sum(axis=1) * slopes[:, 0]).sum()
        pull = priors * (point - usual)
        loss = np.einsum("r,r", shares, np.log(totals)) - np.einsum("cr,cr", targets, scores)
        return loss + pull @ (point - usual) / 2, np.concatenate(
            [[by_floor], by_slope, errors.sum(axis=1)]
        ) + pull

    bounds = [np.log(_FLOOR_BOUNDS), *[np.log(_SLOPE_BOUNDS)] * n_slopes]
    bounds += [np.array([-_LARGEST_OFFSET, _LARGEST_OFFSET])] * n_classes
    options = {"ftol": _TOLERANCE / 10, "gtol": _TOLERANCE, "maxiter": 60}
    best = minimize(loss_and_gradient, usual, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    slopes = np.resize(np.exp(best[1 : 1 + n_slopes]), n_classes)
    return Calibration(float(np.exp(best[0])), slopes, best[1 + n_slopes :].copy())
