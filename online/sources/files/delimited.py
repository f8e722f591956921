"""CSV and its relatives: find the table in a file, then parse it block by block."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from online.sources.base import SourceError
from online.sources.files.feed import MAX_RECORD_BYTES, count_bytes
from online.sources.files.options import LINE, Spelling, folded, numbered, unnumbered
from online.sources.files.tally import Tally

MAX_COLUMNS = 10_000
_SEPARATORS = "\t;,|"  # in a tie, the comma is the likeliest to be part of a value
_HEADER_SEARCH_LINES = 200
_COMMENTS = ("#", "```")
_VALUE = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?|\d+[-/.]\d+[-/.]\d+.*")

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


@dataclass
class Delimited:
    separator: str
    names: list[str]
    header: list[str]  # as written, to know it when it comes again
    padding: int = 0  # nameless columns at the end, left by trailing separators

    def whole_records(self, data: bytes) -> int:
        """The length of the complete records at the start of `data`. A quoted cell may span lines."""
        end = data.rfind(b"\n") + 1
        if b'"' not in data or count_bytes(data[:end], '"') % 2 == 0:
            return end
        separator = re.escape(self.separator.encode())
        cell = rb'(?: *"(?:[^"]++|"")*+"|(?! *"))[^%s\n]*+' % separator
        records = re.compile(rb"(?:%s(?:%s%s)*+\n)*+" % (cell, separator, cell)).match(data)
        return records.end() if records else 0

    def parse(self, data: bytes, first_line: int, numeric: Collection[str], tally: Tally) -> pl.DataFrame:
        """One row for each record. Columns hold text, but those in `numeric` may come as numbers."""
        data = self._in_standard_form(data, first_line)
        try:
            frame = self._read(data, numeric)
        except pl.exceptions.ComputeError:  # some cell is not a plain number
            frame = self._read(data, ())
        width, lines = len(self.names), np.arange(first_line, first_line + frame.height)
        # Every row reaches the last column, there is no separator to spare, and no cell spans lines.
        is_even = not frame[:, -1].has_nulls() and count_bytes(data, self.separator) == len(lines) * (
            width - 1
        )
        if not is_even or (b'"' in data and count_bytes(data, "\n") != len(lines)):
            return self._without_repeated_headers(self._without_uneven(frame, data, first_line, tally), tally)
        return self._without_repeated_headers(frame.with_columns(pl.Series(LINE, lines)), tally)

    def _read(self, data: bytes, numeric: Collection[str]) -> pl.DataFrame:
        schema = {name: pl.Float64 if name in numeric else pl.String for name in self.names}
        # polars takes the width, and even a compression, from how the text begins, so it begins with a row of ours.
        start = self.separator.encode() * (len(schema) - 1) + b"\n"
        return pl.read_csv(
            start + data,
            has_header=False,
            separator=self.separator,
            schema=schema,
            truncate_ragged_lines=True,
        ).slice(1)

    def _in_standard_form(self, data: bytes, first_line: int) -> bytes:
        """As RFC 4180 has it: quotes only around whole cells, and one separator between cells."""
        separator = self.separator.encode()
        if separator == b" ":
            data = re.sub(rb'(?<![^ \n])(?:("(?:[^"]|"")*+")| +)', rb"\1", data)
        if b'"' not in data:
            return data
        codes, edges = np.frombuffer(data, np.uint8), list(separator + b'"\n')
        quotes = np.flatnonzero(codes == ord('"'))
        if len(quotes) % 2 == 0 and np.isin(codes[np.r_[quotes[::2] - 1, quotes[1::2] + 1]], edges).all():
            return data

        def quoted(cell: re.Match[bytes]) -> bytes:
            if not cell[1] and cell[0].lstrip().startswith(b'"'):
                line = first_line + data.count(b"\n", 0, cell.start())
                raise SourceError(f"The quotes of the record at line {line:,} do not pair up.")
            return cell[1] or b'"%s"' % cell[0].replace(b'"', b'""')

        cell = rb'(?<![^;\n])(?: *("(?:[^"]++|"")*+") *?(?=[;\n])|[^;\n"]*+"[^;\n]*)'
        return re.sub(cell.replace(b";", re.escape(separator)), quoted, data)

    def _without_uneven(
        self, frame: pl.DataFrame, data: bytes, first_line: int, tally: Tally
    ) -> pl.DataFrame:
        """polars fills short rows and cuts long ones in silence, so count each record's cells."""
        codes, width = np.frombuffer(data, np.uint8), len(self.names)
        quotes, breaks, separators = (np.flatnonzero(codes == ord(mark)) for mark in '"\n' + self.separator)
        ends, separators = (at[np.searchsorted(quotes, at) % 2 == 0] for at in (breaks, separators))
        starts = np.r_[0, ends + 1][:-1]
        before = np.searchsorted(separators, starts)
        cells, lines = (
            np.searchsorted(separators, ends) - before + 1,
            first_line + np.searchsorted(breaks, starts),
        )
        uneven, kept = cells != width, np.ones(len(lines), bool)
        long = np.flatnonzero(cells > width)
        spare = ends[long] - separators[before[long] + width - 1]
        uneven[long[spare == cells[long] - width]] = False  # only trailing separators
        for row in np.flatnonzero(uneven).tolist():
            text, line = data[starts[row] : ends[row]].decode(), lines[row : row + 1]
            kept[row] = False
            if not text.strip(self.separator + ' \t"'):
                tally.drop("they are empty", line)
            elif text.lstrip('"').startswith(_COMMENTS):
                tally.drop("they are comments", line, text)
            elif cells[row] < width:
                kept[row] = True
                tally.count(
                    "Rows with fewer cells than the header, whose last cells were taken as missing",
                    line,
                    text,
                )
            elif re.search(r"\w", data[separators[before[row] + width - 1] : ends[row]].decode()):
                tally.lose("they have more cells than the header", line, text)
            else:
                kept[row] = True
        return frame.with_columns(pl.Series(LINE, lines)).filter(kept)

    def _without_repeated_headers(self, frame: pl.DataFrame, tally: Tally) -> pl.DataFrame:
        if pl.Float64 in frame.dtypes:  # a header among the rows would have made them all text
            return frame
        repeats = pl.all_horizontal(
            pl.nth(index).str.strip_chars("\ufeff ").fill_null("") == name.strip()
            for index, name in enumerate(self.header[: len(self.names)][:3])
        )
        tally.drop("they repeat the header", frame.filter(repeats)[LINE])
        return frame.filter(~repeats)


