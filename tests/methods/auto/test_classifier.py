import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from hedgerow import AutoClassifier, ForestClassifier, HedgerowError, load, save
from hedgerow.errors import HedgerowWarning
from hedgerow.methods.auto import course
from hedgerow.methods.auto.candidates import KINDS, Candidate, suited_kinds
from hedgerow.methods.auto.search import Search
from hedgerow.methods.base import TrainingSet


def expected_failures(_):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "with the bootstrap, a weight equals repeats only on average")


@parametrize_with_checks([AutoClassifier(10)], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def auto(n_estimators=60, **parameters):
    return AutoClassifier(n_estimators, random_state=0, **parameters)


def risks(n_rows, seed=0):
    """A noisy table with a rare class, and each row's true chance of it."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["debt", "income", "age", "noise"])
    chance = expit(X.debt - 0.7 * X.income + 0.3 * np.sin(3 * X.age) - 2).to_numpy()
    return X, np.where(rng.random(n_rows) < chance, "late", "fine"), chance


@pytest.fixture
def long_tables(monkeypatch):
    """Makes a few thousand rows take the path of a long table."""
    monkeypatch.setattr(course, "_MOST_ROWS_OUT_OF_BAG", 1_000)
    monkeypatch.setattr(course, "_TRAIN_BOUNDS", (2_000, 2_000))


def names(model):
    return [part.name for part in model.blend_.parts]


def test_noisy_labels_get_larger_leaves_and_a_lower_loss():
    (X, y, _), (new, new_y, _) = risks(3_000), risks(5_000, 1)
    model, forest = auto().fit(X, y), ForestClassifier(60, random_state=0).fit(X, y)
    assert all(part.estimator.min_samples_leaf > 1 for part in model.blend_.parts)
    assert sum(part.estimator.forest_.n_trees for part in model.blend_.parts) == 60
    assert log_loss(new_y, model.predict_proba(new)) < 0.9 * log_loss(new_y, forest.predict_proba(new))
    assert model.predict_proba(new).min() > 0
    assert "below the plain forest's" in model.fit_notes()[1]
    assert model.feature_importances_.argmax() == 0


def test_without_evidence_the_plain_forest_stays():
    rng = np.random.default_rng(0)
    chosen = [names(auto(30).fit(rng.random((200, 6)), rng.integers(2, size=200))) for _ in range(20)]
    assert chosen.count(["plain forest"]) >= 16


def test_columns_are_selected_where_most_are_noise():
    X = np.random.default_rng(0).normal(size=(900, 60))
    y = X[:, 0] * X[:, 1] > 0
    model = auto().fit(X[:600], y[:600])
    assert "selected columns" in names(model)
    assert model.score(X[600:], y[600:]) > 0.9


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("copies", [1, 3])
def test_probabilities_are_near_the_true_ones(request, is_long, class_weight, copies):
    if is_long:
        request.getfixturevalue("long_tables")
    (X, y, _), (new, _, chance) = risks(4_000), risks(3_000, 1)
    model = auto(class_weight=class_weight).fit(pd.concat([X] * copies), np.tile(y, copies))
    errors = model.predict_proba(new)[:, 1] - chance
    assert abs(errors.mean()) < 0.025
    assert np.abs(errors).mean() < 0.06


@pytest.mark.parametrize(
    ("parameters", "threshold"),
    [
        ({}, 0.5),
        ({"threshold": 0.15}, 0.15),
        ({"costs": {"late": 4}}, 0.2),
        ({"class_weight": {"late": 3}}, 0.25),
        ({"class_weight": "balanced", "threshold": 0.4}, 0.4),
        ({"threshold": 0.31, "calibrate": False}, 0.31),
    ],
)
def test_a_saved_model_decides_at_its_threshold(parameters, threshold, tmp_path):
    X, y, _ = risks(600)
    save(auto(10, **parameters).fit(X, y), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.threshold_ == pytest.approx(threshold)
    assert np.array_equal(model.predict(X) == "late", model.predict_proba(X)[:, 1] > threshold)


def test_costs_of_three_classes_give_the_least_expected_cost():
    rng = np.random.default_rng(0)
    X, costs = rng.normal(size=(900, 2)), np.array([1, 6, 2])
    model = auto(20, costs={1: 6, 2: 2}).fit(X, np.digitize(X[:, 0] + rng.normal(size=900), [-0.5, 0.5]))
    expected_costs = model.predict_proba(X) @ (costs[:, None] * (1 - np.eye(3)))
    assert np.array_equal(model.predict(X), expected_costs.argmin(axis=1))


@pytest.mark.parametrize("seed", range(4))
def test_monotonic_constraints_hold_for_every_row(seed):
    X, y, _ = risks(1_500, seed)
    X = X.mask(np.random.default_rng(seed).random(X.shape) < 0.1)
    model = AutoClassifier(30, monotonic_cst={"income": -1, "age": 1}, random_state=seed).fit(X, y)
    for column, trend in (("income", -1), ("age", 1)):
        swept = [model.predict_proba(X[:200].assign(**{column: at}))[:, 1] for at in np.linspace(-3, 3, 40)]
        steps = trend * np.diff(swept, axis=0)
        assert steps.min() >= 0 < steps.max()


def patients():
    """Each patient's visits look alike and share a label, which nothing predicts for a new patient."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(200), 6)
    X = rng.normal(size=(200, 4))[patient] + rng.normal(0, 0.01, (1_200, 4))
    return X, rng.integers(2, size=200)[patient], patient


@pytest.mark.parametrize("how", ["groups", "splitter", "count", "order", "rows", "time", "weighted"])
def test_a_model_scored_on_new_patients_claims_no_knowledge_of_them(how, tmp_path):
    X, y, patient = patients()
    new = np.random.default_rng(1).normal(size=(500, 4))
    if how == "time":
        X, new = np.column_stack([X, patient]), np.column_stack([new, np.full(500, 201)])
    model = {
        "groups": lambda: auto().fit(X, y, groups=[f"p{number}" for number in patient]),
        "splitter": lambda: auto(cv=GroupKFold(4)).fit(X, y, groups=patient),
        "count": lambda: auto(cv=3).fit(X, y, groups=patient),
        "order": lambda: auto(cv=TimeSeriesSplit(3)).fit(X, y),
        "rows": lambda: auto().fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:]),
        "time": lambda: auto(time="x4").fit(X, y),
        "weighted": lambda: auto(cv=GroupKFold(4)).fit(X, y, np.arange(1_200) % 3, groups=patient),
    }[how]()
    save(model, tmp_path / "model")
    unaware = auto().fit(X, y)
    assert load(tmp_path / "model").predict_proba(new).std() < 0.1 < 0.2 < unaware.predict_proba(new).std()


