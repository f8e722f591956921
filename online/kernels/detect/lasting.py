"""Stage 3 for small, lasting changes, which no single stretch of events shows: the e-detector's verdict.

Real streams are never stationary, so evidence of some change is nearly always there. A change counts when it
also stands out from the stream's own wandering.
"""

from math import log, sqrt
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import greater, join, lesser, load, root, store
from online.kernels.compiler.records import Count, Flag, Record, Vector
from online.kernels.detect.course import NOISIER, SHIFT, SLOPES
from online.kernels.detect.evidence import (
    Evidence,
    bet_against_past,
    bet_on_corrections,
    points_to_slopes,
    spend,
    tally,
)
from online.kernels.detect.incident import Alarm
from online.kernels.detect.usual import (
    BLOCK,
    PAST_NEEDED,
    SETTLING_IN,
    TINY,
    Usual,
    clip,
    close_block,
    forget_usual,
    take,
    withholds,
)
from online.kernels.linear.fit import Fit
from online.kernels.watch.corrections import (
    GENERAL,
    MIDDLE,
    SHORT,
    Corrections,
    fold,
    follow_columns,
    follow_level,
    forget_corrections,
    is_material,
    score_candidates,
    slope_size,
)

# The gauges of wandering, one to a lane: the residual's mean at two speeds, its slopes, and its log variance.
QUICK_LEVEL, LEVEL, SLOPE, NOISE = range(4)
QUICK_EVENTS, EVENTS = 32.0, 100.0
WANDER_MEMORY = 8192.0
STANDS_OUT = 3.5  # root mean squares of a gauge
RESTLESS = (
    2.5  # times the variance that a mean of its residuals would have by chance; from here a stream wanders
)
RESTLESS_MARGIN = 4.0  # and a change in its level must stand out so much more
RESTLESS_CORRELATION = 0.87
CYCLIC_MARGIN = 3.0
FORGET = 2.0
LOUD = 1.15  # of the usual bounded square
LULL = 512  # events with under a third of the usual loss, which make a new normal


class Lasting(Record):
    usual: Usual
    evidence: Evidence
    corrections: Corrections
    count: Count
    wealth: float  # as of the last review

    age: Count
    log_variance: float
    gauges: Annotated[Vector, 4]
    squares: Annotated[Vector, 4]
    prominences: Annotated[Vector, 4]  # above 1 where a gauge stands out
    restless: Flag
    loud: Count  # about how many blocks in a row had more loss than usual

    # The last event at which there was no sign of a change.
    quiet: int
    quiet_time: float

    # What the latest event shows of each cause, in deviations.
    slope_sign: float
    noise_sign: float
    slope_size: float


@inline
def weigh(lasting: Lasting, residual: float, resolution: float, fit: Fit, width: int, weight: float) -> None:
    """`fit`, of total weight `weight`, holds the innovations of the event's `width` columns."""
    usual, corrections = lasting.usual, lasting.corrections
    if lasting.count == 0:
        close_block(usual, False)
    lasting.count += 1
    usual.limit = max(usual.limit, resolution)  # a flat stream's limit decays to nothing
    take(usual, residual)
    squares = usual.bounded_squares
    bet_against_past(lasting.evidence, usual)
    lasting.noise_sign = (usual.bounded_squares - squares - usual.square) / 3
    score, fast, slow = usual.white * usual.per_deviation, 0.0, 0.0
    if width > 1:
        fast, slow = follow_columns(corrections, fit, width, weight, clip(score, 3.0))
        lasting.slope_sign = clip(score * fast / (lasting.slope_size + TINY), 4.0)
    level, fast_level, deviation = corrections.level, corrections.fast_level, usual.deviation
    proposed = join(level, fast_level, level + slow * deviation, level + fast * deviation)
    score_candidates(corrections, GENERAL, proposed, usual.residual, 2.0)
    whitening = (1 - usual.correlation) * usual.per_deviation
    stakes = join(level * whitening, fast_level * whitening, slow, fast)
    bet_on_corrections(lasting.evidence, GENERAL, stakes, score)
    follow_level(corrections, usual.residual, 2.0)


@inline
def _wanders(lasting: Lasting) -> bool:
    usual = lasting.usual
    chance = usual.white_variance / (2 * EVENTS * (1 - usual.correlation) ** 2)
    return lasting.squares[LEVEL] > RESTLESS * chance + TINY or usual.correlation > RESTLESS_CORRELATION


