"""Departures of one or two events. They are told at once, and never page."""

from online.kernels.clock import Clock
from online.kernels.compiler.jit import inline, kernel
from online.kernels.detect.course import SPIKE_EVENTS, TAKING_SHAPE, TRAIL, WORSE_SPREADS, is_brief
from online.kernels.detect.departure import EVENT
from online.kernels.detect.detector import TAUGHT, Detector, matters
from online.kernels.detect.incident import RECOVERED, SPIKE, Alarm, begin, finish, note
from online.kernels.detect.surprise import SPIKY, outlier_bar


@kernel
def raise_spike(detector: Detector, alarm: Alarm, y: float, expected: float) -> None:
    if matters(alarm, y - expected):
        if not detector.spike.current.kind:
            begin(alarm, detector.spike, SPIKE, alarm.number, alarm.time)
        note(detector.spike, abs(y - expected), y, expected)
        detector.spike_calm = 0


@kernel
def look_for_spike(detector: Detector, alarm: Alarm, expected: float) -> None:
    """During an incident only a leap counts: a gap far larger than that of the event before."""
    course, surprise, leap = detector.course, detector.surprise, abs(detector.value - expected)
    if course.cause and (course.off > TAUGHT or detector.incident.current.kind or course.reset):
        gap, earlier = course.residuals[course.latest], course.residuals[(course.latest - 1) % TRAIL]
        leap = abs(gap - course.before) - abs(earlier - course.before) - WORSE_SPREADS * course.spread
        leap *= course.age > TAKING_SHAPE
    if (
        abs(surprise.decades[EVENT]) > SPIKY
        and leap > outlier_bar(surprise, EVENT) * detector.departure.scale[EVENT]
    ):
        raise_spike(detector, alarm, detector.value, expected)


@inline
def age_spike(detector: Detector, alarm: Alarm, clock: Clock) -> None:
    """It stays a little longer than a spike can last, so that one which goes on is handed over."""
    if detector.spike.current.kind:
        detector.spike_calm += 1
        if not is_brief(detector.spike_calm - SPIKE_EVENTS, clock):
            finish(alarm, detector.spike, RECOVERED, 0.0)
