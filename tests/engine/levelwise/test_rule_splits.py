"""The golden values of the split measures, of boundary points and of pruning."""

from itertools import pairwise

import numpy as np
import pytest
from numba import njit

from hedgerow.engine.levelwise.batch import new_sums
from hedgerow.engine.levelwise.boundaries import keep_boundaries
from hedgerow.engine.levelwise.rule_splits import measure
from hedgerow.engine.levelwise.rule_tree import error_bound

measured = njit(lambda branches: measure(branches, branches.shape[1]))
kept = njit(lambda *arguments: keep_boundaries(*arguments))


@pytest.mark.parametrize(
    ("table", "gain", "split_info", "ratio", "similarity"),
    [
        pytest.param([[2, 3], [4, 0], [3, 2]], 0.246750, 1.577406, 0.156428, 0.502140, id="outlook"),
        pytest.param([[2, 2], [4, 2], [3, 1]], 0.029223, 1.556657, 0.018773, 0.447586, id="temperature"),
        pytest.param([[3, 4], [6, 1]], 0.151836, 1.0, 0.151836, 0.608311, id="humidity"),
        pytest.param([[6, 2], [3, 3]], 0.048127, 0.985228, 0.048849, 0.563346, id="wind"),
        pytest.param([[1, 0]] * 9 + [[0, 1]] * 5, 0.940286, 3.807355, 0.246966, 0.363422, id="row id"),
    ],
)
def test_the_weather_table(table, gain, split_info, ratio, similarity):
    found = measured(np.array(table))
    assert (*found, found[0] / found[1]) == pytest.approx((gain, split_info, similarity, ratio), abs=1e-6)


def test_a_constant_column_is_the_most_similar_but_gains_nothing():
    assert measured(np.array([[9, 5]])) == pytest.approx((0, 0, 0.735402), abs=1e-6)


def boundaries(table):
    """Of a (classes, codes) table, and the class weights left of each."""
    sums, (pure_in, cuts), width = new_sums(len(table)), np.empty((2, 256), np.int32), table.shape[1]
    padded = np.pad(table, [(0, 0), (0, 256 - width)])
    sums.left[:], sums.sizes[:], sums.weights[:] = (
        padded.cumsum(axis=1),
        padded.sum(axis=0),
        table.sum(axis=1),
    )
    n_cuts = kept(sums, len(table), width, pure_in, cuts)
    return cuts[:n_cuts], sums.left[:, :n_cuts]


def test_the_boundary_points_of_the_temperatures():
    values, codes = np.unique([64, 65, 68, 69, 70, 71, 72, 72, 75, 75, 80, 81, 83, 85], return_inverse=True)
    table = np.zeros((2, 13), int)
    np.add.at(table, ([1, 0, 1, 1, 1, 0, 0, 1, 1, 1, 0, 1, 1, 0], codes + 1), 1)
    cuts, left = boundaries(table)
    assert ((values[cuts - 1] + values[cuts]) / 2).tolist() == [64.5, 66.5, 70.5, 71.5, 73.5, 77.5, 80.5, 84]
    sides = np.stack([left, table.sum(axis=1, keepdims=True) - left])
    gini = (sides.sum(axis=1) - (sides**2).sum(axis=1) / sides.sum(axis=1)).sum(axis=0) / 14
    assert (gini[-1], gini[2]) == pytest.approx((0.395604, 0.431746), abs=1e-6)


@pytest.mark.parametrize("width", [2, 9, 17, 250, 256])
def test_boundary_points_by_their_definition(width):
    rng = np.random.default_rng(width)
    for _ in range(30):
        table = rng.integers(1, 4, (3, width)) * (rng.random((3, width)) < rng.random((3, 1)) * 0.6)
        codes = np.flatnonzero(table.any(axis=0))
        expected = [
            code
            for code, above in pairwise(codes)
            if code == 0 or np.count_nonzero(table[:, code] + table[:, above]) > 1
        ]
        cuts, left = boundaries(table)
        assert cuts.tolist() == expected
        np.testing.assert_array_equal(left, table.cumsum(axis=1)[:, cuts])


def test_the_bounds_on_a_leafs_errors():
    bounds = error_bound(np.array([0, 0, 0, 1]), np.array([1, 6, 9, 16]), 0.25)
    assert bounds == pytest.approx([0.7500, 0.2063, 0.1428, 0.1596], abs=5e-5)
