"""The sample of (|y| + R‖x‖)^α, which dominates the loss of every linear model with ‖θ‖ ≤ R.

The histogram holds the square of the bracket, so that no event needs a power. With the user's R, x and y are as
they came. Without it they are standardised on the first events, and R is `DEFAULT_RADIUS`.
"""

from math import sqrt
from typing import Annotated

from online.kernels.columns import Columns
from online.kernels.histogram import Histogram, count
from online.kernels.jit import inline, kernel
from online.kernels.records import Record, Vector

STANDARDISING_EVENTS = 100
DEFAULT_RADIUS = 2.0  # a fit on uncorrelated standardised columns has a norm of at most 1
SMALLEST_SPREAD = 1e-60
LARGEST_SQUARE = 1e300


class Envelope(Record):
    given_radius: float  # 0 if the user gave none
    events: int
    target_squares: float  # of the events in the histogram
    # While standardising, a centre holds a sum and a scale a sum of squares. Then a scale of 0 marks a constant.
    target_centre: float
    target_scale: float
    centre: Annotated[Vector, "width"]
    scale: Annotated[Vector, "width"]
    histogram: Histogram


@kernel
def _centre_and_scale(total: float, squares: float, latest: float, centred: int) -> tuple[float, float]:
    mean, mean_square = centred * total / STANDARDISING_EVENTS, squares / STANDARDISING_EVENTS
    variance = mean_square - mean * mean
    return (mean, 1 / sqrt(variance)) if variance > 1e-12 * mean_square else (centred * latest, 0.0)


@kernel
def _standardise(envelope: Envelope, columns: Columns, target: float) -> None:
    centre, scale, row, centred = envelope.centre, envelope.scale, columns.row, columns.intercept
    envelope.target_centre += target
    envelope.target_scale += target * target
    for j in range(columns.width):
        centre[j] += row[j]
        scale[j] += row[j] * row[j]
    if envelope.events == STANDARDISING_EVENTS:
        found = _centre_and_scale(envelope.target_centre, envelope.target_scale, target, centred)
        envelope.target_centre, envelope.target_scale = found
        for j in range(columns.width):
            centre[j], scale[j] = _centre_and_scale(centre[j], scale[j], row[j], centred if j else 0)


@inline
def _scale_of(value: float, scale: float) -> float:
    """What was constant at first takes its unit from its first move."""
    return 1 / max(abs(value), SMALLEST_SPREAD) if scale == 0 and value != 0 else scale


@inline
def add_size(envelope: Envelope, columns: Columns, target: float, origin: float) -> None:
    envelope.events += 1
    row, centre, scale, squares = columns.row, envelope.centre, envelope.scale, 0.0
    if envelope.given_radius:
        radius, y = envelope.given_radius, target + origin
        for j in range(columns.width):
            squares += (row[j] + columns.origin[j]) ** 2
    elif envelope.events > STANDARDISING_EVENTS:
        radius, y = DEFAULT_RADIUS, target - envelope.target_centre
        envelope.target_scale = _scale_of(y, envelope.target_scale)
        y *= envelope.target_scale
        for j in range(columns.width):
            value = row[j] - centre[j]
            if scale[j] == 0:
                scale[j] = _scale_of(value, 0.0)
            squares += (value * scale[j]) ** 2
    else:
        _standardise(envelope, columns, target)
        return
    envelope.target_squares += y * y
    count(envelope.histogram, min((abs(y) + radius * sqrt(squares)) ** 2, LARGEST_SQUARE))
