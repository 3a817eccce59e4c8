"""The SQLite file in which the cloud, or a site, keeps what must outlive its process."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hedgerow.errors import HedgerowError

Row = dict[str, Any]

_SETTINGS = "CREATE TABLE settings (name TEXT PRIMARY KEY, value JSON NOT NULL);"

sqlite3.register_converter("JSON", json.loads)


class Database:
    """For any thread of one process. A second process is refused the file while this has it."""

    def __init__(self, path: Path, tables: str, format: int) -> None:
        """A new file gets `tables`, and has `format` as its `user_version`."""
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not path.exists():  # closing a file would drop this process's locks on it
            path.touch(0o600)
        self._lock = threading.RLock()
        self._connection = sqlite3.connect(
            path,
            timeout=1,
            detect_types=sqlite3.PARSE_DECLTYPES,
            isolation_level=None,
            check_same_thread=False,
        )
        self._connection.row_factory = sqlite3.Row
        try:
            self._open(path, _SETTINGS + tables, format)
        except BaseException:
            self.close()
            raise

    def _open(self, path: Path, tables: str, format: int) -> None:
        try:
            self._connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            found = self.rows("PRAGMA user_version")[0]["user_version"]
            if found > format:
                raise HedgerowError(
                    f"{path} has format {found}, and this Hedgerow reads format {format}. Upgrade Hedgerow."
                )
            self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            if not found:
                self._connection.executescript(f"BEGIN; {tables} PRAGMA user_version = {format}; COMMIT")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise HedgerowError(
                    f"Another process is using {path.parent}. Stop it, or choose another --state."
                ) from None
            raise HedgerowError(f"Cannot open {path}: {error}. Restore it from a backup.") from None

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._connection:
            self._connection.execute("BEGIN")
            yield

    def rows(self, statement: str, *values: Any) -> list[Row]:
        """Run a statement. Lists and dicts among `values` are stored as JSON."""
        stored = [json.dumps(value) if isinstance(value, list | dict) else value for value in values]
        with self._lock:
            return [dict(row) for row in self._connection.execute(statement, stored)]

    def row(self, statement: str, *values: Any) -> Row | None:
        return next(iter(self.rows(statement, *values)), None)

    def setting(self, name: str) -> Any:
        row = self.row("SELECT value FROM settings WHERE name = ?", name)
        return row and row["value"][0]

    def set(self, name: str, value: Any) -> None:
        # In a list, or SQLite would take a bare number for one of its own.
        self.rows("REPLACE INTO settings VALUES (?, ?)", name, [value])
