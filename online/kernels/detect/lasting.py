"""Stage 3 for small, lasting changes, which no single stretch of events shows: the e-detector's verdict.

Real streams are never stationary, so evidence of some change is nearly always there. A change counts when it
also stands out from the stream's own wandering.
"""

from math import log, sqrt
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import greater, join, lesser, load, root, store
from online.kernels.compiler.records import Count, Flag, Record, Vector
from online.kernels.detect import evidence as bets
from online.kernels.detect import usual as past
from online.kernels.detect.course import NOISIER, SHIFT, SLOPES
from online.kernels.detect.incident import Alarm
from online.kernels.detect.usual import BLOCK, PAST_NEEDED, SETTLING_IN, TINY, clip
from online.kernels.linear.fit import Fit
from online.kernels.watch import corrections as fixes
from online.kernels.watch.corrections import GENERAL, MIDDLE, SHORT

# The gauges of wandering, one to a lane: the residual's mean at two speeds, its slopes, and its log variance.
QUICK_LEVEL, LEVEL, SLOPE, NOISE = range(4)
QUICK_EVENTS, EVENTS, MEMORY = 32.0, 100.0, 8192.0  # the last is that of their ranges
STANDS_OUT, RESTLESS_MARGIN = 3.5, 3.5  # root mean squares of a gauge; and times that, in a restless stream
# A stream is restless if its means vary this much more than by chance, or its residuals are this correlated.
RESTLESS, RESTLESS_CORRELATION = 2.5, 0.87
LEARNT = 2.5  # a range learns no more from a larger gauge, or a leak would widen it as fast as it grows
SUSPECT = 1e4  # the wealth from which a block may be the start of a change, and is not learnt
EXPLAINING = 50.0  # a rise in loss shows a change, so a correction needs this much less wealth to explain it
LOUD = 1.15  # of the usual bounded square
LULL = 512  # events with under a third of the usual loss, from which a later rise is measured


class Lasting(Record):
    usual: past.Usual
    evidence: bets.Evidence
    corrections: fixes.Corrections
    count: Count
    wealth: float  # as of the last review
    loud: Count  # about how many blocks in a row had more loss than usual
    quiet: int  # the last event at which there was no sign of a change
    quiet_time: float

    age: Count
    log_variance: float
    gauges: Annotated[Vector, 4]
    squares: Annotated[Vector, 4]
    prominences: Annotated[Vector, 4]  # above 1 where a gauge stands out
    restless: Flag

    # What the latest event shows of moved slopes and of more noise, in deviations.
    slope_sign: float
    noise_sign: float
    slope_size: float


@inline
def weigh(lasting: Lasting, residual: float, resolution: float, fit: Fit, width: int, weight: float) -> None:
    """`fit`, of total weight `weight`, holds the innovations of the event's `width` columns."""
    usual, corrections, squares = lasting.usual, lasting.corrections, lasting.usual.bounded_squares
    if lasting.count == 0:
        past.close_block(usual, False)
    lasting.count += 1
    usual.limit = max(usual.limit, resolution)  # a flat stream's limit decays to nothing
    past.take(usual, residual)
    bets.bet_against_past(lasting.evidence, usual)
    lasting.noise_sign = (usual.bounded_squares - squares - usual.square) * (1 / 3)
    score, fast, slow = usual.white * usual.per_deviation, 0.0, 0.0
    if width > 1:
        fast, slow = fixes.follow_columns(corrections, fit, width, weight, clip(score, 3.0))
        lasting.slope_sign = score * fast / (lasting.slope_size + TINY)
    level, quick, deviation = corrections.level, corrections.fast_level, usual.deviation
    proposed = join(level, quick, level + slow * deviation, level + fast * deviation)
    fixes.score_candidates(corrections, GENERAL, proposed, usual.residual, 2.0)
    whitening = (1 - usual.correlation) * usual.per_deviation
    bets.bet_on_corrections(
        lasting.evidence, GENERAL, join(level * whitening, quick * whitening, slow, fast), score
    )
    fixes.follow_level(corrections, usual.residual, 2.0)


