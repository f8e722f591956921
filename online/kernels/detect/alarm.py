"""A stream's alerts. Every event's residual is scored here; `review.py` decides once a block.

An alert needs evidence (`evidence.py`) and a size that matters (`corrections.py`). Unless it is about a watched
model's correctable loss, it must also stand out from what the stream does anyway (`habits.py`).
"""

from math import floor, isnan, nan
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import join, load, store
from online.kernels.compiler.records import Record, Vector
from online.kernels.detect.baseline import Baseline, depart
from online.kernels.detect.episodes import EXCESS_LOSS, NOISE, REPLACED, SPIKE, Episode
from online.kernels.detect.evidence import Evidence, bet_against_past, bet_on_corrections
from online.kernels.detect.habits import Habits, forget_habits
from online.kernels.detect.review import end_episode, review
from online.kernels.detect.spikes import Spikes, check_spike, raise_spike
from online.kernels.detect.usual import BLOCK, Usual, clip, close_block, forget_usual, take
from online.kernels.linear.fit import Fit
from online.kernels.linear.gate import Gate
from online.kernels.linear.loss import slope
from online.kernels.predict.lags import Lags, added_columns
from online.kernels.predict.predictor import Predictor
from online.kernels.watch.corrections import (
    FITS,
    GENERAL,
    LONG,
    MIDDLE,
    RECALIBRATIONS,
    SHORT,
    Corrections,
    follow_columns,
    follow_level,
    score_candidates,
)
from online.kernels.watch.recalibration import Recalibration, follow_hours, follow_prediction

REMEMBERED = 64  # residuals
ROUNDING = 1e-13  # of a target
FINEST = 0.005  # of the targets' smallest step; less is the baseline's own error
ROUNDED_STEP = 1e-8  # of their usual step; less is what rounding leaves in the baseline
LATEST_TIME = 1e15  # seconds
RANGING, GUARDED = 24, 96  # first events


class Alarm(Record):
    false_alert_every: float
    min_share: float
    page_every: float  # events per false page; 0 lets every alert page. A fleet sets it before each event.
    firing: int  # a sum of EXCESS_LOSS, NOISE and SPIKE
    paging: int
    fired: Annotated[Vector, 3]  # episodes reported so far, by kind

    low: float  # the range of the first targets
    high: float
    watching: int
    count: int  # events since the last restart
    loud: int  # about how many blocks in a row had more loss than usual
    usual: Usual
    evidence: Evidence
    episode: Episode
    spikes: Spikes
    corrections: Corrections
    residuals: Annotated[Vector, REMEMBERED]  # a ring; the log reads the size of a shift from it
    recalibration: Recalibration
    baseline: Baseline
    habits: Habits


@inline
def _publish(alarm: Alarm) -> bool:
    episode, firing, paging = alarm.episode, alarm.firing, alarm.paging
    alarm.firing = episode.kind * episode.reported + (SPIKE if alarm.spikes.remaining else 0)
    alarm.paging = episode.kind * episode.pages
    if firing == alarm.firing:
        return paging != alarm.paging
    for bit in range(3):
        alarm.fired[bit] += (alarm.firing & ~firing) >> bit & 1
    return True


@inline
def _try_general(alarm: Alarm, fit: Fit, width: int, weight: float, score: float, alpha: float) -> None:
    usual, corrections = alarm.usual, alarm.corrections
    fast, slow = follow_columns(corrections, fit, width, weight, clip(score, 3.0))
    level, fast_level, deviation = corrections.level, corrections.fast_level, usual.deviation
    proposed = join(level, fast_level, level + slow * deviation, level + fast * deviation)
    score_candidates(corrections, GENERAL, proposed, usual.residual, alpha)
    whitening = (1 - usual.correlation) * usual.per_deviation
    bet_on_corrections(
        alarm.evidence, GENERAL, join(level * whitening, fast_level * whitening, slow, fast), score
    )


@inline
def _try_on_watched(alarm: Alarm, model: Predictor, served: float, hours: float, score: float) -> None:
    usual, corrections, state = alarm.usual, alarm.corrections, alarm.recalibration
    residual, level, limit = usual.residual, corrections.level, usual.limit
    rescaling, retiming = follow_prediction(state, served, residual - level)
    rescaling, retiming = clip(level + rescaling, limit), clip(level + retiming, limit)
    fast_hourly = hourly = 0.0
    if not isnan(hours):
        fast_hourly, hourly = follow_hours(state, floor(hours), residual - retiming, residual)
        fast_hourly += retiming
    proposed = join(rescaling, retiming, fast_hourly, hourly)
    score_candidates(corrections, RECALIBRATIONS, proposed, residual, model.alpha)
    # Stakes are whitened as the residual was.
    stakes = (proposed - usual.correlation * load(state.proposed, 0)) * usual.per_deviation
    bet_on_corrections(alarm.evidence, RECALIBRATIONS, stakes, score)
    store(state.proposed, 0, proposed)
    recent, long = model.origin + model.recent.prediction, model.origin + model.long.prediction
    score_candidates(
        corrections, FITS, join(clip(recent, limit), clip(long, limit), 0.0, 0.0), residual, model.alpha
    )


