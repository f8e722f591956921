"""JSON Lines: one object a line. A nested object's members become columns such as "x.size"."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from online.sources.base import SourceError
from online.sources.files.columns import SAMPLE_ROWS
from online.sources.files.delimited import MAX_COLUMNS
from online.sources.files.feed import count_bytes
from online.sources.files.options import LINE, folded
from online.sources.files.tally import Tally

_ABSENT = object()
_BLOCK_CELLS = 2_000_000
_QUICK_OBJECTS = 50  # lines with more nested objects than this are parsed the slow way


@dataclass
class JsonLines:
    """The members seen so far.

    As in a Python dict of features, an absent indicator is 0. Any other absent member is missing.
    """

    names: list[str] = field(default_factory=list)
    sparse: list[str] = field(default_factory=list)
    never_sparse: list[str] = field(default_factory=list)
    objects: list[str] = field(default_factory=list)  # the members that hold other members

    def whole_records(self, data: bytes) -> int:
        """The length of the next block of lines. Short lines can make a wide table, so its size is capped."""
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        rows = _BLOCK_CELLS // len(self.names) if self.names else SAMPLE_ROWS
        return int(ends[:rows][-1]) + 1 if len(ends) else 0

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
            elif re.match(rb"\s*(//|#|```|[\[\]]\s*$)", text):
                tally.drop("they are comments or brackets", [line], text[:200].decode(errors="replace"))
            elif text.strip():
                tally.lose("they are not JSON objects", [line], text[:200].decode(errors="replace"))
            else:
                tally.drop("they are empty", [line])
        if not records and not self.names:
            raise SourceError(
                f"Line {first_line} is not a whole JSON object. JSON Lines has one object on each line; "
                "jq -c '.[]' turns an array into that, and jq -c . turns indented objects."
            )
        return self.table(records, lines)

    def _parse_regular(self, data: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        """The quick way, for a block without new members or bad lines."""
        if not set(self.objects).isdisjoint(self.names):  # a member that is only sometimes an object
            return None
        paths = {name: self._path(name) for name in self.names}
        types = {tuple(paths[name]): pl.Float64 if name in numeric else pl.String for name in self.names}
        try:
            nested = pl.read_ndjson(data, schema=_schema(types))
            frame = nested.select(
                reduce(lambda column, member: column.struct[member], path[1:], nested[path[0]]).alias(name)
                for name, path in paths.items()
            )
        except pl.exceptions.PolarsError:
            return None
        # polars ignores members that the schema lacks, so check that each one in the text was read.
        nulls = sum(frame.null_count().row(0))
        members = frame.height * frame.width - nulls + (count_bytes(data, "null") if nulls else 0)
        members += frame.height * len(self.objects)
        is_whole = frame.height == count_bytes(data, "\n") and members == count_bytes(data, '":')
        return frame if is_whole else None

    def _path(self, name: str) -> list[str]:
        parent = max((other for other in self.objects if name.startswith(other + ".")), key=len, default=None)
        return [name] if parent is None else [*self._path(parent), name[len(parent) + 1 :]]

    def table(self, records: Sequence[Mapping[str, Any]], lines: Sequence[int]) -> pl.DataFrame:
        """A frame of parsed objects, with every member seen so far."""
        flat = [dict(self._members(r)) if dict in map(type, r.values()) else r for r in records]
        known = set(self.names)
        new = [name for name in dict.fromkeys(chain.from_iterable(flat)) if name not in known]
        if len(known) + len(new) > MAX_COLUMNS:
            raise SourceError(f"The objects have more than {MAX_COLUMNS:,} different members, the limit.")

        def column(name: str) -> list[Any]:
            return [record.get(name, _ABSENT) for record in flat]

        self.sparse += [
            name
            for name in new
            if folded(name) not in self.never_sparse and _is_indicator(column(name), late=bool(known))
        ]
        self.names += new
        sparse = set(self.sparse)
        series = [_series(name, column(name), 0 if name in sparse else None) for name in self.names]
        return pl.DataFrame([*series, pl.Series(LINE, lines, pl.Int64)])

    def _members(self, record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for name, value in record.items():
            if not isinstance(value, dict):
                yield prefix + name, value
                continue
            if prefix + name not in self.objects and len(self.objects) < _QUICK_OBJECTS:
                self.objects.append(prefix + name)
            yield from self._members(value, f"{prefix}{name}.")


def _schema(types: Mapping[tuple[str, ...], Any]) -> dict[str, Any]:
    groups: dict[str, dict[tuple[str, ...], Any]] = defaultdict(dict)
    for path, kind in types.items():
        groups[path[0]][path[1:]] = kind
    return {name: group[()] if () in group else pl.Struct(_schema(group)) for name, group in groups.items()}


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
