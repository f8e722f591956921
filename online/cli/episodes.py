"""The alerts of a run, and how each is told."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from online.cli.loop import Notice, Sink
from online.cli.wording import counted
from online.sources.base import Batch
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.overview import overview
from online.tracking.report.verdict import worth_telling
from online.tracking.report.words import Episode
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
            self.latest[name] = replace(notice, line=line)
            if len(self.latest) > KEPT_ALERTS:
                del self.latest[next(iter(self.latest))]

    def close(self) -> None:
        """A firing alert's worst values move without notice, and one from an earlier run may still fire."""
        for name, alert in self._earlier.items():
            self.latest.setdefault(name, Notice(name[0], alert, None, False))
        for key in {notice.key for notice in self.latest.values() if notice.alert.end is None}:
            for alert in self._fleet.alerts(key) if key in self._fleet else ():
                if notice := self.latest.get((key, alert.kind, alert.start)):
                    self.latest[key, alert.kind, alert.start] = replace(notice, alert=alert)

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
        gravest = sorted(range(len(notices)), key=lambda index: _gravity(notices[index]))[-SHOWN_ALERTS:]
        some = (
            f" The {SHOWN_ALERTS} that matter most (--json has all):" if len(notices) > SHOWN_ALERTS else ""
        )
        none = "No new alert fired." if notices else "No alert fired."
        yield (f"{counted(total, 'alert')} fired ({kinds}); {paged}." if total else none) + some
        for notice in (notices[index] for index in sorted(gravest)):
            alert, episode = notice.alert, Episode(notice.alert, notice.alert, by_clock=False)
            stream = f" in {notice.key}" if with_keys else ""
            lasted = "" if alert.kind == "spike" else f" ({episode.lasted})"
            line = f", fired at line {notice.line:,}" if notice.line else ""
            yield f"  {'PAGE ' * alert.pages}{alert.kind}{stream}, {episode.when}{lasted}{line}. {alert.message}"


def _gravity(notice: Notice) -> tuple[bool, bool, bool]:
    return notice.alert.pages, notice.alert.end is None, notice.alert.kind != "spike"
