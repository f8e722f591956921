"""A fleet's totals, which never fall: it keeps what a stream had counted when it removes the stream."""

from typing import Any

from online.kernels.compiler.records import Vector
from online.tracking.alerts.model import KINDS
from online.tracking.tracker import Tracker


def counters(events: Any, skipped: Any, fired: Vector) -> dict[str, int]:
    alerts = {f"{kind}_alerts": int(count) for kind, count in zip(KINDS, fired, strict=True)}
    return {"events": int(events), "skipped": int(skipped), **alerts}


def counters_of(tracker: Tracker) -> dict[str, int]:
    stream = tracker.stream
    return counters(stream.events, stream.skipped, stream.alarm.fired)
