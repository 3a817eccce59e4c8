import csv
import io
import random
from contextlib import suppress

import pytest

from hedgerow.errors import HedgerowError
from hedgerow.table.formats import part

ROWS = "a,b,c\n" + "1,x,2\n" * 100


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("1,x", "row 102 has 2 cells.*cut off"),
        ('1,x,"2', "row 102 opens a quotation mark"),
        ("1,x\n1,x,2\n", "row 102 has 2 cells.*a cell for each column"),
        ("1,Smith, J,2\n", "row 102 has 4 cells.*quotes"),
        ('1,"two\nlines",2\n\n1\n', "row 105 has 1 cell,"),
    ],
)
def test_a_broken_row_is_named(read, small_batches, ending, cause):
    with pytest.raises(HedgerowError, match=cause):
        read(ROWS + ending)


def test_a_cell_pushed_into_the_margin_is_refused(read):
    with pytest.raises(HedgerowError, match="row 302 has '2' outside"):
        read("a,b,c,\n" + "1,x,2,\n" * 300 + "1,Smith,J,2\n")


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("1,5;2,5\n3,5;4,5\n", {"column1": [1.5, 3.5], "column2": [2.5, 4.5]}),
        ("a,b\nx;y;z,1\nu;v;w,2\n", {"a": ["x;y;z", "u;v;w"], "b": [1, 2]}),
        ("a\tb\nx, y, z\t1\nu, v, w\t2\n", {"a": ["x, y, z", "u, v, w"], "b": [1, 2]}),
        ("a  b\n 1  2.5\n10 20.5 \n", {"a": [1, 10], "b": [2.5, 20.5]}),
        ('a,b\n5" nail,1\n"say ""hi""",2\n', {"a": ['5" nail', 'say "hi"'], "b": [1, 2]}),
        ("a\n1\n\n3\n\n", {"a": [1, None, 3]}),
    ],
)
def test_separators_and_quotes(read, text, table):
    assert read(text) == table


@pytest.mark.parametrize("seed", range(12))
def test_awkward_cells_survive_any_cut_into_blocks(read, small_batches, seed):
    rng = random.Random(seed)
    pieces = ["a", "b", '"', ",", "\n", "\r\n", " ", "é", ";"]
    cells = [f"x{''.join(rng.choices(pieces, k=rng.randrange(6)))}x" for _ in range(400)]
    rows = [["a", "n", "b"], *([cells[n], n, cells[-n]] for n in range(200))]
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    csv.writer(text := io.StringIO(), quoting=quoting).writerows(rows)
    found = read(text.getvalue(), types={"a": "category", "b": "category"})
    assert list(map(list, zip(*found.values(), strict=True))) == rows[1:]


@pytest.mark.filterwarnings("ignore::hedgerow.errors.HedgerowWarning")
def test_random_text_gives_a_table_or_a_message(read, recwarn):
    rng, n_tables = random.Random(0), 0
    pieces = [
        *',,,,;\t"\n\n\n\r 12.-/:%$\0',
        "NA",
        "abc",
        "01/02/2020",
        "1e999",
        "Total",
        "true",
        "9" * 20,
        "\uff11",
    ]
    for _ in range(400):
        with suppress(HedgerowError):
            n_tables += bool(read("".join(rng.choices(pieces, k=rng.randrange(1, 25)))))
    assert n_tables > 50


def test_too_many_columns_are_refused(read, monkeypatch):
    monkeypatch.setattr(part, "MAX_FILE_COLUMNS", 2)
    with pytest.raises(HedgerowError, match="3 columns, and the limit is 2"):
        read(ROWS)
