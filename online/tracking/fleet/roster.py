"""A fleet's streams by key, with the arrays through which a batch finds them."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np

from online.features.schema import MAX_TEXT, plain_text
from online.features.series import Indices
from online.kernels.compiler.records import Vector
from online.state.replay import limits_apply
from online.tracking.alerts.model import Alert
from online.tracking.settings import FleetSettings
from online.tracking.streams import full_bytes
from online.tracking.tracker import Tracker

MAX_KEY = MAX_TEXT
FADING_SECONDS = 2 * 86_400.0  # so that a pause of each night is remembered
# Shares of `max_bytes`.
LEAST_WAITING, MOST_WAITING = 1 / 8, 1 / 2  # for waiting predictions, in a full fleet and in an empty one
GROWING = 3 / 4  # past it, models stop growing, which leaves room for new streams


class CapacityError(ValueError):
    """A fleet has no room for a stream or a column. Nothing of the refused call was applied."""


def longest_wait(times: Any) -> Any:
    """Of a column of `Roster.times`, or of several. NaN until the third arrival."""
    first_seen, last_seen, last_served, longest = times
    return np.where(np.maximum(last_seen, last_served) - first_seen > longest, longest, np.nan)


def text_of(what: str, value: Any) -> str:
    """A key or an id as text: 7 and "7" are the same."""
    if type(value) is str and 0 < len(value) <= MAX_KEY:
        return value
    if not isinstance(value, (str, int, np.integer, UUID)):
        raise TypeError(f"{what} must be text, an integer or a UUID, not {value!r:.60}")
    text = plain_text(value)
    if not 0 < len(text) <= MAX_KEY and (not text or limits_apply()):
        raise ValueError(f"{what} must have 1 to {MAX_KEY} characters, not {len(text)}")
    return text


class Roster:
    """Slots are dense: removing a stream moves the last one into its slot."""

    def __init__(self, max_streams: int, max_bytes: int) -> None:
        self.max_streams, self.max_bytes = max_streams, max_bytes
        self.slots: dict[str, int] = {}
        self.keys: list[str] = []
        self.trackers: list[Tracker] = []
        self.bytes = 0  # of the streams and their labels
        self.waiting_bytes = 0  # of the predictions and labels that wait
        self._resizing = threading.Lock()
        self._roomy: bool | None = None
        self.moved: set[int] = set()  # slots whose rows of `memory` and `schemas` may be out of date
        self.memory = np.zeros((0, 2), np.int64)  # address and words
        self.schemas = np.zeros(0, np.int64)  # equal for streams that share one
        self._keep_times(np.zeros((4, 0)))

    def _keep_times(self, times: Any) -> None:
        """By the clock: the first event, the last, and the last prediction with an id, or 0.

        Then the longest wait between two arrivals. It fades, or one outage would slow the notice of the next.
        """
        self.times = times
        self.first_seen, self.last_seen, self.last_served, self._longest = times

    def arrive(self, slot: int, now: float, latest: Vector) -> None:
        """`latest` is `last_seen` or `last_served`."""
        if now // 60 != latest.item(slot) // 60:  # shorter waits do not matter, so look once a minute
            wait = now - self.last_active(slot)
            self._longest[slot] = max(wait, self._longest[slot] / (1 + max(wait, 60) / FADING_SECONDS))
        latest[slot] = now

    def arrive_together(self, slots: Indices, now: float) -> None:
        waits = np.maximum(now - self.last_active(slots), 0)
        self._longest[slots] = np.maximum(waits, self._longest[slots] / (1 + waits / FADING_SECONDS))
        self.last_seen[slots] = now

    def last_active(self, slots: Any) -> Any:
        return np.maximum(self.last_seen[slots], self.last_served[slots])

    def check_room(self, streams: int, size: int) -> None:
        if streams > 0 and len(self.keys) + streams > self.max_streams and limits_apply():
            raise CapacityError(f"the fleet would pass max_streams = {self.max_streams:,}")
        if size > 0 and self._held() + size > self.max_bytes and limits_apply():
            raise CapacityError(f"the fleet would pass max_bytes = {self.max_bytes:,}")

    def check_lowered(self, before: FleetSettings, after: FleetSettings) -> None:
        """Streams stay under the limits that they were saved with, even if records have grown since."""
        if len(self.keys) > after.max_streams < before.max_streams:
            raise CapacityError(f"the fleet would pass max_streams = {after.max_streams:,}")
        if self.bytes > after.max_bytes < before.max_bytes:
            raise CapacityError(f"the fleet would pass max_bytes = {after.max_bytes:,}")

    def room_to_wait(self) -> float:
        most = self.max_bytes
        return min(max(most - self.bytes, LEAST_WAITING * most), MOST_WAITING * most)

    def _held(self) -> float:
        return self.bytes + min(self.waiting_bytes, MOST_WAITING * self.max_bytes)

    def may_resize(self, old: dict[str, int], new: dict[str, int]) -> bool:
        """Count a model's change of size, unless it is growth that the fleet can do without."""
        growth = bytes_at(new) - bytes_at(old)
        with self._resizing:
            limit = self.max_bytes * (GROWING if self._roomy is None else self._roomy)
            if allowed := growth <= 0 or self._held() + growth <= limit:
                self.bytes += growth
            return allowed

    @contextmanager
    def in_batch(self) -> Iterator[None]:
        """Whether models may grow is settled once, so that it does not depend on the threads' timing."""
        self._roomy = self._held() < GROWING * self.max_bytes
        try:
            yield
        finally:
            self._roomy = None

    def require_room(self, old: dict[str, int], new: dict[str, int]) -> None:
        growth = bytes_at(new) - bytes_at(old)
        self.check_room(0, growth)
        self.bytes += growth

    def add(self, keys: list[str], trackers: list[Tracker], now: float, checked: bool = True) -> range:
        size = _bytes_of(trackers)
        if checked:
            self.check_room(len(keys), size)
        slots = range(len(self.keys), len(self.keys) + len(keys))
        if slots.stop > len(self.schemas):
            room = 2 * slots.stop
            self.memory, self.schemas = np.resize(self.memory, (room, 2)), np.resize(self.schemas, room)
            self._keep_times(np.pad(self.times, ((0, 0), (0, room - self.times.shape[1]))))
        self.slots.update(zip(keys, slots, strict=True))
        self.keys += keys
        self.trackers += trackers
        self.bytes += size
        self.moved.update(slots)
        self.times[:, slots.start : slots.stop] = [[now], [now], [0.0], [0.0]]
        return slots

    def remove(self, key: str) -> None:
        slot, last = self.slots.pop(key), len(self.keys) - 1
        self.bytes -= _bytes_of([self.trackers[slot]])
        moving = self.keys.pop(), self.trackers.pop()
        self.moved.discard(last)
        if slot != last:
            self.keys[slot], self.trackers[slot] = moving
            self.slots[moving[0]] = slot
            self.times[:, slot] = self.times[:, last]
            self.moved.add(slot)

    def attend(self, slot: int, now: float) -> list[Alert]:
        return self.trackers[slot].attend(now, self.first_seen.item(slot))

    def locate(self, slots: Iterable[int]) -> None:
        for slot in slots:
            state = self.trackers[slot].state
            self.memory[slot] = state.words.ctypes.data, len(state.words)
            self.schemas[slot] = id(state.schema)

    def refresh(self) -> None:
        self.locate(self.moved)
        self.moved.clear()


def bytes_at(sizes: dict[str, int]) -> int:
    return _bytes_at(*sizes.items())


@lru_cache(maxsize=16_384)  # a large fleet has more distinct sizes than there are layouts in their cache
def _bytes_at(*sizes: tuple[str, int]) -> int:
    return full_bytes(named := dict(sizes), named["width"])


def _bytes_of(trackers: list[Tracker]) -> int:
    known: dict[int, int] = {}  # new streams share their `sizes`
    total = 0
    for tracker in trackers:
        sizes = tracker.state.sizes
        if id(sizes) not in known:
            known[id(sizes)] = bytes_at(sizes)
        total += known[id(sizes)]
    return total
