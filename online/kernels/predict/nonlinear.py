"""The member that learns what the linear prediction misses. Its time and memory follow its gain.

Asleep, it only scouts: every event at first and after a rise in the error, else one in sixteen. When the scout
finds a pattern, Python gives it room and builds its grids from the rows that it recalls. It is rebuilt as its
rows double, and goes back to sleep if it does not pay.
"""

from collections.abc import Mapping
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Below, Count, Flag, Record, Size, Vector
from online.kernels.event import GRIDS, Event
from online.kernels.linear.columns import Columns
from online.kernels.linear.loss import alpha_loss
from online.kernels.predict.grids import Grids, correct, look_up, rank_of
from online.kernels.predict.inputs import Inputs, count_inputs, follow_inputs, gather
from online.kernels.predict.recall import Recall, is_copy, keep_row
from online.kernels.predict.scout import Scout, finds_pattern, start_round

NOTHING, BUILD, SLEEP = range(3)  # what the member may want of Python

BUSY_EVENTS, BURST_EVENTS = 1024, 64  # asleep, it scouts a burst in every stretch of the first length
RISE = 1.4  # of the recent error over the usual one, that sets the scout to work
FAST_EVENTS, SLOW_EVENTS = 64, 1024
OUTLIER_SIZES = 12.0
TRUST_DISCOUNT, MOST_TRUST = 0.998, 1.3
PERIOD_EVENTS, PERIODS = 256, 8
LEAST_SHARE = 0.005  # of the loss, that pays for staying awake
TINY = 1e-100


class Account(Record):
    """What the grids have been worth, out of sample."""

    products: float  # a regression of the error on their output
    squares: float
    trust: float
    events: Count  # in this period
    period_loss: float  # of the linear prediction
    period_gain: float
    periods: Count
    loss: float  # means over the last periods
    gain: float
    least_left: float  # the least that loss less gain has been since the grids were built


class Nonlinear(Record):
    age: Count  # events
    awake: Flag
    wish: Annotated[int, Below(3)]
    busy_until: Count = BUSY_EVENTS
    wanted_until: Count  # intervals that depend on the inputs need them at every event
    rest_until: Count
    naps: Count
    built_at: Count  # both in fresh rows
    next_build: Count
    ranked: Annotated[int, Size("ranked")]  # the inputs that the grids were built on
    usual_size: float  # of the linear prediction's error
    recent_size: float
    unit: float  # of the grids' weights
    inputs: Inputs
    scout: Scout
    recall: Recall
    account: Account
    grids: Grids

    def is_sound(self, sizes: Mapping[str, int]) -> bool:
        can_recall = self.recall.room > 0 or self.inputs.room == 0
        built = len(self.grids.axes) == GRIDS and self.grids.room > 0 and 0 < self.ranked <= self.inputs.count
        return can_recall and (built or not self.awake)


@inline
def noise_of(error: float, alpha: float) -> float:
    """The variance at which least squares gives an error, in usual sizes, the say that the α-loss does."""
    size = max(abs(error), 0.25)
    return size * size / alpha_loss(size, alpha)


@inline
def clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inline
def is_scouting(member: Nonlinear) -> bool:
    return member.age < member.busy_until or member.age & (BUSY_EVENTS - 1) < BURST_EVENTS


@kernel
def _output(member: Nonlinear, event: Event) -> float:
    for j in range(member.ranked):
        event.ranks[j] = rank_of(member.grids.knots[j], event.inputs[j])
    return member.unit * look_up(member.grids, event.ranks, event.cells)


@inline
def propose(member: Nonlinear, event: Event, context: Vector, in_time: bool) -> float:
    """The grids' output, before trust. Leaves in `event` what `teach` and the intervals need."""
    busy = member.awake or is_scouting(member) or member.age < member.wanted_until
    event.gathered = member.inputs.count if busy else 0
    if not event.gathered:
        return 0.0
    gather(member.inputs, event, context, member.age, in_time)
    return _output(member, event) if member.awake else 0.0


