"""Recursive least squares on a triangular factor, by square-root-free Givens rotations.

Gentleman, "Least squares computations by Givens transformations without square roots". With R unit upper
triangular and D diagonal, the weighted Gram matrix is R'DR and the coefficients solve Rθ = gain.
"""

from math import sqrt
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, add_product, any_of, join, lane, load, store, total_of, where
from online.kernels.compiler.records import Count, Flag, Matrix, Record, Vector
from online.kernels.linear.columns import Columns

FACTOR_ROUNDING = 2e-15  # of a column's norm: what rotations may leave of a column that adds nothing
INPUT_ROUNDING = 1e-15  # of a column's offset: what the last bit of the user's number may leave
STEEP = 0.25  # a rotation that keeps less of the past than this needs the careful form
SMALLEST_PIVOT = 1e-120
PIVOT_FLOOR = 1e-10  # under forgetting, in squared steps of the pivot's own column


class Fit(Record):
    memory: float  # in events; 0 is unlimited
    count: Count
    warmup: Count  # the count at which warm-up ended; 0 until then
    rank: Count
    loss: float  # L̂, the least total loss of a fixed model

    # The latest event, as the fit saw it before learning.
    prediction: float
    leverage: float  # x'G⁺x
    raised_rank: Flag
    increment: float  # of L̂
    innovation: Annotated[Vector, "width"]  # each column less what the earlier ones predict of it

    factor: Annotated[Matrix, "width", "width"]  # R above the diagonal
    precision: Annotated[Vector, "width"]  # 1/D; 0 marks a direction that the data has not excited
    gain: Annotated[Vector, "width"]
    scratch: Annotated[Vector, "width"]

    # α < 2 only. Residuals are measured in `unit`s, so the factor holds the Hessian times unit^(2 − α).
    started: Flag
    scale: float  # mean absolute residual, with lone outliers clipped
    clipped_run: int
    unit: float
    unit_loss: float
    bandwidth: float
    slope: float  # ψ of the latest residual after learning, in units


@inline
def _copy(row: Vector, innovation: Vector, width: int) -> None:
    for j in range(0, width, LANES):
        store(innovation, j, load(row, j))


@inline
def _project(fit: Fit, first: int, width: int) -> None:
    """Turn the rest of the latest row into its innovations, and add their share of both results."""
    innovation = fit.innovation
    for i in range(first, width):
        value = innovation[i]
        for j in range((i + 1) & -LANES, width, LANES):
            store(innovation, j, add_product(load(innovation, j), -value, load(fit.factor[i], j)))
        fit.prediction += value * fit.gain[i]
        fit.leverage += value * (value * fit.precision[i])


@inline
def _within_block(factor: Matrix, innovation: Vector, first: int) -> tuple[Any, Any, Any]:
    """Four columns of a row, after the first one, two and three of them are taken out. The last are innovations."""
    whole = load(innovation, first)
    once = add_product(whole, -lane(whole, 0), load(factor[first], first))
    twice = add_product(once, -lane(once, 1), load(factor[first + 1], first))
    return once, twice, add_product(twice, -lane(twice, 2), load(factor[first + 2], first))


@inline
def _running(start: float, terms: Any) -> Any:
    """The sums after each of four terms, added in order."""
    first = start + lane(terms, 0)
    second = first + lane(terms, 1)
    third = second + lane(terms, 2)
    return join(first, second, third, third + lane(terms, 3))


@kernel
def predict(fit: Fit, row: Vector, innovation: Vector, width: int) -> tuple[float, float]:
    """The prediction and the leverage of a row, with the same bits as `rotate` finds."""
    _copy(row, innovation, width)
    factor, prediction, leverage = fit.factor, 0.0, 0.0
    for i in range(0, width, LANES):
        values = _within_block(factor, innovation, i)[2]
        store(innovation, i, values)
        for j in range(i + LANES, width, LANES):
            rest = load(innovation, j)
            for k in range(LANES):
                rest = add_product(rest, -lane(values, k), load(factor[i + k], j))
            store(innovation, j, rest)
        prediction = lane(_running(prediction, values * load(fit.gain, i)), 3)
        leverage = lane(_running(leverage, values * (values * load(fit.precision, i))), 3)
    return prediction, leverage


@kernel
def back_substitute(fit: Fit, solution: Vector, width: int) -> None:
    """Solve Rθ = solution in place."""
    whole = width & -LANES
    for i in range(width - 1, -1, -1):
        upper, first, terms = fit.factor[i], (i + LANES) & -LANES, join(0.0, 0.0, 0.0, 0.0)
        for j in range(first, whole, LANES):
            terms = add_product(terms, load(upper, j), load(solution, j))
        total = total_of(terms)
        for j in range(max(first, whole), width):
            total += upper[j] * solution[j]
        for j in range(i + 1, min(first, width)):
            total += upper[j] * solution[j]
        solution[i] -= total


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
def _raise_rank(fit: Fit, width: int, column: int, residual: float, variance: float) -> None:
    """Give a column that brings a new direction the whole of what is left of the row."""
    value = fit.innovation[column]
    fit.precision[column], fit.gain[column] = variance / value**2, residual / value
    for j in range(column + 1, width):
        fit.factor[column][j] = fit.innovation[j] / value
    fit.rank, fit.raised_rank = fit.rank + 1, 1


