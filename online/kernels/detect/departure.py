"""Stage 2, the departure: how far off is the value, in units of the usual error, at four time scales?

Each gauge is a running mean of the residual less a slower level, so a stream may wander without departing.
"""

from math import inf, sqrt
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import greater, join, lane, least_of, lesser, load, store, where
from online.kernels.compiler.records import Below, Count, Record, Vector
from online.kernels.detect.usual import TINY

# The gauges, one to a lane. The last has no level of its own: it compares with the expectation alone.
EVENT, BRIEF, SLOW, STANDING = range(4)
BRIEF_RATE, SLOW_RATE = 0.6, 0.12  # means over about 2 and 16 events
EVENT_MEMORY, BRIEF_MEMORY, SLOW_MEMORY = 6.0, 40.0, 66.0  # of the levels
WHITE = (1.0, 0.65, 0.25, 0.65)  # the gauges' relative sizes on white noise
SLEW = 5.0  # usual errors by which one event can pull a mean: an outlier is no lasting departure
LEARNT = 4.0  # usual errors; a larger one teaches the scales and the levels no more

BANDS = 8  # of the expected value. Each has its own scale, since nights are quieter than days.
SCALE_MEMORY, SHAPE_MEMORY = 1000.0, 2000.0
RANGE_MEMORY = 20000.0  # of the expected values that the bands divide
UNSURE = 6.0  # a scale is doubled while it rests on so few events
STIR_MEMORY, STIR = 32.0, 0.25  # errors that have lately been large raise the scales, by this share
WIDEN = 1.0
DISSENT, FIRST_SCALE = 2.0, 0.05
FORGET, BAND_SPAN = 2.0, 32.0
QUANTUM_SHARE = 0.2  # of its usual step, the least scale of a stream that seldom moves
CLIMBING = 0.7  # the mean sign of a gauge, in a stream that nearly always rises


class Departure(Record):
    count: Count
    means: Annotated[Vector, 4]
    levels: Annotated[Vector, 4]
    doubts: Annotated[Vector, 4]  # 1 when a level is unknown, fading as it is learnt
    drifts: Annotated[Vector, 4]  # the running mean of each gauge's sign
    shape: Annotated[Vector, 4] = 1.0  # each gauge's usual size, over that of one event
    usual: float  # the size of a residual
    stir: float = 1.0  # recent errors over the usual
    scale: Annotated[Vector, 4]  # of each gauge at the latest event: its mean absolute size

    band: Annotated[int, Below(BANDS)]
    expected: float
    low: float = inf
    high: float = -inf
    scales: Annotated[Vector, BANDS]
    weights: Annotated[Vector, BANDS]
    ties: Annotated[Vector, BANDS]  # the share of values that repeat the one before
    hush: float = 1.0  # the scale of the best known band over that of this one
    quantum: float  # the usual size of a step that is not a tie


@inline
def forget_levels(departure: Departure) -> None:
    store(departure.means, 0, 0.0)
    store(departure.levels, 0, 0.0)
    store(departure.doubts, 0, join(1.0, 1.0, 1.0, 0.0))


@kernel
def forget_scales(departure: Departure) -> None:
    forget_levels(departure)
    departure.count, departure.low, departure.high, departure.hush = 0, inf, -inf, 1.0
    departure.quantum = 0.0
    store(departure.scale, 0, 0.0)
    store(departure.shape, 0, 1.0)
    for band in range(BANDS):
        departure.weights[band] = departure.scales[band] = 0.0


@kernel
def _change_band(departure: Departure, band: int, distance: float) -> None:
    before, scales, weights = departure.band, departure.scales, departure.weights
    departure.band = band
    if weights[band] == 0:
        scales[band], departure.ties[band] = (
            max(scales[before], FIRST_SCALE * distance),
            departure.ties[before],
        )
        weights[band] = min(weights[before], UNSURE / 2)
    if scales[band] < scales[before] / 2:  # what was a small error by day would be a large one at night
        forget_levels(departure)


@inline
def even_out(departure: Departure) -> None:
    """Measure this band against the one that is best known."""
    scales, known = departure.scales, 0
    for band in range(BANDS):
        known = band if departure.weights[band] > departure.weights[known] else known
    departure.hush = (
        scales[known] / max(scales[departure.band], scales[known] / 32) if scales[known] > 0 else 1.0
    )


@inline
def revise_levels(departure: Departure, revision: float) -> None:
    """The expectation has moved, and the value has not."""
    store(departure.means, 0, load(departure.means, 0) - revision)
    store(departure.levels, 0, load(departure.levels, 0) - join(revision, revision, revision, 0.0))


@kernel
def loosen_scales(departure: Departure) -> None:
    departure.count = min(departure.count, int(UNSURE**2))
    for band in range(BANDS):
        departure.weights[band] = min(departure.weights[band], UNSURE**2)


