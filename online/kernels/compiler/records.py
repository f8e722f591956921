"""State records: named fields laid over one flat array of 8-byte words.

A record is declared once, as a class with annotations::

    class Fit(Record):
        count: int
        rate: float = 0.5                             # a default; without one, a field starts at zero
        levels: Annotated[Vector, 8]                  # fixed size
        factor: Annotated[Matrix, "width", "width"]   # sized when the record is allocated
        width: Annotated[int, Size("width")]          # always holds that size
        pivot: Annotated[int, Below("width")]         # a range, which saved state must keep to
        extra: Annotated[Extra, If("wide")]           # takes no room, and is not to be touched, at size 0

Python and compiled code read the same fields by the same names. A sized field holds the distance to its data,
so one compiled kernel serves every width, and a copy of the words is a copy of the state. Compiled code sees
an array as a bare pointer: index it as `vector[i]` or `matrix[i][j]`, with no `len`, slices, negative indices
or bounds checks. Sized arrays are padded with zeros to whole lanes.
"""

from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from math import prod
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from online.kernels.compiler.jit import interpreting
from online.kernels.compiler.lanes import LANES
from online.kernels.compiler.placement import OPTIONAL, SPAN_WORDS, Layout, lay_out, own_words, whole_lanes

Words: TypeAlias = NDArray[np.float64]
Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Singles: TypeAlias = NDArray[np.float32]  # read one as `np.float64(singles[i])`, or the JIT changes the bits

_TYPES: dict[Any, str] = {int: "i8", Integers: "i8", Singles: "f4"}


class Within:
    """The least and the greatest value of a field, or of each element. Either may name a size."""

    def __init__(self, lowest: float | str, highest: float | str = np.inf) -> None:
        self.ends = lowest, highest

    def limits(self, sizes: Mapping[str, int]) -> tuple[float, float]:
        lowest, highest = (sizes[end] if isinstance(end, str) else end for end in self.ends)
        return lowest, highest


class Below(Within):
    """An index into so many elements; 0 if there are none."""

    def __init__(self, count: int | str) -> None:
        super().__init__(0, count)

    def limits(self, sizes: Mapping[str, int]) -> tuple[float, float]:
        return 0, max(super().limits(sizes)[1] - 1, 0)


class Size(Within):
    """An integer that `allocate` sets to this size."""

    def __init__(self, name: str) -> None:
        super().__init__(name, name)


class If(NamedTuple):
    """A nested record that is there only if this size is not 0. Otherwise Python reads it as None."""

    size: str


Flag: TypeAlias = Annotated[int, Within(0, 1)]
Count: TypeAlias = Annotated[int, Within(0, 2**62)]


class Field:
    """One field: where it is, what it holds, and how Python reads and writes it."""

    def __init__(self, offset: int, annotation: Any, default: Any = 0) -> None:
        self.offset, self.default = offset, default
        self.kind, *extras = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
        self.nested = isinstance(self.kind, type) and issubclass(self.kind, Record)
        # A nested record may take a size under another name: Annotated[Fit, {"rows": "ledger_rows"}].
        self.renames: dict[str, str] = next((extra for extra in extras if isinstance(extra, dict)), {})
        self.condition = next((extra.size for extra in extras if isinstance(extra, If)), None)
        self.range = next((extra for extra in extras if isinstance(extra, Within)), None)
        self.shape: tuple[Any, ...] = () if self.nested else tuple(e for e in extras if e is not self.range)
        self.dtype = OPTIONAL if self.condition else _TYPES.get(self.kind, "f8")
        self.sized = any(isinstance(size, str) for size in self.shape)
        self.words: int = (
            self.kind.WORDS if self.nested and not self.condition else own_words(self.dtype, self.shape)
        )

    def __get__(self, record: "Record", owner: type) -> Any:
        if record is None:
            return self
        words, at = record.words, record.start + self.offset
        if self.kind is float:
            return words[at] if record.padded else words.item(at)  # only numpy's floats divide by zero
        if self.kind is int:
            return words.view(np.int64).item(at)
        if self.condition:
            distance = words.view(np.int64).item(at)
            return self.kind(words, at + distance, record.padded) if distance else None
        if self.nested:
            return self.kind(words, at, record.padded)
        if not self.sized:
            return words[at:].view(self.dtype)[: prod(self.shape)].reshape(self.shape)
        distance, stride, rows, length = words[at : at + SPAN_WORDS].view(np.int64).tolist()
        data = words[at + distance :].view(self.dtype)
        if len(self.shape) == 1:
            return data[: stride if record.padded else length]
        if record.padded:
            rows, length = whole_lanes(rows, LANES) if isinstance(self.shape[0], str) else rows, stride
        return data[: rows * stride].reshape(rows, stride)[:, :length]

    def __set__(self, record: "Record", value: float) -> None:
        words = record.words.view(np.int64) if self.kind is int else record.words
        words[record.start + self.offset] = value


