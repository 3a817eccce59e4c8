import numpy as np
import pytest

from hedgerow import read_table
from hedgerow.errors import HedgerowError
from hedgerow.table.inputs import as_table
from hedgerow.table.schema import Schema

BODY = "".join(f"{row},{row}.5,{row % 7},{'ab'[row % 2]}\n" for row in range(40))
UNNAMED = ["column1", "column2", "column3", "column4"]


@pytest.mark.parametrize(
    ("top", "names", "n_rows"),
    [
        ("", UNNAMED, 40),
        ("| a comment\n", UNNAMED, 40),
        (",?,,a\n", UNNAMED, 41),
        (",,,a\n", UNNAMED, 41),
        ("0,1,2,a\n", UNNAMED, 41),
        ("5,,,\n", UNNAMED, 41),
        ("0,1,2,label\n", ["0", "1", "2", "label"], 40),
        (",x,y,z\n", ["", "x", "y", "z"], 40),
        ("x,y,z\n", ["", "x", "y", "z"], 40),
        ("w,,y,z\n", ["w", "column2", "y", "z"], 40),
        ("id,2020,size,z\n", ["id", "2020", "size", "z"], 40),
        ('"two\nlines",x,y,z\n', ["two\nlines", "x", "y", "z"], 40),
        ("in,in,out,out\nw,x,y,z\n", ["w", "x", "y", "z"], 40),
        ("w,x,y,z\n?,?,?,a\n", ["w", "x", "y", "z"], 41),
    ],
)
def test_the_header_is_found_and_no_row_is_lost(read, top, names, n_rows):
    found = read(top + BODY)
    assert (list(found), len(found[names[0]])) == (names, n_rows)


def test_tables_of_words_alone(read):
    rows = "red,big,yes\nred,small,no\nblue,big,no\n"
    assert list(read("colour,size,sold\n" + rows)) == ["colour", "size", "sold"]
    assert read(rows)["column1"] == ["red", "red", "blue"]


def test_a_header_of_numbers_is_settled_by_the_target_or_the_option(read, train):
    text = "400,410,420,kind\n" + BODY
    with pytest.raises(HedgerowError, match=r"'kind'.*--header or --no-header"):
        read(text)
    assert list(read(text, header=True)) == ["400", "410", "420", "kind"]
    assert read(text, header=False)["column4"][0] == "kind"
    assert train(text, "kind").X.names == ["400", "410", "420"]


def test_skip_rows_passes_over_a_table_above(read):
    assert list(read("p,q,r,s\n1,2,3,4\nw,x,y,z\n" + BODY, skip_rows=2)) == ["w", "x", "y", "z"]
    with pytest.raises(HedgerowError, match="--skip-rows"):
        read(BODY, skip_rows=99)


@pytest.mark.parametrize("last", ["Total,3,no", "Sum,3,4"])
def test_a_last_row_that_is_only_called_total_stays(read, last):
    assert read(f"part,n,m\nknee,1,{last[-1]}\nhip,2,{last[-1]}\n{last}\n")["n"] == [1, 2, 3]


@pytest.mark.parametrize(("text", "cause"), [("a,b,a\n1,2,3\n", "2 columns named 'a'"), ("a,b\n", "no rows")])
def test_duplicate_names_and_a_header_alone_are_refused(read, text, cause):
    with pytest.raises(HedgerowError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("found", "clean"), [("adult.data.gz", "adult-train.csv.gz"), ("crx.data", "credit-approval.csv")]
)
def test_public_files_as_found_equal_their_clean_copies(shared_data, found, clean):
    assert (
        read_table(shared_data / "as-found" / found).columns
        == read_table(shared_data / "papers" / clean).columns
    )


def test_a_row_that_equals_a_header_of_numbers_stays(read):
    assert read("0,1,2\n5,5,5\n0,1,2\n") == {"0": [5, 0], "1": [5, 1], "2": [5, 2]}


@pytest.mark.parametrize("top", ["", "0,1\n", "a,b\n"])
def test_a_model_of_an_array_reads_files_with_any_header(read, top):
    schema = Schema.learn(as_table(np.ones((2, 2))))
    assert read(top + "1.5,2.5\n", schema=schema) == {"x0": [1.5], "x1": [2.5]}


def test_a_boolean_in_the_first_row_is_no_sign_of_a_header(read):
    assert read("1,2.5,False,inf\n3,4.5,True,5\n")["column3"] == [False, True]
