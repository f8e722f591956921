"""Where a watched model's errors are: sums by the ranges and levels of each column, and by the hour of the day.

Each column has a grid of bins, and each bin has sums of its recent errors, which fade into sums of its past ones.
A run of bins is a segment. It is marked if its recent errors lean one way, as its past ones and the rest do not.
"""

from math import ceil, exp, floor, inf, isnan, log10, sqrt
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, join, lane, load, store
from online.kernels.compiler.records import Below, Count, Flag, Record, Singles, Vector
from online.kernels.detect.usual import TINY, clip
from online.kernels.linear.columns import ABSENT, Columns
from online.kernels.watch.inputs import READY, Feature, Inputs, alternates

BINS = 24
HOUR = 0  # the intercept's row is free for the hour of the day
EVENTS, SCORE, SQUARE, ERROR = range(LANES)  # a bin's sums
PAST = BINS * LANES  # where a row's past sums start
ROW = 2 * PAST
TURNS = 8  # blocks between two reviews of a column
FADING, PAST_FADING = 1 / 5, 1 / 128  # at each review; so memories of 300 and 8,000 events
DUST = 1e-20  # keeps an idle bin from fading into subnormal numbers, which are slow
INDEPENDENT = 0.6  # the variance of a faded sum, over its weight
FEWEST, FEWEST_PAST = 10.0, 24.0  # events in a segment
MOST_SCORE = 2.5  # a residual counts in units of the error that was expected, up to so many
LATELY = 16.0  # events
FEWEST_HOURS = 1 / 8  # per event, for the recent sums to span more than a day
HINT = 3.0  # standard errors in three bins, without which a column is not searched
BETTER = 1.25  # times what a line explains
QUIET = 3.5  # standard errors that the rest may lean


class Segments(Record):
    turn: Annotated[int, Below(TURNS)]
    low: Annotated[Vector, "width"]  # of the first bin; the outer bins are open-ended
    per_bin: Annotated[Vector, "width"]  # 1 / the width of a bin; 0 until the column has a grid
    bins: Annotated[Singles, "width", ROW]

    per_unit: float  # errors are kept in a unit of their own, which single precision can hold

    lately: float  # the mean score of the last few events
    hour: float
    hour_changes: float  # per event

    marked: Flag
    column: Annotated[int, Below("width")]
    first: Annotated[int, Below(BINS)]
    last: Annotated[int, Below(BINS)]
    score: float  # in standard errors, at its highest
    shift: float  # its mean score
    marks: Count  # of different columns, so far


@inline
def take_segments(
    segments: Segments, columns: Columns, raw: Vector, hours: float, residual: float, expected: float
) -> None:
    score = clip(residual / expected, MOST_SCORE)
    if residual and not segments.per_unit:
        segments.per_unit = 1 / max(abs(residual), expected)
    sums = join(1.0, score, score * score, min(abs(residual) * segments.per_unit, 1e30))
    segments.lately += (score - segments.lately) / LATELY
    if not isnan(hours):
        segments.hour_changes += ((floor(hours) != segments.hour) - segments.hour_changes) / (4 * LATELY)
        segments.hour = floor(hours)
        at = LANES * (floor(hours) % BINS)
        store(segments.bins[HOUR], at, load(segments.bins[HOUR], at) + sums)
    for j in range(1, columns.width):
        value = (0.0 if raw[j] == ABSENT else 1.0) if columns.group[j] else raw[j]
        if segments.per_bin[j] and abs(value) < inf:
            at = LANES * int(min(max((value - segments.low[j]) * segments.per_bin[j], 0.0), BINS - 1.0))
            row = segments.bins[j]
            store(row, at, load(row, at) + sums)


@kernel
def _round_width(least: float) -> float:
    """The least of 1, 2 and 5 times a power of ten, so that a segment's ends read well."""
    power = 10.0 ** floor(log10(least))
    return power * (1 if least <= power else 2 if least <= 2 * power else 5 if least <= 5 * power else 10)


