import random

import pytest

from online import Fleet
from online.service import columnar, commands
from online.storage.ids import RecentIds
from online.storage.state import State
from tests.service.harness import ndjson

GOOD = '{"key": "%s", "x": {"a": 1}, "y": 2}'


@pytest.mark.parametrize(
    "bad", ["{oops", '{"y": 1}', '{"key": "%s", "x": {"a": "text"}, "y": 2}', '{"key": "%s", "op": "drop"}']
)
@pytest.mark.parametrize("before", [2, 300])
def test_a_bad_line_is_named_with_exactly_what_was_applied(server, bad, before):
    key = f"batch-{before}-{len(bad)}"
    body = "\n".join([GOOD] * before + [bad, GOOD]).replace("%s", key)
    answer = server.http.post("/v1/events", content=body)
    assert answer.status_code == 422
    assert answer.json().items() >= {"line": before + 1, "applied": before}.items()
    assert server.report(key)["events"] == before

    skipping = server.http.post("/v1/events?on_error=skip", content=body).json()
    assert (skipping["applied"], [line["line"] for line in skipping["refused"]]) == (before + 1, [before + 1])
    assert server.report(key)["events"] == 2 * before + 1


def test_a_batch_as_an_editor_saves_it(server):
    body = "\ufeff" + (GOOD % "saved" + "\r\n\r\n") * 3
    assert server.http.post("/v1/events", content=body).json() == {"applied": 3, "duplicates": 0}
    assert server.http.post("/v1/events", content="").json() == {"applied": 0, "duplicates": 0}


def test_a_batch_may_hold_predictions_and_labels(server):
    lines = [{"op": "predict", "prediction": 3}, {"op": "label", "y": 4}]
    assert server.batch({"key": "ops", "id": 1} | line for line in lines).json()["applied"] == 2
    assert server.report("ops")["events"] == 1


@pytest.mark.parametrize("size", [5, 500])
def test_a_retried_batch_counts_once(server, size):
    events = [{"key": f"retry-{size}", "y": n, "id": n} for n in range(size)]
    assert server.batch(events[:-1]).json() == {"applied": size - 1, "duplicates": 0}
    assert server.batch(events).json() == {"applied": 1, "duplicates": size - 1}
    assert server.report(f"retry-{size}")["events"] == size


@pytest.mark.parametrize(
    "fields",
    [
        lambda rng, n: {},
        lambda rng, n: {"x": {}, "time": 3600 * n},
        lambda rng, n: {"x": {"b": rng.random(), "a": n % 5}, "id": n},
        lambda rng, n: {"x": {"city": rng.choice("pqr"), "on": n % 3 == 0, "hour": n % 4}},
        lambda rng, n: {"x": {"a": rng.random() if n % 3 else None, "none": None}, "y": n % 7 or None},
        lambda rng, n: {"x": {"city": rng.choice("pq") if n % 9 else None, "on": n % 3 == 0 or None}},
        lambda rng, n: {"time": (1_767_225_600 + 60 * n) * 1000 ** (n % 4)},
        lambda rng, n: {"prediction": rng.random(), "shadows": {"a b": rng.random(), "c": n % 2 or None}},
        lambda rng, n: {"time": f"2026-01-{1 + n // 24:02}T{n % 24:02}:00:00+02:00"},
        lambda rng, n: {
            "x": {"a": rng.random()},
            "prediction": rng.random(),
            "model_version": f"v{n // 400}",
        },
    ],
)
def test_the_quick_way_gives_the_same_bits_as_line_by_line(monkeypatch, fields):
    rng = random.Random(5)
    body = ndjson({"key": rng.choice("abc"), "y": rng.random()} | fields(rng, n) for n in range(700)).encode()

    def learnt():
        state = State(Fleet(categorical="hour"), RecentIds(1000))
        assert commands.parse("events", "", body)(state) == {"applied": 700, "duplicates": 0}
        return {key: state.fleet.report(key) for key in state.fleet}, state.ids.known

    assert columnar.read(body, 700).apply(State(Fleet(), RecentIds(1000)))
    quick = learnt()
    monkeypatch.setattr(columnar, "LEAST_LINES", 10**9)
    assert learnt() == quick
