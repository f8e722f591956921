"""Simple corrections to a prediction, and the share of recent loss that each removed out of sample."""

from math import sqrt
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, greater, join, least_of, load, store, total_of, where
from online.kernels.compiler.records import Matrix, Record, Vector
from online.kernels.detect.usual import BLOCK, TINY
from online.kernels.linear.fit import Fit
from online.kernels.linear.loss import alpha_loss, alpha_losses

# Candidates come four at a time. Every stream has a level and slopes, each at two speeds. A watched model also
# has the other four of `remedy.py`.
GENERAL, CANDIDATES = 0, 8
SHORT, MIDDLE, LONG, WINDOWS = range(4)
WINDOW_EVENTS = (32.0, 128.0, 512.0)
FAST_MEMORY, MEMORY = 32.0, 128.0  # of the level
FAST_EVENTS_PER_COLUMN, EVENTS_PER_COLUMN = 6.0, 24.0  # the memories of the slopes, for four columns or more
STANDARD_ERRORS = 1.5  # by which a window's share must pass the share that matters


class Corrections(Record):
    fast_level: float
    level: float
    # Running means of score × innovation. Innovations are orthogonal, so these are regressions too.
    fast_rate: float
    rate: float
    fast_slopes: Annotated[Vector, "width"]
    slopes: Annotated[Vector, "width"]

    block_loss: float
    block_gains: Annotated[Vector, CANDIDATES]
    losses: Annotated[Vector, WINDOWS]
    gains: Annotated[Matrix, WINDOWS, CANDIDATES]

    standing_share: float  # the long window's, over the thousands of events outside episodes

    # As of the last review.
    shares: Annotated[Vector, WINDOWS]  # of each window's best candidate


@inline
def follow_columns(
    corrections: Corrections, fit: Fit, width: int, weight: float, score: float
) -> tuple[float, float]:
    """Predict the score from the row's innovations, at two speeds; then learn it.

    `weight` is the fit's total weight: innovation² × precision × weight has mean 1.
    """
    innovations, precisions = fit.innovation, fit.precision
    fast_slopes, slopes = corrections.fast_slopes, corrections.slopes
    # A row far from the others would be extrapolated to, and would then rule the slopes.
    trust = min(1.0, (2 * fit.rank + 10) / (fit.leverage * weight + TINY))
    fast = slow = join(0.0, 0.0, 0.0, 0.0)
    scores = join(0.0, 1.0, 1.0, 1.0) * (score * trust)  # the level is followed apart
    for j in range(0, width, LANES):
        innovation, precision = load(innovations, j), load(precisions, j)
        fast_slope, slope = load(fast_slopes, j), load(slopes, j)
        pull, sample = innovation * precision, where(precision > 0.0, scores * innovation, 0.0)
        fast, slow = fast + fast_slope * pull, slow + slope * pull
        store(fast_slopes, j, fast_slope + corrections.fast_rate * (sample - fast_slope))
        store(slopes, j, slope + corrections.rate * (sample - slope))
        scores = join(1.0, 1.0, 1.0, 1.0) * (score * trust)
    return total_of(fast) * weight * trust, total_of(slow) * weight * trust


@inline
def score_candidates(
    corrections: Corrections, first: int, proposed: Any, residual: float, alpha: float
) -> None:
    """Credit four corrections, made before the residual was known, with the loss that they would have saved."""
    saved = alpha_loss(residual, alpha) - alpha_losses(residual - proposed, alpha)
    store(corrections.block_gains, first, load(corrections.block_gains, first) + saved)


@inline
def follow_level(corrections: Corrections, residual: float, alpha: float) -> None:
    corrections.block_loss += alpha_loss(residual, alpha)
    corrections.fast_level += (residual - corrections.fast_level) / FAST_MEMORY
    corrections.level += (residual - corrections.level) / MEMORY


@inline
def fold(corrections: Corrections, rank: int, usual_loss: float) -> None:
    """Move the block into the windows. A lull counts as the usual loss: a share of next to nothing is nothing."""
    block, losses = corrections.block_gains, corrections.losses
    for window in range(WINDOWS):
        rate, gains, best = 1 / WINDOW_EVENTS[window], corrections.gains[window], join(0.0, 0.0, 0.0, 0.0)
        losses[window] += rate * (corrections.block_loss - BLOCK * losses[window])
        for i in range(0, CANDIDATES, LANES):
            gain = (1 - BLOCK * rate) * load(gains, i) + rate * load(block, i)
            store(gains, i, gain)
            best = greater(gain, best)
        corrections.shares[window] = abs(least_of(0.0 - best)) / max(losses[window], usual_loss, TINY)
    for i in range(0, CANDIDATES, LANES):
        store(block, i, join(0.0, 0.0, 0.0, 0.0))
    columns = max(rank - 1, 4)
    corrections.block_loss = 0.0
    corrections.fast_rate = 1 / (FAST_EVENTS_PER_COLUMN * columns)
    corrections.rate = corrections.fast_rate * (FAST_EVENTS_PER_COLUMN / EVENTS_PER_COLUMN)


@kernel
def is_material(corrections: Corrections, min_share: float) -> bool:
    """Is some window's share above `min_share` by more than its chance error?"""
    # A small, lasting share keeps the evidence high, and would in time pass the bar by chance.
    caution = 2.0 if corrections.standing_share > min_share / 6 else 1.0
    for window in range(WINDOWS):
        error = (1 - min_share) * sqrt(2 * min_share / WINDOW_EVENTS[window])
        if corrections.shares[window] > min_share + caution * STANDARD_ERRORS * error:
            return True
    return False


@inline
def slope_size(slopes: Vector, rate: float, fit: Fit, width: int, weight: float) -> float:
    """The norm of the slopes in whitened columns, less what chance gives; never below chance's own spread."""
    squares, precision, directions = join(0.0, 0.0, 0.0, 0.0), fit.precision, max(fit.rank - 1, 0)
    for j in range(0, width, LANES):
        squares = squares + load(slopes, j) * load(slopes, j) * load(precision, j)
    return sqrt(max(total_of(squares) * weight - directions * rate / 2, 0.2 * sqrt(directions) * rate))


@kernel
def forget_corrections(corrections: Corrections, width: int) -> None:
    corrections.fast_level = corrections.level = 0.0
    for j in range(width):
        corrections.fast_slopes[j] = corrections.slopes[j] = 0.0
    for window in range(WINDOWS):
        corrections.shares[window], corrections.losses[window] = 0.0, corrections.losses[SHORT]
        for i in range(CANDIDATES):
            corrections.gains[window][i] = 0.0