@inline
def choose_band(departure: Departure, expected: float) -> None:
    """Bands are narrower at the low end, where the noise of counts changes fastest."""
    low, high = min(departure.low, expected), max(departure.high, expected)
    departure.low, departure.high = low + (high - low) / RANGE_MEMORY, high - (high - low) / RANGE_MEMORY
    span = max(high - low, BAND_SPAN * departure.scale[EVENT]) + TINY
    band = (
        int(min(BANDS * sqrt((expected - low) / span), BANDS - 1.0)) if low <= expected and span < inf else 0
    )
    if band != departure.band:
        _change_band(departure, band, abs(expected - departure.expected))
        even_out(departure)
    departure.expected = expected


@inline
def _cut(lanes: Any, limits: Any) -> Any:
    return lesser(greater(lanes, 0.0 - limits), limits)


@inline
def _learn(departure: Departure, gaps: Any, plain: Any, reach: Any) -> None:
    band, sizes, unit = departure.band, lesser(abs(gaps), LEARNT * reach), lane(plain, EVENT)
    departure.count += 1
    departure.weights[band] += 1
    size, shape, drifts = lane(sizes, EVENT), load(departure.shape, 0), load(departure.drifts, 0)
    # The first events are soon forgotten: they met an expectation that knew nothing.
    rate = max(FORGET / (departure.weights[band] + FORGET - 1), 1 / SCALE_MEMORY)
    departure.scales[band] += rate * (size - departure.scales[band])
    departure.stir += (min(size / unit, LEARNT) - departure.stir) / STIR_MEMORY
    rate = max(FORGET / (departure.count + UNSURE), 1 / SHAPE_MEMORY)
    known = where(load(departure.doubts, 0) > 0.5, 0.0, join(0.0, rate, rate, rate))
    store(departure.shape, 0, shape + known * (lesser(sizes / unit, LEARNT * greater(shape, 1.0)) - shape))
    store(departure.drifts, 0, drifts + rate * (where(gaps > 0.0, 1.0, -1.0) - drifts))


@inline
def measure(
    departure: Departure, residual: float, blur: float, dissent: float, learning: bool, young: bool
) -> Any:
    """Take in a residual, and return the gauges. No error as small as `blur` means anything.

    `dissent` is how far the expectation itself may be out.
    """
    band, doubts = departure.band, load(departure.doubts, 0)
    least = join(*WHITE) * (QUANTUM_SHARE * departure.ties[band] * departure.quantum)
    plain = greater(greater(departure.scales[band] * load(departure.shape, 0), least), blur)
    stirred = plain * (
        (1 + UNSURE / (departure.weights[band] + 1)) * (1 + STIR * max(departure.stir - 1, 0.0))
    )
    if learning:
        departure.usual = max(lane(stirred, EVENT), lane(stirred, STANDING))
    stirred = greater(stirred, join(0.0, 0.0, 0.0, dissent / DISSENT))
    # A gauge whose level is unknown is as far off as the standing one.
    scale = stirred + doubts * greater(lane(stirred, STANDING) - stirred / 2, 0.0)
    store(departure.scale, 0, scale)

    reach = greater(scale, inf if young and departure.scales[band] <= blur else lane(scale, EVENT))
    means, levels = load(departure.means, 0), load(departure.levels, 0)
    steps = _cut(residual - means, join(inf, SLEW, SLEW, SLEW) * reach)
    means = means + join(1.0, BRIEF_RATE, SLOW_RATE, BRIEF_RATE) * steps
    gaps, rates = means - levels, join(1 / EVENT_MEMORY, 1 / BRIEF_MEMORY, 1 / SLOW_MEMORY, 0.0)
    store(departure.means, 0, means)
    store(departure.levels, 0, levels + rates * _cut(residual - levels, LEARNT * reach))
    store(departure.doubts, 0, where(doubts > 0.01, doubts - rates * doubts, 0.0))
    if learning and dissent < DISSENT * LEARNT * lane(plain, STANDING):
        _learn(departure, gaps, plain, reach)
    return gaps / scale


@inline
def widen(departure: Departure, step: float) -> None:
    """During a departure, the steps between events can still show that the scale is too small."""
    band = departure.band
    size = min(step / 2, LEARNT * departure.scale[EVENT])
    departure.scales[band] += max(size - departure.scales[band], 0.0) * WIDEN / SCALE_MEMORY


@inline
def follow_steps(departure: Departure, step: float) -> None:
    band = departure.band
    rate = max(1 / (departure.weights[band] + 1), 1 / SCALE_MEMORY)
    departure.ties[band] += rate * ((step == 0) - departure.ties[band])
    if step > 0:
        quantum = departure.quantum or step
        departure.quantum = quantum + (min(step, LEARNT * quantum) - quantum) / STIR_MEMORY


@inline
def is_climbing(departure: Departure) -> bool:
    return -least_of(0.0 - load(departure.drifts, 0)) > CLIMBING
