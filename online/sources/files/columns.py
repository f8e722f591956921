"""What a column holds, judged from its first values."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from online.features.times import unix_seconds
from online.sources import times
from online.sources.files import cells
from online.sources.files.options import folded

SAMPLE_ROWS = 5000
ENOUGH_ROWS = 30  # to tell a pattern from chance
_NUMBER_SHARE = 0.8
_RECENT = 1.26e9, 2.21e9  # Unix times from 2010 to 2040
_ROW_NUMBER_NAMES = re.compile(r"id|index|idx|row|row ?(id|no|num|number)|unnamed: \d+|#")
_COUNTER_NAMES = re.compile(r"no\.?|nr\.?|instant|seq|column1")
_TIME_NAMES = re.compile(r"time|timestamp|date|datetime|ts|epoch")
_UNIX_NAMES = {"t", "dt", "unix", "unixtime", "created", "updated", "when"}  # times only if their values are
_AMOUNT_NAMES = {"total", "sum", "count", "bytes"}  # counters, which may rise through the range of Unix times
_ID_NAMES = {"id", "uuid", "guid"}
_YEAR_OR_CLOCK = r"(19|20)\d\d|\d:\d\d:\d\d"
_IP_ADDRESS = r"^(\d{1,3}\.){3}\d{1,3}$"  # its dots could be taken to mark thousands

NUMBER, TEXT = "numbers", "text"
DATE, CLOCK, TIME_NUMBER = "dates", "times of day", "times"
ROW_NUMBER, ID_NUMBER = "row numbers", "identifiers"
IDENTIFIER, NESTED = "text that seldom repeats", "nested values"


@dataclass
class Column:
    kind: str
    unit: str = ""
    decimal: str | None = None  # None until a cell shows it
    plain: bool = False  # the parser can read its numbers by itself


def judge(sample: pl.Series, missing: list[str], categorical: bool = False) -> Column | None:
    """None while the column has no values."""
    if sample.dtype.is_nested() or sample.dtype == pl.Binary:
        return Column(NESTED)
    if sample.dtype in (pl.Categorical, pl.Enum):
        sample = sample.cast(pl.String)
    sample = values = sample.drop_nulls()
    if sample.dtype == pl.String:
        absent = cells.is_missing(sample.head(SAMPLE_ROWS), missing)
        absent = cells.is_missing(sample, missing) if absent.any() else absent
        sample = sample.head(len(absent)).filter(~absent).str.strip_chars()
        values = sample if absent.any() else values
    sample = sample.head(SAMPLE_ROWS)
    if sample.is_empty():
        return None
    if sample.dtype in (pl.Date, pl.Datetime, pl.Time):
        return Column(CLOCK if sample.dtype == pl.Time else DATE)
    if sample.dtype != pl.String:
        return Column(_kind_of_numbers(sample.cast(pl.Float64), values, categorical))

    numbers, unit = cells.read_plain_numbers(sample, "."), ""
    if numbers.has_nulls() and not sample.str.contains(_IP_ADDRESS).all():
        if sample.str.contains(r"^\[.*\]$").all() and not categorical:
            return Column(NESTED)
        if times.looks_like_clocks(sample) and not sample.str.contains(r"^\d+\.\d+\.(\d{4}|[6-9]\d)").any():
            return Column(CLOCK)
        if times.looks_like_dates(sample) and not categorical:
            return Column(DATE)
        unit = cells.usual_unit(sample)
        numbers = max((cells.read_numbers(sample, mark, unit) for mark in ".,"), key=pl.Series.count)
    # Categories such as 1, 2, 3 and "4+" are few; measurements with many bad cells are not.
    readable = numbers.count() / len(sample) >= (0.5 if numbers.n_unique() > ENOUGH_ROWS else _NUMBER_SHARE)
    if readable and not (categorical and numbers.has_nulls()):
        return Column(_kind_of_numbers(numbers.drop_nulls(), values, categorical), unit)
    if _names_a_time(sample.name) and sample.str.contains(_YEAR_OR_CLOCK).all() and not categorical:
        return Column(DATE)  # in a spelling that needs --date-format
    is_free = len(sample) > ENOUGH_ROWS and _seldom_repeats(sample, values)
    return Column(IDENTIFIER if is_free or _identifies(sample, values) else TEXT)


def _words(name: str) -> list[str]:
    """The words of names such as "created_at", "createdAt" and "@timestamp"."""
    return re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))) or [""]


def _names_a_time(name: str) -> bool:
    words = _words(name)
    return any(map(_TIME_NAMES.fullmatch, words)) or (len(words) > 1 and words[-1] == "at")


def _seldom_repeats(sample: pl.Series, values: pl.Series) -> bool:
    """A category with very many levels repeats only further down, so all the values at hand count."""
    return all(cells.n_unique() > 0.9 * len(cells) for cells in (sample, values))


def _identifies(sample: pl.Series, values: pl.Series) -> bool:
    """Whether each value names its row."""
    is_unique = _words(sample.name)[-1] in _ID_NAMES and _seldom_repeats(sample, values)
    return is_unique or bool(_ROW_NUMBER_NAMES.fullmatch(folded(sample.name)))


def _goes_one_way(steps: np.ndarray) -> bool:
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.95)


def _kind_of_numbers(numbers: pl.Series, values: pl.Series, categorical: bool) -> str:
    name, steps = folded(numbers.name), numbers.diff().drop_nulls()
    rising, long = (steps >= 0).all(), len(numbers) >= ENOUGH_ROWS
    climbs = rising and long and steps.sum() > 0
    words, named = set(_words(numbers.name)), _names_a_time(numbers.name)
    if named and (climbs or (rising and _TIME_NAMES.fullmatch(name))):
        return TIME_NUMBER
    if times.unix_unit(numbers):  # some may be 0, far off, or in another unit
        seconds = np.nan_to_num(unix_seconds(numbers.to_numpy()))
        low, high = np.quantile(seconds, 0.1, method="higher"), np.quantile(seconds, 0.9, method="lower")
        is_clock = long and _RECENT[0] < low < high < _RECENT[1] and _goes_one_way(np.diff(seconds))
        is_named = (named or words & _UNIX_NAMES) and high < 2 * low
        if is_named or (is_clock and not words & (_AMOUNT_NAMES | _ID_NAMES)):
            return TIME_NUMBER
    if (numbers != numbers.round()).any():
        return NUMBER
    counts_up = (long and max((steps == 1).sum(), (steps == -1).sum()) > 0.99 * len(steps)) or (
        _COUNTER_NAMES.fullmatch(name) and (steps > 0).all()
    )
    if counts_up or _identifies(numbers, values):
        return ROW_NUMBER if counts_up else ID_NUMBER
    # A store_id that repeats is a category. With --categorical the settings already say so.
    return TEXT if _words(numbers.name)[-1] in _ID_NAMES and not categorical else NUMBER
