from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from online import Monitor
from online.cli.flags import NOT_FLAGS
from online.sources.files import feed
from online.tracking.settings import FleetSettings

RUN = ("run", "in.csv", "--target", "y")


def report_of(monitor):
    return monitor.report().model_dump(mode="json")


@pytest.mark.parametrize("alpha", [1, 1.5, 2])
def test_the_command_gives_what_python_gives(online, events, monkeypatch, alpha):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 30_000)
    events.write_csv("in.csv")
    monitor = Monitor(alpha=alpha)
    scores = monitor.score_many(events.select("a", "b"), events["y"])
    result = online(*RUN, "--exclude", "guess", "--alpha", alpha, "--json", "--output", "out.csv")
    assert (result.status, result.streams) == (0, {"y": report_of(monitor)})
    written = pl.read_csv("out.csv")
    assert written["line"].to_list() == list(range(2, 2002))
    np.testing.assert_array_equal(written["prediction"], scores.prediction)
    np.testing.assert_array_equal(written["loss"], scores.loss)


def test_flags_reach_the_settings_whatever_the_headers_case(online, events):
    frame = events.select("y", hour=pl.int_range(2000) % 5, a="a")
    frame.rename({"hour": "Hour"}).write_csv("in.csv")
    monitor = Monitor(
        "regression", memory=500, lags=2, categorical=["hour"], interactions=["hour*a"], bounds=(0, None)
    )
    monitor.observe_many(frame.drop("y"), frame["y"])
    flags = "--model regression --memory 500 --lags 2 --categorical hour --interactions hour*a --bounds 0,"
    assert online(*RUN, *flags.split(), "--no-seasons", "--json").streams["y"] == report_of(monitor)


def test_every_setting_is_a_flag(online):
    flags = online("run", "--help").out.split()
    assert [
        name for name in FleetSettings.model_fields if f"--{name.replace('_', '-')}" not in flags
    ] == list(NOT_FLAGS)


def test_the_help_groups_the_options(online):
    words = online("run", "--help").words
    assert "Columns: --target" in words
    assert "Prometheus and Kafka: --prometheus" in words


def test_the_summary_gives_a_verdict_and_the_usable_radius_first(online, events):
    events.head(1500).write_csv("in.csv")
    flags = (*RUN, "--features", "a,b", "--fail-on-alert")
    result, report = online(*flags), online(*flags, "--json").streams["y"]
    lines = result.out.splitlines()
    assert (result.status, lines[0]) == (0, "y: 1,500 events. Status: ok.")
    assert lines[1].startswith("All is well")
    assert result.words.index(f"within {report['risk_radius']:.4g} of the best") < result.words.index("ERM")
    assert f"Loss {report['loss']:,.0f}" in result.words
    assert result.words.index("No alert fired.") < result.words.index("Features: a, b.")


def test_an_alert_is_placed_in_its_own_stream_and_can_fail_the_run(online, events, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 50_000)
    times = [datetime(2024, 1, 1) + timedelta(minutes=row) for row in range(2000)]
    broken = events.with_columns(shop=pl.lit("broken"), at=pl.Series(times)).with_row_index()
    broken[100, "y"] = None
    sound = broken.with_columns(shop=pl.lit("sound"), y=pl.col("y") - 3 * (pl.col("index") >= 1500))
    pl.concat([sound, broken]).sort("index", maintain_order=True).write_csv("in.csv")
    flags = (*RUN, "--prediction", "guess", "--key", "shop")
    result = online(*flags, "--json")
    assert result.status == 0
    assert {alert["stream"] for alert in result.alerts} == {"broken"}
    start = next(alert for alert in result.alerts if alert["kind"] == "excess_loss")["start"]
    assert 1500 <= start < 1600
    summary = online(*flags, "--fail-on-alert")
    assert summary.status == 3
    assert "3,998 events, 2 skipped" in summary.words
    assert (
        f"in broken at {times[start]:%Y-%m-%d %H:%M} UTC, line {2 * start + 3:,}, still firing"
        in summary.words
    )
    table = [line.split() for line in summary.out.splitlines()[4:6]]
    assert [(row[0], row[-1]) for row in table] == [("paging", "broken"), ("ok", "sound")]


