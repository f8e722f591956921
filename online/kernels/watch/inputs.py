"""Checks on a watched model's features, as its predictions are served. They need no label.

Each column is summed over a batch of events, and the batch is compared with the column's earlier batches. So a
feature that wanders, or comes in runs, must do far more than one whose values are independent.
"""

from math import exp, floor, inf, log, nan, sqrt
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, greater, lesser, load, load_singly, store, where
from online.kernels.compiler.records import Below, Count, Matrix, Record, Vector
from online.kernels.detect.incident import (
    INPUT,
    RECOVERED,
    SETTLED,
    Alarm,
    Incident,
    begin,
    finish,
    note,
    revise,
)
from online.kernels.detect.usual import TINY, clip
from online.kernels.linear.columns import ABSENT, Columns
from online.kernels.predict.lags import Lags, added_columns

BATCH = 32
READY, MEMORY, LEVEL_MEMORY = 6, 128.0, 8.0  # batches
# A gauge adds up its departures, in deviations, less SLACK. Each is cut at MOST, so it takes three batches.
SLACK, MOST, BAR = 2.0, 6.0, 10.0
CALM = 3  # batches as before, until a fault has ended
SETTLING = 320  # batches, after which a fault that does no harm is the new normal
LEAST_SHARE = 0.1  # of events, that must turn null or change their level
LEAST_SHIFT = 0.4  # of a feature's mean step
STEP_DEVIATION = 0.87  # the deviation of independent values over their mean step
LEAST_RESCALING = 0.5  # the logarithm of the factor
WANDERING = 2.0  # times the spread that batches of independent values would have
WILD = 5.0  # the logarithm of a factor between the steps of two early batches
MANY_LEVELS = 48
LIVELY = 16  # changes, before a feature is expected to go on changing
STILL = 30.0  # changes that a feature would have made while it stood still
LONGER = 4.0  # times its longest stillness so far; and times its usual share, for a level to have appeared
NONE, SHARE, STUCK, MEAN, STEP = range(5)  # what is wrong


class Gauge(Record):
    """One figure of a column's batches."""

    batches: float
    mean: float
    variance: float
    level: float  # the mean of the last few
    excess: float  # the cumulative sum, signed
    latest: float


class Feature(Record):
    """A row of `Inputs.features`. Zeros describe a column that no event has had."""

    share: Gauge  # of events that have a value, or the level
    mean: Gauge
    step: Gauge  # the logarithm of the mean step between events
    lowest: float
    highest: float
    fractional: float
    falls: float  # batches whose mean fell; a clock or a counter has next to none
    changes: float
    last_jump: float  # the largest step of the batch before
    usual_jump: float  # the largest of earlier batches, fading
    still: float  # batches since the last change
    longest_still: float
    recent_share: float

    fault: float
    since: float  # the batch in which it was found
    calm: float
    before: float
    after: float


FEATURE_WORDS = Feature.WORDS


class Inputs(Record):
    batches: Count
    events: Annotated[int, Below(BATCH)]
    began: Annotated[Vector, 4]  # the number of the first event of each of the last batches
    began_time: Annotated[Vector, 4]
    incident: Incident

    last: Annotated[Vector, "width"]
    present: Annotated[Vector, "width"]
    total: Annotated[Vector, "width"]
    changes: Annotated[Vector, "width"]
    steps: Annotated[Vector, "width"]
    jump: Annotated[Vector, "width"]  # the largest step
    lowest: Annotated[Vector, "width"]
    highest: Annotated[Vector, "width"]
    features: Annotated[Matrix, "width", FEATURE_WORDS]


@inline
def _departure(gauge: Gauge, value: float, least_deviation: float, least_change: float) -> float:
    """In deviations; 0 if it is too small to matter."""
    gauge.latest, change = value, value - gauge.level
    if gauge.batches < READY or abs(change) < least_change:
        return 0.0
    return clip(change / (max(sqrt(gauge.variance), least_deviation) + TINY), MOST)


@inline
def _passes(gauge: Gauge, departure: float) -> bool:
    way = 1.0 if (gauge.excess or departure) > 0 else -1.0
    gauge.excess = way * max(way * (gauge.excess + departure) - SLACK, 0.0)
    return abs(gauge.excess) > BAR


@inline
def _learn(gauge: Gauge, most_change: float) -> None:
    change = gauge.latest - gauge.mean
    if gauge.batches >= READY:
        change = clip(change, max(3 * sqrt(gauge.variance), most_change))
    if not gauge.batches:
        gauge.mean, gauge.level, gauge.variance, change = gauge.latest, gauge.latest, 0.0, 0.0
    gauge.batches += 1
    rate = 1 / min(gauge.batches, MEMORY)
    gauge.mean += rate * change
    gauge.variance += rate * ((1 - rate) * change * change - gauge.variance)
    if not gauge.excess:
        gauge.level += (gauge.latest - gauge.level) / min(gauge.batches, LEVEL_MEMORY)


