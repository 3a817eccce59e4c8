"""Three tables, as CSV and xlsx, in the forms that people save them in. Each must equal the clean file."""

import csv
import datetime
import io
import unicodedata
from functools import cache
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from hedgerow.table.reading import Source
from hedgerow.table.schema import Schema

N_ROWS = 30


@cache
def table(name):
    rng, start = np.random.default_rng(0), datetime.datetime(2023, 1, 1)
    makers = {
        "numeric": {
            "length_mm": lambda: round(rng.normal(0, 9), 2),
            "weight": lambda: int(rng.integers(800, 2_000_000)),
            "volts": lambda: round(rng.uniform(1, 9), 3),
            "price": lambda: round(rng.uniform(0, 9_000), 2) if rng.random() < 0.8 else None,
            "outcome": lambda: str(rng.choice(["007", "1", "Yes"])),
        },
        "mixed": {
            "home_town": lambda: str(rng.choice(["Leeds", "São Paulo", "Paris, TX", "北京"])),
            "amount": lambda: int(rng.integers(100, 90_000)),
            "housing": lambda: str(rng.choice(["owns", "rents", "None"])) if rng.random() < 0.8 else None,
            "years": lambda: round(rng.uniform(0, 30), 1),
            "insured": lambda: bool(rng.random() < 0.5),
            "outcome": lambda: str(rng.choice(["Yes", "No"])),
        },
        "dated": {
            "ordered": lambda: start.date() + datetime.timedelta(int(rng.integers(500))),
            "shipped_at": lambda: start + datetime.timedelta(minutes=int(rng.integers(700_000))),
            "slot": lambda: datetime.time(rng.integers(24), rng.integers(60)),
            "total": lambda: round(rng.uniform(0, 5_000), 2),
            "outcome": lambda: str(rng.choice(["late", "on time"])),
        },
    }[name]
    return [list(makers), *([make() for make in makers.values()] for _ in range(N_ROWS))]


def cells(types, change):
    """Rewrites the features' cells that have one of `types`."""
    return lambda rows: [
        rows[0],
        *(
            [change(cell) if type(cell) in types else cell for cell in row[:-1]] + row[-1:]
            for row in rows[1:]
        ),
    ]


def header(change):
    return lambda rows: [list(map(change, rows[0])), *rows[1:]]


def above(*lines):
    return lambda rows: [*(line + [None] * (len(rows[0]) - len(line)) for line in lines), *rows]


def dates(form):
    def spelt(moment):
        return moment.strftime(form + (" %H:%M" if type(moment) is datetime.datetime else ""))

    return cells([datetime.date, datetime.datetime], spelt)


def grouped(thousands, decimal):
    return cells([int, float], lambda x: f"{x:,}".translate({ord(","): thousands, ord("."): decimal}))


def totals(rows):
    return [*rows, ["Total", *(12_345 if type(cell) in (int, float) else None for cell in rows[1][1:])]]


def units(rows):
    return [rows[0], ["kg" if type(cell) in (int, float) else None for cell in rows[1]], *rows[1:]]


NUMBERS, GAP = [int, float], [type(None)]
ROW_FORMS = {
    "clean": lambda rows: rows,
    "title": above(["Quarterly report"], []),
    "export details": above(
        ["Exported", datetime.date(2024, 1, 31)], ["Rows", 30], ["Target", "outcome"], []
    ),
    "group names": above(["Details", None, None, "Values"]),
    "blank rows": lambda rows: [[], *rows[:3], [], [None] * len(rows[0]), ["  "], *rows[3:], [], []],
    "header repeated": lambda rows: [*rows[:9], rows[0], *rows[9:]],
    "margin": lambda rows: [[], *([None, *row] for row in rows)],
    "trailing separator": lambda rows: [[*row, None] for row in rows],
    "trailing separator in rows": lambda rows: [rows[0], *([*row, None] for row in rows[1:])],
    "capital header": header(str.upper),
    "header as words": header(lambda name: f" {name.replace('_', ' ').title()} "),
    "spaces": cells([str, int, float, datetime.date], lambda cell: f" {cell}\xa0"),
    "all text": cells([int, float, bool, datetime.date, datetime.datetime, datetime.time], str),
    "exponents": cells(NUMBERS, "{:.8E}".format),
    "12.0": cells([int], "{}.0".format),
    "full-width digits": cells([int], lambda x: "".join(chr(ord(digit) + 0xFEE0) for digit in str(x))),
    "decimal commas": grouped("", ","),
    "thousands commas": grouped(",", "."),
    "thousands points": grouped(".", ","),
    "thousands spaces": grouped("\xa0", ","),
    "thousands apostrophes": grouped("'", "."),
    "currency": cells([int], "${}".format),
    "accents apart": cells([str], lambda cell: unicodedata.normalize("NFD", cell)),
    "TRUE": cells([bool], lambda cell: str(cell).upper()),
    "twelve hours": cells([datetime.time], lambda cell: cell.strftime("%I:%M %p")),
    "zone": cells(
        [datetime.datetime], lambda x: f"{x + datetime.timedelta(hours=2):%Y-%m-%dT%H:%M:%S}+02:00"
    ),
    **{f"gap {mark}": cells(GAP, lambda _, mark=mark: mark) for mark in ["?", "NA", "n/a", "#N/A", "NULL"]},
    **{
        form: dates(form)
        for form in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"]
    },
    "totals": totals,
    "units": units,
}
WARNINGS = {"totals": "holds totals", "units": "holds units"}
TEXT_FORMS = {
    "CRLF": lambda rows: as_csv(rows).replace("\n", "\r\n"),
    "CR": lambda rows: as_csv(rows).replace("\n", "\r"),
    "mixed line ends": lambda rows: as_csv(rows).replace("\n", "\r\n", 7),
    "no last line end": lambda rows: as_csv(rows).rstrip(),
    "byte-order mark": lambda rows: "\ufeff" + as_csv(rows),
    "all quoted": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL),
    "tabs": lambda rows: as_csv(rows, delimiter="\t"),
    "bars": lambda rows: as_csv(rows, delimiter="|"),
    "semicolons": lambda rows: as_csv(rows, delimiter=";"),
    "semicolons and commas": lambda rows: as_csv(grouped(".", ",")(rows), delimiter=";"),
    "space after separator": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "sep line": lambda rows: "sep=;\n" + as_csv(rows, delimiter=";"),
    "bare title": lambda rows: 'Report, 2024 ("final")\n\n' + as_csv(rows, delimiter=";"),
    "code fence": lambda rows: f"```csv\n{as_csv(rows)}```\n",
}


