"""The exponential Orlicz norm τ = inf{t : E exp((|M|/t)^p) ≤ 2}: Fozunbal and Kalker's Definition 3.1."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from online.theory.arguments import Values, at_least, finite, positive

_MOST_ATOMS = 10**7


def orlicz_norm(source: Any, p: ArrayLike = 1.0, weights: ArrayLike | None = None) -> Values:
    """The norm of order `p` of a sample, with optional `weights`, or of a frozen scipy distribution.

    A distribution whose tail is heavier than exp(−x^p) has an infinite norm. A sample's norm is always
    finite; `largest_share` shows when it should not be believed.
    """
    if hasattr(source, "ppf"):
        if weights is not None:
            raise ValueError("weights go with a sample, not with a distribution")
        norms = np.vectorize(lambda p: _of_distribution(source, p), otypes=[float])
        return norms(positive("p", p))[()]
    sizes, ln_weights = _sample(source, weights)
    orders = positive("p", p)
    return np.reshape([_solve(sizes, ln_weights, order) for order in orders.flat], orders.shape)[()]


def largest_share(
    sample: ArrayLike, tau: ArrayLike, p: ArrayLike = 1.0, n: ArrayLike | None = None
) -> Values:
    """The largest event's share of Σ exp((|M|/τ)^p), a sum that is 2n when τ is the sample's norm.

    It falls to zero as n grows if the true norm is finite, and it does not if the tail is too heavy. If
    `sample` is only part of the events, such as their maximum, give their number `n`.
    """
    sizes = np.abs(finite("sample", sample))
    n = sizes.size if n is None else at_least("n", n, 1)
    return np.exp(np.minimum((sizes.max() / positive("tau", tau)) ** positive("p", p) - np.log(2 * n), 0))


def _sample(values: ArrayLike, weights: ArrayLike | None) -> tuple[Values, Values]:
    sizes = np.abs(finite("sample", values)).ravel()
    counts = np.ones(sizes.size) if weights is None else at_least("weights", weights, 0).ravel()
    if counts.size != sizes.size:
        raise ValueError(f"there are {counts.size} weights for {sizes.size} values")
    if not counts.any():
        raise ValueError("the sample is empty")
    return sizes[counts > 0], np.log(counts[counts > 0])


def _solve(sizes: Values, ln_weights: Values, p: float) -> float:
    """Newton's method on s = t^(−p). ln E exp(s·M^p) is convex, so from above it cannot overshoot."""
    largest = sizes.max()
    if largest == 0:
        return 0.0
    powers = (sizes / largest) ** p
    ln_weights = ln_weights - np.logaddexp.reduce(ln_weights) - math.log(2)
    with np.errstate(divide="ignore", over="ignore"):
        s = (-ln_weights / powers).min()  # where one term alone reaches 2
    for _ in range(200):
        terms = np.exp(ln_weights + s * powers)
        total = terms.sum()
        step = math.log(total) * total / (terms @ powers)
        s -= step
        if total < 1 + 1e-13:
            break
    return largest * s ** (-1 / p)


def _of_distribution(law: Any, p: float) -> float:
    if np.isnan(law.median()):
        raise ValueError("the distribution's parameters are not valid")
    with np.errstate(all="ignore"):
        if hasattr(law, "logpmf"):
            return _of_discrete(law, p)
        if _tail_is_heavier(law.logpdf, law, p):
            return math.inf
        nodes, ln_weights = _quadrature(law)
    return _solve(np.abs(nodes), ln_weights, p)


def _of_discrete(law: Any, p: float) -> float:
    if hasattr(getattr(law, "dist", law), "xk"):  # a table of values, which need not be integers
        table = getattr(law, "dist", law)
        return _solve(*_sample(table.xk - table.xk[0] + law.support()[0], table.pk), p)
    median = law.median()
    if _tail_is_heavier(lambda x: law.logpmf(median + np.round(x - median)), law, p):
        return math.inf
    low, high = law.support()
    reach = 200 * max(law.std(), 1.0)
    if min(high, median + reach) - max(low, median - reach) > _MOST_ATOMS:
        raise ValueError(f"the distribution has more than {_MOST_ATOMS:,} likely values; give a sample of it")
    atoms = np.arange(max(low, median - np.ceil(reach)), min(high, median + reach) + 1)
    ln_masses = law.logpmf(atoms)
    return _solve(np.abs(atoms[ln_masses > -np.inf]), ln_masses[ln_masses > -np.inf], p)


def _tail_is_heavier(ln_density: Any, law: Any, p: float) -> bool:
    """Whether −ln density grows more slowly than |x|^p, judged as far out as floats reach."""
    distances = max(law.isf(0.01) - law.ppf(0.01), np.spacing(abs(law.median()))) * 2.0 ** np.arange(300)
    for side, end in zip((-1, 1), law.support(), strict=True):
        decay = -ln_density(law.median() + side * distances)
        decay = decay[np.isfinite(decay) & (decay > 0)]
        # The allowance covers a polynomial factor in front of the exponential.
        if (
            np.isinf(end)
            and decay.size > 1
            and np.log2(decay[-1] / decay[-2]) < p * (1 - 1e-9 - 5 / decay[-1])
        ):
            return True
    return False


def _quadrature(law: Any) -> tuple[Values, Values]:
    """Gauss-Legendre nodes and log weights, on panels that shrink towards each end, the median and zero."""
    tails = 2.0 ** -np.arange(1, 50, 0.5)
    median, spread = law.median(), law.isf(0.25) - law.ppf(0.25)
    steps = spread * 2.0 ** np.arange(-40, 20, 0.25)
    edges = np.concatenate(
        [law.ppf(tails), law.isf(tails), median - steps, median + steps, -steps, steps, [0]]
    )
    edges = np.unique(np.clip(edges[np.isfinite(edges)], *law.support()))
    points, weights = np.polynomial.legendre.leggauss(16)
    half = np.diff(edges)[:, None] / 2
    nodes = edges[:-1, None] + half * (1 + points)
    ln_weights = np.log(half * weights) + law.logpdf(nodes)
    return nodes[np.isfinite(ln_weights)], ln_weights[np.isfinite(ln_weights)]
