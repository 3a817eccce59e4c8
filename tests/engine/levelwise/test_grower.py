import numpy as np
import pytest

from hedgerow.engine.levelwise.forests import Tops
from hedgerow.engine.levelwise.requests import Count
from hedgerow.engine.levelwise.rule_tree import RuleGrowth, grow_rule_tree
from hedgerow.engine.levelwise.sapling import Counts, InconsistentCounts
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.engine.training import Growth
from hedgerow.engine.tree import class_weights, fields_of
from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TrainingSet

UNPRUNED = RuleGrowth(confidence=None, penalised=False)


def grown(counts, growth=UNPRUNED, n_threads=1):
    return [grow_rule_tree(counts, growth, n_threads).tree]


@pytest.mark.parametrize("seed", range(18))
def test_any_division_of_the_rows_gives_the_same_tree(new_case, assert_same_trees, seed):
    case = new_case(seed, n_rows=(500, 2500)[seed % 2])
    growth = (
        RuleGrowth(criterion=int(seed % 5 == 0), boundary_points=seed % 4 == 0) if seed >= 9 else UNPRUNED
    )
    whole = grown(case.counts(), growth)
    assert len(whole[0].nodes) > 9
    assert_same_trees(grown(case.counts(case.shards()), growth), whole)


def test_threads_do_not_change_the_tree(new_case, assert_same_trees, monkeypatch):
    case = new_case(1)
    alone = grown(case.counts())
    monkeypatch.setattr("hedgerow.engine.levelwise.tasks._MIN_STEPS", 1)
    assert_same_trees(grown(case.counts(Shard(case.data.binned, case.bag(), 3)), n_threads=3), alone)


@pytest.mark.parametrize("round_bytes", [3100, 9000, 60_000])
def test_the_budget_holds_and_does_not_change_the_tree(new_case, recording, assert_same_trees, round_bytes):
    case = new_case(1)
    source = recording(Shard(case.data.binned, case.bag()))
    assert_same_trees(grown(case.counts(source, round_bytes=round_bytes)), grown(case.counts()))
    assert round_bytes / 2 < max(4 * request.size for request in source.requests) <= round_bytes


def test_one_node_of_2000_columns_is_asked_for_in_parts(recording, new_case):
    X = np.random.default_rng(0).normal(size=(100, 2000))
    case = new_case(0)
    case.data = TrainingSet.of(X, X[:, 1999] > 0, None, 1)
    source = recording(Shard(case.data.binned, case.bag()))
    (tree,) = grown(case.counts(source, round_bytes=100_000))
    assert fields_of(tree.nodes).feature[0] == 1999
    assert len(source.requests) > 16
    assert max(4 * request.size for request in source.requests) <= 100_000


@pytest.mark.parametrize("is_forest", [False, True])
@pytest.mark.parametrize(("safe_side", "lean", "column"), [(0, 20, 0), (60, 20, 1), (60, 4, 0)])
def test_a_split_that_shards_would_withhold_must_be_much_the_best(
    new_case, is_forest, safe_side, lean, column
):
    """Column 0 sets 12 rows of one class apart. Column 1 halves the rows, and leans a little to a class."""
    rows, case = np.arange(1000), new_case(0)
    is_upper = np.where(rows < 500, rows >= 250 + lean, rows >= 750 - lean)
    case.data = TrainingSet.of(np.column_stack([rows < 12, is_upper]), rows < 500, None, 1)
    counts = case.counts(safe_side=safe_side)
    if is_forest:
        (tree,) = Tops(counts, Growth(2, lambda key: np.arange(2), max_depth=1), range(1), 0, 1).trees()
    else:
        (tree,) = grown(counts)
    assert fields_of(tree.nodes).feature[0] == column


def test_a_budget_below_one_table_is_refused(new_case):
    with pytest.raises(HedgerowError, match="Raise the budget"):
        grown(new_case(0).counts(round_bytes=500))


def test_only_the_lighter_of_two_siblings_is_counted(recording, new_case):
    case = new_case(0)
    X = case.rng.normal(size=(2000, 3))
    case.data = TrainingSet.of(X, X.sum(axis=1) + case.rng.normal(size=2000) > 0, None, 1)
    shard = Shard(case.data.binned, case.bag())
    source = recording(shard)
    grown(case.counts(source), RuleGrowth(max_depth=3, min_rows_leaf=150))
    for request, n_families in zip(source.requests[2:], (1, 2), strict=True):
        asked, sizes = request.slots.nodes, shard.node_sizes(request)
        siblings = asked + np.where(asked % 2, 1, -1)
        assert len(asked) == n_families and np.all(sizes[asked] <= sizes[siblings])


class Withholding:
    """Keeps to itself both children of a split when either holds 1-9 of its rows, and all that lies below."""

    def __init__(self, shard):
        self.shard, self.n_withheld = shard, 0

    def answer(self, request):
        answer = self.shard.answer(request)
        if not isinstance(request, Count):
            return answer
        sizes, fields = self.shard.node_sizes(request), fields_of(request.nodes)
        is_secret = np.zeros(len(sizes), bool)
        for split in np.flatnonzero(~fields.is_leaf):
            children = split + fields.link[split] + np.arange(2)
            is_secret[children] = is_secret[split] | np.isin(sizes[children], range(1, 10)).any()
        (tables, marks), slots = request.parts(answer), request.slots
        marks[:] = is_secret[slots.nodes]
        tables[np.repeat(marks[slots.owners] > 0, np.diff(slots.starts))] = 0
        self.n_withheld += marks.sum()
        return answer


class MarkingAll:
    """Makes the grower count every node."""

    def __init__(self, source):
        self.source = source

    def answer(self, request):
        answer = self.source.answer(request)
        if isinstance(request, Count):
            request.parts(answer)[1][:] = 1
        return answer


@pytest.mark.parametrize("seed", range(3))
def test_withheld_counts_are_never_inferred(new_case, pooled, assert_same_trees, seed):
    case, growth = new_case(seed, n_rows=2500), RuleGrowth(confidence=None, penalised=False, min_rows_leaf=30)
    sites = [Withholding(shard) for shard in case.shards().sources]
    (tree,) = grown(case.counts(pooled(sites)), growth)
    assert sum(site.n_withheld for site in sites) > 0
    assert len(tree.nodes) > 20 and class_weights(tree, case.n_classes)[0].sum() < 2500
    assert_same_trees(grown(case.counts(MarkingAll(pooled(sites))), growth), [tree])


class Changing:
    def __init__(self, source, change):
        self.source, self.change, self.n_rounds = source, change, 0

    def answer(self, request):
        self.n_rounds += 1
        answer = self.source.answer(request)
        return self.change(answer) if self.n_rounds == 3 else answer


def below_zero(answer):
    answer[:2] += np.array([-1000, 1000], np.int32)
    return answer


@pytest.mark.parametrize("change", [np.zeros_like, lambda answer: answer * 2, below_zero])
def test_counts_that_disagree_with_the_parent_stop_the_fit(new_case, change):
    case = new_case(0)
    with pytest.raises(InconsistentCounts):
        grown(case.counts(Changing(case.shards(), change)))


def test_an_answer_of_the_wrong_length_is_refused(new_case):
    case = new_case(0)
    with pytest.raises(HedgerowError, match="A source gave"):
        grown(case.counts(Changing(case.shards(), lambda answer: answer[1:])))


def test_a_source_without_rows_is_refused_after_one_request(new_case, pooled, recording):
    source = recording(pooled([]))
    with pytest.raises(HedgerowError, match="no rows"):
        grown(Counts(source, new_case(0).data.binned.bins, 2))
    assert len(source.requests) == 1
