"""The state files of every format still resume. The tolerance is for another processor's rounding."""

import gzip

import pytest

from online import Fleet, Monitor
from tests.fixtures.make_states import SAVED_AT, SHIFT_AT, feed_fleet, feed_monitor, fresh, path_of

pytestmark = pytest.mark.parametrize("version", [1])


def unpacked(kind, version, folder):
    (folder / kind).write_bytes(gzip.decompress(path_of(kind, version).read_bytes()))
    return folder / kind


def assert_same(found, expected):
    assert (found.mode, found.firing) == (expected.mode, expected.firing)
    for name in ("events", "alpha", "loss", "hindsight_loss", "coefficients"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-6, abs=1e-9)


def test_a_monitor_resumes_during_an_alert(version, tmp_path):
    old, new = Monitor.load(unpacked("monitor", version, tmp_path)), fresh()["monitor"]
    assert [alert.start >= SHIFT_AT for alert in old.alerts if alert.end is None] == [True]
    assert_same(*(feed_monitor(monitor, SAVED_AT, 500).report() for monitor in (old, new)))


def test_a_fleet_resumes_with_its_labels_and_waiting_predictions(version, tmp_path):
    old, new = Fleet.load(unpacked("fleet", version, tmp_path)), fresh()["fleet"]
    assert old.labels("metric") == {"team": "maps"}
    for fleet in (old, new):
        feed_fleet(fleet, SAVED_AT, 500)
    assert old.report("metric").events == 501
    for key in ("metric", "watched"):
        assert_same(old.report(key), new.report(key))
