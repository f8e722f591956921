"""The health of live sources."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric


class Health(Protocol):
    @property
    def up(self) -> bool: ...

    @property
    def dropped_rows(self) -> int: ...

    @property
    def skipped_steps(self) -> int: ...


class SourceMetrics:
    def __init__(self, named_sources: Callable[[], Iterable[tuple[str, Health]]]) -> None:
        self._named_sources = named_sources

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("online_source_up", "0 while a live source fails.", labels=["source"])
        dropped = CounterMetricFamily(
            "online_source_dropped_events",
            "Events of a live source that were left out as bad.",
            labels=["source"],
        )
        skipped = CounterMetricFamily(
            "online_source_skipped_steps", "Steps at which a source's query failed.", labels=["source"]
        )
        for name, source in self._named_sources():
            up.add_metric([name], source.up)
            dropped.add_metric([name], source.dropped_rows)
            skipped.add_metric([name], source.skipped_steps)
        yield from (up, dropped, skipped)
