"""A client for `online serve`: many workers send their events to one learner, and predict from its snapshots."""

import atexit
import logging
import os
import threading
import time as clock
import uuid
import weakref
from collections import OrderedDict, deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from itertools import count
from typing import Any, Self
from urllib.parse import quote

import httpx
import msgspec
import numpy as np

from online.features.schema import as_number, plain_text
from online.features.times import as_json
from online.tracking.alerts.model import Alert
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.roster import text_of
from online.tracking.forecast import Forecast
from online.tracking.report.report import Report

Features = Mapping[str, float | str | bool | None] | None
Name = str | int
Time = datetime | float | str | None

DEFAULT_URL = "http://127.0.0.1:8000"
BATCH_LINES, BATCH_BYTES = 2000, 1 << 20
MAX_SNAPSHOTS = 10_000
RETRY_SECONDS = 0.5

log = logging.getLogger("online")


class ServiceError(RuntimeError):
    """The service could not be reached (`status` is None), or refused."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"an event cannot hold a {type(value).__name__}: {value!r:.60}")


def _features(x: Features) -> dict[str, Any] | None:
    """As the service will know them, so that a snapshot is asked in the same terms."""
    if x is None:
        return None
    if not hasattr(x, "items"):
        raise TypeError(f"x must be a dict of features, not {type(x).__name__}")
    return {
        str(name): value if isinstance(value, (float, str)) else as_number(name, value, "feature {!r}")
        for name, value in x.items()
    }


def _encode(
    fields: dict[str, Any], x: Features = None, prediction: Any = None, time: Any = None, **names: Any
) -> bytes:
    """JSON would turn a Decimal into text, and a numpy time into nanoseconds."""
    if x is not None:
        fields["x"] = _features(x)
    if prediction is not None:
        fields["prediction"] = as_number("prediction", prediction)
    if time is not None:
        fields["time"] = as_json(time)
    given = {name: value for name, value in names.items() if value is not None}
    return msgspec.json.encode(fields | given, enc_hook=_plain)


def _interval(answer: Any) -> tuple[float, float]:
    low, high = answer["interval"]
    return float("-inf") if low is None else low, float("inf") if high is None else high


def _path(key: Name) -> str:
    return quote(plain_text(key), safe="").replace(".", "%2E")  # or the key ".." would climb the path


class Client:
    """Safe to share among threads, and to make before a fork.

    Parameters
    ----------
    url, token
        By default the environment's ONLINE_URL and ONLINE_TOKEN.
    flush_every
        Seconds that an event may wait for others to share its request.
    refresh_every
        Seconds after which a snapshot in use is fetched again, in the background.
    max_queued
        Events held while the service is away. Past it, `observe` and `label` raise `ServiceError`.
    timeout
        Seconds for a request, and for `flush` and `close`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        flush_every: float = 0.1,
        refresh_every: float = 1.0,
        max_queued: int = 250_000,
        timeout: float = 10.0,
    ) -> None:
        self.url = url or os.environ.get("ONLINE_URL") or DEFAULT_URL
        self._token = token or os.environ.get("ONLINE_TOKEN")
        self._flush_every, self._refresh_every = flush_every, refresh_every
        self._max_queued, self._timeout = max_queued, timeout
        self._reset()
        _clients.add(self)

    def _reset(self) -> None:
        """Also in a forked child, which must not send its parent's events or use its ids, sockets and locks."""
        self.refused = 0  # events that the service would not take; the cause is logged
        self.unmatched = 0  # labels for which no prediction was waiting
        self._http: httpx.Client | None = None
        self._queue: deque[bytes] = deque()
        self._changed = threading.Condition()
        self._closed, self._urgent = threading.Event(), threading.Event()
        self._prefix, self._numbers = uuid.uuid4().hex[:20], count()
        self._sent, self._fault = 0, ""
        self._snapshots: OrderedDict[str, tuple[float, Fleet]] = OrderedDict()
        self._stale: set[str] = set()

    def observe(
        self,
        key: Name,
        x: Features,
        y: float | None,
        prediction: float | None = None,
        time: Time = None,
        model_version: Name | None = None,
        id: Name | None = None,
        shadows: Mapping[str, float | None] | None = None,
    ) -> None:
        """Queue an event. It gets an id if it has none, so that sending it again cannot count it twice."""
        id = f"{self._prefix}{next(self._numbers)}" if id is None else id
        event: dict[str, Any] = {"key": text_of("a key", key), "y": as_number("y", y), "id": id}
        if shadows:
            event["shadows"] = {
                plain_text(name): as_number(name, shadows[name], "shadow {!r}") for name in shadows
            }
        self._enqueue(_encode(event, x, prediction, time, model_version=model_version))

    def label(self, key: Name, id: Name, y: float | None) -> None:
        """Queue the label of a prediction that was made with this id, by any worker."""
        self._enqueue(
            _encode({"op": "label", "key": text_of("a key", key), "id": id, "y": as_number("y", y)})
        )

    def predict(
        self,
        key: Name,
        x: Features = None,
        id: Name | None = None,
        prediction: float | None = None,
        time: Time = None,
        model_version: Name | None = None,
    ) -> float:
        """From the latest snapshot. With an `id` the service predicts, and keeps the event for its label."""
        if id is None and (fleet := self._snapshot(plain_text(key))):
            return fleet.predict(key, _features(x), None, prediction, time)
        question = _encode({}, x, prediction, time, id=id, model_version=model_version)
        served = self._ask(key, question)["prediction"]
        return float("nan") if served is None else served

    def predict_interval(
        self,
        key: Name,
        x: Features = None,
        level: float = 0.9,
        time: Time = None,
        prediction: float | None = None,
    ) -> tuple[float, float]:
        """From the latest snapshot."""
        if fleet := self._snapshot(plain_text(key)):
            return fleet.predict_interval(key, _features(x), level, time, prediction)
        return _interval(self._ask(key, _encode({"level": level}, x, prediction, time)))

    def correct(self, key: Name, x: Features, prediction: float, time: Time = None) -> float:
        """A watched model's prediction, corrected by the latest snapshot."""
        if fleet := self._snapshot(plain_text(key)):
            return fleet.correct(key, _features(x), prediction, time)
        return self._ask(key, _encode({}, x, prediction, time), "correct")["prediction"]

    def correct_interval(
        self, key: Name, x: Features, prediction: float, level: float = 0.9, time: Time = None
    ) -> tuple[float, float]:
        """The interval around `correct`."""
        if fleet := self._snapshot(plain_text(key)):
            return fleet.correct_interval(key, _features(x), prediction, level, time)
        return _interval(self._ask(key, _encode({"level": level}, x, prediction, time), "correct"))

    def forecast(self, key: Name, times: Any, level: float = 0.9) -> Forecast:
        """`Fleet.forecast`, from a snapshot that is fetched now."""
        return self._fetch(key).forecast(key, times, level)

    def ignore(self, pattern: str, start: Time, end: Time) -> None:
        """`Fleet.ignore`, durable when this returns."""
        window = {"pattern": pattern, "start": as_json(start), "end": as_json(end)}
        self._request("POST", "/v1/ignore", _encode(window))

    def alerts(self, key: Name) -> list[Alert]:
        """The stream's latest alerts, oldest first."""
        return [Alert(**alert) for alert in self._request("GET", f"/v1/alerts/{_path(key)}").json()]

    def report(self, key: Name) -> Report:
        """Of what the service has learnt; `flush` first to include what is queued."""
        return Report.model_validate_json(self._request("GET", f"/v1/streams/{_path(key)}").content)

    def refresh(self, key: Name) -> None:
        """Fetch the stream's snapshot now."""
        try:
            fleet = self._fetch(key)
        except ServiceError as error:
            if error.status != 404:
                raise
            self._snapshots.pop(plain_text(key), None)
            return
        with self._changed:
            self._snapshots[plain_text(key)] = clock.monotonic(), fleet
            self._snapshots.move_to_end(plain_text(key))
            if len(self._snapshots) > MAX_SNAPSHOTS:
                self._snapshots.popitem(last=False)

    def flush(self) -> None:
        """Wait until the service has made durable, or refused, all that is queued now."""
        with self._changed:
            goal = self._sent + len(self._queue)
            self._urgent.set()
            if not self._changed.wait_for(lambda: self._sent >= goal, self._timeout):
                raise ServiceError(f"{goal - self._sent:,} events are not sent yet. {self._fault}".strip())

    def close(self) -> None:
        """Flush, and stop. This is also done when Python exits."""
        _clients.discard(self)
        try:
            self.flush()
        finally:
            self._closed.set()
            if self._http:
                self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> httpx.Client:
        """The threads start on first use, so that a parent that only forks has none."""
        with self._changed:
            if self._closed.is_set():
                raise ServiceError("the client is closed")
            if self._http is None:
                headers = {"authorization": f"Bearer {self._token.strip()}"} if self._token else {}
                self._http = httpx.Client(base_url=self.url, headers=headers, timeout=self._timeout)
                for job in (self._send_forever, self._refresh_forever):
                    threading.Thread(target=job, name="online-client", daemon=True).start()
            return self._http

    def _request(self, method: str, path: str, body: bytes | None = None) -> httpx.Response:
        try:
            response = self._connect().request(method, path, content=body)
        except httpx.HTTPError as error:
            raise ServiceError(f"the service cannot be reached: {error}") from error
        if response.status_code != 200:
            status = response.status_code
            raise ServiceError(f"the service answered {status}: {response.text:.300}", status)
        return response

    def _ask(self, key: Name, question: bytes, kind: str = "predict") -> Any:
        return self._request("POST", f"/v1/streams/{_path(key)}/{kind}", question).json()

    def _fetch(self, key: Name) -> Fleet:
        return Fleet.load(self._request("GET", f"/v1/snapshots/{_path(key)}").content)

    def _snapshot(self, key: str) -> Fleet | None:
        """None for a stream that does not exist yet."""
        if key not in self._snapshots:
            self.refresh(key)
        fetched, fleet = self._snapshots.get(key, (0.0, None))
        if fleet and clock.monotonic() - fetched > self._refresh_every:
            self._stale.add(key)
        return fleet

    def _refresh_forever(self) -> None:
        while not self._closed.wait(self._flush_every):
            for key in list(self._stale):
                with suppress(RuntimeError):  # the old snapshot serves until the service is back
                    self.refresh(key)
                self._stale.discard(key)

    def _enqueue(self, line: bytes) -> None:
        self._connect()
        with self._changed:
            if len(self._queue) >= self._max_queued:
                raise ServiceError(f"{len(self._queue):,} events are already waiting. {self._fault}".strip())
            self._queue.append(line)
            if len(self._queue) == BATCH_LINES:
                self._urgent.set()

    def _send_forever(self) -> None:
        room = BATCH_BYTES
        while not self._closed.is_set():
            self._urgent.wait(self._flush_every)
            self._urgent.clear()
            while not self._closed.is_set() and (lines := self._batch(room)):
                try:
                    answer = self._request("POST", "/v1/events?on_error=skip", b"\n".join(lines)).json()
                    self.unmatched += answer.get("unmatched", 0)
                    self._finish(lines, answer["applied"] + answer["duplicates"], answer.get("refused", []))
                except (RuntimeError, ValueError, KeyError) as error:
                    if getattr(error, "status", None) != 413:
                        if str(error) != self._fault:
                            log.warning("Events are kept and will be sent again: %s", error)
                        self._fault = str(error)
                        self._closed.wait(RETRY_SECONDS)
                    elif len(lines) > 1:
                        room = sum(map(len, lines)) // 2
                    else:
                        self._finish(lines, 0, [{"detail": str(error)}])

    def _batch(self, room: int) -> list[bytes]:
        lines: list[bytes] = []
        with self._changed:
            for line in self._queue:
                room -= len(line) + 1
                if lines and (room < 0 or len(lines) == BATCH_LINES):
                    break
                lines.append(line)
        return lines

    def _finish(self, lines: list[bytes], taken: int, refusals: list[Any]) -> None:
        if refusals:
            log.error(
                "The service refused %d events. The first: %s", len(lines) - taken, refusals[0]["detail"]
            )
        with self._changed:
            for _ in lines:
                self._queue.popleft()
            self._sent += len(lines)
            self.refused += len(lines) - taken
            self._fault = ""
            self._changed.notify_all()


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


def _reset_all() -> None:
    for client in _clients:
        client._reset()


@atexit.register
def _close_all() -> None:
    for client in list(_clients):
        try:
            client.close()
        except ServiceError as error:
            log.error("Events were lost at exit: %s", error)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
