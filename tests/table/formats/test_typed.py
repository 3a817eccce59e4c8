import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hedgerow import read_table
from hedgerow.errors import HedgerowError
from hedgerow.table.formats import typed


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_parquet_keeps_its_types_unless_told(read):
    columns = {"zip": ["1", "NA"], "n": [-999, 2], "price": ["1,5", "2"]}
    assert read(parquet(**columns), "t") == read(gzip.compress(parquet(**columns)), "t") == columns
    found = read(parquet(**columns), missing=["-999", "NA"], types={"price": "number"})
    assert found == {"zip": ["1", None], "n": [None, 2], "price": [1.5, 2]}


def test_the_types_of_several_files_widen_or_are_refused(write):
    paths = [write(parquet(a=cells), f"{i}.parquet") for i, cells in enumerate([[1], [None], [2.5], ["x"]])]
    assert read_table(paths[:3])["a"].to_pylist() == [1, None, 2.5]
    with pytest.raises(HedgerowError, match="'a' is double in one file"):
        read_table(paths)


def test_a_spooled_parquet_file_has_the_same_values(train, numbers_of, small_batches, monkeypatch):
    monkeypatch.setattr(typed, "_CELLS_PER_BATCH", 1)
    rng = np.random.default_rng(0)
    words = pa.array(rng.choice(["a", "b", None], 2_000))
    columns = {"word": words, "level": words.dictionary_encode(), "flag": rng.random(2_000) < 0.5}
    rows = train(parquet(**columns, y=np.tile([0, 1, np.nan, 1], 500)))
    assert (rows.X.release is not None, rows.n_unlabelled, rows.y[:3].tolist()) == (True, 500, [0, 1, 1])
    np.testing.assert_array_equal(
        numbers_of(rows.X), numbers_of(pa.table(columns))[np.arange(2_000) % 4 != 2]
    )


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1", "U3"])
def test_an_array_has_columns_by_position(read, dtype):
    assert read(npy(np.array([[1, 2], [3, 4]]).astype(dtype))) == {"column1": [1, 3], "column2": [2, 4]}


def test_a_structured_array_has_names(read):
    assert read(npy(np.array([(1, "x")], [("a", "i4"), ("b", "U1")]))) == {"a": [1], "b": ["x"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (parquet(a=[1])[:-9], "cut off"),
        (npy(np.ones((9, 9)))[:-9], "cut off"),
        (npy(np.ones((2, 2), object)), "could run code"),
        (npy(np.ones(3)), r"shape \(3,\)"),
    ],
    ids=["parquet", "npy", "objects", "vector"],
)
def test_bad_files_are_refused(read, content, cause):
    with pytest.raises(HedgerowError, match=cause):
        read(content)


def test_a_nested_column_is_read_but_not_learnt_from(read, train):
    content = parquet(a=[1, 2], tags=[[1], []], y=["p", "q"])
    assert read(content)["tags"] == [[1], []]
    with pytest.raises(HedgerowError, match="'tags'"):
        train(content)
    assert train(content, drop=["tags"]).X.names == ["a"]


def test_the_levels_of_several_files_may_outgrow_their_index(write):
    names = [f"level {number}" for number in range(200)]
    parts = [
        pa.array(half).cast(pa.dictionary(pa.int8(), pa.string())) for half in (names[:100], names[100:])
    ]
    paths = [write(parquet(a=part), f"{number}.parquet") for number, part in enumerate(parts)]
    assert read_table(paths)["a"].to_pylist() == names
