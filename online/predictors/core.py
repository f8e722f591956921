"""A state record together with the names of its columns. A predictor and its monitor share one."""

import struct
import threading
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from online.kernels.event import Event
from online.kernels.fit import Fit
from online.kernels.lanes import LANES
from online.kernels.predictor import Predictor
from online.kernels.records import Record, Vector, Words, aligned_copy
from online.kernels.sample import FIRST_ROWS, SAMPLE_ROWS, Sample
from online.predictors.schema import MAX_COLUMNS, Schema, arrival_order, as_number
from online.predictors.tables import Indices

_EVENT_START = 8 * Event.FIELDS["y"].offset


# What the kernels may read from a dict by themselves: numeric features, and their columns.
Plan: TypeAlias = tuple[Indices, tuple[Hashable, ...]]
_NO_PLAN: Plan = np.zeros(1, np.int64), (object(),)  # no dict matches it


@lru_cache(maxsize=MAX_COLUMNS)
def _packer(count: int) -> Callable[..., None]:
    gap = 8 * (-Event.WORDS % LANES)  # arrays start on a whole lane
    return struct.Struct(f"3d{gap}x{count}d").pack_into


@lru_cache(maxsize=1024)
def _plan(schema: Schema, fields: tuple[Hashable, ...]) -> Plan:
    return np.array([schema.places[((field, None),)] for field in fields], np.int64), fields


class Desk:
    """The lock and the scratch space for one event at a time. The streams of a fleet share one."""

    __slots__ = ("event", "lock", "reserve", "width", "words")
    event: Event

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.reserve: Callable[[dict[str, int], int], None] | None = None  # may refuse a wider record
        self.width = 0
        self.fit(2)

    def __reduce__(self) -> tuple[Any, ...]:
        return Desk, ()

    def fit(self, width: int) -> None:
        if width > self.width:
            event = Event.allocate(width=width)
            if self.width:
                event.copy_from(self.event)
            self.event, self.words, self.width = event, event.words, width


class Core:
    __slots__ = ("desk", "monitored", "plan", "record", "schema", "sizes", "words")

    def __init__(
        self, record: type[Record], schema: Schema, sizes: dict[str, int], words: Words, desk: Desk
    ) -> None:
        """`record` is `Predictor`, or a record that starts with one. `sizes` is replaced, never changed."""
        self.record, self.schema, self.sizes, self.words, self.desk = record, schema, sizes, words, desk
        self.plan = _NO_PLAN
        self.monitored: Callable[[Core], None] | None = None  # to call before the model learns on its own
        desk.fit(sizes["width"])

    def __reduce__(self) -> tuple[Any, ...]:
        state = None, {"monitored": self.monitored}
        return Core, (self.record, self.schema, self.sizes, self.words, self.desk), state

    @property
    def model(self) -> Predictor:
        return Predictor(self.words)

    def copy(self, desk: Desk) -> "Core":
        twin = Core(self.record, self.schema, self.sizes, aligned_copy(self.words), desk)
        twin.monitored = self.monitored
        return twin

    def resize(self, **sizes: int) -> None:
        sizes = self.sizes | sizes
        resized = self.record.allocate(**sizes)
        resized.copy_from(self.record(self.words))
        self.words, self.sizes = resized.words, sizes

    def make_room(self, sample: Callable[[], Sample], size: str) -> None:
        if sample().seen >= self.sizes[size] < SAMPLE_ROWS:
            self.resize(**{size: max(2 * self.sizes[size], FIRST_ROWS)})
            sample().room = self.sizes[size]

    def adopt(self, schema: Schema) -> None:
        """Move to a schema that extends the present one."""
        if schema is self.schema:
            return
        width = len(schema.columns)
        if width > self.sizes["width"]:
            if self.desk.reserve:
                self.desk.reserve(self.sizes, width)
            self.desk.fit(width)
            self.resize(width=width)
            columns = self.model.columns
            columns.width, columns.group[:] = width, schema.groups
        self.schema = schema

    def load(self, x: Any, y: Any, given: Any, time: float, learning: bool) -> Indices:
        """Put an event on the desk, and return its features' places. A bad event changes nothing."""
        y, given = as_number("y", y), as_number("prediction", given)
        if x is None:
            x = {}
        elif not isinstance(x, Mapping):
            raise TypeError(f"x must be a dict of features, not {type(x).__name__}")
        if len(x) > MAX_COLUMNS:
            raise ValueError(f"x has {len(x)} features; the limit is {MAX_COLUMNS} columns")
        columns, values, numeric = self.schema.terms(x)
        places = [self.schema.place(column) for column in columns]
        if learning and (-1 in places or not numeric <= self.schema.numeric):
            self.adopt(self.schema.admit(sorted(columns, key=arrival_order), numeric))
            places = [self.schema.place(column) for column in columns]
        if len(numeric) == len(columns) and numeric <= self.schema.numeric:
            self.plan = _plan(self.schema, tuple(x))
        self.desk.fit(len(values))
        _packer(len(values))(self.desk.words, _EVENT_START, y, given, time, *values)
        return np.array(places, np.int64)

    def coefficients(self, fit: Fit) -> tuple[float, dict[Hashable, float]]:
        """A fit's intercept and weights, in the user's units."""
        model = self.model
        columns = model.columns
        solution: Vector = fit.gain.copy()
        for i, upper in reversed(list(enumerate(fit.factor))):
            solution[i] -= upper[i + 1 :] @ solution[i + 1 :]
        first = columns.intercept
        intercept = float(model.origin + solution[0] - solution @ columns.origin) if first else 0.0
        return intercept, dict(zip(self.schema.names[first:], solution[first:].tolist(), strict=True))
