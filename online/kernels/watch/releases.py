"""The recent versions of a watched model, and whether a new one is worse than the one that it follows."""

from math import floor, log, sqrt
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, join, load, store
from online.kernels.compiler.records import Below, Count, Integers, Matrix, Record, Vector
from online.kernels.detect.incident import (
    RECOVERED,
    REPLACED,
    SETTLED,
    VERSION,
    Alarm,
    Incident,
    begin,
    finish,
    note,
    page,
)
from online.kernels.detect.usual import BLOCK, TINY
from online.kernels.watch.rise import allowance

KEPT = 8
NAME_WORDS = 12
MEMORY, RECENT_MEMORY = 1024.0, 256.0  # a version's own events
TAKEOVER = 64  # the lead of other versions' events over twice the serving one's
FEWEST = 24.0  # events on each side of a comparison
MENDED, WORSE, GRAVE = 1.05, 1.2, 1.4  # times the other's mean absolute error
EVENTS_PER_RELEASE = 100  # spends the false-alert budget as if releases were this frequent
GONE = 20.0  # usual gaps between a version's events
SETTLING = 10_000  # events of a worse version that serves on, until it is the new normal
ABSOLUTE, SQUARED, SIGNED, SIZE = range(LANES)
WEIGHT, ROOT, ERROR = range(3)


class Version(Record):
    """A row of `Releases.versions`."""

    code: float  # 0 for the events before any was named
    events: float
    weight: float
    sums: Annotated[Vector, LANES]  # fading
    recent: Annotated[Vector, LANES]  # the same of clipped errors, fading faster
    seen_at: float  # among the stream's labelled events
    gap: float  # the usual one between its events
    began: float
    began_time: float

    # Its trial: its own clipped errors, and the other version's over the same time.
    against: float  # a code; its own if it has no trial
    own: Annotated[Vector, LANES]
    other: Annotated[Vector, LANES]
    ratio: float
    score: float  # in standard errors; above 0 if it is worse
    worse: float


VERSION_WORDS = Version.WORDS


class Releases(Record):
    events: Count
    count: Annotated[int, Below(KEPT + 1)]
    serving: Annotated[int, Below(KEPT)]
    accused: Annotated[int, Below(KEPT)]  # whom the alert is about
    lead: Count
    incident: Incident
    versions: Annotated[Matrix, KEPT, VERSION_WORDS]
    names: Annotated[Integers, KEPT, NAME_WORDS]  # UTF-8, which Python writes


@inline
def find(releases: Releases, code: float) -> int:
    for i in range(releases.count):
        if Version(releases.versions[i]).code == code:
            return i
    return -1


@kernel
def _admit(releases: Releases, alarm: Alarm, code: float) -> int:
    """Give a version a row: a new one, or that of the version unseen for longest."""
    at, oldest = releases.count, 1e300
    for i in range(KEPT if releases.count == KEPT else 0):
        needed = i == releases.serving or (i == releases.accused and releases.incident.current.kind > 0)
        if not needed and Version(releases.versions[i]).seen_at < oldest:
            at, oldest = i, Version(releases.versions[i]).seen_at
    releases.count = min(releases.count + 1, KEPT)
    for i in range(VERSION_WORDS):
        releases.versions[at][i] = 0.0
    for i in range(NAME_WORDS):
        releases.names[at][i] = 0
    version = Version(releases.versions[at])
    version.code = version.against = code
    version.seen_at = releases.events
    alarm.changed |= code != 0  # for its name
    return at


@inline
def row_of(releases: Releases, alarm: Alarm, code: float) -> int:
    """An event without a version is the serving one's."""
    if releases.count and (not code or code == Version(releases.versions[releases.serving]).code):
        return releases.serving
    at = find(releases, code)
    return at if at >= 0 else _admit(releases, alarm, code)


@kernel
def _open_trial(releases: Releases, alarm: Alarm, version: Version) -> None:
    """Against the serving version or, if that was found worse, against the one that it failed to match."""
    serving = Version(releases.versions[releases.serving])
    version.against = serving.against if serving.worse else serving.code
    version.began, version.began_time = alarm.number, alarm.time
    version.worse = version.score = version.ratio = 0.0
    store(version.own, 0, 0.0)
    store(version.other, 0, 0.0)


@inline
def _is_gone(releases: Releases, version: Version) -> bool:
    return releases.events - version.seen_at > TAKEOVER + GONE * version.gap


@inline
def _nearest(value: float, first: float, second: float) -> float:
    return min(max(value, min(first, second)), max(first, second))


