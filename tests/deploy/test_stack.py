"""The files in deploy/, under real Prometheus and Alertmanager."""

import json
import random
import re
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
import yaml

from deploy.shop import Condition
from deploy.stack import HERE, Addresses, free_address, stack
from deploy.stack import running as started
from online.export import runbooks
from online.export.metrics import HELP
from online.service.settings import load_settings

TOKEN = "a-token-for-the-test"
RULES = [
    rule for group in yaml.safe_load((HERE / "rules.yml").read_text())["groups"] for rule in group["rules"]
]
DASHBOARD = json.loads((HERE / "grafana/dashboard.json").read_text())


def until(condition, about="", seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, about
        time.sleep(0.2)
    return result


class Running:
    def __init__(self, client, at, notifications, shop):
        self.client, self.at, self.notifications, self.shop = client, at, notifications, shop
        self.chance = random.Random(0)

    def send(self, method, path, **body):
        self.client.request(method, f"http://{self.at.service}/v1/{path}", **body).raise_for_status()

    def deliver(self, key, count, delay=0.0, noise=2.0, version="v1", lost=0.0):
        """A model of delivery times. They take `delay` minutes more than it says; it lacks a `lost` share of km."""
        lines = []
        for _ in range(count):
            km, city = self.chance.uniform(1, 8), self.chance.choice(["paris", "rome", "oslo"])
            known = self.chance.random() >= lost
            y = 12 + 3 * km + delay + self.chance.gauss(0, noise * (2 if city == "oslo" else 1))
            event = {"key": key, "x": {"km": km if known else None, "city": city}, "y": y}
            lines.append(json.dumps(event | {"prediction": 12 + 3 * km * known, "model_version": version}))
        self.send("POST", "events", content="\n".join(lines))

    def query(self, query):
        answer = httpx.get(f"http://{self.at.prometheus}/api/v1/query", params={"query": query}).json()
        assert answer["status"] == "success", (query, answer)
        return answer["data"]["result"]

    def pages(self, stream, status="firing"):
        """The distinct alerts of a stream that have reached the pager, as each was first sent."""
        alerts = [a for n in reversed(self.notifications) if n["receiver"] == "pager" for a in n["alerts"]]
        ours = {
            a["fingerprint"]: a
            for a in alerts
            if (a["labels"].get("stream"), a["status"]) == (stream, status)
        }
        return sorted(ours.values(), key=lambda alert: int(alert["labels"]["alert_start"]))


@pytest.fixture(scope="module")
def running():
    at, notifications = Addresses(free_address(), free_address(), free_address()), []
    client = httpx.Client(timeout=60, headers={"Authorization": f"Bearer {TOKEN}"})
    with client, stack(at, notifications.append, TOKEN) as shop:
        until(
            lambda: httpx.get(f"http://{at.prometheus}/api/v1/query?query=online_value").json()["data"][
                "result"
            ]
        )
        yield Running(client, at, notifications, shop)


@pytest.mark.system
def test_an_outage_reaches_the_pager_with_its_numbers(running):
    key, broke = 'requests{service="checkout"}', time.time()
    running.shop.checkout = Condition(traffic=0)
    (alert,) = until(lambda: running.pages(key))
    labels, notes = alert["labels"], alert["annotations"]
    assert (labels["alertname"], labels["service"], labels["alert_direction"]) == (
        "OnlineExcessLoss",
        "checkout",
        "down",
    )
    told = re.fullmatch(
        rf"{re.escape(key)} is down: (\S+) where (\S+) was expected, since (.*) UTC\.", notes["summary"]
    )
    assert told, notes["summary"]
    assert (float(told[1]), float(told[2])) == (0, pytest.approx(120, rel=0.1))
    assert datetime.fromisoformat(told[3]).replace(tzinfo=UTC).timestamp() == pytest.approx(broke, abs=8)
    assert parse_qs(urlsplit(notes["stream_url"]).fragment) == {"stream": [key]}
    assert running.client.get(notes["stream_url"]).status_code == 200
    assert 'id="onlineexcessloss"' in running.client.get(notes["runbook_url"]).text
    value, lower = (
        float(running.query(f"online_{name}{{stream={json.dumps(key)}}}")[0]["value"][1])
        for name in ("value", "band_lower")
    )
    assert (value, 60 < lower < 120) == (0, True)  # the band does not follow the outage down
    running.shop.checkout = Condition()
    until(lambda: running.pages(key, "resolved"))
    sent = {
        a["labels"].get("stream") or a["labels"]["alertname"]
        for n in running.notifications
        for a in n["alerts"]
    }
    assert sent - {"OnlineDown"} == {key}  # Prometheus starts first, and the service may have to compile


@pytest.mark.system
def test_an_incident_that_worsens_notifies_anew(running):
    key = 'errors{service="checkout"}'
    running.shop.checkout = Condition(errors=0.1)
    until(lambda: running.pages(key))
    time.sleep(20)
    running.shop.checkout = Condition(errors=0.9)
    until(lambda: len(running.pages(key)) > 1)
    running.shop.checkout = Condition()
    shares = [
        float(re.search(r"is up: (\S+)", page["annotations"]["summary"])[1]) for page in running.pages(key)
    ]
    assert shares[0] < 0.2 < shares[-1]


@pytest.mark.system
@pytest.mark.parametrize(
    ("name", "fault", "cause"),
    [
        ("OnlineExcessLoss", {"delay": 6}, ""),
        ("OnlineBadRelease", {"noise": 5, "version": "v2"}, "v2"),
        ("OnlineBrokenInput", {"lost": 1}, "km"),
    ],
)
def test_a_models_fault_pages_its_team(running, name, fault, cause):
    running.deliver(name, 3000)
    running.send("PUT", f"streams/{name}/labels", json={"team": "maps"})
    running.deliver(name, 400, **fault)
    alert = until(lambda: [a for a in running.pages(name) if a["labels"]["alertname"] == name], name)[-1]
    assert alert["labels"]["team"] == "maps"
    assert cause in alert["annotations"].get("description", "")


@pytest.mark.system
def test_a_storm_is_one_notification(running):
    for key in range(30):
        running.send("PUT", f"streams/s{key}/labels", json={"team": "storm"})
    for rows, shift in (1000, 0), (300, 5):
        noise = [running.chance.gauss(shift, 1) for _ in range(rows)]
        lines = [json.dumps({"key": f"s{key}", "y": y, "prediction": 0}) for y in noise for key in range(30)]
        running.send("POST", "events", content="\n".join(lines))
    storm = until(lambda: [n for n in running.notifications if n["groupLabels"].get("team") == "storm"])
    assert [len(notification["alerts"]) for notification in storm] == [30]


def as_grafana_would(query, **variables):
    """Its `regex` format puts a backslash before what a pattern would read, and leaves quotes as they are."""
    for name, values in variables.items():
        escaped = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value) for value in values]
        query = query.replace(
            f"${{{name}:regex}}", escaped[0] if len(values) == 1 else f"({'|'.join(escaped)})"
        )
    assert "$" not in re.sub(r"\\\$|\$__rate_interval", "", query), "a variable without the regex format"
    return query.replace("$__rate_interval", "1m")


