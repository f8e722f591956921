"""What a binned sample of the dominating function says about its tail."""

from math import log, sqrt
from typing import NamedTuple

from online import theory
from online.kernels.compiler.records import Vector

LEAST_EVENTS = 30  # fewer say nothing of a tail
SURPRISE = 8.0  # in nats; an exponential tail gives as much once in 3,000 samples

VACUOUS = "The radius is vacuous: a bound as good holds without any data."
HEAVY = "The tails look too heavy for the theorem: the Orlicz norm may well be infinite."
SIDE_CONDITIONS = "The side conditions of the theorem fail at this number of events."
TOO_FEW = "There are too few events to estimate the Orlicz norm."
NO_LOSS = "The dominating function has been zero on every event."


class Tail(NamedTuple):
    norm: float
    heavy: bool


def estimate_tail(values: Vector, counts: Vector, p: float) -> Tail:
    """`values` rise, and each was seen `counts` times."""
    norm, events = float(theory.orlicz_norm(values, p, counts)), counts.sum()
    # Under a light tail the largest share falls with the number of events. Under a heavy one it does not.
    usual_share = max(0.05, 3 / sqrt(events))
    dominated = norm > 0 and bool(theory.largest_share(values, norm, p, events) > usual_share)
    return Tail(norm, dominated or outruns_exponential(values, counts, p))


def outruns_exponential(values: Vector, counts: Vector, p: float) -> bool:
    """Is the largest of values^p too far out for the exponential tail that fits their top tenth?"""
    powers, ranks = (values / (values[-1] or 1.0)) ** p, counts.cumsum()
    excesses = (powers - powers[ranks.searchsorted(0.9 * ranks[-1])]).clip(0)
    above = counts[excesses > 0].sum()
    return bool(above and excesses[-1] > excesses @ counts / above * (log(above) + SURPRISE))
