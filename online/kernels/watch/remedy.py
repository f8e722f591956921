"""The correction that is served for a watched model, and the share of loss that it removed.

Eight candidates are proposed before the label is known, and the one that has lately saved most is served. A late
label scores what was proposed for it then, so the share is what a user of `correct` would have gained.
"""

from math import floor, isnan, nan
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, greater, join, lesser, load, store, total_of
from online.kernels.compiler.records import Count, Matrix, Record, Vector, Within
from online.kernels.detect.usual import BLOCK, TINY, Usual, clip
from online.kernels.event import Served
from online.kernels.linear.fit import Fit, back_substitute
from online.kernels.linear.loss import alpha_loss, alpha_losses
from online.kernels.watch.corrections import MEMORY, MIDDLE, Corrections

LEVEL, FAST_LEVEL, SLOPES, FAST_SLOPES, MEMBER, RETIMING, FAST_HOURLY, HOURLY, PROPOSED = range(9)
HOURS = 48  # of a working day, then of a weekend day
HOUR_DISCOUNTS = (0.5, 0.85)  # each time that an hour comes round
LEADER_MEMORY, SHARE_MEMORY = 384.0, 1024.0
FEWEST_EVENTS = 64  # that a share is measured on
LEAST_SHARE = 0.01  # for less, a prediction is left as it is
REACH = 4.0  # deviations that a slope may add; a row far from the others is not extrapolated to


class Retiming(Record):
    """A regression on the prediction and its last step, for a model of the wrong scale or that runs late."""

    seen: Count
    last: float
    centre: float
    # Running means of the products of the prediction's offset from its centre, its step, and the residual.
    offset_squared: float
    step_squared: float
    offset_step: float
    offset_residual: float
    step_residual: float
    per_offset: float
    per_step: float


class Remedy(Record):
    leader: Annotated[int, Within(-1, PROPOSED - 1)] = -1
    # The slopes of `Corrections` as plain coefficients, as of the last review.
    slopes: Annotated[Vector, "width"]
    fast_slopes: Annotated[Vector, "width"]
    retiming: Retiming
    hour: int
    hour_sums: Annotated[Matrix, 2, HOURS]
    hour_weights: Annotated[Matrix, 2, HOURS]

    gains: Annotated[Vector, PROPOSED]  # of each candidate as it was served; fading
    block_gain: float
    # Fading sums over the events.
    events: float
    loss: float
    gain: float


@inline
def _hour_of(hours: float) -> int:
    of_week = (floor(hours) + 72) % 168  # the epoch fell on a Thursday
    return of_week % 24 + (24 if of_week >= 120 else 0)


@inline
def propose_corrections(
    remedy: Remedy,
    corrections: Corrections,
    usual: Usual,
    proposed: Vector,
    prediction: float,
    row: Vector,
    width: int,
    hours: float,
    member: float,
) -> float:
    """Fill `proposed`, and return the leader's."""
    slow = fast = join(0.0, 0.0, 0.0, 0.0)
    for j in range(0, width, LANES):
        slow, fast = (
            slow + load(remedy.slopes, j) * load(row, j),
            fast + load(remedy.fast_slopes, j) * load(row, j),
        )
    level, state, reach = corrections.level, remedy.retiming, REACH * usual.deviation
    retimed = level + (
        state.per_offset * (prediction - state.centre) + state.per_step * (prediction - state.last)
    )
    fast_hourly = hourly = 0.0
    if not isnan(hours):
        hour, sums, weights = _hour_of(hours), remedy.hour_sums, remedy.hour_weights
        fast_hourly = retimed + sums[0][hour] / (weights[0][hour] + 0.5)
        hourly = sums[1][hour] / (weights[1][hour] + 0.5)
    sloped, fast_sloped = level + clip(total_of(slow), reach), level + clip(total_of(fast), reach)
    store(proposed, LEVEL, join(level, corrections.fast_level, sloped, fast_sloped))
    others = join(member, retimed, fast_hourly, hourly)
    store(proposed, MEMBER, lesser(greater(others, -usual.limit), usual.limit))
    return proposed[remedy.leader] if remedy.leader >= 0 else 0.0


