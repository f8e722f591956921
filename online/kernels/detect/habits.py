"""How far a stream wanders by itself, how far its brief excursions have gone, and what it does on schedule.

Real streams are never stationary, so evidence of change is nearly always there. A change is worth an alert
when it stands out from these.
"""

from math import log
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, greater, join, least_of, lesser, load, root, store, where
from online.kernels.compiler.records import Matrix, Record, Vector
from online.kernels.detect.usual import BLOCK, SETTLING_IN, TINY, Usual

# Gauges come four at a time: running means of the residual, the size of its slopes, and running means of its
# log variance.
LEVEL, SLOPES, NOISE, GAUGES = 0, 4, 8, 12
GAUGE_EVENTS = (16.0, 40.0, 100.0, 256.0)
MATURE = 8.0  # a gauge knows its own range after so many of its memories
MEMORY = 8192.0
STANDS_OUT = 3.5  # root mean squares of a gauge
MARGIN = 1.5  # over the largest brief excursion, and over what is usual for the hour
FADING = 1 - BLOCK / 32768  # of a record

MOST_GRAVITY = 8.0
RECURRENCE_FADING = 1 - BLOCK / 4096

HOURS = 24 + 168  # of the day, then of the week
SEEN_ONCE = 0.65  # a prominence that is noted, yet with its margin excuses nothing
MOST_PROMINENCE = 100.0
HOUR_FADING = 0.7  # for each visit that stays quiet


class Habits(Record):
    age: int
    log_variance: float
    gauges: Annotated[Vector, GAUGES]
    squares: Annotated[Vector, GAUGES]
    bars: Annotated[Vector, GAUGES]  # what stands out
    records: Annotated[Vector, GAUGES]  # of brief excursions
    peaks: Annotated[Vector, GAUGES]  # of the excursion in progress

    unrest: float  # the share of blocks with evidence of a change, outside episodes
    recurrence: float  # how many brief excursions there were lately

    # Prominence: the highest gauge of each kind, over its bar.
    shift: float
    noise: float

    hour: int  # since the epoch
    hours_seen: int
    hour_peaks: Annotated[Vector, 2]  # of `shift` and `noise`
    timetable: Annotated[Matrix, 2, HOURS]  # what is usual for them, by hour


@inline
def _heights(habits: Habits, first: int) -> Any:
    """A shift counts in either direction, and noise only upwards."""
    gauges = load(habits.gauges, first)
    return greater(gauges, 0.0) if first == NOISE else abs(gauges)


@inline
def _learn_range(habits: Habits, first: int) -> None:
    heights, squares = _heights(habits, first), load(habits.squares, first)
    latest, rate = heights * heights, BLOCK / min(habits.age, MEMORY)
    if first == NOISE:  # falls count a little, or a stream that began at its noisiest would have no range
        latest = greater(2.0 * latest, 0.25 * load(habits.gauges, NOISE) * load(habits.gauges, NOISE))
    mature = MATURE * join(*GAUGE_EVENTS) < float(habits.age)
    latest = where(mature, where(squares > 0.0, lesser(latest, STANDS_OUT**2 * squares), latest), latest)
    squares = squares + rate * (latest - squares)
    store(habits.squares, first, squares)
    store(habits.records, first, FADING * load(habits.records, first))
    store(habits.bars, first, STANDS_OUT * root(squares) + TINY)
    if habits.age <= MATURE * GAUGE_EVENTS[3]:
        for i in range(1, LANES):
            if habits.age <= MATURE * GAUGE_EVENTS[i]:  # it borrows the range of the faster one
                habits.bars[first + i] = max(habits.bars[first + i], habits.bars[first + i - 1])


@inline
def prominence(habits: Habits, first: int, margin: float) -> float:
    """The highest of four gauges, where 1 stands out from the wandering, and from `margin` times the record."""
    bars = greater(load(habits.bars, first), margin * load(habits.records, first))
    return abs(least_of(0.0 - _heights(habits, first) / greater(bars, TINY)))


