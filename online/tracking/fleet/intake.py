"""How a fleet takes in events and batches."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from online.features.inputs import Labels, labels_of
from online.features.schema import plain_text
from online.kernels import batch
from online.kernels.compiler.records import Matrix, Vector
from online.kernels.predict.lags import WEEK
from online.tracking.alerts.model import Alert
from online.tracking.calendar import period
from online.tracking.fleet.batch import AlertChange, FleetBatch
from online.tracking.fleet.roster import bytes_at, text_of
from online.tracking.fleet.saved import SavedFleet
from online.tracking.monitor import checked_callback, notify
from online.tracking.streams import FirstEvent, open_stream
from online.tracking.tracker import Scores, Tracker
from online.tracking.watch.shadows import checked_shadows, score_shadow

MAX_THREADS = 8
# Seconds between the events of a stream without times, until the clock shows a faster rate.
ASSUMED_GAP = 60.0
RATE_SECONDS = 600.0


class FleetIntake(SavedFleet):
    def __init__(
        self,
        *,
        on_alert: Callable[[str, Alert], None] | None = None,
        threads: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise ValueError(f"threads must be a whole number of at least 1, not {threads!r}")
        self.on_alert = checked_callback(on_alert)
        self.threads = threads or min(os.cpu_count() or 1, MAX_THREADS)

    def __reduce__(self) -> tuple[Any, ...]:
        load = partial(type(self).load, on_alert=self.on_alert, threads=self.threads)
        return load, (self.to_bytes(self.note),)

    def observe(
        self,
        key: Any,
        x: Any,
        y: Any,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
        shadows: Any = None,
    ) -> float:
        """`Monitor.observe` on the key's stream."""
        if shadows is not None:
            shadows = checked_shadows(shadows, prediction is not None)
        with self.lock:
            now = self._tick()
            roster = self.roster
            if type(key) is str and (slot := roster.slots.get(key)) is not None:  # the usual case, kept short
                roster.moved.add(slot)
                served, attend = roster.trackers[slot].observe(x, y, prediction, time, model_version, now)
            else:
                observe = methodcaller("observe", x, y, prediction, time, model_version, now)
                slot, (served, attend) = self._admit(key, x, prediction, time, now, observe)
            roster.arrive(slot, now, roster.last_seen)
            self._rate[1] += 1
            changes = self._took(slot, attend, now) if attend or self.recorder else None
            if shadows:
                self._score_shadows(slot, shadows.items())
        if changes:
            notify(self.on_alert, changes)
        return served

    def observe_many(
        self,
        keys: Any,
        X: Any,
        y: Any,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
        shadows: Any = None,
    ) -> Vector:
        """The same as `observe` on each row, but a refused batch applies no row. Returns the predictions."""
        labels = labels_of(y, prediction, time, model_version)
        return self._run(keys, X, labels, 1, shadows)[0][batch.PREDICTION]

    def score_many(
        self,
        keys: Any,
        X: Any,
        y: Any,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
        shadows: Any = None,
    ) -> Scores:
        """`observe_many`, returning also each row's loss, interval and firing alerts."""
        return self.score_with_alerts(keys, X, y, prediction, time, model_version, shadows)[0]

    def score_with_alerts(
        self,
        keys: Any,
        X: Any,
        y: Any,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
        shadows: Any = None,
    ) -> tuple[Scores, list[AlertChange]]:
        """`score_many`, returning also what `on_alert` hears, each with its row and in the rows' order."""
        scores, changes = self._run(
            keys, X, labels_of(y, prediction, time, model_version), batch.SCORES, shadows
        )
        return Scores.of(scores), sorted(changes, key=lambda change: change.row)

    def ignore(self, pattern: str, start: Any, end: Any) -> None:
        """`Monitor.ignore` on every stream whose key matches the pattern, also on those that come later."""
        window, changes = (pattern, *period(start, end)), []
        with self.lock:
            keys, now, roster = self.matching(pattern), self.clock(), self.roster
            if window in self._ignored:
                return
            if keys != [text_of("a key pattern", pattern)]:  # or it names one stream, which now holds it
                self._ignored.make_room(now)
                self._ignored.add(window)
                self._blanks.clear()
            for key in keys:
                slot, tracker = roster.slots[key], self.tracker(key)
                before = bytes_at(tracker.state.sizes)
                changes += [(key, alert) for alert in tracker.ignore(*window[1:], now)]
                roster.bytes += bytes_at(tracker.state.sizes) - before
                roster.moved.add(slot)
        notify(self.on_alert, changes)

    def tick(self) -> None:
        """Do all that is due by the clock. Events lead to this too."""
        with self.lock:
            self._expire_waiting(self._tick())

    def _blank(self, key: str, first_event: FirstEvent) -> Tracker:
        """A stream that has seen nothing, to copy or to ask."""
        settings, periods = self._settings_of(key), self._ignored.periods_of(key)
        if (case := (id(settings), first_event, periods)) not in self._blanks:
            state = open_stream(settings, first_event, None, self._workspace)
            blank = Tracker(settings, state, first_event.watching)
            for each in periods:
                blank.ignore(*each)
            self._blanks[case] = blank
        return self._blanks[case]

    def _blank_for_event(self, key: Any, x: Any, prediction: Any, time: Any) -> Tracker:
        return self._blank(text_of("a key", key), FirstEvent.of(prediction is not None, x, time))

    def _admit(
        self, key: Any, x: Any, prediction: Any, time: Any, now: float, load: Callable[[Tracker], Any]
    ) -> tuple[int, Any]:
        """Hand an event to its stream. A new stream joins only if its first event is valid."""
        roster = self.roster
        slot = roster.slots.get(key if type(key) is str else text_of("a key", key))
        if slot is not None:
            roster.moved.add(slot)
            return slot, load(roster.trackers[slot])
        roster.check_room(1, 0)
        blank, held = self._blank_for_event(key, x, prediction, time), roster.bytes
        tracker = blank.copy(self._workspace)
        try:
            loaded = load(tracker)
        finally:
            roster.bytes = held  # `add` counts the stream whole
        return roster.add([plain_text(key)], [tracker], now)[0], loaded

    def _attend(self, slot: int, now: float) -> list[tuple[str, Alert]]:
        self.roster.moved.add(slot)
        return [(self.roster.keys[slot], alert) for alert in self.roster.attend(slot, now)]

    def _took(self, slot: int, attend: int, now: float) -> list[tuple[str, Alert]]:
        changes = self._attend(slot, now) if attend else []
        if self.recorder:
            self.recorder.took_event(self.roster.keys[slot], self.roster.trackers[slot], bool(changes), now)
        return changes

    def _score_shadows(self, slot: int, shadows: Iterable[tuple[str, float]]) -> None:
        """On the event that is still in the workspace."""
        event = self._workspace.event
        for name, shadow in shadows:
            score_shadow(self.roster.trackers[slot].stream, name, event.y, event.served.prediction, shadow)

    def _run(
        self, keys: Any, X: Any, labels: Labels, outputs: int, shadows: Any
    ) -> tuple[Matrix, list[AlertChange]]:
        rows = len(labels.y)
        shadows = {} if shadows is None else checked_shadows(shadows, len(labels.given) == rows, rows)
        work, recorder = FleetBatch(self.roster, self._workspace, keys, X, labels), self.recorder
        if not rows:
            return np.empty((outputs, 0)), []
        with self.lock:
            now = labels.clock[0] = self._tick()
            work.admit(self._blank, now)
            self._rate[1] += rows
            self._share_page_budget()
            scores = np.empty((batch.SCORES if recorder else outputs, rows))
            if recorder:
                work.pause_after(recorder.plan(work, now), recorder.paused)
            changes = work.run(scores, self.threads)
            work.score_shadows(shadows)
            heard = [(key, alert) for key, alert, _ in changes]
            if recorder:
                recorder.took_batch(work, scores, heard, now)
        notify(self.on_alert, heard)
        return scores, changes

    def _tick(self) -> float:
        now, rate, idle = self.clock(), self._rate, self.settings.expire_after
        if now - rate[0] > RATE_SECONDS:
            rate[:], self._budgeted = (now, 0.0, rate[1] / (now - rate[0])), -1
        if idle and now - self._swept > idle / 16:
            self.expire()
        if self._budgeted != len(self.roster.keys):
            self._share_page_budget()
        return now

    def _share_page_budget(self) -> None:
        event, pages = self._workspace.event, self.settings.pages_per_week
        event.streams_per_page = len(self) / pages
        event.untimed_page_every = max(len(self) / ASSUMED_GAP, self._rate[2]) * WEEK / pages
        self._budgeted = len(self)
