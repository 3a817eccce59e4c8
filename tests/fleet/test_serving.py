import contextlib
import gzip
import importlib.util
import json
import os
import random
import runpy
import shlex
import signal
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
import scipy.sparse

import hedgerow
from hedgerow.fleet.addresses import Listener
from hedgerow.fleet.serving import app, bodies
from hedgerow.fleet.serving.served import Served, Slot
from hedgerow.methods.base import TableClassifier

TRITON = Path(os.environ.get("TRITON_PYTHON", Path(__file__).parents[2] / ".venv/triton/bin/python"))
TOKEN = "a-token-of-some-length"
CLASSIFIERS = [
    name
    for name in hedgerow.__all__
    if isinstance(found := getattr(hedgerow, name), type) and issubclass(found, TableClassifier)
]


@contextlib.contextmanager
def client_of(model, token=None, tls=(None, None)):
    trusted = ssl.create_default_context(cafile=tls[0]) if tls[0] else False
    with (
        app.serving(Slot("loans", Served(model, "1")), Listener("127.0.0.1", 0, *tls, token)) as url,
        httpx.Client(base_url=url, trust_env=False, verify=trusted, timeout=60) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client(loan_forest):
    with client_of(loan_forest) as client:
        yield client


def probabilities(response):
    assert response.status_code == 200, response.text
    return np.array([list(row["probabilities"].values()) for row in response.json()["predictions"]])


def tensors_of(records):
    return [
        {"name": name, "datatype": "BYTES", "shape": [len(records)], "data": [row[name] for row in records]}
        for name in records[0]
    ]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_model_answers_as_in_python(name, loan_table, loan_records):
    X = loan_table.drop("repaid")[:300]
    model = getattr(hedgerow, name)().fit(X, loan_table["repaid"][:300])
    with client_of(model) as client:
        for n_rows in (1, 40, 300):
            response = client.post("/predict", json=loan_records[:n_rows])
            np.testing.assert_allclose(probabilities(response), model.predict_proba(X[:n_rows]), atol=1e-6)
        assert [row["label"] for row in response.json()["predictions"]] == model.predict(X).tolist()


def test_labels_are_the_models_own_decisions(loan_forest, loan_records, monkeypatch):
    monkeypatch.setattr(loan_forest, "labels_of", lambda shares: loan_forest.classes_[shares.argmin(axis=1)])
    with client_of(loan_forest) as client:
        (row,) = client.post("/predict", json=loan_records[0]).json()["predictions"]
    assert row["label"] == min(row["probabilities"], key=row["probabilities"].get)


def test_the_unmodified_triton_client(client, loan_forest, loan_table, loan_records):
    if not TRITON.exists() and not os.environ.get("CI"):
        pytest.skip("tritonclient needs its own environment: see .ci/run, or set TRITON_PYTHON")
    records, X = loan_records[:100], loan_table.drop("repaid")[:100]
    assert any(record["income"] is None for record in records)
    command = [TRITON, Path(__file__).with_name("triton_client.py"), client.base_url.netloc.decode(), "loans"]
    found = json.loads(subprocess.check_output(command, input=json.dumps(records), text=True))
    expected = [loan_forest.predict(X).tolist(), loan_forest.predict_proba(X).tolist(), "7"]
    assert found["answers"] == [expected] * 4
    assert found["checks"] == [True, True, True, False, "hedgerow"]
    assert "lacks the column 'opened'" in found["refusal"]


@pytest.mark.parametrize("n_rows", [1, 100])
def test_text_is_read_as_in_a_file(client, loan_records, n_rows):
    clean = {**loan_records[0], "income": None, "housing": None}
    typed = {**clean, "amount": "9,100", "purpose": " EDUCATION", "income": "n/a", "housing": "?"}
    typed = {name.upper(): cell for name, cell in reversed(typed.items()) if name != "loan_id"}
    answers = [probabilities(client.post("/predict", json=[row] * n_rows)) for row in (clean, typed)]
    np.testing.assert_array_equal(*answers)


@pytest.mark.parametrize("other", ["", "n/a", "1.234,5"])
def test_a_number_is_not_reread_because_another_row_has_text(tmp_path, other):
    rows = ["1,2;cheap", "1,5;cheap", "1.100,5;dear", "1.300,5;dear"] * 20
    (tmp_path / "rows.csv").write_text("\n".join(["price;kind", *rows, ""]))
    table = hedgerow.read_table(tmp_path / "rows.csv")
    with client_of(hedgerow.RuleTreeClassifier().fit(table.drop("kind"), table["kind"])) as client:
        answer = client.post("/predict", json=[{"price": x} for x in (1.234, "1.234", other)]).json()
    assert [row["label"] for row in answer["predictions"][:2]] == ["cheap", "dear"]


def test_marks_for_missing_hold_as_in_training(tmp_path):
    rows = [f"{size},{'gap' if size == -999 else 'low'}" for size in (-999, 1, 2, -1000) * 20]
    (tmp_path / "rows.csv").write_text("\n".join(["size,kind", *rows, ""]))
    table = hedgerow.read_table(tmp_path / "rows.csv", missing=["-999"])
    with client_of(hedgerow.ForestClassifier(5).fit(table.drop("kind"), table["kind"])) as client:
        for body in ({"size": -999}, [{"size": -999.0}] * 100, {"size": "-999"}, [[-999]]):
            assert client.post("/predict", json=body).json()["predictions"][0]["label"] == "gap"


@pytest.mark.parametrize("sparse", [False, True])
def test_a_model_without_names_takes_a_matrix(sparse):
    X = np.random.default_rng(0).random((80, 3)).astype(np.float32)
    model = hedgerow.ForestClassifier(5).fit(scipy.sparse.csr_array(X) if sparse else X, X[:, 0] > 0.5)
    header = {"name": "input", "datatype": "FP32", "shape": [80, 3], "parameters": {"binary_data_size": 960}}
    header = json.dumps({"inputs": [header]}).encode()
    with client_of(model) as client:
        assert client.get("/v2/models/loans").json()["inputs"][0]["shape"] == [-1, 3]
        lists = client.post("/predict", json=X.tolist())
        np.testing.assert_array_equal(probabilities(lists), model.predict_proba(X))
        headers = {"Inference-Header-Content-Length": str(len(header))}
        answer = client.post("/v2/models/loans/infer", content=header + X.tobytes(), headers=headers).json()
        assert answer["outputs"][0]["data"] == model.predict(X).tolist()
        assert "have no names" in client.post("/predict", json={"a": 1, "b": 2, "c": 3}).json()["error"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"amount": "plenty"}, "column 'amount': 'plenty' is not a number"),
        ({"opened": "01/02/2020"}, "YYYY-MM-DD"),
        ({"opened": "2020-13-45"}, "is not a date"),
        ({"amount": [1, 2]}, "'amount'"),
        ({"amount": 10**400}, "cannot be read"),
    ],
)
def test_a_bad_cell_is_named(client, loan_records, change, words):
    response = client.post("/predict", json={**loan_records[0], **change})
    assert response.status_code == 400
    assert words in response.json()["error"]


