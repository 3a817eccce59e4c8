import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hedgerow import load, read_table, save


def test_predictions_match_the_library(hedgerow_command, model, loans):
    run = hedgerow_command("predict", model, loans)
    written = pd.read_csv(io.StringIO(run.out))
    assert list(written) == ["prediction", "probability_No", "probability_Yes"]
    assert written.pop("prediction").tolist() == load(model).predict(read_table(loans)).tolist()
    np.testing.assert_allclose(written, load(model).predict_proba(read_table(loans)), atol=1e-6)
    assert hedgerow_command("predict", model, loans, "-o", "out.csv").status == 0
    assert Path("out.csv").read_text() == run.out
    assert hedgerow_command("predict", model, loans, "-o", "-") == run


def test_a_row_gets_the_same_answer_alone(hedgerow_command, model, loans):
    header, *rows = Path(loans).read_text().splitlines()
    answers = hedgerow_command("predict", model, loans).out.splitlines()[1:]
    for number in (0, next(number for number, row in enumerate(rows) if ",," in row)):
        alone = hedgerow_command("predict", model, "-", stdin=f"{header}\n{rows[number]}\n")
        assert alone.out.splitlines()[1:] == [answers[number]]


@pytest.mark.parametrize("data", ["loans.csv", "folder"])
def test_an_input_is_never_overwritten(hedgerow_command, model, refusal, data):
    Path("folder").mkdir()
    Path("folder/part.csv").hardlink_to("loans.csv")
    for output in ("folder/part.csv", model):
        assert "also an input" in refusal(hedgerow_command("predict", model, data, "-o", output))


@pytest.mark.parametrize("output", [[], ["-o", "out.csv"]])
def test_a_missing_column_is_named_and_nothing_is_written(hedgerow_command, model, loans, refusal, output):
    pd.read_csv(loans).drop(columns="income").to_csv("less.csv", index=False)
    Path("out.csv").write_text("earlier")
    assert "'income'" in refusal(hedgerow_command("predict", model, "less.csv", *output))
    assert Path("out.csv").read_text() == "earlier"


def test_swapped_arguments_are_refused(hedgerow_command, model, loans, refusal):
    assert "not a Hedgerow model" in refusal(hedgerow_command("predict", loans, model))


def test_evaluate_scores_the_labelled_rows(hedgerow_command, model, loans):
    table = pd.read_csv(loans)
    table["repaid"] = load(model).predict(read_table(loans))
    table.loc[:99, "repaid"] = table["repaid"][:100].map({"Yes": "No", "No": "Yes"})
    table.loc[1_000:, "repaid"] = None
    table.to_csv("test.csv", index=False)
    found = json.loads(hedgerow_command("evaluate", model, "test.csv", "--json").out)
    assert (found["rows"], found["unlabelled_rows"], found["accuracy"]) == (1_000, 1_000, 0.9)
    assert "Left out 1,000 rows with no label" in hedgerow_command("evaluate", model, "test.csv").out


@pytest.mark.parametrize(("label", "cause"), [("Maybe", "'Maybe'"), (None, "label")])
def test_evaluate_refuses_labels_it_cannot_score(hedgerow_command, model, loans, refusal, label, cause):
    pd.read_csv(loans).assign(repaid=label).to_csv("test.csv", index=False)
    assert cause in refusal(hedgerow_command("evaluate", model, "test.csv"))


def test_a_model_saved_without_its_target_asks_for_one(hedgerow_command, model, loans, refusal):
    save(load(model), model)
    assert "--target" in refusal(hedgerow_command("evaluate", model, loans))
    assert hedgerow_command("evaluate", model, loans, "--target", "repaid").status == 0


def test_adult_from_file_to_scores(hedgerow_command, shared_data, tmp_path):
    train, test = (shared_data / f"papers/adult-{part}.csv.gz" for part in ("train", "test"))
    fit = hedgerow_command("fit", train, "--target", "income", "-o", tmp_path / "adult", "--json")
    promised = json.loads(fit.out)
    found = json.loads(hedgerow_command("evaluate", tmp_path / "adult", test, "--json").out)
    assert found["rows"] == 16_281
    assert found["accuracy"] > 0.85
    assert promised["kappa"] == pytest.approx(found["kappa"], abs=0.04)


def test_adult_as_found_has_test_labels_with_a_full_stop(
    fit, hedgerow_command, shared_data, tmp_path, refusal
):
    assert fit(shared_data / "as-found/adult.data.gz", "-o", tmp_path / "adult", target=-1).status == 0
    test = shared_data / "as-found/adult.test.gz"
    assert "'<=50K.'" in refusal(hedgerow_command("evaluate", tmp_path / "adult", test))
    assert hedgerow_command("predict", tmp_path / "adult", test).out.count("\n") == 1 + 16_281


def test_kept_columns_come_first_as_typed(hedgerow_command, model, loans, refusal):
    table = pd.read_csv(loans)[:3].assign(ref=["007", "=A1", "a, b"])
    table.to_csv("new.csv", index=False)
    lines = hedgerow_command("predict", model, "new.csv", "--keep", "ref", "--keep", "amount").out
    written = pd.read_csv(io.StringIO(lines))
    assert list(written)[:3] == ["ref", "amount", "prediction"]
    assert written["ref"].tolist() == ["007", "'=A1", "a, b"]
    assert written["amount"].equals(table["amount"])
    assert "'ref'" in refusal(hedgerow_command("predict", model, "new.csv", "--keep", "reff"))
