"""Real processes, ended with SIGKILL. One story, since each start of a process takes seconds."""

from contextlib import closing

import httpx
import pyarrow.csv
import pytest

from hedgerow.errors import HedgerowError
from hedgerow.fleet.demo import machine_readings
from hedgerow.fleet.local import CLOUD, LocalFleet

RECORD = {"machine": "press", "temperature": 90, "vibration": 7, "hours": 100}
RECIPE = {"target": "status", "trees": 64, "min_rows": 10}


def test_kills_lose_no_job_and_no_version_and_sites_keep_serving(tmp_path, eventually):
    with closing(LocalFleet(tmp_path)) as fleet:
        admin = fleet.start_cloud()
        for seed, name in enumerate("ab"):
            pyarrow.csv.write_csv(machine_readings(1500, ["press", "mill"], seed), tmp_path / f"{name}.csv")
            fleet.add_site(name, tmp_path / f"{name}.csv")
        fleet.await_sites()

        def served(name):
            return httpx.post(f"{fleet.url(name)}/predict", json=RECORD, trust_env=False).json()["version"]

        def kill_in_training(name, **recipe):
            job = admin.submit(**RECIPE, **recipe)
            eventually(lambda: (admin.status()["jobs"][-1]["report"] or {}).get("rounds", 0) > 8)
            fleet.kill(name)
            return job

        def restart(name):
            fleet.start(name)
            fleet.url(name)

        undisturbed = admin.version(admin.finished(admin.submit(**RECIPE))["version"])
        assert admin.laggards(admin.roll_out(1, [])["sites"], 120) == []

        # A site dies in training: the job waits, and goes on from where it was.
        job = kill_in_training("b")
        restart("b")
        job = admin.finished(job)
        assert (job["attempts"], admin.version(job["version"])["sha256"]) == (1, undisturbed["sha256"])

        # The cloud dies in training, and a site is restarted while it is down.
        job = kill_in_training(CLOUD)
        fleet.kill("a")
        assert served("b") == "1"
        restart("a")
        assert served("a") == "1"
        restart(CLOUD)
        job = admin.finished(job)
        assert (job["attempts"], admin.version(job["version"])["sha256"]) == (2, undisturbed["sha256"])

        # A site dies for good: the job fails by its name.
        with pytest.raises(HedgerowError, match="Site 'b' has been silent"):
            admin.finished(kill_in_training("b", patience=1))

        # The cloud and the other site die in a roll-out.
        tree = admin.finished(admin.submit(target="status", method="tree", sites=["a"]))["version"]
        versions = admin.status()["versions"]
        change = admin.roll_out(tree, [])
        for name in ("a", CLOUD):
            fleet.kill(name)
        for name in (CLOUD, "a", "b"):
            fleet.start(name)
        assert served("a") in ("1", "4")
        assert admin.laggards(change["sites"], 120) == []
        eventually(lambda: served("a") == served("b") == "4")
        assert admin.status()["versions"] == versions
        for version in versions:
            admin.download(version["number"], tmp_path / "copy")  # which checks the digest
    assert [log.name for log in tmp_path.glob("*.log") if "Traceback" in log.read_text()] == []
