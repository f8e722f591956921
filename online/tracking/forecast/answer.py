"""`Forecast`, and how a request for one is read and answered."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta, tzinfo
from math import ceil
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from online.features.times import Times, times_of
from online.kernels.clock import WEEK
from online.kernels.compiler.records import Matrix, Vector
from online.kernels.forecast.latest import Latest, keep, latest_sizes
from online.kernels.predict.lags import added_columns
from online.kernels.stream import Stream
from online.state.upgrades import Old, upgrade
from online.tracking.alerts.model import Alert
from online.tracking.forecast.past import Targets, Weeks
from online.tracking.forecast.steps import LAST_TIME, offsets_at, times_after
from online.tracking.intervals import checked_level

MOST_FORECASTS = 100_000
NEAR = 60.0  # seconds within which a one-step prediction is fresh enough, however fast the stream
UNEVEN_GAPS = 8  # mean gaps, within which the next of events that come at random is due


@dataclass(frozen=True, eq=False)
class Forecast:
    """The target's median and its interval at each time. It unpacks as `prediction, lower, upper`."""

    prediction: Vector
    lower: Vector  # the bounds, which may be infinite, where the stream's past is too short to say
    upper: Vector
    time: NDArray[np.datetime64] | None  # in UTC; None for a stream without times

    def __iter__(self) -> Iterator[Vector]:
        return iter((self.prediction, self.lower, self.upper))


class Tracked(Protocol):
    watching: bool

    @property
    def stream(self) -> Stream: ...

    @property
    def alerts(self) -> list[Alert]: ...
    @property
    def zone(self) -> tzinfo: ...


def _text(seconds: float) -> str:
    return f"{Times(np.array([seconds])).utc[0].astype('datetime64[s]')}Z"


def _checked_count(count: int, what: str) -> int:
    if not 1 <= count <= MOST_FORECASTS:
        hint = "; pass a Unix time in a list" if what == "steps" and count > 1e8 else ""
        raise ValueError(f"a forecast takes 1 to {MOST_FORECASTS:,} {what}, not {count:,}{hint}")
    return count


def _steps_in(duration: Any, targets: Targets) -> int:
    if not (targets.timed and targets.step):
        raise ValueError("the stream has no times to tell its step by; ask for a number of steps")
    return _checked_count(
        ceil(duration / np.timedelta64(1, "s") / targets.step - 0.05), "of the stream's steps"
    )


def _asked_times(times: Any, targets: Targets, last: float) -> Vector:
    if times is None or isinstance(times, bool):
        raise TypeError(f"a forecast takes times, a number of steps or a timedelta, not {times!r}")
    if not targets.timed:
        raise ValueError("the stream's first event had no time, so it keeps none; ask for a number of steps")
    times = list(times) if isinstance(times, Iterator) else times
    is_column = (
        hasattr(times, "__len__") and not isinstance(times, str) and getattr(times, "shape", None) != ()
    )
    seconds = times_of(times, _checked_count(len(times), "times") if is_column else 1).seconds
    if not np.isfinite(seconds).all():
        raise ValueError(f"time {np.isfinite(seconds).argmin()} of the forecast is missing")
    if seconds.min() < last:
        raise ValueError(
            f"cannot forecast {_text(seconds.min())}, which is before the last event, at {_text(last)}"
        )
    return seconds


def _is_bare(stream: Stream) -> bool:
    """With features or a watched model, the slots hold only what those leave unexplained."""
    history = stream.history
    return stream.model.columns.width - added_columns(history) <= 1 and not history.watching


