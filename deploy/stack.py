"""`make stack`: the service, Prometheus and Alertmanager on loopback, with a stream that drifts and recovers.

It runs this folder's own configuration, with local addresses and one-second intervals, and keeps nothing.
"""

import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any, NamedTuple

import httpx
import numpy as np

HERE = Path(__file__).parent
LOOPBACK = "127.0.0.1"
START_SECONDS = 180

Samples = dict[str, tuple[np.ndarray, np.ndarray]]  # Unix seconds and values, by series


class Addresses(NamedTuple):
    service: str
    prometheus: str
    alertmanager: str


def free_address(preferred: int = 0) -> str:
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, preferred))
        except OSError:
            probe.bind((LOOPBACK, 0))
        return f"{LOOPBACK}:{probe.getsockname()[1]}"


def program(*names: str) -> str:
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise SystemExit(f"{names[0]} is missing. On Debian: apt install prometheus prometheus-alertmanager")


@contextmanager
def running(
    command: list[str], ready_url: str, log: Path, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("ab") as file, subprocess.Popen(command, stdout=file, stderr=file, **options) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _answers(ready_url):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{log.stem} did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.1)
            yield process
        finally:
            process.terminate()
            process.wait()  # after Ctrl-C, Popen itself would wait only a moment


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        # With credentials it would be ready too.
        return httpx.get(url, trust_env=False).status_code in (httpx.codes.OK, httpx.codes.UNAUTHORIZED)
    return False


def open_metrics(samples: Samples) -> str:
    lines = [
        f"{series} {value} {second}\n"
        for series, (seconds, values) in samples.items()
        for second, value in zip(seconds.tolist(), values.tolist(), strict=True)
    ]
    return "".join(lines).replace(" nan ", " NaN ") + "# EOF\n"


def write_blocks(samples: Samples, storage: Path) -> None:
    """Give a Prometheus that has not started yet a past."""
    (text := storage.with_suffix(".txt")).write_text(open_metrics(samples))
    command = [program("promtool"), "tsdb", "create-blocks-from", "--max-block-duration=1000h", "openmetrics"]
    subprocess.run([*command, text, storage], check=True, capture_output=True)


@contextmanager
def webhook(hear: Callable[[dict[str, Any]], None]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            hear(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


def localise(name: str, folder: Path, replacements: dict[str, str]) -> str:
    text = re.sub(r"((scrape|evaluation|group)_(interval|wait)): \w+", r"\1: 1s", (HERE / name).read_text())
    for old, new in replacements.items():
        if old not in text:
            raise SystemExit(
                f"{name} no longer names {old}, so the demonstration would reach your own servers."
            )
        text = text.replace(old, new)
    (folder / name).write_text(text)
    return f"--config.file={folder / name}"


@contextmanager
def stack(at: Addresses, hear: Callable[[dict[str, Any]], None], token: str = "") -> Iterator[None]:
    """`hear` gets each of Alertmanager's notifications."""
    prometheus, alertmanager = program("prometheus"), program("prometheus-alertmanager", "alertmanager")
    with ExitStack() as parts:
        folder = Path(parts.enter_context(TemporaryDirectory(prefix="online-stack-")))
        (folder / "token").write_text(token or "none")
        shutil.copy(HERE / "rules.yml", folder)
        targets = {"online:8000": at.service, "alertmanager:9093": at.alertmanager}
        commands = {
            f"{at.service}/readyz": [
                *(sys.executable, "-m", "online", "serve"),
                *("--port", at.service.split(":")[1], "--state", str(folder / "state")),
            ],
            f"{at.alertmanager}/-/ready": [
                alertmanager,
                localise("alertmanager.yml", folder, {"127.0.0.1:5001": parts.enter_context(webhook(hear))}),
                f"--storage.path={folder / 'alertmanager'}",
                f"--web.listen-address={at.alertmanager}",
                "--cluster.listen-address=",
            ],
            f"{at.prometheus}/-/ready": [
                prometheus,
                localise(
                    "prometheus.yml", folder, targets | {"/run/secrets/online_token": str(folder / "token")}
                ),
                f"--storage.tsdb.path={folder / 'prometheus'}",
                f"--web.listen-address={at.prometheus}",
            ],
        }
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ONLINE_")}
        environment["ONLINE_TOKEN"] = token
        for name, (probe, command) in zip(
            ("online", "alertmanager", "prometheus"), commands.items(), strict=True
        ):
            parts.enter_context(running(command, f"http://{probe}", folder / f"{name}.log", env=environment))
        yield


def deliveries(count: int, delay: float, chance: random.Random) -> str:
    """NDJSON from a model of delivery times in two cities. In Paris they take `delay` minutes more than it says."""
    events = []
    for _ in range(count):
        for city, bias in (("paris", delay), ("rome", 0.0)):
            km = chance.uniform(1, 8)
            minutes = 12 + 3 * km
            event = {"key": f"eta-{city}", "x": {"km": km}, "prediction": minutes}
            events.append(json.dumps(event | {"y": minutes + bias + chance.gauss(0, 2)}))
    return "\n".join(events)


def show(notification: dict[str, Any]) -> None:
    for alert in notification["alerts"]:
        print(
            f"  {notification['receiver']}: {alert['status']}: {alert['annotations']['summary']}", flush=True
        )


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    at, chance = Addresses(*map(free_address, (8000, 9090, 9093))), random.Random(0)
    print("Starting. Ctrl-C stops everything.", flush=True)
    with suppress(KeyboardInterrupt), stack(at, show), httpx.Client(trust_env=False, timeout=60) as client:
        for name, address in at._asdict().items():
            print(f"{name:14}http://{address}")
        client.put(
            f"http://{at.service}/v1/streams/eta-paris/labels", json={"team": "maps"}
        ).raise_for_status()
        for delay, news in cycle(
            [(0.0, "The model is right."), (4.0, "Deliveries in Paris now take longer.")]
        ):
            print(news, flush=True)
            for _ in range(100):
                client.post(
                    f"http://{at.service}/v1/events", content=deliveries(15, delay, chance)
                ).raise_for_status()
                time.sleep(0.25)


if __name__ == "__main__":
    main()
