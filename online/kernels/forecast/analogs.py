"""Forecasts by analogy: the future repeats an earlier day or week, moved by how far the present is from it.

A member is a source (the level, one of the last seven days, or an earlier week) with a way to carry the present
departure from that source forward. The forecast is the members' weighted median. Their weights at a horizon come
from their errors at that horizon on the series itself, and from how well they match its last hours.

The series has no trend and is centred on its level. Lengths are in slots. `day` is the length of its season, whatever
that is on the clock, and an hour is a 24th of it, or one slot if that is longer.
"""

from math import isnan, sqrt

import numpy as np

from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.records import Integers, Matrix, Vector

# Each source: how many days back it is, and after how many days it repeats. The first is the level.
BACK = np.array([0, 1, 2, 3, 4, 5, 6, 7, 14, 21])
REPEAT = np.array([0, 1, 7, 7, 7, 7, 7, 7, 7, 7])
# Each way to carry a departure: the hours that it is averaged over, and the share of it that outlasts an hour.
MEMORY = np.array([0.0, 1.0, 6.0, 1.0])
PERSISTENCE = np.array([1.0, 0.8, 0.99, 0.0])
SOURCES, CARRIES = len(BACK), len(MEMORY)
MEMBERS = SOURCES * CARRIES
# `work` has a column for each forecast. Its rows are the members' forecasts, their weights, and scratch.
WEIGHTS, SCRATCH, WORK_ROWS = MEMBERS, 2 * MEMBERS, 2 * MEMBERS + 3

SHARPNESS = 6  # a weight is the mean root of the error to this negative power
MATCH_HOURS, MATCH_TESTS, MATCH_SHARPNESS = 6, 18, 2
MEDIAN_SOFTNESS = 0.15
MEDIAN_STEPS, BACKTEST_STEPS = 8, 2  # a rough median will do to measure errors by
TINY = 1e-100


@entry("void(float64[::1], int64, float64[:, ::1])")
def prepare(series: Vector, day: int, tracks: Matrix) -> None:
    """Fill `tracks`: the series smoothed for each carry, and last the series itself. Gaps repeat the past."""
    filled, hour = tracks[CARRIES], max(day / 24, 1.0)
    for t in range(len(series)):
        lag = 7 * day if t >= 7 * day else day if t >= day else 1
        filled[t] = filled[t - lag] if isnan(series[t]) else series[t]
    for carry in range(CARRIES):
        smooth, rate = filled[0], 1 / max(MEMORY[carry] * hour, 1.0)
        for t in range(len(series)):
            smooth += (filled[t] - smooth) * rate
            tracks[carry, t] = smooth


@inline
def _lag(source: int, day: int, horizon: int) -> int:
    """How far before its target a source is read, so that it lies before the origin."""
    days = (horizon + day - 1) // day
    repeats = (days + REPEAT[source] - 2 - (BACK[source] - 1) % REPEAT[source]) // REPEAT[source]
    return (BACK[source] + repeats * REPEAT[source]) * day


@kernel
def _propose(tracks: Matrix, day: int, origins: Integers, horizon: int, work: Matrix, column: int) -> None:
    """Each member's forecast from each origin, in the columns from `column` on."""
    series, kept = tracks[CARRIES], work[SCRATCH]
    for carry in range(CARRIES):
        kept[carry] = PERSISTENCE[carry] ** (horizon / max(day / 24, 1.0))
        for i in range(len(origins)):
            work[carry, column + i] = kept[carry] * tracks[carry, origins[i]]
    for source in range(1, SOURCES):
        lag, first = _lag(source, day, horizon), source * CARRIES
        # Where it is too far back, last week stands in for it, yesterday for that, and else the level.
        stand_in = CARRIES * (7 if source > 7 else 1 if source > 1 else 0)
        for i in range(len(origins)):
            now = origins[i]
            if now + horizon < lag:
                for carry in range(CARRIES):
                    work[first + carry, column + i] = work[stand_in + carry, column + i]
                continue
            then = now - lag if lag <= now else min((now - lag) % (REPEAT[source] * day), now)
            value = series[now + horizon - lag]
            for carry in range(CARRIES):
                work[first + carry, column + i] = (
                    value + work[carry, column + i] - kept[carry] * tracks[carry, then]
                )


