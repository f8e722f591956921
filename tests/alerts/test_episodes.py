"""What fires, when it resolves, and what the alert says."""

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks.alert_peers import episodes, monitored
from benchmarks.alert_streams import metric, steady
from online import Fleet, Monitor, RunningMean

SEEDS = range(5)


def during(events, *spans):
    mask = np.zeros(events, bool)
    for start, end in spans:
        mask[start:end] = True
    return mask


def minutes(events, step=1):
    return np.datetime64("2026-03-02T00:00") + np.arange(events) * np.timedelta64(step, "m")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["noise", "excess_loss"])
def test_loss_of_1_5_1_5_fires_resolves_and_fires(kind, seed):
    X, y, prediction = steady("Gaussian", 4000, seed)
    extra = 2.0 if kind == "excess_loss" else (5**0.5 - 1) * (y - prediction)
    y += extra * during(4000, (1000, 2000), (3000, 4000))
    first, second = episodes(monitored(X, y)[0])
    assert (first.kind, second.kind) == (kind, kind)
    assert 1000 <= first.start < 1100
    assert 2000 <= first.end < 2400
    assert first.outcome == "recovered"
    assert 3000 <= second.start < 3100
    assert (second.end, second.outcome) == (None, None)


@pytest.mark.parametrize("level", [0.0, 7.3, 1e9])
@pytest.mark.parametrize("moves_at", [1000, 1003, 1007])
def test_a_constant_stream_is_silent_until_it_moves(level, moves_at):
    y = level + during(1200, (moves_at, 1200))
    alerts, _ = monitored(None, y)
    assert alerts[0].start == moves_at
    (alert,) = episodes(alerts)
    assert (alert.kind, alert.direction, alert.end) == ("excess_loss", "up", None)
    assert alert.start < moves_at + 40


@pytest.mark.parametrize("noise", [0, 0.1, 1])
@pytest.mark.parametrize("model", [None, "mean", "regression"])
def test_a_metric_that_falls_from_10_to_0_settles_there(noise, model):
    y = 10.0 * during(6000, (0, 1000)) + noise * np.random.default_rng(0).normal(size=6000)
    monitor = Monitor(model)
    monitor.observe_many(None, y[:1100])
    (firing,) = episodes(monitor.alerts)
    assert (firing.direction, firing.end) == ("down", None)
    assert firing.levels == pytest.approx((10, 0), abs=0.1 + noise)
    assert monitor.report().status == "alerting"
    assert "refit" not in firing.message

    monitor.observe_many(None, y[1100:])
    (ended,) = episodes(monitor.alerts)
    assert (ended.start, ended.outcome) == (firing.start, "settled")
    assert ended.levels == pytest.approx((10, 0), abs=0.1 + noise / 4)
    assert monitor.report().status == "ok"


@pytest.mark.parametrize("noise", [0, 0.1, 1])
def test_a_metric_that_comes_back_has_recovered(noise):
    y = 10.0 * ~during(5000, (1000, 1500)) + noise * np.random.default_rng(1).normal(size=5000)
    (alert,) = episodes(monitored(None, y)[0])
    assert alert.outcome == "recovered"
    assert 1500 <= alert.end < 1900


@pytest.mark.parametrize("seed", SEEDS)
def test_a_small_change_after_a_huge_one_has_settled_is_reported(seed):
    X, y, _ = steady("Gaussian", 8000, seed)
    y[2000:] += 100 + 30 * X[2000:, 1]
    y[6500:] += 1
    first, second = episodes(monitored(X, y)[0])
    assert first.outcome == "settled"
    assert 6500 <= second.start < 6700


def test_lasting_noise_settles():
    X, y, prediction = steady("Gaussian", 9000, 0)
    y += 2 * (y - prediction) * during(9000, (2000, 9000))
    alert = episodes(monitored(X, y)[0])[-1]
    assert (alert.kind, alert.outcome) == ("noise", "settled")
    assert alert.end == pytest.approx(3550, abs=50)
    assert alert.levels == pytest.approx((1, 3), rel=0.15)


