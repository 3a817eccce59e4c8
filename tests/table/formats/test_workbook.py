from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from hedgerow import read_table
from hedgerow.errors import HedgerowError

ROWS = [["a", "b", "y"], [1, 2.5, "x"], [3, 4.5, "z"]]


@pytest.fixture
def book(strict):
    def save(epoch=None, **sheets):
        book = openpyxl.Workbook()
        book.epoch = epoch or book.epoch
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save("t.xlsx")
        return "t.xlsx"

    return save


@pytest.mark.parametrize("epoch", [None, CALENDAR_MAC_1904])
def test_cells_keep_their_values(book, epoch):
    columns = {
        "tiny": [1e-12, 123456789.1234567],
        "day": [date(2020, 1, 2), None],
        "moment": [datetime(2020, 1, 2), datetime(2020, 1, 2, 3, 4, 5, 600_000)],
        "clock": [time(0, 0), time(3, 4)],
        "flag": [True, False],
        "code": ["007", "1"],
    }
    path = book(epoch, data=[list(columns), *zip(*columns.values(), strict=True)])
    assert read_table(path).to_pydict() == columns


def test_durations_of_over_a_day(book):
    spans = [timedelta(hours=3), timedelta(hours=30), timedelta(days=40), timedelta(days=400)]
    assert read_table(book(data=[["a", "b"], *([span, 1] for span in spans)]))["a"].to_pylist() == spans


def test_a_true_number_beside_decimal_commas_is_not_a_thousand(book):
    assert read_table(book(data=[["a"], [1.234], ["2,5"], ["3,5"]]))["a"].to_pylist() == [1.234, 2.5, 3.5]


def test_notes_are_passed_over_and_two_tables_need_the_option(book):
    assert read_table(book(notes=[["Read me"], ["first"]], data=ROWS)).num_rows == 2
    path = book(old=ROWS, new=ROWS[:2])
    with pytest.raises(HedgerowError, match=r"'old', 'new'.*--sheet"):
        read_table(path)
    assert read_table(path, sheet="NEW").num_rows == 1
    with pytest.raises(HedgerowError, match="no sheet 'newer'"):
        read_table(path, sheet="newer")


def test_a_stray_word_is_named_by_the_sheets_row(book):
    path = book(data=[[], ["Title"], *ROWS, *ROWS[1:], ["lots", 1, "x"]])
    with pytest.warns(match="row 8, column 'a': 'lots'"):
        assert read_table(path)["a"].to_pylist() == [1, 3, 1, 3, None]


def test_a_cut_or_empty_workbook_is_refused(book, read):
    with pytest.raises(HedgerowError, match="cut off"):
        read(Path(book(data=ROWS)).read_bytes()[:-200], "cut.xlsx")
    with pytest.raises(HedgerowError, match="empty"):
        read_table(book())


def test_a_stray_cell_in_the_far_corner_is_refused(book):
    opened = openpyxl.load_workbook(path := book(data=ROWS))
    opened["data"]["XFD1048576"] = "oops"
    opened.save(path)
    with pytest.raises(HedgerowError, match="17,179,869,184 cells, and the limit"):
        read_table(path)
