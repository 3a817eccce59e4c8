"""The cloud's routes: /admin for the admin's token, /site for sites' tokens, and the page."""

import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse
from starlette.concurrency import run_in_threadpool

from hedgerow.errors import HedgerowError
from hedgerow.fleet import messages
from hedgerow.fleet.addresses import Listener
from hedgerow.fleet.cloud.admin import ADDRESS_FILE
from hedgerow.fleet.cloud.exchange import Bell
from hedgerow.fleet.cloud.jobs import Jobs
from hedgerow.fleet.cloud.sites import CODE_DAYS, Sites
from hedgerow.fleet.cloud.store import Store, write_privately
from hedgerow.fleet.database import Row
from hedgerow.fleet.reports import SYNC_SECONDS, Sync
from hedgerow.fleet.training.recipe import Name, Recipe
from hedgerow.fleet.web import bearer_token, log, new_app, running, unauthorised
from hedgerow.store.model_file import read_classifier

MAX_UPLOAD_BYTES = 8 << 30
MAX_JSON_BYTES = 1 << 20
_MAX_SYNC_BYTES = 8 << 20
_WORK_SECONDS = 20
_JOB_SECONDS = 1
_PAGE = {"/": "page.html", "/page.js": "page.js", "/page.css": "page.css"}
_MEDIA_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

Number = Annotated[int, Query(ge=1, le=1 << 31)]
SiteName = Annotated[Name, Body(embed=True)]


@contextmanager
def running_cloud(folder: Path, listener: Listener) -> Iterator[str]:
    """Gives the cloud's URL."""
    listener.check(has_own_tokens=True)
    with ExitStack() as stack:
        cloud = Cloud(Store(folder))
        stack.callback(cloud.store.database.close)
        url = stack.enter_context(running(cloud.app(), listener))
        write_privately(folder / ADDRESS_FILE, url)
        stack.callback((folder / ADDRESS_FILE).unlink, missing_ok=True)
        cloud.jobs.start()
        stack.callback(cloud.jobs.stop)
        stack.callback(cloud.news.close)
        yield url


class Cloud:
    def __init__(self, store: Store) -> None:
        self.store, self.sites = store, Sites(store)
        self.jobs = Jobs(store, self.sites)
        self.news = Bell()
        """Rung when a site is given a version, or revoked."""

    def app(self) -> FastAPI:
        app = new_app("Hedgerow cloud", self._admit, openapi_url="/admin/openapi.json")
        app.include_router(_site_routes(self), prefix="/site")
        app.include_router(_admin_routes(self), prefix="/admin")
        for path in _PAGE:
            app.get(path, include_in_schema=False)(_page)
        return app

    def _admit(self, request: Request) -> int:
        """The token alone says who is calling. Whatever is not the page or a site's route is the admin's."""
        path, token = request.scope["path"], bearer_token(request)
        if path in _PAGE:
            return 0
        if not path.startswith("/site/"):
            if not secrets.compare_digest(token.encode(), self.store.admin_token.encode()):
                raise unauthorised("This needs the admin's token, which is in the cloud's folder.")
            return MAX_UPLOAD_BYTES if path == "/admin/upload" else MAX_JSON_BYTES
        if path == "/site/enrol":
            request.state.site = self.sites.holder_of(token, "invited")
            if request.state.site is None:
                raise unauthorised(f"The code is wrong, used or over {CODE_DAYS} days old. Ask for another.")
            return 0
        request.state.site = self.site_of(request)
        self.sites.hear(request.state.site)
        return messages.MAX_BYTES if path == "/site/work" else _MAX_SYNC_BYTES

    def site_of(self, request: Request) -> str:
        if (site := self.sites.holder_of(bearer_token(request), "enrolled")) is None:
            raise unauthorised("The cloud does not know this site, or has revoked it. Enrol it again.")
        return site

    def model_file(self, sha256: str) -> FileResponse:
        if not (path := self.store.model_path(sha256)).is_file():
            raise HTTPException(404, f"The cloud lacks the file {path.name}. Restore it from a backup.")
        return FileResponse(path)


async def _page(request: Request) -> Response:
    name = _PAGE[request.scope["path"]]
    headers = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"}
    content = files("hedgerow.fleet.cloud").joinpath(name).read_bytes()
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[name.partition(".")[2]])


