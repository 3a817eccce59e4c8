"""A cloud and its sites over HTTP, as threads of this process, driven by the command line."""

import json
import sqlite3
import threading
from contextlib import ExitStack, closing

import httpx
import pyarrow as pa
import pyarrow.csv
import pytest

import hedgerow
from hedgerow.errors import HedgerowError
from hedgerow.fleet.addresses import Listener, checked_url
from hedgerow.fleet.cloud import app, exchange
from hedgerow.fleet.cloud import sites as site_records
from hedgerow.fleet.cloud.admin import Admin
from hedgerow.fleet.edge.agent import running_site
from hedgerow.fleet.training.holder import Holder
from hedgerow.table.options import ReadOptions

RECORD = {"machine": "press", "temperature": 90, "vibration": 7, "hours": 100}


class Fleet:
    def __init__(self, folder, command):
        self.folder, self._command, self.stacks, self.urls = folder, command, {}, {}
        self.http = httpx.Client(trust_env=False, timeout=60)
        self.start_cloud()

    def start_cloud(self, port=0):
        self._start("cloud", app.running_cloud(self.folder / "cloud", Listener("127.0.0.1", port)))
        self.admin = Admin(self.folder / "cloud")

    def _start(self, name, running):
        self.stacks[name] = ExitStack()
        found = self.stacks[name].enter_context(running)
        self.urls[name] = found if name == "cloud" else found[1]

    def stop(self, name):
        self.stacks.pop(name).close()

    def cloud(self, *arguments):
        return self._command("cloud", "--state", self.folder / "cloud", *arguments)

    def ok(self, *arguments):
        run = self.cloud(*arguments)
        assert run.status == 0, run.err
        return json.loads(run.out) if "--json" in arguments else run.out

    def enrol(self, name):
        words = self.ok("invite", name).split()[-3:]
        assert self._command("edge", "--state", self.folder / name, *words).status == 0

    def add_site(self, name, table=None):
        self.enrol(name)
        if table is not None:
            (self.folder / f"{name}-rows").mkdir()
            pyarrow.csv.write_csv(table, self.folder / f"{name}-rows" / "1.csv")
        self.start_site(name)

    def start_site(self, name):
        paths = list(self.folder.glob(f"{name}-rows"))
        self._start(name, running_site(self.folder / name, paths, ReadOptions(), Listener(), period=0.1))

    def site(self, name):
        return next(site for site in self.admin.status()["sites"] if site["name"] == name)

    def predict(self, name, records=RECORD):
        return self.http.post(f"{self.urls[name]}/predict", json=records)

    def served(self):
        return {
            name: self.predict(name).json().get("version") for name in sorted(self.stacks.keys() - {"cloud"})
        }

    def upload(self, table, seed=0, target="status"):
        model = hedgerow.ForestClassifier(5, random_state=seed).fit(table.drop("status"), table["status"])
        hedgerow.save(model, path := self.folder / f"{seed}.hedgerow", target=target)
        return self.ok("upload", path, "--json")["version"]


@pytest.fixture
def fleet(tmp_path, hedgerow_command, monkeypatch):
    monkeypatch.setattr(app, "SYNC_SECONDS", 0.2)
    monkeypatch.setattr(exchange, "SYNC_SECONDS", 0.2)
    fleet = Fleet(tmp_path, hedgerow_command)
    yield fleet
    for name in sorted(fleet.stacks, key=lambda name: name == "cloud"):
        fleet.stop(name)


@pytest.fixture
def three(fleet, readings, eventually):
    for name, table in readings.items():
        fleet.add_site(name, table)
    eventually(lambda: all(site["rows"] for site in fleet.admin.status()["sites"]))
    return fleet


def test_train_roll_out_in_stages_and_roll_back(three, readings, eventually):
    assert three.predict("a").status_code == 503
    assert "Version 1 was trained on" in three.ok("train", "--target", "status", "--method", "tree")
    three.ok("rollout", "latest", "--all")
    assert "no earlier version" in three.cloud("rollback").err

    pyarrow.csv.write_csv(readings["c"], three.folder / "a-rows" / "2.csv")
    eventually(lambda: three.site("a")["rows"] == 1200)
    result = three.ok("train", "--target", "status", "--trees", 8, "--site", "a", "--site", "b", "--json")
    scores = result["version"]["scores"]
    assert (list(scores["sites"]), result["job"]["report"]["rows"] + scores["rows"]) == (["a", "b"], 1800)
    assert scores["kappa"] > 0.55

    assert "b serves version 2" in three.ok("rollout", 2, "--site", "b")
    assert three.served() == {"a": "1", "b": "2", "c": "1"}
    three.ok("rollout", 2, "--all")
    three.add_site("late")
    eventually(lambda: set(three.served().values()) == {"2"})
    three.ok("rollback")
    assert three.served() == {"a": "1", "b": "2", "c": "1", "late": "1"}
    three.ok("rollback")
    assert set(three.served().values()) == {"1"}

    three.ok("download", 1, "-o", three.folder / "tree.hedgerow")
    (answer,) = three.predict("a").json()["predictions"]
    local = hedgerow.load(three.folder / "tree.hedgerow").predict_proba([RECORD])
    assert list(answer["probabilities"].values()) == local[0].tolist()
    assert "1,200" in three.ok("sites") and "version 2" in three.ok("jobs")
    assert f"{scores['kappa']:.3f}" in three.ok("versions")
    assert "It keeps the scores of its job" in three.cloud("score", 1).err
    poor = three.cloud("train", "--target", "status", "--method", "tree", "--min-kappa", 0.99)
    assert (poor.status, "Version 3 does not reach" in poor.err) == (1, True)


