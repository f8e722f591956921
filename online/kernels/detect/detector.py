"""Takes an event through the five stages."""

from math import floor, inf, isnan, nan, sqrt
from typing import Any

from online.kernels.clock import DAY, Clock, local
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import lane
from online.kernels.compiler.records import Count, Flag, Record
from online.kernels.detect import lasting as slow
from online.kernels.detect.baseline import Baseline, fit_row, learn_row, loosen, whitener
from online.kernels.detect.course import (
    FROZEN,
    JUMP,
    NOISIER,
    SHIFT,
    SLOPES,
    Course,
    endures,
    has_settled,
    is_brief,
    open_course,
    worsens,
)
from online.kernels.detect.departure import (
    BRIEF,
    EVENT,
    LEARNT,
    STANDING,
    Departure,
    choose_band,
    follow_steps,
    forget_levels,
    forget_scales,
    is_climbing,
    measure,
)
from online.kernels.detect.expectation import (
    Expectation,
    accept,
    excuse,
    expect,
    follow,
    increase,
    is_counter,
)
from online.kernels.detect.incident import (
    EXCESS_LOSS,
    EXPLAINED,
    NOISE,
    RECOVERED,
    SETTLED,
    SPIKE,
    WORSENED,
    Alarm,
    Incident,
    begin,
    finish,
    note,
    page,
    revise,
)
from online.kernels.detect.lasting import Lasting, forget_change, forget_wandering, review, weigh
from online.kernels.detect.onset import Trail, find_onset, remember
from online.kernels.detect.page import is_proven, is_trifle, is_urgent
from online.kernels.detect.ring import clear
from online.kernels.detect.season import position_of, start
from online.kernels.detect.surprise import Surprise, judge, stands_out, strongest
from online.kernels.detect.usual import BLOCK, FAR, TINY
from online.kernels.linear.columns import WARMUP_EVENTS
from online.kernels.predict.lags import Lags, added_columns
from online.kernels.predict.predictor import Predictor

ALERT = 3.5  # decades of surprise
WARM_DAYS, WARM_EVENTS = 3.0, 48  # enough to judge a slow stream by, before the usual warm-up is over
RANGING, GUARDED, GUARD = 8, 96, 10.0  # first events, and so many of their ranges
ROUNDING = 1e-12  # of a target
SINGLE_ROUNDING = 1e-6  # of what the ring holds
DEVIATION = 1.25  # mean absolute errors, in Gaussian noise
TAUGHT = 3  # the first events of a departure teach the quantiles, so that what recurs becomes usual
STILL, MOVING = 30, 0.2  # ties in a row are a freeze, where under this share of events are ties
WANDER = 2.0  # root mean squares; a departure within so much of the stream's wandering is over
RESET_EVENTS = 12
GRADUAL = 1800.0  # seconds


class Detector(Record):
    seen: Count
    low: float  # the range of the first targets
    high: float
    strays: Count
    blurred_until: float = -inf  # the season is rough until then, as it was made from hourly means
    ready: Flag
    ready_at: int  # the first event that could alert
    still: Count  # ties in a row
    previous: float = nan

    # The latest event, on the user's graph.
    value: float = nan
    expected: float = nan
    reach: float = inf  # of the band

    course: Course
    incident: Incident
    spike: Incident
    spike_calm: Count
    departure: Departure
    surprise: Surprise
    trail: Trail
    lasting: Lasting
    baseline: Baseline
    expectation: Expectation


@inline
def _passes_over(detector: Detector, y: float) -> bool:
    """An outlier that came before there is a scale to cut it by would blind the detector.

    So the first targets only give a range, and a lone one of the next is left out if it lies far outside.
    """
    detector.seen += 1
    if detector.seen > GUARDED:
        return False
    low, high = (detector.low, detector.high) if detector.seen > 1 else (y, y)
    stray = detector.seen > RANGING and max(low - y, y - high) > GUARD * (high - low) > 0
    detector.strays = detector.strays + 1 if stray else 0
    if stray and detector.strays < TAUGHT:
        return True
    detector.low, detector.high = min(low, y), max(high, y)
    return detector.seen <= RANGING