@inline
def _share_deviation(gauge: Gauge) -> float:
    return sqrt(max(gauge.mean * (1 - gauge.mean), 1 / BATCH) / BATCH)


@inline
def alternates(inputs: Inputs, feature: Feature) -> bool:
    return feature.changes >= max(LIVELY, inputs.batches / 2)


@kernel
def _is_news(inputs: Inputs, columns: Columns, column: int) -> bool:
    """Does a level's new share matter? Not if levels take turns, as months do, or are always new, as ids are."""
    share, mixes, levels = Feature(inputs.features[column]).share, False, 0
    for j in range(columns.width):
        if columns.group[j] == columns.group[column]:
            level = Feature(inputs.features[j])
            mixes, levels = mixes or alternates(inputs, level), levels + (level.changes > 0)
    appeared = share.latest > max(LONGER * share.mean, 0.5 * (levels >= MANY_LEVELS))
    return mixes and (appeared or share.latest == 0 or share.latest == 1)


@inline
def _value_departures(inputs: Inputs, feature: Feature, j: int) -> tuple[float, float]:
    step = inputs.steps[j] / inputs.present[j]
    usual_step = exp(feature.step.mean)
    moved = _departure(
        feature.mean,
        inputs.total[j] / inputs.present[j],
        STEP_DEVIATION * usual_step / sqrt(BATCH),
        LEAST_SHIFT * usual_step,
    )
    return moved, _departure(feature.step, log(step), 1 / sqrt(BATCH), LEAST_RESCALING)


@inline
def _wanders(feature: Feature) -> bool:
    return feature.mean.variance * BATCH > (WANDERING * exp(feature.step.mean)) ** 2


@inline
def _learn_values(inputs: Inputs, feature: Feature, j: int, last_mean: float) -> None:
    if 0 < feature.step.batches < READY:  # a first wild value has no scale to be cut by
        if feature.step.latest > feature.step.mean + WILD:
            return
        if feature.step.latest < feature.step.mean - WILD:
            feature.mean.batches = feature.step.batches = feature.usual_jump = 0.0
    first = feature.mean.batches == 0
    feature.falls += feature.mean.latest < last_mean
    feature.lowest = inputs.lowest[j] if first else min(feature.lowest, inputs.lowest[j])
    feature.highest = inputs.highest[j] if first else max(feature.highest, inputs.highest[j])
    feature.fractional = 1.0 if inputs.total[j] % 1 else feature.fractional
    if abs(feature.mean.excess) <= SLACK or _wanders(feature):  # else it may be the start of a fault
        _learn(feature.mean, 3 * exp(feature.step.mean))
    _learn(feature.step, LEAST_RESCALING)


@inline
def _has_jumped(feature: Feature, jump: float) -> bool:
    """Drift is no fault. A feature that wanders must have moved in one step, far larger than its others."""
    mean = feature.mean
    return 2 * jump > abs(mean.latest - mean.level) and (
        jump > 2 * feature.usual_jump or not _wanders(feature)
    )


@inline
def _find(inputs: Inputs, feature: Feature, fault: int, before: float, after: float) -> None:
    feature.fault, feature.since, feature.calm = fault, inputs.batches, 0.0
    feature.before, feature.after = before, after


@kernel
def _check(inputs: Inputs, columns: Columns, j: int) -> None:
    feature, is_level, present = Feature(inputs.features[j]), columns.group[j] > 0, inputs.present[j]
    share, mean, step = feature.share, feature.mean, feature.step
    feature.recent_share += (present / BATCH - feature.recent_share) / min(inputs.batches, LEVEL_MEMORY)
    if not (present or feature.changes or share.mean):
        return
    if not share.batches:
        share.batches = inputs.batches - 1  # it was absent from those
    changes, last_mean = inputs.changes[j], mean.latest
    shifted = _departure(share, present / BATCH, _share_deviation(share), LEAST_SHARE)
    measured = changes > 0 and present >= BATCH / 4 and not is_level
    moved, rescaled = _value_departures(inputs, feature, j) if measured else (0.0, 0.0)

    if feature.fault:
        departure = shifted if feature.fault == SHARE else moved if feature.fault == MEAN else rescaled
        back = changes > 0 if feature.fault == STUCK else abs(departure) < SLACK
        feature.still += feature.fault == STUCK
        feature.calm = feature.calm + 1 if back and (measured or feature.fault < MEAN) else 0.0
        if feature.calm >= CALM or (feature.fault == STUCK and back):
            if feature.longest_still:  # it is given to standing still
                feature.longest_still = max(feature.longest_still, feature.still)
            feature.fault = feature.still = share.excess = mean.excess = step.excess = 0.0
        return

    if changes:
        feature.longest_still, feature.still = max(feature.longest_still, feature.still), 0.0
    elif present or is_level:
        feature.still += 1
    lively = feature.changes >= LIVELY and inputs.batches > READY
    due = feature.still * feature.changes / (inputs.batches - feature.still + TINY)
    abrupt = mean.excess != 0 or _has_jumped(feature, max(inputs.jump[j], feature.last_jump))
    # A clock or a counter, which only rises, may jump as it likes.
    ranged = lively and feature.falls > mean.batches / 16
    if is_level and shifted and not _is_news(inputs, columns, j):
        shifted = 0.0
    if _passes(share, shifted if is_level else min(shifted, 0.0)):
        _find(inputs, feature, SHARE, share.level, share.latest)
    elif lively and due > STILL and feature.still > LONGER * feature.longest_still + 1:
        _find(inputs, feature, STUCK, share.level, inputs.last[j])
    elif measured and _passes(mean, moved * (ranged and abrupt)):
        _find(inputs, feature, MEAN, mean.level, mean.latest)
    elif measured and _passes(step, rescaled * ranged):
        _find(inputs, feature, STEP, step.level, step.latest)
    else:
        jump = min(feature.last_jump, 3 * feature.usual_jump or inf)
        feature.usual_jump = max(jump, feature.usual_jump * (1 - 1 / MEMORY))
        feature.changes, feature.last_jump = feature.changes + changes, inputs.jump[j]
        _learn(share, LEAST_SHARE if share.excess else 1.0)
        if measured:
            _learn_values(inputs, feature, j, last_mean)


