import numpy as np
import pytest
from sklearn.linear_model import Ridge

from hedgerow.methods.base import TrainingSet
from hedgerow.methods.wide import discriminant


def test_left_out_codes_are_those_of_refitting_without_the_row(monkeypatch):
    monkeypatch.setattr(discriminant, "_PENALTIES", (0.1,))
    rng = np.random.default_rng(0)
    targets, weights = np.eye(3)[rng.integers(3, size=30)], rng.uniform(0.5, 2, 30)
    X = 3 + rng.normal(size=(30, 50)) + targets @ rng.normal(size=(3, 50))
    duals, intercepts, left_out = discriminant.solve_ridge(X @ X.T, targets, weights)

    shares = weights / weights.sum()
    ridge = Ridge(alpha=0.1 * shares @ np.square(X - shares @ X).sum(axis=1) / 30)
    assert X @ X.T @ duals + intercepts == pytest.approx(ridge.fit(X, targets, shares).predict(X), abs=1e-6)
    for row in range(30):
        others = np.arange(30) != row
        refitted = ridge.fit(X[others], targets[others], shares[others])
        assert left_out[row] == pytest.approx(refitted.predict(X[[row]])[0], abs=1e-6)


def test_training_codes_look_like_those_of_new_rows(faint_signal):
    X, y = faint_signal
    data = TrainingSet.of(X[:150], y[:150], None, 1)
    encoder, left_out = discriminant.fit_discriminant(data, None, data.binned.varying)
    new = encoder.encode(data.schema.values(X[150:]), 1)
    errors = [np.mean((codes[:, 0] - truth) ** 2) for codes, truth in ((left_out, y[:150]), (new, y[150:]))]
    assert errors[0] == pytest.approx(errors[1], rel=0.25)
    assert errors[1] < 0.1


def test_codes_that_only_lean_away_from_their_own_class_are_refused():
    assert discriminant.solve_ridge(np.eye(20), np.arange(20)[:, None] % 2, np.ones(20)) is None
