"""The state of all five stages, and the changes to it that cut across them."""

from math import floor, inf, isnan, nan, sqrt
from typing import Annotated

from online.kernels.clock import Clock, local
from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Count, Flag, If, Record
from online.kernels.detect.baseline import Baseline, loosen
from online.kernels.detect.candidates import Candidates, copy_standings, forget_candidates
from online.kernels.detect.course import JUMP, NOISIER, TRAIL, Course
from online.kernels.detect.departure import (
    BANDS,
    RECENT,
    Departure,
    follow_steps,
    forget_levels,
    loosen_scales,
)
from online.kernels.detect.expectation import Expectation
from online.kernels.detect.incident import SETTLED, Alarm, Incident, finish
from online.kernels.detect.lasting import Lasting, forget_change, forget_wandering
from online.kernels.detect.ring import DAYS, clear
from online.kernels.detect.season import position_of
from online.kernels.detect.surprise import Surprise
from online.kernels.watch.corrections import MIDDLE

TAUGHT = 3  # the first events of a departure teach the quantiles, so that what recurs becomes usual


class Detector(Record):
    seen: Count
    low: float  # the range of the first values
    high: float
    strays: Count  # in a row, far outside it
    ready: Flag
    ready_at: int  # the first event that could alert
    seasoned: Flag  # 1 once a season has done far better than none
    blurred_until: float = -inf  # the season is rough until then, as it was made from hourly means
    magnitude: float  # of the targets, which sets their rounding

    # What is judged: a target, a counter's increase, or a target less what its features or its model say.
    latest: float = nan
    lately: float  # its running mean, outside departures
    still: Count  # ties in a row
    rest: float  # where it last stood still, outside departures
    away: Count  # events since it was there

    # The latest event, on the user's graph.
    value: float = nan
    expected: float = nan
    reach: float = inf  # of the band

    # The last change that settled, and the range that was expected before it.
    settled_sign: float
    settled_since: float
    former_low: float
    former_high: float
    former: Candidates

    course: Course
    incident: Incident
    spike: Incident
    spike_calm: Count
    departure: Departure
    surprise: Surprise
    lasting: Annotated[Lasting, If("predicting")]
    baseline: Annotated[Baseline, If("predicting")]
    expectation: Expectation


@inline
def matters(alarm: Alarm, change: float) -> bool:
    return alarm.direction * change >= 0 and abs(change) >= alarm.min_change


@kernel
def close(detector: Detector, alarm: Alarm, outcome: int) -> None:
    """End the departure, and its alert."""
    course, departure, after = detector.course, detector.departure, detector.expected + detector.course.mean
    if course.cause == NOISIER:
        after = sqrt(detector.lasting.corrections.losses[MIDDLE]) / departure.hush
    if course.cause and not detector.incident.current.pages:  # it was one of the stream's usual steps
        follow_steps(departure, course.peak)
    finish(alarm, detector.incident, outcome, after)
    if course.off > TAUGHT:
        forget_levels(departure)
        # Short jumps of either sign may be more noise, of which the evidence must add up.
        if course.cause != JUMP or abs(course.mean) > course.spread or course.off > TRAIL:
            forget_change(detector.lasting, detector.baseline.columns.width)
    course.cause = 0


@kernel
def settle(detector: Detector, alarm: Alarm, clock: Clock, since: float) -> None:
    """Learn the stream as it is now. What came before the time `since` no longer says what to expect."""
    season = detector.expectation.season
    close(detector, alarm, SETTLED)
    if season.ring.per_day and not isnan(since):
        season.ring.oldest = floor(position_of(season, local(clock, since))) + 1
        detector.settled_sign, detector.settled_since = detector.course.sign, since
        margin = (detector.departure.high - detector.departure.low) / 10
        detector.former_low = detector.departure.low - margin
        detector.former_high = detector.departure.high + margin
        copy_standings(season.candidates, detector.former)
    for band in range(BANDS if detector.still > TRAIL else 0):  # standing still is no freeze any more
        detector.departure.ties[band] = 1.0
    detector.expectation.count = 0
    loosen_scales(detector.departure, RECENT)
    forget_wandering(detector.lasting)
    forget_candidates(season.candidates)
    loosen(detector.baseline)


@kernel
def unlearn(detector: Detector, clock: Clock, start: float, end: float) -> None:
    """Take a past period out of the season."""
    season = detector.expectation.season
    if season.ring.per_day and start < end:
        first, last = (
            floor(position_of(season, local(clock, start))),
            floor(position_of(season, local(clock, end - 1))),
        )
        clear(season.ring, first, last)
        if first <= season.slot <= last:
            season.sum = season.count = season.phase_sum = 0.0


@kernel
def restore(detector: Detector, alarm: Alarm, clock: Clock) -> None:
    """The last change that settled has been undone: its days are forgotten, and those before count again."""
    season, ring = detector.expectation.season, detector.expectation.season.ring
    unlearn(detector, clock, detector.settled_since, detector.course.began_time)
    settle(detector, alarm, clock, nan)
    copy_standings(detector.former, season.candidates)
    season.slot, season.count = ring.newest - 2, 0.0  # so that the next event works its slot out afresh
    ring.oldest, detector.settled_sign = ring.newest - DAYS * ring.per_day, 0.0
