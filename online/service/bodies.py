"""What requests and answers hold."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Discriminator, Field, Tag, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from online.features.schema import MAX_COLUMNS
from online.tracking.fleet.pending import Outcome
from online.tracking.fleet.roster import MAX_KEY
from online.tracking.fleet.state import MAX_LABELS

MAX_EVENT_BYTES = 1 << 20
MAX_LINES = 100_000
MAX_PAGE = 1000


class Refusal(ValueError):
    """An answer other than 200. `facts` stand beside `detail` in its body."""

    def __init__(self, status: int, detail: str, **facts: Any) -> None:
        super().__init__(detail)
        self.status, self.body = status, {"detail": detail, **facts}


def missing(key: str) -> Refusal:
    return Refusal(404, f"there is no stream {key!r:.60}")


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
Number = Annotated[float | bool | None, _Expecting("a number or null")]
Feature = Annotated[float | str | bool | None, _Expecting("a number, text, true, false or null")]
Time = Annotated[
    float | str | None,
    _Expecting("seconds since 1970 or ISO 8601 text"),
    Field(description="Seconds since 1970, or ISO 8601 text.", examples=["2026-03-01T12:00:00Z"]),
]


@_strict
class _Event(TypedDict, total=False):
    x: Annotated[dict[str, Feature] | None, Field(max_length=MAX_COLUMNS, examples=[{"load": 0.7}])]
    prediction: Annotated[Number, Field(description="What your own model said.", examples=[None])]
    time: Time
    id: Name | None
    model_version: Name | None


@_strict
class Observation(_Event):
    """An event with its target. One whose `id` was already taken in is not counted again."""

    y: Annotated[Number, Field(description="With null, the event is skipped and counted.")]


@_strict
class Question(_Event):
    """An event without its target. With an `id`, it waits for its label."""

    level: NotRequired[Annotated[float, Field(gt=0, lt=1, description="Of the interval.", examples=[0.9])]]


@_strict
class Label(TypedDict):
    id: Name
    y: Number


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


class Observed(TypedDict):
    prediction: Annotated[float | None, Field(description="Made before learning; null for a duplicate.")]
    duplicate: bool


class Prediction(TypedDict):
    prediction: float | None
    interval: Annotated[tuple[float | None, float | None], Field(description="An unknown end is null.")]


class Labelled(TypedDict):
    outcome: Outcome


class RefusedLine(TypedDict):
    line: int
    detail: str


class Applied(TypedDict):
    applied: int
    duplicates: Annotated[int, Field(description="Lines left out because their id was already taken in.")]
    refused: NotRequired[list[RefusedLine]]


class Problem(TypedDict):
    detail: str
    line: NotRequired[Annotated[int, Field(description="In a batch: the first line that was not taken in.")]]
    applied: NotRequired[int]
    duplicates: NotRequired[int]


BODIES: dict[str, TypeAdapter[Any]] = {
    "observe": TypeAdapter(Observation),
    "predict": TypeAdapter(Question),
    "label": TypeAdapter(Label),
    "line": TypeAdapter(Line),
    "labels": TypeAdapter(StreamLabels),
}
_OBSERVATION_LINE = TypeAdapter(ObservationLine)  # much quicker than choosing among the three


def read(kind: str, body: bytes) -> Any:
    if len(body) > MAX_EVENT_BYTES:
        raise ValueError(f"the event is larger than the limit of {MAX_EVENT_BYTES:,} bytes")
    plain = kind == "line" and b'"op"' not in body
    try:
        fields = (_OBSERVATION_LINE if plain else BODIES[kind]).validator.validate_json(body)
    except ValidationError as error:
        if error.error_count() > 2 * MAX_COLUMNS:  # too many to put into words quickly
            raise ValueError(f"{error.error_count():,} fields are unknown or of the wrong type") from None
        faults = error.errors(include_url=False, include_input=False)[:3]
        tagged = kind == "line" and not plain
        raise ValueError("; ".join(describe(f["loc"][tagged:], f["msg"]) for f in faults)) from None
    if kind != "labels" and type(fields.get("time")) is str:
        fields["time"] = time_of(fields["time"])
    return fields


def describe(place: tuple[Any, ...], message: str) -> str:
    message = message.replace("recursion limit exceeded", "the nesting is too deep")
    return f"{'.'.join(map(str, place)):.100}: {message}" if place else message


def time_of(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"time must be ISO 8601 text or seconds since 1970, not {text!r:.60}") from None
