"""Four powers at once, to about 12 digits, in little more than the time of one `pow`."""

from math import factorial, log, sqrt
from typing import Any

from online.kernels.compiler.jit import inline
from online.kernels.compiler.lanes import add_product, binary_exponent, greater, lesser, two_to, where

SMALLEST, LARGEST = 1e-100, 1e150
WHOLE = 1.5 * 2.0**52  # adding this rounds away the fraction
ROOT_2 = sqrt(2)

# log2 m = t·P(t²), with t = (m − 1)/(m + 1); and 2^f = Q(f). Both are Taylor series, four terms to a row.
LOG_TERMS = tuple(tuple(2 / ((2 * n + 1) * log(2)) for n in range(row, row + 4)) for row in (0, 4))
EXP_TERMS = tuple(tuple(log(2) ** n / factorial(n) for n in range(row, row + 4)) for row in (0, 4, 8))


@inline
def _cubic(x: Any, square: Any, terms: tuple[float, ...]) -> Any:
    return add_product(terms[0] + terms[1] * x, square, terms[2] + terms[3] * x)


@inline
def powers(sizes: Any, exponent: float) -> Any:
    """For an exponent from 0 to 2. A size below `SMALLEST` counts as 0, and one above `LARGEST` as that."""
    bounded = lesser(greater(sizes, SMALLEST), LARGEST)
    octaves = binary_exponent(bounded * ROOT_2)
    middle = two_to(octaves)
    t = (bounded - middle) / (bounded + middle)
    x = t * t
    square = x * x
    series = add_product(_cubic(x, square, LOG_TERMS[0]), square * square, _cubic(x, square, LOG_TERMS[1]))
    logarithm = add_product(octaves * exponent, t * exponent, series)

    whole = (logarithm + WHOLE) - WHOLE
    x = logarithm - whole
    square = x * x
    series = add_product(_cubic(x, square, EXP_TERMS[1]), square * square, _cubic(x, square, EXP_TERMS[2]))
    series = add_product(_cubic(x, square, EXP_TERMS[0]), square * square, series)
    return where(sizes < SMALLEST, 0.0, series * two_to(whole))