@inline
def _matters(alarm: Alarm, change: float) -> bool:
    return alarm.direction * change >= 0 and abs(change) >= alarm.min_change


@kernel
def raise_spike(detector: Detector, alarm: Alarm, y: float, expected: float) -> None:
    if not _matters(alarm, y - expected):
        return
    if not detector.spike.current.kind:
        begin(alarm, detector.spike, SPIKE, alarm.number, alarm.time)
    note(detector.spike, abs(y - expected), y, expected)
    detector.spike_calm = 0


@kernel
def _start_afresh(detector: Detector) -> None:
    detector.ready = detector.expectation.count = 0
    forget_scales(detector.departure)
    forget_wandering(detector.lasting)
    loosen(detector.baseline)


@kernel
def close(detector: Detector, alarm: Alarm, outcome: int) -> None:
    """End the departure, and its alert."""
    course = detector.course
    after = course.value + detector.expectation.carried
    if course.cause == NOISIER:
        after = sqrt(detector.lasting.corrections.losses[1])
    finish(alarm, detector.incident, outcome, after)
    if course.off > TAUGHT:
        forget_levels(detector.departure)
        forget_change(detector.lasting, detector.baseline.columns.width)
    course.cause = 0


@kernel
def _settle(detector: Detector, alarm: Alarm, clock: Clock) -> None:
    """What has lasted is the new normal, and what came before it no longer says what to expect."""
    season = detector.expectation.season
    if detector.expectation.seasonal and not isnan(detector.course.began_time):
        onset = floor(position_of(season, local(clock, detector.course.began_time)))
        clear(season.ring, onset - (1 << 20), onset)
        season.scored = 0
        for candidate in range(4):
            season.levels[candidate] = 0.0
    close(detector, alarm, SETTLED)
    _start_afresh(detector)


@kernel
def unlearn(detector: Detector, alarm: Alarm, clock: Clock, since: float, end: float) -> None:
    """Take a past period out of the season."""
    season = detector.expectation.season
    if season.ring.per_day:
        first, last = (
            floor(position_of(season, local(clock, since))),
            floor(position_of(season, local(clock, end - 1))),
        )
        clear(season.ring, first, last)
        if first <= season.slot <= last:
            season.sum = season.count = season.phase_sum = 0.0


@kernel
def _open_jump(detector: Detector, alarm: Alarm, sign: float, value: float) -> None:
    course, trail, departure = detector.course, detector.trail, detector.departure
    before = (
        departure.levels[BRIEF]
        if abs(detector.surprise.decades[STANDING]) < strongest(detector.surprise, sign)
        else 0.0
    )
    find_onset(trail, sign, before)
    open_course(course, JUMP, sign, alarm.number + 1 - trail.length, trail.time, before)
    course.off, course.mean, course.value = trail.off - 1, sign * trail.mean, value
    course.depth = trail.mean / (DEVIATION * departure.scale[EVENT])
    # A heap, a log or a disk gives back at once what it gained slowly.
    course.muted = sign < 0 and is_climbing(departure) and value > detector.expectation.lowest / 2


@kernel
def _open_lasting(detector: Detector, alarm: Alarm, gauge: int, value: float) -> None:
    course, lasting = detector.course, detector.lasting
    cause = SHIFT if gauge == slow.LEVEL else SLOPES if gauge == slow.SLOPES else NOISIER
    if course.cause == NOISIER:
        finish(alarm, detector.incident, EXPLAINED, 0.0)
    level = lasting.corrections.fast_level
    open_course(course, cause, 1.0 if level > 0 else -1.0, lasting.quiet + 1, lasting.quiet_time, 0.0)
    course.off, course.mean, course.value = BLOCK, level, value
    course.depth = abs(level) / (DEVIATION * detector.departure.scale[EVENT]) if cause == SHIFT else 0.5


