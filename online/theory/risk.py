"""The usable radius: an asymptotic bound on a fit's excess risk that holds at all times at once.

With A the summed curvature of the loss and V the variance of the summed score, the excess risk of the fit is
about S'A⁻¹S / 2n, where S is the score summed at the best parameters. Mixing exp(t'S − t'Vt/2) over a normal
law of t gives a martingale, and Ville's inequality then bounds that form for all n together.
"""

import numpy as np
from numpy.typing import ArrayLike

from online.theory.arguments import Values, at_least, positive, probability
from online.theory.search import least_events

# A mixture is tightest at some twenty times its ρ events. The shares of δ add up to less than 1.
_RUNGS = np.arange(12)
_RHOS = 100.0 * 10.0**_RUNGS
_SHARES = 1 / ((_RUNGS + 1) * (_RUNGS + 2))


def risk_radius(n: ArrayLike, delta: ArrayLike, dispersions: ArrayLike) -> Values:
    """The least, over ρ = 100, 1000, ..., of s (1 + ρ/n) (Σ ln(1 + n sᵢ/(s ρ)) + 2 ln(1/δ_ρ)) / 2n.

    `dispersions` holds sᵢ, the eigenvalues of A⁻¹V, along its last axis, and s is the largest. For squared loss
    and independent noise of variance σ², all k of them are 2σ². The j-th ρ gets δ_ρ = δ/(j(j + 1)).
    """
    return _radius(at_least("n", n, 1), probability("delta", delta), _spectrum(dispersions))


def risk_sample_complexity(eps: ArrayLike, delta: ArrayLike, dispersions: ArrayLike) -> Values:
    """The least n whose `risk_radius` is at most ε."""
    eps, delta, spectrum = positive("eps", eps), probability("delta", delta), _spectrum(dispersions)
    return least_events(lambda n: _radius(n, delta, spectrum) <= eps)


def _spectrum(dispersions: ArrayLike) -> Values:
    return np.atleast_1d(at_least("dispersions", dispersions, 0))


def _radius(n: Values, delta: Values, spectrum: Values) -> Values:
    largest = spectrum.max(axis=-1)
    relative = spectrum / np.maximum(largest, 1e-300)[..., None]
    spans = n[..., None] / _RHOS
    volumes = np.log1p(spans[..., None] * relative[..., None, :]).sum(axis=-1)
    boundaries = (1 + 1 / spans) * (volumes - 2 * np.log(delta[..., None] * _SHARES))
    return largest * boundaries.min(axis=-1) / (2 * n)
