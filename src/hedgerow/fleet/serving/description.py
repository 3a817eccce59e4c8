"""The routes as OpenAPI, and as a page that needs no script and nothing from another host."""

import json
import shlex
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from hedgerow.fleet.serving.served import Slot
from hedgerow.table.kinds import Kind

Json = dict[str, Any]

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
_MOST_LISTED = 200
_TEXT = {"type": "string"}


def _list_of(items: Json) -> Json:
    return {"type": "array", "items": items}


def _object(required: Json, **optional: Json) -> Json:
    return {"type": "object", "required": list(required), "properties": required | optional}


def _json(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _exchange(request: Json, answer: Json) -> Json:
    """These bodies are read by hand: clients send them without a Content-Type, or with bytes behind."""
    return {
        "requestBody": {"required": True, **_json(request)},
        "responses": {
            "200": {"description": "The predictions.", **_json(answer)},
            "default": {"description": "What was wrong.", **_json(_object({"error": _TEXT}))},
        },
    }


_SHARES = {"type": "object", "additionalProperties": {"type": "number"}}
_PREDICTIONS = _list_of(
    _object({"label": {"type": ["string", "number", "boolean"]}, "probabilities": _SHARES})
)
_TENSORS = _list_of(
    _object({"name": _TEXT, "shape": _list_of({"type": "integer"}), "datatype": _TEXT, "data": _list_of({})})
)
RECORDS = _exchange(
    {"oneOf": [{"type": "object"}, _list_of({"type": ["object", "array"]})]},
    _object({"model": _TEXT, "version": _TEXT, "predictions": _PREDICTIONS}, warning=_TEXT),
)
INFERENCE = _exchange(
    _object({"inputs": _TENSORS}, id=_TEXT, outputs=_list_of(_object({"name": _TEXT}))),
    _object({"model_name": _TEXT, "model_version": _TEXT, "outputs": _TENSORS}, id=_TEXT),
)


def in_path(*names: str) -> Json:
    return {"parameters": [{"name": name, "in": "path", "required": True, "schema": _TEXT} for name in names]}


def page(openapi: Json, slot: Slot, url: str) -> str:
    """The model in service, a request to `url` for the reader to fill in, and every route of `openapi`."""
    about: Json = {"served": (served := slot.served)}
    if served:
        schema = served.reader.schema
        columns = {
            schema.name_of(column): Kind(schema.kinds[column]).name.lower()
            for column in schema.features[:_MOST_LISTED].tolist()
        }
        n_more = len(schema.features) - len(columns)
        blank = dict.fromkeys(columns) if schema.names else [[None] * schema.n_columns * (not n_more)]
        command = shlex.join(["curl", f"{url}predict", "-d", json.dumps(blank, ensure_ascii=False)])
        about |= {"columns": columns, "n_more": n_more, "command": command}
    return _template().render(name=slot.name, paths=openapi["paths"], most=_MOST_LISTED, **about)


def _sketch(schema: Json) -> str:
    """A schema in the shape of the JSON that it describes. A field that may be absent has a question mark."""
    if "oneOf" in schema:
        return " or ".join(map(_sketch, schema["oneOf"]))
    if "items" in schema:
        return f"[{_sketch(schema['items'])}, ...]"
    if "properties" in schema:
        fields = (
            f'"{name}"{"" if name in schema["required"] else "?"}: {_sketch(field)}'
            for name, field in schema["properties"].items()
        )
        return f"{{{', '.join(fields)}}}"
    kinds = schema.get("type", "value")
    return kinds if isinstance(kinds, str) else " or ".join(kinds)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["sketch"] = lambda body: _sketch(body["content"]["application/json"]["schema"])
    return environment.from_string(files(__package__).joinpath("docs.html").read_text("utf-8"))
