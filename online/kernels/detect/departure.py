"""Stage 2, the departure: how far off is the value, in units of the usual error, at four time scales?

Each gauge is a running mean of the residual less a slower level, so a stream may wander without departing.
"""

from math import inf, sqrt
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import greater, join, lane, lesser, load, store, where
from online.kernels.compiler.records import Below, Count, Record, Vector
from online.kernels.detect.usual import TINY

# The gauges, one to a lane: means of 1, 2, 16 and 2 events. The last is held against the expectation alone.
EVENT, BRIEF, SLOW, STANDING = range(4)
MEAN_RATES, LEVEL_RATES = (1.0, 0.6, 0.12, 0.6), (1 / 6, 1 / 40, 1 / 66, 0.0)
WHITE = (1.0, 0.65, 0.25, 0.65)  # their relative sizes on white noise
SLEW = 5.0  # usual errors by which one event can pull a mean: an outlier is no lasting departure
LEARNT = 4.0  # usual errors; a larger one teaches the scales and the levels no more
MEMORY = 1000.0  # events, of the scales
UNSURE = 6.0  # a scale is doubled while it rests on so few events
RECENT, STIR = 32.0, 0.25  # errors that have been large for so many events raise the scales by this share
QUANTUM_SHARE = 0.2  # of its usual step: the least scale of a stream that seldom moves
# Bands of the expected value, each with its own scale, since nights are quieter than days. Together they are
# at least so many usual errors wide, and they outlast a weekend.
BANDS, LEAST_SPAN, RANGE_MEMORY = 8, 32.0, 20000.0


class Departure(Record):
    count: Count
    means: Annotated[Vector, 4]
    levels: Annotated[Vector, 4]
    doubts: Annotated[Vector, 4]  # 1 when a level is unknown, fading as it is learnt
    # Each gauge's usual size, over that of one event.
    shape: Annotated[Vector, 4] = 1.0  # type: ignore[assignment]
    scale: Annotated[Vector, 4]  # the same in the target's units, at the latest event
    usual: float  # the size of a residual
    stir: float = 1.0  # recent errors over the usual
    quantum: float  # the usual size of a step that is not a tie

    band: Annotated[int, Below(BANDS)]
    low: float = inf
    high: float = -inf
    scales: Annotated[Vector, BANDS]  # mean absolute errors
    weights: Annotated[Vector, BANDS]
    ties: Annotated[Vector, BANDS]  # the share of values that repeat the one before
    hush: float = 1.0  # the scale of the best known band over that of this one


@inline
def forget_levels(departure: Departure) -> None:
    store(departure.means, 0, 0.0)
    store(departure.levels, 0, 0.0)
    store(departure.doubts, 0, join(1.0, 1.0, 1.0, 0.0))


@inline
def revise_levels(departure: Departure, revision: float) -> None:
    """The expectation has moved, and the value has not."""
    store(departure.means, 0, load(departure.means, 0) - revision)
    store(departure.levels, 0, load(departure.levels, 0) - join(revision, revision, revision, 0.0))


@kernel
def loosen_scales(departure: Departure, weight: float) -> None:
    """Let the past count for so many events at most."""
    departure.count = min(departure.count, int(weight))
    for band in range(BANDS):
        departure.weights[band] = min(departure.weights[band], weight)
    if weight == 0:
        departure.low, departure.high, departure.quantum, departure.scales[departure.band] = (
            inf,
            -inf,
            0.0,
            0.0,
        )


@kernel
def _enter_band(departure: Departure, band: int) -> None:
    before, scales, weights, known = departure.band, departure.scales, departure.weights, 0
    if weights[band] == 0:
        scales[band], departure.ties[band] = scales[before], departure.ties[before]
        weights[band] = min(weights[before], UNSURE / 2)
    if scales[band] < scales[before] / 2:  # what was a small error by day would be a large one at night
        forget_levels(departure)
    for other in range(BANDS):
        known = other if weights[other] > weights[known] else known
    departure.band = band
    departure.hush = scales[known] / max(scales[band], scales[known] / LEAST_SPAN) if scales[known] else 1.0


