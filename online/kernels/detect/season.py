"""What a stream does at this time of the day and week, worked out once for each slot."""

from math import floor, inf, isnan
from typing import Annotated

from online.kernels.clock import DAY
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import least_of, load, store, where
from online.kernels.compiler.records import Flag, Matrix, Record
from online.kernels.detect import candidates as mixture
from online.kernels.detect.candidates import DAILY, FLAT, Candidates, guesses, medians_of, mixed
from online.kernels.detect.clock_change import Trial, try_hours
from online.kernels.detect.ring import Ring, advance, gather, lay_out, slots_for, write
from online.kernels.detect.usual import clip

JITTER, REACH = (
    600.0,
    2,
)  # the seconds, and the slots on either side, by which a schedule may be early or late
EDGE = 5.0  # usual errors from one slot to the next; more is the edge of a schedule
NOISE = 2.0  # usual errors, within which two expectations agree


class Season(Record):
    ring: Ring
    candidates: Candidates
    trial: Trial
    shift: float  # seconds; changes of the clocks that the times did not show
    window: Annotated[Matrix, 2 * REACH + 1, 4]  # the candidates' medians around the slot
    phase: float = 0.5  # where in its slot an event usually falls

    # The slot in progress.
    slot: int
    sum: float
    count: float
    phase_sum: float
    known: Flag  # 1 if it has been seen on a day of this kind
    value: float  # expected of it
    slope: float  # per slot
    low: float  # the range of what is expected nearby, at an edge; else `value`
    high: float
    dissent: float  # how far from `value` a plausible candidate lies
    revision: float  # by which learning from the slot before moved the expectation


@inline
def days_scored(season: Season) -> float:
    return season.candidates.scored / max(season.ring.per_day, 1)


@inline
def position_of(season: Season, local: float) -> float:
    """In slots since 1970."""
    return (local + season.shift) / DAY * season.ring.per_day + 1e-6


@kernel
def close_slot(season: Season, rate: float, limit: float, usual: float, frozen: bool, zoned: bool) -> None:
    """Levels learn at `rate`, from errors up to `limit`."""
    ring, candidates, medians = season.ring, season.candidates, load(season.window[REACH], 0)
    mean, before = season.sum / season.count, mixed(candidates, medians)
    write(ring, season.slot, mean)
    season.phase += (season.phase_sum / season.count - season.phase) / 4
    if isnan(season.window[REACH][DAILY]) or limit == inf:
        return
    misses = mean - guesses(candidates, medians)
    if season.known:  # a first weekend says nothing of the candidates that are meant for it
        mixture.weigh(candidates, misses, 7.0 * ring.per_day, limit, frozen)
    mixture.follow_levels(
        candidates, medians, misses, rate * (season.low == season.high and not season.trial.suspect), limit
    )
    season.revision = mixed(candidates, medians) - before
    if not zoned and ring.per_day % 24 == 0 and candidates.weights[FLAT] < 0.5 and days_scored(season) > 7:
        reach, error = REACH * (DAY / ring.per_day <= JITTER), max(season.low - mean, mean - season.high)
        season.shift += try_hours(
            season.trial, candidates, ring, season.slot, reach, mean, error, NOISE * usual
        )
    else:
        season.trial.seconds, season.trial.suspect = 0.0, 0


@inline
def _slide(season: Season, slot: int) -> None:
    """A slot that has never been seen is taken to be like the one before it."""
    ring, window = season.ring, season.window
    kept = 2 * REACH if slot == season.slot + 1 and ring.per_day > REACH else 0
    for i in range(2 * REACH + 1):
        medians = (
            load(window[i + 1], 0) if i < kept else medians_of(season.candidates, ring, slot + i - REACH)
        )
        store(window[i], 0, where(medians == medians, medians, load(window[i - 1], 0)) if i else medians)
    for i in range(REACH if isnan(window[0][DAILY]) else 0):
        store(window[i], 0, load(window[REACH], 0))


@kernel
def open_slot(season: Season, slot: int, usual: float) -> None:
    ring, window, candidates = season.ring, season.window, season.candidates
    advance(ring, slot)
    _slide(season, slot)
    season.slot, season.sum, season.count, season.phase_sum = slot, 0.0, 0.0, 0.0
    season.known = days_scored(season) > 7 or gather(ring, slot, 1, True, 1) > 0
    earlier, before = mixed(candidates, load(window[0], 0)), mixed(candidates, load(window[1], 0))
    after, later = mixed(candidates, load(window[3], 0)), mixed(candidates, load(window[4], 0))
    value, own = mixed(candidates, load(window[REACH], 0)), guesses(candidates, load(window[REACH], 0))
    plausible = load(candidates.weights, 0) > (0.0 if days_scored(season) > 1 else -1.0)  # at first, all are
    season.dissent = max(-least_of(where(plausible, 0.0 - abs(own - value), 0.0)) - NOISE * usual, 0.0)
    # Flat beside a flat stretch, so that a step stays a step.
    season.slope = clip((after - before) / 2, min(abs(value - before), abs(after - value)))
    season.low = season.high = season.value = value
    if DAY / ring.per_day > JITTER:
        return
    if max(abs(before - earlier), abs(value - before), abs(after - value), abs(later - after)) > EDGE * usual:
        season.low = min(earlier, before, value, after, later) - season.dissent
        season.high = max(earlier, before, value, after, later) + season.dissent
    else:  # neighbours halve a median's noise
        season.low = season.high = season.value = value / 2 + (earlier + before + after + later) / 8


@kernel
def start(season: Season, step: float, local: float, level: float) -> None:
    """Begin with no past, in slots that suit this step."""
    per_day = slots_for(step)
    lay_out(season.ring, per_day, floor((local + season.shift) / DAY * per_day), level, abs(level) or 1.0)
    season.slot, season.count = season.ring.newest - 2, 0.0
    mixture.forget_candidates(season.candidates)
