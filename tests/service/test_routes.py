import json
import random
import socket
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from online import Fleet, Report
from tests.service.harness import Server, until


def test_the_service_gives_what_a_fleet_gives(server):
    rng, fleet = random.Random(0), Fleet()
    for hour in range(80):
        x, time = {"a": rng.random(), "city": rng.choice("pq")}, datetime.fromtimestamp(3600 * hour, UTC)
        y = 2 * x["a"] + rng.random()
        answer = server.post("same", "observe", x=x, y=y, time=time.isoformat()).json()
        assert answer == {"prediction": fleet.observe("same", x, y, time=time), "duplicate": False}
    assert Report(**server.report("same")) == fleet.report("same")
    assert server.post("same", "predict", x=x, level=0.5).json() == {
        "prediction": fleet.predict("same", x),
        "interval": list(fleet.predict_interval("same", x, 0.5)),
    }
    assert Fleet.load(server.http.get("/v1/snapshots/same").content).report("same") == fleet.report("same")


def test_a_prediction_without_an_id_makes_no_stream(server):
    assert server.post("asked", "predict", x={"a": 1}).json() == {"prediction": 0, "interval": [None, None]}
    assert server.http.get("/v1/streams/asked").status_code == 404


def test_a_retried_id_counts_once(server):
    answers = [
        server.post(key, "observe", y=1, id=id).json() for key, id in [("r", 7), ("r", "7"), ("r2", 7)]
    ]
    assert [answer["duplicate"] for answer in answers] == [False, True, False]
    assert server.report("r")["events"] == 1


def test_a_refused_event_does_not_use_up_its_id(server):
    server.post("fixed", "observe", x={"a": 1}, y=1)
    assert server.post("fixed", "observe", x={"a": "one"}, y=1, id="e").status_code == 422
    assert not server.post("fixed", "observe", x={"a": 1}, y=1, id="e").json()["duplicate"]


@pytest.mark.parametrize("y", ["null", "NaN", "Infinity", "1e999"])
def test_a_missing_target_is_skipped_and_counted(server, y):
    assert server.http.post(f"/v1/streams/gap-{y}/observe", content=f'{{"y": {y}}}').status_code == 200
    assert server.report(f"gap-{y}")["skipped"] == 1


def test_late_labels_score_what_was_served_once_even_across_a_kill(tmp_path):
    with Server(tmp_path, "max_pending = 3\nmodel = 'regression'") as server:
        for n in range(300):
            server.post("k", "observe", x={"a": n % 9}, y=n % 9 + n % 2)
        served = {id: server.post("k", "predict", x={"a": 4}, id=id).json() for id in "ABC"}
        before = server.report("k")
        server.kill()
        server.start()
        outcomes = [server.post("k", "label", id=id, y=9).json()["outcome"] for id in "CAAZ"]
        assert outcomes == ["scored", "scored", "duplicate", "unknown"]
        after = server.report("k")
        assert after["events"] == before["events"] + 2
        assert after["loss"] - before["loss"] == pytest.approx(2 * (9 - served["A"]["prediction"]) ** 2)
        assert (
            server.post("k", "predict", x={"a": 4}, id="B").json()["prediction"] == served["B"]["prediction"]
        )

        for id in "DEF":
            server.post("k", "predict", x={"a": 4}, id=id)
        assert server.post("k", "label", id="B", y=9).json() == {"outcome": "expired"}
        assert server.metric("online_fleet_pending_labels") == 3
        for outcome in ("duplicate", "unknown", "expired"):
            assert server.metric("online_fleet_labels_total", outcome=outcome) == 1


def test_a_users_own_prediction_waits_for_its_label(server):
    assert server.post("own", "predict", x={"a": 1}, prediction=4.5, id=1).json()["prediction"] == 4.5
    assert server.post("own", "label", id=1, y=5).json() == {"outcome": "scored"}
    assert server.report("own").items() >= {"mode": "watching", "events": 1}.items()


@pytest.mark.parametrize("key", ['say "hi"', "a/b", "a/observe", "two\nlines\n", "<script>", "100%", "é?#\\"])
def test_a_key_stays_text_and_deletion_removes_its_series(server, key):
    path = quote(key, safe="")
    assert server.post(path, "observe", y=1).status_code == 200
    assert server.report(path)["events"] == 1
    assert server.http.get(f"/v1/alerts/{path}").json() == []
    assert key in [s["key"] for s in server.http.get("/v1/streams", params={"search": key}).json()["streams"]]
    assert server.metric("online_events_total", stream=key) == 1
    assert server.http.delete(f"/v1/streams/{path}").status_code == 200
    assert not [sample for sample in server.samples() if sample.labels.get("stream") == key]
    assert server.http.delete(f"/v1/streams/{path}").status_code == 404


def test_labels_reach_the_metrics(server):
    server.post("owned", "observe", y=1)
    assert server.http.put("/v1/streams/owned/labels", json={"team": 'pay"ments'}).status_code == 200
    assert server.metric("online_events_total", stream="owned", team='pay"ments') == 1


def test_requests_are_timed_by_route_and_not_by_key(server):
    before = server.metric("online_request_duration_seconds_count", route="observe")
    server.post("timed", "observe", y=1)
    server.http.get("/no/such/route")
    server.report("timed")
    assert server.metric("online_request_duration_seconds_bucket", route="observe", le="+Inf") == before + 1
    assert server.metric("online_requests_total", route="other", code="404") >= 1
    assert server.metric("online_requests_total", route="report", code="200") >= 1


