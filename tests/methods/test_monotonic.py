import numpy as np
import pytest
import scipy.sparse

import hedgerow
from hedgerow import ForestClassifier, HedgerowError


def wavy(n_rows, seed):
    """Class 1 mostly rises with column 0 and falls with column 1, but not everywhere."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    y = X[:, 0] + np.sin(4 * X[:, 0]) - X[:, 1] * (1 + X[:, 2]) + rng.normal(size=n_rows) > 0
    return np.where(rng.random(X.shape) < 0.1, np.nan, X), y


def worst_violation(forest, X, column, trend):
    sweep = np.repeat(X[:, None], 80, axis=1)
    sweep[:, :, column] = np.linspace(-4, 4, 80)
    proba = forest.predict_proba(sweep.reshape(-1, X.shape[1]))[:, 1].reshape(len(X), -1)
    return max(0, (-trend * np.diff(proba)).max())


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"criterion": "entropy", "min_samples_leaf": 5},
        {"splitter": "random", "ccp_alpha": 1e-4},
        {"bootstrap": False, "class_weight": "balanced", "max_leaf_nodes": 200},
    ],
    ids=str,
)
def test_no_row_breaks_a_constraint(settings, tmp_path):
    forest = ForestClassifier(20, monotonic_cst=[1, -1, 0, 0], random_state=0, **settings).fit(*wavy(2000, 0))
    hedgerow.save(forest, tmp_path / "model")
    forest, (X, y) = hedgerow.load(tmp_path / "model"), wavy(500, 1)
    assert worst_violation(forest, X, 0, 1) == worst_violation(forest, X, 1, -1) == 0
    assert worst_violation(forest, X, 2, 1) > 0
    assert forest.score(X, y) > 0.65


def test_rare_sparse_columns_are_constrained_too():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 100)) * (rng.random((4000, 100)) < 0.05)
    y = X[:, :5].sum(axis=1) + 0.5 * rng.normal(size=4000) > 0
    forest = ForestClassifier(10, monotonic_cst={"x0": 1}, random_state=0).fit(scipy.sparse.csr_array(X), y)
    assert worst_violation(forest, X[:100], 0, 1) == 0 < worst_violation(forest, X[:100], 0, -1)


@pytest.mark.parametrize(
    ("constraints", "n_classes", "message"),
    [
        ({"incme": 1}, 2, "'incme'.*'income'"),
        ({"town": 1}, 2, "'town' holds categories"),
        ({"income": 2}, 2, "-1, 0 or 1"),
        ([1], 2, "each of the 2 columns"),
        ({"income": 1}, 3, "need two classes"),
    ],
)
def test_bad_constraints_are_named(constraints, n_classes, message):
    X = {"income": np.arange(12.0), "town": list("ab") * 6}
    with pytest.raises(HedgerowError, match=message):
        ForestClassifier(monotonic_cst=constraints).fit(X, np.arange(12) % n_classes)


@pytest.mark.parametrize("seed", range(5))
def test_one_tree_keeps_its_trends_on_every_cell_of_a_grid(seed):
    rng = np.random.default_rng(seed)
    steps = [np.nan, *range(7)]
    grid = np.stack(np.meshgrid(steps, steps, steps, range(5), indexing="ij"), axis=-1).reshape(-1, 4)
    rows = grid[rng.integers(len(grid), size=6000)]
    y = rng.random(len(rows)) < 0.5 + 0.04 * np.nan_to_num(rows[:, 0] - rows[:, 1])

    def table(cells):
        return {"up": cells[:, 0], "down": cells[:, 1], "free": cells[:, 2], "town": cells[:, 3].astype(str)}

    tree = ForestClassifier(1, monotonic_cst={"up": 1, "down": -1}, random_state=seed).fit(table(rows), y)
    proba = tree.predict_proba(table(grid))[:, 1].reshape(8, 8, 8, 5)
    assert np.diff(proba[1:], axis=0).min() == 0 == np.diff(proba[:, 1:], axis=1).max()
    assert len(np.unique(proba)) > 3


def test_leaves_that_no_row_can_pass_between_do_not_bound_each_other():
    risks = {(0, 0): 0.0, (0, 1): 0.6, (1, 0): 0.5, (1, 1): 1.0}
    X = np.repeat(list(risks), 100, axis=0)
    y = np.concatenate([np.arange(100) < 100 * risk for risk in risks.values()])
    tree = ForestClassifier(1, bootstrap=False, max_features=None, monotonic_cst=[1, 1]).fit(X, y)
    assert tree.predict_proba(list(risks))[:, 1] == pytest.approx(list(risks.values()), abs=1e-4)
