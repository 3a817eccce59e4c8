import numpy as np
import pytest
from scipy.stats import poisson

from hedgerow.engine.bagging import RowDrawer, WeightTotals, make_bag


def drawn(bag, key, n_rows):
    entries = RowDrawer(bag).draw(key).entries
    return np.bincount(entries & 0xFFFFFFFF, entries >> 32, n_rows)


def test_counts_follow_the_poisson_law():
    counts = drawn(make_bag(np.arange(100_000) % 3, 3, None, 100_000), 1, 100_000).astype(int)
    assert np.bincount(counts)[:5] / len(counts) == pytest.approx(poisson.pmf(range(5), 1), abs=0.005)


def test_a_rows_mean_weight_follows_its_sample_weight():
    weights = np.repeat([0, 0.1, 1, 3, 200], [1000, 20_000, 5000, 5000, 100])
    bag = make_bag(np.zeros(len(weights), int), 1, weights, len(weights))
    mean = np.mean([drawn(bag, key, len(weights)) for key in range(20)], axis=0) * weights.mean()
    for weight in np.unique(weights):
        assert mean[weights == weight].mean() == pytest.approx(weight, rel=0.05)


def test_a_tiny_table_always_gives_a_row():
    bag = make_bag(np.array([0, 1]), 2, None, 1)
    assert all(drawn(bag, key, 2).any() for key in range(100))


@pytest.mark.parametrize("n_draws", [None, 300])
def test_shards_draw_what_the_whole_table_does(n_draws):
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(3, size=500), rng.integers(0, 40, size=500) / 8
    shards = np.split(rng.permutation(500), [0, 1, 200])
    totals = WeightTotals.of(weights[:100], 100).merge(WeightTotals.of(weights[100:], 400))
    together = np.zeros(500)
    for rows in shards:
        together[rows] = drawn(make_bag(labels[rows], 3, weights[rows], n_draws, rows, totals), 5, len(rows))
    assert np.array_equal(together, drawn(make_bag(labels, 3, weights, n_draws), 5, 500))
