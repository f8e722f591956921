"""Prediction intervals, calibrated online.

An event's scale is a running size of the errors times a factor for each of: the prediction, the hour of the day
and, while that pays, each input. An interval reaches a multiple of the scale to either side.
For each level of a ladder, the multiplier rises on a miss and falls on a hit, in the ratio that makes the miss rate
right whatever the stream does (Gibbs and Candès, "Adaptive conformal inference under distribution shift"; here
on the logarithm of the width). A tilt moves width to the side that misses more.
"""

from math import inf, log
from typing import Annotated

import numpy as np

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, greater, join, lesser, load, store, where
from online.kernels.compiler.records import Count, Record, Singles, Vector
from online.kernels.event import Event
from online.kernels.predict.inputs import BINS
from online.kernels.predict.predictor import Predictor

LEVELS = np.array([0.25, 0.5, 0.8, 0.9, 0.95, 0.99, 0.997, 0.999])
RUNGS = len(LEVELS)
DEFAULT_RUNG = 3
# Between the Gaussian and the Laplace quantiles of |r| / E|r|.
FIRST_MULTIPLIERS = np.array([0.35, 0.77, 1.6, 2.15, 2.7, 3.9, 4.8, 5.5])
RATES = 0.015 / np.sqrt(LEVELS * (1 - LEVELS))
# A miss and its share of hits cancel exactly.
ON_MISS, ON_HIT = np.exp(RATES * LEVELS), np.exp(-RATES * (1 - LEVELS))
FEWEST_EVENTS = 10
TILT_STEP, MOST_TILT = 0.01, 0.6

HEIGHTS, HOURS = 16, 24  # bins of the prediction, and of the time
FIRST_RATE, LAST_RATE, RATE_EVENTS = 0.02, 0.004, 1000.0  # of the factors
EDGE = 0.35  # of the reach: an error counts as a miss by degrees, from this far inside to this far outside
LEAST_FACTOR, MOST_FACTOR = 1e-3, 1e3
EVIDENCE_NEEDED, MOST_EVIDENCE = 5.0, 40.0  # for the inputs' factors, in nats
TINY = 1e-150


class Bands(Record):
    count: Count
    fast: float  # the size of the errors, after the factors
    slow: float
    multipliers: Annotated[Vector, RUNGS]
    tilt: float  # the upper side has 1 + tilt of the width, the lower 1 − tilt

    centre: float  # of the predictions
    deviation: float
    misses: float = 0.125  # their running mean, by degrees
    by_height: Annotated[Vector, HEIGHTS] = 1.0  # type: ignore[assignment]
    by_hour: Annotated[Vector, HOURS + 1] = 1.0  # type: ignore[assignment]  # the last is for no time
    studied: Count  # events whose inputs were gathered
    evidence: float
    plain_edge: float = 1.0  # the 90% quantile of error over reach, without the inputs' factors and with them
    factored_edge: float = 1.0
    by_input: Annotated[Singles, "inputs", BINS] = 1.0  # type: ignore[assignment]


@inline
def _height(bands: Bands, prediction: float) -> int:
    offset = prediction - bands.centre
    place = HEIGHTS / 2 + 23 * offset / (5 * bands.deviation + abs(offset) + TINY)  # wider bins further out
    return int(min(place, HEIGHTS - 1.0)) if place > 0 else 0


@inline
def _hour(time: float) -> int:
    return int(time * (1 / 3600)) % HOURS if abs(time) < 1e15 else HOURS


@kernel
def _input_factor(bands: Bands, event: Event) -> float:
    factor = 1.0
    for j in range(event.gathered):
        factor *= np.float64(bands.by_input[j][int(event.bins[j])])
    return min(max(factor, LEAST_FACTOR), MOST_FACTOR)


@inline
def _factor(bands: Bands, event: Event, prediction: float) -> float:
    factor = bands.by_height[_height(bands, prediction)] * bands.by_hour[_hour(event.time)]
    return factor * _input_factor(bands, event) if bands.evidence > EVIDENCE_NEEDED else factor


@inline
def _level(bands: Bands) -> float:
    return (bands.fast + bands.slow) / 2


@inline
def scale_for(bands: Bands, model: Predictor, event: Event, prediction: float) -> float:
    """The size of error to expect, once `model` has predicted the event. Infinite for the first few events."""
    return _level(bands) * _factor(bands, event, prediction) if bands.count >= FEWEST_EVENTS else inf


@inline
def ends(bands: Bands, prediction: float, scale: float) -> tuple[float, float]:
    """The 90% interval, before any bounds."""
    reach = scale * bands.multipliers[DEFAULT_RUNG] if bands.count else inf
    return prediction - reach * (1 - bands.tilt), prediction + reach * (1 + bands.tilt)


