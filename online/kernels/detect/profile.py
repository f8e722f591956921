"""A stream's daily cycle, as a mean for each hour.

An hour is learnt only once it is over, so unlike Fourier terms the cycle cannot bend to a change in progress.
"""

from math import nan
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Record, Vector
from online.kernels.detect.usual import clip

DAY_DISCOUNT = 0.875
# Nothing is discounted before so many events, or a sparse stream's cycle would follow a change.
LEAST_MEMORY = 2048.0


class Profile(Record):
    hour: int  # since the epoch
    phase: float  # of the latest event, within its hour
    trust: float  # 0 for a cycle that noise could have made, up to 1
    scatter: float  # the variance within an hour
    hours: float  # learnt
    first_hour: int
    moving: int  # 1 if the stream moved gradually on its first day
    announced: int  # 1 once the first day is over
    events_an_hour: float
    weight: float  # of all hours
    # The hour in progress.
    first: float
    squares: float  # about the first value
    sum: float
    phase_sum: float
    count: float
    means: Annotated[Vector, 24]
    phases: Annotated[Vector, 24]  # where in the hour each mean stands
    weights: Annotated[Vector, 24]


@kernel
def _weigh(profile: Profile) -> None:
    weight = mean = spread = 0.0
    for at in range(24):
        weight += profile.weights[at]
        mean += profile.weights[at] * profile.means[at]
    for at in range(24):
        spread += profile.weights[at] * (profile.means[at] - mean / weight) ** 2
    # Noise alone gives one scatter for each hour, and correlated noise several times that.
    by_chance = min(profile.hours, 24.0) * profile.scatter * min(profile.events_an_hour / 3, 16.0)
    profile.weight = weight
    profile.trust = min(max(spread / by_chance - 1, 0.0), 1.0) if spread > 0 else 0.0


@kernel
def _close_hour(profile: Profile) -> None:
    if profile.count > 0:
        at, discount = profile.hour % 24, DAY_DISCOUNT if profile.weight > LEAST_MEMORY else 1.0
        profile.weights[at] = discount * profile.weights[at] + profile.count
        profile.means[at] += (profile.sum - profile.count * profile.means[at]) / profile.weights[at]
        profile.phases[at] += (profile.phase_sum - profile.count * profile.phases[at]) / profile.weights[at]
        if profile.hours == 0:
            profile.first_hour = profile.hour
        profile.hours += 1
        scatter = profile.squares / profile.count - (profile.sum / profile.count - profile.first) ** 2
        profile.scatter += (scatter - profile.scatter) / min(profile.hours, 48.0)
        profile.events_an_hour += (profile.count - profile.events_an_hour) / min(profile.hours, 48.0)
        _weigh(profile)
    profile.squares = profile.sum = profile.phase_sum = profile.count = 0.0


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
        return otherwise + profile.trust * (means[at] - otherwise)
    slope = (means[after] - means[before]) / (2 + phases[after] - phases[before])
    # Flat beside a flat stretch, so that a step at the hour, such as an office's, stays a step.
    behind = abs(means[at] - means[before]) + abs(means[before] - means[(at + 22) % 24])
    ahead = abs(means[after] - means[at]) + abs(means[(at + 2) % 24] - means[after])
    slope = clip(slope, 2 * min(behind, ahead))
    return otherwise + profile.trust * (means[at] + slope * (profile.phase - phases[at]) - otherwise)


@inline
def learn_profile(profile: Profile, value: float) -> None:
    if profile.count == 0:
        profile.first = value
    profile.squares += (value - profile.first) ** 2
    profile.sum += value
    profile.count += 1
    profile.phase_sum += profile.phase


@inline
def is_cyclic(profile: Profile) -> bool:
    return profile.trust > 0.5 and profile.announced == 1


@inline
def on_first_day(profile: Profile) -> bool:
    return profile.hours > 0 and profile.hour - profile.first_hour <= 24


@inline
def last_hour(profile: Profile) -> float:
    """The mean of the hour before this one; NaN if it had no events."""
    before = (profile.hour + 23) % 24
    return profile.means[before] if profile.weights[before] > 0 else nan


@inline
def day_is_news(profile: Profile) -> bool:
    """True once, when the first day is over, if it showed a cycle."""
    if profile.announced or profile.hours == 0 or on_first_day(profile):
        return False
    profile.announced = 1
    return is_cyclic(profile)


@kernel
def shift_profile(profile: Profile, shift: float) -> None:
    """Move the cycle to a new level. Its shape may have changed too, so the past counts for one day."""
    for at in range(24):
        profile.means[at] += shift
        profile.weights[at] = min(profile.weights[at], profile.events_an_hour)
