"""What a predicted stream would be, had it not changed.

The built-in predictor follows a change within a few events, so its own errors hardly show one. The baseline is
a least-squares fit to the user's features, without lags, plus the daily and weekly cycles.
It stands still during an episode.
"""

from math import isnan, sqrt
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, join, load, total_of
from online.kernels.compiler.records import Record, Vector
from online.kernels.detect.profile import Profile, expect, learn_profile, shift_profile
from online.kernels.detect.usual import FAR, clip
from online.kernels.detect.weekly import Weekly, learn_week, weekly_offset
from online.kernels.linear.columns import Columns
from online.kernels.linear.fit import Fit, back_substitute, predict, rotate
from online.kernels.predict.lags import Lags, added_columns
from online.kernels.predict.predictor import Predictor

# A fit of this weight learns only some events: one in so many, and those that are unlike the rest.
GROWN, GROWN_PER_COLUMN, UNLIKE = 1024.0, 100.0, 0.05
ONE_IN, TURN = 16, 40503
ROUNDING = 1e-12  # of a target


class Baseline(Record):
    columns: Columns  # the intercept and the user's features; only the row and its origin are used
    fit: Fit
    profile: Profile
    weekly: Weekly
    weight: float  # rows in the fit
    turn: int
    origin: float  # the first target
    level: float  # the mean target
    magnitude: float  # the mean absolute target

    coefficients: Annotated[Vector, "width"]
    solved: int  # 1 while they are those of the fit


@kernel
def _solve(baseline: Baseline, width: int) -> None:
    for j in range(width):
        baseline.coefficients[j] = baseline.fit.gain[j]
    back_substitute(baseline.fit, baseline.coefficients, width)
    baseline.solved = 1


@inline
def _fitted_quickly(baseline: Baseline, columns: Columns) -> tuple[float, float]:
    """The fitted value in k steps, not k²/2, and the size of its terms."""
    if not baseline.solved:
        _solve(baseline, columns.width)
    coefficients, row = baseline.coefficients, columns.row
    total = size = join(0.0, 0.0, 0.0, 0.0)
    for j in range(0, columns.width, LANES):
        terms = load(coefficients, j) * load(row, j)
        total, size = total + terms, size + abs(terms)
    return total_of(total), total_of(size)


@kernel
def _fitted(baseline: Baseline, columns: Columns, first: int) -> tuple[float, bool]:
    """The fitted value, and whether the row moves a feature that had never moved. Sets the fit's leverage."""
    fit, row, width, novel = baseline.fit, baseline.columns.row, baseline.columns.width, False
    for j in range(width):
        row[j] = columns.row[j if j < first else j + columns.width - width]
    fitted, fit.leverage = predict(fit, row, fit.innovation, width)
    for j in range(width if fit.rank < width else 0):
        novel |= fit.precision[j] == 0 and abs(fit.innovation[j]) > 1e-6 * abs(row[j]) > 0
    return fitted, novel


@kernel
def _fit_row(baseline: Baseline, columns: Columns, first: int, target: float, influence: float) -> None:
    fit, own = baseline.fit, baseline.columns
    row = columns.row if own.width == columns.width else own.row
    for j in range(own.width if fit.rank < own.width else 0):
        own.origin[j] = columns.origin[j if j < first else j + columns.width - own.width]
    rotate(fit, own, row, target, influence if influence > 1 else 1.0, True)
    baseline.weight, baseline.solved = baseline.weight + 1, 0
    baseline.level += (baseline.origin + target - baseline.level) / baseline.weight
    baseline.magnitude += (abs(baseline.origin + target) - baseline.magnitude) / baseline.weight


@inline
def depart(
    baseline: Baseline,
    model: Predictor,
    history: Lags,
    y: float,
    hours: float,
    distance: float,
    limit: float,
    learning: bool,
) -> float:
    """How far a target lies from the baseline, shrunk where the baseline is itself unsure. Then learn it.

    `distance` is the row's squared Mahalanobis distance in the model's long fit. The error that is learnt is
    cut at `limit`.
    """
    fit, columns, first = baseline.fit, model.columns, history.first_column
    if baseline.weight == 0 and columns.intercept:
        baseline.origin = y
    width = baseline.columns.width = columns.width - added_columns(history)
    young, novel, size = baseline.weight < max(GROWN, GROWN_PER_COLUMN * fit.rank), False, 0.0
    familiar = width == columns.width and columns.intercept and fit.rank == model.long.rank
    if familiar and not young and distance < UNLIKE * baseline.weight:
        (fitted, size), leverage = _fitted_quickly(baseline, columns), 0.0
    else:
        (fitted, novel), leverage = _fitted(baseline, columns, first), fit.leverage
        distance = leverage * baseline.weight
    cyclic = history.seasons and not isnan(hours)
    cycle = expect(baseline.profile, hours, fit.gain[0]) - fit.gain[0] if cyclic else 0.0
    offset = weekly_offset(baseline.weekly, hours, limit / FAR) if cyclic else 0.0
    residual = y - baseline.origin - fitted - cycle - offset

    if cyclic and baseline.profile.announced and baseline.profile.weights[baseline.profile.hour % 24]:
        learn_week(baseline.weekly, offset + clip(residual, limit + 4 * baseline.magnitude), learning)
    if learning:
        error = residual if novel else clip(residual, limit * (1 + leverage))
        if cyclic:
            learn_profile(baseline.profile, fit.gain[0] + cycle + error)
        # Steps of the golden ratio, since a fixed stride could keep meeting the same phase of a cycle.
        baseline.turn = (baseline.turn + TURN) & 0xFFFF
        if young or novel or leverage > UNLIKE or baseline.turn < 0x10000 // ONE_IN:
            # A row that is odd in both its features and its target would tilt the fit for good (Cook's distance).
            influence = 0.0 if novel else 4 * (error / limit) ** 2 * distance / max(fit.rank, 1)
            _fit_row(baseline, columns, first, fitted + cycle + error, influence)
    if abs(residual) <= ROUNDING * (baseline.magnitude + size):
        return 0.0
    return residual / sqrt(1 + leverage) if leverage else residual


@kernel
def rebase(baseline: Baseline, intercept: int, shift: float, weight: float) -> None:
    """Accept a new level, and let the past count for `weight` events at most."""
    fit = baseline.fit
    weight = min(max(weight, 1e-6), baseline.weight)
    for j in range(baseline.columns.width):
        fit.precision[j] *= baseline.weight / weight
    if intercept:
        fit.gain[0] += shift
        shift_profile(baseline.profile, shift)
    else:
        baseline.origin += shift
    baseline.level += shift
    baseline.weight, baseline.solved = weight, 0
