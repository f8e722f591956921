"""The times of a table's rows."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from online.sources.base import SourceError
from online.sources.files import columns
from online.sources.files.options import LINE, folded, listed
from online.sources.files.tally import Tally
from online.sources.times import may_be_spreadsheet_days, read_times, with_offsets

_DATE_PARTS = ("year", "month", "day")
_CLOCK_PARTS = (("hour", "hr"), ("minute",), ("second",))
_PATTERN_HINT = "Pass its pattern, such as --date-format '%d/%m/%Y %H:%M'."


class Timeline:
    def __init__(self, date_format: str | None, tally: Tally) -> None:
        self.names: list[str] = []  # the columns that make up the time
        self.date_format, self._tally = date_format, tally
        self._is_first = True
        self.has_offsets = False

    def choose(self, frame: pl.DataFrame, kinds: Mapping[str, str]) -> list[str]:
        """Take the one date with its time of day, if they can be read without help.

        Returns those of the chosen columns that hold the hour, minute and second as numbers.
        """
        numbers = {folded(name): name for name, kind in kinds.items() if kind == columns.NUMBER}
        date = [name for name, kind in kinds.items() if kind in (columns.DATE, columns.TIME_NUMBER)]
        if date:  # a joined export repeats its time
            date = date[:1] + [name for name in date[1:] if not _agree(frame[name], frame[date[0]])]
        if len(date) > 1:
            self._tally.say(f"No times were used. Choose among {listed(date)} with --time.")
            return []
        if not date and numbers.keys() >= set(_DATE_PARTS):
            date = [numbers[part] for part in _DATE_PARTS]
        times = self._read_unasked(frame, date, kinds) if date else None
        if times is None:
            return []
        self.names = date
        if (times != times.dt.truncate("1d")).any():
            return []
        clocks = [name for name, kind in kinds.items() if kind == columns.CLOCK]
        if len(clocks) == 1:
            self.names = date + clocks
            return []
        parts: list[str] = []
        for spellings in _CLOCK_PARTS:
            name = next((numbers[spelling] for spelling in spellings if spelling in numbers), None)
            # An "hr" may also be a heart rate or home runs, but those are out of range or come once a day.
            if name is None or (folded(name) == "hr" and times.is_unique().all()):
                break
            joined = read_times([frame[part] for part in (*date, *parts, name)], self.date_format)[0]
            if joined.count() < 0.9 * times.count():
                break
            parts.append(name)
        self.names = date + parts
        return parts

    def _read_unasked(
        self, frame: pl.DataFrame, date: list[str], kinds: Mapping[str, str]
    ) -> pl.Series | None:
        """Columns that the user did not name stop nothing. A note says why they could not be read."""
        cells = frame[date[0]].drop_nulls()
        try:
            times = read_times([frame[name] for name in date], self.date_format)[0]
            if 2 * times.count() > len(cells):
                return times
            cause = f"{str(cells[0])[:60]!r} in the column {cells.name!r} is in no known spelling. {_PATTERN_HINT}"
        except SourceError as error:
            cause = str(error)
        if kinds[cells.name] == columns.DATE or may_be_spreadsheet_days(cells):
            self._tally.say(f"No times were used. {cause}")
        return None

    def read(self, frame: pl.DataFrame) -> dict[str, Any]:
        """The `time` and `offsets` of a batch."""
        if not self.names:
            return {}
        times, self.date_format = read_times([frame[name] for name in self.names], self.date_format)
        if times.has_nulls():
            unread = frame.select(LINE, *self.names).filter(times.is_null())
            line, *values = unread.row(0)
            example = " ".join(str(value) for value in values if value is not None)
            if self._is_first and example and 2 * unread.height > frame.height:
                raise SourceError(
                    f"{example[:60]!r} at line {line:,} is not a time in a known spelling (--time). {_PATTERN_HINT}"
                )
            self._tally.count("Rows without a readable time", unread[LINE], example)
        self._is_first = False
        offsets = with_offsets(times, frame[self.names[0]]).offsets
        self.has_offsets |= len(offsets) > 0
        return {"time": times.to_numpy(), "offsets": offsets if len(offsets) else None}


def _agree(cells: pl.Series, others: pl.Series) -> bool:
    return cells.dtype == others.dtype and (cells == others).all()
