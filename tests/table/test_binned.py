import numpy as np
import pytest
import scipy.sparse

from hedgerow.methods.base import TrainingSet
from hedgerow.table.edges import MAX_EDGES


def binned(X, weights=None):
    return TrainingSet.of(X, np.arange(X.shape[0]) % 2, weights, 2).binned


def awkward_columns(seed):
    rng = np.random.default_rng(seed)
    n = 3000
    special = [np.nan, np.inf, -np.inf, 1e30, -1e30, 0.0, -0.0, 1e-40]
    return np.column_stack(
        [
            rng.normal(size=n),
            rng.lognormal(sigma=4, size=n),
            np.where(rng.random(n) < 0.3, rng.choice(special, n), rng.normal(size=n)),
            *(rng.integers(k, size=n) for k in (1, 2, 15, 16, 17, 255, 256)),
            np.full(n, np.nan),
        ]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_code_counts_the_edges_below_the_value(dtype):
    X = awkward_columns(0).astype(dtype)
    table = binned(X)
    for feature, column in enumerate(X.T):
        edges = table.bins.edges_of(feature)
        assert len(edges) <= MAX_EDGES and np.all(edges[1:] > edges[:-1])
        expected = np.where(np.isnan(column), 0, np.searchsorted(edges, column.astype(float)) + 1)
        assert np.array_equal(table.by_feature[feature], expected)
        n_values = len(np.unique(column[~np.isnan(column)]))
        if n_values <= 255:
            assert len(set(expected) - {0}) == n_values


def test_row_order_is_irrelevant_and_weights_equal_repeats():
    rng = np.random.default_rng(0)
    X, weights = awkward_columns(1), rng.integers(4, size=3000)
    repeated = rng.permutation(np.repeat(X, weights, axis=0))
    assert np.array_equal(binned(X, weights).bins.edges, binned(repeated).bins.edges)


def test_a_value_that_fills_most_rows_has_one_bin_and_leaves_the_rest_to_others():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(50_000) < 0.9, 0, rng.normal(size=50_000))
    codes = binned(x[:, None]).by_feature[0]
    assert not set(codes[x == 0]) & set(codes[x != 0])
    assert len(set(codes)) > 200


def sparse_table():
    rng = np.random.default_rng(0)
    shares = rng.permutation(np.concatenate([np.geomspace(0.5, 1e-4, 60), np.zeros(5)]))
    values = np.where(rng.random((20_000, 65)) < 0.02, np.nan, rng.normal(size=(20_000, 65)))
    return np.where(rng.random(values.shape) < shares, values, 0)


@pytest.mark.parametrize("layout", [scipy.sparse.csr_array, scipy.sparse.csc_matrix])
def test_sparse_codes_are_those_of_the_dense_cells_and_zero_has_its_own(layout, spread_out):
    X = sparse_table()
    table = binned(layout(X))
    assert 0 < len(table.by_feature) < table.sparse.n_features
    assert sorted(table.bins.columns) == np.flatnonzero((X != 0).any(axis=0)).tolist()
    cells, codes = X[:, table.bins.columns].T, spread_out(table).by_feature
    assert np.array_equal(codes, table.bins.encode(cells.T))
    assert np.array_equal(table.has_missing, np.isnan(cells).any(axis=1))
    assert all(not set(own[x == 0]) & set(own[x != 0]) for x, own in zip(cells, codes, strict=True))


def test_selected_features_keep_their_columns_and_codes(spread_out):
    X = sparse_table()
    table = binned(scipy.sparse.csr_array(X))
    features = np.arange(0, table.bins.n_features, 3)
    part = table.select(features)
    assert np.array_equal(spread_out(part).by_feature, spread_out(table).by_feature[features])
    assert np.array_equal(spread_out(part).by_feature, part.bins.encode(X[:, part.bins.columns]))
