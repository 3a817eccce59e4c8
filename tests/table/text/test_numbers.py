import math

import numpy as np
import pyarrow as pa
import pytest

from hedgerow import read_table
from hedgerow.errors import HedgerowError
from hedgerow.table.text.forms import parse, parse_together


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["+1", "1e3", ".5", "5.", "-inf", "1e258"], [1, 1000, 0.5, 5, -math.inf, 1e258]),
        (["1,234", "12", "1,234,567.5"], [1234, 12, 1234567.5]),
        (["1,234", "999"], [1234, 999]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["12,34,567", "1"], [1234567, 1]),
        (["1.5", "2,5", "3.5"], [1.5, 2.5, 3.5]),
        (["\u22123", "(1,200.50)", "7"], [-3, -1200.5, 7]),
        (["$1,200", "-$5", "($7)", "$-2", "9"], [1200, -5, -7, -2, 9]),
        (["12,50 €", "1.000,00 €"], [12.5, 1000]),
        (["12.3%", "7 %"], [0.123, 0.07]),
        (["36 months", "60 months"], [36, 60]),
        (["20 °C", "-4.5°C"], [20, -4.5]),
        (["1", "-", "none", "NaN", "#DIV/0!", "."], [1, None, None, None, None, None]),
        (["9007199254740993", "-9007199254740992", "?"], [2**53 + 1, -(2**53), None]),
    ],
)
def test_spellings(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7", "042"],
        ["0x10", "0x11", "0x12"],
        ["1st", "2nd", "3rd"],
        ["5 kg", "7 lb", "6 kg", "9 lb"],
        ["10.0.0.1", "10.0.0.2"],
        ["18-25", "26-35", "36-45"],
        ["12345678901234567890", "12345678901234567891"],
        ["0", "1", "2", "3+"] * 5,
    ],
)
def test_codes_stay_text(column, cells):
    assert column(cells) == cells


def test_many_padded_numbers_are_numbers(column):
    assert column([f"{number:05}" for number in range(40)]) == list(range(40))


@pytest.mark.parametrize(("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)])
def test_an_ambiguous_number_among_semicolons_asks_for_the_mark(column, cell, point, comma):
    with pytest.raises(HedgerowError, match=f"row 3, column 'x': '{cell}'.*--decimal"):
        column(["7", cell], ";")
    assert column(["7", cell], ";", decimal=".") == [7, point]
    assert column(["7", cell], ";", decimal=",") == [7, comma]


@pytest.mark.parametrize(("other", "value"), [("0,5", 1234), ("0.5", 1.234)])
def test_another_column_shows_the_mark(read, other, value):
    assert read(f"a;b\n1.234;{other}\n")["a"] == [value]


def test_a_column_with_both_marks_is_not_guessed(column):
    with pytest.raises(HedgerowError, match="--decimal"):
        column(["1.5", "2,5", "1,234"])


def test_a_fraction_after_many_whole_numbers_is_kept(write, small_batches):
    found = read_table(write("a,b\n" + "1,x\n" * 3_000 + "1.6,x\n"))["a"].to_pylist()
    assert found == [1] * 3_000 + [1.6]


def test_the_last_row_can_show_the_mark(column, small_batches):
    assert column(["1.234"] * 200 + ["0,5"], ";") == [1234] * 200 + [0.5]


def test_the_users_marks_match_by_value(column):
    assert column(["1.5", "-999", "-999.0", "n.d."], missing=["-999", "n.d."]) == [1.5, None, None, None]


def test_points_among_tabs_are_decimal_unless_hundreds_stand_beside_them(column):
    assert column(["1.234", "5.678", "0"], "\t") == [1.234, 5.678, 0]
    with pytest.raises(HedgerowError, match="--decimal"):
        column(["1.234", "950"], "\t")


def test_one_slip_of_a_comma_does_not_make_thousands(read):
    with pytest.raises(HedgerowError, match="--decimal"):
        read('a,b\n1.234,0.5\n"2,5",0.5\n')


@pytest.mark.parametrize("marks", [(), ("-999",)])
def test_columns_parsed_together_are_as_each_alone(marks):
    rng = np.random.default_rng(0)
    pools = [
        ["1", "-20", "-999", "3e2", None],
        ["0.5", "-1.25", "7", "-999.0", "inf", "nan", None],
        ["1.234", "2.500", "3"],
        ["12.0", "5.0"],
        ["007", "12"],
        ["9007199254740993", "1"],
        [None],
        ["1", "n/a"],
    ]
    n_quick = 0
    for _ in range(300):
        chosen = rng.choice(rng.integers(len(pools), size=2), 4)
        columns = [pa.array(rng.choice(np.array(pools[pool], object), 3), pa.string()) for pool in chosen]
        for cells, parsed in zip(columns, parse_together(columns, marks), strict=True):
            n_quick += parsed is not None
            assert parsed is None or parsed == parse(cells, "x", None, marks), cells
    assert n_quick > 100
