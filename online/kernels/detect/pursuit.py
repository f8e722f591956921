"""Stages 4 and 5 for each event: open a departure, follow it, and say what its alert does."""

from math import inf, sqrt

from online.kernels.clock import Clock
from online.kernels.compiler.jit import inline, kernel
from online.kernels.detect import lasting as slow
from online.kernels.detect.course import (
    FROZEN,
    JUMP,
    NOISIER,
    SHIFT,
    SLOPES,
    TAKING_SHAPE,
    endures,
    has_settled,
    is_brief,
    open_course,
    worsens,
)
from online.kernels.detect.departure import BRIEF, EVENT, STANDING, is_climbing
from online.kernels.detect.detector import Detector, close, matters, settle
from online.kernels.detect.expectation import accept, begin_anew
from online.kernels.detect.incident import (
    EXCESS_LOSS,
    EXPLAINED,
    NOISE,
    RECOVERED,
    SETTLED,
    WORSENED,
    Alarm,
    begin,
    finish,
    note,
    page,
    revise,
)
from online.kernels.detect.onset import find_onset
from online.kernels.detect.page import GRADUAL, is_held_back, is_urgent
from online.kernels.detect.surprise import ALERT, strongest
from online.kernels.detect.usual import BLOCK
from online.kernels.watch.corrections import MIDDLE, SHORT

DEVIATION = 1.25  # mean absolute errors, in Gaussian noise
STILL, MOVING = 30, 0.2  # so many ties in a row are a freeze, where under this share of events are ties
STIRRED = 1.2  # errors must be so much above those usual for the hour, for the stream to be noisier
STIRRED_RESTLESS = 1.8
WANDER = 2.0  # root mean squares; a departure within so much of the stream's wandering is over
MILD, MILD_EVENTS = 2.0, 60.0  # in a stream that wanders, a departure within so many bands is soon the normal
REVISIONS = (4 * BLOCK, 32 * BLOCK)  # the ages at which the features that moved are named again


@kernel
def _open_jump(detector: Detector, alarm: Alarm, sign: float) -> None:
    course, trail, departure, surprise = (
        detector.course,
        detector.trail,
        detector.departure,
        detector.surprise,
    )
    sudden = abs(surprise.decades[STANDING]) < strongest(surprise, sign)
    before = departure.levels[BRIEF] * (sudden and detector.lasting.restless == 1)
    find_onset(trail, sign, before)
    open_course(course, JUMP, alarm.number + 1 - trail.length, trail.time, before, sign * abs(trail.mean))
    course.off, course.depth = trail.off - 1, trail.mean / (DEVIATION * departure.scale[EVENT])
    course.value = detector.previous
    course.unmoved = sign * (course.value - detector.lately) < trail.mean / 2
    # A heap, a log or a disk gives back at once what it gained slowly.
    course.reset = sign < 0 and is_climbing(departure) and detector.previous > detector.expectation.lowest / 2
    course.reset |= not detector.ready


@kernel
def _open_lasting(detector: Detector, alarm: Alarm, cause: int) -> None:
    course, lasting, departure = detector.course, detector.lasting, detector.departure
    if course.cause == NOISIER:
        finish(alarm, detector.incident, EXPLAINED, 0.0)
    elif cause == NOISIER:
        finish(alarm, detector.incident, WORSENED, 0.0)
    revise(alarm, detector.incident)
    level = lasting.corrections.fast_level / departure.hush
    open_course(course, cause, lasting.quiet + 1, lasting.quiet_time, 0.0, level)
    course.depth = abs(level) / (DEVIATION * departure.scale[EVENT]) if cause == SHIFT else 0.5
    course.off, course.value = TAKING_SHAPE + 1, detector.previous


@inline
def _may_be_first_turn(detector: Detector, alarm: Alarm, clock: Clock) -> bool:
    """On a stream's first day, a gradual move cannot be told from its daily cycle."""
    first_day = detector.expectation.seasonal == 1 and detector.expectation.season.scored == 0
    return first_day and alarm.time - detector.lasting.quiet_time > GRADUAL


@inline
def look_for_departure(detector: Detector, alarm: Alarm, clock: Clock, rare: bool, cause: int) -> None:
    """`rare` says whether any gauge is, and `cause` is what the e-detector has found, or 0."""
    course, departure, surprise = detector.course, detector.departure, detector.surprise
    if rare and not course.cause:
        up, down = strongest(surprise, 1.0), strongest(surprise, -1.0)
        if max(up, down) > ALERT:
            _open_jump(detector, alarm, 1.0 if up > down else -1.0)
    if (
        detector.still >= STILL
        and detector.ready
        and not course.cause
        and departure.ties[departure.band] < MOVING
    ):
        open_course(
            course, FROZEN, alarm.number - detector.still, alarm.time - detector.still * clock.step, 0.0, 0.0
        )
        course.off, course.depth, course.value = detector.still, 0.0, detector.previous
    if cause == SHIFT and _may_be_first_turn(detector, alarm, clock):
        return
    if (
        cause
        and detector.ready
        and (
            cause != NOISIER
            or (
                departure.stir > (STIRRED_RESTLESS if detector.lasting.restless else STIRRED)
                and departure.weights[departure.band] > 100
            )
        )
    ):
        # Large errors of either sign open one jump after another, until their cause is known.
        unsure = (
            course.cause == JUMP
            and (cause == SLOPES or abs(course.mean) < course.spread or not detector.incident.current.kind)
            and not course.reset
        )
        if not course.cause or (unsure and cause != SHIFT) or (course.cause == NOISIER and cause != NOISIER):
            _open_lasting(detector, alarm, cause)


