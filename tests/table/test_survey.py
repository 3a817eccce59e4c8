from functools import reduce

import numpy as np
import pyarrow as pa
import pytest

from hedgerow.errors import HedgerowError
from hedgerow.table.inputs import as_table
from hedgerow.table.schema import Schema
from hedgerow.table.survey import Survey, is_named_like_id


@pytest.mark.parametrize("n_parts", [2, 7])
def test_parts_add_up_to_the_whole(n_parts):
    rng = np.random.default_rng(n_parts)
    table = as_table(
        {
            "level": rng.zipf(1.3, 700).astype(str),
            "big": 2**60 + rng.integers(0, 99, 700),
            "late": [None] * 650 + [1.5] * 50,
            "user_id": np.arange(700),
        }
    )
    parts = [Survey.of(table.take(rows)) for rows in np.array_split(np.arange(700), n_parts)]
    merged, whole = Schema.from_survey(reduce(Survey.merge, parts)), Schema.learn(table)
    assert (merged.describe(), merged.level_sets, merged.origins) == (
        whole.describe(),
        whole.level_sets,
        whole.origins,
    )


@pytest.mark.parametrize(
    ("other", "cause"), [({"b": [1]}, "only one has 'a'"), ({"a": ["x"]}, "'a' is integer in one part")]
)
def test_parts_that_disagree_are_refused(other, cause):
    with pytest.raises(HedgerowError, match=cause):
        Survey.of(as_table(pa.table({"a": [1]}))).merge(Survey.of(as_table(pa.table(other))))


def test_names_like_an_id():
    assert all(map(is_named_like_id, ["id", "Loan_ID", "PassengerId", "uuid", "Unnamed: 0", "row no", ""]))
    assert not any(map(is_named_like_id, ["paid", "width", "humid", "ACID", "idle", "price index"]))
