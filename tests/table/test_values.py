from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from hedgerow.errors import HedgerowError
from hedgerow.table.inputs import as_table
from hedgerow.table.schema import Schema

STEPS = np.arange(40)


@pytest.mark.parametrize(
    "cells",
    [
        1_700_000_000 + STEPS,
        (1_700_000_000 + STEPS).astype("M8[s]"),
        (1_700_000_000 * 10**9 + STEPS).astype("M8[ns]"),
        2**53 + STEPS,
        -(2**62) + STEPS,
        np.uint64(2**64 - 40) + STEPS.astype(np.uint64),
        1 + STEPS * 2.0**-52,
        np.array([-np.inf, 1, 2, 1e258, np.inf]),
    ],
)
def test_neighbouring_values_stay_apart(numbers_of, cells):
    for X in (cells[:, None], {"x": cells}):
        assert (np.diff(numbers_of(X)[:, 0]) > 0).all()


def test_an_unseen_level_is_a_gap(numbers_of):
    schema = Schema.learn(as_table({"x": ["a", "b"]}))
    np.testing.assert_array_equal(numbers_of({"x": ["b", "zzz", None]}, schema)[:, 0], [2, np.nan, np.nan])


@pytest.mark.parametrize(
    ("trained", "later", "value"),
    [
        (1, 2.5, 2.5),
        (1.5, "2.5", 2.5),
        (True, "false", 0),
        (date(2020, 1, 1), "1970-01-02", 86_400),
        (1, None, np.nan),
        (None, "x", np.nan),
    ],
)
def test_a_later_column_may_have_another_type(numbers_of, trained, later, value):
    schema = Schema.learn(as_table(pa.table({"x": [trained]})))
    np.testing.assert_array_equal(numbers_of(pa.table({"x": [later]}), schema), [[value]])


@pytest.mark.parametrize(
    ("trained", "later"), [(1.5, "lots"), (date(2020, 1, 1), 45_000), (1, date(2020, 1, 1))]
)
def test_a_later_column_of_another_meaning_is_refused(numbers_of, trained, later):
    with pytest.raises(HedgerowError, match=f"Column 'x' held .*{later}"):
        numbers_of(pa.table({"x": [later]}), Schema.learn(as_table(pa.table({"x": [trained]}))))
