"""What a stream does at this time of the day and week: medians of its past, mixed by how well each has done.

A median learns a schedule, and passes over an incident.
"""

from math import floor, inf, isnan, nan, sqrt
from typing import Annotated, Any

from online.kernels.clock import DAY, HOUR
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import (
    greater,
    join,
    lane,
    least_of,
    lesser,
    load,
    root,
    store,
    total_of,
    where,
)
from online.kernels.compiler.records import Count, Flag, Matrix, Record, Vector
from online.kernels.detect.ring import MOST_SAMPLES, Ring, advance, gather, lay_out, median, slots_for, write
from online.kernels.detect.usual import TINY, clip

# The candidates, one to a lane: no season; the last seven days; the last seven days of the same kind, working
# day or weekend; the last four weeks.
FLAT, DAILY, ALIKE, WEEKLY = range(4)
REACH = 2  # slots on either side, by which a schedule may be early or late
WINDOW = 2 * REACH + 1
JITTER = 600.0  # seconds for which being early or late explains a departure
EDGE = 5.0  # usual errors from one slot to the next; more is the edge of a schedule
ONE_EDGE = 6.0
ERROR_DAYS = 7.0  # over which candidates are compared: a weekend must count
PLAUSIBLE = 0.02  # the least weight of a candidate
PRIOR_SLOTS = 8.0
LEEWAY = 2.0
STALE = 0.2  # the share of its level that counts against a candidate
SMOOTHING = 0.5  # the share of a slot's expectation that comes from its neighbours, away from edges

# A change of the clocks is suspected once it has explained half an hour, and adopted once it has explained a whole cycle.
SUSPECT, TRIAL = HOUR / 2, 20 * HOUR
TRIAL_GAIN = 3.0  # it must cut the errors by this factor
DOUBT = 3 * HOUR  # after which a trial that explains nothing is given up


class Season(Record):
    ring: Ring
    shift: float  # seconds; changes of the clocks that the times did not show

    # The slot in progress.
    slot: int
    sum: float
    count: float
    phase_sum: float
    value: float  # expected of it
    slope: float  # per slot
    low: float  # what is expected nearby, at an edge; else `value`
    high: float
    dissent: float  # how far from it a candidate that has done well may be
    revision: float  # by which learning from the last slot moved the expectation
    known: Flag  # 1 if this slot has been seen on a day of this kind
    phase: float = 0.5  # where in its slot an event usually falls
    excused: float  # seconds in a row that jitter has explained

    window: Annotated[Matrix, WINDOW, 4]  # the candidates' medians around the slot
    nearby: Annotated[Vector, WINDOW]  # their mixture
    levels: Annotated[Vector, 4]  # by which each median has lately been off
    sizes: Annotated[Vector, 4]  # each median's running mean
    errors: Annotated[Vector, 4]  # running means of |error|^1.5
    misses: Annotated[Vector, 4]  # of the slot before
    jerks: Annotated[Vector, 4]  # the same of the changes in the error
    weights: Annotated[Vector, 4]
    frozen: Flag  # 1 during a jump, which the weights must not move to meet
    shown: Flag  # 1 once some season has done far better than none
    scored: Count  # slots

    trial: float  # seconds since a change of the clocks became possible
    trial_errors: Annotated[Vector, 3]  # an hour earlier, as it is, and an hour later
    suspect: Flag  # 1 while one of the others does far better
    suspect_low: float  # what that one expects about now
    suspect_high: float


@kernel
def _medians(ring: Ring, slot: int, level: float) -> Any:
    """NaN where a candidate has none, as the flat one never does."""
    days = gather(ring, slot, 1, False, 7)
    daily = median(ring, days, level if days == 2 else nan)
    alike = median(ring, gather(ring, slot, 1, True, MOST_SAMPLES), daily)
    weeks = gather(ring, slot, 7, False, 4)
    weekly = (
        median(ring, weeks, alike if weeks == 2 else nan) if weeks > 1 else alike
    )  # one may have been an incident
    return join(nan, daily, alike, weekly)


@inline
def _most(lanes: Any) -> float:
    return -least_of(0.0 - lanes)


@inline
def _gains(season: Season, medians: Any, proportional: bool) -> Any:
    """A quantity that cannot be negative is off in proportion to its size."""
    least = abs(load(season.levels, 0)) + TINY
    gains = (abs(medians) + least) / (load(season.sizes, 0) + least)
    return where(gains * (1.0 if proportional else 0.0) > 0.0, gains, 1.0)


