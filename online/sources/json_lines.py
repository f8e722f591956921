"""JSON Lines: one object a line. A nested object's members become columns such as "x.size"."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from pydantic_core import from_json

from online.sources.base import SourceError, Tally
from online.sources.delimited import MAX_COLUMNS
from online.sources.feed import count_bytes
from online.sources.options import LINE, folded

_ABSENT = object()


@dataclass
class JsonLines:
    """The members seen so far.

    As in a Python dict of features, an absent indicator is 0. Any other absent member is missing.
    """

    names: list[str] = field(default_factory=list)
    sparse: list[str] = field(default_factory=list)
    never_sparse: list[str] = field(default_factory=list)

    def whole_records(self, data: bytes) -> int:
        return data.rfind(b"\n") + 1

    def parse(self, data: bytes, first_line: int, numeric: Collection[str], tally: Tally) -> pl.DataFrame:
        if numeric and not self.sparse and (frame := self._parse_regular(data, numeric)) is not None:
            return frame.with_columns(pl.int_range(first_line, first_line + frame.height).alias(LINE))
        records, lines = [], []
        for line, text in enumerate(data.split(b"\n")[:-1], first_line):
            try:
                record = from_json(text.rstrip(b", \t"))
            except ValueError:
                record = None
            if isinstance(record, dict):
                records.append(record)
                lines.append(line)
            elif text.strip():
                tally.drop("they are not JSON objects", line, text[:200].decode(errors="replace"))
            else:
                tally.drop("they are empty", line)
        if not records and not self.names:
            raise SourceError(
                f"Line {first_line} is not a whole JSON object. JSON Lines has one object on each line; "
                "jq -c '.[]' turns an array into that, and jq -c . turns indented objects."
            )
        return self.table(records, lines)

    def _parse_regular(self, data: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        """The quick way, for a block of flat objects without new members."""
        if any("." in name for name in self.names):
            return None
        schema = {name: pl.Float64 if name in numeric else pl.String for name in self.names}
        try:
            frame = pl.read_ndjson(data, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        nulls = sum(frame.null_count().row(0))
        values = frame.height * frame.width - nulls + (data.count(b"null") if nulls else 0)
        return frame if frame.height == count_bytes(data, "\n") and values == data.count(b'":') else None

    def table(self, records: Sequence[Mapping[str, Any]], lines: Sequence[int]) -> pl.DataFrame:
        """A frame of parsed objects, with every member seen so far."""
        columns: dict[str, list[Any]] = defaultdict(lambda: [_ABSENT] * len(records))
        for row, record in enumerate(records):
            for name, value in _members(record) if dict in map(type, record.values()) else record.items():
                columns[name][row] = value
            if len(columns) > MAX_COLUMNS:
                break
        known = set(self.names)
        new = [name for name in columns if name not in known]
        if len(known) + len(new) > MAX_COLUMNS:
            raise SourceError(f"The objects have more than {MAX_COLUMNS:,} different members, the limit.")
        self.sparse += [
            name
            for name in new
            if folded(name) not in self.never_sparse and _is_indicator(columns[name], late=bool(known))
        ]
        self.names += new
        sparse = set(self.sparse)
        series = [_series(name, columns[name], 0 if name in sparse else None) for name in self.names]
        return pl.DataFrame([*series, pl.Series(LINE, lines, pl.Int64)])


def _members(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _members(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _is_indicator(values: list[Any], late: bool) -> bool:
    present = [value for value in values if value is not _ABSENT]
    if not all(isinstance(value, int | float) for value in present):
        return False
    if all(value == 1 for value in present):
        return late or len(present) < len(values) or len(values) == 1
    return not late and 2 * len(present) < len(values) and all(isinstance(value, int) for value in present)


def _series(name: str, values: list[Any], absent: int | None) -> pl.Series:
    values = [absent if value is _ABSENT else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if float in types and types <= {int, float}:
        return pl.Series(name, values, pl.Float64, strict=False)
    if not types <= {str}:  # whole numbers stay text, since a float would round a long key
        values = [
            value
            if value is None or type(value) is str
            else str(value)
            if type(value) is int
            else json.dumps(value)
            for value in values
        ]
    return pl.Series(name, values, pl.String)
