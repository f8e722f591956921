"""Getting one event from a dict to the kernels, with as little Python as its shape allows."""

import struct
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from online.features.schema import MAX_COLUMNS, Schema, is_coded
from online.features.series import Indices
from online.kernels.compiler.lanes import LANES
from online.kernels.event import CONTEXT, GRIDS, NEIGHBOURS, NUMBER_TYPES, Event

Fields: TypeAlias = tuple[Hashable, ...]
# What the kernels may read from a dict by themselves: the columns of its features, all numeric, and their names.
Plan: TypeAlias = tuple[Indices, Fields]
NO_PLAN: Plan = np.zeros(1, np.int64), (object(),)  # no dict matches it

_PLAIN_TYPES, _TYPE_ADDRESSES = frozenset(NUMBER_TYPES), np.array([id(kind) for kind in NUMBER_TYPES])
_EVENT_START = 8 * Event.FIELDS["y"].offset


@lru_cache(maxsize=MAX_COLUMNS)
def _packer(count: int) -> Callable[..., None]:
    gap = 8 * (-Event.WORDS % LANES)  # arrays start on a whole lane
    return struct.Struct(f"3d{gap}x{count}d").pack_into


class Workspace:
    """The lock and the scratch space for one event at a time. The streams of a fleet share one."""

    __slots__ = ("event", "lock", "may_resize", "require_room", "width", "words")
    event: Event

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.require_room: Callable[[dict[str, int], dict[str, int]], None] | None = None  # may raise
        # Given the present sizes and others, this may refuse room that a model can do without.
        self.may_resize: Callable[[dict[str, int], dict[str, int]], bool] | None = None
        self.width = 0
        self.fit(1)

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, ()

    def fit(self, width: int) -> None:
        if width > self.width:
            event = Event.allocate(width=width, inputs=CONTEXT + width, grids=GRIDS, neighbours=NEIGHBOURS)
            event.number_types[:] = _TYPE_ADDRESSES
            if self.width:
                event.copy_from(self.event)
            self.event, self.words, self.width = event, event.words, width

    def pack(self, y: Any, given: Any, time: float, *values: Any) -> None:
        _packer(len(values))(self.words, _EVENT_START, y, given, time, *values)


@lru_cache(maxsize=1024)
def plan_of(schema: Schema, fields: Fields) -> Plan:
    return np.array([schema.places[((field, None),)] for field in fields], np.int64), fields


def _getter(fields: Fields) -> Callable[[Any], tuple[Any, ...]]:
    return itemgetter(*fields) if len(fields) > 1 else lambda x: tuple([x[field] for field in fields])


class Pattern:
    """A shortcut for dicts that hold these numeric features and these coded ones, at levels that have a place."""

    def __init__(self, numeric: Fields, coded: Fields) -> None:
        self.numeric, self.coded = numeric, coded
        self.size, self.numbers, self.levels = len(numeric) + len(coded), _getter(numeric), _getter(coded)

    def load(
        self, workspace: Workspace, schema: Schema, x: Any, y: Any, given: Any, time: float
    ) -> Indices | None:
        """Pack the event and return its places, or None if it does not fit the pattern."""
        if type(x) is not dict or len(x) != self.size:
            return None
        try:
            known = _known_levels(self, schema, self.levels(x))
            given, numbers = np.nan if given is None else given, self.numbers(x)
            if known is None or not _PLAIN_TYPES.issuperset(map(type, (y, given, *numbers))):
                return None
            workspace.pack(y, given, time, *numbers, *known[1])
        except (KeyError, TypeError, OverflowError, struct.error):
            return None
        return known[0]


pattern_of = lru_cache(maxsize=256)(Pattern)


@lru_cache(maxsize=8192)
def _known_levels(
    pattern: Pattern, schema: Schema, levels: tuple[Any, ...]
) -> tuple[Indices, list[float]] | None:
    """The places of all the features, and the codes of the levels."""
    columns, codes, _ = schema.terms(dict(zip(pattern.coded, levels, strict=True)))
    places = [*plan_of(schema, pattern.numeric)[0].tolist(), *map(schema.place, columns)]
    plain = len(columns) == len(levels) and all(map(is_coded, columns))
    return (np.array(places, np.int64), codes) if plain and -1 not in places else None
