"""State records: named fields laid over one flat array of 8-byte words.

A record is declared once, as a class with annotations::

    class Fit(Record):
        count: int
        loss: float
        levels: Annotated[Vector, 8]                  # fixed size
        factor: Annotated[Matrix, "width", "width"]   # sized when the record is allocated

Python and compiled code read the same fields by the same names. Every field starts at zero. A sized field
holds the distance to its data, so one compiled kernel serves every width, and a copy of the words is a copy
of the state. Compiled code sees an array as a bare pointer: index it as `vector[i]` or `matrix[i][j]`, with
no `len`, slices, negative indices or bounds checks. Sized arrays are padded with zeros to whole lanes.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from math import prod
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias, cast, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from online.kernels.compiler.jit import interpreting
from online.kernels.compiler.lanes import LANES

Words: TypeAlias = NDArray[np.float64]
Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]

SPAN_WORDS = (
    4  # a sized field holds the distance to its data, a padded row's length, and its rows and columns
)


class Field:
    """One field: where it is, what it holds, and how Python reads and writes it."""

    def __init__(self, offset: int, annotation: Any) -> None:
        self.offset = offset
        self.kind, *extras = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
        self.nested = isinstance(self.kind, type) and issubclass(self.kind, Record)
        # A nested record may take a size under another name: Annotated[Fit, {"rows": "ledger_rows"}].
        self.renames: dict[str, str] = extras[0] if self.nested and extras else {}
        self.shape: tuple[Any, ...] = () if self.nested else tuple(extras)
        self.sized = any(isinstance(size, str) for size in self.shape)
        self.words: int = self.kind.WORDS if self.nested else SPAN_WORDS if self.sized else prod(self.shape)

    def __get__(self, record: "Record", owner: type) -> Any:
        if record is None:
            return self
        words, at = record.words, record.start + self.offset
        if self.kind is float:
            return words[at] if record.padded else words.item(at)  # only numpy's floats divide by zero
        if self.kind is int:
            return words.view(np.int64).item(at)
        if self.nested:
            return self.kind(words, at, record.padded)
        if not self.sized:
            return words[at : at + self.words].reshape(self.shape)
        distance, stride, rows, length = words[at : at + SPAN_WORDS].view(np.int64).tolist()
        if len(self.shape) == 1:
            return words[at + distance : at + distance + (stride if record.padded else length)]
        if record.padded:
            rows, length = _padded(rows) if isinstance(self.shape[0], str) else rows, stride
        return _span(record, self.offset, distance, stride, rows, length)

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
            field = cls.FIELDS[name] = Field(cls.WORDS, annotation)
            setattr(cls, name, field)
            cls.WORDS += field.words
        register(cls)

    def __init__(self, words: Words, start: int = 0, padded: bool | None = None) -> None:
        self.words, self.start = words, start
        self.padded = interpreting.depth > 0 if padded is None else padded  # kernels see the padding

    @classmethod
    def allocate(cls, **sizes: int) -> Self:
        """A record of zeros, with room for arrays of the given sizes."""
        plan = layout(cast(type, cls), **sizes)
        words = aligned_words(plan.words)
        words[:] = 0
        words.view(np.int64)[plan.span_positions] = plan.span_values
        return cls(words)

    def copy_from(self, source: "Record") -> None:
        """Take the values of a record of the same class. Arrays that are larger here keep their other zeros."""
        head = self.words[self.start : self.start + self.WORDS]
        spans = [at for at, _ in _sized_fields(cast(type, type(self)))]
        positions = np.add.outer(np.array(spans, np.int64), np.arange(SPAN_WORDS))
        mine = head[positions]
        head[:] = source.words[source.start : source.start + self.WORDS]
        theirs = head[positions]
        head[positions] = mine
        for at, new, old in zip(
            spans, mine.view(np.int64).tolist(), theirs.view(np.int64).tolist(), strict=True
        ):
            _span(self, at, *new)[: old[2], : old[3]] = _span(source, at, *old)


def _span(record: Record, at: int, distance: int, stride: int, rows: int, length: int) -> Matrix:
    first = record.start + at + distance
    return record.words[first : first + rows * stride].reshape(rows, stride)[:, :length]


def aligned_words(count: int) -> Words:
    """Uninitialised words that start on a cache line. Lanes that straddle two lines are slow to store."""
    spare = np.empty(count + 7)
    first = -spare.ctypes.data % 64 // 8
    return spare[first : first + count]


def aligned_copy(words: Words) -> Words:
    copy = aligned_words(len(words))
    copy[:] = words
    return copy


def _padded(size: int) -> int:
    return -(-size // LANES) * LANES


def leaves(
    record: type[Record], path: str = "", start: int = 0, renames: Mapping[str, str] = {}
) -> Iterator[tuple[str, int, Field, tuple[Any, ...]]]:
    """Every field that is not itself a record: its dotted name, position, description and shape."""
    for name, field in record.FIELDS.items():
        if field.nested:
            yield from leaves(
                field.kind, f"{path}{name}.", start + field.offset, {**renames, **field.renames}
            )
        else:
            yield path + name, start + field.offset, field, tuple(renames.get(s, s) for s in field.shape)


@lru_cache
def _sized_fields(record: type) -> list[tuple[int, tuple[Any, ...]]]:
    return [(at, shape) for _, at, field, shape in leaves(record) if field.sized]


class Layout(NamedTuple):
    words: int
    span_positions: NDArray[np.int64]
    span_values: NDArray[np.int64]


@lru_cache(maxsize=1024)
def layout(record: Any, **sizes: int) -> Layout:
    """Place the sized arrays one after another, behind the fixed fields."""
    end, positions, values = _padded(record.WORDS), list[int](), list[int]()
    for at, shape in _sized_fields(record):
        *rows, length = (sizes[size] if isinstance(size, str) else size for size in shape)
        *padded_rows, stride = (_padded(sizes[size]) if isinstance(size, str) else size for size in shape)
        positions += range(at, at + SPAN_WORDS)
        values += [end - at, stride, prod(rows), length]
        end += stride * prod(padded_rows)
    return Layout(end, np.array(positions, np.int64), np.array(values, np.int64))