@kernel
def _is_cycle_unknown(detector: Detector, clock: Clock, value: float) -> bool:
    """Could this be the stream's own schedule, at a time of the week that it has not shown yet?"""
    course, expectation = detector.course, detector.expectation
    season, band = expectation.season, detector.reach
    if not expectation.seasonal:
        return False
    if abs(value - season.suspected) < band:
        return True
    if clock.last < detector.blurred_until and detector.low < detector.value < detector.high:
        return True
    if season.known:
        return False
    gradual = course.cause != JUMP or abs(detector.surprise.decades[EVENT]) < ALERT
    usual = season.scored > 0 and detector.departure.low - band < value < detector.departure.high + band
    return usual or (gradual and clock.step * course.off + (clock.last - course.began_time) > 2 * GRADUAL)


@kernel
def _pursue(detector: Detector, alarm: Alarm, clock: Clock, value: float, residual: float) -> None:
    """Follow an open departure through one event: it may fire, page, worsen or end."""
    course, departure, lasting, incident = (
        detector.course,
        detector.departure,
        detector.lasting,
        detector.incident,
    )
    gap, deviation, cause = residual - course.before, DEVIATION * departure.scale[EVENT], course.cause
    shown, least, most = course.sign * gap / deviation, 0.0, inf
    if cause in (JUMP, SHIFT):
        age = min(course.age / slow.EVENTS, 1.0)
        least = WANDER * sqrt(lasting.squares[slow.LEVEL] * age) / deviation
        most = max(detector.reach / deviation, least)
    elif cause == FROZEN:
        shown, least = 8.0 * (detector.still > 0), 4.0
    else:
        shown = lasting.slope_sign if cause == SLOPES else lasting.noise_sign
    off = course.off
    if not endures(course, clock, shown, least, most):
        close(detector, alarm, RECOVERED)
        return
    if course.muted and course.off >= RESET_EVENTS:
        accept(detector.expectation, residual)
        close(detector, alarm, SETTLED)
        return
    if has_settled(course, clock, detector.expectation.seasonal == 1):
        _settle(detector, alarm, clock)
        return
    if cause != JUMP and abs(detector.surprise.decades[EVENT]) > ALERT:  # a jump in either direction is worse
        course.sign = 1.0 if gap > 0 else -1.0
    if worsens(course, clock, gap, value, 2 * detector.reach):
        finish(alarm, incident, WORSENED, 0.0)
        worse, before = course.worse, course.before
        open_course(
            course, JUMP, course.sign, alarm.number + 1 - worse, alarm.time - (worse - 1) * clock.step, before
        )
        course.off, course.mean, course.value, course.depth = worse, gap, value, course.sign * gap / deviation
        course.urgency, cause = (worse - 1) * 2.0, JUMP
    if course.muted or (course.off == off and incident.current.kind == 0):
        return

    decades = strongest(detector.surprise, course.sign) if course.off > off or course.age == 0 else 0.0
    urgent = is_urgent(course, alarm, clock, decades) if cause != FROZEN else detector.still >= 2 * STILL
    if cause != JUMP and cause != FROZEN:
        urgent |= is_proven(alarm, lasting.wealth) and lasting.unrest <= slow.RESTLESS
    if is_brief(course.off, clock):
        return
    expected = detector.value - gap
    if not incident.current.kind:
        if cause in (JUMP, SHIFT) and not _matters(alarm, gap if cause == JUMP else course.mean):
            return
        if (
            cause == NOISIER
            and sqrt(lasting.corrections.losses[0]) - sqrt(lasting.usual.loss) < alarm.min_change
        ):
            return
        if detector.spike.current.fired_at >= course.began:
            finish(alarm, detector.spike, WORSENED, 0.0)
        begin(alarm, incident, NOISE if cause == NOISIER else EXCESS_LOSS, course.began, course.began_time)
        if detector.spike.last.end == alarm.number and detector.spike.last.kind:
            observed, expected_then = detector.spike.last.observed, detector.spike.last.expected
            note(incident, course.sign * (observed - expected_then), observed, expected_then)
    if cause == NOISIER:
        error = sqrt(lasting.corrections.losses[0 if course.age < 64 else 1])
        note(incident, float(course.age), error, sqrt(lasting.usual.loss))
    elif cause == JUMP:
        note(incident, course.sign * gap, detector.value, expected)
    elif cause == FROZEN:
        note(incident, abs(gap), detector.value, expected)
    else:  # one event says little, so the mean stands for them
        note(incident, float(course.age), expected + course.mean, expected)
    if course.age in (4 * BLOCK, 32 * BLOCK) and detector.baseline.columns.width > 1:
        revise(alarm, incident)
    if urgent and not (incident.current.pages or course.inherited):
        ties = departure.ties[departure.band]
        trifle = is_trifle(course, clock, ties, value, value - gap, detector.still)
        if not (trifle or _is_cycle_unknown(detector, clock, value)):
            page(alarm, incident)
            if ties > 0.9:  # an incident is not one of the stream's usual steps
                departure.quantum = 0.0


