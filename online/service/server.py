"""Starts the service, and drains it on SIGTERM."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector

from online import export
from online.export.recording import RecordingFleet
from online.export.source_metrics import SourceMetrics
from online.kernels import stream, trace
from online.kernels.predict import building, levels
from online.kernels.watch import shadows
from online.service import commands
from online.service.app import create_app
from online.service.front import Front
from online.service.metrics import RequestMetrics, StoreMetrics
from online.service.protocol import Protocol
from online.service.runners import SourceRunner
from online.service.settings import ServiceSettings
from online.storage import patches
from online.storage.store import Store, WriteError
from online.tracking.fleet.overview import overview

DRAIN_SECONDS = 15
KEEP_ALIVE_SECONDS = 75  # longer than the idle time of common proxies
TICK_SECONDS = 5.0
SWITCH_SECONDS = 0.0005

# Those that a stream needs only when it has grown, is watched or is saved.
_LATER_KERNELS = (
    building.build,
    levels.refill,
    shadows.score_rows,
    stream.receive_one,
    trace.thin,
    patches.fingerprint,
)

log = logging.getLogger("online")


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own raises the signal again when it is done, which would cut off the last checkpoint."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        yield


def serve(settings: ServiceSettings) -> None:
    """Run until SIGTERM or SIGINT. Raises ValueError or OSError if the service cannot start."""
    store = Store(
        settings.state,
        settings.for_fleet(),
        commands.parse,
        id_window=settings.id_window,
        fsync=settings.fsync,
        checkpoint_bytes=settings.checkpoint_bytes,
        kind=RecordingFleet,
    )
    if settings.start_from:
        store.start_from(settings.start_from)
    runners = [
        SourceRunner(name, partial(kind.open, name, settings), store, kind.controls)
        for name, kind in settings.sources.items()
    ]
    registry, requests = CollectorRegistry(), RequestMetrics()
    sources = SourceMetrics({source.name: source for source in runners}.items)
    for collector in (requests, StoreMetrics(store), sources, ProcessCollector(registry=None)):
        registry.register(collector)
    export.register(
        store.state.fleet,
        registry,
        max_streams=settings.max_exported_streams,
        max_alerts=settings.max_exported_alerts,
        muted=lambda key: any(source.in_the_past(key) for source in runners),
    )
    config = uvicorn.Config(
        Front(create_app(store, registry), store, settings, requests),
        http=Protocol,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    _load_kernels(settings)
    # The database's thread needs the interpreter only for moments, and should not wait the usual 5 ms for each.
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()
    gc.set_threshold(50_000)
    six = ":" in settings.host
    listener = socket.create_server(
        (settings.host, settings.port),
        family=socket.AF_INET6 if six else socket.AF_INET,
        backlog=config.backlog,
    )
    host, port = f"[{settings.host}]" if six else settings.host, listener.getsockname()[1]
    ready = (
        f"Serving {len(store.state.fleet):,} streams on http://{host}:{port}, with state in {settings.state}"
    )
    with listener, asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(_run(_Server(config), listener, store, runners, ready))


async def _run(
    server: _Server, listener: socket.socket, store: Store, runners: list[SourceRunner], ready: str
) -> None:
    loop, stop = asyncio.get_running_loop(), threading.Event()
    writing, expiring = asyncio.create_task(store.run()), asyncio.create_task(_tick(store))
    writing.add_done_callback(lambda _: setattr(server, "should_exit", True))
    threads = [threading.Thread(target=source.run, args=(loop, stop), daemon=True) for source in runners]
    for thread in threads:
        thread.start()
    try:
        with server.capture_signals():
            log.info(ready)
            await server.serve([listener])
    finally:
        expiring.cancel()
        stop.set()
        for thread in threads:
            await asyncio.to_thread(thread.join, DRAIN_SECONDS)
        store.stop()
        await writing
    log.info("Stopped; the state is saved.")


async def _tick(store: Store) -> None:
    """Even when no event comes, idle streams and overdue labels must expire, and a mended disk be noticed."""
    settings = store.state.fleet.settings
    spans = [span for span in (settings.expire_after, settings.label_timeout) if span]
    while True:
        await asyncio.sleep(min(max(min(spans, default=inf) / 16, 0.1), TICK_SECONDS))
        if spans or store.fault:
            with suppress(WriteError):
                await store.submit(("expire", "", b""), commands.parse("expire", "", b""))


def _load_kernels(settings: ServiceSettings) -> None:
    """So that no request waits for the compiler."""
    fleet = RecordingFleet(alpha=min(settings.for_streams(p).alpha for p in (None, *settings.overrides)))
    fleet.observe_many(["key"] * 300, None, [float(n % 7) for n in range(300)])
    fleet.observe("key", None, 1.0)
    fleet.serve("key")
    fleet.report("key")
    fleet.forecast("key", 1)
    overview(fleet)
    for entry in _LATER_KERNELS:
        _ = entry.call
