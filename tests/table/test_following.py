from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from hedgerow import read_table
from hedgerow.errors import HedgerowError
from hedgerow.table.inputs import as_table
from hedgerow.table.schema import Schema

GERMAN = "n;day;code;y\n1.234,5;13/02/2020;007;a\n-9;01/02/2020;A1;b\n1.500;02/02/2020;007;a\n"
PLAIN = "n,day,town,y\n1,2020-01-01,Leeds,a\n2,2020-01-02,York,b\n"


def test_a_row_alone_is_read_as_in_training(learn, read):
    schema = learn(GERMAN, missing=["-9"])
    header, *lines = GERMAN.splitlines()
    assert [read(f"{header}\n{line}\n", schema=schema) for line in lines[1:]] == [
        {"n": [None], "day": [datetime(2020, 2, 1)], "code": ["A1"]},
        {"n": [1500], "day": [datetime(2020, 2, 2)], "code": ["007"]},
    ]


def test_a_file_in_another_style_is_read_in_its_own(learn, read):
    found = read("n,day,code\n1.500,01/02/2020,7\n2,01/13/2020,a1\n", schema=learn(GERMAN))
    assert (found["n"], found["day"][0], found["code"]) == ([1.5, 2], datetime(2020, 1, 2), ["007", None])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n,day,town\n1,01/02/2020,York\n", "--date-order"),
        ("n;day;town\n1.500;2020-01-01;York\n", "--decimal"),
        ("n,day,towm\n1,2020-01-01,York\n", r"t\.csv lacks the column 'town'.*Did you mean 'towm'"),
        ("1,2020-01-01,York\n", "no header.*--no-header"),
        ("n,day,town\n", "no rows"),
        ("n,day,town\n" + "".join(f"1,4500{i},York\n" for i in range(9)), "'45000' is not a date"),
    ],
)
def test_what_cannot_be_read_as_in_training_is_refused(learn, read, text, cause):
    with pytest.raises(HedgerowError, match=cause):
        read(text, schema=learn(PLAIN))


def test_a_late_row_that_overturns_the_order_stops_the_reading(learn, read, small_batches):
    with pytest.raises(HedgerowError, match="--date-order"):
        read("n;day;code\n" + "1;01/02/2020;A1\n" * 100 + "1;01/13/2020;A1\n", schema=learn(GERMAN))


def test_a_stray_word_is_missing_and_named(learn, read):
    with pytest.warns(match="row 2, column 'n': 'lots' is not a number"):
        assert read("town,n,day\nYORK.,lots,\n", schema=learn(PLAIN)) == {
            "n": [None],
            "day": [None],
            "town": ["York"],
        }


def test_another_unit_is_not_taken_for_the_trained_one(learn, read):
    schema = learn("w,y\n5 kg,a\n6 kg,b\n")
    with pytest.warns(match="'9 lb' is not a number in kg"):
        assert read("w,y\n7kg,\n8,\n9 lb,\n", schema=schema) == {"w": [7, 8, None]}


def test_a_column_of_unseen_levels_is_pointed_out(learn, read):
    with pytest.warns(match="none of the values of column 'town'"):
        read("n,day,town\n" + "1,,LDS\n" * 30, schema=learn(PLAIN))


@pytest.mark.parametrize("row", ["b,9,red,7", "9,red", ",9,red,"])
def test_a_file_with_no_header_has_the_training_files_columns_or_the_models(learn, read, row):
    schema = learn("a,1,red,5\nb,2,red,6\n", target=1, drop=[-1])
    assert read(row, schema=schema) == {"column2": [9], "column3": ["red"]}
    with pytest.raises(HedgerowError, match="matched by position"):
        read("9,red,7", schema=schema)


def test_a_model_of_a_frame_reads_the_frames_files(strict, numbers_of):
    frame = pd.DataFrame(
        {
            "flag": [True, False],
            "grade": pd.Categorical([1, 2]),
            "padded": [" a", "?"],
            "moment": pd.to_datetime(["2020-01-01 10:00+02:00", None]),
            "span": pd.to_timedelta([1.5, -30], "h"),
            "big": [2**60, 2**60 + 1],
        }
    )
    schema = Schema.learn(as_table(frame))
    frame.to_csv("t.csv")
    frame.to_parquet("t.parquet")
    for path in ("t.csv", "t.parquet"):
        np.testing.assert_array_equal(numbers_of(read_table(path, schema=schema), schema), numbers_of(frame))


def test_an_optional_column_may_be_absent(learn, read):
    schema = replace(learn(PLAIN), optional=frozenset([1]))
    assert read("n,town\n1,York\n", schema=schema)["day"] == [None]
