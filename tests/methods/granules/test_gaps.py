from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.methods.granules.gaps import Gaps, choose_granules, columns_with_gaps
from hedgerow.methods.granules.plan import spare_sets
from hedgerow.methods.granules.statistics import RowCounts
from hedgerow.table.inputs import MatrixTable
from hedgerow.table.values import MatrixValues


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n_columns=st.sampled_from([1, 3, 64, 65, 200]),
    share=st.sampled_from([0, 0.01, 0.5]),
    n_lost=st.integers(0, 1),
    min_rows=st.sampled_from([1, 5]),
)
def test_granules_equal_those_found_with_sets(seed, n_columns, share, n_lost, min_rows):
    rng = np.random.default_rng(seed)
    is_gap, lost = rng.random((60, n_columns)) < share, rng.integers(n_columns, size=n_lost)
    values = MatrixValues(MatrixTable(np.where(is_gap, np.nan, 1)))
    columns = columns_with_gaps(values, np.arange(n_columns))
    parts = [RowCounts.of(Gaps.of(values.take(rows), columns).bits) for rows in (slice(20), slice(20, None))]

    def granules(parts, most):
        chosen = choose_granules(RowCounts.merge(parts), columns, lost, n_columns, most, min_rows)
        return [(frozenset(missing), *counts) for missing, *counts in chosen]

    own = Counter(frozenset([*np.flatnonzero(row), *lost]) for row in is_gap)
    expected = {
        (gaps, count, sum(own[other] for other in own if other <= gaps)) for gaps, count in own.items()
    }
    found = granules(parts, 100)
    assert set(found) == {
        granule for granule in expected if len(granule[0]) < n_columns and granule[2] >= min_rows
    }
    assert found == sorted(found, key=lambda granule: -granule[1])
    assert granules(parts[::-1], 3) == found[:3]


def test_spare_sets_are_all_subsets_of_a_few_columns_and_few_of_many():
    assert [columns.tolist() for columns in spare_sets([5, 2, 7])] == [
        [5],
        [2],
        [7],
        [2, 5],
        [5, 7],
        [2, 7],
        [2, 5, 7],
    ]
    assert [len(columns) for columns in spare_sets(list(range(40)))] == [1] * 40 + [2] * 8 + [40]
    assert spare_sets([]) == []
