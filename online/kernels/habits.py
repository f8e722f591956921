"""How far a stream wanders by itself, and how far its brief excursions have gone.

Real streams are never stationary, so evidence of change is nearly always there. A change is worth an alert
when it stands out from these.
"""

from math import log, sqrt
from typing import Annotated

import numpy as np

from online.kernels.jit import kernel
from online.kernels.records import Matrix, Record, Vector
from online.kernels.usual import BLOCK, SETTLING_IN, TINY, Usual

# Running means of the residual at three speeds, the size of its slopes at two, and its log variance at three.
GAUGES, FIRST_SLOPE, FIRST_NOISE = 8, 3, 5
GAUGE_EVENTS = np.array([16.0, 64.0, 256.0, 24.0, 96.0, 16.0, 64.0, 256.0])
RATES, MATURE = BLOCK / GAUGE_EVENTS, 8 * GAUGE_EVENTS
MEMORY = 8192.0
STANDS_OUT = 3.5  # root mean squares of a gauge
MARGIN = 1.5  # over the largest brief excursion
FADING = 1 - BLOCK / 32768
SEEN_ONCE = 0.65  # a prominence that is noted, yet with its margin excuses nothing
MOST_PROMINENCE = 100.0
HOURS = 24 + 168  # of the day, then of the week


class Habits(Record):
    age: int
    log_variance: float
    gauges: Annotated[Vector, GAUGES]
    squares: Annotated[Vector, GAUGES]
    records: Annotated[Vector, GAUGES]  # of brief excursions
    peaks: Annotated[Vector, GAUGES]  # of the excursion in progress

    # The highest gauge of each kind, where 1 stands out from the wandering, or from the records too.
    shift: float
    noise: float
    shift_over_records: float
    noise_over_records: float

    hour: int  # since the epoch
    hours_seen: int
    hour_peaks: Annotated[Vector, 2]  # of `shift` and `noise`
    timetable: Annotated[Matrix, 2, HOURS]  # what is usual for them, by hour


@kernel
def _learn_range(habits: Habits) -> None:
    habits.age += BLOCK
    rate, squares = BLOCK / min(habits.age, MEMORY), habits.squares
    for i in range(GAUGES):
        # Falls in noise say nothing of how far it rises.
        square = habits.gauges[i] ** 2 if i < FIRST_NOISE else 2 * max(habits.gauges[i], 0.0) ** 2
        if habits.age > MATURE[i] and squares[i] > 0:
            square = min(square, STANDS_OUT**2 * squares[i])
        squares[i] += rate * (square - squares[i])
        habits.records[i] *= FADING


@kernel
def gauge(habits: Habits, usual: Usual, learning: bool) -> None:
    """Take in the block that `usual` has summed. The caller sets the gauges of the slopes."""
    gauges, squares = habits.gauges, habits.squares
    log_variance = log(usual.white_squares / BLOCK + usual.core_variance / 2 + TINY)
    if habits.age == 0 or usual.age <= SETTLING_IN:
        habits.log_variance = log_variance
    for i in range(FIRST_SLOPE):
        gauges[i] += RATES[i] * (usual.sum / BLOCK - gauges[i])
    for i in range(FIRST_NOISE, GAUGES):
        gauges[i] += RATES[i] * (log_variance - habits.log_variance - gauges[i])
    if learning and usual.age > SETTLING_IN:
        habits.log_variance += BLOCK * usual.rate * (log_variance - habits.log_variance)
        _learn_range(habits)
    habits.shift = habits.shift_over_records = habits.noise = habits.noise_over_records = square = 0.0
    for i in range(GAUGES):
        # A gauge too slow to know its own range yet takes that of the faster one before it.
        square = (
            max(squares[i], square)
            if i not in (0, FIRST_SLOPE, FIRST_NOISE) and habits.age < MATURE[i]
            else squares[i]
        )
        bar = STANDS_OUT * sqrt(square) + TINY
        record = max(bar, MARGIN * habits.records[i])
        if i < FIRST_NOISE:
            habits.shift = max(habits.shift, abs(gauges[i]) / bar)
            habits.shift_over_records = max(habits.shift_over_records, abs(gauges[i]) / record)
        else:
            habits.noise = max(habits.noise, gauges[i] / bar)
            habits.noise_over_records = max(habits.noise_over_records, gauges[i] / record)


@kernel
def track_peaks(habits: Habits) -> None:
    for i in range(GAUGES):
        habits.peaks[i] = max(
            habits.peaks[i], habits.gauges[i] if i >= FIRST_NOISE else abs(habits.gauges[i])
        )


@kernel
def end_excursion(habits: Habits, brief: bool) -> None:
    """Only a brief excursion raises the bar, and only for other brief ones."""
    for i in range(GAUGES):
        if brief:
            habits.records[i] = max(habits.records[i], habits.peaks[i])
        habits.peaks[i] = habits.gauges[i] = 0.0


@kernel
def recurs(habits: Habits, hour: int, shift: float, noise: float) -> tuple[bool, bool]:
    """Note the prominence of a shift and of noise. Does the stream do as much at this hour of the day or week?

    It takes two visits to make a habit.
    """
    if hour != habits.hour:
        for kind in range(2):
            for at in (habits.hour % 24, 24 + habits.hour % 168):
                earlier = habits.timetable[kind][at]
                peak = min(habits.hour_peaks[kind], MOST_PROMINENCE if earlier >= SEEN_ONCE else SEEN_ONCE)
                habits.timetable[kind][at] = max(peak, 0.7 * earlier)
            habits.hour_peaks[kind] = 0.0
        habits.hour = hour
        habits.hours_seen += 1
    habits.hour_peaks[0], habits.hour_peaks[1] = (
        max(habits.hour_peaks[0], shift),
        max(habits.hour_peaks[1], noise),
    )
    usual_shift = usual_noise = 0.0
    for ahead in (hour, hour + 1):  # the hours behind already hold the excursion in progress
        for at in (ahead % 24, 24 + ahead % 168):
            usual_shift = max(usual_shift, habits.timetable[0][at])
            usual_noise = max(usual_noise, habits.timetable[1][at])
    return shift < MARGIN * usual_shift, noise < MARGIN * usual_noise


@kernel
def forget_range(habits: Habits) -> None:
    habits.age = 0
    for i in range(GAUGES):
        habits.squares[i] = habits.records[i] = habits.gauges[i] = 0.0


@kernel
def forget_habits(habits: Habits) -> None:
    forget_range(habits)
    for at in range(HOURS):
        habits.timetable[0][at] = habits.timetable[1][at] = 0.0