def test_each_key_gets_what_it_would_alone(online, events):
    frame = events.select("a", "y", k=pl.int_range(2000) % 3)
    frame.write_parquet("in.parquet")
    streams = online("run", "in.parquet", "--target", "y", "--key", "k", "--json").streams
    for (key,), part in frame.group_by("k"):
        monitor = Monitor()
        monitor.observe_many(part.select("a"), part["y"])
        assert streams[str(key)] == report_of(monitor)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv --target z", "no column 'z'"),
        ("in.csv --target y --alpha 2.5", "alpha must be between 1 and 2"),
        ("in.csv --target y --lags many", "lags"),
        ("in.csv --target y --memory 50", "memory applies only"),
        ("in.csv --target y --bounds 1", "LOW,HIGH"),
        ("in.csv --target y --encoding nope", "--encoding"),
        ("in.csv --target y --encoding hex", "--encoding"),
        ("in.csv --target y --date-format soon", "--date-format"),
        ("in.csv --target y --features x --exclude x", "not both"),
        ("in.csv --target y --output in.csv", "both the input and --output"),
        ("in.csv --target y --output no/out.csv", "no folder"),
        ("in.csv --target y --state empty.csv", "empty.csv"),
        ("in.csv --target y --key x --max-streams 1", "max_streams"),
        ("--prometheus localhost --query up --missing 0", "--missing needs a file"),
        ("kafka://localhost/events --follow", "--follow needs a file"),
        ("in.csv --target y --horizon soon", "--horizon takes"),
        ("in.csv --target y --horizon 0", "--horizon takes"),
        ("in.csv --target y --forecast next.csv", "--forecast needs --horizon"),
        ("in.csv --target y --ignore 2024-01-02T10:00", "--ignore takes"),
        ("in.csv --target y --ignore 2024-02-01,2024-01-01", "--ignore takes"),
        ("in.csv --target y --timezone Oslo", "Europe/Berlin"),
        ("in.csv --target y --prediction x --prediction y", "cannot play another part"),
        ("in.csv", "--target"),
        ("--target y", "Name a file"),
        ("empty.csv --target y", "no rows"),
        ("absent.csv --target y", "no file 'absent.csv'"),
    ],
)
def test_a_mistake_gives_one_line_and_harms_nothing(online, arguments, message):
    files = {"in.csv": "x,y\n1,2\n3,4\n", "empty.csv": "", "out.csv": "earlier results"}
    for name, text in files.items():
        Path(name).write_text(text)
    result = online("run", "--output", "out.csv", *arguments.split())
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert {name: Path(name).read_text() for name in files} == files


def test_keys_stay_text_in_a_spreadsheet_and_on_a_terminal(online):
    keys = ["=1+1", "+a", "-2+3", "@b", "a;=1", "-5", "\x1b[2Jc"]
    pl.DataFrame({"k": keys, "y": 1.5}).write_csv("in.csv")
    assert "\\x1b[2Jc" in online(*RUN, "--key", "k", "--output", "out.csv").out
    assert pl.read_csv("out.csv")["key"].to_list() == ["'=1+1", "'+a", "'-2+3", "'@b", *keys[4:]]
    assert '"a;=1"' in Path("out.csv").read_text()


def test_output_formats_agree(online, events, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 50_000)
    events[5, "y"] = None
    events.write_csv("in.csv")
    for name in ("out.parquet", "out.jsonl", "out.tsv"):
        online(*RUN, "--prediction", "guess", "--output", name)
    expected = pl.read_parquet("out.parquet")
    assert (expected.height, expected["loss"][5], expected["firing"][-1]) == (2000, None, "excess_loss")
    assert_frame_equal(pl.read_ndjson("out.jsonl", schema=expected.schema), expected)
    assert_frame_equal(pl.read_csv("out.tsv", separator="\t", schema=expected.schema), expected)


