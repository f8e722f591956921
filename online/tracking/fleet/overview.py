"""All of a fleet's streams at one moment: ranked worst first, with totals."""

import time
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from math import isnan
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from online.kernels import survey
from online.kernels.compiler.records import Matrix
from online.kernels.detect.incident import SPIKE
from online.tracking.alerts.model import kinds_in
from online.tracking.fleet.roster import longest_wait
from online.tracking.fleet.state import FleetState
from online.tracking.fleet.totals import counters
from online.tracking.monitor import Monitor
from online.tracking.status import (
    ALERTING,
    NO_DATA,
    OK,
    STALE_SECONDS,
    STATUSES,
    Status,
    is_stale,
    status_code,
    usual_gap,
)

LOCATED_AT_ONCE = 1000
LAG_SECONDS = 120.0  # by which a live source may trail the clock
LATELY_SECONDS = 86_400.0  # whoever comes to look at last night's page should find its stream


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


class Overview:
    """Holds copies only, so it can be read while the fleet goes on."""

    def __init__(
        self,
        keys: list[str],
        figures: Any,
        times: Matrix,
        stale_after: list[float | None],
        now: float,
        labels: Callable[[str], dict[str, str]],
        counts: Counter[str],
    ) -> None:
        self.keys, self._labels = keys, labels
        first_seen, self.last_seen, last_served, _ = times
        self.first_time, self.last_time = figures[[survey.FIRST_TIME, survey.LAST_TIME]]  # NaN without times
        self.value, self.expected = figures[[survey.VALUE, survey.EXPECTED]]
        self.band_lower, self.band_upper = figures[[survey.BAND_LOWER, survey.BAND_UPPER]]
        self.watching = figures[survey.WATCHING] > 0
        self.incident_age = figures[survey.INCIDENT_AGE]  # since the last one ended; NaN if none has
        # For a stream that serves predictions with ids: seconds since its last label, if one has waited since.
        waited = np.where(last_served > self.last_seen, now - self.last_seen, 0.0)
        self.label_wait = np.where(last_served > 0, waited, np.nan)
        last_active = np.maximum(self.last_seen, last_served)
        gap = usual_gap(figures[survey.TIME_SPAN], last_active - first_seen, figures[survey.EVENTS])
        stale = is_stale(now - last_active, stale_after, gap, longest_wait(times))
        self.share, self.fired = figures[survey.SHARE], figures[survey.FIRED :]
        self.events, self.skipped, self.firing, paging = figures[
            [survey.EVENTS, survey.SKIPPED, survey.FIRING, survey.PAGING]
        ].astype(np.int64)
        self.status = status_code(
            stale, figures[survey.SKIPPED_RUN], self.firing, self.events, figures[survey.WARMUP]
        )
        # A stream whose events had ended before we first heard of it, as in a backfill, has not stalled.
        behind = first_seen - self.last_time > np.fmax(LAG_SECONDS, 2 * gap)
        dead = behind & (last_served == 0) & (self.last_seen - first_seen < STALE_SECONDS)
        unlabelled = (last_served > 0) & ~stale & (self.events + self.skipped == 0)
        self.stalled = (self.status == NO_DATA) & ~dead & ~unlabelled
        # Only events resolve an alert, so a stream that fell silent while it paged would page for ever.
        self.paging = np.where(self.status == NO_DATA, 0, paging & ~SPIKE)
        self.totals = counts.copy()
        self.totals.update(counters(self.events.sum(), self.skipped.sum(), self.fired.sum(axis=1)))

    def mute(self, muted: Callable[[str], bool]) -> None:
        """Keep these streams from paging. Call it before anything else."""
        for slot in np.flatnonzero(self.paging).tolist():
            if muted(self.keys[slot]):
                self.paging[slot] = 0

    @cached_property
    def ranking(self) -> Any:
        """Slots, worst first: paging, firing, only a spike, stalled, lately recovered, ok, warming up, dead.

        The lately recovered go by how lately, and the others by correctable share.
        """
        alerting, ok = self.status == ALERTING, self.status == OK
        recovered = ok & (self.incident_age < LATELY_SECONDS)
        conditions = [
            self.paging > 0,
            alerting & (self.firing != SPIKE),
            alerting,
            self.stalled,
            recovered,
            ok,
        ]
        tier = np.select([*conditions, self.status != NO_DATA], range(7), 7)
        weight = np.where(recovered, 1 - self.incident_age / LATELY_SECONDS, np.nan_to_num(self.share))
        return np.argsort(2 * tier - weight.clip(0, 1), kind="stable")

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
        """Streams with this status whose key or a label, as name=value, contains `search`, in any case."""
        if offset < 0 or limit < 0:
            raise ValueError(f"offset and limit must not be negative, not {offset} and {limit}")
        slots = self.ranking
        if status is not None:
            if status not in STATUSES:
                raise ValueError(f"status must be one of {', '.join(STATUSES)}, not {status!r:.60}")
            slots = slots[self.status[slots] == STATUSES.index(status)]
        slots = slots[self.matching(search)[slots]]
        return Page(total=len(slots), streams=[self.summary(slot) for slot in slots[offset : offset + limit]])

    def matching(self, search: str) -> Any:
        """By slot, whether `page` would find the stream."""
        if not (search := search.strip().casefold()):
            return np.ones(len(self.keys), bool)
        return np.array([search in self._text_of(key).casefold() for key in self.keys], bool)

    def _text_of(self, key: str) -> str:
        return "\n".join([key, *map("=".join, self._labels(key).items())])


def overview(fleet: FleetState) -> Overview:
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
        times, counts, now = roster.times[:, :count].copy(), fleet.counts.copy(), fleet.clock()
    stale_after = [tracker.settings.stale_after for tracker in trackers]
    return Overview(keys, figures, times, stale_after, now, fleet.labels, counts)


def overview_of_monitor(monitor: Monitor, key: str, labels: dict[str, str]) -> Overview:
    """A monitor as a fleet of one stream. Before its first event, it was last seen when it was made."""
    run, figures = survey.survey.call, np.zeros((survey.FIGURES, 1))
    figures[survey.SHARE : survey.FIRED] = np.nan
    with monitor._workspace.lock:
        times = np.array([[monitor._first_seen], [monitor.last_seen or monitor._first_seen], [0.0], [np.inf]])
        if tracker := monitor._tracker:
            words = tracker.state.words
            run(np.array([[words.ctypes.data, len(words)]]), figures)
    stale_after = [monitor.settings.stale_after]
    return Overview([key], figures, times, stale_after, time.time(), lambda _: labels, Counter())
