"""What a predicted stream would be, had it not changed.

The built-in predictor follows a change within a few events, so its own errors hardly show one. The baseline is
a least-squares fit to the user's features, without lags, plus the daily cycle. It stands still during an episode.
"""

from math import sqrt

from online.kernels.columns import Columns
from online.kernels.fit import Fit, predict, rotate
from online.kernels.jit import inline, kernel
from online.kernels.profile import Profile, expect, learn_profile, shift_profile
from online.kernels.records import Record
from online.kernels.usual import clip

# A fit of this weight learns only one event in eight, and those that are unlike the rest.
GROWN, GROWN_PER_COLUMN, UNLIKE = 1024.0, 100.0, 0.05
ROUNDING = 1e-12  # of a target


class Baseline(Record):
    columns: Columns  # the intercept and the user's features; only the row and its origin are used
    fit: Fit
    profile: Profile
    weight: float  # rows in the fit
    turn: int
    origin: float  # the first target
    level: float  # the mean target
    magnitude: float  # the mean absolute target

    # The latest event. Targets are measured from the origin.
    fitted: float
    cycle: float
    leverage: float
    novel: int  # 1 if it moved a feature that had never moved


@inline
def depart(baseline: Baseline, columns: Columns, first: int, added: int, y: float, hours: float) -> float:
    """How far a target lies from the baseline, shrunk where the baseline is itself unsure.

    The monitor added `added` columns from `first` on. `hours` is NaN for a stream without a daily cycle.
    """
    fit, row, width, novel = baseline.fit, baseline.columns.row, columns.width - added, False
    if baseline.weight == 0 and columns.intercept:
        baseline.origin = y
    for j in range(width):
        row[j] = columns.row[j if j < first else j + added]
    baseline.fitted, baseline.leverage = predict(fit, row, fit.innovation, width)
    if fit.rank < width:
        for j in range(width):
            novel |= fit.precision[j] == 0 and abs(fit.innovation[j]) > 1e-6 * abs(row[j]) > 0
    baseline.columns.width, baseline.novel = width, novel
    baseline.cycle = expect(baseline.profile, hours, fit.gain[0]) - fit.gain[0] if hours == hours else 0.0
    residual = y - baseline.origin - baseline.fitted - baseline.cycle
    return residual / sqrt(1 + baseline.leverage) if abs(residual) > ROUNDING * baseline.magnitude else 0.0


@kernel
def _fit_row(baseline: Baseline, columns: Columns, first: int, target: float, surprise: float) -> None:
    own = baseline.columns
    if baseline.fit.rank < own.width:
        for j in range(own.width):
            own.origin[j] = columns.origin[j if j < first else j + columns.width - own.width]
    # A row that is odd in both its features and its target would tilt the fit for good (Cook's distance).
    influence = 4 * surprise**2 * baseline.leverage * baseline.weight / max(baseline.fit.rank, 1)
    rotate(baseline.fit, own, own.row, target, influence if influence > 1 else 1.0, True)
    baseline.weight += 1
    baseline.level += (baseline.origin + target - baseline.level) / baseline.weight
    baseline.magnitude += (abs(baseline.origin + target) - baseline.magnitude) / baseline.weight


@inline
def learn_baseline(
    baseline: Baseline, columns: Columns, first: int, y: float, hours: float, limit: float
) -> None:
    """Learn the event that `depart` has just seen, with its error cut at `limit`."""
    fit, expected = baseline.fit, baseline.fitted + baseline.cycle
    error = y - baseline.origin - expected
    if not baseline.novel:
        error = clip(error, limit * (1 + baseline.leverage))
    if hours == hours:
        learn_profile(baseline.profile, fit.gain[0] + baseline.cycle + error)
    # Steps of the golden ratio, since a fixed stride could keep meeting the same phase of a cycle.
    baseline.turn = (baseline.turn + 40503) & 0xFFFF
    young = baseline.weight < max(GROWN, GROWN_PER_COLUMN * fit.rank)
    if young or baseline.turn < 0x2000 or baseline.leverage > UNLIKE or baseline.novel:
        _fit_row(baseline, columns, first, expected + error, 0.0 if baseline.novel else error / limit)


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
    baseline.level += shift
    baseline.weight = weight
