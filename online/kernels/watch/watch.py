"""All that a stream keeps about a watched model, and the three moments at which it hears of an event."""

from math import log, sqrt
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, load, store
from online.kernels.compiler.records import Count, Flag, Record, Vector
from online.kernels.detect.evidence import bet_against_past, bet_on_corrections, spend, tally
from online.kernels.detect.incident import Alarm, page, revise
from online.kernels.detect.usual import BLOCK, MEMORY, clip, close_block, forget_usual, take, withholds
from online.kernels.event import Event
from online.kernels.linear.columns import WARMUP_EVENTS
from online.kernels.linear.loss import slope
from online.kernels.predict.intervals import Bands, ends, learn_error, scale_for
from online.kernels.predict.lags import Lags
from online.kernels.predict.predictor import Predictor
from online.kernels.watch.corrections import LONG, fold, follow_columns, follow_level, score_candidates
from online.kernels.watch.inputs import Inputs, take_inputs
from online.kernels.watch.loss import Loss, decide
from online.kernels.watch.releases import Releases, Version, row_of, take_version
from online.kernels.watch.remedy import (
    MEMBER,
    PROPOSED,
    RETIMING,
    learn_remedy,
    propose_corrections,
    review_remedy,
)
from online.kernels.watch.rise import (
    SCALED,
    error_limit,
    extend_stretches,
    learn_block,
    relearn,
    take_error,
)
from online.kernels.watch.segments import review_segments, take_segments
from online.kernels.watch.shadows import Shadows

IDLE_SAMPLE = 11  # events; it shares no factor with a day or a week
NEAR = 1024  # events
ROUNDING = 1e-13  # of a target


class Watch(Record):
    served: Count
    events: Count  # of the serving version
    blamed: int  # the input alert that the loss alert has been told of
    excused: Flag  # the serving version has its own alert, and its error has been taken for the usual one
    proposed: Annotated[Vector, PROPOSED]  # for the event before
    loss: Loss
    inputs: Inputs
    releases: Releases
    shadows: Shadows
    bands: Bands  # around the corrected prediction


@kernel
def receive(watch: Watch, alarm: Alarm, model: Predictor, history: Lags, event: Event) -> None:
    """Take in an event as it is served, once, whether or not a label will come.

    An input alert is numbered among the events that were served, since there may be no labels to count.
    """
    number, alarm.number, watch.served = alarm.number, watch.served, watch.served + 1
    if event.version:
        row_of(watch.releases, alarm, event.version)
    if not alarm.ignoring:
        take_inputs(watch.inputs, alarm, model.columns, history, event.raw)
    alarm.number = number


@kernel
def propose(
    watch: Watch,
    model: Predictor,
    event: Event,
    row: Vector,
    hours: float,
    member: float,
    bounds: tuple[float, float],
) -> None:
    """Add the corrected prediction to what is served. `member` is the model's guess of the residual."""
    loss, served = watch.loss, event.served
    correction = propose_corrections(
        loss.remedy,
        loss.corrections,
        loss.usual,
        served.corrections,
        served.prediction,
        row,
        model.columns.width,
        hours,
        member,
    )
    served.corrected = min(max(served.prediction + correction, bounds[0]), bounds[1])
    served.corrected_scale = scale_for(watch.bands, model, event, served.corrected)


@inline
def put_corrected_ends(watch: Watch, event: Event, bounds: tuple[float, float]) -> None:
    lower, upper = ends(watch.bands, event.served.corrected, event.served.corrected_scale)
    event.corrected_lower, event.corrected_upper = max(lower, bounds[0]), min(upper, bounds[1])


@inline
def _weight(model: Predictor) -> float:
    return 1 / model.long.precision[0] if model.long.precision[0] > 0 else 0.0


@inline
def inputs_to_blame(watch: Watch) -> bool:
    """Did an input break at about the time that the loss alert fired? Labels may trail far behind the inputs."""
    broken = watch.inputs.incident.current
    gap, unlabelled = watch.served - broken.fired_at - watch.loss.age, watch.served - watch.releases.events
    return broken.kind > 0 and -NEAR < gap < NEAR + unlabelled


