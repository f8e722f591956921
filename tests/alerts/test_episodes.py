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
@pytest.mark.parametrize("watching", [True, False])
@pytest.mark.parametrize("kind", ["noise", "excess_loss"])
def test_loss_of_1_5_1_5_fires_resolves_and_fires(kind, watching, seed):
    X, y, prediction = steady("Gaussian", 4000, seed)
    extra = 2.0 if kind == "excess_loss" else (5**0.5 - 1) * (y - prediction)
    y += extra * during(4000, (1000, 2000), (3000, 4000))
    first, second = episodes(monitored(X, y, prediction if watching else None)[0])
    assert (first.kind, second.kind) == (kind, kind)
    assert 1000 <= first.start < 1100
    assert 2000 <= first.end < 2400
    assert first.outcome == "recovered"
    assert 3000 <= second.start < 3100
    assert (second.end, second.outcome) == (None, None)


@pytest.mark.parametrize("level", [0.0, 7.3, 1e9])
@pytest.mark.parametrize("moves_at", [1000, 1003, 1007])
@pytest.mark.parametrize("watching", [True, False])
def test_a_constant_stream_is_silent_until_it_moves(level, moves_at, watching):
    y = level + during(1200, (moves_at, 1200))
    alerts, _ = monitored(None, y, np.full(1200, level) if watching else None)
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


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fall_in_a_watched_models_loss_is_no_alert_but_lowers_the_bar(seed):
    X, y, prediction = steady("Gaussian", 9000, seed)
    size = np.select([np.arange(9000) < 2000, np.arange(9000) < 8000], [10, 1], 2)
    (alert,) = episodes(monitored(X, prediction + size * (y - prediction), prediction)[0])
    assert alert.kind == "noise"
    assert 8000 <= alert.start < 8200


@pytest.mark.parametrize("watching", [True, False])
def test_lasting_noise_settles(watching):
    X, y, prediction = steady("Gaussian", 9000, 0)
    y += 2 * (y - prediction) * during(9000, (2000, 9000))
    (alert,) = episodes(monitored(X, y, prediction if watching else None)[0])
    assert (alert.kind, alert.outcome, alert.end - alert.start) == ("noise", "settled", 1504)
    assert alert.levels == pytest.approx((1, 3), rel=0.15)


@pytest.mark.parametrize("size", [1e3, 1e9])
@pytest.mark.parametrize("watching", [True, False])
def test_one_spike_harms_nothing(size, watching):
    y = 1 + 0.1 * np.random.default_rng(0).normal(size=3000)
    y[1500], y[2500:] = size, y[2500:] + 0.1
    monitor = Monitor()
    monitor.observe_many(None, y, prediction=np.ones(3000) if watching else None)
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


@pytest.mark.parametrize("alpha", [1, 1.3, 1.5, 2])
@pytest.mark.parametrize("fault", ["bias", "slope", "scale"])
def test_a_model_wrong_from_its_first_event_fires_once_and_stays_firing(fault, alpha):
    X, y, prediction = steady("Laplace", 20_000, 0)
    wrong = {"bias": prediction + 1.2, "slope": prediction + 1.2 * X[:, 2], "scale": 0.6 * prediction}[fault]
    (alert,) = episodes(monitored(X, y, wrong, alpha=alpha)[0])
    assert (alert.kind, alert.end, alert.pages) == ("excess_loss", None, True)
    assert alert.start < 500


def test_a_model_that_is_mended_resolves_and_can_fire_again():
    X, y, prediction = steady("Gaussian", 5000, 0)
    y += 20 * during(5000, (0, 2000)) + 0.7 * during(5000, (4000, 5000))
    first, second = episodes(monitored(X, y, prediction)[0])
    assert 2000 <= first.end < 2400
    assert 4000 <= second.start < 4200


@pytest.mark.parametrize("watching", [True, False])
def test_repeating_a_lasting_change_never_silences_it(watching):
    X, y, prediction = steady("Gaussian", 21_000, 0)
    onsets = range(1000, 21_000, 2000)
    y += during(21_000, *((onset, onset + 800) for onset in onsets))
    alerts = episodes(monitored(X, y, prediction if watching else None)[0])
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


@pytest.mark.parametrize(("step", "swing"), [(1, 3), (1, 20), (5, 10), (5, 50), (60, 50)])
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
@pytest.mark.parametrize("mode", ["watching", "predicting", "bare"])
def test_a_rough_start_hides_no_later_change(mode, start):
    X, y, prediction = steady("Gaussian", 2300, 0)
    size, *span = STARTS[start]
    y += 50 + size * during(2300, span) + 2 * during(2300, (2000, 2300))
    given = {"watching": (X, y, prediction + 50), "predicting": (X, y), "bare": (None, y - prediction)}
    (alert,) = episodes(monitored(*given[mode])[0])
    assert alert.start >= 2000


