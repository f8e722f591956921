"""`Fleet`: events, batches and late labels for one monitored stream per key."""

import os
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np

from online.features.inputs import Labels, labels_of, offset_of, version_code
from online.features.packing import Workspace
from online.features.schema import as_number, plain_text
from online.kernels import batch
from online.kernels.compiler.records import Matrix, Vector
from online.kernels.predict.lags import WEEK
from online.tracking.alerts.model import Alert
from online.tracking.calendar import period
from online.tracking.fleet.batch import AlertChange, FleetBatch
from online.tracking.fleet.pending import EarlyLabel, Name, Outcome, Ticket, or_nan, or_none
from online.tracking.fleet.roster import bytes_at, text_of
from online.tracking.fleet.saved import SavedFleet
from online.tracking.forecast import Forecast
from online.tracking.intervals import checked_level, interval_of
from online.tracking.monitor import checked_callback, notify
from online.tracking.streams import FirstEvent, open_stream
from online.tracking.tracker import Scores, Tracker

MAX_THREADS = 8
# Seconds between the events of a stream without times, until the clock shows a faster rate.
ASSUMED_GAP = 60.0
RATE_SECONDS = 600.0


class Fleet(SavedFleet):
    """Many streams, each made on first use and each with the result that a `Monitor` would give it alone.

    Parameters
    ----------
    on_alert
        Called with a key and an `Alert` when it fires and when it changes, after the events are learnt.
    threads
        For a large batch. By default one per core, up to 8.
    settings
        See `FleetSettings`.

    >>> fleet = Fleet(model="mean")
    >>> fleet.observe_many(["a", "b", "a", "b"], None, [1.0, 10.0, 3.0, 30.0]).tolist()
    [0.0, 0.0, 1.0, 10.0]
    """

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
        self, key: Any, x: Any, y: Any, prediction: Any = None, time: Any = None, model_version: Any = None
    ) -> float:
        """`Monitor.observe` on the key's stream."""
        with self.lock:
            now = self._tick()
            slot, (served, attend) = self._admit(
                key,
                x,
                prediction,
                time,
                now,
                lambda tracker: tracker.observe(x, y, prediction, time, model_version, now),
            )
            self.roster.arrive(slot, now, self.roster.last_seen)
            self._rate[1] += 1
            changes = self._took(slot, attend, now) if attend or self.recorder else None
        if changes:
            notify(self.on_alert, changes)
        return served

    def observe_many(
        self, keys: Any, X: Any, y: Any, prediction: Any = None, time: Any = None, model_version: Any = None
    ) -> Vector:
        """The same as `observe` on each row, but a refused batch applies no row. Returns the predictions."""
        return self._run(keys, X, labels_of(y, prediction, time, model_version), 1)[0][batch.PREDICTION]

    def score_many(
        self, keys: Any, X: Any, y: Any, prediction: Any = None, time: Any = None, model_version: Any = None
    ) -> Scores:
        """`observe_many`, returning also each row's loss, interval and firing alerts."""
        return self.score_with_alerts(keys, X, y, prediction, time, model_version)[0]

    def score_with_alerts(
        self, keys: Any, X: Any, y: Any, prediction: Any = None, time: Any = None, model_version: Any = None
    ) -> tuple[Scores, list[AlertChange]]:
        """`score_many`, returning also what `on_alert` hears, each with its row and in the rows' order."""
        scores, changes = self._run(keys, X, labels_of(y, prediction, time, model_version), batch.SCORES)
        return Scores.of(scores), sorted(changes, key=lambda change: change.row)

    def predict(
        self,
        key: Any,
        x: Any = None,
        id: Any = None,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
    ) -> float:
        """Predict, or take your own model's `prediction`. With an `id`, the event waits for `label`.

        Without an id nothing changes. An id that is already waiting gets its first prediction again.
        """
        return self._serve(key, x, id, prediction, time, model_version, None)[0]

    def predict_interval(
        self, key: Any, x: Any = None, level: float = 0.9, time: Any = None, prediction: Any = None
    ) -> tuple[float, float]:
        """`Monitor.predict_interval` on the key's stream."""
        return self.serve(key, x, None, prediction, time, None, level)[1]

    def serve(
        self,
        key: Any,
        x: Any = None,
        id: Any = None,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
        level: float = 0.9,
    ) -> tuple[float, tuple[float, float]]:
        """`predict`, returning also the interval around what was served."""
        return self._serve(key, x, id, prediction, time, model_version, checked_level(level))

    def label(self, key: Any, id: Any, y: Any) -> Outcome:
        """Score what was served for this id, then learn. An "unknown" label waits a while for its prediction."""
        name, y, changes = (text_of("a key", key), text_of("an id", id)), as_number("y", y), []
        with self.lock:
            now = self._tick()
            self.pending.expire(now)
            outcome = self.pending.closed.get(name, "unknown")
            if name in self.pending.tickets:
                outcome, changes = "scored", self._score_label(name, y, now)
            elif outcome == "unknown":
                self.pending.hold(name, EarlyLabel(now, or_none(y)))
            self.counts[f"{outcome}_labels"] += 1
        if changes:
            notify(self.on_alert, changes)
        return outcome

    def forecast(self, key: Any, times: Any, level: float = 0.9) -> Forecast:
        """`Monitor.forecast` on the key's stream."""
        with self.lock:
            twin = self.tracker(key).copy(Workspace())
        return twin.forecast(times, level)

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

    def _score_label(self, name: Name, y: float, now: float) -> list[tuple[str, Alert]]:
        self.pending.tickets[name].lay_out(self._workspace.event)
        self._workspace.event.y = y
        slot = self.roster.slots[name[0]]
        self.roster.arrive(slot, now, self.roster.last_seen)
        self._rate[1] += 1
        changes = self._took(slot, self.roster.trackers[slot].observe_late(now)[1], now)
        self.pending.close(name, "duplicate")
        return changes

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

    def _asked(self, key: Any, x: Any, prediction: Any, time: Any) -> Tracker:
        """The key's stream, or one that has seen nothing."""
        slot = self.roster.slots.get(text_of("a key", key))
        return self._blank_for_event(key, x, prediction, time) if slot is None else self.roster.trackers[slot]

    def _serve(
        self, key: Any, x: Any, id: Any, prediction: Any, time: Any, version: Any, level: float | None
    ) -> tuple[float, Any]:
        """The prediction, and its interval if there is a level."""
        key, changes = text_of("a key", key), []
        name = None if id is None else (key, text_of("an id", id))
        with self.lock:
            pending = self.pending
            if name is None or pending.closed.get(name) == "duplicate":
                tracker, name = self._asked(key, x, prediction, time), None
                tracker.serve(x, prediction, time)
                if far := tracker.far_forecast(x, time, level or 0.9):
                    return far[0], far[1:]
            else:
                now = self._tick()
                tracker = self._issue(name, x, prediction, time, version, now)
            served = self._workspace.event.served
            answer = served.prediction, level and interval_of(tracker.stream, served, level)
            if name and name in pending.early:
                changes += self._score_label(name, or_nan(pending.claim(name).y), now)
                self.counts.update(("scored_labels", "early_labels"))
        if changes:
            notify(self.on_alert, changes)
        return answer

    def _issue(self, name: Name, x: Any, prediction: Any, time: Any, version: Any, now: float) -> Tracker:
        """Have the event wait for its label, and leave what is served in the workspace."""
        pending, code = self.pending, version_code(version)
        pending.expire(now)
        if ticket := pending.tickets.get(name):
            ticket.lay_out(self._workspace.event)
            return self.tracker(name[0])
        slot, _ = self._admit(name[0], x, prediction, time, now, lambda t: t.serve(x, prediction, time, True))
        tracker, event = self.roster.trackers[slot], self._workspace.event
        if far := tracker.far_forecast(x, time):
            lower, upper = interval_of(tracker.stream, event.served, 0.9)
            event.served.prediction = far[0]
            event.served.scale *= (far[2] - far[1]) / (upper - lower) if 0 < upper - lower < inf else 1
        event.served.number = pending.issued = pending.issued + 1
        if pending.witness:
            pending.witness(name, event.served)
        pending.add(name, Ticket.take(event, tracker.state.sizes["width"], now, code, offset_of(time)))
        self.roster.arrive(slot, now, self.roster.last_served)
        return tracker

    def _run(self, keys: Any, X: Any, labels: Labels, outputs: int) -> tuple[Matrix, list[AlertChange]]:
        work, recorder = FleetBatch(self.roster, self._workspace, keys, X, labels), self.recorder
        if not len(labels.y):
            return np.empty((outputs, 0)), []
        with self.lock:
            now = labels.clock[0] = self._tick()
            work.admit(self._blank, now)
            self._rate[1] += len(labels.y)
            self._share_page_budget()
            scores = np.empty((batch.SCORES if recorder else outputs, len(labels.y)))
            if recorder:
                work.pause_after(recorder.plan(work, now), recorder.paused)
            changes = work.run(scores, self.threads)
            heard = [(key, alert) for key, alert, _ in changes]
            if recorder:
                recorder.took_batch(work, scores, heard, now)
        notify(self.on_alert, heard)
        return scores, changes

    def tick(self) -> None:
        """Do all that is due by the clock. Events lead to this too."""
        with self.lock:
            self._expire_waiting(self._tick())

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
