"""From rows of cells to batches of events: which column plays which part, and what its cells mean."""

from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from online.sources import cells, columns
from online.sources.base import Batch, SourceError, Tally
from online.sources.columns import Column
from online.sources.numbers import NumberReader
from online.sources.options import LINE, Roles, Spelling, find, folded, listed, match
from online.sources.times import read_times


class Table:
    """Reads the frames of one input in turn. Each has the column `LINE`; the others may hold any type.

    A column is judged once, by its first values. `memory` carries those judgements to a later run, so that
    it reads the rest of a file as one run would have.
    """

    def __init__(self, roles: Roles, spelling: Spelling, tally: Tally, memory: Any = None) -> None:
        self._roles, self._spelling, self._tally = roles, spelling, tally
        self._missing = [value.strip() for value in spelling.missing]
        self.numbers = NumberReader(spelling, tally)
        self._columns: dict[str, Column] = {}
        self._parts: dict[str, str] = {}  # "target", "key" and so on, to the column's name
        self._time: list[str] = []
        self._date_format = spelling.date_format
        self._named: list[str] = []  # features that the user asked for
        self._excluded: list[str] = []
        self._empty: list[str] = []
        self._spelt: dict[str, str] = {}  # this file's names for the columns
        self.rows = 0
        if memory:
            self._recall(memory)

    def memory(self) -> dict[str, Any] | None:
        if not self._parts:
            return None
        return {
            "asked": self._asked(),
            "columns": {name: vars(column).copy() for name, column in self._columns.items()},
            "parts": self._parts,
            "time": self._time,
            "named": self._named,
            "excluded": self._excluded,
            "date_format": self._date_format,
        }

    def _asked(self) -> dict[str, Any]:
        return {
            role: folded(value) if isinstance(value, str) else sorted(map(folded, value or ()))
            for role, value in asdict(self._roles).items()
            if role not in ("categorical", "crossed", "model_version")
        } | {"no features": self._roles.features is not None and not self._roles.features}

    def _recall(self, memory: dict[str, Any]) -> None:
        for role, value in self._asked().items():
            if value != (before := memory["asked"][role]):
                option = "--" + role.removeprefix("no ")
                raise SourceError(
                    f"The saved state was learnt with another {option}: {before or 'none'}, not "
                    f"{value or 'none'}. Pass the same columns, or use a new --state."
                )
        self._columns = {name: Column(**column) for name, column in memory["columns"].items()}
        self._parts, self._time = memory["parts"], memory["time"]
        self._named, self._excluded = memory["named"], memory["excluded"]
        self._date_format = self._date_format or memory["date_format"]

    def forget_spelling(self) -> None:
        """Another file may write its numbers in another way."""
        for column in self._columns.values():
            column.decimal, column.plain = None, False

    @property
    def plain_numbers(self) -> set[str]:
        """The columns that the parser may read as numbers."""
        return {self._spelt.get(name, name) for name, column in self._columns.items() if column.plain}

    @property
    def features(self) -> list[str]:
        if self._roles.features is not None:
            return [name for name in self._named if name in self._columns]
        taken = {*self._parts.values(), *self._time, *self._excluded}
        return [
            name
            for name, column in self._columns.copy().items()
            if name in self._named or (name not in taken and column.kind in (columns.NUMBER, columns.TEXT))
        ]

    def describe(self) -> dict[str, Any]:
        known, features = self._columns.copy(), self.features
        used = {*self._parts.values(), *self._time, *self._excluded, *features}
        unused = {name: column.kind for name, column in known.items()} | dict.fromkeys(self._empty, "empty")
        return {
            "rows": self.rows,
            "dropped_rows": self._tally.dropped_rows,
            **self._parts,
            "time": self._time,
            "features": features,
            "text_features": [name for name in features if not _is_numeric(known[name])],
            "left_out": {name: kind for name, kind in unused.items() if name not in used},
            "notes": self._tally.notes(),
        }

    def read(self, frame: pl.DataFrame, last: bool = False) -> Batch:
        """The events in a frame. `last` says that no row follows, so its last row may hold totals."""
        first = not self._parts
        if first:
            self._assign([name for name in frame.columns if name != LINE])
        frame = self._without_non_events(self._renamed(frame), last)
        if frame.is_empty():
            return Batch(np.empty(0))
        fresh = not self._columns
        self._judge(frame)
        if fresh and not self._time:
            self._time = self._evident_time(frame)
        self._check(frame)

        features, part = self.features, self._parts.get
        numeric = [name for name in features if _is_numeric(self._columns[name])]
        numeric += [name for name in (part("target"), part("prediction")) if name]
        values = self.numbers.read(frame, {name: self._columns.get(name) for name in numeric})
        values |= {
            name: cells.read_text(frame[name], self._missing) for name in features if name not in values
        }
        table = pl.DataFrame([values[name] for name in features]) if features else None
        target = values[self._parts["target"]]
        if not self.rows and table is not None and (exact := columns.exact_predictors(table, target)):
            self._tally.say(
                f"The target is an exact linear function of {listed(exact)} in the first rows. If those are "
                "not known before the target is, leave them out with --exclude."
            )
        time = self._read_time(frame) if self._time else None
        self.rows += frame.height
        version = self._roles.model_version and find(
            self._roles.model_version, frame.columns, "--model-version"
        )
        return Batch(
            target=target.to_numpy(),
            features=table,
            keys=frame[key] if (key := part("key")) else None,
            prediction=values[name].to_numpy() if (name := part("prediction")) else None,
            time=time,
            model_version=cells.read_text(frame[version]) if version else None,
            lines=frame[LINE].to_numpy(),
        )

    def _assign(self, names: list[str]) -> None:
        roles = self._roles
        parts = {
            part: find(name, names, "--" + part.replace("_", "-"))
            for part in ("target", "prediction", "key", "model_version")
            if (name := getattr(roles, part))
        }
        self._time = [find(name, names, "--time") for name in roles.time]
        self._excluded = [find(name, names, "--exclude") for name in roles.exclude]
        named = [find(name, names, "--features") for name in roles.features or ()]
        named += [find(name, names, "--categorical") for name in roles.categorical]
        named += [find(name, names, "--interactions") for name in roles.crossed]
        self._named = list(dict.fromkeys(named))
        for part, name in parts.items():
            if name in self._named or (part != "target" and name == parts["target"]):
                raise SourceError(f"The column {name!r} is the {part}, so it cannot play another part too.")
        self._parts = parts

    def _renamed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with the names that the first file had."""
        needed = [*self._parts.values(), *self._time, *self.features]
        present = set(frame.columns)
        for name in {*needed, *self._columns, *self._excluded} - present:
            if (spelt := match(name, frame.columns)) is not None:
                self._spelt[name] = spelt
                frame = frame.rename({spelt: name})
            elif name in needed:
                raise SourceError(f"The column {name!r}, which earlier rows had, is gone.")
        return frame

    def _without_non_events(self, frame: pl.DataFrame, last: bool) -> pl.DataFrame:
        def without(rows: pl.Series, reason: str) -> pl.DataFrame:
            if not rows.any():
                return frame
            self._tally.drop(reason, frame[LINE].filter(rows)[0], times=int(rows.sum()))
            return frame.filter(~rows)

        target, key = frame[self._parts["target"]], self._parts.get("key")
        # In a table of one column, an empty row is a missing target.
        if frame.width > 2 and (target.has_nulls() or target.dtype == pl.String):
            stripped = frame.drop(LINE).with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
            frame = without(
                stripped.select(pl.all_horizontal(pl.all().is_null())).to_series(), "they are empty"
            )
        label = frame[:, 0]
        # Among a few rows, "Total" may be one key like the others.
        if last and len(label) and label.dtype == pl.String and (label.name != key or len(label) > 20):
            totals = label.str.contains(r"(?i)^\s*((grand )?totals?|sum):?\s*$").fill_null(False)
            if totals[-1] and totals.sum() == 1:
                frame = without(totals, "they hold totals")
        if key:
            frame = frame.with_columns(cells.read_text(frame[key]))
            frame = without(frame[key].is_null(), "they have no key")
        return frame

    def _judge(self, frame: pl.DataFrame) -> None:
        categorical = set(map(folded, self._roles.categorical))
        self._empty = []
        for name in frame.columns:
            if name != LINE and name not in self._columns:
                if column := columns.judge(frame[name], self._missing, folded(name) in categorical):
                    self._columns[name] = column
                else:
                    self._empty.append(name)

    def _check(self, frame: pl.DataFrame) -> None:
        for part in ("target", "prediction"):
            name = self._parts.get(part, "")
            if name in self._columns and not _is_numeric(column := self._columns[name]):
                found = frame.select(LINE, name).drop_nulls()
                if found[name].dtype == pl.String:
                    found = found.filter(cells.read_numbers(found[name], ".", "").is_null())
                line, value = found.row(0)
                raise SourceError(
                    f"The {part} {name!r} must hold numbers, but holds {column.kind}, such as "
                    f"{str(value)[:60]!r} at line {line:,}. If that stands for no value, name it with --missing."
                )
        for name in self._named:
            if name in self._columns and self._columns[name].kind in (columns.NESTED, columns.DATE):
                raise SourceError(
                    f"The column {name!r} holds {self._columns[name].kind}; it cannot be a feature."
                )

    def _evident_time(self, frame: pl.DataFrame) -> list[str]:
        """The one column of dates, with the one column of times of day, if they can be read without help."""
        taken = {*self._parts.values(), *self._excluded, *self._named}
        kinds = {name: column.kind for name, column in self._columns.items() if name not in taken}
        dates = [name for name, kind in kinds.items() if kind in (columns.DATE, columns.TIME_NUMBER)]
        clocks = [name for name, kind in kinds.items() if kind == columns.CLOCK]
        if len(dates) != 1:
            return []
        try:
            times = read_times([frame[dates[0]]], self._date_format)[0]
        except SourceError as error:
            self._tally.say(f"No times were used. {error}")
            return []
        if 2 * times.count() <= frame[dates[0]].count():
            return []
        return dates + clocks if len(clocks) == 1 and (times == times.dt.truncate("1d")).all() else dates

    def _read_time(self, frame: pl.DataFrame) -> np.ndarray:
        times, self._date_format = read_times([frame[name] for name in self._time], self._date_format)
        if times.has_nulls():
            unread = frame.select(LINE, *self._time).filter(times.is_null())
            line, *values = unread.row(0)
            example = " ".join(str(value) for value in values if value is not None)
            if not self.rows and example and 2 * unread.height > frame.height:
                raise SourceError(
                    f"{example[:60]!r} at line {line:,} is not a date in a known spelling (--time). Pass "
                    "its pattern, such as --date-format '%d/%m/%Y %H:%M'."
                )
            self._tally.count("Rows without a readable time", line, example, unread.height)
        steps = times.head(columns.SAMPLE_ROWS).diff().cast(pl.Int64)
        if not self.rows and (steps < 0).sum() > 9 * max((steps > 0).sum(), 1):
            self._tally.say(
                "The newest rows come first, so the past was predicted from the future. Sort them."
            )
        return times.to_numpy()


def _is_numeric(column: Column) -> bool:
    return column.kind in (columns.NUMBER, columns.ROW_NUMBER, columns.TIME_NUMBER)
