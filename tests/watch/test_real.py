"""Gradient boosting on the public bike data, with the faults that its owner would meet."""

import numpy as np
import pytest

from benchmarks.watching import AFTER, AT, EVENTS, watched
from benchmarks.watching_cases import Deployment, Model


@pytest.fixture(scope="module")
def live(data_dir):
    return Deployment(data_dir, "bike_hour", 7, EVENTS)


@pytest.fixture(scope="module")
def in_order(data_dir):
    return Deployment(data_dir, "bike_hour", None)


@pytest.mark.parametrize("versions", [np.where(AFTER, "v2", "v1"), None])
def test_a_release_fitted_on_too_few_rows_pages(live, versions):
    hasty = Model(*(part[:300] for part in live.training))(live.X)
    alerts = watched(live.X, live.y, np.where(AFTER, hasty, live.prediction), model_version=versions).alerts
    assert AT < min(alert.paged_at for alert in alerts if alert.pages) < AT + 200


@pytest.mark.parametrize(
    ("feature", "value"), [("hum", np.nan), ("hr", np.nan), ("weekday", 2.0), ("workingday", "WORK")]
)
def test_only_the_broken_feature_is_blamed_and_nothing_recovers(live, feature, value):
    X = live.X.assign(**{feature: live.X[feature].mask(AFTER, value)})
    alerts = [
        alert
        for alert in watched(X, live.y, live.model(X)).alerts
        if alert.start > AT and alert.kind != "spike"
    ]
    assert {name for alert in alerts if alert.end is None for name in alert.features} == {feature}
    assert "recovered" not in [alert.outcome for alert in alerts]


def test_the_share_follows_the_gain_from_retraining_after_a_renaming(data_dir):
    live = Deployment(data_dir, "bike_hour", 7, 8000)
    X, y = (
        live.X.assign(
            workingday=live.X["workingday"].mask(live.X.index >= 4000, live.X["workingday"].str.upper())
        ),
        live.y,
    )
    prediction, refitted = live.model(X), Model(X[4000:7000], y[4000:7000])(X)
    gain = 1 - np.sum((y - refitted)[7000:] ** 2) / np.sum((y - prediction)[7000:] ** 2)
    assert watched(X[:7000], y[:7000], prediction[:7000]).report().correctable_share == pytest.approx(
        gain, abs=0.1
    )


def test_last_years_model_gets_advice_that_stands_through_a_canary(in_order):
    versions = np.where(np.arange(len(in_order.y)) == 5000, "canary", "champion")
    alerts = watched(in_order.X, in_order.y, in_order.prediction, model_version=versions).alerts
    assert [(alert.kind, alert.pages, alert.end) for alert in alerts if alert.kind != "spike"] == [
        ("excess_loss", False, None)
    ]


def test_that_advice_does_not_hide_a_fault(in_order):
    prediction = in_order.prediction * np.where(np.arange(len(in_order.y)) >= 5000, 0.1, 1)
    alerts = watched(in_order.X, in_order.y, prediction).alerts
    assert 5000 < min(alert.paged_at for alert in alerts if alert.pages) < 5200
