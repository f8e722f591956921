"""Stage 5, the page: must someone be woken?"""

from math import log10

from online.kernels.clock import WEEK, Clock
from online.kernels.compiler.jit import inline, kernel
from online.kernels.detect.course import FROZEN, JUMP, SPIKE_SECONDS
from online.kernels.detect.departure import EVENT, is_climbing
from online.kernels.detect.detector import Detector
from online.kernels.detect.incident import Alarm
from online.kernels.detect.surprise import ALERT

ASSUMED_GAP = 60.0  # seconds between the events of a stream without times
ORDINARY = 2.5  # decades of surprise; each event adds to the urgency what it has beyond this
MOST_URGENT, RELIEF = 2.5, 0.5  # but no more than this, so that it takes some minutes to page
PACE = 0.5  # an event of a slow stream counts for this power of its minutes
URGENCY_PER_DECADE = 1.2  # of the events for each false page
FREE_DECADES = 0.0
CAUTION = 10.0  # a budget of one page a week should seldom be spent, not be spent on average
FLAT = 0.5  # the share of ties from which a stream has no noise to measure a change by
MATERIAL = 0.01  # the least change in such a stream: of its level or, at zero, of a ratio's whole range
GRADUAL = 2400.0  # seconds from its onset to its alert, of what may be a cycle's first turn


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
    course, lasting, minutes = detector.course, detector.lasting, max(clock.step / 60, 1.0) ** PACE
    if course.cause == FROZEN:
        decades = ALERT
    needed = URGENCY_PER_DECADE * (log10(alarm.page_every) - FREE_DECADES)
    urgency = course.urgency + minutes * min(max(decades - ORDINARY, -RELIEF), MOST_URGENT)
    course.urgency = min(max(urgency, 0.0), max(needed, 0.0))
    proven = lasting.wealth >= CAUTION * alarm.page_every
    return urgency >= needed or (
        proven
        and (
            course.cause != JUMP
            or (course.off > 10 and max(lasting.prominences[0], lasting.prominences[1]) > 1)
        )
    )


@inline
def _is_trifle(detector: Detector, clock: Clock) -> bool:
    """In a stream that hardly ever moves, any move is a surprise: one failed request, or a page of memory."""
    value, rest = detector.previous, detector.rest
    if detector.departure.ties[detector.departure.band] < FLAT:
        return False
    if rest:
        return abs(value - rest) < MATERIAL * abs(rest)
    fleeting = detector.away * (clock.step or ASSUMED_GAP) <= SPIKE_SECONDS
    return fleeting and (abs(value) < MATERIAL or detector.still + 1 >= detector.away)


@inline
def _may_be_schedule(detector: Detector, clock: Clock) -> bool:
    """Could this be what the stream does anyway, at a time of the week that it has not shown yet?"""
    course, departure, season = detector.course, detector.departure, detector.expectation.season
    value, band = detector.previous, detector.reach
    if clock.last < detector.blurred_until and detector.low < detector.value < detector.high:
        return True
    young = detector.expectation.seasonal and 0 < season.scored < 8 * season.ring.per_day
    rough = course.cause != JUMP and (season.weights[0] < 0.5 or is_climbing(departure))
    if young and (course.unmoved or (rough and course.cause != FROZEN)):
        return True
    leeway = band + (departure.high - departure.low) / 10
    familiar = season.scored > 0 and departure.low - band < value < departure.high + 2 * leeway
    if season.known or not detector.expectation.seasonal:
        return season.suspect == 1 and season.suspect_low - leeway < value < season.suspect_high + leeway
    return familiar or (abs(detector.surprise.decades[EVENT]) < ALERT and course.cause == JUMP)


@kernel
def is_held_back(detector: Detector, clock: Clock) -> bool:
    return detector.course.inherited == 1 or _is_trifle(detector, clock) or _may_be_schedule(detector, clock)
