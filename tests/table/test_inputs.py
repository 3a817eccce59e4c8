import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from hedgerow.errors import HedgerowError
from hedgerow.table import inputs
from hedgerow.table.inputs import as_table

COLUMNS = {"n": [1.5, None, 3.0] * 4, "word": ["b", "a", None] * 4}
EXPECTED = [[1.5, 2], [np.nan, 1], [3, np.nan]] * 4
MATRIX = np.arange(60.0).reshape(20, 3)


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        pa.record_batch,
        lambda columns: pa.table(columns).to_pylist(),
        lambda columns: list(zip(*columns.values(), strict=True)),
        lambda columns: np.array(list(columns.values()), object).T,
    ],
)
def test_every_container_gives_the_same_numbers(numbers_of, make):
    np.testing.assert_array_equal(numbers_of(make(COLUMNS)), EXPECTED)


def test_a_matrix_is_not_copied_and_a_mask_is_a_gap(numbers_of):
    assert as_table(MATRIX).matrix is MATRIX
    np.testing.assert_array_equal(numbers_of(np.ma.array([[1, 2]], mask=[[0, 1]])), [[1, np.nan]])


def test_repeated_sparse_entries_add_up_in_a_copy(numbers_of):
    X = scipy.sparse.csr_array(([1.0, 2.0], [1, 1], [0, 2]), shape=(1, 2))
    assert (numbers_of(X).tolist(), X.nnz) == ([[0, 3]], 2)


@pytest.mark.parametrize(
    "X",
    [
        MATRIX,
        scipy.sparse.csc_array(MATRIX),
        pa.concat_tables(pa.table(list(part.T), list("abc")) for part in np.split(MATRIX, 4)),
    ],
    ids=["matrix", "sparse", "chunks"],
)
@pytest.mark.parametrize("most_copied", [0, 1 << 20])
def test_taking_rows_and_columns_is_indexing(numbers_of, monkeypatch, X, most_copied):
    monkeypatch.setattr(inputs, "_MAX_BYTES_COPIED", most_copied)
    rows, mask = np.array([19, 0, 7, 7, 12]), np.array([True, True, False, True, True])
    table = as_table(X).take(rows).select([2, 0]).take(mask)
    np.testing.assert_array_equal(numbers_of(table), MATRIX[rows][mask][:, [2, 0]])
    assert table.column(0, slice(1, 3)).to_pylist() == [2, 23]


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.ones(3), "Reshape"),
        (pd.Series([1]), "Reshape"),
        (np.ones((0, 2)), "0 sample"),
        (np.ones((2, 0)), "0 feature"),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1], "b": [1, 2]}, "differ in shape"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns named 'a'"),
        (np.ones((2, 2), complex), "Complex"),
        (scipy.sparse.csr_array((1, 1 << 27)), "the limit"),
    ],
)
def test_what_is_no_table_is_refused(X, cause):
    with pytest.raises(HedgerowError, match=cause):
        as_table(X)
