"""Runs live sources. A batch and the position after it are one entry of the log, so they are saved together."""

import asyncio
import io
import json
import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

import polars as pl
from msgspec import msgpack

from online.sources.ahead import read_ahead
from online.sources.base import Batch, Source
from online.storage.state import State
from online.storage.store import Store

RETRY_SECONDS = (1.0, 2.0, 5.0, 15.0, 30.0)

log = logging.getLogger("online")


def encode(batch: Batch, stream: str) -> bytes:
    """`stream` is the key of a batch without keys."""
    columns = {
        "keys": pl.repeat(stream, len(batch), eager=True) if batch.keys is None else batch.keys,
        "y": batch.target,
        "prediction": batch.prediction,
        "time": batch.time,
        "model_version": batch.model_version,
    }
    roles = pl.DataFrame({name: column for name, column in columns.items() if column is not None})
    tables = [
        None if t is None or not t.width else t.write_ipc(None).getvalue() for t in (roles, batch.features)
    ]
    labels = {key: dict(values) for key, values in (batch.labels or {}).items()}
    return msgpack.encode((*tables, labels, json.dumps(batch.position)))


def apply(name: str, body: bytes, state: State) -> str | None:
    """Returns why the first refused row was refused. The others are learnt."""
    roles, features, labels, position = msgpack.decode(body)
    roles, features = (table and pl.read_ipc(io.BytesIO(table)) for table in (roles, features))
    state.touch(roles["keys"].unique())
    faults = _learn(state, roles, features)
    for key, values in labels.items():
        try:
            if key in state.fleet:
                state.fleet.set_labels(key, values)
        except ValueError as error:
            faults.append(f"the labels of {key!r:.60}: {error}")
    if (position := json.loads(position)) is not None:
        state.positions[name] = position
    return faults[0] if faults else None


def _learn(state: State, roles: pl.DataFrame, features: pl.DataFrame | None) -> list[str]:
    columns: dict[str, Any] = {c.name: c if c.dtype == pl.String else c.to_numpy() for c in roles}
    with suppress(ValueError, TypeError):
        state.fleet.observe_many(X=features, **columns)
        return []
    faults = []
    for number, row in enumerate(roles.iter_rows(named=True)):
        try:
            x = None if features is None else features.row(number, named=True)
            state.fleet.observe(row.pop("keys"), x, **row)
        except (ValueError, TypeError) as error:
            faults.append(str(error))
    state.counts["refused_lines"] += len(faults)
    return faults


class Feed:
    """One source in a thread of its own. After a failure it is opened again at its saved position."""

    def __init__(self, name: str, open_source: Callable[[], Source], store: Store) -> None:
        self.name, self._open, self._store = name, open_source, store
        self._source: Source | None = open_source()  # so that a wrong setting stops the start
        self.up, self._failures = True, 0

    def run(self, loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._follow(self._source or self._open(), loop, stop)
                return
            except Exception as error:
                log.error("The source %r failed and will be tried again: %s", self.name, error)
                self._source, self.up = None, False
                stop.wait(RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)])
                self._failures += 1

    def _follow(self, source: Source, loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
        ended = threading.Event()
        batches: Any = read_ahead(source.batches(self._store.state.positions.get(self.name), ended))
        with closing(batches):
            try:
                for batch in batches:
                    if stop.is_set():
                        return
                    if batch is not None and not batch.provisional:
                        body = encode(batch, "" if source.keyed else source.name)
                        if fault := asyncio.run_coroutine_threadsafe(self._submit(body), loop).result():
                            log.warning("The source %r has rows that were left out: %s", self.name, fault)
                        if batch.position is not None:
                            source.saved(batch.position)
                        self.up, self._failures = True, 0
            finally:
                ended.set()

    async def _submit(self, body: bytes) -> str | None:
        return await self._store.submit(("source", self.name, body), partial(apply, self.name, body))
