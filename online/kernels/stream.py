"""One monitored stream: its whole state, and the step that takes in an event."""

from math import inf, isnan, nan
from typing import Annotated, Any

from online.kernels.clock import FAR_STEPS, HOUR, Clock, is_ignored, needs_zone, tick
from online.kernels.compiler.intake import ATTEND, DONE, UNREAD, read_features, read_labels
from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.records import Count, If, Record, Words
from online.kernels.detect.assess import assess, assess_watched
from online.kernels.detect.detector import Detector
from online.kernels.detect.incident import EXCESS_LOSS, Alarm
from online.kernels.detect.page import share_budget
from online.kernels.detect.spikes import raise_spike
from online.kernels.event import Event
from online.kernels.forecast.latest import Latest, keep
from online.kernels.ledger.ledger import Ledger, account, floor_fit
from online.kernels.ledger.radii import Radii, track
from online.kernels.linear.columns import WARMUP_EVENTS, scatter, usable
from online.kernels.linear.gate import admits
from online.kernels.linear.loss import alpha_loss
from online.kernels.linear.sample import is_full
from online.kernels.predict.intervals import Bands, ends, learn_error, scale_for
from online.kernels.predict.lags import Lags, fill, remember
from online.kernels.predict.predictor import Predictor, absorb, bounded, forecast, move_floor, needs_care
from online.kernels.watch import remedy
from online.kernels.watch.corrections import LONG, MIDDLE, SHORT
from online.kernels.watch.recent import Recent, record
from online.kernels.watch.watch import Watch, judge, propose, put_corrected_ends, receive

LATE = -1.0


class Stream(Record):
    model: Predictor  # first, so that the predictors' kernels can run on a stream's words
    events: Count
    skipped: Count
    skipped_run: Count
    history: Lags
    clock: Clock
    bands: Bands
    radii: Radii
    alarm: Alarm
    detector: Detector
    ledger: Ledger
    recent: Recent
    watch: Annotated[Watch, If("watching")]
    latest: Latest


@inline
def _put_ends(stream: Stream, event: Event) -> None:
    lower, upper = ends(stream.bands, event.served.prediction, event.served.scale)
    event.lower, event.upper = bounded(stream.model, lower), bounded(stream.model, upper)


@inline
def _local_hours(stream: Stream, event: Event) -> float:
    return (event.time + stream.clock.offset) / HOUR if usable(event.time) else nan


@inline
def _correction_bounds(stream: Stream, event: Event) -> tuple[float, float]:
    """A correction takes no prediction below 0, unless a target has been."""
    return max(
        stream.model.lowest, 0.0 if min(stream.model.gate.low, event.given) >= 0 else -inf
    ), stream.model.highest


@kernel
def serve(stream: Stream, event: Event) -> None:
    """Fill `event.served` for the columns in `event.raw`. Changes no state."""
    served, model = event.served, stream.model
    prediction = forecast(model, event)
    served.prediction = event.given if stream.history.watching else bounded(stream.model, prediction)
    served.scale, served.events = (
        scale_for(stream.bands, model, event, served.prediction),
        model.columns.count,
    )
    if stream.history.watching:
        hours, bounds = _local_hours(stream, event), _correction_bounds(stream, event)
        propose(stream.watch, model, event, event.row, hours, prediction, bounds)


@inline
def _prepare_alarm(stream: Stream, event: Event, now: float) -> None:
    alarm, clock = stream.alarm, stream.clock
    alarm.number, alarm.time = stream.events + stream.skipped, event.time  # it indexes the user's rows
    alarm.ignoring = is_ignored(clock, now if isnan(event.time) else event.time)
    share_budget(alarm, clock, event.streams_per_page, event.untimed_page_every)


@inline
def _has_news(stream: Stream) -> bool:
    changed, stream.alarm.changed = stream.alarm.changed, 0
    return changed == 1 or needs_zone(stream.clock)


