import csv
import json
from pathlib import Path

import duckdb
import pytest

import hedgerow


@pytest.fixture
def model(loans, hedgerow_command):
    run = hedgerow_command("fit", loans, "--target", "-1", "--method", "tree", "-o", "tree.hedgerow")
    assert run.status == 0 and "leaves" in run.out, run.err
    return "tree.hedgerow"


def test_each_form_is_that_of_python(model, hedgerow_command):
    rules = hedgerow.Rules(hedgerow.load(model))
    for arguments, text in {
        (): rules.text(),
        ("-o", "-"): rules.text(),
        ("--depth", 1): rules.text(1),
        ("--as", "if-then"): rules.if_then(),
        ("--as", "sql"): rules.sql(),
    }.items():
        assert hedgerow_command("rules", model, *arguments).out == text + "\n"
    assert hedgerow_command("rules", model, "-o", "tree.svg").out == ""
    assert Path("tree.svg").read_text(encoding="utf-8") == rules.svg() + "\n"


def test_the_sql_on_the_file_gives_what_predict_writes(model, loans, hedgerow_command):
    predicted = csv.DictReader(hedgerow_command("predict", model, loans).out.splitlines())
    expression = hedgerow_command("rules", model, "--as", "sql").out
    found = duckdb.sql(f"SELECT {expression} FROM read_csv('{loans}')").fetchall()
    assert [label for (label,) in found] == [row["prediction"] for row in predicted]


def test_rules_measured_on_a_file_add_up_to_its_accuracy(model, loans, hedgerow_command):
    Path("some.csv").write_text("".join(Path(loans).read_text().splitlines(keepends=True)[:301]))
    rules = json.loads(hedgerow_command("rules", model, "some.csv", "--as", "json").out)
    accuracy = json.loads(hedgerow_command("evaluate", model, "some.csv", "--json").out)["accuracy"]
    assert sum(rule["rows"] for rule in rules) == 300
    assert sum(rule["support"] * (rule["confidence"] or 0) for rule in rules) == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "tree.png"], ".svg (the picture)"),
        (["--as", "sql", "--depth", "2"], "always the whole model"),
        (["--as", "tree", "-o", "tree.hedgerow"], "also an input"),
        (["loans.csv", "--as", "tree", "-o", "loans.csv"], "also an input"),
    ],
)
def test_a_bad_request_is_refused_and_nothing_is_lost(model, hedgerow_command, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = hedgerow_command("rules", model, *arguments)
    assert run.status != 0 and message in run.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_forest_has_no_rules(loans, hedgerow_command):
    hedgerow_command("fit", loans, "--target", "-1", "--method", "forest", "--trees", "2")
    run = hedgerow_command("rules", "loans.hedgerow")
    assert run.status == 1 and "--method tree" in run.err
