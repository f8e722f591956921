"""The trend of an evenly spaced series, and the length of its season. Gaps are NaN."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from online.kernels.compiler.records import Matrix, Vector


class Trend(NamedTuple):
    """A straight line that is added to the rest, or multiplies it. It is 0, or 1, at the last slot."""

    slope: float
    multiplies: bool

    def remove(self, series: Vector) -> Vector:
        line = self.slope * np.arange(1 - len(series), 1)
        return series / (1 + line) if self.multiplies else series - line

    def restore(self, values: Matrix, ahead: Vector) -> Matrix:
        line = self.slope * ahead
        return values * np.maximum(1 + line, 0) if self.multiplies else values + line


def _slope_of(series: Vector, day: int) -> float:
    """The rise per slot, shrunk to 0 unless it is steadier than a random walk's or a single step's."""
    size = day if len(series) >= 4 * day else 1
    size *= max(len(series) // (28 * size), 1)
    blocks = series[len(series) % size :].reshape(-1, size)
    means = blocks.sum(axis=1) / size  # NaN for a block with a gap, whose mean would lack part of the season
    slope = 0.0
    for lag in (1, 7):  # seven blocks cancel a weekly season
        rises = means[lag:] - means[:-lag]
        rises = rises[rises == rises]
        if (independent := len(rises) / lag) >= 2 and (rise := rises.sum() / len(rises)):
            rises -= rise
            doubt = (2.5 + 6 / independent) ** 2 * (rises @ rises) / (len(rises) * independent * rise**2)
            slope = max(slope, rise * max(1 - doubt**2, 0.0) / (lag * size), key=abs)
    return slope


def trend_of(series: Vector, day: int, proportional: bool) -> Trend | None:
    """It multiplies if the season's swing grows with it: if that carries one week to the next clearly better."""
    if not (slope := _slope_of(series, day)):
        return None
    added, count = Trend(slope, False), len(series)
    lag = 7 * day if count >= 14 * day else day
    line = np.nanmean(added.remove(series)) + slope * np.arange(1 - count, 1)
    if not (
        proportional and min(line[0], line[-1]) > 0.1 * max(line[0], line[-1]) and np.nanmin(series) >= 0
    ):
        return added
    earlier, later = series[:-lag], series[lag:]
    if_multiplied = np.nansum(abs(later - earlier * line[lag:] / line[:-lag]))
    if_added = np.nansum(abs(later - earlier - slope * lag))
    return Trend(slope / line[-1], True) if if_multiplied < 0.97 * if_added else added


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
