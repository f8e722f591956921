"""Alerts as users see them."""

from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any, Literal

from pydantic import BaseModel

from online.kernels.alarm import Alarm
from online.tracking.settings import Settings

KINDS = ("excess_loss", "noise", "spike")  # by their bit in `Alarm.firing`
KEPT = 1000


class Alert(BaseModel):
    """One episode."""

    kind: Literal["excess_loss", "noise", "spike"]
    start: int
    end: int | None = None
    pages: bool = False
    message: str = ""


def configure(alarm: Alarm, settings: Settings) -> None:
    alarm.false_alert_every = alarm.page_every = settings.false_alert_every
    alarm.min_share = settings.min_share


class AlertLog:
    """A stream's latest alerts. A monitor makes one when its first alert comes."""

    def __init__(self, saved: Any = ()) -> None:
        self.alerts: deque[Alert] = deque(map(Alert.model_validate, saved), maxlen=KEPT)

    def dump(self) -> Any:
        return [alert.model_dump(mode="json") for alert in self.alerts]

    def update(self, alarm: Alarm, column_names: Sequence[Hashable]) -> list[Alert]:
        """The alerts that are new or have changed. Also called when none has."""
        return []
