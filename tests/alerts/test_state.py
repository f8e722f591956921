"""Alerts do not depend on how the events arrive."""

import numpy as np
import pytest

from benchmarks.alert_peers import episodes, monitored
from benchmarks.alert_streams import steady
from online import Fleet, Monitor
from online.tracking.alerts import log


@pytest.fixture
def eventful():
    """A bias, a spike while it fires, and then noise."""
    X, y, prediction = steady("Gaussian", 2400, 0)
    y[1800:] += 2 * (y - prediction)[1800:]
    y[600:1000] += 2
    y[800] = 60
    return X, y, prediction


def test_one_by_one_in_batches_and_across_a_save_are_the_same(eventful, tmp_path):
    X, y, _prediction = eventful
    whole, single, resumed = Monitor(), Monitor(), Monitor()
    whole.observe_many(X, y)
    for i, row in enumerate(X.tolist()):
        single.observe({f"x{j}": value for j, value in enumerate(row)}, y[i])
    for rows in np.split(np.arange(len(y)), [3, 150, 611, 805, 1901]):
        resumed.observe_many(X[rows], y[rows])
        resumed.save(tmp_path / "state")
        resumed = Monitor.load(tmp_path / "state")
    assert [alert.kind for alert in whole.alerts] == ["excess_loss", "spike", "noise"]
    assert whole.alerts == single.alerts == resumed.alerts
    assert (
        whole.report().correctable_share
        == single.report().correctable_share
        == resumed.report().correctable_share
    )


def test_units_and_idle_columns_change_nothing(eventful):
    X, y, _prediction = eventful

    def summary(X, scale=1.0, offset=0.0):
        alerts, _ = monitored(X, scale * y + offset)
        return [(alert.kind, alert.start, alert.end, alert.features) for alert in alerts]

    assert summary(X) == summary(1e6 * X + 1e9, 1e-7) == summary(X, 1e20) == summary(X, 1, 1e9)
    assert summary(X) == summary(np.hstack([X, np.zeros((len(y), 3))]))


def test_the_callback_hears_each_change_once(eventful):
    X, y, _prediction = eventful
    heard = []
    monitor = Monitor(on_alert=heard.append)
    monitor.observe_many(X, y)
    changes = [(alert.kind, alert.start, alert.end, alert.pages, *alert.features) for alert in heard]
    assert len(set(changes)) == len(changes) > len(monitor.alerts) >= 3
    assert {(alert.kind, alert.start): alert.end for alert in heard} == {
        (alert.kind, alert.start): alert.end for alert in monitor.alerts
    }


def test_the_log_is_bounded_but_keeps_what_fires(monkeypatch):
    monkeypatch.setattr(log, "KEPT", 3)
    y = np.random.default_rng(0).normal(size=2000) + 3 * (np.arange(2000) >= 900)
    y[1000::100] = 1e30
    alerts, _ = monitored(None, y)
    assert [(alert.kind, alert.start // 100, alert.end is None) for alert in alerts] == [
        ("excess_loss", 9, True),
        ("spike", 18, False),
        ("spike", 19, False),
    ]


def test_in_a_fleet_an_alert_pages_only_on_more_evidence():
    X, y, _prediction = steady("Gaussian", 2000, 0)
    heard = []
    fleet = Fleet(pages_per_week=1e-6, on_alert=lambda key, alert: heard.append(alert))
    fleet.observe_many(["a"] * 2000, X, y + 0.6 * (np.arange(2000) >= 1000))
    assert [(alert.start, alert.pages) for alert in heard] == [
        (heard[0].start, False),
        (heard[0].start, True),
    ]


@pytest.mark.parametrize("width", [1, 60])
def test_any_width(width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, width))
    prediction = X.sum(axis=1)
    y = prediction + rng.normal(size=9000) + 1.5 * X[:, -1] * (np.arange(9000) >= 7000)
    alerts = episodes(monitored(X, y)[0])
    assert alerts[0].start >= 7000
    assert (alerts[-1].kind, alerts[-1].features[0]) == ("excess_loss", f"x{width - 1}")