@inline
def _gauge(lasting: Lasting, slopes: float, learning: bool, cyclic: bool) -> None:
    usual, gauges, squares = lasting.usual, load(lasting.gauges, 0), load(lasting.squares, 0)
    log_variance = log(usual.white_squares / BLOCK + usual.core_variance / 2 + TINY)
    lasting.log_variance = lasting.log_variance if lasting.age else log_variance
    latest = join(usual.sum / BLOCK, usual.sum / BLOCK, slopes, log_variance - lasting.log_variance)
    gauges = gauges + BLOCK / join(QUICK_EVENTS, EVENTS, float(BLOCK), QUICK_EVENTS) * (latest - gauges)
    store(lasting.gauges, 0, gauges)
    if learning and usual.age > SETTLING_IN:
        lasting.age += BLOCK
        lasting.log_variance += BLOCK * usual.rate * (log_variance - lasting.log_variance)
        latest = gauges * gauges
        if lasting.age > BLOCK * EVENTS:  # until then the range is still being found
            latest = lesser(latest, LEARNT**2 * squares + TINY)
        squares = squares + BLOCK / min(lasting.age / 2 + BLOCK, MEMORY) * (latest - squares)
        store(lasting.squares, 0, squares)
    chance = usual.white_variance / (2 * EVENTS * (1 - usual.correlation) ** 2) + TINY
    lasting.restless = (
        cyclic or lasting.squares[LEVEL] > RESTLESS * chance or usual.correlation > RESTLESS_CORRELATION
    )
    margin, least = (
        RESTLESS_MARGIN if lasting.restless else 1.0,
        lasting.squares[QUICK_LEVEL] * QUICK_EVENTS / EVENTS,
    )
    bars = (
        STANDS_OUT
        * join(margin, margin, sqrt(margin), margin)
        * root(greater(squares, join(0.0, least, 0.0, 0.0)))
    )
    store(lasting.prominences, 0, abs(gauges) / (bars + TINY))


@inline
def level_prominence(lasting: Lasting) -> float:
    return max(lasting.prominences[QUICK_LEVEL], lasting.prominences[LEVEL])


@kernel
def _cause(lasting: Lasting, alarm: Alarm, rank: int) -> int:
    evidence, corrections, prominences = lasting.evidence, lasting.corrections, lasting.prominences
    needed, level, share = alarm.false_alert_every, level_prominence(lasting), corrections.shares[SHORT]
    # More noise pays the bets on the level too, and a large step those on noise.
    stepped = evidence.level > evidence.noise or share > 0.5 or level > max(1.0, 2 * prominences[NOISE])
    shift = evidence.correction + evidence.level * stepped
    if shift >= needed / EXPLAINING and fixes.is_material(corrections, alarm.min_share):
        cause = SLOPES if bets.points_to_slopes(evidence) else SHIFT
        if (prominences[SLOPE] if cause == SLOPES else level) > 1:
            return cause
    # "No correction helps" can be said only after they have had some blocks to try, and show no promise.
    tried = max(lasting.loud, evidence.climbs) >= min(3 + rank // 8, 8) and not (shift > 20 and share > 0.04)
    material = corrections.losses[SHORT] * (1 - alarm.min_share) > lasting.usual.loss
    louder = lasting.gauges[NOISE] > 0 and prominences[NOISE] > 1
    return NOISIER if evidence.noise >= needed / 2 and tried and material and louder else 0


@kernel
def review(
    lasting: Lasting, alarm: Alarm, fit: Fit, width: int, weight: float, held: bool, cyclic: bool
) -> int:
    """Close a block. Returns the cause of a change that is worth an alert, or 0. A `cyclic` stream is restless."""
    usual, corrections, needed, slopes = lasting.usual, lasting.corrections, alarm.false_alert_every, 0.0
    lasting.wealth, square = bets.tally(lasting.evidence, usual.age, needed), usual.bounded_squares / BLOCK
    learning = not (held or past.withholds(usual, lasting.wealth >= min(needed / 10, SUSPECT)))
    if width > 1:
        lasting.slope_size = fixes.slope_size(
            corrections.fast_slopes, corrections.fast_rate, fit, width, weight
        )
        slopes = fixes.slope_size(corrections.slopes, corrections.rate, fit, width, weight)
    _gauge(lasting, slopes, learning, cyclic)
    usual.losses = corrections.block_loss
    fixes.fold(corrections, fit.rank, usual.loss)
    if (
        lasting.wealth < sqrt(SUSPECT)
        or max(lasting.prominences[QUICK_LEVEL], lasting.prominences[NOISE]) < 0.1
    ):
        lasting.quiet, lasting.quiet_time = alarm.number, alarm.time
    past.close_block(usual, learning)
    lasting.loud = min(lasting.loud + 1, 10) if square > LOUD * usual.square else lasting.loud // 2
    usual.quiet = usual.quiet + BLOCK if learning and corrections.losses[MIDDLE] < usual.loss / 3 else 0
    if usual.quiet > min(LULL, usual.age // 2 + BLOCK * BLOCK):
        forget_wandering(lasting)
    return _cause(lasting, alarm, fit.rank) if lasting.wealth >= needed and usual.age >= PAST_NEEDED else 0


@kernel
def forget_change(lasting: Lasting, width: int) -> None:
    """What has been reported, or has passed, is no evidence of the next change."""
    fixes.forget_corrections(lasting.corrections, width)
    bets.spend(lasting.evidence)
    store(lasting.gauges, 0, 0.0)
    lasting.loud, lasting.wealth = 0, 0.0


@kernel
def forget_wandering(lasting: Lasting) -> None:
    past.forget_usual(lasting.usual)
    forget_change(lasting, 0)
    lasting.age = 0
