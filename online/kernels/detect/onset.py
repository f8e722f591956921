"""When a departure began, judged from the latest events."""

from math import inf
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Below, Count, Record, Vector

KEPT = 32  # events


class Trail(Record):
    count: Count
    latest: Annotated[int, Below(KEPT)]
    residuals: Annotated[Vector, KEPT]
    times: Annotated[Vector, KEPT]

    # What `find_onset` found.
    length: int  # events since the onset
    off: int  # of those, how many are off by over half their mean
    mean: float
    time: float


@inline
def remember(trail: Trail, residual: float, time: float) -> None:
    trail.count, trail.latest = trail.count + 1, (trail.latest + 1) % KEPT
    trail.residuals[trail.latest], trail.times[trail.latest] = residual, time


@kernel
def find_onset(trail: Trail, sign: float, before: float) -> None:
    """The likeliest step away from the residual `before`, in this direction."""
    total, best = 0.0, -inf
    for back in range(min(trail.count, KEPT)):
        at = (trail.latest - back) % KEPT
        total += sign * (trail.residuals[at] - before)
        if total * abs(total) / (back + 1) > best:
            best = total * abs(total) / (back + 1)
            trail.length, trail.mean, trail.time = back + 1, total / (back + 1), trail.times[at]
    trail.off = 0
    for back in range(trail.length):
        trail.off += sign * (trail.residuals[(trail.latest - back) % KEPT] - before) > trail.mean / 2
