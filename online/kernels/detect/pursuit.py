"""Stages 4 and 5 for each event: open a departure, follow it, and say what its alert does."""

from math import inf, isnan, nan, sqrt

from online.kernels.clock import Clock
from online.kernels.compiler.jit import inline, kernel
from online.kernels.detect import course as courses
from online.kernels.detect import incident as alerts
from online.kernels.detect.course import (
    FROZEN,
    JUMP,
    NOISIER,
    SHIFT,
    SLOPES,
    TAKING_SHAPE,
    TRAIL,
    open_course,
)
from online.kernels.detect.departure import BRIEF, EVENT, STANDING
from online.kernels.detect.detector import Detector, close, matters, restore, settle
from online.kernels.detect.expectation import accept, is_climbing
from online.kernels.detect.incident import (
    EXCESS_LOSS,
    NOISE,
    RECOVERED,
    SETTLED,
    WORSENED,
    Alarm,
    finish,
    note,
)
from online.kernels.detect.lasting import EVENTS, LEVEL
from online.kernels.detect.page import is_held_back, is_urgent
from online.kernels.detect.surprise import ALERT, strongest
from online.kernels.watch.corrections import MIDDLE, SHORT

DEVIATION = 1.25  # mean absolute errors, in Gaussian noise
STILL, MOVING = 30, 0.2  # so many ties in a row are a freeze, where under this share of events are ties
# To be noisier, errors must also be so far above those usual for the hour: in a calm and a restless stream.
STIRRED = 1.2, 1.8
GRADUAL = 2400.0  # seconds; on its first day, a shift that took so long to show may be the stream's cycle
WANDER = 2.0  # root mean squares; a departure within so much of the stream's wandering is over
MILD, MILD_EVENTS = (
    2.0,
    60,
)  # in a restless stream, a departure within so many bands and a quarter is soon the normal, unless it pages
REVISIONS = TRAIL, 8 * TRAIL  # the ages at which the features that moved are named again


@inline
def _deviation(detector: Detector) -> float:
    return DEVIATION * detector.departure.scale[EVENT]


@inline
def _is_emptied(detector: Detector) -> bool:
    """A heap, a log or a disk gives back at once what it gained slowly."""
    fell = detector.course.sign < 0 and detector.latest > detector.expectation.lowest / 2
    return fell and is_climbing(detector.expectation)


@kernel
def _open_jump(detector: Detector, alarm: Alarm, sign: float) -> None:
    course, departure, surprise, value = (
        detector.course,
        detector.departure,
        detector.surprise,
        detector.latest,
    )
    sudden = detector.lasting.restless == 1 and abs(surprise.decades[STANDING]) < strongest(surprise, sign)
    courses.open_jump(course, alarm.number, sign, departure.levels[BRIEF] * sudden)
    course.depth, course.value = abs(course.mean) / _deviation(detector), value
    course.unmoved = sign * (value - detector.lately) < abs(course.mean) / 2
    course.reset = _is_emptied(detector) or not detector.ready


@kernel
def _open_lasting(detector: Detector, alarm: Alarm, cause: int) -> None:
    """It may also explain more noise, or a run of jumps that large errors of either sign have opened."""
    course, lasting, expectation, incident = (
        detector.course,
        detector.lasting,
        detector.expectation,
        detector.incident,
    )
    first_day = expectation.seasonal and not expectation.season.candidates.scored
    scattered = cause == SLOPES or abs(course.mean) < course.spread or not incident.current.kind
    if (
        (cause == SHIFT and first_day and alarm.time - lasting.quiet_time > GRADUAL)
        or (cause == NOISIER and detector.departure.stir <= STIRRED[lasting.restless])
        or (course.cause == JUMP and (cause == SHIFT or course.reset or not scattered))
        or course.cause in (cause, SHIFT, SLOPES, FROZEN)
    ):
        return
    if NOISIER in (cause, course.cause):
        finish(alarm, incident, WORSENED if cause == NOISIER else alerts.EXPLAINED, 0.0)
    alerts.revise(alarm, incident)
    level = lasting.corrections.fast_level / detector.departure.hush
    open_course(course, cause, lasting.quiet + 1, lasting.quiet_time, 0.0, level)
    course.depth = abs(level) / _deviation(detector) if cause == SHIFT else 0.5
    course.off, course.value = TAKING_SHAPE + 1, detector.latest


@inline
def look_for_departure(detector: Detector, alarm: Alarm, clock: Clock, rare: bool, cause: int) -> None:
    """`rare` says whether any gauge is, and `cause` is what the e-detector has found, or 0."""
    course, departure, still = detector.course, detector.departure, detector.still
    if rare and not course.cause:
        up, down = strongest(detector.surprise, 1.0), strongest(detector.surprise, -1.0)
        if max(up, down) > ALERT:
            _open_jump(detector, alarm, 1.0 if up > down else -1.0)
    if still >= STILL and detector.ready and not course.cause and departure.ties[departure.band] < MOVING:
        open_course(course, FROZEN, alarm.number - still, alarm.time - still * clock.step, 0.0, 0.0)
        course.off, course.depth, course.value = still, 0.0, detector.latest
    if cause and detector.ready:
        _open_lasting(detector, alarm, cause)


