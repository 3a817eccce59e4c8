"""The routes of the prediction server."""

import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pyarrow as pa
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from hedgerow.errors import HedgerowError
from hedgerow.fleet.addresses import Listener, is_loopback
from hedgerow.fleet.serving import description, tensors
from hedgerow.fleet.serving.bodies import MAX_BODY_BYTES, plain_cells, read_json, unpacked
from hedgerow.fleet.serving.metrics import Metrics
from hedgerow.fleet.serving.served import Served, Slot
from hedgerow.fleet.web import bearer_token, new_app, running, unauthorised
from hedgerow.table.values import Values

MAX_CELLS = 1 << 24
_MOST_BYTES_INLINE = 1 << 14
"""A request this small is answered sooner than a thread could take it over."""
_OPEN_PATHS = frozenset(["/v2/health/live", "/v2/health/ready"])
_MODEL_PATHS = {
    "/v2/models/{name}": description.in_path("name"),
    "/v2/models/{name}/versions/{version}": description.in_path("name", "version"),
}
_JSON = "application/json"

_Reply = Callable[[Served, Request, bytes], tuple[Response, int]]


@contextmanager
def serving(slot: Slot, listener: Listener) -> Iterator[str]:
    """Answer from whichever model is in `slot`. Gives the server's URL."""
    listener.check()
    with running(serving_app(slot, listener.token), listener) as url:
        yield url


def serving_app(slot: Slot, token: str | None) -> FastAPI:
    def admit(request: Request) -> int:
        if token is None:
            # A web page can point a name of its own at this machine, and then read the answers.
            host = request.headers.get("host", "localhost")
            if not is_loopback(host.partition("]")[0][1:] if "]" in host else host.partition(":")[0]):
                raise HTTPException(403, "Without a token, only localhost is served. Pass --token-file.")
        elif request.scope["path"] not in _OPEN_PATHS and not secrets.compare_digest(
            bearer_token(request).encode(), token.encode()
        ):
            raise unauthorised("Send the server's token, as `Authorization: Bearer TOKEN`.")
        return MAX_BODY_BYTES

    app, routes = new_app("Hedgerow", admit), _Routes(slot)
    # These come first and bypass FastAPI's dependencies, which would take a fifth of a one-row request's
    # time. The same paths are added again below, for their description.
    app.add_route("/predict", routes.predict, ["POST"])
    for model in _MODEL_PATHS:
        app.add_route(f"{model}/infer", routes.infer, ["POST"])
    app.post("/predict", openapi_extra=description.RECORDS)(routes.predict)
    for model, in_path in _MODEL_PATHS.items():
        app.post(f"{model}/infer", openapi_extra=in_path | description.INFERENCE)(routes.infer)
        app.get(model, openapi_extra=in_path)(routes.model_metadata)
        app.get(f"{model}/ready", openapi_extra=in_path)(routes.model_ready)
    app.get("/v2")(routes.server_metadata)
    app.get("/v2/health/live")(routes.live)
    app.get("/v2/health/ready")(routes.model_ready)
    app.get("/metrics")(routes.metrics)
    app.get("/docs", include_in_schema=False)(routes.docs)
    return app


