import json

import pandas as pd
import pytest


def test_the_members_are_listed(fit, loans, hedgerow_command):
    assert "Fitted members for" in fit(loans, "--method", "granules").out
    listed = json.loads(hedgerow_command("granules", "loans.hedgerow", "--json").out)["granules"]
    table = pd.read_csv(loans)
    assert {name for granule in listed for name in granule["missing"]} == set(
        table.columns[table.isna().any()]
    )
    assert sum(granule["weight"] for granule in listed) == pytest.approx(1)
    text = hedgerow_command("granules", "loans.hedgerow").out
    assert f"The model has {len(listed)} members" in text
    assert f"{len(table.dropna()):,}" in next(line for line in text.splitlines() if "(nothing)" in line)


@pytest.mark.parametrize("settings", [[], ["--published"]])
def test_a_named_column_may_be_empty_or_absent(fit, loans, hedgerow_command, settings):
    run = fit(loans, "--method", "granules", "--may-go-missing", "late_payments", *settings)
    assert "Prepared for the loss of 'late_payments'" in run.out
    assert "For rows that lack late_payments: " in hedgerow_command("granules", "loans.hedgerow").out
    table = pd.read_csv(loans, dtype=str)
    table.drop(columns="late_payments").to_csv("absent.csv", index=False)
    table.assign(late_payments="").to_csv("empty.csv", index=False)
    absent, empty, whole = (
        hedgerow_command("predict", "loans.hedgerow", file) for file in ("absent.csv", "empty.csv", loans)
    )
    assert absent.status == 0
    assert absent.out == empty.out != whole.out


def test_a_misspelt_column_and_another_kind_of_model_are_refused(
    fit, loans, model, hedgerow_command, refusal
):
    assert "Did you mean 'income'" in refusal(fit(loans, "--method", "granules", "--may-go-missing", "incom"))
    assert "--method granules" in refusal(hedgerow_command("granules", model))
