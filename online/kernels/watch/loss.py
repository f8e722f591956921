"""The alerts on a watched model's loss, decided once a block.

A model that a correction would improve gets advice: an `excess_loss` that does not page. A page needs the error
to have risen. Its kind is `excess_loss` if a correction takes the rise back, and otherwise `noise`.
"""

from math import isnan, log, sqrt

from online.kernels.clock import DAY
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Count, Flag, Record
from online.kernels.detect.evidence import Evidence, spend
from online.kernels.detect.incident import (
    EXCESS_LOSS,
    EXPLAINED,
    INPUT,
    NOISE,
    RECOVERED,
    REPLACED,
    SETTLED,
    Alarm,
    Incident,
    begin,
    finish,
    note,
    page,
    revise,
)
from online.kernels.detect.usual import BLOCK, TINY, Usual, clip, forget_usual
from online.kernels.watch.corrections import LONG, MIDDLE, SHORT, Corrections, forget_corrections, is_material
from online.kernels.watch.remedy import Remedy, correctable_share, forget_remedy, restart_share
from online.kernels.watch.rise import (
    ERROR,
    EXPECTED,
    HIGH,
    PREDICTION,
    RESIDUAL,
    TARGET,
    Rise,
    Stretch,
    accept_level,
    allowance,
    factor,
    has_fallen,
    prominence,
    raise_level,
    relearn,
    set_level,
)
from online.kernels.watch.segments import Segments

RISEN, WORSENED = 1.2, 1.4  # times the usual error, and times the error that has already paged
GRAVE = 1.65  # times the usual error
USUAL_EVIDENCE = 100.0  # an unchanged stream often has as much
TRIED = 24  # events, before it is said whether a correction helps
CLEAR = 3.0  # standard errors of a rise that the e-detector has shown
LIKELY = 4.5  # standard errors of a rise, from which on the share is measured
PAGE_CAUTION = 10.0  # a budget of pages should seldom be spent, not be spent on average
SETTLING = 1504  # events, after which more noise is the new normal
# Where errors wander anyway, any rise is the new normal after a day and so many events: the first number, or
# the second times the square of the rise.
WANDERING, WANDERING_PER_RISE = 192, 32
PAGED_MEMORY = 8192.0  # events in which the error that paged is forgotten, if the error is now less
CREDIT = 24.0  # usual losses that the corrections may fall short by, before advice ends
YOUNG = 256  # events in which an alert takes in what else is found


class Loss(Record):
    usual: Usual
    evidence: Evidence
    corrections: Corrections
    remedy: Remedy
    rise: Rise
    segments: Segments
    incident: Incident

    age: Count  # of the firing alert
    version: float  # that served when it fired
    advised: Flag  # advice stood before the page
    shortfall: float  # a cumulative sum of the loss that the served correction failed to remove
    evident: Count  # events for which there has been evidence for a correction
    old_evidence: float  # of a change, before the stretch
    marks: Count  # of segments, that have been told
    old_marks: Count  # before the rise
    target: float  # running means, for the alert's figures
    prediction: float
    error_before: float  # the mean absolute error: before the rise, when it was reported, and now
    error_then: float
    error: float
    paged_error: float  # fading


@inline
def _begin(loss: Loss, alarm: Alarm, kind: int, version: float, stretch: Stretch) -> None:
    begin(alarm, loss.incident, kind, stretch.began, stretch.began_time)
    loss.age, loss.version, loss.shortfall, loss.marks = 0, version, 0.0, loss.segments.marks
    if loss.rise.level == 1:
        loss.error_before = loss.error = 0.0


@inline
def _is_wanted(alarm: Alarm, bias: float, size: float) -> bool:
    """Do the `min_change` and `direction` settings let a change of this size through?"""
    return size >= alarm.min_change and not (bias * alarm.direction < 0 and abs(bias) > size / 2)


@kernel
def _shows_rise(loss: Loss, alarm: Alarm, stretch: Stretch, needed: float) -> bool:
    """`needed` is the false-alert budget, in events."""
    rise, evidence, sums, events = loss.rise, loss.evidence, stretch.sums, stretch.events
    if events < TRIED or factor(rise, stretch) < (WORSENED if rise.level > 1 else RISEN):
        return False
    if rise.level > 1 and sums[ERROR] < WORSENED * events * loss.paged_error:  # the same fault, in bursts
        return False
    bar = 2 * log(needed) + CLEAR**2
    # The e-detector is the quicker test, but takes errors to be independent, and a busy hour for a change.
    fresh = (evidence.level + evidence.noise) / max(loss.old_evidence / USUAL_EVIDENCE, 1.0)
    if (
        fresh >= needed
        and rise.level == 1
        and rise.wander == 1
        and sums[EXPECTED] < HIGH * events * rise.error
    ):
        bar = CLEAR**2
    wander = allowance(rise.wander, factor(rise, stretch) > GRAVE, events)
    size = max(sums[ERROR] - sums[EXPECTED] * rise.level, abs(sums[RESIDUAL])) / events
    return prominence(rise, stretch) > sqrt(bar * wander) and _is_wanted(alarm, sums[RESIDUAL] / events, size)


