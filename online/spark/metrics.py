"""A streaming query's totals and alerts for Prometheus: each bucket's samples, added up on the driver."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily
from pyspark.accumulators import Accumulator, AccumulatorParam

from online.export.metrics import Families
from online.export.samples import add_fleet
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.overview import overview
from online.tracking.status import is_stale

Samples = dict[tuple[str, tuple[tuple[str, str], ...]], float]

LARGEST = {
    "fleet_last_event_timestamp_seconds",
    "fleet_capacity_used_ratio",
    "fleet_label_wait_seconds",
}  # the others add up
UNLEARNT = "fleet_unlearnt_rows_total"


class Summary(NamedTuple):
    baseline: Samples  # before the bucket's first rows in this run: a counter starts from 0 with the driver
    latest: Samples
    at: float
    gap: float = 0.0  # since the summary before


def samples_of(fleet: Fleet, max_alerts: int) -> Samples:
    families = Families()
    add_fleet(families, overview(fleet), fleet, {}, 0, max_alerts)
    samples = {
        (sample.name.removeprefix("online_"), tuple(sample.labels.items())): sample.value
        for family in families
        for sample in family.samples
    }
    for outcome in ("late", "invalid"):
        samples[UNLEARNT, (("outcome", outcome),)] = fleet.counts[f"{outcome}_rows"]
    return samples


class LatestByBucket(AccumulatorParam[dict[int, Summary]]):
    """A summary replaces the one before, so a task that Spark runs twice is not counted twice."""

    def zero(self, value: dict[int, Summary]) -> dict[int, Summary]:
        return {}

    def addInPlace(self, known: dict[int, Summary], news: dict[int, Summary]) -> dict[int, Summary]:
        for bucket, new in news.items():
            old = known.get(bucket)
            known[bucket] = new._replace(baseline=old.baseline, gap=new.at - old.at) if old else new
        return known


def _silenced(samples: Samples) -> Samples:
    """A bucket without rows cannot speak for itself. As in a `Fleet`, its streams have no data and do not page."""
    kept = {
        key: value
        for key, value in samples.items()
        if key[0] == "alert_firing" or key[0].startswith("fleet_")
    }
    streams = sum(value for (name, _), value in kept.items() if name == "fleet_streams")
    for name, labels in kept:
        if name == "fleet_streams" or name.endswith("alerts_paging"):
            kept[name, labels] = streams if labels == (("status", "no_data"),) else 0
    return kept | {("fleet_stalled_streams", ()): streams}


class Collector:
    def __init__(
        self, summaries: Accumulator, labels: dict[str, str], max_alerts: int, stale_after: float | None
    ) -> None:
        self.summaries, self.labels = summaries, labels
        self.max_alerts, self.stale_after = max_alerts, stale_after

    def describe(self) -> Iterator[Metric]:
        return iter(Families())

    def _merged(self) -> Samples:
        merged = samples_of(Fleet(), 0)  # zeros, until the first micro-batch
        for summary in list(self.summaries.value.values()):
            silent = is_stale(time.time() - summary.at, self.stale_after, summary.gap)
            for key, value in (_silenced(summary.latest) if silent else summary.latest).items():
                if key[0].endswith("_total"):
                    value -= summary.baseline.get(key, 0)
                merged[key] = (
                    max(merged.get(key, 0), value) if key[0] in LARGEST else merged.get(key, 0) + value
                )
        return merged

    def collect(self) -> Iterator[Metric]:
        merged, families = self._merged(), Families()
        stream_of = {key: dict(key[1])["stream"] for key in merged if not key[0].startswith("fleet_")}
        paging = {stream for (name, _), stream in stream_of.items() if name == "alert_paging"}
        ranked = sorted(set(stream_of.values()), key=lambda stream: (stream not in paging, stream))
        shown = set(ranked[: self.max_alerts])
        merged["fleet_unexported_alerts_paging", ()] += len(paging - shown)

        unlearnt = CounterMetricFamily(f"online_{UNLEARNT}", "Rows that were late or invalid.")
        for key, value in merged.items():
            name, labels = key[0], dict(key[1]) | self.labels
            if name == UNLEARNT:
                unlearnt.add_sample(f"online_{name}", labels, value)
            elif key not in stream_of or stream_of[key] in shown:
                families.add(name, labels, value)
        return (family for family in (*families, unlearnt) if family.samples)
