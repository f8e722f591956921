"""`Fleet`: one monitored stream per key."""

import io
import os
import time as clock
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sized
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from online import snapshot
from online.kernels import batch
from online.kernels.history import WEEK
from online.kernels.records import Matrix, Vector
from online.predictors.packing import Desk
from online.predictors.schema import as_number
from online.tracking import saving
from online.tracking.alerts import Alert
from online.tracking.fleet_batch import FleetBatch
from online.tracking.inputs import Labels, labels_of, version_code
from online.tracking.intervals import interval_of
from online.tracking.monitor import notify
from online.tracking.overview import counters_of
from online.tracking.pending import Outcome, Pending, Ticket
from online.tracking.report import Report, report_of
from online.tracking.roster import Roster, text_of
from online.tracking.settings import FleetSettings, Settings, validated
from online.tracking.streams import Opening, open_stream
from online.tracking.tracker import Scores, Tracker

MAX_LABELS = 32
MAX_THREADS = 8
ASSUMED_GAP = (
    60.0  # seconds between the events of a stream without times, until the clock shows a faster rate
)
RATE_SECONDS = 600.0


class Fleet:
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
        self.settings = validated(FleetSettings, settings)
        self.on_alert = on_alert
        self.threads = threads or min(os.cpu_count() or 1, MAX_THREADS)
        self.clock: Callable[[], float] = clock.time
        self.note: Any = None  # what `save` was given, after `load`
        # What removed streams had counted, expired_streams,
        # and labels by outcome: scored_labels, duplicate_labels, unknown_labels, expired_labels.
        self.counts: Counter[str] = Counter()
        self.roster = Roster(self.settings.max_streams, self.settings.max_bytes)
        self.pending = Pending(self.settings.max_pending, self.settings.label_timeout)
        self._desk = Desk()
        self._desk.reserve = self.roster.reserve
        self.lock = self._desk.lock
        self._labels: dict[str, dict[str, str]] = {}
        self._blanks: dict[tuple[str | None, Opening], Tracker] = {}
        self._rate = [0.0, 0.0, 0.0]  # when counting began, the events since, and the last full period's rate
        self._swept = 0.0
        self._budgeted = -1  # the number of streams that the page budget was last shared among

    def __len__(self) -> int:
        return len(self.roster.keys)

    def __contains__(self, key: Any) -> bool:
        return str(key) in self.roster.slots

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> list[str]:
        with self.lock:
            return list(self.roster.keys)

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
            return self._desk.event.served.prediction

    def predict_interval(
        self, key: Any, x: Any = None, level: float = 0.9, time: Any = None, prediction: Any = None
    ) -> tuple[float, float]:
        """`Monitor.predict_interval` on the key's stream."""
        with self.lock:
            return interval_of(
                self._serve(key, x, None, prediction, time, None).stream, self._desk.event.served, level
            )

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
        with self.lock:
            stream = self._serve(key, x, id, prediction, time, model_version).stream
            served = self._desk.event.served
            return served.prediction, interval_of(stream, served, level)

    def label(self, key: Any, id: Any, y: Any) -> Outcome:
        """Score what was served for this id, then learn. Any outcome but "scored" is only counted."""
        name, y, changes = (text_of("a key", key), text_of("an id", id)), as_number("y", y), None
        with self.lock:
            now = self._tick(1)
            self.pending.expire(now)
            outcome = self.pending.closed.get(name, "unknown")
            if ticket := self.pending.tickets.get(name):
                ticket.lay_out(self._desk.event)
                self._desk.event.y = y
                slot = self.roster.slots[name[0]]
                self.roster.last_seen[slot] = now
                changes = self._attend(slot) if self.roster.trackers[slot].observe_late()[1] else None
                self.pending.close(name, "duplicate")
                outcome = "scored"
            self.counts[f"{outcome}_labels"] += 1
        if changes:
            notify(self.on_alert, changes)
        return outcome

    def report(self, key: Any) -> Report:
        with self.lock:
            slot = self._slot(key)
            tracker = self.roster.trackers[slot]
            core = tracker.core.copy(self._desk)
            stale = tracker.is_stale(self.roster.first_seen[slot], self.roster.last_seen[slot], self.clock())
        return report_of(core, tracker.settings, stale)

    def alerts(self, key: Any) -> list[Alert]:
        """The stream's last 1,000 alerts, oldest first."""
        with self.lock:
            return self.roster.trackers[self._slot(key)].alerts

    def labels(self, key: Any) -> dict[str, str]:
        return dict(self._labels.get(str(key), {}))

    def set_labels(self, key: Any, labels: Mapping[str, str]) -> None:
        """Give a stream labels, such as a team, that reach its metrics. They replace any that it had."""
        if len(labels) > MAX_LABELS:
            raise ValueError(f"a stream may have {MAX_LABELS} labels, not {len(labels)}")
        checked = {
            text_of("a label's name", name): text_of(f"label {name!r}", labels[name]) for name in labels
        }
        with self.lock:
            key = text_of("a key", key)
            if key not in self._labels:  # labels may come before the stream's first event
                self.roster.check_room(len(self._labels) + 1 - len(self) if key not in self else 0, 0)
            self._labels[key] = checked

    def remove(self, key: Any) -> None:
        """Forget a stream, its labels and its waiting predictions."""
        with self.lock:
            self._remove([self.roster.keys[self._slot(key)]])

    def expire(self) -> list[str]:
        """Retire the streams idle for `expire_after`, and return their keys. New events also lead to this."""
        with self.lock:
            now, idle = self.clock(), self.settings.expire_after or np.inf
            self.pending.expire(now)
            keys = [
                self.roster.keys[slot]
                for slot in np.flatnonzero(now - self.roster.last_seen[: len(self)] > idle)
            ]
            self._remove(keys)
            self.counts["expired_streams"] += len(keys)
            self._swept = now
            return keys

    def save(self, path: saving.Location, note: Any = None) -> None:
        """Write the whole state atomically. `note` is any JSON value to keep with it."""
        snapshot.write_atomically(path, lambda file: self._write(file, note))

    def to_bytes(self, note: Any = None) -> bytes:
        """What `save` would write."""
        file = io.BytesIO()
        self._write(file, note)
        return file.getvalue()

    @classmethod
    def load(cls, source: saving.Location | bytes, **options: Any) -> Self:
        """Resume from a path or from bytes. Stream settings, if given, must be the saved ones; limits may change."""
        name = "the state" if isinstance(source, bytes) else str(source)
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            header, trackers = saving.read(file, name, "Fleet", Desk())
        with saving.refusing_damage(name):
            saved = validated(FleetSettings, header["settings"])
        saving.require_same(
            saved.for_streams(), {k: v for k, v in options.items() if k in Settings.model_fields}, name
        )
        fleet = cls(**saved.model_dump() | options)
        with saving.refusing_damage(name):
            first_seen, last_seen = header["first_seen"], header["last_seen"]
            fleet.pending.absorb(header["pending"])
            fleet.counts.update(header["counts"])
            fleet._labels, fleet._rate, fleet.note = header["labels"], header["rate"], header["note"]
        fleet._take(header["keys"], trackers, first_seen, last_seen, name)
        return fleet

    def merge(self, other: "Fleet") -> None:
        """Move the streams of a fleet with other keys, and the same stream settings, into this one."""
        with self.lock, other.lock:
            if shared := self.roster.slots.keys() & other.roster.slots.keys():
                raise ValueError(f"both fleets have the stream {min(shared)!r}")
            theirs, count = other.roster, len(other)
            self._take(
                theirs.keys, theirs.trackers, theirs.first_seen[:count], theirs.last_seen[:count], "the fleet"
            )
            self.pending.absorb(other.pending.dump())
            self.counts += other.counts
            self._labels |= other._labels
            other._remove(other.keys())

    def extract(self, key: Any) -> Self:
        """A fleet that holds a copy of this one stream, to predict from elsewhere."""
        twin = type(self)(**self.settings.model_dump())
        with self.lock:
            slot, roster = self._slot(key), self.roster
            tracker = roster.trackers[slot]
            copy = Tracker(tracker.settings, tracker.core.copy(twin._desk), tracker.watching)
            twin._take([str(key)], [copy], roster.first_seen[slot], roster.last_seen[slot], "the fleet")
        return twin

    def bookkeeping(self) -> tuple[dict[str, Any], dict[str, dict[str, str]]]:
        """Copies of the totals and the labels: with `roster` and `pending`, the whole state."""
        with self.lock:
            totals = {"counts": dict(self.counts), "rate": list(self._rate), "swept": self._swept}
            return totals, dict(self._labels)

    def resume(self, totals: dict[str, Any], labels: dict[str, dict[str, str]], *streams: Any) -> None:
        """Fill an empty fleet with `bookkeeping`, and its streams' keys, trackers, first and last times seen."""
        keys, trackers, first_seen, last_seen = streams
        self._take(keys, trackers, first_seen, last_seen, "the state")
        self.counts.update(totals["counts"])
        self._rate, self._swept, self._labels = totals["rate"], totals["swept"], labels

    def _take(
        self, keys: list[str], trackers: list[Tracker], first_seen: Any, last_seen: Any, name: str
    ) -> None:
        checked = set()
        for key, tracker in zip(keys, trackers, strict=True):
            if (case := (self._pattern(key), id(tracker.settings))) not in checked:
                checked.add(case)
                saving.require_same(
                    tracker.settings, self.settings.for_streams(case[0]).model_dump(), f"{key!r} in {name}"
                )
        slots = self.roster.add(keys, trackers, last_seen)
        self.roster.first_seen[slots.start : slots.stop] = first_seen
        for tracker in trackers:
            tracker.core.desk = self._desk
            self._desk.fit(tracker.core.sizes["width"])

    def _write(self, file: IO[bytes], note: Any) -> None:
        with self.lock:
            header = {
                "settings": self.settings.model_dump(mode="json"),
                "keys": self.roster.keys,
                "first_seen": self.roster.first_seen[: len(self)].tolist(),
                "last_seen": self.roster.last_seen[: len(self)].tolist(),
                "labels": self._labels,
                "pending": self.pending.dump(),
                "counts": self.counts,
                "rate": self._rate,
                "note": note,
            }
            saving.write(file, "Fleet", self.roster.trackers, header)

    def _slot(self, key: Any) -> int:
        if key not in self:
            raise KeyError(f"the fleet has no stream {key!r:.60}")
        return self.roster.slots[str(key)]

    def _remove(self, keys: list[str]) -> None:
        for key in keys:
            self.counts.update(counters_of(self.roster.trackers[self.roster.slots[key]]))
            self.roster.remove(key)
            self._labels.pop(key, None)
        if keys:
            self.pending.drop(set(keys))

    def _pattern(self, key: str) -> str | None:
        return next((pattern for pattern in self.settings.overrides if fnmatchcase(key, pattern)), None)

    def _blank(self, key: str, opening: Opening) -> Tracker:
        """A stream that has seen nothing, to copy or to ask."""
        case = self._pattern(key) if self.settings.overrides else None, opening
        if case not in self._blanks:
            settings = self.settings.for_streams(case[0])
            self._blanks[case] = Tracker(
                settings, open_stream(settings, opening, None, self._desk), opening.watching
            )
        return self._blanks[case]

    def _blank_for_event(self, key: Any, x: Any, prediction: Any, time: Any) -> Tracker:
        opening = Opening(prediction is not None, isinstance(x, Sized) and len(x) > 0, time is not None)
        return self._blank(text_of("a key", key), opening)

    def _admit(
        self, key: Any, x: Any, prediction: Any, time: Any, now: float, load: Callable[[Tracker], Any]
    ) -> tuple[int, Any]:
        """Hand an event to its stream. A new stream joins only if its first event is valid."""
        roster = self.roster
        slot = roster.slots.get(key if type(key) is str else text_of("a key", key))
        if slot is not None:
            roster.moved.add(slot)
            loaded = load(roster.trackers[slot])
            roster.last_seen[slot] = now
            return slot, loaded
        roster.check_room(1, 0)
        blank, held = self._blank_for_event(key, x, prediction, time), roster.bytes
        tracker = Tracker(blank.settings, blank.core.copy(self._desk), blank.watching)
        try:
            loaded = load(tracker)
        finally:
            roster.bytes = held  # `add` counts the stream whole
        return roster.add([str(key)], [tracker], now)[0], loaded

    def _attend(self, slot: int) -> list[tuple[str, Alert]]:
        self.roster.moved.add(slot)
        return [(self.roster.keys[slot], alert) for alert in self.roster.trackers[slot].attend()]

    def _serve(self, key: Any, x: Any, id: Any, prediction: Any, time: Any, version: Any) -> Tracker:
        """Leave what is served on the desk."""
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
        now = self._tick(0)
        if name in self.pending.tickets:
            self.pending.tickets[name].lay_out(self._desk.event)
            return self.roster.trackers[self.roster.slots[key]]
        slot, _ = self._admit(key, x, prediction, time, now, lambda t: t.serve(x, prediction, time, True))
        tracker, event = self.roster.trackers[slot], self._desk.event
        event.served.number = self.pending.issued = self.pending.issued + 1
        self.pending.add(name, Ticket.take(event, tracker.core.sizes["width"], now, version_code(version)))
        return tracker

    def _run(self, keys: Any, X: Any, labels: Labels, outputs: int) -> Matrix:
        scores = np.empty((outputs, len(labels.y)))
        work = FleetBatch(self.roster, self._desk, keys, X, labels)
        if not len(labels.y):
            return scores
        with self.lock:
            work.admit(self._blank, self._tick(len(labels.y)))
            self._share_page_budget()
            changes = work.run(scores, self.threads)
        notify(self.on_alert, changes)
        return scores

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
        event, pages = self._desk.event, self.settings.pages_per_week
        event.streams_per_page = len(self) / pages
        event.untimed_page_every = max(len(self) / ASSUMED_GAP, self._rate[2]) * WEEK / pages
        self._budgeted = len(self)
