"""The options that fit a model to its use: validation, decisions, segments and drift."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest

from hedgerow import load


@pytest.fixture
def table(loans):
    return pd.read_csv(loans, dtype=str)


def predictions(hedgerow_command, data):
    return pd.read_csv(io.StringIO(hedgerow_command("predict", "loans.hedgerow", data).out))


def test_the_default_says_what_it_chose(fit, loans):
    assert re.search(r"Raced the plain forest against \d other.*\n(Chose|Kept)", fit(loans).out)


@pytest.mark.parametrize("method", ["auto", "tree"])
@pytest.mark.parametrize(("options", "split"), [("--time day", "time"), ("--group day", "group")])
def test_a_days_mood_is_no_skill_on_other_days(hedgerow_command, loans, method, options, split):
    rng = np.random.default_rng(0)
    day = rng.integers(60, size=3_000)
    days = np.datetime64("2024-01-01") + day
    pd.DataFrame({"day": days, "x": rng.random(3_000), "mood": rng.integers(2, size=60)[day]}).to_csv(
        "days.csv", index=False
    )
    command = f"fit days.csv --target mood --json --method {method}".split()
    mixed, apart = (json.loads(hedgerow_command(*command, *more).out) for more in ([], options.split()))
    assert mixed["auc"] > 0.8
    assert (apart["auc"] < 0.62, apart["validation"]["split"]) == (True, split)
    assert ("day" in load("days.hedgerow").feature_names_in_) == (split == "time")


@pytest.mark.parametrize("method", ["auto", "forest"])
def test_a_validation_file_is_scored_and_not_fitted_on(fit, table, method):
    table[:1_500].to_csv("early.csv", index=False)
    table[1_400:].to_csv("late.csv", index=False)
    found = json.loads(fit("early.csv", "--valid", "late.csv", "--method", method, "--json").out)
    assert (found["rows"], found["validation"]["rows"], found["validation"]["repeated_rows"]) == (
        1_500,
        500,
        100,
    )
    assert 0.5 < found["kappa"] < 0.85


def test_columns_of_a_file_without_a_header_go_by_position(fit, hedgerow_command, table):
    table.to_csv("bare.csv", index=False, header=False)
    run = fit("bare.csv", "--no-header", "--group", 1, "--time", 2, target=-1)
    assert "later rows" in run.out
    found = json.loads(hedgerow_command("evaluate", "bare.hedgerow", "bare.csv", "--by", 4, "--json").out)
    assert (found["kappa"] > 0.5, len(found["segments"])) == (True, 5)


@pytest.mark.parametrize(
    ("options", "threshold"),
    [("--threshold 0.3", 0.3), ("--threshold 0.2 --positive No", 0.8), ("--cost no=4", 0.8)],
)
def test_the_threshold_is_honoured_by_every_command(fit, hedgerow_command, loans, table, options, threshold):
    run = fit(loans, *options.split())
    assert f"Predicts 'Yes' when its probability is above {threshold}." in run.out
    assert (float(re.search(r"No +626 +(\S+)", run.out)[1]) > 0.75) == (threshold > 0.5)
    answers = predictions(hedgerow_command, loans)
    assert ((answers.prediction == "Yes") == (answers.probability_Yes > threshold)).all()
    scores = json.loads(hedgerow_command("evaluate", "loans.hedgerow", loans, "--json").out)
    assert scores["accuracy"] == (answers.prediction == table.repaid).mean()


@pytest.mark.parametrize(
    "options",
    ["--increasing income", "--decreasing Income --positive No", "--increasing income --method forest"],
)
def test_a_higher_income_never_hurts(fit, hedgerow_command, loans, options):
    assert fit(loans, *options.split()).status == 0
    table = pd.read_csv(loans)
    table.assign(income=table.income * 1.2).to_csv("richer.csv", index=False)
    before, after = (predictions(hedgerow_command, data).probability_Yes for data in (loans, "richer.csv"))
    assert (after - before).min() >= 0 < (after - before).max()


def test_each_segment_scores_as_it_would_alone(hedgerow_command, model, loans, table):
    def scores(*arguments):
        return json.loads(hedgerow_command("evaluate", model, *arguments, "--json").out)

    segments = scores(loans, "--by", "housing")["segments"]
    assert [segment["value"] for segment in segments] == [*sorted(table.housing.dropna().unique()), None]
    table[table.housing == segments[1].pop("value")].to_csv("part.csv", index=False)
    assert segments[1] | {"unlabelled_rows": 0} == scores("part.csv")
    assert re.search(
        r"\(missing\) +47 +\d\.\d+", hedgerow_command("evaluate", model, loans, "--by", "housing").out
    )


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_broken_feed_is_answered_with_a_warning(hedgerow_command, model, loans, table, command):
    assert hedgerow_command(command, model, loans).err == ""
    table.loc[:999, ["amount", "purpose"]] = None, "P7"
    table.to_csv("broken.csv", index=False)
    run = hedgerow_command(command, model, "broken.csv")
    assert (run.status, run.err.count("\n")) == (0, 1)
    assert (
        "'amount' is missing in 50% of rows (0% in training); 'purpose' is missing or unseen in 50%"
        in run.err
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--time purpose", "no numbers or dates"),
        ("--time opend", "Did you mean 'opened'"),
        ("--group repaid", "the target"),
        ("--valid loans.csv", "repeats a row"),
        ("--valid absent.csv", "absent.csv"),
        ("--cost Maybe=2", "not a class"),
        ("--threshold 0.2 --positive Maybe", "not a class"),
        ("--increasing purpose", "no order"),
    ],
)
def test_a_mistake_is_named(fit, loans, refusal, options, cause):
    assert cause in refusal(fit(loans, *options.split()))


@pytest.mark.parametrize(
    "options",
    [
        "--threshold 20",
        "--cost 5",
        "--cost No=-1",
        "--threshold 0.2 --cost No=2",
        "--threshold 0.2 --method tree",
        "--increasing income --decreasing income",
        "--increasing income --method wide",
    ],
)
def test_an_option_that_makes_no_sense_is_refused(fit, loans, options):
    assert fit(loans, *options.split()).status == 2
