"""Alerts as users see them, and the log that follows a stream's episodes."""

from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any, Literal

from online.kernels.detect.alarm import Alarm
from online.kernels.detect.episodes import EXCESS_LOSS, SPIKE
from online.kernels.stream import Stream
from online.tracking.alerts.diagnosis import moved_features, recent_shift
from online.tracking.alerts.model import KINDS, OUTCOMES, Alert
from online.tracking.alerts.model import kinds_in as kinds_in
from online.tracking.settings import Settings

KEPT = 1000


def configure(alarm: Alarm, settings: Settings) -> None:
    """Outside a fleet there is no budget of pages, so every alert but a spike pages."""
    alarm.false_alert_every, alarm.min_share = settings.false_alert_every, settings.min_share


def _direction(change: float) -> Literal["up", "down"] | None:
    return "up" if change > 0 else "down" if change < 0 else None


def _figures(first: float, second: float) -> tuple[str, str]:
    """Two numbers, with enough digits to show how they differ."""
    digits = next((n for n in range(3, 17) if f"{first:.{n - 1}g}" != f"{second:.{n - 1}g}"), 3)
    return f"{first:.{digits}g}", f"{second:.{digits}g}"


def _typical_error(stream: Stream, loss: float) -> float:
    return loss ** (1 / (stream.model.alpha if stream.alarm.watching else 2))


def _seen(stream: Stream, level: float) -> float:
    targets = stream.model.gate
    return min(max(level if abs(level) > 1e-9 * targets.resolution else 0.0, targets.low), targets.high)


def _excess_loss(stream: Stream, names: Sequence[Hashable]) -> dict[str, Any]:
    alarm, episode = stream.alarm, stream.alarm.episode
    shift, clear = recent_shift(alarm)
    features = moved_features(stream, names, shift if clear else 0.0)
    direction, levels = _direction(shift) if clear or not features else None, None
    if alarm.watching:
        message = f"A simple correction would have cut recent loss by {episode.share:.0%}."
        if clear:
            message += f" Predictions run {abs(shift):.3g} too {'low' if shift > 0 else 'high'}."
    else:
        levels = _seen(stream, episode.before), _seen(stream, episode.before + shift)
        if levels[1] != episode.before + shift and alarm.baseline.columns.width > 1:
            # The features moved, and the target did not follow.
            direction, levels = None, (levels[0], levels[0])
        message = "The stream's relation to its features changed."
        if direction:
            message = "The stream went {} from {} to {}.".format(direction, *_figures(*levels))
    if features:
        message += f" Features that moved: {', '.join(features)}."
    return {
        "message": message,
        "share": episode.share,
        "features": features,
        "direction": direction,
        "levels": levels,
    }


def _noise(stream: Stream) -> dict[str, Any]:
    episode = stream.alarm.episode
    levels = _typical_error(stream, episode.before), _typical_error(stream, episode.loss)
    message = "The stream grew noisier: its typical deviation rose from {} to {}."
    if stream.alarm.watching:
        message = "The typical error rose from {} to {}, and no correction that was tried helps."
    return {"message": message.format(*_figures(*levels)), "direction": "up", "levels": levels}


def _spike(alarm: Alarm) -> Alert:
    expected, value = alarm.spikes.expected, alarm.spikes.value
    shown = _figures(value, expected)
    message = f"A target of {shown[0]}, where {shown[1]} was expected, is far beyond anything so far."
    if alarm.spikes.skipped:
        message += " It was not learnt."
    return Alert(
        kind="spike",
        start=alarm.spikes.fired_at,
        message=message,
        direction=_direction(value - expected),
        levels=(expected, value),
    )


def _ended(alert: Alert, stream: Stream) -> Alert:
    episode, levels = stream.alarm.episode, alert.levels
    outcome = OUTCOMES[episode.outcome - 1]
    ending = {
        "recovered": "It recovered.",
        "explained": "A correction has since begun to help.",
        "replaced": "A new model version took over.",
    }.get(outcome)
    if outcome == "settled" and levels:
        levels = levels[0], (_typical_error if alert.kind == "noise" else _seen)(stream, episode.after)
        where = f" at {_figures(*levels)[1]}" if alert.direction else ""
        ending = f"It settled{where}, and that is the new normal."
    changes = {
        "end": episode.ended_at,
        "outcome": outcome,
        "levels": levels,
        "message": f"{alert.message} {ending}",
    }
    return alert.model_copy(update=changes)


class AlertLog:
    """A stream's latest alerts. A monitor makes one when its first alert comes."""

    def __init__(self, saved: Any = ()) -> None:
        self.alerts: deque[Alert] = deque(map(Alert.model_validate, saved), maxlen=KEPT)

    def dump(self) -> Any:
        return [alert.model_dump(mode="json") for alert in self.alerts]

    def update(self, stream: Stream, names: Sequence[Hashable]) -> list[Alert]:
        """The alerts that are new or have changed, given the names of the stream's columns.

        It must be called after each event that changed one, and may be called at any other time.
        """
        alarm, changed = stream.alarm, []
        episode, firing = alarm.episode, alarm.firing
        kind = KINDS[episode.kind - 1] if firing & ~SPIKE else None

        at = self._open(spike=False)
        if at is not None and (self.alerts[at].kind, self.alerts[at].start) != (kind, episode.fired_at):
            changed.append(self._put(at, _ended(self.alerts[at], stream)))
            at = None
        if kind and at is None:
            details = _excess_loss(stream, names) if firing & EXCESS_LOSS else _noise(stream)
            alert = Alert(kind=kind, start=episode.fired_at, pages=bool(alarm.paging), **details)
            changed.append(self._put(None, alert))
        elif at is not None and alarm.paging and not self.alerts[at].pages:
            changed.append(self._put(at, self.alerts[at].model_copy(update={"pages": True})))

        at = self._open(spike=True)
        if at is None and firing & SPIKE:
            changed.append(self._put(None, _spike(alarm)))
        elif at is not None and not firing & SPIKE:
            changed.append(self._put(at, self.alerts[at].model_copy(update={"end": alarm.spikes.ended_at})))
        return changed

    def _open(self, spike: bool) -> int | None:
        """Where the firing spike, or the firing alert of another kind, is. It can only be the latest such."""
        for back, alert in enumerate(reversed(self.alerts), 1):
            if (alert.kind == "spike") == spike:
                return -back if alert.end is None else None
        return None

    def _put(self, at: int | None, alert: Alert) -> Alert:
        if at is not None:
            self.alerts[at] = alert
            return alert
        if len(self.alerts) == KEPT and self.alerts[0].end is None:
            del self.alerts[1]  # a firing alert is never forgotten
        self.alerts.append(alert)
        return alert
