"""All that the log's commands change."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from online.kernels.event import Served
from online.storage.ids import RecentIds
from online.storage.patches import Base
from online.tracking.fleet.fleet import Fleet


class Receipt(msgspec.Struct, omit_defaults=True):
    """What became of a request, if it was not simply taken in."""

    refused: bool = False  # as a whole
    lines: list[int] = []  # of a batch, that were refused
    left_out: int = 0  # events that were counted as refused
    served: list[tuple[str, str, float, float]] = []  # each waiting prediction's key, id, value and scale


class State:
    """A command must depend only on this and on its own bytes, and must `touch` a stream before changing it."""

    def __init__(self, fleet: Fleet, ids: RecentIds) -> None:
        self.fleet, self.ids = fleet, ids
        self.positions: dict[str, Any] = {}  # of the live sources, by name
        self.counts: Counter[str] = Counter()
        self.now: float | None = None  # when the commands being applied were logged
        self.saved: dict[str, int] = {}  # the record of each stream that has not changed since a checkpoint
        self.bases: dict[str, Base] = {}  # the last whole record of each stream
        self.rescue: Callable[[str], None] | None = None  # of a checkpoint that is under way
        self.receipt = Receipt()  # of the command being applied
        self.served: dict[tuple[str, str], deque[Any]] | None = None  # in a replay, from its first receipt
        fleet.clock = lambda: self.now or time.time()
        fleet.pending.witness = self._witness

    def _witness(self, name: tuple[str, str], served: Served) -> None:
        """A label is scored against what the client was told, even if a later release would say otherwise."""
        if self.served and self.served[name]:
            served.prediction, served.scale = self.served[name].popleft()
        self.receipt.served.append((*name, served.prediction, served.scale))

    def touch(self, keys: Iterable[str]) -> None:
        for key in keys:
            if self.saved.pop(key, None) and self.rescue:
                self.rescue(key)
