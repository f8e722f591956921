"""How far the risk of an empirical risk minimiser can be above the best, when the loss is unbounded.

Equation numbers are those of Fozunbal and Kalker, "Decision Making with Side Information and Unbounded Loss
Functions". Throughout:

- `n` counts independent events, `eps` is an excess risk and `delta` a probability of failure;
- `tau` is the Orlicz norm, of order `p`, of a function that dominates the loss less its infimum;
- `d` and `growth` bound the growth function: G(2n) ≤ d ln(growth·e·n/d). `growth` is 2 for a class of VC
  dimension d. Regression on k parameters takes d = k + 1 and `growth` 4, since its level sets are unions of
  two half-spaces; the paper's VC dimension of k + 1 is too small.
- `slack` picks the factor f of (24). The paper's, 1 − 4/(εn), depends on the units of the loss. The default,
  1 − 4c/(εn), does not.
"""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from online.theory.arguments import Values, at_least, positive, probability
from online.theory.search import least_events

Slack: TypeAlias = Literal["scale_free", "paper"]


def growth_bound(n: ArrayLike, d: ArrayLike, growth: ArrayLike = 2) -> Values:
    """The bound (20) on G(2n), the log of the number of ways in which level sets can split 2n events."""
    return _growth(at_least("n", n, 1), *_class_size(d, growth))


def lemma32_probability(
    n: ArrayLike,
    eps: ArrayLike,
    c: ArrayLike,
    d: ArrayLike,
    growth: ArrayLike = 2,
    slack: Slack = "scale_free",
) -> Values:
    """Lemma 3.2: bounds the chance that some empirical risk is ε/2 from its mean, for losses cut at `c`.

    It is 4 exp(G(2n) − (ε − 2c/n)² n / 4c²), and 1 where that is more or n < 8c²/ε².
    The paper has 2/n for 2c/n.
    """
    n, eps, c = at_least("n", n, 1), positive("eps", eps), positive("c", c)
    margin = np.maximum(eps - 2 * (c if _is_scale_free(slack) else 1) / n, 0)
    ln_bound = np.log(4) + growth_bound(n, d, growth) - (margin / c) ** 2 * n / 4
    return np.exp(np.minimum(ln_bound, 0) * (n >= 8 * (c / eps) ** 2))


def decay_exponent(p: ArrayLike) -> Values:
    """q = p/(2 + p). The tail probability falls like exp(−(decay constant · n)^q)."""
    p = positive("p", p)
    return p / (2 + p)


def decay_constant(eps: ArrayLike, tau: ArrayLike) -> Values:
    """ε²/(16τ²). The tail probability falls like exp(−(decay constant · n)^q)."""
    return (positive("eps", eps) / (4 * positive("tau", tau))) ** 2


def truncation_level(n: ArrayLike, eps: ArrayLike, tau: ArrayLike, p: ArrayLike) -> Values:
    """c = (τ^p ε² n / 16)^(1/(2 + p)), the level at which the proof of Theorem 3.1 cuts the loss."""
    p = positive("p", p)
    return positive("tau", tau) * (decay_constant(eps, tau) * at_least("n", n, 1)) ** (1 / (2 + p))


def tail_integral(c: ArrayLike, tau: ArrayLike, p: ArrayLike) -> Values:
    """2 ∫ exp(−(x/τ)^p) dx from c on, or (2τ/p) Γ(1/p, (c/τ)^p): bounds the risk that the cut hides."""
    tau, p = positive("tau", tau), positive("p", p)
    return 2 * tau / p * np.exp(_ln_upper_gamma(1 / p, (at_least("c", c, 0) / tau) ** p))


def side_conditions_hold(n: ArrayLike, eps: ArrayLike, tau: ArrayLike, p: ArrayLike) -> Values:
    """Whether Theorem 3.1 applies: (c/τ)^p ≥ 2, and the tail integral is under ε/8.

    The paper bounds that integral in a way that needs p ≥ 1. This condition serves for every p > 0.
    """
    u = (decay_constant(eps, tau) * at_least("n", n, 1)) ** decay_exponent(p)
    return _applies(at_least("n", n, 1), u, positive("p", p))


def tail_probability(
    n: ArrayLike,
    eps: ArrayLike,
    tau: ArrayLike,
    p: ArrayLike,
    d: ArrayLike,
    growth: ArrayLike = 2,
    slack: Slack = "scale_free",
) -> Values:
    """Theorem 3.1: P(excess risk > ε) ≤ (2n + 4 exp G(2n)) exp(−f² (c/τ)^p).

    It is 1 where that is more, or where the side conditions fail.
    """
    problem = positive("eps", eps), positive("tau", tau), positive("p", p), *_class_size(d, growth)
    return np.exp(_ln_tail(at_least("n", n, 1), *problem, _is_scale_free(slack)))


