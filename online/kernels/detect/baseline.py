"""What a stream's features say that its value should be.

The built-in predictor follows a change within a few events, so its own errors hardly show one. The baseline is
a least-squares fit to the user's features, without lags. It stands still during an incident.
"""

from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, join, load, total_of
from online.kernels.compiler.records import Flag, Record, Vector
from online.kernels.detect.usual import clip
from online.kernels.linear.columns import Columns
from online.kernels.linear.fit import Fit, back_substitute, predict, rotate
from online.kernels.predict.lags import Lags, added_columns
from online.kernels.predict.predictor import Predictor

# A fit of this weight learns only some events: one in so many, and those that are unlike the rest.
GROWN, GROWN_PER_COLUMN, UNLIKE = 1024.0, 100.0, 0.05
ONE_IN, TURN = 16, 40503
FORGOTTEN = 1e-4  # events


class Baseline(Record):
    columns: Columns  # the intercept and the user's features; only the row and its origin are used
    fit: Fit
    weight: float  # rows in the fit
    turn: int
    origin: float  # the first target

    coefficients: Annotated[Vector, "width"]
    solved: Flag  # 1 while they are those of the fit

    # Of the latest row.
    fitted: float
    size: float  # of the terms behind it, which sets the rounding
    leverage: float
    distance: float  # squared, by Mahalanobis
    novel: Flag  # 1 if it moves a feature that had never moved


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


@inline
def whitener(baseline: Baseline, model: Predictor, lags: Lags) -> tuple[Fit, float]:
    """A fit to the user's features that has the latest row's innovations, and its total weight."""
    if lags.watching or (model.columns.intercept and added_columns(lags) == 0):
        return model.long, 1 / model.long.precision[0] if model.long.precision[0] > 0 else 0.0
    return baseline.fit, baseline.weight


@inline
def _is_young(baseline: Baseline) -> bool:
    return baseline.weight < max(GROWN, GROWN_PER_COLUMN * baseline.fit.rank)


@inline
def fit_row(baseline: Baseline, model: Predictor, lags: Lags, y: float) -> float:
    """The fitted value of the row that `model` has just learnt."""
    fit, columns = baseline.fit, model.columns
    if baseline.weight == 0 and columns.intercept:
        baseline.origin = y
    width = baseline.columns.width = columns.width - added_columns(lags)
    whitened, weight = whitener(baseline, model, lags)
    baseline.distance, baseline.leverage, baseline.novel = whitened.leverage * weight, 0.0, 0
    familiar = width == columns.width and columns.intercept and fit.rank == model.long.rank
    if familiar and not _is_young(baseline) and baseline.distance < UNLIKE * baseline.weight:
        baseline.fitted, baseline.size = _fitted_quickly(baseline, columns)
    else:
        baseline.fitted, baseline.novel = _fitted(baseline, columns, lags.first_column)
        baseline.leverage, baseline.distance = fit.leverage, fit.leverage * baseline.weight
        baseline.size = max(baseline.size, abs(baseline.fitted))
    return baseline.origin + baseline.fitted


@inline
def learn_row(baseline: Baseline, model: Predictor, lags: Lags, error: float, limit: float) -> None:
    """Learn the latest row's error, cut at `limit`."""
    novel, leverage = baseline.novel, baseline.leverage
    error = error if novel else clip(error, limit * (1 + leverage))
    # Steps of the golden ratio, since a fixed stride could keep meeting the same phase of a cycle.
    baseline.turn = (baseline.turn + TURN) & 0xFFFF
    if _is_young(baseline) or novel or leverage > UNLIKE or baseline.turn < 0x10000 // ONE_IN:
        # A row that is odd in both its features and its target would tilt the fit for good (Cook's distance).
        influence = 0.0 if novel else 4 * (error / limit) ** 2 * baseline.distance / max(baseline.fit.rank, 1)
        _fit_row(baseline, model.columns, lags.first_column, baseline.fitted + error, influence)


@kernel
def loosen(baseline: Baseline) -> None:
    """Let the past count for next to nothing."""
    weight = min(FORGOTTEN, baseline.weight)
    for j in range(baseline.columns.width if weight else 0):
        baseline.fit.precision[j] *= baseline.weight / weight
    baseline.weight, baseline.solved = weight, 0
