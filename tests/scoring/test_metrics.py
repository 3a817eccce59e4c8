import numpy as np
import pytest
from sklearn import metrics

from hedgerow.scoring.metrics import score


@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_scores_agree_with_scikit_learn(n_classes):
    rng = np.random.default_rng(n_classes)
    truth = rng.integers(n_classes, size=500)
    votes = rng.integers(3, size=(500, n_classes)) + np.eye(n_classes)[truth] * rng.integers(2, size=(500, 1))
    votes[:, 0] += 1
    probabilities = votes / votes.sum(axis=1, keepdims=True)  # with ties, and with zeros for the truth
    predicted = probabilities.argmax(axis=1)

    scores = score(np.arange(n_classes), truth, predicted, probabilities)

    ranked = probabilities[:, 1] if n_classes == 2 else probabilities
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(truth, predicted))
    assert scores.auc == pytest.approx(metrics.roc_auc_score(truth, ranked, multi_class="ovr"))
    assert scores.log_loss == pytest.approx(metrics.log_loss(truth, probabilities))
    recalls = metrics.recall_score(truth, predicted, average=None)
    assert [entry.recall for entry in scores.classes] == pytest.approx(recalls)


def test_the_baseline_is_what_the_class_shares_alone_score():
    truth = np.array([0, 0, 0, 1])
    scores = score(np.array(["no", "yes"]), truth, np.zeros(4, int), np.tile([0.75, 0.25], (4, 1)))
    assert (scores.accuracy, scores.baseline_accuracy, scores.kappa, scores.auc) == (0.75, 0.75, 0, 0.5)
    assert scores.log_loss == scores.baseline_log_loss


def test_scores_that_one_class_leaves_undefined_are_none():
    zeros = np.zeros(3, int)
    scores = score(np.array(["no", "yes"]), zeros, zeros, np.tile([1.0, 0.0], (3, 1)))
    assert (scores.accuracy, scores.kappa, scores.auc, scores.classes[1].recall) == (1, None, None, None)