@kernel
def _accept(inputs: Inputs, j: int) -> None:
    """Learn the column afresh, as if it had always been as it is now."""
    feature = Feature(inputs.features[j])
    share, longest = feature.recent_share, max(feature.longest_still, SETTLING * (feature.fault == STUCK))
    for i in range(FEATURE_WORDS):
        inputs.features[j][i] = 0.0
    feature.share.batches, feature.longest_still = 1.0, longest
    feature.share.mean = feature.share.level = feature.recent_share = share


@kernel
def _review(inputs: Inputs, alarm: Alarm, columns: Columns, history: Lags) -> None:
    incident, faults, found, mended, settled = inputs.incident, 0, 0, 0, 0
    standing, newest = False, 0.0  # of the faults that were known
    inputs.batches += 1
    for j in range(columns.intercept, columns.width):
        if history.first_column <= j < history.first_column + added_columns(history):
            continue
        feature = Feature(inputs.features[j])
        was = feature.fault
        _check(inputs, columns, j)
        if feature.fault and inputs.batches - feature.since > SETTLING and not incident.current.pages:
            _accept(inputs, j)
            settled += 1
        faults += feature.fault > 0
        standing |= feature.fault > 0 and feature.calm == 0
        found += feature.fault > 0 and not was
        mended += was > 0 and not feature.fault
        if was and feature.fault:
            newest = max(newest, feature.since)
    if (found and inputs.batches - newest > 2 * CALM) or (standing and not incident.current.kind):
        at = (inputs.batches - CALM) & 3
        begin(alarm, incident, INPUT, floor(inputs.began[at]), inputs.began_time[at])
        note(incident, 0.0, nan, nan)
    elif not faults:
        finish(alarm, incident, SETTLED if settled else RECOVERED, 0.0)
    elif found or mended:
        revise(alarm, incident)


@inline
def take_inputs(inputs: Inputs, alarm: Alarm, columns: Columns, history: Lags, raw: Vector) -> None:
    first = inputs.events == 0
    if first:
        inputs.began[inputs.batches & 3], inputs.began_time[inputs.batches & 3] = alarm.number, alarm.time
        for j in range(0, columns.width, LANES):
            store(inputs.present, j, 0.0)
            store(inputs.total, j, 0.0)
            store(inputs.changes, j, 0.0)
            store(inputs.steps, j, 0.0)
            store(inputs.jump, j, 0.0)
    for j in range(0, columns.width, LANES):
        given, last, count = load_singly(raw, j), load(inputs.last, j), load(inputs.present, j)
        is_level, has_level = load(columns.group, j) > 0.0, where(given == ABSENT, 0.0, 1.0)
        present = where(is_level, has_level, where(abs(given) < inf, 1.0, 0.0))
        value = where(is_level, has_level, where(present > 0.0, given, last))
        step = abs(value - last) * (1.0 if inputs.batches or not first else 0.0)
        store(inputs.last, j, value)
        store(inputs.present, j, count + present)
        store(inputs.total, j, load(inputs.total, j) + value * present)
        store(inputs.changes, j, load(inputs.changes, j) + where(step > 0.0, 1.0, 0.0))
        store(inputs.steps, j, load(inputs.steps, j) + step)
        store(inputs.jump, j, greater(load(inputs.jump, j), step))
        store(inputs.lowest, j, where(count > 0.0, lesser(load(inputs.lowest, j), value), value))
        store(inputs.highest, j, where(count > 0.0, greater(load(inputs.highest, j), value), value))
    inputs.events = (inputs.events + 1) & (BATCH - 1)
    if not inputs.events:
        _review(inputs, alarm, columns, history)