@kernel
def _lay_grid(segments: Segments, feature: Feature, j: int) -> None:
    """Cover the bulk of a number's values. The grid stays until they have left it."""
    lowest, highest, mean = feature.lowest, feature.highest, feature.mean.mean
    if feature.fractional or highest - lowest >= BINS:
        reach = 2.5 * sqrt(feature.mean.variance + exp(2 * feature.step.mean))
        lowest, highest = max(lowest, mean - reach), min(highest, mean + reach)
    least = max((highest - lowest) / (BINS - 1), 1.0 - feature.fractional)
    low, per_bin = segments.low[j], segments.per_bin[j]
    covers = (lowest - low) * per_bin > -2 and (highest - low) * per_bin < BINS + 2
    if (covers and least * per_bin > 0.2) or not least > 1e-12 * abs(mean) + TINY:
        return
    width = _round_width(least)
    spare = max(BINS - 1 - ceil((highest - lowest) / width), 0)
    segments.low[j] = (lowest // width - spare // 2 - 1e-6) * width  # a value at an edge goes above it
    segments.per_bin[j] = 1 / width
    for at in range(0, ROW, LANES):
        store(segments.bins[j], at, 0.0)
    if segments.column == j:
        segments.marked = 0


@inline
def _sum(row: Singles, first: int, last: int) -> Any:
    sums = join(0.0, 0.0, 0.0, 0.0)
    for at in range(first * LANES, (last + 1) * LANES, LANES):
        sums = sums + load(row, at)
    return sums


@inline
def _lean(recent: Any, past: Any) -> float:
    """How far the recent residuals lean beyond the past ones and away from 0, in standard errors."""
    events, before = lane(recent, EVENTS), lane(past, EVENTS)
    if events < FEWEST or before < FEWEST_PAST:
        return 0.0
    mean, usual = lane(recent, SCORE) / events, lane(past, SCORE) / before
    change = min(2 * abs(mean), abs(mean) - (usual if mean > 0 else -usual))
    variance = max(lane(past, SQUARE) / before - usual**2, lane(recent, SQUARE) / events - mean**2, TINY)
    return max(change, 0.0) / sqrt(variance * (INDEPENDENT / events + 1 / before))


@inline
def _has_hint(row: Singles) -> bool:
    hint = False
    for at in range(0, PAST - 2 * LANES, LANES):
        sums = load(row, at) + load(row, at + LANES) + load(row, at + 2 * LANES)
        hint |= lane(sums, SCORE) ** 2 > HINT**2 * INDEPENDENT * lane(sums, SQUARE)
    return hint


@inline
def _change(row: Singles, at: int) -> float:
    """A bin's recent residuals, less what its past ones would have added up to."""
    recent, past = load(row, at * LANES), load(row, PAST + at * LANES)
    return lane(recent, SCORE) - lane(recent, EVENTS) * lane(past, SCORE) / (lane(past, EVENTS) + 1)


@kernel
def _line_explains(row: Singles) -> float:
    """What a new level and slope over the whole column explain of the recent residuals, as a squared score."""
    events = centre = 0.0
    used = 0
    for at in range(BINS):
        weight = lane(load(row, at * LANES), EVENTS)
        events, centre, used = events + weight, centre + at * weight, used + (weight > 1)
    level = tilt = squares = tilted_squares = 0.0
    for at in range(BINS):
        recent, offset = load(row, at * LANES), at - centre / events
        change = _change(row, at)
        level, tilt = level + change, tilt + offset * change
        squares, tilted_squares = (
            squares + lane(recent, SQUARE),
            tilted_squares + offset**2 * lane(recent, SQUARE),
        )
    slope = tilt**2 / (tilted_squares + TINY) if used > 2 else 0.0  # a line fits any two bins
    return (level**2 / (squares + TINY) + slope) / INDEPENDENT


@kernel
def _is_confined(row: Singles, first: int, last: int, wander: float, grace: float) -> bool:
    """`grace` is a squared score, by which a mark that stands may miss."""
    below = _lean(_sum(row, 0, first - 1), _sum(row, BINS, BINS + first - 1))
    above = _lean(_sum(row, last + 1, BINS - 1), _sum(row, BINS + last + 1, 2 * BINS - 1))
    change = 0.0
    for at in range(first, last + 1):
        change += _change(row, at)
    inside = change**2 / (INDEPENDENT * lane(_sum(row, first, last), SQUARE) + TINY)
    quiet = below**2 + above**2 < max(QUIET**2 * wander, inside / 8) + grace
    return quiet and inside + grace > BETTER * _line_explains(row)


@kernel
def _search(segments: Segments, j: int, bar: float, wander: float) -> None:
    row, best, first, last, shift = segments.bins[j], 0.0, 0, 0, 0.0
    most = lane(_sum(row, 0, BINS - 1), EVENTS) * 0.6
    for start in range(BINS):
        recent = past = join(0.0, 0.0, 0.0, 0.0)
        for end in range(start, BINS if row[start * LANES] > 0.01 else 0):
            recent, past = recent + load(row, end * LANES), past + load(row, PAST + end * LANES)
            if lane(recent, EVENTS) > most:
                break
            if lane(recent, SCORE) ** 2 > HINT**2 * INDEPENDENT * lane(recent, SQUARE):
                lean = _lean(recent, past)
                if lean > best:
                    best, first, last, shift = lean, start, end, lane(recent, SCORE) / lane(recent, EVENTS)
    if segments.lately * shift > 0.75 * shift**2:  # it may be everywhere, and not have reached the rest yet
        return
    best /= sqrt(wander)
    overlaps = segments.marked and segments.column == j and first <= segments.last and segments.first <= last
    if best > (segments.score if segments.marked and not overlaps else bar) and _is_confined(
        row, first, last, wander, 0.0
    ):
        segments.marks += not overlaps
        segments.marked, segments.column, segments.first, segments.last = 1, j, first, last
        segments.score, segments.shift = max(best, segments.score * overlaps), shift


@kernel
def _follow_mark(segments: Segments, wander: float) -> None:
    """A mark stays while its errors still lean that way, and the rest do not."""
    row = segments.bins[segments.column]
    sums = _sum(row, segments.first, segments.last)
    lean = lane(sums, SCORE) / sqrt(INDEPENDENT * lane(sums, SQUARE) + TINY)
    segments.marked = lean * segments.shift > abs(segments.shift) and _is_confined(
        row, segments.first, segments.last, wander, QUIET**2 * wander
    )


@inline
def _mixes(segments: Segments, inputs: Inputs, j: int) -> bool:
    """Where a column moves slowly, a range of it is only a stretch of time."""
    if j == HOUR:
        return segments.hour_changes > FEWEST_HOURS
    feature = Feature(inputs.features[j])
    return alternates(inputs, feature) and feature.mean.variance < exp(2 * feature.step.mean)


@inline
def review_segments(segments: Segments, inputs: Inputs, columns: Columns, bar: float, wander: float) -> None:
    """Once a block, for some of the columns. `bar` is in standard errors."""
    segments.turn = (segments.turn + 1) & (TURNS - 1)
    for j in range(segments.turn, columns.width, TURNS):
        row, feature = segments.bins[j], Feature(inputs.features[j])
        if columns.group[j]:
            segments.per_bin[j] = 1.0 if feature.share.mean else 0.0
        elif j != HOUR and feature.mean.batches >= READY:
            _lay_grid(segments, feature, j)
        if segments.marked and segments.column == j:
            _follow_mark(segments, wander)
        if _has_hint(row) and _mixes(segments, inputs, j):
            _search(segments, j, bar, wander)
        for at in range(0, PAST, LANES):
            recent = load(row, at)
            store(row, at, recent * (1 - FADING) + DUST)
            store(row, PAST + at, load(row, PAST + at) * (1 - PAST_FADING) + recent * FADING)
