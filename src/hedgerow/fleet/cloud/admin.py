"""The admin's calls to a cloud. It imports little, so that commands start quickly."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from hedgerow.errors import HedgerowError
from hedgerow.fleet.addresses import checked_url, read_token
from hedgerow.fleet.link import Link, Unreachable, read_authority
from hedgerow.runtime.progress import report

TOKEN_FILE = "admin.token"
ADDRESS_FILE = "address"

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 0.5

Fields = dict[str, Any]


class Admin:
    def __init__(
        self, folder: Path, url: str | None = None, token_file: Path | None = None, ca: Path | None = None
    ) -> None:
        """What is not given is looked for in the cloud's `folder`."""
        if not url and not (folder / ADDRESS_FILE).exists():
            raise HedgerowError(
                f"No cloud is running from the folder {folder}. Start one with `hedgerow cloud run`, or name "
                "one with --state, or with --url and --token-file."
            )
        if not token_file and not (folder / TOKEN_FILE).exists():
            raise HedgerowError(f"Name a copy of the cloud's {TOKEN_FILE} with --token-file.")
        self.token = read_token(token_file or folder / TOKEN_FILE)
        url = url or (folder / ADDRESS_FILE).read_text("utf-8").strip()
        if urlsplit(checked_url(url)).hostname in ("0.0.0.0", "::"):
            raise HedgerowError(
                "The cloud listens on every address. Pass --url, with the name on its certificate."
            )
        self.link = Link(url, self.token, read_authority(ca))

    @property
    def page_link(self) -> str:
        """A browser keeps what follows the # to itself."""
        return f"{self.link.url}/#{quote(self.token)}"

    def status(self) -> Fields:
        return self.link.json("GET", "/admin/status")

    def invite(self, name: str) -> Fields:
        return self.link.json("POST", "/admin/invite", json={"name": name})

    def revoke(self, name: str) -> None:
        self.link.call("POST", "/admin/revoke", json={"name": name})

    def submit(self, **recipe: Any) -> Fields:
        given = {name: value for name, value in recipe.items() if value is not None}
        return self.link.json("POST", "/admin/jobs", json=given)

    def cancel(self, number: int) -> None:
        self.link.call("POST", "/admin/cancel", params={"number": number})

    def finished(self, job: Fields) -> Fields:
        """Wait for the job to be done, through a restart of the cloud if need be."""
        number, patience = job["number"], job["recipe"]["patience"]
        while job["state"] not in ("done", "failed"):
            job = _insist(lambda: self.link.json("GET", "/admin/job", params={"number": number}), patience)
            report(job["report"]["stage"] if job["report"] else job["state"], 0, 1)
        if job["state"] == "failed":
            raise HedgerowError(f"Job {number} failed. {job['error']}")
        return job

    def version(self, number: int | str) -> Fields:
        return self.link.json("GET", "/admin/version", params={"number": number})

    def upload(self, path: Path) -> Fields:
        with path.open("rb") as file:
            return self.link.json("POST", "/admin/upload", content=file, timeout=None)

    def download(self, number: int | str, destination: Path) -> Fields:
        version = self.version(number)
        self.link.download(f"/admin/model?number={version['number']}", version["sha256"], destination)
        return version

    def roll_out(self, version: int | str, names: list[str]) -> Fields:
        """No names stand for all sites."""
        return self.link.json("POST", "/admin/rollout", json={"version": str(version), "names": names})

    def roll_back(self) -> Fields:
        return self.link.json("POST", "/admin/rollback")

    def laggards(self, versions: dict[str, int], seconds: float) -> list[Fields]:
        """The sites that do not serve these versions within `seconds`. None is awaited past a problem."""
        deadline = time.monotonic() + seconds
        while True:
            sites = _insist(self.status, deadline - time.monotonic())["sites"]
            behind = [
                site for site in sites if site["version"] != versions.get(site["name"], site["version"])
            ]
            if all(site["problem"] for site in behind) or time.monotonic() > deadline:
                return behind
            time.sleep(_POLL_SECONDS)


def _insist(call: Callable[[], Fields], seconds: float) -> Fields:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except Unreachable:
            if time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_SECONDS)
