"""Checks on the features, which need no label."""

import numpy as np
import pandas as pd
import pytest

from online import Fleet, Monitor

FAULTS = [
    ("km", lambda values: np.nan, "null", "null in 100%"),
    ("km", lambda values: values.mask(values.index % 3 == 0), "null", "null in 3"),
    ("temp", lambda values: 18.5, "stuck", "stuck at 18.5"),
    ("km", lambda values: values * 1000, "range", "jumped from about 5"),
    ("km", lambda values: values * 0.62, "range", "jumped from about 5"),
    ("temp", lambda values: values * 1.8 + 32, "range", "jumped from about"),
    ("city", lambda values: None, "null", "null in 100%"),
    ("city", lambda values: "Oslo", "stuck", "stuck at 'Oslo'"),
    ("city", lambda values: values.replace("Rome", "Roma"), "levels", "Rom"),
]


def broken(shop, feature, fault, *period):
    return shop.X.assign(**{feature: shop.X[feature].mask(shop.after(*period), fault(shop.X[feature]))})


@pytest.mark.parametrize(("feature", "fault", "kind", "words"), FAULTS)
def test_a_broken_feature_is_named_before_any_label(shop, feature, fault, kind, words):
    monitor = shop.watch(broken(shop, feature, fault), np.where(shop.after(), np.nan, shop.y))
    alert, inputs = monitor.alerts[0], monitor.report().inputs
    assert (alert.kind, alert.features, alert.pages) == ("input", [feature], False)
    assert 3000 < alert.start < 3000 + (400 if kind == "levels" else 250)
    assert [(alert.features, alert.end) for alert in monitor.alerts[-1:]] == [([feature], None)]
    assert [(name, check.fault) for name, check in inputs.items() if check.fault] == [(feature, kind)]
    assert next(iter(inputs)) == feature
    assert words in inputs[feature].detail


def test_a_centred_feature_that_changes_its_unit(shop):
    X = shop.X.assign(z=shop.rng.normal(size=len(shop.y)) * np.where(shop.after(), 0.01, 1))
    assert [alert.features for alert in shop.alerts(X)] == [["z"]]


def test_it_pages_only_if_the_error_rises_and_ends_with_the_fault(shop):
    X = broken(shop, "km", lambda values: np.nan, 3000, 5000)
    (harmless,) = shop.alerts(X)
    assert (harmless.pages, harmless.outcome) == (False, "recovered")
    assert 5000 < harmless.end < 5150
    alerts = shop.alerts(X, prediction=shop.prediction + 3 * (X["km"].fillna(5.5) - shop.X["km"]).to_numpy())
    assert sorted(alert.kind for alert in alerts) == ["input", "noise"]
    assert all(alert.pages and alert.features == ["km"] and alert.end > 5000 for alert in alerts)


def test_a_second_fault_is_named_first_in_a_new_alert(shop):
    X = broken(shop, "km", lambda values: np.nan, 2000)
    X["temp"] = broken(shop, "temp", lambda values: 0.0, 4000)["temp"]
    alerts = shop.alerts(X)
    assert [(alert.features, alert.outcome) for alert in alerts] == [
        (["km"], "worsened"),
        (["temp", "km"], None),
    ]


def test_clocks_counters_drift_and_usual_gaps_are_no_faults():
    rng, events = np.random.default_rng(0), np.arange(40_000)
    times = pd.Timestamp("2026-01-20") + pd.to_timedelta(events * 3, "min")
    X = pd.DataFrame(
        {
            "unix": 1.7e9 + 180 * events + rng.normal(0, 500, len(events)),
            "counter": np.cumsum(rng.poisson(3, len(events))) % 50_000,
            "hour": times.hour,
            "weekday": times.weekday,
            "month": times.month_name(),
            "day": times.day_name(),
            "season": 10 * np.sin(events / 4000) + rng.normal(0, 2, len(events)),
            "walk": rng.normal(size=len(events)).cumsum(),
            "gappy": np.where(rng.random(len(events)) < 0.3, np.nan, rng.lognormal(0, 2, len(events))),
            "rare": (rng.random(len(events)) < 0.01) * 1.0,
            "user": [f"u{number}" for number in rng.zipf(1.5, len(events))],
        }
    )
    monitor = Monitor()
    monitor.observe_many(X, rng.normal(size=len(events)), prediction=np.zeros(len(events)))
    assert [alert.message for alert in monitor.alerts if alert.kind == "input"] == []
    assert monitor.report().inputs["gappy"].null_share == pytest.approx(0.3, abs=0.08)


def test_a_fleet_checks_predictions_that_still_wait_for_their_labels():
    heard = []
    fleet = Fleet(on_alert=lambda key, alert: heard.append((alert.kind, alert.features, alert.outcome)))
    for number in range(3000):
        km = None if number // 500 in (2, 4) else number % 9
        fleet.predict("eta", {"km": km}, id=number, prediction=1.0)
        if number == 1400:
            assert fleet.report("eta").status == "alerting"
    assert heard == [("input", ["km"], None), ("input", ["km"], "recovered")] * 2
    assert len(fleet.alerts("eta")) == 2


def test_a_harmless_fault_is_not_blamed_for_a_later_change(shop):
    X = broken(shop, "hour", lambda values: np.nan, 1000)
    harmless, change = shop.alerts(X, shop.y + (shop.X["km"].to_numpy() - 5.5) * shop.after(5000))[:2]
    assert (harmless.features, harmless.pages) == (["hour"], False)
    assert "hour" not in change.features


def test_wild_values_are_no_fault_and_hide_none(shop):
    X = broken(shop, "km", lambda values: values * 1000)
    X.loc[[4, 70, 1500], "km"] = 1e58, 1e9, 1e9
    (alert,) = shop.alerts(X)
    assert (alert.features, alert.start // 200) == (["km"], 15)
