"""All that the log's commands change."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from online.storage.ids import RecentIds
from online.tracking.fleet.fleet import Fleet


class State:
    """A command must depend only on this and on its own bytes, and must `touch` a stream before changing it."""

    def __init__(self, fleet: Fleet, ids: RecentIds) -> None:
        self.fleet, self.ids = fleet, ids
        self.positions: dict[str, Any] = {}  # of the live sources, by name
        self.counts: Counter[str] = Counter()
        self.now: float | None = None  # when the commands being applied were logged
        self.saved: dict[str, int] = {}  # the record of each stream that has not changed since a checkpoint
        self.rescue: Callable[[str], None] | None = None  # of a checkpoint that is under way
        fleet.clock = lambda: self.now or time.time()

    def touch(self, keys: Iterable[str]) -> None:
        for key in keys:
            if self.saved.pop(key, None) and self.rescue:
                self.rescue(key)
