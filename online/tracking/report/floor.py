"""The hindsight floor L̂: the least loss that a fixed linear model has on a stream's events."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from online.kernels.linear.fit import Fit
from online.kernels.linear.sample import SAMPLE_ROWS, Solver, solve
from online.kernels.stream import Stream
from online.predictors.model_state import ModelState

STANDARD_ERRORS = 4
LEAST_GAP = 0.01  # of the mean loss


class Floor(NamedTuple):
    total: float  # over all events
    since_warmup: float
    fit: Fit  # holds the coefficients
    approximate: bool


def ledger_fit(stream: Stream) -> Fit:
    return stream.ledger.fit if stream.ledger.separate else stream.model.long


def floor_of(state: ModelState) -> Floor:
    stream = Stream(state.words)
    ledger, fit = stream.ledger, ledger_fit(stream)
    recursion = Floor(fit.loss, ledger.floor, fit, False)
    if ledger.alpha == 2:
        return recursion

    sample = ledger.sample if ledger.separate else stream.model.sample
    solver = Solver.allocate(width=state.sizes["width"], rows=sample.room)
    solver.columns.copy_from(stream.model.columns)
    solver.sample.copy_from(sample)
    total = solve.call(solver.words, ledger.alpha)
    if fit.count <= SAMPLE_ROWS:
        return Floor(total, max(total - ledger.warmup_floor, 0.0), solver.fit, False)

    # After a shift the recursion misstates L̂. Compare it, row by row, with the exact fit to the sample.
    gaps = sample.increments - np.abs(solver.sample.residuals) ** ledger.alpha
    mean_loss, unseen = total / SAMPLE_ROWS, 1 - SAMPLE_ROWS / fit.count
    optimism = unseen * fit.rank * ledger.alpha * mean_loss / (2 * SAMPLE_ROWS)  # k/(2λ), as in Theorem 4
    error = float(gaps.std()) * sqrt(unseen / SAMPLE_ROWS)
    bias = abs(gaps.mean() - optimism) - optimism - LEAST_GAP * mean_loss
    # On a stationary stream the two fits differ by about √(k/n) of the noise on each row.
    shifted = np.abs(gaps).mean() > (0.1 + 3 * sqrt(fit.rank / SAMPLE_ROWS)) * mean_loss
    if bias <= (1 if shifted else STANDARD_ERRORS) * error:
        # A shift near either end shows in few rows of the sample, but the alarm has seen it.
        alerted = stream.alarm.fired[0] > 0 and not stream.history.watching
        return recursion._replace(fit=solver.fit if shifted else fit, approximate=bool(shifted or alerted))
    # Scale the recursion's total, which has seen every outlier, unless the plain mean is the steadier estimate.
    recursive_mean = float(sample.increments.mean())
    steady = recursive_mean / 2 < mean_loss < 2 * recursive_mean
    total = (mean_loss + optimism) * (fit.loss / recursive_mean if steady else fit.count)
    return Floor(total, max(total - ledger.warmup_floor, 0.0), solver.fit, True)