def test_one_group_leaves_the_plain_forest_and_says_so():
    X, y, _ = risks(100)
    with pytest.warns(HedgerowWarning, match="unseen groups"):
        assert auto(5).fit(X, y, groups=np.zeros(100)).blend_.calibration is None


def test_a_spent_budget_leaves_the_calibrated_plain_forest():
    model = auto(time_budget=1e-6).fit(*risks(500)[:2])
    assert [trial.name for trial in model.trials_] == names(model) == ["plain forest"]
    assert model.blend_.calibration is not None
    assert "time budget" in model.fit_notes()[0]


@pytest.mark.parametrize("metric", ["brier", "auc", "accuracy", "balanced_accuracy", "kappa"])
def test_the_metric_is_what_candidates_are_compared_on(metric):
    X, y, _ = risks(600)
    assert auto(20, metric=metric).fit(X, y).trials_[1] != auto(20).fit(X, y).trials_[1]


def test_every_kind_of_part_is_saved_whole(monkeypatch, tmp_path):
    def everything(search):
        every = tuple(Candidate(kind) for kind in KINDS)
        return search._entry(every, next(iter(search.entries.values())).votes, 0)

    monkeypatch.setattr(Search, "choice", everything)
    X, y, _ = risks(300)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.2).assign(colour=["red", "green", "blue"] * 100)
    model = auto(10, candidates=list(KINDS)).fit(X, y)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert {"granules", "selected columns", "autoencoder codes"} < {trial.name for trial in loaded.trials_}
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.fit_notes() == model.fit_notes()
    assert loaded.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.usefixtures("long_tables")
