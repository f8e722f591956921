"""--ignore: periods of maintenance, and holidays."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from math import isnan
from typing import NamedTuple

import numpy as np

from online.features.times import offset_of, seconds_of
from online.sources.base import Batch


class Period(NamedTuple):
    pattern: str
    start: str
    end: str


def period_in(text: str, zone: str | None) -> Period:
    """A date alone covers its whole day. A time without an offset is in `zone`, as alerts are told."""
    start, *rest = map(str.strip, text.split(",", 2))
    end, pattern = rest[0] if rest else start, rest[1] if len(rest) > 1 else "*"
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", end):
            end = str(date.fromisoformat(end) + timedelta(days=1))
        start, end = (f"{time}[{zone}]" if zone and _lacks_offset(time) else time for time in (start, end))
        if seconds_of(start) < seconds_of(end):
            return Period(pattern, start, end)
    raise ValueError(
        "--ignore takes a date, or START,END in ISO 8601 and in that order, then perhaps a key pattern, such as "
        f"2026-03-01T22:00,2026-03-02T04:00,web-*. It cannot take {text!r}."
    )


def check_clock(periods: Sequence[Period], batch: Batch) -> None:
    """Beside local times with offsets, a bare 22:00 would be taken as UTC, which nobody means."""
    bare = [time for period in periods for time in period[1:] if _lacks_offset(time)]
    if bare and batch.offsets is not None and np.nan_to_num(batch.offsets).any():
        raise ValueError(
            f"The events' times have offsets, but {bare[0]} in --ignore has none. Add one, or pass --timezone."
        )


def _lacks_offset(time: str) -> bool:
    return "-" in time and isnan(offset_of(time))  # a Unix time needs none
