"""A stream's zone and its ignored periods, laid into its clock."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from math import isnan
from typing import Any
from zoneinfo import ZoneInfo

from online.features.times import offset_of, seconds_of
from online.kernels.clock import DAY, WEEK, Clock, set_offset
from online.kernels.stream import Stream
from online.predictors.model_state import ModelState

MAX_WINDOWS = 1000  # that have yet to end
LOOK_AHEAD = 52  # weeks
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS = -6e10, 2.5e11  # in seconds, those that a datetime holds


def zone_of_stream(clock: Clock, name: str | None) -> tzinfo:
    return ZoneInfo(name) if name else timezone(timedelta(seconds=clock.offset))


def dated(seconds: float, zone: tzinfo) -> datetime | None:
    """With a fixed offset, which is all that saving keeps."""
    if not _YEARS[0] < seconds < _YEARS[1]:
        return None
    time = (_EPOCH + timedelta(seconds=seconds)).astimezone(zone)
    return time.replace(tzinfo=timezone(time.utcoffset() or timedelta()), fold=0)


def _offset(name: str, seconds: float) -> float:
    return offset_of(dated(min(max(seconds, _YEARS[0] + DAY), _YEARS[1] - DAY), ZoneInfo(name)))


@lru_cache(maxsize=1024)
def _next_change(name: str, start: float) -> float:
    """The first second after `start` with another offset, or a year on. No zone changes twice in a week."""
    offset, weeks = _offset(name, start), (start + WEEK * week for week in range(1, LOOK_AHEAD + 1))
    after = next((time for time in weeks if _offset(name, time) != offset), start + WEEK * LOOK_AHEAD)
    before = after - WEEK
    while after - before > 1:
        middle = (before + after) // 2
        before, after = (middle, after) if _offset(name, middle) == offset else (before, middle)
    return after


def follow_zone(clock: Clock, name: str | None) -> None:
    """Give the clock the zone's offset at its latest time, and the next change of it."""
    if name and clock.timed:
        set_offset(clock, _offset(name, clock.last), bool(clock.zoned))
        start = clock.last // DAY * DAY  # so that a fleet's streams share the search
        while (end := _next_change(name, start)) <= clock.last:
            start = end
        clock.zone_start, clock.zone_end, clock.next_offset = start, end, _offset(name, end)
    clock.zoned = name is not None


def period(start: Any, end: Any) -> tuple[float, float]:
    """In seconds. Its ends are read as events' times are."""
    ends = []
    for name, time in (("start", start), ("end", end)):
        if isnan(seconds := seconds_of(time)):
            raise ValueError(f"the {name} of a period to ignore must be a time, not {time!r}")
        ends.append(seconds)
    if ends[0] >= ends[1]:
        raise ValueError(f"a period to ignore must end after it starts, but {end!r} is not after {start!r}")
    return ends[0], ends[1]


def add_window(state: ModelState, start: float, end: float, now: float) -> None:
    """Periods that overlap are merged, and those that ended five weeks before `now` are dropped."""
    windows: list[list[float]] = []
    for first, last in sorted([*Stream(state.words).clock.ignored.tolist(), [start, end]]):
        if windows and first <= windows[-1][1]:
            windows[-1][1] = max(windows[-1][1], last)
        elif not last < now - 5 * WEEK:
            windows.append([first, last])
    if len(windows) > MAX_WINDOWS:
        raise ValueError(f"a stream may have {MAX_WINDOWS:,} periods to ignore")
    if len(windows) > state.sizes.get("windows", 0):
        state.resize(windows=len(windows))
    ignored = Stream(state.words).clock.ignored
    ignored[:] = 0
    ignored[: len(windows)] = windows or 0
