import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from hedgerow.cli import app

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """The example table, copied into an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return shutil.copy(ROOT / "examples" / "loans.csv", "loans.csv")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public tables, which the repository does not hold."""
    folder = Path(os.environ.get("HEDGEROW_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public tables are not here: set HEDGEROW_DATA to their folder")
    return folder


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def hedgerow_command():
    """Run `hedgerow` with the given arguments in this process. An unexpected exception fails the test."""

    def run(*arguments, stdin=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        return Run(result.exit_code, result.stdout, result.stderr)

    return run