@inline
def _turn(
    upper: Vector, innovation: Vector, column: int, width: int, value: float, keep: float, take: float
) -> None:
    """Rotate the rest of the new row into one row of R.

    The two forms are equal. The first is cheaper and leaves exact relations exact, but cancels when the row
    outweighs the past (Fletcher and Powell, "On the modification of LDL' factorizations").
    """
    j = (column + 1) & -LANES
    takes = where(join(0.0, 1.0, 2.0, 3.0) > float(column - j), take, 0.0)  # nothing below the diagonal
    while j < width:
        old, whole = load(upper, j), load(innovation, j)
        rest = add_product(whole, -value, old)
        store(innovation, j, rest)
        store(upper, j, add_product(old, takes, rest) if keep > STEEP else keep * old + takes * whole)
        takes, j = join(take, take, take, take), j + LANES


@kernel
def _rotate_singly(
    fit: Fit, columns: Columns, first: int, target: float, variance: float, may_grow: bool
) -> bool:
    """Four pivots with every care, from `fit.prediction` and `fit.leverage` on. True if the row is used up."""
    width, innovation, precision, gain = columns.width, fit.innovation, fit.precision, fit.gain
    for i in range(first, min(first + LANES, width)):
        value, before, unexplained = innovation[i], variance + fit.leverage, target - fit.prediction
        pull = value * precision[i]
        if pull == 0:
            idle = value != 0 and may_grow and precision[i] == 0
            if idle and excites(fit, columns.origin, i, value**2 / before, 1 / variance):
                _raise_rank(fit, width, i, unexplained, before)
                _project(fit, i + 1, width)
                return True
            continue
        fit.leverage += value * pull
        fit.prediction += value * gain[i]
        inverse = 1 / (variance + fit.leverage)
        keep, take = before * inverse, pull * inverse
        precision[i] *= keep
        gain[i] = (
            gain[i] + take * (target - fit.prediction)
            if keep > STEEP
            else keep * gain[i] + take * unexplained
        )
        _turn(fit.factor[i], innovation, i, width, value, keep, take)
    return False


@kernel
def rotate(fit: Fit, columns: Columns, row: Vector, target: float, variance: float, may_grow: bool) -> None:
    """Add a row with weight 1/variance. Sets the prediction and the leverage that the row met.

    With 1/D and a running variance, the divisions are off the chain of dependent steps. So four pivots go at
    once, in one pass over the rest of the row, unless one of them is steep or may raise the rank.
    """
    width, innovation, factor = columns.width, fit.innovation, fit.factor
    _copy(row, innovation, width)
    prediction, leverage, fit.raised_rank = 0.0, 0.0, 0
    for i in range(0, width, LANES):
        once, twice, values = _within_block(factor, innovation, i)
        precisions, gains = load(fit.precision, i), load(fit.gain, i)
        pulls = values * precisions
        leverages, predictions = _running(leverage, values * pulls), _running(prediction, values * gains)
        inverses = 1.0 / (variance + leverages)
        befores = variance + join(leverage, lane(leverages, 0), lane(leverages, 1), lane(leverages, 2))
        keeps, takes = where(pulls == 0.0, 1.0, befores * inverses), pulls * inverses
        if any_of(where(keeps > STEEP, where(precisions == 0.0, values, 0.0), 1.0) != 0.0):
            fit.prediction, fit.leverage = prediction, leverage
            if _rotate_singly(fit, columns, i, target, variance, may_grow):
                return
            prediction, leverage = fit.prediction, fit.leverage
            continue
        store(innovation, i, values)
        store(fit.precision, i, precisions * keeps)
        store(fit.gain, i, gains + takes * (target - predictions))
        for k, rest in enumerate((once, twice, values)):
            above = where(join(0.0, 1.0, 2.0, 3.0) > float(k), lane(takes, k), 0.0)
            store(factor[i + k], i, add_product(load(factor[i + k], i), above, rest))
        for j in range(i + LANES, width, LANES):
            rest = load(innovation, j)
            for k in range(LANES):
                old = load(factor[i + k], j)
                rest = add_product(rest, -lane(values, k), old)
                store(factor[i + k], j, add_product(old, lane(takes, k), rest))
            store(innovation, j, rest)
        prediction, leverage = lane(predictions, 3), lane(leverages, 3)
    fit.prediction, fit.leverage = prediction, leverage


@inline
def forget(fit: Fit, columns: Columns) -> None:
    """Discount the past. A direction that has gone idle keeps its coefficient, with next to no weight."""
    growth, precision, steps = 1 / (fit.memory - 1), fit.precision, columns.step
    for j in range(0, columns.width, LANES):
        kept, step = load(precision, j), load(steps, j)
        store(precision, j, kept + kept * where(kept * step * step < 1 / PIVOT_FLOOR, growth, 0.0))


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
