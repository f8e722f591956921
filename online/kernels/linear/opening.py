"""Finds a wild value among a stream's first, which came before any gate had a scale to judge it by.

Such a value shows in hindsight: the step to or from it dwarfs the geometric mean of the first few steps.
"""

from math import log
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Count, Flag, Matrix, Record, Vector
from online.kernels.linear.columns import OPENING_EVENTS, WARMUP_EVENTS, Columns
from online.kernels.linear.gate import DEVIATIONS

LAST, STEPS, LARGEST, TOTAL = range(4)  # of one series; sizes are logarithms, and STEPS counts from 1
TIE = 1e-9  # a relative change this small may be rounding
MOST_RESTARTS = 3


class FirstValues(Record):
    spoilt: Flag  # the model must start over
    restarts: Count
    target: Annotated[Vector, 4]
    features: Annotated[Matrix, "width", 4]


@kernel
def _shows_wild_value(series: Vector, value: float) -> bool:
    step = abs(value - series[LAST])
    series[LAST] = value
    if series[STEPS] == 0:
        series[STEPS] = 1.0
        return False
    if step <= TIE * abs(value):
        return False
    size, steps = log(step), series[STEPS]
    series[LARGEST] = max(series[LARGEST], size) if steps > 1 else size
    series[TOTAL] += size
    series[STEPS] += 1
    return series[LARGEST] - series[TOTAL] / steps > log(DEVIATIONS)


@kernel
def _inspect(opening: FirstValues, columns: Columns, raw: Vector, y: float) -> None:
    wild = opening.target[STEPS] <= OPENING_EVENTS and _shows_wild_value(opening.target, y)
    for j in range(columns.width if columns.count <= WARMUP_EVENTS else 0):
        series = opening.features[j]
        learnt = abs(raw[j] - columns.origin[j]) <= columns.reach[j] and not columns.coded[j]
        if series[STEPS] <= OPENING_EVENTS and learnt:
            wild |= _shows_wild_value(series, raw[j])
    opening.spoilt = wild and opening.restarts < MOST_RESTARTS


@inline
def inspect(opening: FirstValues, columns: Columns, raw: Vector, y: float) -> None:
    """Look at an event that `columns` has just taken in."""
    if columns.count <= WARMUP_EVENTS or opening.target[STEPS] <= OPENING_EVENTS:
        _inspect(opening, columns, raw, y)