@inline
def _endures(detector: Detector, clock: Clock, gap: float) -> bool:
    course, lasting, deviation = detector.course, detector.lasting, _deviation(detector)
    if course.cause == FROZEN:
        return courses.endures(course, clock, 2.0 * STILL * (detector.still > 0), float(STILL), inf)
    if course.cause in (SLOPES, NOISIER):
        return courses.endures(
            course, clock, lasting.slope_sign if course.cause == SLOPES else lasting.noise_sign, 0.0, inf
        )
    wander = WANDER * sqrt(lasting.squares[LEVEL] * min(course.age / EVENTS, 1.0)) / detector.departure.hush
    shown = min(course.sign * gap, course.sign * (gap + course.before))  # back at the expectation is back too
    return courses.endures(course, clock, shown / deviation, wander / deviation, detector.reach / deviation)


@inline
def _is_absorbed(detector: Detector) -> bool:
    course = detector.course
    if course.reset:
        return course.off >= TAKING_SHAPE
    if course.inherited:  # its own past made the stream look restless
        return False
    mild = abs(course.mean) < MILD * detector.surprise.rare[STANDING] * detector.departure.usual
    mild &= abs(course.mean) < abs(detector.expected) / 4 or detector.expectation.lowest < 0
    mild &= not (detector.expectation.season.trial.suspect or detector.incident.current.pages)
    return mild and course.cause <= SHIFT and course.age >= MILD_EVENTS and detector.lasting.restless == 1


@inline
def _is_back(detector: Detector) -> bool:
    """Has the stream returned to what was normal before the last change that settled?"""
    course = detector.course
    within = detector.former_low - detector.reach < course.value < detector.former_high + detector.reach
    return course.sign * detector.settled_sign < 0 and course.off >= MILD_EVENTS and within


@kernel
def _fire(detector: Detector, alarm: Alarm, gap: float) -> None:
    course, lasting, spike = detector.course, detector.lasting, detector.spike.current
    rise = (sqrt(lasting.corrections.losses[SHORT]) - sqrt(lasting.usual.loss)) / detector.departure.hush
    if course.cause == NOISIER and rise < alarm.min_change:
        return
    if course.cause <= SHIFT and not matters(alarm, gap if course.cause == JUMP else course.mean):
        return
    kind = NOISE if course.cause == NOISIER else EXCESS_LOSS
    alerts.begin(alarm, detector.incident, kind, course.began, course.began_time)
    if spike.kind and spike.fired_at >= course.began and course.cause == JUMP:
        note(
            detector.incident, course.sign * (spike.observed - spike.expected), spike.observed, spike.expected
        )
        finish(alarm, detector.spike, WORSENED, 0.0)


@kernel
def _tell(detector: Detector, alarm: Alarm, gap: float) -> None:
    """Keep the alert's figures up to date."""
    course, incident, lasting, value = detector.course, detector.incident, detector.lasting, detector.value
    episode, expected, hush = incident.current, detector.value - gap, detector.departure.hush
    if course.cause == NOISIER:
        loss = lasting.corrections.losses[SHORT if course.age < 2 * TRAIL else MIDDLE]
        note(
            incident,
            1.0 * course.age * (course.calm == 0),
            sqrt(loss) / hush,
            sqrt(lasting.usual.loss) / hush,
        )
    elif detector.expectation.counter:
        note(incident, abs(course.total), value, value - course.total)
    elif course.cause == SHIFT:  # one event says little, so their mean stands for them
        note(incident, abs(course.mean), expected + course.mean, expected)
    else:
        note(incident, course.sign * gap if course.cause == JUMP else abs(gap), value, expected)
    if course.cause <= SHIFT and course.calm == 0 and not detector.expectation.counter:
        episode.level_before, episode.level_after = expected, expected + course.mean
    if course.calm == 0 or isnan(episode.back_time):
        episode.back_time = alarm.time if course.calm else nan
    if course.age in REVISIONS and detector.baseline.columns.width > 1:
        alerts.revise(alarm, incident)


@kernel
def pursue(detector: Detector, alarm: Alarm, clock: Clock, residual: float) -> None:
    """Follow the open departure through one event."""
    course, episode, gap, off = (
        detector.course,
        detector.incident.current,
        residual - detector.course.before,
        detector.course.off,
    )
    if detector.expectation.at_edge and residual == 0 and episode.kind:  # here a schedule explains anything
        return
    if not _endures(detector, clock, gap):
        return close(detector, alarm, RECOVERED)
    if _is_absorbed(detector):
        accept(detector.expectation, residual if course.reset else course.before + course.mean)
        return close(detector, alarm, SETTLED)
    if _is_back(detector):
        return restore(detector, alarm, clock)
    if courses.has_settled(course, clock, detector.expectation.seasonal == 1):
        return settle(detector, alarm, clock, course.began_time)
    if courses.worsens(course, clock, gap, detector.latest, detector.reach):
        finish(alarm, detector.incident, WORSENED, 0.0)
        events, urgency, off = abs(course.worse), course.urgency, 0
        open_course(
            course,
            JUMP,
            alarm.number + 1 - events,
            alarm.time - (events - 1) * clock.step,
            course.before,
            gap,
        )
        course.off, course.urgency, course.reset = events, urgency, _is_emptied(detector)
        course.value, course.depth = detector.latest, abs(gap) / _deviation(detector)
    shown = course.off > off or course.age == 1
    urgent = is_urgent(detector, alarm, clock, strongest(detector.surprise, course.sign) * shown)
    if shown and not (episode.kind or course.reset or course.worse or courses.is_brief(course.off, clock)):
        _fire(detector, alarm, gap)
    if episode.kind:
        _tell(detector, alarm, gap)
        if urgent and shown and not (episode.pages or is_held_back(detector, clock)):
            alerts.page(alarm, detector.incident)
