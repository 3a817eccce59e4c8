"""Every split of a grown tree is checked against a search that tries all features, cuts and sides."""

import numpy as np
import pytest
import scipy.sparse

from hedgerow.engine.bagging import RowDrawer, make_bag
from hedgerow.engine.scores import ENTROPY, GINI
from hedgerow.engine.training import ROWS_STREAM, Growth, grow_forest, tree_key
from hedgerow.engine.tree import class_weights, fields_of
from hedgerow.methods.base import TrainingSet


def impurity(weights, criterion):
    """Times the weight, for class weights along the last axis."""
    total = weights.sum(axis=-1)
    shares = weights / np.maximum(total, 1)[..., None]
    if criterion == GINI:
        return total * (1 - (shares**2).sum(axis=-1))
    return -total * (shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)


def best_gain(codes, weights, criterion, min_side):
    """Over the rows of `codes`, a feature each, for (rows, classes) weights. None if nothing can split."""
    total, best = weights.sum(axis=0), None
    for column in codes[codes.min(axis=1) < codes.max(axis=1)]:
        cuts = np.unique(column)[:, None]
        left = np.concatenate([column <= cuts, (column <= cuts) & (column > 0)]) @ weights
        left = left[np.minimum(left.sum(axis=1), (total - left).sum(axis=1)) >= min_side]
        gains = impurity(total, criterion) - impurity(left, criterion) - impurity(total - left, criterion)
        if len(gains):
            best = max(gains.max(), best or 0)
    return best


def visit_nodes(X, y, sample_weight=None, bootstrap=True, every_feature=True, **settings):
    """For each node of one tree: the gain of its split (None in a leaf), and the best that there was."""
    data = TrainingSet.of(X, y, sample_weight, 1)
    table, n_classes = data.binned, len(data.classes)
    bag = make_bag(data.labels, n_classes, data.weights, len(y) if bootstrap else None)
    growth = Growth(len(table.varying) if every_feature else 2, lambda key: table.varying, **settings)
    (tree,) = grow_forest(table, bag, growth, range(1), 7, 1)

    entries = RowDrawer(bag).draw(tree_key(7, 0, ROWS_STREAM)).entries
    rows = entries & 0xFFFFFFFF
    weights = np.eye(n_classes)[data.labels[rows]] * (entries >> 32)[:, None]
    codes = table.bins.encode(data.values.block(slice(None), table.bins.columns))[:, rows].astype(int)
    categories = slice(table.bins.n_numeric, None)
    codes[categories] = tree.ranks[codes[categories] + table.bins.level_starts[:-1, None]]
    min_side = growth.limits(len(rows), int(weights.sum())).min_side

    fields, stored = fields_of(tree.nodes), class_weights(tree, n_classes)
    waiting = [(0, np.arange(len(rows)))]
    while waiting:
        index, own = waiting.pop()
        total = weights[own].sum(axis=0)
        assert stored[index].tolist() == total.tolist()
        assert total.sum() >= min_side
        is_pure = np.count_nonzero(total) == 1
        best = None if is_pure else best_gain(codes[:, own], weights[own], growth.criterion, min_side)
        if fields.is_leaf[index]:
            yield None, best
            continue
        code, low = codes[fields.feature[index], own], fields.low[index]
        goes_left = (code >= low) & (code <= low + fields.span[index])
        left = weights[own[goes_left]].sum(axis=0)
        parent, *children = impurity(np.array([total, left, total - left]), growth.criterion)
        yield parent - sum(children), best
        child = index + fields.link[index]
        waiting += [(child, own[goes_left]), (child + 1, own[~goes_left])]


def assert_best_everywhere(nodes):
    gains, bests = zip(*nodes, strict=True)
    assert len(gains) > 10
    assert [gain is None for gain in gains] == [best is None for best in bests]
    assert [gain or 0 for gain in gains] == pytest.approx([best or 0 for best in bests], rel=1e-3, abs=1e-3)


