"""The detector starts from state of format 1 without waking anyone, and without going blind."""

import lzma
from pathlib import Path

import numpy as np
import pytest

from online import Fleet

SAVED = lzma.decompress((Path(__file__).parents[1] / "fixtures/estate-1.state.xz").read_bytes())
WEEKS = Fleet.load(SAVED).note


def of_kinds(*kinds):
    return pytest.mark.parametrize("key", [key for key in WEEKS if key.startswith(kinds)])


def upgraded(key, y):
    """The stream's alerts when it was loaded, and after these values."""
    fleet, week = Fleet.load(SAVED), WEEKS[key]
    before = fleet.alerts(key)
    fleet.observe_many(key, None, y, time=week["start"] + week["step"] * np.arange(len(y)))
    return before, fleet.alerts(key), fleet.report(key).events + fleet.report(key).skipped - len(y)


def new_pages(before, after):
    paged = {(alert.kind, alert.start) for alert in before if alert.pages}
    return [alert for alert in after if alert.pages and (alert.kind, alert.start) not in paged]


@of_kinds("requests", "office", "job", "counter", "heap")
def test_a_healthy_week_pages_nobody(key):
    before, after, _ = upgraded(key, WEEKS[key]["y"])
    assert [(alert.start, alert.message) for alert in new_pages(before, after)] == []
    assert not [alert.message for alert in before if alert.end is None and alert in after]


@of_kinds("requests", "office")
@pytest.mark.parametrize("day", [0, 3])
def test_an_outage_at_a_busy_hour_pages_within_a_quarter_of_an_hour(key, day):
    y, per_hour = np.array(WEEKS[key]["y"]), 3600 // WEEKS[key]["step"]
    hours = y.reshape(-1, per_hour).min(axis=1)
    start = per_hour * (24 * day + 2 + np.argmax(hours[24 * day :] > 0.6 * hours.max()))
    y[start:] = 0
    before, after, first = upgraded(key, y[: start + per_hour // 4 + 1])
    assert [alert.direction for alert in new_pages(before, after) if alert.paged_at >= first + start] == [
        "down"
    ]


@of_kinds("down")
def test_a_firing_alert_lasts_until_its_stream_recovers(key):
    y, per_hour = np.array(WEEKS[key]["y"]), 3600 // WEEKS[key]["step"]
    y[:per_hour] = 0
    before, after, first = upgraded(key, y)
    [firing] = [alert for alert in before if alert.end is None and alert.kind != "spike"]
    [ended] = [alert for alert in after if (alert.kind, alert.start) == (firing.kind, firing.start)]
    assert first + per_hour <= ended.end < first + 3 * per_hour
    assert [alert.message for alert in new_pages(before, after) if alert != ended] == []
