import numpy as np
import pytest

from hedgerow.engine.bagging import RowDrawer, make_bag
from hedgerow.engine.ranks import rank_levels, ranks_from_counts


def ranks_of(counts, key=0):
    """For one category, without its place for gaps."""
    counts = np.vstack([np.zeros_like(counts[0]), counts])
    return ranks_from_counts(counts, np.array([0, len(counts)]), int(counts.sum() * 0.63), key)[1:].astype(
        int
    )


def test_few_levels_are_ordered_by_their_class_share_and_unseen_ones_count_as_gaps():
    ranks = ranks_of(np.array([[5, 5], [0, 0], [9, 1], [1, 30], [4, 6]]))
    assert ranks[1] == 0
    assert np.argsort(ranks)[1:].tolist() in ([2, 0, 4, 3], [3, 4, 0, 2])


def test_many_pure_levels_are_parted_by_class():
    is_positive = np.arange(3000) % 3 == 0
    ranks = ranks_of(20 * np.column_stack([~is_positive, is_positive]))
    assert len(set(ranks[is_positive]) & set(ranks[~is_positive])) <= 1
    assert ranks.min() >= 1


def test_the_order_of_many_levels_without_signal_does_not_record_the_labels():
    positives = np.random.default_rng(0).binomial(20, 0.5, 2000)
    for key in range(5):
        ranks = ranks_of(np.column_stack([20 - positives, positives]), key)
        assert abs(np.corrcoef(ranks, positives)[0, 1]) < 0.1


@pytest.mark.parametrize("n_classes", [2, 5, 100])
def test_rows_and_their_counts_give_the_same_ranks(n_classes):
    rng = np.random.default_rng(n_classes)
    levels = np.stack([rng.integers(n, size=3000) for n in (7, 300)]).astype(np.uint32)
    labels, starts = (
        (levels.sum(axis=0, dtype=int) + rng.integers(2, size=3000)) % n_classes,
        np.array([0, 7, 307]),
    )
    sample = RowDrawer(make_bag(labels, n_classes, None, 3000)).draw(1)
    rows, counts = sample.entries & 0xFFFFFFFF, np.zeros((307, n_classes), int)
    np.add.at(counts, (levels[:, rows] + starts[:2, None], labels[rows]), sample.entries >> 32)
    expected = ranks_from_counts(counts, starts, len(rows), 9)
    assert np.array_equal(rank_levels(levels, starts, sample, n_classes, 9), expected)
