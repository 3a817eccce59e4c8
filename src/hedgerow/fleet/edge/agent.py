"""A site at work. It serves, and dials out to the cloud from other threads."""

import os
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hedgerow.errors import HedgerowError
from hedgerow.fleet.addresses import Listener
from hedgerow.fleet.database import Row
from hedgerow.fleet.edge.home import Home
from hedgerow.fleet.edge.models import Models
from hedgerow.fleet.edge.row_counter import RowCounter
from hedgerow.fleet.link import Unreachable
from hedgerow.fleet.messages import BadMessage, decode, encode, message_from, whole_number
from hedgerow.fleet.reports import MOST_CHARACTERS, MOST_LISTED, MOST_SUMMARIES, Facts, Sync
from hedgerow.fleet.serving.app import serving
from hedgerow.fleet.serving.served import Served, Slot
from hedgerow.fleet.training.holder import Holder, Holding, Refusal
from hedgerow.fleet.web import log
from hedgerow.methods.base import TableClassifier
from hedgerow.runtime.threads import thread_count
from hedgerow.table.options import ReadOptions

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0
_LONGEST_WAIT_TO_DOWNLOAD = 300.0


@contextmanager
def running_site(
    folder: Path,
    paths: list[Path],
    options: ReadOptions,
    listener: Listener,
    floor: int = 10,
    period: float = 60,
) -> Iterator[tuple[str, str]]:
    """Gives the site's name and its server's URL. `period` is the seconds from one summary to the next."""
    listener.check()
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise HedgerowError(f"{path} is neither a file nor a folder. A site reads its rows for each job.")
    with ExitStack() as stack:
        home = Home(folder)
        stack.callback(home.close)
        agent = Agent(home, Holding(paths, options, floor, home.secret), period)
        stack.callback(agent.stop)
        url = stack.enter_context(serving(agent.slot, listener))
        agent.start()
        yield home.cloud["name"], url