@kernel
def _review(watch: Watch, alarm: Alarm, model: Predictor, warm: bool) -> None:
    loss, width, releases = watch.loss, model.columns.width, watch.releases
    usual, corrections, rise, evidence = loss.usual, loss.corrections, loss.rise, loss.evidence
    serving, high = Version(releases.versions[releases.serving]), extend_stretches(rise, alarm)
    if (serving.worse > 0) != watch.excused and rise.level == 1:
        relearn(rise, alarm)
        forget_usual(usual)
    watch.excused = serving.worse > 0

    if watch.events > SCALED:
        tally(evidence, usual.age, alarm.false_alert_every)
        usual.losses, gain = corrections.block_loss, loss.remedy.block_gain
        fold(corrections, model.long.rank, usual.loss)
        review_remedy(
            loss.remedy, corrections, model.long, width, _weight(model) * usual.deviation, usual.losses
        )
        if not loss.incident.current.kind:
            corrections.standing_share += (
                (corrections.shares[LONG] - corrections.standing_share) * BLOCK / MEMORY
            )
        changing = evidence.level + evidence.noise >= alarm.false_alert_every / 10
        close_block(usual, not withholds(usual, changing))
        wander = max((1 + usual.correlation) / (1 - usual.correlation), 1.0)
        bar = sqrt(2 * log(alarm.false_alert_every))
        review_segments(loss.segments, watch.inputs, model.columns, bar, wander)
        if warm:
            decide(loss, alarm, serving.code, width, model.alpha, gain, high)
        else:
            spend(evidence)
    learn_block(rise)
    broken = watch.inputs.incident.current
    if broken.kind and loss.incident.current.kind:
        if watch.blamed != broken.fired_at:
            watch.blamed = broken.fired_at
            revise(alarm, loss.incident)
        if loss.incident.current.pages and rise.level > 1 and inputs_to_blame(watch):
            page(alarm, watch.inputs.incident)


@inline
def _try_corrections(watch: Watch, model: Predictor, event: Event, hours: float) -> None:
    loss, alpha, served = watch.loss, model.alpha, event.served
    usual, corrections, columns, proposed = loss.usual, loss.corrections, model.columns, served.corrections
    if served.number > 0:  # alerts ask what can be learnt, however late the labels are
        proposed, member = event.fresh_members, served.corrections[MEMBER]
        propose_corrections(
            loss.remedy,
            corrections,
            usual,
            proposed,
            served.prediction,
            columns.row,
            columns.width,
            hours,
            member,
        )
    bet_against_past(loss.evidence, usual)
    score = usual.white * usual.per_deviation
    # A shift in level is noise to a slope.
    centred = score - corrections.fast_level * (1 - usual.correlation) * usual.per_deviation
    follow_columns(corrections, model.long, model.columns.width, _weight(model), clip(centred, 3.0))
    if alpha < 2 and score != 0:
        score = slope(score, alpha) / alpha
    for at in range(0, PROPOSED, LANES):
        candidates = load(proposed, at)
        score_candidates(corrections, at, candidates, usual.residual, alpha)
        whitened = candidates - usual.correlation * load(watch.proposed, at)  # as the residual was
        bet_on_corrections(loss.evidence, at, whitened * usual.per_deviation, score)
        store(watch.proposed, at, candidates)
    learn_remedy(loss.remedy, served, corrections.level, proposed[RETIMING], hours, usual.residual, alpha)
    follow_level(corrections, usual.residual, alpha)


@kernel
def judge(watch: Watch, alarm: Alarm, model: Predictor, event: Event, hours: float, warm: bool) -> None:
    """Take in a label that `model` has learnt, with what was served for it."""
    loss, served, y = watch.loss, event.served, event.y
    usual, rise = loss.usual, loss.rise
    # While no correction helps, a sample keeps its interval ready at a fraction of the time.
    if loss.remedy.leader >= 0 or watch.bands.count < WARMUP_EVENTS or model.columns.count % IDLE_SAMPLE == 0:
        learn_error(watch.bands, model, event, served.corrected, served.corrected_scale)
    residual = y - served.prediction if abs(y - served.prediction) > ROUNDING * abs(y) else 0.0
    limit = error_limit(rise)
    if alarm.ignoring or not take_version(
        watch.releases, alarm, event.version, y, residual, limit, rise.wander
    ):
        return
    watch.events += 1
    if watch.events > SCALED:
        if watch.events == SCALED + 1:
            close_block(usual, False)
        usual.limit = max(usual.limit, model.gate.resolution)  # an exact model's limit decays to nothing
        take(usual, residual if usual.age > SCALED else clip(residual, 8 * limit))
        residual = usual.residual
        _try_corrections(watch, model, event, hours)
    expected = take_error(rise, y, served.prediction, residual)
    if rise.age > SCALED:
        take_segments(loss.segments, model.columns, event.raw, hours, residual, expected)
    if watch.events % BLOCK == 0:
        _review(watch, alarm, model, warm)
