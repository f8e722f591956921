"""The adaptive predictor's members and their exponential weights.

The members are two fits, of unlimited and of short memory; each again with its running bias removed, and with
the part of its last residual that tends to persist; the last target; and the last target plus a learnt step.
All values are measured from the target's origin.
"""

from math import inf
from typing import Annotated, Any

from online.kernels.compiler.jit import inline
from online.kernels.compiler.lanes import LANES, greater, join, lane, least_of, lesser, load, store, total_of
from online.kernels.compiler.records import Record, Vector
from online.kernels.event import MEMBERS
from online.kernels.linear.loss import alpha_losses

LONG, RECENT, LONG_LEVELLED, RECENT_LEVELLED, LONG_CARRIED, RECENT_CARRIED, LAST, STEPPED = range(MEMBERS)

LOSS_DISCOUNT = 0.98
MOMENT_DISCOUNT = 0.998
BIAS_RATE = 0.2
LEAST_ODDS, MOST_ODDS = 1 / 200, 2e4
TINY = 1e-150  # keeps discounted sums clear of 0 and of subnormal numbers


class Residuals(Record):
    """What one fit's residuals say about its next one."""

    last: float
    bias: float
    squares: float
    products: float
    carried: float


class Step(Record):
    """A regression of the target's next step on the recent fit's step and on the target's last step."""

    last_fit: float
    last_step: float
    fit_fit: float
    fit_own: float
    own_own: float
    fit_next: float
    own_next: float
    on_fit: float
    on_own: float


class Blend(Record):
    last: float
    long: Residuals
    recent: Residuals
    step: Step
    losses: Annotated[Vector, MEMBERS]
    weights: Annotated[Vector, MEMBERS]
    least_loss: float
    odds: float  # for the mixture against the long fit, which alone is best on a stationary stream


@inline
def temper(blend: Blend, member: int, prediction: float, leverage: float) -> float:
    """Pull a fit that extrapolates towards the last target, by their variances."""
    if leverage <= 1:
        return prediction
    doubt = (leverage - 1) * ((blend.losses[member] + TINY) / (blend.losses[LAST] + TINY))
    return blend.last + (prediction - blend.last) / (1 + doubt)


@inline
def propose(blend: Blend, long: float, recent: float, members: Vector) -> None:
    step = blend.step
    stepped = blend.last + step.on_fit * (recent - step.last_fit) + step.on_own * step.last_step
    store(members, LONG, join(long, recent, long + blend.long.bias, recent + blend.recent.bias))
    store(
        members,
        LONG_CARRIED,
        join(long + blend.long.carried, recent + blend.recent.carried, blend.last, stepped),
    )


@inline
def _mixture_less_long(blend: Blend, members: Vector) -> float:
    total = load(blend.weights, 0) * (load(members, 0) - members[LONG])
    for i in range(LANES, MEMBERS, LANES):
        total = total + load(blend.weights, i) * (load(members, i) - members[LONG])
    return total_of(total)


@inline
def combine(blend: Blend, members: Vector) -> float:
    share = min(1.001 * blend.odds / (1 + blend.odds), 1.0)  # reaches 1: the long fit may be very far off
    return members[LONG] + _mixture_less_long(blend, members) * share


@inline
def _follow_residual(residuals: Residuals, residual: float) -> None:
    residuals.squares = MOMENT_DISCOUNT * residuals.squares + residuals.last**2 + TINY
    residuals.products = MOMENT_DISCOUNT * residuals.products + residuals.last * residual
    residuals.carried = residual * min(max(residuals.products / residuals.squares, -1.0), 1.0)
    residuals.bias += BIAS_RATE * (residual - residuals.bias)
    residuals.last = residual


@inline
def _follow_step(step: Step, recent: float, taken: float) -> None:
    fit, own = recent - step.last_fit, step.last_step
    step.fit_fit = MOMENT_DISCOUNT * step.fit_fit + fit * fit + TINY
    step.fit_own = MOMENT_DISCOUNT * step.fit_own + fit * own
    step.own_own = MOMENT_DISCOUNT * step.own_own + own * own + TINY
    step.fit_next = MOMENT_DISCOUNT * step.fit_next + fit * taken
    step.own_next = MOMENT_DISCOUNT * step.own_next + own * taken
    inverse = 1 / (1.002 * step.fit_fit * step.own_own - step.fit_own**2)  # a little ridge
    on_fit = (step.own_own * step.fit_next - step.fit_own * step.own_next) * inverse
    on_own = (step.fit_fit * step.own_next - step.fit_own * step.fit_next) * inverse
    step.on_fit, step.on_own = min(2.0, max(-2.0, on_fit)), min(1.0, max(-1.0, on_own))
    step.last_fit, step.last_step = recent, taken


@inline
def follow(blend: Blend, long: float, recent: float, target: float) -> None:
    """Teach the members that build on the fits."""
    _follow_residual(blend.long, target - long)
    _follow_residual(blend.recent, target - recent)
    _follow_step(blend.step, recent, target - blend.last)
    blend.last = target


@inline
def _eighth_power(ratio: Any) -> Any:
    ratio = greater(ratio, 1e-9)
    square = ratio * ratio
    return (square * square) * (square * square)


@inline
def reweigh(blend: Blend, members: Vector, target: float, alpha: float) -> None:
    """Score what the members served. A weight is exp(−8·ln L) of the discounted loss L, so it has no units."""
    losses, weights, error = blend.losses, blend.weights, target - members[LONG]
    rivals = alpha_losses(join(error, error - _mixture_less_long(blend, members), 0.0, 0.0), alpha)
    gain = lane(rivals, 0) - lane(rivals, 1)
    bet = min(max(gain / (2 * (1 - LOSS_DISCOUNT) * blend.least_loss + TINY), -1.0), 1.0)
    blend.odds = min(max(blend.odds * (2 + bet) / (2 - bet), LEAST_ODDS), MOST_ODDS)  # e^bet, to second order

    closest = least = inf
    for i in range(0, MEMBERS, LANES):
        store(weights, i, alpha_losses(target - load(members, i), alpha))  # as scratch
        closest = min(closest, least_of(load(weights, i)))
    # One wild event must not bury a member, nor, if it fools them all, drown what the next ones show.
    shrink = 1.0
    if closest > blend.least_loss > 1e-100:
        shrink, closest = blend.least_loss / closest, blend.least_loss
    cap = max(blend.least_loss / 2, 4 * closest)
    for i in range(0, MEMBERS, LANES):
        store(losses, i, LOSS_DISCOUNT * load(losses, i) + (lesser(load(weights, i) * shrink, cap) + TINY))
        least = min(least, least_of(load(losses, i)))
    blend.least_loss, total = least, join(0.0, 0.0, 0.0, 0.0)
    for i in range(0, MEMBERS, LANES):
        store(weights, i, _eighth_power(least / load(losses, i)))
        total = total + load(weights, i)
    share = 1 / total_of(total)
    for i in range(0, MEMBERS, LANES):
        store(weights, i, load(weights, i) * share)
