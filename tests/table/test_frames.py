import uuid
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hedgerow.errors import HedgerowError
from hedgerow.table.frames import arrow_column
from hedgerow.table.kinds import kind_of_type


def objects(*cells):
    return np.array(cells, object)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (objects(1, 2.5, Decimal("0.3"), pd.NA), [1, 2.5, 0.3, None]),
        (objects("a", 1, 2.0, True, np.nan), ["a", "1", "2", "true", None]),
        (objects(date(2020, 1, 1), datetime(2020, 1, 1, 9)), [datetime(2020, 1, 1), datetime(2020, 1, 1, 9)]),
        (objects(2**70, 1), [2.0**70, 1]),
        (np.array(["2020-03", "NaT"], "M8[M]"), [datetime(2020, 3, 1), None]),
        (np.array([1.5], np.float16), [1.5]),
        (pd.Series(pd.period_range("2020-03", periods=1, freq="M")), [datetime(2020, 3, 1)]),
        (pd.Series(pd.cut([1, 9], [0, 5])), ["(0, 5]", None]),
        (pd.Series(pd.arrays.SparseArray([0, 2])), [0, 2]),
        (pl.Series(["a", None], dtype=pl.Categorical), ["a", None]),
        (pl.Series(["b"], dtype=pl.Enum(["a", "b"])), ["b"]),
        (pl.Series([5], dtype=pl.Int128), [5]),
        (pa.array([Decimal("0.30")]), [0.3]),
        (pa.array([b"\xff"]), ["ff"]),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), [str(uuid.UUID(int=1))]),
        (pa.compute.run_end_encode(pa.array([7, 7])), [7, 7]),
    ],
)
def test_rare_types_become_plain_ones(column, cells):
    found = arrow_column(column, "x")
    assert found.to_pylist() == cells
    assert kind_of_type(found.type) is not None


@pytest.mark.parametrize(
    "column", [pd.Series([[1], [2]]), objects({}, 1), pl.Series([{"a": 1}]), objects(1j, "a")]
)
def test_a_cell_that_is_not_one_value_names_its_column(column):
    with pytest.raises(HedgerowError, match="'tags'"):
        arrow_column(column, "tags")
