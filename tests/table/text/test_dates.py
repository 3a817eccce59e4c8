from datetime import date, datetime, time, timedelta

import numpy as np
import pytest

from hedgerow.errors import HedgerowError


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("2024-01-31", date(2024, 1, 31)),
        ("2024-1-5", date(2024, 1, 5)),
        ("31/01/24", date(2024, 1, 31)),
        ("1/31/99", date(1999, 1, 31)),
        ("01.02.2024", date(2024, 2, 1)),
        ("Wed, 31st January 2024", date(2024, 1, 31)),
        ("Sept. 5, 2024", date(2024, 9, 5)),
        ("2024年1月31日", date(2024, 1, 31)),
        ("Dec-2015", date(2015, 12, 1)),
        ("2015-12", date(2015, 12, 1)),
        ("2024-01-31 00:00:00", date(2024, 1, 31)),
        ("1/31/2024 12:05 AM", datetime(2024, 1, 31, 0, 5)),
        ("2024-01-31T10:00:00.25Z", datetime(2024, 1, 31, 10, 0, 0, 250_000)),
        ("2024/01/31 10:00 -03:30", datetime(2024, 1, 31, 13, 30)),
        ("2024-01-31 10:00:00.123456789", datetime(2024, 1, 31, 10, 0, 0, 123_457)),
        ("9:30", time(9, 30)),
        ("12:00:01 pm", time(12, 0, 1)),
        ("30:15:00", timedelta(hours=30, minutes=15)),
        ("-1 days +23:00:00", timedelta(hours=-1)),
    ],
)
def test_spellings(column, cell, value):
    assert column([cell, ""]) == [value, None]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m-%d-%Y", "%Y.%m.%d", "%a %d %B %Y", "%d/%m/%y"])
def test_random_moments_come_back(column, form):
    seconds = np.random.default_rng(0).integers(0, 2_000_000_000, 300).tolist()
    moments = [datetime(1970, 1, 1) + timedelta(seconds=second) for second in seconds]
    order = "dmy" if form.endswith("%y") else None
    assert column([moment.strftime(f"{form} %I:%M:%S %p") for moment in moments], date_order=order) == moments


@pytest.mark.parametrize(
    ("order", "value"), [("dmy", date(2003, 2, 1)), ("mdy", date(2003, 1, 2)), ("ymd", date(2001, 2, 3))]
)
def test_an_ambiguous_date_asks_for_the_order(column, order, value):
    with pytest.raises(HedgerowError, match=r"row 2, column 'x': the date '01/02/03'.*--date-order"):
        column(["01/02/03"])
    assert column(["01/02/03"], date_order=order) == [value]


@pytest.mark.parametrize(
    "cells", [["24/01/31", "24/02/07", "24/02/09"], ["13/01/2020", "01/13/2020", "01/02/2020"]]
)
def test_a_year_that_may_be_first_and_mixed_orders_are_not_guessed(column, cells):
    with pytest.raises(HedgerowError, match="--date-order"):
        column(cells)


def test_a_late_row_or_another_column_shows_the_order(column, read, small_batches):
    assert column(["01/02/2020"] * 100 + ["01/13/2020"])[0] == date(2020, 1, 2)
    assert read("a,b\n01/02/2020,13/02/2020\n")["a"] == [date(2020, 2, 1)]


def test_a_day_that_does_not_exist_is_named(column):
    with pytest.warns(match="row 3, column 'x': '2023-02-30' is not a date"):
        assert column(["2023-02-01", "2023-02-30", "2023-02-03"])[1] is None


def test_eight_digits_are_a_date_when_told(column):
    assert column(["20240131"]) == [20240131]
    assert column(["20240131"], types={"x": "date"}) == [date(2024, 1, 31)]


def test_one_impossible_day_does_not_put_the_year_first(column):
    with pytest.raises(HedgerowError, match="--date-order"):
        column(["15/01/24", "16/01/24", "31/02/24"])
