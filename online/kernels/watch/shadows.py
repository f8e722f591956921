"""Models that predict the same events as the watched one, and serve nobody. One label scores both."""

from typing import Annotated

from online.kernels.compiler.jit import entry
from online.kernels.compiler.lanes import LANES, join, load, store
from online.kernels.compiler.records import Integers, Matrix, Record, Vector, Words
from online.kernels.detect.usual import BLOCK
from online.kernels.linear.columns import usable
from online.kernels.watch.releases import MEMORY, NAME_WORDS

KEPT = 4


class Shadow(Record):
    """A row of `Shadows.rows`. Its sums fade."""

    events: float
    seen_at: float
    weight: float
    sums: Annotated[Vector, LANES]  # as a version's
    served_error: float
    # Of its absolute error less the served one's. Blocks keep neighbouring events from counting apart.
    block: float
    difference: float
    squares: float


class Shadows(Record):
    rows: Annotated[Matrix, KEPT, Shadow.WORDS]
    names: Annotated[Integers, KEPT, NAME_WORDS]


@entry("void(float64[::1], float64[::1], float64[::1], float64[::1])")
def score_rows(words: Words, targets: Vector, served: Vector, predictions: Vector) -> None:
    shadow, keep = Shadow(words), 1 - 1 / MEMORY
    for i in range(len(targets)):
        y = targets[i]
        if not (usable(y) and usable(served[i]) and usable(predictions[i])):
            continue
        residual, served_error = y - predictions[i], abs(y - served[i])
        shadow.events, shadow.weight = shadow.events + 1, shadow.weight * keep + 1
        store(
            shadow.sums, 0, load(shadow.sums, 0) * keep + join(abs(residual), residual**2, residual, abs(y))
        )
        shadow.served_error = shadow.served_error * keep + served_error
        shadow.block += abs(residual) - served_error
        if shadow.events % BLOCK == 0:
            fade = 1 - BLOCK / MEMORY
            shadow.difference = shadow.difference * fade + shadow.block
            shadow.squares, shadow.block = shadow.squares * fade**2 + shadow.block**2, 0.0
