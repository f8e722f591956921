"""Takes an event through the five stages."""

from math import inf, isnan, log10, nan, sqrt

from online.kernels.clock import DAY, Clock, local
from online.kernels.compiler.jit import inline, kernel
from online.kernels.detect.baseline import fit_row, learn_row, whitener
from online.kernels.detect.course import JUMP, NOISIER, SLOPES
from online.kernels.detect.departure import (
    BRIEF,
    EVENT,
    LEARNT,
    choose_band,
    even_out,
    follow_steps,
    forget_levels,
    forget_scales,
    loosen_scales,
    measure,
    revise_levels,
    widen,
)
from online.kernels.detect.detector import TAUGHT, Detector, settle
from online.kernels.detect.expectation import excuse, expect, follow, increase, is_counter
from online.kernels.detect.incident import Alarm
from online.kernels.detect.lasting import forget_wandering, review, weigh
from online.kernels.detect.onset import remember
from online.kernels.detect.pursuit import look_for_departure, pursue
from online.kernels.detect.season import FLAT, start
from online.kernels.detect.spikes import age_spike, look_for_spike
from online.kernels.detect.surprise import ALERT, judge
from online.kernels.detect.usual import BLOCK, FAR, TINY
from online.kernels.linear.columns import WARMUP_EVENTS
from online.kernels.predict.lags import Lags, added_columns
from online.kernels.predict.predictor import Predictor

WARM_DAYS, WARM_EVENTS = 3.0, 48  # enough to judge a slow stream by, before the usual warm-up is over
RANGING, GUARDED, GUARD = 8, 96, 3.0  # first events, and so many of their ranges
BRISK = 20.0  # seconds between events, under which a daily cycle is too slow to pass for a change
SELDOM = 60 * DAY
ROUNDING = 1e-12  # of a target
BLUR = 0.005  # of what the season adds: no median of a few days is finer


@inline
def _passes_over(detector: Detector, value: float) -> bool:
    """An outlier that came before there is a scale to cut it by would blind the detector.

    So the first values only give a range, and a lone one of the next is left out if it lies far outside.
    """
    detector.seen += 1
    if detector.seen > GUARDED:
        return False
    low, high = (detector.low, detector.high) if detector.seen > 1 else (value, value)
    stray = detector.seen > RANGING and max(low - value, value - high) > GUARD * (high - low) > 0
    detector.strays = detector.strays + 1 if stray else 0
    if stray and detector.strays < TAUGHT:
        return True
    detector.low, detector.high = min(low, value), max(high, value)
    return detector.seen <= RANGING


@kernel
def _change_kind(detector: Detector, alarm: Alarm, clock: Clock, y: float) -> None:
    """The stream has proved to be a counter, or not to be one."""
    expectation = detector.expectation
    expectation.counter, expectation.lowest = 1 - expectation.counter, inf
    settle(detector, alarm)
    forget_scales(detector.departure)
    detector.ready, detector.seen, detector.previous = 0, 0, nan
    if expectation.season.ring.per_day:
        start(
            expectation.season,
            clock.step,
            local(clock, clock.last),
            y - expectation.last * expectation.counter,
        )


@inline
def _is_held(detector: Detector) -> bool:
    """During a departure nothing is learnt that would hide it. One event alone is learnt, cut to size."""
    return detector.course.cause != 0 and (detector.course.off > 1 or detector.course.cause != JUMP)


@inline
def _is_cyclic(detector: Detector, clock: Clock) -> bool:
    """A season is never known exactly, and may be yet to show. Nor does a mean show one in a stream of zeros."""
    season, departure = detector.expectation.season, detector.departure
    unseen = season.scored < season.ring.per_day and clock.step >= BRISK
    shown = season.weights[FLAT] < 0.5 or departure.ties[departure.band] > 0.5
    return detector.expectation.seasonal == 1 and (unseen or shown)


@inline
def _rounding(detector: Detector, y: float) -> float:
    detector.magnitude = max(abs(y), detector.magnitude * (1 - 1e-4))
    return ROUNDING * detector.magnitude + TINY


@inline
def _gauge(detector: Detector, alarm: Alarm, clock: Clock, residual: float, blur: float) -> bool:
    """Stages 2 and 3. Returns True if some gauge is rare."""
    departure, course, surprise = detector.departure, detector.course, detector.surprise
    held, at_edge = _is_held(detector), detector.expectation.at_edge
    if at_edge and not held:
        forget_levels(departure)
    learning = not at_edge and (not held or course.cause in (NOISIER, SLOPES))
    gauges = measure(
        departure, residual, blur, detector.expectation.season.dissent, learning, not detector.ready
    )
    rare = judge(
        surprise, gauges, departure.count > 2 * RANGING and not (held and course.off >= TAUGHT), not held
    )
    # Single events scatter about a mean of a few, which has a range of its own.
    detector.reach = (
        surprise.rare[BRIEF] * departure.scale[BRIEF] + surprise.common[EVENT] * departure.scale[EVENT]
    )
    if not detector.ready:
        events = detector.seen
        detector.ready = events >= WARMUP_EVENTS or (
            events >= WARM_EVENTS and events * clock.gap >= WARM_DAYS * DAY
        )
    if detector.ready and not detector.ready_at:
        detector.ready_at = alarm.number
    if rare:
        surprise.bonus = max(ALERT - log10(SELDOM / clock.step), 0.0) if clock.step else 0.0
    return rare


