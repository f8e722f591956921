"""From JSON messages to events. Each message is judged alone, so a bad one cannot spoil the next."""

from functools import lru_cache
from math import nan
from typing import Any, NamedTuple

from pydantic_core import from_json

from online.events.schema import BadEvent, checked
from online.features.schema import MAX_COLUMNS
from online.sources.kafka.settings import KafkaSettings

TIME_MEMBERS = ("time", "timestamp", "ts")
MAX_ID = 1000  # a longer one is not echoed, or its record could outgrow what the broker takes
_AS_THEY_ARE = float, str
_FAULTS = {
    "key": "their key is missing, too long, or neither text nor an integer",
    "x": f"a feature is not a number or text, or there are over {MAX_COLUMNS} (name them, or exclude some)",
    "y": "a target is not a number",
    "time": "their time is neither ISO 8601 nor Unix time",
}


class BadMessage(ValueError):
    """Its first argument is the kind of fault, which holds no text from the message."""


class KafkaEvent(NamedTuple):
    key: str
    x: dict[str, float | str]
    y: float
    prediction: float | None
    time: float | str | None  # as it was sent, with any offset
    version: str | None
    labels: dict[str, str] | None
    id: Any
    partition: int
    offset: int


class Decoder:
    """A nested member has a dotted name, such as "trip.km". Kafka Connect's envelope is taken off."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._bare, self._enveloped = _Names(settings, ""), _Names(settings, "payload.")
        self.features: dict[str, None] = {}  # the names seen so far, in order

    def decode(self, value: bytes | None, key: bytes | None, partition: int, offset: int) -> KafkaEvent:
        record, names = self._opened(value)
        members = _flattened(record, "", {}) if dict in map(type, record.values()) else record
        if members.get("op") in ("predict", "label"):  # a label would be learnt as an event without features
            raise BadMessage("late labels need the HTTP service")
        if names.target not in members:
            raise BadMessage(f"they have no {self._settings.target!r}")
        line = {
            "key": self._key_of(members.get(names.key), key),
            "x": names.features_in(members, nested=isinstance(record.get("x"), dict)),
            "y": members[names.target],
            "prediction": members.get(names.prediction),
            "time": next((members[name] for name in names.times if name in members), None),
            "model_version": members.get(names.version),
        }
        try:
            line = checked("line", line)
            labels = checked("labels", record["labels"]) if record.get("labels") else None
        except BadEvent as bad:
            raise BadMessage(_FAULTS.get(bad.field, f"their {bad.field} is of the wrong type")) from None
        if len(self.features) < MAX_COLUMNS and not line["x"].keys() <= self.features.keys():
            self.features |= dict.fromkeys(line["x"])
        watched = self._settings.prediction or line["prediction"] is not None
        return KafkaEvent(
            str(line["key"]),
            {
                name: value if type(value) in _AS_THEY_ARE else _number(value)
                for name, value in line["x"].items()
            },
            _number(line["y"]),
            _number(line["prediction"]) if watched else None,
            line["time"],
            None if line["model_version"] is None else str(line["model_version"]),
            labels,
            id if (id := record.get("id")) is None or len(str(id)) <= MAX_ID else None,
            partition,
            offset,
        )

    def _opened(self, value: bytes | None) -> tuple[dict[str, Any], "_Names"]:
        try:
            record, names = from_json((value or b"").removeprefix(b"\xef\xbb\xbf")), self._bare
        except ValueError:
            record = None
        if isinstance(record, dict) and record.keys() == {"schema", "payload"}:
            record, names = record["payload"], self._enveloped
        if not isinstance(record, dict):
            raise BadMessage("they are not JSON objects")
        return record, names

    def _key_of(self, member: Any, message_key: bytes | None) -> Any:
        settings = self._settings
        if (key := settings.stream or member) is None and not settings.key:
            return _text_of_key(message_key) if message_key else settings.target
        return key


class _Names:
    """Which member has which role. `outside` is how the settings may spell an envelope that was taken off."""

    def __init__(self, settings: KafkaSettings, outside: str) -> None:
        def inside(name: str) -> str:
            return name.removeprefix(outside)

        self.target, self.key = inside(settings.target), inside(settings.key or "key")
        self.prediction = inside(settings.prediction or "prediction")
        self.version = inside(settings.model_version or "model_version")
        self.times = (inside(settings.time),) if settings.time else TIME_MEMBERS
        self._named = (
            None if settings.features is None else {name: inside(name) for name in settings.features}
        )
        roles = self.target, self.key, self.prediction, self.version, *self.times
        self._roles = {*roles, *TIME_MEMBERS, "id", "labels", "op"}
        self._excluded = tuple(f"{inside(name)}." for name in settings.exclude)
        self._paths = lru_cache(maxsize=64)(self._find_paths)  # most messages have one of a few shapes

    def features_in(self, members: dict[str, Any], nested: bool) -> dict[str, Any]:
        paths = self._paths(tuple(members), nested, members.get("x") is None)
        return {name: members[path] for name, path in paths}

    def _find_paths(self, members: tuple[str, ...], nested: bool, no_x: bool) -> list[tuple[str, str]]:
        """Each feature's name and member. With `nested` they lie in "x", and may be named with or without it."""
        if self._named is not None:
            paths = {
                name: f"x.{path}" if f"x.{path}" in members else path for name, path in self._named.items()
            }
        elif nested:
            paths = {path[2:]: path for path in members if path[:2] == "x." and path not in self._roles}
        else:
            paths = {path: path for path in members if path not in self._roles and path[:7] != "labels."}
        present = set(members) - ({"x"} if no_x else set())
        return [
            (name, path)
            for name, path in paths.items()
            if path in present and not self._is_excluded(name, path)
        ]

    def _is_excluded(self, *spellings: str) -> bool:
        return any(f"{spelling}.".startswith(self._excluded) for spelling in spellings)


def _flattened(record: dict[str, Any], prefix: str, members: dict[str, Any]) -> dict[str, Any]:
    for name, value in record.items():
        if type(value) is dict:
            _flattened(value, f"{prefix}{name}.", members)
        else:
            members[prefix + name] = value
    return members


def _text_of_key(key: bytes) -> str:
    """Kafka Connect puts a key into an envelope too."""
    if key.startswith(b'{"schema":') and (found := key.rpartition(b',"payload":'))[1]:
        key = found[2].removesuffix(b"}").strip(b'"')
    return key.decode(errors="backslashreplace")


def _number(value: float | None) -> float:
    return nan if value is None else float(value)
