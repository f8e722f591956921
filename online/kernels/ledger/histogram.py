"""A log-spaced histogram of positive numbers, from which an Orlicz norm is estimated.

A value's bin is the top of its bit pattern: the exponent and three bits of the fraction, so eight bins to an
octave with no logarithm. The bins follow the largest value, and what falls below them joins the lowest.
"""

from typing import Annotated

import numpy as np

from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.records import Below, Record, Vector, Words

BINS = 128
DROPPED_BITS = 49


class Histogram(Record):
    lowest: Annotated[int, Below(2 ** (63 - DROPPED_BITS))]  # the bit pattern of the first bin
    largest: float
    counts: Annotated[Vector, BINS]


@kernel
def _slide(histogram: Histogram, distance: int) -> None:
    counts = histogram.counts
    for place in range(1, BINS):
        count = counts[place]
        counts[place] = 0.0
        counts[max(place - distance, 0)] += count
    histogram.lowest += distance


@inline
def count(histogram: Histogram, value: float) -> None:
    """Add a value that is finite and not negative."""
    place = int(np.float64(value).view(np.int64) >> DROPPED_BITS) - histogram.lowest
    if place >= BINS:
        _slide(histogram, place - (BINS - 1))
        place = BINS - 1
    histogram.counts[max(place, 0)] += 1
    histogram.largest = max(histogram.largest, value)


@entry("void(float64[::1], float64[::1])", nogil=True)
def count_many(words: Words, values: Vector) -> None:
    histogram = Histogram(words)
    for value in values:
        count(histogram, value)


def contents(histogram: Histogram) -> tuple[Vector, Vector]:
    """The upper edges of the bins in use, and their counts. No value is understated."""
    counts = histogram.counts
    places = counts.nonzero()[0]
    edges = ((places + (histogram.lowest + 1)) << DROPPED_BITS).view(np.float64)
    return np.minimum(edges, histogram.largest), counts[places]