@kernel
def _compare(version: Version, other: Version, wander: float) -> None:
    """The other is given the benefit of the doubt: its error beside the trial or lately, whichever is closer."""
    own, now = version.own, other.recent
    beside = version.other if version.other[WEIGHT] >= BLOCK else now
    root, error = own[ROOT] / own[WEIGHT], own[ERROR] / own[WEIGHT]
    its_root = _nearest(root, beside[ROOT] / beside[WEIGHT], now[ROOT] / now[WEIGHT])
    its_error = _nearest(error, beside[ERROR] / beside[WEIGHT], now[ERROR] / now[WEIGHT])
    variance = max(error - root**2 + now[ERROR] / now[WEIGHT] - (now[ROOT] / now[WEIGHT]) ** 2, 0.0) / 2
    known = now[WEIGHT] * (1 + now[WEIGHT] / RECENT_MEMORY)  # a faded sum is steadier than its weight says
    version.ratio = (error + TINY) / (its_error + TINY)
    wander = allowance(wander, version.ratio > GRAVE, own[WEIGHT])
    version.score = (root - its_root) / sqrt(variance * wander * (1 / own[WEIGHT] + 1 / known) + TINY)


@kernel
def _try(releases: Releases, alarm: Alarm, at: int, root: float, error: float, wander: float) -> None:
    version, incident = Version(releases.versions[at]), releases.incident
    against = find(releases, version.against)
    if against < 0:
        return
    other = Version(releases.versions[against])
    # Once the other has long gone, a difference may be the world's.
    alone = min(releases.events - other.seen_at, alarm.number - version.began)
    if other.recent[WEIGHT] < FEWEST or (alone > MEMORY and not version.worse):
        return
    keep = 1 - 1 / MEMORY
    store(version.own, 0, load(version.own, 0) * keep + join(1.0, root, error, 0.0))
    store(version.other, 0, load(version.other, 0) * keep)
    if version.own[WEIGHT] < FEWEST or floor(version.events) % BLOCK:
        return
    _compare(version, other, wander)
    needed = sqrt(2 * log(max(alarm.false_alert_every / EVENTS_PER_RELEASE, 10.0)))
    expected = version.own[ERROR] / version.own[WEIGHT] / version.ratio
    now = version.recent[ERROR] / version.recent[WEIGHT]
    guilty = version.score > needed and version.ratio > WORSE and now > expected * WORSE + alarm.min_change
    if guilty and not (version.worse and incident.current.kind):
        version.worse, releases.accused = 1.0, at
        begin(alarm, incident, VERSION, floor(version.began), version.began_time)
        page(alarm, incident)
    if incident.current.kind and releases.accused == at:
        note(incident, version.own[WEIGHT] * version.ratio, expected * version.ratio, expected)
        if now < MENDED * expected:
            version.worse = 0.0
            finish(alarm, incident, RECOVERED, now)
        elif at == releases.serving and alarm.number - incident.current.fired_at > SETTLING:
            version.worse, version.against = 0.0, version.code
            finish(alarm, incident, SETTLED, now)


@inline
def take_version(
    releases: Releases, alarm: Alarm, code: float, y: float, residual: float, limit: float, wander: float
) -> bool:
    """Returns True if the event is the serving version's. A canary's, or a straggler's, is judged only here."""
    at = row_of(releases, alarm, code)
    version, error = Version(releases.versions[at]), min(abs(residual), limit)
    if at != releases.serving and (not version.events or (version.worse and _is_gone(releases, version))):
        _open_trial(releases, alarm, version)
    releases.events += 1
    version.events += 1
    gap = releases.events - version.seen_at
    version.gap += (min(gap, GONE * version.gap + MEMORY) - version.gap) * max(1 / version.events, 1 / 16)
    version.seen_at, keep, root = releases.events, 1 - 1 / MEMORY, sqrt(error)
    version.weight = version.weight * keep + 1
    store(version.sums, 0, load(version.sums, 0) * keep + join(abs(residual), residual**2, residual, abs(y)))
    store(version.recent, 0, load(version.recent, 0) * (1 - 1 / RECENT_MEMORY) + join(1.0, root, error, 0.0))
    for i in range(releases.count):
        rival = Version(releases.versions[i])
        if i != at and rival.against == version.code:
            store(rival.other, 0, load(rival.other, 0) + join(1.0, root, error, 0.0))
    if version.against != version.code:
        _try(releases, alarm, at, root, error, wander)

    releases.lead = max(releases.lead - 2, 0) if at == releases.serving else min(releases.lead + 1, TAKEOVER)
    if releases.lead == TAKEOVER:
        releases.serving = at
    if releases.incident.current.kind and _is_gone(releases, Version(releases.versions[releases.accused])):
        finish(alarm, releases.incident, REPLACED, 0.0)
    return at == releases.serving
