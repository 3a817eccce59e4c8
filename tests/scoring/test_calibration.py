import numpy as np
import pytest
from scipy.special import softmax

from hedgerow.scoring.calibration import Calibration, fit_calibration


def truth_and_labels(n_rows, n_classes):
    rng = np.random.default_rng(0)
    truth = softmax(1.5 * rng.normal(size=(n_rows, n_classes)), axis=1)
    return truth, (rng.random((n_rows, 1)) > truth.cumsum(axis=1)).sum(axis=1)


def fitted(votes, labels, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    return fit_calibration(votes, labels, weights, np.ones(votes.shape[1]))


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(("power", "lean"), [(1, 1), (0.4, 1), (1.5, 1), (0.7, 6)])
def test_distorted_probabilities_are_restored(n_classes, power, lean):
    truth, labels = truth_and_labels(20_000, n_classes)
    votes = truth**power * np.append(np.ones(n_classes - 1), lean)
    votes /= votes.sum(axis=1, keepdims=True)
    assert np.abs(fitted(votes, labels)(votes) - truth).mean() < 0.01


def test_votes_that_say_nothing_become_the_class_shares():
    rng = np.random.default_rng(0)
    votes, labels = rng.dirichlet([1, 1], 5_000), (rng.random(5_000) < 0.1).astype(int)
    assert np.abs(fitted(votes, labels)(votes)[:, 1] - 0.1).max() < 0.04


def test_votes_that_mislead_are_not_turned_round():
    truth, labels = truth_and_labels(2_000, 2)
    rising = np.linspace(0, 1, 1_001)
    assert np.all(np.diff(fitted(truth, 1 - labels)(np.column_stack([1 - rising, rising]))[:, 1]) > 0)


def test_no_mistake_does_not_mean_certainty():
    labels = np.arange(100) % 2
    assert 1e-3 < fitted(np.eye(2)[labels], labels)(np.eye(2)).min() < 0.02


def test_weights_count_as_rows():
    votes, labels = np.full((4_000, 2), 0.5), np.arange(4_000) % 2
    assert fitted(votes, labels, 1.0 + 2 * labels)(votes)[0, 1] == pytest.approx(0.75, abs=0.01)


def test_class_weights_are_undone():
    assert Calibration.undoing(np.array([1.0, 9.0]))(np.array([[0.5, 0.5]]))[0] == pytest.approx([0.9, 0.1])
