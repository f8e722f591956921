"""The monitor's inputs, own columns, intervals and status."""

import threading
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

from online import AdaptiveRegressor, AlphaRegressor, Monitor, RunningMean
from online.tracking import monitor as monitor_module
from tests.engine import naive

START = datetime(2024, 3, 1)


def hourly(rows):
    return [START + timedelta(hours=hour) for hour in range(rows)]


@pytest.mark.parametrize("alpha", [1, 2])
@pytest.mark.parametrize("kind", ["features", "bare", "watched"])
def test_one_by_one_and_uneven_batches_give_the_same_report(alpha, kind):
    X, y = naive.linear_stream(0, 2600, 0 if kind == "bare" else 3)
    given, times = (y + np.cos(np.arange(2600)) if kind == "watched" else None), hourly(2600)
    y[::97], y[1500:] = np.nan, y[1500:] + 4
    single, batched = Monitor(alpha=alpha), Monitor(alpha=alpha)
    served = [
        single.observe(x, y[row], None if given is None else given[row], times[row])
        for row, x in enumerate(naive.dicts(X))
    ]
    pieces = [
        batched.observe_many(
            X[rows], y[rows], None if given is None else given[rows], np.array(times, "M8[s]")[rows]
        )
        for rows in np.split(np.arange(2600), [1, 7, 256, 1501])
    ]
    np.testing.assert_array_equal(np.concatenate(pieces), served)
    assert batched.report() == single.report()
    assert batched.alerts == single.alerts != []


def test_predictions_and_intervals_are_those_scored_and_change_nothing():
    X, y = naive.linear_stream(1, 300, 2)
    monitor, asked = Monitor(), []
    for x, target in zip(naive.dicts(X), y, strict=True):
        asked.append((monitor.predict_one(x), *monitor.predict_interval(x)))
        monitor.observe(x, target)
    twin = Monitor()
    scores = twin.score_many(X, y)
    np.testing.assert_allclose(
        asked, np.column_stack([scores.prediction, scores.lower, scores.upper]), rtol=1e-12
    )
    np.testing.assert_allclose(scores.loss, (y - scores.prediction) ** 2)
    assert twin.report() == monitor.report()


def test_the_first_valid_event_fixes_the_mode():
    watching, predicting = Monitor(), Monitor()
    with pytest.raises(TypeError, match="y"):
        watching.observe({"a": 1}, "bad")
    watching.observe({"a": 1}, 1.0, prediction=2.0)
    watching.observe({"a": 1}, 1.0)
    assert (watching.report().events, watching.report().skipped, watching.report().mode) == (1, 1, "watching")
    with pytest.raises(ValueError, match="watches"):
        watching.predict_one({"a": 1})
    predicting.observe({"a": 1}, 1.0)
    with pytest.raises(ValueError, match="its own predictions"):
        predicting.observe({"a": 1}, 1.0, prediction=2.0)
    with pytest.raises(ValueError, match="its own predictions"):
        predicting.observe_many([[1]], [1.0], prediction=[2.0])


def test_only_a_bare_predicted_stream_gets_lags_and_seasons_unasked():
    def columns(monitor, x, **more):
        monitor.observe(x, 1.0, time=START, **more)
        assert monitor.report().missing_features == 0
        return set(monitor.report().coefficients)

    assert {"y[-1]", "y[-3]", "sin(1/day)", "cos(2/week)"} <= columns(Monitor(), None)
    assert columns(Monitor(), {"a": 1}) == {"a"}
    assert columns(Monitor(lags=1), {"a": 1}) == {"a", "y[-1]"}
    assert columns(Monitor(RunningMean()), {}) == set()
    assert columns(Monitor(), {}, prediction=1.0) == {"prediction"}


def test_lags_and_seasons_are_the_columns_that_they_claim_to_be():
    rng, hours = np.random.default_rng(2), np.arange(2000)
    seconds = START.replace(tzinfo=UTC).timestamp() + 3600 * hours
    y = 3 * np.sin(2 * np.pi * hours / 24) + rng.normal(size=2000)
    columns = [np.concatenate([np.full(lag, y[0]), y[:-lag]]) for lag in (1, 2)]
    for period, harmonics in ((24, 4), (168, 2)):
        for n in range(1, harmonics + 1):
            angle = 2 * np.pi * n * seconds / (3600 * period)
            columns += [np.sin(angle) * (hours >= period), np.cos(angle) * (hours >= period)]
    monitor = Monitor(AlphaRegressor(), lags=2)
    monitor.observe_many(None, y, time=hourly(2000))
    expected = naive.least_squares(naive.design(np.column_stack(columns)), y)
    np.testing.assert_allclose(list(monitor.report().coefficients.values()), expected[1:], atol=1e-7)


