"""Stage 1, the expectation: what would the value be if nothing had happened?

It is a level and a season, on top of what the features say. A cumulative counter is judged by its increases.
"""

from math import floor, inf, isnan, nan

from online.kernels.clock import DAY, HOUR, Clock, local
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import load
from online.kernels.compiler.records import Count, Flag, Record
from online.kernels.detect.candidates import move_levels
from online.kernels.detect.ring import slots_for
from online.kernels.detect.season import JITTER, REACH, Season, close_slot, open_slot, position_of, start
from online.kernels.detect.usual import clip

# The memory of the level: long beside an incident, and short beside growth.
LEVEL_SECONDS, LEAST_EVENTS, UNTIMED_EVENTS = 12 * HOUR, 24.0, 1024.0
CLIMBING = 0.8  # the share of its values above its level, in a stream that nearly always rises
STEP_KNOWN, STEP_SURE = 4, 64  # events with a time; until the second, the slots follow the step closely
# A stream is a counter after so many rises. A fall undoes more, unless it is a reset: lone, and to under half.
RISES, FALL, LONE, LEAST_RISES = 24.0, 96.0, 4, -2000.0


class Expectation(Record):
    count: Count
    level: float
    lowest: float = inf  # of the values learnt
    above: float  # the share of values that lay above the level
    season: Season
    excused: float  # seconds in a row that a schedule's jitter has explained

    last: float = nan  # the latest target
    rises: float
    since_fall: Count
    counter: Flag

    # Of the latest event.
    seasonal: Flag
    phase: float
    at_edge: Flag


@inline
def is_counter(expectation: Expectation, y: float) -> bool:
    """Call it once for each target."""
    last, rises = expectation.last, expectation.rises
    reset = y < last / 2 and expectation.since_fall >= LONE
    step = 1.0 if y > last else 0.0 if not y < last else -LONE if reset else -FALL
    expectation.rises = min(max(rises + step, LEAST_RISES), 2 * FALL)
    expectation.since_fall = (expectation.since_fall + (y > last)) * (not y < last)
    return expectation.rises >= (0.0 if expectation.counter else RISES)


@inline
def increase(expectation: Expectation, clock: Clock, y: float) -> float:
    """A counter's increase for each step, also where samples are missing; NaN at a reset."""
    steps = max(floor(clock.since / clock.step + 0.5), 1) if clock.step else 1
    return (y - expectation.last) / steps if y >= expectation.last else nan


@kernel
def _turn(expectation: Expectation, clock: Clock, now: float, usual: float, limit: float, hold: int) -> None:
    season, per_day, wanted = expectation.season, expectation.season.ring.per_day, slots_for(clock.step)
    if not per_day / 3 <= wanted <= per_day * 3 or (wanted != per_day and clock.timed < STEP_SURE):
        start(season, clock.step, now, expectation.level)
    season.candidates.flat, season.candidates.proportional = expectation.level, expectation.lowest >= 0
    width = DAY / season.ring.per_day
    rate = 0.0 if hold else 1 / max(LEVEL_SECONDS / width, LEAST_EVENTS * min(clock.step / width, 1.0))
    if season.count:
        close_slot(season, rate, limit, usual, hold > 1, clock.zoned == 1 or clock.offset != 0)
    open_slot(season, floor(position_of(season, now)), usual)


@inline
def expect(
    expectation: Expectation, clock: Clock, time: float, usual: float, limit: float, hold: int
) -> float:
    """`usual` is the usual error, and `limit` the largest to learn. A `hold` of 1 keeps the levels, 2 all."""
    season = expectation.season
    expectation.seasonal = season.ring.cells > 0 and clock.timed >= STEP_KNOWN and clock.step > 0
    if not expectation.seasonal:
        return expectation.level
    season.revision = 0.0
    if not isnan(time):  # else it counts in the slot of the event before
        if not (0 <= position_of(season, local(clock, time)) - season.slot < 1 and season.ring.per_day):
            _turn(expectation, clock, local(clock, time), usual, limit, hold)
        expectation.phase = position_of(season, local(clock, time)) - season.slot
    expectation.at_edge = season.high > season.low
    if season.candidates.scored == 0:
        return expectation.level
    return season.value + season.slope * (expectation.phase - season.phase)


@inline
def excuse(expectation: Expectation, clock: Clock, value: float, expected: float) -> float:
    """What is expected, given that a schedule may run a little early or late."""
    season = expectation.season
    nearest = min(max(value, season.low), season.high) if expectation.at_edge else expected
    far = abs(nearest - expected) > max((season.high - season.low) / 2, season.dissent)
    expectation.excused = expectation.excused + clock.step if far else 0.0
    return nearest if expectation.excused < JITTER else expected


@inline
def follow(expectation: Expectation, clock: Clock, value: float, limit: float, held: bool) -> None:
    """Learn a value. During an incident the level is `held`; the season's medians need no such care."""
    season, rate = expectation.season, 1 / UNTIMED_EVENTS
    expectation.lowest = min(expectation.lowest, value)
    if expectation.seasonal:
        season.sum, season.count = season.sum + value, season.count + 1
        season.phase_sum += expectation.phase
        limit += abs(season.value - expectation.level)
        rate = min(clock.step * (1 / LEVEL_SECONDS), 1 / LEAST_EVENTS)
    if not held:
        step = clip(value - expectation.level, limit if expectation.count else inf)
        expectation.level += max(rate, 3 / (expectation.count + 3)) * step
        expectation.count += 1
        expectation.above += ((step > 0) - expectation.above) / min(
            expectation.count + LEAST_EVENTS, 4 * UNTIMED_EVENTS
        )


@inline
def is_climbing(expectation: Expectation) -> bool:
    return expectation.above > CLIMBING


@kernel
def accept(expectation: Expectation, shift: float) -> None:
    """Move to a new level at once."""
    season = expectation.season
    expectation.level += shift
    season.value, season.low, season.high = season.value + shift, season.low + shift, season.high + shift
    move_levels(season.candidates, load(season.window[REACH], 0), shift)
