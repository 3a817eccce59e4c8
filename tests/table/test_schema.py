import json
import pickle
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hedgerow.errors import HedgerowError
from hedgerow.table import schema as schema_module
from hedgerow.table.inputs import as_table
from hedgerow.table.schema import Schema

CELLS = {
    "number": 1.5,
    "integer": 2**60 + 1,
    "boolean": True,
    "date": date(2020, 1, 2),
    "datetime": datetime(2020, 1, 2, 3, 4, 5, 678_901),
    "time": time(3, 4, 5),
    "duration": timedelta(days=-2, seconds=1),
    "category": "red",
    "empty": None,
}
EVERY_KIND = pa.table({name: [cell, None] for name, cell in CELLS.items()})


def learn(X):
    return Schema.learn(as_table(X))


def test_each_kind_is_found_and_its_values_come_back(numbers_of):
    schema = Schema.from_state(learn(EVERY_KIND).to_state())
    assert [column.kind for column in schema.describe()] == list(CELLS)
    filled, gaps = numbers_of(EVERY_KIND, schema)
    assert [schema.user_value(*pair) for pair in enumerate(filled)] == list(CELLS.values())
    assert np.isnan(gaps).all()


def test_identifiers_and_rare_names_stay_out_of_the_state():
    names = [f"person {row}" for row in range(100)]
    schema = learn(
        {"name": names, "loan_id": range(100), "count": range(100), "town": ["Leeds"] * 50 + names[:50]}
    )
    assert [column.kind for column in schema.describe()] == [
        "identifier",
        "identifier",
        "integer",
        "category",
    ]
    assert "person" not in json.dumps(schema.to_state()["levels"])
    assert schema.positions_in(["town", "count"], 2).tolist() == [-1, -1, 1, 0]


def test_thousands_of_levels_are_kept_up_to_the_limit(monkeypatch):
    X = {"shop": np.repeat(np.arange(5_000), 20).astype(str)}
    assert learn(X).n_levels.tolist() == [5_000]
    monkeypatch.setattr(schema_module, "MAX_LEVELS", 4_999)
    with pytest.raises(HedgerowError, match="'shop' has 5,000 levels"):
        learn(X)


@pytest.mark.parametrize("n_rows", [1, 20])
def test_columns_are_matched_by_name(numbers_of, n_rows):
    frame = pd.DataFrame({"a": 1.0, "home_town": 2.0, "extra": 3.0}, range(n_rows))
    schema = learn(frame[["a", "home_town"]])
    for X in (frame[["home_town", "extra", "a"]], frame.rename(columns={"home_town": "Home Town"})):
        assert numbers_of(X, schema).tolist() == [[1, 2]] * n_rows
    with pytest.raises(HedgerowError, match="lacks the column 'home_town'"):
        schema.values(frame[["a"]])
    with pytest.raises(HedgerowError, match="has 3 features"):
        schema.values(frame.to_numpy())
    schema.optional = frozenset([1])
    np.testing.assert_array_equal(numbers_of(frame[["a"]], schema), [[1, np.nan]] * n_rows)


def test_integers_that_float64_cannot_keep_apart_are_named():
    with pytest.warns(match="'serial' span more than"):
        learn({"serial": [0, 2**53, 2**53 + 1]})


def test_use_does_not_change_a_pickle():
    schema = learn(EVERY_KIND)
    before = pickle.dumps(schema)
    schema.values(EVERY_KIND)
    assert pickle.dumps(schema) == before


@pytest.mark.parametrize(
    "damage",
    [
        {"n_columns": 3},
        {"names": ["a"] * 9},
        {"kinds": np.full(9, 99, np.uint8)},
        {"levels": []},
        {"levels": [[7, ["a", "a"]]]},
        {"origins": [[9, 1]]},
        {"origins": [[1, 2**64]]},
        {"spellings": [[0, 5]]},
    ],
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(ValueError):
        Schema.from_state(learn(EVERY_KIND).to_state() | damage)