@pytest.mark.parametrize("watching", [True, False])
def test_residuals_that_alternate_are_no_change(watching):
    X, y, prediction = steady("Gaussian", 100_000, 0)
    y = prediction + lfilter([1], [1, 0.6], y - prediction)
    assert len(episodes(monitored(X, y, prediction if watching else None)[0])) <= 1


def test_an_alert_gives_no_level_that_the_stream_never_had():
    X, y, _ = steady("Gaussian", 5000, 0)
    X[2000:, 0] += 1000  # the sensor moved, and the target did not
    (alert, *_) = episodes(monitored(X, y)[0])
    assert alert.direction is None
    assert y.min() <= min(alert.levels) <= max(alert.levels) <= y.max()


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


@pytest.mark.parametrize("watching", [True, False])
def test_the_alert_names_the_feature_that_moved(watching):
    named = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2500, 6)) + rng.normal(size=(2500, 1))  # correlated
        prediction = X.sum(axis=1)
        y = prediction + rng.normal(size=2500) + 0.7 * X[:, 3] * during(2500, (2000, None))
        (alert,) = episodes(
            monitored(1000 + X * [1, 1e3, 1, 1e-3, 1, 1], y, prediction if watching else None)[0]
        )
        named.append(alert.features)
        assert all(name in alert.message for name in alert.features)
    assert all(features[0] == "x3" for features in named)
    assert named.count(["x3"]) >= 7


@pytest.mark.parametrize("bias", [0, 0.5, 1, 3])
def test_the_correctable_share_is_near_the_true_one(bias):
    X, y, prediction = steady("Gaussian", 6000, 0)
    monitor = Monitor()
    monitor.observe_many(X[:10], y[:10], prediction=prediction[:10])
    assert monitor.report().correctable_share is None
    monitor.observe_many(X, y + bias, prediction=prediction)
    assert monitor.report().correctable_share == pytest.approx(
        bias**2 / (1 + bias**2), abs=0.07 if bias else 0.01
    )


@pytest.mark.parametrize(
    ("bias", "min_share", "fires"),
    [(0.1, 0.05, False), (0.5, 0.4, False), (0.3, 0.05, True), (0.17, 0.01, True)],
)
def test_min_share_decides_what_matters(bias, min_share, fires):
    X, y, prediction = steady("Gaussian", 20_000, 0)
    assert bool(episodes(monitored(X, y + bias, prediction, min_share=min_share)[0])) == fires


def test_a_looser_budget_alerts_sooner():
    X, y, prediction = steady("Gaussian", 4000, 0)
    y[3000:] += 0.6
    starts = [monitored(X, y, prediction, false_alert_every=every)[0][-1].start for every in (1e3, 1e6, 1e12)]
    assert 3000 < starts[0] < starts[1] < starts[2]


def test_a_new_version_ends_the_alert_and_is_judged_alone():
    X, y, prediction = steady("Gaussian", 5000, 0)
    monitor = Monitor()
    for version, rows, bias in (
        ("a", slice(2000), 30),
        ("b", slice(2000, 4000), 0),
        ("c", slice(4000, None), 1),
    ):
        monitor.observe_many(X[rows], y[rows], prediction=prediction[rows] + bias, model_version=version)
    old, newest = episodes(monitor.alerts)
    assert (old.end, old.outcome) == (2000, "replaced")
    assert 4000 <= newest.start < 4200


def test_a_time_zone_fault_is_correctable_only_with_times():
    hours = np.arange(3000)
    demand = np.random.default_rng(0).uniform(0, 10, 24)
    y = demand[(hours + (hours >= 2000)) % 24] + np.random.default_rng(1).normal(size=3000)
    monitor = Monitor()
    monitor.observe_many(None, y, prediction=demand[hours % 24], time=minutes(3000, 60))
    assert monitor.report().firing == ["excess_loss"]
    assert monitor.report().correctable_share > 0.8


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
def test_a_flat_gauge_with_times_alerts_once_for_one_step(at):
    (alert,) = episodes(monitored(None, 5.0 + during(20_000, (at, 20_000)), time=minutes(20_000))[0])
    assert (alert.levels, alert.outcome) == (pytest.approx((5, 6), abs=0.01), "settled")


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


def test_a_canary_version_does_not_hide_the_main_one():
    X, y, prediction = steady("Gaussian", 5000, 0)
    canary = during(5000, (3000, 5000)) & (np.random.default_rng(0).random(5000) < 0.1)
    monitor = Monitor()
    monitor.observe_many(
        X, y + 2 * (during(5000, (4000, 5000)) & ~canary), prediction, None, np.where(canary, "b", "a")
    )
    (alert,) = episodes(monitor.alerts)
    assert (alert.kind, alert.start // 100, alert.end) == ("excess_loss", 40, None)
