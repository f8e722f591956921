"""CSV and its relatives: find the table in a file, then parse it block by block."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

import polars as pl

from online.sources.base import SourceError, Tally
from online.sources.files.feed import MAX_RECORD_BYTES, count_bytes
from online.sources.files.options import LINE, Spelling, folded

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
        frame = self._parse_regular(data, numeric) if numeric else None
        if frame is None:
            frame = self._parse_regular(data, ())
        if frame is None:
            return self._parse_irregular(data, first_line, tally)
        return frame.with_columns(pl.int_range(first_line, first_line + frame.height).alias(LINE))

    def _parse_regular(self, data: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        """The quick way, for a block with one whole record on each line."""
        padding = [f"\0{index}" for index in range(self.padding)]
        schema = {name: pl.Float64 if name in numeric else pl.String for name in self.names + padding}
        if b'"' in data and self.separator.encode() + b' "' in data:
            return None
        try:
            rows = data.lstrip(b"\n")  # polars takes the width from the first line
            frame = pl.read_csv(rows, has_header=False, separator=self.separator, schema=schema)
        except (pl.exceptions.PolarsError, OSError):  # OSError: polars takes a leading "x^" for zlib
            return None
        if len(rows) < len(data):
            frame = pl.concat([frame.clear(len(data) - len(rows)), frame])
        if b'"' in data and frame.height != count_bytes(data, "\n"):
            return None
        if frame[:, -1].has_nulls():  # polars fills short rows in silence
            text = (column for column in frame if column.dtype == pl.String and b'"' in data)
            quoted = sum(column.str.count_matches(self.separator, literal=True).sum() for column in text)
            filled = frame.height - count_bytes(b"\n" + data, "\n\n")
            if frame.width == 1 or count_bytes(data, self.separator) - quoted != filled * (frame.width - 1):
                return None
        if any(frame[name].str.contains(r"\w").any() for name in padding):
            return None
        first = frame[:, 0]
        if first.dtype == pl.String and first.str.ends_with(self.header[0].strip() or "\0").any():
            return None
        return frame.drop(padding)

    def _parse_irregular(self, data: bytes, first_line: int, tally: Tally) -> pl.DataFrame:
        width, rows, lines = len(self.names), [], []
        header = [name.strip() for name in self.header[:width]]
        reader = csv.reader(
            io.StringIO(data.decode()), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        line = first_line
        try:
            for row in reader:
                if not any(map(str.strip, row)):
                    tally.drop("they are empty", line)
                elif row[0].strip("\ufeff ") == header[0] and [c.strip() for c in row[1:width]] == header[1:]:
                    tally.drop("they repeat the header", line)
                elif len(row) != width and row[0].startswith(_COMMENTS):
                    tally.drop("they are comments", line, row[0])
                elif len(row) > width and re.search(r"\w", "".join(row[width:])):
                    tally.drop("they have more cells than the header", line, self.separator.join(row))
                else:
                    if len(row) < width:
                        kind = "Rows with fewer cells than the header, whose last cells were taken as missing"
                        tally.count(kind, line, self.separator.join(row))
                    rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
                    lines.append(line)
                line = first_line + reader.line_num
        except csv.Error as error:
            raise SourceError(
                f"The quotes of the record at line {line:,} do not pair up ({error})."
            ) from None
        frame = pl.DataFrame(rows, schema=dict.fromkeys(self.names, pl.String), orient="row")
        return frame.with_columns(pl.Series(LINE, lines, pl.Int64))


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
        if folded(wanted) in map(folded, cells)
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
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SourceError(f"The header has more than one column named {repeated[0]!r}. Rename one of them.")
    return Delimited(separator, names, header, width - len(names)), line
