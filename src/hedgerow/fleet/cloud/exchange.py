"""Where a job's thread leaves tasks for sites, which come for them, and waits for their answers."""

import asyncio
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from hedgerow.errors import HedgerowError
from hedgerow.fleet.cloud.sites import Sites
from hedgerow.fleet.messages import decode, encode, message_from, texts
from hedgerow.fleet.reports import SYNC_SECONDS
from hedgerow.runtime.state import State
from hedgerow.table.names import listed

_CHECK_SECONDS = 0.25
_LONGEST_CHECK_SECONDS = 5


class Bell:
    """Wakes the calls that are being held. Any thread may ring it."""

    def __init__(self) -> None:
        self._waiting: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()
        self.is_closed = False

    def ring(self) -> None:
        for loop, event in self._waiting.copy():
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(event.set)

    def close(self) -> None:
        self.is_closed = True
        self.ring()

    async def wait_until(self, condition: Callable[[], object], seconds: float) -> None:
        waiter = asyncio.get_running_loop(), (event := asyncio.Event())
        self._waiting.add(waiter)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not (self.is_closed or condition()):
                        await event.wait()
                        event.clear()
        finally:
            self._waiting.discard(waiter)


class Task(NamedTuple):
    key: str
    """Names the attempt and the round, so that an answer that is late or sent twice is harmless."""
    message: bytes


class Exchange:
    """For one attempt at one job."""

    def __init__(self, job: int, names: list[str], sites: Sites, bell: Bell, patience: float) -> None:
        self.job, self.names, self.id = job, names, secrets.token_hex(8)
        self._sites, self._bell, self._patience = sites, bell, patience
        self.tasks: dict[str, Task] = {}
        self.model_on_offer: str | None = None
        self.stage = "starting"
        self.rounds = self.bytes_up = self.bytes_down = 0
        self._answers: dict[str, bytes] = {}
        self._changed, self._began = threading.Condition(), time.time()
        self._failure: Exception | None = None

    def ask(self, names: list[str], state: State) -> dict[str, State]:
        self.rounds += 1
        task = Task(f"{self.id}.{self.rounds}", encode(state))
        self.tasks = dict.fromkeys(names, task)
        self._bell.ring()
        answers: dict[str, State] = {}
        while len(answers) < len(names):
            for name, message in self._arrivals().items():
                with message_from(f"Site {name!r}"):
                    answers[name] = decode(message)
                    if "refusal" in answers[name]:
                        reason = texts([answers[name]["refusal"]])[0][:1000]
                        raise HedgerowError(f"Site {name!r} cannot take part: {reason}")
        return {name: answers[name] for name in names}

    def take_task(self, name: str) -> Task | None:
        if task := self.tasks.get(name):
            self.bytes_down += len(task.message)
        return task

    def deliver(self, name: str, key: str, message: bytes) -> None:
        with self._changed:
            if (task := self.tasks.get(name)) and task.key == key:
                del self.tasks[name]
                self._answers[name] = message
                self.bytes_up += len(message)
                self._changed.notify()

    def abort(self, failure: Exception) -> None:
        with self._changed:
            self._failure = failure
            self._changed.notify()

    def progress(self) -> State:
        return {
            "stage": self.stage,
            "seconds": time.time() - self._began,
            "rounds": self.rounds,
            "bytes_up": self.bytes_up,
            "bytes_down": self.bytes_down,
            "waiting_for": sorted(self.tasks.copy()),
        }

    def _arrivals(self) -> dict[str, bytes]:
        awake_since = last_check = time.time()
        with self._changed:
            while not self._changed.wait_for(lambda: self._answers or self._failure, _CHECK_SECONDS):
                now = time.time()
                if now - last_check > _LONGEST_CHECK_SECONDS:  # the cloud was suspended, or its clock was set
                    awake_since = now
                last_check, deadline = now, now - SYNC_SECONDS - self._patience
                heard = {name: max(self._sites.last_heard(name), awake_since) for name in self.tasks}
                if silent := [name for name, when in heard.items() if when < deadline]:
                    raise HedgerowError(
                        f"Site {listed(silent)} has been silent for over {self._patience:g} s. Start it, or "
                        "train without it by naming the others with --site."
                    )
            if self._failure:
                raise self._failure
            answers, self._answers = self._answers, {}
            return answers
