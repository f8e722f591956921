"""Evidence of a change, as the wealth of gamblers who bet against "nothing has changed".

Each bet multiplies wealth by a factor whose mean is at most 1 on an unchanged stream, and is staked afresh
at every event: R ← (R + 1)·factor. The mean of such R's then takes at least T events, on average, to reach T
(Shin, Ramdas and Rinaldo, "E-detectors: a nonparametric framework for sequential change detection").
"""

from typing import Annotated, Any

import numpy as np

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, greater, join, lesser, load, store, total_of
from online.kernels.compiler.records import Record, Vector
from online.kernels.detect.usual import PAST_NEEDED, Usual, clip

LEVEL_BETS, NOISE_BETS, CORRECTION_BETS, BETS = 0, 4, 8, 16  # where each kind starts

# Bets against the stream's own past. With s the standardised residual, they pay (1 + a·s/8)^8 or
# (1 + b·s²/8)^8, which is close to a Gaussian likelihood ratio, over the mean of that on the stream so far.
# So the noise may have any shape.
SHIFTS = (0.5, -0.5, 1.2, -1.2)  # a
SPREADS = (0.12, 0.27, 0.4, 0.55)  # b
SCORE_LIMIT = 3.2
HOUSE_EDGE = 1.004  # covers the error of a learnt mean

# Bets that a correction points the right way. They need no past, so they find a model that was never right.
STAKE_LIMIT, PAYOFF_LIMIT = 0.45, 2.0
TOLERANCE = 0.06  # how far off centre a payoff may be, with nothing to correct

MOST_WEALTH = 1e24


def _gaussian_means(tilts: tuple[float, ...], power: int) -> tuple[float, ...]:
    points = np.linspace(-8, 8, 1601)
    payoffs = (1 + np.outer(np.clip(points, -SCORE_LIMIT, SCORE_LIMIT) ** power, tilts) / 8) ** 8
    # Rounded, so that the last bits do not depend on the machine's `exp`.
    return tuple(np.average(payoffs, axis=0, weights=np.exp(-(points**2) / 2)).round(4).tolist())


# A learnt mean is raised to these, so a return from a bias or from calm to plain noise wins nothing.
LEAST_LEVEL_MEANS, LEAST_NOISE_MEANS = _gaussian_means(SHIFTS, 1), _gaussian_means(SPREADS, 2)
# A young stream may not have shown its outliers yet, so two are added to the mean.
UNSEEN = tuple(2 * (1 + spread * SCORE_LIMIT**2 / 8) ** 8 for spread in SPREADS)


class Evidence(Record):
    means: Annotated[Vector, CORRECTION_BETS]
    wealth: Annotated[Vector, BETS]
    # As of the last review: each kind's part of the mean wealth.
    level: float
    noise: float
    correction: float
    # Since the wealth on noise passed what is needed: its highest, and how many blocks raised that.
    peak: float
    climbs: int


@inline
def _bet(evidence: Evidence, first: int, tilted: Any, least_mean: Any, doubt: Any, rate: float) -> None:
    payoff = 1 + tilted / 8
    payoff = payoff * payoff
    payoff = payoff * payoff
    payoff = payoff * payoff
    mean = load(evidence.means, first)
    mean = mean + rate * (payoff - mean)
    store(evidence.means, first, mean)
    factor = payoff / (HOUSE_EDGE * greater(mean + doubt, least_mean))
    store(evidence.wealth, first, (load(evidence.wealth, first) + 1) * factor)


@inline
def bet_against_past(evidence: Evidence, usual: Usual) -> None:
    score = clip(usual.white * usual.per_recent_core, SCORE_LIMIT)
    square = min(abs(usual.white * usual.per_core), SCORE_LIMIT) ** 2
    _bet(evidence, LEVEL_BETS, join(*SHIFTS) * score, join(*LEAST_LEVEL_MEANS), 0.0, usual.rate)
    least = 1 + (join(*LEAST_NOISE_MEANS) - 1) * usual.core_share
    _bet(evidence, NOISE_BETS, join(*SPREADS) * square, least, join(*UNSEEN) * usual.per_age, usual.rate)
    usual.bounded_squares += square


@inline
def bet_on_corrections(evidence: Evidence, first: int, stakes: Any, score: float) -> None:
    """Stake on four candidates, from number `first` on."""
    stakes, at = lesser(greater(stakes, -STAKE_LIMIT), STAKE_LIMIT), CORRECTION_BETS + first
    factor = 1 + stakes * clip(score, PAYOFF_LIMIT) - TOLERANCE * abs(stakes)
    store(evidence.wealth, at, (load(evidence.wealth, at) + 1) * factor)


@inline
def tally(evidence: Evidence, age: int, needed: float) -> float:
    """The mean wealth: about how many events an unchanged stream takes to show as much."""
    wealth = evidence.wealth
    for at in range(0, BETS, LANES):
        most = MOST_WEALTH if age >= PAST_NEEDED or at >= CORRECTION_BETS else 0.0
        store(wealth, at, lesser(load(wealth, at), most))
    evidence.level = total_of(load(wealth, LEVEL_BETS)) / BETS
    evidence.noise = total_of(load(wealth, NOISE_BETS)) / BETS
    evidence.correction = (
        total_of(load(wealth, CORRECTION_BETS) + load(wealth, CORRECTION_BETS + LANES)) / BETS
    )
    if evidence.noise < needed:
        evidence.peak, evidence.climbs = 0.0, 0
    elif evidence.noise > 2 * evidence.peak:
        evidence.peak, evidence.climbs = evidence.noise, evidence.climbs + 1
    return evidence.level + evidence.noise + evidence.correction


@kernel
def points_to_slopes(evidence: Evidence) -> bool:
    """Has far more been won on the features' slopes, the last two general candidates, than on the level?"""
    wealth, at = evidence.wealth, CORRECTION_BETS
    return wealth[at + 2] + wealth[at + 3] > 100 * (wealth[at] + wealth[at + 1] + BETS * evidence.level)


@kernel
def spend(evidence: Evidence) -> None:
    """What has been reported, or has passed, is no evidence of the next change."""
    for i in range(BETS):
        evidence.wealth[i] = 0.0
    evidence.level = evidence.correction = evidence.noise = 0.0
