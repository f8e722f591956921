"""Streams to and from the state format."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any, TypeVar

import numpy as np

from online.features.packing import Workspace
from online.features.schema import name_of, schema_of
from online.kernels.compiler.records import Words
from online.kernels.event import Served
from online.kernels.stream import Stream
from online.predictors.model_state import ModelState
from online.state import archive, codec, format1
from online.state.archive import DamageError, StateError
from online.tracking.settings import Settings, validated
from online.tracking.streams import encoding_of, separate_ledger
from online.tracking.tracker import Tracker

Location = str | os.PathLike[str]
Kind = TypeVar("Kind", bound=Settings)

# The settings that shape what a stream learns. Any other may change on a learnt state.
LEARNT = ("model", "alpha", "memory", "lags", "seasons", "categorical", "interactions", "parameter_radius")


def fields() -> dict[str, Any]:
    """The `fields` of a header."""
    return {"stream": codec.describe(Stream), "served": codec.describe(Served)}


def saved_fields(header: dict[str, Any]) -> dict[str, Any]:
    if header["fields"] == format1.DIGEST:
        return {"stream": format1.STREAM, "served": format1.SERVED}
    return header["fields"]


def shape_key(tracker: Tracker) -> tuple[Any, ...]:
    """Equal for trackers that `describe` gives the same shape."""
    return id(tracker.settings), tracker.state.schema, *tracker.state.sizes.items()


def describe(tracker: Tracker) -> dict[str, Any]:
    schema = tracker.state.schema
    for column in schema.columns:
        if not all(isinstance(field, (str, int, np.integer)) for field, _ in column):
            raise TypeError(f"feature {name_of(column)!r} cannot be saved: a name must be text or an integer")
    return {
        "settings": tracker.settings.model_dump(mode="json"),
        "sizes": dict(sorted(tracker.state.sizes.items())),
        "columns": schema.columns,
        "numeric": sorted(schema.numeric, key=str),
    }


def write(
    file: IO[bytes],
    kind: str,
    trackers: Sequence[Tracker],
    header: dict[str, Any],
    attachments: Mapping[str, bytes] = {},
) -> None:
    numbers: dict[tuple[Any, ...], int] = {}
    shapes: list[dict[str, Any]] = []
    streams = []
    for tracker in trackers:
        number = numbers.setdefault(shape_key(tracker), len(shapes))
        if number == len(shapes):
            shapes.append(describe(tracker))
        streams.append([number, tracker.dump()])
    header = {"kind": kind, "fields": fields(), "shapes": shapes, "streams": streams, **header}
    archive.write(file, header, [tracker.state.words for tracker in trackers], attachments)


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except StateError:
        raise
    except codec.NewerState as error:
        raise StateError(f"{name} cannot be read: {error}; upgrade online") from error
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise DamageError(f"{name} is damaged: {error}") from error


def read(file: IO[bytes], name: str, kind: str, workspace: Workspace) -> tuple[dict[str, Any], list[Tracker]]:
    header, records = archive.read(file, name)
    with refusing_damage(name):
        if header["kind"] != kind:
            raise StateError(f"{name} holds a {header['kind']}, not a {kind}")
        decoder = codec.Decoder(Stream, saved_fields(header)["stream"])
        shapes = [Shape(decoder, **shape) for shape in header["shapes"]]
        pairs = zip(header["streams"], records, strict=True)
        return header, [shapes[number].restore(words, extras, workspace) for (number, extras), words in pairs]


class Shape:
    """What many streams of a fleet have in common."""

    def __init__(
        self, decoder: codec.Decoder, settings: Any, sizes: dict[str, int], columns: Any, numeric: Any
    ) -> None:
        self.decoder, self.settings, self.sizes = decoder, validated(Settings, settings), sizes
        columns = tuple(tuple(map(tuple, column)) for column in columns)
        self.schema = schema_of(encoding_of(self.settings), columns, frozenset(numeric))
        if any(type(size) is not int or size < 0 for size in sizes.values()) or sizes["width"] != len(
            columns
        ):
            raise ValueError("its sizes do not match its columns")
        if self.settings.lags not in (None, sizes["lags"]):
            raise ValueError("its lags do not match its settings")

    def restore(self, words: Words, extras: Any, workspace: Workspace) -> Tracker:
        if not isinstance(extras, dict):  # format 1 held only the alerts
            extras = {"alerts": extras or []}
        words, sizes = self.decoder.decode(words, self.sizes, self.settings, extras)
        state = ModelState(Stream, self.schema, sizes, words, workspace)
        state.monitored = separate_ledger
        return Tracker.restore(self.settings, state, extras)


def changed(saved: Kind, wanted: dict[str, Any], name: str, learnt: bool = True) -> Kind:
    """The saved settings with those that the caller states, unless one of them shaped what was `learnt`."""
    stated = validated(type(saved), saved.model_dump() | wanted)
    for setting in LEARNT if learnt else ():
        if (was := getattr(saved, setting)) != (now := getattr(stated, setting)):
            raise StateError(f"{name} was saved with {setting} = {was!r}, not {now!r}")
    return stated
