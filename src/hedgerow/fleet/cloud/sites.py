"""The sites: who they are, what they report, and which version each is to serve."""

import hashlib
import re
import secrets
import time

from hedgerow.errors import HedgerowError
from hedgerow.fleet.cloud.store import Store
from hedgerow.fleet.database import Row
from hedgerow.fleet.reports import SYNC_SECONDS, Sync
from hedgerow.table.names import listed

CODE_DAYS = 7
_DAY = 86_400
_TRAFFIC_DAYS = 30
_SILENCE = 3 * SYNC_SECONDS
_WRITE_EVERY = 60
_NAME = re.compile(r"[^\W_][\w. -]{0,62}(?<! )")
_EVERY_NEW_SITE = ""
"""Among a roll-out's earlier versions, the key of the one that newly enrolled sites got."""


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Sites:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database
        self._heard: dict[str, float] = {}

    def invite(self, name: str) -> str:
        """A code with which the site can enrol, once."""
        if not _NAME.fullmatch(name):
            raise HedgerowError(
                f"A site's name is up to 63 letters, digits, spaces, dots, dashes and underscores, and "
                f"begins with a letter or digit. {name!r} is not."
            )
        code = secrets.token_hex(16)
        if not self._database.rows(
            "INSERT INTO sites (name, state, secret_hash, invited) VALUES (?1, 'invited', ?2, ?3) "
            "ON CONFLICT (name) DO UPDATE SET state = 'invited', secret_hash = ?2, invited = ?3 "
            "WHERE state != 'enrolled' RETURNING name",
            *(name, _hashed(code), time.time()),
        ):
            raise HedgerowError(f"Site {name!r} is enrolled already. To enrol it anew, revoke it first.")
        return code

    def holder_of(self, secret: str, state: str) -> str | None:
        """The site with this code, if `state` is invited, or with this token, if it is enrolled."""
        oldest = time.time() - CODE_DAYS * _DAY if state == "invited" else 0
        found = self._database.row(
            "SELECT name FROM sites WHERE secret_hash = ? AND state = ? AND invited > ?",
            *(_hashed(secret), state, oldest),
        )
        return found["name"] if found else None

    def enrol(self, name: str) -> str:
        token = secrets.token_hex(32)
        if not self._database.rows(
            "UPDATE sites SET state = 'enrolled', secret_hash = ?, assigned = coalesce(?, assigned) "
            "WHERE name = ? AND state = 'invited' RETURNING name",
            *(_hashed(token), self._database.setting("version"), name),
        ):
            raise HedgerowError("The code has been used.")
        return token

    def revoke(self, name: str) -> None:
        statement = "UPDATE sites SET state = 'revoked', secret_hash = NULL WHERE name = ? RETURNING name"
        if not self._database.rows(statement, name):
            raise HedgerowError(f"There is no site {name!r}. `hedgerow cloud sites` lists them.")

    def enrolled(self, names: list[str] | None = None) -> dict[str, Row]:
        """Those named, each of which must be enrolled, or all."""
        rows = self._database.rows("SELECT * FROM sites WHERE state = 'enrolled' ORDER BY name")
        found = {row["name"]: row for row in rows}
        if unknown := [name for name in names or () if name not in found]:
            raise HedgerowError(f"Site {listed(unknown)} is not enrolled. `hedgerow cloud sites` lists them.")
        return {name: row for name, row in found.items() if not names or name in names}

    def hear(self, name: str) -> None:
        self._heard[name] = time.time()

    def last_heard(self, name: str) -> float:
        """By this process; 0 if never."""
        return self._heard.get(name, 0)

    def record(self, name: str, sync: Sync) -> None:
        facts, now = sync.facts.model_dump(), time.time()
        with self._database.transaction():
            self._database.rows(
                "UPDATE sites SET facts = ?1, last_seen = ?2 "
                "WHERE name = ?3 AND (facts IS NOT ?1 OR last_seen < ?4)",
                *(facts, now, name, now - _WRITE_EVERY),
            )
            for summary in sync.summaries:  # one that is sent twice counts once
                self._database.rows(
                    "INSERT OR IGNORE INTO traffic VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    *(name, summary.id, summary.version, min(summary.ended, now)),
                    *(summary.requests, summary.refused, summary.rows, summary.labels),
                    [drift.model_dump() for drift in summary.drift],
                )
            oldest = now - _TRAFFIC_DAYS * _DAY
            self._database.rows("DELETE FROM traffic WHERE site = ? AND ended < ?", name, oldest)

    def assigned(self, name: str) -> Row | None:
        return self._database.row(
            "SELECT number, sha256 FROM versions JOIN sites ON assigned = number WHERE name = ?", name
        )

    def roll_out(self, version: int | str, names: list[str]) -> Row:
        """To the sites named, or else to all, those that enrol later included."""
        with self._database.transaction():
            number: int = self._store.version(version)["number"]
            before = {name: site["assigned"] for name, site in self.enrolled(names).items()}
            if not names:
                before[_EVERY_NEW_SITE] = self._database.setting("version")
            if changed := {name: earlier for name, earlier in before.items() if earlier != number}:
                statement = "INSERT INTO rollouts (version, created, before) VALUES (?, ?, ?)"
                self._database.rows(statement, number, time.time(), changed)
            return {"version": number, "sites": self._assign(dict.fromkeys(before, number))}

    def roll_back(self) -> Row:
        """Undo the last roll-out that stands. A site that had no version before it keeps that one."""
        with self._database.transaction():
            last = self._database.row(
                "SELECT * FROM rollouts WHERE NOT is_undone ORDER BY number DESC LIMIT 1"
            )
            if last is None or not any(last["before"].values()):
                raise HedgerowError("There is no earlier version to go back to. Roll out another instead.")
            before = last["before"]
            if _EVERY_NEW_SITE in before:
                for name, site in self.enrolled().items():
                    if site["assigned"] == last["version"] and self._joined_later(name, last["number"]):
                        before[name] = before.get(name) or before[_EVERY_NEW_SITE]
                self._database.set("version", before[_EVERY_NEW_SITE])
            self._database.rows("UPDATE rollouts SET is_undone = 1 WHERE number = ?", last["number"])
            enrolled = self.enrolled()
            earlier = {name: number for name, number in before.items() if number and name in enrolled}
            kept = [name for name, number in before.items() if not number and name in enrolled]
            return {"version": last["version"], "sites": self._assign(earlier), "kept": kept}

    def _joined_later(self, name: str, rollout: int) -> bool:
        """Whether the site has this roll-out's version by enrolling, and not by an earlier roll-out."""
        return not self._database.row(
            "SELECT 1 FROM rollouts, json_each(before) WHERE key = ?1 AND number < ?2 AND NOT is_undone "
            "AND version = (SELECT version FROM rollouts WHERE number = ?2)",
            *(name, rollout),
        )

    def _assign(self, versions: dict[str, int]) -> dict[str, int]:
        if _EVERY_NEW_SITE in versions:
            self._database.set("version", versions.pop(_EVERY_NEW_SITE))
        for name, number in versions.items():
            self._database.rows("UPDATE sites SET assigned = ? WHERE name = ?", number, name)
        return versions

    def describe(self) -> list[Row]:
        return [self._described(site) for site in self._database.rows("SELECT * FROM sites ORDER BY name")]

    def _described(self, site: Row) -> Row:
        name, now, state = site["name"], time.time(), site["state"]
        facts = site["facts"] or {}
        if state == "enrolled":
            state = "online" if now - self.last_heard(name) < _SILENCE else "offline"
        day = self._database.row(
            "SELECT total(requests) AS requests, total(refused) AS refused FROM traffic "
            "WHERE site = ? AND ended > ?",
            *(name, now - _DAY),
        )
        latest = self._database.row(
            "SELECT ended, rows, labels, drift FROM traffic WHERE site = ? AND version = ? AND rows > 0 "
            "ORDER BY ended DESC LIMIT 1",
            *(name, facts.get("version")),
        )
        return {
            "name": name,
            "state": state,
            "last_seen": self.last_heard(name) or site["last_seen"],
            **{key: facts.get(key) for key in ("cores", "memory", "rows", "floor", "version")},
            "assigned": site["assigned"],
            "problem": facts.get("problem") if facts.get("problem_version") == site["assigned"] else None,
            **{key: int(total) for key, total in (day or {}).items()},
            "latest": latest,
        }
