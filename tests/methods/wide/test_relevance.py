import numpy as np
import pytest
import scipy.sparse
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from hedgerow.methods.base import TrainingSet
from hedgerow.methods.wide import relevance
from hedgerow.methods.wide.relevance import RowClasses, count_classes, measure_relevance
from hedgerow.table.binned import BinnedTable


def measured(X, y, weights=None):
    data = TrainingSet.of(X, y, weights, 1)
    return measure_relevance(data, data.weights)


def test_golden_values(weather):
    found = measured(*weather)
    gain, split_information = found.gains.gain, found.gains.split_information
    assert gain == pytest.approx([0.246750, 0.029223, 0.151836, 0.048127], abs=1e-6)
    assert split_information == pytest.approx([1.577406, 1.556657, 1.0, 0.985228], abs=1e-6)
    assert gain / split_information == pytest.approx([0.156428, 0.018773, 0.151836, 0.048849], abs=1e-6)
    assert gain.mean() == pytest.approx(0.118984, abs=1e-6)
    assert found.ncd == pytest.approx([0.145456, 0.017440, 0.135691, 0.043585], abs=1e-6)


def test_numbers_are_scored_in_tenths_and_gaps_apart():
    rng = np.random.default_rng(0)
    x, y = rng.permutation(230).astype(float), rng.integers(3, size=230)
    x[x >= 200] = np.nan
    bins = np.nan_to_num(x // 20, nan=-1).astype(int)
    gains = measured(x[:, None], y).gains
    assert gains.n_bins == [11]
    assert gains.gain == pytest.approx(mutual_info_score(bins, y) / np.log(2))
    assert gains.split_information == pytest.approx(entropy(np.bincount(bins + 1), base=2))


def test_zero_shares_its_bin_with_no_other_value():
    x = np.concatenate([np.zeros(960), np.linspace(-1, 1, 40)])
    gains = measured(x[:, None], x != 0).gains
    assert gains.n_bins == [3]
    assert gains.gain == pytest.approx(entropy([960, 40], base=2))


def test_a_constant_column_or_a_single_class_scores_zero():
    X = np.column_stack([np.ones(20), np.arange(20), np.full(20, np.nan)])
    assert (measured(X, np.arange(20) > 9).ncd > 0).tolist() == [False, True, False]
    alone = measured(X, np.zeros(20))
    assert not alone.ncd.any()
    assert np.all(alone.p_values == 1)


def test_whole_weights_score_as_repeats():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(80, 5)), rng.integers(3, size=80), rng.integers(4, size=80)
    repeated = measured(X.repeat(weights, axis=0), y.repeat(weights))
    assert measured(X, y, weights).ncd == pytest.approx(repeated.ncd)


def test_large_weights_are_no_further_evidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 5)), rng.integers(2, size=200)
    assert measured(X, y, np.full(200, 1000)).p_values == pytest.approx(measured(X, y).p_values)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_sparse_columns_score_as_dense_ones(sparse_table, form, monkeypatch):
    X, y = sparse_table
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    dense = measured(X.toarray(), y, weights)
    monkeypatch.setattr(relevance, "_COUNTS_PER_TASK", 500)  # tasks that straddle dense and rare features
    data = TrainingSet.of(X.asformat(form), y, weights, 2)
    assert data.binned.sparse.n_features > 300
    assert measure_relevance(data, weights).ncd == pytest.approx(dense.ncd[data.binned.bins.columns])


def test_the_counts_of_partitions_add_up(mixed_table):
    data = TrainingSet.of(*mixed_table, None, 1)
    table = data.binned

    def counts(rows):
        by_feature, levels = table.by_feature[:, rows].copy(), table.levels[:, rows].copy()
        part = BinnedTable(table.bins, by_feature, levels, table.has_missing)
        classes = RowClasses.of(data.labels[rows], len(data.classes), None)
        return count_classes(part, slice(0, table.bins.n_features), classes)

    whole = counts(slice(None))
    assert whole.sum() == table.n_rows * table.bins.n_features
    assert np.array_equal(counts(slice(0, 7)) + counts(slice(7, 7)) + counts(slice(7, None)), whole)


@pytest.mark.parametrize("kind", ["numbers", "rare values and a rare class", "many levels"])
def test_noise_is_significant_about_as_often_as_promised(kind):
    rng = np.random.default_rng(0)
    y = rng.random(1000) < (0.03 if "rare" in kind else 0.5)
    if kind == "numbers":
        X = rng.normal(size=(1000, 1000))
    elif kind == "many levels":
        X = {f"c{i}": rng.integers(100, size=1000).astype(str) for i in range(300)}
    else:
        X = scipy.sparse.random_array((1000, 2000), density=0.003, rng=rng)
    assert np.mean(measured(X, y).p_values <= 0.01) < 0.025
