import subprocess
from pathlib import Path

import pytest

import hedgerow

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
