"""The spellings of dates that only a whole column can settle. The rest is left to `features.times`.

Times with an offset become UTC; others stay as written.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from online.features.times import Times, offset_of, seconds_of, times_of, unix_seconds
from online.sources.base import SourceError

_TIME = pl.Datetime("us")
_CLOCK = r"(?i)^(\d{1,2})[:.](\d\d)(?:[:.](\d\d(?:\.\d+)?))? ?([ap]m)?$"
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%I:%M%p", "%H.%M.%S", "%H:%M:%S,%3f")
_ZONES = ("", "%#z", " %#z", " UTC", " GMT")
_OFFSET = r"(?i)(?:\d:\d\d|T\d{4,6})(?:[.,]\d+)? ?(?:[ap]m ?)?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)(?:\[.*\])?\s*$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_SHAPES = (
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?",
    r"\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})",
    rf"\d\d?[-/ ]?{_MONTH}[-/ ]?\d{{2,4}}",
    rf"{_MONTH} +\d\d?(,? \d{{4}}| \d\d:\d\d)",
    rf"((19|20)\d\d-\d\d|(\d\d/|{_MONTH} )(19|20)\d\d)$",
    r"\d{8}[ T]\d\d(\d\d)*z?",
)
_DATE = rf"(?i)^((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({'|'.join(_DATE_SHAPES)})($|[ T,:_])"
_EITHER_ORDER = r"^(\d\d?)[-/](\d\d?)[-/]\d\d"
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
_WITH_WEEKDAYS = ("%a, %d %b %Y", "%A, %B %d, %Y", "%A, %d %B %Y")
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日")
_COMPLETE = (  # no clock follows these
    *("%Y-%m", "%m/%Y", "%B %Y", "%d%b%Y"),
    *("%a %b %e %H:%M:%S %Y", "%a %b %e %H:%M:%S UTC %Y"),  # ctime and date(1)
    "%d/%b/%Y:%H:%M:%S %z",  # web servers' logs
    "%b %d, %Y @ %H:%M:%S%.f",  # Kibana
    *("%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%#z", "%Y-%m-%d_%H-%M-%S"),
)
_ORDERED = {"day-first": ("%d/%m/", "%d-%m-"), "month-first": ("%m/%d/", "%m-%d-")}
_SPREADSHEET_DAYS_TO_1970 = 25569


def looks_like_dates(cells: pl.Series) -> bool:
    return 2 * cells.str.contains(_DATE).sum() > cells.count()


def looks_like_clocks(cells: pl.Series) -> bool:
    return 2 * (cells.str.contains(_CLOCK) & cells.str.contains(r":|\..*\.")).sum() > cells.count()


def unix_unit(numbers: pl.Series) -> float | None:
    """Microseconds per unit of the middle value, if most are Unix times from 1973 to 2100, in any units."""
    values = numbers.drop_nulls().cast(pl.Float64).to_numpy()
    seconds = unix_seconds(values)
    plausible = _is_plausible(seconds)
    if 2 * plausible.sum() <= len(values):
        return None
    return float(np.median(1e6 * seconds[plausible] / values[plausible]))


def _is_plausible(seconds: np.ndarray) -> np.ndarray:
    return (seconds >= 1e8) & (seconds < 4.1e9)


def may_be_spreadsheet_days(cells: pl.Series) -> bool:
    return _numbers(cells).is_between(_SPREADSHEET_DAYS_TO_1970, 3 * _SPREADSHEET_DAYS_TO_1970).all()


def read_times(columns: Sequence[pl.Series], date_format: str | None) -> tuple[pl.Series, str | None]:
    """Join a date with a time of day, or year, month, day, hour, minute and second. Null where unreadable.

    Also returns the `date_format` for later rows, since these may have settled the order of day and month.
    """
    years = (
        columns[0].cast(pl.Float64, strict=False) if len(columns) >= 3 else pl.Series([], dtype=pl.Float64)
    )
    if years.is_between(1000, 9999).any():
        year, month, day = (
            _numbers(part).cast(pl.Int32, strict=False).cast(pl.String) for part in columns[:3]
        )
        times, rest = _parse(year + "-" + month + "-" + day, "%Y-%m-%d"), columns[3:]
    else:
        (times, date_format), rest = _read_dates(columns[0], date_format), columns[1:]
    if len(rest) > 3:
        raise SourceError(
            f"--time has no use for the column {rest[3].name!r}, which comes after the seconds."
        )
    for part, unit, most in zip(rest, (3600, 60, 1), (24, 60, 60), strict=False):
        times = times + (_seconds(part, unit, most) * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    return times, date_format


def with_offsets(times: pl.Series, cells: pl.Series) -> Times:
    """The result of `read_times`, with the offsets that its first column was written with."""
    if isinstance(cells.dtype, pl.Datetime):
        written = times_of(cells, len(cells))
        return Times(times_of(times, len(times)).seconds, written.offsets)
    seconds = times_of(times, len(times)).seconds
    if cells.dtype != pl.String or not cells.head(1000).str.contains(_OFFSET).any():
        return Times(seconds)
    if cells.str.ends_with("]").any():
        named = [None if cell is None or _micros(cell) is None else cell for cell in cells]
        return Times(seconds, np.array([*map(offset_of, named)]))
    endings = cells.str.extract(_OFFSET).str.to_uppercase().str.replace("UTC|GMT", "Z")
    known = {
        ending: offset_of(noon)
        for ending in endings.drop_nulls().unique()
        if _micros(noon := f"2000-01-01T12:00{ending}") is not None
    }
    return Times(
        seconds, endings.replace_strict(known, default=None, return_dtype=pl.Float64).to_numpy(writable=True)
    )


def _numbers(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars() if cells.dtype == pl.String else cells).cast(pl.Float64, strict=False)


def _seconds(cells: pl.Series, unit: int, most: int) -> pl.Series:
    if cells.dtype == pl.Time:
        return cells.cast(pl.Int64) / 1e9
    if cells.dtype == pl.String and looks_like_clocks(cells := cells.str.strip_chars()):
        hour, minute, second, half = cells.str.extract_groups(_CLOCK).struct.unnest()
        hour, afternoon = _numbers(hour), half.str.to_lowercase() == "pm"
        hour = (hour % 12 + 12 * afternoon.cast(pl.Float64)).fill_null(hour)
        return hour * 3600 + _numbers(minute) * 60 + _numbers(second).fill_null(0)
    numbers = _numbers(cells)
    return numbers.set(~numbers.is_between(0, most).fill_null(True), None) * unit


def _read_dates(cells: pl.Series, date_format: str | None) -> tuple[pl.Series, str | None]:
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        return cells.cast(pl.Datetime("us", "UTC")).dt.replace_time_zone(None), date_format
    if date_format and "%" in date_format:
        return _parse(cells.cast(pl.String).str.strip_chars(), date_format), date_format
    if 2 * _numbers(cells.head(100)).count() > cells.head(100).count():
        return _with_the_rest(_from_numbers(_numbers(cells), date_format), cells), date_format

    cells = cells.cast(pl.String).str.strip_chars()
    times = pl.repeat(None, len(cells), dtype=_TIME, eager=True)
    unread = cells.is_not_null()
    # Spellings can be mixed: some programs leave out the clock at midnight.
    for _ in range(12):
        if not unread.any():
            break
        example = cells[unread.arg_max() or 0]
        if date_format not in _ORDERED and re.match(_EITHER_ORDER, example):
            date_format = _order(cells)
        if spelling := _spelling(example, date_format):
            times = times.fill_null(_parse(cells, spelling))
            unread &= times.is_null()
        else:
            unread &= (cells != example) & cells.str.contains(r"\d")
    return _with_the_rest(times, cells), date_format


def _with_the_rest(times: pl.Series, cells: pl.Series) -> pl.Series:
    """What any other way in would take is a time here too, such as a Unix time among dates."""
    if cells.dtype != pl.String or times.null_count() == cells.null_count():
        return times
    rows = (times.is_null() & cells.is_not_null()).arg_true()
    micros = pl.Series([_micros(cell) for cell in cells[rows]], dtype=pl.Int64)
    return times.clone().scatter(rows, micros.cast(_TIME))


def _micros(cell: str) -> int | None:
    try:
        return round(seconds_of(cell) * 1e6)
    except ValueError:
        return None


def _from_numbers(numbers: pl.Series, date_format: str | None) -> pl.Series:
    if date_format == "spreadsheet":
        micros = ((numbers - _SPREADSHEET_DAYS_TO_1970) * 86_400e3).round() * 1e3
    elif date_format != "unix" and 2 * _from_digits(first := numbers.drop_nulls().head(100)).count() > len(
        first
    ):
        return _from_digits(numbers)
    elif date_format == "unix" or unix_unit(numbers):
        seconds = unix_seconds(numbers.to_numpy())
        if date_format != "unix":  # so a 0 or -1 among them stands for a missing time
            seconds = np.where(_is_plausible(seconds), seconds, np.nan)
        micros = pl.Series(numbers.name, seconds * 1e6, nan_to_null=True).round()
    else:
        raise SourceError(
            f"The column {numbers.name!r} holds numbers such as {numbers.drop_nulls()[0]:g}, which could be "
            "days or seconds. Pass --date-format spreadsheet or --date-format unix."
        )
    in_calendar = micros.is_between(-6e16, 2.5e17).fill_null(False)
    return micros.set(~in_calendar, None).cast(pl.Int64).cast(_TIME)


def _from_digits(numbers: pl.Series) -> pl.Series:
    """20240131, perhaps with the hour, minute and second. With the hour, it is as large as a Unix time."""
    digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
    digits = digits.str.extract(r"^((19|20)\d{6}(\d\d){0,3})$").str.pad_end(14, "0")
    return _parse(digits, "%Y%m%d%H%M%S")


def _order(cells: pl.Series) -> str:
    first, second = cells.str.extract_groups(_EITHER_ORDER).struct.unnest().cast(pl.Int8)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first != month_first:
        return "day-first" if day_first else "month-first"
    raise SourceError(
        f"Dates such as {cells.filter(first.is_not_null())[0]!r} in the column {cells.name!r} could have the "
        "day or the month first. Pass --date-format day-first or --date-format month-first."
    )


@lru_cache
def _candidates(order: str | None) -> list[str]:
    numeric = [start + year for start in (*_ORDERED.get(order or "", ()), "%d.%m.") for year in ("%Y", "%y")]
    dates = [*_YEAR_FIRST, *numeric, *_NAMED_MONTHS, *_WITH_WEEKDAYS]
    clocks = [gap + clock + zone for zone in _ZONES for gap in (" ", "T", ", ") for clock in _CLOCKS]
    return [*dates, *_COMPLETE, *(date + clock for clock in clocks for date in dates)]


_recent: list[str] = []  # spellings that worked, so that the long search runs once for each


def _spelling(example: str, order: str | None) -> str | None:
    if not re.search(_DATE, example):
        return None
    candidates, cell = _candidates(order), pl.Series([example])
    for spelling in (*(recent for recent in _recent if recent in candidates), *candidates):
        if _may_fit(spelling, example) and (time := _parse(cell, spelling)[0]) and time.year > 1000:
            if spelling not in _recent:
                _recent.append(spelling)
            return spelling
    return None


def _may_fit(spelling: str, example: str) -> bool:
    """Whether the example has the spelling's punctuation. This is far cheaper than trying to parse it."""
    return all(example.count(mark) >= spelling.count(mark) for mark in "-/:, T")


def _parse(cells: pl.Series, spelling: str) -> pl.Series:
    try:
        times = cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    except pl.exceptions.ComputeError as error:
        raise SourceError(f"--date-format {spelling!r}: {str(error).splitlines()[0]}") from None
    return times.dt.replace_time_zone(None)