@inline
def _endures(detector: Detector, clock: Clock, gap: float) -> bool:
    course, lasting, departure = detector.course, detector.lasting, detector.departure
    if course.cause == FROZEN:
        return endures(course, clock, 2.0 * STILL * (detector.still > 0), float(STILL), inf)
    if course.cause in (SLOPES, NOISIER):
        return endures(
            course, clock, lasting.slope_sign if course.cause == SLOPES else lasting.noise_sign, 0.0, inf
        )
    deviation = DEVIATION * departure.scale[EVENT]
    wander = WANDER * sqrt(lasting.squares[slow.LEVEL] * min(course.age / slow.EVENTS, 1.0)) / departure.hush
    # A return to the expectation is as good as one to the level before.
    shown = min(course.sign * gap, course.sign * (gap + course.before))
    shown -= detector.expectation.season.dissent * (
        course.age > TAKING_SHAPE
        and detector.expectation.season.shown == 0
        and detector.expectation.season.weights[0] < 1
    )
    return endures(course, clock, shown / deviation, wander / deviation, detector.reach / deviation)


@inline
def _is_absorbed(detector: Detector) -> bool:
    course, departure = detector.course, detector.departure
    if course.reset:
        return course.off >= TAKING_SHAPE
    mild = abs(course.mean) < MILD * detector.surprise.rare[STANDING] * departure.usual
    return mild and course.cause <= SHIFT and course.age >= MILD_EVENTS and detector.lasting.restless == 1


@kernel
def _fire(detector: Detector, alarm: Alarm, gap: float) -> None:
    course, lasting, spike = detector.course, detector.lasting, detector.spike
    if course.cause == NOISIER:
        rise = sqrt(lasting.corrections.losses[SHORT]) - sqrt(lasting.usual.loss)
        if rise < alarm.min_change * detector.departure.hush:
            return
    elif course.cause <= SHIFT and not matters(alarm, gap if course.cause == JUMP else course.mean):
        return
    begin(
        alarm,
        detector.incident,
        NOISE if course.cause == NOISIER else EXCESS_LOSS,
        course.began,
        course.began_time,
    )
    first = spike.current
    if first.kind and first.fired_at >= course.began and course.cause == JUMP:
        note(
            detector.incident, course.sign * (first.observed - first.expected), first.observed, first.expected
        )
        finish(alarm, spike, WORSENED, 0.0)


@kernel
def _tell(detector: Detector, alarm: Alarm, gap: float, shown: bool) -> None:
    """Keep the alert's figures up to date."""
    course, incident, lasting, value = detector.course, detector.incident, detector.lasting, detector.value
    episode, expected, hush = incident.current, detector.value - gap, detector.departure.hush
    if course.cause == NOISIER:
        loss = lasting.corrections.losses[SHORT if course.age < 8 * BLOCK else MIDDLE]
        episode.level_before, episode.level_after = sqrt(lasting.usual.loss) / hush, sqrt(loss) / hush
        note(incident, course.age * (course.calm == 0), episode.level_after, episode.level_before)
    elif detector.expectation.counter:
        note(incident, abs(course.total), value, value - course.total)
    elif course.cause == SHIFT:  # one event says little, so their mean stands for them
        note(incident, abs(course.mean), expected + course.mean, expected)
    else:
        note(incident, course.sign * gap if course.cause == JUMP else abs(gap), value, expected)
    if course.cause <= SHIFT and shown and course.calm == 0 and not detector.expectation.counter:
        episode.level_before, episode.level_after = expected, expected + course.mean
    if course.age in REVISIONS and detector.baseline.columns.width > 1:
        revise(alarm, incident)


@kernel
def pursue(detector: Detector, alarm: Alarm, clock: Clock, residual: float) -> None:
    """Follow the open departure through one event."""
    course, incident, value = detector.course, detector.incident, detector.previous
    gap, off = residual - course.before, course.off
    if (
        detector.expectation.at_edge and residual == 0 and incident.current.kind
    ):  # a schedule explains anything here
        return
    if not _endures(detector, clock, gap):
        close(detector, alarm, RECOVERED)
        return
    if _is_absorbed(detector):
        accept(detector.expectation, residual if course.reset else course.before + course.mean)
        close(detector, alarm, SETTLED)
        return
    if has_settled(course, clock, detector.expectation.seasonal == 1):
        begin_anew(detector.expectation, clock, course.began_time)
        settle(detector, alarm)
        return
    if worsens(course, clock, gap, value, 2 * detector.reach):
        finish(alarm, incident, WORSENED, 0.0)
        events, urgency = abs(course.worse), course.urgency
        open_course(
            course,
            JUMP,
            alarm.number + 1 - events,
            alarm.time - (events - 1) * clock.step,
            course.before,
            gap,
        )
        course.off, course.value, course.urgency, off = events, value, urgency, 0
        course.depth = abs(gap) / (DEVIATION * detector.departure.scale[EVENT])
    shown = course.off > off or course.age == 1
    urgent = is_urgent(detector, alarm, clock, strongest(detector.surprise, course.sign) if shown else 0.0)
    if (
        not incident.current.kind
        and shown
        and not (course.reset or course.worse or is_brief(course.off, clock))
    ):
        _fire(detector, alarm, gap)
    if incident.current.kind:
        _tell(detector, alarm, gap, shown)
        if urgent and shown and not incident.current.pages and not is_held_back(detector, clock):
            page(alarm, incident)
