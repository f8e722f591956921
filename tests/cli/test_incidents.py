"""An incident in a metric's export is told, however the export was saved."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

RUN = ("run", "in.csv", "--target", "p95")
START = datetime(2024, 1, 1)


@pytest.fixture
def latency():
    """An hour at eight times the usual, from minute 2,500."""
    values = (300 + 20 * np.random.default_rng(0).normal(size=3000)).round()
    values[2500:2560] *= 8
    return pl.DataFrame({"Time": [START + timedelta(minutes=row) for row in range(3000)], "p95": values})


def without_lines(result):
    return result.streams, [alert | {"line": None} for alert in result.alerts]


@pytest.mark.parametrize("form", ["scaled units", "newest first", "shuffled"])
@pytest.mark.parametrize("flags", [(), ("--state", "state")])
def test_an_export_gives_what_the_plain_file_gives(online, latency, form, flags):
    latency.write_csv("in.csv")
    plain = online(*RUN, "--json", "--fail-on-page")
    assert plain.status == 3
    scaled = pl.when(pl.col("p95") < 1000).then(pl.format("{} ms", "p95"))
    {
        "scaled units": latency.with_columns(p95=scaled.otherwise(pl.format("{} s", pl.col("p95") / 1000))),
        "newest first": latency.reverse(),
        "shuffled": latency.sample(fraction=1, shuffle=True, seed=0),
    }[form].write_csv("in.csv")
    assert without_lines(online(*RUN, "--json", *flags)) == without_lines(plain)


@pytest.mark.parametrize("cell", ["timeout", "1,2"])
def test_all_is_not_well_if_the_incident_could_not_be_read(online, latency, tmp_path, cell):
    lines = latency.head(2500).write_csv().splitlines()
    lines[2001:2011] = [f"{line.split(',')[0]},{cell}" for line in lines[2001:2011]]
    (tmp_path / "in.csv").write_text("\n".join(lines))
    result = online(*RUN, "--report", "report.html")
    assert "All is well" not in result.words
    assert "10 rows in a row could not be used, from line 2,002." in result.words
    assert "10 rows in a row could not be used" in (tmp_path / "report.html").read_text()


def test_the_settings_of_alerts_may_change_on_a_learnt_state(online, latency):
    latency.head(2000).write_csv("in.csv")
    online(*RUN, "--state", "state")
    latency.write_csv("in.csv")
    result = online(*RUN, "--state", "state", "--false-alert-every", "1e6", "--confidence", 0.9, "--json")
    assert (result.streams["p95"]["events"], result.streams["p95"]["confidence"]) == (3000, 0.9)


def test_an_alert_is_told_with_its_times_and_whether_it_pages(online, latency):
    latency.with_columns(pl.col("Time").dt.strftime("%Y-%m-%dT%H:%M+01:00")).write_csv("in.csv")
    [alert] = [alert for alert in online(*RUN, "--json").alerts if alert["pages"]]
    fired = START + timedelta(minutes=alert["line"] - 2)
    assert alert["time"] == f"{fired.isoformat()}+01:00"
    assert 2500 <= alert["line"] - 2 < 2505
    words = online(*RUN).words
    assert "1 would page" in words
    assert f"PAGE excess_loss at {fired:%Y-%m-%d %H:%M} UTC+01:00, line {alert['line']:,}." in words


@pytest.mark.parametrize(
    ("flags", "pages"),
    [
        ("--direction up", True),
        ("--direction down", False),
        ("--min-change 1000", True),
        ("--min-change 5000", False),
        ("--ignore 2024-01-02T17:30,2024-01-02T19:00", False),
        ("--ignore 2024-01-03T02:30,2024-01-03T04:00 --timezone Asia/Tokyo", False),
        ("--ignore 2024-01-02T17:30,2024-01-02T19:00,other-*", True),
        ("--ignore 2024-01-02", False),
        ("--ignore 2023-12-24,2023-12-26", True),
    ],
)
def test_the_operator_decides_what_pages(online, latency, flags, pages):
    latency.write_csv("in.csv")
    assert online(*RUN, *flags.split(), "--fail-on-page").status == (3 if pages else 0)


def test_a_clock_that_is_in_doubt_is_pointed_out(online, latency):
    latency.write_csv("in.csv")
    assert "were taken as UTC" in online(*RUN, "--timezone", "Asia/Tokyo").words
    latency.with_columns(pl.col("Time").dt.strftime("%Y-%m-%dT%H:%M+09:00")).write_csv("in.csv")
    assert "were taken as UTC" not in online(*RUN, "--timezone", "Asia/Tokyo").words
    assert "2024-01-02 in --ignore has none" in online(*RUN, "--ignore", "2024-01-02").err


def test_a_page_can_be_ignored_after_the_fact(online, latency):
    latency.head(2530).write_csv("in.csv")
    flags = (*RUN, "--state", "state", "--fail-on-page")
    assert online(*flags).status == online(*flags).status == 3
    assert online(*flags, "--ignore", "2024-01-02T17:30,2024-01-02T19:00").status == 0
    latency.write_csv("in.csv")
    assert online(*flags).status == 0


def test_the_output_has_an_expected_value_that_does_not_follow_an_incident(online, latency):
    latency.write_csv("in.csv")
    online(*RUN, "--output", "out.parquet")
    row = pl.read_parquet("out.parquet").row(2530, named=True)
    assert row["band_lower"] < row["expected"] == pytest.approx(300, rel=0.1)
    assert row["expected"] < row["band_upper"] < 500 < row["target"]
