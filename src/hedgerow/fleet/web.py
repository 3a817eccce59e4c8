"""What both servers share: who may call, how much they may send, errors as JSON, and running."""

import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hedgerow.errors import HedgerowError
from hedgerow.fleet.addresses import Listener

Admit = Callable[[Request], int]
"""Raises HTTPException for a caller who may not pass, or gives the most bytes that the body may have."""

_GRACE_SECONDS = 1

log = logging.getLogger("hedgerow.fleet")


def new_app(title: str, admit: Admit, **options: Any) -> FastAPI:
    # FastAPI's own pages would run scripts from a CDN.
    app = FastAPI(title=title, version=version("hedgerow"), docs_url=None, redoc_url=None, **options)
    app.add_middleware(_Gate, admit=admit)
    for kind in (HTTPException, HedgerowError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _handle)
    return app


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def unauthorised(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The body is over the limit of {limit:,} bytes. Send less at a time.")


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    message = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        message = f"{'.'.join(map(str, first['loc'][1:])) or 'The body'}: {first['msg']}."
    return JSONResponse({"error": message.encode(errors="replace").decode()}, 400)


class _Gate:
    """Stands before every route, so that no byte of a stranger's body is read."""

    def __init__(self, app: ASGIApp, admit: Admit) -> None:
        self._app, self._admit = app, admit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, n_received = Request(scope), 0
        try:
            limit = self._admit(request)
            if int(request.headers.get("content-length", 0)) > limit:
                raise too_large(limit)
        except HTTPException as refusal:
            return await (await _handle(request, refusal))(scope, receive, send)

        async def receive_within_limit() -> Message:
            nonlocal n_received
            message = await receive()
            n_received += len(message.get("body", b""))
            if n_received > limit:
                raise too_large(limit)
            return message

        await self._app(scope, receive_within_limit, send)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.has_begun = threading.Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            await super().startup(sockets)
        finally:
            self.has_begun.set()


@contextmanager
def running(app: FastAPI, listener: Listener) -> Iterator[str]:
    """Serve `app` from a thread, and give its URL. Requests in flight at the end are let finish."""
    config = uvicorn.Config(
        app,
        ssl_certfile=listener.certificate,
        ssl_keyfile=listener.key,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    try:
        config.load()
    except OSError as error:
        reason = "they are not a PEM certificate and its key" if isinstance(error, ssl.SSLError) else error
        raise HedgerowError(f"Cannot use --tls-cert and --tls-key: {reason}.") from None
    with _bound(listener) as listening:
        server, port = _Server(config), listening.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listening],), name="hedgerow-http", daemon=True)
        thread.start()
        server.has_begun.wait()
        try:
            host = f"[{listener.host}]" if ":" in listener.host else listener.host
            yield f"http{'s' * bool(listener.certificate)}://{host}:{port}"
        finally:
            server.should_exit = True
            thread.join(_GRACE_SECONDS + 0.5)


def _bound(listener: Listener) -> socket.socket:
    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    try:
        listening = socket.create_server((listener.host, listener.port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise HedgerowError(
            f"Cannot listen on {listener.host}, port {listener.port}: {reason}. "
            "Choose another --port or --host."
        ) from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
