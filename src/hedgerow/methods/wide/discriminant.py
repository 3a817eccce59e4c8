"""Linear codes for short, wide tables: a ridge regression of the classes on all the columns.

A tree on a hundred rows can test a handful of columns, however many carry a little of the signal. A weighted
sum can use them all. Unlike the autoencoder's, these codes need not memorise labels: each training row's
code comes from the regression on the other rows, which ridge regression gives at no further cost.
"""

import numpy as np

from hedgerow.methods.base import TrainingSet
from hedgerow.methods.network import Layer, Network
from hedgerow.methods.wide.encoder import Encoder, Inputs
from hedgerow.runtime.threads import iterate_in_threads, map_in_threads

MAX_ROWS = 2_000
"""The cost grows with the square of the rows, and with more of them trees no longer starve."""
MAX_CLASSES = 64
_MIN_ROWS = 20
_PENALTIES = 0.01, 0.1, 1, 10
"""In units of a row's mean squared length."""


def suits(data: TrainingSet, features: np.ndarray) -> bool:
    """Whether the table is dense, short and wider than long."""
    is_short = _MIN_ROWS <= len(data.labels) <= min(len(features), MAX_ROWS)
    return is_short and data.values.sparse is None and len(data.classes) <= MAX_CLASSES


def fit_discriminant(
    data: TrainingSet, weights: np.ndarray | None, features: np.ndarray
) -> tuple[Encoder, np.ndarray] | None:
    """An encoder and the training rows' left-out codes, or None if they predict no better than class shares.

    Without signal, a left-out code still leans away from its own row's class, and trees would learn that.
    """
    values, n_rows = data.values, len(data.labels)
    inputs = Inputs.learn(data.binned, features, values, None, data.n_threads)
    blocks = inputs.blocks(values)

    def products(block: slice) -> np.ndarray:
        cells = inputs[block].of(values).astype(np.float32)
        return cells @ cells.T

    gram = np.zeros((n_rows, n_rows))
    for part in iterate_in_threads(products, blocks, data.n_threads, "Fitting linear codes"):
        gram += part
    targets = np.eye(len(data.classes))[data.labels][:, int(len(data.classes) == 2) :]
    solution = solve_ridge(gram, targets, np.ones(n_rows) if weights is None else weights)
    if solution is None:
        return None
    duals, intercepts, left_out = solution
    slopes = map_in_threads(lambda block: inputs[block].of(values).T @ duals, blocks, data.n_threads)
    layer = Layer(np.concatenate(slopes, dtype=np.float32), intercepts.astype(np.float32), "identity")
    return Encoder(inputs, Network((layer,))), left_out.astype(np.float32)


def solve_ridge(
    gram: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Weighted ridge regression from the rows' inner products, with the penalty that leaves rows out best.

    Returns the slopes as a weight for each row, the intercepts and the left-out predictions; or None if the
    intercepts alone do as well.
    """
    shares = weights / weights.sum()
    if shares.max() > 0.5:  # no other rows could stand in for this one
        return None
    roots, mean_row, mean_target = np.sqrt(shares), gram @ shares, shares @ targets
    centred = gram - mean_row - mean_row[:, None] + shares @ mean_row
    spectrum, axes = np.linalg.eigh(roots[:, None] * centred * roots)
    spectrum, deviations = spectrum.clip(min=0), targets - mean_target
    along_axes = axes.T @ (roots[:, None] * deviations)
    best, least_error = None, shares @ np.square(deviations / (1 - shares[:, None])).sum(axis=1)
    for penalty in np.multiply(_PENALTIES, spectrum.mean() or 1):
        duals = roots[:, None] * (axes @ (along_axes / (spectrum + penalty)[:, None]))
        leverage = shares + np.square(axes) @ (spectrum / (spectrum + penalty))
        misses = (deviations - centred @ duals) / (1 - leverage[:, None])
        if (error := shares @ np.square(misses).sum(axis=1)) < least_error:
            best, least_error = (duals, mean_target - mean_row @ duals, targets - misses), error
    return best