@inline
def whitener(alarm: Alarm, model: Predictor, history: Lags) -> tuple[Fit, float]:
    """The fit whose innovations the slopes are in, and its total weight. For a predicted stream it has no lags."""
    if alarm.watching or (model.columns.intercept and added_columns(history) == 0):
        return model.long, 1 / model.long.precision[0] if model.long.precision[0] > 0 else 0.0
    return alarm.baseline.fit, alarm.baseline.weight


@inline
def passes_over(alarm: Alarm, gate: Gate, events: int, y: float) -> bool:
    """An outlier that came before there is a scale to cut it by, as a cold start's does, would blind the alarm.

    So the first targets only give a range, and the next are left out if they lie far outside it.
    """
    if events >= GUARDED:
        return False
    if events < RANGING:
        alarm.low, alarm.high = gate.low, gate.high
        return True
    if max(alarm.low - y, y - alarm.high) > alarm.high - alarm.low > 0:
        return True
    alarm.low, alarm.high = min(alarm.low, y), max(alarm.high, y)
    return False


@kernel
def assess(
    alarm: Alarm,
    model: Predictor,
    history: Lags,
    y: float,
    served: float,
    time: float,
    event: int,
    warm: bool,
) -> bool:
    """Take in an event that `model` has learnt. Returns True if an alert fired, began to page or resolved."""
    usual, baseline, columns, targets = alarm.usual, alarm.baseline, model.columns, model.gate
    if alarm.count == 0:
        alarm.watching = history.watching
        close_block(usual, False)
    alarm.count += 1
    hours = time / 3600 if abs(time) < LATEST_TIME else nan
    fit, weight = whitener(alarm, model, history)
    if alarm.watching:
        residual, alpha = y - served if abs(y - served) > ROUNDING * abs(y) else 0.0, model.alpha
    else:
        learning = usual.rate > 0 or usual.age == 0 or alarm.episode.kind == NOISE
        distance, alpha = fit.leverage * weight, 2.0
        residual = depart(baseline, model, history, y, hours, distance, usual.usual_limit, learning)
        if abs(residual) < max(FINEST * targets.resolution, ROUNDED_STEP * targets.deviation):
            residual = 0.0
    alarm.residuals[alarm.count & (REMEMBERED - 1)] = residual
    check_spike(alarm.spikes, y, y - served if residual else 0.0, event, warm)

    usual.limit = max(usual.limit, targets.resolution)  # a flat stream's limit decays to nothing
    take(usual, residual)
    bet_against_past(alarm.evidence, usual)
    score = usual.white * usual.per_deviation
    if alpha < 2 and score != 0:
        score = slope(score, alpha) / alpha
    _try_general(
        alarm, fit, columns.width if alarm.watching else baseline.columns.width, weight, score, alpha
    )
    if alarm.watching:
        _try_on_watched(alarm, model, served, hours, score)
    follow_level(alarm.corrections, usual.residual, alpha)
    if alarm.count % BLOCK == 0:
        review(alarm, columns, fit, weight, hours, event, warm)
    return _publish(alarm)


@kernel
def note_outlier(alarm: Alarm, y: float, served: float, event: int) -> bool:
    """Take in a target that was too far out to learn. It sets no record."""
    raise_spike(alarm.spikes, y, served, event, 1)
    return _publish(alarm)


@kernel
def restart(alarm: Alarm, model: Predictor, event: int) -> bool:
    """Start afresh for a new version of the watched model."""
    end_episode(alarm, model.columns, event, REPLACED)
    forget_usual(alarm.usual)
    forget_habits(alarm.habits)
    return _publish(alarm)


@kernel
def correctable_share(alarm: Alarm) -> float:
    """The share of recent loss that the best correction removed out of sample; NaN until there is one."""
    corrections = alarm.corrections
    if alarm.count < REMEMBERED or not corrections.losses[SHORT] > 0:
        return nan
    recent, longer = float(corrections.shares[MIDDLE]), float(corrections.shares[LONG])
    # The shorter window is too noisy to rank healthy streams by, and the longer too slow for an alert.
    return max(recent, longer) if alarm.firing & EXCESS_LOSS else longer