class Agent:
    def __init__(self, home: Home, holding: Holding, period: float) -> None:
        self._home, self._holding, self._period = home, holding, period
        self._link, self._stopping = home.link(), threading.Event()
        self._models, self._counter = Models(home, self._link), RowCounter(holding.paths, holding.options)
        self._version: Row | None = None
        self.slot = Slot("model")
        self._retired: list[Served] = []
        self._facts = Facts(
            cores=thread_count(None), memory=_memory(), floor=holding.floor, has_table=bool(holding.paths)
        )
        if last := self._models.last_good():
            self._version, self.slot.served = last
            self._facts.version = last[0]["number"]
        self._known: int | None = None
        self._n_failed, self._next_download = 0, 0.0
        self._job, self._holder = "", Holder(holding, self._borrow)
        self._unsent_answer = ("", b"")
        self._has_counted = threading.Event()

    def start(self) -> None:
        for step in (self._keep_books, self._follow, self._work):
            threading.Thread(target=self._repeat, args=(step,), name="hedgerow-site", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._summarise()
        self._link.close()

    def _repeat(self, step: Callable[[], None]) -> None:
        """Whatever goes wrong, the site goes on serving, says so once, and tries again."""
        pause, said = _FIRST_PAUSE, ""
        while not self._stopping.is_set():
            try:
                step()
                if said and step == self._follow:
                    log.info("The cloud answers again.")
                pause, said = _FIRST_PAUSE, ""
            except Exception as error:
                if self._stopping.wait(pause * random.uniform(0.5, 1)):
                    return
                is_echo = step == self._work and isinstance(error, HedgerowError)  # of what `_follow` says
                if str(error) != said and not is_echo:
                    log.warning("%s", error if isinstance(error, HedgerowError) else repr(error))
                pause, said = min(2 * pause, _LONGEST_PAUSE), str(error)

    def _keep_books(self) -> None:
        self._summarise()
        try:
            self._facts.rows = self._counter.count() if self._holding.paths else None
        finally:
            self._has_counted.set()
            self._stopping.wait(self._period)

    def _summarise(self) -> None:
        retired, self._retired = self._retired, []
        for served in filter(None, [*retired, self.slot.served]):
            traffic = served.take_traffic(self._holding.floor)
            if traffic.requests or traffic.refused:
                drift = served.departures[:MOST_LISTED] if traffic.gaps.n_rows else []
                labels = traffic.labels.most_common(MOST_LISTED)
                self._home.post(
                    {
                        "id": secrets.token_hex(8),
                        "version": int(served.version),
                        "ended": time.time(),
                        "requests": traffic.requests,
                        "refused": traffic.refused,
                        "rows": traffic.gaps.n_rows,
                        "labels": {str(label)[:MOST_CHARACTERS]: count for label, count in labels},
                        "drift": [{**x._asdict(), "column": x.column[:MOST_CHARACTERS]} for x in drift],
                    }
                )

    def _follow(self) -> None:
        self._has_counted.wait(1)
        unsent, facts = self._home.unsent(MOST_SUMMARIES), self._facts.model_copy()
        summaries = [row["summary"] for row in unsent]
        sync = Sync(facts=facts, summaries=summaries, known=self._known, waits=not unsent)
        reply = self._link.json("POST", "/site/sync", json=sync.model_dump())
        if unsent:
            self._home.mark_sent(unsent[-1]["number"])
        with message_from("The cloud"):
            given = reply["version"]
            version = given and {"number": whole_number(given["number"]), "sha256": str(given["sha256"])}
        if (number := version["number"] if version else None) != self._known:
            self._known, self._n_failed, self._next_download = number, 0, 0.0
        if version and version != self._version and time.monotonic() >= self._next_download:
            self._take_up(version)

    def _take_up(self, version: Row) -> None:
        try:
            served = self._models.take_up(version)
        except Unreachable:
            raise
        except (HedgerowError, OSError, MemoryError) as error:
            problem = str(error) or "Out of memory."
            log.warning("Cannot take up version %d. %s", version["number"], problem)
            self._facts.problem, self._facts.problem_version = problem[:MOST_CHARACTERS], version["number"]
            self._next_download = time.monotonic() + min(2.0**self._n_failed, _LONGEST_WAIT_TO_DOWNLOAD)
            self._n_failed = min(self._n_failed + 1, 20)
            return
        earlier, self.slot.served, self._version = self.slot.served, served, version
        self._facts.version, self._facts.problem, self._facts.problem_version = version["number"], None, None
        log.info("Serving version %d.", version["number"])
        if earlier:  # requests in flight may still count on it, so it waits for the next summary
            self._retired.append(earlier)

    def _work(self) -> None:
        key, answer = self._unsent_answer
        response = self._link.call("POST", "/site/work", params={"key": key}, content=answer)
        self._unsent_answer = ("", b"")
        if (job := response.headers.get("Hedgerow-Job", "")) != self._job:
            self._job, self._holder = job, Holder(self._holding, self._borrow)
        if response.content:
            self._unsent_answer = response.headers["Hedgerow-Key"], self._answer(response.content)
        else:
            self._stopping.wait(0.01)  # a cloud that is stopping answers at once

    def _answer(self, task: bytes) -> bytes:
        try:
            with message_from("The cloud"):
                return encode(self._holder.answer(decode(task)))
        except Unreachable:
            raise
        except Exception as error:
            log.warning("Cannot take part in a job: %s", error.__cause__ or error)
            if isinstance(error, Refusal | BadMessage):
                return encode({"refusal": str(error)})
            trouble = "ran out of memory" if isinstance(error, MemoryError) else "could not use its table"
            return encode(
                {"refusal": f"it {trouble}. The reason may quote a row, so it is in the site's log."}
            )

    def _borrow(self, sha256: str) -> TableClassifier:
        try:
            return self._models.borrow(sha256)
        except Unreachable:
            raise
        except HedgerowError as error:
            raise Refusal(f"it could not fetch the model to score. {error}") from None


def _memory() -> int:
    with suppress(AttributeError, ValueError):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return 0
