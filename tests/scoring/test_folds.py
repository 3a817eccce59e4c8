import numpy as np
import pytest
from scipy import sparse

from hedgerow.scoring.folds import copies, deal
from hedgerow.table.inputs import as_table
from hedgerow.table.schema import Schema


def groups_of(X):
    schema = Schema.learn(as_table(X))
    return copies(schema.values(X), schema.features)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("repeats", [2, 10])
def test_rows_share_a_group_exactly_when_they_are_equal(form, repeats):
    X = np.tile(np.random.default_rng(0).integers(3, size=(200, 8)).astype(float), (repeats, 1))
    groups, expected = groups_of(form(X)), np.unique(X, axis=0, return_inverse=True)[1]
    assert ((groups[:, None] == groups) == (expected[:, None] == expected)).all()


def test_gaps_and_zeros_of_either_sign_are_equal():
    first, second, third = groups_of(np.array([[0.0, np.nan], [-0.0, -np.nan], [np.nan, 0.0]]))
    assert first == second != third


def test_an_identifier_does_not_hide_a_copy():
    groups = groups_of({"id": [f"r{row}" for row in range(100)], "x": list(range(50)) * 2})
    assert groups[:50].tolist() == groups[50:].tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_equal_answers_to_a_few_questions_are_not_copies(form):
    assert len(set(groups_of(form(np.random.default_rng(0).integers(2, size=(200, 3)))))) == 200


def test_folds_keep_groups_whole_and_share_out_each_class():
    groups = np.tile(np.arange(100), 2)
    codes = (groups < 10).astype(int)
    folds = deal(codes, groups, 5, np.random.default_rng(0))
    assert folds[:100].tolist() == folds[100:].tolist()
    assert np.bincount(folds[codes == 1]).tolist() == [4] * 5
    assert np.bincount(folds).tolist() == [40] * 5
