"""Takes an event through the five stages."""

from math import inf, isnan, nan, sqrt

from online.kernels.clock import DAY, Clock, local
from online.kernels.compiler.jit import inline, kernel
from online.kernels.detect import departure as gauges
from online.kernels.detect.baseline import fit_row, learn_row, whitener
from online.kernels.detect.candidates import FLAT
from online.kernels.detect.course import JUMP, NOISIER, SLOPES, TRAIL
from online.kernels.detect.departure import BRIEF, EVENT, LEARNT, RECENT, follow_steps, forget_levels
from online.kernels.detect.detector import TAUGHT, Detector, settle
from online.kernels.detect.expectation import excuse, expect, follow, increase, is_counter
from online.kernels.detect.incident import Alarm
from online.kernels.detect.lasting import forget_wandering, review, weigh
from online.kernels.detect.pursuit import look_for_departure, pursue
from online.kernels.detect.season import days_scored, start
from online.kernels.detect.spikes import age_spike, look_for_spike
from online.kernels.detect.surprise import judge
from online.kernels.detect.usual import BLOCK, FAR, TINY
from online.kernels.linear.columns import WARMUP_EVENTS
from online.kernels.predict.lags import Lags, added_columns
from online.kernels.predict.predictor import Predictor

WARM_SECONDS, WARM_EVENTS = 3 * DAY, 48  # enough to judge a slow stream by, before the usual warm-up is over
FEW, GUARDED, GUARD = 8, 96, 3.0  # first events, and so many of their ranges
BRISK = 20.0  # seconds between events, under which a daily cycle is too slow to pass for a change
ROUNDING, FADING = 1e-12, 0.9999  # of the largest recent target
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
    stray = detector.seen > FEW and max(low - value, value - high) > GUARD * (high - low) > 0
    detector.strays = detector.strays + 1 if stray else 0
    if not 0 < detector.strays < TAUGHT:
        detector.low, detector.high = min(low, value), max(high, value)
    return detector.seen <= FEW or 0 < detector.strays < TAUGHT


@kernel
def _change_kind(detector: Detector, alarm: Alarm, clock: Clock, y: float) -> None:
    """The stream has proved to be a counter, or not to be one."""
    expectation, season = detector.expectation, detector.expectation.season
    expectation.counter, expectation.lowest = 1 - expectation.counter, inf
    settle(detector, alarm, clock, nan)
    gauges.loosen_scales(detector.departure, 0.0)
    forget_levels(detector.departure)
    detector.ready, detector.seen, detector.latest = 0, 0, nan
    if season.ring.per_day:
        start(season, clock.step, local(clock, clock.last), y - expectation.last * expectation.counter)


@inline
def _is_held(detector: Detector) -> bool:
    """During a departure nothing is learnt that would hide it. One event alone is learnt, cut to size."""
    return detector.course.cause != 0 and (detector.course.off > 1 or detector.course.cause != JUMP)


@inline
def _rounding(detector: Detector) -> float:
    detector.magnitude = max(abs(detector.value), FADING * detector.magnitude)
    return ROUNDING * detector.magnitude + TINY


@inline
def _gauge(detector: Detector, alarm: Alarm, clock: Clock, residual: float, blur: float) -> bool:
    """Stages 2 and 3. Returns True if some gauge is rare."""
    departure, course, surprise, held = (
        detector.departure,
        detector.course,
        detector.surprise,
        _is_held(detector),
    )
    learning = not detector.expectation.at_edge and (not held or course.cause in (NOISIER, SLOPES))
    found = gauges.measure(
        departure, residual, blur, detector.expectation.season.dissent, learning, not detector.ready
    )
    rare = judge(
        surprise, found, clock.step, departure.count > 2 * FEW and not (held and course.off >= TAUGHT), held
    )
    # Single events scatter about a mean of a few, which has a range of its own.
    detector.reach = (
        surprise.rare[BRIEF] * departure.scale[BRIEF] + surprise.common[EVENT] * departure.scale[EVENT]
    )
    if not detector.ready:
        detector.ready = detector.seen >= max(
            min(WARM_SECONDS / (clock.gap + TINY), WARMUP_EVENTS), WARM_EVENTS
        )
        detector.ready_at = detector.ready_at or alarm.number * detector.ready
    return rare


@inline
def _follow_season(detector: Detector, expected: float) -> None:
    """Tell the later stages what the season has changed."""
    departure, season = detector.departure, detector.expectation.season
    gauges.choose_band(departure, expected)
    if detector.expectation.at_edge and not _is_held(detector):
        forget_levels(departure)
        if (
            departure.weights[departure.band] <= RECENT
        ):  # a brief job is all edge, so its own scale is never learnt
            departure.scales[departure.band] *= min(LEARNT * departure.hush, 1.0)
    elif season.revision:
        gauges.revise_levels(departure, season.revision)
    if not detector.seasoned and season.candidates.weights[FLAT] == 0:  # errors are far smaller from now on
        detector.seasoned = 1
        gauges.loosen_scales(departure, RECENT)
        forget_wandering(detector.lasting)


