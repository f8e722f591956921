"""Where fields lie among a record's words, given only their names, types and shapes."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from online.kernels.compiler.lanes import LANES

SPAN_WORDS = 4  # a sized field holds the distance to its data, a padded row's length, its rows and columns
OPTIONAL = "if"  # the type of a field that holds the distance to an optional record, whose fields follow it
PER_WORD = {"f8": 1, "i8": 1, "f4": 2}


def own_words(dtype: str, shape: Sequence[int | str]) -> int:
    """What a field takes among the fixed fields."""
    if dtype == OPTIONAL:
        return 1
    if any(isinstance(size, str) for size in shape):
        return SPAN_WORDS
    return -(-prod(cast(Sequence[int], shape)) // PER_WORD[dtype])


def whole_lanes(size: int, lanes: int) -> int:
    return -(-size // lanes) * lanes


class Place(NamedTuple):
    """Where a field's values are. `first` and `stride` count elements of its type."""

    dtype: str
    first: int
    stride: int
    shape: tuple[int, ...]

    def of(self, words: NDArray[np.float64]) -> NDArray[Any]:
        *rows, length = self.shape or (1,)
        data = words.view(self.dtype)[self.first : self.first + prod(rows) * self.stride]
        return data.reshape(*rows, self.stride)[..., :length].reshape(self.shape)

    def indices(self, shape: Sequence[int]) -> NDArray[np.int64]:
        """Of the leading elements of this shape."""
        *rows, length = shape or (1,)
        return np.add.outer(self.first + self.stride * np.arange(prod(rows)), np.arange(length)).ravel()


class Layout(NamedTuple):
    words: int
    span_positions: NDArray[np.int64]  # of the words that follow from the sizes
    span_values: NDArray[np.int64]
    places: dict[str, Place]
    fixed_words: int


def lay_out(fields: Sequence[Sequence[Any]], sizes: Mapping[str, int], lanes: int = LANES) -> Layout:
    """Place fields, each a name, a type and a shape: the fixed ones in order, then the sized arrays."""
    spans, places = dict[int, int](), dict[str, Place]()

    def place_record(fields: Sequence[Sequence[Any]], at: int) -> tuple[int, int]:
        """Returns the ends of its fixed fields and of its arrays."""
        optional = tuple(f"{name}." for name, dtype, *_ in fields if dtype == OPTIONAL)
        own = [field for field in fields if not field[0].startswith(optional)]
        end = at + whole_lanes(sum(own_words(dtype, shape) for _, dtype, *shape in own), lanes)
        for name, dtype, *declared in own:
            shape = tuple(sizes.get(size, 0) if isinstance(size, str) else size for size in declared)
            if dtype == OPTIONAL:
                spans[at] = end - at if shape[0] else 0
                if shape[0]:
                    _, end = place_record([field for field in fields if field[0].startswith(f"{name}.")], end)
            elif any(isinstance(size, str) for size in declared):
                units = [lanes] * (len(shape) - 1) + [lanes * PER_WORD[dtype]]
                *rows, stride = (
                    whole_lanes(size, unit) if isinstance(named, str) else size
                    for size, named, unit in zip(shape, declared, units, strict=True)
                )
                spans.update(enumerate([end - at, stride, prod(shape[:-1]), shape[-1]], at))
                places[name] = Place(dtype, end * PER_WORD[dtype], stride, shape)
                end += whole_lanes(stride * prod(rows) // PER_WORD[dtype], lanes)
            else:
                places[name] = Place(dtype, at * PER_WORD[dtype], shape[-1] if shape else 1, shape)
            at += own_words(dtype, declared)
        return at, end

    fixed, words = place_record(fields, 0)
    return Layout(
        words, np.array(list(spans), np.int64), np.array(list(spans.values()), np.int64), places, fixed
    )
