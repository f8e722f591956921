"""The columns that a monitor adds from what it knows: the watched prediction, lagged targets and seasons."""

from collections.abc import Mapping
from math import cos, floor, isnan, nan, pi, sin
from typing import Annotated

from online.kernels.clock import DAY, WEEK
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Count, Flag, Record, Size, Vector

DAILY_HARMONICS, WEEKLY_HARMONICS = 4, 2


class Lags(Record):
    first_column: Count
    watching: Flag
    lags: Annotated[int, Size("lags")]
    seasons: Flag
    known: Flag  # 1 after the first target, which stands in for all earlier ones
    newest_number: float  # of the late labels so far
    targets: Annotated[Vector, "lags"]  # newest first

    def is_sound(self, sizes: Mapping[str, int]) -> bool:
        return self.first_column + added_columns(self) <= sizes["width"]


@inline
def added_columns(history: Lags) -> int:
    """How many columns, from `first_column` on, are not the user's features."""
    return history.watching + history.lags + 2 * (DAILY_HARMONICS + WEEKLY_HARMONICS) * history.seasons


@kernel
def _fill_season(
    raw: Vector, column: int, time: float, elapsed: float, period: float, harmonics: int
) -> None:
    if elapsed < period:  # within one period, a season cannot be told from a trend
        for j in range(2 * harmonics):
            raw[column + j] = 0.0
        return
    turns = time / period
    angle = 2 * pi * (turns - floor(turns)) if not isnan(time) else nan
    first_sine, first_cosine = sin(angle), cos(angle)
    sine, cosine = first_sine, first_cosine
    for j in range(harmonics):
        # Rounded, so that a sine at its zero is 0 and not a tiny signal of its own.
        raw[column + 2 * j] = (sine + 1024.0) - 1024.0
        raw[column + 2 * j + 1] = (cosine + 1024.0) - 1024.0
        sine, cosine = sine * first_cosine + cosine * first_sine, cosine * first_cosine - sine * first_sine


@inline
def fill(history: Lags, raw: Vector, given: float, time: float, elapsed: float) -> None:
    """`elapsed` is the span of the stream's times so far."""
    column = history.first_column
    if history.watching:
        raw[column] = given
        column += 1
    for j in range(history.lags):
        raw[column + j] = history.targets[j] if history.known else nan
    if history.seasons:
        column += history.lags
        _fill_season(raw, column, time, elapsed, DAY, DAILY_HARMONICS)
        _fill_season(raw, column + 2 * DAILY_HARMONICS, time, elapsed, WEEK, WEEKLY_HARMONICS)


@inline
def remember(history: Lags, y: float, number: float) -> None:
    if 0 < number < history.newest_number:  # a straggler is not the latest target
        return
    history.newest_number = max(history.newest_number, number)
    targets = history.targets
    for j in range(history.lags - 1, -1, -1):
        targets[j] = targets[j - 1] if j and history.known else y
    history.known = 1