@pytest.mark.system
def test_every_dashboard_query_has_data_for_keys_like_our_own(running):
    keys = ['eta{job="api",path="/a\\.b|$"}', "it's two\nlines"]
    for key in [*keys, "back`tick"]:
        running.deliver(key, 3000, lost=0.02)
        running.send("POST", "events", json={"op": "predict", "key": key, "id": 1, "prediction": 1})
    choices = [
        re.fullmatch(r"label_values\((.*), \w+\)", v["query"]) for v in DASHBOARD["templating"]["list"]
    ]
    selector = as_grafana_would(choices[-1][1], job=["online"])
    offered = until(
        lambda: (found := {s["metric"]["stream"] for s in running.query(selector)}) >= set(keys) and found
    )
    assert "back`tick" not in offered  # it would end the query's string
    for query in (target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())):
        for chosen in keys[:1], keys:
            asked = as_grafana_would(query, job=["online"], stream=chosen)
            result = until(lambda asked=asked: running.query(asked), asked)
            assert "${stream" not in query or {series["metric"]["stream"] for series in result} == set(chosen)


def test_the_rules_and_the_manual_name_metrics_that_exist():
    known = {f"online_{name}" for name in HELP} | {
        "online_source_up",
        "online_storage_writable",
        "online_url",
    }
    for text in (HERE / "rules.yml").read_text(), runbooks.page():
        assert set(re.findall(r"online_\w+", text)) <= known
    manual = (HERE.parent / "docs/metrics.md").read_text()
    assert [name for name in HELP if not re.search(rf"`online_{name}[`{{]", manual)] == []


