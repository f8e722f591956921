"""Stage 5, the page: must someone be woken?"""

from math import log10, sqrt

from online.kernels.clock import WEEK, Clock
from online.kernels.compiler.jit import inline, kernel
from online.kernels.detect.candidates import FLAT
from online.kernels.detect.clock_change import GAIN
from online.kernels.detect.course import FROZEN, JUMP, SHIFT, SPIKE_SECONDS, TAKING_SHAPE
from online.kernels.detect.departure import EVENT
from online.kernels.detect.detector import Detector
from online.kernels.detect.expectation import is_climbing
from online.kernels.detect.incident import Alarm
from online.kernels.detect.lasting import level_prominence
from online.kernels.detect.season import days_scored
from online.kernels.detect.surprise import ALERT

ASSUMED_GAP = 60.0  # seconds between the events of a stream without times
# Each event adds to the urgency its decades of surprise beyond the ordinary, within these bounds, so that a
# page takes some minutes. It pages at the budget's own decades, plus this.
ORDINARY, RELIEF, MOST_URGENT, SURELY = 2.0, 0.5, 3.0, 1.0
CAUTION = 10.0  # times the budget, for the e-detector: it should seldom be spent, not be spent on average
MATERIAL = 0.01  # the least change in a stream of mostly ties: of its level or, at zero, of a ratio's range


@inline
def share_budget(alarm: Alarm, clock: Clock, streams_per_page: float, untimed_page_every: float) -> None:
    """A stream outside a fleet has the budget of a fleet of one."""
    if clock.gap > 0:
        alarm.page_every = (streams_per_page or 1.0) * WEEK / clock.gap
    else:
        alarm.page_every = untimed_page_every or WEEK / ASSUMED_GAP


@kernel
def is_urgent(detector: Detector, alarm: Alarm, clock: Clock, decades: float) -> bool:
    """Take in an event's surprise. A stricter budget needs more of it, or for longer, or more evidence."""
    course, lasting, needed = detector.course, detector.lasting, max(log10(alarm.page_every) + SURELY, 0.0)
    added = min(max((ALERT if course.cause == FROZEN else decades) - ORDINARY, -RELIEF), MOST_URGENT)
    course.urgency = min(max(course.urgency + added * sqrt(max(clock.step / 60, 1.0)), 0.0), needed)
    lasts = course.cause != JUMP or (course.off > TAKING_SHAPE and level_prominence(lasting) > 1)
    return course.urgency >= needed or (lasts and lasting.wealth >= CAUTION * alarm.page_every)


@inline
def _is_trifle(detector: Detector, clock: Clock) -> bool:
    """In a stream that hardly ever moves, any move is a surprise: one failed request, or a page of memory."""
    value, rest = detector.latest, detector.rest
    if detector.departure.ties[detector.departure.band] < 0.5:
        return False
    if rest:
        return abs(value - rest) < MATERIAL * abs(rest)
    fleeting = detector.away * (clock.step or ASSUMED_GAP) <= SPIKE_SECONDS
    return fleeting and (abs(value) < MATERIAL or detector.still + 1 >= detector.away)


@inline
def _may_be_schedule(detector: Detector, clock: Clock) -> bool:
    """Could this be what the stream does anyway, in a season that is not well known yet?"""
    course, departure, season, value = (
        detector.course,
        detector.departure,
        detector.expectation.season,
        detector.latest,
    )
    leeway = detector.reach + (departure.high - departure.low) / 10
    if clock.last < detector.blurred_until and detector.low < detector.value < detector.high:
        return True
    unexplained = max(season.trial.low - value, value - season.trial.high) - detector.reach
    if season.trial.suspect and (
        course.cause == SHIFT or GAIN * unexplained < min(abs(course.mean), abs(value))
    ):
        return True
    if 0 < days_scored(season) < 8:  # medians of a few days jump, and are off for hours
        rough = season.candidates.weights[FLAT] < 0.5 or is_climbing(detector.expectation)
        if course.unmoved or (rough and course.cause not in (JUMP, FROZEN)):
            return True
    familiar = (
        days_scored(season) > 0 and departure.low - detector.reach < value < departure.high + 2 * leeway
    )
    gradual = course.cause == JUMP and abs(detector.surprise.decades[EVENT]) < ALERT
    return not season.known and (familiar or gradual)


@kernel
def is_held_back(detector: Detector, clock: Clock) -> bool:
    seasonal = detector.expectation.seasonal == 1
    return (
        detector.course.inherited == 1
        or _is_trifle(detector, clock)
        or (seasonal and _may_be_schedule(detector, clock))
    )
