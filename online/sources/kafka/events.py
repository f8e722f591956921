"""From JSON messages to events. Each message is judged alone, so a bad one cannot spoil the next."""

from datetime import datetime
from math import inf, nan
from typing import Any, NamedTuple

from pydantic_core import from_json

from online.features.inputs import seconds_of
from online.features.schema import MAX_COLUMNS
from online.sources.kafka.settings import KafkaSettings
from online.tracking.fleet.roster import text_of
from online.tracking.fleet.state import MAX_LABELS

TIME_MEMBERS = ("time", "timestamp", "ts")
MAX_ID = 1000  # a longer one is not echoed, or its record could outgrow what the broker takes
_LATEST_SECONDS = 1e11  # a larger Unix time is in milliseconds, or in a finer unit
_LATEST_NANOSECONDS = 1e20


class BadMessage(ValueError):
    """Its first argument is the kind of fault, which holds no text from the message."""


class KafkaEvent(NamedTuple):
    key: str
    x: dict[str, float | str]
    y: float
    prediction: float | None
    time: float
    version: str | None
    labels: dict[str, str] | None
    id: Any
    partition: int
    offset: int


class Decoder:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._key, self._prediction = settings.key or "key", settings.prediction or "prediction"
        self._version = settings.model_version or "model_version"
        self._times = (settings.time,) if settings.time else TIME_MEMBERS
        roles = settings.target, self._key, self._prediction, self._version, *self._times
        self._no_features = {*roles, *TIME_MEMBERS, "id", "labels", "op"}
        self._excluded = set(settings.exclude)
        self.features: dict[str, None] = {}  # the names seen so far, in order

    def decode(self, value: bytes | None, key: bytes | None, partition: int, offset: int) -> KafkaEvent:
        settings = self._settings
        try:
            record = from_json((value or b"").removeprefix(b"\xef\xbb\xbf"))
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise BadMessage("they are not JSON objects")
        if record.get("op") in ("predict", "label"):  # a label would be learnt as an event without features
            raise BadMessage("late labels need the HTTP service")
        if settings.target not in record:
            raise BadMessage(f"they have no {settings.target!r}")
        prediction, version, labels = (
            record.get(self._prediction),
            record.get(self._version),
            record.get("labels"),
        )
        watched = settings.prediction or prediction is not None
        return KafkaEvent(
            self._key_of(record, key),
            self._features(record),
            _number(record[settings.target], "target"),
            _number(prediction, "prediction") if watched else None,
            _time(next((record[name] for name in self._times if name in record), None)),
            None if version is None else str(version),
            _labels(labels) if labels else None,
            id if (id := record.get("id")) is None or len(str(id)) <= MAX_ID else None,
            partition,
            offset,
        )

    def _key_of(self, record: dict[str, Any], message_key: bytes | None) -> str:
        settings = self._settings
        key = settings.stream or record.get(self._key)
        if key is None and not settings.key:
            key = message_key.decode(errors="backslashreplace") if message_key else settings.target
        try:
            return text_of("a key", key)
        except (TypeError, ValueError):
            raise BadMessage("their key is missing, too long, or neither text nor an integer") from None

    def _features(self, record: dict[str, Any]) -> dict[str, float | str]:
        named = self._settings.features
        given = record["x"] if isinstance(record.get("x"), dict) else record
        if named is not None:
            given = {name: given[name] for name in named if name in given}
        elif given is record:
            given = {name: value for name, value in record.items() if name not in self._no_features}
        x = {
            name: value if type(value) in (float, str) else _number(value, "feature")
            for name, value in given.items()
            if name not in self._excluded and not (name == "x" and value is None)
        }
        if len(x) > MAX_COLUMNS:
            raise BadMessage(f"they have more than {MAX_COLUMNS} features")
        if len(self.features) < MAX_COLUMNS:
            self.features |= dict.fromkeys(x)
        return x


def _number(value: Any, role: str) -> float:
    if value is None:
        return nan
    if not isinstance(value, int | float):
        fix = " or text (name the features, or exclude that one)" if role == "feature" else ""
        raise BadMessage(f"a {role} is not a number{fix}")
    return float(value) if abs(value) < 1e308 or value != value else inf


def _time(value: Any) -> float:
    if value is None:
        return nan
    try:
        if isinstance(value, str):
            return seconds_of(datetime.fromisoformat(value))
        if abs(value) < _LATEST_NANOSECONDS:
            while abs(value) >= _LATEST_SECONDS:
                value /= 1000
            return float(value)
    except (TypeError, ValueError):
        pass
    raise BadMessage("their time is neither ISO 8601 nor Unix time")


def _labels(labels: Any) -> dict[str, str]:
    try:
        if len(labels) <= MAX_LABELS:
            return {text_of("a name", name): text_of("a label", value) for name, value in labels.items()}
    except (AttributeError, TypeError, ValueError):
        pass
    raise BadMessage(f"their labels are not an object of up to {MAX_LABELS} texts")
