"""The trend of an evenly spaced series, and the length of its season. Gaps are NaN."""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from online.kernels.compiler.records import Matrix, Vector

CLEARLY = 0.97  # the share of a simpler trend's error that a bolder one must get under


class Trend(NamedTuple):
    """The series is the rest × (1 + growth × t) × exp(rate × t) + slope × t, where t is 0 at the last slot."""

    slope: float = 0.0
    growth: float = 0.0
    rate: float = 0.0

    def remove(self, series: Vector) -> Vector:
        ahead = np.arange(1.0 - len(series), 1)
        return (series - self.slope * ahead) / self._factor(ahead)

    def restore(self, values: Matrix, ahead: Vector) -> Matrix:
        return values * self._factor(ahead) + self.slope * ahead

    def _factor(self, ahead: Vector) -> Vector:
        return np.maximum(1 + self.growth * ahead, 0) * np.exp(np.minimum(self.rate * ahead, 100))


def _slope_of(series: Vector, day: int) -> float:
    """The rise per slot, or 0 unless it is steadier than a random walk's or a single step's."""
    size = day if len(series) >= 4 * day else 1
    size *= max(len(series) // (28 * size), 1)
    blocks = series[len(series) % size :].reshape(-1, size)
    means = blocks.sum(axis=1) / size  # NaN for a block with a gap, whose mean would lack part of the season
    slope, least = 0.0, 0.8
    for lag in (1, 7):  # seven blocks cancel a weekly season
        rises = means[lag:] - means[:-lag]
        rises = rises[rises == rises]
        if (independent := len(rises) / lag) >= 2 and (rise := rises.sum() / len(rises)):
            rises -= rise
            doubt = (2.5 + 6 / independent) ** 2 * (rises @ rises) / (len(rises) * independent * rise**2)
            if doubt < least:
                slope, least = rise / (lag * size), doubt
    return slope


def trend_of(series: Vector, day: int, proportional: bool) -> Trend | None:
    """A line that is added, a line that multiplies, or compound growth: whichever carries one week to the next."""
    if not (slope := _slope_of(series, day)):
        return None
    best, count = Trend(slope), len(series)
    lag = 7 * day if count >= 14 * day else day
    pairs = np.isfinite(series[:-lag] + series[lag:]).nonzero()[0]
    earlier, later = series[pairs], series[pairs + lag]
    if not (proportional and np.nanmin(series) >= 0 and earlier.any() and later.any()):
        return best
    bolder, end = [Trend(rate=log(later.sum() / earlier.sum()) / lag)], np.nanmean(best.remove(series))
    if end > 0 and slope * count < 0.9 * end:  # the line stays well above 0
        bolder.insert(0, Trend(growth=slope / end))
    least = np.abs(later - earlier - slope * lag).sum()
    for trend in bolder if abs(bolder[-1].rate) * count < 100 else ():
        error = np.abs(later - trend.restore(trend.remove(series)[pairs], pairs + lag + 1.0 - count)).sum()
        if error < CLEARLY * least:
            best, least = trend, error
    return best


def season_of(series: Vector) -> int:
    """The length of the series' clearest cycle, or 1 if it has none."""
    count, known = len(series), np.flatnonzero(series == series)
    if len(known) < 8:
        return 1
    slots = np.arange(count)
    values = np.interp(slots, known, series[known] - series[known].mean())
    values -= np.polyval(np.polyfit(slots, values, 1), slots)
    spectrum = np.fft.rfft(values, 2 * count)
    covariance = np.fft.irfft(spectrum * spectrum.conj())[: count // 2 + 1]
    # A cycle's peak rises from the trough before it, where a slow drift only falls.
    rise = np.minimum(covariance - np.minimum.accumulate(covariance), covariance)
    best = int(rise.argmax())
    return best if rise[best] > covariance[0] * min(4 / sqrt(count), 0.45) else 1
