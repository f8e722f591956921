"""Streams to and from the state format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import IO, Any

import numpy as np

from online.features.packing import Workspace
from online.features.schema import Schema, name_of, schema_of
from online.kernels.compiler.records import Words, layout, leaves
from online.kernels.detect.weekly import HOURS
from online.kernels.predict.lags import DAILY_HARMONICS, WEEKLY_HARMONICS
from online.kernels.stream import Stream
from online.predictors import model_state
from online.predictors.model_state import ModelState
from online.state import archive
from online.state.archive import StateError
from online.tracking.alerts.log import AlertLog
from online.tracking.settings import Settings, validated
from online.tracking.streams import encoding_of, separate_ledger
from online.tracking.tracker import Tracker

Location = str | os.PathLike[str]


@cache
def fields_digest() -> str:
    """Of a stream's fields, which a format version fixes."""
    return model_state.fields_digest(Stream)


def describe(tracker: Tracker) -> dict[str, Any]:
    schema = tracker.state.schema
    for column in schema.columns:
        if not all(isinstance(field, (str, int, np.integer)) for field, _ in column):
            raise TypeError(f"feature {name_of(column)!r} cannot be saved: a name must be text or an integer")
    return {
        "settings": tracker.settings.model_dump(mode="json"),
        "sizes": tracker.state.sizes,
        "columns": schema.columns,
        "numeric": sorted(schema.numeric, key=str),
    }


def write(file: IO[bytes], kind: str, trackers: Sequence[Tracker], header: dict[str, Any]) -> None:
    numbers: dict[tuple[int, Schema, int], int] = {}
    shapes: list[dict[str, Any]] = []
    streams = []
    for tracker in trackers:
        number = numbers.setdefault(
            (id(tracker.settings), tracker.state.schema, len(tracker.state.words)), len(shapes)
        )
        if number == len(shapes):
            shapes.append(describe(tracker))
        streams.append([number, tracker.log.dump() if tracker.log else None])
    header = {"kind": kind, "fields": fields_digest(), "shapes": shapes, "streams": streams, **header}
    archive.write(file, header, [tracker.state.words for tracker in trackers])


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except StateError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise StateError(f"{name} is damaged: {error}") from error


def read(file: IO[bytes], name: str, kind: str, workspace: Workspace) -> tuple[dict[str, Any], list[Tracker]]:
    header, records = archive.read(file, name)
    with refusing_damage(name):
        if header["kind"] != kind:
            raise StateError(f"{name} holds a {header['kind']}, not a {kind}")
        if header["fields"] != fields_digest():
            raise StateError(f"{name} was written by a build of online with other state fields")
        shapes = [Shape(**shape) for shape in header["shapes"]]
        pairs = zip(header["streams"], records, strict=True)
        return header, [shapes[number].restore(words, alerts, workspace) for (number, alerts), words in pairs]


class Shape:
    """What many streams of a fleet have in common."""

    def __init__(self, settings: Any, sizes: dict[str, int], columns: Any, numeric: Any) -> None:
        self.settings, self.sizes = validated(Settings, settings), sizes
        columns = tuple(tuple(map(tuple, column)) for column in columns)
        self.schema = schema_of(encoding_of(self.settings), columns, frozenset(numeric))
        if min(sizes.values()) < 0 or sizes["width"] != len(columns):
            raise ValueError("its sizes do not match its columns")
        self.layout = layout(Stream, **sizes)
        # Kernels check no bounds, so every word that they use as a size or an offset is checked here.
        at = {name: position for name, position, _, _ in leaves(Stream)}
        counts = {
            "model.columns.width": sizes["width"],
            "model.sample.room": sizes["rows"],
            "ledger.sample.room": sizes["ledger_rows"],
            "history.lags": sizes["lags"],
        }
        self.positions = np.concatenate([self.layout.span_positions, [at[name] for name in counts]])
        self.values = np.concatenate([self.layout.span_values, list(counts.values())])
        self.history = np.array([at[f"history.{name}"] for name in ("first_column", "watching", "seasons")])

    def restore(self, words: Words, alerts: Any, workspace: Workspace) -> Tracker:
        integers = words.view(np.int64)
        if len(words) != self.layout.words or (integers[self.positions] != self.values).any():
            raise ValueError("a stream does not have the shape that its header gives")
        first, watching, seasons = integers[self.history].tolist()
        own = bool(watching) + self.sizes["lags"] + 2 * (DAILY_HARMONICS + WEEKLY_HARMONICS) * bool(seasons)
        if not 0 <= first <= self.sizes["width"] - own or self.sizes["week"] != HOURS * seasons:
            raise ValueError("a stream's lags or seasons lie outside its columns")
        state = ModelState(Stream, self.schema, self.sizes, words, workspace)
        state.monitored = separate_ledger
        return Tracker(self.settings, state, bool(watching), None if alerts is None else AlertLog(alerts))


def require_same(saved: Settings, wanted: dict[str, Any], name: str) -> None:
    """Refuse state whose settings differ from those that the caller states."""
    stated = validated(type(saved), saved.model_dump() | wanted)
    for setting in wanted:
        if getattr(stated, setting) != getattr(saved, setting):
            was, now = getattr(saved, setting), getattr(stated, setting)
            raise StateError(f"{name} was saved with {setting} = {was!r}, not {now!r}")
