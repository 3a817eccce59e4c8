import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hedgerow import ForestClassifier, HedgerowError
from hedgerow.store import predictions
from hedgerow.store.predictions import write_predictions
from hedgerow.table.inputs import as_table


def fitted_on(labels):
    X = np.tile(np.arange(len(labels)), 20)[:, None]
    return ForestClassifier(n_estimators=5, bootstrap=False).fit(X, labels * 20), as_table(X)


@pytest.mark.parametrize("name", ["out.csv", "OUT.TSV", "out.csv.gz", "out.parquet"])
def test_every_format_holds_the_rows_in_order(name, tmp_path, monkeypatch):
    monkeypatch.setattr(predictions, "_MOST_PROBABILITIES", 50)
    labels = ['say "no", twice', "007", "two\nlines", "是"]
    model, table = fitted_on(labels)
    path, ids = tmp_path / name, pa.table({"id": range(80)})
    batches = [(table.take(rows), ids[rows]) for rows in (slice(0, 30), slice(30, 80))]

    assert write_predictions(model, batches, path) == 80

    if name.endswith("parquet"):
        written = pd.read_parquet(path)
    else:
        written = pd.read_csv(path, sep="\t" if name.endswith("TSV") else ",")
    assert list(written) == ["id", "prediction", *(f"probability_{label}" for label in sorted(labels))]
    assert written.pop("id").tolist() == list(range(80))
    assert written.pop("prediction").tolist() == labels * 20
    np.testing.assert_allclose(written, model.predict_proba(table), atol=1e-6)


def test_only_text_files_guard_against_formulas(tmp_path):
    model, table = fitted_on(["=A1", "fine"])
    write_predictions(model, [(table, None)], stream := io.BytesIO())
    write_predictions(model, [(table, None)], tmp_path / "out.parquet")
    assert stream.getvalue().startswith(b"prediction,probability_=A1,probability_fine\n'=A1,1,0\nfine,0,1\n")
    assert pd.read_parquet(tmp_path / "out.parquet")["prediction"][0] == "=A1"


def test_an_unknown_extension_is_refused(tmp_path):
    model, table = fitted_on(["a", "b"])
    with pytest.raises(HedgerowError, match=r"End it in \.csv"):
        write_predictions(model, [(table, None)], tmp_path / "out.xlsx")


def test_no_rows_give_a_header_alone():
    assert write_predictions(fitted_on(["a", "b"])[0], [], stream := io.BytesIO()) == 0
    assert stream.getvalue() == b"prediction,probability_a,probability_b\n"


def test_a_copied_column_cannot_hide_the_prediction():
    model, table = fitted_on(["a", "b"])
    with pytest.raises(HedgerowError, match="Cannot keep 'prediction'"):
        write_predictions(model, [(table, pa.table({"prediction": range(40)}))], io.BytesIO())


@pytest.mark.parametrize(
    "labels", [[False, True], [0.0, 1.0], [np.datetime64("2023-01-01"), np.datetime64("2024-01-01")]]
)
def test_a_prediction_is_spelt_as_in_its_probabilitys_name(labels):
    model, table = fitted_on(labels)
    write_predictions(model, [(table, None)], stream := io.BytesIO())
    header, first, *_ = (line.split(",") for line in stream.getvalue().decode().splitlines())
    assert header[1] == f"probability_{first[0]}"
