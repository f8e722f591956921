"""Stage 4, the incident: has one begun, worsened or ended? One state machine serves every kind of alert."""

from math import nan
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Flag, Record, Vector, Within

EXCESS_LOSS, NOISE, SPIKE, INPUT, VERSION = 1, 2, 4, 8, 16  # bits
KINDS = 5
RECOVERED, SETTLED, EXPLAINED, REPLACED, WORSENED, IGNORED = range(1, 7)

Kinds = Annotated[int, Within(0, 2**KINDS - 1)]


class Alarm(Record):
    """What the user asked of a stream's alerts, and how they stand."""

    false_alert_every: float
    min_share: float
    min_change: float
    direction: float  # 1 or −1 if only that way matters, else 0
    page_every: float  # events per false page; 0 outside a fleet, which sets it before each event
    number: int  # of the event in hand, among the user's rows
    time: float  # its own time; NaN without one
    ignoring: Flag  # 1 if that time is to be ignored
    firing: Kinds  # a sum of kinds
    paging: Kinds
    changed: Flag  # 1 until the step has told Python
    fired: Annotated[Vector, KINDS]  # so far, by bit


class Episode(Record):
    kind: Annotated[int, Within(0, VERSION)]  # 0 for none
    fired_at: int
    start_time: float
    began: int  # the estimated onset
    began_time: float
    pages: Flag
    paged_at: int
    revisions: Flag  # 1 until it has been diagnosed again
    # At its worst so far. The severity is in any units that its owner can compare.
    severity: float
    observed: float
    expected: float
    level_before: float = nan  # if its owner knows them better than by its worst moment
    level_after: float = nan
    back_time: float = nan  # of the first event of its recovery
    end: int
    end_time: float
    outcome: Annotated[int, Within(0, IGNORED)]
    after: float  # where it settled


class Incident(Record):
    """At most one alert at a time. Two of a stream's incidents never fire the same kind at once."""

    current: Episode
    last: Episode  # that ended


@kernel
def begin(alarm: Alarm, incident: Incident, kind: int, began: int, began_time: float) -> None:
    """Fire an alert. One that is still firing ends as worsened. Follow it with `note`."""
    finish(alarm, incident, WORSENED, 0.0)
    episode = incident.current
    episode.kind, episode.fired_at, episode.start_time = kind, alarm.number, alarm.time
    episode.began, episode.began_time = began, began_time
    episode.pages, episode.revisions, episode.back_time = 0, 0, nan
    episode.severity, episode.level_before, episode.level_after = -1e308, nan, nan
    alarm.firing |= kind
    alarm.changed = 1
    for bit in range(KINDS):
        alarm.fired[bit] += kind >> bit & 1


@inline
def note(incident: Incident, severity: float, observed: float, expected: float) -> None:
    """Keep the figures of the worst moment."""
    episode = incident.current
    if severity > episode.severity:
        episode.severity, episode.observed, episode.expected = severity, observed, expected


@kernel
def page(alarm: Alarm, incident: Incident) -> None:
    episode = incident.current
    if episode.kind and not episode.pages:
        episode.pages, episode.paged_at = 1, alarm.number
        alarm.paging |= episode.kind
        alarm.changed = 1


@kernel
def revise(alarm: Alarm, incident: Incident) -> None:
    """Have the firing alert diagnosed again. The user hears of it only if the diagnosis changes."""
    if incident.current.kind:
        incident.current.revisions = alarm.changed = 1


@kernel
def finish(alarm: Alarm, incident: Incident, outcome: int, after: float) -> None:
    episode, last = incident.current, incident.last
    if not episode.kind:
        return
    last.kind, last.fired_at, last.pages, last.paged_at = (
        episode.kind,
        episode.fired_at,
        episode.pages,
        episode.paged_at,
    )
    last.observed, last.expected, last.back_time = episode.observed, episode.expected, episode.back_time
    last.level_before, last.level_after = episode.level_before, episode.level_after
    last.end, last.end_time, last.outcome, last.after = alarm.number, alarm.time, outcome, after
    alarm.firing &= ~episode.kind
    alarm.paging &= ~episode.kind
    alarm.changed = 1
    episode.kind = episode.pages = 0
