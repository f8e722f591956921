"""One step of the α-loss fit, for any α in [1, 2].

Below α = 2 the least loss has no finite sufficient statistic. The past is replaced by a quadratic around the
current fit, the new event is minimised against it exactly, and its smoothed curvature joins the quadratic by
the same rotation that least squares uses.
"""

from math import inf

from online.kernels.compiler.jit import inline, kernel
from online.kernels.linear.columns import WARMUP_EVENTS, Columns
from online.kernels.linear.fit import Fit, clear, excites, forget, learn_squares, predict, rotate
from online.kernels.linear.loss import alpha_loss, curvature, proximal_slope
from online.kernels.linear.sample import SAMPLE_ROWS, Sample, fit_exactly

EVENTS_PER_PARAMETER = 10
START_EVENTS = 32  # least squares stands in until the first exact fit
LEAST_CURVATURE = 1e-7  # a weight of 0 could not carry the gradient through the rotation
OUTLIER_SCALES = 20.0


@kernel
def _refresh_unit(fit: Fit, alpha: float) -> None:
    events = min(fit.count, fit.memory) if fit.memory else fit.count
    fit.unit = max(fit.scale, 1e-100)
    fit.unit_loss = alpha_loss(fit.unit, alpha)
    fit.bandwidth = 2 * events ** (-1 / 3)


@kernel
def _restart(fit: Fit, sample: Sample, columns: Columns, alpha: float) -> None:
    """Put the recursion on the exact fit to all events so far."""
    latest, count = (fit.prediction, fit.leverage, fit.raised_rank), min(sample.seen, sample.room)
    fit.loss = fit_exactly(fit, sample, columns, alpha)
    limit = inf
    for _ in range(6):
        total = 0.0
        for i in range(count):
            total += min(abs(sample.residuals[i]), limit)
        fit.scale = total / max(count - fit.rank, 1)
        limit = OUTLIER_SCALES * fit.scale
    _refresh_unit(fit, alpha)
    # The fit interpolates about one row per parameter at α = 1. Those rows say nothing of the noise.
    interpolated = fit.rank if alpha == 1 else 0
    total = -interpolated / fit.bandwidth
    for i in range(count):
        total += curvature(sample.residuals[i] / fit.unit, fit.bandwidth, alpha)
    weight = max(total / max(count - interpolated, 1), 0.2)
    clear(fit, columns.width)
    for i in range(count):
        rotate(fit, columns, sample.rows[i], sample.targets[i] - sample.residuals[i], 1 / weight, True)
        if not fit.memory:
            sample.increments[i] = alpha_loss(sample.residuals[i], alpha)
    fit.prediction, fit.leverage, fit.raised_rank = latest
    fit.started = 1


@inline
def _follow_scale(fit: Fit, size: float, alpha: float) -> None:
    far = size > OUTLIER_SCALES * fit.scale
    fit.clipped_run = fit.clipped_run + 1 if far else 0
    if far and fit.clipped_run < 4 and fit.scale > 0:
        size = OUTLIER_SCALES * fit.scale
    fit.scale += (size - fit.scale) / (min(fit.count, fit.memory) if fit.memory else fit.count)
    if fit.count % 32 == 0 or fit.scale > 1.5 * fit.unit:
        _refresh_unit(fit, alpha)


@kernel
def _has_new_direction(fit: Fit, columns: Columns, leverage: float) -> bool:
    for j in range(columns.width):
        pivot = fit.innovation[j] ** 2 / (1 + leverage)
        if fit.precision[j] == 0 and pivot > 0 and excites(fit, columns.origin, j, pivot, 1.0):
            return True
    return False


@kernel
def _learn_robustly(fit: Fit, columns: Columns, target: float, alpha: float) -> None:
    prediction, leverage = predict(fit, columns.row, fit.innovation, columns.width)
    if fit.rank < columns.width and _has_new_direction(fit, columns, leverage):
        rotate(fit, columns, columns.row, target, 1.0, True)  # a new direction fits its first event
        fit.increment = fit.slope = 0.0
        return
    residual = (target - prediction) / fit.unit
    pull = proximal_slope(residual, leverage, alpha)
    left = abs(residual - leverage * pull)
    # |z|^α = z·ψ(z)/α, and q·g²/2 is what moving the fit costs the past.
    fit.increment = fit.unit_loss * (left * abs(pull) / alpha + leverage * pull * pull / 2)
    fit.loss += fit.increment
    fit.slope = pull
    variance = 1 / max(curvature(residual, fit.bandwidth, alpha), LEAST_CURVATURE)
    # The target at which a weighted least-squares step is θ += g·Px.
    rotate(fit, columns, columns.row, prediction + fit.unit * pull * (variance + leverage), variance, False)
    _follow_scale(fit, abs(target - prediction), alpha)


@inline
def learn(fit: Fit, sample: Sample, columns: Columns, target: float, alpha: float) -> None:
    """Learn the row in `columns`, which `sample` has already been offered."""
    fit.count += 1
    if fit.started:
        _learn_robustly(fit, columns, target, alpha)
    else:
        learn_squares(fit, columns, columns.row, target)
    if not fit.warmup and fit.count >= max(WARMUP_EVENTS, EVENTS_PER_PARAMETER * fit.rank):
        fit.warmup = fit.count
    if alpha < 2:
        if not fit.memory and 0 <= sample.latest < sample.room:
            sample.increments[sample.latest] = fit.increment
        first = not fit.started and fit.count >= max(START_EVENTS, 4 * fit.rank)
        if first or (not fit.memory and fit.count == min(fit.warmup or SAMPLE_ROWS, SAMPLE_ROWS)):
            _restart(fit, sample, columns, alpha)
    if fit.memory:
        forget(fit, columns)
