import os
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import pytest

from online import Fleet
from online.client import Client, ServiceError
from tests.service.harness import until


@pytest.fixture
def client(server):
    with Client(server.url, refresh_every=0, flush_every=0.02, timeout=60) as connected:
        yield connected


@pytest.mark.parametrize("key", ["client", "..", "a/b?c", Enum("Key", {"A": "enum"}, type=str).A])
def test_local_predictions_follow_the_service(server, client, key):
    assert client.predict(key, {"a": 1}) == 0
    assert client.predict_interval(key, {"a": 1}) == (-np.inf, np.inf)
    fleet = Fleet()
    for slope in (2, 5):
        for n in range(250):
            for learner in (client, fleet):
                learner.observe(key, {"a": n % 10}, slope * (n % 10) + n % 3)
        client.flush()
        until(lambda: client.predict(key, {"a": 4}) == fleet.predict(key, {"a": 4}))
    assert client.report(key) == fleet.report(key)
    asked = server.metric("online_requests_total", route="predict")
    assert client.predict_interval(key, {"a": 4}, 0.8) == fleet.predict_interval(key, {"a": 4}, 0.8)
    assert server.metric("online_requests_total", route="predict") == asked


def test_threads_lose_no_event_and_share_requests(server, client):
    before = server.metric("online_requests_total", route="events")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: client.observe("threads", None, n % 5), range(5000)))
    client.flush()
    assert client.report("threads").events == 5000
    assert server.metric("online_requests_total", route="events") - before < 500


def test_numpy_and_pandas_values_are_sent_and_others_are_refused_at_once(client):
    client.observe(
        "kinds", {"a": np.float32(1), "b": np.int64(2)}, np.float64(3), time=pd.Timestamp("2026-01-01")
    )
    client.observe("kinds", {"a": np.nan, "b": np.True_}, float("nan"), time=datetime(2026, 1, 2))
    with pytest.raises(TypeError, match="object"):
        client.observe("kinds", {"a": object()}, 1)
    client.flush()
    assert (client.report("kinds").events, client.report("kinds").skipped, client.refused) == (1, 1, 0)


def test_the_service_and_the_snapshot_read_values_as_a_local_fleet_does(client):
    fleet, start = Fleet(), np.datetime64("2026-01-01", "ns")
    for n in range(300):
        x = {0: n % 7, "price": Decimal(n % 11) / 4, "gap": pd.NA if n % 5 else 1}
        event = x, Decimal(3 * (n % 7) + n % 11), None, start + np.timedelta64(n, "s")
        client.observe("values", *event)
        fleet.observe("values", *event)
    client.flush()
    x = {0: 20, "price": Decimal("0.3")}
    assert client.refused == 0
    assert client.predict("values", x) == client.predict("values", x, id=1)
    assert client.predict("values", x) == pytest.approx(fleet.predict("values", x))


def test_a_refused_event_is_logged_and_holds_up_no_other(client, caplog):
    for value in (1, "text", "v" * (17 << 20), 2):
        client.observe("picky", {"a": value}, 1)
    client.flush()
    assert (client.report("picky").events, client.refused) == (2, 2)
    assert "has held numbers" in caplog.text


def test_a_lost_answer_does_not_count_events_twice(client):
    request, answers = client._request, []

    def lossy(*arguments):
        answers.append(request(*arguments))
        if len(answers) == 1:
            raise ServiceError("the connection broke")
        return answers[-1]

    client._request = lossy
    client.observe("lossy", None, 1)
    client.flush()
    assert [answer.json()["duplicates"] for answer in answers] == [0, 1]
    assert client.report("lossy").events == 1


def test_while_the_service_is_away_events_wait_up_to_a_limit():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{unanswered.getsockname()[1]}", max_queued=2, timeout=0.2)
        client.observe("k", None, 1)
        client.label("k", "id", 1)
        with pytest.raises(ServiceError, match="2 events are already waiting"):
            client.observe("k", None, 1)
        with pytest.raises(ServiceError, match="cannot be reached"):
            client.predict("k")
        with pytest.raises(ServiceError, match="2 events are not sent"):
            client.close()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_sends_its_own_events_under_its_own_ids(server):
    with Client(server.url, flush_every=3600, timeout=60) as client:
        client.observe("forked", None, 1)
        if not (child := os.fork()):
            try:
                client.observe("forked", None, 2)
                client.close()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert server.report("forked")["events"] == 1
        client.observe("forked", None, 3)
    assert server.report("forked")["events"] == 3
