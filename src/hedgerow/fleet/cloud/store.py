"""The cloud's folder: a database, the admin's token, and a file for each version, named by its SHA-256."""

import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hedgerow.errors import HedgerowError
from hedgerow.fleet.addresses import read_token
from hedgerow.fleet.cloud.admin import TOKEN_FILE
from hedgerow.fleet.database import Database, Row
from hedgerow.store.atomic import replacing

FORMAT = 1

_TABLES = """
CREATE TABLE sites (
    name TEXT PRIMARY KEY,
    state TEXT NOT NULL,  -- invited, enrolled or revoked
    secret_hash TEXT UNIQUE,  -- of the code while invited, then of the token
    invited REAL NOT NULL,
    last_seen REAL,
    facts JSON,
    assigned INTEGER REFERENCES versions
);
CREATE TABLE versions (
    number INTEGER PRIMARY KEY,
    sha256 TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    created REAL NOT NULL,
    kind TEXT NOT NULL,
    target TEXT,
    n_classes INTEGER NOT NULL,
    job INTEGER REFERENCES jobs,  -- null if uploaded
    scores JSON
);
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    recipe JSON NOT NULL,
    state TEXT NOT NULL,  -- queued, running, done or failed
    attempts INTEGER NOT NULL DEFAULT 0,
    created REAL NOT NULL,
    error TEXT,
    version INTEGER REFERENCES versions,
    report JSON
);
CREATE TABLE rollouts (
    number INTEGER PRIMARY KEY,
    version INTEGER NOT NULL REFERENCES versions,
    created REAL NOT NULL,
    before JSON NOT NULL,
    is_undone INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE traffic (
    site TEXT NOT NULL REFERENCES sites,
    id TEXT NOT NULL,
    version INTEGER NOT NULL,
    ended REAL NOT NULL,
    requests INTEGER NOT NULL,
    refused INTEGER NOT NULL,
    rows INTEGER NOT NULL,
    labels JSON NOT NULL,
    drift JSON NOT NULL,
    PRIMARY KEY (site, id)
);
CREATE INDEX traffic_by_time ON traffic (site, ended);
"""


def write_privately(path: Path, line: str) -> None:
    with replacing(path, mode=0o600) as draft:
        draft.write_text(f"{line}\n", "utf-8")


class Store:
    def __init__(self, folder: Path) -> None:
        self.database = Database(folder / "cloud.db", _TABLES, FORMAT)
        self._models, self.drafts = folder / "models", folder / "drafts"
        shutil.rmtree(self.drafts, ignore_errors=True)
        for own in (self._models, self.drafts):
            own.mkdir(0o700, exist_ok=True)
        if not (folder / TOKEN_FILE).exists():
            write_privately(folder / TOKEN_FILE, secrets.token_hex(32))
        self.admin_token = read_token(folder / TOKEN_FILE)

    def model_path(self, sha256: str) -> Path:
        return self._models / f"{sha256}.hedgerow"

    def keep_model(self, write: Callable[[Path], object]) -> str:
        """Store the file that `write` makes and flushes, and return its digest."""
        draft = self.drafts / secrets.token_hex(8)
        write(draft)
        with draft.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        draft.replace(self.model_path(sha256))
        with suppress(OSError):  # so that the name outlives a power cut, where a folder can be flushed
            folder = os.open(self._models, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        return sha256

    def discard_model(self, sha256: str) -> None:
        """Unless a version has it."""
        if not self.database.row("SELECT 1 FROM versions WHERE sha256 = ?", sha256):
            self.model_path(sha256).unlink(missing_ok=True)

    def add_version(
        self, sha256: str, kind: str, target: str | None, n_classes: int, job: int | None = None
    ) -> int:
        size = self.model_path(sha256).stat().st_size
        return self.database.rows(
            "INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL) RETURNING number",
            *(sha256, size, time.time(), kind, target, n_classes, job),
        )[0]["number"]

    def versions(self) -> list[Row]:
        return self.database.rows("SELECT * FROM versions ORDER BY number")

    def version(self, number: int | str) -> Row:
        """By number, or the `latest`."""
        if number == "latest":
            found = self.database.row("SELECT * FROM versions ORDER BY number DESC LIMIT 1")
        else:
            found = self.database.row("SELECT * FROM versions WHERE number = ?", str(number))
        if found is None:
            raise HedgerowError(f"There is no version {number!r}. `hedgerow cloud versions` lists them.")
        return found