def _ends(tracker: Tracked, targets: Targets, times: Vector, level: float) -> Matrix:
    """From the four weeks of slots where those reach further back, and from the latest targets within a slot."""
    stream, zone = tracker.stream, tracker.zone
    clock, expectation = stream.clock, stream.detector.expectation
    weeks = (
        Weeks.of(expectation.season, clock.offset + clock.skew)
        if targets.timed and _is_bare(stream)
        else None
    )
    # A counter that keeps being reset is a sawtooth, and its slots say nothing of the resets.
    sawtooth = expectation.counter and np.count_nonzero(np.diff(targets.values) < 0) > 1
    if sawtooth or not (weeks and weeks.outlasts(targets)):
        return targets.forecast(times, level)
    # An incident that is over says nothing of the days ahead. A page in the first week may be the schedule itself.
    for alert in tracker.alerts:
        began, end = alert.began_time, alert.end_time
        if (
            alert.pages
            and alert.outcome == "recovered"
            and began
            and end
            and began.timestamp() > clock.first + WEEK
        ):
            weeks.leave_out(began.timestamp(), end.timestamp())
    local = times
    if clock.zoned and times.max() >= clock.zone_end:
        local = times + offsets_at(times, zone) - clock.offset
    if expectation.counter:
        return weeks.forecast_total(local, level, targets)
    if (kept := stream.latest.count) < stream.events:  # state of format 1 had only a sketch of the seasons
        weeks.sketched = max(len(weeks.series) - int(kept * targets.step / weeks.width), 0)
    ends, first, last = weeks.forecast(local, level, targets), targets.times[0], targets.times[-1]
    near = times < min(max(weeks.start + weeks.width, last + NEAR), last + weeks.width / 2, 2 * last - first)
    if near.any():
        ends[:, near] = targets.forecast(times[near], level)
    return ends


def forecast_of(tracker: Tracked | None, times: Any, level: Any = 0.9) -> Forecast:
    """`times` holds times, or is one time, a number of the stream's usual steps, or a timedelta to fill with steps.

    `tracker` is None for a stream that has had no event.
    """
    level = checked_level(level)
    stream = tracker.stream if tracker else None
    targets = Targets.of(stream.latest, stream.clock.ignored) if stream else None
    if not (tracker and stream and targets and len(targets.values)):
        raise ValueError("there is nothing to forecast from yet; observe an event first")
    clock, zone = stream.clock, tracker.zone
    last = clock.last if targets.timed else 0.0
    targets.step = targets.step or clock.step  # state of format 1 kept one target
    if isinstance(times, (timedelta, np.timedelta64)):
        times = _steps_in(np.timedelta64(times, "us"), targets)
    if isinstance(times, Integral) and not isinstance(times, bool):
        count, dated = _checked_count(int(times), "steps"), targets.timed and targets.step > 0
        if last + count * targets.step >= LAST_TIME:
            raise ValueError(f"{count:,} of the stream's steps would end past the year 5000")
        seconds = times_after(last, targets.step, count, zone if clock.zoned else None, clock.offset)
    else:
        seconds, dated = _asked_times(times, targets, last), True
    ends = _ends(tracker, targets, seconds, level)
    model = stream.model
    lowest = 0.0 if model.lowest == -np.inf and model.gate.low >= 0 else model.lowest
    prediction, lower, upper = np.minimum(np.maximum(ends, lowest), model.highest)
    return Forecast(prediction, lower, upper, Times(seconds).utc if dated else None)


def forecast_if_far(
    tracker: Tracked, x: Any, seconds: float, level: float = 0.9
) -> tuple[float, float, float] | None:
    """The forecast and its interval, if a prediction without features is for too late a time to be one step."""
    stream = tracker.stream
    clock = stream.clock
    ahead = seconds - clock.last
    if not (ahead > NEAR and ahead > 1.5 * clock.step > 0) or tracker.watching or (x is not None and len(x)):
        return None
    history, latest = stream.history, stream.latest
    if not ((history.lags or history.seasons) and latest.timed and latest.count and stream.events):
        return None
    if clock.unevenness > 0.2 and ahead < UNEVEN_GAPS * clock.gap:
        return None
    prediction, lower, upper = (float(end[0]) for end in forecast_of(tracker, seconds, level))
    return prediction, lower, upper


def _sizes_for(old: Old) -> dict[str, int]:
    return (
        latest_sizes(old["history.timed"] > 0, old["history.seasons"] > 0) if "history.timed" in old else {}
    )


@upgrade(Latest, 1, sizes=_sizes_for)
def _start_keeping(latest: Latest, old: Old) -> None:
    """Format 1 has at most its last target to start from."""
    if "history.timed" in old and old["model.gate.count"]:
        keep(latest, old["model.gate.last"], old["history.last_time"])
