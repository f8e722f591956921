"""Ignoring, forecasting and correcting give over HTTP and in the client what a local fleet gives."""

import numpy as np
import pytest

from online import Fleet
from online.client import Client
from tests.service.harness import Server

START, STEP = 1_767_225_600, 60


def metric(key, size=3000, outage=range(0)):
    noise = np.random.default_rng(0).normal(size=size).tolist()
    return [
        {"key": key, "y": 0.0 if row in outage else 100 + noise[row], "time": START + STEP * row}
        for row in range(size)
    ]


def watched(key, size=1500):
    """A model that reads 3 too low, and a shadow that does not."""
    x, noise = np.random.default_rng(1).normal(size=(2, size)).tolist()
    return [
        {"key": key, "x": {"a": a}, "y": 2 * a + 3 + error, "prediction": 2 * a, "shadows": {"v2": 2 * a + 3}}
        for a, error in zip(x, noise, strict=True)
    ]


def learnt(events):
    fleet = Fleet()
    for event in events:
        fleet.observe(**{"x": None} | event)
    return fleet


def firing(server, key):
    return server.report(key)["firing"]


def test_an_ignored_window_holds_for_later_streams_and_after_the_fact_and_across_a_kill(tmp_path):
    window = {"start": (START + STEP * 2900) * 1000, "end": "2026-01-04T00:00:00Z"}
    with Server(tmp_path) as server:
        assert server.http.post("/v1/ignore", json={"pattern": "web-*"} | window).json() == {"streams": 0}
        server.kill()
        server.start()
        for key in ("web-1", "db[1]", "db1", "cache"):
            server.batch(metric(key, outage=range(2950, 3000))).raise_for_status()
        assert not firing(server, "web-1")
        assert firing(server, "db[1]")
        assert server.post("db[1]", "ignore", **window).json() == {"streams": 1}  # a key is not a pattern
        with Client(server.url, timeout=60) as client:
            client.ignore("ca*", **window)
            assert client.alerts("cache")[-1].outcome == "ignored"
        server.kill()
        server.start()
        assert [key for key in ("web-1", "db[1]", "db1", "cache") if firing(server, key)] == ["db1"]


def test_controls_are_set_by_the_keys_pattern(tmp_path):
    config = '[overrides."up-*"]\ndirection = "up"\n[overrides."coarse-*"]\nmin_change = 500\n'
    with Server(tmp_path, config + '[overrides."oslo-*"]\ntimezone = "Europe/Oslo"') as server:
        for key in ("up-1", "coarse-1", "oslo-1"):
            server.batch(metric(key, outage=range(2950, 3000))).raise_for_status()
        assert not firing(server, "up-1")
        assert not firing(server, "coarse-1")
        assert server.http.get("/v1/alerts/oslo-1").json()[-1]["start_time"].endswith("+01:00")


def test_a_forecast_by_steps_or_by_times(server):
    server.batch(events := metric("forecast")).raise_for_status()
    expected = learnt(events).forecast("forecast", 3, 0.8)
    by_steps = server.post("forecast", "forecast", steps=3, level=0.8).json()
    assert by_steps["time"] == [f"2026-01-03T02:0{minute}:00Z" for minute in range(3)]
    np.testing.assert_equal([by_steps[name] for name in ("prediction", "lower", "upper")], list(expected))
    assert server.post("forecast", "forecast", times=by_steps["time"], level=0.8).json() == by_steps
    assert server.post("forecast", "forecast", times=["9999-12-31T23:59:59-05:00"]).status_code in (200, 422)
    with Client(server.url, timeout=60) as client:
        np.testing.assert_equal(list(client.forecast("forecast", 3, 0.8)), list(expected))


@pytest.mark.parametrize(
    ("key", "action", "body", "status", "message"),
    [
        ("absent", "forecast", {"steps": 1}, 404, "no stream"),
        ("asked-wrongly", "forecast", {}, 422, '"steps"'),
        ("asked-wrongly", "forecast", {"steps": 10**6}, 422, "10000"),
        ("asked-wrongly", "forecast", {"times": ["2020-01-01"]}, 422, "before the last event"),
        ("asked-wrongly", "forecast", {"times": ["soon"]}, 422, "ISO 8601"),
        ("asked-wrongly", "correct", {"x": {}}, 422, "prediction"),
        ("asked-wrongly", "ignore", {"start": "2026-01-02", "end": "2026-01-01"}, 422, "end"),
        ("asked-wrongly", "ignore", {"start": "soon", "end": "2026-01-01"}, 422, "ISO 8601"),
    ],
)
def test_a_wrong_question_is_refused_with_its_cause(server, key, action, body, status, message):
    server.batch(metric("asked-wrongly", 5))
    answer = server.post(key, action, **body)
    assert (answer.status_code, message in answer.json()["detail"]) == (status, True), answer.text


def test_a_watched_model_is_corrected_and_compared_with_its_shadow(server):
    events = watched("watched")
    server.batch(events[:1000]).raise_for_status()
    fleet, question = learnt(events), ("watched", {"a": 1.0}, 2.0)
    with Client(server.url, timeout=60) as client:
        assert client.correct(*question) != 2
        for event in events[1000:]:
            client.observe(**event)
        client.flush()
        client.refresh("watched")
        assert client.correct(*question) == fleet.correct(*question) == pytest.approx(5, abs=0.3)
        assert client.correct_interval(*question, 0.8) == fleet.correct_interval(*question, 0.8)
        assert client.report("watched") == fleet.report("watched")
    assert server.post("watched", "correct", x={"a": 1}, prediction=2, level=0.8).json() == {
        "prediction": fleet.correct(*question),
        "interval": list(fleet.correct_interval(*question, 0.8)),
    }
    assert server.report("watched")["versions"]["v2"]["verdict"] == "better"


def test_a_shadow_predicts_the_same_id_and_a_label_may_come_first(server):
    lines = []
    for id, event in enumerate(watched("late", 300)):
        asked = {"key": "late", "op": "predict", "id": id, "x": event["x"]}
        lines += [
            asked | {"prediction": event["prediction"], "model_version": "v1"},
            asked | {"prediction": event["shadows"]["v2"], "model_version": "v2"},
            {"key": "late", "op": "label", "id": id, "y": event["y"]},
        ]
    assert server.batch(lines).json() == {"applied": 900, "duplicates": 0}
    assert server.report("late")["versions"]["v2"]["verdict"] == "better"
    with Client(server.url, timeout=60) as client:
        client.label("late", "early", 1.0)
        client.flush()
        assert client.unmatched == 1
        client.predict("late", {"a": 0.0}, "early", 0.0, model_version="v1")
    assert server.report("late")["events"] == 301
