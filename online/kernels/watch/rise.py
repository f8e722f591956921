"""Has a watched model's error risen, against its own past?

Each absolute error is divided by what is usual for a prediction of its size, so a busy hour is no rise. A
cumulative sum finds the stretch of events over which that ratio has been high (Page, "Continuous inspection
schemes"). The stretch is then measured in standard errors, widened by how much this stream's errors wander.
"""

from math import inf, sqrt
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, join, load, store
from online.kernels.compiler.records import Count, Record, Vector
from online.kernels.detect.incident import Alarm
from online.kernels.detect.usual import BLOCK, TINY

MEMORY = 1024.0  # events; a rise that takes much longer is drift, and is learnt
SCALED, MEASURED, READY = 32, 64, 128  # events until there is a scale, a ratio, and a past to judge by
FAR = 16.0  # usual errors; more is not learnt
WILD_RUN = 3  # so many in a row are the model's real errors, and count in full
MOST_RATIO = 5.0  # so that a few wild errors are no rise
LEAST_MEAN = 0.02  # stands in for the mean ratio of a model that is nearly always exact
RAISED_RATIO = 0.9  # the least mean ratio that a raised error is scaled to
LOW, HIGH, STEEP = 0.75, 1.15, 1.5  # times the usual ratio: where a fall and the two stretches open
MENDED = 1.25  # a raised error is back once it stays below this
SURE = 6.0  # nats of evidence that the error has fallen
LEAST_CORRELATION, MOST_CORRELATION = 0.15, 0.9
SUSPECT, LONGEST_SUSPICION = 3.0, 512  # standard errors of a rise that is not learnt, and for how many events
CAUTION = 1.5  # on a wander above 1: the means of dependent errors have heavier tails
# Where errors wander so much that a test would take many hundreds of events, a grave rise that has lasted is
# judged as if they wandered little.
RESTLESS, LASTING, MOST_WANDER = 12.0, 128, 1.5
WANDER_EVENTS = (32.0, 256.0)
# What is summed over a block and over a stretch.
RATIO, ROOT, ERROR, EXPECTED, RESIDUAL, TARGET, PREDICTION, PLAIN_RATIO, SUMS = range(9)


class Stretch(Record):
    events: Count
    excess: float  # the cumulative sum
    began: int
    began_time: float
    sums: Annotated[Vector, SUMS]


class Rise(Record):
    age: Count  # events learnt from
    error: float  # the usual absolute error
    size: float  # the usual |prediction|
    size_variance: float
    covariance: float
    erring: float = 1.0  # the share of predictions that are not exact
    slope: float  # of the error on the size
    ratio: float  # the usual ratio, and its root. Roots of errors are close to Gaussian.
    root: float

    level: float = 1.0  # how many times its usual error the model now has; above 1 only during a page
    level_age: Count
    level_root: float
    fall: float  # the cumulative sum of a fall

    # Running means of the root, and their mean squares over what independent errors would give.
    centre: float
    means: Annotated[Vector, 2]
    spreads: Annotated[Vector, 2]
    calm_spreads: Annotated[Vector, 2]  # as they were before the stretch
    last_root: float
    steps: float  # the mean squared step from one root to the next
    variance: float
    wander_age: Count
    wander: float = 1.0  # so many events tell as much as one independent event

    wild: Count  # errors in a row beyond what is learnt
    block: Annotated[Vector, SUMS]
    moments: Annotated[Vector, LANES]  # of the block: the error, the size, its square and their product
    block_steps: float
    block_erring: float
    stretch: Stretch
    steep: Stretch  # so that a long, slight rise does not dilute a large one


@inline
def error_limit(rise: Rise) -> float:
    return FAR * rise.error * rise.level / rise.erring or inf


@inline
def take_error(rise: Rise, y: float, prediction: float, residual: float) -> float:
    """Returns the absolute error that was to be expected."""
    rise.wild = (rise.wild + 1) * (abs(y - prediction) > error_limit(rise))
    if rise.wild >= WILD_RUN:
        residual = y - prediction
    elif rise.wild:  # whichever is the wild one is cut, as the residual has been
        y, prediction = (y, y - residual) if abs(prediction) > abs(y) else (prediction + residual, prediction)
    error, size = abs(residual), min(abs(prediction), FAR * rise.size or inf) - rise.size
    expected = min(max(rise.error + rise.slope * size, rise.error / 8), FAR * rise.error) + TINY
    plain = error / expected
    ratio = min(plain if rise.level == 1 else error / (rise.error * rise.level + TINY), MOST_RATIO)
    root = sqrt(ratio)
    rise.block_steps, rise.last_root = rise.block_steps + (root - rise.last_root) ** 2, root
    rise.block_erring += error > 0
    store(rise.block, 0, load(rise.block, 0) + join(ratio, root, error, expected))
    store(rise.block, 4, load(rise.block, 4) + join(residual, y, prediction, min(plain, MOST_RATIO)))
    error = min(error, error_limit(rise)) if rise.age >= SCALED else error
    store(rise.moments, 0, load(rise.moments, 0) + join(error, size, size * size, size * error))
    return expected * rise.level


