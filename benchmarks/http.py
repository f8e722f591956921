"""The durable service against a hand-written one that saves nothing, both under wrk.

Run `python -m benchmarks.http`. The state goes in a temporary folder: point TMPDIR at a real disk.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

FEATURES, STREAMS, CONNECTIONS, BATCH_LINES = 8, 100, 64, 1000
PREPARED_EVENTS = 50_000

# The file of requests holds a path, a tab and a body for each, with a zero byte after it.
_WRK_SCRIPT = r"""
local requests, turn = {}, 0
function init(args)
  for path, body in io.open(args[1], "rb"):read("*a"):gmatch("([^\t]+)\t(%Z+)%z") do
    requests[#requests + 1] = wrk.format("POST", path, {["Content-Type"] = args[2]}, body)
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


class Load(NamedTuple):
    events: int
    events_per_second: float
    p50_ms: float
    p99_ms: float


class Comparison(NamedTuple):
    name: str
    ours: float  # events a second
    peer: float
    target: float  # for ours / peer


class Service(NamedTuple):
    url: str
    pid: int

    def metrics(self) -> dict[str, float]:
        text = httpx.get(f"{self.url}/metrics", timeout=60).raise_for_status().text
        return {s.name: s.value for family in text_string_to_metric_families(text) for s in family.samples}


@contextmanager
def running(*arguments: str) -> Iterator[Service]:
    """Start `python -m ARGUMENTS PORT`, and wait until it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, "-m", *arguments, str(port)]) as process:
        service = Service(f"http://127.0.0.1:{port}", process.pid)
        try:
            while process.poll() is None:
                try:
                    httpx.get(f"{service.url}/healthz")
                    break
                except httpx.TransportError:
                    time.sleep(0.2)
            yield service
        finally:
            process.terminate()


def ours(folder: Path):
    return running("online", "serve", "--state", str(folder / "state"), "--port")


class Traffic:
    """Requests of `lines` events each, for wrk to send round and round. One line goes to the stream's own route."""

    def __init__(self, folder: Path, lines: int, streams: int = STREAMS) -> None:
        rng, count = np.random.default_rng(lines), max(PREPARED_EVENTS, 2 * streams)
        X = rng.standard_normal((count, FEATURES))
        y = X @ rng.standard_normal(FEATURES) + rng.standard_normal(count)
        keys = [f"stream-{number % streams}" for number in rng.permutation(count)]
        events = [
            {"x": {f"x{j}": value for j, value in enumerate(row)}, "y": target}
            for row, target in zip(X.tolist(), y.tolist(), strict=True)
        ]
        if lines == 1:
            requests = [
                f"/v1/streams/{k}/observe\t{json.dumps(e)}" for k, e in zip(keys, events, strict=True)
            ]
        else:
            rows = [json.dumps({"key": key} | event) for key, event in zip(keys, events, strict=True)]
            starts = range(0, count - lines + 1, lines)
            requests = ["/v1/events\t" + "\n".join(rows[start : start + lines]) for start in starts]
        self.lines, self._file, self._script = lines, folder / f"requests-{lines}", folder / "requests.lua"
        self._file.write_text("\0".join(requests) + "\0")
        self._script.write_text(_WRK_SCRIPT)

    def send(self, service: Service, seconds: int, connections: int = CONNECTIONS) -> Load:
        media = "application/json" if self.lines == 1 else "application/x-ndjson"
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", self._script]
        command = ["wrk", *options, service.url, "--", self._file, media]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        requests, duration, p50, p99, errors = map(float, output.splitlines()[-1].split())
        if errors or not requests:
            raise RuntimeError(f"requests failed:\n{output}")
        events = int(requests) * self.lines
        return Load(events, events / duration, p50, p99)


def check_learnt(service: Service, loads: list[Load]) -> None:
    acknowledged, learnt = sum(load.events for load in loads), service.metrics()["online_fleet_events_total"]
    if learnt < acknowledged:
        raise RuntimeError(f"{acknowledged:,} events were acknowledged, but only {learnt:,.0f} learnt")


def measure(seconds: int = 5, rounds: int = 3) -> list[Comparison]:
    """Medians of rounds that take turns, after one round to warm up."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        single, batches = Traffic(folder, 1), Traffic(folder, BATCH_LINES)
        with ours(folder) as service, running("benchmarks.http_peer") as peer:
            turns = [(batches, service), (single, service), (single, peer)]
            loads = []
            for duration in [2] + [seconds] * rounds:
                for traffic, target in turns:
                    loads.append(traffic.send(target, duration))
                    time.sleep(1)  # for the requests that wrk left unanswered
            check_learnt(service, loads[0::3] + loads[1::3])
    batched, one, theirs = (median(load.events_per_second for load in loads[3 + n :: 3]) for n in range(3))
    return [
        Comparison(f"HTTP, one event per request, {CONNECTIONS} connections, durable", one, theirs, 2),
        Comparison(f"HTTP, NDJSON batches of {BATCH_LINES:,}, durable", batched, theirs, 50),
    ]


if __name__ == "__main__":
    for row in measure():
        ratio = f"{row.ours / row.peer:.1f}× (target {row.target}×)"
        print(f"{row.name}: {row.ours:,.0f} events/s against {row.peer:,.0f}, {ratio}")
