import json

import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import hedgerow


@pytest.fixture
def folder(spark, loans, tmp_path, monkeypatch):
    """The loans in two CSV files, each of which is a task's."""
    monkeypatch.setattr("hedgerow.spark.files.TASK_BYTE_BOUNDS", (1000, 1 << 27))
    header, *lines = (tmp_path / loans).read_text().splitlines(keepends=True)
    (tmp_path / "parts").mkdir()
    for number, part in enumerate((lines[:1000], lines[1000:])):
        (tmp_path / "parts" / f"{number}.csv").write_text("".join([header, *part]))
    return header.strip().split(",")


def test_a_folder_of_csv_gives_the_local_model_scores_and_predictions(folder, hedgerow_command):
    fit = "fit", "parts", "--target", folder[-1], "--method", "forest", "--trees", 5, "--json"
    here = hedgerow_command(*fit, "-o", "here.hedgerow")
    there = hedgerow_command(*fit, "-o", "there.hedgerow", "--spark", "local[2]")
    assert there.status == 0, there.err
    ours, theirs = json.loads(there.out), json.loads(here.out)
    for key in ("rows", "target", "columns", "accuracy", "kappa"):
        assert ours[key] == theirs[key]
    assert "On Spark: whole trees" in ours["notes"][0]
    predicted = hedgerow_command(
        "predict", "there.hedgerow", "parts", "--keep", folder[0], "--spark", "local[2]"
    )
    assert predicted.out == hedgerow_command("predict", "here.hedgerow", "parts", "--keep", folder[0]).out
    assert predicted.out.count("\n") == 2001


def test_a_large_parquet_table_is_scored_on_held_out_rows(
    folder, loans, tmp_path, monkeypatch, hedgerow_command
):
    """Each row is there twice: a model scored on copies of its own rows would be nearly perfect."""
    monkeypatch.setattr("hedgerow.spark.validation.ROWS_FOR_ONE_TASK", 100)
    (tmp_path / "twice").mkdir()
    for name in "ab":
        pq.write_table(csv.read_csv(loans).drop_columns(folder[0]), tmp_path / "twice" / f"{name}.parquet")
    run = hedgerow_command(
        "fit", "twice", "--target", folder[-1], "--trees", 8, "--json", "--spark", "local[2]"
    )
    assert run.status == 0, run.err
    found = json.loads(run.out)
    assert found["validation"]["rows"] + found["validation"]["fitted_rows"] == found["rows"] == 4000
    assert 600 < found["validation"]["rows"] < 1000
    assert 0.1 < found["kappa"] < 0.75
    assert isinstance(hedgerow.load("twice.hedgerow"), hedgerow.AutoClassifier)


def test_a_fault_in_a_task_is_one_line(folder, tmp_path, hedgerow_command):
    run = hedgerow_command("fit", "parts", "--target", folder[-1], "--drop", "nothing", "--spark", "local[2]")
    assert run.status == 1
    assert "'nothing'" in run.err
    assert run.err.count("\n") == 1
    assert not (tmp_path / "parts.hedgerow").exists()


def test_a_missing_extra_says_how_to_install_it(loans, monkeypatch, hedgerow_command):
    monkeypatch.setattr("hedgerow.spark.find_spec", lambda name: None)
    run = hedgerow_command("fit", loans, "--target", "-1", "--spark", "local[2]")
    assert run.status == 1
    assert 'pip install ".[spark]"' in run.err
