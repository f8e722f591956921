"""What a fleet needs to run for a year: bounded memory, and settings that can change."""

import gc
import random
import tracemalloc
import weakref

import numpy as np
import pytest

from online import CapacityError, Fleet, Monitor, StateError
from online.tracking.fleet.overview import overview
from tests.service.test_store import drive, open_store, recovered

CAP = 2_000_000


def clocked(**settings):
    fleet, now = Fleet(**settings), [1e9]
    fleet.clock = lambda: now[0]
    return fleet, now


def long_labels(fleet, n):
    fleet.set_labels(f"k{n}", {f"{j}-{n}".ljust(1000, "n"): f"{j}-{n}".ljust(1000, "v") for j in range(4)})


@pytest.mark.parametrize(
    "fill",
    [
        long_labels,
        lambda fleet, n: fleet.predict("k", {f"f{j}": 1.0 for j in range(40)}, id=n),
        lambda fleet, n: fleet.label("k", str(n).ljust(900), 1.0),
    ],
)
def test_max_bytes_bounds_labels_and_all_that_waits(fill):
    fleet = Fleet(max_bytes=CAP)
    fill(fleet, -1)
    tracemalloc.start()
    try:
        for n in range(6000):
            fill(fleet, n)
    except CapacityError:
        assert fill is long_labels
    finally:
        used = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert CAP / 20 < used < 1.1 * CAP
    assert used / 2 < fleet.nbytes <= CAP


def test_past_max_bytes_the_oldest_predictions_expire_and_streams_still_join():
    fleet = Fleet(max_bytes=CAP)
    for id in range(3000):
        fleet.predict("k", {"a": 1.0}, id=id)
    assert fleet.pending.expired + len(fleet.pending.tickets) == 3000
    assert [fleet.label("k", id, 1.0) for id in (fleet.pending.expired - 1, 2999)] == ["expired", "scored"]
    fleet.observe("new", None, 1.0)


def test_what_is_counted_comes_back_whatever_the_order():
    (fleet, now), rng = clocked(max_pending=20, label_timeout=50), random.Random(0)
    for _ in range(3000):
        key, id, now[0] = rng.choice("abcd"), rng.randrange(30), now[0] + 1
        rng.choice(
            [lambda key, id: fleet.predict(key, id=id), lambda key, id: fleet.label(key, id, 1.0)] * 8
            + [lambda key, id: fleet.set_labels(key, {"n": "x" * id} if id else {})]
            + [lambda key, id: key in fleet and fleet.remove(key)]
        )(key, id)
    assert Fleet.load(fleet.to_bytes()).nbytes == fleet.nbytes
    for key in fleet:
        fleet.remove(key)
    now[0] += 1e6
    fleet.expire()
    assert set(fleet.pending.closed.values()) <= {"expired"}
    assert (fleet.roster.bytes, len(fleet.pending.tickets), len(fleet.pending.early)) == (0, 0, 0)


@pytest.mark.parametrize(("settings", "span"), [({"expire_after": 100}, 100), ({}, 86_400)])
def test_labels_of_a_stream_that_never_comes_expire(settings, span):
    fleet, now = clocked(**settings)
    for key in ("ghost", "real"):
        fleet.set_labels(key, {"team": "maps"})
    now[0] += span - 1
    fleet.observe("real", None, 1.0)
    fleet = Fleet.load(fleet.to_bytes())
    fleet.clock = lambda: now[0] + 2
    assert fleet.labels("ghost")
    fleet.expire()
    assert (fleet.labels("ghost"), fleet.labels("real")) == ({}, {"team": "maps"})


def test_removing_a_stream_looks_only_at_its_own_ids():
    fleet = Fleet()
    for key in ("gone", "kept"):
        for id in range(3):
            fleet.predict(key, id=id)
        fleet.label(key, 0, 1.0)

    class Unwalkable(type(fleet.pending.tickets)):
        __iter__ = keys = items = values = None

    pending, kind = fleet.pending, type(fleet.pending.tickets)
    pending.tickets, pending.closed = Unwalkable(pending.tickets), Unwalkable(pending.closed)
    fleet.remove("gone")
    pending.tickets, pending.closed = (kind(kind.items(each)) for each in (pending.tickets, pending.closed))
    outcomes = [fleet.label(key, id, 1.0) for key in ("gone", "kept") for id in (0, 1)]
    assert outcomes == ["unknown", "expired", "duplicate", "scored"]


