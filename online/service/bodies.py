"""What answers hold. What requests hold is in `online.events.schema`."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from online.tracking.fleet.pending import Outcome

MAX_LINES = 100_000
MAX_PAGE = 1000


class Refusal(ValueError):
    """An answer other than 200. `facts` stand beside `detail` in its body."""

    def __init__(self, status: int, detail: str, **facts: Any) -> None:
        super().__init__(detail)
        self.status, self.body = status, {"detail": detail, **facts}


def refuse_unknown(parameters: Iterable[str], known: Collection[str], **facts: Any) -> None:
    """A misspelt parameter that was passed over would look as if it had worked."""
    for name in parameters:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise Refusal(422, f"unknown query parameter {name!r:.60}; this route takes {takes}", **facts)


def missing(key: str) -> Refusal:
    return Refusal(404, f"there is no stream {key!r:.60}")


class Observed(TypedDict):
    prediction: Annotated[float | None, Field(description="Made before learning; null for a duplicate.")]
    duplicate: bool


class Prediction(TypedDict):
    prediction: float | None
    interval: Annotated[tuple[float | None, float | None], Field(description="An unknown end is null.")]


class Forecast(TypedDict):
    time: Annotated[list[str] | None, Field(description="In UTC; null for a stream without times.")]
    prediction: list[float | None]
    lower: Annotated[list[float | None], Field(description="An unknown end is null.")]
    upper: list[float | None]


class Ignored(TypedDict):
    streams: Annotated[int, Field(description="That match now. It also holds for those that come later.")]


class Labelled(TypedDict):
    outcome: Outcome


class RefusedLine(TypedDict):
    line: int
    detail: str


class Applied(TypedDict):
    applied: int
    duplicates: Annotated[int, Field(description="Lines left out because their id was already taken in.")]
    unmatched: NotRequired[
        Annotated[int, Field(description="Labels, among the applied, for which no prediction was waiting.")]
    ]
    refused: NotRequired[list[RefusedLine]]


class Problem(TypedDict):
    detail: str
    line: NotRequired[Annotated[int, Field(description="In a batch: the first line that was not taken in.")]]
    applied: NotRequired[int]
    duplicates: NotRequired[int]
