import numpy as np

from hedgerow.methods.wide.subspaces import Strata, subspace_size, tickets_for


def test_golden_subspace_sizes():
    sizes = [subspace_size(n) for n in (1, 10, 18, 32, 100, 500, 5000, 200_000)]
    assert sizes == [1, 10, 16, 25, 50, 81, 95, 96]


def test_strata_give_one_feature_from_each_run_and_reach_them_all():
    strata = Strata(np.arange(100, 110), 4)
    draws = np.array([strata(key) for key in range(-50, 50)])
    assert [set(run - 100) for run in draws.T] == [{0, 1}, {2, 3, 4}, {5, 6}, {7, 8, 9}]
    assert np.array_equal(strata(7), strata(7))


def test_tickets_follow_the_weights_from_the_heaviest_down():
    tickets = tickets_for(np.array([3, 5, 8, 9]), np.array([1.0, 0, 5, 2]))
    assert list(dict.fromkeys(tickets)) == [8, 9, 3]
    assert np.array_equal(np.bincount(tickets)[[3, 8, 9]] / len(tickets), [1 / 8, 5 / 8, 2 / 8])
    assert len(tickets_for(np.arange(4), np.zeros(4))) == 0
