import tempfile

import numpy as np
import pytest

from hedgerow import read_table
from hedgerow.errors import HedgerowError
from hedgerow.table import assembling
from hedgerow.table.inputs import MatrixTable, as_table
from hedgerow.table.reading import Source
from hedgerow.table.schema import Schema

TEXT = "id,size,colour,y\n" + "".join(
    f"0{n:03},{n / 4},{['red', 'blue', ''][n % 3]},{n % 2}\n" for n in range(300)
)


@pytest.mark.parametrize("target", ["y", "Y", "4", -1])
def test_columns_are_given_by_name_or_position(train, target):
    rows = train(TEXT, target, drop=["1"])
    assert (rows.target, rows.X.names) == ("y", ["size", "colour"])


@pytest.mark.parametrize(
    ("text", "target", "cause"),
    [
        (TEXT, "color", "Did you mean 'colour'"),
        (TEXT, "5", "from 1 to 4"),
        ("1,2\n3,4\n", "y", "no header.*position"),
        ("x:y\n1:2\n", "y", "--separator"),
        ("y\na\nb\n", "y", "no column left"),
    ],
    ids=range(5),
)
def test_a_target_that_is_not_there(train, text, target, cause):
    with pytest.raises(HedgerowError, match=cause):
        train(text, target)


@pytest.mark.parametrize("rows_in_place", [1, 1_000])
def test_a_large_file_maps_a_spool_with_the_same_values(
    train, numbers_of, request, monkeypatch, rows_in_place
):
    monkeypatch.setattr(assembling, "_FEWEST_ROWS_IN_PLACE", rows_in_place)
    small = train(TEXT).X
    request.getfixturevalue("small_batches")
    large = train(TEXT).X
    assert (small.release, callable(large.release)) == (None, True)
    np.testing.assert_array_equal(numbers_of(large), numbers_of(small))
    np.testing.assert_array_equal(numbers_of(large.take(np.array([250, 3]))), numbers_of(small)[[250, 3]])


def test_a_spool_that_cannot_be_written_says_what_to_do(train, small_batches, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    with pytest.raises(HedgerowError, match="TMPDIR"):
        train(TEXT)


def test_batches_keep_the_order_and_columns_as_typed(learn, write, small_batches):
    schema = learn(TEXT)
    with Source([write(TEXT)]) as source:
        assert source.names == ["id", "size", "colour", "y"]
        batches = list(source.batches_keeping(schema, ["ID"]))
    assert len(batches) > 10
    assert [size for X, _ in batches for size in X.column(1).to_pylist()] == [n / 4 for n in range(300)]
    assert [cell for _, kept in batches for cell in kept["id"].to_pylist()] == [
        f"0{n:03}" for n in range(300)
    ]


def test_batches_are_read_only_a_little_ahead(learn, write, small_batches):
    schema = learn(TEXT)
    with Source([write(TEXT), write("no such columns\n1\n", "later.csv")]) as source:
        batches = source.batches(schema)
        assert next(batches).n_rows < 30
        with pytest.raises(HedgerowError, match=r"later\.csv"):
            list(batches)


def test_a_table_from_read_table_carries_its_spellings_into_a_model(write, read):
    schema = Schema.learn(as_table(read_table(write("a;b\n1,5;x\n"))))
    assert read("a;b\n1,500;x\n", schema=schema)["a"] == [1.5]


@pytest.mark.parametrize(
    ("first", "cell", "is_matrix"), [("size", "7", True), ("id", "7", False), ("size", str(2**60), False)]
)
def test_a_wide_file_of_plain_numbers_is_one_matrix(train, numbers_of, first, cell, is_matrix):
    names = [first, *(f"gene{number}" for number in range(1_000)), "y"]
    X = train(f"{','.join(names)}\n{cell},{'0.1,' * 1_000}a\n{int(cell) + 1},{',' * 1_000}b\n").X
    assert (isinstance(X, MatrixTable), X.names) == (is_matrix, names[:-1])
    np.testing.assert_array_equal(numbers_of(X)[:, 1:], [[0.1] * 1_000, [np.nan] * 1_000])
