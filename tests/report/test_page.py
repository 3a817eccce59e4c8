import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, precision_score, recall_score, roc_auc_score

import hedgerow
from hedgerow import ForestClassifier, Report, RuleTreeClassifier
from hedgerow.report.mixture import in_memory
from hedgerow.report.page import checks
from hedgerow.report.page.curves import Curves
from hedgerow.report.page.dependence import dependence_charts
from hedgerow.table.inputs import as_table
from hedgerow.table.schema import Schema


def section(html, name):
    found = re.search(rf'id="{name}".*?</(section|div)>\s*<section|id="{name}".*', html, re.DOTALL)
    return found[0] if found else ""


def checked(X):
    schema = Schema.learn(as_table(X))
    return schema, in_memory(schema.values(X), schema.n_columns)


def test_every_model_has_a_page(any_model):
    model, X, y = any_model
    html = Report(model, X, y).html
    assert f"<b>{model.score(X, y):.4f}</b>" in html
    assert all(section(html, name) for name in ("importances", "dependence", "gains", "left-out", "missing"))
    assert bool(section(html, "tree")) == isinstance(model, RuleTreeClassifier)
    assert section(html, "granules") or not isinstance(model, hedgerow.GranuleClassifier)
    assert not re.search(r"\b(nan|inf)\b", html)


def test_curves_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    chance = (rng.random(20_000) ** 2).round(2).astype(np.float32)
    truth, predicted = (rng.random(len(chance)) < chance).astype(int), (chance > 0.5).astype(int)
    curves = Curves(np.array(["no", "yes"]), (truth, predicted, np.column_stack([1 - chance, chance])))
    assert curves.confusion().counts == confusion_matrix(truth, predicted).tolist()
    (roc,), area = curves.roc().series, roc_auc_score(truth, chance)
    assert roc.name == f"yes (AUC {area:.3f})"
    assert np.trapezoid(*np.transpose(roc.line)[::-1]) == pytest.approx(area, abs=1e-3)
    np.testing.assert_allclose(*np.transpose(curves.calibration().series[0].dots), atol=0.03)
    gain = next(gain for gain in curves.gains() if gain.threshold == 0.3)
    taken = chance >= np.float32(0.3)
    assert (gain.precision, gain.recall) == (precision_score(truth, taken), recall_score(truth, taken))


def test_dependence_shows_a_known_step():
    X = pd.DataFrame({"age": np.arange(1000) % 80, "other": np.arange(1000) % 7})
    model = RuleTreeClassifier().fit(X, X.age > 40)
    (chart,) = dependence_charts(model, checked(X)[1], [0], focus=1)
    ages = [int(label) for _, label in chart.x_ticks]
    assert len(ages) == 10 and [height for _, height in chart.series[0].dots] == [age > 40 for age in ages]


def test_columns_that_give_the_target_away_are_flagged_and_strong_ones_are_not():
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.05
    X = pd.DataFrame(
        {
            "recovered": np.where(y, rng.random(3000), np.nan),
            "status": np.where(y, "closed", rng.choice(["open", "new"], 3000)),
            "strong": rng.normal(size=3000) + 3 * y,
            "noise": rng.random(3000),
        }
    )
    for copies in (1, 12):  # copies of a row are neighbours in every column
        rows = np.tile(np.arange(3000 // copies), copies)
        found = checks.leaks(*checked(X.iloc[rows]), y[rows].astype(int), [0, 1, 2, 3])
        assert {leak.column for leak in found} == {"recovered", "status"}


def test_sentinels_are_flagged_and_long_tails_are_not():
    rng = np.random.default_rng(0)
    is_coded = rng.random(5000) < 0.02
    X = pd.DataFrame(
        {
            "late": np.where(is_coded, rng.choice([96, 98], 5000), rng.poisson(2, 5000)),
            "depth": np.where(is_coded, -999, rng.normal(size=5000)),
            "days": np.where(is_coded, -1, rng.integers(0, 300, 5000)),
            "age": np.where(is_coded, 99, rng.integers(18, 80, 5000)),
            "income": rng.lognormal(8, 2, 5000).round(),
            "children": rng.poisson(1, 5000),
            "spent": np.where(is_coded, 0, rng.integers(500, 600, 5000)),
            "change": rng.integers(-20, 20, 5000),
        }
    )
    found = {own.column: own.codes for own in checks.sentinels(*checked(X), list(range(8)))}
    assert found == {"late": ["96", "98"], "depth": ["-999"], "days": ["-1"], "age": ["99"]}


def test_give_me_some_credit_has_codes_among_its_counts(shared_data):
    X = pd.read_parquet(shared_data / "large" / "give-me-some-credit.parquet")
    found = {own.column: own.codes for own in checks.sentinels(*checked(X), list(range(X.shape[1])))}
    assert found == {name: ["96", "98"] for name in X if "Days" in name}


def test_the_page_holds_no_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"name": [f"Person{n}" for n in range(600)], "pay": rng.integers(10**7, 10**8, 600)})
    X["town"] = np.where(np.arange(600) % 300, rng.choice(["Hull", "York"], 600), "Tiny")
    y = (X.pay > 5e7) ^ (X.town == "Hull")
    html = Report(ForestClassifier(10, random_state=0).fit(X[:300], y[:300]), X[300:], y[300:]).html
    assert "Hull" in html and "<code>name</code>" in section(html, "left-out")
    assert not any(str(cell) in html for cell in ["Person", "Tiny", *X.pay])


