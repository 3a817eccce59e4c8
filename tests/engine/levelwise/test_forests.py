import numpy as np
import pytest

from hedgerow.engine.levelwise.forests import Tops
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.engine.scores import ENTROPY
from hedgerow.engine.training import Grower, Growth, grow_forest

TREES, SEED = range(2, 7), 11
SETTINGS = {
    "plain": {},
    "one feature": {"features_per_node": 1},
    "all features": {"features_per_node": 99},
    "entropy": {"criterion": ENTROPY, "features_per_node": 6},
    "limits": {"max_depth": 7, "min_rows_leaf": 4, "min_rows_split": 15, "min_decrease": 0.001},
    "random cuts": {"random_cuts": True, "min_rows_leaf": 2},
    "cut back": {"max_leaves": 20, "ccp_alpha": 0.002},
    "tickets": {"tickets": np.array([0, 0, 2, 5, 5, 5, 5, 6, 6, 11], np.int32), "features_per_node": 6},
    "subspaces": {"subspace": lambda key: np.random.default_rng(abs(key)).permutation(12)[:6]},
}


def growth_of(case, settings):
    return Growth(**{"features_per_node": 3, "subspace": lambda key: case.data.binned.varying, **settings})


def depth_first(case, growth, n_draws):
    return grow_forest(case.data.binned, case.bag(n_draws), growth, TREES, SEED, 1)


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("seed", [0, 4, 8])
def test_trees_from_shards_equal_the_depth_first_ones(new_case, assert_same_trees, name, seed):
    case = new_case(seed)
    growth, n_draws = growth_of(case, SETTINGS[name]), None if seed == 4 else 600
    tops = Tops(case.counts(case.shards(n_draws)), growth, TREES, SEED, 1)
    assert tops.subtrees == []
    assert_same_trees(tops.trees(), depth_first(case, growth, n_draws))


@pytest.mark.parametrize("features_per_node", [2, 99])
def test_monotonic_trees_equal_the_depth_first_ones(new_case, assert_same_trees, features_per_node):
    case = new_case(0, n_classes=2)
    trends = np.zeros(case.data.binned.bins.n_features, np.int8)
    trends[:7] = [1, 1, -1, 1, 0, -1, 1]
    growth = growth_of(case, {"trends": trends, "features_per_node": features_per_node})
    tops = Tops(case.counts(case.shards(600)), growth, TREES, SEED, 1)
    assert_same_trees(tops.trees(), depth_first(case, growth, 600))


def test_a_table_so_small_that_trees_draw_no_row(new_case, assert_same_trees):
    case = new_case(0, n_rows=4)
    growth = growth_of(case, {})
    tops = Tops(case.counts(case.shards(0.5)), growth, TREES, SEED, 1)
    assert_same_trees(tops.trees(), depth_first(case, growth, 0.5))


def test_a_shard_with_room_for_two_trees_gives_the_same(new_case, assert_same_trees):
    case = new_case(1)
    growth, shard = growth_of(case, {}), Shard(case.data.binned, case.bag(600), max_bytes=10_000)
    assert_same_trees(
        Tops(case.counts(shard), growth, TREES, SEED, 1).trees(), depth_first(case, growth, 600)
    )


@pytest.mark.parametrize("name", ["plain", "all features", "limits", "cut back"])
@pytest.mark.parametrize("subtree_weight", [60, 10_000])
def test_subtrees_finished_elsewhere_complete_the_same_trees(
    new_case, assert_same_trees, name, subtree_weight
):
    case = new_case(2)
    growth, division = growth_of(case, SETTINGS[name]), case.division()
    tops = Tops(case.counts(case.shards(600)), growth, TREES, SEED, 1, subtree_weight)
    assert len(tops.subtrees) >= len(TREES)

    shuffled = [[] for _ in tops.subtrees]
    for rows in division:
        for subtree, entries in Shard(*case.part(rows, 600)).entries(tops.request()):
            shuffled[subtree].append(entries >> 32 << 32 | rows[entries & 0xFFFFFFFF])
    grower, finished = Grower(case.data.binned, case.bag(600), growth, np.zeros(1, np.bool_)), []
    for subtree, parts in zip(tops.subtrees, shuffled, strict=True):
        entries = np.concatenate(parts)
        assert (entries >> 32).sum() == subtree.weight <= subtree_weight
        finished.append(subtree.finish(grower, entries, case.data.labels))
    assert_same_trees(tops.trees(finished), depth_first(case, growth, 600))


def test_trees_share_their_passes(new_case, recording):
    case = new_case(0)
    source = recording(case.shards(600))
    Tops(case.counts(source), growth_of(case, {"max_depth": 3, "features_per_node": 8}), range(40), SEED, 1)
    assert len(source.requests) == 1 + 3
