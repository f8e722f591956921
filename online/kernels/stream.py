"""One monitored stream: its whole state, and the step that takes in an event."""

from math import nan
from typing import Any

from online.kernels.compiler.intake import ATTEND, DONE, UNREAD, read_features, read_labels
from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.records import Record, Words
from online.kernels.detect import alarm as old
from online.kernels.detect.alarm import Alarm, assess, note_outlier, passes_over, restart
from online.kernels.event import Event
from online.kernels.ledger.ledger import Ledger, account, floor_fit
from online.kernels.ledger.radii import Radii, track
from online.kernels.linear.columns import WARMUP_EVENTS, scatter, usable
from online.kernels.linear.gate import admits
from online.kernels.linear.loss import alpha_loss
from online.kernels.linear.sample import is_full
from online.kernels.predict.intervals import Bands, calibrate, current_scale
from online.kernels.predict.lags import WEEK, Lags, fill, remember
from online.kernels.predict.predictor import Predictor, absorb, forecast
from online.kernels.watch.versions import CURRENT, NEW, RETIRED, Versions, classify

LATE = -1.0


class Stream(Record):
    model: Predictor  # first, so that the predictors' kernels can run on a stream's words
    events: int
    skipped: int
    skipped_run: int
    lowest: float  # the bounds on predictions
    highest: float
    history: Lags
    versions: Versions
    bands: Bands
    radii: Radii
    alarm: Alarm
    ledger: Ledger


@inline
def _bounded(stream: Stream, prediction: float) -> float:
    return min(max(prediction, stream.lowest), stream.highest)


@kernel
def serve(stream: Stream, event: Event) -> None:
    """Fill `event.served` for the columns in `event.raw`. Changes no state."""
    served = event.served
    served.prediction = (
        event.given if stream.history.watching else _bounded(stream, forecast(stream.model, event))
    )
    served.scale, served.events = current_scale(stream.bands), stream.model.columns.count


@inline
def _share_page_budget(stream: Stream, event: Event) -> None:
    history = stream.history
    span = history.last_time - history.first_time
    if span > 0:
        stream.alarm.page_every = event.streams_per_page * WEEK * (history.timed - 1) / span
    else:
        stream.alarm.page_every = event.untimed_page_every


@kernel
def step(stream: Stream, event: Event) -> bool:
    """Score and learn the event in `event.raw`. Returns True when Python must see to an alert or to room."""
    model, served, y, watching = stream.model, event.served, event.y, stream.history.watching
    number = stream.events + stream.skipped  # so that it indexes the user's rows
    late, valid = served.number > 0, usable(y) and (not watching or usable(event.given))
    if not (valid and admits(model.gate, y)):
        if not late:
            serve(stream, event)
        event.loss = nan
        stream.skipped += 1
        stream.skipped_run += 1
        return valid and note_outlier(stream.alarm, y, served.prediction, number)

    target = y - event.given if watching else y
    prediction = absorb(model, event, target)
    if not late:
        served.prediction = event.given if watching else _bounded(stream, prediction)
        served.scale = current_scale(stream.bands)
    event.loss = alpha_loss(y - served.prediction, stream.ledger.alpha)
    # A late label's prediction may date from when the model knew next to nothing. It would swamp every sum.
    premature = late and not watching and served.events < WARMUP_EVENTS / 2
    judged = _bounded(stream, prediction) if premature else served.prediction
    calibrate(stream.bands, abs(y - judged), current_scale(stream.bands) if premature else served.scale)
    warm = account(stream.ledger, model, target - model.origin, event.loss, premature)
    fit = floor_fit(stream.ledger, model)
    track(stream.radii, fit, model.columns, target - model.origin, model.origin, stream.ledger.alpha)
    remember(stream.history, y, event.time, served.number)

    if event.streams_per_page:
        _share_page_budget(stream, event)
    version = classify(stream.versions, event.version) if event.version else CURRENT
    changed = version == NEW and restart(stream.alarm, model, number)
    if version != RETIRED and not passes_over(stream.alarm, model.gate, stream.events, y):
        changed |= assess(stream.alarm, model, stream.history, y, judged, event.time, number, warm)
    stream.events += 1
    stream.skipped_run = 0
    return changed or is_full(model.sample) or is_full(stream.ledger.sample)


@inline
def time_span(stream: Stream) -> float:
    """Seconds that the stream's own times cover."""
    return stream.history.last_time - stream.history.first_time


@inline
def correctable_share(stream: Stream) -> float:
    return old.correctable_share(stream.alarm)


@inline
def load(stream: Stream, event: Event, places: Any, values: Any, count: int) -> None:
    """Lay an event's features, and the monitor's own columns, into `event.raw`."""
    scatter(event.raw, stream.model.columns.width, places, values, count)
    fill(stream.history, event.raw, event.given, event.time)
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


@entry(
    "Tuple((float64, int64))(float64[::1], float64[::1], int64[::1], Object, Object, Object, Object, float64, float64)"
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
) -> tuple[float, int]:
    """`version` is LATE for a late label, whose event is in `event.raw` and `event.served` as it was served."""
    stream, event = Stream(words), Event(event_words)
    if version != LATE:
        if not (read_features(event, fields, len(places), x) and read_labels(event, fields, y, given, time)):
            return nan, UNREAD
        event.version = version
        load(stream, event, places, event.values, len(places))
    attend = step(stream, event)
    return event.served.prediction, ATTEND if attend else DONE
