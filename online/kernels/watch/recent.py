"""Sums of any stream's errors: over all time, and by period for the last hour, day and week."""

from math import floor, isnan
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Count, Matrix, Record, Vector, Within

PERIOD = 300.0  # seconds
# Each window is a ring: the periods in one of its buckets, its buckets, and the row of the first.
HOUR, DAY, WEEK = (1, 12, 0), (12, 24, 12), (72, 28, 36)
BUCKETS = 64
EVENTS, ABSOLUTE, SQUARED, SIGNED, SIZE, STAMP = range(6)
SUMS = 5


class Recent(Record):
    # Counters, which never fall.
    events: Count
    absolute: Annotated[float, Within(0)]
    squared: Annotated[float, Within(0)]
    under: Annotated[float, Within(0)]  # by how much predictions were too low
    over: Annotated[float, Within(0)]
    size: Annotated[float, Within(0)]  # Σ|y|

    period: int  # of the latest event, since the epoch
    newest: int  # the latest period so far
    open: Annotated[Vector, SUMS]  # since that period was entered
    buckets: Annotated[Matrix, BUCKETS, SUMS + 1]


@inline
def _file(recent: Recent, ring: tuple[int, int, int]) -> None:
    periods, buckets, first = ring
    stamp = recent.period // periods
    if stamp <= recent.newest // periods - buckets:
        return
    bucket = recent.buckets[first + stamp % buckets]
    keep = 1.0 if bucket[STAMP] == stamp else 0.0
    bucket[STAMP] = stamp
    for i in range(SUMS):
        bucket[i] = keep * bucket[i] + recent.open[i]


@kernel
def _enter(recent: Recent, period: int) -> None:
    if recent.open[EVENTS]:
        _file(recent, HOUR)
        _file(recent, DAY)
        _file(recent, WEEK)
    # After a step back of more than a week, it is the later time that was wrong.
    stays = recent.open[EVENTS] > 0 and recent.newest - WEEK[0] * WEEK[1] < max(period, recent.period)
    recent.newest = max(recent.newest, period) if stays else period
    recent.period = period
    for i in range(SUMS):
        recent.open[i] = 0.0


@inline
def record(recent: Recent, y: float, prediction: float, seconds: float) -> None:
    """An event without a time counts in the period of the one before."""
    error, sums = y - prediction, recent.open
    if not isnan(seconds) and not 0 <= seconds - recent.period * PERIOD < PERIOD:
        _enter(recent, floor(seconds / PERIOD))
    recent.events += 1
    recent.absolute += abs(error)
    recent.squared += error * error
    recent.under += max(error, 0.0)
    recent.over += max(-error, 0.0)
    recent.size += abs(y)
    sums[EVENTS] += 1
    sums[ABSOLUTE] += abs(error)
    sums[SQUARED] += error * error
    sums[SIGNED] += error
    sums[SIZE] += abs(y)
