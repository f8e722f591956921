"""Reports, made as users make them and opened as file:// in headless Chromium."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from online.export.history import ONE_STREAM
from online.export.html import write_report
from online.export.recording import RecordingFleet
from tests.pictures.browsing import (
    CHARTS,
    KEY,
    START,
    assert_drawn,
    assert_text_stays_text,
    axis_range,
    drag,
    drawn,
    falling,
    legend,
    metric,
    online,
    regression,
    report_on,
    run_report,
    spot,
    spot_at,
    times_shown,
    until,
)

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def fall(tmp_path_factory):
    """Two weeks of minutes, with a fall from 50 to 5 on 10 March from 08:00 to 08:15."""
    return report_on(tmp_path_factory.mktemp("fall"), falling(metric(20_160), 12_000, 12_015))


@pytest.fixture(scope="module")
def estate(tmp_path_factory):
    """300 hosts. One had an outage of 17 hours, and another stops four days early."""
    hosts = [metric(2016, f"host-{n}", "5min", seed=n) for n in range(300)]
    hosts[144], hosts[200] = falling(hosts[144], 1300, 1300 + 17 * 12, to=0), hosts[200][: 3 * 288]
    return report_on(tmp_path_factory.mktemp("estate"), *hosts)


def test_the_demo_tells_each_of_its_three_drops_or_marks_it_as_warm_up(visit, tmp_path):
    url = (tmp_path / "online-demo.html").as_uri()
    assert url in online("demo", cwd=tmp_path).stderr
    for width in (360, 1300):
        page = visit(url, width, offline=True, timezone_id="Asia/Tokyo")
        assert_drawn(page)
    expect(page.locator("#fleet")).to_be_hidden()
    for day in ("2022-03-29", "2022-04-27"):
        expect(page.locator("#verdict")).to_contain_text(day)
    shapes = page.locator("#target").evaluate("node => node.layout.shapes")
    [warm_up] = [shape for shape in shapes if "label" in shape]
    assert "2022-03-24" in page.inner_text("#verdict") or warm_up["x1"] > "2022-03-25"
    # The file's first time is 11:00+01:00, and its last has +02:00. The browser's zone does not matter.
    expect(page.locator("#target .xtitle")).to_have_text("time (UTC+02:00)")
    assert times_shown(page)[0] == pd.Timestamp("2022-03-20 12:00")


def test_the_first_screen_tells_a_brief_fall(visit, fall):
    page = visit(fall)
    expect(page.locator("h1")).to_contain_text(re.compile(r"a fall, from 2026-03-10 08:00 to 08:15 UTC"))
    for part in ("#verdict", "#target", "#alerts"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    expect(page.locator("#alerts .badge")).to_have_text(["fall"])
    value = drawn(page, "value")
    assert value["2026-03-10 07:59"] > 45 > 10 > value["2026-03-10 08:00"]
    assert value["2026-03-10 08:14"] < 10 < 45 < value["2026-03-10 08:15"]
    assert drawn(page, "expected")["2026-03-10 08:14"] == pytest.approx(50, abs=2)
    assert not re.search(r"excess_loss|\b1 events|\de\+\d", page.inner_text("main"))


def test_a_gap_is_told_and_breaks_the_line(visit, tmp_path):
    page = visit(report_on(tmp_path, metric(20_160).drop(range(9001, 12_000))))
    expect(page.locator("h1")).to_contain_text(
        "no events for 2 d 2 h, from 2026-03-08 06:00 to 2026-03-10 08:00 UTC"
    )
    value = drawn(page, "value")["2026-03-08 06:00":"2026-03-10 08:00"]
    assert value.isna().tolist() == [False, True, False]
    expect(page.locator("#target .scatterlayer .trace").nth(2).locator("path.js-line")).to_have_count(2)


def test_an_alert_just_after_a_gap_has_its_own_time(visit, tmp_path):
    page = visit(report_on(tmp_path, falling(metric(20_160), 12_001, 12_030).drop(range(9001, 12_000))))
    expect(page.locator("#alerts button")).to_contain_text("2026-03-10 08:01 to")
    assert 0 <= (drawn(page, "fall").index[0] - pd.Timestamp("2026-03-10 08:01")).total_seconds() < 300


def test_irregular_events_and_their_alerts_are_drawn_at_their_own_times(visit, tmp_path, data_dir):
    file = data_dir / "metrics" / "TravelTime_387.csv"
    page = visit(run_report(tmp_path, file, "--target", "value"))
    truth = pd.read_csv(file, parse_dates=["timestamp"], index_col="timestamp")["value"]
    assert drawn(page, "value").dropna().to_dict() == truth.to_dict()
    onsets = [
        pd.Timestamp(text.removeprefix("since ")[:16])
        for text in page.locator("#alerts button").all_inner_texts()
    ]
    assert onsets
    assert set(onsets) <= set(truth.index)


def test_a_spike_is_drawn_under_its_alert_and_hovering_gives_its_value(visit, tmp_path, data_dir):
    file = data_dir / "metrics" / "Twitter_volume_AMZN.csv"
    peak = pd.read_csv(file, parse_dates=["timestamp"], index_col="timestamp")["value"].idxmax()
    page = visit(run_report(tmp_path, file, "--target", "value"))
    assert (drawn(page, "value").idxmax(), drawn(page, "value").max()) == (peak, 1673)
    for hours in (24, 2):
        drag(page, *(spot_at(page, peak + pd.Timedelta(hours=side * hours)) for side in (-1, 1)))
    page.mouse.move(*spot_at(page, peak))
    label = page.locator("#target .hoverlayer")
    expect(label).to_contain_text(f"{peak} UTC")
    expect(label).to_contain_text(re.compile(r"value : 1,673"))
    expect(label).to_contain_text(re.compile(r"band [-\d.,]+ to [\d.,]+"))
    shapes = page.locator("#target").evaluate("node => node.layout.shapes")
    assert any(pd.Timestamp(s["x0"]) <= peak <= pd.Timestamp(s["x1"]) for s in shapes)


def test_an_outage_that_ended_heads_the_list_and_a_host_that_stopped_follows(visit, estate):
    page = visit(estate)
    rows = page.locator("#streams button")
    expect(rows.first).to_contain_text(re.compile("host-144.*had an incident.*fall, 17 h"))
    expect(page.locator("h1")).to_contain_text("2026-03-06 12:20")
    assert_drawn(page)
    expect(page.locator("#summary")).to_contain_text("1 stopped early")
    page.get_by_title("host-200").click()
    expect(page.locator("h1")).to_have_text(
        "It stopped at 2026-03-04 23:55 UTC, 4 d before the end of the input."
    )


def test_every_stream_of_a_large_report_opens(visit, estate):
    page = visit(estate)
    for _ in range(3):
        page.click("#more")
    expect(page.locator("#streams button")).to_have_count(300)
    expect(page.locator("#more")).to_be_hidden()
    for place in (100, 299):
        row = page.locator("#streams button").nth(place)
        row.click()
        expect(page.locator("#name .key")).to_have_text(row.get_attribute("title"))
        expect(page.locator("#figures dd").first).to_have_text("2,016")
        expect(page.locator("h1")).not_to_be_empty()
        assert drawn(page, "value").mean() == pytest.approx(50, abs=1)
    page.goto(f"{estate}#stream=host-300")
    expect(page.locator("#empty")).to_have_text('There is no such stream as "host-300".')


def test_search_forgives_spaces_reads_labels_and_takes_enter(visit, tmp_path):
    fleet = RecordingFleet()
    fleet.observe_many(["api", "cart", "db"], None, [1, 2, 3])
    fleet.set_labels("db", {"team": "Storage"})
    write_report(fleet, tmp_path / "out.html")
    page = visit((tmp_path / "out.html").as_uri())
    for search, key in {"CART ": "cart", "team=stor": "db"}.items():
        page.fill("#search", search)
        expect(page.locator("#streams .key")).to_have_text([key])
        page.press("#search", "Enter")
        expect(page).to_have_url(re.compile(f"stream={key}"))
        expect(page.locator("#name .key")).to_have_text(key)
    expect(page.locator("#streams button")).to_contain_text(re.compile("1 event$"))


def test_an_alert_is_reached_read_and_left_by_keyboard(visit, fall):
    page = visit(fall)
    whole = times_shown(page)
    expect(page.locator(".hint")).to_contain_text("Drag to zoom")
    reached = []
    while "Zoom to this alert" not in reached:
        assert len(reached) < 15
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.title || document.activeElement.ariaLabel"))
    assert "Value and expected band" in reached
    page.keyboard.press("Enter")
    expect(page.locator("#reading")).to_contain_text("2026-03-10 08:00")
    first, last = times_shown(page)
    assert first < pd.Timestamp("2026-03-10 08:00") < last < first + pd.Timedelta(hours=8)
    page.keyboard.press("+")
    page.keyboard.press("ArrowRight")
    assert times_shown(page) == pytest.approx([first + (last - first) / 2, last], abs=pd.Timedelta("1s"))
    page.keyboard.press("Escape")
    assert times_shown(page) == whole


def test_an_alert_is_reached_read_and_left_by_touch(visit, fall):
    page = visit(fall, 390, has_touch=True, is_mobile=True)
    whole = times_shown(page)
    expect(page.get_by_text("Zoom with the buttons")).to_be_visible()
    page.tap("#alerts button")
    expect(page.locator("#reading")).to_contain_text("2026-03-10 08:00")
    expect(page.locator("#target")).to_be_in_viewport()
    page.touchscreen.tap(*spot_at(page, "2026-03-10 08:07"))
    expect(page.locator("#target .hoverlayer")).to_contain_text(re.compile(r"value : \d\."))
    page.get_by_text("Reset zoom").tap()
    assert times_shown(page) == whole


def test_y_fits_a_dragged_range_and_a_double_click_on_any_chart_resets_all(visit, fall):
    page = visit(fall)

    def ranges():
        return [axis_range(page, chart, axis) for chart in CHARTS for axis in "xy"]

    whole = ranges()
    assert axis_range(page, axis="y")[0] < 5
    drag(page, spot(page, 0.2), spot(page, 0.4))
    low, high = axis_range(page, axis="y")
    assert 40 < low < 48.5 < 51.5 < high < 60
    assert len({tuple(axis_range(page, chart)) for chart in CHARTS}) == 1
    page.wait_for_timeout(400)  # or the drag would count as the first of the clicks
    page.mouse.dblclick(*spot(page, 0.5, "regret"), delay=20)
    until(page, lambda: ranges() == whole)


def test_users_text_stays_text(visit, tmp_path):
    regression(["calm", KEY]).to_csv(tmp_path / "in.csv", index=False)
    page = visit(run_report(tmp_path, "in.csv", "--target", "y", "--key", "key"), offline=True)
    expect(page.locator("#summary")).to_contain_text(re.compile("Of 2 streams, 1 is (paging|alerting)"))
    assert_drawn(page)
    assert_text_stays_text(page)
    expect(page.locator("#alerts button").first).to_contain_text("since event 84")
    page.get_by_title("calm").click()
    page.reload()
    expect(page.locator("h1")).to_contain_text("All is well")


def test_long_feature_names_can_be_told_apart(visit, tmp_path):
    names = [f"customer_lifetime_value_rolling_average_of_the_last_{days}_days" for days in (30, 90)]
    X, fleet = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=names), RecordingFleet()
    fleet.observe_many(["a"] * 600, X, X @ [2, 1] + metric(600)["y"])
    write_report(fleet, tmp_path / "out.html")
    expect(legend(visit((tmp_path / "out.html").as_uri()), "coefficients")).to_have_text(names)


def test_a_watched_model_shows_its_error_versions_inputs_and_segments_before_the_papers(visit, tmp_path):
    rng, fleet, later = np.random.default_rng(0), RecordingFleet(history=ONE_STREAM), np.arange(6000) >= 4000
    X = pd.DataFrame(
        {"rain": rng.normal(size=6000), "city": rng.choice(["Oslo", "Rome", "Bern", "Riga"], 6000)}
    )
    prediction = 20 + 2 * X["rain"]
    y = prediction + rng.normal(size=6000) + 6 * later * (X["city"] == "Oslo")
    X.loc[5500:, "rain"] = np.nan
    times, versions = pd.date_range(START, periods=6000, freq="1min"), np.where(later, "v2", "v1")
    fleet.observe_many(["eta"] * 6000, X, y, prediction, times, versions)
    fleet.observe_many(["load"] * 300, None, metric(300)["y"])
    fleet.observe("silent", None, np.nan)
    write_report(fleet, tmp_path / "out.html")
    page = visit((tmp_path / "out.html").as_uri())
    for key, charts in {"load": ["target"], "silent": [], "eta": ["error"]}.items():
        page.get_by_title(key, exact=True).click()
        expect(page.locator("#name .key")).to_have_text(key)
        assert page.locator("#zoom ~ .chart:visible").evaluate_all("all => all.map(({id}) => id)") == charts
    mae = fleet.report("eta").recent["24h"].mae
    expect(page.locator("#figures")).to_contain_text(f"MAE, last 24 h{mae:.3g}")
    expect(page.locator("#figures")).to_contain_text("A correction cuts the loss by")
    expect(page.locator("#versions-table")).to_contain_text(re.compile("v2.*MAE of v1: worse"))
    expect(page.locator("#inputs-table tr").nth(1)).to_contain_text("rainmissing")
    expect(page.locator("#segments-table tr").nth(1)).to_contain_text("city = Oslo")
    tops = [
        page.locator(part).bounding_box()["y"]
        for part in ("#error", "#alerts", "#model", "#target", "#papers")
    ]
    assert tops == sorted(tops)


def test_a_resumed_run_still_has_its_charts_and_alerts_from_before(visit, tmp_path):
    frame, flags = (
        falling(metric(3000), 1500, 1530).drop(columns="key"),
        ["--target", "y", "--state", "state"],
    )
    frame[:1520].to_csv(tmp_path / "in.csv", index=False)
    online("run", "in.csv", *flags, cwd=tmp_path).check_returncode()
    frame.to_csv(tmp_path / "in.csv", index=False)
    page = visit(run_report(tmp_path, "in.csv", *flags))
    assert_drawn(page)
    assert drawn(page, "value").to_dict() == frame.set_index("time")["y"].to_dict()
    expect(page.locator("#alerts button")).to_contain_text("2026-03-03 01:00 to 01:")


def test_rows_that_were_left_out_are_in_the_verdict(visit, tmp_path):
    frame = metric(3000).drop(columns="key").astype({"y": object})
    frame.loc[2500:2559, "y"] = "oops"
    frame.to_csv(tmp_path / "in.csv", index=False)
    page = visit(run_report(tmp_path, "in.csv", "--target", "y"))
    expect(page.locator("h1")).to_contain_text(re.compile("^No alert is firing, but .*60"))


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("in.csv", "both the input and --report"),
        ("out.csv", "end in .html"),
        ("no/out.html", "folder is missing"),
    ],
)
def test_a_bad_report_path_is_refused_before_any_row_is_learnt(tmp_path, path, cause):
    (tmp_path / "in.csv").write_text("y\n1\n2\n")
    result = online("run", "in.csv", "--target", "y", "--state", "state", "--report", path, cwd=tmp_path)
    assert (result.returncode, cause in result.stderr) == (1, True)
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]


def test_daily_terms_that_join_late_do_not_flatten_the_coefficients(visit, tmp_path):
    frame = metric(4000)
    frame["y"] += 20 * np.sin(2 * np.pi * frame.index / 1440)
    low, high = axis_range(visit(report_on(tmp_path, frame)), "coefficients", "y")
    assert 0.1 < high - low < 100
