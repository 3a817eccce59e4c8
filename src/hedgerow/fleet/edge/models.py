"""A site's models: download, verify, warm up, swap, and keep the last one."""

import hashlib
import re
import shutil
import tempfile
from pathlib import Path

from hedgerow.errors import HedgerowError
from hedgerow.fleet.database import Row
from hedgerow.fleet.edge.home import Home
from hedgerow.fleet.link import Link
from hedgerow.fleet.serving.served import Served
from hedgerow.fleet.web import log
from hedgerow.methods.base import TableClassifier
from hedgerow.store.model_file import read_classifier


class Models:
    def __init__(self, home: Home, link: Link) -> None:
        self._home, self._link = home, link
        for leftover in home.models.glob(".*"):
            shutil.rmtree(leftover, ignore_errors=True)

    def last_good(self) -> tuple[Row, Served] | None:
        """What the site served before it stopped or, if that file is damaged, the version before."""
        for version in self._home.versions:
            try:
                return version, self._served(version)
            except HedgerowError as error:
                log.warning("Cannot serve version %d. %s", version["number"], error)
        return None

    def take_up(self, version: Row) -> Served:
        """The version, ready to serve. Only then is it recorded as the one to serve after a restart."""
        path = self._path(version["sha256"])
        if not _has_digest(path, version["sha256"]):
            self._download(version["sha256"], path)
        served = self._served(version)
        self._home.adopt(version)
        kept = {self._path(own["sha256"]) for own in self._home.versions}
        for other in set(self._home.models.glob("*.hedgerow")) - kept:
            other.unlink()
        return served

    def borrow(self, sha256: str) -> TableClassifier:
        """A model to score, which is not kept."""
        with tempfile.TemporaryDirectory(prefix=".", dir=self._home.models) as folder:
            self._download(sha256, path := Path(folder, self._path(sha256).name))
            return read_classifier(path)[0]

    def _served(self, version: Row) -> Served:
        return Served(read_classifier(self._path(version["sha256"]))[0], str(version["number"]))

    def _download(self, sha256: str, path: Path) -> None:
        self._link.download(f"/site/models/{sha256}", sha256, path)

    def _path(self, sha256: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise HedgerowError("The cloud named a model by something other than a SHA-256.")
        return self._home.models / f"{sha256}.hedgerow"


def _has_digest(path: Path, sha256: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256
