"""The step of model selection: one fit to all columns and lags, from which every candidate is scored."""

from math import nan
from typing import Annotated, Any

from online.kernels.compiler.jit import entry, inline
from online.kernels.compiler.records import Matrix, Record, Vector, Words
from online.kernels.event import Event
from online.kernels.linear.columns import scatter, take_in, usable
from online.kernels.linear.gate import admits
from online.kernels.linear.recursion import learn
from online.kernels.linear.sample import MODULUS, is_full, offer
from online.kernels.predict.predictor import Predictor


class Survey(Record):
    model: Predictor  # its columns are the intercept, the lags, then the features
    lags: int
    seen: int  # valid targets; the first `lags` only fill the history
    mean: float
    squares: float  # of the targets about their mean
    history: Annotated[Vector, "lags"]  # the latest targets, newest first
    # α < 2: a uniform sample, larger than the model's, on which finalists are refitted.
    room: int
    targets: Annotated[Vector, "kept"]
    rows: Annotated[Matrix, "kept", "width"]


@inline
def _learn(survey: Survey, event: Event, y: float) -> None:
    model = survey.model
    columns, place = model.columns, model.columns.count
    if place == 0:
        model.origin = y
    target = y - model.origin
    for lag in range(survey.lags):
        event.raw[1 + lag] = survey.history[lag]
    take_in(columns, event.raw, event.row)
    if model.alpha < 2:
        offer(model.sample, columns, target)
    learn(model.long, model.sample, columns, target, model.alpha)
    surprise = target - survey.mean
    survey.mean += surprise / columns.count
    survey.squares += surprise * (target - survey.mean)
    if place >= survey.room:  # the model's sample has just drawn a random number
        place = int(model.sample.random / MODULUS * columns.count)
    if place < survey.room:
        survey.targets[place] = target
        for j in range(columns.width):
            survey.rows[place][j] = columns.row[j]


@entry("int64(float64[::1], float64[::1], int64[:, ::1], float64[:, ::1], float64[::1], int64)", nogil=True)
def survey_rows(words: Words, event_words: Words, places: Any, values: Matrix, y: Vector, start: int) -> int:
    """Take in the rows from `start`, and return the first that is not done. `places` has one row, or one each."""
    survey, event = Survey(words), Event(event_words)
    model, history = survey.model, survey.history
    for i in range(start, len(y)):
        valid = usable(y[i]) and admits(model.gate, y[i])
        if valid and survey.seen >= survey.lags:
            scatter(
                event.raw, model.columns.width, places[min(i, len(places) - 1)], values[i], values.shape[1]
            )
            _learn(survey, event, y[i])
        survey.seen += valid
        model.skipped += not valid
        for lag in range(survey.lags - 1, 0, -1):
            history[lag] = history[lag - 1]
        if survey.lags:
            history[0] = y[i] if valid else nan  # a gap keeps the later lags in step
        if is_full(model.sample):
            return i + 1
    return len(y)
