"""A prediction interval at any level, from the ladder that the kernel calibrates."""

from bisect import bisect
from itertools import accumulate
from math import inf, isfinite, log
from typing import Any

from online.features.schema import as_number
from online.kernels.event import Served
from online.kernels.predict.intervals import LEVELS, Bands
from online.kernels.stream import Stream

# Most noise has quantiles that are close to linear in this coordinate.
_DEPTHS = [0.0, *(-log(1 - level) for level in LEVELS)]


def checked_level(level: Any) -> float:
    if not 0 < (number := as_number("level", level)) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.9, not {level!r}")
    return number


def interval_of(stream: Stream, served: Served, level: float) -> tuple[float, float]:
    model = stream.model
    return interval_around(stream.bands, served.prediction, served.scale, level, model.floor, model.highest)


def interval_around(
    bands: Bands, prediction: float, scale: float, level: float, lowest: float, highest: float
) -> tuple[float, float]:
    """It spans the bounds while the scale is unknown, and around a watched prediction that is missing."""
    if not (scale < inf and isfinite(prediction)):
        return min(lowest, highest), highest
    multipliers = [0.0, *bands.multipliers.tolist()]
    middle = _DEPTHS.index(-log(1 - 0.9))
    # Rungs are calibrated apart. Ordering them outwards from the default keeps the intervals nested.
    multipliers[middle:] = accumulate(multipliers[middle:], max)
    multipliers[middle::-1] = accumulate(multipliers[middle::-1], min)
    depth = -log(1 - level)
    rung = min(bisect(_DEPTHS, depth), len(_DEPTHS) - 1) - 1
    slope = (multipliers[rung + 1] - multipliers[rung]) / (_DEPTHS[rung + 1] - _DEPTHS[rung])
    reach = scale * (multipliers[rung] + slope * (depth - _DEPTHS[rung]))
    lower, upper = prediction - reach * (1 - bands.tilt), prediction + reach * (1 + bands.tilt)
    return min(max(lower, lowest), highest), min(max(upper, lowest), highest)