def _site_routes(cloud: Cloud) -> APIRouter:
    router, sites, jobs = APIRouter(), cloud.sites, cloud.jobs

    @router.post("/enrol")
    def enrol(request: Request) -> Row:
        token = sites.enrol(request.state.site)
        log.info("Site %r has enrolled.", request.state.site)
        return {"name": request.state.site, "token": token}

    @router.post("/sync")
    async def sync(request: Request, report: Sync) -> Row:
        """Take a site's report, and tell it its version as soon as that is news."""
        site = request.state.site
        await run_in_threadpool(sites.record, site, report)
        if report.waits:
            await cloud.news.wait_until(
                lambda: (sites.assigned(site) or {}).get("number") != report.known, SYNC_SECONDS
            )
        return {"version": sites.assigned(cloud.site_of(request))}

    @router.post("/work")
    async def work(request: Request) -> Response:
        """Take a site's answer, if it brings one, and give it its next task as soon as there is one."""
        site, answer = request.state.site, await request.body()
        if (before := jobs.exchange) and answer:
            before.deliver(site, request.query_params.get("key", ""), answer)

        def has_news() -> bool:
            return jobs.exchange is not before or bool(before and site in before.tasks)

        await jobs.bell.wait_until(has_news, _WORK_SECONDS)
        exchange = jobs.exchange
        if not exchange or site not in exchange.names:
            return Response(status_code=204)
        if (task := exchange.take_task(cloud.site_of(request))) is None:
            return Response(status_code=204, headers={"Hedgerow-Job": exchange.id})
        return Response(task.message, headers={"Hedgerow-Job": exchange.id, "Hedgerow-Key": task.key})

    @router.get("/models/{sha256}")
    def download(request: Request, sha256: str) -> FileResponse:
        site, exchange = request.state.site, jobs.exchange
        on_offer = exchange.model_on_offer if exchange and site in exchange.names else None
        if sha256 not in (on_offer, (sites.assigned(site) or {}).get("sha256")):
            raise HTTPException(403, "That model has not been given to this site.")
        return cloud.model_file(sha256)

    return router


def _admin_routes(cloud: Cloud) -> APIRouter:
    router, store, sites, jobs = APIRouter(), cloud.store, cloud.sites, cloud.jobs

    @router.get("/status")
    def status() -> Row:
        return {
            "sites": sites.describe(),
            "jobs": jobs.describe(),
            "versions": store.versions(),
            "now": time.time(),
        }

    @router.post("/invite")
    def invite(name: SiteName) -> Row:
        return {"name": name, "code": sites.invite(name), "days": CODE_DAYS}

    @router.post("/revoke")
    def revoke(name: SiteName) -> None:
        sites.revoke(name)
        jobs.go_without(name)
        log.info("Site %r is revoked.", name)

    @router.post("/jobs")
    def submit(recipe: Recipe) -> Row:
        return jobs.job(jobs.submit(recipe))

    @router.get("/job")
    async def job(number: Number) -> Row:
        """The job when it has ended, or as it stands after a second."""
        await jobs.bell.wait_until(lambda: jobs.job(number)["state"] in ("done", "failed"), _JOB_SECONDS)
        return jobs.job(number)

    @router.post("/cancel")
    def cancel(number: Number) -> None:
        jobs.cancel(number)

    @router.post("/rollout")
    def roll_out(version: Annotated[Name, Body()], names: Annotated[list[Name], Body()]) -> Row:
        return _announced(sites.roll_out(version, names))

    @router.post("/rollback")
    def roll_back() -> Row:
        return _announced(sites.roll_back())

    def _announced(change: Row) -> Row:
        cloud.news.ring()
        for name, number in change["sites"].items():
            log.info("Site %r is to serve version %d.", name, number)
        return change

    @router.get("/version")
    def version(number: str) -> Row:
        return store.version(number)

    @router.get("/model")
    def download(number: str) -> FileResponse:
        return cloud.model_file(store.version(number)["sha256"])

    @router.post("/upload")
    async def upload(request: Request) -> Row:
        with tempfile.TemporaryDirectory(dir=store.drafts) as folder:
            with (path := Path(folder, "upload")).open("wb") as file:
                async for block in request.stream():
                    file.write(block)
                file.flush()
                await run_in_threadpool(os.fsync, file.fileno())
            return await run_in_threadpool(_add_upload, store, path)

    return router


def _add_upload(store: Store, path: Path) -> dict[str, Any]:
    try:
        model, target = read_classifier(path)
    except HedgerowError as error:
        raise HedgerowError(str(error).replace(str(path), "The upload")) from None
    sha256 = store.keep_model(path.replace)
    return store.version(store.add_version(sha256, type(model).__name__, target, len(model.classes_)))
