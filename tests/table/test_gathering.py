import pytest

from hedgerow import read_table
from hedgerow.errors import HedgerowError

NUMBERS = [str(number) for number in range(200)]
WORDS = [f"word {number}" for number in range(200)]


@pytest.fixture(params=["one batch", "many"], autouse=True)
def batching(request):
    if request.param == "many":
        request.getfixturevalue("small_batches")


@pytest.mark.parametrize("place", [0, 150, 200])
def test_one_stray_word_is_named_and_missing(column, place):
    with pytest.warns(match=f"t.csv, row {place + 2}, column 'x': 'lots' is not a number"):
        found = column([*NUMBERS[:place], "lots", *NUMBERS[place:]])
    assert found == [*range(place), None, *range(place, 200)]


@pytest.mark.parametrize("n_words", [30, 300])
def test_one_word_in_many_rows_leaves_numbers_numbers(column, n_words):
    with pytest.warns(match=f"'refused' is not a number, nor are {n_words - 1} more"):
        assert column(["refused"] * n_words + NUMBERS) == [None] * n_words + list(range(200))


def test_many_words_make_a_category_whose_numbers_stay_as_typed(column):
    cells = ["1.50", "+2", *NUMBERS, *WORDS[:100]]
    assert column(cells) == cells


def test_a_near_miss_is_explained(column):
    with pytest.warns(match=r"counts as a category.*--type x=number"):
        assert column(NUMBERS + WORDS[:10])[0] == "0"
    with pytest.warns(match="count as missing"):
        assert column(NUMBERS + WORDS[:10], types={"X": "number"})[199:201] == [199, None]


@pytest.mark.parametrize(("cell", "values"), [("5", [None, 5]), ("red", ["None", "red"])])
def test_a_column_that_starts_with_gaps(column, cell, values):
    assert column([""] * 100 + ["None"] * 100 + [cell])[-2:] == values


def test_a_type_that_no_cell_has_is_refused(column):
    with pytest.raises(HedgerowError, match=r"'word 0' is not a date.*--type"):
        column(WORDS, types={"x": "date"})


def test_each_file_may_have_its_own_style(write):
    paths = [write("a;b\n1.234;x\n0,5;x\n", "de.csv"), write("a,b\n1.234,x\n0.5,x\n", "en.csv")]
    assert read_table(paths)["a"].to_pylist() == [1234, 0.5, 1.234, 0.5]


def test_files_with_other_columns_are_refused(write):
    with pytest.raises(HedgerowError, match="only one has 'c'"):
        read_table([write("a,b\n1,2\n", "1.csv"), write("a,b,c\n1,2,3\n", "2.csv")])
