"""The compiled members, weights and blend against a slow reading of their definitions."""

import numpy as np
import pytest

from online.kernels.forecast import analogs
from online.kernels.forecast.errors import measure

CARRIES = [(0, 1.0), (1, 0.8), (6, 0.99), (1, 0.0)]


def filled(series, day):
    values = list(series)
    for t, value in enumerate(values):
        if np.isnan(value):
            values[t] = next(values[t - lag] for lag in (7 * day, day, 1) if lag <= t)
    return np.array(values)


def smoothed(values, slots):
    rate, result = 1 / max(slots, 1), [values[0]]
    for value in values[1:]:
        result.append((1 - rate) * result[-1] + rate * value)
    return result


def member(values, smooth, day, now, horizon, back, kept):
    """What repeats the day that is `back` days before the target, or its latest likeness that is known."""
    if back == 0:
        return kept * smooth[now]
    repeat = day if back == 1 else 7 * day
    source = now + horizon - min(back, 7) * day
    while source > now:
        source -= repeat
    source -= max(back - 7, 0) * day
    if source < 0:
        return member(values, smooth, day, now, horizon, 7 if back > 7 else 1 if back > 1 else 0, kept)
    then = source - horizon
    while then < 0:
        then += repeat
    return values[source] + kept * (smooth[now] - smooth[min(then, now)])


def proposals(values, day, origins, horizon):
    hour = max(day / 24, 1)
    carries = [(smoothed(values, hours * hour), share ** (horizon / hour)) for hours, share in CARRIES]
    return np.array(
        [
            [member(values, smooth, day, now, horizon, back, kept) for now in origins]
            for back in (0, 1, 2, 3, 4, 5, 6, 7, 14, 21)
            for smooth, kept in carries
        ]
    )


def soft_median(values, weights, steps=8):
    middle = np.average(values, weights=weights)
    softness = 0.15 * np.average(abs(values - middle), weights=weights) + 1e-100
    for _ in range(steps):
        middle = np.average(values, weights=weights / (abs(values - middle) + softness))
    return middle


@pytest.fixture(params=[(24, 600), (1, 90), (7, 60), (48, 400), (24, 30)], ids=str)
def case(request):
    day, count = request.param
    rng = np.random.default_rng(count)
    series = np.sin(np.arange(count) * 2 * np.pi / day) + 0.1 * rng.normal(size=count).cumsum()
    series[1:-1][rng.random(count - 2) < 0.1] = np.nan
    tracks = np.empty((analogs.CARRIES + 1, count))
    analogs.prepare.call(series, day, tracks)
    return filled(series, day), day, tracks, np.empty((analogs.WORK_ROWS, count))


@pytest.mark.parametrize("horizon", [1, 5, 24, 25])
def test_backtest(case, horizon):
    values, day, tracks, work = case
    origins = np.arange(0, len(values) - horizon, 3)
    weights, blended = np.empty(analogs.MEMBERS), np.empty(len(origins))
    analogs.backtest.call(tracks, day, origins, horizon, work, weights, blended)

    members = proposals(values, day, origins, horizon)
    expected = np.sqrt(abs(members - values[origins + horizon])).mean(axis=1) ** -6
    assert weights == pytest.approx(expected / expected.sum(), rel=1e-5)
    assert blended == pytest.approx([soft_median(column, expected, 2) for column in members.T], abs=1e-6)


def test_match(case):
    values, day, tracks, work = case
    hour, weights = max(day // 24, 1), np.empty(analogs.MEMBERS)
    origins = np.arange(len(values) - 19, len(values) - hour)
    analogs.match.call(tracks, day, origins, work, weights)
    errors = abs(proposals(values, day, origins, hour) - values[origins + hour])
    expected = (errors @ (5 / 6) ** (origins[-1] - origins)) ** -2
    assert weights == pytest.approx(expected / expected.sum())


def test_projection_near_and_far(case):
    values, day, tracks, work = case
    now, horizons = (
        np.array([len(values) - 1]),
        np.array([1, day, day + 1, 7 * day, 7 * day + 1, 100 * day + 3]),
    )
    weights, blended = np.random.default_rng(0).dirichlet(np.ones(analogs.MEMBERS), 6), np.empty(6)
    analogs.project.call(tracks, day, now, horizons, weights, work[:, :4].copy(), blended)  # in two blocks
    members = [proposals(values, day, now, horizon)[:, 0] for horizon in horizons]
    assert blended == pytest.approx(list(map(soft_median, members, weights)))


def measured(errors, forecasts, scatter=()):
    sizes, shape = np.empty(len(errors)), np.empty(4)
    independent = measure.call(
        forecasts + errors, np.arange(len(errors)), np.array(scatter, float), forecasts, sizes, shape
    )
    return sizes, shape, independent


def test_errors_that_grow_with_the_forecast_are_evened_out():
    rng = np.random.default_rng(0)
    forecasts = rng.uniform(2, 3, 20_000)
    errors = 0.002 * np.exp(forecasts) * rng.normal(size=len(forecasts))
    sizes, (tilt, *places), independent = measured(errors, forecasts, [0.001, -0.001])
    assert tilt == pytest.approx(1, abs=0.1)
    assert places == pytest.approx([forecasts.mean(), forecasts.min(), forecasts.max()])
    scattered = errors + np.resize([0.001, -0.001], len(errors))
    assert sizes == pytest.approx(abs(scattered) / np.exp(tilt * (forecasts - forecasts.mean())))
    assert independent > 0.9 * len(errors)


def test_errors_that_repeat_count_for_few():
    errors = np.random.default_rng(0).normal(size=100).repeat(50)
    assert 30 < measured(errors, np.zeros(5000))[2] < 150
