import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import HedgerowError, tolerance_entropy
from hedgerow.methods.granules import pairs
from hedgerow.methods.granules.entropy import Tolerance
from hedgerow.methods.granules.statistics import Moments, RowCounts
from hedgerow.table.inputs import MatrixTable
from hedgerow.table.values import MatrixValues


def naive_entropy(frame, y, radius, weights=None):
    """Equations 3, 5 and 7, on the whole matrix of pairs."""
    weights = np.ones(len(y)) if weights is None else weights
    tolerant = np.ones((len(y), len(y)), bool)
    for _, column in frame.items():
        gap, cells = column.isna().to_numpy(), column.to_numpy()
        close = cells[:, None] == cells
        if column.dtype.kind == "f" and (finite := np.isfinite(cells)).any():
            deviation = np.sqrt(np.cov(cells[finite], aweights=weights[finite], ddof=0))
            with np.errstate(invalid="ignore"):
                close |= np.abs(cells[:, None] - cells) <= (radius + 1e-12) * deviation
        tolerant &= close | gap | gap[:, None]
    joint = 1 - weights @ (tolerant & (y[:, None] == y)) @ weights / weights.sum() ** 2
    return joint - (1 - weights @ tolerant @ weights / weights.sum() ** 2)


def mixed_table(seed, n_rows, kinds, gaps):
    rng = np.random.default_rng(seed)
    makers = {
        "level": lambda: rng.choice(np.array(["a", "b", "c"], object), n_rows),
        "smooth": lambda: rng.standard_normal(n_rows),
        "tied": lambda: rng.choice([-np.inf, -0.0, 0.0, 1.0, 1.5, 9.0, np.inf], n_rows),
    }
    frame = pd.DataFrame({f"c{i}": makers[kind]() for i, kind in enumerate(kinds)})
    return frame.mask(rng.random(frame.shape) < gaps), rng.integers(3, size=n_rows)


def values_of(matrix):
    return MatrixValues(MatrixTable(matrix))


@pytest.mark.parametrize("cost_of_sorting", [0, 10**9], ids=["sweeps", "all pairs"])
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([1, 2, 7, 60, 600]),
    kinds=st.lists(st.sampled_from(["level", "smooth", "tied"]), min_size=1, max_size=4),
    gaps=st.sampled_from([0, 0.05, 0.4, 1]),
    radius=st.sampled_from([0, 0.2, 1.5]),
    weighted=st.booleans(),
)
def test_counting_equals_the_definition(cost_of_sorting, seed, n_rows, kinds, gaps, radius, weighted):
    frame, y = mixed_table(seed, n_rows, kinds, gaps)
    weights = np.random.default_rng(seed).integers(1, 4, n_rows).astype(float) if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pairs, "STEPS_TO_SORT_A_ROW", cost_of_sorting)
        patch.setattr(pairs, "_STEPS_TO_BEGIN_A_SWEEP", cost_of_sorting)
        patch.setattr(pairs, "_STEPS_PER_CALL", 10_000)
        found = tolerance_entropy(frame, y, frame.columns, radius, sample_weight=weights, max_error=0)
    assert found == pytest.approx(naive_entropy(frame, y, radius, weights), abs=1e-12)


@pytest.mark.parametrize(
    ("columns", "all_rows", "complete_rows"),
    [([], 22, 6), (["a4"], 14, 2), (["a2", "a3"], 16, 2), (["a3", "a4"], 14, 2)],
)
def test_the_papers_small_table(papers_table, columns, all_rows, complete_rows):
    X, y = papers_table
    assert tolerance_entropy(X, y, columns, 0.15, scale=False) == all_rows / 36
    complete = X.notna().all(axis=1)
    assert tolerance_entropy(X[complete], y[complete], columns, 0.15, scale=False) == complete_rows / 9


GOLDEN = {
    ("mushroom.csv", "class"): {(10,): (0.386841, 0.239037)},
    ("adult-train.csv.gz", "income"): {
        (1,): (0.204487, 0.193176),
        (6,): (0.065487, 0.036692),
        (13,): (0.310840, 0.315492),
        (1, 6, 13): (0.042402, 0.016100),
    },
    ("credit-approval.csv", "A16"): {
        (0,): (0.289154, 0.282869),
        (5, 6): (0.037303, 0.025670),
        (0, 5, 6): (0.023802, 0.015769),
        (1,): (0.081411, 0.067344),
        (13,): (0.083495, 0.068263),
        (1, 13): (0.015287, 0.010042),
        (3, 4, 5, 6, 13): (0.011976, 0.002448),
    },
    ("loan-prediction.csv", "Loan_Status"): {
        (0,): (0.303616, 0.294931),
        (2,): (0.182750, 0.167665),
        (4,): (0.335887, 0.322170),
        (9,): (0.261801, 0.243628),
        (4, 9): (0.206114, 0.186337),
        (7,): (0.108717, 0.076988),
        (8,): (0.315558, 0.304609),
    },
}


