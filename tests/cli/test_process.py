"""What only a real process shows: pipes, signals, a terminal, and a scrape."""

import json
import os
import pty
import re
import resource
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

import pytest


def line_with(text, stream):
    return next(line for line in stream if text in line)


def send(process, text):
    process.stdin.write(text)
    process.stdin.flush()


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_loads_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "online", *arguments]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True
    )
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"numba", "numpy", "polars", "scipy", "river", "fastapi"}


@pytest.mark.parametrize(("header", "line"), [("x,y\n", "0.5,{}\n"), ("", '{{"x": 0.5, "y": {}}}\n')])
def test_each_line_of_standard_input_is_answered_before_the_next(start, header, line):
    process = start("run", "-", "--target", "y", "--model", "mean", "--output", "-")
    send(process, header + line.format(4))
    assert process.stdout.readline().startswith("line,target,prediction,loss")
    assert process.stdout.readline().split(",")[1:3] == ["4.0", "0.0"]
    assert line_with("Features", process.stderr) == "Features: x.\n"
    send(process, line.format(6.5))
    assert process.stdout.readline().split(",")[1:3] == ["6.5", "4.0"]
    assert "y: 2 events" in process.communicate()[1]
    assert process.returncode == 0


def test_following_alerts_live_and_saves_on_a_signal(start, online, events):
    Path("in.csv").write_text(events.head(1000).write_csv())
    flags = ("run", "in.csv", "--target", "y", "--prediction", "guess", "--state", "state", "--json")
    process = start(*flags, "--follow", "--metrics-port", 0)
    line_with("Metrics are at", process.stderr)
    assert "Another run is using" in online(*flags).err
    with Path("in.csv").open("a") as file:
        file.write(events.slice(1000).write_csv(include_header=False))
    assert "excess_loss in y at line 1,5" in line_with("FIRING excess_loss", process.stderr)
    process.send_signal(signal.SIGTERM)
    assert json.loads(process.stdout.read())["streams"]["y"]["status"] == "alerting"
    assert process.wait() == 0
    resumed = online(*flags, "--fail-on-alert")
    assert (resumed.status, resumed.streams["y"]["events"]) == (3, 2000)


def test_a_terminal_shows_progress(start, events, tmp_path):
    events.write_csv(tmp_path / "in.csv")
    screen, terminal = pty.openpty()
    process = start("run", "in.csv", "--target", "y", stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # how Linux says that the other end has closed
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert b"2,000 rows" in shown
    assert process.stdout.read().startswith("y: 2,000 events")


@pytest.mark.system
def test_prometheus_scrapes_a_run_in_progress(start, events, tmp_path):
    process = start("run", "-", "--target", "y", "--prediction", "guess", "--metrics-port", 0)
    address = re.search(r"127\.0\.0\.1:\d+", line_with("Metrics are at", process.stderr))[0]
    job = {"job_name": "run", "scrape_interval": "200ms", "static_configs": [{"targets": [address]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        listen = f"127.0.0.1:{spare.getsockname()[1]}"
    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        f"--web.listen-address={listen}",
    ]
    prometheus = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)

    def scraped_events(expected):
        deadline, values = time.monotonic() + 90, []
        while values != [expected] and time.monotonic() < deadline:
            time.sleep(0.1)
            with (
                suppress(URLError),
                urlopen(f"http://{listen}/api/v1/query?query=online_events_total") as answer,
            ):
                values = [float(series["value"][1]) for series in json.load(answer)["data"]["result"]]
        return values

    try:
        send(process, events.head(500).write_csv())
        assert scraped_events(500) == [500]
        send(process, events.slice(500).write_csv(include_header=False))
        assert scraped_events(2000) == [2000]
    finally:
        prometheus.terminate()
        prometheus.wait()
    assert process.communicate()[0].startswith("y: 2,000 events")


def test_a_signal_loses_no_output_that_waits_for_its_reader(start, events, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    events.write_csv(tmp_path / "in.csv")
    process = start("run", "in.csv", "--target", "y", "--output", "-")
    process.stdout.readline()  # the rest is more than a pipe holds
    process.send_signal(signal.SIGTERM)
    assert len(process.stdout.readlines()) == 2000


@pytest.mark.parametrize(
    "flags", ["--output out.csv", "--output out.parquet", "--state out.state", "--report out.html"]
)
def test_a_write_that_fails_names_its_file(start, online, events, flags):
    events.write_csv("in.csv")
    online("run", "in.csv", "--target", "y", "--report", "warm.html")  # so that no compiled code is written

    def leave_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    process = start("run", "in.csv", "--target", "y", *flags.split(), preexec_fn=leave_little_room)
    error = process.communicate()[1].splitlines()[-1]
    assert process.returncode == 1
    assert error.startswith(f"Error: {flags.split()[1]}: ")
    assert "too large" in error
