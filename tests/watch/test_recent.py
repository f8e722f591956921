"""MAE, RMSE, bias and WAPE by window, against a plain computation."""

import numpy as np
import pytest

from online import Monitor

WINDOWS = {"1h": (300, 12), "24h": (3600, 24), "7d": (21600, 28)}  # the seconds in a bucket, and the buckets


def plain(y, prediction):
    errors = y - prediction
    return {
        "events": len(y),
        "mae": np.mean(abs(errors)),
        "rmse": np.sqrt(np.mean(errors**2)),
        "bias": np.mean(errors),
        "wape": np.sum(abs(errors)) / np.sum(abs(y)),
    }


@pytest.mark.parametrize("watching", [True, False])
@pytest.mark.parametrize(("gap", "disorder"), [(1, 0), (200, 0), (200, 3000), (20_000, 0)])
def test_windows_hold_the_events_of_their_buckets(watching, gap, disorder):
    rng, monitor = np.random.default_rng(gap), Monitor()
    times = 1.7e9 + rng.exponential(gap, 5000).cumsum() + rng.uniform(0, disorder, 5000)
    y = rng.normal(3, 5, 5000)
    prediction = monitor.observe_many(
        None, y, prediction=np.full(5000, 2.0) if watching else None, time=times
    )
    report = monitor.report()
    assert report.totals.model_dump() == pytest.approx(plain(y, prediction))
    for name, (seconds, buckets) in WINDOWS.items():
        inside = times // seconds > times.max() // seconds - buckets
        assert report.recent[name].model_dump() == pytest.approx(plain(y[inside], prediction[inside]))


@pytest.mark.parametrize("wild", [0.0, 4e9])
@pytest.mark.parametrize("row", [0, 700])
def test_one_wild_time_spoils_no_window(wild, row):
    monitor, times = Monitor(), 1.8e9 + 60.0 * np.arange(1200)
    times[row] = wild
    monitor.observe_many(None, np.ones(1200), prediction=np.zeros(1200), time=times)
    recent = monitor.report().recent
    assert recent["1h"].events == 60
    assert recent["7d"].events >= 1190


def test_events_without_times_are_placed_by_the_clock():
    monitor = Monitor()
    monitor.observe_many(None, [0.0, 0.0, np.nan], prediction=[1.0, 3.0, 1.0])
    figures = monitor.report().recent["1h"]
    assert (figures.events, figures.mae, figures.bias, figures.wape) == (2, 2, -2, None)
