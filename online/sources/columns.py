"""What a column holds, judged from its first values."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from online.sources import cells, times
from online.sources.options import folded

SAMPLE_ROWS = 5000
_ENOUGH_ROWS = 30  # to tell a pattern from chance
_NUMBER_SHARE = 0.8
_ROW_NUMBER_NAMES = re.compile(r"id|index|idx|row|row ?(id|no|num|number)|unnamed: \d+|#")
_COUNTER_NAMES = re.compile(r"no\.?|nr\.?|instant|seq|column1")
_TIME_NAMES = re.compile(r"time|timestamp|date|datetime|ts|epoch")

NUMBER, TEXT = "numbers", "text"
DATE, CLOCK, TIME_NUMBER = "dates", "times of day", "times"
ROW_NUMBER, IDENTIFIER, NESTED = "row numbers", "text that seldom repeats", "nested values"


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
    sample = sample.drop_nulls()
    if sample.dtype == pl.String:
        absent = cells.is_missing(sample.head(SAMPLE_ROWS), missing)
        absent = cells.is_missing(sample, missing) if absent.any() else absent
        sample = sample.head(len(absent)).filter(~absent).str.strip_chars()
    sample = sample.head(SAMPLE_ROWS)
    if sample.is_empty():
        return None
    if sample.dtype in (pl.Date, pl.Datetime, pl.Time):
        return Column(CLOCK if sample.dtype == pl.Time else DATE)
    if sample.dtype != pl.String:
        return Column(_kind_of_numbers(sample.cast(pl.Float64)))

    numbers, unit = cells.read_plain_numbers(sample, "."), ""
    if numbers.has_nulls():
        if times.looks_like_clocks(sample) and not sample.str.contains(r"^\d+\.\d+\.(\d{4}|[6-9]\d)").any():
            return Column(CLOCK)
        if times.looks_like_dates(sample):
            return Column(DATE)
        unit = cells.usual_unit(sample.head(500))
        numbers = max((cells.read_numbers(sample, mark, unit) for mark in ".,"), key=pl.Series.count)
    # Categories such as 1, 2, 3 and "4+" are few; measurements with many bad cells are not.
    readable = numbers.count() / len(sample) >= (0.5 if numbers.n_unique() > _ENOUGH_ROWS else _NUMBER_SHARE)
    if readable and not (categorical and numbers.has_nulls()):
        return Column(_kind_of_numbers(numbers.drop_nulls()), unit)
    seldom_repeats = sample.n_unique() > max(_ENOUGH_ROWS, 0.9 * len(sample))
    return Column(IDENTIFIER if seldom_repeats or _ROW_NUMBER_NAMES.fullmatch(folded(sample.name)) else TEXT)


def is_constant(text: pl.Series) -> bool:
    return len(text) >= _ENOUGH_ROWS and text.drop_nulls().n_unique() == 1


def _kind_of_numbers(numbers: pl.Series) -> str:
    name, steps = folded(numbers.name), numbers.diff().drop_nulls()
    rising, long = (steps >= 0).all(), len(numbers) >= _ENOUGH_ROWS
    if any(_TIME_NAMES.fullmatch(word) for word in name.split()) or name.endswith(" at"):
        by_order = rising and (_TIME_NAMES.fullmatch(name) or (long and steps.sum() > 0))
        if by_order or (times.unix_unit(numbers) and numbers.max() < 2 * numbers.min()):  # type: ignore[operator]
            return TIME_NUMBER
    whole = (numbers == numbers.round()).all()
    counts_up = (long and (steps == 1).sum() > 0.99 * len(steps)) or (
        _COUNTER_NAMES.fullmatch(name) and (steps > 0).all()
    )
    return ROW_NUMBER if whole and ((rising and counts_up) or _ROW_NUMBER_NAMES.fullmatch(name)) else NUMBER


def exact_predictors(features: pl.DataFrame, target: pl.Series) -> list[str]:
    """The numeric features of which the target is an exact linear function in these rows, if any."""
    numeric = [column for column in features.head(SAMPLE_ROWS) if column.dtype == pl.Float64]
    table = np.column_stack([column.to_numpy() for column in (*numeric, target.head(SAMPLE_ROWS))])
    table = table[(np.abs(table) < 1e150).all(axis=1)]
    if not 0 < len(numeric) <= 200 or len(table) < 2 * len(numeric) + 10 or np.ptp(table[:, -1]) == 0:
        return []
    table -= table.mean(axis=0)
    table /= np.maximum(np.linalg.norm(table, axis=0), 1e-300)
    weights = np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
    if np.linalg.norm(table[:, :-1] @ weights - table[:, -1]) > 1e-9:
        return []
    return [column.name for column, weight in zip(numeric, weights, strict=True) if abs(weight) > 1e-7]
