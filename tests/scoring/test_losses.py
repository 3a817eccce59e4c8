from functools import partial

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from hedgerow.scoring.losses import LOSSES, Judged, standard_errors_of


def judged(seed, n_classes, n_rows=400):
    rng = np.random.default_rng(seed)
    labels = rng.choice(n_classes, n_rows, p=softmax(np.arange(n_classes) / 2))
    probabilities = softmax(
        (rng.normal(size=(n_rows, n_classes)) + np.eye(n_classes)[labels]).round(), axis=1
    )
    weights = rng.random(n_rows) + 0.5
    return Judged(labels, weights / weights.sum(), probabilities, np.ones(n_classes))


def auc(labels, probabilities, sample_weight):
    each = np.eye(probabilities.shape[1])[labels]
    return metrics.roc_auc_score(each, probabilities, sample_weight=sample_weight)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_mean_loss_is_scikit_learns_metric(n_classes):
    rows = judged(0, n_classes)

    def theirs(metric, said):
        return metric(rows.labels, said, sample_weight=rows.shares)

    expected = {
        "log_loss": theirs(metrics.log_loss, rows.probabilities),
        "brier": theirs(partial(metrics.brier_score_loss, scale_by_half=False), rows.probabilities),
        "auc": 1 - theirs(auc, rows.probabilities),
        "accuracy": 1 - theirs(metrics.accuracy_score, rows.predicted()),
        "balanced_accuracy": 1 - theirs(metrics.balanced_accuracy_score, rows.predicted()),
        "kappa": 1 - theirs(metrics.cohen_kappa_score, rows.predicted()),
    }
    assert {name: rows.shares @ loss(rows) for name, loss in LOSSES.items()} == pytest.approx(expected)


@pytest.mark.parametrize("name", LOSSES)
def test_the_standard_error_is_the_spread_between_samples(name):
    samples = [judged(seed, 2) for seed in range(200)]
    means = [rows.shares @ LOSSES[name](rows) for rows in samples]
    first = samples[0]
    error = means[0] / standard_errors_of(LOSSES[name](first), first.shares, np.arange(400))
    assert error == pytest.approx(np.std(means), rel=0.25)


def test_copies_add_no_evidence():
    gains = np.random.default_rng(0).normal(0.1, size=100)
    once = standard_errors_of(gains, np.full(100, 1 / 100), np.arange(100))
    assert standard_errors_of(
        np.tile(gains, 9), np.full(900, 1 / 900), np.arange(900) % 100
    ) == pytest.approx(once)
