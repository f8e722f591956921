"""The predictors' step: one for an event, a batch, a monitor and a fleet."""

from math import inf, isnan, nan
from typing import Annotated, Any

from online.kernels.compiler.intake import ATTEND, DONE, UNREAD, read_features, read_labels
from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.lanes import join, store
from online.kernels.compiler.records import Below, Count, Flag, Matrix, Record, Vector, Words
from online.kernels.event import Event
from online.kernels.linear.columns import Columns, make_row, scatter, take_in, usable
from online.kernels.linear.fit import Fit, predict
from online.kernels.linear.gate import Gate, admits
from online.kernels.linear.opening import FirstValues, inspect
from online.kernels.linear.recursion import learn
from online.kernels.linear.sample import Sample, is_full, offer
from online.kernels.predict import blend as blending
from online.kernels.predict.blend import LONG, RECENT, Blend
from online.kernels.predict.inputs import LINEAR
from online.kernels.predict.levels import Levels, effect_of, learn_levels
from online.kernels.predict.nonlinear import Nonlinear, admit_inputs, is_scouting, propose, teach

# Which prediction a model serves. CORRECTIONS learns and predicts a watched model's residuals.
MEAN, LONG_FIT, RECENT_FIT, ADAPTIVE, CORRECTIONS = range(5)

MEMORY_PER_PARAMETER = 8.0
WILD_LEVERAGE = 25.0
WIDE = 32  # parameters


class Predictor(Record):
    kind: Annotated[int, Below(CORRECTIONS + 1)]
    alpha: float
    runs_long: Flag
    runs_recent: Flag
    recent_until: Count  # the event up to which a wide model's recent fit has earned its time
    skipped: Count
    origin: float  # the first target; the fits work from it
    mean: float
    lowest: float = -inf  # the user's bounds
    highest: float = inf
    floor: float = -inf  # `lowest`, or 0 for a target that has never been negative
    gate: Gate
    columns: Columns
    long: Fit
    recent: Fit
    blend: Blend
    sample: Sample
    opening: FirstValues
    levels: Levels
    nonlinear: Nonlinear


@inline
def bounded(model: Predictor, value: float) -> float:
    return min(max(value, model.floor), model.highest)


@inline
def move_floor(model: Predictor) -> None:
    """Call it last in a step: what is served for an event must not depend on that event's sign."""
    if model.kind >= ADAPTIVE and model.lowest == -inf:
        model.floor = 0.0 if model.gate.low >= 0 else -inf


@inline
def needs_care(model: Predictor) -> bool:
    """True when Python must `make_room` before the next event."""
    return (model.opening.spoilt | model.levels.wants_room | model.nonlinear.wish) != 0 or is_full(
        model.sample
    )


@inline
def _linear(
    model: Predictor, long: tuple[float, float], recent: tuple[float, float], members: Vector, context: Vector
) -> float:
    """What an adaptive model's linear members say together, given each fit's prediction and leverage."""
    blend = model.blend
    if model.kind == CORRECTIONS:  # only what a retrained model could know
        store(context, 0, join(long[0] / max(long[1], 1.0), 0.0, 0.0, 0.0))
        return context[LINEAR]
    tempered = blending.temper(blend, LONG, *long), blending.temper(blend, RECENT, *recent)
    blending.propose(blend, tempered[0], tempered[1], members)
    linear = blending.combine(blend, members)
    store(context, 0, join(linear, blend.last - linear, blend.step.last_step, 0.0))
    return linear


@inline
def _plain(model: Predictor, long: float, recent: float) -> float:
    return long if model.kind == LONG_FIT else recent if model.kind == RECENT_FIT else model.mean


@inline
def _runs_recent(model: Predictor) -> bool:
    """It takes half a wide model's time. So while the long fit alone is best, it works only when the scout does."""
    if model.kind != ADAPTIVE or model.long.rank < WIDE:
        return model.runs_recent == 1
    return model.columns.count < model.recent_until or is_scouting(model.nonlinear)


@inline
def _level_effect(model: Predictor, event: Event) -> float:
    return effect_of(model.levels, model.columns, event.raw) if model.levels.in_use else 0.0


@kernel
def forecast(model: Predictor, event: Event) -> float:
    """Predict the event in `event.raw`, before bounds. Writes only to `event`."""
    columns, served, member = model.columns, event.served, model.nonlinear
    make_row(columns, event.raw, event.row, False)
    long = (0.0, 0.0)
    if model.runs_long:
        long = predict(model.long, event.row, event.innovation, columns.width)
    recent = (
        predict(model.recent, event.row, event.innovation, columns.width) if _runs_recent(model) else long
    )
    if model.kind < ADAPTIVE:
        event.gathered = 0
        return model.origin + _plain(model, long[0], recent[0])
    effect = _level_effect(model, event)
    linear = _linear(
        model, (long[0] + effect, long[1]), (recent[0] + effect, recent[1]), served.members, served.context
    )
    served.nonlinear = propose(member, event, served.context, model.kind == ADAPTIVE)
    return model.origin + (linear + member.account.trust * served.nonlinear)


