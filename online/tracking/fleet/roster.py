"""A fleet's streams by key, with the arrays through which a batch finds them."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

import numpy as np

from online.features.schema import MAX_TEXT, plain_text
from online.tracking.streams import full_bytes
from online.tracking.tracker import Tracker

MAX_KEY = MAX_TEXT


class CapacityError(ValueError):
    """A fleet has no room for a stream or a column. Nothing of the refused call was applied."""


def text_of(what: str, value: Any) -> str:
    """A key or an id as text: 7 and "7" are the same."""
    if not isinstance(value, (str, int, np.integer, UUID)):
        raise TypeError(f"{what} must be text, an integer or a UUID, not {value!r:.60}")
    text = plain_text(value)
    if not 0 < len(text) <= MAX_KEY:
        raise ValueError(f"{what} must have 1 to {MAX_KEY} characters, not {len(text)}")
    return text


class Roster:
    """Slots are dense: removing a stream moves the last one into its slot."""

    def __init__(self, max_streams: int, max_bytes: int) -> None:
        self.max_streams, self.max_bytes = max_streams, max_bytes
        self.slots: dict[str, int] = {}
        self.keys: list[str] = []
        self.trackers: list[Tracker] = []
        self.bytes = 0
        self.moved: set[int] = set()  # slots whose rows of `memory` and `schemas` may be out of date
        self.memory = np.zeros((0, 2), np.int64)  # address and words
        self.schemas = np.zeros(0, np.int64)  # equal for streams that share one
        self.first_seen, self.last_seen = np.zeros(0), np.zeros(0)

    def check_room(self, streams: int, size: int) -> None:
        if streams and len(self.keys) + streams > self.max_streams:
            raise CapacityError(f"the fleet would pass max_streams = {self.max_streams:,}")
        if size > 0 and self.bytes + size > self.max_bytes:
            raise CapacityError(f"the fleet would pass max_bytes = {self.max_bytes:,}")

    def check_lowered(self, max_streams: int, max_bytes: int) -> None:
        """Saved streams stay under the limits that they were saved with, even if records have grown since."""
        if len(self.keys) > self.max_streams < max_streams:
            raise CapacityError(f"the fleet would pass max_streams = {self.max_streams:,}")
        if self.bytes > self.max_bytes < max_bytes:
            raise CapacityError(f"the fleet would pass max_bytes = {self.max_bytes:,}")

    def reserve(self, sizes: dict[str, int], width: int) -> None:
        growth = full_bytes(sizes, width) - full_bytes(sizes, sizes["width"])
        self.check_room(0, growth)
        self.bytes += growth

    def add(self, keys: list[str], trackers: list[Tracker], now: Any, checked: bool = True) -> range:
        size = _bytes_of(trackers)
        if checked:
            self.check_room(len(keys), size)
        slots = range(len(self.keys), len(self.keys) + len(keys))
        if slots.stop > len(self.schemas):
            room = 2 * slots.stop
            self.memory, self.schemas = np.resize(self.memory, (room, 2)), np.resize(self.schemas, room)
            self.first_seen, self.last_seen = (
                np.resize(self.first_seen, room),
                np.resize(self.last_seen, room),
            )
        self.slots.update(zip(keys, slots, strict=True))
        self.keys += keys
        self.trackers += trackers
        self.bytes += size
        self.moved.update(slots)
        self.first_seen[slots.start : slots.stop] = self.last_seen[slots.start : slots.stop] = now
        return slots

    def remove(self, key: str) -> None:
        slot, last = self.slots.pop(key), len(self.keys) - 1
        self.bytes -= _bytes_of([self.trackers[slot]])
        moving = self.keys.pop(), self.trackers.pop()
        self.moved.discard(last)
        if slot != last:
            self.keys[slot], self.trackers[slot] = moving
            self.slots[moving[0]] = slot
            self.first_seen[slot], self.last_seen[slot] = self.first_seen[last], self.last_seen[last]
            self.moved.add(slot)

    def locate(self, slots: Iterable[int]) -> None:
        for slot in slots:
            state = self.trackers[slot].state
            self.memory[slot] = state.words.ctypes.data, len(state.words)
            self.schemas[slot] = id(state.schema)

    def refresh(self) -> None:
        self.locate(self.moved)
        self.moved.clear()


def _bytes_of(trackers: list[Tracker]) -> int:
    known: dict[int, int] = {}  # new streams share their `sizes`
    total = 0
    for tracker in trackers:
        sizes = tracker.state.sizes
        if id(sizes) not in known:
            known[id(sizes)] = full_bytes(sizes, sizes["width"])
        total += known[id(sizes)]
    return total
