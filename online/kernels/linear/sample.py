"""A uniform sample of a stream's rows, and the exact α-loss fit to it. Only α < 2 needs them."""

from math import inf
from typing import Annotated

from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.lanes import LANES, join, load, total_of
from online.kernels.compiler.records import Below, Count, Matrix, Record, Size, Vector, Within, Words
from online.kernels.linear.columns import Columns
from online.kernels.linear.fit import Fit, back_substitute, clear, rotate
from online.kernels.linear.loss import alpha_loss

SAMPLE_ROWS = 2048
FIRST_ROWS = 256  # room doubles from here, so that a fleet of short streams stays small
MODULUS = 2**31 - 1


class Sample(Record):
    room: Annotated[int, Size("rows")]
    seen: Count
    random: Annotated[int, Below(MODULUS)]
    latest: Annotated[int, Within(-1, "rows")]  # where the latest event went; −1 if it was passed over
    targets: Annotated[Vector, "rows"]
    increments: Annotated[Vector, "rows"]  # what each event added to the recursion's L̂
    residuals: Annotated[Vector, "rows"]  # of the last exact fit
    rows: Annotated[Matrix, "rows", "width"]


@inline
def is_full(sample: Sample) -> bool:
    """True when the record needs more room before its next event."""
    return 0 < sample.room < SAMPLE_ROWS and sample.seen >= sample.room


@inline
def offer(sample: Sample, columns: Columns, target: float) -> None:
    """Vitter's algorithm R, on a Lehmer generator that is part of the state."""
    place = sample.seen
    sample.seen += 1
    if place >= SAMPLE_ROWS:
        sample.random = (sample.random + 1) * 48271 % MODULUS
        place = int(sample.random * (1 / MODULUS) * sample.seen)
    sample.latest = place if place < sample.room else -1
    if sample.latest >= 0:
        sample.targets[place] = target
        for j in range(columns.width):
            sample.rows[place][j] = columns.row[j]


@kernel
def _measure(fit: Fit, sample: Sample, count: int, width: int, alpha: float) -> float:
    coefficients, total = fit.scratch, 0.0
    for j in range(width):
        coefficients[j] = fit.gain[j]
    back_substitute(fit, coefficients, width)
    for i in range(count):
        fitted = join(0.0, 0.0, 0.0, 0.0)
        for j in range(0, width, LANES):
            fitted = fitted + load(coefficients, j) * load(sample.rows[i], j)
        residual = sample.residuals[i] = sample.targets[i] - total_of(fitted)
        total += alpha_loss(residual, alpha)
    return total


@kernel
def fit_exactly(fit: Fit, sample: Sample, columns: Columns, alpha: float) -> float:
    """The least α-loss on the sample, by iteratively reweighted least squares. Leaves its residuals."""
    count, loss, smoothing = min(sample.seen, sample.room), inf, 0.0
    for iteration in range(100):
        clear(fit, columns.width)
        for i in range(count):
            size = max(abs(sample.residuals[i]), smoothing)
            variance = size * size / alpha_loss(size, alpha) if iteration else 1.0
            rotate(fit, columns, sample.rows[i], sample.targets[i], variance, True)
        previous, loss = loss, _measure(fit, sample, count, columns.width, alpha)
        # Loose smoothing at first lets a row leave the fit's support; tight smoothing then finds the kink.
        smoothing = (loss / count) ** (1 / alpha) * max(0.5**iteration, 1e-7)
        # The price of learning grows with the rank, and each pass costs its square.
        enough = 0.002 * max(1.0, fit.rank**2 / 100) * loss / count
        if smoothing < 1e-60 or (iteration > 6 and previous - loss < enough):
            break
    return loss


class Solver(Record):
    """A copy of a sample, with the room to fit it apart from the stream."""

    columns: Columns
    sample: Sample
    fit: Fit


@entry("float64(float64[::1], float64)", nogil=True)
def solve(words: Words, alpha: float) -> float:
    solver = Solver(words)
    return fit_exactly(solver.fit, solver.sample, solver.columns, alpha)