@inline
def _is_cyclic(detector: Detector, clock: Clock) -> bool:
    """A season is never known exactly, and may be yet to show. Nor does a median show one in a stream of zeros."""
    season, departure = detector.expectation.season, detector.departure
    shown = season.candidates.weights[FLAT] < 0.5 or departure.ties[departure.band] > 0.5
    return detector.expectation.seasonal == 1 and (shown or (days_scored(season) < 1 and clock.step >= BRISK))


@inline
def assess(
    detector: Detector, alarm: Alarm, clock: Clock, model: Predictor, lags: Lags, y: float, time: float
) -> None:
    """Take in a predicted stream's event, which `model` has learnt. `time` is trusted, or NaN."""
    expectation, departure, course = detector.expectation, detector.departure, detector.course
    baseline, width = detector.baseline, model.columns.width - added_columns(lags)
    moved, detector.value, value = abs(y - detector.value), y, y
    age_spike(detector, alarm, clock)

    # Stage 1. The level and the season explain the `value` that is left of the target.
    if width <= 1:
        if is_counter(expectation, y) != (expectation.counter == 1):
            _change_kind(detector, alarm, clock, y)
        value, expectation.last = increase(expectation, clock, y) if expectation.counter else y, y
    # Where the season matters, an event whose time is in doubt cannot be judged.
    unplaced = not isnan(clock.doubtful) and expectation.season.candidates.weights[FLAT] < 0.5
    if isnan(value) or _passes_over(detector, value) or (expectation.seasonal and unplaced):
        return
    if width > 1:
        value = y - fit_row(baseline, model, lags, y)
        if baseline.weight < 2 * baseline.fit.rank + FEW and not alarm.ignoring:
            expectation.count = 0
            return learn_row(baseline, model, lags, value, inf)
    expectation.level = expectation.level if expectation.count else value
    limit, held = LEARNT * departure.usual if departure.count > FEW else inf, _is_held(detector)
    expected = expect(expectation, clock, time, departure.usual, limit, held * (1 + (course.cause == JUMP)))
    detector.expected = y - value + expected + (course.before if course.cause else departure.levels[BRIEF])
    if alarm.ignoring:
        return forget_levels(departure)
    residual, blur = value - expected, 0.0
    if expectation.seasonal:
        residual = value - excuse(expectation, clock, value, expected)
        blur = BLUR * min(abs(expected - expectation.level), abs(y - value + expected))
        _follow_season(detector, value - residual)
    if baseline.leverage:
        residual /= sqrt(1 + baseline.leverage)

    # Stages 2 and 3.
    rounding, step, level = (
        _rounding(detector) + ROUNDING * baseline.size,
        moved if width > 1 else abs(value - detector.latest),
        departure.levels[EVENT],
    )
    detector.latest, detector.still = value, (detector.still + 1) * (step <= rounding)
    detector.away, course.latest = (
        (detector.away + 1) * (value != detector.rest),
        (course.latest + 1) & (TRAIL - 1),
    )
    course.residuals[course.latest], course.times[course.latest] = residual, alarm.time
    rare, cause = _gauge(detector, alarm, clock, residual, blur + rounding), 0
    evened, (fit, weight) = residual * (abs(residual) > rounding), whitener(baseline, model, lags)
    if expectation.seasonal:
        evened *= departure.hush / max(1.0, (2 * blur + expectation.season.dissent) / departure.scale[EVENT])
    weigh(detector.lasting, evened, departure.quantum, fit, width, weight)
    if detector.lasting.count % BLOCK == 0:
        cause = review(detector.lasting, alarm, fit, width, weight, held, _is_cyclic(detector, clock))

    # Stages 4 and 5.
    if departure.count > TAUGHT * FEW:
        look_for_departure(detector, alarm, clock, rare, cause)
        if rare and detector.ready:
            look_for_spike(detector, alarm, y - (residual - level))
        if course.cause:
            pursue(detector, alarm, clock, residual)

    if not course.cause and not isnan(step):
        follow_steps(departure, step * (step > rounding))
        detector.lately += (value - detector.lately) / FEW
        detector.rest = value if detector.still > FEW else detector.rest
    # Rare events are the whole of some streams' mean, so one of the usual size is never cut.
    follow(expectation, clock, value, max(limit, departure.quantum), _is_held(detector))
    if width > 1 and not _is_held(detector):
        learn_row(baseline, model, lags, value - expected, FAR / LEARNT * limit)


@inline
def assess_watched(detector: Detector, alarm: Alarm, clock: Clock, y: float, prediction: float) -> None:
    """Of a watched model's errors only spikes are judged here."""
    detector.value, detector.expected, error = y, prediction, y - prediction
    age_spike(detector, alarm, clock)
    if alarm.ignoring or _passes_over(detector, error):
        return
    rounding, level, step = (
        _rounding(detector),
        detector.departure.levels[EVENT],
        abs(error - detector.latest),
    )
    if _gauge(detector, alarm, clock, error, rounding) and detector.ready and abs(error) > abs(level):
        look_for_spike(detector, alarm, prediction)
    if not (detector.spike.current.kind or isnan(step)):
        follow_steps(detector.departure, step * (step > rounding))
    detector.latest = error
