"""A stream's rows for its charts, in a fixed number of bins. Each bin keeps its extremes, so no spike is lost."""

from math import inf, isnan, nan
from typing import Annotated, Any

from online.kernels.batch import LOSS, LOWER, PREDICTION, UPPER
from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.records import Matrix, Record, Vector, Words
from online.kernels.event import Event
from online.kernels.linear.columns import usable
from online.kernels.predict.intervals import DEFAULT_RUNG
from online.kernels.stream import Stream

# A bin: the time of its first row and the extremes of its targets, then sums, each with the count of its terms.
TIME, LOWEST, HIGHEST, SCORED, TARGET_SUM, PREDICTION_SUM, BOUNDED, LOWER_SUM, UPPER_SUM = range(9)
COLUMNS = 9


class Trace(Record):
    room: int  # for bins; even
    horizon: float  # seconds by the clock; once the bins cover more, old ones go instead of merging
    since: float  # when the first bin began, by the clock
    first: int  # the stream's row with which the first bin begins
    rows: int  # held
    width: int  # rows in a bin
    due: int  # the stream's count of rows at which Python wants to hear
    bins: Annotated[Matrix, "room", COLUMNS]


@kernel
def _make_room(trace: Trace, now: float) -> None:
    bins, half = trace.bins, trace.room // 2
    if now - trace.since > trace.horizon:
        for i in range(half):
            for column in range(COLUMNS):
                bins[i][column] = bins[half + i][column]
        trace.first += half * trace.width
        trace.rows -= half * trace.width
        trace.since = (trace.since + now) / 2
        return
    for i in range(half):
        left, right = bins[2 * i], bins[2 * i + 1]
        bins[i][TIME] = right[TIME] if isnan(left[TIME]) else left[TIME]
        bins[i][LOWEST] = min(left[LOWEST], right[LOWEST])
        bins[i][HIGHEST] = max(left[HIGHEST], right[HIGHEST])
        for column in range(SCORED, COLUMNS):
            bins[i][column] = left[column] + right[column]
    trace.width *= 2


@inline
def _open_bin(trace: Trace, now: float) -> int:
    """The bin of the next row."""
    if trace.rows == trace.room * trace.width:
        _make_room(trace, now)
    index = trace.rows // trace.width
    if trace.rows == index * trace.width:
        sums = trace.bins[index]
        sums[TIME], sums[LOWEST], sums[HIGHEST] = nan, inf, -inf
        for column in range(SCORED, COLUMNS):
            sums[column] = 0.0
    return index


@inline
def _add(
    sums: Vector, time: float, y: float, prediction: float, loss: float, lower: float, upper: float
) -> None:
    if isnan(sums[TIME]):
        sums[TIME] = time
    if usable(y):  # also one that was too absurd to learn
        sums[LOWEST], sums[HIGHEST] = min(sums[LOWEST], y), max(sums[HIGHEST], y)
    if not isnan(loss):
        sums[SCORED] += 1
        sums[TARGET_SUM] += y
        sums[PREDICTION_SUM] += prediction
        if upper - lower < inf:
            sums[BOUNDED] += 1
            sums[LOWER_SUM] += lower
            sums[UPPER_SUM] += upper


@entry("boolean(float64[::1], float64[::1], float64[::1], float64)")
def trace_event(trace_words: Words, words: Words, event_words: Words, now: float) -> bool:
    """Add the event that the stream has just taken in. Returns True when Python is due to hear."""
    trace, stream, event = Trace(trace_words), Stream(words), Event(event_words)
    prediction, reach = event.served.prediction, event.served.scale * stream.bands.multipliers[DEFAULT_RUNG]
    lower, upper = max(prediction - reach, stream.lowest), min(prediction + reach, stream.highest)
    _add(trace.bins[_open_bin(trace, now)], event.time, event.y, prediction, event.loss, lower, upper)
    trace.rows += 1
    return trace.first + trace.rows >= trace.due


@entry(
    "void(float64[:, ::1], int64[:, ::1], int64[::1], float64[::1], float64[::1], float64[:, ::1], float64)",
    nogil=True,
)
def trace_rows(
    pool: Matrix, runs: Any, order: Any, y: Vector, times: Vector, scores: Matrix, now: float
) -> None:
    """Each of `runs` is a trace's place in the pool, and the start and the stop of its rows in `order`."""
    for run in range(len(runs)):
        trace = Trace(pool[runs[run, 0]])
        position, stop = runs[run, 1], runs[run, 2]
        while position < stop:
            index = _open_bin(trace, now)
            count = min(stop - position, (index + 1) * trace.width - trace.rows)
            for at in range(position, position + count):
                row = order[at]
                time, prediction = times[row] if len(times) else nan, scores[PREDICTION, row]
                lower, upper = scores[LOWER, row], scores[UPPER, row]
                _add(trace.bins[index], time, y[row], prediction, scores[LOSS, row], lower, upper)
            position += count
            trace.rows += count
