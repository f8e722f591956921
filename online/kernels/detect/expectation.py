"""Stage 1, the expectation: what would the value be if nothing had happened?

It is a level and a season, on top of what the features or the watched model say. A cumulative counter is
judged by its increases.
"""

from math import floor, inf, isnan, nan

from online.kernels.clock import DAY, HOUR, Clock, local
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Count, Flag, Record
from online.kernels.detect.ring import slots_for
from online.kernels.detect.season import (
    JITTER,
    Season,
    close_slot,
    learn,
    move_levels,
    open_slot,
    position_of,
    start,
)
from online.kernels.detect.usual import clip

LEVEL_SECONDS = 12 * HOUR  # the memory of the level
LEVEL_EVENTS = 24.0  # at least
UNTIMED_EVENTS = 1024.0  # the same for a stream without a season
STEP_KNOWN = 4  # events with a time
# A counter rises this many times before it is taken for one, and each fall but a reset undoes as many.
RISES, MOST_RISES = 24.0, 2000.0
RESET_GAP = 4  # rises between two resets, at least


class Expectation(Record):
    count: Count
    level: float
    lowest: float = inf  # of the values learnt
    season: Season

    last: float = nan  # the latest target
    rises: float
    since_fall: Count  # rises
    counter: Flag

    # Of the latest event.
    seasonal: Flag
    phase: float
    at_edge: Flag


@inline
def is_counter(expectation: Expectation, y: float) -> bool:
    """Does the stream only rise, apart from lone falls to less than half? Call it once for each target."""
    last = expectation.last
    if y > last:
        expectation.rises, expectation.since_fall = (
            min(expectation.rises + 1, 8 * RISES),
            expectation.since_fall + 1,
        )
    elif y < last:
        reset = y < last / 2 and expectation.since_fall >= RESET_GAP
        expectation.rises = max(expectation.rises - (RESET_GAP if reset else 4 * RISES), -MOST_RISES)
        expectation.since_fall = 0
    return expectation.rises >= (0.0 if expectation.counter else RISES)


@inline
def increase(expectation: Expectation, clock: Clock, y: float) -> float:
    """A counter's increase for each step, also where samples are missing; NaN at a reset."""
    steps = max(floor(clock.since / clock.step + 0.5), 1) if clock.step else 1
    return (y - expectation.last) / steps if y >= expectation.last else nan


@inline
def level_rate(expectation: Expectation, clock: Clock) -> float:
    memory = max(LEVEL_SECONDS / clock.step, LEVEL_EVENTS) if expectation.seasonal else UNTIMED_EVENTS
    return max(1 / memory, 3 / (expectation.count + 3))


@kernel
def _turn(
    expectation: Expectation, clock: Clock, time: float, usual: float, limit: float, held: bool
) -> None:
    season, level, proportional = expectation.season, expectation.level, expectation.lowest >= 0
    per_day, wanted = season.ring.per_day, slots_for(clock.step)
    if not per_day / 3 <= wanted <= per_day * 3 or (
        wanted != per_day and expectation.count < 16 * STEP_KNOWN
    ):
        start(season, clock.step, local(clock, time), level)
    width = DAY / season.ring.per_day
    rate = 0.0 if held else 1 / max(LEVEL_SECONDS / width, LEVEL_EVENTS * min(clock.step / width, 1.0))
    close_slot(season, level, proportional, rate, limit, usual, clock.zoned == 1 or clock.offset != 0)
    open_slot(season, floor(position_of(season, local(clock, time))), level, proportional, usual)


@inline
def expect(
    expectation: Expectation, clock: Clock, time: float, usual: float, limit: float, held: bool
) -> float:
    """`usual` is the size of the usual error, and `limit` that of the largest to learn from."""
    season = expectation.season
    expectation.seasonal = season.ring.cells > 0 and clock.timed >= STEP_KNOWN and clock.step > 0
    expectation.at_edge = 0
    season.revision = 0.0
    if not expectation.seasonal:
        return expectation.level
    if not isnan(time):  # else it counts in the slot of the event before
        expectation.phase = position_of(season, local(clock, time)) - season.slot
        if not (0 <= expectation.phase < 1 and season.ring.per_day):
            _turn(expectation, clock, time, usual, limit, held)
            expectation.phase = position_of(season, local(clock, time)) - season.slot
    expectation.at_edge = season.high > season.low
    if season.scored == 0:
        return expectation.level
    return season.value + season.slope * (expectation.phase - season.phase)


@inline
def excuse(expectation: Expectation, clock: Clock, value: float, expected: float) -> float:
    """What is expected, given that a schedule may run a little early or late."""
    season = expectation.season
    nearest = min(max(value, season.low), season.high) if expectation.at_edge else expected
    far = abs(nearest - expected) > max((season.high - season.low) / 2, season.dissent)
    season.excused = season.excused + clock.step if far else 0.0
    return nearest if season.excused < JITTER else expected


@inline
def follow(expectation: Expectation, clock: Clock, value: float, limit: float, held: bool) -> None:
    """Learn a value. During an incident the level is `held`; the season's medians need no such care."""
    if expectation.seasonal:
        learn(expectation.season, value, expectation.phase)
    expectation.lowest = min(expectation.lowest, value)
    if not held:
        reach = limit + abs(expectation.season.value - expectation.level) * expectation.seasonal
        step = clip(value - expectation.level, reach) if expectation.count else value - expectation.level
        expectation.level += level_rate(expectation, clock) * step
        expectation.count += 1


@kernel
def accept(expectation: Expectation, shift: float) -> None:
    """Move to a new level at once."""
    expectation.level += shift
    move_levels(expectation.season, shift, expectation.lowest >= 0)


@kernel
def begin_anew(expectation: Expectation, clock: Clock, time: float) -> None:
    """What came before this time no longer says what to expect."""
    if expectation.season.ring.per_day and not isnan(time):
        expectation.season.ring.oldest = floor(position_of(expectation.season, local(clock, time))) + 1
