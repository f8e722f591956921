"""The density that the α-loss induces: p(y) = exp(−λ|y − ŷ|^α) / Z.

Equation numbers are those of Rissanen, "Complexity of Simple Nonlogarithmic Loss Functions".
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from online.theory.arguments import Values, exponent, positive

_gamma = np.vectorize(math.gamma, otypes=[float])  # importing scipy.special would slow a first report


def distribution(alpha: ArrayLike, lam: ArrayLike, prediction: ArrayLike = 0.0) -> Any:
    """The law (41) of one target as a frozen `scipy.stats.gennorm`: Laplace at α = 1, normal at α = 2."""
    from scipy.stats import gennorm

    alpha = exponent(alpha)
    return gennorm(alpha, loc=prediction, scale=positive("lam", lam) ** (-1 / alpha))


def density(y: ArrayLike, alpha: ArrayLike, lam: ArrayLike, prediction: ArrayLike = 0.0) -> Values:
    """exp(−λ|y − prediction|^α) / Z, equation (41)."""
    return distribution(alpha, lam, prediction).pdf(y)


def normaliser(alpha: ArrayLike, lam: ArrayLike) -> Values:
    """Z = 2 Γ(1/α) / (α λ^(1/α)), equation (40)."""
    alpha = exponent(alpha)
    return 2 * _gamma(1 / alpha) / (alpha * positive("lam", lam) ** (1 / alpha))


def mean_loss(alpha: ArrayLike, lam: ArrayLike) -> Values:
    """E|y − ŷ|^α = 1/(αλ), equation (43)."""
    return 1 / (exponent(alpha) * positive("lam", lam))


def fisher_information(alpha: ArrayLike, lam: ArrayLike) -> Values:
    """J = α² λ^(2/α) Γ(2 − 1/α) / Γ(1/α), the information in one event about its location.

    This is equation (83), in a form that also holds at α = 1.
    """
    alpha = exponent(alpha)
    return alpha**2 * positive("lam", lam) ** (2 / alpha) * _gamma(2 - 1 / alpha) / _gamma(1 / alpha)
