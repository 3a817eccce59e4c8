"""The export in the real runtime. It is here, and not in tests/store, to share the fitted models."""

import datetime
import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

import hedgerow
from hedgerow import ForestClassifier, HedgerowError, RuleTreeClassifier, to_onnx
from hedgerow.store.onnx import graph


def feed(session, X):
    if isinstance(X, np.ndarray) or hasattr(X, "toarray"):
        return {"X": np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64)}
    table, inputs = pa.table(X), {}
    for described, note in zip(session.get_inputs(), session.notes, strict=True):
        column = table[described.name if described.name in table.column_names else described.name[:-1]]
        if described.type == "tensor(string)":
            cells = column.cast(pa.string()).fill_null("").to_numpy()
        elif described.type == "tensor(double)":
            cells = column.cast(pa.float64()).to_numpy()
        elif described.type == "tensor(uint64)":
            cells = column.fill_null(pa.scalar(2**64 - 1, pa.uint64())).to_numpy()
        else:
            if "1970" in note:
                column = column.cast(pa.timestamp("us" if "micro" in note else "ns"))
            elif "nano" in note:
                column = column.cast(pa.time64("ns") if "midnight" in note else pa.duration("ns"))
            cells = column.cast(pa.int64()).fill_null(-(2**63)).to_numpy()
        inputs[described.name] = cells[:, None]
    return inputs


@pytest.fixture
def agree(tmp_path):
    def check(model, X):
        path = tmp_path / "model.onnx"
        to_onnx(model, path)
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        session.notes = [described.doc_string for described in onnx.load(path).graph.input]
        labels, probabilities = session.run(["label", "probabilities"], feed(session, X))
        np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-9, rtol=0)
        assert labels.tolist() == model.predict(X).tolist()
        assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes_.tolist()
        return path

    return check


def test_every_model_agrees_with_gaps_and_unseen_levels(any_model, agree):
    model, X, _ = any_model
    agree(model, X)
    agree(model, X[:1])


def test_calibration_and_threshold_are_in_the_graph(model_named, agree):
    model, X, _ = model_named("auto")
    assert model.blend_.calibration is not None
    assert (model.predict(X) != model.classes_[model.predict_proba(X).argmax(axis=1)]).any()
    agree(model, X)


@pytest.mark.parametrize("model", [ForestClassifier(10, random_state=0), RuleTreeClassifier()], ids=str)
def test_values_at_and_beside_thresholds_agree(model, agree):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    X[rng.random(X.shape) < 0.15] = np.nan
    model.fit(X, np.isnan(X[:, 0]) ^ (X[:, 1] > 0) & ~(X[:, 2] < -0.5))
    bins, probes = model.forest_.bins, X.copy()
    for feature, column in enumerate(bins.columns):
        edges = bins.edges_of(feature)
        near = [*edges, *np.nextafter(edges, np.inf), *np.nextafter(edges, -np.inf), np.inf, -np.inf, np.nan]
        probes[:, column] = rng.choice(near, len(X))
    agree(model, np.vstack([X, probes]))


@pytest.mark.parametrize("model", [ForestClassifier(20, random_state=0), RuleTreeClassifier()], ids=str)
def test_five_thousand_levels_make_a_small_graph(model, agree):
    rng = np.random.default_rng(0)
    levels = np.tile(np.arange(5000), 10)
    X = pd.DataFrame({"城市": [f"市{level}" for level in levels]})
    model.fit(X, rng.integers(2, size=5000)[levels])
    path = agree(model, pd.concat([X[:5000], pd.DataFrame({"城市": ["zzz", None]})]))
    assert path.stat().st_size < 400_000


@pytest.mark.parametrize("labels", [["only"], [False, True], [-7, 0, 3], [1.0, 2.0]], ids=str)
@pytest.mark.parametrize("varies", [True, False], ids=["pure leaves", "one leaf"])
@pytest.mark.parametrize("kind", ["ForestClassifier", "GranuleClassifier"])
def test_few_classes_and_trivial_trees(labels, varies, kind, agree):
    X = pd.DataFrame({"label": np.arange(60) % len(labels) * varies, "_0": 1.0})
    agree(getattr(hedgerow, kind)(n_estimators=2, random_state=0).fit(X, labels * (60 // len(labels))), X)


STEPS = np.arange(40)
KINDS = {
    "boolean": pa.array(STEPS > 19),
    "date": pa.array([datetime.date(1969, 12, 12) + datetime.timedelta(int(step)) for step in STEPS]),
    "microseconds": pa.array(1_700_000_000_000_000 + STEPS, pa.timestamp("us")),
    "before 1970": pa.array(-1_000_020 + STEPS, pa.timestamp("us")),
    "nanoseconds": pa.array(1_700_000_000_999_999_980 + STEPS, pa.timestamp("ns")),
    "time": pa.array(STEPS * 1000, pa.time64("us")),
    "duration": pa.array(STEPS - 20, pa.duration("ms")),
    "past 2**53": pa.array(2**62 - 20 + STEPS),
    "below -2**53": pa.array(-(2**62) - 20 + STEPS),
    "past 2**63": pa.array([2**64 - 100 + int(step) for step in STEPS], pa.uint64()),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_column_keeps_neighbouring_values_apart(kind, agree):
    X = pa.table({"x": pa.concat_arrays([KINDS[kind], pa.nulls(6, KINDS[kind].type)])})
    y = [*(STEPS > 19).astype(int), *[2] * 6]
    model = RuleTreeClassifier().fit(X, y)
    assert model.predict(X).tolist() == y
    agree(model, X)


def test_what_cannot_be_exported_is_refused_by_name(model_named, tmp_path, monkeypatch):
    model, X, y = model_named("forest")
    for member, name in [(LogisticRegression(), "LogisticRegression"), ("network", "'network'")]:
        with pytest.raises(HedgerowError, match=f"member {name} is not made of trees"):
            to_onnx(
                hedgerow.GranuleClassifier(member, n_estimators=2, n_spares=0).fit(X, y), tmp_path / "m.onnx"
            )
    with pytest.raises(HedgerowError, match="GainRatioSelector is not one of Hedgerow's classifiers"):
        to_onnx(hedgerow.GainRatioSelector(), tmp_path / "m.onnx")
    monkeypatch.setattr(graph, "MOST_BYTES", 1000)
    with pytest.raises(HedgerowError, match="too large for ONNX"):
        to_onnx(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_the_command_writes_the_same_file(model_named, agree, hedgerow_command, tmp_path, monkeypatch):
    model, X, _ = model_named("forest")
    monkeypatch.chdir(tmp_path)
    hedgerow.save(model, "m.hedgerow")
    assert "each of 4 columns" in hedgerow_command("export", "m.hedgerow").out
    assert (tmp_path / "m.onnx").read_bytes() == agree(model, X).read_bytes()
    assert "End the name in .onnx" in hedgerow_command("export", "m.hedgerow", "-o", "data.csv").err


def test_a_missing_extra_says_how_to_install_it(model_named, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(HedgerowError, match="pip install"):
        to_onnx(model_named("tree")[0], tmp_path / "m.onnx")
