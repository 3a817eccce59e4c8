import numpy as np
import pytest
from scipy import sparse

from hedgerow.engine.bagging import RowDrawer
from hedgerow.engine.levelwise.forests import Tops
from hedgerow.engine.levelwise.requests import request_from_state
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.engine.training import Growth
from hedgerow.engine.tree import fields_of
from hedgerow.methods.base import TrainingSet
from hedgerow.store.packing import pack, unpack


@pytest.fixture
def fit(new_case, recording):
    """A table, and the requests that grew three trees on it."""
    case = new_case(4, n_rows=300)
    source = recording(Shard(case.data.binned, case.bag(300)))
    Tops(case.counts(source), Growth(4, lambda key: case.data.binned.varying, max_depth=5), range(3), 0, 1)
    return case, source.requests


def counted_row_by_row(case, request):
    table, slots, fields = case.data.binned, request.slots, fields_of(request.nodes)
    bins, all_codes = table.bins, table.codes(slice(None)).astype(int)
    answer = np.zeros(request.size, np.int32)
    for tree, key in enumerate(request.keys):
        for entry in RowDrawer(case.bag(300)).draw(key).entries:
            row, weight, node = entry & 0xFFFFFFFF, entry >> 32, tree
            codes = all_codes[:, row].copy()
            codes[bins.n_numeric :] = request.ranks[tree, bins.level_starts[:-1] + codes[bins.n_numeric :]]
            while not fields.is_leaf[node]:
                goes_left = 0 <= codes[fields.feature[node]] - fields.low[node] <= fields.span[node]
                node += fields.link[node] + (not goes_left)
            for slot in np.flatnonzero(slots.nodes[slots.owners] == node):
                owner, feature = slots.owners[slot], slots.features[slot]
                classes = slots.classes[slots.class_starts[owner] : slots.class_starts[owner + 1]].tolist()
                place = classes.index(case.data.labels[row]) * slots.widths[feature] + codes[feature]
                answer[slots.starts[slot] + place] += weight
    return answer


def test_answers_are_the_counts_whatever_was_asked_before(fit):
    case, requests = fit
    shard = Shard(case.data.binned, case.bag(300))
    for number in (4, 1, 2, 5, 5, 3):
        np.testing.assert_array_equal(
            shard.answer(requests[number]), counted_row_by_row(case, requests[number])
        )


def test_a_sparse_table_answers_as_its_dense_form_does(new_case, recording, spread_out):
    case = new_case(0)
    X = case.rng.integers(-2, 3, (3000, 100)) * (case.rng.random((3000, 100)) < np.linspace(0.2, 0.01, 100))
    case.data = TrainingSet.of(sparse.csr_array(X), X[:, 80:].sum(axis=1) > 0, None, 1)
    table, bag = case.data.binned, case.bag(3000)
    assert table.sparse.n_features > 20
    repeated = np.array([0, 90, 90, 90, 99, 99], np.int32)
    source = recording(Shard(spread_out(table), bag))
    Tops(case.counts(source), Growth(6, lambda key: table.varying, repeated, max_depth=6), range(2), 0, 1)
    shard = Shard(table, bag)
    for request in source.requests:
        np.testing.assert_array_equal(shard.answer(request), source.source.answer(request))


def test_requests_cross_a_wire_to_a_shard_with_no_memory(fit):
    case, requests = fit
    table = case.data.binned
    for request in requests:
        received = request_from_state(unpack(pack(request.to_state())), table.bins, case.n_classes, 1 << 24)
        answers = [Shard(table, case.bag(300)).answer(version) for version in (request, received)]
        assert answers[0].any() and np.array_equal(*answers)


def test_a_request_for_too_large_an_answer_is_refused(fit):
    case, requests = fit
    for request in requests[:2]:
        with pytest.raises(ValueError, match="too large"):
            request_from_state(
                request.to_state(), case.data.binned.bins, case.n_classes, 4 * request.size - 1
            )


def test_a_damaged_request_is_refused_or_answered_within_its_tables(fit):
    case, requests = fit
    rng, shard, n_refused = np.random.default_rng(0), Shard(case.data.binned, case.bag(300)), 0
    for _ in range(1500):
        state = requests[rng.integers(1, len(requests))].to_state()
        name = rng.choice([name for name in state if name != "kind"])
        array = state[name] = state[name].copy()
        if rng.random() < 0.1:
            state[name] = array[:-1]
        else:
            octets = array.reshape(-1).view(np.uint8)
            octets[rng.integers(len(octets))] ^= 1 << rng.integers(8)
        try:
            request = request_from_state(state, case.data.binned.bins, case.n_classes, 1 << 24)
        except ValueError:
            n_refused += 1
            continue
        tables, marks = request.parts(shard.answer(request))
        assert not marks.any()
        assert np.add.reduceat(tables, request.slots.starts[:-1]).max() < 1000
    assert 500 < n_refused < 1500
