"""Runs live sources. A batch and the position after it are one entry of the log, so they are saved together."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from online.sources import learning
from online.sources.ahead import read_ahead
from online.sources.base import Batch, Source
from online.sources.kafka.messages import Messages
from online.sources.live import LiveSource
from online.sources.live_log import decode, encode
from online.storage.state import State
from online.storage.store import Store
from online.tracking.fleet.roster import MAX_KEY, CapacityError

RETRY_SECONDS = (1.0, 2.0, 5.0, 15.0, 30.0)

log = logging.getLogger("online")


def apply(name: str, body: bytes, state: State) -> list[tuple[int, str]]:
    """Returns how many rows were refused, and why. The others are learnt."""
    (batch, controls), fleet = decode(body), state.fleet
    distinct = () if batch.keys is None else batch.keys.unique(maintain_order=True)
    keys = [key for key in distinct if 0 < len(key) <= MAX_KEY]
    state.touch(keys)
    with suppress(CapacityError):  # the new streams are refused below
        fleet.set_controls(sorted(keys, key=lambda key: key not in fleet), controls)
    if isinstance(batch, Messages):
        learnt = batch.learn(fleet, state.positions.get(name))
    else:
        learnt = learning.learn(fleet, batch)
    if learnt.refused:
        fleet.set_controls([key for key in keys if key not in fleet], {})
    state.counts["refused_lines"] += sum(count for count, _ in learnt.refused)
    if learnt.position is not None:
        state.positions[name] = learnt.position
    return learnt.refused


class SourceRunner:
    """One source in a thread of its own. After a failure it is opened again at its saved position."""

    def __init__(
        self,
        name: str,
        open_source: Callable[[], Source],
        store: Store,
        controls: dict[str, Any] | None = None,
    ) -> None:
        self.name, self._open, self._store, self._controls = name, open_source, store, controls
        self._source: Source | None = open_source()  # so that a wrong setting stops the start
        self._failures = 0
        if isinstance(self._source, LiveSource):
            self._source.check(store.state.positions.get(name))

    @property
    def up(self) -> bool:
        source = self._source
        return not self._failures and (not isinstance(source, LiveSource) or source.up)

    @property
    def dropped_rows(self) -> int:
        source = self._source
        return source.describe().get("dropped_rows", 0) if source else 0

    @property
    def skipped_steps(self) -> int:
        source = self._source
        return source.skipped_steps if isinstance(source, LiveSource) else 0

    def in_the_past(self, key: str) -> bool:
        source = self._source
        return isinstance(source, LiveSource) and source.in_the_past(key)

    def run(self, loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._source = self._source or self._open()
                self._follow(self._source, loop, stop)
                return
            except Exception as error:
                log.error("The source %r failed and will be tried again: %s", self.name, error)
                self._source, self._failures = None, self._failures + 1
                stop.wait(RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS)) - 1])

    def _follow(self, source: Source, loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
        ended = threading.Event()
        batches: Any = read_ahead(source.batches(self._store.state.positions.get(self.name), ended))
        with ExitStack() as stack:
            if isinstance(source, LiveSource):
                stack.callback(source.close)
            stack.enter_context(closing(batches))
            stack.callback(ended.set)
            for batch in batches:
                if stop.is_set():
                    return
                if batch is not None and not batch.provisional:
                    self._take(source, batch, loop, stop)
                    self._failures = 0

    def _take(
        self, source: Source, batch: Batch, loop: asyncio.AbstractEventLoop, stop: threading.Event
    ) -> None:
        body = encode(batch, "" if source.keyed else source.name, self._controls)
        if isinstance(source, LiveSource):
            source.begin(batch)
        refused = asyncio.run_coroutine_threadsafe(self._submit(body), loop).result()
        if isinstance(source, LiveSource):
            source.count(batch, refused)
            source.deliver(self._store.state.positions.get(self.name), stop)
        elif refused:
            log.warning("The source %r has rows that were left out: %s", self.name, refused[0][1])
        if batch.position is not None:
            source.saved(batch.position)

    async def _submit(self, body: bytes) -> list[tuple[int, str]]:
        return await self._store.submit(("source", self.name, body), partial(apply, self.name, body))
