"""The effects of the text levels that have no column of their own, in a hash table of bounded size.

A level keeps the mean of its errors. That mean is shrunk towards 0 by how much of it, in its feature, tends to
recur: the best linear predictor of a random effect (Robinson, "That BLUP is a good thing").
"""

from math import copysign, sqrt
from typing import Annotated, Any

import numpy as np

from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.records import Count, Flag, Integers, Matrix, Record, Size, Vector, Words
from online.kernels.linear.columns import SHARED, Columns, usable

# A slot is one word: a key, a count, and the leading bits of a mean. 0 is an empty slot.
KEY_BITS, COUNT_BITS, MEAN_BITS = 29, 8, 26
MOST_COUNT = 2**COUNT_BITS - 1  # from here on a level slowly forgets
WINDOW = 32  # slots that a key may take; if all are taken, the rarest level gives way
FIRST_SLOTS, TRIAL_SLOTS, MOST_SLOTS = 1024, 4096, 160_000  # past the second only if the levels matter
FULL = 0.6

# Of one feature: returns of a known level; the variance of the effects; that of the rest.
RETURNS, SIGNAL, NOISE = range(3)
MOMENT_EVENTS = 4096.0


class Levels(Record):
    in_use: Flag
    wants_room: Flag
    rest_until: Count  # in events, after room was refused
    room: Annotated[int, Size("slots")]
    used: Count
    moments: Annotated[Matrix, "width", 3]
    slots: Annotated[Integers, "slots"]


@inline
def _key(code: float, column: int) -> int:
    mixed = ((int(min(code, 2.0**33)) + column * 0x9E3779B1) & 0xFFFFFFFF) * 0x2C1B3C6D & 0xFFFFFFFF
    return ((mixed ^ (mixed >> 15)) * 0x297A2D39 & 0xFFFFFFFF) >> (32 - KEY_BITS)


@inline
def _key_in(slot: int) -> int:
    return (slot >> (COUNT_BITS + MEAN_BITS)) & ((1 << KEY_BITS) - 1)


@inline
def _count_in(slot: int) -> int:
    return (slot >> MEAN_BITS) & MOST_COUNT


@inline
def _packed(key: int, count: int, mean: float) -> int:
    size = (int(np.float64(abs(mean)).view(np.int64)) + (1 << (63 - MEAN_BITS))) >> (64 - MEAN_BITS)
    return ((key << COUNT_BITS | count) << 1 | int(mean < 0)) << (MEAN_BITS - 1) | size


@kernel
def _place(levels: Levels, key: int) -> int:
    """The slot that holds the key, or that it would take."""
    slots, room = levels.slots, levels.room
    place = rarest = (key * room) >> KEY_BITS
    for _ in range(WINDOW):
        if slots[place] == 0 or _key_in(slots[place]) == key:
            return place
        if _count_in(slots[place]) < _count_in(slots[rarest]):
            rarest = place
        place = place + 1 if place + 1 < room else 0
    return rarest


@inline
def _known(slot: int, key: int) -> tuple[int, float]:
    """A level's count and mean."""
    if _key_in(slot) != key:
        return 0, 0.0
    size = np.int64((slot & ((1 << (MEAN_BITS - 1)) - 1)) << (64 - MEAN_BITS)).view(np.float64)
    return _count_in(slot), copysign(size, 0.5 - (slot >> (MEAN_BITS - 1) & 1))


@inline
def _shrunk(moments: Vector, count: int, mean: float) -> float:
    signal = count * moments[SIGNAL]
    return mean * (signal / (signal + moments[NOISE])) if signal > 0 else 0.0


@inline
def _has_level(columns: Columns, raw: Vector, column: int) -> bool:
    return columns.coded[column] == SHARED and usable(raw[column]) and raw[column] > 0


@kernel
def effect_of(levels: Levels, columns: Columns, raw: Vector) -> float:
    total = 0.0
    for j in range(columns.width if levels.room else 0):
        if _has_level(columns, raw, j):
            key = _key(raw[j], j)
            count, mean = _known(levels.slots[_place(levels, key)], key)
            total += _shrunk(levels.moments[j], count, mean)
    return total


@inline
def _learn_level(levels: Levels, moments: Vector, key: int, left: float, alpha: float) -> None:
    place = _place(levels, key)
    count, mean = _known(levels.slots[place], key)
    levels.used += levels.slots[place] == 0
    surprise = left + _shrunk(moments, count, mean) - mean
    spread = sqrt(abs(moments[SIGNAL]) + abs(moments[NOISE]))
    if moments[RETURNS] >= 16 and spread > 0:
        limit = (3 + 27 * (alpha - 1) ** 2) * spread
        surprise = min(max(surprise, -limit), limit)
    if count:
        moments[RETURNS] = min(moments[RETURNS] + 1, MOMENT_EVENTS)
        moments[SIGNAL] += (mean * (mean + surprise) - moments[SIGNAL]) / moments[RETURNS]
        moments[NOISE] += (surprise * surprise * count / (count + 1) - moments[NOISE]) / moments[RETURNS]
    levels.slots[place] = _packed(key, min(count + 1, MOST_COUNT), mean + surprise / (count + 1))


@kernel
def learn_levels(levels: Levels, columns: Columns, raw: Vector, left: float, alpha: float) -> None:
    """`left` is the error of the linear fit and all the effects together."""
    for j in range(columns.width):
        if _has_level(columns, raw, j):
            moments, room = levels.moments[j], levels.room
            if room:
                _learn_level(levels, moments, _key(raw[j], j), left, alpha)
            matters = room < TRIAL_SLOTS or moments[SIGNAL] * sqrt(moments[RETURNS]) > 3 * moments[NOISE]
            if levels.used >= FULL * room and room < MOST_SLOTS and matters:
                levels.wants_room = columns.count >= levels.rest_until


@entry("void(float64[::1], int64, int64[::1])", nogil=True)
def refill(words: Words, start: int, slots: Any) -> None:
    """Put the slots of a smaller table into the empty one whose record begins at `start`."""
    levels = Levels(words[start:])
    for slot in slots:
        levels.slots[_place(levels, _key_in(slot))] = slot
