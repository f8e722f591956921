"""Yamanishi's extended stochastic complexity, −(1/λ) ln ∫ π(θ) exp(−λ L(θ)) dθ: Rissanen's equation (1)."""

import numpy as np
from numpy.typing import ArrayLike

from online.theory.arguments import Values, at_least, exponent, finite, positive

_DRAWS = 2**12
_ROUNDS = 4
_TAIL_DEGREES = 10  # the proposal is a Student law, whose tails cover those of the integrand
_CELLS_AT_ONCE = 2**22


def extended_complexity(losses: ArrayLike, lam: ArrayLike, prior: ArrayLike | None = None) -> Values:
    """Equation (1) for a finite class, whose members' total losses run along the last axis of `losses`.

    `prior` holds their weights, in any scale; the default is uniform. The result lies between the least loss
    and that loss plus ln(1/its prior)/λ.
    """
    from scipy.special import logsumexp

    totals, lam = np.atleast_1d(finite("losses", losses)), positive("lam", lam)
    weights = np.ones(totals.shape[-1]) if prior is None else at_least("prior", prior, 0)
    if np.shape(weights)[-1:] != totals.shape[-1:]:
        raise ValueError(f"prior must have one weight for each of the {totals.shape[-1]} losses")
    weights = weights / positive("the sum of prior", weights.sum(axis=-1, keepdims=True))
    return -logsumexp(-np.expand_dims(lam, -1) * totals, b=weights, axis=-1) / lam


def linear_extended_complexity(
    X: ArrayLike, y: ArrayLike, alpha: ArrayLike, lam: ArrayLike, prior_scale: ArrayLike = 1.0
) -> Values:
    """Equation (1) for the predictors θ'x, with independent normal priors of deviation `prior_scale` on θ.

    `X` has one row per event; add a column of ones for an intercept. `prior_scale` is one number, or one per
    column. The result is exact at α = 2. Below 2 the integral is taken by importance sampling on a fixed
    Sobol sequence.
    """
    columns, targets = finite("X", X), finite("y", y)
    if columns.ndim != 2 or targets.shape != columns.shape[:1] or not columns.size:
        raise ValueError(
            f"X must be a matrix with one row per entry of y, not {columns.shape} for {targets.shape}"
        )
    columns = columns * positive("prior_scale", prior_scale)  # the prior is now standard normal
    integrate = np.vectorize(lambda alpha, lam: -_ln_evidence(columns, targets, alpha, lam) / lam)
    return integrate(exponent(alpha), positive("lam", lam))[()]


def _ridge(X: Values, y: Values, weights: Values) -> tuple[Values, Values]:
    """The minimiser of Σ weights·r²/2 + ‖θ‖²/2, and the triangular root of that form's curvature."""
    k = X.shape[1]
    rows = np.vstack([np.column_stack([X, y]) * np.sqrt(weights)[:, None], np.eye(k, k + 1)])
    root: Values = np.linalg.qr(rows, mode="r")
    return np.linalg.solve(root[:k, :k], root[:k, k]), root[:k, :k]


def _ln_evidence(X: Values, y: Values, alpha: float, lam: float) -> float:
    theta, root = _ridge(X, y, np.full(len(y), 2 * lam ** (2 / alpha)))
    if alpha == 2:
        return -lam * np.sum((y - X @ theta) ** 2) - theta @ theta / 2 - np.linalg.slogdet(root)[1]
    smallest = 1e-3 * lam ** (-1 / alpha)
    for _ in range(50):  # reweighted least squares, to centre the proposal near the mode
        residuals = np.maximum(np.abs(y - X @ theta), smallest)
        theta, _ = _ridge(X, y, lam * alpha * residuals ** (alpha - 2))
    return _importance_sample(X, y, alpha, lam, theta, np.linalg.inv(root))


def _importance_sample(
    X: Values, y: Values, alpha: float, lam: float, centre: Values, spread: Values
) -> float:
    from scipy import special, stats

    n, k = X.shape
    uniform = stats.qmc.Sobol(k + 1, seed=0).random(_DRAWS)
    draws = special.ndtri(uniform[:, 1:]) / np.sqrt(
        stats.chi2.ppf(uniform[:, :1], _TAIL_DEGREES) / _TAIL_DEGREES
    )
    ln_proposal = stats.multivariate_t(np.zeros(k), df=_TAIL_DEGREES).logpdf(draws)
    for _ in range(_ROUNDS):  # each round moves the proposal towards the moments that the last one found
        thetas = centre + draws @ spread.T
        parts = np.array_split(thetas, min(_DRAWS, 1 + n * _DRAWS // _CELLS_AT_ONCE))
        losses = np.concatenate([(np.abs(y - part @ X.T) ** alpha).sum(axis=1) for part in parts])
        ln_weights = stats.norm.logpdf(thetas).sum(axis=1) - lam * losses - ln_proposal
        estimate = special.logsumexp(ln_weights) - np.log(_DRAWS) + np.linalg.slogdet(spread)[1]
        weights = special.softmax(ln_weights)
        trust = 1 / (1 + 4 * k * weights @ weights)  # few effective draws say little about k moments
        shift = weights @ draws
        covariance = (weights * (draws - shift).T) @ (draws - shift)
        centre = centre + trust * spread @ shift
        spread = spread @ np.linalg.cholesky(trust * covariance + (1 - trust) * np.eye(k))
    return estimate
