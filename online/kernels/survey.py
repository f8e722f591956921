"""A few figures of every stream of a fleet, in one pass."""

from math import isnan, nan
from typing import Any

from online.kernels.compiler.jit import entry, inline
from online.kernels.compiler.lowering import words_at
from online.kernels.compiler.records import Matrix
from online.kernels.detect.incident import KINDS, Episode
from online.kernels.detect.page import ASSUMED_GAP
from online.kernels.ledger.ledger import floor_fit
from online.kernels.stream import Stream, correctable_share, expected_band, time_span

EVENTS, SKIPPED, SKIPPED_RUN, WARMUP, TIME_SPAN, FIRING, PAGING, SHARE, LAST_TIME = range(9)
FIRST_TIME, WATCHING, VALUE, EXPECTED, BAND_LOWER, BAND_UPPER, INCIDENT_AGE = range(9, 16)
FIRED = 16  # the first of several, by kind
FIGURES = FIRED + KINDS


@inline
def _since_end(stream: Stream, episode: Episode) -> float:
    """Seconds of the stream's own time; NaN if no such episode has ended."""
    if not episode.kind:
        return nan
    events = stream.events + stream.skipped - episode.end
    return events * ASSUMED_GAP if isnan(episode.end_time) else stream.clock.last - episode.end_time


@entry("void(int64[:, ::1], float64[:, ::1])", nogil=True)
def survey(memory: Any, figures: Matrix) -> None:
    """`memory` holds each stream's address and size. `figures` gets a column for each."""
    for slot in range(len(memory)):
        stream = Stream(words_at(memory[slot, 0], memory[slot, 1]))
        figures[EVENTS, slot] = stream.events
        figures[SKIPPED, slot] = stream.skipped
        figures[SKIPPED_RUN, slot] = stream.skipped_run
        figures[WARMUP, slot] = floor_fit(stream.ledger, stream.model).warmup
        figures[TIME_SPAN, slot] = time_span(stream)
        figures[FIRST_TIME, slot] = stream.clock.first if stream.clock.timed else nan
        figures[LAST_TIME, slot] = stream.clock.last if stream.clock.timed else nan
        figures[WATCHING, slot], figures[VALUE, slot] = stream.history.watching, stream.detector.value
        figures[EXPECTED, slot], figures[BAND_LOWER, slot], figures[BAND_UPPER, slot] = expected_band(stream)
        figures[INCIDENT_AGE, slot] = _since_end(stream, stream.detector.incident.last)
        figures[FIRING, slot] = stream.alarm.firing
        figures[PAGING, slot] = stream.alarm.paging
        figures[SHARE, slot] = correctable_share(stream)
        for kind in range(FIGURES - FIRED):
            figures[FIRED + kind, slot] = stream.alarm.fired[kind]
