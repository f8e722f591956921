"""The alerts of a run, and how each is told."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from online.cli.loop import Notice, Sink
from online.sources.base import Batch
from online.tracking.alerts.model import Alert
from online.tracking.alerts.wording import moment
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.overview import overview
from online.tracking.report.verdict import worth_telling
from online.tracking.report.words import counted
from online.tracking.tracker import Scores

KEPT_ALERTS = 10_000
SHOWN_ALERTS = 8


class Episodes(Sink):
    """The latest alerts of this run, each in its latest form and with the line at which it fired."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self.latest: dict[tuple[str, str, int], Notice] = {}
        self.counts: Counter[str] = Counter()
        self.pages = 0
        self.any_current = self.any_current_page = False  # other than in history
        view = overview(fleet) if len(fleet) else None
        firing = [key for key, bits in zip(view.keys, view.firing, strict=True) if bits] if view else []
        self._earlier = {
            (key, a.kind, a.start): a for key in firing for a in fleet.alerts(key) if a.end is None
        }

    def take(self, batch: Batch, scores: Scores, notices: Sequence[Notice]) -> None:
        for notice in notices:
            alert = notice.alert
            name = notice.key, alert.kind, alert.start
            before = self.latest[name].alert if name in self.latest else self._earlier.get(name)
            if before is None:
                self.counts[alert.kind] += 1
                self.any_current |= not notice.history
            if not worth_telling([alert]):  # the alert that follows is counted in its place
                self.counts -= Counter([alert.kind])
            if alert.pages and not (before and before.pages):
                self.pages += 1
                self.any_current_page |= not notice.history
            line = self.latest[name].line if name in self.latest else None if before else notice.line
            self.latest[name] = notice._replace(line=line)
            if len(self.latest) > KEPT_ALERTS:
                del self.latest[next(iter(self.latest))]

    def close(self) -> None:
        """A firing alert's worst values move without notice, and one from an earlier run may still fire."""
        for name, alert in self._earlier.items():
            self.latest.setdefault(name, Notice(name[0], alert, None, False))
        for key in {notice.key for notice in self.latest.values() if notice.alert.end is None}:
            for alert in self._fleet.alerts(key) if key in self._fleet else ():
                if notice := self.latest.get((key, alert.kind, alert.start)):
                    self.latest[key, alert.kind, alert.start] = notice._replace(alert=alert)

    def as_json(self) -> list[dict[str, Any]]:
        alerts = [(notice, notice.alert.model_dump(mode="json")) for notice in self.latest.values()]
        return [
            {
                "stream": notice.key,
                "time": fields["start_time"] if fields["timed"] else None,
                "line": notice.line,
            }
            | fields
            for notice, fields in alerts
        ]

    def in_words(self, with_keys: bool) -> Iterator[str]:
        notices = [notice for notice in self.latest.values() if worth_telling([notice.alert])]
        total = self.counts.total()
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.counts.most_common())
        paged = f"{self.pages:,} would page" if self.pages else "none would page"
        some = (
            f" The {SHOWN_ALERTS} that matter most (--json has all):" if len(notices) > SHOWN_ALERTS else ""
        )
        none = "No new alert fired." if notices else "No alert fired."
        yield (f"{counted(total, 'alert')} fired ({kinds}); {paged}." if total else none) + some
        shown = sorted(notices, key=lambda notice: (_gravity(notice.alert), _onset(notice)))[-SHOWN_ALERTS:]
        for key, alert, line, _ in sorted(shown, key=_onset):
            what = f"{'PAGE ' * alert.pages}{alert.kind}{f' in {key}' * with_keys}"
            firing = ", still firing" * (alert.end is None)
            yield f"  {what} at {place(alert, line)}{firing}. {alert.message}"


def _gravity(alert: Alert) -> tuple[bool, bool, bool]:
    return alert.pages, alert.end is None, alert.kind != "spike"


def _onset(notice: Notice) -> tuple[float, int]:
    time = notice.alert.start_time
    return time.timestamp() if time and notice.alert.timed else 0.0, notice.line or 0


def place(alert: Alert, line: int | None, of_end: bool = False) -> str:
    """Where it fired, or ended. The clock's time would say nothing about rows without times of their own."""
    time, event = (alert.end_time, alert.end) if of_end else (alert.start_time, alert.start)
    places = [moment(time)] if time and alert.timed else []
    return ", ".join(places + ([f"line {line:,}"] if line else [])) or f"event {event:,}"
