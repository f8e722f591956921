"""The verdict, as the command line, the pages and a notebook tell it."""

from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from online import Alert, Monitor
from online.tracking.report.verdict import verdict_of
from online.tracking.report.words import span

rng = np.random.default_rng(0)
X = pd.DataFrame({"<img src=x>&amp;": rng.normal(size=3000)})
TRUTH, NOISE, LATER = 2 * X.to_numpy()[:, 0], rng.normal(size=3000), np.arange(3000) >= 2000
START = datetime(2026, 3, 2, tzinfo=UTC)
TIMES = pd.date_range(START, periods=3000, freq="1min")


def monitor_of(*columns, **settings):
    monitor = Monitor(**settings)
    monitor.observe_many(*columns)
    return monitor


def verdict(monitor, **context):
    return verdict_of(monitor.report(), monitor.alerts, **context)


def shown(monitor):
    return ElementTree.fromstring(monitor._repr_html_())


def alert(start, end, kind="excess_loss", **fields):
    times = {"start_time": TIMES[start], "end_time": end and TIMES[end], "timed": True}
    fall = {"direction": "down", "observed": 5, "expected": 50, "message": f"Number {start}."}
    return Alert(kind=kind, start=start, end=end, **times | fall | fields)


@pytest.fixture(scope="module")
def calm():
    return monitor_of(None, 50 + NOISE, None, TIMES).report()


@pytest.mark.parametrize(
    ("rows", "y", "prediction", "headline"),
    [
        (0, TRUTH, None, "There is no usable data yet."),
        (50, TRUTH + NOISE, None, "It is too early to say."),
        (3000, TRUTH, None, "A linear model reproduces the target exactly."),
        (3000, TRUTH + NOISE, None, "All is well: no fixed linear model would have done much better."),
        (3000, TRUTH + NOISE, TRUTH, "All is well: no linear correction would have done much better."),
        (3000, TRUTH + NOISE + 1, TRUTH, "The model could be better: a correction would cut"),
        (2040, TRUTH + NOISE + 8 * LATER, None, "The value has been up since event 2,00"),
        (2400, TRUTH + NOISE * (1 + 2 * LATER), TRUTH, "The errors have been larger since event"),
    ],
)
def test_the_headline(rows, y, prediction, headline):
    page = shown(monitor_of(X[:rows], y[:rows], None if prediction is None else prediction[:rows]))
    assert page.find("p/strong").text.startswith(headline)
    assert page.find("table/tr/td").text == f"{rows:,}"


@pytest.mark.parametrize(
    ("alerts", "standing", "headline"),
    [
        (
            [
                alert(60, 62, "spike", outcome="worsened"),
                alert(62, None, began=60, began_time=TIMES[60], pages=True),
            ],
            "paging",
            "The value has been down since 2026-03-02 01:00 UTC: at worst 5 where 50 was expected.",
        ),
        (
            [alert(60, 90, outcome="worsened"), alert(90, 1080, outcome="recovered")],
            "ended",
            "There was one incident: a fall, from 2026-03-02 01:00 to 18:00 UTC (17 h). It is over.",
        ),
        (
            [alert(60, 90), alert(1400, 1500)],
            "ended",
            "There were 2 incidents, the last from 2026-03-02 23:20 to 2026-03-03 01:00 UTC. None is firing now.",
        ),
        (
            [alert(60, 70, "spike", observed=1673), alert(200, 210, "spike")],
            "spiked",
            "There were 2 spikes, the largest at 2026-03-02 01:00 UTC: 1,673 where 50 was expected.",
        ),
        (
            [alert(60, None, "input", features=["rain"])],
            "alerting",
            "The input rain has been broken since 2026-03-02 01:00 UTC.",
        ),
        (
            [alert(60, None, "version", model_version="v2", pages=True)],
            "paging",
            "Version v2 has done worse since 2026-03-02 01:00 UTC.",
        ),
        ([alert(60, 90, outcome="ignored")], "ok", "All is well"),
    ],
)
def test_alerts_are_told_as_incidents_with_dates(calm, alerts, standing, headline):
    told = verdict_of(calm, alerts)
    assert (told.standing, told.headline[: len(headline)]) == (standing, headline)


def test_the_worst_of_many_incidents_are_told_and_not_just_the_last(calm):
    alerts = [alert(10, 500, pages=True), *(alert(start, start + 5) for start in range(600, 1600, 100))]
    assert verdict_of(calm, alerts).details[1] == "2026-03-02 00:10 to 08:20 UTC: Number 10."


def test_a_brief_but_huge_incident_is_among_the_worst(calm):
    alerts = [alert(10, 15, observed=5000), *(alert(start, start + 50) for start in range(600, 1600, 100))]
    assert "Number 10." in verdict_of(calm, alerts).details[1]


def test_a_stream_that_stopped_still_has_its_incident_told(calm):
    told = verdict_of(calm, [alert(60, 90)], until=calm.last_time + timedelta(days=4))
    assert told.standing == "stopped"
    assert "a fall, from 2026-03-02 01:00 to 01:30 UTC" in told.details[0]


def test_the_clocks_times_date_an_alert_only_when_asked(calm):
    alerts = [alert(60, None, timed=False)]
    assert "since event 60" in verdict_of(calm, alerts).headline
    assert "since 2026-03-02 01:00 UTC" in verdict_of(calm, alerts, by_clock=True).headline


def test_a_calm_stream_is_dated(calm):
    dates = "2026-03-02 00:00 to 2026-03-04 01:59 UTC"
    assert (
        f"No incident from {dates}, after a warm-up of {calm.alerts_from} events."
        in verdict_of(calm, []).details
    )


def test_all_is_not_well_beside_what_was_not_seen(calm):
    holed, kept = np.where(np.arange(3000) == 700, np.nan, NOISE), np.r_[:1000, 2000:3000]
    for told, words in [
        (verdict_of(calm, [], doubts=["Sixty rows could not be used."]), "but sixty rows could not be used."),
        (verdict_of(calm, [], until=calm.last_time + timedelta(days=4)), "4 d before the end"),
        (verdict(monitor_of(None, holed)), "skipped 1 of 3,000 events"),
        (verdict(monitor_of(None, NOISE[kept], None, TIMES[kept])), "no events for 16 h 41 min"),
    ]:
        assert words in told.headline
        assert "All is well" not in told.headline


@pytest.mark.parametrize("seed", range(5))
def test_events_that_come_at_random_have_no_gap(seed):
    times = 1.7e9 + np.cumsum(np.random.default_rng(seed).exponential(600, 3000))
    assert verdict(monitor_of(None, NOISE, None, times)).standing == "ok"


def test_the_linear_floor_is_not_called_the_best_possible():
    curved = 3 * np.abs(TRUTH) + NOISE
    assert "the predictions beat every fixed linear model" in verdict(monitor_of(X, curved)).headline
    linear = verdict(monitor_of(X, curved, model="regression"))
    assert "A nonlinear one may do better." in " ".join(linear.details)


def test_a_feature_name_stays_text():
    page = shown(monitor_of(X, TRUTH + NOISE + LATER * TRUTH, TRUTH))
    assert X.columns[0] in page.find("ul/li").text
    assert page.find(".//img") is None


def test_a_span_across_a_change_of_the_clocks_names_both_zones():
    night = [datetime(2026, 3, 29, hour, tzinfo=ZoneInfo("Europe/Oslo")) for hour in (1, 4)]
    assert span(*night) == "2026-03-29 01:00 CET to 2026-03-29 04:00 CEST"
