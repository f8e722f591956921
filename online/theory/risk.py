"""The usable radius: an asymptotic bound on a fit's excess risk that holds at all times at once.

With A the summed curvature of the loss and V the variance of the summed score, the excess risk of the fit is
about S'A⁻¹S / 2n, where S is the score summed at the best parameters. Mixing exp(t'S − t'Vt/2) over a normal
law of t gives a martingale, and Ville's inequality then bounds S'V⁻¹S for all n together.
"""

import numpy as np
from numpy.typing import ArrayLike

from online.theory.arguments import Values, at_least, positive, probability
from online.theory.search import least_events

MIXTURE_EVENTS = 100.0  # ρ: the boundary is tightest at some ten times this many events


def mixture_boundary(n: ArrayLike, k: ArrayLike, delta: ArrayLike, rho: ArrayLike = MIXTURE_EVENTS) -> Values:
    """(1 + ρ/n) (k ln(1 + n/ρ) + 2 ln(1/δ)): the time-uniform counterpart of a χ²(k) quantile."""
    return _boundary(
        at_least("n", n, 1), at_least("k", k, 0), probability("delta", delta), positive("rho", rho)
    )


def risk_radius(
    n: ArrayLike, k: ArrayLike, delta: ArrayLike, dispersion: ArrayLike, rho: ArrayLike = MIXTURE_EVENTS
) -> Values:
    """dispersion · boundary / 2n, where `dispersion` is the largest eigenvalue of A⁻¹V.

    For squared loss and independent noise of variance σ², the dispersion is 2σ².
    """
    return (
        at_least("dispersion", dispersion, 0) * mixture_boundary(n, k, delta, rho) / (2 * at_least("n", n, 1))
    )


def risk_sample_complexity(
    eps: ArrayLike, k: ArrayLike, delta: ArrayLike, dispersion: ArrayLike, rho: ArrayLike = MIXTURE_EVENTS
) -> Values:
    """The least n whose `risk_radius` is at most ε."""
    eps, dispersion = positive("eps", eps), at_least("dispersion", dispersion, 0)
    shape = at_least("k", k, 0), probability("delta", delta), positive("rho", rho)
    return least_events(lambda n: dispersion * _boundary(n, *shape) / (2 * n) <= eps)


def _boundary(n: Values, k: Values, delta: Values, rho: Values) -> Values:
    return (1 + rho / n) * (k * np.log1p(n / rho) - 2 * np.log(delta))
