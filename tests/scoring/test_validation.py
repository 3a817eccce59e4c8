import numpy as np
import pytest

from hedgerow import ForestClassifier
from hedgerow.scoring import validation
from hedgerow.scoring.validation import validate

FOREST = ForestClassifier(n_estimators=20, random_state=0)


def noise(n_rows):
    rng = np.random.default_rng(0)
    return rng.random((n_rows, 5)), rng.integers(2, size=n_rows)


@pytest.mark.parametrize("repeats", [1, 3, 20])
def test_noise_scores_no_better_than_chance_however_often_it_is_repeated(repeats):
    X, y = noise(600)
    found = validate(FOREST, np.tile(X, (repeats, 1)), np.tile(y, repeats), seed=0)
    assert abs(found.scores.kappa) < 0.2


def test_a_table_of_few_possible_rows_gets_the_score_that_new_rows_would():
    X = np.random.default_rng(0).integers(2, size=(200, 2))
    assert validate(FOREST, X, X[:, 0] ^ X[:, 1], seed=0).scores.accuracy == 1


@pytest.mark.parametrize(
    ("n_rows", "expected"), [(500, (5, 500, 400)), (5_000, (2, 2_000, 4_000)), (50_000, (1, 2_400, 9_600))]
)
def test_the_work_is_bounded_as_tables_grow(n_rows, expected, monkeypatch):
    monkeypatch.setattr(validation, "_ROW_BOUNDS", (1, 12_000))
    X, _ = noise(n_rows)
    found = validate(FOREST, X, X[:, 0] > 0.5, seed=0)
    assert (found.folds, found.scores.rows, found.fitted_rows) == expected
    assert found.scores.accuracy > 0.97


def test_a_class_of_one_row_is_scored_as_missed():
    X, _ = noise(100)
    y = np.where(X[:, 0] > 0.5, "c", "b")
    y[0] = "a"
    rare, *common = validate(FOREST, X, y, seed=0).scores.classes
    assert (rare.label, rare.rows, rare.recall) == ("a", 1, 0)
    assert all(entry.recall > 0.85 for entry in common)


def test_copies_of_one_row_leave_nothing_to_score_on():
    assert validate(FOREST, np.ones((2, 3)), [0, 1], seed=0) is None


def test_a_rare_class_gets_further_folds():
    X, _ = noise(10_000)
    found = validate(FOREST, X, np.argsort(X[:, 0]).argsort() < 100, seed=0)
    assert (found.folds, found.scores.classes[1].rows) == (3, 60)


def test_a_much_repeated_row_has_its_true_weight_in_the_scores():
    X, _ = noise(20_000)
    X[:8_000] = 0.9
    y = X[:, 0] > 0.5
    found = validate(FOREST, X, y, seed=0)
    assert (found.repeated_rows, found.scores.baseline_accuracy) == (7_999, y.mean())
