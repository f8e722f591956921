"""Stage 4 for a stream: the course of one departure, from its onset until the value is back."""

from math import inf, isnan
from typing import Annotated

from online.kernels.clock import DAY, Clock
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Below, Count, Flag, Record, Vector

# Its causes. A jump is found by the gauges, a freeze by its ties, and the other three by the e-detector.
JUMP, SHIFT, SLOPES, NOISIER, FROZEN = range(1, 6)

SPIKE_EVENTS, SPIKE_SECONDS = 2, 600.0  # a spike is at most so many events, and shorter than so long
CALM = 12.0  # the log odds that it is over, at which it is
CALM_EVENTS, CALM_SECONDS = 8.0, 600.0  # it takes as many events, or as long, however plain the recovery
DEPTH_MEMORY, SMALLEST = 128.0, 0.3  # deviations; a departure is taken to be no smaller
MEAN_MEMORY = 32.0  # events
WORSE, WORSE_SPREADS = 1.6, 6.0  # times its mean so far, and beyond its own scatter
TAKING_SHAPE = 10  # events, in which a departure may deepen without being a new one
TRAIL = 32  # latest events, among which an onset is looked for
SETTLING_EVENTS, SETTLING_SECONDS = 1504, 3 * DAY  # a long weekend must pass without becoming the normal


class Course(Record):
    cause: int  # 0 between departures
    sign: float  # 1 or −1
    reset: Flag  # 1 for the fall of a stream that climbs, or a jump in warm-up; it raises no alert
    inherited: Flag  # 1 if state of format 1 had it, and had decided whether it pages
    unmoved: Flag  # 1 if it was the expectation that jumped, and not the value
    began: int
    began_time: float
    age: Count  # events since it was found
    off: Count  # events that showed it
    depth: float  # the mean of what events showed, in deviations
    calm: float
    urgency: float

    # In the target's units. An event's gap is its residual less `before`.
    before: float
    mean: float  # of the gaps
    spread: float
    peak: float  # the size of the largest
    total: float
    value: float  # lately
    worse: int  # events in a row that were far worse, signed like their gaps

    latest: Annotated[int, Below(TRAIL)]
    residuals: Annotated[Vector, TRAIL]
    times: Annotated[Vector, TRAIL]


@kernel
def open_course(
    course: Course, cause: int, began: int, began_time: float, before: float, mean: float
) -> None:
    course.cause, course.began, course.began_time = cause, began, began_time
    course.before, course.mean, course.sign = before, mean, 1.0 if mean > 0 else -1.0
    course.age = course.worse = course.reset = course.unmoved = course.inherited = 0
    course.calm = course.urgency = course.spread = course.total = course.peak = 0.0


@kernel
def open_jump(course: Course, number: int, sign: float, before: float) -> None:
    """Its onset is the likeliest step away from the residual `before`, among the events up to `number`."""
    total, best, length, mean = 0.0, -inf, 1, 0.0
    for events in range(1, TRAIL + 1):
        total += sign * (course.residuals[(course.latest + 1 - events) % TRAIL] - before)
        if total * abs(total) / events > best:
            best, length, mean = total * abs(total) / events, events, abs(total) / events
    open_course(
        course,
        JUMP,
        number + 1 - length,
        course.times[(course.latest + 1 - length) % TRAIL],
        before,
        sign * mean,
    )
    course.off = 0
    for back in range(1, length):  # the latest is counted as it is followed
        course.off += sign * (course.residuals[(course.latest - back) % TRAIL] - before) > mean / 2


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
    course.calm = max(course.calm + min(max(2 * line * (line - shown), -2 * cap), cap), 0.0)
    return course.calm < CALM


@kernel
def worsens(course: Course, clock: Clock, gap: float, value: float, band: float) -> bool:
    """Is this gap far beyond those so far? It must be the value that moved, and not the expectation."""
    size, sign = abs(course.mean), 1 if gap > 0 else -1
    margin = max((WORSE - 1) * size, band + WORSE_SPREADS * course.spread)
    course.total, course.peak = course.total + gap, max(course.peak, abs(gap))
    if course.age > TAKING_SHAPE and abs(gap) > size + margin and sign * (value - course.value) > margin / 2:
        course.worse = course.worse + sign if course.worse * sign > 0 else sign
        return not is_brief(abs(course.worse), clock)
    course.worse = 0
    if course.age <= TAKING_SHAPE and course.cause == JUMP:
        course.mean += (gap - course.mean) / 2
    else:
        rate = 1 / min(float(course.age) if course.cause == JUMP else MEAN_MEMORY, MEAN_MEMORY)
        course.spread += max(rate, 1 / course.age) * (
            min(abs(gap - course.mean), band + 2 * course.spread) - course.spread
        )
        course.mean += rate * (gap - course.mean)
    course.value += (value - course.value) / (2 if course.age <= TAKING_SHAPE else TAKING_SHAPE)
    return False


@inline
def has_settled(course: Course, clock: Clock, seasonal: bool) -> bool:
    if seasonal and not isnan(course.began_time):
        return clock.last - course.began_time >= SETTLING_SECONDS and course.age >= TAKING_SHAPE
    return course.age >= SETTLING_EVENTS
