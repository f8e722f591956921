"""The state of every released format opens whole: it says what the release that wrote it said, and goes on."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from online import Fleet, Monitor
from online.tracking.fleet.roster import CapacityError
from tests.fixtures import make_states
from tests.fixtures.make_states import CONFIG, EVENTS, KEYS, WEEK, event, features, noise, truth
from tests.service.harness import Server, until

ARCHIVES = sorted(Path(make_states.__file__).parent.glob("format-*.tar.xz"))
COUNTS = ("events", "skipped", "warmup", "alpha", "mode")
SUMS = ("loss", "hindsight_loss", "coefficients")


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def saved(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path, json.loads((tmp_path / "told.json").read_text())


def assert_as_told(found, told, replayed=0):
    """Events that are replayed are predicted by today's model, which may move the loss a little."""
    for name in COUNTS:
        assert found["report"][name] == told["report"][name], name
    # A watched model's coefficients are a correction, which releases put in different terms.
    for name in SUMS[:-1] if told["report"]["mode"] == "watching" else SUMS:
        close = 0.2 if replayed and name == "loss" else 1e-6
        assert found["report"][name] == pytest.approx(told["report"][name], rel=close, abs=1e-9), name
    kept = [alert for alert in told["alerts"] if alert["start"] < told["report"]["events"] - replayed]
    for new, old in zip(found["alerts"][: len(kept)], kept, strict=True):
        names = ("kind", "start") if replayed else ("kind", "start", "end", "pages", "outcome")
        assert [new[name] for name in names] == [old[name] for name in names]
    if not replayed:
        assert found["report"]["firing"] == told["report"]["firing"]


def test_a_monitor_resumes_during_an_alert(saved):
    folder, told = saved
    monitor = Monitor.load(folder / "monitor.state")
    assert monitor.note == {"row": 400}
    assert monitor.report().firing
    assert_as_told(make_states.account(monitor.report(), monitor.alerts), told["monitor"])
    errors = [monitor.observe(features(n), y := truth(n) + noise(n) + 6) - y for n in range(400, 500)]
    assert np.abs(errors).mean() < 1.5


def test_a_fleet_has_its_streams_labels_and_waiting_predictions(saved):
    folder, told = saved
    fleet = Fleet.load(folder / "fleet.state")
    assert fleet.keys() == list(KEYS)
    for key, account in told["fleet"]["streams"].items():
        assert_as_told(make_states.account(fleet.report(key), fleet.alerts(key)), account)
    assert [key for key in fleet if fleet.report(key).firing] == ["down", "biased"]
    assert (fleet.labels("down"), fleet.labels("to-come")) == ({"team": "maps"}, {"team": "ads"})
    assert fleet.label("plain", "done", 1.0) == "duplicate"
    for key, served in told["fleet"]["served"].items():
        before = fleet.report(key).loss
        assert fleet.label(key, 7, served + 3) == "scored"
        assert fleet.report(key).loss - before == pytest.approx(9)


def test_an_upgrade_pages_nobody_and_the_models_go_on(saved):
    heard = []
    fleet = Fleet.load(saved[0] / "fleet.state", on_alert=lambda key, alert: heard.append((key, alert)))
    for key in ("healthy", "plain", "robust"):
        events = [event(key, n) for n in range(EVENTS, EVENTS + WEEK)]
        errors = [fleet.observe(key, **each) - each["y"] for each in events]
        assert np.abs(errors[:50]).mean() < (3 if key == "healthy" else 1.2)
    assert [(key, alert.message) for key, alert in heard if alert.pages] == []
    again = Fleet.load(fleet.to_bytes())
    assert [again.report(key) for key in again] == [fleet.report(key) for key in fleet]


def test_a_firing_alert_goes_on_until_its_incident_ends(saved):
    fleet = Fleet.load(saved[0] / "fleet.state")
    firing = [(alert.kind, alert.start) for alert in fleet.alerts("down") if alert.end is None]
    for n in range(EVENTS, EVENTS + 3):
        fleet.observe("down", **event("down", n))
    assert [(a.kind, a.start) for a in fleet.alerts("down") if a.end is None and a.kind != "spike"] == firing
    for n in range(EVENTS + 3, EVENTS + WEEK):
        fleet.observe("down", **event("healthy", n))
    assert all(alert.end is not None for alert in fleet.alerts("down"))


def test_a_fleet_that_was_full_opens_and_learns_although_records_have_grown(saved):
    fleet = Fleet.load(saved[0] / "full.state")
    fleet.observe_many(list(KEYS[:2]), None, [100.0, 100.0])
    fleet.predict("plain", features(1), id=8)
    assert [fleet.label("plain", id, 1.0) for id in (7, 8)] == ["scored", "scored"]
    with pytest.raises(CapacityError):
        fleet.observe_many([f"new-{n}" for n in range(20)], None, np.ones(20))


@pytest.mark.parametrize(("name", "replayed"), [("stopped", 0), ("killed", 20)])
def test_a_service_has_its_streams_ids_and_source_positions(saved, name, replayed):
    folder, told = saved[0] / name, saved[1][name]
    config = CONFIG.replace('"meter.csv"', json.dumps(str(folder / "meter.csv")))
    with Server(folder, config) as server:
        for key, account in told["streams"].items():
            found = {"report": server.report(key), "alerts": server.http.get(f"/v1/alerts/{key}").json()}
            assert_as_told(found, account, replayed)
        [down] = server.http.get("/v1/streams", params={"search": "down"}).json()["streams"]
        assert down["labels"] == {"team": f"from-{replayed and EVENTS - 20}"}
        assert down["firing"] or not told["streams"]["down"]["report"]["firing"]
        assert server.post("plain", "observe", y=1, id=told["rows"] - 1).json()["duplicate"]
        waiting = {"id": f"late-{told['rows']}"}
        served = server.post("plain", "predict", **waiting).json()["prediction"]
        assert served == pytest.approx(told["served"], abs=0.5 if replayed else 0)
        assert server.post("plain", "label", y=1, **waiting).json() == {"outcome": "scored"}
        with (folder / "meter.csv").open("a") as file:
            file.write("3\n")
        until(lambda: server.report("y")["events"] > told["rows"])
        assert server.stop() == 0
        assert server.start().report("y")["events"] == told["rows"] + 1
