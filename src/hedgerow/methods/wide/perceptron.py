"""scikit-learn's `MLPRegressor`, with each step of Adam done in one pass over the weights.

Its own step makes a dozen temporary arrays, which with 2,048 inputs takes longer than finding the gradients.
"""

from math import sqrt
from typing import Any

import numpy as np
from sklearn.neural_network import MLPRegressor
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer

from hedgerow.runtime.kernel import kernel


class Perceptron(MLPRegressor):
    """For `partial_fit` on float32, which keeps an optimiser that it finds."""

    def _initialize(self, *arguments: Any) -> None:
        super()._initialize(*arguments)
        self._optimizer = _OnePassAdam(
            self.coefs_ + self.intercepts_, self.learning_rate_init, self.beta_1, self.beta_2, self.epsilon
        )


class _OnePassAdam(AdamOptimizer):
    def update_params(self, params: list[np.ndarray], grads: list[np.ndarray]) -> None:
        self.t += 1
        rate = self.learning_rate_init * sqrt(1 - self.beta_2**self.t) / (1 - self.beta_1**self.t)
        settings = np.array([rate, 1 - self.beta_1, 1 - self.beta_2, self.epsilon], np.float32)
        for weights, gradient, mean, square in zip(params, grads, self.ms, self.vs, strict=True):
            flat_gradient = gradient.astype(np.float32, copy=False).ravel()
            _step(weights.ravel(), flat_gradient, mean.ravel(), square.ravel(), settings)


@kernel
def _step(
    weights: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, settings: np.ndarray
) -> None:
    rate, mean_gain, square_gain, epsilon = settings[0], settings[1], settings[2], settings[3]
    for at in range(len(weights)):
        mean[at] += mean_gain * (gradient[at] - mean[at])
        square[at] += square_gain * (gradient[at] * gradient[at] - square[at])
        weights[at] -= rate * mean[at] / (np.sqrt(square[at]) + epsilon)
