import numpy as np
import pytest

from hedgerow import AutoClassifier, ForestClassifier, HedgerowError
from hedgerow.scoring import validation
from hedgerow.scoring.validation import Rows, Separation, validate
from hedgerow.table.inputs import as_table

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


def passing_moods(n_rows=3_000):
    """Column 0 is the day, and the day alone decides the class: nothing carries over to other days."""
    rng = np.random.default_rng(0)
    days = rng.integers(150, size=n_rows)
    return np.column_stack([days, rng.random(n_rows)]), rng.integers(2, size=150)[days], days


@pytest.mark.parametrize("model", [FOREST, AutoClassifier(20, random_state=0)], ids=["forest", "auto"])
def test_what_holds_only_within_a_day_is_no_skill_on_other_days(model):
    X, y, days = passing_moods()
    early, late = days < 100, days >= 100
    assert validate(model, X, y, 0).scores.auc > 0.85
    found = [
        validate(model, X, y, 0, Separation(time="x0")),
        validate(model, X, y, 0, Separation(groups=days)),
        validate(model, X[early], y[early], 0, Separation(valid=Rows(as_table(X[late]), y[late]))),
    ]
    assert [each.split for each in found] == ["time", "group", "file"]
    assert all(each.scores.auc < 0.62 for each in found)
    assert found[2].scores.rows == late.sum()


def test_validation_rows_that_repeat_training_rows_are_not_scored():
    X, y = noise(600)
    found = validate(FOREST, X[:400], y[:400], 0, Separation(valid=Rows(as_table(X), y)))
    assert (found.scores.rows, found.repeated_rows) == (200, 400)
    with pytest.raises(HedgerowError, match="repeats a row"):
        validate(FOREST, X, y, 0, Separation(valid=Rows(as_table(X), y)))


def test_no_row_is_scored_by_a_model_that_it_helped_to_choose(monkeypatch):
    X, y = noise(400)
    steering, scored, fit = [], [], AutoClassifier.fit

    def watched_fit(model, X, y, X_val):
        steering.append(set(X_val.matrix[:, 0]))
        return fit(model, X, y)

    monkeypatch.setattr(
        AutoClassifier, "fit", lambda model, X, y, X_val, y_val: watched_fit(model, X, y, X_val)
    )
    separation = Separation(valid=Rows(as_table(X[200:]), y[200:]))
    validate(
        AutoClassifier(5), X[:200], y[:200], 0, separation, lambda _, X, y: scored.append(set(X.matrix[:, 0]))
    )
    assert steering == scored[::-1]
    assert (scored[0] & scored[1], scored[0] | scored[1]) == (set(), set(X[200:, 0]))
