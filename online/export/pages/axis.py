"""Where a stream's events lie on its charts."""

from datetime import datetime, tzinfo
from math import isfinite
from typing import Any

import numpy as np

from online.kernels.clock import DAY
from online.kernels.compiler.records import Matrix, Vector
from online.kernels.trace import ROW, TIME

YEARS = -6e10, 2.5e11  # in seconds, those that a datetime holds
WILD = 180 * DAY  # from all the others, or more than they span


def listed(values: Any, digits: int = 5, like: Vector | None = None) -> list[float | None]:
    """For JSON, which has no NaN or infinity: a chart leaves a gap at null.

    They get more digits if their range, or that of the values that they are `like`, is narrow.
    """
    values = np.asarray(values, float)
    like = values if like is None else like
    known = like[np.isfinite(like)]
    if len(known) and (spread := np.ptp(np.quantile(known, [0.1, 0.9])) or np.ptp(known)):
        digits = min(digits + int(np.log10(max(np.abs(np.median(known)) / spread, 1))), 15)
    elif len(known):
        digits = 15
    return [_short(float(f"{value:.{digits}g}")) if isfinite(value) else None for value in values.tolist()]


def _short(value: float) -> float:
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def tamed(points: Matrix) -> Matrix:
    """A time that is years from all the others becomes that of its neighbours."""
    rows, times, outer = points[:, ROW], points[:, TIME], len(points) // 100 + 1
    if len(points) > 4:
        first, last = np.sort(times)[[outer, -1 - outer]]
        wild = np.abs(times - times.clip(first, last)) > max(last - first, WILD)
        times[wild] = np.interp(rows[wild], rows[~wild], times[~wild])
    return points


def follows_time(points: Matrix) -> bool:
    """Whether the events came roughly in the order of their times, and no one moment has a third of them."""
    moments, places, counts = np.unique(points[:, TIME], return_inverse=True, return_counts=True)
    if len(moments) < 2:
        return len(points) < 2
    return counts.max() <= max(len(points) / 3, 3) and np.corrcoef(places, np.arange(len(points)))[0, 1] > 0.5


class Axis:
    """Milliseconds since 1970 as the clocks of `zone` read, or without a zone, event numbers."""

    def __init__(self, points: Matrix, zone: tzinfo | None) -> None:
        self.zone, self._rows, self._times = zone, points[:, ROW], np.sort(points[:, TIME])

    def at_times(self, seconds: Any) -> list[int]:
        moments = (datetime.fromtimestamp(time, self.zone) for time in np.clip(seconds, *YEARS).tolist())
        return [
            round((m.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds() * 1000) for m in moments
        ]

    def at_rows(self, rows: Any) -> list[int]:
        """Exact for a point's own row if the events came in order, and otherwise near."""
        if not self.zone:
            return np.asarray(rows, int).tolist()
        return self.at_times(np.interp(rows, self._rows, self._times)) if len(rows) else []

    def of_points(self, points: Matrix) -> Vector:
        return np.array(self.at_times(points[:, TIME]) if self.zone else points[:, ROW], float)
