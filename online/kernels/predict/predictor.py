"""The predictors' step: one for an event, a batch, a monitor and a fleet."""

from math import nan
from typing import Annotated, Any

from online.kernels.compiler.intake import ATTEND, DONE, UNREAD, read_features, read_labels
from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.records import Below, Count, Flag, Matrix, Record, Vector, Words
from online.kernels.event import Event
from online.kernels.linear.columns import Columns, make_row, scatter, take_in, usable
from online.kernels.linear.fit import Fit, predict
from online.kernels.linear.gate import Gate, admits
from online.kernels.linear.recursion import learn
from online.kernels.linear.sample import Sample, is_full, offer
from online.kernels.predict import blend as blending
from online.kernels.predict.blend import LONG, RECENT, Blend

# Which prediction a model serves. CORRECTIONS learns and predicts a watched model's residuals.
MEAN, LONG_FIT, RECENT_FIT, ADAPTIVE, CORRECTIONS = range(5)

MEMORY_PER_PARAMETER = 8.0
WILD_LEVERAGE = 25.0


class Predictor(Record):
    kind: Annotated[int, Below(CORRECTIONS + 1)]
    alpha: float
    runs_long: Flag
    runs_recent: Flag
    skipped: Count
    origin: float  # the first target; the fits work from it
    mean: float
    gate: Gate
    columns: Columns
    sample: Sample
    long: Fit
    recent: Fit
    blend: Blend


@inline
def _answer(
    model: Predictor, long: tuple[float, float], recent: tuple[float, float], members: Vector
) -> float:
    """What the model serves, given each fit's prediction and leverage."""
    if model.kind == ADAPTIVE:
        blend = model.blend
        tempered = blending.temper(blend, LONG, *long), blending.temper(blend, RECENT, *recent)
        blending.propose(blend, tempered[0], tempered[1], members)
        return blending.combine(blend, members)
    return model.mean if model.kind == MEAN else recent[0] if model.kind == RECENT_FIT else long[0]


@kernel
def forecast(model: Predictor, event: Event) -> float:
    """Predict the event in `event.raw`. Writes only to `event`."""
    make_row(model.columns, event.raw, event.row, False)
    long = recent = (0.0, 0.0)
    if model.runs_long:
        long = predict(model.long, event.row, event.innovation, model.columns.width)
    if model.runs_recent:
        recent = predict(model.recent, event.row, event.innovation, model.columns.width)
    return model.origin + _answer(model, long, recent, event.served.members)


@inline
def _learn_recent(model: Predictor, event: Event, target: float) -> None:
    long, recent = model.long, model.recent
    if model.kind >= ADAPTIVE:
        recent.memory = max(recent.memory, MEMORY_PER_PARAMETER * recent.rank)
        if long.leverage > WILD_LEVERAGE and long.count > 4 * long.rank:
            # An outlier in a feature blinds the long fit to it for good. The recent fit is the way back.
            found = predict(recent, model.columns.row, recent.innovation, model.columns.width)
            recent.prediction, recent.leverage = found
            return
    learn(recent, model.sample, model.columns, target, model.alpha)


@inline
def absorb(model: Predictor, event: Event, y: float) -> float:
    """Learn the event in `event.raw`, and return what `forecast` would have said of it."""
    columns, origin = model.columns, model.origin
    if columns.count == 0 and columns.intercept:
        model.origin, model.blend.odds = y, 1.0
    target = y - model.origin
    take_in(columns, event.raw, event.row)
    if model.alpha < 2:
        offer(model.sample, columns, target)
    long, recent, fresh = model.long, model.recent, event.fresh_members
    if model.runs_long:
        learn(long, model.sample, columns, target, model.alpha)
    if model.runs_recent:
        _learn_recent(model, event, target)
    answer = _answer(model, (long.prediction, long.leverage), (recent.prediction, recent.leverage), fresh)
    if model.kind == MEAN:
        model.mean += (target - model.mean) / columns.count
    elif model.kind == ADAPTIVE and long.raised_rank:
        # The fits' guesses in a new direction depend on the order of the columns, so they are not scored.
        blending.follow(model.blend, target, target, target)
    elif model.kind == ADAPTIVE:
        # What was served before the first label was not measured from the origin.
        late = event.served.number > 0 and event.served.events > 0
        blending.reweigh(model.blend, event.served.members if late else fresh, target, model.alpha)
        blending.follow(model.blend, fresh[LONG], fresh[RECENT], target)
    return origin + answer


@inline
def _step(model: Predictor, event: Event, y: float) -> float:
    if usable(y) and admits(model.gate, y):
        return absorb(model, event, y)
    model.skipped += 1
    return forecast(model, event)


@entry("float64(float64[::1], float64[::1], int64[::1], Object, Object)")
def predict_one(words: Words, event_words: Words, places: Any, fields: Any, x: Any) -> float:
    """NaN means that the event was not read."""
    model, event = Predictor(words), Event(event_words)
    if not read_features(event, fields, len(places), x):
        return nan
    scatter(event.raw, model.columns.width, places, event.values, len(places))
    return forecast(model, event)


@entry("int64(float64[::1], float64[::1], int64[::1], Object, Object, Object)")
def learn_one(words: Words, event_words: Words, places: Any, fields: Any, x: Any, y: Any) -> int:
    model, event = Predictor(words), Event(event_words)
    if not (read_features(event, fields, len(places), x) and read_labels(event, fields, y, y, nan)):
        return UNREAD
    scatter(event.raw, model.columns.width, places, event.values, len(places))
    event.served.number = 0
    _step(model, event, event.y)
    return ATTEND if is_full(model.sample) else DONE


@entry(
    "int64(float64[::1], float64[::1], int64[:, ::1], float64[:, ::1], float64[::1], float64[::1], int64)",
    nogil=True,
)
def run_rows(
    words: Words, event_words: Words, places: Any, values: Matrix, y: Vector, predictions: Vector, start: int
) -> int:
    """Predict the rows from `start`, and learn them if `y` is not empty. Returns the first row not done.

    `places` has one row, or one per event.
    """
    model, event = Predictor(words), Event(event_words)
    event.served.number = 0
    for i in range(start, len(predictions)):
        scatter(event.raw, model.columns.width, places[min(i, len(places) - 1)], values[i], values.shape[1])
        predictions[i] = _step(model, event, y[i]) if len(y) else forecast(model, event)
        if is_full(model.sample):
            return i + 1
    return len(predictions)
