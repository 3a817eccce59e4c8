import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

from hedgerow.methods.network import Network

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).standard_normal((60, 4))


def perceptron(activation="relu", n_classes=3):
    model = MLPClassifier((5, 2), activation, solver="lbfgs", max_iter=10, random_state=0)
    return model.fit(X, np.arange(len(X)) % n_classes)


@pytest.mark.parametrize("activation", ["identity", "logistic", "relu", "tanh"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_stored_network_answers_as_scikit_learn_does(activation, n_classes):
    model = perceptron(activation, n_classes)
    network = Network.from_state(Network.of(model).to_state(), n_inputs=4)
    expected = model.predict_proba(X)[:, int(n_classes == 2) :]
    np.testing.assert_allclose(network.forward(X), expected, atol=1e-5)


def test_the_first_layers_give_the_hidden_units():
    model = perceptron()
    hidden = np.maximum(X @ model.coefs_[0] + model.intercepts_[0], 0)
    np.testing.assert_allclose(Network.of(model, n_layers=1).forward(X), hidden, atol=1e-5)


@pytest.mark.parametrize(
    "damage",
    [
        {"weights": np.zeros((6, 2), np.float32)},
        {"biases": np.full(2, np.nan, np.float32)},
        {"biases": np.zeros(2)},
        {"activation": "eval"},
    ],
)
def test_a_damaged_state_is_refused(damage):
    state = Network.of(perceptron()).to_state()
    state["layers"][1].update(damage)
    with pytest.raises(ValueError, match=r"network|expected type"):
        Network.from_state(state, n_inputs=4)
