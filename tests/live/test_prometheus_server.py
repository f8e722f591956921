"""Against a real Prometheus."""

import subprocess
import time
from functools import partial

import numpy as np
import polars as pl
import pytest

from deploy.stack import free_address, running
from online import Monitor

pytestmark = pytest.mark.system

PASSWORD = "open/sesame"
PASSWORD_HASH = "$2b$04$d1I6aphoydWSb8DTkOk.au3jvb86UcU7Tam2aUkTWxwAIK7.WgDcS"
STEP, POINTS = 10, 12_000  # more than one query may return
HISTORY = "--step", "10s", "--backfill", "2d", "--delay", "0"
# Unlike a bare selector, this does not repeat a sample for five minutes after it.
exact = "last_over_time({}[5s])".format


def prometheus(folder, address):
    (folder / "prometheus.yml").write_text("global: {}")
    (folder / "web.yml").write_text(f"basic_auth_users: {{sre: '{PASSWORD_HASH}'}}")
    command = [
        "prometheus",
        f"--config.file={folder / 'prometheus.yml'}",
        f"--web.config.file={folder / 'web.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
        "--query.max-samples=15000",
    ]
    return running(command, f"{url_of(address)}/-/ready", folder / "prometheus.log")


def url_of(address):
    return f"http://sre:open%2Fsesame@{address}"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Host a has a shift that passes. Host b comes late, goes early, and has a gap and NaNs."""
    folder, rng = tmp_path_factory.mktemp("prometheus"), np.random.default_rng(0)
    times = (int(time.time()) // STEP - POINTS - 60 + np.arange(POINTS)) * STEP
    load = rng.uniform(0, 4, POINTS)
    a = 3 * load + rng.normal(size=POINTS)
    a[5000:5400] += 8
    b = rng.normal(size=POINTS)
    b[3000:3007] = np.nan
    everything = np.arange(POINTS)
    series = {
        'latency{host="a",team="maps"}': (a, everything),
        'latency{host="b",team="maps"}': (b, np.r_[2000:4000, 4500:6000]),
        'load{host="a"}': (load, everything),
        'load{host="b"}': (load[::-1], everything),
        'forecast{team="maps"}': (3 * load, everything),
    }
    lines = [f"{name} {values[i]} {times[i]}" for name, (values, rows) in series.items() for i in rows]
    (folder / "history").write_text("\n".join([*lines, "# EOF\n"]).replace(" nan ", " NaN "))
    create = [
        "promtool",
        "tsdb",
        "create-blocks-from",
        "--max-block-duration=100h",
        "openmetrics",
        "history",
        "data",
    ]
    subprocess.run(create, cwd=folder, check=True, capture_output=True)
    with prometheus(folder, address := free_address()):
        yield {"url": url_of(address), "address": address, "times": times, "load": load, "a": a}


A, B = 'latency{host="a",team="maps"}', 'latency{host="b",team="maps"}'


def test_backfill_gives_what_python_would_and_resumes(online, history):
    arguments = (
        "--prometheus",
        history["url"],
        "--query",
        exact("latency"),
        *HISTORY,
        "--once",
        "--state",
        "state",
    )
    arguments += "--feature-query", f"load={exact('load')}", "--fail-on-alert"
    result, monitor = online.json(*arguments), Monitor()
    monitor.observe_many(pl.DataFrame({"load": history["load"]}), history["a"], time=history["times"])
    assert result["streams"][A]["loss"] == monitor.report().loss
    assert {key: (r["events"], r["skipped"]) for key, r in result["streams"].items()} == {
        A: (POINTS, 0),
        B: (3493, 7),
    }
    assert any(alert["kind"] == "excess_loss" and 5000 <= alert["start"] < 5400 for alert in result["alerts"])
    assert "FIRING" not in result["said"]
    assert online.json(*arguments)["streams"] == result["streams"]
    assert b"sesame" not in online.files()
    assert "other queries" in online.run(*arguments, "--step", "20s").stderr


def test_a_query_supplies_the_predictions(online, history):
    arguments = (
        "--query",
        exact('latency{host="a"}'),
        "--prediction-query",
        exact("forecast"),
        *HISTORY,
        "--once",
    )
    report = online.json("--prometheus", history["url"], *arguments)["streams"][A]
    errors = (history["a"] - 3 * history["load"])[report["warmup"] :]
    assert (report["mode"], report["loss"]) == ("watching", pytest.approx(errors @ errors))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--query", "sum(latency"], "unclosed left parenthesis"),
        (["--query", "latency[5m]"], "range vector"),
        (["--query", "no_such_metric"], "no series"),
        (["--query", "forecast", "--feature-query", "load=load"], "Several series of the feature 'load'"),
    ],
)
def test_a_wrong_query_gets_one_line(online, history, arguments, cause):
    result = online.run("--prometheus", history["url"], *arguments, "--once")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr


def test_a_wrong_password_is_not_shown(online, history):
    result = online.run("--prometheus", f"http://sre:hunter2@{history['address']}", "--query", "latency")
    assert "wants other credentials" in result.stderr
    assert "hunter2" not in result.stderr


def test_polling_outlasts_an_outage_without_a_gap(online, tmp_path):
    address = free_address()
    arguments = (
        "--query",
        "time()",
        "--step",
        "250ms",
        "--backfill",
        "5s",
        "--delay",
        "0",
        "--output",
        "out.csv",
    )
    events = partial(online.metric, "online_fleet_events_total")
    with prometheus(tmp_path, address) as server, online.running("--prometheus", url_of(address), *arguments):
        online.until(lambda: events() > 24)
        server.terminate()
        server.wait()
        online.until(lambda: online.metric("online_source_up") == 0)
        before = events()
        with prometheus(tmp_path, address):
            online.until(lambda: events() > before + 8 and online.metric("online_source_up"))
    assert set(np.diff(pl.read_csv(online.folder / "out.csv")["target"])) == {0.25}
    assert b"sesame" not in online.files()


def test_the_service_backfills_once_and_keeps_labels(online, history):
    toml = f"""
    [sources.web]
    kind = "prometheus"
    url = "{history["url"]}"
    query = "{exact("latency")}"
    features = {{load = "{exact("load")}"}}
    step = "10s"
    backfill = "2d"
    """
    events = partial(online.metric, "online_fleet_events_total")
    with online.serving(toml, kill=True):
        online.until(lambda: events() > 0)
    with online.serving(toml):
        online.until(lambda: events() >= POINTS + 3493)
        assert online.metric("online_fleet_alerts_paging") == 0
        assert online.metric("online_events_total", stream=f"web:{A}", host="a", team="maps") == POINTS
        assert online.metric("online_alerts_total", host="a", kind="excess_loss") >= 1
        assert online.metric("online_source_up", source="web") == 1
    assert b"sesame" not in online.files()
