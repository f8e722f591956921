"""What a fleet holds, and how it is read, configured and retired."""

import time as clock
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np

from online.features.packing import Workspace
from online.features.schema import plain_text
from online.tracking import saving
from online.tracking.alerts.model import Alert
from online.tracking.fleet.pending import Pending
from online.tracking.fleet.recorder import Recorder
from online.tracking.fleet.roster import Roster, longest_wait, text_of
from online.tracking.fleet.rules import Rules, checked_controls
from online.tracking.fleet.tags import NO_TAGS, TagBook, checked_labels
from online.tracking.fleet.totals import counters_of
from online.tracking.fleet.windows import Windows
from online.tracking.report.report import Report, report_of
from online.tracking.settings import FleetSettings, Settings, validated
from online.tracking.tracker import Tracker

ABSENT_SECONDS = 86_400.0  # that labels wait for their stream's first event, if there is no `expire_after`


class FleetState:
    """The part of `Fleet` that takes in no events."""

    def __init__(self, **settings: Any) -> None:
        self.settings = validated(FleetSettings, settings)
        self.clock: Callable[[], float] = clock.time
        self.recorder: Recorder | None = None
        # What removed streams had counted, expired_streams, early_labels,
        # and labels by outcome: scored_labels, duplicate_labels, unknown_labels, expired_labels.
        self.counts: Counter[str] = Counter()
        self.roster = Roster(self.settings.max_streams, self.settings.max_bytes)
        self.pending = Pending(self.roster, self.settings.max_pending, self.settings.label_timeout)
        self._workspace = Workspace()
        roster = weakref.proxy(self.roster)  # or a dropped fleet would be a cycle, and keep its memory
        self._workspace.require_room = partial(Roster.require_room, roster)
        self._workspace.may_resize = partial(Roster.may_resize, roster)
        self.lock = self._workspace.lock
        self._tags, self._rules = TagBook(self.roster), Rules(self.settings)
        self._blanks: dict[tuple[Any, ...], Tracker] = {}
        self._ignored = Windows()
        self._rate = [0.0, 0.0, 0.0]  # when counting began, the events since, and the last full period's rate
        self._swept = 0.0
        self._budgeted = -1  # the number of streams that the page budget was last shared among

    def __len__(self) -> int:
        return len(self.roster.keys)

    def __contains__(self, key: Any) -> bool:
        return plain_text(key) in self.roster.slots

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> list[str]:
        with self.lock:
            return list(self.roster.keys)

    def matching(self, pattern: str) -> list[str]:
        """The keys that match a pattern such as checkout-*."""
        if not isinstance(pattern, str):
            raise TypeError(f"a key pattern must be text, such as checkout-*, not {pattern!r:.60}")
        return [key for key in self.keys() if fnmatchcase(key, pattern)]

    @property
    def nbytes(self) -> int:
        """What counts against `max_bytes`: streams, labels and waiting predictions."""
        return self.roster.bytes + self.roster.waiting_bytes

    def tracker(self, key: Any) -> Tracker:
        """The stream itself, to read while holding `lock`."""
        return self.roster.trackers[self._slot(key)]

    def report(self, key: Any) -> Report:
        with self.lock:
            slot, roster = self._slot(key), self.roster
            tracker = roster.trackers[slot]
            state = tracker.state.copy(self._workspace)
            wait = longest_wait(roster.times[:, slot])
            stale = tracker.is_stale(roster.first_seen[slot], roster.last_active(slot), self.clock(), wait)
        return report_of(state, tracker.settings, stale)

    def alerts(self, key: Any) -> list[Alert]:
        """The stream's last 1,000 alerts, oldest first."""
        with self.lock:
            return self.tracker(key).alerts

    def labels(self, key: Any) -> dict[str, str]:
        return dict(self._tags[plain_text(key)].labels)

    def set_labels(self, key: Any, labels: Mapping[str, str]) -> None:
        """Give a stream labels, such as a team, that reach its metrics. They replace any that it had."""
        key, checked = text_of("a key", key), checked_labels(labels)
        with self.lock:
            self._tag(key, labels=checked)

    def set_controls(self, keys: Iterable[Any], controls: dict[str, Any]) -> None:
        """Give these keys their source's `timezone`, `direction` or `min_change`, in place of the fleet's."""
        checked = checked_controls(controls) if controls else {}
        with self.lock:
            for key in keys:
                if self._tags[plain_text(key)].controls != checked:
                    self._tag(key := text_of("a key", key), controls=checked)
                    if key in self.roster.slots:
                        self._configure(self.roster.slots[key], self._settings_of(key))

    def reconfigure(self, **settings: Any) -> None:
        """Change limits, or settings that do not shape what is learnt. Others raise `StateError`."""
        with self.lock:
            before, after = (
                self.settings,
                saving.changed(self.settings, settings, "the fleet", bool(len(self))),
            )
            rules, roster = Rules(after), self.roster
            wanted = [rules.settings_of(key, self._tags[key].controls) for key in roster.keys]
            _require_learnt_same(roster.keys, roster.trackers, wanted, "the fleet")
            roster.check_lowered(before, after)
            self.settings, self._rules, self._blanks, self._budgeted = after, rules, {}, -1
            roster.max_streams, roster.max_bytes = after.max_streams, after.max_bytes
            self.pending.limit, self.pending.timeout = after.max_pending, after.label_timeout
            for slot, each in enumerate(wanted):
                self._configure(slot, each)

    def remove(self, key: Any) -> None:
        """Forget a stream, its labels and its waiting predictions."""
        with self.lock:
            self._remove([self.roster.keys[self._slot(key)]])

    def expire(self) -> list[str]:
        """Retire the streams idle for `expire_after`, and return their keys. New events also lead to this."""
        with self.lock:
            now, idle = self.clock(), self.settings.expire_after
            self._expire_waiting(now)
            slots = np.flatnonzero(now - self.roster.last_active(slice(len(self))) > (idle or np.inf))
            keys = [self.roster.keys[slot] for slot in slots]
            self._remove(keys)
            self.counts["expired_streams"] += len(keys)
            self._swept = now
            return keys

    def _expire_waiting(self, now: float) -> None:
        self.pending.expire(now)
        self._tags.expire(now - (self.settings.expire_after or ABSENT_SECONDS))

    def _tag(self, key: str, **tags: Any) -> None:
        self._expire_waiting(now := self.clock())
        self._tags.give(key, self._tags[key]._replace(**tags), now)

    def _settings_of(self, key: str) -> Settings:
        return self._rules.settings_of(key, self._tags[key].controls)

    def _configure(self, slot: int, settings: Settings) -> None:
        tracker = self.roster.trackers[slot]
        if tracker.settings != settings:
            tracker.configure(settings)
            self.roster.moved.add(slot)
        tracker.settings = settings

    def _adopt(self, keys: list[str], trackers: list[Tracker], wanted: list[Settings], name: str) -> range:
        """Take in streams that were learnt elsewhere, whatever the limits."""
        _require_learnt_same(keys, trackers, wanted, name)
        slots = self.roster.add(keys, trackers, self.clock(), checked=False)
        for slot, tracker, settings in zip(slots, trackers, wanted, strict=True):
            tracker.state.workspace = self._workspace
            self._workspace.fit(tracker.state.sizes["width"])
            self._configure(slot, settings)
        return slots

    def _slot(self, key: Any) -> int:
        if key not in self:
            raise KeyError(f"the fleet has no stream {key!r:.60}")
        return self.roster.slots[plain_text(key)]

    def _remove(self, keys: list[str]) -> None:
        for key in keys:
            self.counts.update(counters_of(self.tracker(key)))
            self.roster.remove(key)
            self._tags.put(key, NO_TAGS)
            self.pending.drop(key)
            if self.recorder:
                self.recorder.forget(key)


def _require_learnt_same(keys: list[str], trackers: list[Tracker], wanted: list[Settings], name: str) -> None:
    checked = set()
    for key, tracker, settings in zip(keys, trackers, wanted, strict=True):
        if (case := (id(tracker.settings), id(settings))) not in checked:
            checked.add(case)
            saving.changed(tracker.settings, settings.model_dump(), f"{key!r} in {name}")
