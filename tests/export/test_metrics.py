import multiprocessing
import os
import subprocess
import threading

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
    assert len(samples) < 400
    assert len(select(samples, "online_events_total")) == 10
    assert sum(s.value for s in select(samples, "online_alert_paging")) == 25
    assert value(samples, "online_fleet_unexported_alerts_paging") == 5
    assert value(samples, "online_fleet_unexported_streams") == 9990
    assert value(samples, "online_fleet_alerts_paging", kind="excess_loss") == 30
    assert value(samples, "online_fleet_alerts_paging", kind="noise") == 0
    assert [s.value for s in select(samples, "online_fleet_alerts_firing")] == [30, 1, 1]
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
