"""Criterion (52), the code length, AIC and BIC of fitted candidates."""

import math

import numpy as np

from online import theory
from online.kernels.compiler.records import Vector

RANKED_BY = ("loss_complexity", "aic", "bic")
EXACT_FIT = 1e-9  # residuals below this share of the target's spread are rounding, and all count the same


def criteria(alpha: float, events: int, spread: float, losses: Vector, ranks: Vector) -> dict[str, Vector]:
    """Score candidates with these least losses and numbers of parameters. `spread` is the target's deviation.

    Rissanen leaves the parameter set Ω open. Here it is the models whose predictions stay within one `spread`
    of the target's mean, in root mean square. That ellipsoid holds every least-squares fit, and in units of
    `spread` its |Σ|^(1/2) |Ω| is the volume of the unit ball, whatever the columns' units and offsets.
    """
    scaled = np.maximum(losses / spread**alpha, events * EXACT_FIT**alpha)
    # The ball's volume underflows in a few hundred dimensions, so it is added as a logarithm.
    ln_volume = np.array([k / 2 * math.log(math.pi) - math.lgamma(k / 2 + 1) for k in ranks])
    complexity = theory.loss_complexity(alpha, events, ranks, scaled, volume=1)
    complexity += ln_volume / theory.lambda_tilde(alpha, events, ranks, scaled)
    units = events * math.log(spread)
    deviance = 2 * (
        events / alpha + events * np.log(theory.normaliser(alpha, events / (alpha * scaled))) + units
    )
    return {
        "loss_complexity": complexity * spread**alpha,
        "code_length": theory.nml_code_length(alpha, events, ranks, scaled, volume=1) + ln_volume + units,
        "aic": deviance + 2 * (ranks + 1),  # λ is a parameter too
        "bic": deviance + math.log(events) * (ranks + 1),
    }
