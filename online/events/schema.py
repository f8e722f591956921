"""What an event may hold, whichever way it comes. A checked event is still made of plain JSON values."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Discriminator, Field, Tag, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from online.features.schema import MAX_COLUMNS
from online.features.times import seconds_of
from online.tracking.fleet.roster import MAX_KEY
from online.tracking.fleet.tags import MAX_LABELS

MAX_EVENT_BYTES = 1 << 20
MAX_FORECASTS = 10_000


class BadEvent(ValueError):
    """`field` is the schema's name for what was wrong, or "event". It holds none of the sender's text."""

    def __init__(self, message: str, field: str = "event") -> None:
        super().__init__(message)
        self.field = field


class _Expecting:
    """One message for a union, instead of one for each of its members."""

    def __init__(self, what: str) -> None:
        self.what = what

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        schema = handler(source)
        union = schema["schema"] if schema["type"] == "nullable" else schema
        message = f"Input should be {self.what}"
        union.update(mode="left_to_right", custom_error_type="kind", custom_error_message=message)
        return schema


_strict = with_config(ConfigDict(extra="forbid", strict=True))
Text = Annotated[str, Field(min_length=1, max_length=MAX_KEY)]
Name = Annotated[Text | int, _Expecting(f"an integer, or text of 1 to {MAX_KEY} characters")]
Version = Annotated[Text | int | float | None, _Expecting(f"a number, or text of 1 to {MAX_KEY} characters")]
Number = Annotated[float | bool | None, _Expecting("a number or null")]
Feature = Annotated[float | str | bool | None, _Expecting("a number, text, true, false or null")]
Time = Annotated[
    float | str,
    _Expecting("ISO 8601 text or a Unix time"),
    Field(description="ISO 8601 text, or a Unix time in s, ms, µs or ns.", examples=["2026-03-01T12:00:00Z"]),
]
Features = Annotated[dict[str, Feature] | None, Field(max_length=MAX_COLUMNS, examples=[{"load": 0.7}])]
Level = Annotated[float, Field(gt=0, lt=1, description="Of the interval.", examples=[0.9])]


@_strict
class _Event(TypedDict, total=False):
    x: Features
    prediction: Annotated[Number, Field(description="What your own model said.", examples=[None])]
    time: Time | None
    id: Name | None
    model_version: Version


@_strict
class Observation(_Event):
    """An event with its target. One whose `id` was already taken in is not counted again."""

    y: Annotated[Number, Field(description="With null, the event is skipped and counted.")]
    shadows: NotRequired[
        Annotated[dict[Text, Number] | None, Field(description="What other models said, by their names.")]
    ]


@_strict
class Question(_Event):
    """An event without its target. With an `id`, it waits for its label."""

    level: NotRequired[Level]


@_strict
class Label(TypedDict):
    id: Name
    y: Number


@_strict
class Correction(TypedDict):
    """A watched model's prediction, to be corrected."""

    prediction: float
    x: NotRequired[Features]
    time: NotRequired[Time | None]
    level: NotRequired[Level]


@_strict
class Horizon(TypedDict, total=False):
    """What to forecast: either `times`, or a number of the stream's usual steps."""

    steps: Annotated[int, Field(ge=1, le=MAX_FORECASTS)]
    times: Annotated[list[Time], Field(min_length=1, max_length=MAX_FORECASTS)]
    level: Level


@_strict
class Window(TypedDict):
    """Maintenance or a holiday: no alerts, and not learnt as normal. It may be in the past."""

    start: Time
    end: Time


@_strict
class Windows(Window):
    pattern: Annotated[Text, Field(description="The keys that it holds for, such as `web-*`.")]


@_strict
class ObservationLine(Observation):
    key: Name
    op: NotRequired[Literal["observe"]]


@_strict
class QuestionLine(_Event):
    key: Name
    op: Literal["predict"]


@_strict
class LabelLine(Label):
    key: Name
    op: Literal["label"]


Line = Annotated[
    Annotated[ObservationLine, Tag("observe")]
    | Annotated[QuestionLine, Tag("predict")]
    | Annotated[LabelLine, Tag("label")],
    Discriminator(
        lambda line: str(line.get("op", "observe")) if isinstance(line, dict) else "observe",
        custom_error_type="op",
        custom_error_message="op should be observe, predict or label",
    ),
]
StreamLabels = Annotated[dict[Text, Text], Field(max_length=MAX_LABELS, examples=[{"team": "payments"}])]


KINDS: dict[str, TypeAdapter[Any]] = {
    "observe": TypeAdapter(Observation),
    "predict": TypeAdapter(Question),
    "label": TypeAdapter(Label),
    "line": TypeAdapter(Line),
    "labels": TypeAdapter(StreamLabels),
    "correct": TypeAdapter(Correction),
    "forecast": TypeAdapter(Horizon),
    "ignore": TypeAdapter(Windows),
    "window": TypeAdapter(Window),
}
_OBSERVATION_LINE = TypeAdapter(ObservationLine)  # much quicker than choosing among the three
_FIELDS = ObservationLine.__annotations__.keys() | Question.__annotations__.keys()


def read(kind: str, body: bytes) -> Any:
    """The fields of JSON text of one of the `KINDS`, or `BadEvent`."""
    if len(body) > MAX_EVENT_BYTES:
        raise BadEvent(f"the event is larger than the limit of {MAX_EVENT_BYTES:,} bytes")
    if kind == "line" and b'"op"' not in body:
        return _validated("observe", _OBSERVATION_LINE.validator.validate_json, body)
    return _validated(kind, KINDS[kind].validator.validate_json, body)


def checked(kind: str, fields: dict[str, Any]) -> Any:
    """`read` for JSON that is already decoded, such as a message whose members were given their roles."""
    if kind == "line" and "op" not in fields:
        return _validated("observe", _OBSERVATION_LINE.validator.validate_python, fields)
    return _validated(kind, KINDS[kind].validator.validate_python, fields)


def _validated(kind: str, validate: Callable[[Any], Any], given: Any) -> Any:
    try:
        fields = validate(given)
    except ValidationError as error:
        if error.error_count() > 2 * MAX_COLUMNS:  # too many to put into words quickly
            raise BadEvent(f"{error.error_count():,} fields are unknown or of the wrong type") from None
        faults = error.errors(include_url=False, include_input=False)[:3]
        places = [fault["loc"][kind == "line" :] for fault in faults]  # a line's begin with its op
        message = "; ".join(
            describe(place, fault["msg"]) for place, fault in zip(places, faults, strict=True)
        )
        field = next((str(name) for name in places[0][:1] if name in _FIELDS), "event")
        raise BadEvent(message, "labels" if kind == "labels" else field) from None
    if kind != "labels" and (time := fields.get("time")) is not None:
        try:
            seconds_of(time)
        except ValueError as error:
            raise BadEvent(str(error), "time") from None
    return fields


def describe(place: tuple[Any, ...], message: str) -> str:
    message = message.replace("recursion limit exceeded", "the nesting is too deep")
    return f"{'.'.join(map(str, place)):.100}: {message}" if place else message
