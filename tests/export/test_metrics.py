import multiprocessing
import os
import subprocess
import threading
import time

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from online import Fleet, Monitor
from online.export import register
from online.export.metrics import FROM_REPORT

AWKWARD_KEYS = ['say "hi"', "a/b", "two\nlines", "<script>", "back\\slash", "} 1\nfake_metric 1", "é😀"]


def scrape(registry):
    """Samples as a scraper would parse them."""
    text = generate_latest(registry).decode()
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def select(samples, name, **labels):
    return [s for s in samples if s.name == name and labels.items() <= s.labels.items()]


def value(samples, name, **labels):
    (sample,) = select(samples, name, **labels)
    return sample.value


def trained(seed=0, rows=3000, **settings):
    rng = np.random.default_rng(seed)
    X, monitor = rng.normal(size=(rows, 2)), Monitor(**settings)
    monitor.observe_many(X, X @ [1, 2] + rng.normal(size=rows))
    return monitor


def one_row_each(count, **settings):
    fleet = Fleet(model="mean", **settings)
    fleet.observe_many([f"k{i}" for i in range(count)], None, np.ones(count))
    return fleet


def force_alert(fleet, key, firing, paging):
    alarm = fleet.roster.trackers[fleet.roster.slots[key]].stream.alarm
    alarm.firing, alarm.paging = firing, paging


@pytest.fixture
def registry():
    return CollectorRegistry()


def test_a_monitor_exports_its_report(registry):
    monitor = trained()
    monitor.observe({"x0": 1}, None)
    register(monitor, registry, labels={"team": "maps"})
    samples, report = scrape(registry), monitor.report()
    assert all(s.labels["team"] == "maps" and s.labels["stream"] == "default" for s in samples)
    assert value(samples, "online_loss_total") == report.loss
    assert value(samples, "online_events_total") == 3000
    assert value(samples, "online_skipped_events_total") == 1
    assert value(samples, "online_last_event_timestamp_seconds") == pytest.approx(monitor.last_seen, abs=1e-3)
    assert [s.labels["status"] for s in select(samples, "online_status") if s.value] == [report.status]
    for field in FROM_REPORT:
        expected = [] if getattr(report, field) is None else [getattr(report, field)]
        assert [s.value for s in select(samples, f"online_{field}")] == expected


def test_undefined_figures_have_no_sample(registry):
    register(Monitor(), registry)
    register(Fleet(), registry)
    samples = scrape(registry)
    assert value(samples, "online_status", status="no_data") == 1
    assert value(samples, "online_fleet_events_total") == 0
    assert not select(samples, "online_excess_loss") + select(samples, "online_last_event_timestamp_seconds")


def test_several_share_a_registry(registry):
    first = register(trained(rows=10), registry)
    register(trained(rows=20), registry)
    register(one_row_each(1), registry, name="shop")
    assert generate_latest(registry).count(b"# TYPE online_events_total") == 1
    events = {s.labels["stream"]: s.value for s in select(scrape(registry), "online_events_total")}
    assert events == {"default": 10, "default-2": 20, "k0": 1}
    with pytest.raises(ValueError, match="named 'shop'"):
        register(Monitor(), registry, name="shop")
    with pytest.raises(ValueError, match="already on this registry"):
        register(first.subject, registry)
    with pytest.raises(TypeError, match="not a dict"):
        register({}, registry)
    first.unregister()
    assert not select(scrape(registry), "online_events_total", stream="default")


def test_the_cap_hides_no_alert(registry):
    fleet = one_row_each(10_000)
    for i in range(9000, 9030):
        force_alert(fleet, f"k{i}", 1, 1)
    force_alert(fleet, "k5", 4, 0)
    force_alert(fleet, "k6", 2, 0)
    register(fleet, registry, max_streams=10, max_alerts=25)
    samples = scrape(registry)
    assert len(samples) < 500
    assert len(select(samples, "online_events_total")) == 10
    assert sum(s.value for s in select(samples, "online_alert_paging")) == 25
    assert value(samples, "online_fleet_unexported_alerts_paging") == 5
    assert value(samples, "online_fleet_unexported_streams") == 9990
    assert value(samples, "online_fleet_alerts_paging", kind="excess_loss") == 30
    assert value(samples, "online_fleet_alerts_paging", kind="noise") == 0
    assert [s.value for s in select(samples, "online_fleet_alerts_firing")] == [30, 1, 1, 0, 0]
    assert value(samples, "online_fleet_events_total") == 10_000


def shifted(fleet, key):
    rng = np.random.default_rng(1)
    y = rng.normal(size=1300) + 3 * (np.arange(1300) >= 1000)
    fleet.observe_many([key] * 1300, rng.normal(size=(1300, 1)), y, prediction=np.zeros(1300))


