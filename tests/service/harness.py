"""A real `online serve` on a free loopback port."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ONLINE_")}
    return inherited | {"PYTHONPATH": str(ROOT)} | variables


def ndjson(events):
    return "".join(json.dumps(event) + "\n" for event in events)


class Server:
    def __init__(self, folder, config="", **variables):
        self.folder, self.variables, self.port, self.process = Path(folder), variables, 0, None
        self.state, self.log, self.config = (self.folder / n for n in ("state", "serve.log", "online.toml"))
        self.config.write_text(config)

    def command(self):
        options = ["--config", self.config, "--state", self.state, "--port", self.port]
        return [sys.executable, "-m", "online", "serve", *map(str, options)]

    def start(self):
        """Again on the same port, if it has run before."""
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command(), stderr=log, env=environment(**self.variables))

        def port():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"http://[\d.]+:(\d+),", self.log.read_text())

        self.port = int(until(port, 180)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60)
        self.http.get("/healthz").raise_for_status()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def post(self, key, action, **body):
        return self.http.post(f"/v1/streams/{key}/{action}", json=body)

    def batch(self, events, **params):
        return self.http.post("/v1/events", content=ndjson(events), params=params)

    def report(self, key):
        return self.http.get(f"/v1/streams/{key}").raise_for_status().json()

    def samples(self):
        families = text_string_to_metric_families(self.http.get("/metrics").raise_for_status().text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        return sum(s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items())
