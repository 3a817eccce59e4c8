import datetime
from math import log2

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from hedgerow import BoundaryDiscretizer, HedgerowError


@parametrize_with_checks([BoundaryDiscretizer()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_iris_cuts_are_those_of_wekas_discretize():
    cuts = BoundaryDiscretizer().fit(*load_iris(return_X_y=True)).cuts_
    X = load_iris().data
    for column, expected in enumerate([[5.55, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75]]):
        assert np.array_equal(X[:, [column]] <= cuts[f"x{column}"], X[:, [column]] <= expected)


def slow_cuts(values, y, criterion):
    """The greatest value below each cut."""

    def entropy(labels):
        return stats.entropy(np.bincount(labels), base=2)

    def impurity(labels):
        return (
            entropy(labels)
            if criterion == "entropy"
            else 1 - ((np.bincount(labels) / len(labels)) ** 2).sum()
        )

    def cost(cut, measure):
        return sum(side.sum() * measure(y[side]) for side in (values <= cut, values > cut))

    if len(set(values)) < 2:
        return []
    cut = min(np.unique(values)[:-1], key=lambda cut: round(cost(cut, impurity), 9))
    sides, k = (values <= cut, values > cut), len(set(y))
    delta = log2(3**k - 2) - k * entropy(y) + sum(len(set(y[side])) * entropy(y[side]) for side in sides)
    if len(y) * entropy(y) - cost(cut, entropy) <= log2(len(y) - 1) + delta:
        return []
    below, above = (slow_cuts(values[side], y[side], criterion) for side in sides)
    return [*below, cut, *above]


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize("seed", range(4))
def test_the_cuts_are_those_of_a_slow_oracle(criterion, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(60, size=900).astype(float)
    y = ((values + rng.normal(size=900) * 3) // 11 % (2 + seed)).astype(int)
    values[:90] = np.nan
    expected = slow_cuts(values[90:], y[90:], criterion)
    assert len(expected) > 2
    assert BoundaryDiscretizer(criterion=criterion).fit(values[:, None], y).cuts_ == {"x0": expected}


def test_a_table_of_every_kind_of_column():
    rng, days = np.random.default_rng(0), np.arange(400)
    X = pd.DataFrame(
        {
            "day": np.datetime64("2020-01-01") + days,
            "noise": np.where(days == 1, np.nan, rng.normal(size=400)),
            "colour": ["red", "blue", None, "red"] * 100,
            "row_id": days,
        }
    )
    cutter = BoundaryDiscretizer().set_output(transform="pandas").fit(X, days >= 31)
    assert cutter.cuts_ == {"day": [datetime.datetime(2020, 1, 31)], "noise": []}
    expected = pd.DataFrame(
        [[0, np.nan, 0, 0], [0, 0, np.nan, 0], [1, 0, 1, 0]], [1, 30, 31], X.columns, float
    )
    pd.testing.assert_frame_equal(cutter.transform(X.iloc[[1, 30, 31], ::-1]), expected)


def test_a_sparse_matrix_is_refused():
    with pytest.raises(HedgerowError, match="no sparse matrix"):
        BoundaryDiscretizer().fit(sparse.eye_array(4).tocsr(), [0, 0, 1, 1])
