"""A stream's words as the pages that differ from an earlier record's. Most of a stream rarely changes."""

from typing import Any, NamedTuple

import numpy as np

from online.kernels.compiler.jit import entry
from online.kernels.compiler.records import Words, aligned_copy

PAGE_WORDS = 32
MOST_CHANGED = 0.6  # past this share, a whole record costs little more, and makes the next patches small


@entry("void(uint64[::1], uint64[::1])", nogil=True)
def fingerprint(words: Any, prints: Any) -> None:
    """Sums SplitMix64's mix (Steele, Lea and Flood) of each word and its place.

    The mix is a bijection, so one changed word always shows; several cancel once in 2⁶⁴ times.
    """
    for page in range(len(prints)):
        total = np.uint64(0)
        for j in range(PAGE_WORDS):
            z = words[page * PAGE_WORDS + j] + np.uint64(j + 1) * np.uint64(0x9E3779B97F4A7C15)
            z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            total += z ^ (z >> np.uint64(31))
        prints[page] = total


class Base(NamedTuple):
    """A record that holds a whole stream, and a fingerprint of each of its pages."""

    number: int
    words: int
    prints: Any

    @classmethod
    def of(cls, number: int, words: Words) -> "Base":
        prints = np.empty(len(words) // PAGE_WORDS, np.uint64)
        fingerprint.call(words.view(np.uint64), prints)
        return cls(number, len(words), prints)


def patch_of(words: Words, now: Base, base: Base | None) -> tuple[bytes, bytes] | None:
    """Which pages changed, as bits, and their words followed by those past the last page. None if it won't pay."""
    if (
        base is None
        or base.words != now.words
        or (changed := now.prints != base.prints).mean() > MOST_CHANGED
    ):
        return None
    pages, rest = _split(words.astype("<f8", copy=False))
    return np.packbits(changed).tobytes(), pages[changed].tobytes() + rest.tobytes()


def words_of(data: bytes) -> Words:
    return aligned_copy(np.frombuffer(data, "<f8"))


def apply_patch(words: Words, bits: bytes, data: bytes) -> None:
    pages, rest = _split(words)
    changed = np.unpackbits(np.frombuffer(bits, np.uint8), count=len(pages)).view(bool)
    pages[changed], rest[:] = _split(np.frombuffer(data, "<f8"))


def _split(words: Words) -> tuple[Words, Words]:
    whole = len(words) // PAGE_WORDS * PAGE_WORDS
    return words[:whole].reshape(-1, PAGE_WORDS), words[whole:]