@pytest.mark.parametrize("n_rows", [900, 3_000])
def test_threads_do_not_change_the_model(n_rows):
    X, y, _ = risks(n_rows)
    assert np.array_equal(*(auto(n_jobs=n_jobs).fit(X, y).predict_proba(X) for n_jobs in (1, 3)))


@pytest.mark.usefixtures("long_tables")
@pytest.mark.parametrize("n_rows", [900, 3_000])
def test_a_sparse_table_is_searched_too(n_rows):
    X = scipy.sparse.random(n_rows + 300, 400, 0.03, "csr", random_state=0)
    y = X[:, :20].getnnz(axis=1) > 0
    model = auto(20, candidates=["forest", "extra_trees"]).fit(X[300:], y[300:])
    assert len(model.trials_) > 3
    assert model.score(X[:300], y[:300]) > 0.9


@pytest.mark.parametrize(
    ("parameters", "arguments", "cause"),
    [
        ({"threshold": 0.2, "costs": {"late": 2}}, {}, "not both"),
        ({"costs": {"Late": 2}}, {}, "'Late', which is not among"),
        ({"costs": {"late": 0}}, {}, "above zero"),
        ({"candidates": ["boosting"]}, {}, "'boosting'"),
        ({"candidates": ["granules"], "monotonic_cst": {"age": 1}}, {}, "cannot keep monotonic"),
        ({"monotonic_cst": {"incme": 1}}, {}, "Did you mean 'income'"),
        ({"time": "aeg"}, {}, "Did you mean 'age'"),
        ({"time": "colour"}, {}, "no numbers or dates"),
        ({"time": "age", "cv": 3}, {}, "not both"),
        ({}, {"groups": [1, 2]}, "each of the 60 rows"),
        ({}, {"y_val": ["late"]}, "go together"),
    ],
)
def test_mistakes_are_named(parameters, arguments, cause):
    X, y, _ = risks(60)
    with pytest.raises(HedgerowError, match=cause):
        auto(**parameters).fit(X.assign(colour=["red", "blue"] * 30), y, **arguments)


def seasons(lasting_change):
    """Each day has a mood that `day_code` gives away and no later day shares."""
    rng = np.random.default_rng(0)
    day, signal = rng.integers(100, size=4_000), rng.normal(size=4_000)
    score = signal * np.where(day < 35, 1, -1 if lasting_change else 1) + 1.5 * rng.normal(size=100)[day]
    X = pd.DataFrame({"day": day, "day_code": rng.random(100)[day], "signal": signal})
    return X, rng.random(4_000) < expit(1.5 * score)


def test_columns_that_do_not_carry_over_are_left_out():
    assert auto(time="day").fit(*seasons(False)).feature_importances_[:2].sum() == 0


def test_the_time_stays_where_the_past_misleads():
    assert auto(time="day").fit(*seasons(True)).feature_importances_[0] > 0


@pytest.mark.parametrize("parameters", [{}, {"time": 0}, {"class_weight": "balanced"}, {"n_estimators": 1}])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.arange(100.0)[:, None], np.arange(100) % 2),
        (np.arange(200.0).reshape(100, 2), np.arange(100) == 99),
        (np.arange(200.0).reshape(100, 2), np.arange(100) // 2),
        (np.arange(200.0).reshape(100, 2), np.zeros(100)),
        (np.arange(200.0).reshape(100, 2) // 100, np.arange(100) // 50),
    ],
    ids=["one column", "a class of one row", "50 classes", "one class", "two different rows"],
)
def test_odd_tables_get_valid_probabilities(X, y, parameters):
    probabilities = auto(**{"n_estimators": 8, **parameters}).fit(X, y).predict_proba(X)
    assert probabilities.min() >= 0
    assert probabilities.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(("n_rows", "is_raced"), [(60, False), (150, True)])
def test_the_autoencoder_races_only_where_there_are_no_linear_codes(n_rows, is_raced):
    X = np.random.default_rng(0).normal(size=(n_rows, 100))
    data = TrainingSet.of(X, X[:, 0] > 0, None, 1)
    kinds = suited_kinds(data, data)
    assert ("selection" in kinds, "autoencoder" in kinds) == (True, is_raced)