def test_a_body_saved_on_windows_is_read_if_it_is_utf8(client, loan_records):
    text = json.dumps({**loan_records[0], "income": float("nan")})
    assert "UTF-8" in client.post("/predict", content=text.encode("utf-16")).json()["error"]
    answers = [probabilities(client.post("/predict", content=text.encode(x))) for x in ("ascii", "utf-8-sig")]
    np.testing.assert_array_equal(*answers)


def test_errors_are_json(client):
    for response, status, words in [
        (client.post("/predict", content=b"{"), 400, "not JSON"),
        (client.post("/predict", json=[]), 400, "Send one record"),
        (client.post("/predict", json={"amount": 1}), 400, "lacks the columns"),
        (client.post("/v2/models/loans/infer", json={}), 400, "not an inference request"),
        (client.post("/v2/models/other/infer", json={}), 404, "This is 'loans'"),
        (client.get("/v2/models/loans/versions/2"), 404, "Version 1"),
        (client.get("/nowhere"), 404, "Not Found"),
    ]:
        assert (response.status_code, words in response.json()["error"]) == (status, True)


def test_no_body_is_a_fault_of_the_server(client, loan_records):
    rng = random.Random(0)
    odd = [None, True, -1, 0, 3, 1e308, 10**30, "", "x", "\ud800", "FP32", [], [[]], [1, "a"], {}, {"a": 1}]

    def mutated(value):
        if rng.random() < 0.25 or not isinstance(value, dict | list):
            return rng.choice(odd)
        place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[place] = mutated(value[place])
        return value

    requests = {
        "/predict": loan_records[:2],
        "/v2/models/loans/infer": {"id": "1", "inputs": tensors_of(loan_records[:2]), "parameters": None},
    }
    statuses = {
        client.post(path, content=json.dumps(mutated(body))).status_code
        for path, body in requests.items()
        for _ in range(200)
    }
    assert statuses == {200, 400}


def test_bodies_have_a_limit(client, monkeypatch):
    for module in (app, bodies):
        monkeypatch.setattr(module, "MAX_BODY_BYTES", 1000)
    packed = {"content": gzip.compress(b" " * 2000), "headers": {"Content-Encoding": "gzip"}}
    for body in ({"content": b" " * 2000}, {"content": iter([b" " * 600] * 3)}, packed):
        assert client.post("/predict", **body).status_code == 413


