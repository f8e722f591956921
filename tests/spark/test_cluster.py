"""On two separate executors, against a local Fleet."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prometheus_client import CollectorRegistry

from online import Fleet
from online.tracking.alerts.model import kinds_in
from tests.released import PROGRAMS
from tests.spark import checkpoints

pytestmark = pytest.mark.system

KEYS, STEPS = 12, 1600
SCHEMA = "host string, at timestamp, `cpu.load` double, zone string, y double, id bigint"
COLUMNS = {"key": "host", "order": "at", "target": "y", "features": ["cpu.load", "zone"], "keep": ["id"]}


@pytest.fixture(scope="module")
def events():
    """In order of time. Two hosts change, in the third and in the last quarter."""
    rng = np.random.default_rng(0)
    step, host = np.divmod(np.arange(KEYS * STEPS), KEYS)
    load, zone = rng.normal(size=len(step)), rng.choice(["east", "west"], len(step))
    y = host + 2 * load + (zone == "east") + rng.normal(size=len(step))
    y += 3 * ((host == 3) & (step >= 900)) + 3 * ((host == 7) & (step >= 1400))
    y[5000], load[6000] = np.nan, np.nan
    ids = pd.array(2**60 + np.arange(len(step)), "Int64")
    ids[17] = pd.NA
    at = pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(step, "min")
    hosts = [f"host {number}" for number in host]
    return pd.DataFrame({"host": hosts, "at": at, "cpu.load": load, "zone": zone, "y": y, "id": ids})


@pytest.fixture(scope="module")
def local(events):
    fleet = Fleet()
    scores = fleet.score_many(events["host"], events[["cpu.load", "zone"]], events["y"], time=events["at"])
    return fleet, scores


def deliver(rows, folder, name):
    """Shuffled, and moved into place whole."""
    folder.mkdir(exist_ok=True)
    rows.sample(frac=1, random_state=0).to_parquet(folder / f".{name}", coerce_timestamps="us", index=False)
    (folder / f".{name}").rename(folder / f"{name}.parquet")


def read(frame):
    return frame.toArrow().to_pandas(integer_object_nulls=True)


def comparable(alert):
    """A bucket's share of the page budget is not exactly a local fleet's, and a firing alert's words go on changing."""
    return alert["kind"], alert["start"], alert["start_time"], alert["end"], alert["end"] and alert["message"]


