"""A network that scikit-learn trained, as plain arrays: all that prediction, storage and export need."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from hedgerow.runtime.state import State, array_of, require

ACTIVATIONS = {
    "identity": lambda sums: sums,
    "logistic": expit,
    "relu": lambda sums: np.maximum(sums, 0),
    "softmax": lambda sums: softmax(sums, axis=1),
    "tanh": np.tanh,
}


@dataclass(frozen=True)
class Layer:
    weights: np.ndarray
    """float32 of shape (inputs, units)."""
    biases: np.ndarray
    activation: str


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]

    @classmethod
    def of(cls, perceptron: Any, n_layers: int | None = None) -> Network:
        """The first `n_layers` (by default all) of a fitted `MLPClassifier` or `MLPRegressor`."""
        activations = [perceptron.activation] * (len(perceptron.coefs_) - 1) + [perceptron.out_activation_]
        layers = [
            Layer(weights.astype(np.float32), biases.astype(np.float32), activation)
            for weights, biases, activation in zip(
                perceptron.coefs_, perceptron.intercepts_, activations, strict=True
            )
        ]
        return cls(tuple(layers[:n_layers]))

    @property
    def n_outputs(self) -> int:
        return len(self.layers[-1].biases)

    def forward(self, inputs: Any) -> np.ndarray:
        """The last layer's outputs for (rows, inputs), dense or sparse, in the inputs' float type."""
        for layer in self.layers:
            inputs = ACTIVATIONS[layer.activation](inputs @ layer.weights + layer.biases)
        return inputs

    def to_state(self) -> State:
        return {"layers": [dict(vars(layer)) for layer in self.layers]}

    @classmethod
    def from_state(cls, state: State, n_inputs: int) -> Network:
        """The stored network, checked to take `n_inputs`."""
        layers = []
        for stored in state["layers"]:
            weights, biases = (
                array_of(stored, "weights", np.float32, 2),
                array_of(stored, "biases", np.float32),
            )
            require(weights.shape == (n_inputs, len(biases)), "a network's layers do not fit together")
            require(np.isfinite(weights).all() and np.isfinite(biases).all(), "a network is not finite")
            require(stored["activation"] in ACTIVATIONS, "a network's activation is unknown")
            layers.append(Layer(weights, biases, stored["activation"]))
            n_inputs = len(biases)
        require(layers, "a network has no layers")
        return cls(tuple(layers))