def test_many_streams_are_paged_capped_and_counted(tmp_path):
    with Server(tmp_path, "max_streams = 10_000\nmax_exported_streams = 150") as server:
        assert server.batch({"key": f"k{n}", "y": 1} for n in range(10_000)).json()["applied"] == 10_000
        assert server.metric("online_events_total") == 150
        assert server.metric("online_fleet_unexported_streams") == 9850
        assert server.metric("online_fleet_events_total") == 10_000
        pages = [server.http.get(f"/v1/streams?limit=1000&offset={1000 * n}").json() for n in range(10)]
        assert (
            len({stream["key"] for page in pages for stream in page["streams"]})
            == pages[0]["total"]
            == 10_000
        )
        full = server.post("one-more", "observe", y=1)
        assert (full.status_code, "max_streams" in full.text) == (409, True)


@pytest.mark.system
def test_idle_streams_expire_without_new_events_and_stay_gone(tmp_path):
    with Server(tmp_path, "expire_after = 0.3") as server:
        server.post("idle", "observe", y=1)
        until(lambda: server.http.get("/v1/streams/idle").status_code == 404)
        server.kill()
        assert server.start().metric("online_fleet_expired_streams_total") == 1


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("", 422, "y: Field required"),
        (b'{"y": 1, "id": "\xff"}', 422, "Invalid JSON"),
        ('{"y": 1, "id": "\\ud800"}', 422, "Invalid JSON"),
        ("[]", 422, "object"),
        ("{}", 422, "y: Field required"),
        ('{"y": "1.5"}', 422, "y: Input should be a number"),
        ('{"y": 1, "tme": 5}', 422, "tme"),
        ('{"y": 1, "time": "yesterday"}', 422, "ISO 8601"),
        ('{"y": 1, "time": 1.7e21}', 422, "too large"),
        ('{"y": 1, "x": {"a": [1]}}', 422, "x.a"),
        ('{"y": 1, "x": ' + "[" * 100_000, 422, "nesting"),
        (json.dumps({"y": 1, "x": {f"f{n}": 1 for n in range(513)}}), 422, "512"),
        (json.dumps({"y": 1, "id": "i" * 1001}), 422, "1000"),
        (json.dumps({"y": 1, "x": {"a": "v" * 1001}}), 422, "1000"),
        (json.dumps({f"f{n}": 1 for n in range(5000)}), 422, "5,001 fields"),
        (" " * (2**20 + 1), 413, "1,048,576 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_event_names_its_cause_and_changes_nothing(server, body, status, cause):
    answer = server.http.post("/v1/streams/bad/observe", content=body)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text
    assert server.http.get("/v1/streams/bad").status_code == 404


def test_limits_on_keys_pages_and_bodies_of_unknown_length(server):
    assert "1000 characters" in server.post("k" * 1001, "observe", y=1).json()["detail"]
    assert "limit" in server.http.get("/v1/streams?limit=1001").json()["detail"]
    assert server.http.post("/v1/events", content=iter([b" " * 2**20] * 17)).status_code == 413
    assert "100,000 lines" in server.http.post("/v1/events", content="\n" * 100_001).json()["detail"]
    assert "1,048,576" in server.batch([{"key": "k", "y": 1, "id": "i" * 2**20}]).json()["detail"]


def test_a_key_that_is_not_utf8_is_refused_and_not_merged_with_another(server):
    for answer in (server.post("caf%E9", "observe", y=1), server.http.get("/v1/streams/caf%E8")):
        assert (answer.status_code, "UTF-8" in answer.text) == (422, True)
    assert server.post("caf\ufffd", "observe", y=1).status_code == 200


def test_a_body_may_be_empty_or_have_a_byte_order_mark(server):
    server.http.post("/v1/streams/bom/observe", content=b'\xef\xbb\xbf{"y": 4}').raise_for_status()
    assert server.http.post("/v1/streams/bom/predict").json()["prediction"] == 4


def test_a_mistyped_route_is_named(server):
    assert "no route POST '/v1/streams/k/observ'" in server.post("k", "observ", y=1).json()["detail"]
    assert "no route GET '/nope'" in server.http.get("/nope").json()["detail"]


def test_the_limit_on_headers_holds_when_they_come_in_one_piece(server):
    assert server.http.get("/healthz", headers={"long": "a" * 65_000}).status_code == 200
    assert "65,536" in server.http.get("/healthz", headers={"long": "a" * 66_000}).json()["detail"]


def test_endless_headers_are_refused(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nLong: ".ljust(2**16 + 1, b"a"))
        assert b"larger than the limit" in connection.recv(1000)


@pytest.mark.parametrize(
    ("method", "path", "takes"),
    [
        ("POST", "/v1/events?onerror=skip", "on_error"),
        ("POST", "/v1/streams/asked/observe?model_version=2", "none"),
        ("GET", "/v1/streams?serach=", "offset, limit, search, status"),
        ("GET", "/v1/alerts/asked?limit=1", "none"),
    ],
)
def test_an_unknown_query_parameter_is_an_error(server, method, path, takes):
    answer = server.http.request(method, path, json={"y": 1})
    assert (answer.status_code, answer.json()["detail"].split("; ")[1]) == (422, f"this route takes {takes}")
    assert server.http.get("/v1/streams/asked").status_code == 404
