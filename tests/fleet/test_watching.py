"""Watched models in a fleet: shadows, corrections, and alerts that need no label."""

import numpy as np
import pytest

from online import Fleet, Monitor

rng = np.random.default_rng(0)
A = rng.normal(size=3000)
Y = 2 * A + rng.normal(size=3000)
CHAMPION, SHADOW = 2 * A + 1.5, 2 * A


def one_at_a_time(fleet):
    for a, y, champion, shadow in zip(A[:500], Y, CHAMPION, SHADOW, strict=False):
        fleet.observe("k", {"x0": a}, y, champion, model_version="v1", shadows={"v2": shadow})
    return fleet


def in_a_batch(fleet):
    X, y, champion, shadow = (np.repeat(each[:500], 2, axis=0) for each in (A[:, None], Y, CHAMPION, SHADOW))
    shadow[1::2] = 99
    fleet.observe_many(["k", "other"] * 500, X, y, champion, model_version="v1", shadows={"v2": shadow})
    return fleet


def by_id(fleet):
    for id in range(500):
        for version, prediction in (("v1", CHAMPION[id]), ("v2", SHADOW[id])):
            for retry in (0, 1):
                served = fleet.predict("k", {"x0": A[id]}, id, prediction + retry, model_version=version)
                assert served == prediction
    fleet = Fleet.load(fleet.to_bytes())
    assert {fleet.label("k", id, Y[id]) for id in range(500)} == {"scored"}
    return fleet


@pytest.mark.parametrize("feed", [one_at_a_time, in_a_batch, by_id])
def test_one_label_scores_a_model_and_its_shadow(feed):
    report = feed(Fleet()).report("k")
    shadow = report.versions["v2"]
    assert (report.events, shadow.role, shadow.events, shadow.verdict) == (500, "shadow", 500, "better")
    assert shadow.mae == pytest.approx(np.abs(Y - SHADOW)[:500].mean(), rel=0.05)


def test_a_shadow_too_many_is_refused_and_the_others_stay():
    fleet = Fleet()
    with pytest.raises(ValueError, match="shadows; the limit"):
        [fleet.predict("k", None, 1, version, model_version=version) for version in range(1, 9)]
    assert fleet.label("k", 1, 0.0) == "scored"
    assert "2" in fleet.report("k").versions


def test_corrections_are_a_monitor_s():
    fleet, monitor = Fleet(), Monitor()
    assert fleet.correct("k", {"x0": 1.0}, 3.5) == 3.5
    assert "k" not in fleet
    fleet.observe_many("k", A[:, None], Y, CHAMPION)
    monitor.observe_many(A[:, None], Y, CHAMPION)
    assert (
        fleet.correct("k", {"x0": 1.0}, 3.5) == monitor.correct({"x0": 1.0}, 3.5) == pytest.approx(2, abs=0.4)
    )
    assert fleet.correct_interval("k", {"x0": 1.0}, 3.5, 0.8) == monitor.correct_interval(
        {"x0": 1.0}, 3.5, 0.8
    )


def test_a_broken_feature_is_heard_of_before_any_label():
    heard = []
    fleet = Fleet(on_alert=lambda key, alert: heard.append((key, alert.kind, alert.features)))
    for id in range(3000):
        fleet.predict("k", {"km": A[id] if id < 2000 else None, "load": Y[id]}, id, 1.0)
    assert heard[:1] == [("k", "input", ["km"])]
    assert fleet.report("k").status == "alerting"


def test_in_a_full_fleet_a_model_stops_growing_and_no_event_is_refused():
    X = rng.normal(size=(20_000, 4))
    y = np.sin(3 * X[:, 0]) * X[:, 1] + np.abs(X[:, 2])
    roomy = Fleet()
    roomy.observe_many("k", X[:5], y[:5])
    full = Fleet.load(roomy.to_bytes(), max_bytes=roomy.nbytes + 100)
    for fleet in (roomy, full):
        fleet.observe_many("k", X[5:19_000], y[5:19_000])
        for row in range(19_000, 20_000):
            fleet.observe("k", {f"x{j}": value for j, value in enumerate(X[row])}, y[row])
        assert (fleet.report("k").events, fleet.nbytes) == (20_000, fleet.tracker("k").state.words.nbytes)
    assert full.nbytes <= full.settings.max_bytes < roomy.nbytes
