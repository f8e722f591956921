"""A table of events, for one stream or for many, in one compiled call."""

from math import nan
from typing import Any

from online.kernels.compiler.jit import entry
from online.kernels.compiler.lowering import words_at
from online.kernels.compiler.records import Matrix, Vector, Words
from online.kernels.event import Event
from online.kernels.stream import Stream, expected_band, load, step

PREDICTION, LOSS, LOWER, UPPER, FIRING, EXPECTED, BAND_LOWER, BAND_UPPER = range(8)
CORRECTED, CORRECTED_LOWER, CORRECTED_UPPER = range(8, 11)
SCORES = 11


@entry("void(int64[::1], int64[::1], int64[::1])", nogil=True)
def group_rows(streams: Any, starts: Any, order: Any) -> None:
    """A stable counting sort. Each stream's state then passes through the cache once per batch."""
    for row in range(len(streams)):
        order[starts[streams[row]]] = row
        starts[streams[row]] += 1


@entry(
    "int64(int64[:, ::1], int64[::1], int64[::1], float64[::1], int64[:, ::1], float64[:, ::1],"
    " UniTuple(float64[::1], 6), float64[:, ::1], int64, int64)",
    nogil=True,
)
def observe_rows(
    memory: Any,
    streams: Any,
    order: Any,
    event_words: Words,
    places: Any,
    values: Matrix,
    labels: tuple[Vector, ...],
    scores: Matrix,
    start: int,
    stop: int,
) -> int:
    """Take in the rows `order[start:stop]`. Returns the position of one that Python must see to, else `stop`.

    `memory` holds each stream's address and size. `streams` and `order` are empty for a single stream; all
    `labels` but the first may be. `places` has one row, or one per event. `scores` may have only its first row.
    """
    event = Event(event_words)
    y, given, times, versions, offsets, clock = labels
    for position in range(start, stop):
        row = order[position] if len(order) else position
        index = streams[row] if len(order) else 0
        stream = Stream(words_at(memory[index, 0], memory[index, 1]))
        event.y = y[row]
        event.given = given[row] if len(given) else nan
        event.time = times[row] if len(times) else nan
        event.version = versions[row] if len(versions) else 0.0
        load(stream, event, places[min(row, len(places) - 1)], values[row], values.shape[1])
        attend = step(stream, event, offsets[row] if len(offsets) else nan, clock[0])
        scores[PREDICTION, row] = event.served.prediction
        if len(scores) == SCORES:
            scores[LOSS, row], scores[FIRING, row] = event.loss, stream.alarm.firing
            scores[LOWER, row], scores[UPPER, row] = event.lower, event.upper
            scores[EXPECTED, row], scores[BAND_LOWER, row], scores[BAND_UPPER, row] = expected_band(stream)
            corrected = event.served.corrected, event.corrected_lower, event.corrected_upper
            scores[CORRECTED, row], scores[CORRECTED_LOWER, row], scores[CORRECTED_UPPER, row] = (
                corrected if stream.history.watching else (nan, nan, nan)
            )
        if attend:
            return position
    return stop
