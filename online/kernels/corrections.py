"""Simple corrections to a prediction, and the share of recent loss that each removed out of sample."""

from math import sqrt
from typing import Annotated

import numpy as np

from online.kernels.fit import Fit
from online.kernels.jit import inline, kernel
from online.kernels.loss import alpha_loss
from online.kernels.records import Record, Vector
from online.kernels.usual import BLOCK, TINY

CANDIDATES = 10
# Those before FAST_LEVEL are also bet on.
LEVEL, FAST_LINEAR, LINEAR, RESCALING, RETIMING, FAST_HOURLY, HOURLY, FAST_LEVEL, RECENT_FIT, LONG_FIT = range(CANDIDATES)
WINDOWS = 3
WINDOW_EVENTS = np.array([32.0, 128.0, 512.0])
FAST_MEMORY, MEMORY = 32.0, 128.0
FAST_EVENTS_PER_COLUMN, EVENTS_PER_COLUMN = 6.0, 20.0
STANDARD_ERRORS = 1.5  # by which a window's share must pass the share that matters


class Corrections(Record):
    proposed: Annotated[Vector, CANDIDATES]  # for the event in hand, before its residual is learnt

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
    gains: Annotated[Vector, WINDOWS * CANDIDATES]

    # As of the last review.
    shares: Annotated[Vector, WINDOWS]  # of each window's best candidate
    leader: int  # the best candidate of the middle window
    leader_share: float  # what the leader before it removed in the last block


@inline
def follow_columns(
    corrections: Corrections, fit: Fit, width: int, weight: float, score: float
) -> tuple[float, float]:
    """Predict the score from the row's innovations, at two speeds; then learn it.

    `weight` is the fit's total weight: innovation² × precision × weight has mean 1.
    """
    innovation, precision = fit.innovation, fit.precision
    fast_slopes, slopes = corrections.fast_slopes, corrections.slopes
    fast = slow = distance = 0.0
    for j in range(1, width):
        pull = innovation[j] * precision[j]
        fast += fast_slopes[j] * pull
        slow += slopes[j] * pull
        distance += innovation[j] * pull
    # A row far from the others would be extrapolated to, and would then rule the slopes.
    trust = min(1.0, (2 * fit.rank + 10) / (distance * weight + TINY))
    fast_rate, rate = corrections.fast_rate, corrections.rate
    for j in range(1, width):
        sample = score * trust * innovation[j] if precision[j] > 0 else 0.0
        fast_slopes[j] += fast_rate * (sample - fast_slopes[j])
        slopes[j] += rate * (sample - slopes[j])
    return fast * weight * trust, slow * weight * trust


@inline
def score_candidates(corrections: Corrections, residual: float, alpha: float) -> None:
    proposed, gains = corrections.proposed, corrections.block_gains
    loss = alpha_loss(residual, alpha)
    corrections.block_loss += loss
    if alpha == 2:
        for i in range(CANDIDATES):
            gains[i] += proposed[i] * (2 * residual - proposed[i])
    else:
        for i in range(CANDIDATES):
            gains[i] += loss - alpha_loss(residual - proposed[i], alpha)
    corrections.fast_level += (residual - corrections.fast_level) / FAST_MEMORY
    corrections.level += (residual - corrections.level) / MEMORY


@kernel
def fold(corrections: Corrections, rank: int, usual_loss: float) -> None:
    """Move the block into the windows. A lull counts as the usual loss: a share of next to nothing is nothing."""
    block, gains = corrections.block_gains, corrections.gains
    leader = corrections.leader % CANDIDATES
    corrections.leader_share = block[leader] / (BLOCK * max(corrections.losses[1], usual_loss, TINY))
    for window in range(WINDOWS):
        rate, first, best = 1 / WINDOW_EVENTS[window], window * CANDIDATES, 0.0
        corrections.losses[window] += rate * (corrections.block_loss - BLOCK * corrections.losses[window])
        for i in range(CANDIDATES):
            gains[first + i] += rate * (block[i] - BLOCK * gains[first + i])
            best = max(best, gains[first + i])
        corrections.shares[window] = best / max(corrections.losses[window], usual_loss, TINY)
    for i in range(CANDIDATES):
        block[i] = 0.0
        if gains[CANDIDATES + i] > gains[CANDIDATES + leader]:
            leader = i
    corrections.leader, corrections.block_loss = leader, 0.0
    corrections.fast_rate = 1 / max(FAST_MEMORY * 0.75, FAST_EVENTS_PER_COLUMN * (rank - 1))
    corrections.rate = 1 / max(MEMORY * 0.75, EVENTS_PER_COLUMN * (rank - 1))


@kernel
def material_share(corrections: Corrections, min_share: float) -> float:
    """The largest share that is above `min_share` by more than its window's chance error; else 0."""
    result = 0.0
    for window in range(WINDOWS):
        error = (1 - min_share) * sqrt(2 * min_share / WINDOW_EVENTS[window])
        if corrections.shares[window] > min_share + STANDARD_ERRORS * error:
            result = max(result, corrections.shares[window])
    return result


@kernel
def forget_corrections(corrections: Corrections, width: int) -> None:
    corrections.fast_level = corrections.level = 0.0
    for j in range(width):
        corrections.fast_slopes[j] = corrections.slopes[j] = 0.0
    for window in range(WINDOWS):
        corrections.shares[window] = 0.0
        corrections.losses[window] = corrections.losses[0]
    for i in range(WINDOWS * CANDIDATES):
        corrections.gains[i] = 0.0


@kernel
def slope_size(slopes: Vector, rate: float, fit: Fit, width: int, weight: float) -> float:
    """The norm of the slopes in whitened columns, less what chance gives; never below chance's own spread."""
    total, directions = 0.0, max(fit.rank - 1, 0)
    for j in range(1, width):
        total += slopes[j] ** 2 * fit.precision[j]
    return sqrt(max(total * weight - directions * rate / 2, 0.2 * sqrt(directions) * rate))
