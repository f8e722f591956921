"""The outermost ASGI application. It guards and times every request, and itself answers those that bring events.

FastAPI's routing and dependencies cost several times as much as learning an event, so events do not pass them.
"""

from time import perf_counter
from typing import Any
from urllib.parse import parse_qs, unquote_to_bytes

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from online.events.schema import MAX_EVENT_BYTES
from online.service import commands, questions
from online.service.bodies import Refusal, refuse_unknown
from online.service.guard import Guard, Headers, refusal_page
from online.service.metrics import RequestMetrics
from online.service.settings import ServerSettings
from online.storage.store import Store, WriteError

MAX_HELD_BYTES = 256 << 20  # of the bodies of all unanswered requests
PROBES = ("/healthz", "/readyz")
_STREAMS = "/v1/streams/"
_OF_A_STREAM = {("POST", kind) for kind in ("observe", "predict", "label", "ignore", *questions.KINDS)}
_OF_A_STREAM.add(("PUT", "labels"))
_OF_THE_FLEET = {("POST", "/v1/events"): "events", ("POST", "/v1/ignore"): "ignore"}
_SAFE = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]
_JSON = (b"content-type", b"application/json")
_HTML = (b"content-type", b"text/html; charset=utf-8")
_EXTRA_HEADERS = {
    401: [(b"www-authenticate", b"Bearer"), (b"www-authenticate", b'Basic realm="online"')],
    429: [(b"retry-after", b"1")],
    503: [(b"retry-after", b"5")],
}


def _route(method: str, path: str) -> tuple[str, str]:
    """The kind of command and its key, or no kind for a request that is not one."""
    if path.startswith(_STREAMS):
        key, slash, kind = path[len(_STREAMS) :].rpartition("/")
        if slash and (method, kind) in _OF_A_STREAM:
            return kind, key
        if method == "DELETE":
            return "remove", path[len(_STREAMS) :]
    return _OF_THE_FLEET.get((method, path), ""), ""


def _require_utf8(path: bytes) -> None:
    """Decoding has replaced the bad bytes, so two such keys would share a stream."""
    try:
        unquote_to_bytes(path).decode()
    except UnicodeError:
        raise Refusal(422, "a key must be percent-encoded as UTF-8") from None


def _parameters(query: bytes) -> dict[str, list[str]]:
    return parse_qs(query.decode("latin-1"), keep_blank_values=True)


def _batch_kind(query: bytes) -> str:
    parameters = _parameters(query)
    refuse_unknown(parameters, ["on_error"], applied=0)
    choice = parameters.get("on_error", ["stop"])[-1]
    if choice not in ("stop", "skip"):
        raise Refusal(422, f"on_error must be stop or skip, not {choice!r:.60}", applied=0)
    return "events-skipping" if choice == "skip" else "events"


class Front:
    def __init__(self, app: ASGIApp, store: Store, settings: ServerSettings, metrics: RequestMetrics) -> None:
        self._app, self._store, self._metrics = app, store, metrics
        self._guard, self._max_batch = Guard(settings), settings.max_body_bytes
        self._held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, headers = perf_counter(), dict(scope["headers"])
        kind, key = _route(scope["method"], scope["path"])
        try:
            if scope["path"] not in PROBES:
                self._guard.check(scope["method"], headers)
            if "\ufffd" in scope["path"]:
                _require_utf8(scope["raw_path"])
            if not kind:
                return await self._pass_on(scope, receive, send, started)
            status, answer = 200, await self._command(kind, key, scope, headers, receive)
        except Refusal as refusal:
            status, answer = refusal.status, refusal.body
        if status in (401, 403) and b"text/html" in headers.get(b"accept", b""):
            media, body = _HTML, refusal_page(status, answer["detail"])
        else:
            media, body = _JSON, msgspec.json.encode(answer)  # which writes NaN and infinity as null
        fields = [media, (b"content-length", b"%d" % len(body))]
        if status != 200:
            fields += _SAFE + _EXTRA_HEADERS.get(status, [])
        await send({"type": "http.response.start", "status": status, "headers": fields})
        await send({"type": "http.response.body", "body": body})
        self._metrics.record(kind or "other", status, perf_counter() - started)

    async def _command(self, kind: str, key: str, scope: Scope, headers: Headers, receive: Receive) -> Any:
        limit = self._max_batch if kind == "events" else MAX_EVENT_BYTES
        pieces: list[bytes] = []
        try:
            if kind == "events":
                kind = _batch_kind(scope["query_string"])
            elif scope["query_string"]:
                refuse_unknown(_parameters(scope["query_string"]), ())
            if headers.get(b"content-encoding", b"identity") != b"identity":
                raise Refusal(415, "compressed bodies are not accepted")
            await self._read(receive, pieces, limit, int(headers.get(b"content-length", 0)))
            body = b"".join(pieces)
            if kind in questions.KINDS:
                return await questions.answer(kind, key, body, self._store.state.fleet)
            command = commands.parse(kind, key, body)
            if kind == "predict" and commands.changes_nothing(command):
                return command(self._store.state)
            return await self._store.submit((kind, key, body), command)
        except Refusal:
            raise
        except (ValueError, TypeError) as error:
            raise Refusal(commands.status_of(error), str(error)) from None
        except WriteError as error:
            raise Refusal(503, str(error), applied=0) from None
        except MemoryError:
            raise Refusal(
                503, "the service is out of memory, and a part of a batch may have been applied"
            ) from None
        finally:
            self._held -= sum(map(len, pieces))

    async def _read(self, receive: Receive, pieces: list[bytes], limit: int, declared: int) -> None:
        size = 0
        while max(size, declared) <= limit:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise Refusal(400, "the connection was closed before the end of the body")
            pieces.append(piece := message["body"])
            size += len(piece)
            self._held += len(piece)
            if self._held > MAX_HELD_BYTES:
                raise Refusal(429, "too many large requests are waiting; try again", applied=0)
            if not message.get("more_body") and size <= limit:
                return
        raise Refusal(413, f"the body is larger than the limit of {limit:,} bytes", applied=0)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send, started: float) -> None:
        async def send_and_time(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_SAFE]
                route = getattr(scope.get("route"), "name", "other")
                self._metrics.record(route, message["status"], perf_counter() - started)
            await send(message)

        await self._app(scope, receive, send_and_time)
