"""Events from Prometheus: each series of a query is a stream, with one event per step."""

import re
import time
from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256
from threading import Event
from typing import Any

import numpy as np

from online.sources.base import Batch, SourceError
from online.sources.learning import Reread
from online.sources.live import LiveSource, log
from online.sources.prometheus.api import Api, BadSamples, TooMuch, Unavailable
from online.sources.prometheus.pages import Pages, no_events
from online.sources.prometheus.settings import PrometheusSettings

MAX_POINTS = 10_000  # per series in a page; Prometheus allows 11,000
PAGE_SAMPLES = 250_000
FIRST_POINTS = 16
LONGEST_PAUSE = 30.0
ENDED_STEPS, ENDED_SECONDS = 5, 900  # a series that is absent for longer than both has ended
PROBED_SHARE = 16  # a run of failing steps is crossed in strides of this part of its length so far


class PrometheusSource(LiveSource):
    """Backfills, then polls; with `once` it stops at the present.

    `name` goes in front of every key. Unless `patient`, a server that fails before its first page is an
    error, since the cause is then most likely a wrong setting. Later failures are always waited out.
    """

    def __init__(
        self, settings: PrometheusSettings, *, name: str = "", once: bool = False, patient: bool = False
    ) -> None:
        super().__init__(name or "prometheus")
        self._settings, self._prefix, self._once, self._patient = settings, name, once, patient
        self._api = Api(settings, self.secrets, self.scrub)
        self._pages = Pages(self._api, settings, name, self)
        self._step = settings.step_milliseconds
        queries = [settings.query, settings.prediction or "", *sum(sorted(settings.features.items()), ())]
        self._identity = sha256("\0".join("".join(query.split()) for query in queries).encode()).hexdigest()
        self._points, self._most_points = FIRST_POINTS, MAX_POINTS
        self._answered = False  # whether any page has come
        self._failed_steps, self._failure = 0, ""  # how many in a row; the latest cause
        self._learnt_until = 0  # by earlier queries, whose streams must not learn those steps twice
        self._present: dict[str, np.datetime64] = {}  # the last event of each series that has not ended
        self._keys = re.compile(rf"{re.escape(name)}(:[^{{]*)?\{{" if name else "")

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "title": self._settings.query,
            "features": list(self._settings.features),
        }

    def batches(self, position: Any, stop: Event) -> Iterator[Batch]:
        done, step = self._resume(position), self._step  # the last step that was read, in milliseconds
        backfilling, failures = done is None, 0
        with closing(self._api):
            while not stop.is_set():
                try:
                    now, asked = self._api.settled() * 1000, time.monotonic()
                    latest = int(now // step) * step
                    if done is None:
                        self._pages.measure(latest)
                        done = latest - int(self._settings.backfill * 1000 // step + 1) * step
                    while done < latest and not stop.is_set():
                        batch = self._next_page(done, latest, backfilling)
                        done, failures, self._answered = batch.position["time"], 0, True
                        self.reading = not self._failed_steps
                        yield batch
                except Unavailable as error:
                    if not (self._patient or self._answered) or (self._once and failures >= 3):
                        raise
                    self.reading, failures = False, failures + 1
                    self.fault("Failed requests, to be tried again", error)
                    stop.wait(min(0.25 * 2 ** min(failures, 10), LONGEST_PAUSE))
                    continue
                if backfilling and not stop.is_set():
                    self._end_backfill()
                if self._once:
                    return
                self.reading, backfilling, failures = not self._failed_steps, False, 0
                stop.wait(min((latest + step - now) / 1000 - (time.monotonic() - asked), LONGEST_PAUSE))

    def _end_backfill(self) -> None:
        if self._pages.seen:
            if not self._once:
                log.info("%s: The history is read. Now polling every %g s.", self.name, self._step / 1000)
            return
        nothing = self._failure or f"The query {self.scrub(self._settings.query)!r} has returned no series."
        if self._once or (self._failure and not self._patient):
            raise SourceError(nothing)
        log.warning("%s: %s Waiting for some.", self.name, nothing)

    def begin(self, batch: Batch) -> None:
        if batch.history:
            self._present = {}
            return
        present = self._present
        if batch.keys is not None and batch.time is not None:
            present = present | dict(zip(batch.keys, batch.time, strict=True))
        ended = batch.position["time"] - max(ENDED_STEPS * self._step, ENDED_SECONDS * 1000)
        self._present = {key: last for key, last in present.items() if last > np.datetime64(ended, "ms")}

    def in_the_past(self, key: str) -> bool:
        return key not in self._present and bool(self._keys.match(key))

    def check(self, position: Any) -> None:
        if position is None:
            return
        fix = "give the source a new name" if self._prefix else "use a new --state"
        if not isinstance(position, dict) or "prometheus" not in position:
            raise SourceError(f"The saved state was not learnt from Prometheus; {fix}.")
        if position["step"] != self._step:
            raise SourceError(
                f"The saved state was learnt with another step, {position['step'] / 1000:g}s. "
                f"Put that back, or {fix}."
            )

    def _resume(self, position: Any) -> int | None:
        """Edited queries read the history again, for the series that are new."""
        self.check(position)
        if position is None:
            return None
        self._learnt_until = position.get("learnt_until", 0)
        if position["prometheus"] == self._identity:
            return int(position["time"])
        log.warning(
            "%s: The queries have changed. Series that keep their key keep their state; new ones get the backfill.",
            self.name,
        )
        self._learnt_until = max(self._learnt_until, position["time"])
        return None

    def _next_page(self, done: int, latest: int, backfilling: bool) -> Batch:
        """Pages grow while they are small, and shrink when the server or the answer says so."""
        steps_left = (latest - done) // self._step
        while True:
            points = min(self._points, steps_left)
            try:
                columns = self._pages.read(done + self._step, done + points * self._step)
            except TooMuch as error:
                if points > 1:
                    self._points = self._most_points = points // 2
                    continue
                if not isinstance(error, BadSamples):
                    raise
                columns, points = no_events(), self._skip(done + self._step, steps_left, error)
            else:
                self._failed_steps = 0
                self._most_points = min(self._most_points + self._most_points // 8 + 1, MAX_POINTS)
                fitting = PAGE_SAMPLES // self._pages.width
                self._points = max(min(4 * self._points, fitting, self._most_points), 1)
            last = done + points * self._step
            position = {"prometheus": self._identity, "step": self._step, "time": last}
            if last < self._learnt_until:
                position["learnt_until"] = self._learnt_until
            kind = Reread if done < self._learnt_until else Batch
            return kind(**columns, history=backfilling or last < latest, position=position)

    def _skip(self, step: int, steps_left: int, error: BadSamples) -> int:
        """Count a step that fails however often it is asked for. Returns how many steps to pass over."""
        steps = min(1 + self._failed_steps // PROBED_SHARE, max(steps_left - 1, 1))
        self._failed_steps, self._failure = self._failed_steps + steps, str(error)
        when = np.datetime64(step // 1000, "s")
        self.skip("the query fails at them", f"{when}Z: {error}", steps)
        return steps
