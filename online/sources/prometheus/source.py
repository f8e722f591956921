"""Events from Prometheus: each series of a query is a stream, with one event per step."""

import re
import time
from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from online.sources.base import Batch, SourceError
from online.sources.live import LiveSource, log
from online.sources.prometheus.api import Api, TooMuch, Unavailable
from online.sources.prometheus.series import Series, join, key_of, series_of, stream_labels
from online.sources.prometheus.settings import PrometheusSettings

MAX_POINTS = 10_000  # per series in a page; Prometheus allows 11,000
PAGE_SAMPLES = 250_000
FIRST_POINTS = 16
LONGEST_PAUSE = 30.0
ENDED_STEPS, ENDED_SECONDS = 5, 900  # a series that is absent for longer than both has ended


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
        self._step = round(settings.step * 1000)
        queries = [settings.query, settings.prediction or "", *sum(sorted(settings.features.items()), ())]
        self._identity = sha256("\0".join("".join(query.split()) for query in queries).encode()).hexdigest()
        self._points, self._most_points = FIRST_POINTS, MAX_POINTS
        self._seen = False  # whether any series has come
        self._present: dict[str, np.datetime64] = {}  # the last event of each series that has not ended
        self._keys = re.compile(rf"{re.escape(name)}(:[^{{]*)?\{{" if name else "")
        self._width = 1  # series in the last page, of all queries

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "title": self._settings.query,
            "features": list(self._settings.features),
        }

    def batches(self, position: Any, stop: Event) -> Iterator[Batch]:
        done, step = self._resume(position), self._step  # the last step that was read, in milliseconds
        backfilling, failures = position is None, 0
        with closing(self._api):
            while not stop.is_set():
                try:
                    now, asked = (self._api.now() - self._settings.delay) * 1000, time.monotonic()
                    latest = int(now // step) * step
                    if done is None:
                        done = latest - int(self._settings.backfill * 1000 // step + 1) * step
                    while done < latest and not stop.is_set():
                        batch = self._next_page(done, latest, backfilling)
                        done, failures, self._patient, self.up = batch.position["time"], 0, True, True
                        yield batch
                except Unavailable as error:
                    if not self._patient or (self._once and failures >= 3):
                        raise
                    self.up, failures = False, failures + 1
                    self.fault("Failed requests, to be tried again", error)
                    stop.wait(min(0.25 * 2 ** min(failures, 10), LONGEST_PAUSE))
                    continue
                if backfilling and not self._seen and not stop.is_set():
                    nothing = f"The query {self.scrub(self._settings.query)!r} has returned no series."
                    if self._once:
                        raise SourceError(nothing)
                    log.warning("%s: %s Waiting for some.", self.name, nothing)
                if self._once:
                    return
                if backfilling and self._seen and not stop.is_set():
                    log.info("%s: The history is read. Now polling every %g s.", self.name, self._step / 1000)
                self.up = True
                backfilling, failures = False, 0
                stop.wait(min((latest + step - now) / 1000 - (time.monotonic() - asked), LONGEST_PAUSE))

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

    def _position(self, done: int) -> dict[str, Any]:
        return {"prometheus": self._identity, "step": self._step, "time": done}

    def _resume(self, position: Any) -> int | None:
        if position is None:
            return None
        if not isinstance(position, dict) or position != self._position(position.get("time", 0)):
            fix = "give the source a new name" if self._prefix else "use a new --state"
            raise SourceError(f"The saved state was learnt from other queries or with another step; {fix}.")
        return int(position["time"])

    def _next_page(self, done: int, latest: int, backfilling: bool) -> Batch:
        """Pages grow while they are small, and shrink when the server or the answer says so."""
        while True:
            points = min(self._points, (latest - done) // self._step)
            last = done + points * self._step
            try:
                batch = self._page(done + self._step, last, backfilling or last < latest)
            except TooMuch:
                if points == 1:
                    raise
                self._points = self._most_points = points // 2
                continue
            self._most_points = min(self._most_points + self._most_points // 8 + 1, MAX_POINTS)
            self._points = max(min(4 * self._points, PAGE_SAMPLES // self._width, self._most_points), 1)
            return batch

    def _page(self, first: int, last: int, history: bool) -> Batch:
        settings, position = self._settings, self._position(last)
        self._width = 1
        targets = self._series(settings.query, first, last)
        if not targets:
            return Batch(np.empty(0), keys=pl.Series([], dtype=pl.String), history=history, position=position)
        features = {
            name: self._joined(targets, f"the feature {name!r}", query, first, last)
            for name, query in settings.features.items()
        }
        prediction = None
        if settings.prediction:
            prediction = self._joined(targets, "the prediction", settings.prediction, first, last)
        if not self._seen and targets[0].metric.endswith(("_total", "_count", "_sum", "_bucket")):
            self.fault("Series that look like counters, which need rate()", targets[0].metric, len(targets))
        self._seen = True
        keys = [self._key(series) for series in targets]
        times = np.concatenate([series.times for series in targets])
        order = np.argsort(times, kind="stable")
        owners = np.repeat(np.arange(len(targets)), [len(series.times) for series in targets])
        return Batch(
            target=np.concatenate([series.values for series in targets])[order],
            features=pl.DataFrame(features)[order] if features else None,
            keys=pl.Series(keys).gather(owners[order]),
            prediction=None if prediction is None else prediction[order],
            time=(times[order] * 1000).astype("datetime64[us]"),
            labels=dict(zip(keys, map(stream_labels, targets), strict=True)),
            history=history,
            position=position,
        )

    def _key(self, series: Series) -> str:
        return key_of(series, self._prefix, " ".join(self._settings.query.split()))

    def _series(self, query: str, first: int, last: int) -> list[Series]:
        answer = self._api.range(query, first, last, self._step)
        for warning in answer.get("warnings") or ():
            self.fault("Warnings from Prometheus", warning)
        result = answer["data"]["result"] or []
        if histograms := sum(len(entry.get("histograms", ())) for entry in result):
            self.drop("they are histograms, which need histogram_quantile()", query, histograms)
        self._width += len(result)
        return series_of(result)

    def _joined(self, targets: list[Series], role: str, query: str, first: int, last: int) -> np.ndarray:
        def complain(target: Series, several: bool) -> None:
            if several and not self._seen:
                raise SourceError(
                    f"Several series of {role} match {self.scrub(self._key(target))}. "
                    "Aggregate them, as with sum by (...), so that one is left for each stream."
                )
            self.fault(
                f"Pages in which {role} had {'several' if several else 'no'} series for a stream",
                self._key(target),
            )

        return join(targets, self._series(query, first, last), complain)
