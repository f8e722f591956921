"""A stream's alerts. Every event's residual is scored here; `review.py` decides once a block.

An alert needs evidence (`evidence.py`) and a size that matters (`corrections.py`). Unless it is about a watched
model's correctable loss, it must also stand out from what the stream does anyway (`habits.py`).
"""

from math import nan
from typing import Annotated

from online.kernels import corrections as candidates
from online.kernels.baseline import Baseline, depart, learn_baseline
from online.kernels.corrections import Corrections
from online.kernels.episodes import EXCESS_LOSS, NOISE, REPLACED, SPIKE, Episode
from online.kernels.evidence import PAYOFF_LIMIT, Evidence, bet_against_past, bet_on_correction
from online.kernels.habits import Habits, forget_habits
from online.kernels.history import History, added_columns
from online.kernels.jit import inline, kernel
from online.kernels.loss import slope
from online.kernels.predictor import Predictor
from online.kernels.recalibration import Recalibration, follow_hours, follow_prediction
from online.kernels.records import Record, Vector
from online.kernels.review import end_episode, review
from online.kernels.spikes import Spikes, check_spike, raise_spike
from online.kernels.usual import BLOCK, Usual, clip, close_block, forget_usual, take

REMEMBERED = 64  # residuals
ROUNDING = 1e-13  # of a target
LATEST_TIME = 1e15  # seconds


class Alarm(Record):
    false_alert_every: float
    min_share: float
    page_every: float  # events per false page; 0 lets every alert page. A fleet sets it before each event.
    firing: int  # a sum of EXCESS_LOSS, NOISE and SPIKE
    paging: int
    fired: Annotated[Vector, 3]  # episodes reported so far, by kind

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
def _propose(alarm: Alarm, candidate: int, correction: float, payoff: float) -> None:
    """Offer a correction, and bet on it. It is whitened as the residual was."""
    usual, proposed = alarm.usual, alarm.corrections.proposed
    correction = clip(correction, usual.limit)
    stake = (correction - usual.correlation * proposed[candidate]) * usual.per_deviation
    bet_on_correction(alarm.evidence, candidate, 2 * stake if candidate == candidates.RESCALING else stake, payoff)
    proposed[candidate] = correction


@inline
def _try_on_watched(alarm: Alarm, model: Predictor, served: float, hours: float, payoff: float) -> None:
    usual, proposed, level = alarm.usual, alarm.corrections.proposed, alarm.corrections.level
    rescaling, retiming = follow_prediction(alarm.recalibration, served, usual.residual - level)
    _propose(alarm, candidates.RESCALING, level + rescaling, payoff)
    _propose(alarm, candidates.RETIMING, level + retiming, payoff)
    if hours == hours:
        fast, slow = follow_hours(alarm.recalibration, int(hours), usual.residual - proposed[candidates.RETIMING], usual.residual)
        _propose(alarm, candidates.FAST_HOURLY, proposed[candidates.RETIMING] + fast, payoff)
        _propose(alarm, candidates.HOURLY, slow, payoff)
    else:
        proposed[candidates.FAST_HOURLY] = proposed[candidates.HOURLY] = 0.0
    proposed[candidates.RECENT_FIT] = clip(model.origin + model.recent.prediction, usual.limit)
    proposed[candidates.LONG_FIT] = clip(model.origin + model.long.prediction, usual.limit)


@kernel
def assess(
    alarm: Alarm,
    model: Predictor,
    history: History,
    y: float,
    served: float,
    time: float,
    event: int,
    warm: bool,
) -> bool:
    """Take in an event that `model` has learnt. Returns True if an alert fired, began to page or resolved."""
    usual, corrections, evidence, baseline = alarm.usual, alarm.corrections, alarm.evidence, alarm.baseline
    columns, proposed = model.columns, corrections.proposed
    if alarm.count == 0:
        alarm.watching = history.watching
        close_block(usual, False)
    alarm.count += 1
    hours = time / 3600 if abs(time) < LATEST_TIME else nan
    if alarm.watching:
        residual = y - served if abs(y - served) > ROUNDING * abs(y) else 0.0
        fit, width, alpha = model.long, columns.width, model.alpha
        weight = 1 / fit.precision[0] if fit.precision[0] > 0 else 0.0
    else:
        first, cycle_hours = history.first_column, hours if history.seasons else nan
        residual = depart(baseline, columns, first, added_columns(history), y, cycle_hours)
        fit, width, alpha, weight = baseline.fit, baseline.columns.width, 2.0, baseline.weight
    alarm.residuals[alarm.count & (REMEMBERED - 1)] = residual
    take(usual, residual)
    bet_against_past(evidence, usual)

    score = usual.white * usual.per_deviation
    if alpha < 2 and score != 0:
        score = slope(score, alpha) / alpha
    fast, slow = candidates.follow_columns(corrections, fit, width, weight, clip(score, 3.0))
    payoff, level = clip(score, PAYOFF_LIMIT), corrections.level
    bet_on_correction(evidence, candidates.FAST_LINEAR, fast, payoff)
    bet_on_correction(evidence, candidates.LINEAR, slow, payoff)
    bet_on_correction(evidence, candidates.LEVEL, level * (1 - usual.correlation) * usual.per_deviation, payoff)
    proposed[candidates.FAST_LEVEL], proposed[candidates.LEVEL] = corrections.fast_level, level
    proposed[candidates.FAST_LINEAR] = level + fast * usual.deviation
    proposed[candidates.LINEAR] = level + slow * usual.deviation
    if alarm.watching:
        _try_on_watched(alarm, model, served, hours, payoff)
    elif usual.rate > 0 or usual.age == 0 or alarm.episode.kind == NOISE:
        learn_baseline(
            baseline, columns, history.first_column, y, hours if history.seasons else nan, usual.usual_limit
        )
    candidates.score_candidates(corrections, usual.residual, alpha)

    check_spike(alarm.spikes, y, y - served if residual else 0.0, event, warm)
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
    if alarm.count < REMEMBERED or not corrections.losses[0] > 0:
        return nan
    recent, longer = float(corrections.shares[1]), float(corrections.shares[2])
    # The shorter window is too noisy to rank healthy streams by, and the longer too slow for an alert.
    return max(recent, longer) if alarm.firing & EXCESS_LOSS else longer
