import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from typer.testing import CliRunner

from hedgerow.cli import app

ROOT = Path(__file__).resolve().parents[1]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs all tests that need Spark, so that it starts once."""
    for item in items:
        if item.path.parent.name == "spark":
            item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """The example table, copied into an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return shutil.copy(ROOT / "examples" / "loans.csv", "loans.csv")


def unavailable(advice):
    """Skip the test, except in CI, where a skip would hide it for good."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public tables, which the repository does not hold."""
    folder = Path(os.environ.get("HEDGEROW_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        unavailable("the public tables are not here: set HEDGEROW_DATA to their folder")
    return folder


@pytest.fixture
def spread_out():
    """From a binned table to the same features, all dense."""

    def spread(table):
        sparse = table.sparse
        codes = np.repeat(sparse.zero_codes[:, None], table.n_rows, axis=1)
        codes[np.repeat(np.arange(sparse.n_features), np.diff(sparse.starts)), sparse.rows] = sparse.codes
        return replace(table, by_feature=np.concatenate([table.by_feature, codes]), sparse=sparse.none())

    return spread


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


@pytest.fixture
def browser_page():
    """A Playwright page in Chromium. A script error or a request off this machine fails the test."""
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        unavailable("install Chromium, or set CHROMIUM to its path")
    faults = []

    def refuse(route):
        faults.append(f"asked for {route.request.url}")
        route.abort()

    def hear(message):
        if message.type == "error" and "status of 401" not in message.text:  # a sign-in may be refused
            faults.append(message.text)

    flags = [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--disable-quic",
        "--no-proxy-server",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), refuse)
        page.on("console", hear)
        page.on("pageerror", lambda error: faults.append(str(error)))
        yield page
        browser.close()
    assert faults == []