@pytest.mark.parametrize(("file", "target"), GOLDEN)
def test_golden_values(shared_data, file, target):
    X = pd.read_csv(shared_data / "papers" / file).drop(columns="Loan_ID", errors="ignore")
    y, complete = X.pop(target), X.notna().all(axis=1)
    numbers = X.select_dtypes("number")
    z_scores = X.assign(**(numbers / numbers.std(ddof=0)))[complete]  # scaled as all the rows are
    for columns, (all_rows, complete_rows) in GOLDEN[file, target].items():
        assert tolerance_entropy(X, y, columns) == pytest.approx(all_rows, abs=1e-6)
        found = tolerance_entropy(z_scores, y[complete], columns, scale=False)
        assert found == pytest.approx(complete_rows, abs=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_an_estimate_is_seeded_and_within_its_bound(weighted):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((4000, 3)) < 0.3, np.nan, rng.standard_normal((4000, 3)))
    y = (np.nan_to_num(X[:, 0]) > 0).astype(np.int32)
    tolerance = Tolerance(values_of(X), y, 1.0 + 9 * y if weighted else None, np.full(3, 0.8))
    exact = tolerance.entropy(np.arange(3), 0, seed=0)
    estimates = [tolerance.entropy(np.arange(3), 0.02, seed) for seed in (0, 0, 1, 2, 3)]
    assert exact.error == 0
    assert estimates[0] == estimates[1] != estimates[2]
    assert all(abs(value - exact.value) < error / 2 == 0.01 for value, error in estimates)


def test_a_large_table_is_counted_exactly_where_that_is_not_quadratic():
    n_rows = 200_000
    X = {"place": np.arange(n_rows) * 1.0, "side": np.arange(n_rows) < n_rows // 2}
    found = tolerance_entropy(X, np.arange(n_rows) % 2, ["place", "side"], radius=1, scale=False)
    assert found == 2 * (n_rows - 2) / n_rows**2  # neighbours, but for the two on different sides


def test_rare_levels_dates_and_huge_numbers_keep_their_meaning():
    y = np.arange(40) % 2
    X = {
        "name": [f"n{row}" for row in range(40)],
        "huge": y * 1e300,
        "day": [datetime.date(2020, 1, 1 + 20 * label) for label in y],
        "empty": [None] * 40,
    }
    assert [tolerance_entropy(X, y, name) for name in X] == [0, 0, 0, 0.5]
    assert tolerance_entropy(pd.DataFrame(X).astype({"name": "category"}), y, "name") == 0


def test_statistics_of_parts_merge_into_those_of_the_whole():
    rng = np.random.default_rng(0)
    X, weights, columns = rng.integers(3, size=(90, 3)) + np.array([0, 1e9, 0]), rng.random(90), np.arange(3)
    X[:30, 0] = np.nan
    parts = [slice(0, 30), slice(30, 31), slice(31, 90)]
    moments = Moments.merge([Moments.of(values_of(X[rows]), columns, weights[rows]) for rows in parts])
    known = np.ma.masked_invalid(X)
    means = np.ma.average(known, axis=0, weights=weights)
    np.testing.assert_allclose(moments.means, means)
    variances = np.ma.average((known - means) ** 2, axis=0, weights=weights)
    np.testing.assert_allclose(moments.deviations**2, variances, rtol=1e-5)

    merged, whole = RowCounts.merge([RowCounts.of(X[rows]) for rows in parts]), RowCounts.of(X)
    np.testing.assert_array_equal(merged.rows, whole.rows)
    np.testing.assert_array_equal(merged.counts, whole.counts)
    assert len(whole.counts) < whole.counts.sum() == 90


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"columns": ["a44"]}, "Did you mean 'a4'"),
        ({"columns": [4]}, "position from 0 to 3"),
        ({"columns": [True, False]}, "holds True"),
        ({"columns": None}, "holds None"),
        ({"radius": -1}, "radius is -1"),
        ({"radius": np.nan}, "radius is nan"),
        ({"max_error": 2}, "max_error is 2"),
        ({"y": [0, 1]}, "one label for each row"),
    ],
)
def test_bad_input_is_named(papers_table, arguments, message):
    X, y = papers_table
    with pytest.raises(HedgerowError, match=message):
        tolerance_entropy(**{"X": X, "y": y, "columns": ["a1"], **arguments})
