"""From rows of cells to batches of events: which column plays which part, and what its cells mean."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from online.features.schema import MAX_TEXT
from online.sources.base import Batch, SourceError
from online.sources.files import cells, columns, rows
from online.sources.files.columns import Column
from online.sources.files.numbers import NumberReader
from online.sources.files.options import LINE, Roles, Spelling, find, folded, listed, match
from online.sources.files.suspicions import forgotten_key, suspicions
from online.sources.files.tally import Tally
from online.sources.files.timeline import Timeline


class TableReader:
    """Reads the frames of one input in turn. Each has the column `LINE`; the others may hold any type.

    A column is judged once, by its first values. `memory` carries those judgements to a later run, so that
    it reads the rest of a file as one run would have.
    """

    def __init__(self, roles: Roles, spelling: Spelling, tally: Tally, memory: Any = None) -> None:
        self._roles, self._missing, self._tally = roles, list(spelling.missing), tally
        self.numbers = NumberReader(spelling, tally)
        self._columns: dict[str, Column] = {}
        self._parts: dict[str, str] = {}  # "target", "key" and so on, to the column's name
        self._timeline = Timeline(spelling.date_format, tally)
        self._shadows: list[str] = []  # they may change from run to run
        self._named: list[str] = []  # features that the user asked for
        self._excluded: list[str] = []
        self._idle: dict[str, str] = {}  # columns that cannot be judged yet, and why
        self._constants: dict[str, str] = {}  # text that has been the same so far
        self._levels: dict[str, cells.Levels] = defaultdict(cells.Levels)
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
            "time": self._timeline.names,
            "named": self._named,
            "excluded": self._excluded,
            "constants": self._constants.copy(),
            "date_format": self._timeline.date_format,
            "levels": {name: levels.saved() for name, levels in self._levels.items()},
        }

    def _asked(self) -> dict[str, Any]:
        return {
            role: folded(value) if isinstance(value, str) else sorted(map(folded, value or ()))
            for role, value in asdict(self._roles).items()
            if role not in ("categorical", "crossed", "model_version", "shadows")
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
        self._parts, self._timeline.names = memory["parts"], memory["time"]
        self._named, self._excluded = memory["named"], memory["excluded"]
        self._constants = dict(memory["constants"])
        self._levels.update((name, cells.Levels(saved)) for name, saved in memory.get("levels", {}).items())
        self._timeline.date_format = self._timeline.date_format or memory["date_format"]

    def forget_spelling(self) -> None:
        """Another file may write its numbers in another way."""
        for column in self._columns.values():
            column.decimal, column.plain = None, False

    @property
    def plain_numbers(self) -> set[str]:
        """The columns that the parser may read as numbers."""
        return {self._spelt.get(name, name) for name, column in self._columns.items() if column.plain}

    @property
    def _taken(self) -> set[str]:
        return {*self._parts.values(), *self._timeline.names, *self._excluded}

    @property
    def features(self) -> list[str]:
        if self._roles.features is not None:
            return [name for name in self._named if name in self._columns]
        taken = self._taken
        return [
            name
            for name, column in self._columns.copy().items()
            if name in self._named or (name not in taken and column.kind in (columns.NUMBER, columns.TEXT))
        ]

    def describe(self) -> dict[str, Any]:
        features, known = self.features, self._columns.copy()  # in this order, as reading may add columns
        used = {*self._taken, *features}
        unused = {name: column.kind for name, column in known.items()} | self._idle
        return {
            "dropped_rows": self._tally.dropped_rows,
            "time": self._timeline.names,
            "bare_times": not self._timeline.has_offsets
            and any(name in known and known[name].kind == columns.DATE for name in self._timeline.names),
            "features": features,
            "text_features": [name for name in features if not _is_numeric(known[name])],
            "left_out": {name: kind for name, kind in unused.items() if name not in used},
            "notes": self._tally.notes(),
        }

    def read(self, frame: pl.DataFrame, last: bool = False) -> Batch:
        """The events in a frame. `last` says that no row follows, so its last row may hold totals."""
        if not self._parts:
            self._assign([name for name in frame.columns if name != LINE])
        frame = rows.without_empty(self._renamed(frame), self._parts["target"], self._tally)
        self._shadows = [find(name, frame.columns, "--prediction") for name in self._roles.shadows]
        self._excluded = list(dict.fromkeys(self._excluded + self._shadows))  # nor are they features later
        key = self._parts.get("key")
        if last:
            frame = rows.without_totals(frame, key, self._tally)
        if frame.is_empty():
            return Batch(np.empty(0))
        is_fresh = not self._columns
        if is_fresh:
            frame = rows.without_units(frame, self._missing, self._tally)
        self._judge(frame)
        if is_fresh and not self._timeline.names:
            self._choose_time(frame)
        self._check(frame)
        texts = [name for name in self.features if not _is_numeric(self._columns[name])]
        if key:
            frame = rows.with_keys(frame, key, self._tally)
        for name in filter(None, (key, self._parts.get("model_version"), *texts)):
            frame = rows.without_long_text(frame, name, self._tally)
        return self._events(frame) if len(frame) else Batch(np.empty(0))

    def _choose_time(self, frame: pl.DataFrame) -> None:
        taken = self._taken
        kinds = {name: column.kind for name, column in self._columns.items() if name not in taken}
        clock = self._timeline.choose(frame.head(columns.SAMPLE_ROWS), kinds)
        # Only a stream without features gets daily terms, so any other still needs its hour.
        if self._roles.features is None and self.features:
            self._named = list(dict.fromkeys(self._named + clock[:1]))

    def _events(self, frame: pl.DataFrame) -> Batch:
        features, part = self.features, self._parts.get
        numeric = [name for name in features if _is_numeric(self._columns[name])]
        numeric += [name for name in (part("target"), part("prediction"), *self._shadows) if name]
        values = self.numbers.read(frame, {name: self._columns.get(name) for name in numeric})
        values |= {name: self._read_text(frame, name) for name in features if name not in values}
        table = pl.DataFrame([values[name] for name in features]) if features else None
        target = values[self._parts["target"]]
        for sentence in () if self.rows else suspicions(table, target):
            self._tally.say(sentence)
        time = self._timeline.read(frame)
        if not self.rows and time and table is not None and not part("key"):
            for sentence in forgotten_key(table, time["time"]):
                self._tally.say(sentence)
        self._find_gaps(frame, target.fill_nan(None).is_null())
        self.rows += frame.height
        version = self._roles.model_version and find(
            self._roles.model_version, frame.columns, "--model-version"
        )
        return Batch(
            target=target.to_numpy(),
            features=table,
            keys=frame[key] if (key := part("key")) else None,
            prediction=values[name].to_numpy() if (name := part("prediction")) else None,
            shadows=pl.DataFrame({name: values[name] for name in self._shadows}) if self._shadows else None,
            model_version=cells.read_text(frame[version]) if version else None,
            lines=frame[LINE].to_numpy(),
            **time,
        )

    def _find_gaps(self, frame: pl.DataFrame, is_missing: pl.Series) -> None:
        """Runs of rows without a target, in any one stream."""
        if is_missing.any():
            gaps = frame.select(LINE, missing=is_missing, key=self._parts.get("key") or pl.lit(""))
            gaps = gaps.sort("key", LINE).with_row_index().filter("missing")
            self._tally.find_runs(gaps[LINE].to_numpy(), gaps["index"].to_numpy())

    def _assign(self, names: list[str]) -> None:
        roles = self._roles
        if not roles.target:
            raise SourceError(f"Name the column to predict with --target. The columns are {listed(names)}.")
        parts = {
            part: find(name, names, "--" + part.replace("_", "-"))
            for part in ("target", "prediction", "key", "model_version")
            if (name := getattr(roles, part))
        }
        self._timeline.names = [find(name, names, "--time") for name in roles.time]
        self._excluded = [find(name, names, "--exclude") for name in roles.exclude]
        named = [find(name, names, "--features") for name in roles.features or ()]
        named += [find(name, names, "--categorical") for name in roles.categorical]
        named += [find(name, names, "--interactions") for name in roles.crossed]
        self._named = list(dict.fromkeys(named))
        shadows = [("prediction", find(name, names, "--prediction")) for name in roles.shadows]
        for part, name in (*parts.items(), *shadows):
            if name in self._named or (part != "target" and name == parts["target"]):
                raise SourceError(f"The column {name!r} is the {part}, so it cannot play another part too.")
        self._parts = parts

    def _renamed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with the names that the first file had."""
        needed = [*self._parts.values(), *self._timeline.names, *self.features]
        present = set(frame.columns)
        for name in {*needed, *self._columns, *self._excluded} - present:
            if (spelt := match(name, frame.columns)) is not None:
                self._spelt[name] = spelt
                frame = frame.rename({spelt: name})
            elif name in needed:
                raise SourceError(f"The column {name!r}, which earlier rows had, is gone.")
        return frame

    def _judge(self, frame: pl.DataFrame) -> None:
        categorical = set(map(folded, self._roles.categorical))
        new = {
            name: columns.judge(frame[name], self._missing, folded(name) in categorical)
            for name in frame.columns
            if name != LINE and name not in self._columns
        }
        chosen = {*self._named, *self._parts.values()}
        # Text that never changes would only turn the default lags off. A few rows cannot show that it never
        # will, so they hold it back only where it would be the sole feature.
        patient = len(frame) >= columns.ENOUGH_ROWS or not any(
            column and column.kind == columns.NUMBER and name not in self._parts.values()
            for name, column in (self._columns | new).items()
        )
        idle = {}
        for name, column in new.items():
            may_wait = name not in chosen and (patient or name in self._constants)
            if column is None:
                idle[name] = "empty"
            elif len(name) > MAX_TEXT and name not in chosen:
                idle[f"{name[:40]}…"] = "too long a name"
            elif column.kind == columns.TEXT and may_wait and self._is_constant(frame[name]):
                idle[name] = "always the same"
            else:
                self._columns[name] = column
        self._idle = idle

    def _is_constant(self, cells: pl.Series) -> bool:
        text = cells.cast(pl.String).drop_nulls().unique(maintain_order=True).str.strip_chars()
        first = self._constants.setdefault(text.name, text[0])
        return (text.str.to_lowercase() == first.strip().lower()).all()

    def _check(self, frame: pl.DataFrame) -> None:
        parts = {self._parts.get(part, ""): part for part in ("target", "prediction")}
        for name, part in (parts | dict.fromkeys(self._shadows, "prediction")).items():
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

    def _read_text(self, frame: pl.DataFrame, name: str) -> pl.Series:
        text = cells.read_text(frame[name], self._missing)
        if respelt := self._levels[name].respelt(text):
            odd = text.is_in(list(respelt))
            kind = f"Cells of {name!r} that differ from an earlier one only in case or spacing, taken as the same"
            self._tally.count(kind, frame[LINE].filter(odd), text.filter(odd)[0])
            text = text.replace(respelt)
        fractions = text.head(100).str.contains(r"^-?\d+[.,]\d+$")
        if 2 * fractions.sum() > len(fractions) and folded(name) not in map(folded, self._roles.categorical):
            self._tally.say(
                f"The column {name!r} began with text, so its numbers count as categories too. If that text "
                "stands for no value, name it with --missing."
            )
        return text


def _is_numeric(column: Column) -> bool:
    return column.kind in (columns.NUMBER, columns.ROW_NUMBER, columns.ID_NUMBER, columns.TIME_NUMBER)