def assert_same_scores(scored, events, local, first=0):
    fleet, expected = local
    found = events[first:][["host", "at"]].merge(scored, how="left", on=["host", "at"], validate="1:1")
    assert len(scored) == len(found)
    for name in set(expected._fields) - {"firing"}:
        np.testing.assert_array_equal(found[name], getattr(expected, name)[first:])
    assert [int("excess_loss" in kinds) for kinds in found["firing"]] == list(expected.firing[first:] % 2)
    assert found["event"].tolist() == [row // KEYS for row in range(first, len(events))]
    assert pd.array(found["id"], "Int64").equals(events["id"].array[first:])
    assert (found["outcome"] == "skipped").tolist() == events["y"][first:].isna().tolist()
    assert fleet.alerts("host 3")
    assert fleet.alerts("host 7")
    for host, rows in found.groupby("host"):
        latest = {(alert["kind"], alert["start"]): alert for alerts in rows["alerts"] for alert in alerts}
        assert sorted(map(comparable, latest.values())) == sorted(
            comparable(alert.model_dump()) for alert in fleet.alerts(host)
        )


def assert_same_state(cluster, source, local, tmp_path):
    fleet, _ = local
    reports = {row.key: row for row in cluster.reports(source).collect()}
    assert reports.keys() == set(fleet)
    cluster.to_fleet(source).save(tmp_path / "state")
    loaded = Fleet.load(tmp_path / "state")
    assert loaded.settings == fleet.settings
    for key in fleet:
        expected = fleet.report(key)
        assert loaded.report(key) == expected
        assert [name for name, value in expected if value is not None and reports[key][name] is None] == []
        for name in ("status", "events", "loss", "excess_loss", "coefficients", "risk_radius", "firing"):
            assert reports[key][name] == getattr(expected, name)


def test_a_batch_equals_a_local_fleet(spark, events, local, tmp_path):
    from online.spark import SparkFleet

    deliver(events, tmp_path / "in", "all")
    rows, cluster = spark.read.parquet(str(tmp_path / "in")), SparkFleet(**COLUMNS, buckets=4)
    assert_same_scores(read(cluster.score(rows)), events, local)
    assert_same_state(cluster, rows, local, tmp_path)


def test_a_stream_equals_a_local_fleet_through_a_restart_and_a_killed_executor(
    spark, events, local, tmp_path
):
    from pyspark.errors import StreamingQueryException
    from pyspark.sql import functions as F

    from online.spark import SparkFleet

    inbox, out, checkpoint, armed = (tmp_path / name for name in ("in", "out", "checkpoint", "armed"))
    quarters = [events[start : start + len(events) // 4] for start in range(0, len(events), len(events) // 4)]
    deliver(quarters[0], tmp_path / "history", "0")

    @F.udf("boolean", useArrow=False)
    def survives(event):
        """Runs behind the stateful step, so that state has changed but is not committed."""
        if event == 1000:
            try:
                armed.rename(armed.with_name("fired"))
            except FileNotFoundError:
                return True
            pid = os.getpid()
            while b"CoarseGrainedExecutorBackend" not in Path(f"/proc/{pid}/cmdline").read_bytes():
                pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
            os.kill(pid, signal.SIGKILL)
        return True

    def start(buckets=4):
        cluster, registry = SparkFleet(**COLUMNS, buckets=buckets), CollectorRegistry()
        cluster.register(registry, name="hosts")
        history = spark.read.parquet(str(tmp_path / "history"))
        scored = cluster.score(spark.readStream.schema(SCHEMA).parquet(str(inbox)), history)
        writer = scored.where(survives("event")).writeStream.option("checkpointLocation", str(checkpoint))
        return cluster, registry, writer.start(str(out), "parquet")

    def executors():
        infos = spark.sparkContext._jsc.sc().getExecutorIds()
        return {infos.apply(i) for i in range(infos.size())}

    deliver(quarters[1], inbox, "1")
    _, _, query = start()
    query.processAllAvailable()
    query.stop()

    before = executors()
    assert len(before) == 2
    armed.touch()
    strays = pd.concat([events[100:103], events[-2:].assign(host=None)]).assign(y=1e3)
    deliver(pd.concat([quarters[2], strays]), inbox, "2")
    cluster, registry, query = start()
    query.processAllAvailable()
    assert not armed.exists()
    assert len(before - executors()) == 1
    deliver(quarters[3], inbox, "3")
    query.processAllAvailable()
    query.stop()

    scored = read(spark.read.parquet(str(out)))
    unlearnt = scored["outcome"].isin(["late", "invalid"])
    assert scored["outcome"][unlearnt].value_counts().to_dict() == {"late": 3, "invalid": 2}
    assert scored["prediction"][unlearnt].isna().all()
    assert_same_scores(scored[~unlearnt], events, local, len(quarters[0]))
    assert_same_state(cluster, checkpoint, local, tmp_path)

    def metric(name, **labels):
        return registry.get_sample_value(f"online_{name}", {"fleet": "hosts", **labels})

    firing = [key for key in local[0] if "excess_loss" in local[0].report(key).firing]
    assert "host 7" in firing
    assert metric("fleet_events_total") == len(events) // 2  # since the restart
    assert metric("fleet_unlearnt_rows_total", outcome="late") == 3
    assert metric("fleet_alerts_firing", kind="excess_loss") == len(firing)
    assert metric("fleet_streams", status="ok") + metric("fleet_streams", status="alerting") == KEYS
    assert metric("alert_firing", stream="host 7", kind="excess_loss") == 1
    assert metric("alert_paging", stream="host 7", kind="excess_loss") == 1

    deliver(events[-KEYS:], inbox, "4")
    _, _, query = start(buckets=8)
    with pytest.raises(StreamingQueryException, match="written with buckets = 4, not 8"):
        query.processAllAvailable()


def test_forecasts_equal_a_local_fleets(spark, events, local, tmp_path):
    from online.spark import SparkFleet

    deliver(pd.concat([events, events[:1].assign(host="empty", y=np.nan)]), tmp_path / "in", "all")
    rows = spark.read.parquet(str(tmp_path / "in"))
    found = read(SparkFleet(**COLUMNS, buckets=2).forecast(rows, 5, 0.8)).sort_values("step").set_index("key")
    assert "nothing to forecast" in found["refused"]["empty"]
    for key in local[0]:
        expected = local[0].forecast(key, 5, 0.8)
        np.testing.assert_array_equal(found.loc[key][["prediction", "lower", "upper"]].T, list(expected))
        np.testing.assert_array_equal(found["time"][key].dt.tz_convert(None), expected.time)


def test_a_watched_model_equals_a_local_fleets(spark, events, tmp_path):
    """With a worse release, a shadow, a feature that goes null, and an ignored window."""
    from online.spark import SparkFleet

    rows = events[events["host"].isin(["host 0", "host 3"])].reset_index(drop=True)
    late, good = rows.index > 2000, 2 * rows["cpu.load"].fillna(0) + 0.5
    rows = rows.assign(said=good + 3 * late, version=np.where(late, "v2", "v1"), other=good)
    rows.loc[2600:, "cpu.load"] = np.nan
    deliver(rows, tmp_path / "in", "all")
    fleet, source = Fleet(), spark.read.parquet(str(tmp_path / "in"))
    cluster = SparkFleet(**COLUMNS, prediction="said", model_version="version", shadows="other", buckets=1)
    for each in (fleet, cluster):
        each.ignore("host 3", rows["at"][1700], rows["at"][1900])
    columns = rows[["cpu.load", "zone"]], *(rows[name] for name in ("y", "said", "at", "version"))
    expected = fleet.score_many(rows["host"], *columns, shadows={"other": rows["other"]})

    found = rows[["host", "at"]].merge(read(cluster.score(source)), how="left", on=["host", "at"])
    for name in set(expected._fields) - {"firing"}:
        np.testing.assert_array_equal(found[name], getattr(expected, name))
    assert list(map(list, found["firing"])) == [kinds_in(bits) for bits in expected.firing]
    told = {
        (a["kind"], a["start"]): a for alerts in found["alerts"][found["host"] == "host 0"] for a in alerts
    }
    assert {"version", "input"} <= {kind for kind, _ in told}
    for alert in fleet.alerts("host 0"):
        for name in ("start_time", "model_version", "pages"):
            assert told[alert.kind, alert.start][name] == getattr(alert, name)
    for row in cluster.reports(source).collect():
        report = fleet.report(row.key).model_dump()
        assert "other" in report["versions"]
        for name in ("recent", "inputs", "segments", "versions"):
            assert row.asDict(recursive=True)[name] == report[name]


def test_a_bad_row_is_marked_and_stops_nothing(spark):
    from online.spark import SparkFleet

    rows = spark.sql("""
        SELECT * FROM VALUES
            ('a', 1d, 1d, 'east', 60d, 'scored'),
            ('a', 2d, 1d, repeat('long', 300), 120d, 'invalid'),
            ('a', 3d, 1d, 'east', 1.7e21d, 'invalid'),
            ('a', double('inf'), 1d, 'east', 180d, 'invalid'),
            ('a', null, 1d, 'east', 180d, 'invalid'),
            ('', 4d, 1d, 'east', 180d, 'invalid'),
            ('a', 5d, null, 'east', double('nan'), 'skipped'),
            ('a', 6d, 1d, null, null, 'scored')
        AS t(host, n, y, zone, seconds, expected)""")
    cluster = SparkFleet(key="host", order="n", target="y", features="zone", time="seconds", keep="expected")
    scored = read(cluster.score(rows))
    assert (len(scored), scored["outcome"].tolist()) == (8, scored["expected"].tolist())


@pytest.mark.parametrize("streaming", [False, True])
def test_shown_columns_come_back_as_they_were(spark, tmp_path, streaming):
    """Also in the hour that a change of the clocks repeats."""
    from online.spark import SparkFleet

    spark.sql("""
        SELECT 'a' AS host, timestamp_seconds(1793507400 + 1800 * id) AS at, 1.5 AS y,
            IF(id = 1, null, timestamp '9999-12-30 00:00:00Z') AS until, timestamp_ntz '9999-12-30' AS local,
            date '9999-12-30' AS day, IF(id = 1, null, 7) AS small, IF(id = 1, null, true) AS flag
        FROM range(6)""").write.parquet(str(tmp_path / "in"))
    rows = spark.read.parquet(str(tmp_path / "in"))
    cluster = SparkFleet(key="host", order="at", target="y", keep=rows.columns)
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        if streaming:
            stream = cluster.score(spark.readStream.schema(rows.schema).parquet(str(tmp_path / "in")))
            writer = stream.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
            writer.trigger(availableNow=True).start(str(tmp_path / "out"), "parquet").awaitTermination()
        scored = spark.read.parquet(str(tmp_path / "out")) if streaming else cluster.score(rows)
        assert (
            scored.select(rows.columns).toArrow().sort_by("at").to_pylist()
            == rows.toArrow().sort_by("at").to_pylist()
        )
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)


def test_wrong_columns_are_refused_on_the_driver(spark):
    from online.spark import SparkFleet

    rows = spark.sql("SELECT 'a' AS host, 1 AS n, 2.0 AS y, '2.0' AS text, array(1) AS list, 1 AS loss")
    columns = {"key": "host", "order": "n", "target": "y"}
    for change, error, message in [
        ({"target": "Y2"}, ValueError, "target column 'Y2' is not among"),
        ({"target": "text"}, TypeError, "'text' must hold numbers, not string"),
        ({"order": "text"}, TypeError, "must hold numbers or times"),
        ({"features": "list"}, TypeError, "must hold numbers or text"),
        ({"features": ["y"]}, ValueError, "cannot also be a feature"),
        ({"keep": ["loss"]}, ValueError, "its own column 'loss'"),
        ({"alhpa": 1}, ValueError, "unknown setting"),
    ]:
        with pytest.raises(error, match=message):
            SparkFleet(**columns | change).score(rows)


def test_a_checkpoint_of_format_1_opens_whole_and_goes_on(spark, tmp_path):
    from online.spark import SparkFleet

    shutil.unpack_archive(Path(__file__).with_name("checkpoint-1.tar.gz"), tmp_path, filter="data")
    checkpoint, cluster = tmp_path / "checkpoint", SparkFleet(**checkpoints.COLUMNS)
    metadata = checkpoint / "state/0/_metadata/v2/0"  # holds the folder's own address
    metadata.write_text(metadata.read_text().replace("CHECKPOINT", f"file:{checkpoint}"))
    fleet = cluster.to_fleet(checkpoint)
    for key, saved in json.loads((tmp_path / "expected.json").read_text()).items():
        for name in ("events", "loss", "excess_loss", "coefficients", "firing"):
            assert getattr(fleet.report(key), name) == saved["report"][name]
        assert [(alert.kind, alert.start, alert.end) for alert in fleet.alerts(key)] == [
            (alert["kind"], alert["start"], alert["end"]) for alert in saved["alerts"]
        ]
    assert fleet.report("host 1").firing

    checkpoints.run_one_batch(spark, cluster, checkpoint, tmp_path / "out")
    size = checkpoints.KEYS * checkpoints.STEPS
    rows = read(checkpoints.with_columns(spark.range(size, 2 * size).toDF("value"))).sort_values(
        ["host", "at"]
    )
    expected = fleet.observe_many(rows["host"], rows[["load", "zone"]], rows["y"], time=rows["at"])
    scored = read(spark.read.parquet(str(tmp_path / "out"))).sort_values(["host", "at"])
    np.testing.assert_array_equal(scored["prediction"], expected)
    assert scored["event"].min() == checkpoints.STEPS


def test_the_manual_of_release_0_1_runs_unchanged(spark, events, tmp_path, monkeypatch):
    """Only its relative paths are moved, since the JVM has a working folder of its own."""
    rows = events[: 100 * KEYS].rename(columns={"y": "latency", "cpu.load": "load"})
    deliver(rows[: 50 * KEYS], tmp_path / "history", "0")
    deliver(rows[50 * KEYS :], tmp_path / "events", "1")
    learning, _, _ = PROGRAMS["docs/spark.md"].partition("from prometheus_client")  # which takes a fixed port
    monkeypatch.chdir(tmp_path)
    try:
        exec(re.sub(r'"([\w-]+/)"', rf'"{tmp_path}/\1"', learning), {"spark": spark})
    finally:
        for query in spark.streams.active:
            query.stop()
    assert len(pd.read_parquet("scores")) == 50 * KEYS
    assert len(Fleet.load("backfill.state")) == KEYS


def test_the_example_runs_under_spark_submit(spark, events, tmp_path):
    deliver(events[: 300 * KEYS], tmp_path / "in", "all")
    example = Path(__file__).parents[2] / "examples/spark/monitor_streams.py"
    submit = [Path(os.environ["SPARK_HOME"]) / "bin/spark-submit", "--master", "local[1]"]
    for setting in ("spark.ui.enabled=false", "spark.sql.shuffle.partitions=1"):
        submit += ["--conf", setting]
    arguments = ["in", "out", "--key", "host", "--order", "at", "--target", "y", "--features", "cpu.load"]
    environment = os.environ | {"PYSPARK_DRIVER_PYTHON": sys.executable}
    subprocess.run(
        [*submit, example, *arguments, "--once", "--save", "state"], cwd=tmp_path, env=environment, check=True
    )
    assert len(pd.read_parquet(tmp_path / "out/scores")) == 300 * KEYS
    assert Fleet.load(tmp_path / "state").report("host 0").events == 300
