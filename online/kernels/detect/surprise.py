"""Stage 3, the surprise: how rare is this departure for this stream?

It is measured in decades: 2 is one event in 100. Two quantiles of each gauge's past fix a power law, which is
followed out into the tail. Quantiles, unlike records, are not moved by an incident.
"""

from math import log, log10
from typing import Annotated, Any

from online.kernels.clock import DAY
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import any_of, greater, load, store, where
from online.kernels.compiler.records import Count, Record, Vector

ALERT, SPIKY = (
    3.75,
    4.0,
)  # decades for a departure, and for a spike: the best for metrics that operators labelled
SELDOM = 60 * DAY  # in a slow stream, what comes this seldom is surprise enough
# The 90% and 99% quantiles of Gaussian noise, in mean absolute errors. No stream is taken to be tamer.
GAUSSIAN_COMMON, GAUSSIAN_RARE = 2.06, 3.23
LIGHTEST, HEAVIEST = 0.45, 0.7  # a gauge's log grows so much a decade: in Gaussian noise, and in heavy tails
MEMORY, PRIOR_EVENTS = 10000.0, 200.0
# Outliers that come once in 500 events are a habit, which a departure must pass by a margin: the larger one
# where they lie far beyond the rest. Those within so many events are one.
OUTLIER_SHARE, LEAST_MARGIN, MOST_MARGIN, BURST = 0.002, 2.5, 4.0, 30.0


class Surprise(Record):
    count: Count
    common: Annotated[Vector, 4] = GAUSSIAN_COMMON  # type: ignore[assignment]
    rare: Annotated[Vector, 4] = 1.2 * GAUSSIAN_RARE  # type: ignore[assignment]
    outlier: Annotated[Vector, 4] = GAUSSIAN_RARE  # type: ignore[assignment]
    rests: Annotated[Vector, 4]  # events until the next outlier counts as another
    decades: Annotated[Vector, 4]  # of the latest event; signed like its gauges, and 0 if below 2


@inline
def _track(quantiles: Vector, sizes: Any, share: float, rate: float, least: float) -> None:
    """A quantile rises when it is passed and sinks when it is not, in the ratio that leaves `share` above it."""
    old = load(quantiles, 0)
    store(quantiles, 0, greater(old * where(sizes > old, 1 + rate * (1 / share - 1), 1 - rate), least))


@inline
def outlier_bar(surprise: Surprise, gauge: int) -> float:
    outlier = surprise.outlier[gauge]
    return outlier * min(max(1.5 * outlier / surprise.rare[gauge], LEAST_MARGIN), MOST_MARGIN)


@kernel
def _to_decades(surprise: Surprise, step: float) -> None:
    allowance = max(ALERT - log10(SELDOM / step), 0.0) if step else 0.0
    for gauge in range(4):
        size, rare, decades = abs(surprise.decades[gauge]), surprise.rare[gauge], 0.0
        if size > rare:
            growth = min(max(log(rare / surprise.common[gauge]), LIGHTEST), HEAVIEST)
            decades = min(
                2 + log(size / rare) / growth, ALERT + log(size / outlier_bar(surprise, gauge)) / growth
            )
            decades = max(decades + allowance, 2.0)
        surprise.decades[gauge] = decades if surprise.decades[gauge] > 0 else -decades


@inline
def judge(surprise: Surprise, gauges: Any, step: float, learning: bool, held: bool) -> bool:
    """Fill `decades`, for events `step` seconds apart. Returns False if no gauge is rare."""
    sizes = abs(gauges)
    found = any_of(sizes > load(surprise.rare, 0))
    store(surprise.decades, 0, gauges * (1.0 * found))
    if found:
        _to_decades(surprise, step)
    if learning:
        surprise.count += 1
        rate, rests = 0.5 / min(surprise.count + PRIOR_EVENTS, MEMORY), load(surprise.rests, 0)
        _track(surprise.common, sizes, 0.1, rate, GAUSSIAN_COMMON)
        _track(surprise.rare, sizes, 0.01, rate, GAUSSIAN_RARE)
        if not held:
            sizes = where(rests > 0.0, 0.0, sizes)
            store(surprise.rests, 0, where(sizes > load(surprise.outlier, 0), BURST, rests - 1))
            _track(surprise.outlier, sizes, OUTLIER_SHARE, min(rate, OUTLIER_SHARE / 4), GAUSSIAN_RARE)
    return found


@inline
def strongest(surprise: Surprise, sign: float) -> float:
    """The greatest surprise in one direction."""
    decades = surprise.decades
    return max(sign * decades[0], sign * decades[1], sign * decades[2], sign * decades[3])
