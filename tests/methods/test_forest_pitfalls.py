"""Small inputs on which other forest libraries have given their users wrong answers."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import hedgerow
from hedgerow import ForestClassifier, HedgerowError
from hedgerow.engine.tree import class_weights
from hedgerow.errors import HedgerowWarning


def fitted(X, y, sample_weight=None, n_estimators=30, **settings):
    return ForestClassifier(n_estimators, random_state=0, **settings).fit(X, y, sample_weight)


def accuracy_on(x, y, **settings):
    return fitted({"x": x}, y, **settings).score({"x": x}, y)


def noisy(n_rows, n_columns=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (X[:, 0] + rng.normal(size=n_rows) > 0).astype(int)


def test_a_model_file_takes_at_most_16_bytes_a_node_and_gives_the_same_answers(tmp_path):
    X, y = noisy(500)
    forest = fitted(X, y, n_estimators=100, oob_score=True)
    hedgerow.save(forest, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size <= 16 * forest.forest_.n_nodes
    assert np.array_equal(hedgerow.load(tmp_path / "model").predict_proba(X), forest.predict_proba(X))


def test_one_row_starts_no_thread_and_gets_the_batchs_answer(monkeypatch):
    X, y = noisy(3000)
    forest = fitted(X, y, n_estimators=150, n_jobs=-1)
    batch = forest.predict_proba(X)
    monkeypatch.setattr(threading.Thread, "start", lambda thread: pytest.fail("a thread was started"))
    assert np.array_equal(np.vstack([forest.predict_proba(row[None]) for row in X[:50]]), batch[:50])


@pytest.mark.parametrize("dtype", [np.int64, np.float64, "datetime64[s]"])
def test_large_numbers_keep_their_last_digits(dtype):
    assert accuracy_on((1_700_000_000 + np.arange(40)).astype(dtype), np.arange(40) >= 20) == 1


def test_integers_beyond_floats_are_kept_apart_or_named():
    y = np.arange(40) % 2
    assert accuracy_on(2**53 + y, y) == 1
    with pytest.warns(HedgerowWarning, match="'x'"):
        accuracy_on(np.append(2**53 + y, -(2**53)), np.append(y, 0))


def test_infinity_is_a_value_and_not_a_gap():
    x = np.tile([-np.inf, 1, 2, 1e258, np.inf, np.nan], 10)
    forest = fitted({"x": x}, np.arange(60) % 6)
    assert forest.score({"x": x}, np.arange(60) % 6) == 1
    assert not np.isnan(forest.forest_.bins.edges).any()


@pytest.mark.parametrize("x", [[1.0] * 20 + [np.nan] * 20, ["a"] * 20 + [None] * 20])
def test_being_missing_can_be_the_signal(x):
    assert accuracy_on(x, np.arange(40) >= 20) == 1


@pytest.mark.parametrize("n_low", [10, 30])
def test_a_gap_never_seen_follows_the_larger_child(n_low):
    forest = fitted({"x": np.arange(40.0)}, np.arange(40) < n_low, bootstrap=False)
    assert forest.predict({"x": [np.nan]}) == [n_low > 20]


def test_a_sentinel_has_its_own_bin_and_squeezes_nothing():
    x = np.append(np.tile(np.arange(10), 100), [999_999] * 5)
    assert accuracy_on(x, (x >= 5) & (x <= 9)) == 1


def test_the_far_tail_can_be_split_off():
    x = np.random.default_rng(0).lognormal(size=100_000)
    y = x >= np.sort(x)[-50]
    predicted = fitted({"x": x}, y, n_estimators=10).predict({"x": x})
    assert predicted[y].mean() >= 0.9 and y[predicted].mean() >= 0.7


def test_six_rows_with_constant_and_empty_columns_fit_exactly():
    X = {"x": np.arange(6.0), "same": np.ones(6), "empty": np.full(6, np.nan), "one level": ["a", None] * 3}
    assert fitted(X, [0, 0, 1, 1, 2, 2], bootstrap=False).predict(X).tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("X", [np.ones((8, 2)), scipy.sparse.csr_array((8, 2)), {"id": list("abcdefgh")}])
def test_a_table_with_nothing_to_split_gives_the_class_shares(X):
    proba = fitted(X, [0, 0, 0, 1] * 2, bootstrap=False).predict_proba(X)
    assert proba == pytest.approx(np.tile([0.75, 0.25], (8, 1)))


@pytest.mark.parametrize(("classes", "depth"), [([0, 1, 0, 1, 1, 0], 1), ([0, 1, 2, 1, 2, 0], 2)])
def test_levels_are_split_as_sets(classes, depth):
    assert accuracy_on(list("abcdef") * 10, classes * 10, n_estimators=1, max_depth=depth) == 1


def test_an_unseen_level_is_a_gap():
    forest = fitted({"x": ["a", "b", None] * 10}, [0, 1, 2] * 10)
    unseen, gap = forest.predict_proba({"x": ["zzz", None]})
    assert unseen.tolist() == gap.tolist() == [0, 0, 1]


def test_five_thousand_levels_are_learnt_and_reload(tmp_path):
    rng = np.random.default_rng(0)
    level = rng.permutation(np.repeat(np.arange(5000), 20))
    X, y = (
        pa.table({"level": level.astype(str), "noise": rng.random(len(level))}),
        rng.random(5000)[level] > 0.5,
    )
    hedgerow.save(fitted(X[:80_000], y[:80_000], n_estimators=10), tmp_path / "model")
    assert hedgerow.load(tmp_path / "model").score(X[80_000:], y[80_000:]) > 0.95


def test_many_levels_that_matter_only_with_another_column_are_found():
    rng = np.random.default_rng(0)
    level, flag = rng.integers(60, size=6000), rng.integers(2, size=6000)
    X, y = pa.table({"level": level.astype(str), "flag": flag}), level % 2 ^ flag
    assert fitted(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.95


def test_an_identifier_changes_nothing_and_stays_out_of_the_file(tmp_path):
    X, y = noisy(400)
    frame = pd.DataFrame(X).add_prefix("x")
    named = frame.assign(customer=[f"secret-{row}" for row in range(400)])
    forest = fitted(named, y)
    assert np.array_equal(forest.predict_proba(named), fitted(frame, y).predict_proba(frame))
    hedgerow.save(forest, tmp_path / "model")
    assert "secret" not in str(hedgerow.load(tmp_path / "model").to_state())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(frame):
    (a, b, extra), y = noisy(200, 3)[0].T, noisy(200, 3)[1]
    forest = fitted(pd.DataFrame({"a": a, "b": b}), y)
    expected = forest.predict_proba(np.column_stack([a, b]))
    assert np.array_equal(forest.predict_proba(frame({"b": b, "a": a})), expected)
    assert np.array_equal(forest.predict_proba(frame({"b": b, "extra": extra, "a": a})), expected)
    with pytest.raises(HedgerowError, match="'b'"):
        forest.predict(frame({"a": a}))


def test_rows_of_zero_weight_play_no_part():
    X, y = noisy(100)
    weights = np.isin(np.arange(100), [y.argmin(), y.argmax()]).astype(float)
    other_X, other_y = np.where(weights[:, None], X, 9 * X), np.where(weights, y, 1 - y)
    first, second = fitted(X, y, weights), fitted(other_X, other_y, weights)
    assert np.isfinite(first.predict_proba(X)).all()
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))
    assert np.array_equal(first.forest_.bins.edges, second.forest_.bins.edges)


def test_rows_of_zero_weight_give_no_level():
    forest = fitted({"a": ["x", "secret", "y"]}, [0, 0, 1], np.array([1.0, 0, 2]))
    assert forest.schema_.levels(0) == ["x", "y"]


def test_a_weight_of_three_is_three_copies():
    (X, y), weights, unseen = noisy(400), np.arange(400) % 2 * 2 + 1, noisy(2000, seed=1)[0]
    copies = np.repeat(X, weights, axis=0), np.repeat(y, weights)
    exact = fitted(X, y, weights, bootstrap=False), fitted(*copies, bootstrap=False)
    assert np.array_equal(*(forest.predict_proba(unseen) for forest in exact))
    weighted = fitted(X, y, weights, n_estimators=300).predict_proba(unseen)
    repeated = fitted(*copies, n_estimators=300, max_samples=400).predict_proba(unseen)
    assert np.abs(weighted - repeated).mean() < 0.03


def test_balanced_weights_put_the_rare_class_in_every_tree():
    y = np.arange(10_010) < 10
    X = noisy(10_010)[0] + 10 * y[:, None]
    forest = fitted(X, y, n_estimators=150, class_weight="balanced", oob_score=True)
    assert all(class_weights(tree, 2)[0].all() for tree in forest.forest_)
    assert forest.predict(X[y]).all()
    assert np.isfinite(forest.oob_decision_function_).all()


def test_separable_rows_get_confident_probabilities():
    y = np.arange(40) % 2
    proba = ForestClassifier().fit(y[:, None], y).predict_proba(y[:, None])
    assert proba[np.arange(40), y].min() >= 0.99
    assert proba.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("kind", ["mixed", "sparse"])
def test_threads_change_neither_the_model_nor_its_answers(tmp_path, kind):
    X, y = noisy(3000, 120)
    if kind == "sparse":
        X = scipy.sparse.csr_array(X * (X > 1.8))
    else:
        X = {"a": X[:, 0], "b": X[:, 1], "c": (20 * X[:, 2]).astype(int).astype(str), "copy": X[:, 0]}
    files, answers = set(), []
    for n_jobs in (1, 2, 8):
        forest = fitted(X, y, n_jobs=n_jobs)
        answers.append(forest.predict_proba(X))
        hedgerow.save(forest.set_params(n_jobs=None), tmp_path / "model")
        files.add((tmp_path / "model").read_bytes())
    with ThreadPoolExecutor(8) as callers:
        answers += callers.map(forest.predict_proba, [X] * 8)
    assert len(files) == 1
    assert all(np.array_equal(answer, answers[0]) for answer in answers)


def test_thousands_of_constant_and_empty_columns_raise_no_warning():
    X, y = noisy(200, 20)
    X = np.hstack([X, np.ones((200, 7490)), np.full((200, 7490), np.nan)])
    with warnings.catch_warnings(action="error"):
        forest = fitted(X, y)
    assert forest.feature_importances_.argmax() == 0