def test_an_upload_is_checked_and_can_be_scored(three, readings):
    version = three.upload(readings["a"])
    assert version["scores"] is None
    assert three.ok("score", 1, "--site", "b", "--json")["version"]["scores"]["kappa"] > 0.4
    (bad := three.folder / "bad").write_bytes((three.folder / "0.hedgerow").read_bytes()[:-1] + b"!")
    assert "The upload is damaged" in three.cloud("upload", bad).err
    assert "no version '2'" in three.cloud("rollout", 2, "--all").err
    assert "'z' is not enrolled" in three.cloud("rollout", 1, "--site", "z").err
    assert three.cloud("rollout", 1).status == 2


def test_a_sites_trouble_is_named_but_its_cells_are_not(three, caplog):
    run = three.cloud("train", "--target", "temperature")
    assert "cannot take part: it could not use its table" in run.err
    assert "is continuous" in caplog.text and "continuous" not in json.dumps(three.admin.status())
    assert "has no column 'state'. Did you mean 'status'?" in three.cloud("train", "--target", "state").err


def test_a_job_that_waits_can_time_out_be_cancelled_or_lose_a_site(three, eventually):
    three.stop("c")
    assert "Site 'c' has been silent" in three.cloud("train", "--target", "status", "--patience", 1).err
    first, second, third = (three.admin.submit(target="status") for _ in range(3))
    eventually(lambda: (three.admin.status()["jobs"][1]["report"] or {}).get("waiting_for") == ["c"])
    three.ok("cancel", second["number"])
    three.ok("cancel", first["number"])
    three.ok("revoke", "c")
    for job, reason in ((first, "cancelled"), (second, "cancelled"), (third, "Site 'c'")):
        with pytest.raises(HedgerowError, match=reason):
            three.admin.finished(job)
    three.ok("train", "--target", "status", "--method", "tree")


