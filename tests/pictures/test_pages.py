"""Both pages, made as users make them, in headless Chromium."""

import subprocess
import sys

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.service.harness import Server, environment

pytestmark = pytest.mark.system
expect.set_options(timeout=60_000)

CHARTS = ("target", "regret", "recent", "radii", "coefficients")
KEY = '</script><img src=x onerror=alert(1)> "a/b" #&é'
FEATURE = "<a href='x'>f</a>&amp;$x$"


def online(*arguments, cwd):
    command = [sys.executable, "-m", "online", *arguments]
    return subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)


def events(keys, rows=900):
    """The last key changes at its row 600."""
    rng = np.random.default_rng(0)
    x, step = rng.normal(size=rows * len(keys)), np.repeat(np.arange(rows), len(keys))
    frame = pd.DataFrame({"key": keys * rows, FEATURE: x, "y": 2 * x + rng.normal(size=len(x))})
    frame["y"] += 4 * ((frame["key"] == keys[-1]) & (step >= 600))
    return frame


def as_events(frame):
    return [{"key": key, "x": {FEATURE: x}, "y": y} for key, x, y in frame.itertuples(index=False)]


def legend(page, chart):
    return page.locator(f"#{chart} .legendtext")


def assert_drawn(page):
    for chart in CHARTS:
        expect(page.locator(f"#{chart} .scatterlayer path.js-line").first).to_be_attached()
    expect(legend(page, "regret")).to_have_text(["regret", "Theorem 3", "Theorem 4"])
    expect(legend(page, "recent")).to_have_text(["floor", "learning", "excess", "loss"])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def assert_text_stays_text(page):
    expect(page.locator("#name .key")).to_have_text(KEY)
    expect(legend(page, "coefficients")).to_have_text([FEATURE])
    expect(page.locator("#coefficient-table")).to_contain_text(FEATURE)
    assert page.locator("img, main a").count() == 0


def x_range(page, chart):
    return page.locator(f"#{chart}").evaluate("node => node.layout.xaxis.range")