@inline
def _gauge(lasting: Lasting, slopes: float, learning: bool) -> None:
    usual, gauges = lasting.usual, load(lasting.gauges, 0)
    log_variance = log(usual.white_squares / BLOCK + usual.core_variance / 2 + TINY)
    if lasting.age == 0:
        lasting.log_variance = log_variance
    latest = join(usual.sum / BLOCK, usual.sum / BLOCK, slopes, log_variance - lasting.log_variance)
    gauges = gauges + join(BLOCK / QUICK_EVENTS, BLOCK / EVENTS, 1.0, BLOCK / QUICK_EVENTS) * (
        latest - gauges
    )
    store(lasting.gauges, 0, gauges)
    squares = load(lasting.squares, 0)
    if learning and usual.age > SETTLING_IN:
        lasting.age += BLOCK
        lasting.log_variance += BLOCK * usual.rate * (log_variance - lasting.log_variance)
        latest = gauges * gauges
        if lasting.age > 8 * EVENTS:  # until then the range is still being found
            latest = lesser(latest, STANDS_OUT**2 * squares + TINY)
        squares = squares + BLOCK / min(lasting.age / FORGET + BLOCK, WANDER_MEMORY) * (latest - squares)
        store(lasting.squares, 0, squares)
    least = lasting.squares[QUICK_LEVEL] * QUICK_EVENTS / EVENTS
    margin = RESTLESS_MARGIN if _wanders(lasting) else CYCLIC_MARGIN if lasting.restless else 1.0
    bar = STANDS_OUT * join(margin, margin, sqrt(margin), margin)
    store(
        lasting.prominences,
        0,
        abs(gauges) / (bar * root(greater(squares, join(0.0, least, 0.0, 0.0))) + TINY),
    )


@kernel
def _cause(lasting: Lasting, alarm: Alarm, rank: int) -> int:
    """The cause that the evidence points to; 0 if none matters."""
    evidence, corrections, prominences = lasting.evidence, lasting.corrections, lasting.prominences
    needed, shift, level = alarm.false_alert_every, evidence.correction, max(prominences[0], prominences[1])
    # More noise pays the bets on the level too, and a large step those on noise.
    if (
        evidence.level > evidence.noise
        or corrections.shares[SHORT] > 0.5
        or level > max(1.0, 2 * prominences[NOISE])
    ):
        shift += evidence.level
    # A rise in loss shows the change, so a correction needs less evidence of its own to explain it.
    if shift >= needed / 50 and is_material(corrections, alarm.min_share):
        cause = SLOPES if points_to_slopes(evidence) else SHIFT
        if (prominences[SLOPE] if cause == SLOPES else level) > 1:
            return cause
    # "No correction helps" can be said only after they have had some events to try, and show no promise.
    promising = shift > 20 and corrections.shares[SHORT] > 0.04
    tried = max(lasting.loud, evidence.climbs) >= min(3 + rank // 8, 8) and not promising
    material = corrections.losses[SHORT] * (1 - alarm.min_share) > lasting.usual.loss
    louder = lasting.gauges[NOISE] > 0 and prominences[NOISE] > 1
    return NOISIER if evidence.noise >= needed / 2 and tried and material and louder else 0


@kernel
def review(
    lasting: Lasting, alarm: Alarm, fit: Fit, width: int, weight: float, held: bool, cyclic: bool
) -> int:
    """Close a block. Returns the cause of a change that is worth an alert, or 0."""
    usual, corrections = lasting.usual, lasting.corrections
    lasting.wealth = tally(lasting.evidence, usual.age, alarm.false_alert_every)
    square, suspect = usual.bounded_squares / BLOCK, lasting.wealth >= min(alarm.false_alert_every / 10, 1e4)
    learning = not (held or withholds(usual, suspect))
    slopes = 0.0
    if width > 1:
        lasting.slope_size = slope_size(corrections.fast_slopes, corrections.fast_rate, fit, width, weight)
        slopes = slope_size(corrections.slopes, corrections.rate, fit, width, weight)
    lasting.restless = cyclic or _wanders(lasting)
    _gauge(lasting, slopes, learning)
    usual.losses = corrections.block_loss
    fold(corrections, fit.rank, usual.loss)
    if (
        lasting.wealth < sqrt(alarm.false_alert_every) / 4
        or max(abs(lasting.prominences[0]), lasting.prominences[3]) < 0.1
    ):
        lasting.quiet, lasting.quiet_time = alarm.number, alarm.time
    close_block(usual, learning)
    lasting.loud = min(lasting.loud + 1, 10) if square > LOUD * usual.square else lasting.loud // 2
    usual.quiet = usual.quiet + BLOCK if learning and corrections.losses[MIDDLE] < usual.loss / 3 else 0
    if usual.quiet > min(LULL, usual.age // 2 + 8 * BLOCK):  # a later rise is measured from here
        forget_wandering(lasting)
    if lasting.wealth < alarm.false_alert_every or usual.age < PAST_NEEDED:
        return 0
    return _cause(lasting, alarm, fit.rank)


@kernel
def forget_change(lasting: Lasting, width: int) -> None:
    """What has been reported, or has passed, is no evidence of the next change."""
    forget_corrections(lasting.corrections, width)
    spend(lasting.evidence)
    store(lasting.gauges, 0, 0.0)
    lasting.loud, lasting.wealth = 0, 0.0


@kernel
def forget_wandering(lasting: Lasting) -> None:
    forget_usual(lasting.usual)
    spend(lasting.evidence)
    lasting.age = 0
    store(lasting.gauges, 0, 0.0)
