"""What a fleet holds, and how it is read, retired, saved and restored."""

import io
import time as clock
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from online.features.packing import Workspace
from online.features.schema import plain_text
from online.state import archive
from online.tracking import saving
from online.tracking.alerts.model import Alert
from online.tracking.fleet.overview import counters_of
from online.tracking.fleet.pending import Pending
from online.tracking.fleet.roster import Roster, text_of
from online.tracking.report.report import Report, report_of
from online.tracking.settings import FleetSettings, Settings, validated
from online.tracking.tracker import Tracker

MAX_LABELS = 32
Bytes = bytes | bytearray | memoryview  # database drivers return each of them


class FleetState:
    """The half of `Fleet` that takes in no events."""

    def __init__(self, **settings: Any) -> None:
        self.settings = validated(FleetSettings, settings)
        self.clock: Callable[[], float] = clock.time
        self.note: Any = None  # what `save` was given, after `load`
        # What removed streams had counted, expired_streams,
        # and labels by outcome: scored_labels, duplicate_labels, unknown_labels, expired_labels.
        self.counts: Counter[str] = Counter()
        self.roster = Roster(self.settings.max_streams, self.settings.max_bytes)
        self.pending = Pending(self.settings.max_pending, self.settings.label_timeout)
        self._workspace = Workspace()
        self._workspace.reserve = self.roster.reserve
        self.lock = self._workspace.lock
        self._labels: dict[str, dict[str, str]] = {}
        self._rate = [0.0, 0.0, 0.0]  # when counting began, the events since, and the last full period's rate
        self._swept = 0.0

    def __len__(self) -> int:
        return len(self.roster.keys)

    def __contains__(self, key: Any) -> bool:
        return plain_text(key) in self.roster.slots

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> list[str]:
        with self.lock:
            return list(self.roster.keys)

    def report(self, key: Any) -> Report:
        with self.lock:
            slot = self._slot(key)
            tracker = self.roster.trackers[slot]
            state = tracker.state.copy(self._workspace)
            stale = tracker.is_stale(self.roster.first_seen[slot], self.roster.last_seen[slot], self.clock())
        return report_of(state, tracker.settings, stale)

    def alerts(self, key: Any) -> list[Alert]:
        """The stream's last 1,000 alerts, oldest first."""
        with self.lock:
            return self.roster.trackers[self._slot(key)].alerts

    def labels(self, key: Any) -> dict[str, str]:
        return dict(self._labels.get(plain_text(key), {}))

    def set_labels(self, key: Any, labels: Mapping[str, str]) -> None:
        """Give a stream labels, such as a team, that reach its metrics. They replace any that it had."""
        if not isinstance(labels, Mapping):
            raise TypeError(f"labels must be a dict, not {labels!r:.60}")
        if len(labels) > MAX_LABELS:
            raise ValueError(f"a stream may have {MAX_LABELS} labels, not {len(labels)}")
        checked = {
            text_of("a label's name", name): text_of(f"label {name!r}", labels[name]) for name in labels
        }
        with self.lock:
            key = text_of("a key", key)
            if not checked:
                self._labels.pop(key, None)
                return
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
            slots = np.flatnonzero(now - self.roster.last_seen[: len(self)] > idle)
            serving = self.pending.keys_since(now - idle) if len(slots) else ()
            keys = [key for slot in slots if (key := self.roster.keys[slot]) not in serving]
            self._remove(keys)
            self.counts["expired_streams"] += len(keys)
            self._swept = now
            return keys

    def save(self, path: saving.Location, note: Any = None) -> None:
        """Write the whole state atomically. `note` is any JSON value to keep with it."""
        archive.write_atomically(path, lambda file: self._write(file, note))

    def to_bytes(self, note: Any = None) -> bytes:
        """What `save` would write."""
        file = io.BytesIO()
        self._write(file, note)
        return file.getvalue()

    @classmethod
    def load(cls, source: saving.Location | Bytes, **options: Any) -> Self:
        """Resume from a path or from bytes. Stream settings, if given, must be the saved ones; limits may change."""
        name = "the state" if isinstance(source, Bytes) else str(source)
        with io.BytesIO(source) if isinstance(source, Bytes) else Path(source).open("rb") as file:
            header, trackers = saving.read(file, name, "Fleet", Workspace())
        with saving.refusing_damage(name):
            saved = validated(FleetSettings, header["settings"])
        saving.require_same(
            saved.for_streams(), {k: v for k, v in options.items() if k in Settings.model_fields}, name
        )
        fleet = cls(**saved.model_dump() | options)
        with saving.refusing_damage(name):
            first_seen, last_seen = header["first_seen"], header["last_seen"]
            fleet.pending.absorb(header["pending"])
            fleet.pending.adapt(saving.saved_fields(header)["served"])
            fleet.counts.update(header["counts"])
            fleet._labels, fleet._rate, fleet.note = header["labels"], header["rate"], header["note"]
        fleet._take(header["keys"], trackers, first_seen, last_seen, name)
        fleet.roster.check_lowered(saved.max_streams, saved.max_bytes)
        return fleet

    def merge(self, other: "FleetState") -> None:
        """Move the streams of a fleet with other keys, and the same stream settings, into this one."""
        with self.lock, other.lock:
            if shared := self.roster.slots.keys() & other.roster.slots.keys():
                raise ValueError(f"both fleets have the stream {min(shared)!r}")
            theirs, count = other.roster, len(other)
            self.roster.check_room(count, theirs.bytes)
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
            copy = Tracker(tracker.settings, tracker.state.copy(twin._workspace), tracker.watching)
            twin._take(
                [plain_text(key)], [copy], roster.first_seen[slot], roster.last_seen[slot], "the fleet"
            )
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
        slots = self.roster.add(keys, trackers, last_seen, checked=False)
        self.roster.first_seen[slots.start : slots.stop] = first_seen
        for tracker in trackers:
            tracker.state.workspace = self._workspace
            self._workspace.fit(tracker.state.sizes["width"])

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
        return self.roster.slots[plain_text(key)]

    def _remove(self, keys: list[str]) -> None:
        for key in keys:
            self.counts.update(counters_of(self.roster.trackers[self.roster.slots[key]]))
            self.roster.remove(key)
            self._labels.pop(key, None)
        if keys:
            self.pending.drop(set(keys))

    def _pattern(self, key: str) -> str | None:
        return next((pattern for pattern in self.settings.overrides if fnmatchcase(key, pattern)), None)
