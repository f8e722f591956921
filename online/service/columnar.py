"""The quick way for a batch whose lines are all observations with the same fields: read it as a table.

Any other batch, and any that the fleet refuses, is taken line by line, with the same result.
"""

from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import astuple

from online.events.schema import MAX_EVENT_BYTES
from online.features.schema import MAX_COLUMNS
from online.features.times import times_of
from online.service.bodies import Applied
from online.storage.ids import digest_of
from online.storage.state import State
from online.tracking.fleet.roster import MAX_KEY

LEAST_LINES = 200  # fewer are done before a table is set up

SAMPLE_LINES = 50

Kinds = tuple[tuple[str, type], ...]
_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_KEY)]
_OPTIONAL = {"id": _Text | int, "prediction": float, "model_version": _Text}


class _Sample(msgspec.Struct):
    x: dict[str, Any]


def _struct(name: str, fields: list[Any], **options: Any) -> Any:
    return msgspec.defstruct(name, fields, forbid_unknown_fields=True, gc=False, **options)


def _object(members: Kinds) -> Any:
    """The type of an object with these members, whose names need not be identifiers."""
    names = {f"f{place}": name for place, (name, _) in enumerate(members)}
    fields = [(field, kind | None) for field, (_, kind) in zip(names, members, strict=True)]
    return _struct("Members", fields, rename=names)


@lru_cache(maxsize=64)
def _decoder(features: Kinds, shadows: Kinds, optional: Kinds) -> msgspec.json.Decoder[Any]:
    fields: list[Any] = [("key", _Text), ("y", float | None), *optional]
    fields += [("shadows", _object(shadows))] if shadows else []
    fields += [("x", _object(features)) if features else ("x", _object(()), None)]
    return msgspec.json.Decoder(_struct("Line", fields))


def _kind(value: Any) -> type:
    return type(value) if isinstance(value, (str, bool)) else float


def _without_nulls(x: dict[str, Any], body: bytes) -> dict[str, Any]:
    """A null does not tell a feature's kind, so it is looked for in the next lines."""
    for line in body.split(b"\n", SAMPLE_LINES)[1:-1] if None in x.values() else ():
        later = msgspec.json.decode(line[:MAX_EVENT_BYTES], type=_Sample).x
        x = {name: later.get(name) if value is None else value for name, value in x.items()}
    return x


def read(body: bytes, lines: int) -> "ObservationColumns | None":
    if lines < LEAST_LINES:
        return None
    try:
        first = msgspec.json.decode(body[: body.index(b"\n", 0, MAX_EVENT_BYTES)], type=dict[str, Any])
        x, others = first.get("x", {}), first.get("shadows", {})
        if any(type(members) is not dict or len(members) > MAX_COLUMNS for members in (x, others)):
            return None
        features = tuple((name, _kind(value)) for name, value in _without_nulls(x, body).items())
        shadows = tuple((name, float) for name in others)
        kinds = _OPTIONAL | {"time": _kind(first.get("time"))}
        optional: Any = tuple((name, kind) for name, kind in kinds.items() if name in first)
        rows = _decoder(features, shadows, optional).decode_lines(body)
        return ObservationColumns(rows, features, shadows, dict(optional)) if len(rows) == lines else None
    except (ValueError, RecursionError):
        return None


class ObservationColumns:
    def __init__(self, rows: list[Any], features: Kinds, shadows: Kinds, optional: dict[str, type]) -> None:
        def column(name: str) -> list[Any]:
            return list(map(attrgetter(name), rows))

        self.keys, self.x = column("key"), _table(column("x"), features)
        self.columns: dict[str, Any] = {name: column(name) for name in ("y", *optional) if name != "id"}
        self.columns["y"] = np.array(self.columns["y"], np.float64)  # which takes None as NaN
        if shadows:
            self.columns["shadows"] = _table(column("shadows"), shadows)
        self.digests = list(map(digest_of, self.keys, column("id"))) if "id" in optional else []
        if optional.get("time") is bool:
            raise ValueError("not a time")
        if "time" in optional:
            self.columns["time"] = times_of(self.columns["time"], len(rows))

    def apply(self, state: State) -> Applied | None:
        """None if the fleet refuses the table, which leaves it unchanged."""
        keys, x, columns, digests = self.keys, self.x, self.columns, self.digests
        if len(set(digests)) < len(digests) or not state.ids.known.isdisjoint(digests):
            return None
        state.touch(state.saved.keys() & keys if state.saved else ())
        try:
            state.fleet.observe_many(keys, x, **columns)
        except (ValueError, TypeError):
            return None
        state.ids.extend(digests)
        return {"applied": len(keys), "duplicates": 0}


def _table(rows: list[Any], features: Kinds) -> dict[str, Any] | None:
    if not features:
        return None
    names = [name for name, _ in features]
    if any(kind is str for _, kind in features):
        columns = zip(features, zip(*map(astuple, rows), strict=True), strict=True)
        return {
            name: pl.Series(values, dtype=pl.String) if kind is str else np.array(values, np.float64)
            for (name, kind), values in columns
        }
    values = np.fromiter(chain.from_iterable(map(astuple, rows)), np.float64, len(rows) * len(names))
    return dict(zip(names, values.reshape(len(rows), -1).T, strict=True))
