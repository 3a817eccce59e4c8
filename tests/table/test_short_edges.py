import datetime

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from hedgerow.methods.base import TrainingSet
from hedgerow.table.short_edges import with_short_edges


def shortened(X):
    data = TrainingSet.of(X, np.zeros(X.shape[0]), None, 1)
    return data, with_short_edges(data.binned, data.schema, data.values, 1)


def edges_of(values):
    data, table = shortened(pa.table({"x": values}))
    return [data.schema.user_value(0, edge) for edge in table.bins.edges]


@pytest.mark.parametrize(
    ("values", "edges"),
    [
        ([1.23456789, 7.891011], [5]),
        ([0.0991, 0.18], [0.1]),
        ([0.1, 0.2], [0.15]),
        ([-0.31, 0.72], [0]),
        ([0, 1, 1000], [0, 500]),
        ([70.0, 71.0, 83.0, 85.0], [70, 77, 84]),
        ([1.234e-30, 3.9e-30], [3e-30]),
        ([1.234e250, 5.9e250], [4e250]),
        ([1.0, np.inf], [9e307]),
        ([2**60, 2**60 + 1], [2**60]),
        ([datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)], [datetime.date(2020, 1, 1)]),
        (
            [datetime.datetime(2020, 1, 1, hour, 17, 3, 12345) for hour in (9, 10)]
            + [datetime.datetime(2020, 1, 2, 7)],
            [datetime.datetime(2020, 1, 1, 10), datetime.datetime(2020, 1, 2)],
        ),
    ],
)
def test_edges_are_as_short_as_the_values_allow(values, edges):
    assert edges_of(values) == edges


def test_quantile_edges_of_many_values_have_few_digits():
    edges = edges_of(np.random.default_rng(0).normal(size=50_000))
    assert np.all(np.diff(edges) > 0)
    assert np.mean([edge == round(edge, 3) for edge in edges]) > 0.9


def test_values_of_a_float32_column_fall_alike_in_either_precision():
    values = np.round(np.random.default_rng(0).normal(size=50_000), 3).astype(np.float32)
    edges = np.array(edges_of(values))
    np.testing.assert_array_equal(
        np.unique(values)[:, None] <= edges, np.unique(values)[:, None] <= edges.astype(np.float32)
    )


@pytest.mark.parametrize("seed", range(20))
def test_few_values_keep_a_bin_each_however_close_or_extreme(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=60) * 10.0 ** rng.integers(-320, 308, 60) if seed % 2 else rng.normal(size=60)
    values = np.concatenate(
        [values, np.nextafter(values, np.inf), values * (1 + 1e-13), [0, np.inf, -np.inf, np.nan]]
    )
    data, table = shortened(values[:, None])
    np.testing.assert_array_equal(table.by_feature, data.binned.by_feature)
    np.testing.assert_array_equal(table.bins.encode(values[:, None]), table.by_feature)


def test_codes_match_the_edges_of_dense_and_sparse_columns(spread_out):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 60)) * (rng.random((6000, 60)) < np.linspace(0.001, 0.1, 60))
    _, table = shortened(sparse.csr_array(X))
    assert 0 < table.sparse.n_features < 60
    np.testing.assert_array_equal(table.bins.encode(X[:, table.bins.columns]), spread_out(table).by_feature)
    assert np.median([len(repr(edge)) for edge in table.bins.edges.tolist()]) <= 6