def test_a_real_alert_pages_unless_muted(registry):
    fleet, muted = Fleet(), {"a"}
    register(fleet, registry, muted=muted.__contains__)
    shifted(fleet, "a")
    for paging in 0, 1:
        samples = scrape(registry)
        assert value(samples, "online_alert_firing", kind="excess_loss") == 1
        assert value(samples, "online_alerts_total", kind="excess_loss") == 1
        assert value(samples, "online_alert_paging", kind="excess_loss") == paging
        assert value(samples, "online_fleet_alerts_paging", kind="excess_loss") == paging
        muted.clear()


def test_counters_do_not_fall_when_streams_go(registry):
    fleet, now = Fleet(expire_after=10), [0.0]
    fleet.clock = lambda: now[0]
    register(fleet, registry)
    for key in "ab":
        shifted(fleet, key)
        fleet.observe(key, None, None, prediction=0)

    def totals():
        return [
            s for s in scrape(registry) if s.name.startswith("online_fleet") and s.name.endswith("_total")
        ]

    before = totals()
    assert value(before, "online_fleet_alerts_total", kind="excess_loss") == 2
    fleet.remove("a")
    assert totals() == before
    assert not select(scrape(registry), "online_events_total", stream="a")
    now[0] = 11
    fleet.expire()
    assert [(s.name, s.value) for s in totals() if s not in before] == [
        ("online_fleet_expired_streams_total", 1)
    ]


def test_late_labels_are_counted(registry):
    fleet = Fleet(max_pending=2)
    register(fleet, registry)
    for id in "ABC":
        fleet.predict("k", {"a": 1}, id=id)
    for id in "CCAZZ":
        fleet.label("k", id, 1.0)
    samples = scrape(registry)
    outcomes = {s.labels["outcome"]: s.value for s in select(samples, "online_fleet_labels_total")}
    assert outcomes == {"scored": 1, "duplicate": 1, "expired": 1, "unknown": 2}
    assert value(samples, "online_fleet_pending_labels") == 1
    assert value(samples, "online_fleet_expired_predictions_total") == 1


def awkward_fleet():
    fleet = Fleet()
    for key in [*AWKWARD_KEYS, "\ud800"]:
        fleet.observe(key, None, 1.0)
    fleet.set_labels(
        "a/b", {"stream": "s", "__name__": "n", "a.b": "1", "a_b": "2", "9": 'x"\n', "kind": "k"}
    )
    return fleet


def test_keys_and_labels_stay_text(registry):
    register(awkward_fleet(), registry)
    samples = scrape(registry)
    assert {s.labels["stream"] for s in select(samples, "online_events_total")} == {*AWKWARD_KEYS, "\\ud800"}
    assert select(samples, "online_alert_paging", stream="a/b", kind="noise")[0].labels == {
        "fleet": "default",
        "stream": "a/b",
        "kind": "noise",
        "exported_stream": "s",
        "exported_kind": "k",
        "exported___name__": "n",
        "exported_9": 'x"\n',
        "a_b_": "1",
        "a_b": "2",
    }


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_have_their_own_series(registry):
    monitor = trained(rows=10)
    register(monitor, registry)
    assert "worker" not in scrape(registry)[0].labels
    reader, writer = multiprocessing.Pipe(duplex=False)
    if not (child := os.fork()):
        try:
            writer.send({s.labels.get("worker") for s in scrape(registry)})
        finally:
            os._exit(0)
    writer.close()
    assert reader.recv() == {str(child)}
    os.waitpid(child, 0)


def test_scrapes_run_beside_ingestion_and_removal(registry):
    fleet, done = Fleet(), threading.Event()
    register(fleet, registry, max_streams=5)

    def churn():
        for step in range(4000):
            fleet.observe(step % 20, {f"f{step % 7}": step}, step % 3)
            if step % 13 == 0:
                fleet.remove(step % 20)
        done.set()

    thread = threading.Thread(target=churn, daemon=True)
    thread.start()
    totals = []
    while thread.is_alive():
        totals.append(value(scrape(registry), "online_fleet_events_total"))
    assert done.is_set()
    assert totals == sorted(totals)
    assert value(scrape(registry), "online_fleet_events_total") == 4000


@pytest.mark.system
def test_promtool_accepts_the_output(registry):
    register(trained(), registry, name="one")
    register(trained(alpha=1), registry, name="two")
    register(awkward_fleet(), registry)
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=generate_latest(registry), capture_output=True
    )
    assert (check.returncode, check.stderr) == (0, b"")