@pytest.mark.parametrize("size", [1e3, 1e9])
def test_one_spike_harms_nothing(size):
    y = 1 + 0.1 * np.random.default_rng(0).normal(size=3000)
    y[1500], y[2500:] = size, y[2500:] + 0.1
    monitor = Monitor()
    monitor.observe_many(None, y)
    spike, change = monitor.alerts
    assert (spike.kind, spike.start, spike.direction, spike.pages) == ("spike", 1500, "up", False)
    assert spike.levels[1] == size
    assert spike.end < 1520
    assert change.kind == "excess_loss"
    assert 2500 <= change.start < 2650
    if size == 1e9:
        assert monitor.report().loss < 50


def test_a_skipped_spike_does_not_hide_a_smaller_one():
    y = np.random.default_rng(0).normal(size=2000)
    y[500], y[1500:1502] = 1e12, (-30, -60)
    assert [(alert.kind, alert.start) for alert in monitored(None, y)[0]] == [("spike", 500), ("spike", 1500)]


def test_repeating_a_lasting_change_never_silences_it():
    X, y, _prediction = steady("Gaussian", 21_000, 0)
    onsets = range(1000, 21_000, 2000)
    y += during(21_000, *((onset, onset + 800) for onset in onsets))
    alerts = episodes(monitored(X, y)[0])
    assert [alert.start // 200 * 200 for alert in alerts] == list(onsets)


@pytest.mark.parametrize("step", [1, 5, 60])
def test_a_daily_cycle_is_no_change_and_hides_none(step):
    events = 12 * 1440 // min(step, 5)
    y = (
        50
        + 10 * np.sin(2 * np.pi * np.arange(events) * step / 1440)
        + np.random.default_rng(0).normal(size=events)
    )
    y[-300:] -= 3
    (alert,) = episodes(monitored(None, y, time=minutes(events, step))[0])
    assert events - 300 <= alert.start < events - 200
    assert alert.direction == "down"


@pytest.mark.parametrize(("step", "swing"), [(1, 3), (1, 20), (5, 10), (60, 50)])
def test_a_first_days_cycle_is_seldom_a_change_and_hides_none_from_the_third(step, swing):
    day, right = 1440 // step, 0
    at = max(int(2.1 * day), 230)
    for phase in range(20):
        y = swing * np.sin(np.arange(at + 100) / day * 2 * np.pi + phase) + 12 * during(
            at + 100, (at, at + 100)
        )
        y += np.random.default_rng(phase).normal(size=len(y))
        alerts = episodes(monitored(None, y, time=minutes(len(y), step))[0])
        right += bool(alerts) and alerts[0].start >= at
    assert right >= 17


@pytest.mark.parametrize("width", [1, 4, 12])
@pytest.mark.parametrize("seed", SEEDS)
def test_rounding_in_an_exact_relation_is_no_alert(width, seed):
    X = np.random.default_rng(seed).normal(size=(20_000, width))
    assert monitored(X, X @ np.arange(1.0, width + 1))[0] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_quiet_weekends_do_not_hide_an_outage(seed):
    events, day = np.arange(31 * 288), 288
    rate = 100 * (1.2 + np.sin(events / day * 2 * np.pi + seed)) * np.where(events // day % 7 < 5, 1, 0.6)
    at = int(30.5 * day)
    y = np.random.default_rng(seed).poisson(rate * np.where(during(len(rate), (at, at + 24)), 0.3, 1))
    assert at <= episodes(monitored(None, y, time=minutes(len(y), 5))[0])[-1].start < at + 24


STARTS = {
    **{
        f"outlier of {size:g} at {at}": (size, at, at + 1)
        for size in (100, 1e5, 1e10)
        for at in (0, 3, 24, 60)
    },
    "another level": (20, 0, 60),
    "nothing at first": (-50, 0, 100),
}


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("mode", ["predicting", "bare"])
def test_a_rough_start_hides_no_later_change(mode, start):
    X, y, prediction = steady("Gaussian", 2300, 0)
    size, *span = STARTS[start]
    y += 50 + size * during(2300, span) + 2 * during(2300, (2000, 2300))
    given = {"predicting": (X, y), "bare": (None, y - prediction)}
    (alert,) = episodes(monitored(*given[mode])[0])
    assert alert.start >= 2000


def test_residuals_that_alternate_are_no_change():
    X, y, prediction = steady("Gaussian", 100_000, 0)
    y = prediction + lfilter([1], [1, 0.6], y - prediction)
    assert len(episodes(monitored(X, y)[0])) <= 1


def test_an_alert_gives_the_target_as_it_was_when_a_feature_moves_alone():
    X, y, _ = steady("Gaussian", 5000, 0)
    X[2000:, 0] += 1000  # the sensor moved, and the target did not
    (alert, *_) = episodes(monitored(X, y)[0])
    assert alert.observed in y
    assert alert.expected == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("shape", "most"), [("trend", 2), ("random walk", 12)])
def test_a_stream_that_always_moves_seldom_alerts(shape, most, seed):
    steps = np.random.default_rng(seed).normal(size=50_000)
    y = steps + 0.01 * np.arange(50_000) if shape == "trend" else steps.cumsum()
    assert len(episodes(monitored(None, y)[0])) <= most


def test_a_shift_in_the_features_alone_is_no_change():
    X, y, _ = steady("Gaussian", 4000, 0)
    X[2000:, 0] += 3
    y[2000:] += 3
    assert not episodes(monitored(X, y)[0])
    assert episodes(monitored(None, y, model=RunningMean())[0])


def test_the_alert_names_the_feature_that_moved():
    named = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2500, 6)) + rng.normal(size=(2500, 1))  # correlated
        prediction = X.sum(axis=1)
        y = prediction + rng.normal(size=2500) + 0.7 * X[:, 3] * during(2500, (2000, None))
        (alert,) = episodes(monitored(1000 + X * [1, 1e3, 1, 1e-3, 1, 1], y)[0])
        named.append(alert.features)
        assert all(name in alert.message for name in alert.features)
    assert all(features[0] == "x3" for features in named)
    assert named.count(["x3"]) >= 7


