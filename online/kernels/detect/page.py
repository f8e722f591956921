"""Stage 5, the page: must someone be woken?"""

from math import log10

from online.kernels.clock import WEEK, Clock
from online.kernels.compiler.jit import inline, kernel
from online.kernels.detect.course import SPIKE_SECONDS, Course
from online.kernels.detect.incident import Alarm

ASSUMED_GAP = 60.0  # seconds between the events of a stream without times
ORDINARY = 2.5  # decades of surprise; each event adds to the urgency what it has beyond this
MOST_URGENT = 2.5  # but no more than this in a minute, so that it takes some minutes to page
URGENCY_PER_DECADE = 1.2  # of the events for each false page
FREE_DECADES = 0.0
CAUTION = 10.0  # a budget of one page a week should seldom be spent, not be spent on average
FLAT = 0.9  # the share of ties from which a stream has no noise to measure a change by
MATERIAL = 0.01  # the least change in such a stream: of its level or, at zero, of a ratio's whole range


@inline
def share_budget(alarm: Alarm, clock: Clock, streams_per_page: float, untimed_page_every: float) -> None:
    """A stream outside a fleet has the budget of a fleet of one."""
    if clock.gap > 0:
        alarm.page_every = (streams_per_page or 1.0) * WEEK / clock.gap
    else:
        alarm.page_every = untimed_page_every or WEEK / ASSUMED_GAP


@kernel
def is_urgent(course: Course, alarm: Alarm, clock: Clock, decades: float) -> bool:
    """Take in the surprise of an event during a jump. A stricter budget needs more of it, or for longer."""
    minutes = max(clock.step / 60, 1.0) ** 0.5
    course.urgency = max(course.urgency + minutes * min(max(decades - ORDINARY, -0.5), MOST_URGENT), 0.0)
    return course.urgency >= URGENCY_PER_DECADE * (log10(alarm.page_every) - FREE_DECADES)


@inline
def is_proven(alarm: Alarm, wealth: float) -> bool:
    """Is the e-detector's evidence enough for the budget?"""
    return wealth >= CAUTION * alarm.page_every


@kernel
def is_trifle(course: Course, clock: Clock, ties: float, value: float, expected: float, still: int) -> bool:
    """In a stream that hardly ever moves, any move is a surprise: one failed request, or a page of memory."""
    if ties < FLAT:
        return False
    if abs(expected) > MATERIAL * abs(value):
        return abs(value - expected) < MATERIAL * abs(expected)
    fleeting = course.age * (clock.step or ASSUMED_GAP) <= SPIKE_SECONDS
    return fleeting and (abs(value) < MATERIAL or still + 1 >= course.age)
