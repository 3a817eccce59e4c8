import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from hedgerow import ForestClassifier, GainRatioSelector, HedgerowError
from hedgerow.methods.wide import redundancy, selection


@parametrize_with_checks(
    [GainRatioSelector(n_jobs=1), GainRatioSelector.as_published(n_jobs=1)],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{form}_data": "a heavy row is one observation, not several"
        for form in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_scikit_learns_checks_of_output(check):
    getattr(estimator_checks, check)("GainRatioSelector", GainRatioSelector())


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    size = rng.normal(size=600) + 2 * y
    columns = {
        "name": [f"person {i}" for i in range(600)],
        "noise": rng.normal(size=600),
        "size": size,
        "inches": size / 2.54,
        "colour": np.where(rng.random(600) < 0.2 + 0.6 * y, "red", "blue"),
        "gappy": np.where(rng.random(600) < 0.4 * y, np.nan, 1.0),
        "same": 1,
    }
    return pd.DataFrame(columns, index=np.arange(600)[::-1]), y


def test_each_column_gets_scores_and_a_reason(frame):
    selector = GainRatioSelector().fit(*frame)
    verdicts = ["identifier", "irrelevant", "kept", "redundant", "kept", "kept", "constant"]
    assert selector.verdicts_.tolist() == verdicts
    assert selector.get_feature_names_out().tolist() == ["size", "colour", "gappy"]
    ranking = selector.ranking().to_pandas().set_index("column")
    assert ranking["ncd"].is_monotonic_decreasing
    assert np.array_equal(ranking.sort_values("position")["ncd"], selector.scores_)
    assert ranking.loc["inches", "most_like"] == "size"
    assert ranking.loc["inches", ["correlation", "pdd"]].tolist() == pytest.approx([1, 0.5], abs=0.01)
    assert selector.ranking(2).num_rows == 2


def test_the_limits_can_be_set(frame):
    assert GainRatioSelector(max_correlation=1).fit(*frame).get_support().sum() == 4
    assert GainRatioSelector(significance=1).fit(*frame).verdicts_[1] == "kept"
    ranking = GainRatioSelector(max_features=1).fit(*frame).ranking()
    assert [v for v in ranking["verdict"].to_pylist() if v in ("kept", "surplus")] == [
        "kept",
        *["surplus"] * 2,
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_weak_binary_column_beats_noise_of_many_values(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=5000)
    X = {
        "uniform": rng.random(5000),
        "levels": rng.integers(500, size=5000).astype(str),
        "binary": np.where(rng.random(5000) < 0.6, y, 1 - y),
    }
    selector = GainRatioSelector().fit(X, y)
    assert selector.ranking()["column"][0].as_py() == "binary"
    assert selector.get_feature_names_out().tolist() == ["binary"]


def test_the_published_filter_follows_the_papers_steps():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    X = (
        rng.normal(size=(200, 100))
        + rng.random(100) * y[:, None]
        + rng.normal(size=(200, 1)) * rng.random(100)
    )
    selector = GainRatioSelector.as_published().fit(X, y)
    ncd, ranks = selector.scores_, X.argsort(axis=0).argsort(axis=0)
    dominant, candidates, _ = np.split(np.argsort(-ncd), [80, 90])
    sizes = np.abs(np.corrcoef(ranks.T))
    pdds = [max(ncd[i] / (ncd[i] + ncd[j]) * sizes[i, j] for i in dominant) for j in candidates]
    assert selector.ranking()["pdd"][80:90].to_pylist() == pytest.approx(pdds)
    assert set(selector.get_support(indices=True)) == {*dominant, *candidates[np.argsort(pdds)[:5]]}


def test_a_chain_of_neighbours_is_thinned_not_reduced_to_one(monkeypatch):
    monkeypatch.setattr(selection, "_BLOCK", 7)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=250)
    X = 3 * y[:, None] + np.cumsum(0.2 * rng.normal(size=(250, 40)), axis=1)
    kept = GainRatioSelector().fit(X, y).get_support()
    sizes = np.abs(np.corrcoef(X.argsort(axis=0).argsort(axis=0).T)) - np.eye(40)
    assert 3 < kept.sum() < 30
    assert sizes[kept][:, kept].max() <= 0.98 < sizes[~kept][:, kept].max(axis=1).min()


def test_rare_columns_that_agree_only_on_the_sample_are_both_kept():
    y = np.arange(20_000) % 2
    sampled = np.isin(
        np.arange(len(y)), np.random.default_rng(0).choice(len(y), redundancy.SAMPLE_ROWS, False)
    )
    X = np.zeros((len(y), 2))
    X[np.flatnonzero(sampled & (y == 1))[:2]] = 1
    unsampled = np.flatnonzero(~sampled & (y == 1))
    X[unsampled[:40], 0] = X[unsampled[40:80], 1] = 1
    assert GainRatioSelector().fit(X, y).get_support().all()


@pytest.mark.parametrize("make", [GainRatioSelector, GainRatioSelector.as_published])
def test_correlations_come_in_bounded_blocks(make, monkeypatch):
    shapes, whole = [], redundancy.ProductSums.of

    def watched(codes, others):
        shapes.append((*codes.shape, len(others)))
        return whole(codes, others)

    monkeypatch.setattr(redundancy.ProductSums, "of", watched)
    monkeypatch.setattr(selection, "_BLOCK", 8)
    monkeypatch.setattr(selection, "MAX_REFERENCES", 16)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1100)
    make().fit(rng.normal(size=(1100, 200)) + y[:, None], y)
    assert np.all(np.max(shapes, axis=0) <= (8, redundancy.SAMPLE_ROWS, 24))


