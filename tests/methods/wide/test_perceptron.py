import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

from hedgerow.methods.wide.perceptron import Perceptron


@pytest.mark.parametrize("is_weighted", [False, True])
def test_it_takes_the_steps_of_scikit_learn(is_weighted):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((320, 9), np.float32), rng.random(320) if is_weighted else None
    settings = {"hidden_layer_sizes": (8, 3), "batch_size": 16, "learning_rate_init": 0.01, "random_state": 0}
    ours, theirs = (kind(activation="logistic", **settings) for kind in (Perceptron, MLPRegressor))
    for model in (ours, theirs, ours, theirs):
        model.partial_fit(X, X, weights)
    assert type(ours._optimizer) is not type(theirs._optimizer)
    for own, other in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-5)
