"""The ids of the latest events, so that a retry counts once."""

from collections import deque
from collections.abc import Iterable
from hashlib import blake2b

DIGEST_BYTES = 16
SEGMENT_IDS = 4096


def digest_of(key: str, id: str | int) -> bytes:
    """Of a fixed size, so that long ids cannot fill the memory. 7 and "7" are the same id."""
    return blake2b(f"{len(key)}:{key}{id}".encode(), digest_size=DIGEST_BYTES).digest()


class RecentIds:
    """Remembers at least the last `window` digests, and forgets them a segment at a time."""

    def __init__(self, window: int, saved: Iterable[bytes] = ()) -> None:
        self.window = window
        self.known: set[bytes] = set()
        self._segments: deque[bytes] = deque()
        self._newest: list[bytes] = []
        for segment in saved:
            self.extend(_split(segment))

    def extend(self, digests: list[bytes]) -> None:
        self.known.update(digests)
        self._newest += digests
        while len(self._newest) >= SEGMENT_IDS:
            self._segments.append(b"".join(self._newest[:SEGMENT_IDS]))
            del self._newest[:SEGMENT_IDS]
            while (len(self._segments) - 1) * SEGMENT_IDS >= self.window:
                self.known.difference_update(_split(self._segments.popleft()))

    def segments(self) -> list[bytes]:
        return [*self._segments, b"".join(self._newest)]


def _split(segment: bytes) -> list[bytes]:
    return [segment[start : start + DIGEST_BYTES] for start in range(0, len(segment), DIGEST_BYTES)]