@inline
def _has_risen(loss: Loss, alarm: Alarm, needed: float) -> bool:
    rise = loss.rise
    return _shows_rise(loss, alarm, rise.steep, needed) or _shows_rise(loss, alarm, rise.stretch, needed)


@inline
def _is_explained(loss: Loss, alarm: Alarm, rise: float, alpha: float, shortest: int) -> bool:
    """Does a correction take back a good part of a rise by this factor, in some window from `shortest` on?"""
    shares = loss.corrections.shares
    share = max(shares[shortest], shares[MIDDLE], shares[LONG])
    needed = alarm.false_alert_every  # the rise has shown the change, so at first less evidence is enough
    shown = loss.evidence.correction >= (sqrt(needed) if shortest == SHORT else needed)
    local = loss.segments.marked == 1 and loss.segments.marks != loss.old_marks
    return local or (shown and share > max(alarm.min_share, (1 - rise**-alpha) / 4))


@kernel
def _report_rise(loss: Loss, alarm: Alarm, version: float, alpha: float) -> None:
    rise, episode = loss.rise, loss.incident.current
    stretch = rise.steep if 3 * rise.steep.excess > rise.stretch.excess else rise.stretch  # the truer onset
    sums, events = stretch.sums, stretch.events
    pages = _has_risen(loss, alarm, PAGE_CAUTION * max(alarm.false_alert_every, alarm.page_every))
    if events < TRIED or (episode.kind and not pages):
        return
    # An alert that fired during this rise, or shortly before it, is about it.
    if not episode.kind or episode.pages or loss.age > events + YOUNG:
        loss.advised |= episode.kind == EXCESS_LOSS and rise.level == 1
        leans = abs(sums[RESIDUAL]) > (sums[ERROR] - sums[EXPECTED]) + CLEAR * sums[ERROR] / sqrt(events)
        leans |= abs(sums[RESIDUAL]) > 0.9 * sums[ERROR]
        explained = leans or _is_explained(loss, alarm, factor(rise, stretch), alpha, SHORT)
        promising = loss.corrections.shares[SHORT] > alarm.min_share / 2
        if promising and not explained and events < TRIED + 1 / loss.corrections.fast_rate / 2:
            return
        _begin(loss, alarm, EXCESS_LOSS if explained else NOISE, version, stretch)
        loss.target, loss.prediction = sums[TARGET] / events, sums[PREDICTION] / events
    loss.error_before = sums[EXPECTED] / events if rise.level == 1 else rise.error * rise.level
    loss.error = loss.error_then = sums[ERROR] / events
    if pages:
        page(alarm, loss.incident)
        raise_level(rise, alarm, loss.error)
        loss.paged_error = loss.error
        restart_share(loss.remedy, events)


@kernel
def _forget(loss: Loss, width: int) -> None:
    forget_corrections(loss.corrections, width)
    forget_remedy(loss.remedy)
    forget_usual(loss.usual)
    spend(loss.evidence)


@kernel
def _end_page(loss: Loss, alarm: Alarm, version: float, width: int, mended: bool) -> None:
    """A model that can still be corrected has not recovered: its page gives way to advice."""
    kind, replaced = loss.incident.current.kind, mended and version != loss.version
    helps = loss.shortfall < CREDIT / 2 and loss.evidence.correction >= alarm.false_alert_every
    stands = kind == EXCESS_LOSS and (helps or loss.segments.marked == 1 or (mended and loss.advised == 1))
    outcome = REPLACED if replaced else RECOVERED if mended and not stands else SETTLED
    finish(alarm, loss.incident, outcome, loss.error if kind == NOISE else loss.target)
    loss.advised = 0
    if mended:
        set_level(loss.rise, alarm, 1.0)
    else:
        accept_level(loss.rise, alarm)
    if stands and not replaced:
        _begin(loss, alarm, EXCESS_LOSS, version, loss.rise.stretch)
    if mended:
        _forget(loss, width)
    spend(loss.evidence)


@inline
def _has_settled(loss: Loss, alarm: Alarm) -> bool:
    rise, episode = loss.rise, loss.incident.current
    if alarm.firing & INPUT:
        return False
    if rise.wander > 1 and loss.age >= max(WANDERING, WANDERING_PER_RISE * rise.level**2):
        return isnan(alarm.time) or not alarm.time - episode.start_time < DAY
    return episode.kind == NOISE and loss.age >= SETTLING


@inline
def _deserves_advice(loss: Loss, alarm: Alarm, alpha: float) -> bool:
    evidence, corrections = loss.evidence, loss.corrections
    shown = evidence.correction + (evidence.level if evidence.level > evidence.noise else 0.0)
    if shown < alarm.false_alert_every or not is_material(corrections, alarm.min_share):
        return False
    # A small share that stands keeps the evidence high, and a short window would in time pass by chance.
    if (
        loss.evident > YOUNG
        and not min(corrections.shares[LONG], correctable_share(loss.remedy)) > alarm.min_share
    ):
        return False
    share = max(corrections.shares[SHORT], corrections.shares[MIDDLE], corrections.shares[LONG])
    return _is_wanted(alarm, corrections.fast_level, (share * corrections.losses[SHORT]) ** (1 / alpha))


