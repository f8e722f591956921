"""Finds daylight saving in times that do not show it: the season of an hour earlier or later then fits better."""

from math import inf
from typing import Annotated

from online.kernels.clock import DAY, HOUR
from online.kernels.compiler.jit import kernel
from online.kernels.compiler.records import Flag, Record, Vector
from online.kernels.detect.candidates import Candidates, medians_of, mixed
from online.kernels.detect.ring import Ring

GAIN = 3.0  # by which another hour must cut the errors
LEAST_ERRORS = 8  # times the noise, summed over the trial; less may fit another hour by chance
# It is suspected once it has done so for half an hour, and adopted only after a whole cycle, since on
# one slope of the day any change of level looks like it. A trial that shows nothing is soon given up.
SUSPECTED, ADOPTED, GIVEN_UP = HOUR / 2, 26 * HOUR, 3 * HOUR


class Trial(Record):
    seconds: float  # since a large error began it; 0 between trials
    errors: Annotated[Vector, 3]  # an hour earlier, as it is, and an hour later
    suspect: Flag
    low: float  # what the suspected hours expect about now
    high: float


@kernel
def try_hours(
    trial: Trial,
    candidates: Candidates,
    ring: Ring,
    slot: int,
    reach: int,
    mean: float,
    error: float,
    noise: float,
) -> float:
    """Take in a slot's mean and error; slots within `reach` count too. Returns the seconds to shift by."""
    errors, hour, shift = trial.errors, ring.per_day // 24, 0.0
    if error - noise > (errors[1] if trial.seconds else 0.0) and not trial.suspect:
        trial.seconds = errors[0] = errors[1] = errors[2] = 0.0
    elif trial.seconds == 0:
        return shift
    trial.seconds, trial.suspect = trial.seconds + DAY / ring.per_day, 0
    trial.low, trial.high = inf, -inf
    errors[1] += max(error - noise, 0.0)
    for side in (0, 2):
        centre, low, high = slot + (side - 1) * hour, inf, -inf
        for near in range(centre - reach, centre + 2 * reach + 1, max(reach, 1)):
            value = mixed(candidates, medians_of(candidates, ring, near))
            low, high = min(low, value), max(high, value)
        errors[side] += max(max(low - mean, mean - high) - noise, 0.0)
        if errors[side] * GAIN < errors[1] > max(hour, LEAST_ERRORS) * noise and trial.seconds >= SUSPECTED:
            trial.suspect, trial.low, trial.high = 1, min(trial.low, low), max(trial.high, high)
            shift += (side - 1) * HOUR * (trial.seconds >= ADOPTED)
    if trial.seconds >= (ADOPTED if trial.suspect else GIVEN_UP):
        trial.seconds, trial.suspect = 0.0, 0
    return shift
