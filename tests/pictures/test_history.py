"""What the charts are drawn from, against a plain Fleet that is asked after every row."""

import json
from enum import Enum

import numpy as np
import pytest

from online import Fleet, Monitor
from online.export.history import FOCUS, MAX_MARKS, ONE_STREAM, Limits
from online.export.html import write_report
from online.export.picture import picture_of
from online.export.recording import RecordingFleet

SMALL = Limits(streams=4, bins=16, horizon=np.inf, density=100)


def stream(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, X @ [2.0, -1.0] + rng.normal(size=rows)


def as_dict(row):
    return {"x0": row[0], "x1": row[1]}


@pytest.mark.parametrize("cuts", [[], [1, 7, 300, 301, 1500]])
def test_bins_hold_the_means_and_extremes_of_their_rows(cuts):
    X, y = stream(2000)
    y[50], y[700] = np.nan, 1e12
    keys = np.array(["a", "b"] * 1000)
    fleet = RecordingFleet(history=SMALL)
    for part in np.split(np.arange(2000), cuts):
        fleet.observe_many(keys[part], X[part], y[part])
    scores = Fleet().score_many(keys, X, y)

    picture = picture_of(fleet, "a")
    assert picture["rowsPerPoint"] == 64
    assert picture["rows"]["x"] == list(range(0, 1000, 64))
    for index in range(1, 16):
        rows = np.arange(0, 2000, 2)[64 * index : 64 * (index + 1)]
        scored = rows[~np.isnan(scores.loss[rows])]
        assert {name: values[index] for name, values in picture["rows"].items()} == pytest.approx(
            {
                "x": 64 * index,
                "lowest": np.nanmin(y[rows]),
                "highest": np.nanmax(y[rows]),
                "target": y[scored].mean(),
                "prediction": scores.prediction[scored].mean(),
                "lower": scores.lower[scored].mean(),
                "upper": scores.upper[scored].mean(),
            }
        )
    assert max(picture["rows"]["highest"]) == 1e12


@pytest.mark.parametrize("alpha", [2, 1])
def test_curves_are_the_reports_of_their_moments(alpha):
    X, y = stream(500)
    fleet, monitor, reports = RecordingFleet(history=SMALL, alpha=alpha), Monitor(alpha=alpha), {}
    fleet.observe_many(["a"] * 500, X, y)
    picture = picture_of(fleet, "a")
    sums, coefficients = picture["sums"], dict(picture["coefficients"]["series"])
    for row in range(500):
        monitor.observe(as_dict(X[row]), y[row])
        if row + 1 in sums["x"][1:]:
            reports[row + 1] = monitor.report()
    assert len(reports) > 30
    assert (sums["x"][0], sums["x"][-1], sums["regret"][0]) == (200, 500, 0)
    assert sums["regret"][1:] == [r.loss - r.hindsight_loss for r in reports.values()]
    assert sums["theorem3"][1:] == pytest.approx([r.price_of_learning for r in reports.values()])
    assert sums["theorem4"][1:] == [r.theorem4_bound - r.hindsight_loss for r in reports.values()]
    assert sums["risk"][1:] == [r.risk_radius for r in reports.values()]
    assert coefficients["x1"] == [r.coefficients["x1"] for r in reports.values()]
    recent = picture["recent"]
    assert np.diff(recent["edges"]) @ recent["loss"] == pytest.approx(reports[500].loss)
    assert np.diff(recent["edges"]) @ recent["floor"] == pytest.approx(reports[500].hindsight_loss)


def test_recording_changes_no_result_and_no_state():
    X, y = stream(30_000)
    y[20_000:] += 3
    keys = np.random.default_rng(1).integers(0, 9, len(y))
    fleets = RecordingFleet(history=SMALL, threads=2), Fleet(threads=2)
    for fleet in fleets:
        fleet.clock = lambda: 0.0
    np.testing.assert_array_equal(*(fleet.score_many(keys, X, y) for fleet in fleets))
    assert fleets[0].to_bytes() == fleets[1].to_bytes()


def test_single_events_and_late_labels_draw_the_same_as_a_batch():
    X, y = stream(400)
    batch, single, late = (RecordingFleet(history=SMALL) for _ in range(3))
    batch.observe_many(["a"] * 400, X, y)
    for row in range(400):
        single.observe("a", as_dict(X[row]), y[row])
        late.predict("a", as_dict(X[row]), id=row)
        late.label("a", row, y[row])
        late.label("a", row, 99.0)
    expected = picture_of(batch, "a")
    assert picture_of(single, "a")["sums"] == expected["sums"]
    for fleet in single, late:
        picture = picture_of(fleet, "a")
        assert picture["sums"]["x"] == expected["sums"]["x"]
        for name in ("target", "highest"):
            assert picture["rows"][name] == expected["rows"][name]
        for name in ("prediction", "lower", "upper"):
            assert picture["rows"][name] == pytest.approx(expected["rows"][name], abs=0.05)


@pytest.mark.parametrize("one_by_one", [False, True])
def test_past_the_cap_a_stream_gets_a_history_when_it_alerts_or_is_looked_at(one_by_one):
    X, y = stream(1200)
    fleet = RecordingFleet(history=SMALL)
    for key in range(FOCUS):
        fleet.observe_many([key] * 600, X[:600], y[:600])
    assert list(fleet.history.pasts) == ["0", "1", "2", "3"]
    if one_by_one:
        for row in range(600, 1200):
            fleet.observe(9, as_dict(X[row]), y[row] + 5)
    else:
        fleet.observe_many([9] * 600, X[600:], y[600:] + 5)
    assert "9" in fleet.history.pasts
    alerting = picture_of(fleet, "9")
    assert 600 <= alerting["firstRow"] <= alerting["alerts"][0]["from"]
    assert alerting["end"] == 1200

    assert picture_of(fleet, "8")["rows"]["x"] == []
    fleet.observe(8, as_dict(X[0]), 7.0)
    assert picture_of(fleet, "8")["rows"]["highest"] == [7.0]
    assert len(fleet.history.pasts) == SMALL.streams

    fleet.remove(8)
    fleet.observe(8, as_dict(X[0]), 1.0)
    assert picture_of(fleet, "8")["rows"]["highest"] == [1.0]


def test_old_rows_leave_a_live_history():
    fleet, now = RecordingFleet(history=SMALL._replace(horizon=100.0)), 0.0
    fleet.clock = lambda: now
    for row in range(3000):
        now += 1
        fleet.observe("a", None, float(row))
    picture = picture_of(fleet, "a")
    assert 3000 - 300 < picture["firstRow"] < 3000 - 50
    assert picture["rows"]["lowest"] == picture["rows"]["x"]
    assert min(picture["sums"]["x"]) >= picture["firstRow"]


def test_times_make_the_axis_only_if_they_never_go_back():
    _, y = stream(16)
    fleet, times = RecordingFleet(history=SMALL), 1.7e9 + 60 * np.arange(16)
    fleet.observe_many(["forward"] * 16, None, y, time=times)
    fleet.observe_many(["back"] * 16, None, y, time=times[::-1])
    assert picture_of(fleet, "forward")["rows"]["x"] == (1000 * times).tolist()
    assert picture_of(fleet, "back")["rows"]["x"] == list(range(16))


def test_coefficients_are_ranked_whatever_their_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 12)) * 10.0 ** np.arange(12) + 1e3
    fleet = RecordingFleet(history=SMALL)
    fleet.observe_many(["a"] * 600, X, X @ (2.0 ** np.arange(12) / 10.0 ** np.arange(12)))
    drawn = [name for name, _ in picture_of(fleet, "a")["coefficients"]["series"]]
    assert drawn == [f"x{j}" for j in range(11, 3, -1)]