def as_csv(rows, **style):
    csv.writer(text := io.StringIO(), lineterminator="\n", **style).writerows(rows)
    return text.getvalue()


def save(rows, name):
    if name.endswith(".csv"):
        Path(name).write_text(as_csv(rows), encoding="utf-8")
        return name
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(name)
    return name


@pytest.fixture
def assert_as_clean(strict, numbers_of):
    def trained(path):
        with Source([path]) as source:
            rows = source.training_set("outcome")
        return Schema.learn(rows.X), numbers_of(rows.X), rows.y.tolist()

    def predicted(path, schema):
        with Source([path]) as source:
            return np.vstack([numbers_of(batch, schema) for batch in source.batches(schema)])

    def check(path, rows):
        clean_schema, expected, _ = trained(save(rows, "clean.csv"))
        schema, found, labels = trained(path)
        assert labels == [row[-1] for row in rows[1:]]
        assert (schema.kinds.tolist(), schema.level_sets) == (
            clean_schema.kinds.tolist(),
            clean_schema.level_sets,
        )
        np.testing.assert_array_equal(found, expected)
        for data, model in [(path, schema), (path, clean_schema), ("clean.csv", schema)]:
            np.testing.assert_array_equal(predicted(data, model), expected)

    return check


def changed_tables(form):
    return [
        name
        for name in ("numeric", "mixed", "dated")
        if form == "clean" or ROW_FORMS[form](table(name)) != table(name)
    ]


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("form", "name"), [(form, name) for form in ROW_FORMS for name in changed_tables(form)]
)
def test_a_form_of_the_rows_reads_as_the_clean_file(assert_as_clean, form, name, extension):
    path = save(ROW_FORMS[form](table(name)), f"saved.{extension}")
    if form not in WARNINGS:
        return assert_as_clean(path, table(name))
    with pytest.warns(match=WARNINGS[form]):
        assert_as_clean(path, table(name))


@pytest.mark.parametrize("name", ["numeric", "mixed", "dated"])
@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize("is_large", [False, True])
def test_a_form_of_the_text_reads_as_the_clean_file(assert_as_clean, write, request, form, name, is_large):
    if is_large:
        request.getfixturevalue("small_batches")
    assert_as_clean(write(TEXT_FORMS[form](table(name)), "saved.csv"), table(name))


@pytest.mark.parametrize("name", ["numeric", "mixed", "dated"])
def test_the_clean_file_holds_the_values_that_were_written(read, name):
    names, *rows = table(name)
    assert read(as_csv(table(name))) == dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize("name", ["numeric", "mixed", "dated"])
def test_forms_give_the_same_predictions_on_the_command_line(strict, hedgerow_command, name):
    messy = ROW_FORMS["title"](header(str.upper)(dates("%d.%m.%Y")(grouped(".", ",")(table(name)))))
    answers = set()
    for path in (save(table(name), "clean.csv"), save(messy, "messy.csv"), save(messy, "messy.xlsx")):
        assert hedgerow_command("fit", path, "--target", "outcome", "--trees", 5, "-o", "model").err == ""
        answers |= {hedgerow_command("predict", "model", data).out for data in (path, "clean.csv")}
    assert [answer.count("\n") for answer in answers] == [1 + N_ROWS]
