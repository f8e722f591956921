"""What is given to a key, perhaps before its first event: labels for the metrics, and a source's settings."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

from online.state.replay import limits_apply
from online.tracking.fleet.roster import Roster, text_of

MAX_LABELS = 32
ENTRY_BYTES = 150  # what Python adds to a pair of texts in a dict


class Tags(NamedTuple):
    labels: dict[str, str]
    controls: dict[str, Any]


NO_TAGS = Tags({}, {})


def checked_labels(labels: Any) -> dict[str, str]:
    if not isinstance(labels, Mapping):
        raise TypeError(f"labels must be a dict, not {labels!r:.60}")
    if len(labels) > MAX_LABELS and limits_apply():
        raise ValueError(f"a stream may have {MAX_LABELS} labels, not {len(labels)}")
    return {text_of("a label's name", name): text_of(f"label {name!r}", labels[name]) for name in labels}


def _bytes_of(key: str, tags: Tags) -> int:
    pairs = [(key, ""), *tags.labels.items(), *tags.controls.items()] if any(tags) else []
    return sum(ENTRY_BYTES + len(f"{name}{value}".encode(errors="replace")) for name, value in pairs)


class TagBook:
    """The tags of every key. They count against the roster's limits."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.by_key: dict[str, Tags] = {}
        self.absent: OrderedDict[str, float] = (
            OrderedDict()
        )  # keys without a stream, by when they were tagged

    def __getitem__(self, key: str) -> Tags:
        return self.by_key.get(key, NO_TAGS)

    def give(self, key: str, tags: Tags, now: float) -> None:
        absent = key not in self.roster.slots and any(tags)
        streams = len(self.absent) + 1 - len(self.roster.keys) if absent and key not in self.absent else 0
        self.roster.check_room(streams, _bytes_of(key, tags) - _bytes_of(key, self[key]))
        self.put(key, tags)
        if absent:
            self.absent[key] = now

    def put(self, key: str, tags: Tags) -> None:
        self.roster.bytes += _bytes_of(key, tags) - _bytes_of(key, self.by_key.pop(key, NO_TAGS))
        self.absent.pop(key, None)
        if any(tags):
            self.by_key[key] = tags

    def expire(self, before: float) -> None:
        """Drop what was given before this moment to keys that still have no stream."""
        while self.absent:
            key, given = next(iter(self.absent.items()))
            if key in self.roster.slots:
                del self.absent[key]
            elif given < before:
                self.put(key, NO_TAGS)
            else:
                break