@inline
def _predictions(season: Season, medians: Any, level: float, proportional: bool) -> Any:
    """Each median plus its level."""
    predictions = medians + load(season.levels, 0) * _gains(season, medians, proportional)
    return where(medians == medians, predictions, level)


@inline
def _mixed(season: Season, medians: Any, level: float, proportional: bool) -> float:
    return level + total_of(
        load(season.weights, 0) * (_predictions(season, medians, level, proportional) - level)
    )


@inline
def _compared(running: Vector, sizes: Any, rate: float, limit: float, cap: float) -> Any:
    """Update running means of size^1.5, and return the least of them over each."""
    sizes = lesser(
        sizes - max(least_of(sizes) - limit, 0.0), cap
    )  # what none foresaw says nothing of which is best
    means = greater(load(running, 0) + rate * (sizes * root(sizes) - load(running, 0)), TINY)
    store(running, 0, means)
    return greater(least_of(means) / means, 1e-9)


@inline
def _score(season: Season, mean: float, level: float, proportional: bool, rate: float, limit: float) -> None:
    """Move each candidate's level at `rate` towards the slot's mean, and weigh the candidates anew."""
    medians = load(season.window[REACH], 0)
    if isnan(lane(medians, DAILY)) or limit == inf:
        return
    misses = mean - _predictions(season, medians, level, proportional)
    season.scored += 1
    young = 1 / season.scored
    sizes, levels = load(season.sizes, 0), load(season.levels, 0)
    moved = sizes + max(rate, young) * (abs(medians) - sizes)
    if proportional and season.scored > 1:  # the level keeps its proportion as the size moves
        levels = levels * ((moved + abs(levels) + TINY) / (sizes + abs(levels) + TINY))
    store(season.sizes, 0, moved)
    steps = (
        lesser(greater(misses, lesser(0.0 - levels, -limit)), greater(0.0 - levels, limit))
        / greater(_gains(season, medians, proportional), 1.0)
        * (max(rate, young) if rate and season.low == season.high else 0.0)
    )
    store(season.levels, 0, levels + steps)

    previous = load(season.misses, 0)
    store(season.misses, 0, misses)
    if not season.known:  # a first weekend says nothing of the candidates that are meant for it
        return
    # A candidate must get the level right, and add no jumps of its own.
    if season.errors[FLAT] == 0:
        store(season.errors, 0, limit * sqrt(limit) / 8)
        store(season.jerks, 0, limit * sqrt(limit) / 8)
    rate, cap = max(1 / (season.scored + PRIOR_SLOTS), 1 / (ERROR_DAYS * season.ring.per_day)), 100 * limit
    errors = _compared(
        season.errors, abs(misses) + STALE * where(medians == medians, abs(levels), 0.0), rate, limit, cap
    )
    jerks = _compared(season.jerks, abs(misses - previous), rate, limit, cap)
    weights = errors * jerks
    weights = weights * weights
    weights = weights * weights
    weights = where(weights > PLAUSIBLE * total_of(weights), weights, 0.0)
    if not season.frozen:
        store(season.weights, 0, weights / total_of(weights))


@kernel
def _try_clock_change(season: Season, mean: float, level: float, proportional: bool, usual: float) -> None:
    """After a large error, compare for a day with the season of an hour earlier and an hour later."""
    ring, errors = season.ring, season.trial_errors
    error, hour = max(season.low - mean, mean - season.high) - LEEWAY * usual, ring.per_day // 24
    if error > (errors[1] if season.trial else 0.0):
        season.trial = errors[0] = errors[1] = errors[2] = 0.0
    elif season.trial == 0:
        return
    season.trial += DAY / ring.per_day
    errors[1] += max(error, 0.0)
    season.suspect = 0
    for side in (0, 2):
        slot, low, high = season.slot + (side - 1) * hour, inf, -inf
        for near in range(slot - REACH, slot + REACH + 1, REACH):
            value = _mixed(
                season,
                _medians(ring, near if DAY / ring.per_day <= JITTER else slot, level),
                level,
                proportional,
            )
            low, high = min(low, value), max(high, value)
        errors[side] += max(max(low - mean, mean - high) - LEEWAY * usual, 0.0)
        if errors[side] * TRIAL_GAIN < errors[1] > hour * usual and season.trial >= SUSPECT:
            season.suspect, season.suspect_low, season.suspect_high = 1, low, high
            season.shift += (side - 1) * HOUR * (season.trial >= TRIAL)
    if season.trial >= (TRIAL if season.suspect else DOUBT):
        season.trial, season.suspect = 0.0, 0