def test_a_broken_feed_is_reported_until_it_mends(loan_forest, loan_records, caplog):
    with client_of(loan_forest) as client:
        assert "warning" not in client.post("/predict", json=loan_records[:100]).json()
        for record in loan_records[:60]:
            answer = client.post("/predict", json={**record, "purpose": "zeppelin"}).json()
        assert "'purpose' is missing or unseen" in answer["warning"]
        assert [record.getMessage().count("'purpose'") for record in caplog.records] == [1]
        metrics = client.get("/metrics").text
        assert 'hedgerow_drifting_share{column="purpose"}' in metrics
        assert 'hedgerow_requests_total{outcome="answered"} 61.0' in metrics
        assert "hedgerow_rows_total 160.0" in metrics
        assert "warning" not in client.post("/predict", json=loan_records).json()


def test_the_routes_are_described(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert "requestBody" in paths["/predict"]["post"]
    assert paths["/v2/models/{name}/infer"]["post"]["parameters"][0]["name"] == "name"


def test_the_docs_need_no_other_host_and_their_command_runs(browser_page, loan_table):
    odd = "<b>it's</b> $(exit 1)"
    X = loan_table.drop("repaid").rename_columns({"purpose": odd})
    with client_of(hedgerow.RuleTreeClassifier().fit(X, loan_table["repaid"])) as client:
        browser_page.goto(str(client.base_url.join("/docs")))
        assert browser_page.locator("script, td b").count() == 0
        assert f"{odd}\tcategory" in browser_page.inner_text("table")
        routes = [heading.split()[1] for heading in browser_page.locator("h3").all_inner_texts()]
        assert routes == list(client.get("/openapi.json").json()["paths"])
        program, url, option, body = shlex.split(browser_page.inner_text("#command"))
        assert (program, url, option) == ("curl", client.base_url.join("/predict"), "-d")
        assert probabilities(client.post(url, content=body)).shape == (1, 2)


@pytest.mark.parametrize(("n_columns", "words"), [(3, "[[null, null, null]]"), (260, "60 more columns")])
def test_the_docs_of_a_model_without_names(n_columns, words):
    X = np.random.default_rng(0).random((40, n_columns))
    with client_of(hedgerow.ForestClassifier(2).fit(X, X[:, 0] > 0.5)) as client:
        assert words in client.get("/docs").text


def test_the_docs_of_a_site_without_a_model():
    with app.serving(Slot("model"), Listener()) as url:
        assert "No model is in service" in httpx.get(f"{url}/docs", trust_env=False).text


def test_tls_and_a_token(loan_forest, loan_records, tls):
    with client_of(loan_forest, TOKEN, tls) as client:
        assert client.base_url.scheme == "https"
        assert client.get("/v2/health/ready").status_code == 200
        assert client.get("/metrics").status_code == 401
        for token, status in ((TOKEN + "x", 401), (TOKEN, 200)):
            headers = {"Authorization": f"Bearer {token}"}
            assert client.post("/predict", json=loan_records[0], headers=headers).status_code == status


def test_without_a_token_only_localhost_is_served(client):
    for host, status in (("elsewhere.invalid", 403), ("localhost:1", 200), ("[::1]:1", 200)):
        assert client.get("/v2", headers={"Host": host}).status_code == status


def test_off_loopback_it_refuses_to_start(hedgerow_command, tmp_path, tls):
    (tmp_path / "token").write_text(TOKEN)
    token, certificate = ["--token-file", tmp_path / "token"], ["--tls-cert", tls[0], "--tls-key", tls[1]]
    for options, lacking in (([], "--tls-cert"), (token, "--tls-cert"), (certificate, "--token-file")):
        run = hedgerow_command("serve", "none.hedgerow", "--host", "0.0.0.0", "--port", 0, *options)
        assert (run.status, "TLS and a token are required" in run.err, lacking in run.err) == (1, True, True)


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(hedgerow.HedgerowError, match=r'pip install "\.\[fleet\]"'):
        runpy.run_path(hedgerow.fleet.__file__)


def test_a_taken_port_and_a_bad_certificate_are_named(hedgerow_command, client, loan_forest, tmp_path):
    hedgerow.save(loan_forest, path := tmp_path / "loans.hedgerow")
    assert "Choose another --port" in hedgerow_command("serve", path, "--port", client.base_url.port).err
    assert "not a PEM certificate" in hedgerow_command("serve", path, "--port", 0, "--tls-cert", path).err


def test_the_command_serves_until_it_is_stopped(loan_forest, loan_records, tmp_path):
    hedgerow.save(loan_forest, path := tmp_path / "my loans.hedgerow")
    command = [sys.executable, "-m", "hedgerow", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            body = {"inputs": tensors_of(loan_records[:1])}
            answer = httpx.post(f"{url}/v2/models/my loans/infer", json=body, trust_env=False, timeout=60)
            assert answer.json()["outputs"][0]["data"] == ["Yes"]
        finally:
            server.terminate()
        assert server.communicate()[1] == ""
        assert server.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM)