def erm_radius(
    n: ArrayLike,
    delta: ArrayLike,
    tau: ArrayLike,
    p: ArrayLike,
    d: ArrayLike,
    growth: ArrayLike = 2,
    slack: Slack = "scale_free",
    time_uniform: bool = False,
) -> Values:
    """The ε at which `tail_probability` is δ; infinite where the side conditions fail there.

    It holds for one n, chosen beforehand. `time_uniform` spends δ/(n(n + 1)) on each n, so it holds for all.
    """
    n, tau, p = at_least("n", n, 1), positive("tau", tau), positive("p", p)
    ln_delta = np.log(probability("delta", delta)) - time_uniform * (np.log(n) + np.log1p(n))
    needed = np.sqrt(_ln_factor(n, *_class_size(d, growth)) - ln_delta)  # f·√u must reach this
    with np.errstate(over="ignore"):
        root = needed + 1 / np.sqrt(n) if _is_scale_free(slack) else _root_with_paper_slack(needed, n, tau, p)
        eps = 4 * tau * root ** (1 + 2 / p) / np.sqrt(n)
    return np.where(_applies(n, root**2, p), eps, np.inf)[()]


def sample_complexity(
    eps: ArrayLike,
    delta: ArrayLike,
    tau: ArrayLike,
    p: ArrayLike,
    d: ArrayLike,
    growth: ArrayLike = 2,
    slack: Slack = "scale_free",
) -> Values:
    """Equation (30): the least n whose `tail_probability` is at most δ; a float, since it can pass 2^63."""
    problem = positive("eps", eps), positive("tau", tau), positive("p", p), *_class_size(d, growth)
    ln_delta, scale_free = np.log(probability("delta", delta)), _is_scale_free(slack)
    return least_events(lambda n: _ln_tail(n, *problem, scale_free) <= ln_delta)


def sample_complexity_eq31(
    eps: ArrayLike, delta: ArrayLike, tau: ArrayLike, p: ArrayLike, d: ArrayLike
) -> Values:
    """The paper's estimate (31): the large root of n = (16τ²/ε²) (ln((2 + 4e²)/δ) + d ln n)^(1/q)."""
    ln_scale, q, d = -np.log(decay_constant(eps, tau)), decay_exponent(p), at_least("d", d, 1)
    constant = np.log((2 + 4 * np.e**2) / probability("delta", delta))
    ln_n = np.float64(1e6)
    for _ in range(10_000):  # from above, the iteration falls to the largest root
        ln_n, previous = np.maximum(ln_scale + np.log(constant + d * ln_n) / q, 0), ln_n
        if np.all(previous - ln_n < 1e-14):
            break
    with np.errstate(over="ignore"):
        return np.exp(ln_n)


def _is_scale_free(slack: str) -> bool:
    if slack not in ("scale_free", "paper"):
        raise ValueError(f"slack must be 'scale_free' or 'paper', not {slack!r}")
    return slack == "scale_free"


def _class_size(d: ArrayLike, growth: ArrayLike) -> tuple[Values, Values]:
    return at_least("d", d, 1), at_least("growth", growth, 2)


def _growth(n: Values, d: Values, growth: Values) -> Values:
    """Sauer's bound needs more points than d. With fewer, every split may occur."""
    return np.where(growth * n > d, d * (1 + np.log(growth * n / d)), 2 * n * np.log(2))[()]


def _ln_factor(n: Values, d: Values, growth: Values) -> Values:
    return np.logaddexp(np.log(2 * n), np.log(4) + _growth(n, d, growth))


def _ln_tail(
    n: Values, eps: Values, tau: Values, p: Values, d: Values, growth: Values, scale_free: bool
) -> Values:
    u = np.exp(p / (2 + p) * (np.log(n) + 2 * np.log(eps / (4 * tau))))  # (c/τ)^p
    f = np.maximum(1 - (1 / np.sqrt(u * n) if scale_free else 4 / (eps * n)), 0)
    return np.where(_applies(n, u, p), np.minimum(_ln_factor(n, d, growth) - f**2 * u, 0), 0)


def _applies(n: Values, u: Values, p: Values) -> Values:
    """The side conditions, in terms of u = (c/τ)^p: u ≥ 2 and Γ(1/p, u) < p u^(1/2 + 1/p) / (4√n)."""
    large, u = u >= 2, np.maximum(u, 2)
    # Γ(s, u) ≤ 2 u^(s − 1) exp(−u) once u ≥ 2s. That nearly always settles it, without importing scipy.
    surely = (u * p >= 2) & (u + 1.5 * np.log(u) > np.log(8 * np.sqrt(n) / p))
    if np.all(surely | ~large):
        return large & surely
    return large & (_ln_upper_gamma(1 / p, u) < np.log(p / (4 * np.sqrt(n))) + (0.5 + 1 / p) * np.log(u))


def _ln_upper_gamma(s: Values, u: Values) -> Values:
    from scipy.special import gammaincc, gammaln

    with np.errstate(divide="ignore"):
        return gammaln(s) + np.log(gammaincc(s, u))


def _root_with_paper_slack(needed: Values, n: Values, tau: Values, p: Values) -> Values:
    """Solve r − r^(−2/p)/(τ√n) = needed for r = √u. The left side is concave, so Newton's steps rise."""
    root = np.maximum(needed, (tau * np.sqrt(n)) ** (-p / (2 + p)))
    for _ in range(60):
        lost = root ** (-2 / p) / (tau * np.sqrt(n))
        root = root + (needed + lost - root) / (1 + 2 / p * lost / root)
    return root
