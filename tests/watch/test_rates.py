"""False alerts and delays on simulated models: small versions of benchmarks/alerts.py, on other seeds."""

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks.alert_peers import episodes, monitored
from benchmarks.alert_streams import CHANGE_AT, CHANGES, changing, steady
from online import Monitor


def alerts(X, y, prediction, **settings):
    return episodes(monitored(X, y, prediction, **settings)[0])


def between(events, start, end=np.inf):
    return (start <= np.arange(events)) & (np.arange(events) < end)


@pytest.mark.parametrize(
    ("change", "most"), list(zip(CHANGES, [150, 50, 280, 100, 650, 100, 45], strict=True))
)
def test_changes_are_found_soon_and_named_rightly(change, most):
    firsts = [alerts(*changing(change, seed, 4500))[0] for seed in range(100, 120)]
    assert 0 < np.median([alert.start for alert in firsts]) - CHANGE_AT < most
    assert sum(alert.kind == CHANGES[change][0] for alert in firsts) >= 18


@pytest.mark.parametrize("alpha", [1, 1.5])
@pytest.mark.parametrize("noise", ["Laplace", "t(3)", "AR(1), 0.8"])
def test_other_losses_are_quiet_and_then_find_a_bias(noise, alpha):
    X, y, prediction = steady(noise, 22_000, 0)
    first = alerts(X, y + 2 * between(22_000, 20_000), prediction, alpha=alpha)[0]
    assert first.kind == "excess_loss"
    assert 20_000 <= first.start < 20_500


@pytest.mark.parametrize("alpha", [1, 1.3, 2])
@pytest.mark.parametrize("fault", ["bias", "slope", "scale"])
def test_a_model_wrong_from_its_first_event_gets_one_piece_of_advice(fault, alpha):
    X, y, prediction = steady("Laplace", 20_000, 0)
    wrong = {"bias": prediction + 1.2, "slope": prediction + 1.2 * X[:, 2], "scale": 0.6 * prediction}[fault]
    (alert,) = alerts(X, y, wrong, alpha=alpha)
    assert (alert.kind, alert.end, alert.pages) == ("excess_loss", None, False)
    assert alert.start < 500


def test_a_target_that_is_mostly_zero_keeps_the_budget():
    rng = np.random.default_rng(0)
    targets = (rng.random((3, 100_000)) < 0.02) * rng.exponential(size=(3, 100_000))
    assert sum(len(alerts(None, y, np.full(100_000, guess))) for y in targets for guess in (0, 0.02)) <= 6


def test_residuals_that_alternate_are_no_change():
    X, y, prediction = steady("Gaussian", 100_000, 0)
    assert len(alerts(X, prediction + lfilter([1], [1, 0.6], y - prediction), prediction)) <= 1


@pytest.mark.parametrize("level", [0.0, 1e9])
def test_a_constant_stream_is_silent_until_it_moves(level):
    (alert,) = alerts(None, level + between(1200, 1003), np.full(1200, level))
    assert (alert.kind, alert.direction, alert.end) == ("excess_loss", "up", None)
    assert 1003 <= alert.start < 1043


def test_a_model_that_is_mended_resolves_and_can_fire_again():
    X, y, prediction = steady("Gaussian", 5000, 0)
    first, second, *_ = alerts(X, y + 20 * between(5000, 0, 2000) + 0.7 * between(5000, 4000), prediction)
    assert 2000 <= first.end < 2400
    assert 4000 <= second.start < 4200


def test_repeating_a_change_never_silences_it():
    X, y, prediction = steady("Gaussian", 21_000, 0)
    found = alerts(X, y + (np.arange(-1000, 20_000) % 2000 < 800), prediction)
    assert [alert.start // 200 * 200 for alert in found] == list(range(1000, 21_000, 2000))
    assert all(alert.pages for alert in found)


@pytest.mark.parametrize(
    ("size", "start", "end"),
    [*((size, at, at + 1) for size in (100, 1e5, 1e10) for at in (0, 3, 24, 60)), (20, 0, 60), (-50, 0, 100)],
)
def test_a_rough_start_hides_no_later_change(size, start, end):
    X, y, prediction = steady("Gaussian", 2300, 0)
    *early, last = alerts(
        X, y + 50 + size * between(2300, start, end) + 2 * between(2300, 2000), prediction + 50
    )
    assert 2000 <= last.paged_at < 2100
    assert all(not alert.pages and alert.end < 1000 for alert in early)


@pytest.mark.parametrize("bias", [0, 0.5, 1, 3])
def test_the_correctable_share_is_near_the_true_one(bias):
    monitor, (X, y, prediction) = Monitor(), steady("Gaussian", 6000, 0)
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
    assert bool(alerts(X, y + bias, prediction, min_share=min_share)) == fires


def test_a_looser_budget_alerts_sooner():
    X, y, prediction = steady("Gaussian", 4000, 0)
    y += 0.6 * between(4000, 3000)
    starts = [
        min(alert.start for alert in alerts(X, y, prediction, false_alert_every=every) if alert.start > 3000)
        for every in (1e3, 1e6, 1e12)
    ]
    assert starts[0] < starts[1] < starts[2]


def test_a_time_zone_fault_is_correctable_by_the_hour():
    hours, demand, monitor = np.arange(3000), np.random.default_rng(0).uniform(0, 10, 24), Monitor()
    y = demand[(hours + (hours >= 2000)) % 24] + np.random.default_rng(1).normal(size=3000)
    monitor.observe_many(None, y, prediction=demand[hours % 24], time=3600.0 * hours)
    assert monitor.report().firing == ["excess_loss"]
    assert monitor.report().correctable_share > 0.8
