"""The sample of (|y| + R‖x‖)^α, which dominates the loss of every linear model with ‖θ‖ ≤ R.

The histogram holds the square of the bracket, so that no event needs a power. With the user's R, x and y are as
they came. Without it they are standardised on the first events, and R is `DEFAULT_RADIUS`.
"""

from math import sqrt
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, add_product, any_of, join, load, total_of, where
from online.kernels.compiler.records import Record, Vector
from online.kernels.ledger.histogram import Histogram, count
from online.kernels.linear.columns import Columns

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


@kernel
def _wake(envelope: Envelope, columns: Columns) -> None:
    for j in range(columns.width):
        envelope.scale[j] = _scale_of(columns.row[j] - envelope.centre[j], envelope.scale[j])


@inline
def add_size(envelope: Envelope, columns: Columns, target: float, origin: float) -> None:
    envelope.events += 1
    row, centre, scale, squares = columns.row, envelope.centre, envelope.scale, join(0.0, 0.0, 0.0, 0.0)
    if envelope.given_radius:
        radius, y = envelope.given_radius, target + origin
        for j in range(0, columns.width, LANES):
            values = load(row, j) + load(columns.origin, j)
            squares = add_product(squares, values, values)
    elif envelope.events > STANDARDISING_EVENTS:
        radius, y = DEFAULT_RADIUS, target - envelope.target_centre
        envelope.target_scale = _scale_of(y, envelope.target_scale)
        y *= envelope.target_scale
        for j in range(0, columns.width, LANES):
            values = load(row, j) - load(centre, j)
            if any_of(where(load(scale, j) == 0, values, 0.0) != 0):
                _wake(envelope, columns)
            values = values * load(scale, j)
            squares = add_product(squares, values, values)
    else:
        _standardise(envelope, columns, target)
        return
    envelope.target_squares += y * y
    count(envelope.histogram, min((abs(y) + radius * sqrt(total_of(squares))) ** 2, LARGEST_SQUARE))
