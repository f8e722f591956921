"""What one monitor or one fleet adds to a scrape."""

from itertools import zip_longest
from typing import get_args

import numpy as np

from online.export.labels import as_text, exportable
from online.export.metrics import FROM_REPORT, Families
from online.kernels.compiler.records import Vector
from online.tracking.alerts.model import KINDS
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.overview import (
    ALERTING,
    STATUSES,
    Overview,
    StreamSummary,
)
from online.tracking.fleet.pending import Outcome
from online.tracking.monitor import Monitor
from online.tracking.report.report import Report

Labels = dict[str, str]
PAGING_KINDS = [kind for kind in KINDS if kind != "spike"]


def add_monitor(families: Families, view: Overview, monitor: Monitor, base: Labels) -> None:
    summary = view.summary(0)
    _add_stream(families, _labels_of(summary, base), summary, view.fired[:, 0], monitor.report())


def add_fleet(
    families: Families, view: Overview, fleet: Fleet, base: Labels, max_streams: int, max_alerts: int
) -> None:
    """The worst `max_streams` get all their series, and alerting streams up to `max_alerts` their alerts."""
    alerting = int(np.count_nonzero(view.status == ALERTING))
    shown = max(max_streams, min(alerting, max_alerts))
    for rank, slot in enumerate(view.ranking[:shown].tolist()):
        summary = view.summary(slot)
        labels = _labels_of(summary, base)
        if rank >= max_streams:
            _add_alerts(families, labels, summary, zeros=False)
            continue
        try:
            report = fleet.report(summary.key)
        except KeyError:  # removed since the overview
            continue
        _add_stream(families, labels, summary, view.fired[:, slot], report)
    families.add("fleet_unexported_streams", base, max(len(view.keys) - max_streams, 0))
    families.add("fleet_unexported_alerts_paging", base, np.count_nonzero(view.paging[view.ranking[shown:]]))
    _add_totals(families, base, fleet, view)


def _labels_of(summary: StreamSummary, base: Labels) -> Labels:
    return exportable(summary.labels) | base | {"stream": as_text(summary.key)}


def _add_stream(
    families: Families, labels: Labels, summary: StreamSummary, fired: Vector, report: Report
) -> None:
    families.add("events_total", labels, report.events)
    families.add("skipped_events_total", labels, report.skipped)
    families.add("missing_features_total", labels, report.missing_features)
    families.add("loss_total", labels, report.loss or 0.0)
    if summary.events or summary.skipped:
        families.add("last_event_timestamp_seconds", labels, summary.last_seen)
    for field in FROM_REPORT:
        families.add(field, labels, getattr(report, field))
    for status in STATUSES:
        families.add("status", labels | {"status": status}, status == summary.status)
    for kind, count in zip_longest(KINDS, fired, fillvalue=0):
        families.add("alerts_total", labels | {"kind": kind}, count)
    _add_alerts(families, labels, summary, zeros=True)


def _add_alerts(families: Families, labels: Labels, summary: StreamSummary, *, zeros: bool) -> None:
    for name, kinds, active in (
        ("alert_firing", KINDS, summary.firing),
        ("alert_paging", PAGING_KINDS, summary.paging),
    ):
        for kind in kinds:
            if zeros or kind in active:
                families.add(name, labels | {"kind": kind}, kind in active)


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
        "events_total": view.totals["events"],
        "skipped_events_total": view.totals["skipped"],
        "last_event_timestamp_seconds": view.last_seen.max() if view.keys else None,
        "expired_streams_total": view.totals["expired_streams"],
        "pending_labels": len(fleet.pending.tickets),
        "expired_predictions_total": fleet.pending.expired,
        "state_bytes": fleet.nbytes,
        "capacity_used_ratio": max(len(view.keys) / roster.max_streams, fleet.nbytes / roster.max_bytes),
    }.items():
        families.add(f"fleet_{name}", base, value)