@kernel
def step(stream: Stream, event: Event, offset: float, now: float) -> bool:
    """Score and learn the event in `event.raw`. Returns True when Python must see to an alert or to room.

    `offset` is that of the event's time from UTC, and `now` the time by the clock. Either may be NaN.
    """
    model, served, y, watching = stream.model, event.served, event.y, stream.history.watching
    late, valid = served.number > 0, usable(y) and (not watching or usable(event.given))
    time = tick(stream.clock, event.time, offset)
    _prepare_alarm(stream, event, now)
    bounds = _correction_bounds(stream, event)  # before the gate has seen this target
    if watching and not late:
        receive(stream.watch, stream.alarm, model, stream.history, event)
    if not (valid and admits(model.gate, y)):
        if not late:
            serve(stream, event)
        _put_ends(stream, event)
        if watching:
            put_corrected_ends(stream.watch, event, bounds)
        event.loss = nan
        keep(stream.latest, nan, nan)
        stream.skipped += 1
        stream.skipped_run += 1
        if valid and not stream.alarm.ignoring:
            raise_spike(stream.detector, stream.alarm, y, served.prediction)
        return _has_news(stream)

    target = y - event.given if watching else y
    prediction = absorb(model, event, target)
    if not late:
        served.prediction = event.given if watching else bounded(stream.model, prediction)
        served.scale = scale_for(stream.bands, model, event, served.prediction)
    _put_ends(stream, event)
    event.loss = alpha_loss(y - served.prediction, stream.ledger.alpha)
    # A late label's prediction may date from when the model knew next to nothing. It would swamp every sum.
    premature = late and not watching and served.events < WARMUP_EVENTS / 2
    judged = bounded(stream.model, prediction) if premature else served.prediction
    scale = scale_for(stream.bands, model, event, judged) if premature else served.scale
    learn_error(stream.bands, model, event, judged, scale)
    account(stream.ledger, model, target - model.origin, event.loss, premature)
    fit = floor_fit(stream.ledger, model)
    track(stream.radii, fit, model.columns, target - model.origin, model.origin, stream.ledger.alpha)
    remember(stream.history, y, served.number)
    keep(stream.latest, y, time)
    record(stream.recent, y, served.prediction, time if stream.clock.timed else now)
    if not watching:
        assess(stream.detector, stream.alarm, stream.clock, model, stream.history, y, time)
    else:
        assess_watched(stream.detector, stream.alarm, stream.clock, y, event.given)
        hours = _local_hours(stream, event)
        if not late:
            propose(stream.watch, model, event, model.columns.row, hours, prediction, bounds)
        put_corrected_ends(stream.watch, event, bounds)
        judge(stream.watch, stream.alarm, model, event, hours, fit.warmup > 0)
    move_floor(model)
    stream.events += 1
    stream.skipped_run = 0
    return _has_news(stream) or needs_care(model) or is_full(stream.ledger.sample)


@inline
def time_span(stream: Stream) -> float:
    """Seconds that the stream's own times cover."""
    return stream.clock.last - stream.clock.first


@inline
def expected_band(stream: Stream) -> tuple[float, float, float]:
    """What the latest event should have been, and the ends of the usual range around that. NaN in warm-up."""
    detector = stream.detector
    if not detector.ready_at:
        return nan, nan, nan
    expected, least = (
        detector.expected,
        0.0 if stream.model.gate.low >= 0 and not stream.history.watching else -inf,
    )
    lower, upper = max(expected - detector.reach, least), max(expected + detector.reach, least)
    return (
        bounded(stream.model, max(expected, least)),
        bounded(stream.model, lower),
        bounded(stream.model, upper),
    )


@inline
def correctable_share(stream: Stream) -> float:
    """The share of recent loss that the best correction removed out of sample; NaN until there is one."""
    if stream.history.watching:
        return remedy.correctable_share(stream.watch.loss.remedy)
    lasting = stream.detector.lasting
    corrections = lasting.corrections
    if lasting.count < 64 or not corrections.losses[SHORT] > 0:
        return nan
    recent, longer = float(corrections.shares[MIDDLE]), float(corrections.shares[LONG])
    # The shorter window is too noisy to rank healthy streams by, and the longer too slow for an alert.
    return max(recent, longer) if stream.alarm.firing & EXCESS_LOSS else longer


@inline
def load(stream: Stream, event: Event, places: Any, values: Any, count: int) -> None:
    """Lay an event's features, and the monitor's own columns, into `event.raw`."""
    scatter(event.raw, stream.model.columns.width, places, values, count)
    ahead = event.time - stream.clock.last
    elapsed = time_span(stream) + (ahead if 0 < ahead <= FAR_STEPS * stream.clock.step else 0.0)
    fill(stream.history, event.raw, event.given, event.time, elapsed)
    event.served.number = 0


@entry("float64(float64[::1], float64[::1], int64[::1], Object, Object, Object, float64)")
def serve_one(
    words: Words, event_words: Words, places: Any, fields: Any, x: Any, given: Any, time: float
) -> float:
    """NaN means that the event was not read."""
    stream, event = Stream(words), Event(event_words)
    if not (read_features(event, fields, len(places), x) and read_labels(event, fields, given, given, time)):
        return nan
    load(stream, event, places, event.values, len(places))
    serve(stream, event)
    return event.served.prediction


@entry("boolean(float64[::1], float64[::1], float64, float64)")
def receive_one(words: Words, event_words: Words, version: float, now: float) -> bool:
    """Check the event that was just served, and that will wait for its label. Returns True to attend."""
    stream, event = Stream(words), Event(event_words)
    event.version = version
    _prepare_alarm(stream, event, now)
    receive(stream.watch, stream.alarm, stream.model, stream.history, event)
    return _has_news(stream)


@entry(
    "Tuple((float64, int64))(float64[::1], float64[::1], int64[::1], Object, Object, Object, Object,"
    " float64, float64, float64, float64)"
)
def observe_one(
    words: Words,
    event_words: Words,
    places: Any,
    fields: Any,
    x: Any,
    y: Any,
    given: Any,
    time: float,
    version: float,
    offset: float,
    now: float,
) -> tuple[float, int]:
    """`version` is LATE for a late label, whose event is in `event.raw` and `event.served` as it was served."""
    stream, event = Stream(words), Event(event_words)
    if version != LATE:
        if not (read_features(event, fields, len(places), x) and read_labels(event, fields, y, given, time)):
            return nan, UNREAD
        event.version = version
        load(stream, event, places, event.values, len(places))
    attend = step(stream, event, offset, now)
    return event.served.prediction, ATTEND if attend else DONE
