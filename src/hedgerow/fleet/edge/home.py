"""A site's folder: its token, its last two models, and the summaries that the cloud has yet to get."""

import secrets
from contextlib import closing
from pathlib import Path

from hedgerow.errors import HedgerowError
from hedgerow.fleet.database import Database, Row
from hedgerow.fleet.link import Link

FORMAT = 1
MOST_KEPT_SUMMARIES = 50_000
"""Over a month of them, at one a minute. Beyond that, the oldest go."""

_TABLES = "CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, summary JSON NOT NULL);"
_FILE = "site.db"


def enrol(folder: Path, url: str, code: str, authority: str | None, replaces: bool = False) -> str:
    """Trade the code for a token, and return the site's name."""
    if not (code.isascii() and code.isalnum()):
        raise HedgerowError("The code has only letters and digits. Copy it from `hedgerow cloud invite`.")
    with (
        closing(Link(url, code, authority)) as link,
        closing(Database(folder / _FILE, _TABLES, FORMAT)) as own,
    ):
        if (earlier := own.setting("cloud")) and not replaces:
            raise HedgerowError(
                f"The folder {folder} holds the site {earlier['name']!r}. Give each site its own --state, or "
                "pass --replace to enrol this one anew."
            )
        given = link.json("POST", "/site/enrol")
        cloud = {"url": link.url, "authority": authority, "name": given["name"], "token": given["token"]}
        with own.transaction():
            own.set("cloud", cloud)
            own.set("secret", own.setting("secret") or secrets.token_hex(16))
        return given["name"]


class Home:
    def __init__(self, folder: Path) -> None:
        not_enrolled = HedgerowError(
            f"No site is enrolled in the folder {folder}. Run `hedgerow edge enrol`, or name another --state."
        )
        if not (folder / _FILE).exists():
            raise not_enrolled
        self._database, self.models = Database(folder / _FILE, _TABLES, FORMAT), folder / "models"
        self.cloud = self._database.setting("cloud")
        if not self.cloud:
            self.close()
            raise not_enrolled
        self.secret = bytes.fromhex(self._database.setting("secret"))
        self.models.mkdir(0o700, exist_ok=True)

    def close(self) -> None:
        self._database.close()

    def link(self) -> Link:
        return Link(self.cloud["url"], self.cloud["token"], self.cloud["authority"])

    @property
    def versions(self) -> list[Row]:
        """The number and digest of the version in service, then of the one before."""
        return self._database.setting("versions") or []

    def adopt(self, version: Row) -> None:
        earlier = [other for other in self.versions if other != version]
        self._database.set("versions", [version, *earlier[:1]])

    def post(self, summary: Row) -> None:
        with self._database.transaction():
            (row,) = self._database.rows("INSERT INTO outbox VALUES (NULL, ?) RETURNING number", summary)
            self.mark_sent(row["number"] - MOST_KEPT_SUMMARIES)

    def unsent(self, most: int) -> list[Row]:
        return self._database.rows("SELECT * FROM outbox ORDER BY number LIMIT ?", most)

    def mark_sent(self, last_number: int) -> None:
        self._database.rows("DELETE FROM outbox WHERE number <= ?", last_number)
