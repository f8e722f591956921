"""The service's own metrics. Those of the streams come from `online.export`."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from online.storage.store import Store

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class RequestMetrics(Collector):
    """Only the event loop records, so the locks of prometheus-client's own types would be wasted."""

    def __init__(self) -> None:
        self._answers: Counter[tuple[str, int]] = Counter()
        self._buckets: defaultdict[str, list[int]] = defaultdict(lambda: [0] * (len(BUCKETS) + 1))
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def record(self, route: str, status: int, seconds: float) -> None:
        self._answers[route, status] += 1
        self._seconds[route] += seconds
        self._buckets[route][bisect_left(BUCKETS, seconds)] += 1

    def collect(self) -> Iterator[Metric]:
        answers = CounterMetricFamily("online_requests", "Requests answered.", labels=["route", "code"])
        for (route, status), count in dict(self._answers).items():
            answers.add_metric([route, str(status)], count)
        latency = HistogramMetricFamily(
            "online_request_duration_seconds", "From a request's headers to its answer.", labels=["route"]
        )
        for route, counts in dict(self._buckets).items():
            buckets = zip([*map(str, BUCKETS), "+Inf"], accumulate(list(counts)), strict=True)
            latency.add_metric([route], list(buckets), self._seconds[route])
        yield from (answers, latency)


class StoreMetrics(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        store, counts = self._store, self._store.state.counts
        for name, meaning, value in (
            ("storage_writable", "0 while commits fail, as on a full disk.", not store.fault),
            ("storage_log_bytes", "The log that a restart would replay.", store.upkeep.log_bytes),
            ("storage_bytes", "The size of the database file.", store.database.path.stat().st_size),
        ):
            yield GaugeMetricFamily(f"online_{name}", meaning, value)
        for name, meaning, value in (
            ("storage_commits", "Groups of requests committed.", store.commits),
            ("storage_checkpoints", "Checkpoints completed.", store.upkeep.checkpoints),
            ("duplicate_events", "Events left out because of their id.", counts["duplicate_events"]),
            ("refused_lines", "Lines that a batch or a source skipped as bad.", counts["refused_lines"]),
        ):
            yield CounterMetricFamily(f"online_{name}", meaning, value)
