"""What a binned sample of the dominating function says about its tail."""

from math import sqrt
from typing import NamedTuple

from online import theory
from online.kernels.records import Vector

LEAST_EVENTS = 30  # fewer say nothing of a tail

VACUOUS = "The radius is vacuous: a bound as good holds without any data."
HEAVY = "One event dominates the estimate of the Orlicz norm, so the tails look too heavy for the theorem."
SIDE_CONDITIONS = "The side conditions of the theorem fail at this number of events."
TOO_FEW = "There are too few events to estimate the Orlicz norm."
NO_LOSS = "The dominating function has been zero on every event."


class Tail(NamedTuple):
    norm: float
    heavy: bool


def estimate_tail(values: Vector, counts: Vector, p: float) -> Tail:
    norm, events = float(theory.orlicz_norm(values, p, counts)), counts.sum()
    # Under a light tail the largest share falls with the number of events. Under a heavy one it does not.
    usual_share = max(0.05, 3 / sqrt(events))
    return Tail(norm, norm > 0 and bool(theory.largest_share(values, norm, p, events) > usual_share))
