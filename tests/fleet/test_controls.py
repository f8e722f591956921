"""Ignored periods, forecasts, alert rows, and labels that are early or late."""

import numpy as np
import pytest

from online import Fleet, Monitor
from online.tracking.fleet.overview import overview
from tests.fleet.test_year import clocked

TIMES = 1_767_225_600 + 300.0 * np.arange(3000)
DAILY = 100 + 30 * np.sin(2 * np.pi * np.arange(3000) / 288) + np.random.default_rng(0).normal(size=3000)
OUTAGE = np.where((np.arange(3000) >= 2800) & (np.arange(3000) < 2830), 0, DAILY)


def test_an_ignored_period_holds_for_matching_streams_whenever_they_come():
    fleet = Fleet()
    fleet.observe("web-old", None, DAILY[0], time=TIMES[0] - 300)
    fleet.ignore("web-*", TIMES[2790], TIMES[2840])
    saved = fleet.to_bytes()
    fleet.ignore("web-*", TIMES[2790], TIMES[2840])
    assert fleet.to_bytes() == saved
    fleet = Fleet.load(saved)
    fleet.observe("web-single", None, DAILY[0], time=TIMES[0] - 300)
    for key in ("web-old", "web-single", "web-new", "db"):
        fleet.observe_many(key, None, OUTAGE, time=TIMES)
    assert [key for key in fleet if any(alert.pages for alert in fleet.alerts(key))] == ["db"]
    assert Fleet.load(fleet.to_bytes()).nbytes == fleet.nbytes


def test_ignoring_after_the_fact_ends_the_alert_and_says_so():
    heard = []
    fleet = Fleet(on_alert=lambda key, alert: heard.append((key, alert.outcome)))
    fleet.observe_many("web", None, OUTAGE[:2820], time=TIMES[:2820])
    assert fleet.report("web").firing
    fleet.ignore("web", TIMES[2790], TIMES[2840])
    assert ("web", "ignored") in heard
    assert not overview(fleet).firing.any()


@pytest.mark.parametrize(
    ("pattern", "start", "end"), [("", 1, 2), (None, 1, 2), ("*", 2, 1), ("*", "soon", 2)]
)
def test_a_bad_period_is_refused(pattern, start, end):
    with pytest.raises((ValueError, TypeError)):
        Fleet().ignore(pattern, start, end)


def test_forecasts_and_far_predictions_are_a_monitor_s():
    fleet, monitor, far = Fleet(), Monitor(), TIMES[-1] + 6 * 3600
    fleet.observe_many("k", None, DAILY, time=TIMES)
    monitor.observe_many(None, DAILY, time=TIMES)
    np.testing.assert_array_equal(list(fleet.forecast("k", 12, 0.8)), list(monitor.forecast(12, 0.8)))
    assert fleet.predict("k", time=far) == fleet.predict("k", id=1, time=far) == monitor.predict_one(time=far)
    assert fleet.predict_interval("k", time=far) == monitor.predict_interval(time=far)
    with pytest.raises(KeyError, match="no stream"):
        fleet.forecast("other", 1)


def test_each_change_of_an_alert_comes_with_its_row():
    y = np.column_stack([DAILY, OUTAGE]).ravel()
    scores, changes = Fleet(threads=2).score_with_alerts(
        ["fine", "down"] * 3000, None, y, time=TIMES.repeat(2)
    )
    ended = [(alert, row) for key, alert, row in changes if key == "down" and alert.end is not None]
    assert len(ended) >= 1
    assert all(row == 2 * alert.end + 1 for alert, row in ended)
    first = next(change for change in changes if change.alert.start >= 2800)
    assert (first.row, scores.firing[first.row - 2], scores.firing[first.row] > 0) == (2 * 2800 + 1, 0, True)


def test_a_stream_that_has_lately_recovered_ranks_above_the_quiet():
    fleet = Fleet()
    for key, y in (("quiet", DAILY), ("recovered", OUTAGE), ("still", DAILY)):
        fleet.observe_many(key, None, y, time=TIMES)
    assert [(each.key, each.status) for each in overview(fleet).page(limit=1).streams] == [
        ("recovered", "ok")
    ]


def test_a_label_that_comes_first_waits_for_its_prediction():
    (fleet, now), in_order = clocked(), Fleet()
    assert [fleet.label("k", id, 5.0) for id in ("soon", "never")] == ["unknown"] * 2
    fleet = Fleet.load(fleet.to_bytes())
    fleet.clock = lambda: now[0]
    assert fleet.serve("k", {"a": 1}, id="soon") == in_order.serve("k", {"a": 1}, id="soon")
    in_order.label("k", "soon", 5.0)
    assert fleet.predict("k", {"a": 1}) == in_order.predict("k", {"a": 1}) == pytest.approx(5)
    assert (fleet.label("k", "soon", 5.0), fleet.counts["early_labels"]) == ("duplicate", 1)
    now[0] += 3601
    fleet.predict("k", {"a": 1}, id="never")
    assert fleet.report("k").events == 1


def test_with_nightly_labels_a_stream_keeps_its_alerts_while_predictions_flow():
    fleet, now = clocked()
    fleet.observe_many("k", None, OUTAGE[:2820], time=TIMES[:2820])
    for id in range(100):
        now[0] += 600
        fleet.predict("k", id=id)
    view = overview(fleet)
    assert (fleet.report("k").status, view.paging.all(), view.label_wait.item()) == ("alerting", True, 60_000)
    now[0] += 7200
    assert (fleet.report("k").status, overview(fleet).paging.any()) == ("no_data", False)