def test_every_spelling_of_time_gives_the_same_result():
    y, plain = np.random.default_rng(3).normal(size=100), hourly(100)
    zoned = [time.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=5))) for time in plain]
    expected = Monitor().observe_many(None, y, time=plain)
    seconds = [time.timestamp() for time in zoned]
    for times in (
        zoned,
        seconds,
        pd.Series(plain),
        pd.DatetimeIndex(zoned),
        pl.Series(zoned),
        np.array(plain, "M8[ns]"),
    ):
        np.testing.assert_array_equal(Monitor().observe_many(None, y, time=times), expected)
    with pytest.raises(ValueError, match="too large"):
        Monitor().observe(None, 1.0, time=1e21)
    with pytest.raises(ValueError, match="time"):
        Monitor().observe(None, 1.0, time="noon")


def test_categories_and_interactions():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"hour": rng.integers(6, size=900), "work": rng.integers(2, size=900)})
    y = np.array([5, 1, 9, 2, 7, 3])[frame.hour] * (1 + frame.work.to_numpy())
    settings = {"categorical": ["hour"], "interactions": [("hour", "work")]}
    batched, single = Monitor("regression", **settings), Monitor("regression", **settings)
    batched.observe_many(frame, y)
    for x, target in zip(frame.astype(float).to_dict("records"), y, strict=True):
        single.observe(x, target)
    assert batched.report() == single.report()
    assert batched.report().exact_fit
    assert batched.predict_one({"hour": 2, "work": True}) == pytest.approx(18)
    weights = batched.report().coefficients
    assert weights["work"] + weights["hour=2*work"] == pytest.approx(9)


def test_bounds_hold_for_predictions_and_intervals():
    X, y = naive.linear_stream(5, 500, 2)
    monitor = Monitor(bounds=(0, None))
    scores = monitor.score_many(X, np.maximum(y - 1, 0))
    assert scores.prediction.min() == scores.lower.min() == 0
    assert min(monitor.predict_interval(x)[0] for x in naive.dicts(X)) == 0


@pytest.mark.parametrize("level", [0.5, 0.7, 0.9, 0.98])
def test_intervals_keep_their_level_through_changes_of_scale(level):
    X, y = naive.linear_stream(
        6, 6000, 2, lambda rng, n: rng.standard_t(3, n) * np.repeat([1, 20, 0.1], n // 3)
    )
    monitor, covered = Monitor(), 0
    for x, target in zip(naive.dicts(X), y, strict=True):
        lower, upper = monitor.predict_interval(x, level)
        covered += lower <= target <= upper
        monitor.observe(x, target)
    assert covered / 6000 == pytest.approx(level, abs=0.015)
    widths = [np.ptp(monitor.predict_interval(x, other)) for other in np.linspace(0.01, 0.9999, 50)]
    assert widths == sorted(widths)


def test_on_a_stationary_stream_adapting_costs_next_to_nothing():
    X, y = naive.linear_stream(7, 100_000, 8)
    adaptive, plain = (
        np.sum((kind().progressive(X, y) - y)[200:] ** 2) for kind in (AdaptiveRegressor, AlphaRegressor)
    )
    assert adaptive < 1.005 * plain


def test_invalid_rows_and_silence_are_not_healthy(monkeypatch):
    X, y = naive.linear_stream(8, 300, 1)
    monitor = Monitor()
    monitor.observe_many(X, np.full(300, np.nan))
    assert (monitor.report().status, monitor.report().skipped) == ("no_data", 300)
    monitor.observe_many(X, y)
    assert monitor.report().status == "ok"
    monitor.observe_many(X, np.full(300, np.nan))
    assert monitor.report().status == "no_data"
    monitor.observe_many(X, y)
    later = monitor.last_seen + 7200
    monkeypatch.setattr(monitor_module, "now", lambda: later)
    assert monitor.report().status == "no_data"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": 3}, "alpha"),
        ({"lag": 2}, "unknown setting 'lag'"),
        ({"bounds": (2, 1)}, "bounds"),
        ({"lags": -1}, "lags"),
    ],
)
def test_bad_settings_are_named_in_one_line(settings, message):
    with pytest.raises(ValueError, match=message) as raised:
        Monitor(**settings)
    assert "\n" not in str(raised.value)


def test_threads_lose_no_event():
    X, y = naive.linear_stream(9, 2000, 2)
    monitor = Monitor()

    def singly():
        for x, target in zip(naive.dicts(X), y, strict=True):
            monitor.observe(x, target)

    def in_batches():
        for rows in np.split(np.arange(2000), 20):
            monitor.observe_many(X[rows], y[rows])
            monitor.report()

    threads = [threading.Thread(target=work) for work in (singly, singly, in_batches, in_batches)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    report = monitor.report()
    assert report.events == 8000
    np.testing.assert_allclose(
        [report.intercept, *report.coefficients.values()], naive.least_squares(naive.design(X), y)
    )
