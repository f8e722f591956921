"""From the block sums of a fit's scores to the eigenvalues of A⁻¹V, allowing for autocorrelation."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from online.kernels.compiler.records import Vector
from online.kernels.ledger.histogram import Histogram, contents
from online.kernels.ledger.scores import TRAIL_DECAY, ScoreSums
from online.kernels.linear.fit import Fit

LEAST_INDEPENDENT_BLOCKS = 16
MOST_TRAIL = 3.0  # of a possible 1/(1 − TRAIL_DECAY); past it, the correlation outlasts the trail
LEAST_TIES = 10


class Dispersion(NamedTuple):
    eigenvalues: Vector
    widening: float  # the factor in the largest that is owed to correlation between blocks


def dispersion(scores: ScoreSums, fit: Fit, alpha: float) -> Dispersion | None:
    """None if the scores stay correlated for too long to tell."""
    precision = fit.precision
    active = precision.nonzero()[0]
    squares = scores.squares[active[:, None], active]
    variances = np.maximum(squares.diagonal(), 1e-300)
    near, far = scores.with_previous[active] / variances, scores.with_trail[active] / variances
    far -= 1 / sqrt((1 - TRAIL_DECAY**2) * scores.blocks)  # its deviation for independent blocks
    if far.max() > MOST_TRAIL:
        return None
    # The long-run variance over a block's own: as if the blocks were AR(1), or by their sum with the trail,
    # which sees a weak, slow component that neighbours alone would miss.
    near = near.clip(0, 1 - 1e-9)
    widening = np.maximum((1 + near) / (1 - near), 1 + 2 * far / (1 - far * (1 - TRAIL_DECAY)))
    if scores.blocks < LEAST_INDEPENDENT_BLOCKS * widening.max():
        return None
    widening += (widening - 1) * 2 * np.sqrt(2 * widening / scores.blocks)  # two errors of its own estimate
    scales = np.sqrt(precision[active] * [widening, np.ones_like(widening)])
    wide, plain = np.linalg.eigvalsh(squares * scales[:, :, None] * scales[:, None, :]).clip(0)
    return Dispersion(
        wide * (curvature_unit(fit, alpha) * fit.count / scores.events),
        wide[-1] / plain[-1] if plain[-1] else 1.0,
    )


def widening_for_ties(losses: Histogram, fit: Fit, alpha: float, radius: float) -> float:
    """Where many targets equal the fit, as counts do, the risk grows like |δ|^α and not like δ²."""
    if alpha == 2 or not radius:
        return 1.0
    window = fit.unit * fit.bandwidth
    edges, counts = contents(losses)
    tied, near = (counts[edges <= reach**alpha].sum() for reach in (window / 4, window))
    if tied < LEAST_TIES + near / 2:  # a smooth density puts a quarter of them there
        return 1.0
    least_curvature = near / counts.sum() * alpha * window ** (alpha - 2)
    return 1 + tied / counts.sum() * (2 * radius / least_curvature) ** (alpha / 2) / radius


def curvature_unit(fit: Fit, alpha: float) -> float:
    """A, the summed curvature of the loss, is this times the fit's R'DR."""
    return 2.0 if alpha == 2 else fit.unit ** (alpha - 2)
