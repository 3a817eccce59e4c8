import numpy as np
import pytest

from hedgerow.methods.base import TrainingSet
from hedgerow.methods.wide.redundancy import SAMPLE_ROWS, ProductSums, RowSample, pdd


def correlations(X, y):
    data = TrainingSet.of(X, y, None, 1)
    features = np.argsort(data.binned.bins.columns)
    return RowSample(data, None).correlations(features, features)


def test_golden_pdd():
    assert pdd(0.3, 0.1, -0.8) == pytest.approx(0.6)
    assert pdd(0.0, 0.0, -0.8) == pytest.approx(0.4)


def test_sums_give_the_correlation_and_merge_exactly():
    codes = np.random.default_rng(0).integers(256, size=(6, SAMPLE_ROWS), dtype=np.uint8)
    codes[0, 1:], codes[5] = 0, 7  # the largest sums, and a constant
    whole = ProductSums.of(codes[:3], codes[3:])
    assert whole.correlations()[:, :2] == pytest.approx(np.corrcoef(codes[:5])[:3, 3:])
    assert not whole.correlations()[:, 2].any()
    first, second = (ProductSums.of(part[:3], part[3:]) for part in np.split(codes, [333], axis=1))
    assert np.array_equal(first.merge(second).correlations(), whole.correlations())


def test_copies_correlate_whatever_their_form_and_shared_outliers_do_not():
    rng = np.random.default_rng(0)
    size, other, colour = rng.normal(size=500), rng.normal(size=500), rng.integers(5, size=500)
    size[:5] = other[:5] = np.inf
    X = {
        "size": size,
        "bent": -np.exp(size),
        "other": other,
        "colour": np.array(list("abcde"))[colour],
        "renamed": np.array(list("qzamb"))[colour],
    }
    found = np.abs(correlations(X, (colour + rng.integers(2, size=500)) % 3))
    assert min(found[0, 1], found[3, 4]) > 0.99
    assert max(found[0, 2], found[0, 3]) < 0.15


def test_sparse_columns_correlate_as_dense_ones(sparse_table):
    X, y = sparse_table
    occurring = np.unique(X.indices)
    assert correlations(X, y) == pytest.approx(correlations(X.toarray()[:, occurring], y))
