import bz2
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hedgerow import load
from hedgerow.cli.methods import METHODS


def test_the_summary_shows_columns_scores_and_the_baseline(fit, loans):
    run = fit(loans)
    assert (run.status, run.err) == (0, "")
    for line in [
        r"repaid \(2 classes\) from 2,000 rows and 8 columns",
        r"loan_id +identifier +ignored",
        r"opened +date",
        r"purpose +category +5 levels",
        r"2,000 unseen rows, by 5 models",
        r"Accuracy +0\.8\d+ +0\.6870",
        r"No +626 +0\.\d+",
        r"Saved loans\.hedgerow",
    ]:
        assert re.search(line, run.out), line
    assert load("loans.hedgerow").n_estimators == 10


def test_json_has_the_same_facts(fit, loans):
    found = json.loads(fit(loans, "--json", "--drop", "opened", "--type", "late_payments=category").out)
    kinds = {column["name"]: column["kind"] for column in found["columns"]}
    assert "opened" not in kinds
    assert kinds["late_payments"] == "category"
    assert (found["target"], found["rows"], found["validation"]["folds"]) == ("repaid", 2_000, 5)
    assert found["baseline_accuracy"] < found["accuracy"] < 0.95
    assert 0.5 < found["kappa"] < found["auc"] < 1


def test_the_model_is_named_after_a_packed_table(fit, loans):
    Path("March.CSV.BZ2").write_bytes(bz2.compress(Path(loans).read_bytes()))
    assert fit("March.CSV.BZ2").status == 0
    assert Path("March.hedgerow").exists()


def test_the_seed_alone_decides_the_file(fit, loans):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        fit(loans, "-o", name, "--seed", seed)
    assert Path("a").read_bytes() == Path("b").read_bytes() != Path("c").read_bytes()


def test_reading_options_recover_the_clean_files_model(fit, hedgerow_command, loans, model):
    table = pd.read_csv(loans, parse_dates=["opened"], dtype={"income": "Int64"})
    text = table.to_csv(sep="|", decimal=",", na_rep="不详", date_format="%d/%m/%Y", index=False)
    Path("odd.dat").write_text(f"贷款|2024\n{text}", encoding="gb18030")
    options = "--format csv --encoding gb18030 --separator | --skip-rows 1 --header"
    meanings = "--decimal , --date-order dmy --missing 不详"
    assert fit("odd.dat", *options.split(), *meanings.split()).status == 0
    predicted = hedgerow_command("predict", "odd.hedgerow", "odd.dat", *options.split())
    assert predicted == hedgerow_command("predict", model, loans)


def test_standard_input_without_a_header(fit, loans):
    rows = Path(loans).read_text().partition("\n")[2]
    assert fit("-", "--no-header", target=-1, stdin=rows).status == 0
    assert load("model.hedgerow").classes_.tolist() == ["No", "Yes"]


def test_rows_without_a_label_are_counted(fit, loans):
    Path(loans).write_text(Path(loans).read_text().replace(",Yes\n", ",\n", 3))
    assert "1,997 rows and 8 columns. Left out 3 rows with no label." in fit(loans).out


def test_a_stray_word_is_one_warning(fit, loans):
    Path(loans).write_text(Path(loans).read_text().replace(",9100,", ",lots,", 1))
    run = fit(loans)
    assert (run.status, run.err.count("\n")) == (0, 1)
    assert re.match("Warning: (?=.*amount)(?=.*lots)", run.err)


def test_a_wide_table_is_summed_up_by_kind(fit, loans):
    table = pd.DataFrame(np.random.default_rng(0).random((60, 100))).add_prefix("gene")
    table.assign(site=["a", "b", "c"] * 20, repaid=[0, 1] * 30).to_csv("wide.csv", index=False)
    assert re.search(
        r"number +100 +gene0, .*\n +category +1 +site\n", fit("wide.csv", "--method", "forest").out
    )


def test_names_cannot_steer_the_terminal(fit, loans):
    Path(loans).write_text(Path(loans).read_text().replace("amount", "[red]\x1b[2Jamount", 1))
    assert r"[red]\x1b[2Jamount" in fit(loans).out


@pytest.mark.parametrize(
    ("arguments", "target", "cause"),
    [
        (["loans.csv"], "repayed", "Did you mean 'repaid'"),
        (["loans.csv"], "years_employed", "years_employed"),
        (["loans.csv", "--drop", "amonut"], "repaid", "Did you mean 'amount'"),
        (["loans.csv", "--type", "amount=colour"], "repaid", "colour"),
        (["loans.csv", "--encoding", "klingon"], "repaid", "klingon"),
        (["absent.csv"], "repaid", "absent.csv"),
        (["loans.csv", "-o", "./loans.csv"], "repaid", "also an input"),
        (["loans.csv", "-o", "absent/model"], "repaid", "no folder"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(fit, loans, refusal, arguments, target, cause):
    before = Path(loans).read_bytes()
    assert cause in refusal(fit(*arguments, target=target))
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {loans: before}


@pytest.mark.parametrize(
    "arguments", [["--published"], ["--may-go-missing", "income"], ["-o", "-"], ["--type", "amount"]]
)
def test_an_option_that_cannot_apply_is_refused(fit, loans, arguments):
    run = fit(loans, *arguments)
    assert (run.status, [path.name for path in Path().iterdir()]) == (2, [loans])
    assert "Invalid value" in run.err


@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits_predicts_and_finds_nothing_in_noise(hedgerow_command, loans, method):
    table = pd.read_csv(loans)[:400]
    table["repaid"] = np.random.default_rng(0).choice(["Yes", "No"], len(table))
    pd.concat([table, table]).to_csv(loans, index=False)
    run = hedgerow_command("fit", loans, "--target", "repaid", "--method", method, "--json")
    assert abs(json.loads(run.out)["kappa"]) < 0.15
    assert hedgerow_command("predict", "loans.hedgerow", loans).out.count("\n") == 801


def test_a_model_does_not_replace_a_table(fit, loans, refusal):
    Path("test.csv").write_text("rows")
    assert "over the table test.csv" in refusal(fit(loans, "-o", "test.csv"))
    assert Path("test.csv").read_text() == "rows"


def test_a_column_that_may_go_missing_can_be_absent(fit, hedgerow_command, loans):
    assert fit(loans, "--method", "granules", "--may-go-missing", "income").status == 0
    pd.read_csv(loans).drop(columns="income").to_csv("less.csv", index=False)
    run = hedgerow_command("evaluate", "loans.hedgerow", "less.csv", "--json")
    assert json.loads(run.out)["kappa"] > 0.5
