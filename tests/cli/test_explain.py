import json

import pytest

import hedgerow


@pytest.fixture
def model(loans):
    table = hedgerow.read_table(loans)
    forest = hedgerow.ForestClassifier(10, random_state=0).fit(table.drop("repaid"), table["repaid"])
    hedgerow.save(forest, "m.hedgerow", target="repaid")
    return "m.hedgerow"


def test_each_row_gets_its_reasons(model, loans, hedgerow_command):
    run = hedgerow_command("explain", model, loans, "--keep", "loan_id", "--top", 8)
    rows = run.out.strip().split("\n\n")
    assert len(rows) == 2000
    assert rows[0].startswith("Row 1 (loan_id L00001): Yes, with probability")
    assert "  income is 42400\n" in rows[0] + "\n" and "opened is 2023-07-06" in rows[0]


def test_json_and_tables_hold_the_same_sums(model, loans, hedgerow_command):
    lines = hedgerow_command("explain", model, loans, "--json", "--class", "No").out.splitlines()
    assert hedgerow_command("explain", model, loans, "-o", "why.parquet", "--class", "No").status == 0
    expected = hedgerow.load(model).predict_proba(hedgerow.read_table(loans))[:, 0]
    table = hedgerow.read_table("why.parquet").to_pandas()
    totals = table.base + table.rest + table.filter(like="contribution").sum(axis=1)
    assert totals.to_numpy() == pytest.approx(expected, abs=1e-5)
    assert [json.loads(line)["reasons"][0]["text"] for line in lines] == table.reason_1.tolist()


def test_importance_ranks_the_columns(model, loans, hedgerow_command):
    found = json.loads(hedgerow_command("explain", model, loans, "--importance", "--json").out)
    table = hedgerow.read_table(loans)
    expected = hedgerow.permutation_importance(hedgerow.load(model), table, table["repaid"])
    assert found == {"rows": 2000, "importances": [entry._asdict() for entry in expected]}
    assert expected[0].column in hedgerow_command("explain", model, loans, "--importance", "--top", 1).out


def test_refusals(model, loans, hedgerow_command):
    assert "no class 'Maybe'" in hedgerow_command("explain", model, loans, "--class", "Maybe").err
    assert "also an input" in hedgerow_command("explain", model, loans, "-o", loans).err