@inline
def usual_ratio(rise: Rise) -> float:
    return max(rise.ratio, RAISED_RATIO if rise.level > 1 else LEAST_MEAN)


@inline
def factor(rise: Rise, stretch: Stretch) -> float:
    """How many times the usual error a stretch has had, wild errors aside."""
    return stretch.sums[RATIO] / (max(stretch.events, 1) * usual_ratio(rise))


@kernel
def prominence(rise: Rise, stretch: Stretch) -> float:
    """A stretch's rise in standard errors, if errors were independent."""
    ratio, root = stretch.sums[RATIO] / stretch.events, stretch.sums[ROOT] / stretch.events
    variance = (max(rise.ratio - rise.root**2, LEAST_MEAN) + max(ratio - root**2, 0.0)) / 2
    past = rise.level_age + BLOCK if rise.level > 1 else min(rise.age - MEASURED, 2 * MEMORY)
    usual = rise.level_root if rise.level > 1 else rise.root
    return (root - usual) / sqrt(variance * (1 / stretch.events + 1 / past))


@inline
def allowance(wander: float, grave: bool, events: float) -> float:
    """What the variance of a rise over so many events is multiplied by."""
    return MOST_WANDER if grave and events >= LASTING and wander > RESTLESS else wander


@inline
def _is_suspect(rise: Rise, stretch: Stretch) -> bool:
    bar = SUSPECT * sqrt(min(rise.wander, MOST_WANDER))
    return 0 < stretch.events < LONGEST_SUSPICION and prominence(rise, stretch) > bar


@inline
def _close(stretch: Stretch, alarm: Alarm) -> None:
    stretch.events, stretch.excess, stretch.began, stretch.began_time = 0, 0.0, alarm.number, alarm.time
    store(stretch.sums, 0, 0.0)
    store(stretch.sums, 4, 0.0)


@inline
def _extend(rise: Rise, stretch: Stretch, alarm: Alarm, excess: float) -> None:
    if rise.age < READY or stretch.excess + excess <= 0:
        _close(stretch, alarm)
        return
    stretch.events, stretch.excess = stretch.events + BLOCK, stretch.excess + excess
    for at in range(0, SUMS, LANES):
        store(stretch.sums, at, load(stretch.sums, at) + load(rise.block, at))


@inline
def extend_stretches(rise: Rise, alarm: Alarm) -> bool:
    """Add the block. Returns True if it is high itself."""
    ratios = rise.block[RATIO] / usual_ratio(rise)
    _extend(rise, rise.stretch, alarm, ratios - BLOCK * HIGH)
    _extend(rise, rise.steep, alarm, ratios - BLOCK * STEEP)
    return ratios > BLOCK * HIGH


@inline
def has_fallen(rise: Rise) -> bool:
    """Is a raised error back to its usual level, or a usual one well below it?"""
    bar = min((1 + rise.level) / 2, MENDED) if rise.level > 1 else LOW
    below = BLOCK * bar - rise.block[PLAIN_RATIO] / max(rise.ratio, LEAST_MEAN)
    rise.fall = max(rise.fall + below, 0.0) if rise.age >= READY and rise.error > 0 else 0.0
    return rise.fall * max(abs(bar - 1), 0.1) > SURE * min(
        rise.wander, MOST_WANDER if rise.level > 1 else RESTLESS
    )


@inline
def _learn_scale(rise: Rise) -> None:
    error, size = rise.moments[0] / BLOCK, rise.moments[1] / BLOCK
    if rise.age <= SCALED:  # the calmest block, since a first outlier has no scale to be cut by
        if error < rise.error or not rise.error:
            rise.error, rise.size = error, rise.size + size
        return
    rate = BLOCK / min(rise.age - SCALED, MEMORY)
    rise.size_variance += rate * (rise.moments[2] / BLOCK - rise.size_variance)
    rise.covariance += rate * (rise.moments[3] / BLOCK - size * rise.error - rise.covariance)
    rise.erring += (max(rise.block_erring / BLOCK, 1 / MEMORY) - rise.erring) * rate / 2
    before = rise.error + rise.slope * rate * size  # what was expected at the new usual size
    rise.error += rate * (error - rise.error)
    if (
        rise.age > MEASURED and before > 0 and rise.error > 0
    ):  # what was learnt of the ratio is kept, in the new scale
        change = before / rise.error
        rise.ratio, rise.root, rise.centre = (
            rise.ratio * change,
            rise.root * sqrt(change),
            rise.centre * sqrt(change),
        )
    rise.size += rate * size
    if rise.age >= MEASURED:  # at most, errors are in proportion to predictions
        slope = rise.covariance / (rise.size_variance + TINY)
        rise.slope = min(max(slope, 0.0), rise.error / (rise.size + TINY))


