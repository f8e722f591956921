"""Stage 4 for a stream: the course of one departure, from its onset until the value is back."""

from math import isnan

from online.kernels.clock import DAY, Clock
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Count, Flag, Record
from online.kernels.detect.usual import clip

# Its causes. A jump is found by the gauges, a freeze by its ties, and the other three by the e-detector.
JUMP, SHIFT, SLOPES, NOISIER, FROZEN = range(1, 6)

SPIKE_EVENTS, SPIKE_SECONDS = 2, 600.0  # a spike is at most so many events, and shorter than so long
CALM = 12.0  # the log odds that it is over, at which it is
CALM_EVENTS, CALM_SECONDS = 8.0, 600.0  # it takes as many events, or as long, however plain the recovery
DEPTH_MEMORY, SMALLEST = 128.0, 0.3  # deviations; a departure is taken to be no smaller
WORSE, WORSE_AFTER = 1.6, 10  # times its depth so far, after so many events
SETTLING_EVENTS, SETTLING_SECONDS = 1504, 3 * DAY  # a long weekend must pass without becoming the normal


class Course(Record):
    cause: int  # 0 between departures
    sign: float  # 1 or −1
    muted: Flag  # 1 if it is followed without an alert
    inherited: Flag  # 1 if state of format 1 had it, and had decided whether it pages
    began: int
    began_time: float
    age: Count  # events since it was found
    off: Count  # events that showed it
    before: float  # the residual before the onset
    depth: float  # the mean of what events showed, in deviations
    mean: float  # of the residual less `before`, in the target's units
    value: float  # the running mean of the value
    calm: float
    worse: Count  # events in a row that were far worse
    urgency: float


@kernel
def open_course(
    course: Course, cause: int, sign: float, began: int, began_time: float, before: float
) -> None:
    course.cause, course.sign, course.before = cause, sign, before
    course.began, course.began_time = began, began_time
    course.age = course.off = course.worse = course.muted = course.inherited = 0
    course.calm = course.urgency = 0.0


@inline
def is_brief(events: int, clock: Clock) -> bool:
    return events <= SPIKE_EVENTS and events * clock.step < SPIKE_SECONDS


@kernel
def endures(course: Course, clock: Clock, shown: float, least: float, most: float) -> bool:
    """Take in how much of its cause an event shows, in deviations. Returns False once the departure is over.

    An event is back if it shows under half of the depth so far, held between `least` and `most`.
    """
    line = max(min(course.depth / 2, most), least, SMALLEST / 2)
    course.age += 1
    course.off += shown > line
    course.depth += (shown - course.depth) / min(course.age + 2.0, DEPTH_MEMORY)
    # The log likelihood ratio of no departure against one of twice the line.
    cap = CALM * min(max(clock.step / CALM_SECONDS, 1 / CALM_EVENTS), 1.0)
    course.calm = max(course.calm + clip(2 * line * (line - shown), cap), 0.0)
    return course.calm < CALM


@kernel
def worsens(course: Course, clock: Clock, gap: float, value: float, band: float) -> bool:
    """Take in an event's distance from what was expected. It must be the value that moved, not the expectation."""
    size = course.sign * course.mean
    moved = course.sign * (value - course.value) > max((WORSE - 1) * size, band)
    if course.age > WORSE_AFTER and course.sign * gap > max(WORSE * size, size + band) and moved:
        course.worse += 1
        return not is_brief(course.worse, clock)
    course.worse = 0
    course.mean += (gap - course.mean) * (0.5 if course.age <= WORSE_AFTER else 1 / min(course.age, 32))
    course.value += (value - course.value) / 2
    return False


@inline
def has_settled(course: Course, clock: Clock, seasonal: bool) -> bool:
    if seasonal and not isnan(course.began_time):
        return clock.last - course.began_time >= SETTLING_SECONDS and course.age >= CALM_EVENTS
    return course.age >= SETTLING_EVENTS
