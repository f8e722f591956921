"""The Prometheus collector. It reads state when it is scraped, so an event costs nothing more."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import count
from weakref import WeakKeyDictionary

from prometheus_client import REGISTRY, CollectorRegistry, Metric

from online.export import samples
from online.export.labels import as_text, exportable, worker_label
from online.export.metrics import Families
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.overview import overview, overview_of_monitor
from online.tracking.fleet.roster import text_of
from online.tracking.monitor import Monitor

log = logging.getLogger("online")

DEFAULT_NAME = "default"
MAX_STREAMS = 200
MAX_ALERTS = 2000


@dataclass(eq=False)
class Registration:
    """A monitor or a fleet on a registry."""

    subject: Monitor | Fleet
    name: str
    labels: dict[str, str]
    max_streams: int
    max_alerts: int
    muted: Callable[[str], bool] | None
    collector: "Collector"

    def add_to(self, families: Families, worker: dict[str, str]) -> None:
        subject = self.subject
        view = (
            overview(subject)
            if isinstance(subject, Fleet)
            else overview_of_monitor(subject, self.name, self.labels)
        )
        if self.muted:
            view.mute(self.muted)
        if isinstance(subject, Fleet):
            base = exportable(self.labels) | worker | {"fleet": as_text(self.name)}
            samples.add_fleet(
                families, view, subject, base, self.max_streams, self.max_alerts, muted=self.muted, bands=True
            )
        else:
            samples.add_monitor(families, view, subject, worker, self.muted)

    def unregister(self) -> None:
        """Remove its series from the registry."""
        with _lock:
            if self.collector.registrations.get(self.name) is self:
                del self.collector.registrations[self.name]


class Collector:
    """Serves all the registrations of a registry, since a metric may appear only once in a scrape."""

    def __init__(self) -> None:
        self.registrations: dict[str, Registration] = {}

    def describe(self) -> Iterator[Metric]:
        return iter(Families())

    def collect(self) -> Iterator[Metric]:
        families, worker = Families(), worker_label()
        if worker:
            _warn_of_workers(worker["worker"])
        for each in list(self.registrations.values()):
            each.add_to(families, worker)
        return (family for family in families if family.samples)


_collectors: WeakKeyDictionary[CollectorRegistry, Collector] = WeakKeyDictionary()
_lock = threading.Lock()


@cache
def _warn_of_workers(worker: str) -> None:
    log.warning(
        'This process is a worker and learns on its own, so its metrics carry worker="%s". '
        "For one model across workers, send their events to `online serve`.",
        worker,
    )


def register(
    monitor_or_fleet: Monitor | Fleet,
    registry: CollectorRegistry | None = None,
    *,
    name: str | None = None,
    labels: Mapping[str, str] | None = None,
    max_streams: int = MAX_STREAMS,
    max_alerts: int = MAX_ALERTS,
    muted: Callable[[str], bool] | None = None,
) -> Registration:
    """Export `online_*` metrics on a registry, by default prometheus-client's own.

    Parameters
    ----------
    name
        A monitor's `stream` label, or a fleet's `fleet` label. By default "default", then "default-2" and so on.
    labels
        Added to every series, such as a team.
    max_streams
        So many of a fleet's streams, worst first, get all their series. The fleet's totals cover all streams.
    max_alerts
        So many streams, worst first, get at least their alerts and their band.
    muted
        Says of a stream's key whether it must not page just now, as while it learns history.

    >>> registry = CollectorRegistry()
    >>> monitor = register(Monitor(), registry, name="eta").subject
    >>> _ = monitor.observe({"km": 3}, 11.0)
    >>> registry.get_sample_value("online_events_total", {"stream": "eta"})
    1.0
    """
    if not isinstance(monitor_or_fleet, Monitor | Fleet):
        raise TypeError(f"only a Monitor or a Fleet has metrics, not a {type(monitor_or_fleet).__name__}")
    for setting, cap in (("max_streams", max_streams), ("max_alerts", max_alerts)):
        if not isinstance(cap, int) or cap < 0:
            raise ValueError(f"{setting} must be a whole number, 0 or more, not {cap!r}")
    own = {text_of("a label's name", k): text_of(f"label {k!r}", v) for k, v in (labels or {}).items()}
    registry = REGISTRY if registry is None else registry
    with _lock:
        collector = _collectors.get(registry)
        if collector is None:
            collector = Collector()
            registry.register(collector)
            _collectors[registry] = collector
        taken = collector.registrations
        if same := next((each for each in taken.values() if each.subject is monitor_or_fleet), None):
            raise ValueError(f"it is already on this registry, as {same.name!r}")
        if name is None:
            names = (DEFAULT_NAME if number == 1 else f"{DEFAULT_NAME}-{number}" for number in count(1))
            name = next(free for free in names if free not in taken)
        elif (name := text_of("a name", name)) in taken:
            raise ValueError(f"the registry already has a monitor or a fleet named {name!r}")
        taken[name] = Registration(monitor_or_fleet, name, own, max_streams, max_alerts, muted, collector)
        return taken[name]
