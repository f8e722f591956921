"""Loss complexity, and the lower bounds on loss that follow from it.

Equation numbers are those of Rissanen, "Complexity of Simple Nonlogarithmic Loss Functions". Throughout:

- `n` counts events and `k` parameters, the intercept included;
- `hindsight_loss` is L̂, the least total loss of a fixed linear model on those events;
- `det_sigma` is |Σ|, the determinant of the mean of x x', and `volume` is |Ω|, that of the parameter set;
- logarithms are natural.
"""

import numpy as np
from numpy.typing import ArrayLike

from online.theory.alpha_loss import fisher_information, mean_loss, normaliser
from online.theory.arguments import Values, at_least, exponent, positive


def ln_c(
    alpha: ArrayLike,
    lam: ArrayLike,
    n: ArrayLike,
    k: ArrayLike,
    volume: ArrayLike,
    det_sigma: ArrayLike = 1.0,
) -> Values:
    """ln C = (k/2) ln(nJ/2π) + ln(|Σ|^(1/2) |Ω|): the log of the number of models that n events tell apart.

    This is (45) as it follows from (55) and (82). The printed (45) has λ/π for λ²/2π at α = 1, and for α > 1
    it puts |Σ|^(1/2) |Ω| inside the first logarithm.
    """
    # J is λ^(2/α) times its value at λ = 1. Logarithms keep extreme units from overflowing.
    ln_information = np.log(fisher_information(alpha, 1.0)) + 2 / exponent(alpha) * np.log(
        positive("lam", lam)
    )
    resolution = at_least("k", k, 0) / 2 * (np.log(at_least("n", n, 1) / (2 * np.pi)) + ln_information)
    return resolution + np.log(positive("det_sigma", det_sigma)) / 2 + np.log(positive("volume", volume))


def _degrees_of_freedom(n: ArrayLike, k: ArrayLike) -> Values:
    return positive("n - k", at_least("n", n, 1) - at_least("k", k, 0))


def lambda_tilde(alpha: ArrayLike, n: ArrayLike, k: ArrayLike, hindsight_loss: ArrayLike) -> Values:
    """λ̃ = (n − k) / (α L̂), the λ that gives the shortest code (46)."""
    return _degrees_of_freedom(n, k) / (exponent(alpha) * positive("hindsight_loss", hindsight_loss))


def loss_complexity(
    alpha: ArrayLike,
    n: ArrayLike,
    k: ArrayLike,
    hindsight_loss: ArrayLike,
    volume: ArrayLike,
    det_sigma: ArrayLike = 1.0,
    lam: ArrayLike | None = None,
) -> Values:
    """L̂ + ln C / λ, in units of loss: (37) at the given `lam`, or (39) and criterion (52) at λ̃ without it."""
    lam = lambda_tilde(alpha, n, k, hindsight_loss) if lam is None else positive("lam", lam)
    return at_least("hindsight_loss", hindsight_loss, 0) + ln_c(alpha, lam, n, k, volume, det_sigma) / lam


def nml_code_length(
    alpha: ArrayLike,
    n: ArrayLike,
    k: ArrayLike,
    hindsight_loss: ArrayLike,
    volume: ArrayLike,
    det_sigma: ArrayLike = 1.0,
    lam: ArrayLike | None = None,
) -> Values:
    """λL̂ + n ln Z + ln C, in nats: minus the log of the normalised maximum-likelihood density (10).

    Losses at different α have different units; code lengths can be compared. Without `lam`, λ is λ̃.
    """
    lam = lambda_tilde(alpha, n, k, hindsight_loss) if lam is None else positive("lam", lam)
    complexity = loss_complexity(alpha, n, k, hindsight_loss, volume, det_sigma, lam)
    return lam * complexity + at_least("n", n, 1) * np.log(normaliser(alpha, lam))


def theorem1_bound(
    alpha: ArrayLike,
    lam: ArrayLike,
    n: ArrayLike,
    k: ArrayLike,
    volume: ArrayLike,
    det_sigma: ArrayLike = 1.0,
) -> Values:
    """(n − k)/(αλ) + ln C / λ: no predictor's worst-case mean total loss is lower, by (32).

    The first term is the mean of L̂ under the normalised maximum-likelihood law, by (16).
    """
    mean_hindsight_loss = _degrees_of_freedom(n, k) * mean_loss(alpha, lam)
    return loss_complexity(alpha, n, k, mean_hindsight_loss, volume, det_sigma, lam)


def theorem3_bound(
    alpha: ArrayLike,
    n: ArrayLike,
    k: ArrayLike,
    hindsight_loss: ArrayLike,
    volume: ArrayLike,
    det_sigma: ArrayLike = 1.0,
) -> Values:
    """L̂ + ln C(λ̃) / λ̃, equation (50).

    It bounds the mean total loss of any predictor under the worst law whose mean L̂ is at most the one given.
    A single stream can fall on either side.
    """
    return loss_complexity(alpha, n, k, hindsight_loss, volume, det_sigma)


def theorem4_bound(
    alpha: ArrayLike, lam: ArrayLike, n: ArrayLike, k: ArrayLike, eps: ArrayLike = 0.0
) -> Values:
    """n/(αλ) + (k − ε) ln n / (2λ): equation (53) times n, so a total like the other bounds.

    It bounds the mean total loss of any predictor, for large n and all parameters but a set of vanishing
    volume. It does not depend on |Ω|.
    """
    n, parameters = at_least("n", n, 1), at_least("k", k, 0) - at_least("eps", eps, 0)
    return n * mean_loss(alpha, lam) + parameters * np.log(n) / (2 * positive("lam", lam))
