import datetime
import math
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from hedgerow import HedgerowError, Rules, RuleTreeClassifier
from hedgerow.report.sql import _double

LEVELS = [
    "O'Brien",
    'say "hi"',
    "back\\slash",
    "a",
    "A",
    "x'); DROP TABLE t; --",
    "红色",
    "two\nlines",
    "%",
    "1",
]
START = datetime.datetime(2021, 3, 1)


def in_duckdb(expression, table):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'; SET threads = 1")
        database.register("t", table)
        return [label for (label,) in database.execute(f"SELECT {expression} FROM t").fetchall()]


def in_sqlite(expression, table):
    def stored(value):
        return str(value) if isinstance(value, datetime.date | datetime.time) else value

    names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in table.column_names)
    rows = zip(*(map(stored, column.to_pylist()) for column in table.columns), strict=True)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({names})")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.num_columns)})", rows)
        return [label for (label,) in database.execute(f"SELECT {expression} FROM t")]


both_engines = pytest.mark.parametrize("run", [in_duckdb, in_sqlite])


def generated(rng, n_rows):
    ticks = rng.integers(10**12, size=n_rows)
    moments = np.datetime64(START, "us") + ticks
    columns = {
        'it\'s "money"': rng.lognormal(size=n_rows) * 1000,
        "narrow": rng.normal(size=n_rows).round(2).astype(np.float32),
        "tiny": rng.normal(size=n_rows) * 1e-30,
        "select": rng.integers(-20, 20, n_rows),
        "huge": rng.integers(40, size=n_rows) + 2**60,
        "flag": rng.random(n_rows) < 0.5,
        "day": (np.datetime64(START, "D") + rng.integers(30, size=n_rows)),
        "moment": moments,
        "zoned": pa.array(rng.permutation(moments)).cast(pa.timestamp("us", "UTC")),
        "clock": pa.array(rng.integers(86_400 * 10**6, size=n_rows), pa.time64("us")),
        "名 称": rng.choice(LEVELS, n_rows),
        "many": rng.integers(300, size=n_rows).astype(str),
    }
    return pa.table({name: pa.array(values) for name, values in columns.items()})


def with_gaps(table, rng, share):
    rows = np.arange(table.num_rows)
    columns = [column.take(pa.array(rows, mask=rng.random(len(rows)) < share)) for column in table.columns]
    return pa.table(columns, table.column_names)


def around_thresholds(model, column, field):
    """The values at and beside each threshold, and the odd ones that the type can hold."""
    bins = model.forest_.bins
    if field.type == pa.string():
        return [*model.schema_.levels(column), "unseen", "", "a ", None]
    edges = bins.edges_of(bins.columns.tolist().index(column))
    values = [model.schema_.user_value(column, edge) for edge in edges]
    if pa.types.is_floating(field.type):
        values = np.array(values, field.type.to_pandas_dtype())
        return [
            *values,
            *np.nextafter(values, np.inf),
            *np.nextafter(values, -np.inf),
            np.inf,
            -np.inf,
            np.nan,
            None,
        ]
    if field.type == pa.bool_():
        return [True, False, None]
    ticks = pa.array(values, field.type).cast(pa.int32() if field.type == pa.date32() else pa.int64())
    near = pa.array([tick + step for tick in ticks.to_pylist() for step in (-1, 0, 1)], ticks.type)
    return [*near.cast(field.type).to_pylist(), None]


@pytest.fixture(scope="module", params=[0, 0.1], ids=["whole", "gaps"])
def hard_case(request):
    """A bushy tree on every kind of column, and rows made of the values that are hardest for it."""
    rng = np.random.default_rng(0)
    table = generated(rng, 3000)
    labels = np.array(["it's", 'a "b"', "否"])[
        (table["many"].cast("int64").to_numpy() % 2) * rng.integers(1, 3, 3000)
    ]
    model = RuleTreeClassifier.as_published(confidence=None).fit(with_gaps(table, rng, request.param), labels)
    assert model.forest_.bins.n_features == table.num_columns and model.n_leaves_ > 200
    columns = [
        pa.array(values, field.type).take(rng.integers(len(values), size=6000))
        for column, field in enumerate(table.schema)
        for values in [around_thresholds(model, column, field)]
    ]
    return model, with_gaps(pa.table(columns, table.column_names), rng, 0.05)


@both_engines
def test_the_sql_gives_what_predict_gives(hard_case, run):
    model, table = hard_case
    assert run(Rules(model).sql(), table) == model.predict(table).tolist()


def test_measured_rules_count_the_rows_that_predict_sends_there(hard_case):
    model, table = hard_case
    rules = list(Rules(model).measured_on(table, model.predict(table)))
    assert {rule.confidence for rule in rules} == {1, None}
    assert sum(rule.rows for rule in rules) == table.num_rows


@both_engines
def test_a_tree_of_depth_250_and_one_of_2000_leaves_fit_the_parsers(run):
    rng = np.random.default_rng(0)
    model = RuleTreeClassifier.as_published(confidence=None, min_samples_leaf=1)
    for X, y in [
        (np.arange(250)[:, None], np.arange(250) % 2),
        (rng.random((6500, 2)), rng.integers(2, size=6500)),
    ]:
        table = pa.table({f"x{column}": values for column, values in enumerate(X.T)})
        assert run(Rules(model.fit(X, y)).sql(), table) == model.predict(X).tolist()
    assert model.n_leaves_ > 2000


@both_engines
@pytest.mark.parametrize("labels", [[True, False], [-7, 2**40], [1.0, 2.0], ["only", "only"]])
def test_classes_keep_their_type(run, labels):
    table = pa.table({"x": [0, 1] * 5})
    assert run(Rules(RuleTreeClassifier().fit(table, labels * 5)).sql(), table) == labels * 5


def test_durations_and_dictionaries_in_duckdb():
    waits = pa.array([datetime.timedelta(seconds=seconds) for seconds in (-0.75, -0.5, 90, 200_000)] * 10)
    table = pa.table({"wait": waits, "kind": pa.array(["a"] * 20 + ["b"] * 20).dictionary_encode()})
    labels = [0, 1, 2, 3] * 5 + [4] * 20
    assert in_duckdb(Rules(RuleTreeClassifier().fit(table, labels)).sql(), table) == labels


@both_engines
def test_numbers_are_read_as_the_same_floats(run):
    rng = np.random.default_rng(0)
    numbers = [0.164118, 4.91e-06, 6649.631403819149, -0.5, 0.0, 5e-324, math.ulp(0) * 12345, 1.7e308]
    for digits, reach in [(3, 300), (6, 5), (17, 5), (17, 300)]:
        sizes = rng.normal(size=400) * 10.0 ** rng.integers(-reach, reach, 400)
        numbers += [float(f"{size:.{digits}g}") for size in sizes]
    expression = (
        f"CASE n {' '.join(f'WHEN {n} THEN {_double(number)}' for n, number in enumerate(numbers))} END"
    )
    assert run(expression, pa.table({"n": range(len(numbers))})) == numbers


def test_a_nul_character_is_refused():
    model = RuleTreeClassifier().fit(pa.table({"x": [0, 1] * 5}), pa.array(["a\0b", "c"] * 5))
    with pytest.raises(HedgerowError, match="NUL"):
        Rules(model).sql()
