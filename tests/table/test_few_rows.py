from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hedgerow.table.inputs import as_table
from hedgerow.table.schema import Schema
from hedgerow.table.values import MatrixValues

CONTAINERS = [pa.table, pa.Table.to_pandas, pl.DataFrame, pa.Table.to_pylist]


def plain_table():
    rng = np.random.default_rng(0)
    columns = {
        "float": rng.normal(size=30),
        "narrow": rng.normal(size=30).astype(np.float32),
        "whole": rng.integers(-(2**52), 2**52, 30),
        "flag": rng.random(30) < 0.5,
        "word": rng.choice(["a", "b", ""], 30),
        "day": [date(1960, 1, 1) + timedelta(int(days)) for days in rng.integers(40_000, size=30)],
        "moment": rng.integers(-(10**15), 10**15, 30).astype("M8[us]"),
    }
    return pa.table({name: pa.array(cells, mask=rng.random(30) < 0.2) for name, cells in columns.items()})


@pytest.mark.parametrize("make", CONTAINERS)
def test_a_row_alone_has_the_values_that_it_has_in_a_table(numbers_of, make):
    table = plain_table()
    schema, reordered = Schema.learn(as_table(table)), table.select(table.column_names[::-1])
    rows = [make(reordered.slice(row, 1)) for row in range(len(table))]
    assert all(isinstance(schema.values(row), MatrixValues) for row in rows)
    np.testing.assert_array_equal(np.vstack([numbers_of(row, schema) for row in rows]), numbers_of(table))


@pytest.mark.parametrize("make", CONTAINERS[:3])
@pytest.mark.parametrize(
    "cells",
    [
        [2**60, 2**60 + 1],
        pd.Categorical([3, 4]),
        [datetime(2020, 1, 1, tzinfo=UTC)] * 2,
        np.array([1, 2], "M8[ns]"),
        [timedelta(1), timedelta(2)],
    ],
)
def test_rarer_cells_have_them_too(numbers_of, make, cells):
    table = pa.table({"x": cells, "other": [1.5, 2.5]})
    np.testing.assert_array_equal(
        numbers_of(make(table), Schema.learn(as_table(table))), numbers_of(as_table(table))
    )