@inline
def _learn_recent(model: Predictor, event: Event, target: float) -> None:
    long, recent = model.long, model.recent
    if model.kind == ADAPTIVE:
        recent.memory = max(recent.memory, MEMORY_PER_PARAMETER * recent.rank)
        if long.leverage > WILD_LEVERAGE and long.count > 4 * long.rank:
            # An outlier in a feature blinds the long fit to it for good. The recent fit is the way back.
            found = predict(recent, model.columns.row, recent.innovation, model.columns.width)
            recent.prediction, recent.leverage = found
            return
    learn(recent, model.sample, model.columns, target, model.alpha)


@inline
def _adapt(model: Predictor, event: Event, target: float, effect: float) -> float:
    """Teach the members that build on the fits. Returns what they would have said together."""
    long, recent, member, served, fresh = (
        model.long,
        model.recent,
        model.nonlinear,
        event.served,
        event.fresh_members,
    )
    fits = (long.prediction + effect, long.leverage), (recent.prediction + effect, recent.leverage)
    linear = _linear(model, fits[0], fits[1], fresh, event.fresh_context)
    # What was served before the first label was not measured from the origin.
    late = served.number > 0 and served.events > 0
    if model.kind == ADAPTIVE and long.raised_rank:
        # The fits' guesses in a new direction depend on the order of the columns, so they are not scored.
        blending.follow(model.blend, target, target, target)
    elif model.kind == ADAPTIVE:
        blending.reweigh(model.blend, served.members if late else fresh, target, model.alpha)
        blending.follow(model.blend, fresh[LONG], fresh[RECENT], target)
        if model.blend.odds > 0.5:
            model.recent_until = model.columns.count + 2 * int(min(recent.memory, 1e9))
    if model.levels.in_use and not long.raised_rank:
        learn_levels(model.levels, model.columns, event.raw, target - fits[0][0], model.alpha)

    late = late and not isnan(served.context[LINEAR])
    context = served.context if late else event.fresh_context
    output = propose(member, event, context, model.kind == ADAPTIVE and not late)
    answer = linear + member.account.trust * output
    # An error says nothing of a pattern if the fit was guessing, or is exact.
    telling = (
        not long.raised_rank and long.leverage < 1 and abs(target - long.prediction) > 1e-12 * abs(target)
    )
    if member.inputs.count and telling:
        served_output = served.nonlinear if late else output
        teach(member, event, target, target - context[LINEAR], output, served_output, model.alpha)
    admit_inputs(member, model.columns)
    return answer


@inline
def absorb(model: Predictor, event: Event, y: float) -> float:
    """Learn the event in `event.raw`, and return what `forecast` would have said of it."""
    columns, origin = model.columns, model.origin
    if columns.count == 0 and columns.intercept:
        model.origin, model.blend.odds = y, 1.0
    target, effect = y - model.origin, _level_effect(model, event)
    runs_recent = _runs_recent(model)
    take_in(columns, event.raw, event.row)
    inspect(model.opening, columns, event.raw, y)
    if model.alpha < 2:
        offer(model.sample, columns, target)
    if model.runs_long:
        learn(model.long, model.sample, columns, target, model.alpha)
    if runs_recent:
        _learn_recent(model, event, target - effect)
    else:
        model.recent.prediction, model.recent.leverage = model.long.prediction, model.long.leverage
    if model.kind >= ADAPTIVE:
        return origin + _adapt(model, event, target, effect)
    answer, event.gathered = _plain(model, model.long.prediction, model.recent.prediction), 0
    if model.kind == MEAN:
        model.mean += (target - model.mean) / columns.count
    return origin + answer


@inline
def _step(model: Predictor, event: Event, y: float) -> float:
    if not (usable(y) and admits(model.gate, y)):
        model.skipped += 1
        return bounded(model, forecast(model, event))
    prediction = bounded(model, absorb(model, event, y))
    move_floor(model)
    return prediction


@entry("float64(float64[::1], float64[::1], int64[::1], Object, Object)")
def predict_one(words: Words, event_words: Words, places: Any, fields: Any, x: Any) -> float:
    """NaN means that the event was not read."""
    model, event = Predictor(words), Event(event_words)
    if not read_features(event, fields, len(places), x):
        return nan
    scatter(event.raw, model.columns.width, places, event.values, len(places))
    return bounded(model, forecast(model, event))


@entry("int64(float64[::1], float64[::1], int64[::1], Object, Object, Object)")
def learn_one(words: Words, event_words: Words, places: Any, fields: Any, x: Any, y: Any) -> int:
    model, event = Predictor(words), Event(event_words)
    if not (read_features(event, fields, len(places), x) and read_labels(event, fields, y, y, nan)):
        return UNREAD
    scatter(event.raw, model.columns.width, places, event.values, len(places))
    event.served.number = 0
    _step(model, event, event.y)
    return ATTEND if needs_care(model) else DONE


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
        predictions[i] = _step(model, event, y[i]) if len(y) else bounded(model, forecast(model, event))
        if len(y) and needs_care(model):
            return i + 1
    return len(predictions)