@inline
def _look_for_spike(detector: Detector, alarm: Alarm, gauges: Any, gap: float) -> None:
    """`gap` is the event's distance from the level just before it."""
    course, surprise = detector.course, detector.surprise
    far = abs(surprise.decades[EVENT]) > ALERT and stands_out(surprise, lane(gauges, EVENT))
    # During a departure, only a new leap away from what is expected.
    fresh = course.off <= TAUGHT or (
        course.age > 4 * BLOCK and abs(detector.value - detector.expected) > abs(gap) / 2
    )
    leap = detector.spike.current.kind or abs(gap) < 2 * abs(
        detector.trail.residuals[detector.trail.latest]
        - detector.trail.residuals[(detector.trail.latest - 1) % 32]
    )
    if far and (
        course.cause == 0
        or (
            fresh
            and leap
            and not course.muted
            and not (course.off <= TAUGHT and detector.incident.current.kind)
        )
    ):
        raise_spike(detector, alarm, detector.value, detector.value - gap)


@inline
def _calm_spike(detector: Detector, alarm: Alarm, clock: Clock) -> None:
    if detector.spike.current.kind:
        detector.spike_calm += 1
        if not is_brief(detector.spike_calm - 2, clock):
            finish(alarm, detector.spike, RECOVERED, 0.0)


