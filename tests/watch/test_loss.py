"""Advice against incident, and what a loss alert blames."""

import numpy as np
import pytest

from benchmarks.alert_streams import NOISES, steady
from online import Monitor


def story(alerts):
    return [(alert.kind, alert.pages, alert.outcome) for alert in alerts]


def test_a_healthy_model_is_silent(shop):
    monitor = shop.watch()
    report = monitor.report()
    assert (monitor.alerts, report.status, report.segments, report.versions) == ([], "ok", [], {})
    assert report.correctable_share < 0.02


@pytest.mark.parametrize("noise", NOISES)
def test_no_kind_of_noise_alerts(noise):
    monitor, (X, y, prediction) = Monitor(), steady(noise, 30_000, seed=3, scale=1e4)
    monitor.observe_many(X, y, prediction=prediction)
    assert {alert.kind for alert in monitor.alerts} <= {"spike"}


def test_a_model_that_was_never_right_gets_advice_and_no_page(shop):
    (advice,) = shop.alerts(prediction=shop.prediction - 2)
    assert story([advice]) == [("excess_loss", False, None)]
    assert advice.direction == "up"
    assert advice.share == pytest.approx(0.5, abs=0.12)


def test_a_new_bias_pages_and_recovers_only_when_it_has_gone(shop):
    (alert,) = shop.alerts(y=shop.y + 4 * shop.after(2000, 5000))
    assert story([alert]) == [("excess_loss", True, "recovered")]
    assert abs(alert.began - 2000) < 30
    assert 2000 < alert.paged_at < 2060
    assert 5000 < alert.end < 5300
    assert alert.observed - alert.expected == pytest.approx(4, abs=1.5)
    assert alert.features == []
    assert "too low" in alert.message


def test_standing_advice_does_not_hide_a_fault(shop):
    advice, incident = shop.alerts(y=shop.y + 2 + 2 * shop.noise * shop.after(until=4000))[:2]
    assert (advice.outcome, advice.pages, advice.end) == ("worsened", False, incident.start)
    assert 3000 < incident.paged_at < 3200


def test_a_worse_fault_during_a_page_pages_anew(shop):
    first, second = shop.alerts(y=shop.y + 4 * shop.after(2000) + 6 * shop.after(4000))
    assert story([first, second]) == [("excess_loss", True, "worsened"), ("excess_loss", True, None)]
    assert 4000 < second.paged_at < 4200


def test_a_page_gives_way_to_advice_while_a_bias_stands(shop):
    alerts = shop.alerts(y=shop.y + 1.5 + 8 * shop.after(2000, 3000))
    assert story(alerts) == [
        ("excess_loss", False, "worsened"),
        ("excess_loss", True, "settled"),
        ("excess_loss", False, None),
    ]


def test_more_noise_fires_resolves_and_fires_again(shop):
    louder = shop.after(1000, 2000) | shop.after(3000, 4000)
    alerts = shop.alerts(y=shop.y + 1.2 * shop.noise * louder)
    assert story(alerts) == [("noise", True, "recovered")] * 2
    assert (alerts[1].expected, alerts[1].observed) == pytest.approx((1.6, 3.5), rel=0.3)


def test_lasting_noise_settles(shop):
    assert story(shop.alerts(y=shop.y + shop.noise * shop.after(2000))) == [("noise", True, "settled")]


def test_a_fall_is_no_alert_but_a_later_rise_is_measured_from_it(shop):
    (alert,) = shop.alerts(y=shop.y - 0.8 * shop.noise * shop.after(3000, 4000))
    assert 4000 < alert.paged_at < 4100


def test_one_wild_target_neither_pages_nor_blinds(shop):
    y = shop.y + 4 * shop.after(4000)
    y[[3, 3000]] = 1e6
    (alert,) = shop.alerts(y=y)
    assert 4000 < alert.paged_at < 4100


def test_an_exact_model_pages_when_it_stops_being_so(shop):
    (alert,) = shop.alerts(y=shop.prediction + shop.after())
    assert 3000 < alert.paged_at < 3100


def test_busy_hours_are_no_rise():
    rng, minutes = np.random.default_rng(0), np.arange(30_000)
    demand = 100 + 90 * np.sin(2 * np.pi * minutes / 1440)
    monitor = Monitor()
    monitor.observe_many(
        None, demand * rng.normal(1, 0.1, len(minutes)), prediction=demand, time=60.0 * minutes
    )
    assert not any(alert.pages for alert in monitor.alerts if alert.start > 1440)


@pytest.mark.parametrize("feature", ["km", "temp", "items"])
def test_a_changed_effect_is_named_though_the_feature_is_not_centred(shop, feature):
    change = 2 * shop.X[feature].to_numpy() / shop.X[feature].std()
    alerts = shop.alerts(y=shop.y + change * shop.after(5000))
    assert alerts[-1].features == [feature]


def test_of_two_look_alikes_neither_is_blamed(shop):
    X = shop.X.assign(miles=shop.X["km"] * shop.rng.normal(0.62, 0.002, len(shop.y)))
    alerts = shop.alerts(X, shop.y + (shop.X["km"].to_numpy() - 5.5) * shop.after(5000))
    assert alerts[-1].features in ([], ["km"])


@pytest.mark.parametrize("alpha", [1, 1.5, 2])
def test_a_linear_models_coefficients_show_only_what_moved(one_shop, alpha):
    shop, y = one_shop, one_shop.y + 0.5 * one_shop.X["items"].to_numpy()
    nearly = shop.prediction.astype(np.float32).astype(float)
    for prediction in (shop.prediction, nearly):
        report = shop.watch(y=y, prediction=prediction, settings={"alpha": alpha}).report()
        coefficients, (low, high) = report.coefficients, report.coefficient_intervals["items"]
        assert low < 0.5 < high < 0.7
        assert coefficients.pop("items") == pytest.approx(0.5, abs=0.05)
        assert max(abs(coefficients[name]) for name in ("km", "temp", "hour", "prediction")) < 0.05
        assert max(map(abs, coefficients.values())) < 0.3


@pytest.mark.parametrize("settings", [{"direction": "down"}, {"min_change": 10}])
def test_a_bias_that_the_settings_exclude_is_silent(one_shop, settings):
    assert one_shop.alerts(y=one_shop.y + 4 * one_shop.after(), settings=settings) == []


def test_an_ignored_period_is_neither_reported_nor_learnt(one_shop):
    shop, monitor, times = one_shop, Monitor(), 1.7e9 + 60.0 * np.arange(6000)
    monitor.ignore(times[2000], times[4000])
    y = shop.y + 6 * (shop.after(2000, 4000) | shop.after(5000))
    monitor.observe_many(shop.X, y, prediction=shop.prediction, time=times)
    (alert,) = [alert for alert in monitor.alerts if alert.kind != "spike"]
    assert 5000 < alert.paged_at < 5060
