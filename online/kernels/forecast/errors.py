"""The sizes of past forecasts' errors, and how they depend on what was forecast."""

from math import copysign, exp, inf, sqrt

from online.kernels.compiler.jit import entry
from online.kernels.compiler.records import Integers, Vector

STEEPEST = 2.0  # the logarithm of the most that sizes may differ between the highest and the lowest forecast
DOUBT = 30.0  # independent errors at which half of a tilt is believed


@entry("float64(float64[::1], int64[::1], float64[::1], float64[::1], float64[::1], float64[::1])")
def measure(
    series: Vector, targets: Integers, scatter: Vector, forecasts: Vector, sizes: Vector, shape: Vector
) -> float:
    """Fit |error| ∝ exp(tilt × (forecast − usual)), and fill `sizes` with the errors' sizes without that factor.

    `scatter` is added to the errors in turn. `shape` gets the tilt, and the usual, lowest and highest forecast.
    Returns how many independent errors these are worth, given how alike each is to the next.
    """
    count = len(targets)
    usual, lowest, highest = 0.0, inf if count else 0.0, -inf if count else 0.0
    previous = squares = changes = 0.0
    for i in range(count):
        error = series[targets[i]] - forecasts[i]
        signed = copysign(sqrt(abs(error)), error)
        squares, changes, previous = squares + signed**2, changes + (i > 0) * (signed - previous) ** 2, signed
        sizes[i] = abs(error + scatter[i % len(scatter)] if len(scatter) else error)
        usual, lowest, highest = (
            usual + forecasts[i] / count,
            min(lowest, forecasts[i]),
            max(highest, forecasts[i]),
        )
    unlike = min(changes / (2 * squares), 1.0) if squares else 1.0  # 1 less their correlation
    independent = max(count * unlike / (2 - unlike), 1.0)
    roots = joint = spread = tilt = 0.0
    for i in range(count):  # a regression of the roots, which an incident sways less
        roots += sqrt(sizes[i])
        joint += sqrt(sizes[i]) * (forecasts[i] - usual)
        spread += (forecasts[i] - usual) ** 2
    if spread * roots > 0 and highest > lowest:
        steepest = STEEPEST / (highest - lowest)
        tilt = (
            min(max(2 * joint / spread * count / roots, -steepest), steepest)
            * independent
            / (independent + DOUBT)
        )
    for i in range(count):
        sizes[i] *= exp(tilt * (usual - forecasts[i]))
    shape[0], shape[1], shape[2], shape[3] = tilt, usual, lowest, highest
    return independent
