"""The driver's sum of its buckets, against the export of one local Fleet. No JVM is started."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from online import Fleet, export

pytestmark = pytest.mark.system  # needs the extra `spark`


def feed(fleet, keys):
    """Odd keys change."""
    for key in keys:
        y = np.random.default_rng(key).normal(size=900) + 5 * (key % 2) * (np.arange(900) > 700)
        fleet.observe_many([key] * 900, None, y)
    return fleet


def scrape(registry):
    samples = (sample for family in registry.collect() for sample in family.samples)
    return {(s.name.removeprefix("online_"), *sorted(s.labels.items())): s.value for s in samples}


def driver(max_alerts=10, age=0.0):
    from online.spark.metrics import Collector, LatestByBucket, Summary, samples_of

    summaries = {}
    for bucket, keys in [(0, [0, 1, 2]), (1, [3, 4, 5]), (1, [3, 4, 5])]:  # the last is a retried task
        latest = samples_of(feed(Fleet(), keys), max_alerts)
        news = {bucket: Summary(samples_of(Fleet(), 0), latest, time.time() - age * bucket)}
        summaries = LatestByBucket().addInPlace(summaries, news)
    registry = CollectorRegistry()
    registry.register(Collector(SimpleNamespace(value=summaries), {"fleet": "f"}, max_alerts, None))
    return scrape(registry)


def test_the_series_are_those_of_a_local_fleet():
    registry = CollectorRegistry()
    export.register(feed(Fleet(), range(6)), registry, name="f", max_streams=0)
    bands = {"value", "expected", "band_lower", "band_upper"}  # which Spark gives with each row instead
    local, merged = {key: value for key, value in scrape(registry).items() if key[0] not in bands}, driver()
    assert {key[0] for key in merged.keys() ^ local.keys()} == {"fleet_unlearnt_rows_total"}
    assert local["alert_paging", ("fleet", "f"), ("kind", "excess_loss"), ("stream", "3")] == 1
    different = {key[0] for key in local if local[key] != merged[key]}
    by_the_clock = {"fleet_last_event_timestamp_seconds", "alert_began_timestamp_seconds"}
    assert different == by_the_clock | {"fleet_capacity_used_ratio"}


def test_alert_series_are_capped_and_the_rest_counted():
    merged = driver(max_alerts=2)
    assert sum(key[0] == "alert_paging" for key in merged) == 2
    assert merged["fleet_unexported_alerts_paging", ("fleet", "f")] == 1


def test_a_silent_bucket_has_no_data_and_does_not_page():
    merged = driver(age=7200)
    assert merged["fleet_streams", ("fleet", "f"), ("status", "no_data")] == 3
    assert merged["fleet_stalled_streams", ("fleet", "f")] == 3
    assert [key[-1] for key in merged if key[0] == "alert_paging"] == [("stream", "1")]
    assert merged["fleet_alerts_paging", ("fleet", "f"), ("kind", "excess_loss")] == 1