@inline
def _learn_retiming(state: Retiming, prediction: float, residual: float) -> None:
    if not state.seen:
        state.seen, state.centre, state.last = 1, prediction, prediction
    offset, step = prediction - state.centre, prediction - state.last
    state.offset_squared += (offset * offset - state.offset_squared) / MEMORY
    state.step_squared += (step * step - state.step_squared) / MEMORY
    state.offset_step += (offset * step - state.offset_step) / MEMORY
    state.offset_residual += (offset * residual - state.offset_residual) / MEMORY
    state.step_residual += (step * residual - state.step_residual) / MEMORY
    state.centre, state.last = state.centre + offset / MEMORY, prediction


@inline
def learn_remedy(
    remedy: Remedy, served: Served, level: float, retimed: float, hours: float, residual: float, alpha: float
) -> None:
    left = residual - (served.corrected - served.prediction)
    remedy.block_gain += alpha_loss(residual, alpha) - alpha_loss(left, alpha)
    for at in range(0, PROPOSED, LANES):
        saved = alpha_loss(residual, alpha) - alpha_losses(residual - load(served.corrections, at), alpha)
        store(remedy.gains, at, load(remedy.gains, at) * (1 - 1 / LEADER_MEMORY) + saved)
    _learn_retiming(remedy.retiming, served.prediction, residual - level)
    if not isnan(hours):
        hour = _hour_of(hours)
        for speed in range(2):
            keep = 1.0 if hour == remedy.hour else HOUR_DISCOUNTS[speed]
            rest = residual if speed else residual - retimed
            remedy.hour_sums[speed][hour] = keep * remedy.hour_sums[speed][hour] + rest
            remedy.hour_weights[speed][hour] = keep * remedy.hour_weights[speed][hour] + 1
        remedy.hour = hour


@inline
def _solve(coefficients: Vector, slopes: Vector, fit: Fit, width: int, unit: float) -> None:
    for j in range(0, width, LANES):
        store(coefficients, j, load(slopes, j) * load(fit.precision, j) * unit)
    back_substitute(fit, coefficients, width)


@inline
def review_remedy(
    remedy: Remedy, corrections: Corrections, fit: Fit, width: int, unit: float, block_loss: float
) -> None:
    """Once a block, after `fold`. `unit` is the fit's weight times the deviation that scaled the slopes."""
    _solve(remedy.slopes, corrections.slopes, fit, width, unit)
    _solve(remedy.fast_slopes, corrections.fast_slopes, fit, width, unit)
    state = remedy.retiming
    inverse = 1 / (state.offset_squared + TINY)
    overlap = state.offset_step * inverse
    step_left = 1.01 * state.step_squared - overlap * state.offset_step + TINY
    state.per_step = (state.step_residual - overlap * state.offset_residual) / step_left
    state.per_offset = state.offset_residual * inverse - state.per_step * overlap

    remedy.leader, most = -1, LEAST_SHARE * LEADER_MEMORY * corrections.losses[MIDDLE]
    for i in range(PROPOSED):
        if remedy.gains[i] > most:
            remedy.leader, most = i, remedy.gains[i]
    fade_share(remedy, 1 - BLOCK / SHARE_MEMORY)
    remedy.events, remedy.loss = remedy.events + BLOCK, remedy.loss + block_loss
    remedy.gain, remedy.block_gain = remedy.gain + remedy.block_gain, 0.0


@inline
def fade_share(remedy: Remedy, keep: float) -> None:
    remedy.events, remedy.loss, remedy.gain = keep * remedy.events, keep * remedy.loss, keep * remedy.gain


@inline
def restart_share(remedy: Remedy, events: int) -> None:
    """Let the past count for so many events at most, though never for too few."""
    keep = min(max(events, FEWEST_EVENTS) / remedy.events, 1.0)
    fade_share(remedy, keep)
    for at in range(0, PROPOSED, LANES):
        store(remedy.gains, at, keep * load(remedy.gains, at))


@kernel
def correctable_share(remedy: Remedy) -> float:
    """NaN until there is one."""
    return (
        max(remedy.gain / remedy.loss, 0.0) if remedy.events > FEWEST_EVENTS / 2 and remedy.loss > 0 else nan
    )


@kernel
def forget_remedy(remedy: Remedy) -> None:
    remedy.leader, remedy.retiming.offset_residual, remedy.retiming.step_residual = -1, 0.0, 0.0
    for at in range(0, PROPOSED, LANES):
        store(remedy.gains, at, 0.0)
    restart_share(remedy, 0)
    remedy.gain = 0.0
    for speed in range(2):
        for hour in range(HOURS):
            remedy.hour_sums[speed][hour] = remedy.hour_weights[speed][hour] = 0.0
