"""What one monitor or one fleet adds to a scrape."""

from collections.abc import Callable
from contextlib import suppress
from math import isfinite, isnan
from typing import get_args

import numpy as np

from online.export import stream_samples
from online.export.labels import Labels, as_text, exportable
from online.export.metrics import Families
from online.export.stream_samples import PAGING_KINDS, Details
from online.tracking.alerts.model import KINDS, Alert
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.overview import Overview
from online.tracking.fleet.pending import Outcome
from online.tracking.monitor import Monitor
from online.tracking.report.report import Report
from online.tracking.status import ALERTING, NO_DATA, OK

_BAND = "value", "expected", "band_lower", "band_upper"  # each an array of the overview
Muted = Callable[[str], bool] | None


def add_monitor(families: Families, view: Overview, monitor: Monitor, base: Labels, muted: Muted) -> None:
    with monitor._workspace.lock:
        details = Details.of(monitor._tracker)
    _Streams(families, view, base, muted).add_whole(0, monitor.report(), details)


def add_fleet(
    families: Families,
    view: Overview,
    fleet: Fleet,
    base: Labels,
    max_streams: int,
    max_alerts: int,
    *,
    muted: Muted = None,
    bands: bool = False,
) -> None:
    """The worst `max_streams` get all their series; up to `max_alerts`, their alerts and perhaps `bands`."""
    streams, ranking = _Streams(families, view, base, muted), view.ranking
    for slot in ranking[:max_streams].tolist():
        with suppress(KeyError):  # removed since the overview
            with fleet.lock:
                details = Details.of(fleet.tracker(view.keys[slot]))
            streams.add_whole(slot, fleet.report(view.keys[slot]), details)
    further = ranking[max_streams:max_alerts]
    troubled = (view.status[further] == ALERTING) | view.stalled[further]
    for slot in further[troubled].tolist():
        with suppress(KeyError):
            with fleet.lock:
                firing = fleet.tracker(view.keys[slot]).firing_alerts()
            streams.add_trouble(slot, firing, bands)
    for slot in further[view.status[further] == OK].tolist() if bands else ():
        streams.add_band(slot, streams.labels_of(view.keys[slot], fleet.labels(view.keys[slot])))
    left_out = ranking[max(max_streams, max_alerts) :]
    families.add("fleet_unexported_streams", base, max(len(view.keys) - max_streams, 0))
    families.add("fleet_unexported_alerts_paging", base, np.count_nonzero(view.paging[left_out]))
    _add_totals(families, base, fleet, view)


class _Streams:
    def __init__(self, families: Families, view: Overview, base: Labels, muted: Muted) -> None:
        self._families, self._view, self._base, self._muted = families, view, base, muted

    def labels_of(self, key: str, own: Labels) -> Labels:
        return exportable(own) | self._base | {"stream": as_text(key)}

    def add_whole(self, slot: int, report: Report, details: Details) -> None:
        families, view, summary = self._families, self._view, self._view.summary(slot)
        labels = self.labels_of(summary.key, summary.labels)
        stream_samples.add_figures(families, labels, summary, report, view.fired[:, slot])
        for name, total in details.error_sums.items():
            families.add(name, labels, total)
        families.add("stalled", labels, view.stalled[slot])
        if not isnan(wait := view.label_wait[slot]):
            families.add("label_wait_seconds", labels, wait)
        self.add_band(slot, labels)
        self._add_incidents(slot, labels, details.firing)

    def add_trouble(self, slot: int, firing: list[Alert], band: bool) -> None:
        summary = self._view.summary(slot)
        labels = self.labels_of(summary.key, summary.labels)
        if self._view.stalled[slot]:
            self._families.add("stalled", labels, 1)
            return
        stream_samples.add_only_firing(self._families, labels, summary)
        self._add_incidents(slot, labels, firing)
        if band:
            self.add_band(slot, labels)

    def add_band(self, slot: int, labels: Labels) -> None:
        """A stream without data has none, or its last value would be drawn on for ever."""
        for name in _BAND if self._view.status[slot] != NO_DATA else ():
            if isfinite(figure := getattr(self._view, name).item(slot)):
                self._families.add(name, labels, figure)

    def _add_incidents(self, slot: int, labels: Labels, firing: list[Alert]) -> None:
        """Only those that speak of the present."""
        if self._view.status[slot] == ALERTING and not (self._muted and self._muted(self._view.keys[slot])):
            stream_samples.add_incidents(self._families, labels, firing)


def _add_totals(families: Families, base: Labels, fleet: Fleet, view: Overview) -> None:
    for status, count in view.statuses().items():
        families.add("fleet_streams", base | {"status": status}, count)
    for bit, kind in enumerate(KINDS):
        labels = base | {"kind": kind}
        families.add("fleet_alerts_firing", labels, np.count_nonzero(view.firing >> bit & 1))
        families.add("fleet_alerts_total", labels, view.totals[f"{kind}_alerts"])
        if kind in PAGING_KINDS:
            families.add("fleet_alerts_paging", labels, np.count_nonzero(view.paging >> bit & 1))
    for outcome in get_args(Outcome):
        families.add("fleet_labels_total", base | {"outcome": outcome}, view.totals[f"{outcome}_labels"])
    roster = fleet.roster
    for name, value in {
        "stalled_streams": np.count_nonzero(view.stalled),
        "events_total": view.totals["events"],
        "skipped_events_total": view.totals["skipped"],
        "last_event_timestamp_seconds": view.last_seen.max() if view.keys else None,
        "expired_streams_total": view.totals["expired_streams"],
        "pending_labels": len(fleet.pending.tickets),
        "early_labels": len(fleet.pending.early),
        "label_wait_seconds": np.nanmax(view.label_wait, initial=0),
        "expired_predictions_total": fleet.pending.expired,
        "state_bytes": fleet.nbytes,
        "capacity_used_ratio": max(len(view.keys) / roster.max_streams, fleet.nbytes / roster.max_bytes),
    }.items():
        families.add(f"fleet_{name}", base, value)
