"""The times of a table's rows."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from online.sources import columns
from online.sources.base import SourceError, Tally
from online.sources.options import LINE
from online.sources.times import may_be_spreadsheet_days, read_times


class Timeline:
    def __init__(self, date_format: str | None, tally: Tally) -> None:
        self.names: list[str] = []  # the columns that make up the time
        self.date_format, self._tally = date_format, tally
        self._is_first = True

    def choose(self, frame: pl.DataFrame, kinds: Mapping[str, str]) -> None:
        """Take the one column of dates, with the one of times of day, if they can be read without help."""
        dates = [name for name, kind in kinds.items() if kind in (columns.DATE, columns.TIME_NUMBER)]
        clocks = [name for name, kind in kinds.items() if kind == columns.CLOCK]
        if len(dates) != 1:
            return
        try:
            times = read_times([frame[dates[0]]], self.date_format)[0]
        except SourceError as error:
            if kinds[dates[0]] == columns.DATE or may_be_spreadsheet_days(frame[dates[0]]):
                self._tally.say(f"No times were used. {error}")
            return
        if 2 * times.count() > frame[dates[0]].count():
            needs_clock = len(clocks) == 1 and (times == times.dt.truncate("1d")).all()
            self.names = dates + clocks if needs_clock else dates

    def read(self, frame: pl.DataFrame) -> np.ndarray | None:
        if not self.names:
            return None
        times, self.date_format = read_times([frame[name] for name in self.names], self.date_format)
        if times.has_nulls():
            unread = frame.select(LINE, *self.names).filter(times.is_null())
            line, *values = unread.row(0)
            example = " ".join(str(value) for value in values if value is not None)
            if self._is_first and example and 2 * unread.height > frame.height:
                raise SourceError(
                    f"{example[:60]!r} at line {line:,} is not a time in a known spelling (--time). Pass "
                    "its pattern, such as --date-format '%d/%m/%Y %H:%M'."
                )
            self._tally.count("Rows without a readable time", line, example, unread.height)
        if self._is_first:
            steps = times.head(columns.SAMPLE_ROWS).diff().cast(pl.Int64)
            if (steps < 0).sum() > 9 * max((steps > 0).sum(), 1):
                self._tally.say(
                    "The newest rows come first, so the past was predicted from the future. Sort them."
                )
        self._is_first = False
        return times.to_numpy()
