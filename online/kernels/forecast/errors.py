"""The sizes of past forecasts' errors, and how they depend on what was forecast."""

from math import copysign, exp, sqrt

from online.kernels.compiler.jit import entry, kernel
from online.kernels.compiler.records import Integers, Vector

STEEPEST = 2.0  # the logarithm of the most that sizes may differ between the highest and the lowest forecast
DOUBT = 30.0  # independent errors at which half of a tilt is believed


@kernel
def _independent(errors: Vector) -> float:
    squares = changes = previous = 0.0
    for i in range(len(errors)):
        root = copysign(sqrt(abs(errors[i])), errors[i])  # which an incident sways less
        squares, changes, previous = squares + root**2, changes + (i > 0) * (root - previous) ** 2, root
    unlike = min(changes / (2 * squares), 1.0) if squares else 1.0  # 1 less their correlation
    return max(len(errors) * unlike / (2 - unlike), 1.0)


@kernel
def _tilt(sizes: Vector, forecasts: Vector, usual: float, extent: float) -> float:
    """From a regression of the sizes' roots on the forecasts."""
    roots = squares = joint = spread = 0.0
    for i in range(len(sizes)):
        roots, squares = roots + sqrt(sizes[i]), squares + sizes[i] ** 2
        joint += sqrt(sizes[i]) * (forecasts[i] - usual)
        spread += (forecasts[i] - usual) ** 2
    if not spread * roots * extent > 0:
        return 0.0
    tilt = min(max(2 * joint / spread * len(sizes) / roots, -STEEPEST / extent), STEEPEST / extent)
    return tilt * spread / (spread + squares)  # forecasts that differ by less than their errors say little


@entry("float64(float64[::1], int64[::1], float64[::1], float64[::1], float64[::1], float64[::1])")
def measure(
    series: Vector, targets: Integers, scatter: Vector, forecasts: Vector, sizes: Vector, shape: Vector
) -> float:
    """Fit |error| ∝ exp(tilt × (forecast − usual)), and fill `sizes` with the errors' sizes without that factor.

    `scatter` is added to the errors in turn. `shape` gets the tilt, and the usual, lowest and highest forecast.
    Returns how many independent errors these are worth, given how alike each is to the next.
    """
    count, usual, lowest, highest = len(targets), 0.0, forecasts[0], forecasts[0]
    for i in range(count):
        sizes[i] = series[targets[i]] - forecasts[i]
        usual += forecasts[i] / count
        lowest, highest = min(lowest, forecasts[i]), max(highest, forecasts[i])
    independent = _independent(sizes)
    for i in range(count):
        sizes[i] = abs(sizes[i] + scatter[i % len(scatter)] if len(scatter) else sizes[i])
    tilt = _tilt(sizes, forecasts, usual, highest - lowest) * independent / (independent + DOUBT)
    for i in range(count):
        sizes[i] *= exp(tilt * (usual - forecasts[i]))
    shape[0], shape[1], shape[2], shape[3] = tilt, usual, lowest, highest
    return independent