def find_table(
    sample: bytes, wanted: str, spelling: Spelling, previous: Delimited | None = None
) -> tuple[Delimited, int]:
    """The table's layout, and the number of lines above its first row.

    The header is the line that names the column `wanted`. A file without one goes on from `previous`.
    """
    lines = [line.decode() + "\n" for line in sample.split(b"\n", _HEADER_SEARCH_LINES)[:-1]]
    separators = spelling.separator or _SEPARATORS
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        separators = spelling.separator or declared[1]
    tables = {separator: _records(lines, separator) for separator in separators}
    if spelling.header_line:
        tables = {key: [r for r in rows if r[0] >= spelling.header_line] for key, rows in tables.items()}
    tables = {separator: rows for separator, rows in tables.items() if rows}
    if not tables:
        raise SourceError("The input has no header line.")

    candidates = [
        (_fit(rows, index), -index, separator)
        for separator, rows in tables.items()
        for index, (_, cells) in enumerate(rows[:1] if spelling.header_line else rows)
        if wanted and {folded(wanted), unnumbered(wanted)} & set(map(folded, cells))
    ]
    if candidates and spelling.header_line != 0:
        _, index, separator = max(candidates, key=lambda candidate: candidate[:2])
        return _layout(tables[separator][-index:], separator)

    separator = max(tables, key=lambda separator: _usual_width(tables[separator]))
    rows = tables[separator]
    width = _usual_width(rows)
    if spelling.header_line == 0:
        return Delimited(separator, [f"column{index + 1}" for index in range(width)], ["\0"]), 0
    index = next(index for index, (_, cells) in enumerate(rows) if len(cells) >= width)
    if not spelling.header_line and any(_VALUE.fullmatch(cell.strip()) for cell in rows[0][1]):
        if previous and len(previous.names) + previous.padding == width:
            return previous, 0
        raise SourceError(
            f"No line names the column {wanted!r}, and the first holds values. If there is no header, pass "
            "--header-line 0, and the columns are called column1, column2 and so on."
        )
    return _layout(rows[index:], separator)


Records = list[tuple[int, list[str]]]  # the line on which each ends, and its cells


def _records(lines: list[str], separator: str) -> Records:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]


def _usual_width(rows: Records) -> int:
    return Counter(len(cells) for _, cells in rows).most_common(1)[0][0]


def _fit(rows: Records, index: int) -> tuple[bool, int]:
    """How much a row looks like the header, and not like a title that happens to name a column."""
    cells = rows[index][1]
    return not any(_VALUE.fullmatch(cell) for cell in cells[:2]), sum(bool(cell.strip()) for cell in cells)


def _layout(rows: Records, separator: str) -> tuple[Delimited, int]:
    (line, header), body = rows[0], [cells for _, cells in islice(rows, 1, None)]
    if len(header) > MAX_COLUMNS:
        raise SourceError(f"The header has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
    names = [" ".join(name.split()) for name in header]
    names[0] = re.sub(r"^# +(?=\w)", "", names[0])  # as numpy.savetxt writes it
    width = max(len(names), _usual_width(rows[1:] or rows))

    def is_used(index: int) -> bool:
        return 2 * sum(bool(re.search(r"\w", "".join(cells[index : index + 1]))) for cells in body) > len(
            body
        )

    if any(is_used(index) for index in range(len(names), width)):
        raise SourceError(
            f"The header at line {line:,} has {len(names)} cells, but most rows have {width}. Name every "
            "column, and quote values that hold the separator, or pass --separator or --header-line."
        )
    while len(names) > 1 and not names[-1].strip(_SEPARATORS) and not is_used(len(names) - 1):
        names.pop()
    names = [name or f"column{index + 1}" for index, name in enumerate(names)]
    return Delimited(separator, numbered(names), header, width - len(names)), line
