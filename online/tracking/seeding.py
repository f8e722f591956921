"""How the detector starts from state of format 1, which kept hourly means in place of the ring."""

from math import isfinite, nan, sqrt

import numpy as np

from online.kernels.clock import DAY, HOUR, Clock
from online.kernels.detect import course as causes
from online.kernels.detect import season as seasons
from online.kernels.detect.detector import Detector
from online.kernels.detect.incident import NOISE, SPIKE
from online.kernels.detect.pursuit import DEVIATION
from online.kernels.detect.ring import CELLS, write
from online.kernels.detect.usual import PAST_NEEDED
from online.kernels.stream import Stream
from online.state.upgrades import Old, upgrade

SEEDED_DAYS = 7
SEEDED_WEIGHT = 64.0  # events that the old scale counts for


def _sizes(old: Old) -> dict[str, int]:
    predicting = 1 - old["history.watching"]
    return {"predicting": predicting, "ring": CELLS * old["history.seasons"] * predicting}


@upgrade(Detector, 1, sizes=_sizes)
def seed(detector: Detector, old: Old) -> None:
    if "alarm.episode.kind" not in old:
        return
    stream = Stream(detector.words)
    _seed_clock(stream.clock, old)
    if not stream.history.watching:
        for name in ("usual", "evidence", "corrections"):
            old.fill(getattr(detector.lasting, name), f"alarm.{name}.")
        old.fill(detector.baseline, "alarm.baseline.")
        detector.lasting.count = old["alarm.count"]
        if old["alarm.usual.age"] >= PAST_NEEDED:
            _seed_stages(detector, stream, old)
    _seed_incident(detector, stream, old)


def _seed_clock(clock: Clock, old: Old) -> None:
    clock.timed, clock.first, clock.last = (
        old[f"history.{name}"] for name in ("timed", "first_time", "last_time")
    )
    clock.gap = (clock.last - clock.first) / max(clock.timed - 1, 1)
    hourly = old["alarm.baseline.profile.events_an_hour"]
    clock.since = clock.step = HOUR / hourly if hourly > 1 else clock.gap


def _seed_stages(detector: Detector, stream: Stream, old: Old) -> None:
    expectation, departure, lasting = detector.expectation, detector.departure, detector.lasting
    bare = old["alarm.baseline.columns.width"] <= 1
    variance, low, high = old["alarm.usual.variance"], old["model.gate.low"], old["model.gate.high"]
    detector.seen = detector.ready_at = departure.count = expectation.count = stream.events
    detector.ready, detector.low, detector.high = 1, low, high
    expectation.level = old["alarm.baseline.origin"] + old["alarm.baseline.fit.gain"][0] if bare else 0.0
    detector.lately = old["model.gate.last"] if bare else 0.0
    expectation.lowest = low if bare else -np.inf
    detector.expected, detector.reach = expectation.level if bare else nan, 3 * sqrt(variance)
    # The slower gauges' scales are not known, and cannot be larger than this.
    departure.usual = departure.scales[0] = departure.scale[:] = sqrt(variance) / DEVIATION
    departure.weights[0], departure.quantum = SEEDED_WEIGHT, old["model.gate.deviation"]
    lasting.age, lasting.squares[:] = old["alarm.habits.age"], old["alarm.habits.squares"][[1, 2, 6, 9]]
    lasting.log_variance = old["alarm.habits.log_variance"]
    if expectation.season.ring.cells and stream.clock.step > 0:
        _seed_season(detector, stream.clock, old, bare)


def _seed_season(detector: Detector, clock: Clock, old: Old, bare: bool) -> None:
    """Hourly means blur a schedule, so until real days have replaced them a value in the usual range does not page."""
    expectation, season = detector.expectation, detector.expectation.season
    profile, weekly = "alarm.baseline.profile.", "alarm.baseline.weekly."
    seasons.start(season, clock.step, clock.last, expectation.level)
    ring = season.ring
    hours = np.arange(clock.last // HOUR - 24 * SEEDED_DAYS - 1, clock.last // HOUR + 2).astype(int)
    seen = old[profile + "weights"][hours % 24] > 0
    if not seen.any():
        return
    cycle = old[profile + "means"][hours % 24] - old["alarm.baseline.fit.gain"][0]
    means = (
        expectation.level
        + old[profile + "trust"] * cycle
        + old[weekly + "trust"] * old[weekly + "offsets"][hours % 168]
    )
    slots = np.arange(ring.newest - SEEDED_DAYS * ring.per_day, ring.newest + 1)
    centres = (hours + old[profile + "phases"][hours % 24]) * HOUR
    values = np.interp((slots + 0.5) * DAY / ring.per_day, centres[seen], means[seen])
    for slot, value in zip(slots.tolist(), values.tolist(), strict=True):
        if (slot + 1) * DAY / ring.per_day > clock.first:
            write(ring, slot, value)
    candidates = season.candidates
    candidates.scored, candidates.weights[:], candidates.sizes[:] = (
        ring.per_day,
        (0.0, 0.0, 0.0, 1.0),
        abs(values).mean(),
    )
    candidates.errors[:] = (detector.reach / 3) ** 1.5 + np.array(
        [np.mean(abs(values - values.mean()) ** 1.5), 0, 0, 0]
    )
    detector.seasoned = 1
    candidates.jerks[:] = candidates.errors[1]
    detector.blurred_until = clock.last + (SEEDED_DAYS + 1) * DAY
    if bare and values.min() > 0:  # an earlier outage is no part of the usual range
        detector.low = max(detector.low, values.min() / 2)


def _seed_incident(detector: Detector, stream: Stream, old: Old) -> None:
    alarm, course, episode = stream.alarm, detector.course, detector.incident.current
    alarm.fired[:3], alarm.number = old["alarm.fired"], stream.events + stream.skipped
    for alert in old.extras.get("alerts", ()):
        if alert["end"] is not None or (stream.history.watching and alert["kind"] != "spike"):
            continue
        expected, observed = alert["levels"] or (nan, nan)
        kind = 1 << ("excess_loss", "noise", "spike").index(alert["kind"])
        episode = (detector.spike if kind == SPIKE else detector.incident).current
        episode.kind, episode.fired_at, episode.began, episode.paged_at = kind, *[alert["start"]] * 3
        episode.pages, episode.start_time, episode.began_time = alert["pages"], nan, nan
        episode.observed, episode.expected, episode.severity = observed, expected, 0.0
        if kind != SPIKE:
            cause = causes.NOISIER if kind == NOISE else causes.SHIFT if alert["direction"] else causes.SLOPES
            mean = abs(old["alarm.corrections.fast_level"]) * (-1 if alert["direction"] == "down" else 1)
            causes.open_course(course, cause, alert["start"], nan, 0.0, mean)
            course.age = course.off = old["alarm.episode.age"] + causes.TAKING_SHAPE
            course.value = old["model.gate.last"]
            depth = abs(course.mean) / sqrt(old["alarm.usual.variance"] or np.inf)
            course.depth = depth if cause == causes.SHIFT and isfinite(depth) else 0.5
            course.inherited = 1
