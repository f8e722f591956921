"""All of a fleet's streams at one moment: ranked worst first, with totals."""

import time
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import islice, zip_longest
from math import isnan
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, Field

from online.kernels import survey
from online.kernels.compiler.records import Vector
from online.kernels.detect.episodes import SPIKE
from online.tracking.alerts.model import KINDS, kinds_in
from online.tracking.status import ALERTING, NO_DATA, OK, STATUSES, Status, is_stale, status_code, usual_gap
from online.tracking.tracker import Tracker

if TYPE_CHECKING:
    from online.tracking.fleet.fleet import Fleet
    from online.tracking.monitor import Monitor

LOCATED_AT_ONCE = 1000


class StreamSummary(BaseModel):
    key: str
    status: Status
    events: int
    skipped: int
    firing: list[str] = Field(description="The kinds of alert that are firing.")
    paging: list[str] = Field(description="Those of them with enough evidence to page.")
    correctable_share: float | None
    last_seen: float = Field(description="When the last event came, in Unix seconds.")
    labels: dict[str, str]


class Page(BaseModel):
    total: int = Field(description="Streams that match, on all pages.")
    streams: list[StreamSummary]


def counters_of(tracker: Tracker) -> dict[str, int]:
    """What a fleet keeps of a stream that it removes, so that its totals never fall."""
    stream = tracker.stream
    return _counters(stream.events, stream.skipped, stream.alarm.fired)


def _counters(events: Any, skipped: Any, fired: Vector) -> dict[str, int]:
    alerts = {f"{kind}_alerts": int(count) for kind, count in zip_longest(KINDS, fired, fillvalue=0)}
    return {"events": int(events), "skipped": int(skipped), **alerts}


class Overview:
    """Holds copies only, so it can be read while the fleet goes on."""

    def __init__(
        self,
        keys: list[str],
        figures: Any,
        last_seen: Vector,
        stale: Any,
        labels: Callable[[str], dict[str, str]],
        counts: Counter[str],
    ) -> None:
        self.keys, self.last_seen, self._labels = keys, last_seen, labels
        self.share, self.fired = figures[survey.SHARE], figures[survey.FIRED :]
        self.events, self.skipped, self.firing, paging = figures[
            [survey.EVENTS, survey.SKIPPED, survey.FIRING, survey.PAGING]
        ].astype(np.int64)
        self.status = status_code(
            stale, figures[survey.SKIPPED_RUN], self.firing, self.events, figures[survey.WARMUP]
        )
        # Only events resolve an alert, so a stream that fell silent while it paged would page for ever.
        self.paging = np.where(self.status == NO_DATA, 0, paging & ~SPIKE)
        self.totals = counts.copy()
        self.totals.update(_counters(self.events.sum(), self.skipped.sum(), self.fired.sum(axis=1)))

    def mute(self, muted: Callable[[str], bool]) -> None:
        """Keep these streams from paging. Call it before anything else."""
        for slot in np.flatnonzero(self.paging).tolist():
            if muted(self.keys[slot]):
                self.paging[slot] = 0

    @cached_property
    def ranking(self) -> Any:
        """Slots, worst first: paging, firing, only a spike, no data, ok, warming up. Then by correctable share."""
        alerting = self.status == ALERTING
        conditions = [self.paging > 0, alerting & (self.firing != SPIKE), alerting]
        tier = np.select([*conditions, self.status == NO_DATA, self.status == OK], range(5), 5)
        return np.argsort(2 * tier - np.nan_to_num(self.share).clip(0, 1), kind="stable")

    def statuses(self) -> dict[Status, int]:
        return dict(zip(STATUSES, np.bincount(self.status, minlength=len(STATUSES)).tolist(), strict=True))

    def summary(self, slot: int) -> StreamSummary:
        key, share = self.keys[slot], self.share.item(slot)
        return StreamSummary.model_construct(
            key=key,
            status=STATUSES[self.status[slot]],
            events=self.events.item(slot),
            skipped=self.skipped.item(slot),
            firing=kinds_in(self.firing.item(slot)),
            paging=kinds_in(self.paging.item(slot)),
            correctable_share=None if isnan(share) else share,
            last_seen=self.last_seen.item(slot),
            labels=self._labels(key),
        )

    def page(self, offset: int = 0, limit: int = 50, search: str = "", status: Status | None = None) -> Page:
        """Streams with this status whose key contains `search`, in any letter case, worst first."""
        if offset < 0 or limit < 0:
            raise ValueError(f"offset and limit must not be negative, not {offset} and {limit}")
        slots = self.ranking
        if status is not None:
            if status not in STATUSES:
                raise ValueError(f"status must be one of {', '.join(STATUSES)}, not {status!r:.60}")
            slots = slots[self.status[slots] == STATUSES.index(status)]
        if search := search.casefold():
            found = np.array([search in key.casefold() for key in self.keys], bool)
            slots = slots[found[slots]]
        return Page(total=len(slots), streams=[self.summary(slot) for slot in slots[offset : offset + limit]])


def overview(fleet: "Fleet") -> Overview:
    """Holds the fleet's lock for one compiled pass, and does the rest outside it."""
    run, roster = survey.survey.call, fleet.roster  # may compile, so not under the lock
    for _ in range(len(roster.moved) // LOCATED_AT_ONCE):
        with fleet.lock:
            slots = list(islice(roster.moved, LOCATED_AT_ONCE))
            roster.locate(slots)
            roster.moved.difference_update(slots)
        time.sleep(0)  # or this thread would take the lock straight back
    with fleet.lock:
        roster.refresh()
        count, keys, trackers = len(fleet), roster.keys.copy(), roster.trackers.copy()
        figures = np.empty((survey.FIGURES, count))
        run(roster.memory[:count], figures)
        first_seen, last_seen = roster.first_seen[:count].copy(), roster.last_seen[:count].copy()
        counts, now = fleet.counts.copy(), fleet.clock()
    gap = usual_gap(figures[survey.TIME_SPAN], last_seen - first_seen, figures[survey.EVENTS])
    stale = is_stale(now - last_seen, [tracker.settings.stale_after for tracker in trackers], gap)
    return Overview(keys, figures, last_seen, stale, fleet.labels, counts)


def overview_of_monitor(monitor: "Monitor", key: str, labels: dict[str, str]) -> Overview:
    """A monitor as a fleet of one stream. Before its first event, it was last seen when it was made."""
    run, figures, stale = survey.survey.call, np.zeros((survey.FIGURES, 1)), False
    figures[survey.SHARE] = np.nan
    with monitor._workspace.lock:
        last_seen = monitor.last_seen or monitor._first_seen
        if tracker := monitor._tracker:
            words = tracker.state.words
            run(np.array([[words.ctypes.data, len(words)]]), figures)
            stale = tracker.is_stale(monitor._first_seen, last_seen, time.time())
    return Overview([key], figures, np.array([last_seen]), np.array([stale]), lambda _: labels, Counter())
