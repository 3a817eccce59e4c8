"""`ForestClassifier` as a scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from hedgerow import ForestClassifier, HedgerowError
from hedgerow.engine.tree import class_weights, fields_of
from hedgerow.errors import HedgerowWarning

WEIGHTS_ARE_RATES = "with the bootstrap, a weight equals repeats only on average"


def expected_failures(forest):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, WEIGHTS_ARE_RATES) if forest.bootstrap else {}


@parametrize_with_checks(
    [ForestClassifier(10), ForestClassifier(10, bootstrap=False)], expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def table():
    X, y = make_classification(
        1200, 10, n_informative=4, n_classes=3, flip_y=0.1, shuffle=False, random_state=0
    )
    return X.round(1), y


def test_it_works_in_a_search_over_a_pipeline_and_pickles(table):
    X, y = pd.DataFrame(table[0]).add_prefix("x"), table[1]
    pipeline = make_pipeline(StandardScaler(), ForestClassifier(20, random_state=0))
    search = GridSearchCV(pipeline, {"forestclassifier__max_depth": [1, None]}, cv=3).fit(X, y)
    assert search.best_params_ == {"forestclassifier__max_depth": None}
    for twin in (pickle.loads(pickle.dumps(search)), clone(search.best_estimator_).fit(X, y)):
        assert np.array_equal(twin.predict_proba(X), search.predict_proba(X))


@pytest.mark.parametrize("as_given", [np.asarray, scipy.sparse.csr_array])
def test_accuracy_matches_scikit_learn(as_given):
    X, y = load_digits(return_X_y=True)
    ours = cross_val_score(ForestClassifier(60, random_state=0), as_given(X), y, cv=3).mean()
    assert ours > cross_val_score(RandomForestClassifier(60, random_state=0), X, y, cv=3).mean() - 0.01


@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 3},
        {"max_depth": 3, "criterion": "entropy"},
        {"max_leaf_nodes": 9},
        {"min_samples_leaf": 90},
        {"min_samples_leaf": 0.1},
        {"min_samples_split": 300},
        {"min_weight_fraction_leaf": 0.08},
        {"min_impurity_decrease": 0.01},
        {"ccp_alpha": 0.01},
        {"max_depth": 3, "class_weight": {0: 3, 1: 1, 2: 2}},
        {"max_depth": 3, "class_weight": "balanced"},
    ],
    ids=str,
)
def test_one_tree_without_chance_equals_scikit_learns(table, limit):
    X, y = table[0][:1000], table[1][:1000]
    ours = ForestClassifier(1, bootstrap=False, max_features=None, random_state=0, **limit).fit(X, y)
    theirs = DecisionTreeClassifier(random_state=0, **limit).fit(X, y)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-5)
    assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_, abs=1e-5)


@pytest.mark.parametrize(("max_samples", "n_draws"), [(None, 1200), (0.25, 300), (100, 100)])
def test_max_samples_sets_the_size_of_the_bootstrap(table, max_samples, n_draws):
    forest = ForestClassifier(30, max_samples=max_samples, random_state=0).fit(*table).forest_
    assert np.mean([class_weights(tree, 3)[0].sum() for tree in forest]) == pytest.approx(n_draws, rel=0.05)


def test_more_features_a_node_make_the_roots_agree(table):
    def roots(max_features):
        forest = ForestClassifier(60, max_features=max_features, random_state=0).fit(*table).forest_
        return {fields_of(tree.nodes).feature[0] for tree in forest}

    assert len(roots(1)) == 10 > len(roots("sqrt")) > len(roots(1.0))


def test_the_out_of_bag_score_is_that_of_unseen_rows(table):
    X, y = table
    forest = ForestClassifier(60, oob_score=True, random_state=0).fit(X[::2], y[::2])
    assert forest.oob_score_ == pytest.approx(forest.score(X[1::2], y[1::2]), abs=0.05)
    assert forest.oob_decision_function_.sum(axis=1) == pytest.approx(1)


def test_the_out_of_bag_score_of_noise_is_chance_even_with_many_levels():
    rng = np.random.default_rng(0)
    X = {"few": rng.integers(30, size=3000).astype(str), "many": rng.integers(400, size=3000).astype(str)}
    forest = ForestClassifier(60, oob_score=cohen_kappa_score, random_state=0)
    assert abs(forest.fit(X, rng.integers(2, size=3000)).oob_score_) < 0.06


def test_rows_that_every_tree_drew_are_reported(table):
    with pytest.warns(HedgerowWarning, match="Grow more trees"):
        forest = ForestClassifier(2, oob_score=True, random_state=0).fit(*table)
    assert np.isnan(forest.oob_decision_function_).any() and 0 < forest.oob_score_ < 1


@pytest.mark.parametrize(
    ("settings", "weights", "message"),
    [
        ({"bootstrap": False, "oob_score": True}, None, "need the bootstrap"),
        ({"class_weight": {"typo": 2}}, None, "'typo', which is not a class"),
        ({}, [1, -1, 1, 1], "-1.0 at row 1"),
        ({}, [1, 1, np.nan, 1], "nan at row 2"),
        ({}, [1, 1], "one weight for each of the 4 rows"),
    ],
)
def test_bad_settings_say_what_to_do(settings, weights, message):
    with pytest.raises(HedgerowError, match=message):
        ForestClassifier(**settings).fit(np.eye(4), [0, 1, 0, 1], weights)


def test_millions_of_sparse_columns_cost_only_their_non_zeros():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    telling = 1000 * (2 * rng.integers(100, size=4000) + y)
    columns = np.column_stack([telling, rng.integers(5_000_000, size=(4000, 9))])
    X = scipy.sparse.csr_array(
        (np.ones(40_000), columns.ravel(), np.arange(0, 40_001, 10)), (4000, 5_000_000)
    )
    assert ForestClassifier(20, random_state=0).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.98


def test_random_cuts_spread_evenly_and_still_fit_every_row():
    x = np.arange(200.0)[:, None]
    forest = ForestClassifier(400, splitter="random", bootstrap=False, random_state=0).fit(x, x[:, 0] < 50)
    roots = fields_of(forest.forest_.nodes[forest.forest_.node_starts[:-1]])
    thresholds = forest.forest_.bins.edges[roots.low + roots.span - 1]
    assert np.quantile(thresholds, [0.1, 0.5, 0.9]) == pytest.approx([20, 100, 180], abs=12)
    assert np.array_equal(forest.predict_proba(x)[:, 1], x[:, 0] < 50)
