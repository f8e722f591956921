"""Describes the routes that `front` answers, which FastAPI never sees."""

import json
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from online.events.schema import KINDS
from online.service import bodies
from online.tracking.fleet.roster import MAX_KEY

_STREAM = "/v1/streams/{key}"
_KEY = {
    "name": "key",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_KEY},
}
_ON_ERROR = {
    "name": "on_error",
    "in": "query",
    "description": "At a bad line, stop there with a 4xx, or skip it and list it under `refused`.",
    "schema": {"type": "string", "enum": ["stop", "skip"], "default": "stop"},
}
_ROUTES: list[tuple[str, str, str, str | None, Any]] = [
    ("post", f"{_STREAM}/observe", "Score an event, then learn it", "observe", bodies.Observed),
    ("post", f"{_STREAM}/predict", "Predict; with an id, wait for the label", "predict", bodies.Prediction),
    ("post", f"{_STREAM}/label", "Score what was served for an id, then learn", "label", bodies.Labelled),
    ("post", "/v1/events", "Take in events of many streams, one JSON object a line", "line", bodies.Applied),
    ("post", f"{_STREAM}/correct", "Correct a watched model's prediction", "correct", bodies.Prediction),
    ("post", f"{_STREAM}/forecast", "Forecast, with intervals", "forecast", bodies.Forecast),
    ("post", f"{_STREAM}/ignore", "Ignore a stream for a time", "window", bodies.Ignored),
    ("post", "/v1/ignore", "Ignore the streams that match a pattern for a time", "ignore", bodies.Ignored),
    ("put", f"{_STREAM}/labels", "Replace the labels on a stream's metrics", "labels", dict[str, str]),
    ("delete", _STREAM, "Forget a stream", None, dict[str, str]),
]
_WINDOW = {"start": "2026-03-01T02:00:00Z", "end": "2026-03-01T04:00:00Z"}
# What "Try it out" sends. Each can be sent again, and a batch is text, as a page would indent an object.
_EXAMPLES: dict[str, Any] = {
    "observe": {"x": {"km": 3.2, "city": "Oslo"}, "y": 17},
    "predict": {"x": {"km": 5, "city": "Oslo"}, "id": "order-17"},
    "label": {"id": "order-17", "y": 24},
    "line": '{"key": "eta", "x": {"km": 2.5, "city": "Bergen"}, "y": 14}\n{"key": "cpu", "y": 0.42}\n',
    "labels": {"team": "maps"},
    "correct": {"x": {"km": 5, "city": "Oslo"}, "prediction": 21},
    "forecast": {"steps": 3},
    "window": _WINDOW,
    "ignore": {"pattern": "web-*"} | _WINDOW,
}
_REFUSALS = {
    "401": "The token is missing or wrong.",
    "403": "The request comes from another origin, or names another host.",
    "404": "There is no such stream.",
    "409": "The fleet is full.",
    "413": "The body is too large.",
    "422": "The request is wrong.",
    "429": "Too much is waiting; try again.",
    "503": "The state cannot be saved; nothing was applied.",
}


def _pair_as_array(schema: dict[str, Any]) -> dict[str, Any]:
    """An interval's two ends are alike, and more tools read `items` than `prefixItems`."""
    if (ends := schema.get("prefixItems")) and all(end == ends[0] for end in ends):
        schema["items"] = schema.pop("prefixItems")[0]
    return schema


def describe_commands(app: FastAPI) -> None:
    """Call this after the last route has been added."""
    document = app.openapi()
    components = document.setdefault("components", {})

    def content(adapter: TypeAdapter[Any], media: str = "application/json") -> dict[str, Any]:
        schema = adapter.json_schema(ref_template="#/components/schemas/{model}")
        components.setdefault("schemas", {}).update(schema.pop("$defs", {}))
        return {"content": {media: {"schema": schema}}}

    problem = content(TypeAdapter(bodies.Problem))
    for method, path, summary, body, answer in _ROUTES:
        operation: dict[str, Any] = {
            "summary": summary,
            "operationId": {"line": "events", None: "remove"}.get(body, body),
            "tags": ["events" if method == "post" else "streams"],
            "parameters": [_KEY | {"example": "fare" if body == "correct" else "eta"}] * ("{key}" in path)
            + [_ON_ERROR] * (body == "line"),
            "responses": {"200": {"description": "Done.", **content(TypeAdapter(answer))}}
            | {status: {"description": meaning, **problem} for status, meaning in _REFUSALS.items()},
        }
        if body:
            media = "application/x-ndjson" if body == "line" else "application/json"
            operation["requestBody"] = {"required": True, **content(KINDS[body], media)}
            operation["requestBody"]["content"][media]["example"] = _EXAMPLES[body]
        if body == "line":  # Swagger UI quotes the example of any type with "json" in its name
            as_text = {"text/plain": {"schema": {"type": "string"}, "example": _EXAMPLES[body]}}
            operation["requestBody"]["content"] = as_text | operation["requestBody"]["content"]
        document["paths"].setdefault(path, {})[method] = operation
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{}, {"token": []}]
    document = json.loads(json.dumps(document), object_hook=_pair_as_array)
    app.openapi = lambda: document  # type: ignore[method-assign]
