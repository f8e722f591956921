"""Rows that are not events. Each is counted as it is left out."""

from collections.abc import Callable

import polars as pl

from online.features.schema import MAX_TEXT
from online.sources.files import cells
from online.sources.files.columns import NUMBER, judge
from online.sources.files.options import LINE
from online.sources.files.tally import Tally

_TOTAL = r"(?i)^\s*((grand )?totals?|sum):?\s*$"
_FEW_ROWS = 20


def without_empty(frame: pl.DataFrame, target: str, tally: Tally) -> pl.DataFrame:
    """In a table of one column, a null is a missing target, and stays."""
    targets = frame[target]
    blank = targets.str.strip_chars().fill_null("") == "" if targets.dtype == pl.String else targets.is_null()
    if frame.width <= 2 or not blank.any():
        return frame
    rest = frame.filter(blank).drop(LINE).with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    empty = rest.select(pl.all_horizontal(pl.all().is_null())).to_series()
    return _without(frame, blank.scatter(blank.arg_true(), empty), "they are empty", tally.drop)


def without_totals(frame: pl.DataFrame, key: str | None, tally: Tally) -> pl.DataFrame:
    """For the last rows of a table. Among a few rows, "Total" may be one key like the others."""
    label = frame[:, 0]
    if label.is_empty() or label.dtype != pl.String or (label.name == key and len(label) <= _FEW_ROWS):
        return frame
    totals = label.str.contains(_TOTAL).fill_null(False)
    return (
        _without(frame, totals, "they hold totals", tally.drop) if totals[-1] and totals.sum() == 1 else frame
    )


def without_units(frame: pl.DataFrame, missing: list[str], tally: Tally) -> pl.DataFrame:
    """For the first rows of a table: a row without numbers that has words, such as "kg", above numbers."""
    table = frame.drop(LINE)
    if len(table) < 2 or any(dtype != pl.String for dtype in table.dtypes):
        return frame
    first = pl.Series(table.row(0), dtype=pl.String)
    if first.str.contains(r"(?i)^\W*(\d|true|false|inf\b)").any():
        return frame
    below = (
        judge(table[1:, int(index)], missing) for index in (~cells.is_missing(first, missing)).arg_true()
    )
    if not any(column and column.kind == NUMBER for column in below):
        return frame
    tally.drop("they hold units, not values", frame[LINE][:1], ", ".join(first.drop_nulls()))
    return frame.slice(1)


def with_keys(frame: pl.DataFrame, key: str, tally: Tally) -> pl.DataFrame:
    frame = frame.with_columns(cells.read_text(frame[key]))
    return _without(frame, frame[key].is_null(), "they have no key", tally.lose)


def without_long_text(frame: pl.DataFrame, name: str, tally: Tally) -> pl.DataFrame:
    too_long = (frame[name].cast(pl.String).str.len_chars() > MAX_TEXT).fill_null(False)
    return _without(frame, too_long, f"their {name!r} is longer than {MAX_TEXT:,} characters", tally.lose)


def _without(frame: pl.DataFrame, rows: pl.Series, reason: str, count: Callable[..., None]) -> pl.DataFrame:
    if not rows.any():
        return frame
    count(reason, frame[LINE].filter(rows))
    return frame.filter(~rows)
