"""Recursive least squares on a triangular factor, by square-root-free Givens rotations.

Gentleman, "Least squares computations by Givens transformations without square roots". With R unit upper
triangular and D diagonal, the weighted Gram matrix is R'DR and the coefficients solve Rθ = gain.
"""

from math import sqrt
from typing import Annotated

from online.kernels.columns import Columns
from online.kernels.jit import inline, kernel
from online.kernels.records import Matrix, Record, Vector

FACTOR_ROUNDING = 2e-14  # of a column's norm: what rotations may leave of a column that adds nothing
INPUT_ROUNDING = 1e-15  # of a column's offset: what the last bit of the user's number may leave
SMALLEST_PIVOT = 1e-120
PIVOT_FLOOR = 1e-10  # under forgetting, in squared steps of the pivot's own column


class Fit(Record):
    memory: float  # in events; 0 is unlimited
    count: int
    warmup: int  # the count at which warm-up ended; 0 until then
    rank: int
    loss: float  # L̂, the least total loss of a fixed model

    # The latest event, as the fit saw it before learning.
    prediction: float
    leverage: float  # x'G⁺x
    raised_rank: int
    increment: float  # of L̂
    innovation: Annotated[Vector, "width"]  # each column less what the earlier ones predict of it

    factor: Annotated[Matrix, "width", "width"]  # R above the diagonal
    precision: Annotated[Vector, "width"]  # 1/D; 0 marks a direction that the data has not excited
    gain: Annotated[Vector, "width"]
    scratch: Annotated[Vector, "width"]

    # α < 2 only. Residuals are measured in `unit`s, so the factor holds the Hessian times unit^(2 − α).
    started: int
    scale: float  # mean absolute residual, with lone outliers clipped
    clipped_run: int
    unit: float
    unit_loss: float
    bandwidth: float
    slope: float  # ψ of the latest residual after learning, in units


@inline
def _project(
    fit: Fit, innovation: Vector, first: int, width: int, prediction: float, leverage: float
) -> tuple[float, float]:
    """Turn a row into its innovations from column `first` on, and add their share of both results."""
    factor, gain, precision = fit.factor, fit.gain, fit.precision
    for i in range(first, width):
        value, upper = innovation[i], factor[i]
        for j in range(i + 1, width):
            innovation[j] -= value * upper[j]
        prediction += value * gain[i]
        leverage += value * (value * precision[i])
    return prediction, leverage


@kernel
def predict(fit: Fit, row: Vector, innovation: Vector, width: int) -> tuple[float, float]:
    """The prediction and the leverage of a row, with the same bits as `rotate` finds."""
    for j in range(width):
        innovation[j] = row[j]
    return _project(fit, innovation, 0, width, 0.0, 0.0)


@kernel
def back_substitute(fit: Fit, solution: Vector, width: int) -> None:
    """Solve Rθ = solution in place."""
    for i in range(width - 1, -1, -1):
        upper = fit.factor[i]
        for j in range(i + 1, width):
            solution[i] -= upper[j] * solution[j]


@kernel
def _rounding(fit: Fit, origin: Vector, column: int, weight: float) -> float:
    squares = 0.0
    for i in range(column + 1):
        if fit.precision[i] > 0:
            squares += (1.0 if i == column else fit.factor[i][column] ** 2) / fit.precision[i]
    return FACTOR_ROUNDING * sqrt(squares) + INPUT_ROUNDING * abs(origin[column]) * sqrt(weight)


@kernel
def excites(fit: Fit, origin: Vector, column: int, pivot: float, weight: float) -> bool:
    """Is a would-be pivot more than the rounding left by a column that the earlier ones reproduce?"""
    rounding = _rounding(fit, origin, column, weight)
    if pivot <= max(rounding**2, SMALLEST_PIVOT):
        return False
    # A small column may be the difference of large ones, as a duration is, and inherits their rounding.
    coefficients = fit.scratch
    for i in range(column):
        coefficients[i] = fit.factor[i][column]
    back_substitute(fit, coefficients, column)
    for i in range(column):
        if coefficients[i] != 0:
            rounding += abs(coefficients[i]) * _rounding(fit, origin, i, weight)
    return pivot > rounding**2


@kernel
def rotate(fit: Fit, columns: Columns, row: Vector, target: float, variance: float, may_grow: bool) -> None:
    """Add a row with weight 1/variance. Sets the prediction and the leverage that the row met.

    Keeping 1/D and a running variance takes the one division per pivot off the chain of dependent steps.
    """
    width, innovation, factor, precision, gain = (
        columns.width,
        fit.innovation,
        fit.factor,
        fit.precision,
        fit.gain,
    )
    for j in range(width):
        innovation[j] = row[j]
    prediction, leverage, before = 0.0, 0.0, variance
    fit.raised_rank = 0
    for i in range(width):
        value, upper = innovation[i], factor[i]
        if precision[i] == 0:
            if value != 0 and may_grow and excites(fit, columns.origin, i, value**2 / before, 1 / variance):
                precision[i] = before / value**2
                gain[i] = (target - prediction) / value
                for j in range(i + 1, width):
                    upper[j] = innovation[j] / value
                fit.rank, fit.raised_rank = fit.rank + 1, 1
                prediction, leverage = _project(fit, innovation, i + 1, width, prediction, leverage)
                break
            continue
        pull = value * precision[i]
        leverage += value * pull
        after = variance + leverage
        inverse = 1 / after
        keep, take = before * inverse, pull * inverse
        precision[i] *= keep
        before = after
        old_gain, unexplained = gain[i], target - prediction
        prediction += value * old_gain
        # The first form is cheaper and leaves exact relations exact; it cancels when the row outweighs
        # the past (Fletcher and Powell, "On the modification of LDL' factorizations").
        if keep > 0.25:
            gain[i] = old_gain + take * (target - prediction)
            for j in range(i + 1, width):
                rest = innovation[j] - value * upper[j]
                innovation[j] = rest
                upper[j] += take * rest
        else:
            gain[i] = keep * old_gain + take * unexplained
            for j in range(i + 1, width):
                whole = innovation[j]
                innovation[j] = whole - value * upper[j]
                upper[j] = keep * upper[j] + take * whole
    fit.prediction, fit.leverage = prediction, leverage


@inline
def forget(fit: Fit, columns: Columns) -> None:
    """Discount the past. A direction that has gone idle keeps its coefficient, with next to no weight."""
    growth, precision, step = fit.memory / (fit.memory - 1), fit.precision, columns.step
    for j in range(columns.width):
        grown = precision[j] * growth
        precision[j] = grown if grown * step[j] * step[j] * PIVOT_FLOOR < 1 else precision[j]


@inline
def learn_squares(fit: Fit, columns: Columns, row: Vector, target: float) -> None:
    rotate(fit, columns, row, target, 1.0, True)
    fit.increment = 0.0 if fit.raised_rank else (target - fit.prediction) ** 2 / (1 + fit.leverage)
    fit.loss += fit.increment


@kernel
def clear(fit: Fit, width: int) -> None:
    fit.rank = 0
    for i in range(width):
        fit.precision[i] = fit.gain[i] = 0.0
        for j in range(width):
            fit.factor[i][j] = 0.0
