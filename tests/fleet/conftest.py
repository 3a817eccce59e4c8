import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import hedgerow
from hedgerow.errors import HedgerowError
from hedgerow.fleet.demo import machine_readings
from hedgerow.fleet.messages import decode, encode, message_from
from hedgerow.fleet.training.coordinator import Coordinator
from hedgerow.fleet.training.holder import Holder, Holding
from hedgerow.fleet.training.recipe import Recipe
from hedgerow.table.options import ReadOptions

LOANS = Path(__file__).resolve().parents[2] / "examples" / "loans.csv"


@pytest.fixture(scope="session")
def loan_table():
    return hedgerow.read_table(LOANS)


@pytest.fixture(scope="session")
def loan_forest(loan_table):
    return hedgerow.ForestClassifier(20, random_state=0).fit(loan_table.drop("repaid"), loan_table["repaid"])


@pytest.fixture(scope="session")
def loan_records(loan_table):
    """As a client would send them."""
    rows = loan_table.drop("repaid").to_pylist()
    return [{**row, "opened": row["opened"] and row["opened"].isoformat()} for row in rows]


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = (tmp_path_factory.mktemp("tls") / name for name in ("cert.pem", "key.pem"))
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    return certificate, key


@pytest.fixture
def readings():
    """Three sites' generated tables."""
    machines = {"a": ["press", "lathe"], "b": ["press", "mill"], "c": ["lathe", "crane"]}
    return {name: machine_readings(600, own, seed) for seed, (name, own) in enumerate(machines.items())}


@pytest.fixture(scope="session")
def eventually():
    def wait(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)
        return found

    return wait


class Wire:
    """Sites in this process, whose messages are packed as for HTTP, and kept."""

    def __init__(self, folder, tables, floor=10, suffix="csv"):
        self.folder, self.floor, self.suffix = folder, floor, suffix
        self.holders, self.tasks, self.answers = {}, [], []
        self.before_task = lambda name, task: None
        for name, table in tables.items():
            self.write(name, table)
            self.restart(name)

    def write(self, name, table):
        write = pyarrow.csv.write_csv if self.suffix == "csv" else pyarrow.parquet.write_table
        write(pa.table(table), self.folder / f"{name}.{self.suffix}")

    def restart(self, name):
        holding = Holding([self.folder / f"{name}.{self.suffix}"], ReadOptions(), self.floor, name.encode())
        self.holders[name] = Holder(holding, lambda sha256: self.model)

    def ask(self, names, task):
        self.tasks.append(task)
        answers = {}
        for name in names:
            self.before_task(name, task)
            try:
                with message_from("The cloud"):
                    message = encode(self.holders[name].answer(decode(encode(task))))
            except HedgerowError as error:
                raise HedgerowError(f"{name}: {error}") from error
            answers[name] = decode(message)
            self.answers.append((name, task["step"], answers[name]))
        return answers

    def train(self, target="status", **recipe):
        recipe = {"method": "tree", "holdout": 0, **recipe}
        self.coordinator = Coordinator(Recipe(target=target, sites=list(self.holders), **recipe), self.ask)
        self.coordinator.survey()
        self.model = self.coordinator.train()
        self.scores = self.coordinator.score("", len(self.model.classes_))
        return self.model


@pytest.fixture
def wire(tmp_path):
    return lambda tables, **options: Wire(tmp_path, tables, **options)
