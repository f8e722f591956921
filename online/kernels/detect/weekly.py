"""What each hour of the week adds to a stream's daily cycle. It is used only while the weeks repeat each other."""

from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Record, Vector

HOURS = 168
MEMORY = 3.0  # weeks
DISCOUNT = 1 - 1 / (2 * HOURS)
LEAST_LIKENESS = 0.5  # the correlation of an hour with its earlier weeks


class Weekly(Record):
    hour: int  # since the epoch
    sum: float  # of the hour in progress
    count: float
    # Discounted sums over the hours that had been seen before.
    pairs: float
    old_old: float
    old_new: float
    new_new: float
    trust: float
    announced: int
    offsets: Annotated[Vector, "week"]  # HOURS long if the stream has seasons, else empty
    visits: Annotated[Vector, "week"]


@kernel
def _close_hour(weekly: Weekly) -> None:
    at, new = weekly.hour % HOURS, weekly.sum / weekly.count
    old = weekly.offsets[at]
    if weekly.visits[at]:
        weekly.pairs += 1
        weekly.old_old = DISCOUNT * weekly.old_old + old * old
        weekly.old_new = DISCOUNT * weekly.old_new + old * new
        weekly.new_new = DISCOUNT * weekly.new_new + new * new
        slope = weekly.old_new / weekly.old_old
        alike = weekly.pairs >= 48 and slope * weekly.old_new > LEAST_LIKENESS**2 * weekly.new_new
        weekly.trust = min(max(slope, 0.0), 1.0) if alike else 0.0
    weekly.visits[at] += 1
    weekly.offsets[at] += (new - old) / min(weekly.visits[at], MEMORY)
    weekly.sum = weekly.count = 0.0


@inline
def weekly_offset(weekly: Weekly, hours: float, deviation: float) -> float:
    """At a time given in hours since the epoch."""
    hour = int(hours // 1)
    if hour != weekly.hour and weekly.count:
        _close_hour(weekly)
    weekly.hour = hour
    offset = weekly.offsets[hour % HOURS]
    # Saturday and Sunday vouch for each other.
    if weekly.visits[hour % HOURS] == 1 and abs(offset) > deviation:
        for other in (hour + 24, hour + HOURS - 24):
            if 0.5 < weekly.offsets[other % HOURS] / offset < 2:
                return offset
    return weekly.trust * offset


@inline
def learn_week(weekly: Weekly, offset: float, usual: bool) -> None:
    """An hour that is new is learnt even if it is not `usual`: a first weekend looks like an incident."""
    if usual or weekly.visits[weekly.hour % HOURS] == 0:
        weekly.sum += offset
        weekly.count += 1


@inline
def week_is_news(weekly: Weekly, variance: float) -> bool:
    """True once, when a whole week has borne out the one before, in offsets that matter beside `variance`."""
    if weekly.announced or weekly.pairs < HOURS or weekly.trust * weekly.old_new <= HOURS * variance / 2:
        return False
    weekly.announced = 1
    return True


@kernel
def forget_first_week(weekly: Weekly) -> None:
    """What was seen once may have been a change that has now settled."""
    for at in range(HOURS if weekly.hour else 0):
        if weekly.visits[at] == 1:
            weekly.visits[at] = weekly.offsets[at] = 0.0