class Record:
    """A view of the words from `start` on. Compiled code makes one with `Fit(words)` too."""

    FIELDS: ClassVar[dict[str, Field]]
    WORDS: ClassVar[int]

    def __init_subclass__(cls) -> None:
        from online.kernels.compiler.lowering import register

        cls.FIELDS, cls.WORDS = {}, 0
        for name, annotation in cls.__annotations__.items():
            field = cls.FIELDS[name] = Field(cls.WORDS, annotation, vars(cls).get(name, 0))
            setattr(cls, name, field)
            cls.WORDS += field.words
        register(cls)

    def __init__(self, words: Words, start: int = 0, padded: bool | None = None) -> None:
        self.words, self.start = words, start
        self.padded = interpreting.depth > 0 if padded is None else padded  # kernels see the padding

    @classmethod
    def allocate(cls, **sizes: int) -> Self:
        """A record of defaults, with room for arrays of the given sizes. A size that is not given is 0."""
        record: Any = cls
        plan = layout(record, **sizes)
        words = aligned_words(plan.words)
        words[:] = 0
        words.view(np.int64)[plan.span_positions] = plan.span_values
        for name, default in _defaults(record):
            if place := plan.places.get(name):
                place.of(words)[...] = default
        return cls(words)

    def copy_from(self, source: "Record") -> None:
        """Take the values of a record of the same class. Of two arrays, the part that both have."""
        record: Any = type(self)
        head, kept = self.words[self.start : self.start + self.WORDS], layout(record).span_positions
        mine = head[kept]
        head[:] = source.words[source.start : source.start + self.WORDS]
        head[kept] = mine
        for name, at, dtype in _spans(record):
            if dtype != OPTIONAL:
                new, old = _span(self, at, dtype), _span(source, at, dtype)
                shared = tuple(map(slice, map(min, new.shape, old.shape)))
                new[shared] = old[shared]
            elif (part := find(self, name)) and (original := find(source, name)):
                part.copy_from(original)

    def is_sound(self, sizes: Mapping[str, int]) -> bool:
        """Override it if kernels rely on a relation between fields, which no range can state."""
        return True


def _span(record: Record, at: int, dtype: str) -> Matrix:
    words, at = record.words, record.start + at
    distance, stride, rows, length = words[at : at + SPAN_WORDS].view(np.int64).tolist()
    return words[at + distance :].view(dtype)[: rows * stride].reshape(rows, stride)[:, :length]


def aligned_words(count: int) -> Words:
    """Uninitialised words that start on a cache line. Lanes that straddle two lines are slow to store."""
    spare = np.empty(count + 7)
    first = -spare.ctypes.data % 64 // 8
    return spare[first : first + count]


def aligned_copy(words: Words) -> Words:
    copy = aligned_words(len(words))
    copy[:] = words
    return copy


def find(record: Record | None, path: str) -> Any:
    """The field or the nested record of this dotted name. None if it is in an optional record that is absent."""
    for name in filter(None, path.split(".")):
        record = None if record is None else getattr(record, name)
    return record


def parts(record: type[Record], path: str = "") -> Iterator[tuple[str, type[Record]]]:
    """The nested records, each after its own, and then the record itself. A path is empty or ends in a dot."""
    for name, field in record.FIELDS.items():
        if field.nested:
            yield from parts(field.kind, f"{path}{name}.")
    yield path, record


def _walk(
    record: type[Record], path: str = "", start: int = 0, renames: Mapping[str, str] = {}
) -> Iterator[tuple[str, int, Field, Mapping[str, str]]]:
    for name, field in record.FIELDS.items():
        at = -1 if start < 0 else start + field.offset
        if field.condition or not field.nested:
            yield path + name, at, field, renames
        if field.nested:
            inner = {**renames, **{old: renames.get(new, new) for old, new in field.renames.items()}}
            yield from _walk(field.kind, f"{path}{name}.", -1 if field.condition else at, inner)


@cache
def leaves(record: Any) -> list[tuple[str, int, Field, tuple[Any, ...]]]:
    """Every field that is not itself a record: its dotted name, position, description and shape.

    An optional record is listed too, with its size as its shape. Its own fields have the position -1.
    """
    return [
        (
            name,
            at,
            field,
            tuple(renames.get(size, size) for size in field.shape or filter(None, [field.condition])),
        )
        for name, at, field, renames in _walk(record)
    ]


def ranges(record: type[Record], sizes: Mapping[str, int]) -> Iterator[tuple[str, Within, float, float]]:
    """The fields that declare a range, and its ends at these sizes."""
    for name, _, field, renames in _walk(record):
        if field.range:
            named = {
                end: sizes.get(renames.get(end, end), 0) for end in field.range.ends if isinstance(end, str)
            }
            yield name, field.range, *field.range.limits(named)


@cache
def _spans(record: Any) -> list[tuple[str, int, str]]:
    return [(name, at, f.dtype) for name, at, f, _ in leaves(record) if at >= 0 and (f.sized or f.condition)]


@cache
def _defaults(record: Any) -> list[tuple[str, Any]]:
    return [(name, field.default) for name, _, field, _ in leaves(record) if np.any(field.default)]


@cache
def fields_of(record: Any) -> list[list[Any]]:
    """As `lay_out` takes them, and as saved state lists them."""
    return [[name, field.dtype, *shape] for name, _, field, shape in leaves(record)]


@lru_cache(maxsize=256)
def layout(record: Any, **sizes: int) -> Layout:
    plan = lay_out(fields_of(record), sizes)
    held = [
        (plan.places[name].first, size)
        for name, of, size, _ in ranges(record, sizes)
        if type(of) is Size and name in plan.places
    ]
    positions, values = np.array(held, np.int64).reshape(-1, 2).T
    return plan._replace(
        span_positions=np.append(plan.span_positions, positions),
        span_values=np.append(plan.span_values, values),
    )