def test_sparse_input_stays_sparse_and_millions_of_empty_columns_are_not_stored(sparse_table):
    X, y = sparse_table
    wide = scipy.sparse.csr_array((X.data, X.indices, X.indptr), shape=(len(y), 2_000_000))
    selector = GainRatioSelector().fit(wide, y)
    kept = selector.get_support(indices=True)
    assert np.array_equal(kept, GainRatioSelector().fit(X.toarray(), y).get_support(indices=True))
    assert set(kept) >= {5, 6, 7, 8, 9}
    assert selector.verdicts_[[300, 399]].tolist() == ["redundant", "constant"]
    assert np.array_equal(selector.transform(wide).toarray(), X[:, kept].toarray(), equal_nan=True)
    assert len(selector.to_state()["fitted"]["ncd"]) <= 350


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table])
def test_frames_keep_their_kind_and_are_matched_by_name(frame, convert):
    X, y = frame[0].reset_index(drop=True), frame[1]
    selector = GainRatioSelector().fit(convert(X), y)
    shuffled, expected = convert(X[X.columns[::-1]].assign(extra=1)), X[["size", "colour", "gappy"]]
    assert selector.transform(shuffled).equals(convert(expected))
    pd.testing.assert_frame_equal(selector.set_output(transform="pandas").transform(shuffled), expected)
    assert selector.set_output(transform="polars").transform(shuffled).equals(pl.from_pandas(expected))
    with pytest.raises(HedgerowError, match="'colour'"):
        selector.transform(convert(X.drop(columns="colour")))


def test_mixed_columns_pass_through_a_pipeline(frame):
    X, y = frame
    for rows in (X, X.to_dict("records"), X.to_numpy().tolist()):
        pipeline = make_pipeline(GainRatioSelector(), ForestClassifier(20, random_state=0))
        assert pipeline.fit(rows[:400], y[:400]).score(rows[400:], y[400:]) > 0.8


def test_one_column_is_kept_of_noise_and_none_of_constants():
    y = np.arange(40) % 2
    assert GainRatioSelector().fit(np.random.default_rng(0).random((40, 3)), y).get_support().sum() == 1
    for selector in (GainRatioSelector(), GainRatioSelector.as_published()):
        assert selector.fit_transform(np.ones((40, 3)), y).shape == (40, 0)
        assert selector.fit_transform(scipy.sparse.csr_array((40, 3)), y).shape == (40, 0)


def test_an_unfitted_selector_says_so():
    with pytest.raises(NotFittedError):
        GainRatioSelector().ranking()
