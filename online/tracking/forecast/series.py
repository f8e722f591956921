"""The forecast of an evenly spaced series: its trend, its analogs, and intervals from their past errors."""

from math import ceil, inf, log

import numpy as np

from online.kernels.compiler.records import Integers, Matrix, Vector
from online.kernels.forecast import analogs
from online.kernels.forecast.analogs import MEMBERS
from online.kernels.forecast.errors import measure
from online.tracking.forecast.patterns import trend_of

TESTED_DAYS = (1 / 288, 1 / 24, 1 / 6, 1, 4, 10, 40, 160)  # the horizons that are backtested
TESTS = 199  # at each horizon; a prime, so that they fall at all times of the day
FEWEST_SLOTS = 10  # for an interval
TESTED_SPAN = 14  # days
REACH = 4  # times its own length, past which a series says nothing
MARGIN = 0.85  # few independent errors widen an interval, and a wide one most, as in Student's t
LOG_OFFSET = 0.2  # of the mean
NO_SCATTER = np.empty((2, 0))
_TEST_NUMBERS = np.arange(1, TESTS + 1)
_UNKNOWN = 400.0  # the logarithm of a width that no target reaches


def _quantile(ordered: Vector, level: float) -> float:
    """The size that one more error stays within. Past the largest few, the tail is taken to be exponential."""
    count = len(ordered)
    rank, last = level * (count + 1), count - 2
    if rank <= last:
        return float(ordered[ceil(rank) - 1])
    tail = ordered[-max(count // 10, 4) :]
    return float(ordered[last - 1] + (tail.mean() - tail[0]) * log((count + 1 - last) / (count + 1 - rank)))


class Forecaster:
    """Fitted to a series whose first and last slots are known, and whose gaps are NaN.

    `day` is the length of its season. Where a slot is the mean of several events, `scatter` holds some events and,
    under them, their slots' means: the intervals are then those of one event.
    """

    def __init__(
        self, series: Vector, day: int, scatter: Matrix = NO_SCATTER, proportional: bool = True
    ) -> None:
        self.day, self.count = day, len(series)
        self.known = np.flatnonzero(series == series)
        self.trend = trend_of(series, day, proportional)
        if self.trend:
            series = self.trend.remove(series)
        values = np.sort(series[self.known])
        # What cannot be negative tends to move in proportion to its size.
        self.unit = LOG_OFFSET * values.sum() / len(values) if proportional and values[0] >= 0 else 0.0
        self.level = self._squeezed(values[len(values) // 2])
        events, means = self._squeezed(np.maximum(scatter, 0) if self.unit else scatter)
        self.scatter = events - means
        self.tracks = np.empty((analogs.CARRIES + 1, self.count))
        analogs.prepare.call(self._squeezed(series) - self.level, day, self.tracks)
        self.work = np.empty((MEMBERS + 3, TESTS))
        tested = sorted({1, *(round(days * day) for days in TESTED_DAYS)} - {0})
        self.tested = [horizon for horizon in tested if horizon == 1 or 3 * horizon <= self.count]

    def forecast(self, ahead: Vector, level: float) -> Matrix:
        """The median and the interval's ends, so many slots after the middle of the last."""
        horizons = np.maximum(np.rint(ahead), 1).astype(np.int64)
        depths, rungs = np.log(horizons), np.log(self.tested)
        places = np.interp(depths, rungs, np.arange(len(rungs)))
        first, last = min(int(places.min()), max(len(rungs) - 2, 0)), ceil(places.max())
        shares = np.maximum(1 - np.abs(places[:, None] - np.arange(first, last + 1)), 0)
        fits = np.array([self._fit(horizon, level) for horizon in self.tested[first : last + 1]])

        weights = fits[:, :MEMBERS] * self._match()
        weights /= weights.sum(axis=1, keepdims=True)
        middle, now = np.empty(len(ahead)), np.array([self.count - 1])
        analogs.project.call(self.tracks, self.day, now, horizons, shares @ weights, self.work, middle)

        width, _, tilt, usual, lowest, highest = (shares @ fits[:, MEMBERS:]).T
        width += tilt * (np.minimum(np.maximum(middle, lowest), highest) - usual)
        if horizons.max() > self.tested[-1]:  # go on widening as between the last two
            growth = (fits[-1, MEMBERS + 1] - fits[-2, MEMBERS + 1]) / (rungs[-1] - rungs[-2]) if last else 0.5
            width += min(max(growth, 0.1), 1.0) * np.maximum(depths - rungs[-1], 0)
        reach = np.exp(width)
        ends = np.array([middle, middle - reach, middle + reach]) + self.level
        if self.unit:
            ends = self.unit * np.expm1(np.minimum(ends, 200.0))
        if self.trend:
            ends = self.trend.restore(ends, np.minimum(ahead, REACH * self.count))
        unknown = (width > _UNKNOWN / 2) | (ahead > REACH * self.count) | (len(self.known) < FEWEST_SLOTS)
        ends[1:, unknown] = [[-inf], [inf]]
        return ends

    def _squeezed(self, values: Vector) -> Vector:
        return np.log1p(values / self.unit) if self.unit else values

    def _match(self) -> Vector:
        hour, weights = max(self.day // 24, 1), np.empty(MEMBERS)
        origins = np.arange(self.count - 1 - hour, -1, -hour)[: analogs.MATCH_TESTS][::-1].copy()
        analogs.match.call(self.tracks, self.day, origins, self.work, weights)
        return weights

    def _origins(self, horizon: int) -> Integers:
        """Spread over the latest weeks, leaving out the first, when the members had less to go on than now."""
        span = max(TESTED_SPAN * max(self.day, 24), 8 * horizon)
        start = max(horizon + min(7 * self.day, (self.count - horizon) // 2), self.count - span)
        targets = self.known[self.known.searchsorted(start) :]
        if len(targets) > TESTS:
            targets = targets[_TEST_NUMBERS * len(targets) // TESTS - 1]
        return targets - horizon

    def _fit(self, horizon: int, level: float) -> Vector:
        """The members' weights; the logarithms of the half-width and of a typical error; and `measure`'s shape."""
        origins, fit = self._origins(horizon), np.empty(MEMBERS + 6)
        count = len(origins)
        forecasts, sizes = np.empty(count), np.empty(count)
        analogs.backtest.call(self.tracks, self.day, origins, horizon, self.work, fit, forecasts)
        independent = measure.call(self.tracks[-1], origins + horizon, self.scatter, forecasts, sizes, fit[MEMBERS + 2 :])
        sizes.sort()
        # Errors that overlap are few independent ones, and the weights were chosen on them.
        margin = 1 - MARGIN * log(1 - level) / independent
        fit[MEMBERS] = log(_quantile(sizes, level) * margin + analogs.TINY) if count >= 4 else _UNKNOWN
        fit[MEMBERS + 1] = log(sizes[3 * count // 4] + analogs.TINY) if count else 0.0
        return fit
