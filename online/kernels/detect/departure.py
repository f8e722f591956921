"""Stage 2, the departure: how far off is the value, in units of the usual error, at four time scales?

Each gauge is a running mean of the residual less a slower level, so a stream may wander without departing.
"""

from math import inf, sqrt
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import greater, join, lane, least_of, lesser, load, store, where
from online.kernels.compiler.records import Below, Count, Matrix, Record, Vector
from online.kernels.detect.usual import TINY

# The gauges, one to a lane. The last has no level of its own: it compares with the expectation alone.
EVENT, BRIEF, SLOW, STANDING = range(4)
BRIEF_RATE, SLOW_RATE = 0.4, 0.12  # means over about 4 and 16 events
EVENT_MEMORY, BRIEF_MEMORY, SLOW_MEMORY = 6.0, 18.0, 66.0  # of the levels
SLEW = 5.0  # usual errors by which one event can pull a mean: an outlier is not a lasting departure
LEARNT = 4.0  # usual errors; a larger one teaches the scales and the levels no more

BANDS = 8  # of the expected value. Each has its own scales, since nights are quieter than days.
SCALE_MEMORY = 1000.0
RANGE_MEMORY = 20000.0  # of the expected values that the bands divide
BORROWED = 4.0  # events; a band starts from the scales of the one before it, and with this weight
UNSURE = 8.0  # a scale is doubled while it rests on so few events
STIR_MEMORY, STIR = 32.0, 0.5  # errors that have lately been large raise the scales, by this share
QUANTUM_SHARE = 0.2  # of its usual step, the least scale of a stream that seldom moves
DRIFT_MEMORY = 2000.0
CLIMBING = 0.7  # the mean sign of a gauge, for a stream that nearly always rises


class Departure(Record):
    means: Annotated[Vector, 4]
    levels: Annotated[Vector, 4]
    doubts: Annotated[Vector, 4]  # 1 when a level is unknown, fading as it is learnt
    drifts: Annotated[Vector, 4]  # the running mean of each gauge's sign
    scale: Annotated[Vector, 4]  # of the latest event: mean absolute errors
    stir: float = 1.0
    count: Count

    band: Annotated[int, Below(BANDS)]
    low: float = inf
    high: float = -inf
    scales: Annotated[Matrix, BANDS, 4]
    weights: Annotated[Vector, BANDS]
    ties: Annotated[Vector, BANDS]  # the share of values that repeat the one before
    quantum: float  # the usual size of a step that is not a tie


@inline
def forget_levels(departure: Departure) -> None:
    store(departure.means, 0, 0.0)
    store(departure.levels, 0, 0.0)
    store(departure.doubts, 0, join(1.0, 1.0, 1.0, 0.0))


@kernel
def forget_scales(departure: Departure) -> None:
    forget_levels(departure)
    departure.count, departure.low, departure.high = 0, inf, -inf
    store(departure.scale, 0, 0.0)
    for band in range(BANDS):
        departure.weights[band] = 0.0
        store(departure.scales[band], 0, 0.0)


@inline
def choose_band(departure: Departure, expected: float) -> None:
    """Bands are narrower at the low end, where the noise of counts changes fastest."""
    low, high, before = min(departure.low, expected), max(departure.high, expected), departure.band
    departure.low, departure.high = low + (high - low) / RANGE_MEMORY, high - (high - low) / RANGE_MEMORY
    span = max(high - low, 4 * BANDS * departure.scales[before][EVENT]) + TINY
    band = int(min(BANDS * sqrt((expected - low) / span), BANDS - 1.0)) if span < inf else 0
    if band == before:
        return
    departure.band = band
    if departure.weights[band] == 0:
        departure.weights[band] = min(departure.weights[before], BORROWED)
        departure.ties[band] = departure.ties[before]
        store(departure.scales[band], 0, load(departure.scales[before], 0))
    if departure.scales[band][STANDING] < departure.scales[before][STANDING] / 2:
        forget_levels(departure)  # what was a small error in the day would be a large one at night


@inline
def _cut(lanes: Any, limits: Any) -> Any:
    return lesser(greater(lanes, 0.0 - limits), limits)


@inline
def measure(departure: Departure, residual: float, rounding: float, learning: bool) -> Any:
    """Take in a residual, and return the gauges."""
    band, rates = departure.band, join(1.0, BRIEF_RATE, SLOW_RATE, BRIEF_RATE)
    learnt, weight = load(departure.scales[band], 0), departure.weights[band]
    least = join(1.0, 0.5, 0.25, 0.5) * (QUANTUM_SHARE * departure.ties[band] * departure.quantum)
    plain, doubts = greater(learnt, least) + rounding, load(departure.doubts, 0)
    stirred = plain * ((1 + UNSURE / (weight + 1)) * (1 + STIR * max(departure.stir - 1, 0.0)))
    scale = stirred + doubts * greater(lane(stirred, STANDING) - 0.5 * stirred, 0.0)
    store(departure.scale, 0, scale)

    # A stream that has never moved has no scale to cut by.
    reach = (
        greater(scale, lane(scale, EVENT)) if lane(plain, EVENT) > rounding or not learning else scale + inf
    )
    means, levels = load(departure.means, 0), load(departure.levels, 0)
    means = means + rates * _cut(residual - means, join(inf, SLEW, SLEW, SLEW) * reach)
    gaps = means - levels
    level_rates = join(1 / EVENT_MEMORY, 1 / BRIEF_MEMORY, 1 / SLOW_MEMORY, 0.0)
    store(departure.means, 0, means)
    store(departure.levels, 0, levels + level_rates * _cut(residual - levels, LEARNT * reach))
    store(departure.doubts, 0, where(doubts > 0.01, doubts - level_rates * doubts, 0.0))
    if learning:
        departure.count += 1
        departure.weights[band] = weight + 1
        sizes = lesser(abs(gaps), LEARNT * where(learnt > rounding, scale, reach))
        sizes = sizes * where(doubts > 0.01, stirred / scale, 1.0)
        store(departure.scales[band], 0, learnt + max(2 / (weight + 2), 1 / SCALE_MEMORY) * (sizes - learnt))
        departure.stir += (
            min(lane(sizes, EVENT) / lane(plain, EVENT), LEARNT) - departure.stir
        ) / STIR_MEMORY
        drifts, signs = load(departure.drifts, 0), where(gaps > 0.0, 1.0, -1.0)
        store(departure.drifts, 0, drifts + max(1 / departure.count, 1 / DRIFT_MEMORY) * (signs - drifts))
    return gaps / scale


@inline
def follow_steps(departure: Departure, step: float) -> None:
    band = departure.band
    rate = max(1 / (departure.weights[band] + 1), 1 / SCALE_MEMORY)
    departure.ties[band] += rate * ((step == 0) - departure.ties[band])
    if step > 0:
        quantum = departure.quantum or step
        departure.quantum = quantum + (min(step, LEARNT * quantum) - quantum) / 16


@inline
def is_climbing(departure: Departure) -> bool:
    return -least_of(0.0 - load(departure.drifts, 0)) > CLIMBING
