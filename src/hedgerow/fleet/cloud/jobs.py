"""The queue of jobs, and the thread that runs them one by one. A job that was cut off starts again."""

import threading
import time

from hedgerow.errors import HedgerowError
from hedgerow.fleet.cloud.exchange import Bell, Exchange
from hedgerow.fleet.cloud.sites import Sites
from hedgerow.fleet.cloud.store import Store
from hedgerow.fleet.database import Row
from hedgerow.fleet.training.coordinator import Coordinator, RowsChanged
from hedgerow.fleet.training.recipe import Recipe
from hedgerow.fleet.web import log
from hedgerow.store.model_file import save

MOST_ATTEMPTS = 3
_MOST_LISTED = 50


class _Stopping(Exception):
    pass


class Jobs:
    def __init__(self, store: Store, sites: Sites) -> None:
        self._store, self._database, self._sites = store, store.database, sites
        self.bell = Bell()
        self.exchange: Exchange | None = None
        self._has_news, self._turn = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._work, name="hedgerow-jobs", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """The job at hand is left to the next start."""
        with self._turn:
            self.bell.close()
            if self.exchange:
                self.exchange.abort(_Stopping())
        self._has_news.set()
        self._thread.join(0.3)

    def submit(self, recipe: Recipe) -> int:
        sites = self._sites.enrolled(recipe.sites)
        names = [
            name for name, site in sites.items() if recipe.sites or (site["facts"] or {}).get("has_table")
        ]
        if not names:
            raise HedgerowError(
                "No site with a table has called yet. Start one with `hedgerow edge run DATA`."
            )
        if recipe.version and self._store.version(recipe.version)["job"]:
            raise HedgerowError(
                f"Version {recipe.version} was trained here, and may have seen the rows that sites would now "
                "hold out. It keeps the scores of its job."
            )
        statement = "INSERT INTO jobs (recipe, state, created) VALUES (?, 'queued', ?) RETURNING number"
        (row,) = self._database.rows(statement, recipe.model_dump() | {"sites": names}, time.time())
        self._has_news.set()
        return row["number"]

    def cancel(self, number: int) -> None:
        with self._turn:
            if self.job(number)["state"] not in ("queued", "running"):
                raise HedgerowError(f"Job {number} has ended already.")
            if self.exchange and self.exchange.job == number:
                self.exchange.abort(HedgerowError("It was cancelled."))
            else:
                self._fail(number, "It was cancelled.")

    def go_without(self, name: str) -> None:
        if (exchange := self.exchange) and name in exchange.names:
            exchange.abort(HedgerowError(f"Site {name!r} was revoked."))

    def job(self, number: int) -> Row:
        if (job := self._database.row("SELECT * FROM jobs WHERE number = ?", number)) is None:
            raise HedgerowError(f"There is no job {number}. `hedgerow cloud jobs` lists them.")
        return self._with_progress(job)

    def describe(self) -> list[Row]:
        jobs = self._database.rows("SELECT * FROM jobs ORDER BY number DESC LIMIT ?", _MOST_LISTED)
        return [self._with_progress(job) for job in reversed(jobs)]

    def _with_progress(self, job: Row) -> Row:
        exchange = self.exchange
        is_running = exchange and exchange.job == job["number"] and job["state"] == "running"
        return {**job, "report": exchange.progress()} if exchange and is_running else job

    def _work(self) -> None:
        while not self.bell.is_closed:
            self._has_news.clear()
            try:
                if job := self._begin():
                    self._attempt(job)
                else:
                    self._has_news.wait()
            except Exception as error:  # the database itself has failed, as on a full disk
                if not self.bell.is_closed:
                    log.error("Cannot record a job: %s.", error)
                    self._has_news.wait(10)

    def _begin(self) -> Row | None:
        with self._turn:
            statement = "SELECT * FROM jobs WHERE state IN ('queued', 'running') ORDER BY number LIMIT 1"
            if self.bell.is_closed or (job := self._database.row(statement)) is None:
                return None
            statement = "UPDATE jobs SET state = 'running', attempts = attempts + 1 WHERE number = ?"
            self._database.rows(statement, job["number"])
            recipe = job["recipe"]
            self.exchange = Exchange(
                job["number"], recipe["sites"], self._sites, self.bell, recipe["patience"]
            )
            return job

    def _attempt(self, job: Row) -> None:
        number, exchange = job["number"], self.exchange
        assert exchange is not None
        try:
            if job["attempts"] >= MOST_ATTEMPTS:
                raise HedgerowError(
                    f"The cloud stopped in each of {MOST_ATTEMPTS} attempts. Check its memory."
                )
            log.info("Job %d begins%s.", number, " again" * bool(job["attempts"]))
            self._run(number, Recipe(**job["recipe"]), exchange)
        except _Stopping:
            self._database.rows("UPDATE jobs SET attempts = attempts - 1 WHERE number = ?", number)
        except Exception as error:
            if isinstance(error, RowsChanged) and job["attempts"] + 1 < MOST_ATTEMPTS:
                log.warning("%s", error)
            elif isinstance(error, HedgerowError):
                self._fail(number, str(error), exchange.progress())
            else:
                self._fail(number, f"The cloud met a {type(error).__name__}: {error}.", exchange.progress())
        finally:
            self.exchange = None
            self.bell.ring()
            if exchange.model_on_offer:
                self._store.discard_model(exchange.model_on_offer)

    def _run(self, number: int, recipe: Recipe, exchange: Exchange) -> None:
        self._sites.enrolled(recipe.sites)
        coordinator = Coordinator(recipe, exchange.ask, lambda stage: setattr(exchange, "stage", stage))
        coordinator.survey()
        if recipe.version:
            uploaded = self._store.version(recipe.version)
            sha256, n_classes = uploaded["sha256"], uploaded["n_classes"]
        else:
            model = coordinator.train()
            sha256 = self._store.keep_model(lambda path: save(model, path, target=coordinator.target))
            n_classes = len(model.classes_)
        exchange.model_on_offer = sha256
        scores = coordinator.score(sha256, n_classes)
        n_rows = sum(account.survey.n_rows for account in coordinator.accounts.values())
        report = exchange.progress() | {"stage": "done", "rows": n_rows, "notes": coordinator.notes}
        with self._database.transaction():
            version = recipe.version or self._store.add_version(
                sha256, type(model).__name__, coordinator.target, n_classes, number
            )
            self._database.rows("UPDATE versions SET scores = ? WHERE number = ?", scores, version)
            statement = "UPDATE jobs SET state = 'done', version = ?, report = ? WHERE number = ?"
            self._database.rows(statement, version, report, number)
        log.info("Job %d is done: version %d.", number, version)

    def _fail(self, number: int, error: str, report: Row | None = None) -> None:
        statement = "UPDATE jobs SET state = 'failed', error = ?, report = ? WHERE number = ?"
        self._database.rows(statement, error, report, number)
        log.warning("Job %d failed. %s", number, error)