@pytest.mark.parametrize("targets", [[1.0], [np.nan] * 300, [5.0] * 300, [1e300, 1.0, -np.inf] * 200])
def test_degenerate_streams_give_valid_json(targets):
    fleet = RecordingFleet(history=SMALL)
    fleet.observe_many(["a"] * len(targets), None, targets)
    assert json.loads(json.dumps(picture_of(fleet, "a"), allow_nan=False))["end"] == len(targets)


@pytest.mark.system
def test_ten_million_rows_keep_their_spike_in_under_ten_megabytes(tmp_path):
    fleet, keys = RecordingFleet(history=ONE_STREAM), np.zeros(500_000, int)
    for part in range(20):
        X, y = stream(len(keys), part)
        y[123_456] += 40 * (part == 7)
        fleet.observe_many(keys, X, y)
    write_report(fleet, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    rows = picture_of(fleet, "0")["rows"]
    assert max(rows["highest"]) > 30
    assert 0 <= 3_623_456 - rows["x"][np.argmax(rows["highest"])] < 10_000
    assert len(fleet.history.pasts["0"].marks) <= MAX_MARKS


def test_many_streams_with_long_keys_stay_under_ten_megabytes(tmp_path):
    fleet = RecordingFleet(history=Limits(200, 512, np.inf, 1))
    X, y = stream(100 * 500)
    fleet.observe_many([f"{'<' * 200}{row % 100}" for row in range(len(y))], X, y)
    fleet.observe_many([f"{'<' * 200}-{row}" for row in range(3000)], X[:3000], y[:3000])
    write_report(fleet, tmp_path / "report.html")
    assert 8_000_000 < (tmp_path / "report.html").stat().st_size < 10_000_000


def test_a_text_enum_is_the_key_that_its_value_is():
    key, fleet = Enum("Key", {"ETA": "eta"}, type=str).ETA, RecordingFleet()
    fleet.observe(key, None, 1.0)
    fleet.predict(key, id=1)
    assert fleet.label(key, 1, 2.0) == "scored"
    assert list(fleet.history.pasts) == ["eta"]
