"""Against a real Prometheus and a real VictoriaMetrics."""

import re
import time
from functools import partial

import numpy as np
import polars as pl
import pytest

from deploy.stack import free_address
from online import Monitor
from tests.live.servers import SERVERS, url_of

pytestmark = pytest.mark.system

STEP, POINTS = 10, 12_000  # more than one query may return
HISTORY = "--step", "10s", "--backfill", "2d", "--delay", "0"
OVERLAP = np.arange(7000, 7012)  # steps at which host a has two owners
# Unlike a bare selector, this does not repeat a sample for five minutes after it.
exact = "last_over_time({}[5s])".format


@pytest.fixture(scope="module", params=SERVERS)
def server(request):
    return SERVERS[request.param]


@pytest.fixture(scope="module")
def history(server, tmp_path_factory):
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
        'owner{host="a",team="maps",uid="1"}': (np.ones(POINTS), everything[: OVERLAP[-1] + 1]),
        'owner{host="a",team="maps",uid="2"}': (np.ones(POINTS), everything[OVERLAP[0] :]),
    }
    samples = {name: (times[rows], values[rows]) for name, (values, rows) in series.items()}
    with server(folder, address := free_address(), samples):
        yield {
            "server": server.__name__,
            "url": url_of(address),
            "address": address,
            "times": times,
            "load": load,
            "a": a,
        }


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
    # VictoriaMetrics stores fewer digits.
    assert result["streams"][A]["loss"] == pytest.approx(monitor.report().loss, rel=1e-9)
    assert {key: (r["events"], r["skipped"]) for key, r in result["streams"].items()} == {
        A: (POINTS, 0),
        B: (3493, 7 if history["server"] == "prometheus" else 0),  # VictoriaMetrics stores no NaN
    }
    assert any(alert["kind"] == "excess_loss" and 5000 <= alert["start"] < 5400 for alert in result["alerts"])
    assert "FIRING" not in result["said"]
    assert online.json(*arguments)["streams"] == result["streams"]
    assert b"sesame" not in online.files()
    assert "another step" in online.run(*arguments, "--step", "20s").stderr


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
        (["--query", "sum(latency"], "refused the query 'sum(latency'"),
        (["--query", "no_such_metric"], "no series"),
        (["--query", "forecast", "--feature-query", "load=load"], "Several series of the feature 'load'"),
    ],
)
def test_a_wrong_query_gets_one_line(online, history, arguments, cause):
    result = online.run("--prometheus", history["url"], *arguments, "--once")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr


def test_steps_at_which_a_join_fails_are_skipped_and_counted(online, history):
    query = f"{exact('load')} * on (host) group_left (team) {exact('owner')}"
    result = online.json("--prometheus", history["url"], "--query", query, *HISTORY, "--once")
    ((report,), skipped) = (
        result["streams"].values(),
        re.search(r"fails at them: (\d+) \(first", result["said"]),
    )
    assert report["events"] + int(skipped[1]) == POINTS
    # VictoriaMetrics lets series overlap by up to two samples within a page.
    assert 0 <= len(OVERLAP) - int(skipped[1]) <= 2 * (history["server"] != "prometheus")
    result = online.run("--prometheus", history["url"], "--query", "load * on () load", "--once")
    assert result.returncode == 1
    assert "cannot work out 'load * on () load'" in result.stderr.splitlines()[-1]


def test_an_edited_query_keeps_old_streams_and_backfills_new_ones(online, history):
    def toml(selector):
        return f"""
        [sources.web]
        kind = "prometheus"
        url = "{history["url"]}"
        query = '{exact(selector)}'
        step = "10s"
        backfill = "2d"
        """

    with online.serving(toml('latency{host="a"}')):
        online.until(lambda: online.metric("online_events_total", host="a") == POINTS)
        loss = online.metric("online_loss_total", host="a")
    with online.serving(toml("latency"), kill=True):
        online.until(lambda: online.metric("online_events_total", host="b"))
    with online.serving(toml("latency")):
        online.until(lambda: online.metric("online_events_total", host="b") == 3493)
        assert online.metric("online_events_total", host="a") == POINTS
        assert online.metric("online_loss_total", host="a") == loss
        assert online.metric("online_source_up") == 1
    assert "api/v1" not in (online.folder / "online.log").read_text()  # no line for each request
    with (
        pytest.raises(RuntimeError, match="another step, 10s"),
        online.serving(toml("latency").replace("10s", "1m")),
    ):
        pass


def test_a_wrong_password_is_not_shown(online, history):
    result = online.run("--prometheus", f"http://sre:hunter2@{history['address']}", "--query", "latency")
    assert "wants other credentials" in result.stderr
    assert "hunter2" not in result.stderr


def test_polling_outlasts_an_outage_without_a_gap(online, server, tmp_path):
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
    with server(tmp_path, address) as process, online.running("--prometheus", url_of(address), *arguments):
        online.until(lambda: events() > 24)
        process.terminate()
        process.wait()
        online.until(lambda: online.metric("online_source_up") == 0)
        before = events()
        with server(tmp_path, address):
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
