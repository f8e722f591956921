"""One stream as the pages show it: JSON with its verdict, its alerts, its tables and its charts."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from math import inf
from typing import Any

from online.export.history import thinned
from online.export.labels import as_text
from online.export.pages.axis import Axis, follows_time, tamed
from online.export.pages.ledger import coefficients_of, ranked_features, sums_of
from online.export.pages.series import earlier_means, errors_of, events_of, forecast_line, means_of
from online.export.pages.tables import ledger_tables, model_tables
from online.export.recording import RecordingFleet
from online.kernels.trace import ROW, TIME
from online.tracking.alerts.model import Alert
from online.tracking.report.verdict import verdict_of, worth_telling
from online.tracking.report.words import Episode, gist_of, is_advice, size_of, title_of

MAX_ALERTS = 200
BRIEF_ALERTS = 20
MEANS = 2048  # points
CLOSE_UP, CLOSE_UP_POINTS = 8, 120  # it spans so many times the incident, and at least so many points


class Picture:
    """A stream at one moment. `by_clock` dates events without times by when they were learnt."""

    def __init__(self, fleet: RecordingFleet, key: str, by_clock: bool = False) -> None:
        self.key, self.by_clock = key, by_clock
        with fleet.lock:
            self.report, self.alerts, self.labels = fleet.report(key), fleet.alerts(key), fleet.labels(key)
            self.tracker = fleet.tracker(key).copy(fleet.tracker(key).state.workspace)
            self.points, self.marks, self.timed = fleet.history.copy_of(key, self.report)
        self.watching = self.tracker.watching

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
            "alerts": self._alerts(BRIEF_ALERTS, None),
            "modelTables": [],
            "ledgerTables": [],
        }

    def sketch(self, points: int) -> dict[str, Any]:
        """To add to `brief`: the chart of the value, with about so many points."""
        axis = self._axis()
        charts = self._value_chart(axis, points, points)
        return {"charts": charts, "alerts": self._alerts(BRIEF_ALERTS, charts, axis)} if charts else {}

    def detail(self, horizon: int | timedelta | None = None, close_up: bool = False) -> dict[str, Any]:
        """To add to `brief`: everything else. With `close_up`, the charts open on an incident that is firing."""
        report, axis = self.report, self._axis()
        ranked = ranked_features(self.tracker.state, report, self.alerts)
        charts = self._value_chart(axis, len(self.points), MEANS)
        alerts = self._alerts(MAX_ALERTS, charts, axis)
        if charts and (forecast := forecast_line(self.tracker, axis, horizon)):
            charts |= {"forecast": forecast, "range": [charts["range"][0], max(forecast["x"])]}
        if charts and len(self.points):
            charts |= sums_of(self.marks, report, int(self.points[0, ROW]), axis) | {
                "errors": errors_of(self.points, axis) if self.watching else None,
                "coefficients": coefficients_of(self.marks, report, ranked, axis),
                "closeUp": _close_up(alerts, charts) if close_up else None,
            }
        return {
            "charts": charts,
            "alerts": alerts,
            "confidence": report.confidence,
            "notes": [*report.notes, *([f"ERM radius: {report.erm_note}"] if report.erm_note else [])],
            "modelTables": model_tables(report),
            "ledgerTables": ledger_tables(report, ranked),
        }

    def _axis(self) -> Axis:
        dated = (self.timed or self.by_clock) and follows_time(tamed(self.points))
        return Axis(self.points, self.tracker.zone if dated else None)

    def _value_chart(self, axis: Axis, points: int, means: int) -> dict[str, Any] | None:
        kept, report = thinned(self.points, points), self.report
        events, earlier = events_of(kept, axis), None
        if axis.zone and not (len(kept) and kept[0, ROW] <= report.skipped):
            before = kept[:, TIME].min(initial=inf)
            earlier = means_of(thinned(earlier_means(self.tracker, before), means), axis)
        if not (x := [*(earlier["x"] if earlier else ()), *events["x"]]):
            return None
        first, last = min(x), max(x)
        slack = (last - first) // 100 or (1000 if axis.zone else 1)
        warming = kept[kept[:, ROW] <= (report.alerts_from or inf)]
        return {
            "zone": axis.zone and str(axis.zone),
            "range": [first - slack * (first == last), last + slack],
            "now": last,
            "warmup": axis.at_rows(warming[[0, -1], ROW]) if len(warming) > 1 else None,
            "thinned": bool(len(kept) and len(kept) <= kept[-1, ROW] - kept[0, ROW] - report.skipped),
            "events": events,
            "earlier": earlier,
        }

    def _alerts(
        self, most: int, charts: dict[str, Any] | None, axis: Axis | None = None
    ) -> list[dict[str, Any]]:
        told = []
        for alert in worth_telling(self.alerts)[-most:]:
            episode = Episode([alert], self.by_clock)
            told.append(
                {
                    "name": f"{alert.kind} {alert.start}",
                    "tone": "advice" if is_advice(alert, self.watching) else alert.kind,
                    "title": title_of(alert, self.watching),
                    "pages": alert.pages,
                    "when": episode.when,
                    "lasted": episode.lasted,
                    "size": size_of(alert),
                    "message": gist_of(alert),
                    "place": charts and axis and self._place(alert, episode, axis, charts["range"][0]),
                }
            )
        return told

    def _place(self, alert: Alert, episode: Episode, axis: Axis, first: int) -> dict[str, int | None] | None:
        """None for an alert that ended before the charts begin."""
        if axis.zone and episode.began_time and alert.start_time:
            times = episode.began_time, alert.start_time, episode.end_time or alert.start_time
            began, fired, ended = axis.at_times([time.timestamp() for time in times])
        elif len(self.points) and (episode.end is None or episode.end >= self.points[0, ROW]):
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
