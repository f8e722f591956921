"""Departures of one or two events. They are told at once, and never page."""

from online.kernels.clock import Clock
from online.kernels.compiler.jit import inline, kernel
from online.kernels.detect.course import SPIKE_EVENTS, TAKING_SHAPE, WORSE_SPREADS, is_brief
from online.kernels.detect.departure import EVENT
from online.kernels.detect.detector import TAUGHT, Detector, matters
from online.kernels.detect.incident import RECOVERED, SPIKE, Alarm, begin, finish, note
from online.kernels.detect.surprise import stands_out

SPIKY = 4.0


@kernel
def raise_spike(detector: Detector, alarm: Alarm, y: float, expected: float) -> None:
    if matters(alarm, y - expected):
        if not detector.spike.current.kind:
            begin(alarm, detector.spike, SPIKE, alarm.number, alarm.time)
        note(detector.spike, abs(y - expected), y, expected)
        detector.spike_calm = 0


@kernel
def look_for_spike(detector: Detector, alarm: Alarm, gap: float, growth: float) -> None:
    """`gap` is the event's distance from the level just before it.

    During an incident only a leap counts: the `growth` of its gap since the event before.
    """
    course, surprise = detector.course, detector.surprise
    calm = not course.cause or (
        course.off <= TAUGHT and not detector.incident.current.kind and not course.reset
    )
    leap = (
        abs(gap) if calm else max(growth - WORSE_SPREADS * course.spread, 0.0) * (course.age > TAKING_SHAPE)
    )
    far = abs(surprise.decades[EVENT]) > SPIKY and stands_out(
        surprise, leap / detector.departure.scale[EVENT]
    )
    if far:
        raise_spike(
            detector,
            alarm,
            detector.value,
            detector.expected
            if detector.course.cause == 0 and not detector.trail.count
            else detector.value - gap,
        )


@inline
def age_spike(detector: Detector, alarm: Alarm, clock: Clock) -> None:
    """It stays a little longer than a spike can last, so that one which goes on is handed over."""
    if detector.spike.current.kind:
        detector.spike_calm += 1
        if not is_brief(detector.spike_calm - SPIKE_EVENTS, clock):
            finish(alarm, detector.spike, RECOVERED, 0.0)
