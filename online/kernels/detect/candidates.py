"""Four guesses at a slot's mean, and their weights. A median learns a schedule, and passes over an incident."""

from math import nan, sqrt
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import greater, join, least_of, lesser, load, root, store, total_of, where
from online.kernels.compiler.records import Count, Flag, Record, Vector
from online.kernels.detect.ring import MOST_SAMPLES, Ring, gather, median
from online.kernels.detect.usual import TINY

# One to a lane: no season; the last 7 days; the last working days, or weekend days; the last 4 weeks.
FLAT, DAILY, ALIKE, WEEKLY = range(4)
PRIOR_SLOTS = 8.0  # for which all count as equally good
STALE = 0.2  # of its level, counted as error: the medians of a trend lag far behind it
PLAUSIBLE = 0.02  # a smaller weight is dropped, or it would leak a share of a nightly job
GLARING = 100.0  # times the errors that levels learn from; a missed job must count for far more than noise


class Candidates(Record):
    flat: float  # the stream's level
    proportional: Flag  # 1 for a quantity that cannot be negative: it is off in proportion to its size
    levels: Annotated[Vector, 4]  # by which each median has lately been off
    sizes: Annotated[Vector, 4]  # each median's running mean
    misses: Annotated[Vector, 4]  # at the last slot
    errors: Annotated[Vector, 4]  # running means of |miss|^1.5
    jerks: Annotated[Vector, 4]  # the same of the misses' changes: a candidate must add no jumps of its own
    weights: Annotated[Vector, 4]
    scored: Count  # slots


@kernel
def medians_of(candidates: Candidates, ring: Ring, slot: int) -> Any:
    """NaN where a candidate has none. One or two samples may hold an incident, so the candidate before decides."""
    days = gather(ring, slot, 1, False, 7)
    daily = median(ring, days, candidates.flat if days == 2 else nan)
    alike = median(ring, gather(ring, slot, 1, True, MOST_SAMPLES), daily)
    weeks = gather(ring, slot, 7, False, 4)
    return join(nan, daily, alike, median(ring, weeks * (weeks > 1), alike if weeks <= 2 else nan))


@inline
def _gains(candidates: Candidates, medians: Any) -> Any:
    least = abs(load(candidates.levels, 0)) + TINY
    gains = (abs(medians) + least) / (load(candidates.sizes, 0) + least)
    return where(gains * float(candidates.proportional) > 0.0, gains, 1.0)


@inline
def guesses(candidates: Candidates, medians: Any) -> Any:
    levelled = medians + load(candidates.levels, 0) * _gains(candidates, medians)
    return where(medians == medians, levelled, candidates.flat)


@inline
def mixed(candidates: Candidates, medians: Any) -> float:
    flat = candidates.flat
    return flat + total_of(load(candidates.weights, 0) * (guesses(candidates, medians) - flat))


@inline
def _ranks(running: Vector, sizes: Any, rate: float, limit: float) -> Any:
    """The least running mean over each. What no candidate foresaw says nothing of which is best."""
    sizes = lesser(sizes - max(least_of(sizes) - limit, 0.0), GLARING * limit)
    means = greater(load(running, 0) + rate * (sizes * root(sizes) - load(running, 0)), TINY)
    store(running, 0, means)
    return greater(least_of(means) / means, 1e-9)


@inline
def weigh(candidates: Candidates, misses: Any, memory: float, limit: float, frozen: bool) -> None:
    """Compare them over `memory` slots. `frozen` weights do not move to meet an incident."""
    if candidates.errors[FLAT] == 0:
        store(candidates.errors, 0, limit * sqrt(limit) / PRIOR_SLOTS)
        store(candidates.jerks, 0, limit * sqrt(limit) / PRIOR_SLOTS)
    rate = 1 / min(candidates.scored + PRIOR_SLOTS, memory)
    stale = join(0.0, STALE, STALE, STALE) * abs(load(candidates.levels, 0))
    weights = _ranks(candidates.errors, abs(misses) + stale, rate, limit)
    weights = weights * _ranks(candidates.jerks, abs(misses - load(candidates.misses, 0)), rate, limit)
    weights = (weights * weights) * (weights * weights)
    weights = where(weights > PLAUSIBLE * total_of(weights), weights, 0.0)
    if not frozen:
        store(candidates.weights, 0, weights / total_of(weights))


@inline
def follow_levels(candidates: Candidates, medians: Any, misses: Any, rate: float, limit: float) -> None:
    """A level moves by `limit` at most, but can always shrink. At a `rate` of 0 it is held."""
    candidates.scored += 1
    sizes, levels, young = load(candidates.sizes, 0), load(candidates.levels, 0), 1 / candidates.scored
    moved = sizes + max(rate, young) * (where(medians == medians, abs(medians), 0.0) - sizes)
    if candidates.proportional and candidates.scored > 1:  # a level keeps its proportion as the size moves
        levels = levels * ((moved + abs(levels) + TINY) / (sizes + abs(levels) + TINY))
    store(candidates.sizes, 0, moved)
    steps = lesser(greater(misses, lesser(0.0 - levels, -limit)), greater(0.0 - levels, limit))
    steps = steps / greater(_gains(candidates, medians), 1.0) * (max(rate, young) if rate else 0.0)
    store(candidates.levels, 0, levels + steps)
    store(candidates.misses, 0, misses)


@kernel
def move_levels(candidates: Candidates, medians: Any, shift: float) -> None:
    """Each moves as far as it was off, up to `shift`."""
    steps = lesser(greater(load(candidates.misses, 0), min(shift, 0.0)), max(shift, 0.0))
    store(
        candidates.levels, 0, load(candidates.levels, 0) + steps / greater(_gains(candidates, medians), 1.0)
    )


@inline
def copy_standings(source: Candidates, target: Candidates) -> None:
    """All that says how good each is, but not how far off it has lately been."""
    store(target.sizes, 0, load(source.sizes, 0))
    store(target.errors, 0, load(source.errors, 0))
    store(target.jerks, 0, load(source.jerks, 0))
    store(target.weights, 0, load(source.weights, 0))
    target.scored = source.scored


@inline
def forget_candidates(candidates: Candidates) -> None:
    candidates.scored, candidates.errors[FLAT] = 0, 0.0
    store(candidates.levels, 0, 0.0)
    store(candidates.weights, 0, join(1.0, 0.0, 0.0, 0.0))
