"""What the browser tests share: inputs as users make them, and ways to read and handle a chart."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from online.export.history import MANY_STREAMS, ONE_STREAM
from online.export.html import write_report
from online.export.recording import RecordingFleet
from tests.service.harness import environment

expect.set_options(timeout=20_000)

CHARTS = ("target", "regret", "recent", "radii", "coefficients")
KEY = '</script><img src=x onerror=alert(1)> "a/b" #&é'
FEATURE = "<a href='x'>f</a>&amp;$x$"
START = pd.Timestamp("2026-03-02")


def online(*arguments, cwd):
    command = [sys.executable, "-m", "online", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)


def run_report(folder, file, *flags):
    result = online("run", file, *flags, "--report", "out.html", cwd=folder)
    assert result.returncode == 0, result.stderr
    return (folder / "out.html").as_uri()


def metric(rows, key="requests", step="1min", seed=0):
    """A steady 50, with noise."""
    y = np.random.default_rng(seed).uniform(48, 52, rows).round(2)
    return pd.DataFrame({"key": key, "time": pd.date_range(START, periods=rows, freq=step), "y": y})


def falling(frame, first, stop, to=5):
    """The rows from `first` to before `stop` are near `to`."""
    return frame.assign(y=(frame["y"] - (50 - to) * frame.index.isin(range(first, stop))).round(2))


def report_on(folder, *frames):
    frame, fleet = pd.concat(frames), RecordingFleet(history=MANY_STREAMS if frames[1:] else ONE_STREAM)
    fleet.observe_many(frame["key"], None, frame["y"], time=frame["time"])
    write_report(fleet, folder / "out.html")
    return (folder / "out.html").as_uri()


def regression(keys, rows=900):
    """The last key has changed in its last 60 rows."""
    rng = np.random.default_rng(0)
    x, step = rng.normal(size=rows * len(keys)), np.repeat(np.arange(rows), len(keys))
    frame = pd.DataFrame({"key": keys * rows, FEATURE: x, "y": 2 * x + rng.normal(size=len(x))})
    frame["y"] += 8 * ((frame["key"] == keys[-1]) & (step >= rows - 60))
    return frame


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
    assert page.locator("img, #stream a").count() == 0


def axis_range(page, chart="target", axis="x"):
    return page.locator(f"#{chart}").evaluate(f"node => node.layout.{axis}axis.range")


def times_shown(page):
    return [pd.Timestamp(end) for end in axis_range(page)]


def drawn(page, name):
    """A line of the first chart, by its x."""
    x, y = page.locator("#target").evaluate(
        "(node, name) => node.data.filter((trace) => trace.name === name).flatMap(({x, y}) => [x, y])", name
    )
    return pd.Series(y, pd.to_datetime(x) if isinstance(x[0], str) else x, float)


def spot(page, part, chart="target"):
    """The screen's x and y, this part of the way across a chart."""
    area = page.locator(f"#{chart} .nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    return box["x"] + part * box["width"], box["y"] + box["height"] / 2


def spot_at(page, time):
    first, last = times_shown(page)
    return spot(page, (pd.Timestamp(time) - first) / (last - first))


def drag(page, start, stop):
    before = axis_range(page)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*stop, steps=4)
    page.mouse.up()
    until(page, lambda: before != axis_range(page, "regret"))


def until(page, condition):
    for _ in range(200):
        if condition():
            return
        page.wait_for_timeout(100)
    pytest.fail("waited in vain")