@inline
def _learn_wander(rise: Rise, calm: bool) -> None:
    rise.wander_age += BLOCK
    known, wander = rise.wander_age, 1.0
    rise.centre += (rise.block[ROOT] - BLOCK * rise.centre) / min(known, MEMORY)
    rate = BLOCK / min(known, MEMORY)
    squares = (rise.block[RATIO] - 2 * rise.centre * rise.block[ROOT]) / BLOCK + rise.centre**2
    rise.variance += rate * (squares - rise.variance)
    rise.steps += rate * (rise.block_steps / BLOCK - rise.steps)
    per_variance = 1 / max(rise.variance, LEAST_MEAN)
    # Neighbours tell soon whether errors come in runs. The running means then tell of longer ones.
    correlation, chance = 1 - rise.steps / (2 * rise.variance + TINY), 1 / sqrt(min(known, 2 * MEMORY))
    if correlation > max(2 * chance, LEAST_CORRELATION) and rise.variance > 0:
        correlation = min(correlation + 2 * chance, MOST_CORRELATION)
        wander = (1 + correlation) / (1 - correlation)
    for i in range(2):
        events = WANDER_EVENTS[i]
        rise.means[i] += (rise.block[ROOT] - BLOCK * (rise.centre + rise.means[i])) / events
        spread = rise.means[i] ** 2 * (2 * events - BLOCK) * per_variance
        spread = min(spread, 4 * max(rise.spreads[i], 1.0))  # one step in the error is not wandering
        rise.spreads[i] += (spread - rise.spreads[i]) * BLOCK / min(known, 4 * MEMORY)
        chance = sqrt(2 * events / min(known, 8 * MEMORY))  # the spread's own relative error
        if rise.spreads[i] > 1 + 4 * chance:
            wander = max(wander, rise.spreads[i] * (1 + chance))
    if calm or known < LONGEST_SUSPICION:
        rise.wander = wander * CAUTION if wander > 1 else 1.0
        rise.calm_spreads[0], rise.calm_spreads[1] = rise.spreads[0], rise.spreads[1]


@inline
def learn_block(rise: Rise) -> None:
    """A suspect block may be the start of a rise, and teaches only how the stream wanders."""
    ratio = rise.block[RATIO] / BLOCK
    suspect = _is_suspect(rise, rise.stretch) or _is_suspect(rise, rise.steep)
    if rise.level > 1:
        if not suspect:
            rise.level_age += BLOCK
            rate = BLOCK / min(rise.level_age + 2 * BLOCK, MEMORY)
            change = 1 + rate * (min(ratio / usual_ratio(rise), MOST_RATIO) - 1)
            rise.level_root += rate * (rise.block[ROOT] / BLOCK - rise.level_root)
            rise.level, rise.level_root = max(rise.level * change, HIGH), rise.level_root / sqrt(change)
    else:
        if rise.age >= MEASURED:
            _learn_wander(rise, not (suspect or rise.steep.events or rise.fall))
        if not suspect:
            rise.age += BLOCK
            if rise.age > MEASURED:
                rate = BLOCK / min(rise.age - MEASURED, MEMORY)
                rise.ratio += rate * (ratio - rise.ratio)
                rise.root += rate * (rise.block[ROOT] / BLOCK - rise.root)
            _learn_scale(rise)
    store(rise.block, 0, 0.0)
    store(rise.block, 4, 0.0)
    store(rise.moments, 0, 0.0)
    rise.block_steps = rise.block_erring = 0.0


@kernel
def set_level(rise: Rise, alarm: Alarm, level: float) -> None:
    rise.level, rise.level_root, rise.level_age, rise.fall = level, max(rise.root, RAISED_RATIO), 0, 0.0
    _close(rise.stretch, alarm)
    _close(rise.steep, alarm)
    for i in range(2):  # a change that has been found is no part of the stream's wandering
        rise.means[i], rise.spreads[i] = 0.0, rise.calm_spreads[i]


@kernel
def raise_level(rise: Rise, alarm: Alarm, error: float) -> None:
    """This error has paged. A further rise is measured from it."""
    rise.error = max(rise.error, 1e-30 * error)  # an exact model's is 0
    set_level(rise, alarm, max(error / rise.error, HIGH))


@kernel
def relearn(rise: Rise, alarm: Alarm) -> None:
    """Learn the usual error afresh. How the stream wanders is kept, unless this change was much of its life."""
    set_level(rise, alarm, 1.0)
    rise.age, rise.error, rise.slope = 0, 0.0, 0.0
    if rise.wander_age < MEMORY:
        rise.wander_age, rise.wander = 0, 1.0


@kernel
def accept_level(rise: Rise, alarm: Alarm) -> None:
    """The raised error is the usual one now. Whether it follows the predictions' size is learnt again."""
    rise.error, rise.root, rise.age = (
        rise.error * rise.level,
        rise.level_root,
        max(MEASURED + rise.level_age, READY),
    )
    rise.ratio, rise.covariance, rise.slope, rise.erring = usual_ratio(rise), 0.0, 0.0, 1.0
    set_level(rise, alarm, 1.0)
