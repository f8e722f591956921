"""What a stream remembers of its target, laid out as evenly spaced series."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from online.kernels.clock import DAY
from online.kernels.compiler.records import Matrix, Vector
from online.kernels.detect.ring import DAYS
from online.kernels.detect.season import Season
from online.kernels.forecast.latest import Latest
from online.tracking.forecast.patterns import season_of
from online.tracking.forecast.series import NO_SCATTER, Forecaster
from online.tracking.forecast.steps import usual_step

MOST_SLOTS = 4096  # of the latest targets, however long the gaps between them


def _slot_means(slots: Vector, values: Vector) -> tuple[Vector, Matrix]:
    """The mean of each slot from the first on; and, if any has several, each value above its slot's mean."""
    places = (slots - slots[0]).astype(np.int64)
    counts = np.bincount(places)
    means = np.bincount(places, values) / np.where(counts, counts, np.nan)
    return means, np.array([values, means[places]]) if counts.max() > 1 else NO_SCATTER


@dataclass
class Targets:
    """The latest targets in order of time, without those that were skipped or ignored."""

    values: Vector
    times: Vector  # the events' numbers, up to 0, if they have no times
    timed: bool
    step: float  # 0 until two times differ

    @classmethod
    def of(cls, latest: Latest, ignored: Matrix) -> Self:
        count, values, times = min(latest.count, latest.room), latest.targets, latest.times
        if len(times) and len(kept := np.isfinite(values[:count] + times[:count]).nonzero()[0]):
            kept = kept[times[kept].argsort(kind="stable")]
            step = usual_step(times[kept])
            for start, end in ignored.tolist():
                if (outside := (times[kept] < start) | (times[kept] >= end)).any():
                    kept = kept[outside]
            return cls(values[kept], times[kept], True, step)
        values = np.roll(values[:count], -latest.count)
        kept = (values == values).nonzero()[0]
        return cls(values[kept], kept + 1.0 - count, False, 1.0)

    def forecast(self, times: Vector, level: float) -> Matrix:
        width, end = self.step or np.inf, self.times[-1]
        slots = np.rint((self.times - end) / width)
        first = slots.searchsorted(-MOST_SLOTS)
        series, scatter = _slot_means(slots[first:], self.values[first:])
        day = round(DAY / width) if self.timed and width < 1.1 * DAY else 0
        day = day if 0 < day < len(series) else season_of(series)
        return Forecaster(series, day, scatter).forecast((times - end) / width, level)


@dataclass
class Weeks:
    """The slots of the last four weeks, from which the alerts take their expectation."""

    series: Vector
    day: int  # slots
    width: float  # seconds
    start: float  # of the last slot, on the clock's present offset
    phase: float  # where in its slot an event usually falls
    sketched: int = 0  # the first slots, if they are a model of the past and not its record

    @classmethod
    def of(cls, season: Season, offset: float) -> Self | None:
        """`offset` is that of the seasons' clock from UTC. None if the stream keeps no seasons, or has none yet."""
        ring = season.ring
        if not (day := ring.per_day):
            return None
        cells, newest, width = DAYS * day, ring.newest, DAY / day
        slots, cut = ring.means[:cells].reshape(day, DAYS).T.ravel(), newest % cells + 1
        series = ring.origin + ring.unit * np.concatenate((slots[cut:], slots[:cut]), dtype=np.float64)
        if season.count and 0 <= newest - season.slot < cells:
            series[season.slot - newest - 1] = season.sum / season.count
        if not len(known := (series == series).nonzero()[0]):
            return None
        start = (newest + 1 - cells + int(known[-1])) * width - season.shift - offset
        return cls(series[known[0] : known[-1] + 1], day, width, start, season.phase)

    def leave_out(self, start: float, end: float) -> None:
        """The slots from that of `start` up to that of `end`. The first and the last slot stay."""
        last = len(self.series) - 1
        first, stop = (last + int((time - self.start) // self.width) for time in (start, end))
        self.series[max(first, 1) : max(min(stop, last), 0)] = np.nan

    def outlasts(self, targets: Targets) -> bool:
        return bool(self.start - (len(self.series) - 2) * self.width < targets.times[0])

    def forecast(self, times: Vector, level: float, targets: Targets) -> Matrix:
        scatter = NO_SCATTER
        if targets.step < 0.9 * self.width:
            slots = (targets.times - self.start) // self.width
            first = slots[:-1].searchsorted(-MOST_SLOTS)
            scatter = _slot_means(slots[first:], targets.values[first:])[1]
        day = self.day if self.day < len(self.series) else season_of(self.series)
        return Forecaster(self.series, day, scatter, sketched=self.sketched).forecast(
            (times - self.start) / self.width - self.phase, level
        )

    def forecast_total(self, times: Vector, level: float, targets: Targets) -> Matrix:
        """For a cumulative counter, whose slots hold its increase per step."""
        last, step, slots = targets.times[-1], targets.step or self.width, np.arange(len(self.series))
        known = self.series == self.series
        totals = np.interp(slots, slots[known], self.series[known]).cumsum() * (self.width / step)
        end = self.start + self.phase * self.width + (self.width - step) / 2  # the last slot's last event
        at_end = targets.values[-1] + self.series[-1] * (end - last) / step
        ahead = (times - end) / self.width
        knots = np.unique(
            np.maximum([np.floor(ahead), np.ceil(ahead)], 1 + max((last - end) // self.width, 0))
        )
        forecaster = Forecaster(np.where(known, totals - totals[-1], np.nan), self.day, proportional=False)
        ends = np.maximum(at_end + forecaster.forecast(knots, level), targets.values[-1])
        knot_times = np.append(last, end + knots * self.width)
        return np.array([np.interp(times, knot_times, np.append(targets.values[-1], row)) for row in ends])