class _Routes:
    def __init__(self, slot: Slot) -> None:
        self._slot, self._metrics = slot, Metrics(slot)

    async def predict(self, request: Request) -> Response:
        """The label and probabilities of one JSON record, or of each of a list. null is a missing value."""
        return await self._answer(request, self._reply_to_records)

    async def infer(self, request: Request) -> Response:
        """Open Inference Protocol: one tensor a column in, the label and the probabilities out."""
        return await self._answer(request, self._reply_to_tensors)

    async def model_metadata(self, request: Request) -> dict[str, Any]:
        """The inputs that the model takes, its outputs and its classes."""
        served = self._served(request)
        return {
            "name": self._slot.name,
            "versions": [served.version],
            "platform": "hedgerow",
            "inputs": tensors.describe_inputs(served.reader.schema),
            "outputs": [
                {"name": "label", "datatype": tensors.datatype_of(served.model.classes_), "shape": [-1]},
                {"name": "probabilities", "datatype": "FP64", "shape": [-1, len(served.classes)]},
            ],
            "parameters": {"classes": json.dumps(served.classes)},
        }

    async def model_ready(self, request: Request) -> dict[str, Any]:
        """Status 200 if the model is in service."""
        self._served(request)
        return {"ready": True}

    async def server_metadata(self, request: Request) -> dict[str, Any]:
        """The server's release, and its extensions of the protocol."""
        return {"name": "hedgerow", "version": request.app.version, "extensions": ["binary_tensor_data"]}

    async def live(self) -> dict[str, Any]:
        """Status 200 while the server runs."""
        return {"live": True}

    def docs(self, request: Request) -> Response:
        page = description.page(request.app.openapi(), self._slot, str(request.base_url))
        return HTMLResponse(page, headers={"Content-Security-Policy": description.POLICY})

    async def metrics(self) -> Response:
        """Counts, latency and drift, for Prometheus."""
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    def _served(self, request: Request) -> Served:
        served, asked = self._slot.served, request.path_params
        if asked.get("name", self._slot.name) != self._slot.name:
            raise HTTPException(404, f"There is no model {asked['name']!r}. This is {self._slot.name!r}.")
        if served is None:
            raise HTTPException(
                503, "This site has no model yet. Roll one out with `hedgerow cloud rollout`."
            )
        if asked.get("version", served.version) != served.version:
            raise HTTPException(404, f"Version {served.version} is in service, not {asked['version']!r}.")
        return served

    async def _answer(self, request: Request, reply: _Reply) -> Response:
        body = await request.body()
        started, served = time.perf_counter(), self._served(request)
        try:
            if encoding := request.headers.get("content-encoding"):
                body = await run_in_threadpool(unpacked, body, encoding)
            if len(body) <= _MOST_BYTES_INLINE:
                response, n_rows = reply(served, request, body)
            else:
                response, n_rows = await run_in_threadpool(reply, served, request, body)
        except (HedgerowError, pa.ArrowException, UnicodeError, OverflowError) as error:
            served.count_refusal()
            self._metrics.refused.inc()
            is_plain = isinstance(error, HedgerowError)
            raise HedgerowError(error if is_plain else f"A value cannot be read: {error}.") from None
        self._metrics.count_answer(n_rows, time.perf_counter() - started)
        return response

    def _reply_to_records(self, served: Served, _: Request, body: bytes) -> tuple[Response, int]:
        values = _within_limit(served, _values_of_records(served, read_json(body)))
        labels, probabilities = served.answer(values)
        # Made as they are written. Kept in a list, they would set off the garbage collector.
        predictions = (
            {"label": label, "probabilities": dict(zip(served.classes, shares, strict=True))}
            for label, *shares in zip(plain_cells(labels), *probabilities.T.tolist(), strict=True)
        )
        fields = {"model": self._slot.name, "version": served.version, "predictions": predictions}
        if warning := served.warning:
            fields["warning"] = warning
        return Response(to_json(fields), media_type=_JSON), values.n_rows

    def _reply_to_tensors(self, served: Served, request: Request, body: bytes) -> tuple[Response, int]:
        reader = served.reader
        asked = tensors.read_inference(body, request.headers.get(tensors.HEADER_LENGTH), reader.schema)
        values = reader.values(asked.columns) if asked.rows is None else reader.matrix_values(asked.rows)
        labels, probabilities = served.answer(_within_limit(served, values))
        fields: dict[str, Any] = {"model_name": self._slot.name, "model_version": served.version}
        if warning := served.warning:
            fields["parameters"] = {"warning": warning}
        content, json_length = tensors.write_inference(fields, asked, labels, probabilities)
        if json_length is None:
            return Response(content, media_type=_JSON), values.n_rows
        headers = {tensors.HEADER_LENGTH: str(json_length)}
        return Response(content, headers=headers, media_type="application/octet-stream"), values.n_rows


def _values_of_records(served: Served, records: Any) -> Values:
    records = [records] if type(records) is dict else records
    kinds = set(map(type, records)) if type(records) is list else set()
    if kinds == {list}:
        return served.reader.matrix_values(records)
    if kinds != {dict}:
        raise HedgerowError('Send one record, as in {"column": 1.5}, or a list of one or more records.')
    names = dict.fromkeys(chain.from_iterable(records))
    _refuse_over(len(records), max(len(names), served.reader.schema.n_columns))
    return served.reader.values({name: [record.get(name) for record in records] for name in names})


def _within_limit(served: Served, values: Values) -> Values:
    _refuse_over(values.n_rows, len(served.classes))
    return values


def _refuse_over(n_rows: int, per_row: int) -> None:
    if n_rows > 1 and n_rows * per_row > MAX_CELLS:
        most = max(MAX_CELLS // per_row, 1)
        raise HTTPException(413, f"The request has {n_rows:,} rows. Send at most {most:,} at a time.")
