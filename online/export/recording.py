"""A `Fleet` that keeps the history from which its charts are drawn."""

from typing import Any

import numpy as np

from online.export.history import LIVE, History, Limits, Past
from online.features.schema import plain_text
from online.features.series import Indices
from online.kernels import batch, trace
from online.kernels.compiler.records import Matrix
from online.tracking.alerts.log import Alert
from online.tracking.fleet.batch import FleetBatch
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.pending import Outcome
from online.tracking.report.report import report_of
from online.tracking.tracker import Tracker


def _rows_of(tracker: Tracker) -> int:
    stream = tracker.stream
    return stream.events + stream.skipped


def _mark(past: Past, tracker: Tracker) -> None:
    past.mark(report_of(tracker.state, tracker.settings, False))


class _PausingBatch(FleetBatch):
    """Stops after chosen rows, to mark their streams. A refused batch still applies no row."""

    def plan(self, history: History, places: Indices) -> None:
        self._pauses: dict[int, Past] = {}
        codes = np.flatnonzero(places >= 0)
        before = history.field("first", places[codes]) + history.field("rows", places[codes])
        after = before + (self.ends - self.starts)[codes]
        due = after >= history.field("due", places[codes])
        for code, start, stop in np.column_stack([codes, before, after])[due].tolist():
            key = self.keys[code]
            for count in history.plan(key, start, stop):
                self._pauses[self.order.item(self.starts.item(code) + count - start - 1)] = history.pasts[key]
        self._pausing = np.zeros(len(self.codes), bool)
        self._pausing[list(self._pauses)] = True

    def _take_in(
        self, streams: Indices, order: Indices, inputs: Any, start: int, stop: int
    ) -> list[tuple[str, Alert]]:
        changes = []
        for last in (
            (start + np.flatnonzero(self._pausing[order[start:stop]])).tolist() if self._pauses else ()
        ):
            changes += super()._take_in(streams, order, inputs, start, last + 1)
            _mark(self._pauses[order.item(last)], self.roster.trackers[streams[order[last]]])
            start = last + 1
        return changes + super()._take_in(streams, order, inputs, start, stop)


class RecordingFleet(Fleet):
    """Its results and its saved state are those of a plain `Fleet`. The history is not saved."""

    _batch_type = _PausingBatch

    def __init__(self, *, history: Limits = LIVE, **options: Any) -> None:
        super().__init__(**options)
        self.history = History(history)

    def look_at(self, key: str) -> Past:
        """A stream's past. From now on it has one, and a detailed one."""
        with self.lock:
            return self.history.focus(key, _rows_of(self.roster.trackers[self._slot(key)]), self.clock())

    def observe(
        self, key: Any, x: Any, y: Any, prediction: Any = None, time: Any = None, model_version: Any = None
    ) -> float:
        with self.lock:
            served = super().observe(key, x, y, prediction, time, model_version)
            self._record(plain_text(key))
        return served

    def label(self, key: Any, id: Any, y: Any) -> Outcome:
        with self.lock:
            if (outcome := super().label(key, id, y)) == "scored":
                self._record(plain_text(key))
        return outcome

    def _attend(self, slot: int) -> list[tuple[str, Alert]]:
        changes = super()._attend(slot)
        if changes:
            self.history.focus(changes[0][0], _rows_of(self.roster.trackers[slot]) - 1, self.clock())
        return changes

    def _record(self, key: str) -> None:
        """Add the event that is still in the workspace."""
        history = self.history
        past = history.pasts.get(key)
        if past is None and not history.free:
            return
        tracker, now = self.roster.trackers[self.roster.slots[key]], self.clock()
        past = past or history.begin(key, _rows_of(tracker) - 1, now)
        if trace.trace_event.call(past.words, tracker.state.words, self._workspace.words, now):
            rows = _rows_of(tracker)
            if history.plan(key, rows - 1, rows):
                _mark(past, tracker)

    def _remove(self, keys: list[str]) -> None:
        super()._remove(keys)
        for key in keys:
            self.history.forget(key)

    def _apply(self, work: Any, outputs: int, now: float) -> tuple[Matrix, list[tuple[str, Alert]]]:
        history, trackers = self.history, self.roster.trackers
        places = self._places(work.keys)
        for code in np.flatnonzero(places < 0)[: len(history.free)].tolist():
            places[code] = history.begin(work.keys[code], _rows_of(trackers[work.slots[code]]), now).place
        work.plan(history, places)
        scores, changes = super()._apply(work, batch.SCORES, now)
        if changes:
            sizes = dict(zip(work.keys, (work.ends - work.starts).tolist(), strict=True))
            # Spikes come first, so that they are the first to give way.
            for key in dict.fromkeys(key for key, _ in sorted(changes, key=lambda c: c[1].kind != "spike")):
                history.focus(key, _rows_of(trackers[self.roster.slots[key]]) - sizes[key], now)
            places = self._places(work.keys)
        runs = np.column_stack([places, work.starts, work.ends])[places >= 0]
        trace.trace_rows.call(history.pool, runs, work.order, work.labels.y, work.labels.times, scores, now)
        return scores, changes

    def _places(self, keys: list[str]) -> Indices:
        return np.array([past.place if past else -1 for past in map(self.history.pasts.get, keys)], np.int64)
