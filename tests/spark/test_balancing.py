import numpy as np
import pytest

from hedgerow.spark.balancing import cov, dsvla_plan, greedy_plan, learn, loads_of


def test_cov_of_known_loads():
    assert cov(np.array([2, 4, 6])) == pytest.approx(0.408248, abs=1e-6)
    assert cov(np.zeros(3)) == 0


@pytest.mark.parametrize(
    ("rewarded", "expected"), [(True, [0.3, 0.225, 0.225, 0.25]), (False, [0.225, 0.2625, 0.2625, 0.25])]
)
def test_an_automaton_learns_within_its_allowed_actions(rewarded, expected):
    chances, allowed = (
        np.full((2, 4), 0.25),
        np.array([[True, True, True, False], [True, False, False, False]]),
    )
    learn(chances, allowed, np.zeros(2, np.int64), np.full(2, rewarded), 0.1, 0.1)
    np.testing.assert_allclose(chances, [expected, [0.25] * 4])


def test_greedy_takes_the_largest_first():
    assert greedy_plan(np.array([2.0, 3, 2, 3, 2]), 2).tolist() == [0, 0, 1, 1, 0]


def test_the_automata_find_what_greedy_misses():
    costs = np.array([2.0, 3, 2, 3, 2])
    assert loads_of(dsvla_plan(costs, 2), costs, 2).tolist() == [6, 6]


@pytest.mark.parametrize("seed", range(8))
def test_plans_keep_their_promises_on_skewed_clusters(seed):
    rng = np.random.default_rng(seed)
    costs, n_reducers = rng.lognormal(size=60), int(rng.integers(2, 9))
    plans = np.arange(60) % n_reducers, dsvla_plan(costs, n_reducers, from_greedy=False)
    hashed, alone = (loads_of(plan, costs, n_reducers) for plan in plans)
    greedy, ours = (
        loads_of(make(costs, n_reducers), costs, n_reducers) for make in (greedy_plan, dsvla_plan)
    )
    assert cov(ours) <= cov(greedy)
    assert cov(alone) < cov(hashed)
    for reducer, load in enumerate(alone):  # the constraint: none over its share was given more
        assert load - costs[plans[1] == reducer].min(initial=np.inf) <= costs.sum() / n_reducers


@pytest.mark.parametrize(("n_reducers", "n_clusters"), [(5, 100), (100, 1000), (301, 3000)])
def test_the_automata_alone_learn_a_plan_as_good_as_greedys(n_reducers, n_clusters):
    costs = np.random.default_rng(0).random(n_clusters) ** 2
    plans = dsvla_plan(costs, n_reducers, from_greedy=False), greedy_plan(costs, n_reducers)
    alone, greedy = (loads_of(plan, costs, n_reducers).max() for plan in plans)
    assert alone < 1.03 * greedy


@pytest.mark.parametrize("costs", [[0.0, 0.0], [5.0], [1.0] * 7])
def test_odd_jobs_get_a_plan(costs):
    plan = dsvla_plan(costs, 3, from_greedy=False)
    assert len(plan) == len(costs)
    assert set(plan) <= {0, 1, 2}