@pytest.mark.system
def test_the_rules_pass_their_tests():
    result = subprocess.run(
        ["promtool", "test", "rules", HERE / "rules_test.yml"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_rule_has_a_test_and_a_runbook():
    tested = {test["name"] for test in yaml.safe_load((HERE / "rules_test.yml").read_text())["tests"]}
    for rule in RULES:
        anchor = rule["alert"].lower()
        assert rule["alert"] in tested
        assert f'<h2 id="{anchor}">' in runbooks.page()
        assert anchor == "onlinedown" or rule["annotations"]["runbook_url"].endswith(f"/runbooks#{anchor}")


def test_the_guide_shows_the_configuration_that_the_stack_runs():
    (shown,) = re.findall(r"```toml\n(.*?)```", (HERE.parent / "docs/guide-metrics.md").read_text(), re.S)[:1]
    assert tomllib.loads(shown) == tomllib.loads((HERE / "online.toml").read_text())


def test_a_full_disk_does_not_take_the_only_replica_out_of_service():
    (pod,) = list(yaml.safe_load_all((HERE / "kubernetes.yaml").read_text()))[-1]["spec"]["template"]["spec"][
        "containers"
    ]
    assert {pod[f"{probe}Probe"]["httpGet"]["path"] for probe in ("startup", "liveness", "readiness")} == {
        "/healthz"
    }


def test_the_containers_get_settings_that_the_service_takes(tmp_path, monkeypatch):
    for name, value in re.findall(r"(ONLINE_\w+)=(\S+)", (HERE / "Dockerfile").read_text()):
        monkeypatch.setenv(name, value)
    toml = next(yaml.safe_load_all((HERE / "kubernetes.yaml").read_text()))["data"]["online.toml"]
    (config := tmp_path / "online.toml").write_text(toml)
    with pytest.raises(ValueError, match="needs a token"):
        load_settings(config)
    monkeypatch.setenv("ONLINE_TOKEN", TOKEN)
    settings = load_settings(config)
    assert (settings.host, settings.port) == ("0.0.0.0", 8000)


def test_ctrl_c_waits_for_a_program_that_is_slow_to_stop(tmp_path):
    address = free_address()
    slow = (
        "import atexit, signal, sys, time, runpy; atexit.register(time.sleep, 1);"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit()); runpy.run_module('http.server', run_name='__main__')"
    )
    command = [sys.executable, "-c", slow, "--bind", *address.split(":")]
    with (
        suppress(KeyboardInterrupt),
        started(command, f"http://{address}", tmp_path / "log", cwd=tmp_path) as process,
    ):
        raise KeyboardInterrupt
    assert process.returncode == 0


def test_compose_mounts_files_that_exist_and_publishes_on_loopback():
    for service in yaml.safe_load((HERE / "compose.yaml").read_text())["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        assert all((HERE / mount.split(":")[0]).is_file() for mount in service["volumes"] if mount[0] == ".")
