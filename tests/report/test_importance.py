import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError, permutation_importance
from hedgerow.report.importance import labelled, shuffle_losses
from hedgerow.report.sample import RowSample


def assert_losses_are_those_of_predicting_again(model, X, y):
    values, truth = labelled(model, X, y)
    lenders = np.array([np.random.default_rng(seed).permutation(len(y)) for seed in range(2)])
    columns = np.array([0, 1, 2]) if X.shape[1] == 4 else np.array([1, 4, 5, 30])
    matrix = values.block(slice(None), np.arange(X.shape[1]))

    def losses(cells):
        proba = model.predict_proba(hedgerow.report.mixture.as_values(cells))
        brier = np.square(proba - np.eye(len(model.classes_))[truth]).sum(axis=1) / 2
        return np.array([brier, model.labels_of(proba.round(14)) != y])

    found = shuffle_losses(model, values, truth, columns, lenders)
    for column in columns:
        added = []
        for order in lenders:
            shuffled = matrix.copy()
            shuffled[:, column] = matrix[order, column]
            added.append(losses(shuffled) - losses(matrix))
        by_row = np.mean(added, axis=0)
        importance = found[column].importance("")
        np.testing.assert_allclose(importance[1::2], by_row.mean(axis=1), atol=1e-9)
        np.testing.assert_allclose(importance[2::2], by_row.std(axis=1, ddof=1) / len(y) ** 0.5, atol=1e-9)
    assert any(own.sums[0] for own in found.values())


def test_importances_are_those_of_predicting_again(any_model):
    assert_losses_are_those_of_predicting_again(*any_model)


def test_members_that_are_not_trees_have_importances_too(model_named):
    _, X, y = model_named("forest")
    model = hedgerow.GranuleClassifier("network", n_estimators=4, n_spares=0, random_state=0).fit(X, y)
    assert_losses_are_those_of_predicting_again(model, X, y)


def test_a_weak_binary_column_outranks_noise_of_many_values():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=10_000)
    X = pd.DataFrame(
        {
            "uniform": rng.random(len(y)),
            "levels": rng.integers(500, size=len(y)).astype(str),
            "binary": y ^ (rng.random(len(y)) < 0.4),
        }
    )
    model = hedgerow.ForestClassifier(30, random_state=0).fit(X[:5000], y[:5000])
    first, *noise = permutation_importance(model, X[5000:], y[5000:])
    assert first.column == "binary" and first.brier_rise > 3 * first.brier_error
    assert all(abs(other.brier_rise) < 3 * other.brier_error for other in noise)


def test_threads_do_not_change_importances(model_named):
    model, X, y = model_named("three classes")
    found = [permutation_importance(model.set_params(n_jobs=n), X, y, columns=["size"]) for n in (1, None)]
    assert [entry.column for entry in found[0]] == ["size"]
    assert found[0][0][1:] == pytest.approx(found[1][0][1:], abs=1e-12)


def test_bad_arguments_are_named(model_named):
    model, X, y = model_named("forest")
    with pytest.raises(HedgerowError, match="100 rows and y has 99"):
        permutation_importance(model, X, y[1:])
    with pytest.raises(HedgerowError, match="'size'"):
        permutation_importance(model, X, y, columns=["sise"])


def test_a_sample_of_batches_is_even_and_keeps_labels_with_their_rows():
    X = np.arange(10_000.0)[:, None]
    y = X[:, 0] % 2 == 1
    sample = RowSample(hedgerow.RuleTreeClassifier().fit(X[:10], y[:10]), seed=0, most_rows=500)
    for start in range(0, len(y), 700):
        sample.add(X[start : start + 700], y[start : start + 700])
    values, labels = sample.rows()
    assert len(labels) == 500 and np.array_equal(values.matrix[:, 0] % 2 == 1, labels)
    assert np.histogram(values.matrix, 5, (0, 10_000))[0].min() > 70
