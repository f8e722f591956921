"""A stream's daily cycle, as a mean for each hour.

An hour is learnt only once it is over, so unlike Fourier terms the cycle cannot bend to a change in progress.
"""

from typing import Annotated

from online.kernels.jit import inline, kernel
from online.kernels.records import Record, Vector

DAY_DISCOUNT = 0.875


class Profile(Record):
    hour: int  # since the epoch
    phase: float  # of the latest event, within its hour
    # The hour in progress.
    sum: float
    phase_sum: float
    count: float
    means: Annotated[Vector, 24]
    phases: Annotated[Vector, 24]  # where in the hour each mean stands
    weights: Annotated[Vector, 24]


@kernel
def _close_hour(profile: Profile) -> None:
    if profile.count > 0:
        at = profile.hour % 24
        profile.weights[at] = DAY_DISCOUNT * profile.weights[at] + profile.count
        profile.means[at] += (profile.sum - profile.count * profile.means[at]) / profile.weights[at]
        profile.phases[at] += (profile.phase_sum - profile.count * profile.phases[at]) / profile.weights[at]
    profile.sum = profile.phase_sum = profile.count = 0.0


@inline
def expect(profile: Profile, hours: float, otherwise: float) -> float:
    """The usual value at a time, given in hours since the epoch; `otherwise` on the first day."""
    hour = int(hours // 1)
    if hour != profile.hour:
        _close_hour(profile)
    profile.hour, profile.phase = hour, hours - hour
    at, means, phases, weights = hour % 24, profile.means, profile.phases, profile.weights
    if weights[at] == 0:
        return otherwise
    before, after = (at + 23) % 24, (at + 1) % 24
    if weights[before] == 0 or weights[after] == 0:
        return means[at]
    slope = (means[after] - means[before]) / (2 + phases[after] - phases[before])
    return means[at] + slope * (profile.phase - phases[at])


@inline
def learn_profile(profile: Profile, value: float) -> None:
    profile.sum += value
    profile.count += 1
    profile.phase_sum += profile.phase


@kernel
def shift_profile(profile: Profile, shift: float) -> None:
    """Move the cycle to a new level. Its shape may have changed too, so the next day outweighs the past."""
    for at in range(24):
        profile.means[at] += shift
        profile.weights[at] *= 1 - DAY_DISCOUNT
