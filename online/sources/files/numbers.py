"""The numeric columns of a table, with the decimal mark that its cells show."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from online.sources.base import SourceError
from online.sources.files import cells
from online.sources.files.columns import Column
from online.sources.files.options import LINE, Spelling
from online.sources.files.tally import Tally
from online.sources.files.units import factor, measure_of


class NumberReader:
    def __init__(self, spelling: Spelling, tally: Tally) -> None:
        self._decimal, self._missing, self._tally = spelling.decimal, spelling.missing, tally
        written = pl.Series([value.replace(",", ".") for value in self._missing], dtype=pl.String)
        self._sentinels = cells.read_numbers(written, ".", "").drop_nulls().to_list()
        self.separator = ","  # files with semicolons mostly come from where "1.234" is a whole number

    def read(self, frame: pl.DataFrame, columns: Mapping[str, Column | None]) -> dict[str, pl.Series]:
        """Each column as floats. A column that is None has had no values yet."""
        known = {name: column for name, column in columns.items() if column}
        self._settle_decimals(frame, known)
        return {
            name: self._read(frame, name, known[name])
            if name in known
            else pl.repeat(None, frame.height, dtype=pl.Float64, eager=True)
            for name in columns
        }

    def _settle_decimals(self, frame: pl.DataFrame, columns: Mapping[str, Column]) -> None:
        """A column's own cells decide; failing that, the other columns do."""
        doubtful = {}
        for name, column in columns.items():
            column.decimal = self._decimal or column.decimal
            if column.decimal is None and frame[name].dtype == pl.String:
                column.decimal, example = cells.decimal_evidence(frame[name])
                if example and not column.decimal:
                    doubtful[name] = example
        marks = {column.decimal for column in columns.values()} - {None}
        for name, example in doubtful.items():
            if len(marks) == 1:
                columns[name].decimal = next(iter(marks))
            elif "." in example and self.separator != ";":
                columns[name].decimal = "."
            else:
                line = (
                    frame[LINE].filter(frame[name].str.contains(example.lstrip("+-"), literal=True)).first()
                )
                raise SourceError(
                    f"{example!r} in the column {name!r} (line {line!s}) could be a fraction or a whole number "
                    "with its thousands marked. Pass --decimal point or --decimal comma."
                )

    def _read(self, frame: pl.DataFrame, name: str, column: Column) -> pl.Series:
        written = frame[name]
        if written.dtype != pl.String:
            numbers = written.cast(pl.Float64)
            column.plain = True
        else:
            decimal = column.decimal or "."
            numbers = cells.read_plain_numbers(written, decimal)
            is_plain = numbers.null_count() == written.null_count() and factor("", column.unit) == 1
            column.plain = is_plain and (column.decimal == "." or (decimal, self.separator) == (".", ","))
            if not is_plain:
                written = written.set(
                    written.is_in(list(self._missing)).fill_null(False), None
                )  # it has no unit
                numbers = cells.read_numbers(written, decimal, column.unit)
                unread = frame.select(LINE, name).filter(numbers.is_null())
                unread = unread.filter(~cells.is_missing(unread[name], self._missing))
                wanted = f"numbers in {column.unit}" if column.unit else "numbers"
                kind = f"Cells of {name!r} that are not {wanted}, taken as missing"
                self._tally.count(kind, unread[LINE], unread[name].first())
                self._account_for_units(frame.select(LINE, cell=name, value=numbers), name, column.unit)
        return numbers.replace(self._sentinels, None) if self._sentinels else numbers

    def _account_for_units(self, frame: pl.DataFrame, name: str, usual: str) -> None:
        """Count the conversions, and refuse where a cell without a unit has two readings."""
        frame = frame.filter(pl.col("value") != 0).unique("cell", keep="first", maintain_order=True)
        frame = frame.with_columns(unit=cells.split_unit(frame["cell"])[1]).drop_nulls()
        bare, scaled = frame.filter(unit=""), frame.filter(pl.col("unit") != "")
        sizes = {measure_of(unit)[1] for unit in scaled["unit"].unique()}
        # Beside 300 ms and 2.4 s, 17 could be either. Beside 293 K, 294 is likelier kelvins than 0.294 K.
        if len(bare) and ((len(sizes) > 1 and measure_of(usual)[0]) or _are_kelvins(scaled, bare)):
            (line, cell, *_), other = bare.row(0), scaled["cell"][0]
            raise SourceError(
                f"The column {name!r} has cells such as {other!r}, so the unit of {cell!r} at line {line:,} "
                "is in doubt. Give every cell its unit, or export the values unformatted."
            )
        if len(sizes | {measure_of(usual)[1]}) > 1 or (len(bare) and factor("", usual) != 1):
            self._tally.say(
                f"The cells of {name!r} differ in scale, and were all converted to {usual or 'plain numbers'}."
            )


def _are_kelvins(scaled: pl.DataFrame, bare: pl.DataFrame) -> bool:
    thousands = scaled.filter(unit="K")["value"].to_numpy()
    return len(thousands) > 0 and bool(
        800 < np.median(thousands) / np.median(bare["value"].to_numpy()) < 1250
    )
