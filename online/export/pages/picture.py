"""One stream as the pages show it: JSON with its verdict, its alerts, its tables and its charts."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from math import inf
from typing import Any
from zoneinfo import ZoneInfo

from online.export.history import thinned
from online.export.labels import as_text
from online.export.pages.axis import Axis, follows_time, tamed
from online.export.pages.ledger import coefficients_of, ranked_features, sums_of
from online.export.pages.series import errors_of, events_of
from online.export.pages.tables import ledger_tables, model_tables
from online.export.recording import RecordingFleet
from online.kernels.trace import ROW
from online.tracking.alerts.model import Alert
from online.tracking.report.verdict import verdict_of, worth_telling
from online.tracking.report.words import Episode, size_of, title_of

MAX_ALERTS = 200
BRIEF_ALERTS = 20
CLOSE_UP, CLOSE_UP_POINTS = 8, 120  # it spans so many times the incident, and at least so many points


class Picture:
    """A stream at one moment. `by_clock` dates events without times by when they were learnt."""

    def __init__(self, fleet: RecordingFleet, key: str, by_clock: bool = False) -> None:
        self.key, self.by_clock = key, by_clock
        with fleet.lock:
            self.report, self.alerts, self.labels = fleet.report(key), fleet.alerts(key), fleet.labels(key)
            tracker = fleet.tracker(key)
            self.state, self.settings = tracker.state.copy(tracker.state.workspace), tracker.settings
            self.points, self.marks, self.timed = fleet.history.copy_of(key, self.report)
        self.watching = self.report.mode == "watching"

    def brief(self, until: datetime | None = None, doubts: Sequence[str] = ()) -> dict[str, Any]:
        """The verdict, the figures and the latest alerts."""
        report = self.report
        return {
            "key": as_text(self.key),
            "labels": self.labels,
            "watching": self.watching,
            **verdict_of(report, self.alerts, until=until, doubts=doubts, by_clock=self.by_clock)._asdict(),
            "notes": report.notes,
            "alertCount": len(worth_telling(self.alerts)),
            "alerts": self._alerts(BRIEF_ALERTS, None, {}),
            "modelTables": [],
            "ledgerTables": [],
        }

    def sketch(self, points: int, alerts: int = BRIEF_ALERTS) -> dict[str, Any]:
        """To add to `brief`: the chart of the value, with at most so many points."""
        if not len(self.points):
            return {}
        kept, axis = thinned(tamed(self.points), points), self._axis()
        events = events_of(kept, axis)
        first, last = min(events["x"]), max(events["x"])
        slack = (last - first) // 100 or (1000 if axis.zone else 1)
        warmup = [kept[0, ROW], min(self.report.warmup, kept[-1, ROW])]
        charts = {
            "zone": axis.zone and str(axis.zone),
            "range": [first - slack * (first == last), last + slack],
            "now": last,
            "warmup": axis.at_rows(warmup) if warmup[0] < warmup[1] else None,
            "thinned": bool(len(kept) <= kept[-1, ROW] - kept[0, ROW] - self.report.skipped),
            "events": events,
        }
        return {"charts": charts, "alerts": self._alerts(alerts, axis, charts)}

    def detail(self, close_up: bool = False) -> dict[str, Any]:
        """To add to `brief`: everything else. With `close_up`, the charts open on an incident that is firing."""
        report, ranked = self.report, ranked_features(self.state, self.report, self.alerts)
        detail = {"alerts": self._alerts(MAX_ALERTS, None, {})} | self.sketch(len(self.points), MAX_ALERTS)
        if len(self.points):
            axis = self._axis()
            detail["charts"] |= sums_of(self.marks, report, int(self.points[0, ROW]), axis) | {
                "errors": errors_of(self.points, axis) if self.watching else None,
                "coefficients": coefficients_of(self.marks, report, ranked, axis),
                "closeUp": _close_up(detail["alerts"], detail["charts"]) if close_up else None,
            }
        return detail | {
            "confidence": report.confidence,
            "notes": [*report.notes, *([f"ERM radius: {report.erm_note}"] if report.erm_note else [])],
            "modelTables": model_tables(report),
            "ledgerTables": ledger_tables(report, ranked),
        }

    def _zone(self) -> tzinfo | None:
        if self.settings.timezone:
            return ZoneInfo(self.settings.timezone)
        return self.report.last_time.tzinfo if self.report.last_time else UTC

    def _axis(self) -> Axis:
        dated = (self.timed or self.by_clock) and follows_time(self.points)
        return Axis(self.points, self._zone() if dated else None)

    def _alerts(self, most: int, axis: Axis | None, charts: dict[str, Any]) -> list[dict[str, Any]]:
        told = []
        for alert in worth_telling(self.alerts)[-most:]:
            episode = Episode(alert, alert, self.by_clock)
            told.append(
                {
                    "name": f"{alert.kind} {alert.start}",
                    "kind": alert.kind,
                    "title": title_of(alert, self.watching),
                    "pages": alert.pages,
                    "when": episode.when,
                    "lasted": episode.lasted,
                    "size": size_of(alert),
                    "message": alert.message,
                    "place": axis and self._place(alert, episode, axis, charts["range"][0]),
                }
            )
        return told

    def _place(self, alert: Alert, episode: Episode, axis: Axis, first: int) -> dict[str, int | None] | None:
        """None for an alert that ended before the charts begin."""
        if axis.zone and episode.began_time and alert.start_time:
            times = episode.began_time, alert.start_time, episode.end_time or alert.start_time
            began, fired, ended = axis.at_times([time.timestamp() for time in times])
        elif episode.end is None or episode.end >= self.points[0, ROW]:
            began, fired, ended = axis.at_rows([episode.began, alert.start, episode.end or alert.start])
        else:
            return None
        if episode.end is None:
            return {"began": began, "fired": fired, "ended": None}
        return {"began": began, "fired": fired, "ended": ended} if ended >= first else None


def _close_up(alerts: list[dict[str, Any]], charts: dict[str, Any]) -> list[float] | None:
    """A range of x, unless the incident shows well on the whole."""
    onsets = [each["place"]["began"] for each in alerts if each["place"] and each["place"]["ended"] is None]
    now, before = charts["now"], charts["events"]["x"][-CLOSE_UP_POINTS:][0]
    width = max(CLOSE_UP * (now - min(onsets, default=-inf)), now - before)
    return [now - width, now + width / 50] if 0 < width < (now - charts["range"][0]) / 2 else None
