"""Turns arguments into arrays, and refuses those outside a formula's domain."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

Values: TypeAlias = Any  # a float where every argument is a number, else an array of their broadcast shape


def _checked(name: str, value: ArrayLike, low: float, high: float, closed: bool, rule: str) -> Values:
    try:
        values = np.asarray(value, dtype=np.float64)[()]
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number or an array of numbers, not {value!r:.60}") from None
    valid = (low <= values) & (values <= high) if closed else (low < values) & (values < high)
    if not (valid.all() if valid.ndim else valid):
        raise ValueError(f"{name} must be {rule}, not {np.extract(~valid, values)[0]:g}")
    return values


def finite(name: str, value: ArrayLike) -> Values:
    return _checked(name, value, -np.inf, np.inf, False, "finite")


def positive(name: str, value: ArrayLike) -> Values:
    return _checked(name, value, 0, np.inf, False, "positive and finite")


def at_least(name: str, value: ArrayLike, low: float) -> Values:
    return _checked(name, value, low, 1.7976931348623157e308, True, f"finite and at least {low:g}")


def probability(name: str, value: ArrayLike) -> Values:
    return _checked(name, value, 0, 1, False, "strictly between 0 and 1")


def exponent(alpha: ArrayLike) -> Values:
    return _checked("alpha", alpha, 1, 2, True, "between 1 and 2")