@kernel
def close_slot(
    season: Season, level: float, proportional: bool, rate: float, limit: float, usual: float, zoned: bool
) -> None:
    if season.count:
        mean = season.sum / season.count
        write(season.ring, season.slot, mean)
        season.phase += (season.phase_sum / season.count - season.phase) / 4
        medians = load(season.window[REACH], 0)
        before = _mixed(season, medians, level, proportional)
        _score(season, mean, level, proportional, rate, limit)
        season.revision = _mixed(season, medians, level, proportional) - before
        if (
            not zoned
            and season.ring.per_day % 24 == 0
            and season.weights[FLAT] < 0.5
            and season.scored > 7 * season.ring.per_day
        ):
            _try_clock_change(season, mean, level, proportional, usual)
    season.sum = season.count = season.phase_sum = 0.0


@kernel
def open_slot(season: Season, slot: int, level: float, proportional: bool, usual: float) -> None:
    ring, window = season.ring, season.window
    advance(ring, slot)
    kept = WINDOW - 1 if slot == season.slot + 1 and ring.per_day > REACH else 0
    for i in range(WINDOW):
        medians = load(window[i + 1], 0) if i < kept else _medians(ring, slot + i - REACH, level)
        # A slot that has never been seen is taken to be like the one before it.
        store(window[i], 0, where(medians == medians, medians, load(window[i - 1], 0)) if i else medians)
    for i in range(REACH if isnan(window[0][DAILY]) else 0):
        store(window[i], 0, load(window[REACH], 0))
    season.slot = slot
    season.known = season.scored > 7 * ring.per_day or gather(ring, slot, 1, True, 1) > 0

    weights, nearby = load(season.weights, 0), season.nearby
    plausible = weights > (0.0 if season.scored > ring.per_day else -1.0)
    own = lows = highs = _predictions(season, load(window[REACH], 0), level, proportional)
    for i in range(WINDOW):
        predictions = _predictions(season, load(window[i], 0), level, proportional)
        nearby[i] = level + total_of(weights * (predictions - level))
        lows, highs = lesser(lows, predictions), greater(highs, predictions)
    earlier, before, value, after, later = nearby[0], nearby[1], nearby[2], nearby[3], nearby[4]
    season.dissent = max(_most(where(plausible, abs(own - value), 0.0)) - LEEWAY * usual, 0.0)
    jump = max(abs(before - earlier), abs(value - before), abs(after - value), abs(later - after))
    edge = max(jump, _most(where(plausible, highs - lows, 0.0)) / ONE_EDGE) > EDGE * usual
    fine = DAY / ring.per_day <= JITTER
    if fine and not edge:
        value += SMOOTHING * ((earlier + before + after + later) / 4 - value)
    season.low = season.high = season.value = value
    if fine and edge:
        season.low, season.high = (
            least_of(where(plausible, lows, value)),
            _most(where(plausible, highs, value)),
        )
    # Flat beside a flat stretch, so that a step stays a step.
    season.slope = clip((after - before) / 2, min(abs(value - before), abs(after - value)))


@inline
def position_of(season: Season, local: float) -> float:
    """In slots since 1970."""
    return (local + season.shift) / DAY * season.ring.per_day + 1e-6


@inline
def forget_levels(season: Season) -> None:
    season.scored, season.errors[FLAT] = 0, 0.0
    store(season.levels, 0, 0.0)
    store(season.weights, 0, join(1.0, 0.0, 0.0, 0.0))


@kernel
def start(season: Season, step: float, local: float, level: float) -> None:
    """Begin with no past, in slots that suit this step."""
    per_day = slots_for(step)
    lay_out(season.ring, per_day, floor((local + season.shift) / DAY * per_day), level, abs(level) or 1.0)
    season.slot = season.ring.newest - 2
    season.sum = season.count = season.phase_sum = season.trial = 0.0
    season.suspect = 0
    forget_levels(season)


@inline
def learn(season: Season, value: float, phase: float) -> None:
    season.sum += value
    season.count += 1
    season.phase_sum += phase


@kernel
def move_levels(season: Season, shift: float, proportional: bool) -> None:
    gains = _gains(season, load(season.window[REACH], 0), proportional)
    steps = lesser(
        greater(load(season.misses, 0), min(shift, 0.0)), max(shift, 0.0)
    )  # each as far as it was off
    store(season.levels, 0, load(season.levels, 0) + steps / greater(gains, 1.0))
    season.value, season.low, season.high = season.value + shift, season.low + shift, season.high + shift