def test_a_dropped_fleet_is_freed_at_once():
    source = Fleet()
    source.observe_many("k", None, np.arange(300.0) % 5)
    for make in (lambda: source.extract("k"), lambda: Fleet.load(source.to_bytes())):
        gc.disable()
        try:
            fleet = make()
            fleet.predict("k", id=1)
            fleet.observe_many("k", None, [1.0])
            words = weakref.ref(fleet.tracker("k").state.words)
            del fleet
            assert words() is None
        finally:
            gc.enable()


FREE = {
    "min_share": 0.2,
    "false_alert_every": 1e7,
    "stale_after": 5.0,
    "bounds": (0.0, 1.0),
    "confidence": 0.5,
    "timezone": "Europe/Oslo",
    "direction": "down",
    "min_change": 3.0,
}
STEADY = 10 + np.random.default_rng(0).normal(size=1000)


@pytest.mark.parametrize("options", [FREE, {"overrides": {"k*": FREE}}])
def test_settings_that_do_not_shape_what_is_learnt_can_change(options):
    fleet = Fleet()
    fleet.observe_many("k", None, STEADY)
    changed = Fleet.load(fleet.to_bytes(), **options)
    assert changed.report("k").loss == fleet.report("k").loss
    for each in (changed, Fleet.load(changed.to_bytes())):
        assert each.tracker("k").settings.model_dump(include=set(FREE)) == FREE
        assert each.predict("k") == 1
    for each, alerts in ((fleet, True), (changed, False)):
        each.observe_many("k", None, STEADY[:50] + 30)
        assert bool(each.alerts("k")) == alerts


def test_a_monitor_and_a_service_take_changed_settings_too(tmp_path):
    monitor = Monitor()
    monitor.observe_many(None, STEADY)
    monitor.save(tmp_path / "monitor")
    assert Monitor.load(tmp_path / "monitor", **FREE).predict_one() == 1
    drive(open_store(tmp_path), [("observe", "k", b'{"y": 10}')])
    for settings, prediction in ((FREE, 1), ({"overrides": {"k": {"bounds": (0, 2)}}}, 2), ({}, 10)):
        for _ in range(2):
            assert recovered(tmp_path, **settings).fleet.predict("k") == pytest.approx(prediction)


def test_a_refused_change_of_settings_changes_nothing():
    fleet = Fleet()
    fleet.observe_many(["a", "b"], None, [10.0, 10.0])
    before = fleet.to_bytes()
    with pytest.raises(StateError, match=r"'b'.*alpha"):
        fleet.reconfigure(bounds=(0, 1), overrides={"b": {"alpha": 1}})
    assert fleet.to_bytes() == before


def test_a_source_s_controls_come_between_the_fleet_s_and_a_pattern_s():
    fleet = Fleet(min_change=1, overrides={"vip": {"min_change": 3}})
    fleet.observe("early", None, 1.0)
    fleet.set_controls(["early", "later", "vip"], {"min_change": 2, "direction": "up"})
    fleet = Fleet.load(fleet.to_bytes())
    fleet.observe_many(["later", "vip", "other"], None, np.ones(3))
    found = [(each.min_change, each.direction) for each in (fleet.tracker(key).settings for key in fleet)]
    assert found == [(2, "up"), (2, "up"), (3, "up"), (1, "both")]
    with pytest.raises(ValueError, match="alpha"):
        fleet.set_controls(["early"], {"alpha": 1})


def test_a_steady_stream_is_missed_in_minutes_and_a_bursty_one_is_not():
    fleet, now = clocked()
    for minute in range(400):
        now[0] += 60
        fleet.observe("steady", None, 1.0)
        if minute % 40 == 39:
            fleet.observe_many("bursty", None, np.ones(40))
    now[0] += 14 * 60
    assert (
        [fleet.report(key).status == "no_data" for key in fleet]
        == overview(fleet).stalled.tolist()
        == [True, False]
    )
