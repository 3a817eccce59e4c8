import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from hedgerow import read_table


@pytest.fixture
def select(hedgerow_command):
    return lambda *arguments, target="class": hedgerow_command("select", *arguments, "--target", target)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Generated, and saved as table.csv. Its first row has no label."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    size = (rng.normal(size=400) + 2 * y).round(3)
    columns = {
        "noise": rng.normal(size=400),
        "size": size,
        "twice": 2 * size,
        "note": np.where(rng.random(400) < 0.2 + 0.6 * y, "=1+1", "plain, text"),
        "class": [None, *np.array(["No", "Yes"])[y[1:]]],
    }
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    return pd.DataFrame(columns)[1:].reset_index(drop=True)


def test_the_ranking_says_why_columns_were_dropped(select, table):
    out = select("table.csv").out
    assert "Kept 2 of 4 columns" in out
    assert "1 irrelevant, 1 redundant" in out
    assert "redundant: correlation 1.000 with size" in out
    assert "and 3 more" in select("table.csv", "--show", 1).out


def test_json_and_the_options(select, table):
    def result(*options):
        return json.loads(select("table.csv", "--json", *options).out)

    found = result()
    assert (found["rows"], found["unlabelled_rows"], found["columns"][-1]["column"]) == (399, 1, "noise")
    assert result("--published")["verdicts"] == {"kept": 4}
    assert result("--max-columns", 1, "--drop", "twice")["verdicts"] == {
        "kept": 1,
        "surplus": 1,
        "irrelevant": 1,
    }


@pytest.mark.parametrize("name", ["few.parquet", "few.csv", "few.tsv.gz"])
def test_the_reduced_table_has_the_kept_columns_and_the_labels(select, table, name):
    assert select("table.csv", "-o", name).status == 0
    expected = table[["size", "note", "class"]]
    if name.endswith("parquet"):
        written = pd.read_parquet(name)
    else:
        written, expected = (
            pd.read_csv(name, sep="\t" if "tsv" in name else ","),
            expected.replace("=1+1", "'=1+1"),
        )
    assert written.to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize("first", [0, 1])
def test_svmlight_stays_sparse_and_keeps_its_numbers(select, refusal, table, first):
    X, y = table[["noise", "size", "twice"]].to_numpy(), (table["class"] == "Yes").to_numpy(int)
    dump_svmlight_file(X, y, "table.svm", zero_based=not first)
    columns = json.loads(select("table.svm", "--json", "-o", "few.svm.gz").out)["columns"]
    assert (columns[1]["column"], columns[1]["most_like"]) == (str(2 + first), str(1 + first))
    written, labels = load_svmlight_file("few.svm.gz", n_features=3, zero_based=not first)
    assert written.toarray() == pytest.approx(X * [0, 1, 0])
    assert np.array_equal(labels, y)
    assert ".svm" in refusal(select("table.svm", "-o", "few.csv"))


def test_bad_outputs_are_refused_and_the_input_is_safe(select, refusal, table):
    before = Path("table.csv").read_bytes()
    assert "also an input" in refusal(select("table.csv", "-o", "table.csv"))
    assert "format" in refusal(select("table.csv", "-o", "few.doc", "--drop", "absent"))  # before reading
    assert "Did you mean 'class'" in refusal(select("table.csv", target="clas"))
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_noise_is_called_noise(select, table):
    assert (
        "No column says more"
        in select("table.csv", "--drop", "size", "--drop", "twice", "--drop", "note").out
    )
    assert "No column says more" not in select("table.csv").out


@pytest.mark.parametrize("options", [[], ["--published"]])
def test_fit_reports_a_kappa_near_zero_on_noise(fit, hedgerow_command, table, options):
    rng = np.random.default_rng(1)
    pd.DataFrame(rng.normal(size=(300, 320))).assign(y=rng.integers(2, size=300)).rename(
        columns="c{}".format
    ).to_parquet("noise.parquet")
    result = json.loads(fit("noise.parquet", "--method", "wide", "--json", *options, target="cy").out)
    assert abs(result["kappa"]) < 0.15
    assert "of the 320 columns" in result["notes"][0]
    assert hedgerow_command("predict", "noise.hedgerow", "noise.parquet", "-o", "answers.csv").status == 0
    assert read_table("answers.csv").num_rows == 300