@kernel
def assess(
    detector: Detector,
    alarm: Alarm,
    clock: Clock,
    model: Predictor,
    lags: Lags,
    y: float,
    given: float,
    time: float,
) -> None:
    """Take in an event that `model` has learnt. `given` is the watched prediction, and `time` is trusted or NaN."""
    expectation, departure, course = detector.expectation, detector.departure, detector.course
    baseline, lasting, last = detector.baseline, detector.lasting, expectation.last
    width = model.columns.width - added_columns(lags)
    fitted, bare = width > 1 and not lags.watching, width <= 1 and not lags.watching
    detector.value, held = y, course.cause != 0 and course.off > 1
    _calm_spike(detector, alarm, clock)

    # Stage 1. `base` is the part of the target that the level and the season need not explain.
    value, base = y, given if lags.watching else 0.0
    if bare:
        if is_counter(expectation, y) != (expectation.counter == 1):
            expectation.counter, expectation.lowest, expectation.carried = 1 - expectation.counter, inf, 0.0
            close(detector, alarm, SETTLED)
            _start_afresh(detector)
            if expectation.season.ring.per_day:
                start(expectation.season, clock.step, local(clock, clock.last), 0.0, abs(y - last) or 1.0)
        if expectation.counter:
            value = increase(expectation, clock, y)
            base = y - value
    expectation.last = y
    if isnan(value) or alarm.ignoring or _passes_over(detector, y - base):
        return
    if fitted:
        base = fit_row(baseline, model, lags, y)
        if baseline.weight < 2 * baseline.fit.rank + RANGING and not detector.ready:
            learn_row(baseline, model, lags, 0.0, y - base, inf)
            return
    if not bare:
        value = y - base
    if expectation.count == 0:
        expectation.level = value
    usual = max(departure.scale[STANDING], departure.scale[EVENT] / 2)
    limit = LEARNT * max(usual, departure.scale[EVENT]) if departure.count > RANGING else inf
    expected = expect(expectation, clock, time, usual, limit, held)
    residual = value - excuse(expectation, clock, value, expected, usual)
    if fitted and baseline.leverage:
        residual /= sqrt(1 + baseline.leverage)
    rounding = ROUNDING * (abs(y) + baseline.size) + TINY
    if expectation.seasonal:
        choose_band(departure, expected)
        rounding += SINGLE_ROUNDING * abs(expected - expectation.season.ring.origin)

    # Stages 2 and 3.
    if expectation.at_edge and not held:
        forget_levels(departure)
    learning, level = not held and not expectation.at_edge, departure.levels[EVENT]
    step, detector.previous = abs(value - detector.previous), value
    detector.still = detector.still + 1 if step <= rounding else 0
    detector.expected = base + expected + (course.before if course.cause else departure.levels[BRIEF])
    gauges = measure(
        departure,
        residual,
        rounding,
        learning and (not detector.ready or departure.quantum > 0 or step <= rounding),
    )
    rare = judge(
        detector.surprise,
        gauges,
        departure.count > 2 * RANGING and (course.cause == 0 or course.off < TAUGHT),
    )
    detector.reach = (
        detector.surprise.rare[BRIEF] * departure.scale[BRIEF]
        + detector.surprise.common[EVENT] * departure.scale[EVENT]
    )
    remember(detector.trail, residual, alarm.time)
    if not detector.ready:
        events = departure.count + RANGING
        detector.ready = events >= WARMUP_EVENTS or (
            events >= WARM_EVENTS and events * clock.gap >= WARM_DAYS * DAY
        )
        detector.ready_at = detector.ready_at or (alarm.number if detector.ready else 0)
    gauge = -1
    if not lags.watching:
        fit, weight = whitener(baseline, model, lags)
        weigh(lasting, residual if abs(residual) > rounding else 0.0, departure.quantum, fit, width, weight)
        if lasting.count % BLOCK == 0:
            gauge = review(lasting, alarm, fit, width, weight, held)

    # Stages 4 and 5.
    if detector.ready:
        if not lags.watching and not course.cause:
            up, down = strongest(detector.surprise, 1.0), strongest(detector.surprise, -1.0)
            if rare and max(up, down) > ALERT:
                _open_jump(detector, alarm, 1.0 if up > down else -1.0, value)
            elif detector.still >= STILL and departure.ties[departure.band] < MOVING:
                open_course(
                    course,
                    FROZEN,
                    1.0,
                    alarm.number - detector.still,
                    alarm.time - detector.still * clock.step,
                    0.0,
                )
                course.off, course.depth = detector.still, 8.0
        if gauge >= 0 and (not course.cause or (course.cause == NOISIER and gauge != slow.NOISE)):
            _open_lasting(detector, alarm, gauge, value)
        if course.cause:
            _pursue(detector, alarm, clock, value, residual)
        if rare:
            _look_for_spike(detector, alarm, gauges, residual - level)

    held = course.cause != 0 and (course.off > 1 or course.cause != JUMP)
    if not held and not isnan(step):
        follow_steps(departure, step if step > rounding else 0.0)
    follow(expectation, clock, value, limit, held)
    if fitted and not held:
        learn_row(baseline, model, lags, expected, value - expected, FAR / LEARNT * limit)
