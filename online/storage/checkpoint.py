"""The state at one place in the log, written a slice at a time while commands go on changing it.

A stream is one record, which later checkpoints share until the stream changes. It holds the whole stream, or
a patch to an earlier record that does. A stream that is about to change before its turn is copied first. The
rest is a few lists, cut into records. The root record names them all.
"""

import json
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from msgspec import msgpack
from msgspec.structs import asdict

from online.features.packing import Workspace
from online.kernels.stream import Stream
from online.state.codec import Decoder
from online.storage.database import Database, Row
from online.storage.ids import RecentIds
from online.storage.losses import Losses
from online.storage.patches import Base, apply_patch, patch_of, words_of
from online.storage.state import State
from online.tracking import saving
from online.tracking.fleet.contents import read_contents
from online.tracking.fleet.fleet import Fleet
from online.tracking.tracker import Tracker

ITEMS_PER_RECORD = 4096
# The lists without which the streams can still go on.
_DISPENSABLE = {
    "the waiting predictions": ("waiting", "tickets"),
    "how earlier predictions ended": ("closed", "outcomes"),
    "the streams' labels": ("labelled", "labels"),
    "the ids that make a retry count once": ("ids",),
}


class Saved(NamedTuple):
    """A stream's record."""

    shape: str
    extras: str
    words: bytes
    history: bytes | None = None
    base: int | None = None  # the record that `words` patch
    changed: bytes = b""


class Checkpoint:
    def __init__(self, state: State, position: int, numbers: Iterator[int]) -> None:
        """`position` is the last log entry applied, and `numbers` gives unused record numbers."""
        fleet, saved, roster = state.fleet, state.saved, state.fleet.roster
        self.position, self.root = position, next(numbers)
        self._state, self._numbers = state, numbers
        self._shapes: dict[Any, str] = {}
        self._rescued: list[Row] = []
        self._waiting = {
            key: (next(numbers), key, tracker)
            for key, tracker in zip(roster.keys, roster.trackers, strict=True)
            if key not in saved
        }
        state.saved = {key: saved.get(key) or self._waiting[key][0] for key in roster.keys}
        state.rescue = self._rescue
        records = list(state.saved.values())
        state.bases = {key: state.bases[key] for key in roster.keys if key in state.bases}
        self.records = {
            self.root,
            *records,
            *(base.number for key, base in state.bases.items() if key in saved),
        }
        contents = asdict(fleet.contents())
        lists = {name: items for name, items in contents.items() if isinstance(items, list)}
        self._header = {
            "position": position,
            "fields": saving.fields(),
            "settings": fleet.settings.model_dump(mode="json"),
            "totals": {name: value for name, value in contents.items() if name not in lists},
            "id_window": state.ids.window,
            "positions": json.dumps(state.positions),
            "counts": dict(state.counts),
        }
        self._rest = self._write_lists(**lists, records=records, ids=state.ids.segments())

    def take(self, size: int) -> list[Row]:
        """The streams that were copied, and about `size` bytes more. The root comes last of all."""
        rows, self._rescued = self._rescued, []
        while size > 0:
            row = self._pack(*self._waiting.popitem()[1]) if self._waiting else next(self._rest, None)
            if row is None:
                break
            rows.append(row)
            size -= len(row[1])
        return rows

    def end(self, complete: bool) -> None:
        state = self._state
        state.rescue = None
        if not complete:
            state.saved = {key: number for key, number in state.saved.items() if number < self.root}
            state.bases = {key: base for key, base in state.bases.items() if base.number < self.root}

    def _rescue(self, key: str) -> None:
        if waiting := self._waiting.pop(key, None):
            self._rescued.append(self._pack(*waiting))

    def _pack(self, number: int, key: str, tracker: Tracker) -> Row:
        state = tracker.state
        case = saving.shape_key(tracker)
        if case not in self._shapes:
            self._shapes[case] = json.dumps(saving.describe(tracker))
        extras = json.dumps(tracker.dump())
        recorder, bases = self._state.fleet.recorder, self._state.bases
        shape, history, now = (
            self._shapes[case],
            recorder.dump(key) if recorder else None,
            Base.of(number, state.words),
        )
        if patch := patch_of(state.words, now, bases.get(key)):
            self.records.add(bases[key].number)
            return number, msgpack.encode(
                Saved(shape, extras, patch[1], history, bases[key].number, patch[0])
            )
        bases[key] = now
        return number, msgpack.encode(
            Saved(shape, extras, state.words.astype("<f8", copy=False).tobytes(), history)
        )

    def _write_lists(self, **lists: list[Any]) -> Iterator[Row]:
        parts: dict[str, list[int]] = {name: [] for name in lists}
        for name, items in lists.items():
            step = 16 if name == "ids" else ITEMS_PER_RECORD  # an item of ids is a whole segment
            for start in range(0, len(items), step):
                parts[name].append(number := next(self._numbers))
                self.records.add(number)
                yield number, msgpack.encode(items[start : start + step])
        yield self.root, msgpack.encode(self._header | {"lists": parts})