@inline
def assess(
    detector: Detector,
    alarm: Alarm,
    clock: Clock,
    model: Predictor,
    lags: Lags,
    y: float,
    time: float,
) -> None:
    """Take in a predicted stream's event, which `model` has learnt. `time` is trusted, or NaN."""
    expectation, departure, course = detector.expectation, detector.departure, detector.course
    baseline, lasting, held = detector.baseline, detector.lasting, _is_held(detector)
    width = model.columns.width - added_columns(lags)
    fitted = width > 1
    detector.value = y
    age_spike(detector, alarm, clock)

    # Stage 1. The level and the season explain the `value` that is left of the target.
    value = y
    if not fitted:
        if is_counter(expectation, y) != (expectation.counter == 1):
            _change_kind(detector, alarm, clock, y)
        value = increase(expectation, clock, y) if expectation.counter else y
    expectation.last = y
    if isnan(value) or _passes_over(detector, value) or (expectation.seasonal and not isnan(clock.doubtful)):
        return
    if fitted:
        value = y - fit_row(baseline, model, lags, y)
        if baseline.weight < 2 * baseline.fit.rank + RANGING and not alarm.ignoring:
            learn_row(baseline, model, lags, value, inf)
            return
    if expectation.count == 0:
        expectation.level = value
    usual = departure.usual
    limit = LEARNT * usual if departure.count > RANGING else inf
    expectation.season.frozen = held and course.cause == JUMP
    expected = expect(expectation, clock, time, usual, limit, held)
    detector.expected = y - value + expected + (course.before if course.cause else departure.levels[BRIEF])
    if alarm.ignoring:
        forget_levels(departure)
        return
    residual = value - excuse(expectation, clock, value, expected)
    if fitted and baseline.leverage:
        residual /= sqrt(1 + baseline.leverage)
    rounding = blur = _rounding(detector, y) + ROUNDING * baseline.size
    if expectation.seasonal:
        choose_band(departure, value - residual if expectation.at_edge else expected)
        if expectation.season.revision:
            revise_levels(departure, expectation.season.revision)
        if (
            expectation.season.weights[FLAT] == 0 and not expectation.season.shown
        ):  # errors are far smaller from now
            expectation.season.shown = 1
            loosen_scales(departure)
            forget_wandering(lasting)
        if departure.weights[departure.band] < WARMUP_EVENTS:
            even_out(departure)
        blur += BLUR * min(abs(expected - expectation.level), abs(y - value + expected))

    step, level = abs(value - detector.previous), departure.levels[EVENT]
    growth = abs(residual - course.before) - abs(
        detector.trail.residuals[detector.trail.latest] - course.before
    )
    detector.previous, detector.still = value, detector.still + 1 if step <= rounding else 0
    detector.away = 0 if value == detector.rest else detector.away + 1
    remember(detector.trail, residual, alarm.time)
    rare, cause = _gauge(detector, alarm, clock, residual, blur), 0
    if True:
        fit, weight = whitener(baseline, model, lags)
        evened = (
            residual
            * departure.hush
            / max(1.0, (2 * blur + expectation.season.dissent) / departure.scale[EVENT])
            if abs(residual) > rounding
            else 0.0
        )
        weigh(lasting, evened, departure.quantum, fit, width, weight)
        if lasting.count % BLOCK == 0:
            cause = review(lasting, alarm, fit, width, weight, held, _is_cyclic(detector, clock))

    if departure.count > 3 * RANGING:
        look_for_departure(detector, alarm, clock, rare, cause)
        if rare and detector.ready:
            look_for_spike(detector, alarm, residual - level, growth)
        if course.cause:
            pursue(detector, alarm, clock, residual)

    if not course.cause and not isnan(step):
        follow_steps(departure, step if step > rounding else 0.0)
        detector.lately += (value - detector.lately) / RANGING
        detector.rest = value if detector.still > RANGING else detector.rest
    elif course.off > TAUGHT and not expectation.at_edge:
        widen(departure, abs(growth))
    follow(expectation, clock, value, limit, _is_held(detector))
    if fitted and not _is_held(detector):
        learn_row(baseline, model, lags, value - expected, FAR / LEARNT * limit)


@inline
def assess_watched(detector: Detector, alarm: Alarm, clock: Clock, y: float, prediction: float) -> None:
    """Of a watched model's errors only spikes are judged here."""
    departure, error = detector.departure, y - prediction
    detector.value, detector.expected = y, prediction
    age_spike(detector, alarm, clock)
    if alarm.ignoring or _passes_over(detector, error):
        return
    rounding, level, step = _rounding(detector, y), departure.levels[EVENT], abs(error - detector.previous)
    if _gauge(detector, alarm, clock, error, rounding) and detector.ready and abs(error) > abs(level):
        look_for_spike(detector, alarm, error - level, 0.0)
    if not (detector.spike.current.kind or isnan(step)):
        follow_steps(departure, step if step > rounding else 0.0)
    detector.previous = error
