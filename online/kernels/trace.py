"""A stream's events for its charts, in fixed room. Every point is a real event, with its own time and band.

Each event is added. When the room is full, most give way: each run of events keeps its lowest and its highest,
and the sharpest jumps and longest gaps keep the events on both of their sides.
"""

from math import inf, isnan, nan, sqrt
from typing import Annotated, Any

from online.kernels import batch
from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.records import Matrix, Record, Vector, Words
from online.kernels.event import Event
from online.kernels.linear.columns import usable
from online.kernels.stream import Stream, expected_band

# PAUSE is the seconds since the event before. EDGE is above 1 if the step from that event was a jump or a gap.
# The last three are sums over the point and the events that gave way just before it.
ROW, TIME, VALUE, EXPECTED, BAND_LOWER, BAND_UPPER, PAUSE, EDGE, SCORED, BIAS, ERROR = range(11)
COLUMNS = 11

RUNS, EDGES = 5 / 16, 1 / 8  # of the room; each takes two points, which leaves at least an eighth free
GAP_STEPS = 5
SHARPEST = 1e9  # a jump from a band of no width


class Trace(Record):
    room: int
    horizon: float  # seconds to keep. If it is finite, recent events get more of the room than old ones.
    rows: int  # that the stream has had
    due: int  # the count of rows at which Python wants to hear
    watching: (
        int  # 1 to keep a watched model's predictions and their intervals, in place of what was expected
    )
    timed: int  # 1 once an event has had a time of its own; until then the times are the clock's
    count: int
    points: Annotated[Matrix, "room", COLUMNS]


@inline
def _first_within_horizon(trace: Trace, room: int) -> int:
    """A slow stream keeps half the room, however old."""
    points, count, first = trace.points, trace.count, 0
    oldest = min(points[count - 1][TIME], points[count - 2][TIME]) - trace.horizon  # one time may be wild
    while count - first > room // 2 and points[first][TIME] < oldest:
        first += 1
    return first


@inline
def _least_edge(trace: Trace, first: int, room: int) -> float:
    least = 1.0
    while True:
        edges = 0
        for i in range(first, trace.count):
            edges += trace.points[i][EDGE] > least
        if edges <= EDGES * room:
            return least
        least *= 2


@kernel
def _thin(trace: Trace, room: int) -> None:
    """Runs are aligned and a power of two long, so that the extremes of a longer one are still there."""
    points, count = trace.points, trace.count
    first = _first_within_horizon(trace, room)
    least, newest = _least_edge(trace, first, room), points[count - 1][ROW]
    span = newest - points[first][ROW] + 1
    start, kept, width = first, 0, 1 << 60
    while start < count:
        wanted = span if trace.horizon == inf else 2 * sqrt(span * (newest - points[start][ROW] + 1))
        while width > 1 and width // 2 * RUNS * room >= wanted:
            width //= 2
        end = (int(points[start][ROW]) & -width) + width
        stop = low = high = start
        while stop < count and points[stop][ROW] < end:
            low = stop if points[stop][VALUE] < points[low][VALUE] else low
            high = stop if points[stop][VALUE] > points[high][VALUE] else high
            stop += 1
        for i in range(start, stop):
            if i in (low, high, first, count - 1) or max(points[i][EDGE], points[i + 1][EDGE]) > least:
                for column in range(COLUMNS if kept < i else 0):
                    points[kept][column] = points[i][column]
                kept += 1
            else:
                for column in range(SCORED, COLUMNS):
                    points[i + 1][column] += points[i][column]
        start = stop
    trace.count = kept


@inline
def _edge(oldest: Vector, before: Vector, point: Vector) -> float:
    jump = abs((point[VALUE] - point[EXPECTED]) - (before[VALUE] - before[EXPECTED]))
    width = before[BAND_UPPER] - before[BAND_LOWER]
    step = (before[TIME] - oldest[TIME]) / max(before[ROW] - oldest[ROW], 1.0)
    edge = jump / width if jump > width else 0.0
    if point[PAUSE] > GAP_STEPS * step > 0:
        edge = max(edge, point[PAUSE] / (GAP_STEPS * step))
    return min(edge, SHARPEST)


@inline
def _add(
    trace: Trace, time: float, now: float, y: float, error: float, expected: float, lower: float, upper: float
) -> None:
    """A target too absurd to learn is drawn, but has no `error`."""
    trace.rows += 1
    if not usable(y):
        return
    if not (trace.timed or isnan(time)):  # the clock's times would not line up with these
        trace.timed, trace.count = 1, 0
    if trace.count == trace.room:
        _thin(trace, trace.room)
    point, before = trace.points[trace.count], trace.points[max(trace.count - 1, 0)]
    point[TIME] = now if not trace.timed else before[TIME] if isnan(time) else time
    point[ROW], point[VALUE], point[PAUSE] = trace.rows - 1, y, point[TIME] - before[TIME]
    point[EXPECTED], point[BAND_LOWER], point[BAND_UPPER] = expected, lower, upper
    point[EDGE] = _edge(trace.points[0], before, point)
    point[SCORED], point[BIAS], point[ERROR] = (0.0, 0.0, 0.0) if isnan(error) else (1.0, error, abs(error))
    trace.count += 1


@entry("void(float64[::1], int64)")
def thin(trace_words: Words, room: int) -> None:
    """Leave at most `room` points, which must be 64 or more."""
    if Trace(trace_words).count > room:
        _thin(Trace(trace_words), room)


@entry("boolean(float64[::1], float64[::1], float64[::1], float64)")
def trace_event(trace_words: Words, words: Words, event_words: Words, now: float) -> bool:
    """Add the event that the stream has just taken in. Returns True when Python is due to hear."""
    trace, stream, event = Trace(trace_words), Stream(words), Event(event_words)
    expected, lower, upper = event.served.prediction, event.lower, event.upper
    error = nan if isnan(event.loss) else event.y - expected
    if not trace.watching:
        expected, lower, upper = expected_band(stream)
    _add(trace, event.time, now, event.y, error, expected, lower, upper)
    return trace.rows >= trace.due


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
        expected = batch.PREDICTION if trace.watching else batch.EXPECTED
        lower, upper = (batch.LOWER, batch.UPPER) if trace.watching else (batch.BAND_LOWER, batch.BAND_UPPER)
        for position in range(runs[run, 1], runs[run, 2]):
            row = order[position]
            time = times[row] if len(times) else nan
            error = nan if isnan(scores[batch.LOSS, row]) else y[row] - scores[batch.PREDICTION, row]
            _add(
                trace, time, now, y[row], error, scores[expected, row], scores[lower, row], scores[upper, row]
            )