@pytest.mark.parametrize("key", [(), ("--key", "k")])
def test_a_growing_file_ends_as_one_run_would(online, events, key):
    text = events.with_columns(k=pl.int_range(2000) % 2).write_csv()
    flags = (*RUN, *key, "--json")
    for size in (20_011, 20_011, 121_500, len(text)):
        Path("in.csv").write_text(text[:size])
        settings = ("--alpha", "1.5") if size == 20_011 else ()  # later runs take it from the state
        resumed = online(*flags, *settings, "--state", "state", "--output", "parts.csv")
    assert resumed.streams == online(*flags, "--alpha", "1.5", "--output", "whole.csv").streams
    assert Path("parts.csv").read_text() == Path("whole.csv").read_text()


def test_a_refused_resume_leaves_the_state_alone(online, events):
    events.write_csv("in.csv")
    online(*RUN, "--state", "state")
    saved = Path("state").read_bytes()
    assert "alpha" in online(*RUN, "--state", "state", "--alpha", "1").err
    assert "--key" in online(*RUN, "--state", "state", "--key", "a").err
    events.reverse().write_csv("in.csv")
    assert "rewritten" in online(*RUN, "--state", "state").err
    assert Path("state").read_bytes() == saved
    assert online(*RUN, "--state", "state", "--all-new", "--json").streams["y"]["events"] == 4000


def test_rows_before_a_fault_are_kept(online):
    rows = "x,y\n" + "1.5,2\n" * 50
    Path("in.csv").write_text(rows + '"3,4\n')
    assert "line 52" in online(*RUN, "--state", "state").err
    Path("in.csv").write_text(rows + "3,4\n")
    assert "y: 51 events" in (words := online("run", "in.csv", "--target", "Y", "--state", "state").words)
    assert "took in 1 new row" in words


def test_rows_before_a_refused_batch_are_kept(online, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 204)
    Path("in.csv").write_text("k,y\n" + "a,2\n" * 50 + "b,2\n")
    flags = (*RUN, "--key", "k", "--state", "state", "--max-streams")
    assert "max_streams" in online(*flags, 1).err
    assert "took in 1 new row" in online(*flags, 2).words


def test_the_demo_finds_the_fall_in_its_real_stream(online):
    result = online("demo", "--json")
    assert [report["events"] for report in result.streams.values()] == [1268]
    assert ("excess_loss", "down") in [(alert["kind"], alert["direction"]) for alert in result.alerts]
    assert "uses the last 3 targets and the time of day and week." in online("demo").words


@pytest.mark.parametrize(
    ("name", "flags", "events", "skipped", "said"),
    [
        ("hour.csv", "--target cnt --time dteday,hr", 17379, 0, "function of 'casual', 'registered'"),
        ("AirQualityUCI.csv", "--target CO(GT) --missing -200", 7674, 1683, "Time: Date + Time."),
        ("AirQualityUCI.csv", "--target CO(GT)", 9357, 0, "pass --missing -200."),
        ("pollution.csv", "--target pm2.5", 41757, 2067, "Time: year + month + day + hour."),
        ("pollution.csv", "--target pm2.5 --time year,month,day,hour", 41757, 2067, "No (row numbers)"),
    ],
)
def test_public_files_as_they_were_saved(online, data_dir, name, flags, events, skipped, said):
    result = online("run", data_dir / "as-saved" / name, *flags.split(), "--json")
    assert [(report["events"], report["skipped"]) for report in result.streams.values()] == [
        (events, skipped)
    ]
    assert said in result.err


def test_public_streams_and_metrics(online, data_dir):
    for folder, target in (("streams", "y"), ("metrics", "value")):
        paths = sorted((data_dir / folder).glob("*.csv"))
        assert paths
        for path in paths:
            result = online("run", path, "--target", target, "--json")
            report = result.streams[target]
            assert report["events"] + report["skipped"] == len(path.read_text().splitlines()) - 1
            notes = [line for line in result.err.splitlines() if line.startswith("Note")]
            assert all("were sorted" in note for note in notes)  # one metric repeats an hour
            assert ("Time: timestamp" in result.err) == (folder == "metrics")


def test_a_candidate_may_name_a_column_that_is_left_out_by_default(online, events):
    events.select("a", n=pl.int_range(2000), y=pl.col("b") + pl.int_range(2000)).write_csv("in.csv")
    result = online("select", "in.csv", "--target", "y", "--candidate", "a", "--candidate", "n", "--alpha", 2)
    assert result.out.startswith("Best: n,")
