"""The one reading of a time, however it comes: its instant, and its offset from UTC if it has one.

A time is a datetime, a date, ISO 8601 text, or a Unix time in seconds, ms, µs or ns. Text may end in a zone's
name, as in RFC 9557: `2026-03-01T12:00:00+01:00[Europe/Oslo]`. A time with no offset is taken as it reads,
whatever the machine's zone.
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import lru_cache
from math import nan
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from online.features.schema import as_number
from online.features.series import as_list, as_numbers, library_of
from online.kernels.compiler.records import Vector

# Each unit takes over where the one before would pass the year 5138, which is 1973 in the finer unit.
_LAST_SECOND = 1e11
_UNITS = np.array([1.0, 1e3, 1e6, 1e9, nan])
_UNIT_ENDS = _LAST_SECOND * _UNITS[:-1]
_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_UNIX_TEXT = re.compile(r"\d{10}(\d{3}){0,3}(\.\d*)?", re.ASCII)


@dataclass(frozen=True)
class Times:
    """A column of times that has been read. It can be passed wherever a batch takes `time`."""

    seconds: Vector  # since 1970; NaN where missing
    offsets: Vector = field(default_factory=lambda: np.empty(0))  # NaN where unknown; empty if all are

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        return type(self)(self.seconds[rows], self.offsets[rows] if len(self.offsets) else self.offsets)

    @property
    def utc(self) -> NDArray[np.datetime64]:
        return np.rint(self.seconds * 1e6).astype("datetime64[us]")


def seconds_of(time: Any) -> float:
    """One time as seconds since 1970, or NaN if it is missing."""
    if type(time) is float and -_LAST_SECOND < time < _LAST_SECOND:
        return time
    if type(time) is datetime:
        return (time - (_UTC_EPOCH if time.tzinfo else _EPOCH)).total_seconds()
    if isinstance(time, str):
        return seconds_of(_parsed(time))
    if isinstance(time, datetime):  # pandas' Timestamp and NaT
        return nan if time != time else seconds_of(datetime.combine(time.date(), time.timetz()))
    if isinstance(time, (date, np.datetime64)):
        return float(_datetime64_seconds(np.array([time], "datetime64[us]"))[0])
    try:
        number = as_number("time", time)
    except TypeError:
        raise TypeError(f"time must be a datetime, ISO 8601 text or a Unix time, not {time!r:.60}") from None
    for unit in (1.0, 1e3, 1e6, 1e9):
        if not abs(number) >= _LAST_SECOND * unit:
            return number / unit
    raise ValueError(f"time {time!r:.60} is too large for a Unix time, even in nanoseconds")


def offset_of(time: Any) -> float:
    """Seconds by which one time's clock is ahead of UTC, or NaN if the time does not say."""
    if type(time) is float:
        return nan
    if isinstance(time, str):
        time = _parsed(time)
    if isinstance(time, datetime) and time.tzinfo and (offset := time.utcoffset()) is not None:
        return offset.total_seconds()
    return nan


def as_json(time: Any) -> float | str:
    """One time as a number or text that reads back to the same instant and offset."""
    seconds = seconds_of(time)
    if isinstance(time, str):
        return time
    if not (isinstance(time, datetime) and time.tzinfo):
        return seconds
    return time.isoformat(timespec="microseconds")


def unix_seconds(numbers: Vector) -> Vector:
    """Unix times in any units, judged one by one. NaN for a number that is too large in all of them."""
    sizes = np.abs(numbers)
    if not (sizes >= _LAST_SECOND).any():
        return numbers
    return numbers / _UNITS[np.searchsorted(_UNIT_ENDS, sizes, side="right")]


