"""Inverts a bound that falls with the number of events."""

from collections.abc import Callable

import numpy as np

from online.theory.arguments import Values


def least_events(is_enough: Callable[[Values], Values]) -> Values:
    """The least whole n that is enough, as a float: exact up to 2^53, and infinite past 2^1000."""
    with np.errstate(all="ignore"):
        reachable = is_enough(np.float64(2.0**1000))
        start = np.zeros(np.shape(reachable))
        octave = _bisect(lambda power: is_enough(2.0**power), start - 1, start + 1000)
        return np.where(reachable, _bisect(is_enough, np.floor(2.0 ** (octave - 1)), 2.0**octave), np.inf)[()]


def _bisect(is_enough: Callable[[Values], Values], low: Values, high: Values) -> Values:
    while True:
        middle = np.ceil(low / 2 + high / 2)
        if not ((low < middle) & (middle < high)).any():
            return high
        enough = is_enough(middle)
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
