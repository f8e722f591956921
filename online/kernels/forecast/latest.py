"""A stream's latest targets, with their times."""

from collections.abc import Mapping
from typing import Annotated

from online.kernels.compiler.jit import inline
from online.kernels.compiler.records import Count, Record, Size, Vector

KEPT = 512  # words: so many targets, or half as many with their times


class Latest(Record):
    count: Count
    room: Annotated[int, Size("latest")]
    timed: Annotated[int, Size("latest_times")]
    targets: Annotated[Vector, "latest"]  # a ring
    times: Annotated[Vector, "latest_times"]

    def is_sound(self, sizes: Mapping[str, int]) -> bool:
        return self.timed in (0, self.room) and self.room & (self.room - 1) == 0


def latest_sizes(timed: bool, halved: bool = False) -> dict[str, int]:
    """`halved` is for a stream that needs the room for other things, such as its seasons."""
    count = KEPT >> (timed + halved)
    return {"latest": count, "latest_times": count * timed}


@inline
def keep(latest: Latest, y: float, time: float) -> None:
    """Pass NaN for a target that was skipped: in a stream without times, it holds the later ones in step."""
    if latest.room:
        at = latest.count & (latest.room - 1)
        latest.targets[at] = y
        if latest.timed:
            latest.times[at] = time
        latest.count += 1