def verify(database: Database) -> int:
    """Read every record of the checkpoint. Returns its position in the log."""
    if not (root := database.root()):
        return 0
    header = _read(database, root)
    for name, parts in header["lists"].items():
        for part in parts:
            items = _read(database, part)
            for number in items if name == "records" else ():
                if base := Saved(*_read(database, number)).base:
                    database.read("records", base)
    return header["position"]


def _read(database: Database, number: int) -> Any:
    return msgpack.decode(database.read("records", number))


def restore(database: Database, root: int, kind: type[Fleet], losses: Losses) -> tuple[State, int, set[int]]:
    """The checkpoint's state, its position in the log, and the records that it uses."""
    name = str(database.path)
    with saving.refusing_damage(name):
        header = _read(database, root)
        fields, lists = saving.saved_fields(header), _read_lists(database, header["lists"], losses)
        contents = read_contents(header | header["totals"] | lists, fields["served"])
        decoder, workspace = Decoder(Stream, fields["stream"]), Workspace()
        shape_of = cache(lambda text: saving.Shape(decoder, **json.loads(text)))
        trackers, histories, bases = {}, {}, {}
        for key, number in zip(contents.keys, lists["records"], strict=True):
            with losses.allowing(f"what the stream {key!r:.100} had learnt"), saving.refusing_damage(name):
                saved = Saved(*_read(database, number))
                words = words_of((Saved(*_read(database, saved.base)) if saved.base else saved).words)
                bases[key] = Base.of(saved.base or number, words)
                if saved.base:
                    apply_patch(words, saved.changed, saved.words)
                trackers[key] = shape_of(saved.shape).restore(words, json.loads(saved.extras), workspace)
                if saved.history:
                    histories[key] = saved.history
        if len(trackers) < len(set(contents.keys)):
            contents.keep_only(trackers)

        fleet = kind(**header["settings"])
        fleet.resume(contents, list(trackers.values()), histories, name)
        state = State(fleet, RecentIds(header["id_window"], lists["ids"]))
        state.positions = json.loads(header["positions"])
        state.counts.update(header["counts"])
        if decoder.is_current:  # or the next checkpoint must write every stream anew
            state.saved = dict(zip(lists["keys"], lists["records"], strict=True))
            state.bases = bases
        used = (base.number for base in bases.values())
        return state, header["position"], {root, *chain(lists["records"], used, *header["lists"].values())}


def _read_lists(database: Database, parts: dict[str, list[int]], losses: Losses) -> dict[str, list[Any]]:
    def read(name: str) -> list[Any]:
        return [item for number in parts.get(name, ()) for item in _read(database, number)]

    lists: dict[str, list[Any]] = {}
    for what, names in _DISPENSABLE.items():
        lists |= {name: [] for name in names}
        with losses.allowing(what):
            lists |= {name: read(name) for name in names}
    return lists | {name: read(name) for name in parts if name not in lists}
