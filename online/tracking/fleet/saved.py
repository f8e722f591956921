"""How a fleet is saved, restored and merged."""

import io
from pathlib import Path
from typing import IO, Any, Self

import msgspec

from online.features.packing import Workspace
from online.state.files import write_atomically
from online.tracking import saving
from online.tracking.fleet.contents import Contents, read_contents
from online.tracking.fleet.state import FleetState
from online.tracking.fleet.tags import Tags
from online.tracking.settings import FleetSettings, validated
from online.tracking.tracker import Tracker

Bytes = bytes | bytearray | memoryview  # database drivers return each of them


class SavedFleet(FleetState):
    note: Any = None  # what `save` was given, after `load`

    def save(self, path: saving.Location, note: Any = None) -> None:
        """Write the whole state atomically. `note` is any JSON value to keep with it."""
        write_atomically(path, lambda file: self._write(file, note))

    def to_bytes(self, note: Any = None) -> bytes:
        """What `save` would write."""
        file = io.BytesIO()
        self._write(file, note)
        return file.getvalue()

    @classmethod
    def load(cls, source: saving.Location | Bytes, **options: Any) -> Self:
        """Resume from a path or from bytes. Settings that shape what is learnt must be the saved ones."""
        name = "the state" if isinstance(source, Bytes) else str(source)
        with io.BytesIO(source) if isinstance(source, Bytes) else Path(source).open("rb") as file:
            header, trackers = saving.read(file, name, "Fleet", Workspace())
        with saving.refusing_damage(name):
            saved = validated(FleetSettings, header["settings"])
            contents = read_contents(header, saving.saved_fields(header)["served"])
        saving.changed(saved, {k: v for k, v in options.items() if k in FleetSettings.model_fields}, name)
        fleet = cls(**saved.model_dump() | options)
        with saving.refusing_damage(name):
            fleet.resume(contents, trackers, header["attachments"], name)
            fleet.note = header["note"]
        fleet.roster.check_lowered(saved, fleet.settings)
        return fleet

    def merge(self, other: "SavedFleet") -> None:
        """Move the streams of a fleet with other keys, and the same stream settings, into this one."""
        with self.lock, other.lock:
            if shared := self.roster.slots.keys() & other.roster.slots.keys():
                raise ValueError(f"both fleets have the stream {min(shared)!r}")
            self.roster.check_room(len(other), other.roster.bytes)
            contents = other.contents()
            contents.rate, contents.swept = (self._rate[0], self._rate[1], self._rate[2]), self._swept
            self.resume(contents, list(other.roster.trackers), other.histories(), "the fleet")
            other._remove(other.keys())

    def extract(self, key: Any) -> Self:
        """A fleet that holds a copy of this one stream, to predict from elsewhere."""
        twin = type(self)(**self.settings.model_dump())
        with self.lock:
            slot, roster = self._slot(key), self.roster
            key, tracker = roster.keys[slot], roster.trackers[slot]
            copy = tracker.copy(twin._workspace)
            twin._tags.put(key, Tags({}, self._tags[key].controls))
            twin._adopt([key], [copy], [twin._settings_of(key)], "the fleet")
            twin.roster.times[:, 0] = roster.times[:, slot]
        return twin

    def contents(self) -> Contents:
        """With the trackers and their histories, the whole state."""
        with self.lock:
            pending, tags = self.pending, self._tags.by_key
            first_seen, last_seen, last_served, longest_wait = self.roster.times[:, : len(self)].tolist()
            return Contents(
                keys=list(self.roster.keys),
                first_seen=first_seen,
                last_seen=last_seen,
                last_served=last_served,
                longest_wait=longest_wait,
                labelled=[key for key, each in tags.items() if each.labels],
                labels=[each.labels for each in tags.values() if each.labels],
                controls=[(key, each.controls) for key, each in tags.items() if each.controls],
                absent=list(self._tags.absent.items()),
                waiting=list(pending.tickets),
                tickets=list(pending.tickets.values()),
                closed=list(pending.closed),
                outcomes=list(pending.closed.values()),
                early=list(pending.early.items()),
                issued=pending.issued,
                expired=pending.expired,
                counts=dict(self.counts),
                rate=(self._rate[0], self._rate[1], self._rate[2]),
                swept=self._swept,
                ignored=self._ignored.listed(),
            )

    def histories(self) -> dict[str, bytes]:
        """What the recorder has of each stream."""
        dumps = (
            zip(self.roster.keys, map(self.recorder.dump, self.roster.keys), strict=True)
            if self.recorder
            else ()
        )
        return {key: data for key, data in dumps if data}

    def resume(
        self, contents: Contents, trackers: list[Tracker], histories: dict[str, bytes], name: str
    ) -> None:
        """Take in what another fleet held. `name` is its name in an error."""
        keys, labels = contents.keys, dict(zip(contents.labelled, contents.labels, strict=True))
        controls, widths = dict(contents.controls), [tracker.state.sizes["width"] for tracker in trackers]
        width_of = dict(zip(keys, widths, strict=True))
        tickets = list(zip(contents.waiting, contents.tickets, strict=True))
        if len(width_of) < len(keys) or any(t.width > width_of.get(key, -1) for (key, _), t in tickets):
            raise ValueError("its keys do not match its streams and its waiting predictions")
        wanted = [self._rules.settings_of(key, controls.get(key) or self._tags[key].controls) for key in keys]
        slots = self._adopt(keys, trackers, wanted, name)
        times = contents.first_seen, contents.last_seen, contents.last_served, contents.longest_wait
        self.roster.times[:, slots.start : slots.stop] = times

        tags, absent = self._tags, dict(contents.absent)
        for key in labels | controls:
            tags.put(key, Tags(labels.get(key, tags[key].labels), controls.get(key, tags[key].controls)))
            if key not in self.roster.slots:
                absent.setdefault(key, self.clock())
        tags.absent.update(absent)

        pending = self.pending
        for closed, outcome in zip(contents.closed, contents.outcomes, strict=True):
            if closed not in pending.closed:
                pending.remember(closed, outcome)
        for waiting, ticket in tickets:
            pending.put(waiting, ticket)
        for early in contents.early:
            pending.hold(*early)
        pending.issued, pending.expired = (
            max(pending.issued, contents.issued),
            pending.expired + contents.expired,
        )
        self.counts.update(contents.counts)
        self._rate, self._swept = list(contents.rate), contents.swept
        for window in contents.ignored:
            self._ignored.add(window)
        if self.recorder:
            for key, data in histories.items():
                self.recorder.restore(key, data)

    def _write(self, file: IO[bytes], note: Any) -> None:
        with self.lock:
            header = {"settings": self.settings.model_dump(mode="json"), "note": note}
            header |= msgspec.to_builtins(self.contents())
            saving.write(file, "Fleet", self.roster.trackers, header, self.histories())