@kernel
def _blend(work: Matrix, count: int, steps: int, blended: Vector) -> None:
    """The weighted median of each column, softened: a few of Weiszfeld's steps from the mean."""
    softness, pulls, total = work[SCRATCH], work[SCRATCH + 1], work[SCRATCH + 2]
    for i in range(count):
        blended[i], softness[i] = 0.0, TINY
    for member in range(MEMBERS):
        for i in range(count):
            blended[i] += work[WEIGHTS + member, i] * work[member, i]
    for member in range(MEMBERS):
        for i in range(count):
            softness[i] += MEDIAN_SOFTNESS * work[WEIGHTS + member, i] * abs(work[member, i] - blended[i])
    for _ in range(steps):
        for i in range(count):
            pulls[i] = total[i] = 0.0
        for member in range(MEMBERS):
            row, weights = work[member], work[WEIGHTS + member]
            for i in range(count):
                pull = weights[i] / (abs(row[i] - blended[i]) + softness[i])
                pulls[i] += pull
                total[i] += pull * row[i]
        for i in range(count):
            blended[i] = total[i] / pulls[i]


@kernel
def _weigh(losses: Vector, sharpness: int) -> None:
    """Turn losses into weights that sum to 1."""
    least, total = np.inf, 0.0
    for member in range(MEMBERS):
        least = min(least, losses[member])
    for member in range(MEMBERS):
        losses[member] = ((least + TINY) / (losses[member] + TINY)) ** sharpness
        total += losses[member]
    for member in range(MEMBERS):
        losses[member] /= total


@entry("void(float64[:, ::1], int64, int64[::1], int64, float64[:, ::1], float64[::1], float64[::1])")
def backtest(
    tracks: Matrix, day: int, origins: Integers, horizon: int, work: Matrix, weights: Vector, blended: Vector
) -> None:
    """Weigh the members by their forecasts from past origins, and blend those."""
    _propose(tracks, day, origins, horizon, work, 0)
    for i in range(len(origins)):
        blended[i] = tracks[CARRIES, origins[i] + horizon]
    for member in range(MEMBERS):
        loss, row = 0.0, work[member]
        for i in range(len(origins)):
            loss += sqrt(abs(row[i] - blended[i]))  # the root, so that an incident does not decide
        weights[member] = loss
    _weigh(weights, SHARPNESS)
    for member in range(MEMBERS):
        for i in range(len(origins)):
            work[WEIGHTS + member, i] = weights[member]
    _blend(work, len(origins), BACKTEST_STEPS, blended)


@entry("void(float64[:, ::1], int64, int64[::1], float64[:, ::1], float64[::1])")
def match(tracks: Matrix, day: int, origins: Integers, work: Matrix, weights: Vector) -> None:
    """Weigh the members by their forecasts an hour ahead from the latest origins, the newest most."""
    hour = max(day // 24, 1)
    _propose(tracks, day, origins, hour, work, 0)
    for member in range(MEMBERS):
        loss = 0.0
        for i in range(len(origins)):
            loss += (abs(work[member, i] - tracks[CARRIES, origins[i] + hour]) - loss) / MATCH_HOURS
        weights[member] = loss
    _weigh(weights, MATCH_SHARPNESS)


@entry("void(float64[:, ::1], int64, int64[::1], int64[::1], float64[:, ::1], float64[:, ::1], float64[::1])")
def project(
    tracks: Matrix,
    day: int,
    now: Integers,
    horizons: Integers,
    weights: Matrix,
    work: Matrix,
    blended: Vector,
) -> None:
    """The forecast at each horizon from the one origin in `now`, with a row of weights for each."""
    for start in range(0, len(horizons), work.shape[1]):
        count = min(work.shape[1], len(horizons) - start)
        for i in range(count):
            _propose(tracks, day, now, horizons[start + i], work, i)
            for member in range(MEMBERS):
                work[WEIGHTS + member, i] = weights[start + i, member]
        _blend(work, count, MEDIAN_STEPS, blended[start:])
