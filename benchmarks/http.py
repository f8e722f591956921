"""The durable service against a hand-written one that saves nothing, both under wrk.

Run `python -m benchmarks.http`. The state goes in a temporary folder: point TMPDIR at a real disk.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

FEATURES, STREAMS, CONNECTIONS, BATCH_LINES = 8, 100, 64, 1000
PREPARED_EVENTS = 50_000
MANY_STREAMS = 10_000
SLOW_FLUSH_MS = 5  # as on a network disk

# The file of requests holds a path, a tab and a body for each, with a zero byte after it. On each lap through it, an
# event goes to the next stream. A stream that got the same few events again and again would learn them by heart.
_WRK_SCRIPT = r"""
local requests, names, streams, sent = {}, {}
function init(args)
  streams, sent = tonumber(args[3]), tonumber(args[4])
  for path, body in io.open(args[1], "rb"):read("*a"):gmatch("([^\t]+)\t(%Z+)%z") do
    local text, pieces, numbers, from = wrk.format("POST", path, {["Content-Type"] = args[2]}, body), {}, {}, 1
    for first, name, after in text:gmatch("stream%-()(%d+)()") do
      pieces[#pieces + 1], pieces[#pieces + 2] = text:sub(from, first - 1), name
      numbers[#numbers + 1], names[tonumber(name)], from = tonumber(name), name, after
    end
    pieces[#pieces + 1] = text:sub(from)
    requests[#requests + 1] = {pieces, numbers}
  end
end
function request()
  local lap, chosen = math.floor(sent / #requests), requests[sent % #requests + 1]
  local pieces, numbers = chosen[1], chosen[2]
  for place = 1, #numbers do
    pieces[2 * place] = names[(numbers[place] + lap) % streams]
  end
  sent = sent + 1
  return table.concat(pieces)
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
    target: float | None  # for ours / peer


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


def ours(folder: Path, flush_ms: float = 0):
    program = ("benchmarks.http_slow_disk", str(flush_ms)) if flush_ms else ("online",)
    return running(*program, "serve", "--state", str(folder / "state"), "--port")


class Traffic:
    """Requests of `lines` events each, for wrk to send round and round. One line goes to the stream's own route."""

    def __init__(self, folder: Path, lines: int, streams: int = STREAMS) -> None:
        rng, count = np.random.default_rng(lines), max(PREPARED_EVENTS, 2 * streams)
        X = rng.standard_normal((count, FEATURES))
        y = X @ rng.standard_normal(FEATURES) + rng.standard_normal(count)
        width = len(str(streams - 1))  # so that a request's length is the same on every lap
        keys = [f"stream-{number % streams:0{width}}" for number in rng.permutation(count)]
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
        self._streams, self._sent = streams, 0
        self._file.write_text("\0".join(requests) + "\0")
        self._script.write_text(_WRK_SCRIPT)

    def send(self, service: Service, seconds: int, connections: int = CONNECTIONS) -> Load:
        media = "application/json" if self.lines == 1 else "application/x-ndjson"
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", self._script]
        command = ["wrk", *options, service.url, "--", self._file, media, str(self._streams), str(self._sent)]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        requests, duration, p50, p99, errors = map(float, output.splitlines()[-1].split())
        if errors or not requests:
            raise RuntimeError(f"requests failed:\n{output}")
        self._sent += int(requests) + connections
        events = int(requests) * self.lines
        return Load(events, events / duration, p50, p99)


def check_learnt(service: Service, loads: list[Load]) -> None:
    acknowledged, learnt = sum(load.events for load in loads), service.metrics()["online_fleet_events_total"]
    if learnt < acknowledged:
        raise RuntimeError(f"{acknowledged:,} events were acknowledged, but only {learnt:,.0f} learnt")


def in_turns(turns: list[tuple[Traffic, Service]], seconds: int, rounds: int) -> list[list[Load]]:
    """Each turn's loads, the first of which only warms up."""
    loads: list[list[Load]] = [[] for _ in turns]
    for duration in [2] + [seconds] * rounds:
        for (traffic, service), each in zip(turns, loads, strict=True):
            each.append(traffic.send(service, duration))
            time.sleep(1)  # for the requests that wrk left unanswered
    return loads


def rate(loads: list[Load]) -> float:
    return median(load.events_per_second for load in loads[1:])


def against_the_peer(seconds: int, rounds: int, flush_ms: float = 0) -> list[Comparison]:
    """Medians of rounds that take turns. With `flush_ms`, each commit of ours takes that much longer."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        single, batches = Traffic(folder, 1), Traffic(folder, BATCH_LINES)
        with ours(folder, flush_ms) as service, running("benchmarks.http_peer") as peer:
            batched, one, theirs = in_turns(
                [(batches, service), (single, service), (single, peer)], seconds, rounds
            )
            check_learnt(service, batched + one)
    how = f"durable, {flush_ms:g} ms more for each flush" if flush_ms else "durable"
    targets = (None, None) if flush_ms else (3, 80)
    return [
        Comparison(
            f"HTTP, one event per request, {CONNECTIONS} connections, {how}",
            rate(one),
            rate(theirs),
            targets[0],
        ),
        Comparison(
            f"HTTP, NDJSON batches of {BATCH_LINES:,}, {how}", rate(batched), rate(theirs), targets[1]
        ),
    ]


def mixed_load(streams: int, seconds: int) -> tuple[float, float, float]:
    """Single events beside one sender of batches: events a second, the worse p99 in ms, and checkpoints made."""
    with tempfile.TemporaryDirectory() as name, ours(Path(name)) as service, ThreadPoolExecutor() as pool:
        single, batches = Traffic(Path(name), 1, streams), Traffic(Path(name), BATCH_LINES, streams)
        warm_up = batches.send(service, 5, 4)  # which makes the streams
        before = service.metrics()["online_storage_checkpoints_total"]
        jobs = [pool.submit(single.send, service, seconds), pool.submit(batches.send, service, seconds, 1)]
        loads = [job.result() for job in jobs]
        check_learnt(service, [warm_up, *loads])
        checkpoints = service.metrics()["online_storage_checkpoints_total"] - before
    return sum(load.events_per_second for load in loads), max(load.p99_ms for load in loads), checkpoints


def show(row: Comparison) -> None:
    ratio = f"{row.ours / row.peer:.2f}×" + (f" (target {row.target}×)" if row.target else "")
    print(f"{row.name}: {row.ours:,.0f} events/s against {row.peer:,.0f}, {ratio}", flush=True)


def main(seconds: int, rounds: int, mixed_seconds: int) -> None:
    for flush_ms in (0, SLOW_FLUSH_MS):
        for row in against_the_peer(seconds, rounds, flush_ms):
            show(row)
    few, _, _ = mixed_load(STREAMS, seconds * rounds)
    many, p99, checkpoints = mixed_load(MANY_STREAMS, mixed_seconds)
    show(
        Comparison(
            f"HTTP, both at once over {MANY_STREAMS:,} streams, against {STREAMS} streams", many, few, 0.5
        )
    )
    print(f"  p99 {p99:.0f} ms (target 25 ms); checkpoints in those {mixed_seconds} s: {checkpoints:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=5, help="of each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--mixed-seconds", type=int, default=90, help="long enough for checkpoints of many streams"
    )
    main(**vars(parser.parse_args()))