def zoom_in(page):
    area = page.locator("#target .nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + 0.4 * box["width"], middle)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], middle, steps=4)
    page.mouse.up()


def until(page, condition):
    for _ in range(600):
        if condition():
            return
        page.wait_for_timeout(100)
    pytest.fail("waited in vain")


def test_the_demo_writes_a_report_with_its_drift(visit, tmp_path):
    url = (tmp_path / "online-demo.html").as_uri()
    assert url in online("demo", cwd=tmp_path).stderr
    for width in (360, 1300):
        page = visit(url, width, offline=True, timezone_id="Asia/Tokyo")
        assert_drawn(page)
    expect(page.locator("h1")).to_contain_text("changed")
    expect(page.locator("#fleet")).to_be_hidden()
    expect(legend(page, "target").filter(has_text="excess_loss alert")).to_be_visible()
    expect(page.locator("#alerts")).to_contain_text("2022-04-27")

    whole = x_range(page, "radii")
    assert whole[0].startswith(
        "2022-03-20 10:00"
    )  # the file's first time in UTC, whatever the browser's zone
    zoom_in(page)
    until(page, lambda: x_range(page, "radii") == x_range(page, "target") != whole)
    box = page.locator("#target").bounding_box()
    page.wait_for_timeout(400)  # or the drag would count as the first of the clicks
    page.mouse.dblclick(box["x"] + 300, box["y"] + 150, delay=20)
    until(page, lambda: x_range(page, "radii") == x_range(page, "target") == whole)


def test_a_report_with_keys_lists_the_worst_first(visit, tmp_path):
    events([*(f"host-{n}" for n in range(60)), KEY]).to_csv(tmp_path / "in.csv", index=False)
    result = online("run", "in.csv", "--target", "y", "--key", "key", "--report", "out.html", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "out.html").stat().st_size < 10_000_000
    page = visit((tmp_path / "out.html").as_uri(), offline=True)
    expect(page.locator("#summary")).to_have_text("1 of 61 streams is alerting.")
    assert_drawn(page)
    assert_text_stays_text(page)
    keys = page.locator("#streams .key")
    expect(keys).to_have_count(50)
    page.click("#more")
    expect(keys).to_have_count(61)

    second = keys.nth(1).text_content()
    page.fill("#search", second.upper())
    page.get_by_title(second, exact=True).click()
    expect(page.locator("h1")).to_contain_text("All is well")
    page.reload()
    expect(page.locator("#name .key")).to_have_text(second)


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


def test_a_resumed_run_draws_its_own_rows(visit, tmp_path):
    frame, arguments = (
        events(["a"]).drop(columns="key"),
        ["run", "in.csv", "--target", "y", "--state", "state"],
    )
    frame[:500].to_csv(tmp_path / "in.csv", index=False)
    online(*arguments, cwd=tmp_path).check_returncode()
    frame.to_csv(tmp_path / "in.csv", index=False)
    online(*arguments, "--report", "out.html", cwd=tmp_path).check_returncode()
    page = visit((tmp_path / "out.html").as_uri())
    assert_drawn(page)
    assert x_range(page, "target") == [500, 900]


def test_the_live_page_follows_the_service_behind_its_token(visit, tmp_path):
    with Server(tmp_path, ONLINE_TOKEN="sesame") as server:
        for path in ("/", "/live"):
            assert httpx.get(server.url + path).status_code == 401
        server.http.headers["authorization"] = "Bearer sesame"
        tag = server.http.get("/").headers["etag"]
        assert server.http.get("/", headers={"if-none-match": tag}).status_code == 304

        login = {"username": "anyone", "password": "sesame"}
        page = visit(server.url + "/", http_credentials=login)
        expect(page.locator("#empty")).to_contain_text("No events have come yet")
        frame = events(["calm", "quiet", KEY])
        server.batch(as_events(frame[:1500])).raise_for_status()
        expect(page.locator("#summary")).to_have_text("None of 3 streams is alerting.")
        page.get_by_title("calm").click()
        server.batch(as_events(frame[1500:])).raise_for_status()
        expect(page.locator("#streams .key").first).to_have_text(KEY)
        expect(page.locator("#name .key")).to_have_text("calm")

        page.locator("#streams button").first.click()
        expect(page.locator("h1")).to_have_text("The stream has changed.")
        assert_drawn(page)
        assert_text_stays_text(page)
        assert_drawn(visit(server.url + "/", 360, http_credentials=login))

        page.fill("#search", "CAL")
        expect(page.locator("#streams .key")).to_have_text(["calm"])
        page.get_by_title("calm").click()
        expect(page.locator("#name .key")).to_have_text("calm")
        zoom_in(page)
        until(page, lambda: x_range(page, "regret")[0] > 0)
        zoomed = x_range(page, "target")
        server.post("calm", "observe", x={FEATURE: 0.0}, y=0.0).raise_for_status()
        expect(page.locator("#figures dd").first).to_have_text("901")
        assert x_range(page, "target") == zoomed

        server.stop()
        expect(page.locator("#connection")).to_contain_text("does not answer")
        server.start().http.headers["authorization"] = "Bearer sesame"
        expect(page.locator("#connection")).to_contain_text("Updated")
        server.http.delete("/v1/streams/calm").raise_for_status()
        expect(page.locator("#empty")).to_have_text('There is no stream "calm".')


def test_daily_terms_that_join_late_do_not_flatten_the_coefficients(visit, tmp_path):
    minutes = np.arange(4000)
    y = 20 * np.sin(2 * np.pi * minutes / 1440) + np.random.default_rng(0).normal(size=4000)
    frame = pd.DataFrame({"time": np.datetime64("2026-01-01T00:00") + minutes, "y": y})
    frame.to_csv(tmp_path / "in.csv", index=False)
    online("run", "in.csv", "--target", "y", "--report", "out.html", cwd=tmp_path).check_returncode()
    page = visit((tmp_path / "out.html").as_uri())
    assert_drawn(page)
    expect(page.locator("#title")).to_have_text("in.csv")
    low, high = page.locator("#coefficients").evaluate("node => node.layout.yaxis.range")
    assert 0.1 < high - low < 100
