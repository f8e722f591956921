"""The files in deploy/, under real Prometheus and Alertmanager."""

import json
import random
import re
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import pytest
import yaml

from deploy.stack import HERE, Addresses, deliveries, free_address, stack
from deploy.stack import running as started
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
    def __init__(self, client, at, notifications):
        self.client, self.at, self.notifications = client, at, notifications
        self.chance = random.Random(0)

    def send(self, method, path, **body):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.client.request(
            method, f"http://{self.at.service}/v1/{path}", headers=headers, **body
        ).raise_for_status()

    def deliver(self, count, delay):
        self.send("POST", "events", content=deliveries(count, delay, self.chance))

    def query(self, query):
        answer = self.client.get(f"http://{self.at.prometheus}/api/v1/query", params={"query": query}).json()
        assert answer["status"] == "success", (query, answer)
        return answer["data"]["result"]

    def pages(self, status):
        return [n for n in self.notifications if (n["receiver"], n["status"]) == ("pager", status)]


@pytest.fixture(scope="module")
def running():
    at, notifications = Addresses(free_address(), free_address(), free_address()), []
    with stack(at, notifications.append, TOKEN), httpx.Client(timeout=60) as client:
        running = Running(client, at, notifications)
        running.deliver(1500, 0)
        until(lambda: running.query('online_status{status="ok"} == 1'))
        yield running


@pytest.mark.system
def test_a_drift_pages_its_team_and_resolves(running):
    running.send("PUT", "streams/eta-paris/labels", json={"team": "maps"})
    running.send("POST", "streams/eta-rome/observe", json={"x": {"km": 1}, "y": 1e15, "prediction": 15})
    until(lambda: running.query('ALERTS{alertname="OnlineSpike", stream="eta-rome"}'))
    running.deliver(400, 4)
    (alert,) = until(lambda: running.pages("firing"))[0]["alerts"]
    assert {"alertname": "OnlineExcessLoss", "stream": "eta-paris", "team": "maps"}.items() <= alert[
        "labels"
    ].items()
    assert re.search(r"cut its recent loss by \d\d", alert["annotations"]["summary"])
    running.deliver(1000, 0)
    until(lambda: running.pages("resolved"))
    assert {a["labels"]["alertname"] for n in running.notifications for a in n["alerts"]} == {
        "OnlineExcessLoss"
    }


@pytest.mark.system
def test_a_storm_is_one_notification(running):
    for rows, shift in (1000, 0), (300, 5):
        noise = [running.chance.gauss(shift, 1) for _ in range(rows)]
        lines = [json.dumps({"key": f"s{key}", "y": y, "prediction": 0}) for y in noise for key in range(30)]
        running.send("POST", "events", content="\n".join(lines))

    def storm():
        return [n for n in running.pages("firing") if "team" not in n["groupLabels"]]

    assert [len(notification["alerts"]) for notification in until(storm)] == [30]


@pytest.mark.system
def test_every_dashboard_query_has_data(running):
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
    queries += re.findall(
        r"label_values\((.*?), \w+\)", " ".join(v["query"] for v in DASHBOARD["templating"]["list"])
    )
    running.deliver(10, 0)
    for query in queries:
        query = (
            query.replace("$job", "online").replace("$stream", "eta-rome").replace("$__rate_interval", "1m")
        )
        until(lambda query=query: running.query(query), query)


@pytest.mark.system
def test_the_rules_name_metrics_that_exist(running):
    names = {name for rule in RULES for name in re.findall(r"online_\w+", rule["expr"])}
    assert {name for name in names if not running.query(name)} == {"online_source_up"}  # it has no source


@pytest.mark.system
def test_the_rules_pass_their_tests():
    result = subprocess.run(
        ["promtool", "test", "rules", HERE / "rules_test.yml"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_rule_has_a_test_and_a_runbook():
    tested = {test["name"] for test in yaml.safe_load((HERE / "rules_test.yml").read_text())["tests"]}
    manual = (HERE.parent / "docs/deploy.md").read_text()
    for rule in RULES:
        assert rule["alert"] in tested
        assert f"\n### {rule['alert']}\n" in manual
        assert rule["annotations"]["runbook"] == f"docs/deploy.md#{rule['alert'].lower()}"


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
