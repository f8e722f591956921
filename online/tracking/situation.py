"""Where a stream stands now: its value against what is expected, and its times."""

from math import isnan
from typing import Any

from online.kernels.clock import FAR_BEHIND
from online.kernels.stream import Stream, expected_band
from online.tracking.calendar import dated, zone_of_stream
from online.tracking.settings import Settings


def situation_fields(stream: Stream, settings: Settings) -> dict[str, Any]:
    """Fields of a Report."""
    clock, detector = stream.clock, stream.detector
    expected, lower, upper = expected_band(stream)
    fields: dict[str, Any] = {
        "bad_times": clock.bad + (abs(clock.doubtful - clock.last) > FAR_BEHIND),
        "alerts_from": detector.ready_at or None,
    }
    if not isnan(detector.value):
        fields["value"] = detector.value
    if not isnan(expected):
        fields |= {"expected": expected, "band": (lower, upper)}
    if clock.timed:
        zone = zone_of_stream(clock, settings.timezone)
        fields |= {"first_time": dated(clock.first, zone), "last_time": dated(clock.last, zone)}
        if (
            all(pause := (dated(clock.pause_start, zone), dated(clock.pause_end, zone)))
            and pause[0] != pause[1]
        ):
            fields["longest_gap"] = pause
    return fields
