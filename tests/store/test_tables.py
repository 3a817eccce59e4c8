import datetime
import io

import pyarrow as pa
import pyarrow.parquet
import pytest

from hedgerow import HedgerowError
from hedgerow.store.tables import spreadsheet_text, table_writer


def as_csv(*tables):
    with table_writer(stream := io.BytesIO(), tables[0].schema) as write:
        for table in tables:
            write(table)
    return stream.getvalue().decode()


@pytest.mark.parametrize("cell", ["=1+1", "+ve", "-2+3", "@SUM(A1)", "\t=1", " =A1", "-\n1"])
def test_a_formula_becomes_text(cell):
    assert spreadsheet_text(pa.array([cell]))[0].as_py() == f"'{cell}"


@pytest.mark.parametrize("cell", ["-1", "+1", "-0.5e3", "-1,5", "+3%", "+", "-", "<=50K", "007", "a=b"])
def test_other_cells_stay_as_typed(cell):
    assert spreadsheet_text(pa.array([cell]))[0].as_py() == cell


def test_names_and_levels_are_guarded_and_numbers_are_not():
    levels = pa.array(["=1", None]).dictionary_encode()
    table = pa.table({"@name": levels, "n": [-1.5, None], "day": [datetime.date(2024, 1, 2), None]})
    assert as_csv(table) == "'@name,n,day\n'=1,-1.5,2024-01-02\n,,\n"


def test_quotes_begin_with_the_batch_that_needs_them():
    assert as_csv(pa.table({"a": ["x"]}), pa.table({"a": ['"y",z']})) == 'a\nx\n"""y"",z"\n'


def test_a_nested_column_is_refused_as_text():
    with pytest.raises(HedgerowError, match=r"Write \.parquet"):
        as_csv(pa.table({"a": [[1]]}))


def test_parquet_keeps_the_first_batchs_types_or_nothing(tmp_path):
    def write_both(first, second):
        with table_writer(tmp_path / "out.parquet", pa.table({"a": first}).schema) as write:
            write(pa.table({"a": first}))
            write(pa.table({"a": second}))

    write_both(["x"], [1])
    with pytest.raises(HedgerowError, match="changes its type"):
        write_both([1], ["x"])
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pydict() == {"a": ["x", "1"]}
