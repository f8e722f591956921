"""Counts, spans of time and alerts in a reader's words."""

import re
from collections.abc import Sequence
from datetime import datetime
from math import inf

from online.tracking.alerts.model import Alert
from online.tracking.alerts.wording import duration, figures, moment

_TITLES = {"noise": "larger errors", "spike": "spike", "input": "broken input", "version": "worse version"}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(start: datetime, end: datetime) -> str:
    if start == end or start.utcoffset() != end.utcoffset():
        return " to ".join(dict.fromkeys([moment(start), moment(end)]))
    day = f"{end:%Y-%m-%d} " * (start.date() != end.date())
    return f"{start:%Y-%m-%d} {_on_the_clock(start)} to {day}{_on_the_clock(end)} {end:%Z}"


def _on_the_clock(time: datetime) -> str:
    return f"{time:%H:%M:%S}".removesuffix(":00")


def is_advice(alert: Alert, watching: bool) -> bool:
    """The model could be better, but its loss has not risen."""
    return watching and alert.kind == "excess_loss" and not alert.pages


def title_of(alert: Alert, watching: bool) -> str:
    if alert.kind != "excess_loss":
        return _TITLES[alert.kind]
    if watching:
        return "correctable error" if is_advice(alert, watching) else "risen error"
    return {"up": "rise", "down": "fall", None: "change"}[alert.direction]


def size_of(alert: Alert) -> str:
    if alert.observed is None or alert.expected is None or alert.observed == alert.expected:
        return ""
    return "{} where {} was expected".format(*figures(alert.observed, alert.expected))


def gist_of(alert: Alert) -> str:
    """Its message, for a place where its onset is told already."""
    return re.sub(r" It (began|came) at \d{4}-[^.]*\.", "", alert.message)


class Episode:
    """From the onset of one or more alerts to their end: in times if they mean something.

    The clock's times do only for events that were learnt as they happened, which is what `by_clock` says.
    """

    def __init__(self, alerts: Sequence[Alert], by_clock: bool) -> None:
        first = min(alerts, key=lambda alert: alert.start if alert.began is None else alert.began)
        last = max(alerts, key=lambda alert: inf if alert.end is None else alert.end)
        dated = first.timed or by_clock
        self.began, self.end = first.start if first.began is None else first.began, last.end
        self.began_time = (first.began_time or first.start_time) if dated else None
        # A spike's alert stays open for a while after it.
        if last.kind == "spike":
            self.end, self.end_time = last.start, last.start_time if dated else None
        else:
            self.end_time = (last.back_time or last.end_time) if dated else None
        if self.began_time and self.end_time:  # the times may be out of order
            self.end_time = max(self.began_time, self.end_time)

    @property
    def onset(self) -> str:
        return moment(self.began_time) if self.began_time else f"event {self.began:,}"

    @property
    def when(self) -> str:
        if self.end is None:
            return f"since {self.onset}"
        if self.began_time and self.end_time:
            return span(self.began_time, self.end_time)
        return self.onset if self.end == self.began else f"event {self.began:,} to {self.end:,}"

    @property
    def lasted(self) -> str:
        if self.end is None:
            return "still firing"
        if self.began_time and self.end_time and self.end_time > self.began_time:
            return duration((self.end_time - self.began_time).total_seconds())
        return counted(max(self.end - self.began, 1), "event")