def test_names_stay_text_in_a_browser_and_in_a_notebook(browser_page, tmp_path):
    rng = np.random.default_rng(0)
    name, level = "<script>throw 1</script>收入", '"></svg><img src=https://example.invalid/x>'
    X = pd.DataFrame({name: rng.integers(13, size=1500), "{{ 7 }}": rng.choice([level, "北京"], 1500)})
    y = [f"<b>类{2 * code + (town == level)}" for code, town in X.to_numpy()]
    report = Report(RuleTreeClassifier().fit(X[:900], y[:900]), X[900:], y[900:], target="</title><i>")
    report.save(tmp_path / "page.html")
    browser_page.goto((tmp_path / "page.html").as_uri())
    assert browser_page.title() == "Predicting </title><i>"
    assert name in browser_page.inner_text("#importances")
    assert browser_page.locator("#confusion tbody tr").count() == 26
    assert browser_page.locator("script, img, th b").count() == 0
    assert browser_page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    browser_page.set_content(report._repr_html_())
    assert name in browser_page.frame_locator("iframe").locator("#importances").inner_text()


def test_ten_thousand_columns_make_a_small_page():
    X = np.random.default_rng(0).normal(size=(300, 10_000))
    y = X[:, :200].sum(axis=1) > 0
    X[:, 5] = 1
    html = Report(ForestClassifier(20, random_state=0).fit(X[:200], y[:200]), X[200:], y[200:]).html
    assert len(html) < 100_000 and "Only the columns that move the scores most" in html
    assert "The same in every row" in html and "Never split on" in html


@pytest.mark.parametrize("split", [[], ["--time", "opened"], ["--group", "purpose"]], ids=str)
def test_fit_reports_the_scores_that_it_prints(split, loans, hedgerow_command):
    options = [
        "--target=repaid",
        "--method=forest",
        "--trees=5",
        "--drop=housing",
        "--json",
        "--report=r.html",
    ]
    printed = json.loads(hedgerow_command("fit", loans, *options, *split).out)
    html = Path("r.html").read_text("utf-8")
    assert all(f"<b>{printed[key]:.4f}</b>" in html for key in ("accuracy", "kappa", "auc", "log_loss"))
    assert f"among {printed['validation']['rows']:,} of the scored rows" in html
    assert re.search("You left it out.*?<code>housing", html, re.DOTALL)


def test_evaluate_reports_and_bad_paths_are_refused_first(loans, hedgerow_command):
    fit = "fit", loans, "--target", "repaid", "--method", "tree", "-o"
    assert "end the name in .html" in hedgerow_command(*fit, "m", "--report", loans).err
    assert "no folder" in hedgerow_command(*fit, "m", "--report", "nowhere/r.html").err
    assert "a name each" in hedgerow_command(*fit, "m.html", "--report", "m.html").err
    assert not Path("m").exists()
    hedgerow_command(*fit, "m")
    printed = json.loads(hedgerow_command("evaluate", "m", loans, "--json", "--report", "r.html").out)
    assert f"<b>{printed['auc']:.4f}</b>" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("rows", ["1,a\n1,b", "1,a\n2,b", "1,a\n2,b\n3,a\n,c"])
def test_tiny_tables_get_a_page(rows, loans, hedgerow_command):
    Path("tiny.csv").write_text(f"x,y\n{rows}\n")
    run = hedgerow_command("fit", "tiny.csv", "--target", "y", "--method", "forest", "--report", "r.html")
    assert run.status == 0, run.err
    assert "Predicting y" in Path("r.html").read_text("utf-8")
