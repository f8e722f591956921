"""Corrections that only a watched model is offered: of its scale, of its timing, and by the hour."""

from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Matrix, Record, Vector
from online.kernels.detect.usual import TINY
from online.kernels.watch.corrections import MEMORY

HOURS = 48  # of a working day, then of a weekend day
HOUR_DISCOUNTS = (0.5, 0.85)  # each time that an hour comes round


class Recalibration(Record):
    seen: int
    last_prediction: float
    centre: float
    # Running means of the products of the prediction's offset from its centre, its step, and the residual.
    offset_squared: float
    step_squared: float
    offset_step: float
    offset_residual: float
    step_residual: float

    proposed: Annotated[Vector, 4]  # for the event before
    hour: int
    hour_sums: Annotated[Matrix, 2, HOURS]
    hour_weights: Annotated[Matrix, 2, HOURS]


@inline
def follow_prediction(state: Recalibration, prediction: float, residual: float) -> tuple[float, float]:
    """Predict a centred residual from the prediction, and from that and its last step; then learn it.

    The step corrects a model that runs early or late.
    """
    if not state.seen:
        state.seen, state.centre, state.last_prediction = 1, prediction, prediction
    offset, step = prediction - state.centre, prediction - state.last_prediction
    # The regressors are known before the residual. Taking them in first tames an extreme one.
    state.offset_squared += (offset * offset - state.offset_squared) / MEMORY
    state.step_squared += (step * step - state.step_squared) / MEMORY
    state.offset_step += (offset * step - state.offset_step) / MEMORY
    inverse = 1 / (state.offset_squared + TINY)
    scale, overlap = state.offset_residual * inverse, state.offset_step * inverse
    step_left = 1.01 * state.step_squared - overlap * state.offset_step + TINY
    timing = (state.step_residual - overlap * state.offset_residual) / step_left
    state.offset_residual += (offset * residual - state.offset_residual) / MEMORY
    state.step_residual += (step * residual - state.step_residual) / MEMORY
    state.centre, state.last_prediction = state.centre + offset / MEMORY, prediction
    return scale * offset, scale * offset + timing * (step - overlap * offset)


@inline
def _follow_hour(state: Recalibration, speed: int, hour: int, residual: float) -> float:
    sums, weights = state.hour_sums[speed], state.hour_weights[speed]
    correction = sums[hour] / (weights[hour] + 0.5)
    keep = 1.0 if hour == state.hour else HOUR_DISCOUNTS[speed]
    sums[hour] = keep * sums[hour] + residual
    weights[hour] = keep * weights[hour] + 1
    return correction


@inline
def follow_hours(state: Recalibration, hours: int, rest: float, residual: float) -> tuple[float, float]:
    """Predict the residual from the hour of the day, at two speeds; then learn it.

    `hours` is since the epoch. The faster learns only `rest`, what the prediction's own corrections leave.
    """
    of_week = (hours + 72) % 168  # the epoch fell on a Thursday
    hour = of_week % 24 + (24 if of_week >= 120 else 0)
    corrections = _follow_hour(state, 0, hour, rest), _follow_hour(state, 1, hour, residual)
    state.hour = hour
    return corrections


@kernel
def forget_recalibration(state: Recalibration) -> None:
    state.offset_residual = state.step_residual = 0.0
    for speed in range(2):
        for hour in range(HOURS):
            state.hour_sums[speed][hour] = state.hour_weights[speed][hour] = 0.0