@inline
def gauge(habits: Habits, usual: Usual, fast_slopes: float, slopes: float, learning: bool) -> None:
    """Take in the block that `usual` has summed, and the size of the slopes."""
    gauges, rates = habits.gauges, BLOCK / join(*GAUGE_EVENTS)
    log_variance = log(usual.white_squares / BLOCK + usual.core_variance / 2 + TINY)
    if habits.age == 0 or usual.age <= SETTLING_IN:
        habits.log_variance = log_variance
    level, noise = load(gauges, LEVEL), load(gauges, NOISE)
    store(gauges, LEVEL, level + rates * (usual.sum / BLOCK - level))
    store(gauges, SLOPES, join(fast_slopes, fast_slopes, slopes, slopes))
    store(gauges, NOISE, noise + rates * (log_variance - habits.log_variance - noise))
    if learning and usual.age > SETTLING_IN:
        habits.age += BLOCK
        habits.recurrence *= RECURRENCE_FADING
        habits.log_variance += BLOCK * usual.rate * (log_variance - habits.log_variance)
        for first in range(0, GAUGES, LANES):
            _learn_range(habits, first)
    habits.shift = max(prominence(habits, LEVEL, 0.0), prominence(habits, SLOPES, 0.0))
    habits.noise = prominence(habits, NOISE, 0.0)


@kernel
def beats_records(habits: Habits, noise: bool) -> bool:
    if noise:
        return prominence(habits, NOISE, MARGIN) > 1
    return max(prominence(habits, LEVEL, MARGIN), prominence(habits, SLOPES, MARGIN)) > 1


@inline
def height(habits: Habits, noise: bool) -> float:
    """The present prominence of one kind of excursion."""
    return habits.noise if noise else habits.shift


@inline
def gravity(habits: Habits, noise: bool) -> float:
    """How many events each one of an excursion counts for. A grave one lasts sooner, unless such are routine."""
    if height(habits, noise) <= 1:
        return 0.0
    return min(max(height(habits, noise) / 2, 1.0), MOST_GRAVITY) if habits.recurrence < 2 else 1.0


@kernel
def track_peaks(habits: Habits) -> None:
    for first in range(0, GAUGES, LANES):
        store(habits.peaks, first, greater(load(habits.peaks, first), _heights(habits, first)))


@kernel
def end_excursion(habits: Habits, brief: bool) -> None:
    """Only a brief excursion raises the bar, and only for other brief ones."""
    habits.recurrence += brief
    for i in range(GAUGES):
        if brief:
            habits.records[i] = max(habits.records[i], habits.peaks[i])
        habits.peaks[i] = habits.gauges[i] = 0.0


@kernel
def keep_timetable(habits: Habits, hour: int) -> None:
    """Note how prominent the stream is at this hour of the day and week. It takes two visits to make a habit."""
    peaks = habits.hour_peaks
    if hour != habits.hour:
        gap = abs(hour - habits.hour)
        for kind in range(2):
            # Where a day or a week holds few events, what recurs in it is brief, and the records cover it.
            for at, dense in ((habits.hour % 24, gap <= 1), (24 + habits.hour % 168, gap <= 5)):
                earlier = habits.timetable[kind][at]
                peak = min(peaks[kind], MOST_PROMINENCE if earlier >= SEEN_ONCE else SEEN_ONCE)
                habits.timetable[kind][at] = max(peak if dense else 0.0, HOUR_FADING * earlier)
            peaks[kind] = 0.0
        habits.hour, habits.hours_seen = hour, habits.hours_seen + 1
    peaks[0], peaks[1] = max(peaks[0], habits.shift), max(peaks[1], habits.noise)


@kernel
def stands_out(habits: Habits, noise: bool) -> bool:
    """From the stream's wandering, and from what it does at this hour anyway."""
    usual, timetable = 0.0, habits.timetable[1 if noise else 0]
    for hour in (habits.hour, habits.hour + 1):  # the hours behind already hold the excursion in progress
        usual = max(usual, timetable[hour % 24], timetable[24 + hour % 168])
    return height(habits, noise) > max(1.0, MARGIN * usual)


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