@inline
def _follow_alert(loss: Loss, alarm: Alarm, version: float, width: int, alpha: float, fallen: bool) -> None:
    incident, rise, corrections = loss.incident, loss.rise, loss.corrections
    episode, usual_loss = incident.current, max(corrections.losses[LONG], TINY)
    loss.age += BLOCK
    # The diagnosis is revised ever more seldom, and not once the cause is going.
    due = loss.age >= 8 * BLOCK and (loss.age & (loss.age - 1) == 0 or loss.age % 4096 == 0)
    if due and (
        loss.age <= YOUNG or corrections.shares[SHORT] > corrections.shares[LONG] / 2 or episode.kind == NOISE
    ):
        revise(alarm, incident)
    if rise.level > 1:
        loss.error += (rise.block[ERROR] / BLOCK - loss.error) * BLOCK / min(loss.age + TRIED, YOUNG)
        loss.paged_error += (loss.error - loss.paged_error) * BLOCK / PAGED_MEMORY
        if fallen and (episode.kind == NOISE or loss.shortfall >= CREDIT / 2 or rise.fall > 4 * CREDIT):
            _end_page(loss, alarm, version, width, True)
        elif _has_settled(loss, alarm):
            _end_page(loss, alarm, version, width, False)
        elif (
            episode.kind == NOISE
            and not alarm.firing & INPUT
            and _is_explained(loss, alarm, rise.level, alpha, MIDDLE)
        ):
            began, began_time = episode.began, episode.began_time
            finish(alarm, incident, EXPLAINED, loss.error)
            _begin(loss, alarm, EXCESS_LOSS, version, loss.rise.stretch)
            episode.began, episode.began_time = began, began_time
            page(alarm, incident)
    elif episode.kind == NOISE:
        if not rise.stretch.events:
            finish(alarm, incident, RECOVERED, rise.error)
    elif loss.shortfall >= CREDIT * sqrt(rise.wander) and not loss.segments.marked:
        biased = abs(corrections.level) ** alpha > alarm.min_share * usual_loss
        if not biased and corrections.shares[SHORT] < alarm.min_share:
            finish(alarm, incident, RECOVERED if version == loss.version else REPLACED, rise.error)
            forget_corrections(corrections, width)
            spend(loss.evidence)


@inline
def decide(
    loss: Loss, alarm: Alarm, version: float, width: int, alpha: float, gain: float, high: bool
) -> None:
    """`gain` is what the served correction saved in the block, and `high` says if the block's error was."""
    incident, rise, segments = loss.incident, loss.rise, loss.segments
    if rise.level > 1 and not incident.current.kind:  # the user has had the page ignored
        set_level(rise, alarm, 1.0)
        _forget(loss, width)
    episode, fallen = incident.current, has_fallen(rise)
    loss.target += (rise.block[TARGET] / BLOCK - loss.target) / 4
    loss.prediction += (rise.block[PREDICTION] / BLOCK - loss.prediction) / 4
    if episode.kind:
        share = clip(gain / (BLOCK * max(loss.corrections.losses[MIDDLE], TINY)), 1.0)
        due = max(alarm.min_share / 2, loss.corrections.shares[LONG] / 4)
        loss.shortfall = min(max(loss.shortfall + BLOCK * (due - share), 0.0), 1e3)
        _follow_alert(loss, alarm, version, width, alpha, fallen)
    if fallen and rise.level == 1 and rise.fall:  # no alert, but a later rise is measured from here
        relearn(rise, alarm)
        forget_usual(loss.usual)

    loss.evident = loss.evident + BLOCK if loss.evidence.correction > 10 * USUAL_EVIDENCE else 0
    if not episode.kind and _deserves_advice(loss, alarm, alpha):
        _begin(loss, alarm, EXCESS_LOSS, version, loss.rise.stretch)
    if not rise.stretch.events and rise.level == 1:
        loss.old_evidence, loss.old_marks = loss.evidence.level + loss.evidence.noise, segments.marks
    if high and rise.stretch.events >= TRIED and prominence(rise, rise.stretch) > LIKELY:
        restart_share(loss.remedy, rise.stretch.events)
    if high and _has_risen(loss, alarm, alarm.false_alert_every):
        _report_rise(loss, alarm, version, alpha)
    if (
        segments.marked
        and segments.marks != loss.marks
        and _is_wanted(alarm, segments.shift * rise.error, abs(segments.shift) * rise.error)
    ):
        loss.marks = segments.marks
        if episode.kind and (episode.pages or loss.age < YOUNG):
            revise(alarm, incident)
        else:
            _begin(loss, alarm, EXCESS_LOSS, version, loss.rise.stretch)

    if episode.kind == NOISE:
        note(incident, loss.error, loss.error, loss.error_before)
    elif episode.kind:
        note(incident, abs(loss.target - loss.prediction), loss.target, loss.prediction)
