import random
import resource
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from online import Fleet, Report
from tests.service.harness import Server, environment, ndjson, until


class Sender:
    """Sends one stream's events in order, and repeats a request until it is acknowledged."""

    def __init__(self, key, size):
        self.key, self.size, self.acknowledged = key, size, 0

    def event(self, number):
        rng = random.Random(f"{self.key}{number}")
        x = {"a": rng.random(), "b": rng.random()}
        return {"x": x, "y": x["a"] + rng.random(), "id": number}

    def run(self, url, allowed, stop):
        with httpx.Client(base_url=url, timeout=60) as http:
            while not stop.is_set():
                events = [self.event(self.acknowledged + n) for n in range(self.size)]
                while True:
                    try:
                        self.send(http, events).raise_for_status()
                        break
                    except httpx.TransportError:
                        assert allowed.wait(240)
                self.acknowledged += self.size

    def send(self, http, events):
        if self.size == 1:
            return http.post(f"/v1/streams/{self.key}/observe", json=events[0])
        return http.post("/v1/events", content=ndjson({"key": self.key} | event for event in events))


@pytest.mark.system
def test_acknowledged_events_survive_20_kills_under_load_and_count_once(tmp_path):
    senders = [Sender(f"k{n}", size) for n, size in enumerate([1, 1, 1, 1, 20, 300])]
    allowed, stop, rng = threading.Event(), threading.Event(), random.Random(0)
    with Server(tmp_path, "checkpoint_bytes = 50_000") as server, ThreadPoolExecutor(len(senders)) as pool:
        allowed.set()
        jobs = [pool.submit(sender.run, server.url, allowed, stop) for sender in senders]
        try:
            for _ in range(20):
                goal = senders[0].acknowledged + rng.randrange(20, 60)
                until(lambda goal=goal: senders[0].acknowledged >= goal)
                allowed.clear()
                server.kill()
                acknowledged = [sender.acknowledged for sender in senders]
                server.start()
                assert all(
                    server.report(s.key)["events"] >= n for s, n in zip(senders, acknowledged, strict=True)
                )
                allowed.set()
        finally:
            stop.set()
        for sender, job in zip(senders, jobs, strict=True):
            job.result()
            fleet = Fleet()
            for event in map(sender.event, range(sender.acknowledged)):
                fleet.observe(sender.key, event["x"], event["y"])
            assert Report(**server.report(sender.key)) == fleet.report(sender.key)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's limits on a running process")
def test_a_full_disk_gives_errors_and_the_service_recovers(tmp_path):
    events, unlimited = [{"key": "k", "x": {"a": n}, "y": n % 7} for n in range(1000)], resource.RLIM_INFINITY
    with Server(tmp_path) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (500_000, unlimited))
        statuses = [server.batch(events).status_code for _ in range(30)]
        taken = 1000 * statuses.count(200)
        assert set(statuses) == {200, 503}
        assert "nothing was applied" in server.batch(events).json()["detail"]
        assert server.report("k")["events"] == taken
        assert server.post("k", "predict", x={"a": 1}).status_code == 200
        assert server.http.get("/readyz").status_code == 503

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert server.batch(events).status_code == 200
        assert server.http.get("/readyz").status_code == 200
        server.kill()
        assert server.start().report("k")["events"] == taken + 1000


def test_a_second_server_is_refused_and_sigterm_drains_the_first(tmp_path):
    with Server(tmp_path) as server:
        second = subprocess.run(Server(tmp_path).command(), env=environment(), capture_output=True, text=True)
        assert second.returncode != 0
        assert "in use by another server" in second.stderr

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) == 0

        with socket.create_connection(("127.0.0.1", server.port)) as slow:
            slow.sendall(
                b"POST /v1/streams/k/observe HTTP/1.1\r\nContent-Length: 8\r\nExpect: 100-continue\r\n\r\n"
            )
            assert b"100 Continue" in slow.recv(100)
            server.process.terminate()
            until(lambda: not listens())
            slow.sendall(b'{"y": 1}')
            assert b"200 OK" in slow.recv(100)
        assert server.process.wait(60) == 0
        assert [path.name for path in server.state.glob("state.db*")] == ["state.db"]
        assert server.start().report("k")["events"] == 1
        assert server.metric("online_storage_log_bytes") == 0
