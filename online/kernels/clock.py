"""A stream's own times: which of them to trust, their usual step, the local clock, and the periods to ignore."""

from math import inf, isnan, nan
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Count, Flag, Matrix, Record, Size

HOUR, DAY, WEEK = 3600.0, 86400.0, 604800.0
# A time so far from the latest is trusted only once the next one bears it out. Late labels come from behind.
FAR_AHEAD, FAR_BEHIND, FAR_STEPS = HOUR, 35 * DAY, 16
STEP_RATE = 1 / 32  # by which the usual step moves towards a gap: it finds their median
GAP_MEMORY = 256.0


class Clock(Record):
    timed: Count  # events with a trusted time
    first: float
    last: float
    step: float  # the median gap
    gap: float  # the mean gap, with long ones cut
    unevenness: float  # the share of gaps that are over twice the step
    since: float  # from the time before to the latest
    pause_start: float  # the longest gap so far
    pause_end: float

    doubtful: float = nan  # a far time that waits to be borne out
    bad: Count

    offset: float  # of the local clock from UTC
    skew: float  # keeps the seasons in place when the zone is first known, or is changed
    zoned: Flag  # 1 if a zone was set. Python then keeps the next three up to date.
    zone_start: float
    zone_end: float
    next_offset: float

    windows: Annotated[int, Size("windows")]
    ignored: Annotated[Matrix, "windows", 2]  # starts and ends


@kernel
def _is_borne_out(clock: Clock, time: float) -> bool:
    """Judge a far time. It is trusted if it follows on from the doubtful one, which then was a real jump."""
    jump, step = clock.doubtful - clock.last, time - clock.doubtful
    if not 0 < step < abs(time - clock.last):
        clock.bad += not isnan(jump)
        clock.doubtful = time
        return False
    if jump < 0 or (clock.timed == 1 and jump > max(FAR_BEHIND, FAR_STEPS * step)):  # the past was wrong
        clock.bad += 1
        clock.first = clock.doubtful - (clock.last - clock.first)
    elif jump > clock.pause_end - clock.pause_start:
        clock.pause_start, clock.pause_end = clock.last, clock.doubtful
    clock.last, clock.doubtful, clock.timed = clock.doubtful, nan, clock.timed + 1
    return True


@inline
def _follow_gap(clock: Clock, time: float) -> None:
    since, step = time - clock.last, clock.step
    if since > clock.pause_end - clock.pause_start:
        clock.pause_start, clock.pause_end = clock.last, time
    if since > 0 and since != step:
        reach = 1 + max(STEP_RATE, 4 / clock.timed)
        clock.step = min(max(since, step / reach), step * reach) if clock.timed > 3 and step else since
    rate = 1 / min(clock.timed, GAP_MEMORY)
    clock.gap += rate * (min(since, FAR_STEPS * clock.step) - clock.gap)
    clock.unevenness += rate * ((not clock.step / 2 <= since <= 2 * clock.step) - clock.unevenness)
    clock.last, clock.since = time, since


@kernel
def set_offset(clock: Clock, offset: float, daylight_saving: bool) -> None:
    if clock.timed > 1 and not daylight_saving:
        clock.skew += clock.offset - offset
    clock.offset = offset


@inline
def tick(clock: Clock, time: float, offset: float) -> float:
    """Take in an event's time and its own offset, if any. Returns the time if it is trusted, else NaN."""
    if isnan(time):
        return nan
    if clock.timed == 0:
        clock.first = clock.last = time
    reach = FAR_STEPS * clock.step
    if not -max(FAR_BEHIND, reach) <= time - clock.last <= max(FAR_AHEAD, reach):
        if not _is_borne_out(clock, time):
            return nan
    elif not isnan(clock.doubtful):
        clock.bad, clock.doubtful = clock.bad + 1, nan
    if clock.timed and time >= clock.last:
        _follow_gap(clock, time)
    clock.timed += 1
    if clock.zoned:
        if time >= clock.zone_end > -inf:
            clock.offset = clock.next_offset
    elif abs(offset - clock.offset) > 0:
        set_offset(clock, offset, abs(offset - clock.offset) <= HOUR)
    return time


@inline
def local(clock: Clock, time: float) -> float:
    """Seconds since 1970 on the clock that the seasons follow."""
    return time + clock.offset + clock.skew


@inline
def needs_zone(clock: Clock) -> bool:
    return clock.zoned == 1 and clock.timed > 0 and not clock.zone_start <= clock.last < clock.zone_end


@inline
def is_ignored(clock: Clock, time: float) -> bool:
    ignored = False
    for window in range(clock.windows):
        ignored |= clock.ignored[window][0] <= time < clock.ignored[window][1]
    return ignored