def times_of(time: Any, rows: int) -> Times:
    """A column of any library, or one time for all rows."""
    if isinstance(time, Times):
        as_numbers("time", time.seconds, rows)
        return time
    if zoned := _zoned_column(time):
        return times_of(zoned, rows)
    if type(time) is list and time and isinstance(time[0], (str, datetime)):
        return times_of(_one_by_one(time), rows)
    array = np.asarray(time)
    if not array.ndim:
        return _one_by_one([time[()] if isinstance(time, np.ndarray) else time])[np.zeros(rows, np.int64)]
    if array.dtype.kind == "m":
        raise TypeError("time must hold datetimes, ISO 8601 text or Unix times, not durations")
    if array.dtype.kind == "M":
        seconds = np.where(np.ma.getmask(time), nan, _datetime64_seconds(array))
        return Times(as_numbers("time", seconds, rows))
    if array.dtype.kind in "fiu":
        numbers = as_numbers("time", time, rows)
        seconds = unix_seconds(numbers)
        if seconds is numbers or np.array_equal(np.isnan(seconds), np.isnan(numbers)):
            return Times(seconds)
    values = as_list(time) if array.ndim == 1 else array.ravel().tolist()
    return times_of(_one_by_one(values), rows)


def readable_times(column: Any) -> tuple[Times, NDArray[np.bool_]]:
    """`times_of` for a caller that leaves bad rows out: also, for each row, whether its time could be read."""
    rows = len(column)
    try:
        return times_of(column, rows), np.ones(rows, bool)
    except ValueError:
        values = as_list(column)
        readable = np.array([_is_readable(value) for value in values])
        return _one_by_one(
            [value if ok else None for value, ok in zip(values, readable, strict=True)]
        ), readable


def _is_readable(time: Any) -> bool:
    try:
        seconds_of(time)
    except ValueError:
        return False
    return True


@lru_cache(maxsize=1024)
def _parsed(text: str) -> datetime | float:
    spelt, bracket, zone = text.strip().removesuffix("]").partition("[")
    try:
        if spelt[:9].isdigit() and len(spelt) > 8:  # `fromisoformat` would take some of these for dates
            if bracket or not _UNIX_TEXT.fullmatch(spelt):
                raise ValueError
            return float(spelt)
        time = datetime.fromisoformat(spelt.upper().replace(" UTC", "Z"))
    except ValueError:
        raise ValueError(f"time must be ISO 8601 text or a Unix time, not {text!r:.60}") from None
    if not bracket:
        return time
    try:
        return time.astimezone(ZoneInfo(zone)) if time.tzinfo else time.replace(tzinfo=ZoneInfo(zone))
    except (KeyError, ValueError, OSError, OverflowError):
        raise ValueError(f"time {text!r:.60} is not a time in a known zone, such as [Europe/Oslo]") from None


def _datetime64_seconds(times: Any) -> Vector:
    return np.where(np.isnat(times), nan, times.astype("datetime64[us]").view(np.int64) / 1e6)


def _one_by_one(values: list[Any]) -> Times:
    values = [_parsed(value) if isinstance(value, str) else value for value in values]
    seconds = np.array([seconds_of(value) for value in values], np.float64)
    if not any(getattr(value, "tzinfo", None) for value in values):
        return Times(seconds)
    return Times(seconds, np.array([offset_of(value) for value in values]))


def _zoned_column(column: Any) -> Times | None:
    """A column of pandas, polars or Arrow whose type has a zone."""
    library, kind = library_of(column), getattr(column, "dtype", getattr(column, "type", None))
    if library == "pandas" and getattr(kind, "tz", None):
        times = getattr(column, "dt", column)  # a Series, else an index
        instants, local = times.tz_convert(None), times.tz_localize(None)
    elif library == "polars" and getattr(kind, "time_zone", None):
        instants, local = column, column.dt.replace_time_zone(None)
    elif library == "pyarrow" and getattr(kind, "tz", None):
        return _one_by_one(column.to_pylist())
    else:
        return None
    seconds = _datetime64_seconds(instants.to_numpy())
    return Times(seconds, np.round(_datetime64_seconds(local.to_numpy()) - seconds))
