"""The α-loss of one residual. α = 1, 1.5 and 2 avoid `pow`, which costs as much as half a fit."""

from math import copysign, sqrt
from typing import Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import root
from online.kernels.compiler.power import powers


@inline
def alpha_loss(residual: float, alpha: float) -> float:
    size = abs(residual)
    if alpha == 2:
        return size * size
    if alpha == 1:
        return size
    if alpha == 1.5:
        return size * sqrt(size)
    return size**alpha


@inline
def alpha_losses(residuals: Any, alpha: float) -> Any:
    """`alpha_loss` on lanes."""
    sizes = abs(residuals)
    if alpha == 2:
        return sizes * sizes
    if alpha == 1:
        return sizes
    if alpha == 1.5:
        return sizes * root(sizes)
    return powers(sizes, alpha)


@inline
def slope(residual: float, alpha: float) -> float:
    """ψ(r) = α·sign(r)·|r|^(α − 1)."""
    if alpha == 1:
        return copysign(1.0, residual)
    if alpha == 1.5:
        return copysign(1.5 * sqrt(abs(residual)), residual)
    return copysign(alpha * abs(residual) ** (alpha - 1), residual)


@inline
def curvature(residual: float, bandwidth: float, alpha: float) -> float:
    """ψ' averaged over a window. The raw second derivative is zero or infinite at α = 1."""
    return (slope(residual + bandwidth, alpha) - slope(residual - bandwidth, alpha)) / (2 * bandwidth)


@kernel
def _general_proximal_slope(size: float, leverage: float, alpha: float) -> float:
    # In v = z^(α − 1) the equation is convex and rising, so Newton's steps from above cannot overshoot.
    exponent, pull = 1 / (alpha - 1), leverage * alpha
    power, rest = size ** (alpha - 1), size
    if pull * power > size:
        power = size / pull
        rest = power**exponent
    for _ in range(60):
        if power <= 0:
            break
        change = (rest + pull * power - size) / (exponent * rest / power + pull)
        power -= change
        if change * exponent < 1e-3 * power:
            break
        rest = power**exponent
    return alpha * power


@inline
def proximal_slope(residual: float, leverage: float, alpha: float) -> float:
    """g = ψ(z), where z = argmin (z − r)²/(2q) + |z|^α is the residual left after learning: z = r − qg."""
    size = abs(residual)
    if size == 0:
        return 0.0
    if alpha == 1:
        result = 1.0 if size >= leverage else size / leverage
    elif alpha == 1.5:
        result = 1.5 * size / (sqrt(0.5625 * leverage**2 + size) + 0.75 * leverage)
    else:
        result = _general_proximal_slope(size, leverage, alpha)
    return copysign(result, residual)
