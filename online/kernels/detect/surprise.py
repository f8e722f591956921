"""Stage 3, the surprise: how rare is this departure for this stream?

It is measured in decades: 2 is one event in 100. Two quantiles of each gauge's past fix a power law, which is
followed out into the tail. Quantiles, unlike records, are not moved by an incident.
"""

from math import log
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import any_of, load, store, where
from online.kernels.compiler.records import Count, Record, Vector
from online.kernels.detect.departure import EVENT

# The 90% and 99% quantiles of Gaussian noise, in mean absolute errors. No stream is taken to be tamer.
GAUSSIAN_COMMON, GAUSSIAN_RARE = 2.06, 3.23
# The growth of a gauge's logarithm for each decade: from that of Gaussian noise to that of heavy tails.
LIGHTEST, HEAVIEST = 0.45, 0.7
ALERT = 3.75
REFRACTORY, TAIL, TAIL_MOST = 30.0, 1.5, 4.0
CAUTION1, CAUTION2, CAUTION3 = 0.0, 0.0, 1.0
MEMORY, PRIOR_EVENTS = 10000.0, 200.0
OUTLIER_SHARE = 0.002  # where outliers are this common, a spike must stand out from them
OUTLIER_MARGIN, OUTLIER_RATE, OUTLIER_STEP = 2.2, 1.0, 0.25


class Surprise(Record):
    count: Count
    bonus: float
    common: Annotated[Vector, 4] = GAUSSIAN_COMMON
    rare: Annotated[Vector, 4] = 1.2 * GAUSSIAN_RARE
    outlier: Annotated[Vector, 4] = GAUSSIAN_RARE  # a higher quantile still
    rests: Annotated[Vector, 4]  # events until the next outlier counts as another
    decades: Annotated[Vector, 4]  # of the latest event; signed like its gauges, and 0 if below 2


@inline
def _tracked(quantile: Any, sizes: Any, share: float, rate: float, least: float) -> Any:
    """A quantile rises when it is passed and sinks when it is not, in the ratio that leaves `share` above it."""
    moved = quantile * where(sizes > quantile, 1 + rate * (1 - share) / share, 1 - rate)
    return where(moved > least, moved, least)


@kernel
def _decades(surprise: Surprise, gauge: float, which: int) -> float:
    rare = surprise.rare[which]
    if abs(gauge) <= rare:
        return 0.0
    growth = min(max(log(rare / surprise.common[which]), LIGHTEST), HEAVIEST)
    decades = min(
        2 + log(abs(gauge) / rare) / growth,
        ALERT
        + log(
            abs(gauge)
            / (
                max(OUTLIER_MARGIN, min(TAIL * surprise.outlier[which] / rare, TAIL_MOST))
                * surprise.outlier[which]
            )
        )
        / growth,
    )
    decades = max(decades + surprise.bonus - (0.0, CAUTION1, CAUTION2, CAUTION3)[which], 2.0)
    return decades if gauge > 0 else -decades


@inline
def judge(surprise: Surprise, gauges: Any, learning: bool, fresh: bool) -> bool:
    """Fill `decades`. Returns False if no gauge is rare."""
    sizes, rare = abs(gauges), load(surprise.rare, 0)
    found = any_of(sizes > rare)
    store(surprise.decades, 0, 0.0)
    if found:
        store(surprise.decades, 0, gauges)
        for which in range(4):
            surprise.decades[which] = _decades(surprise, surprise.decades[which], which)
    if learning:
        surprise.count += 1
        rate = 0.5 / min(surprise.count + PRIOR_EVENTS, MEMORY)
        store(surprise.common, 0, _tracked(load(surprise.common, 0), sizes, 0.1, rate, GAUSSIAN_COMMON))
        store(surprise.rare, 0, _tracked(rare, sizes, 0.01, rate, GAUSSIAN_RARE))
        if fresh:
            rate = min(rate * OUTLIER_RATE, OUTLIER_SHARE * OUTLIER_STEP)
            outlier, rests = load(surprise.outlier, 0), load(surprise.rests, 0)
            sizes = where(rests > 0.0, 0.0, sizes)
            store(surprise.rests, 0, where(sizes > outlier, REFRACTORY, rests - 1))
            store(surprise.outlier, 0, _tracked(outlier, sizes, OUTLIER_SHARE, rate, GAUSSIAN_RARE))
    return found


@inline
def strongest(surprise: Surprise, sign: float) -> float:
    """The greatest surprise in one direction."""
    decades = surprise.decades
    return max(sign * decades[0], sign * decades[1], sign * decades[2], sign * decades[3])


@inline
def stands_out(surprise: Surprise, gauge: float) -> bool:
    """Is one event far beyond the stream's usual outliers?"""
    return abs(gauge) > OUTLIER_MARGIN * surprise.outlier[EVENT]