def test_a_looser_budget_alerts_sooner():
    X, y, _prediction = steady("Gaussian", 4000, 0)
    y[3000:] += 0.6
    starts = [monitored(X, y, false_alert_every=every)[0][-1].start for every in (1e3, 1e6, 1e12)]
    assert 3000 < starts[0] < starts[1] < starts[2]


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("timed", [False, True])
def test_an_outage_that_comes_again_days_later_alerts_again(noise, timed):
    starts = 10_000 + 7777 * np.arange(5)
    y = np.random.default_rng(0).normal(100, noise, 45_000) * ~during(
        45_000, *zip(starts, starts + 120, strict=True)
    )
    found = [
        alert.start for alert in episodes(monitored(None, y, time=minutes(45_000) if timed else None)[0])
    ]
    assert np.all((starts <= found) & (found < starts + 120))


@pytest.mark.parametrize("at", [1000, 3000])
def test_a_flat_gauge_with_times_pages_once_for_one_step(at):
    alerts, _ = monitored(None, 5.0 + during(20_000, (at, 20_000)), time=minutes(20_000))
    (alert,) = [alert for alert in alerts if alert.pages]
    assert (alert.expected, alert.observed, alert.outcome) == (5, 6, "settled")


@pytest.mark.parametrize("seed", SEEDS)
def test_an_outage_on_a_cycles_first_day_alerts(seed):
    y, times = metric("daily cycle", 1300, seed)
    y[1000:] -= 300
    assert episodes(monitored(None, y, time=times)[0])[0].start >= 1000


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["daily cycle", "counts, daily cycle"])
def test_a_cyclic_metric_soon_pages_for_nothing_but_an_outage(name, seed):
    y, times = metric(name, 21 * 1440, seed)
    y[-120:] = 0
    fleet = Fleet(pages_per_week=1 / 3000)
    fleet.observe_many(["k"] * len(y), None, y, time=times)
    late = [alert.start for alert in fleet.alerts("k") if alert.pages and alert.start > 10 * 1440]
    assert [start >= len(y) - 120 for start in late] == [True]