def mixed_table(n_rows, n_classes, seed):
    rng = np.random.default_rng(seed)
    smooth, steps = rng.normal(size=n_rows), rng.integers(6, size=n_rows)
    colour = rng.integers(5, size=n_rows)
    y = (smooth + steps / 2 + colour % 2 + rng.normal(size=n_rows)).argsort().argsort() * n_classes // n_rows
    return {
        "smooth": smooth,
        "steps": steps,
        "gappy": np.where(rng.random(n_rows) < 0.2 + 0.3 * (y == 0), np.nan, rng.normal(size=n_rows) + y),
        "colour": np.array(["red", "green", "blue", "grey", None])[colour],
        "constant": np.ones(n_rows),
        "flag": rng.random(n_rows) < 0.1,
    }, y


def sparse_table(n_rows, n_columns, seed):
    """A few frequent columns and many rare ones, with negative values and gaps."""
    rng = np.random.default_rng(seed)
    shares = np.where(np.arange(n_columns) < 2, 0.5, 0.06 * rng.random(n_columns) ** 8)
    values = rng.choice([-2, -1, 1, 2, 3, np.nan], (n_rows, n_columns))
    X = np.where(rng.random((n_rows, n_columns)) < shares, values, 0)
    score = np.nan_to_num(X) @ rng.normal(size=n_columns)
    return scipy.sparse.csr_array(X), np.digitize(score, np.quantile(score, [0.4, 0.7]))


@pytest.mark.parametrize("criterion", [GINI, ENTROPY])
@pytest.mark.parametrize("n_classes", [2, 3, 11])
def test_each_split_is_the_best(criterion, n_classes):
    assert_best_everywhere(visit_nodes(*mixed_table(700, n_classes, n_classes), criterion=criterion))


@pytest.mark.parametrize("bootstrap", [True, False])
def test_each_split_is_the_best_under_weights_and_a_least_leaf(bootstrap):
    X, y = mixed_table(600, 3, seed=1)
    weights = np.random.default_rng(0).integers(1, 20, size=len(y))
    assert_best_everywhere(visit_nodes(X, y, weights, bootstrap, min_rows_leaf=7))


@pytest.mark.parametrize("min_rows_leaf", [1, 4])
def test_each_split_of_a_sparse_table_is_the_best(min_rows_leaf):
    X, y = sparse_table(500, 1600, seed=2)
    assert TrainingSet.of(X, y, None, 1).binned.sparse.n_features > 300
    assert_best_everywhere(visit_nodes(X, y, min_rows_leaf=min_rows_leaf))


@pytest.mark.parametrize("table", [mixed_table(800, 2, seed=3), sparse_table(2500, 200, seed=4)])
def test_with_few_features_drawn_only_nodes_that_nothing_can_split_are_leaves(table):
    nodes = list(visit_nodes(*table, every_feature=False, min_rows_leaf=3))
    assert all((gain is None) == (best is None) for gain, best in nodes)
    assert any(gain < 0.9 * best for gain, best in nodes if gain is not None)


def test_a_tree_as_deep_as_it_has_rows_needs_no_recursion():
    x = np.arange(200.0)
    assert_best_everywhere(visit_nodes(x[:, None], x.astype(int) % 2, bootstrap=False))


def test_growing_from_blocks_gives_the_same_trees(monkeypatch):
    data = TrainingSet.of(*mixed_table(20_000, 3, seed=5), None, 1)
    bag, growth = make_bag(data.labels, 3, None, 20_000), Growth(2, lambda key: data.binned.varying)
    plain = grow_forest(data.binned, bag, growth, range(3), 0, 1)
    monkeypatch.setattr("hedgerow.engine.blocks._CACHED_ROWS", 100)
    assert np.array_equal(grow_forest(data.binned, bag, growth, range(3), 0, 1).nodes, plain.nodes)
