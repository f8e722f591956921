"""The mean of each slot of a stream's last four weeks, on the local clock."""

from collections.abc import Mapping
from math import isnan, nan
from typing import Annotated

import numpy as np

from online.kernels.clock import DAY
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Record, Singles, Size, Vector, Within

DAYS = 28
MOST_SLOTS = 288  # a day, so five minutes each
CELLS = DAYS * MOST_SLOTS
SLOTS_A_DAY = (288, 144, 96, 72, 48, 24, 12, 8, 6, 4, 3, 2, 1)
MOST_SAMPLES = 11


class Ring(Record):
    cells: Annotated[int, Size("ring")]  # CELLS, or 0 for a stream without seasons
    per_day: Annotated[int, Within(0, MOST_SLOTS)]  # slots; 0 until the stream's step is known
    newest: int  # slots are numbered from 1970
    oldest: int  # that still says what to expect: the onset of the last change that settled
    # Means are kept in single precision, so from an origin and in a unit near their own.
    origin: float
    unit: float
    # The days of one slot lie together.
    means: Annotated[Singles, "ring"] = nan  # type: ignore[assignment]
    samples: Annotated[Vector, MOST_SAMPLES + 1]  # scratch for a median

    def is_sound(self, sizes: Mapping[str, int]) -> bool:
        return self.cells == CELLS or self.cells == self.per_day == 0


@kernel
def slots_for(step: float) -> int:
    """The finest division of a day that leaves few slots without an event."""
    for per_day in SLOTS_A_DAY:
        if DAY / per_day >= 0.8 * step:
            return per_day
    return 1


@inline
def _cell(ring: Ring, slot: int) -> int:
    day = slot // ring.per_day
    return (slot - day * ring.per_day) * DAYS + day % DAYS


@kernel
def clear(ring: Ring, first: int, last: int) -> None:
    for slot in range(max(first, ring.newest - DAYS * ring.per_day + 1), min(last, ring.newest) + 1):
        ring.means[_cell(ring, slot)] = nan


@kernel
def lay_out(ring: Ring, per_day: int, slot: int, origin: float, unit: float) -> None:
    """Start empty, at this slot."""
    for cell in range(CELLS if ring.per_day else 0):
        ring.means[cell] = nan
    ring.per_day, ring.newest, ring.origin, ring.unit = per_day, slot, origin, unit
    ring.oldest = slot - DAYS * per_day


@inline
def advance(ring: Ring, slot: int) -> None:
    """Make way for a slot. A jump back past the ring's reach starts it afresh."""
    newest = ring.newest
    if slot > newest:
        ring.newest = slot
        clear(ring, newest + 1, slot)
    elif newest - slot >= DAYS * ring.per_day:
        lay_out(ring, ring.per_day, slot, ring.origin, ring.unit)


@inline
def write(ring: Ring, slot: int, mean: float) -> None:
    ring.means[_cell(ring, slot)] = min(max((mean - ring.origin) / ring.unit, -1e38), 1e38)


@inline
def gather(ring: Ring, slot: int, stride: int, alike: bool, most: int) -> int:
    """Sort into `samples` this slot of the latest days, `stride` apart. Returns how many there are.

    `alike` takes only working days for a working day, and weekends for a weekend.
    """
    day, samples, count = slot // ring.per_day, ring.samples, 0
    first, at, weekday = (slot - day * ring.per_day) * DAYS, day % DAYS, (day + 3) % 7  # from Monday
    weekend, ahead = weekday >= 5, slot - ring.newest
    for back in range(stride, min(DAYS + (ahead > 0), (slot - ring.oldest) // ring.per_day + 1), stride):
        at += DAYS - stride if at < stride else -stride
        weekday += 7 - stride if weekday < stride else -stride
        value = np.float64(ring.means[first + at])
        if isnan(value) or back * ring.per_day < ahead or (alike and (weekday >= 5) != weekend):
            continue
        for i in range(count):  # without branches, which would be mispredicted
            samples[i], value = min(samples[i], value), max(samples[i], value)
        samples[count], count = value, count + 1
        if count == most:
            break
    return count


@inline
def sample(ring: Ring, rank: int) -> float:
    return ring.origin + ring.unit * ring.samples[rank]


@inline
def median(ring: Ring, count: int, otherwise: float) -> float:
    """Of what was gathered. `otherwise` stands in for no samples, and chooses between two middle ones."""
    if count == 0:
        return otherwise
    low, high = sample(ring, (count - 1) // 2), sample(ring, count // 2)
    return (low + high) / 2 if isnan(otherwise) else min(max(otherwise, low), high)
