"""`make stack`: a simulated shop, Prometheus, the service and Alertmanager on loopback, from an outage to a page.

It runs this folder's own configuration, with local addresses and seconds for minutes, and keeps nothing.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any, NamedTuple

import httpx

from deploy.shop import Condition, Samples, Shop

HERE = Path(__file__).parent
LOOPBACK = "127.0.0.1"
START_SECONDS = 180
HISTORY_SECONDS = 3 * 3600
HEAD_START_SECONDS = 12  # the past reaches so far ahead, so that it meets the first scrape without a gap
FAULTS = {
    "Checkout stops getting requests.": Condition(traffic=0),
    "A fifth of checkout's requests fail.": Condition(errors=0.2),
    "Checkout becomes 2.5 times as slow.": Condition(slowness=2.5),
}
SHOP_JOB = """\
  - job_name: shop
    honor_labels: true
    static_configs:
      - targets: ["{}"]
"""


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
def neighbours(shop: Shop, hear: Callable[[dict[str, Any]], None]) -> Iterator[str]:
    """One server stands for the shop, which Prometheus scrapes, and for the pager, which Alertmanager calls."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(shop.metrics().encode())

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


def localise(name: str, folder: Path, replacements: dict[str, str], more: str = "") -> Path:
    text = re.sub(r"((scrape|evaluation|group)_(interval|wait)): \w+", r"\1: 1s", (HERE / name).read_text())
    for old, new in replacements.items():
        if old not in text:
            raise SystemExit(
                f"{name} no longer names {old}, so the demonstration would reach your own servers."
            )
        text = text.replace(old, new)
    (folder / name).write_text(text + more)
    return folder / name


def _commands(at: Addresses, folder: Path, neighbour: str) -> dict[str, tuple[list[str], str]]:
    """Each program's command, and the URL that says when it is ready."""
    targets = {"online:8000": at.service, "alertmanager:9093": at.alertmanager}
    targets["/run/secrets/online_token"] = str(folder / "token")
    sources = {
        'localhost:9090"': f'{at.prometheus}"\nstep = "2s"\ndelay = "3s"\nbackfill = "3h"',
        "[2m]": "[3s]",
    }
    prometheus = [
        program("prometheus"),
        f"--config.file={localise('prometheus.yml', folder, targets, SHOP_JOB.format(neighbour))}",
        f"--storage.tsdb.path={folder / 'prometheus'}",
        f"--web.listen-address={at.prometheus}",
    ]
    alertmanager = [
        program("prometheus-alertmanager", "alertmanager"),
        f"--config.file={localise('alertmanager.yml', folder, {'127.0.0.1:5001': neighbour})}",
        f"--storage.path={folder / 'alertmanager'}",
        f"--web.listen-address={at.alertmanager}",
        "--cluster.listen-address=",
    ]
    service = [
        *(sys.executable, "-m", "online", "serve", "--config", str(localise("online.toml", folder, sources))),
        *("--port", at.service.split(":")[1], "--state", str(folder / "state")),
    ]
    return {
        "prometheus": (prometheus, f"http://{at.prometheus}/-/ready"),
        "alertmanager": (alertmanager, f"http://{at.alertmanager}/-/ready"),
        "online": (service, f"http://{at.service}/readyz"),
    }


@contextmanager
def stack(at: Addresses, hear: Callable[[dict[str, Any]], None], token: str = "") -> Iterator[Shop]:
    """`hear` gets each of Alertmanager's notifications. Enters when the shop's streams are live."""
    with ExitStack() as parts:
        folder = Path(parts.enter_context(TemporaryDirectory(prefix="online-stack-")))
        (folder / "token").write_text(token or "none")
        shutil.copy(HERE / "rules.yml", folder)
        live_from = int(time.time()) + HEAD_START_SECONDS
        shop = Shop(live_from - HISTORY_SECONDS)
        write_blocks(shop.run_until(live_from), folder / "prometheus")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ONLINE_")}
        environment["ONLINE_TOKEN"] = token
        for name, (command, probe) in _commands(
            at, folder, parts.enter_context(neighbours(shop, hear))
        ).items():
            parts.enter_context(running(command, probe, folder / f"{name}.log", env=environment))
        deadline, log = time.monotonic() + START_SECONDS, folder / "online.log"
        while time.time() < live_from or log.read_text().count("The history is read") < 3:
            if time.monotonic() > deadline:
                raise RuntimeError(f"The shop's past was not read:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield shop


def show(shown: set[tuple[str, str]], notification: dict[str, Any]) -> None:
    """A notification repeats the other alerts of its group."""
    for alert in notification["alerts"]:
        if (news := (alert["fingerprint"], alert["status"])) not in shown:
            shown.add(news)
            notes = alert["annotations"]
            links = [notes[name] for name in ("stream_url", "runbook_url") if name in notes]
            line = f"  {notification['receiver']}, {alert['status']}: {notes['summary']}"
            print(line, *(links if alert["status"] == "firing" else ()), sep="\n    ", flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    at = Addresses(*map(free_address, (8000, 9090, 9093)))
    print("Starting, and learning the shop's past. Ctrl-C stops everything.", flush=True)
    with suppress(KeyboardInterrupt), stack(at, partial(show, set())) as shop:
        for name, address in at._asdict().items():
            print(f"{name:14}http://{address}")
        for news, fault in cycle(FAULTS.items()):
            print(news, flush=True)
            shop.checkout = fault
            time.sleep(30)
            print("Checkout is well again.", flush=True)
            shop.checkout = Condition()
            time.sleep(45)


if __name__ == "__main__":
    main()
