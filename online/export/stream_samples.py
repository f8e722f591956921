"""What one stream adds to a scrape."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from online.export.labels import Labels, beside
from online.export.metrics import FROM_REPORT, Families
from online.tracking.alerts.model import KINDS, Alert
from online.tracking.fleet.overview import StreamSummary
from online.tracking.report.report import Report
from online.tracking.status import STATUSES
from online.tracking.tracker import Tracker

PAGING_KINDS = [kind for kind in KINDS if kind != "spike"]
WATCHING_KINDS = ("input", "version")
MAX_NAMED = 5  # features or segments of one stream

_ERROR_SUMS = {
    "scored_events_total": "events",
    "absolute_error_total": "absolute",
    "squared_error_total": "squared",
    "underprediction_total": "under",
    "overprediction_total": "over",
    "absolute_target_total": "size",
}


class Details(NamedTuple):
    """What a Report lacks. Read it under the stream's lock."""

    firing: list[Alert]
    error_sums: dict[str, float]

    @classmethod
    def of(cls, tracker: Tracker | None) -> "Details":
        if tracker is None:
            return cls([], {})
        recent = tracker.stream.recent
        return cls(tracker.firing_alerts(), {name: getattr(recent, of) for name, of in _ERROR_SUMS.items()})


def add_figures(
    families: Families, labels: Labels, summary: StreamSummary, report: Report, fired: Iterable[float]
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
    for kind, count in zip(KINDS, fired, strict=False):
        if report.mode == "watching" or kind not in WATCHING_KINDS:
            of_kind = labels | {"kind": kind}
            families.add("alerts_total", of_kind, count)
            families.add("alert_firing", of_kind, kind in summary.firing)
            if kind in PAGING_KINDS:
                families.add("alert_paging", of_kind, kind in summary.paging)
    if report.mode == "watching":
        _add_model(families, labels, report)


def add_only_firing(families: Families, labels: Labels, summary: StreamSummary) -> None:
    for name, kinds in ("alert_firing", summary.firing), ("alert_paging", summary.paging):
        for kind in kinds:
            families.add(name, labels | {"kind": kind}, 1)


def add_incidents(families: Families, labels: Labels, firing: list[Alert]) -> None:
    """`alert_info` keeps its labels for as long as an alert lasts, since Alertmanager knows it by them."""
    for alert in firing:
        of_kind = labels | {"kind": alert.kind}
        identity = beside(of_kind, alert_start=str(alert.start), alert_direction=alert.direction or "")
        families.add("alert_info", identity, 1)
        families.add("alert_observed", of_kind, alert.observed)
        families.add("alert_expected", of_kind, alert.expected)
        if began := alert.began_time or alert.start_time:
            families.add("alert_began_timestamp_seconds", of_kind, began.timestamp())
        cause = {
            "cause": alert.cause,
            "features": ", ".join(alert.features[:MAX_NAMED]),
            "segment": alert.segment or "",
            "model_version": alert.model_version or "",
        }
        if any(cause.values()):
            families.add("alert_cause_info", beside(of_kind, **cause), 1)


def _add_model(families: Families, labels: Labels, report: Report) -> None:
    families.add("watching", labels, 1)
    for feature, check in islice(report.inputs.items(), MAX_NAMED):
        if check.fault:
            families.add("input_broken", beside(labels, feature=feature, fault=check.fault), 1)
    for feature in sorted(report.inputs, key=lambda name: -report.inputs[name].null_share)[:MAX_NAMED]:
        if share := report.inputs[feature].null_share:
            families.add("input_null_ratio", beside(labels, feature=feature), share)
    for segment in report.segments[:MAX_NAMED]:
        of_segment = beside(labels, segment=segment.name)
        families.add("segment_event_ratio", of_segment, segment.event_share)
        families.add("segment_error_ratio", of_segment, segment.error_share)
    for name, version in report.versions.items():
        of_version = beside(labels, model_version=name, role=version.role)
        families.add("version_mae", of_version, version.mae)
        families.add("version_mae_ratio", of_version, version.ratio)
