"""A few figures of every stream of a fleet, in one pass."""

from math import nan
from typing import Any

from online.kernels.compiler.jit import entry
from online.kernels.compiler.lowering import words_at
from online.kernels.compiler.records import Matrix, layout
from online.kernels.ledger.ledger import floor_fit
from online.kernels.stream import Stream, correctable_share, time_span

EVENTS, SKIPPED, SKIPPED_RUN, WARMUP, TIME_SPAN, FIRING, PAGING, SHARE, LAST_TIME = range(9)
FIRED = 9  # the first of several, by kind
FIGURES = FIRED + layout(Stream).places["alarm.fired"].shape[0]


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
        figures[LAST_TIME, slot] = stream.history.last_time if stream.history.timed else nan
        figures[FIRING, slot] = stream.alarm.firing
        figures[PAGING, slot] = stream.alarm.paging
        figures[SHARE, slot] = correctable_share(stream)
        for kind in range(FIGURES - FIRED):
            figures[FIRED + kind, slot] = stream.alarm.fired[kind]
