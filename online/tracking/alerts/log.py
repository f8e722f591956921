"""The log that follows a stream's incidents, and keeps its latest alerts."""

from collections.abc import Sequence
from datetime import tzinfo
from math import isfinite
from typing import Any, NamedTuple, Protocol

from online.kernels.detect.incident import Episode, Incident
from online.tracking.alerts import wording
from online.tracking.alerts.model import KINDS, OUTCOMES, Alert, Kind
from online.tracking.calendar import dated

KEPT = 1000

Name = tuple[Kind, int]  # an alert's kind and start


class Subject(Protocol):
    """The stream, as the log asks about it."""

    @property
    def incidents(self) -> Sequence[Incident]: ...
    @property
    def zone(self) -> tzinfo: ...
    def diagnose(self, episode: Episode) -> dict[str, Any]: ...
    def headline(self, alert: Alert) -> str: ...


class Arrival(NamedTuple):
    """When the latest event came by the clock, and the mean seconds between events. For those without times."""

    now: float
    gap: float


def name_of(episode: Episode) -> Name:
    return KINDS[episode.kind.bit_length() - 1], episode.fired_at


def _told(subject: Subject, alert: Alert, episode: Episode | None, **changes: Any) -> Alert:
    """The alert with the episode's latest figures, and a message that has them."""
    if episode and isfinite(episode.observed) and isfinite(episode.expected):
        observed, expected = episode.observed, episode.expected
        before, after = (
            (episode.level_before, episode.level_after)
            if isfinite(episode.level_after)
            else (expected, observed)
        )
        after = episode.after if changes.get("outcome") == "settled" else after
        changes |= {"observed": observed, "expected": expected, "levels": (before, after)}
    if episode and episode.pages:
        changes |= {"pages": True, "paged_at": episode.paged_at}
    alert = alert.model_copy(update=changes)
    return alert.model_copy(update={"message": wording.message(alert, subject.headline(alert), subject.zone)})


def _fired(subject: Subject, episode: Episode, arrival: Arrival) -> Alert:
    timed, zone, began = isfinite(episode.start_time), subject.zone, min(episode.began, episode.fired_at)
    start = episode.start_time if timed else arrival.now
    onset = episode.began_time if timed else start - (episode.fired_at - began) * arrival.gap
    alert = Alert(
        kind=name_of(episode)[0],
        start=episode.fired_at,
        began=began,
        timed=timed,
        start_time=dated(start, zone),
        began_time=dated(onset if onset < start else start, zone),
    )
    return _told(subject, alert, episode, **subject.diagnose(episode))


class AlertLog:
    """A stream makes one when its first alert comes."""

    def __init__(self, saved: Any = ()) -> None:
        self._alerts = {(alert.kind, alert.start): alert for alert in map(Alert.model_validate, saved)}
        self._firing: list[Name] = [name for name, alert in self._alerts.items() if alert.end is None]

    def dump(self) -> Any:
        return [alert.model_dump(mode="json") for alert in self._alerts.values()]

    def firing(self, subject: Subject) -> list[Alert]:
        """With their figures as they stand now."""
        current = self._current(subject) if self._firing else {}
        return [_told(subject, self._alerts[name], current.get(name)) for name in self._firing]

    def all(self, subject: Subject) -> list[Alert]:
        return list((self._alerts | dict(zip(self._firing, self.firing(subject), strict=True))).values())

    def update(self, subject: Subject, number: int, arrival: Arrival) -> list[Alert]:
        """The alerts that are new or have changed. Call it after each event that changed one, which is `number`."""
        current, changed = self._current(subject), []
        for name in [name for name in self._firing if name not in current]:
            self._firing.remove(name)
            changed.append(self._ended(subject, name, number, arrival))
        for name, episode in current.items():
            if name not in self._firing:
                self._firing.append(name)
                changed.append(_fired(subject, episode, arrival))
            elif (alert := self._alerts[name]).pages != episode.pages or episode.revisions:
                found = subject.diagnose(episode)
                if alert.pages != episode.pages or any(
                    getattr(alert, f) != found[f] for f in found.keys() - {"share"}
                ):
                    changed.append(_told(subject, alert, episode, **found))
            episode.revisions = 0
        for alert in changed:
            self._alerts[alert.kind, alert.start] = alert
        while len(self._alerts) > KEPT:  # a firing alert is never forgotten
            del self._alerts[next(name for name in self._alerts if name not in self._firing)]
        return changed

    def ignore(self, subject: Subject, start: float, end: float) -> list[Alert]:
        """Mark the alerts that fired in this period and have ended."""
        changed = []
        for name, alert in self._alerts.items():
            inside = alert.start_time and start <= alert.start_time.timestamp() < end
            if inside and alert.outcome not in (None, "ignored"):
                self._alerts[name] = _told(subject, alert, None, outcome="ignored")
                changed.append(self._alerts[name])
        return changed

    @staticmethod
    def _current(subject: Subject) -> dict[Name, Episode]:
        return {
            name_of(episode): episode for incident in subject.incidents if (episode := incident.current).kind
        }

    def _ended(self, subject: Subject, name: Name, number: int, arrival: Arrival) -> Alert:
        alert, ended = self._alerts[name], (incident.last for incident in subject.incidents)
        episode = next((episode for episode in ended if episode.kind and name_of(episode) == name), None)
        if episode is None:  # a spike of state format 1
            return _told(subject, alert, None, end=number, outcome="recovered")
        time = episode.end_time if isfinite(episode.end_time) else arrival.now
        ending = {
            "end": episode.end,
            "end_time": dated(time, subject.zone),
            "outcome": OUTCOMES[episode.outcome - 1],
        }
        if ending["outcome"] == "recovered":
            ending["back_time"] = dated(episode.back_time, subject.zone)
        return _told(subject, alert, episode, **ending)
