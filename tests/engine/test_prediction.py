"""Every way of walking is checked against one row going down one tree at a time."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse

from hedgerow.engine.bagging import RowDrawer, make_bag
from hedgerow.engine.prediction import out_of_bag_proba, predict_proba
from hedgerow.engine.storage import forest_from_state, forest_to_state
from hedgerow.engine.sweep import MAX_GROUPS, vote_by_sweeps
from hedgerow.engine.training import ROWS_STREAM, Growth, grow_forest, tree_key
from hedgerow.engine.tree import class_weights, fields_of
from hedgerow.engine.walk import NO_BAG
from hedgerow.methods.base import TrainingSet


def slow_shares(forest, values):
    """(trees, rows, classes)."""
    bins = forest.bins
    cells = values.block(slice(None), bins.columns).astype(float).T
    codes = [
        np.searchsorted(bins.edges_of(feature), column) + 1 if feature < bins.n_numeric else column
        for feature, column in enumerate(cells)
    ]
    codes = np.where(np.isnan(cells), 0, codes).astype(int)
    shares = np.empty((forest.n_trees, values.n_rows, forest.n_classes))
    for number, tree in enumerate(forest):
        fields, weights = fields_of(tree.nodes), class_weights(tree, forest.n_classes)
        for row in range(values.n_rows):
            index = 0
            while not fields.is_leaf[index]:
                feature, low = fields.feature[index], fields.low[index]
                code = codes[feature, row]
                if feature >= bins.n_numeric:
                    code = tree.ranks[bins.level_starts[feature - bins.n_numeric] + code]
                index += fields.link[index] + (not low <= code <= low + fields.span[index])
            shares[number, row] = weights[index] / weights[index].sum()
    return shares


def matrix(seed):
    rng = np.random.default_rng(seed)
    return rng.choice([np.nan, np.inf, -np.inf, *rng.normal(size=30).round(1)], (1100, 5))


def frame(seed):
    X = matrix(seed)
    rng = np.random.default_rng(seed)
    few, many = rng.choice(["a", "b", f"new {seed}", None], len(X)), rng.integers(100, size=len(X))
    return pa.table({"x": X[:, 0], "few": few, "many": many.astype(str), "z": X[:, 1]})


def sparse(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([-1.5, 0.5, 2, np.nan], (1100, 400))
    return scipy.sparse.csr_array(
        np.where(rng.random(values.shape) < np.geomspace(0.3, 0.001, 400), values, 0)
    )


TABLES = {
    "float64": matrix,
    "float32": lambda seed: matrix(seed).astype(np.float32),
    "fortran": lambda seed: np.asfortranarray(matrix(seed)),
    "frame": frame,
    "csr": sparse,
    "csc": lambda seed: sparse(seed).tocsc(),
}


def grown(X, n_trees=10):
    data = TrainingSet.of(X, np.random.default_rng(0).integers(3, size=X.shape[0]), None, 1)
    bag = make_bag(data.labels, 3, None, len(data.labels))
    growth = Growth(2, lambda key: data.binned.varying, min_rows_leaf=2)
    return data, bag, grow_forest(data.binned, bag, growth, range(n_trees), 0, 2)


@pytest.mark.parametrize("kind", TABLES)
def test_batches_of_any_size_give_the_slow_answer_also_when_trimmed_and_stored(kind):
    data, _, forest = grown(TABLES[kind](0))
    values = data.schema.values(TABLES[kind](1))
    expected = slow_shares(forest, values).mean(axis=0)
    assert predict_proba(forest, values, 2) == pytest.approx(expected, abs=1e-8)
    forest = forest_from_state(forest_to_state(forest.trimmed()), data.schema.n_levels, 3)
    for rows in (slice(0, 1), slice(3, 200), slice(None)):
        assert predict_proba(forest, values.take(rows), 2) == pytest.approx(expected[rows], abs=1e-8)


def test_values_at_and_beside_edges_go_the_same_way_binned_or_not():
    data, _, forest = grown(matrix(0))
    edges = forest.bins.edges_of(0)
    near = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    values = data.schema.values(np.random.default_rng(0).choice(near, (400, 5)))
    expected = slow_shares(forest, values).mean(axis=0)
    assert predict_proba(forest, values, 1) == pytest.approx(expected, abs=1e-8)
    assert predict_proba(forest, values.take(slice(100)), 1) == pytest.approx(expected[:100], abs=1e-8)


def test_sparse_and_dense_rows_get_the_same_answer():
    data, _, forest = grown(sparse(0))
    answers = [predict_proba(forest, data.schema.values(X), 2) for X in (sparse(1), sparse(1).toarray())]
    assert np.array_equal(*answers)


@pytest.mark.parametrize("kind", ["float64", "frame", "csr"])
def test_out_of_bag_answers_come_from_the_trees_that_did_not_draw_the_row(kind):
    data, bag, forest = grown(TABLES[kind](0))
    shares = slow_shares(forest, data.values)
    for tree in range(forest.n_trees):
        shares[tree, RowDrawer(bag).draw(tree_key(0, tree, ROWS_STREAM)).entries & 0xFFFFFFFF] = 0
    with np.errstate(invalid="ignore"):
        expected = shares.sum(axis=0) / shares.sum(axis=(0, 2))[:, None]
    assert np.isnan(expected).any()
    found = out_of_bag_proba(forest, data.values, bag, 0, 2)
    assert found == pytest.approx(expected, abs=1e-8, nan_ok=True)


def test_more_trees_than_walk_at_once():
    data, _, forest = grown(matrix(0)[:30], n_trees=1100)
    values = data.values.take(slice(2))
    assert predict_proba(forest, values, 1) == pytest.approx(slow_shares(forest, values).mean(axis=0))


@pytest.mark.parametrize("n_rows", [256, 1023, 1025, 2200])
def test_sweeps_that_run_out_of_groups_or_end_within_a_lane_give_the_slow_answer(n_rows):
    """Trees that peel off one level at a time have far more busy nodes than there are groups."""
    rng = np.random.default_rng(0)
    X = np.eye(400)[rng.integers(400, size=2200)] + (rng.random((2200, 400)) < 0.002)
    data, _, forest = grown(X, n_trees=1)
    values = data.values.take(slice(n_rows))
    votes = np.zeros((n_rows, 3))
    vote_by_sweeps(forest, values, slice(0, n_rows), NO_BAG, votes)
    assert np.count_nonzero(class_weights(next(iter(forest)), 3).sum(axis=1) > 100) > MAX_GROUPS
    assert votes / 2**32 == pytest.approx(slow_shares(forest, values)[0], abs=1e-8)
