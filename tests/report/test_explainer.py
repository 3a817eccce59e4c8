import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import hedgerow
from hedgerow import Explainer, HedgerowError
from hedgerow.engine.tree import class_weights, fields_of
from hedgerow.methods.makeup import blend_of
from hedgerow.report import explainer


def test_contributions_add_up_to_the_score_of_each_class(any_model):
    model, X, _ = any_model
    votes, explain = blend_of(model).votes(model.schema_.values(X)), Explainer(model)
    for code, label in enumerate(model.classes_):
        found = explain.contributions(X, label)
        assert found.values.shape == X.shape
        np.testing.assert_allclose(found.base + found.values.sum(axis=1), votes[:, code], atol=1e-6)
        assert abs(found.values).sum() > 1
    found = explain.contributions(X)
    assert found.labels.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(found.base + found.values.sum(axis=1), found.scores, atol=1e-6)
    np.testing.assert_allclose(found.probabilities, model.predict_proba(X), atol=1e-12)


def slow_contributions(model, X, code):
    forest, credits = model.forest_, np.zeros(X.shape)
    bins = forest.bins
    codes = bins.encode(model.schema_.values(X).block(slice(None), bins.columns)).T.astype(int)
    for tree in forest:
        weights, nodes = class_weights(tree, forest.n_classes), fields_of(tree.nodes)
        shares = weights[:, code] / weights.sum(axis=1)
        for row, own in enumerate(codes):
            node = 0
            while not nodes.is_leaf[node]:
                feature = nodes.feature[node]
                found = own[feature]
                if feature >= bins.n_numeric:
                    found = int(tree.ranks[bins.level_starts[feature - bins.n_numeric] + found])
                child = node + nodes.link[node] + (not 0 <= found - nodes.low[node] <= nodes.span[node])
                credits[row, bins.columns[feature]] += shares[child] - shares[node]
                node = child
    return credits / forest.n_trees


@pytest.mark.parametrize("name", ["forest", "three classes", "tree", "sparse"])
@pytest.mark.parametrize("n_rows", [1, 100, 300])
def test_contributions_are_those_of_a_plain_walk(model_named, name, n_rows):
    model, X, _ = model_named(name)
    found = Explainer(model).contributions(X[:n_rows], model.classes_[0]).values
    found = found if isinstance(found, np.ndarray) else found.toarray()
    np.testing.assert_allclose(found, slow_contributions(model, X[:n_rows], 0), atol=1e-6)


def test_a_forest_too_large_to_keep_shares_for_gives_the_same(model_named, monkeypatch):
    model, X, _ = model_named("three classes")
    whole = Explainer(model).contributions(X)
    monkeypatch.setattr(explainer, "_MOST_SHARES", 1)
    in_parts = Explainer(model).contributions(X)
    np.testing.assert_allclose(in_parts.values, whole.values, atol=1e-12)
    np.testing.assert_allclose(in_parts.base, whole.base, atol=1e-12)


@pytest.mark.parametrize("name", ["linear codes", "autoencoder", "sparse codes"])
def test_codes_hand_all_their_credit_to_columns(model_named, name):
    model, X, _ = model_named(name)
    assert any(member.encoder for member in model.members_)
    base = Explainer(model).contributions(X, model.classes_[1]).base
    assert np.ptp(np.sort(base)[3:-3]) < 1e-6  # only a row that moves no code keeps credit in its base


def test_reasons_are_in_the_users_words():
    X = pd.DataFrame(
        {
            "due": pd.to_datetime(["2024-01-05", "2024-03-01"] * 20).date,
            "town": ["Hull", "York"] * 20,
            "rate": np.float32([0.1, 0.7] * 20),
        }
    )
    model = hedgerow.ForestClassifier(30, random_state=0).fit(X, ["no", "yes"] * 20)
    rows = X[:3].assign(town=["Hull", "Bath", None])[["town", "rate", "due"]]
    first, second, third = Explainer(model).reasons(rows)
    assert {reason.text for reason in first.reasons} == {"due is 2024-01-05", "town is 'Hull'", "rate is 0.1"}
    assert "town is 'Bath', a rare or new level that counts as missing" in str(second)
    assert "town is missing" in str(third)
    sizes = [abs(reason.contribution) for reason in first.reasons]
    assert sizes == sorted(sizes, reverse=True)
    assert first.rest == pytest.approx(0, abs=1e-6)


def test_top_reasons_are_the_largest_contributions(any_model):
    model, X, _ = any_model
    sizes = abs(Explainer(model).contributions(X).values)
    sizes = sizes if isinstance(sizes, np.ndarray) else sizes.toarray()
    found = [
        sum(abs(reason.contribution) for reason in row.reasons) for row in Explainer(model).reasons(X, 2)
    ]
    np.testing.assert_allclose(found, np.sort(sizes)[:, -2:].sum(axis=1), atol=1e-8)


def test_a_model_that_tests_nothing_has_no_reasons():
    model = hedgerow.ForestClassifier(3).fit(np.ones((6, 2)), ["a"] * 6)
    (only,) = Explainer(model).reasons(np.ones((1, 2)))
    assert (only.base, only.score, only.reasons) == (1, 1, ())


def test_refusals_name_the_cause(model_named):
    model, X, y = model_named("forest")
    with pytest.raises(HedgerowError, match="no class 'z'"):
        Explainer(model).contributions(X, "z")
    foreign = hedgerow.GranuleClassifier(LogisticRegression(), n_estimators=4, n_spares=0).fit(X, y)
    with pytest.raises(HedgerowError, match="LogisticRegression is not made of trees"):
        Explainer(foreign)
