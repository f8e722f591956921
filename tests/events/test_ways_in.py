"""The same events, with the same bad ones among them, give the same streams whichever way they come."""

import json
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from online import Fleet
from online.client import Client
from online.sources.kafka.events import BadMessage, Decoder
from online.sources.kafka.messages import Messages
from online.sources.kafka.settings import KafkaSettings
from tests.service.harness import Server, environment, ndjson

START, OSLO = datetime(2026, 3, 15, tzinfo=UTC), ZoneInfo("Europe/Oslo")
SPELLINGS = {
    "units": lambda time, row: int(time.timestamp()) * 1000 ** (row // 150),
    "offsets": lambda time, row: time.astimezone(OSLO).isoformat(),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture(params=SPELLINGS)
def events(request):
    """Hourly through a change of the clocks, with a peak at eight local time. Row 300 is bad."""
    random, events = np.random.default_rng(0), []
    for row in range(600):
        time = START + timedelta(hours=row)
        y = round(random.normal() + 9 * (time.astimezone(OSLO).hour == 8), 3)
        x = {"city": "x" * 1001 if row == 300 else "ab"[row % 2]}
        events.append({"key": request.param, "x": x, "y": y, "time": SPELLINGS[request.param](time, row)})
    return events


def by_python(events):
    fleet = Fleet()
    for event in events:
        with suppress(ValueError):
            fleet.observe(**event)
    return fleet


def taken_from(server, key):
    fleet = Fleet.load(server.http.get(f"/v1/snapshots/{key}").content)
    server.http.delete(f"/v1/streams/{key}")
    return fleet


def by_http(events, server, folder):
    for part in (events[:250], events[250:]):  # as a table, and line by line
        server.batch(part, on_error="skip").raise_for_status()
    return taken_from(server, events[0]["key"])


def by_client(events, server, folder):
    with Client(server.url, timeout=60) as client:
        for event in events:
            time = event["time"]
            client.observe(
                **event | {"time": datetime.fromisoformat(time) if isinstance(time, str) else time}
            )
    assert client.refused == 1
    return taken_from(server, events[0]["key"])


def by_kafka(events, server, folder):
    decoder, decoded, fleet = Decoder(KafkaSettings(brokers="unused", topic="t", target="y")), [], Fleet()
    for offset, event in enumerate(events):
        with suppress(BadMessage):
            decoded.append(decoder.decode(json.dumps(event).encode(), None, 0, offset))
    Messages.of(decoded, False, {}, (None, None)).learn(fleet, None)
    return fleet


def by_file(events, server, folder):
    (folder / "events.jsonl").write_text(ndjson({**event, "x": None, **event["x"]} for event in events))
    options = ["--target", "y", "--key", "key", "--features", "city", "--time", "time", "--state", "state"]
    command = [sys.executable, "-m", "online", "run", "events.jsonl", *options]
    result = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True)
    assert (folder / "state").exists(), result.stderr
    return Fleet.load(folder / "state")


@pytest.mark.parametrize("way", [by_http, by_client, by_kafka, by_file])
def test_each_way_in_agrees_with_python(way, events, server, tmp_path):
    key = events[0]["key"]
    expected = by_python(events).report(key)
    assert expected.events == len(events) - 1
    assert way(events, server, tmp_path).report(key) == expected
