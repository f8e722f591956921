"""The forecast of an evenly spaced series: its trend, its analogs, and intervals from their past errors."""

from bisect import bisect_left, bisect_right
from math import ceil, inf, log, log1p

import numpy as np

from online.kernels.compiler.records import Integers, Matrix, Vector
from online.kernels.forecast import analogs
from online.kernels.forecast.analogs import MEMBERS
from online.kernels.forecast.errors import measure
from online.tracking.forecast.patterns import trend_of

TESTED_DAYS = (1 / 288, 1 / 24, 1 / 6, 1, 4, 10, 40, 160)  # the horizons that are backtested
TESTS = 149  # at each horizon; a prime, so that they fall at all times of the day
TESTED_SPAN = 21  # days
FEWEST_SLOTS = 10  # for an interval
REACH = 4  # times its own length, past which a series says nothing
MARGIN = 0.85  # few independent errors widen an interval, and a wide one most, as in Student's t
LOG_OFFSET = 0.1  # of the mean
NO_SCATTER = np.empty((2, 0))
_TEST_NUMBERS = np.arange(1, TESTS + 1)

# What a backtest leaves after the members' weights. The first two are logarithms; the rest are from `measure`.
HALF_WIDTH, TYPICAL_ERROR, SHAPE, FIT_END = MEMBERS, MEMBERS + 1, MEMBERS + 2, MEMBERS + 6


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
    under them, their slots' means: the intervals are then those of one event. If `proportional`, a series that is
    never negative is taken to move in proportion to its size, and is forecast on a logarithmic scale. The first
    `sketched` slots were not observed, and say nothing of the errors.
    """

    def __init__(
        self,
        series: Vector,
        day: int,
        scatter: Matrix = NO_SCATTER,
        proportional: bool = True,
        sketched: int = 0,
    ) -> None:
        self.day, self.count = day, len(series)
        self.known = (series == series).nonzero()[0]
        self.sketched = sketched
        self.measurable = len(self.known) - self.known.searchsorted(sketched) >= FEWEST_SLOTS
        self.trend = trend_of(series, day, proportional)
        if self.trend:
            series = self.trend.remove(series)
        values = series[self.known]
        values.sort()
        self.level, self.top = float(values[len(values) // 2]), float(values[-1])
        self.unit = LOG_OFFSET * float(values.sum()) / len(values) if proportional and values[0] >= 0 else 0.0
        if self.unit:
            self.level, self.top = log1p(self.level / self.unit), log1p(self.top / self.unit)
            series = np.log1p(series / self.unit)
            scatter = np.log1p(np.maximum(scatter, 0) / self.unit) if scatter.size else scatter
        self.scatter = scatter[0] - scatter[1]
        self.tracks, self.work = (
            np.empty((analogs.CARRIES + 1, self.count)),
            np.empty((analogs.WORK_ROWS, TESTS)),
        )
        analogs.prepare.call(series - self.level, day, self.tracks)
        tested = sorted({round(days * day) for days in TESTED_DAYS})
        self.tested = [1, *(horizon for horizon in tested if 3 < 3 * horizon <= len(values))]

    def forecast(self, ahead: Vector, level: float) -> Matrix:
        """The median and the interval's ends, so many slots after the middle of the last."""
        horizons, tested = np.maximum(ahead + 0.5001, 1).astype(np.int64), self.tested
        furthest = int(horizons.max())
        first = max(min(bisect_right(tested, int(horizons.min())), len(tested) - 1) - 1, 0)
        tested = tested[first : bisect_left(tested, furthest) + 1]
        fits = np.array([self._fit(horizon, level) for horizon in tested])
        weights = fits[:, :MEMBERS]
        weights *= self._match()
        weights /= weights.sum(axis=1, keepdims=True)

        # Between two tested horizons, everything is interpolated in the horizon's logarithm.
        depths, rungs, numbers = np.log(horizons), np.log(tested), np.arange(len(tested))
        shares = np.maximum(1 - np.abs(np.interp(depths, rungs, numbers)[:, None] - numbers), 0)
        middle, now = np.empty(len(ahead)), np.array([self.count - 1])
        analogs.project.call(self.tracks, self.day, now, horizons, shares @ weights, self.work, middle)

        tilt, usual, lowest, highest = fits[:, SHAPE:].T
        widths = fits[:, HALF_WIDTH] + tilt * (
            np.minimum(np.maximum(middle[:, None], lowest), highest) - usual
        )
        width = (shares * widths).sum(axis=1)
        if furthest > tested[-1]:  # go on widening as between the last two
            errors = fits[:, TYPICAL_ERROR]
            growth = (errors[-1] - errors[-2]) / (rungs[-1] - rungs[-2]) if len(tested) > 1 else 0.5
            width += min(max(growth, 0.1), 1.0) * np.maximum(depths - rungs[-1], 0)
        reach = np.exp(width)
        ends = self._restored(np.array([middle, middle - reach, middle + reach]), ahead)
        limit = REACH * self.count if self.measurable else 0
        if furthest > limit:
            ends[1:, horizons > limit] = [[-inf], [inf]]
        return ends

    def _restored(self, values: Matrix, ahead: Vector) -> Matrix:
        values += self.level
        if self.unit:  # straight above the highest value seen, where the exponential would explode
            seen = np.minimum(values, self.top)
            values = self.unit * (np.expm1(seen) + np.exp(self.top) * (values - seen))
        return self.trend.restore(values, np.minimum(ahead, REACH * self.count)) if self.trend else values

    def _match(self) -> Vector:
        hour, weights = max(self.day // 24, 1), np.empty(MEMBERS)
        tests = min((self.count - 1) // hour, analogs.MATCH_TESTS)
        origins = np.arange(self.count - 1 - tests * hour, self.count - 1, hour)
        analogs.match.call(self.tracks, self.day, origins, self.work, weights)
        return weights

    def _targets(self, horizon: int) -> Integers:
        """Spread over the latest weeks, leaving out the first, when the members had less to go on than now."""
        known = self.known[horizon:]  # none of these is within the horizon of the start
        span = max(TESTED_SPAN * max(self.day, 16), 8 * horizon)
        first = max(min(7 * self.day, len(known) // 3), len(known) - span)
        if self.sketched and self.measurable:
            first = max(first, int(known.searchsorted(self.sketched)))
        targets = known[first:]
        return targets[_TEST_NUMBERS * len(targets) // TESTS - 1] if len(targets) > TESTS else targets

    def _fit(self, horizon: int, level: float) -> Vector:
        targets, fit = self._targets(horizon), np.zeros(FIT_END)
        forecasts, sizes = np.empty((2, len(targets)))
        analogs.backtest.call(self.tracks, self.day, targets - horizon, horizon, self.work, fit, forecasts)
        if self.measurable:
            independent = measure.call(self.tracks[-1], targets, self.scatter, forecasts, sizes, fit[SHAPE:])
            sizes.sort()
            margin = 1 - MARGIN * log(1 - level) / independent
            fit[HALF_WIDTH] = log(_quantile(sizes, level) * margin + analogs.TINY)
            fit[TYPICAL_ERROR] = log(sizes[3 * len(sizes) // 4] + analogs.TINY)
        return fit
