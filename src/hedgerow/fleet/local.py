"""A cloud and its sites as processes on this machine, each on a free port of the loopback address."""

import subprocess
import sys
import time
from pathlib import Path

from hedgerow.errors import HedgerowError
from hedgerow.fleet.cloud.admin import Admin
from hedgerow.fleet.edge.home import enrol

CLOUD = "cloud"
_START_SECONDS = 600


class LocalFleet:
    """Each process has a folder and a log in `folder`, named after it. `close` stops them all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: dict[str, subprocess.Popen[str]] = {}
        self._commands: dict[str, list[str]] = {}
        self._urls: dict[str, str] = {}
        self._admin: Admin | None = None

    def start_cloud(self) -> Admin:
        self._commands[CLOUD] = ["cloud", "--state", str(self.folder / CLOUD), "run"]
        self.start(CLOUD)
        self._admin = Admin(self.folder / CLOUD, self.url(CLOUD))
        return self._admin

    def add_site(self, name: str, *arguments: object) -> None:
        """Enrol and start a site, with these arguments to `hedgerow edge run`."""
        assert self._admin is not None
        enrol(self.folder / name, self.url(CLOUD), self._admin.invite(name)["code"], None)
        self._commands[name] = ["edge", "--state", str(self.folder / name), "run", *map(str, arguments)]
        self.start(name)

    def start(self, name: str) -> None:
        """The cloud starts again on the port that its sites know."""
        earlier = self._urls.pop(name, None)
        port = earlier.rpartition(":")[2] if earlier and name == CLOUD else "0"
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "hedgerow", *self._commands[name], "--port", port],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def url(self, name: str) -> str:
        """Waits until the process listens."""
        if name not in self._urls:
            output = self.processes[name].stdout
            if not (line := output.readline() if output else ""):
                raise HedgerowError(f"{name} did not start. {(self.folder / f'{name}.log').read_text()}")
            self._urls[name] = line.split()[-1]
        return self._urls[name]

    def await_sites(self) -> None:
        """Until each has called the cloud and counted its rows."""
        assert self._admin is not None
        for name in self.processes:
            self.url(name)
        deadline = time.monotonic() + _START_SECONDS
        while any(site["rows"] is None for site in self._admin.status()["sites"]):
            if time.monotonic() > deadline:
                raise HedgerowError(f"The sites have not reported. See the logs in {self.folder}.")
            time.sleep(0.05)

    def kill(self, name: str) -> None:
        self.processes[name].kill()
        self.processes[name].communicate()

    def close(self) -> None:
        for process in self.processes.values():
            process.terminate()
        for name, process in self.processes.items():
            try:
                if process.returncode is None:
                    process.communicate(timeout=3)
            except subprocess.TimeoutExpired:
                self.kill(name)
        if self._admin:
            self._admin.link.close()