@kernel
def _close_period(member: Nonlinear) -> None:
    account = member.account
    loss, gain = account.period_loss, account.period_gain
    account.events, account.period_loss, account.period_gain = 0, 0.0, 0.0
    # Noise that comes and goes leaves the grids their share. A change takes it.
    worse = loss - gain > 2 * (account.loss - account.gain) and 2 * gain * account.loss < account.gain * loss
    if worse and account.periods >= PERIODS // 2:
        member.recall.fresh, member.wish, account.periods = PERIOD_EVENTS, BUILD, 0
        return
    account.periods += 1
    rate = max(1 / account.periods, 1 / PERIODS)
    account.loss += rate * (loss - account.loss)
    account.gain += rate * (gain - account.gain)
    left = account.loss - account.gain
    account.least_left = min(account.least_left or left, left)
    if account.periods >= PERIODS // 2 and account.gain <= LEAST_SHARE * account.loss:
        member.wish = SLEEP
    elif left > 1.5 * account.least_left:  # the stream has crept away, so rebuild as soon as all rows are new
        member.next_build = min(member.next_build, member.built_at + member.recall.room)


@inline
def _judge(member: Nonlinear, output: float, error: float, alpha: float) -> None:
    account = member.account
    left = error - account.trust * output
    loss = alpha_loss(error, alpha)
    account.period_loss += loss
    account.period_gain += loss - alpha_loss(left, alpha)
    weight = output / noise_of(left / member.unit, alpha)
    account.products = TRUST_DISCOUNT * account.products + weight * error
    account.squares = TRUST_DISCOUNT * account.squares + weight * output
    account.trust = min(max(account.products / (account.squares + TINY), 0.0), MOST_TRUST)
    account.events += 1
    if account.events >= PERIOD_EVENTS:
        _close_period(member)


@kernel
def _study(
    member: Nonlinear, event: Event, target: float, error: float, output: float, served: float, alpha: float
) -> None:
    size = member.usual_size + TINY
    reach = OUTLIER_SIZES * max(size, member.recent_size)
    error = min(max(error, min(output, 0.0) - reach), max(output, 0.0) + reach)
    follow_inputs(member.inputs, event, error, member.age)
    if member.awake:
        left = (error - output) / member.unit
        correct(member.grids, event.cells, clipped(left, 1e6), noise_of(left, alpha))
        if member.recall.fresh + 1 >= member.next_build:
            member.wish = BUILD
        if served != 0:  # else a late label's prediction dates from before the grids
            _judge(member, served, error, alpha)
    elif is_scouting(member) and member.age >= member.rest_until:
        if is_copy(member.recall, event, member.inputs.columns, target):
            return  # its error would agree with itself, and prove nothing
        pull = error / size / noise_of(error / size, alpha)
        if finds_pattern(member.scout, member.inputs, member.recall, event, pull, size):
            member.wish = BUILD
    keep_row(member.recall, event, target, error)


@kernel
def _rouse(member: Nonlinear) -> None:
    member.busy_until, member.rest_until, member.recall.fresh = member.age + BUSY_EVENTS, 0, 0
    start_round(member.scout, member.inputs.count)


@inline
def teach(
    member: Nonlinear, event: Event, target: float, error: float, output: float, served: float, alpha: float
) -> None:
    """Learn the linear prediction's error, given the output of `propose` now and when the event was served."""
    size, usual = abs(error), member.usual_size
    if member.age >= FAST_EVENTS and usual > TINY:
        size = min(size, OUTLIER_SIZES * usual)
    member.recent_size += (size + TINY - member.recent_size) * (1 / FAST_EVENTS)
    # Early errors are those of a model that knew nothing, so the usual size starts fast.
    rate = 1 / SLOW_EVENTS if member.age >= 4 * SLOW_EVENTS else 4 / (member.age + 4)
    member.usual_size += (size + TINY - usual) * rate
    if event.gathered:
        _study(member, event, target, error, output, served, alpha)
    if member.recent_size > RISE * usual and member.age >= member.busy_until and not member.awake:
        _rouse(member)
    member.age += 1


@inline
def admit_inputs(member: Nonlinear, columns: Columns) -> None:
    if member.inputs.room and member.inputs.columns < columns.width:
        count_inputs(member.inputs, columns)
