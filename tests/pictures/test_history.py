"""What the charts are drawn from, against a plain Fleet that is asked after every row."""

import json
import tarfile
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

from online import Fleet, Monitor, StateError
from online.export.history import FOCUS, MAX_MARKS, ONE_STREAM, History, Limits
from online.export.html import write_report
from online.export.pages.picture import Picture
from online.export.recording import RecordingFleet
from online.kernels import trace

SMALL = Limits(streams=4, points=128, horizon=np.inf, density=100)
START = 1.7e9
FIXTURES = Path(__file__).parents[1] / "fixtures"


def stream(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, X @ [2.0, -1.0] + rng.normal(size=rows)


def as_dict(row):
    return {"x0": row[0], "x1": row[1]}


def picture_of(fleet, key, by_clock=False):
    picture = Picture(fleet, key, by_clock)
    return picture.brief() | picture.detail()


def charts_of(fleet, key, by_clock=False):
    return picture_of(fleet, key, by_clock)["charts"]


@pytest.mark.parametrize("horizon", [np.inf, 1e9])
@pytest.mark.parametrize("seed", range(4))
def test_every_point_is_a_real_event_and_no_extreme_or_error_is_lost(seed, horizon):
    rng, (X, y) = np.random.default_rng(seed), stream(6000, seed)
    y[rng.integers(0, 6000, 20)], y[2 * rng.integers(500, 3000)] = np.nan, 1e12
    keys, times = np.array(["a", "b"] * 3000), START + np.cumsum(rng.integers(1, 100, 6000))
    fleet = RecordingFleet(history=SMALL._replace(horizon=horizon))
    for part in np.split(np.arange(6000), np.unique(rng.integers(1, 6000, 5 * seed))):
        fleet.observe_many(keys[part], X[part], y[part], time=times[part])
    scores = Fleet().score_many(keys, X, y, time=times)

    points = fleet.history.pasts["a"].points
    rows = 2 * points[:, trace.ROW].astype(int)
    assert 16 < len(rows) <= SMALL.points
    for column, truth in {
        trace.TIME: times,
        trace.VALUE: y,
        trace.EXPECTED: scores.expected,
        trace.BAND_LOWER: scores.band_lower,
        trace.BAND_UPPER: scores.band_upper,
    }.items():
        np.testing.assert_array_equal(points[:, column], truth[rows])
    for run in np.split(np.arange(0, 6000, 2), [1024, 2048]):
        assert {run[np.nanargmin(y[run])], run[np.nanargmax(y[run])]} <= set(rows)
    errors = np.where(np.isnan(scores.loss), np.nan, y - scores.prediction)[::2]
    for column, terms in {trace.SCORED: errors * 0 + 1, trace.BIAS: errors, trace.ERROR: abs(errors)}.items():
        assert np.cumsum(points[:, column]) == pytest.approx(np.nancumsum(terms)[rows // 2])


def test_a_brief_fall_keeps_its_edges_and_a_gap_its_sides():
    y, times = 50 + stream(40_000)[1] / 3, START + 60 * np.arange(40_000)
    y[10_000:10_015] -= 45
    times[25_000:] += 50 * 3600
    fleet = RecordingFleet(history=SMALL)
    fleet.observe_many(["a"] * 40_000, None, y, time=times)
    assert {9999, 10_000, 10_014, 10_015, 24_999, 25_000} <= set(
        fleet.history.pasts["a"].points[:, trace.ROW]
    )
    events = charts_of(fleet, "a")["events"]
    assert events["value"].count(None) == 1
    assert events["x"][events["value"].index(None) - 1 :: 2][:2] == (1000 * times[[24_999, 25_000]]).tolist()


@pytest.mark.parametrize("alpha", [2, 1])
def test_curves_are_the_reports_of_their_moments(alpha):
    X, y = stream(500)
    fleet, monitor, reports = RecordingFleet(history=SMALL, alpha=alpha), Monitor(alpha=alpha), []
    fleet.observe_many(["a"] * 500, X, y)
    charts = charts_of(fleet, "a")
    sums, coefficients = charts["sums"], dict(charts["coefficients"]["series"])
    for row in range(500):
        monitor.observe(as_dict(X[row]), y[row])
        if row + 1 in sums["x"][1:]:
            reports.append(monitor.report())
    assert len(reports) > 30
    assert (sums["x"][0], sums["x"][-1], sums["regret"][0]) == (200, 500, 0)
    for drawn, truth in [
        (sums["regret"][1:], [r.loss - r.hindsight_loss for r in reports]),
        (sums["theorem3"][1:], [r.price_of_learning for r in reports]),
        (sums["theorem4"][1:], [r.theorem4_bound - r.hindsight_loss for r in reports]),
        (sums["risk"][1:], [r.risk_radius for r in reports]),
        (coefficients["x1"], [r.coefficients["x1"] for r in reports]),
    ]:
        assert drawn == pytest.approx(truth, rel=1e-5)
    recent = charts["recent"]
    assert np.diff(recent["edges"]) @ recent["loss"] == pytest.approx(reports[-1].loss, rel=1e-5)
    assert np.diff(recent["edges"]) @ recent["floor"] == pytest.approx(reports[-1].hindsight_loss, rel=1e-5)


def test_the_error_chart_gives_the_means_of_its_windows():
    X, y = stream(5000)
    errors, fleet = np.random.default_rng(1).normal(0.5, size=5000), RecordingFleet(history=SMALL)
    fleet.observe_many(["a"] * 5000, X, y, prediction=y - errors)
    chart = charts_of(fleet, "a")["errors"]
    windows = np.split(errors, np.add(chart["edges"], 1))[1:-1]
    assert len(windows) > 20
    assert chart["bias"] == pytest.approx([window.mean() for window in windows], rel=1e-4)
    assert chart["mae"] == pytest.approx([abs(window).mean() for window in windows], rel=1e-4)


def test_recording_changes_no_result_and_no_state():
    X, y = stream(30_000)
    y[20_000:] += 3
    keys = np.random.default_rng(1).integers(0, 9, len(y))
    fleets = RecordingFleet(history=SMALL, threads=2), Fleet(threads=2)
    for fleet in fleets:
        fleet.clock = lambda: START
    np.testing.assert_array_equal(*(fleet.score_many(keys, X, y) for fleet in fleets))
    assert len({Fleet.load(fleet.to_bytes()).to_bytes() for fleet in fleets}) == 1


def test_single_events_and_late_labels_draw_the_same_as_a_batch():
    X, y = stream(400)
    batch, single, late = (RecordingFleet(history=SMALL._replace(points=512)) for _ in range(3))
    batch.observe_many(["a"] * 400, X, y)
    for row in range(400):
        single.observe("a", as_dict(X[row]), y[row])
        late.predict("a", as_dict(X[row]), id=row)
        late.label("a", row, y[row])
        late.label("a", row, 99.0)
    expected = charts_of(batch, "a")
    assert charts_of(single, "a") == expected
    for name, values in charts_of(late, "a")["events"].items():
        assert values[200:] == pytest.approx(expected["events"][name][200:], abs=0.1)


def test_a_saved_history_goes_on_as_if_it_had_not_stopped():
    X, y = stream(3000)
    times, straight = START + 60 * np.arange(3000), RecordingFleet(history=SMALL)
    straight.observe_many(["a"] * 2000, X[:2000], y[:2000], time=times[:2000])
    resumed = RecordingFleet.load(straight.to_bytes(), history=SMALL)
    assert picture_of(resumed, "a") == picture_of(straight, "a")
    for fleet in straight, resumed:
        fleet.observe_many(["a"] * 1000, X[2000:], y[2000:], time=times[2000:])
    assert charts_of(resumed, "a")["events"] == charts_of(straight, "a")["events"]


def test_a_saved_history_is_bounded_and_fits_other_limits():
    fleet, (X, y) = RecordingFleet(history=ONE_STREAM), stream(100_000)
    fleet.observe_many(np.zeros(len(y), int), X, y)
    assert len(fleet.history.dump("0")) < 800_000
    values = charts_of(RecordingFleet.load(fleet.to_bytes(), history=SMALL), "0")["events"]["value"]
    assert len(values) <= SMALL.points
    assert (min(values), max(values)) == pytest.approx((y.min(), y.max()))


@pytest.mark.parametrize(("column", "value"), [(trace.ROW, np.nan), (trace.ROW, 0), (trace.EDGE, np.inf)])
def test_a_damaged_history_is_refused(column, value):
    fleet = RecordingFleet(history=SMALL)
    fleet.observe_many(["a"] * 50, None, np.arange(50))
    fleet.history.pasts["a"].points[20, column] = value
    with pytest.raises(StateError, match="damaged"):
        RecordingFleet.load(fleet.to_bytes())


def test_limits_without_room_are_refused():
    with pytest.raises(ValueError, match="needs room"):
        History(SMALL._replace(points=8))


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
    alerting = picture_of(fleet, "9")
    assert 600 <= alerting["charts"]["events"]["x"][0] <= alerting["alerts"][0]["place"]["fired"]
    assert alerting["charts"]["now"] == 1199

    fleet.look_at("8")
    assert charts_of(fleet, "8") is None
    fleet.observe(8, as_dict(X[0]), 7.0)
    assert charts_of(fleet, "8")["events"]["value"] == [7.0]
    assert len(fleet.history.pasts) == SMALL.streams

    fleet.remove(8)
    fleet.observe(8, as_dict(X[0]), 1.0)
    assert charts_of(fleet, "8")["events"]["value"] == [1.0]


def test_the_detectors_means_stand_in_for_a_history_that_was_not_kept():
    y, times = 50 + stream(6000)[1], START // 300 * 300 + 60 * np.arange(6000)
    y[3000:3100] -= 45
    plain = Fleet()
    plain.observe_many(["a"] * 5000, None, y[:5000], time=times[:5000])
    fleet = RecordingFleet.load(plain.to_bytes())
    picture = picture_of(fleet, "a")
    assert picture["alerts"][0]["place"]["began"] == 1000 * times[3000]
    means = picture["charts"]["earlier"]
    assert means["value"][-900:] == pytest.approx(y[500:5000].reshape(-1, 5).mean(axis=1), abs=1e-3)
    assert means["x"][-900:] == pytest.approx(1000 * times[502:5000:5], abs=1000, rel=0)

    fleet.observe_many(["a"] * 1000, None, y[5000:], time=times[5000:])
    charts = charts_of(fleet, "a")
    assert charts["earlier"]["x"][-1] < charts["events"]["x"][0] == 1000 * times[5000]


def test_a_forecast_is_drawn_for_a_timed_metric_or_when_asked_for():
    (X, y), fleet = stream(1000), RecordingFleet()
    fleet.observe_many(["metric"] * 1000, None, y, time=START + 3600 * np.arange(1000))
    fleet.observe_many(["model"] * 1000, X, y)
    line, forecast = charts_of(fleet, "metric")["forecast"], fleet.forecast("metric", 24)
    assert line["x"] == (1000 * (START + 3600 * np.arange(1000, 1024))).tolist()
    assert np.array([line["expected"], line["lower"], line["upper"]]) == pytest.approx(
        np.array([*forecast]), rel=1e-3
    )
    assert "forecast" not in charts_of(fleet, "model")
    assert Picture(fleet, "model").detail(horizon=3)["charts"]["forecast"]["x"] == [1000, 1001, 1002]


def test_a_live_history_keeps_its_horizon_and_favours_the_recent():
    fleet = RecordingFleet(history=SMALL._replace(horizon=10_000.0))
    fleet.observe_many(["a"] * 50_000, *stream(50_000), time=START + np.arange(50_000))
    charts = charts_of(fleet, "a")
    ages = (charts["now"] - np.array(charts["events"]["x"])) / 1000
    assert 8000 < ages.max() < 20_000
    assert np.count_nonzero(ages < ages.max() / 4) > 2 * np.count_nonzero(ages > ages.max() * 3 / 4)
    assert min(charts["sums"]["x"]) >= charts["range"][0]


def test_times_make_the_axis_unless_they_are_in_no_order():
    rng, times = np.random.default_rng(0), START + 60 * np.arange(100)
    fleet, swapped, wild = RecordingFleet(history=SMALL), times[np.arange(100) ^ 1], times.copy()
    wild[[0, 50]] = 0, 4e9
    for key, time in {"swapped": swapped, "wild": wild, "shuffled": rng.permutation(times)}.items():
        fleet.observe_many([key] * 100, None, np.arange(100), time=time)
    events = charts_of(fleet, "swapped")["events"]
    assert (events["x"], events["value"]) == ((1000 * times).tolist(), (np.arange(100) ^ 1).tolist())
    assert charts_of(fleet, "wild")["events"]["x"][1:] == (1000 * times[1:]).tolist()
    assert charts_of(fleet, "shuffled")["events"]["x"] == list(range(100))


def test_events_without_times_are_dated_by_the_clock_only_on_a_live_page():
    fleet, now = RecordingFleet(history=SMALL, timezone="Asia/Tokyo"), START
    fleet.clock = lambda: now
    for now in START + np.arange(50):  # noqa: B007
        fleet.observe("steady", None, 1.0)
    fleet.observe_many(["at once"] * 50, None, np.ones(50))
    live = charts_of(fleet, "steady", by_clock=True)
    assert (live["zone"], live["now"]) == ("Asia/Tokyo", 1000 * (now + 9 * 3600))
    assert charts_of(fleet, "steady")["now"] == charts_of(fleet, "at once", by_clock=True)["now"] == 49


def test_coefficients_are_ranked_whatever_their_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 12)) * 10.0 ** np.arange(12) + 1e3
    fleet = RecordingFleet(history=SMALL)
    fleet.observe_many(["a"] * 600, X, X @ (2.0 ** np.arange(12) / 10.0 ** np.arange(12)))
    drawn = [name for name, _ in charts_of(fleet, "a")["coefficients"]["series"]]
    assert drawn == [f"x{j}" for j in range(11, 3, -1)]


def test_a_small_step_in_a_large_value_keeps_its_digits():
    fleet = RecordingFleet(history=SMALL)
    fleet.observe_many(["a"] * 100, None, 8e9 + 4096 * (np.arange(100) > 50))
    assert set(charts_of(fleet, "a")["events"]["value"]) == {8e9, 8e9 + 4096}


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("targets", [[1.0], [np.nan] * 300, [5.0] * 300, [1e300, 1.0, -np.inf, 1e59] * 200])
def test_degenerate_streams_give_valid_json(targets, timed):
    fleet = RecordingFleet(history=SMALL)
    fleet.observe_many(["a"] * len(targets), None, targets, time=START if timed else None)
    picture = json.loads(json.dumps(picture_of(fleet, "a", by_clock=True), allow_nan=False))
    assert bool(picture["charts"]) == (not np.isnan(targets[0]))


@pytest.mark.parametrize(
    "times", [[0, 2.55e11], [-1e11, -1e11 + 60, -1e11 + 120], [START, np.nan, START + 60]]
)
def test_odd_times_still_give_a_report(times, tmp_path):
    fleet = RecordingFleet(timezone="Asia/Tokyo")
    fleet.observe_many(["a"] * len(times), None, np.arange(len(times)), time=times)
    write_report(fleet, tmp_path / "report.html")
    assert len(set(charts_of(fleet, "a")["events"]["value"]) - {None}) == len(times)


def test_state_of_format_1_has_its_verdicts_and_alerts_without_a_history(tmp_path):
    with tarfile.open(FIXTURES / "format-1.tar.xz") as archive:
        fleet = RecordingFleet.load(archive.extractfile("fleet.state").read())
    write_report(fleet, tmp_path / "report.html")
    pictures = [picture_of(fleet, key, by_clock=True) for key in fleet]
    assert all(picture["headline"] for picture in pictures)
    assert any("event" in alert["when"] for picture in pictures for alert in picture["alerts"])


def test_a_plain_fleet_is_refused_a_report(tmp_path):
    with pytest.raises(TypeError, match="needs a RecordingFleet"):
        write_report(Fleet(), tmp_path / "report.html")


@pytest.mark.system
def test_ten_million_rows_keep_their_spike_in_under_ten_megabytes(tmp_path):
    fleet, keys = RecordingFleet(history=ONE_STREAM), np.zeros(500_000, int)
    for part in range(20):
        X, y = stream(len(keys), part)
        y[123_456] += 40 * (part == 7)
        fleet.observe_many(keys, X, y)
    write_report(fleet, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    events = charts_of(fleet, "0")["events"]
    assert events["x"][np.argmax(events["value"])] == 3_623_456
    assert len(fleet.history.pasts["0"].marks) <= MAX_MARKS


def test_many_streams_with_long_keys_stay_under_ten_megabytes(tmp_path):
    fleet = RecordingFleet(history=Limits(200, 512, np.inf, 1))
    X, y = stream(200 * 500)
    fleet.observe_many([f"{'<' * 200}{row % 200}" for row in range(len(y))], X, y)
    fleet.observe_many([f"{'<' * 200}-{row}" for row in range(3000)], X[:3000], y[:3000])
    write_report(fleet, tmp_path / "report.html")
    assert 8_000_000 < (tmp_path / "report.html").stat().st_size < 10_000_000


def test_a_text_enum_is_the_key_that_its_value_is():
    key, fleet = Enum("Key", {"ETA": "eta"}, type=str).ETA, RecordingFleet()
    fleet.observe(key, None, 1.0)
    fleet.predict(key, id=1)
    assert fleet.label(key, 1, 2.0) == "scored"
    assert list(fleet.history.pasts) == ["eta"]