def test_a_token_reaches_only_its_own_work(fleet, readings):
    url, code = fleet.urls["cloud"], fleet.admin.invite("a")["code"]
    sha256 = fleet.upload(readings["a"])["sha256"]

    def status(token, method, path, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return fleet.http.request(method, url + path, headers=headers, **options).status_code

    assert status(code, "POST", "/site/work") == 401
    token = fleet.http.post(f"{url}/site/enrol", headers={"Authorization": f"Bearer {code}"}).json()["token"]
    assert [status(secret, "POST", "/site/enrol") for secret in (code, token, "")] == [401] * 3
    paths = fleet.admin.link.json("GET", "/admin/openapi.json")["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    assert len(routes) > 12
    for method, path in routes:
        for stranger in ("", "wrong", token if path.startswith("/admin") else fleet.admin.token):
            assert status(stranger, method, path) == 401
    assert status(token, "GET", "/site/%2e%2e/admin/status") == 404

    fleet.enrol("b")
    fleet.ok("rollout", 1, "--site", "b", "--wait", 0)
    assert status(token, "GET", f"/site/models/{sha256}") == 403
    fleet.ok("rollout", 1, "--site", "a", "--wait", 0)
    assert status(token, "GET", f"/site/models/{sha256}") == 200
    facts = {"cores": 7, "memory": 1, "floor": 1, "has_table": False, "name": "b"}
    assert status(token, "POST", "/site/sync", json={"facts": facts, "name": "b"}) == 200
    assert (fleet.site("a")["cores"], fleet.site("b")["cores"]) == (7, None)
    assert status(token, "POST", "/site/sync", json={"facts": {**facts, "cores": -1}}) == 400
    assert status(token, "POST", "/site/sync", content=b" " * (9 << 20)) == 413
    assert status(fleet.admin.token, "POST", "/admin/invite", content=b" " * (2 << 20)) == 413

    stored = b"".join(path.read_bytes() for path in (fleet.folder / "cloud").glob("cloud.db*"))
    assert token.encode() not in stored and code.encode() not in stored
    for secret in ("cloud", "cloud/admin.token", "cloud/cloud.db", "b", "b/site.db"):
        assert (fleet.folder / secret).stat().st_mode & 0o077 == 0
    assert "revoke it first" in fleet.cloud("invite", "a").err
    fleet.ok("revoke", "a")
    assert status(token, "GET", f"/site/models/{sha256}") == 401


def test_a_code_expires(fleet, hedgerow_command, monkeypatch):
    code = fleet.admin.invite("a")["code"]
    monkeypatch.setattr(site_records, "CODE_DAYS", 0)
    state = ("edge", "--state", fleet.folder / "a")
    assert "Ask for another" in hedgerow_command(*state, "enrol", fleet.urls["cloud"], code).err
    assert "No site is enrolled" in hedgerow_command(*state, "run", "--port", 0).err


def test_a_revoked_site_can_be_readmitted(fleet, hedgerow_command, eventually):
    fleet.enrol("a")
    fleet.ok("revoke", "a")
    enrolment = ("edge", "--state", fleet.folder / "a", *fleet.ok("invite", "a").split()[-3:])
    assert "holds the site 'a'" in hedgerow_command(*enrolment).err
    assert hedgerow_command(*enrolment, "--replace").status == 0
    fleet.start_site("a")
    eventually(lambda: fleet.site("a")["state"] == "online")


def test_off_loopback_nothing_starts_without_tls(hedgerow_command, tmp_path):
    for group in ("cloud", "edge"):
        run = hedgerow_command(group, "--state", tmp_path / "x", "run", "--host", "0.0.0.0", "--port", 0)
        assert (run.status, "TLS and a token are required" in run.err) == (1, True)
    assert not (tmp_path / "x").exists()
    for url, words in (("http://cloud.invalid", "TLS is required"), ("cloud:8700", "not the address")):
        with pytest.raises(HedgerowError, match=words):
            checked_url(url)


def test_over_tls(tmp_path, tls, hedgerow_command, eventually):
    with app.running_cloud(tmp_path / "cloud", Listener("127.0.0.1", 0, *tls)) as url:
        assert "--ca" in hedgerow_command("cloud", "--state", tmp_path / "cloud", "sites").err
        admin = Admin(tmp_path / "elsewhere", url, tmp_path / "cloud" / "admin.token", tls[0])
        enrolment = ("edge", "--state", tmp_path / "a", "enrol", url, admin.invite("a")["code"])
        assert hedgerow_command(*enrolment).status == 1
        assert hedgerow_command(*enrolment, "--ca", tls[0]).status == 0
        with running_site(tmp_path / "a", [], ReadOptions(), Listener()):
            eventually(lambda: admin.status()["sites"][0]["cores"])


def test_a_folder_has_one_user_and_a_format(fleet, hedgerow_command):
    fleet.enrol("a")
    assert "Another process is using" in fleet.cloud("run", "--port", 0).err
    fleet.stop("cloud")
    assert "No cloud is running" in fleet.cloud("sites").err
    for group, file in (("cloud", fleet.folder / "cloud/cloud.db"), ("edge", fleet.folder / "a/site.db")):
        with closing(sqlite3.connect(file)) as database:
            assert database.execute("PRAGMA user_version").fetchone() == (1,)
            database.execute("PRAGMA user_version = 2")
        assert "Upgrade Hedgerow" in hedgerow_command(group, "--state", file.parent, "run", "--port", 0).err
        file.write_bytes(b"not a database" * 100)
        assert "from a backup" in hedgerow_command(group, "--state", file.parent, "run", "--port", 0).err


def test_swapping_versions_under_load_fails_no_request(fleet, readings):
    fleet.add_site("a")
    for seed in range(3):
        fleet.upload(readings["a"], seed)
    fleet.ok("rollout", 1, "--all")
    expected = {
        str(seed + 1): hedgerow.load(fleet.folder / f"{seed}.hedgerow").predict_proba([RECORD])[0].tolist()
        for seed in range(3)
    }
    done, answers = threading.Event(), []

    def load():
        while not done.is_set() and len(answers) < 100_000:
            try:
                answers.append(fleet.predict("a").json())
            except httpx.HTTPError as error:
                answers.append({"error": error})

    threads = [threading.Thread(target=load) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        for version in (2, 3, 1, 2, 3, 1):
            fleet.ok("rollout", version, "--all")
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert [answer for answer in answers if "error" in answer] == []
    assert {answer["version"] for answer in answers} == {"1", "2", "3"}
    assert all(list(x["predictions"][0]["probabilities"].values()) == expected[x["version"]] for x in answers)
    assert len(list((fleet.folder / "a" / "models").iterdir())) == 2


def test_a_damaged_download_is_named_and_never_served(fleet, readings, eventually):
    fleet.add_site("a")
    first, second = (fleet.upload(readings["a"], seed)["sha256"] for seed in (0, 1))
    fleet.ok("rollout", 1, "--all")
    stored = fleet.folder / "cloud" / "models" / f"{second}.hedgerow"
    whole = stored.read_bytes()
    stored.write_bytes((fleet.folder / "0.hedgerow").read_bytes())  # a sound model, but not that one
    run = fleet.cloud("rollout", 2, "--all")
    assert (run.status, "'a': The download is damaged" in run.err) == (1, True)
    assert fleet.served() == {"a": "1"}
    stored.write_bytes(whole)
    eventually(lambda: fleet.served() == {"a": "2"} and not fleet.site("a")["problem"])

    fleet.stop("a")
    fleet.stop("cloud")
    (fleet.folder / "a" / "models" / stored.name).write_bytes(whole[:-10])
    fleet.start_site("a")
    assert fleet.served() == {"a": "1"}
    assert (fleet.folder / "a" / "models" / f"{first}.hedgerow").exists()


def test_summaries_wait_on_disk_while_the_cloud_is_down(fleet, readings, eventually):
    fleet.add_site("a")
    fleet.upload(readings["a"])
    fleet.ok("rollout", 1, "--all")
    fleet.predict("a", [RECORD] * 9)
    eventually(lambda: fleet.site("a")["requests"] == 1)
    assert fleet.site("a")["latest"] is None  # nine rows are under the floor

    fleet.stop("cloud")
    fleet.predict("a", {})
    fleet.predict("a", [{**RECORD, "temperature": None}] * 100)
    fleet.stop("a")
    fleet.start_site("a")
    fleet.start_cloud(httpx.URL(fleet.urls["cloud"]).port)
    latest = eventually(lambda: fleet.site("a")["latest"])
    assert (latest["rows"], [drift["column"] for drift in latest["drift"]]) == (109, ["temperature"])
    assert (fleet.site("a")["requests"], fleet.site("a")["refused"]) == (2, 1)
    assert "At a, 'temperature' is missing or unseen in 92% of rows" in fleet.ok("sites")


def test_a_job_starts_again_when_a_restarted_site_has_new_rows(three, readings, monkeypatch):
    answer, has_grown = Holder.answer, threading.Event()

    def forgetful(holder, task):
        if task["step"] == "count" and holder._holding.paths[0].name == "b-rows" and not has_grown.is_set():
            has_grown.set()
            pyarrow.csv.write_csv(readings["a"], three.folder / "b-rows" / "2.csv")
            holder._steps_done.clear()
        return answer(holder, task)

    monkeypatch.setattr(Holder, "answer", forgetful)
    job = three.ok("train", "--target", "status", "--method", "tree", "--holdout", 0, "--json")["job"]
    assert (job["attempts"], job["report"]["rows"]) == (2, 2400)


def test_the_page(fleet, readings, browser_page, eventually, tmp_path):
    markup, page = "<b>heat</b>", browser_page
    for name in "ab":
        fleet.add_site(
            name, pa.table(readings[name].columns, ["machine", markup, "vibration", "hours", "status"])
        )
    fleet.ok("invite", "c")
    eventually(lambda: fleet.site("a")["rows"] and fleet.site("b")["rows"])
    page.goto(fleet.urls["cloud"])
    page.fill("#token", "wrong")
    page.click("button")
    page.get_by_text("That is not the admin's token.").wait_for()
    assert page.locator("main").is_hidden()
    page.goto(fleet.ok("page").strip())
    page.get_by_text("2 of 3 sites online").wait_for()
    assert fleet.admin.token not in page.url

    version = fleet.ok("train", "--target", "status", "--method", "tree", "--json")["version"]
    fleet.cloud("train", "--target", "<i>state</i>")
    fleet.ok("rollout", 1, "--all")
    fleet.predict("a", [{**RECORD, markup: None}] * 50)
    page.locator("#drift").get_by_text(f"{markup} 100% (0% in training)").wait_for()
    assert f"{version['scores']['kappa']:.3f}" in page.inner_text("#versions")
    assert "a, b" in page.inner_text("#versions")
    assert "has no column '<i>state</i>'" in page.inner_text("#jobs")
    assert page.locator("#sites tbody tr").first.locator("td").all_inner_texts()[5:8] == ["600", "10", "1"]
    assert page.locator("main b, main i").count() == 0
    page.screenshot(path=tmp_path / "page.png")
