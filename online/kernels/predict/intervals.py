"""Prediction intervals, calibrated online.

A half-width is a running residual scale times a multiplier. For each level of a ladder, the multiplier rises
on a miss and falls on a hit, in the ratio that makes the miss rate right whatever the stream does (Gibbs and
Candès, "Adaptive conformal inference under distribution shift"; here on the logarithm of the width).
"""

from math import inf
from typing import Annotated

import numpy as np

from online.kernels.compiler.jit import inline
from online.kernels.compiler.lanes import LANES, greater, join, lesser, load, store, where
from online.kernels.compiler.records import Record, Vector
from online.kernels.event import Event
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


class Bands(Record):
    count: int
    fast: float
    slow: float
    multipliers: Annotated[Vector, RUNGS]


@inline
def current_scale(bands: Bands) -> float:
    return 0.7 * bands.fast + 0.3 * bands.slow if bands.count >= FEWEST_EVENTS else inf


@inline
def calibrate(bands: Bands, size: float, served_scale: float) -> None:
    multipliers = bands.multipliers
    if bands.count == 0:  # the first prediction is a blind guess
        for i in range(RUNGS):
            multipliers[i] = FIRST_MULTIPLIERS[i]
        bands.count = 1
        return
    if 0 < served_scale < inf:
        for i in range(0, RUNGS, LANES):
            old = load(multipliers, i)
            on_miss = join(ON_MISS[i], ON_MISS[i + 1], ON_MISS[i + 2], ON_MISS[i + 3])
            on_hit = join(ON_HIT[i], ON_HIT[i + 1], ON_HIT[i + 2], ON_HIT[i + 3])
            store(
                multipliers,
                i,
                lesser(greater(old * where(served_scale * old < size, on_miss, on_hit), 1e-4), 1e4),
            )
    if bands.fast > 1e-100:
        size = min(size, 20 * (bands.fast + bands.slow))
    bands.fast += (size - bands.fast) * (1 / 12)
    # Early errors are those of a model that knew nothing, so the slow scale starts fast.
    bands.slow += (size - bands.slow) * max(4 / (bands.count + 3), 1 / 100)
    if bands.count == 1:
        bands.fast = size
    bands.count += 1


@inline
def scale_for(bands: Bands, model: Predictor, event: Event, prediction: float) -> float:
    """The size of error to expect of this prediction; infinite for the first few events."""
    return current_scale(bands)


@inline
def ends(bands: Bands, prediction: float, scale: float) -> tuple[float, float]:
    """The 90% interval, before any bounds."""
    reach = scale * bands.multipliers[DEFAULT_RUNG] if bands.count else inf
    return prediction - reach, prediction + reach


@inline
def learn_error(bands: Bands, model: Predictor, event: Event, prediction: float, scale: float) -> None:
    """Learn from `event.y`, given the prediction and the scale that were served for it."""
    calibrate(bands, abs(event.y - prediction), scale)
