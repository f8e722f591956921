"""An alert, as users see it."""

from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

Kind = Literal["excess_loss", "noise", "spike", "input", "version"]
Outcome = Literal["recovered", "settled", "explained", "replaced", "worsened", "ignored"]

KINDS: tuple[Kind, ...] = get_args(Kind)  # by their bit in `Alarm.firing`
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)  # as numbered from 1
_TIMES = ("start_time", "end_time", "began_time")


class Alert(BaseModel):
    """One episode. A change to it is a new object with the same kind and start."""

    model_config = ConfigDict(frozen=True)

    kind: Kind
    start: int = Field(description="The event at which it fired, counted from 0.")
    end: int | None = Field(default=None, description="The event at which it resolved; None while it fires.")
    began: int | None = Field(default=None, description="The event at which it is estimated to have begun.")
    start_time: datetime | None = Field(default=None, description="The event's own time, else the clock's.")
    end_time: datetime | None = None
    began_time: datetime | None = None
    back_time: datetime | None = Field(
        default=None, description="When a metric that recovered was first back; it resolves a little later."
    )
    timed: bool = Field(default=False, description="Whether the times are the events' own.")
    pages: bool = Field(default=False, description="Whether someone should be woken.")
    paged_at: int | None = Field(default=None, description="The event at which it began to page.")
    message: str = ""
    observed: float | None = Field(
        default=None, description="At its worst so far, in the target's units. For noise, the typical error."
    )
    expected: float | None = Field(default=None, description="What was expected at that moment.")
    direction: Literal["up", "down"] | None = Field(
        default=None, description="None if the level did not move."
    )
    levels: tuple[float, float] | None = Field(
        default=None, description="Before and after: expected and observed, or the level at which it settled."
    )
    share: float | None = Field(default=None, description="excess_loss: the correctable share of loss.")
    features: list[str] = Field(
        default=[], description="The features whose effect moved or, for input, that broke; worst first."
    )
    segment: str | None = Field(default=None, description='Where it is confined, such as "city = Oslo".')
    model_version: str | None = None
    cause: str = Field(default="", description="The part of the message that says why.")
    outcome: Outcome | None = Field(default=None, description="How it ended.")

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, fields: Any) -> Any:
        """Alerts of state format 1 have only `pages` and `levels`."""
        if not isinstance(fields, dict) or "began" in fields:
            return fields
        expected, observed = fields.get("levels") or (None, None)
        start = fields.get("start")
        known = {"began": start, "paged_at": start if fields.get("pages") else None}
        return known | {"expected": expected, "observed": observed} | fields

    def __eq__(self, other: object) -> bool:
        """The same events give the same alerts, whenever they are learnt: the clock's times do not count."""
        if not isinstance(other, Alert):
            return NotImplemented
        blank = {} if self.timed else dict.fromkeys(_TIMES)
        return vars(self) | blank == vars(other) | blank


def kinds_in(bits: int) -> list[str]:
    return [kind for bit, kind in enumerate(KINDS) if bits >> bit & 1]