@inline
def choose_band(departure: Departure, expected: float) -> None:
    """Bands are narrower at the low end, where the noise of counts changes fastest."""
    low, high = min(departure.low, expected), max(departure.high, expected)
    shrink = (high - low) * (1 / RANGE_MEMORY)
    departure.low, departure.high = low + shrink, high - shrink
    share = (expected - low) / (max(high - low, LEAST_SPAN * departure.scale[EVENT]) + TINY)
    band = int(min(BANDS * sqrt(share), BANDS - 1.0)) if share >= 0 else 0
    if band != departure.band or departure.weights[band] < MEMORY / BANDS:
        _enter_band(departure, band)


@inline
def _cut(lanes: Any, limits: Any) -> Any:
    return lesser(greater(lanes, 0.0 - limits), limits)


@inline
def _learn(departure: Departure, gaps: Any, reach: Any, unit: float) -> None:
    """The first events are soon forgotten: they met an expectation that knew nothing."""
    band, sizes, shape = departure.band, lesser(abs(gaps), LEARNT * reach), load(departure.shape, 0)
    departure.count, departure.weights[band] = departure.count + 1, departure.weights[band] + 1
    rate = 2 / min(departure.weights[band] + 1, 2 * MEMORY)
    departure.scales[band] += rate * (lane(sizes, EVENT) - departure.scales[band])
    sizes, rate = (
        lesser(sizes / unit, LEARNT * greater(shape, 1.0)),
        2 / min(departure.count + UNSURE, 4 * MEMORY),
    )
    departure.stir += (lane(sizes, EVENT) - departure.stir) * (1 / RECENT)
    known = where(load(departure.doubts, 0) > 0.5, 0.0, join(0.0, rate, rate, rate))
    store(departure.shape, 0, shape + known * (sizes - shape))


@inline
def measure(
    departure: Departure, residual: float, blur: float, dissent: float, learning: bool, young: bool
) -> Any:
    """Return the gauges. No error as small as `blur` means anything; the expectation may be `dissent` out."""
    band, doubts = departure.band, load(departure.doubts, 0)
    least = join(*WHITE) * (QUANTUM_SHARE * departure.ties[band] * departure.quantum)
    plain = greater(greater(departure.scales[band] * load(departure.shape, 0), least), blur)
    scale = plain * ((1 + UNSURE / (departure.weights[band] + 1)) * (1 + STIR * max(departure.stir - 1, 0.0)))
    if learning:
        departure.usual = max(lane(scale, EVENT), lane(scale, STANDING))
    scale = greater(scale, join(0.0, 0.0, 0.0, dissent / 2))
    scale = scale + doubts * greater(
        lane(scale, STANDING) - scale / 2, 0.0
    )  # with no level, it stands as far off
    store(departure.scale, 0, scale)

    reach = greater(scale, inf if young and departure.scales[band] <= blur else lane(scale, EVENT))
    means, levels = load(departure.means, 0), load(departure.levels, 0)
    means = means + join(*MEAN_RATES) * _cut(residual - means, join(inf, SLEW, SLEW, SLEW) * reach)
    store(departure.means, 0, means)
    store(departure.levels, 0, levels + join(*LEVEL_RATES) * _cut(residual - levels, LEARNT * reach))
    store(departure.doubts, 0, where(doubts > 0.01, doubts - join(*LEVEL_RATES) * doubts, 0.0))
    if learning and dissent < 2 * LEARNT * lane(plain, STANDING):
        _learn(departure, means - levels, reach, lane(plain, EVENT))
    return (means - levels) / scale


@inline
def follow_steps(departure: Departure, step: float) -> None:
    band, quantum = departure.band, departure.quantum or step
    departure.ties[band] += ((step == 0) - departure.ties[band]) / min(departure.weights[band] + 1, MEMORY)
    if step > 0:
        departure.quantum = quantum + (min(step, LEARNT * quantum) - quantum) * (1 / RECENT)
