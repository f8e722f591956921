"""Evidence of a change, as the wealth of gamblers who bet against "nothing has changed".

Each bet multiplies wealth by a factor whose mean is at most 1 on an unchanged stream, and is staked afresh
at every event: R ← (R + 1)·factor. The mean of such R's then takes at least T events, on average, to reach T
(Shin, Ramdas and Rinaldo, "E-detectors: a nonparametric framework for sequential change detection").
"""

from typing import Annotated

import numpy as np

from online.kernels.corrections import FAST_LEVEL
from online.kernels.jit import inline, kernel
from online.kernels.records import Record, Vector
from online.kernels.usual import Usual, clip

# Bets against the stream's own past. With s the standardised residual, each pays (1 + (a·s + b·s²)/8)^8, close
# to a Gaussian likelihood ratio, over the mean of that on the stream so far: so the noise may have any shape.
LEVEL_BETS, PAST_BETS = 4, 8
SHIFTS = np.array([0.5, -0.5, 1.2, -1.2, 0.0, 0.0, 0.0, 0.0])  # a
SPREADS = np.array([0.0, 0.0, 0.0, 0.0, 0.12, 0.27, 0.4, 0.55])  # b
SCORE_LIMIT = 3.2
HOUSE_EDGE = 1.004  # covers the error of a learnt mean
PAST_NEEDED = 96  # events

# Bets that a correction points the right way. They need no past, so they find a model that was never right.
CORRECTION_BETS = FAST_LEVEL
STAKE_LIMIT, PAYOFF_LIMIT = 0.45, 2.0
TOLERANCE = 0.06  # how far off centre a payoff may be, with nothing to correct

BETS = PAST_BETS + CORRECTION_BETS
MOST_WEALTH = 1e18


def _gaussian_means() -> Vector:
    points = np.linspace(-8, 8, 1601)
    scores = np.clip(points, -SCORE_LIMIT, SCORE_LIMIT)[:, None]
    payoffs = (1 + (SHIFTS * scores + SPREADS * scores**2) / 8) ** 8
    # Rounded, so that the last bits do not depend on the machine's `exp`.
    return np.average(payoffs, axis=0, weights=np.exp(-(points**2) / 2)).round(4)


# A learnt mean is raised to this, so a return from a bias or from calm to plain noise wins nothing.
GAUSSIAN_MEANS = _gaussian_means()


class Evidence(Record):
    means: Annotated[Vector, PAST_BETS]
    past: Annotated[Vector, PAST_BETS]
    corrections: Annotated[Vector, CORRECTION_BETS]
    # As of the last review, in events: how long an unchanged stream takes to show as much.
    level: float
    correction: float
    noise: float


@inline
def bet_against_past(evidence: Evidence, usual: Usual) -> None:
    score = clip(usual.white * usual.per_recent_core, SCORE_LIMIT)
    square = min((usual.white * usual.per_core) ** 2, SCORE_LIMIT**2)
    means, wealth, rate = evidence.means, evidence.past, usual.rate
    for i in range(PAST_BETS):
        payoff = 1 + SHIFTS[i] / 8 * score + SPREADS[i] / 8 * square
        payoff *= payoff
        payoff *= payoff
        payoff *= payoff
        mean = means[i] + rate * (payoff - means[i])
        means[i] = mean
        wealth[i] = (wealth[i] + 1) * payoff / (HOUSE_EDGE * max(mean, GAUSSIAN_MEANS[i]))
    usual.bounded_squares += square


@inline
def bet_on_correction(evidence: Evidence, bet: int, stake: float, payoff: float) -> None:
    stake = clip(stake, STAKE_LIMIT)
    factor = 1 + stake * payoff - TOLERANCE * abs(stake)
    evidence.corrections[bet] = (evidence.corrections[bet] + 1) * factor


@kernel
def tally(evidence: Evidence, age: int) -> float:
    """Sum the wealth by what it was bet on, and return the mean over all bets."""
    level = noise = correction = 0.0
    for i in range(PAST_BETS):
        evidence.past[i] = min(evidence.past[i], MOST_WEALTH) if age >= PAST_NEEDED else 0.0
        if i < LEVEL_BETS:
            level += evidence.past[i]
        else:
            noise += evidence.past[i]
    for i in range(CORRECTION_BETS):
        evidence.corrections[i] = min(evidence.corrections[i], MOST_WEALTH)
        correction += evidence.corrections[i]
    evidence.level, evidence.noise, evidence.correction = level / BETS, noise / BETS, correction / BETS
    return (level + noise + correction) / BETS


@kernel
def spend(evidence: Evidence) -> None:
    """What has been reported, or has passed, is no evidence of the next change."""
    for i in range(PAST_BETS):
        evidence.past[i] = 0.0
    for i in range(CORRECTION_BETS):
        evidence.corrections[i] = 0.0
    evidence.level = evidence.correction = evidence.noise = 0.0
