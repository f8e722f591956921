"""`Fleet`: events, batches and late labels for one monitored stream per key."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from online.features.inputs import Labels, labels_of, version_code
from online.features.schema import as_number, plain_text
from online.kernels import batch
from online.kernels.compiler.records import Matrix, Vector
from online.kernels.predict.lags import WEEK
from online.tracking.alerts.model import Alert
from online.tracking.fleet.batch import FleetBatch
from online.tracking.fleet.pending import Outcome, Ticket
from online.tracking.fleet.roster import text_of
from online.tracking.fleet.state import FleetState
from online.tracking.intervals import checked_level, interval_of
from online.tracking.monitor import checked_callback, notify
from online.tracking.streams import FirstEvent, open_stream
from online.tracking.tracker import Scores, Tracker

MAX_THREADS = 8
# Seconds between the events of a stream without times, until the clock shows a faster rate.
ASSUMED_GAP = 60.0
RATE_SECONDS = 600.0


class Fleet(FleetState):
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

    _batch_type = FleetBatch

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
        self._blanks: dict[tuple[str | None, FirstEvent], Tracker] = {}
        self._budgeted = -1  # the number of streams that the page budget was last shared among

    def __reduce__(self) -> tuple[Any, ...]:
        load = partial(type(self).load, on_alert=self.on_alert, threads=self.threads)
        return load, (self.to_bytes(self.note),)

    def observe(
        self, key: Any, x: Any, y: Any, prediction: Any = None, time: Any = None, model_version: Any = None
    ) -> float:
        """`Monitor.observe` on the key's stream."""
        with self.lock:
            now = self._tick(1)
            slot, (served, attend) = self._admit(
                key,
                x,
                prediction,
                time,
                now,
                lambda tracker: tracker.observe(x, y, prediction, time, model_version),
            )
            self.roster.last_seen[slot] = now
            changes = self._attend(slot) if attend else None
        if changes:
            notify(self.on_alert, changes)
        return served

    def observe_many(
        self, keys: Any, X: Any, y: Any, prediction: Any = None, time: Any = None, model_version: Any = None
    ) -> Vector:
        """The same as `observe` on each row, but a refused batch applies no row. Returns the predictions."""
        return self._run(keys, X, labels_of(y, prediction, time, model_version), 1)[batch.PREDICTION]

    def score_many(
        self, keys: Any, X: Any, y: Any, prediction: Any = None, time: Any = None, model_version: Any = None
    ) -> Scores:
        """`observe_many`, returning also each row's loss, interval and firing alerts."""
        return Scores(*self._run(keys, X, labels_of(y, prediction, time, model_version), batch.SCORES))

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
        with self.lock:
            self._serve(key, x, id, prediction, time, model_version)
            return self._workspace.event.served.prediction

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
        level = checked_level(level)
        with self.lock:
            stream = self._serve(key, x, id, prediction, time, model_version).stream
            served = self._workspace.event.served
            return served.prediction, interval_of(stream, served, level)

    def label(self, key: Any, id: Any, y: Any) -> Outcome:
        """Score what was served for this id, then learn. Any outcome but "scored" is only counted."""
        name, y, changes = (text_of("a key", key), text_of("an id", id)), as_number("y", y), None
        with self.lock:
            now = self._tick(1)
            self.pending.expire(now)
            outcome = self.pending.closed.get(name, "unknown")
            if ticket := self.pending.tickets.get(name):
                ticket.lay_out(self._workspace.event)
                self._workspace.event.y = y
                slot = self.roster.slots[name[0]]
                self.roster.last_seen[slot] = now
                changes = self._attend(slot) if self.roster.trackers[slot].observe_late()[1] else None
                self.pending.close(name, "duplicate")
                outcome = "scored"
            self.counts[f"{outcome}_labels"] += 1
        if changes:
            notify(self.on_alert, changes)
        return outcome

    def _blank(self, key: str, first_event: FirstEvent) -> Tracker:
        """A stream that has seen nothing, to copy or to ask."""
        case = self._pattern(key) if self.settings.overrides else None, first_event
        if case not in self._blanks:
            settings = self.settings.for_streams(case[0])
            self._blanks[case] = Tracker(
                settings, open_stream(settings, first_event, None, self._workspace), first_event.watching
            )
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
        tracker = Tracker(blank.settings, blank.state.copy(self._workspace), blank.watching)
        try:
            loaded = load(tracker)
        finally:
            roster.bytes = held  # `add` counts the stream whole
        return roster.add([plain_text(key)], [tracker], now)[0], loaded

    def _attend(self, slot: int) -> list[tuple[str, Alert]]:
        self.roster.moved.add(slot)
        return [(self.roster.keys[slot], alert) for alert in self.roster.trackers[slot].attend()]

    def _serve(self, key: Any, x: Any, id: Any, prediction: Any, time: Any, version: Any) -> Tracker:
        """Leave what is served in the workspace."""
        key = text_of("a key", key)
        name = None if id is None else (key, text_of("an id", id))
        if name is None or self.pending.closed.get(name) == "duplicate":
            slot = self.roster.slots.get(key)
            tracker = (
                self._blank_for_event(key, x, prediction, time)
                if slot is None
                else self.roster.trackers[slot]
            )
            tracker.serve(x, prediction, time)
            return tracker
        now, code = self._tick(0), version_code(version)
        self.pending.expire(now)
        if name in self.pending.tickets:
            self.pending.tickets[name].lay_out(self._workspace.event)
            return self.roster.trackers[self.roster.slots[key]]
        slot, _ = self._admit(key, x, prediction, time, now, lambda t: t.serve(x, prediction, time, True))
        tracker, event = self.roster.trackers[slot], self._workspace.event
        event.served.number = self.pending.issued = self.pending.issued + 1
        self.pending.add(name, Ticket.take(event, tracker.state.sizes["width"], now, code))
        return tracker

    def _run(self, keys: Any, X: Any, labels: Labels, outputs: int) -> Matrix:
        work = self._batch_type(self.roster, self._workspace, keys, X, labels)
        if not len(labels.y):
            return np.empty((outputs, 0))
        with self.lock:
            now = self._tick(len(labels.y))
            work.admit(self._blank, now)
            self._share_page_budget()
            scores, changes = self._apply(work, outputs, now)
        notify(self.on_alert, changes)
        return scores

    def _apply(self, work: Any, outputs: int, now: float) -> tuple[Matrix, list[tuple[str, Alert]]]:
        scores = np.empty((outputs, len(work.codes)))
        return scores, work.run(scores, self.threads)

    def _tick(self, events: int) -> float:
        """Read the clock, and do what is due by it."""
        now, rate, idle = self.clock(), self._rate, self.settings.expire_after
        if now - rate[0] > RATE_SECONDS:
            rate[:], self._budgeted = (now, 0.0, rate[1] / (now - rate[0])), -1
        rate[1] += events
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
