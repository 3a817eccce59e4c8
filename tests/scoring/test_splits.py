import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hedgerow import HedgerowError
from hedgerow.scoring.splits import forward_folds, group_numbers


@pytest.mark.parametrize("n_moments", [2, 3, 12, 500])
def test_scored_rows_are_later_than_all_rows_fitted_on(n_moments):
    times = np.random.default_rng(0).integers(n_moments, size=1_000).astype(float)
    times[:50] = np.nan
    folds = forward_folds(times)
    assert 1 <= len(folds) <= 3
    assert all(times[train].max() < times[test].min() for train, test in folds)
    scored = np.sort(np.concatenate([test for _, test in folds]))
    assert scored.tolist() == np.flatnonzero(times >= times[scored].min()).tolist()


def test_one_moment_has_no_later_rows():
    assert forward_folds(np.array([3.0, 3.0, np.nan])) == []


def test_with_groups_only_new_ones_are_scored():
    rng = np.random.default_rng(0)
    times, groups = rng.random(1_000), rng.integers(600, size=1_000)
    folds = forward_folds(times, groups)
    assert [set(groups[train]) & set(groups[test]) for train, test in folds] == [set()] * 3


@pytest.mark.parametrize("kind", [list, pd.Series, pa.array, pd.Categorical])
@pytest.mark.parametrize("groups", [["b", None, "a", "b", None], [7, None, 3, 7, None]])
def test_rows_without_a_group_are_each_alone(kind, groups):
    numbers = group_numbers(kind(groups), 5)
    assert (numbers[0] == numbers[3], len(set(numbers))) == (True, 4)


def test_groups_of_another_length_are_refused():
    with pytest.raises(HedgerowError, match="each of the 3 rows"):
        group_numbers([1, 2], 3)