def test_a_watched_models_names_are_capped_and_stay_text(registry):
    rng, fleet, names = np.random.default_rng(0), Fleet(), [f'f"{n}\n' for n in range(12)]
    fleet.set_labels("m", {"feature": "mine"})
    register(fleet, registry)
    for row in range(2600):
        x = dict(zip(names, rng.normal(size=12).tolist(), strict=True))
        x = x if row < 2200 else dict.fromkeys(names)
        fleet.observe("m", x, rng.normal(), prediction=0.0, model_version=f"v{row // 200}")
    samples = scrape(registry)
    broken = select(samples, "online_input_broken", fault="null", exported_feature="mine")
    assert len(broken) == len(select(samples, "online_input_null_ratio")) == 5
    assert {sample.labels["feature"] for sample in broken} < set(names)
    assert 1 < len(select(samples, "online_version_mae")) <= 8
    assert value(samples, "online_version_mae", role="serving") == fleet.report("m").versions["v12"].mae
    assert len([sample for sample in samples if "stream" in sample.labels]) <= 110


def test_the_counters_give_the_errors_of_any_window(registry):
    rng, monitor = np.random.default_rng(0), Monitor()
    y = rng.normal(10, 3, 1000)
    prediction = y + rng.normal(0.5, 1, 1000)
    register(monitor, registry)
    monitor.observe_many(None, y[:400], prediction=prediction[:400])
    before = scrape(registry)
    monitor.observe_many(None, y[400:], prediction=prediction[400:])
    after, errors = scrape(registry), (y - prediction)[400:]

    def rise(name):
        return value(after, f"online_{name}_total") - value(before, f"online_{name}_total")

    assert rise("scored_events") == 600
    assert rise("absolute_error") == pytest.approx(np.abs(errors).sum())
    assert rise("squared_error") == pytest.approx(errors @ errors)
    assert rise("underprediction") - rise("overprediction") == pytest.approx(errors.sum())
    assert rise("absolute_target") == pytest.approx(np.abs(y[400:]).sum())


def minutes_of(fleet, key, values, end):
    fleet.observe_many([key] * len(values), None, values, time=end - 60.0 * np.arange(len(values))[::-1])


def test_an_outage_past_the_cap_has_its_numbers_and_its_band(registry):
    rng, fleet, now = np.random.default_rng(0), Fleet(), time.time()
    for key in "well", "out":
        minutes_of(fleet, key, rng.normal(40, 1, 3000) * ((np.arange(3000) < 2970) | (key == "well")), now)
    register(fleet, registry, max_streams=0)
    samples, of_alert = scrape(registry), {"stream": "out", "kind": "excess_loss"}
    assert value(samples, "online_alert_info", alert_direction="down", **of_alert) == 1
    assert (
        value(samples, "online_alert_observed", **of_alert)
        == value(samples, "online_value", stream="out")
        == 0
    )
    assert value(samples, "online_alert_expected", **of_alert) == pytest.approx(40, abs=2)
    assert value(samples, "online_alert_began_timestamp_seconds", **of_alert) == pytest.approx(
        now - 29 * 60, abs=61
    )
    for key in "well", "out":
        band = [
            value(samples, f"online_{name}", stream=key) for name in ("band_lower", "expected", "band_upper")
        ]
        assert 30 < band[0] < band[1] < band[2] < 50


@pytest.mark.parametrize("max_streams", [0, 10])
def test_a_stream_that_vanishes_stalls_but_not_one_that_was_long_dead(registry, max_streams):
    fleet, now = Fleet(), [1.8e9]
    fleet.clock = lambda: now[0]
    minutes_of(fleet, "dead pod", np.ones(500), now[0] - 86400)
    minutes_of(fleet, "lately dead", np.ones(500), now[0] - 600)
    minutes_of(fleet, "vanishes", np.ones(500), now[0])
    for _ in range(5):
        now[0] += 60
        fleet.observe("vanishes", None, 1.0, time=now[0] - 30)
    register(fleet, registry, max_streams=max_streams)
    for minutes, stalled in (3, []), (13, ["vanishes"]), (1000, ["vanishes"]):
        now[0] = 1.8e9 + 60 * (5 + minutes)
        samples = scrape(registry)
        assert [s.labels["stream"] for s in select(samples, "online_stalled") if s.value] == stalled
        assert value(samples, "online_fleet_stalled_streams") == len(stalled)
    assert not select(samples, "online_value")


def test_late_labels_leave_a_models_page_standing(registry):
    fleet, now = Fleet(), [1.8e9]
    fleet.clock = lambda: now[0]
    register(fleet, registry)
    shifted(fleet, "a")
    now[0] += 20 * 3600
    fleet.predict("a", {"x0": 0.0}, id=1, prediction=0.0)
    samples = scrape(registry)
    assert value(samples, "online_alert_paging", kind="excess_loss") == 1
    assert (
        value(samples, "online_label_wait_seconds")
        == value(samples, "online_fleet_label_wait_seconds")
        == 72000
    )