@inline
def _calibrate(bands: Bands, error: float, scale: float) -> None:
    multipliers, side = bands.multipliers, np.sign(error)
    size, scale = abs(error), scale * (1 + side * bands.tilt)
    missed = scale * multipliers[DEFAULT_RUNG] < size
    bands.tilt = min(max(bands.tilt + TILT_STEP * side * missed, -MOST_TILT), MOST_TILT)
    for i in range(0, RUNGS, LANES):
        old = load(multipliers, i)
        on_miss = join(ON_MISS[i], ON_MISS[i + 1], ON_MISS[i + 2], ON_MISS[i + 3])
        on_hit = join(ON_HIT[i], ON_HIT[i + 1], ON_HIT[i + 2], ON_HIT[i + 3])
        store(multipliers, i, lesser(greater(old * where(scale * old < size, on_miss, on_hit), 1e-4), 1e4))


@inline
def _miss(overshoot: float) -> float:
    """From 0 to 1, for an error of so many times the interval's reach."""
    return min(max((overshoot - 1 + EDGE) * (1 / (2 * EDGE)), 0.0), 1.0)


@inline
def _growth(bands: Bands, events: int, miss: float) -> float:
    """The share by which a factor grows, so that its bin comes to miss as often as any other."""
    rate = max(FIRST_RATE * RATE_EVENTS / (RATE_EVENTS + events), LAST_RATE)
    return rate * (miss / max(bands.misses, 0.05) - 1)


@inline
def _moved(factor: float, growth: float) -> float:
    return min(max(factor * (1 + growth), LEAST_FACTOR), MOST_FACTOR)


@inline
def _surprise(overshoot: float) -> float:
    """The pinball loss of a 90% quantile of 1, on a log scale; about in nats."""
    excess = log(overshoot + 1e-9)
    return max(9 * excess, -excess)


@kernel
def _study_inputs(bands: Bands, model: Predictor, event: Event, overshoot: float) -> None:
    """Teach the inputs' factors, and weigh the evidence for them. `overshoot` is the error over the reach."""
    factor = _input_factor(bands, event)
    plain = overshoot * factor if bands.evidence > EVIDENCE_NEEDED else overshoot
    # Each is judged by its own quantile, so that only the factors' differences count.
    without, within = plain / bands.plain_edge, plain / (factor * bands.factored_edge)
    bands.plain_edge = _moved(bands.plain_edge, 0.03 * ((without > 1) - 0.1))
    bands.factored_edge = _moved(bands.factored_edge, 0.03 * ((within > 1) - 0.1))
    least = (
        2 * EVIDENCE_NEEDED if model.nonlinear.awake else -EVIDENCE_NEEDED
    )  # then they cost next to nothing
    bands.evidence = min(max(bands.evidence + _surprise(without) - _surprise(within), least), MOST_EVIDENCE)
    growth = _growth(bands, bands.studied, _miss(plain / factor)) * min(1.0, 8 / event.gathered)
    for j in range(event.gathered):
        factors, place = bands.by_input[j], int(event.bins[j])
        factors[place] = _moved(np.float64(factors[place]), growth)
    bands.studied += 1
    if bands.evidence > EVIDENCE_NEEDED:
        model.nonlinear.wanted_until = model.nonlinear.age + BINS


@inline
def learn_error(bands: Bands, model: Predictor, event: Event, prediction: float, scale: float) -> None:
    """Learn from `event.y`, given the prediction and the scale that were served for it."""
    if bands.count == 0:  # the first prediction is a blind guess
        for i in range(RUNGS):
            bands.multipliers[i] = FIRST_MULTIPLIERS[i]
        bands.count = 1
        return
    error = event.y - prediction
    if 0 < scale < inf:
        _calibrate(bands, error, scale)
    size, level = abs(error) / _factor(bands, event, prediction), _level(bands)
    if bands.count >= FEWEST_EVENTS and bands.fast > 1e-100:
        reach = bands.multipliers[DEFAULT_RUNG] * (1 + np.sign(error) * bands.tilt)
        height, hour, miss = _height(bands, prediction), _hour(event.time), _miss(size / (level * reach))
        growth = _growth(bands, bands.count, miss)
        bands.misses += (miss + TINY - bands.misses) * (1 / 500)
        bands.by_height[height] = _moved(bands.by_height[height], growth)
        if hour < HOURS:
            bands.by_hour[hour] = _moved(bands.by_hour[hour], growth)
        if event.gathered:
            _study_inputs(bands, model, event, size / (level * reach))
    if bands.fast > 1e-100:
        size = min(size, 20 * (bands.fast + bands.slow))
    bands.fast += (size - bands.fast) * (1 / 12)
    # Early errors are those of a model that knew nothing, so the slow means start fast.
    rate = 4 / (bands.count + 3)
    bands.slow += (size - bands.slow) * max(rate, 1 / 100)
    offset, rate = prediction - bands.centre, max(rate, 1 / 1024)
    bands.centre += rate * offset
    bands.deviation += rate * (abs(offset) * (1 - rate) - bands.deviation)
    if bands.count == 1:
        bands.fast = size
    bands.count += 1
