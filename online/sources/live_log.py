"""A source's batch as an entry of the service's log."""

import io
import json
from typing import Any

import polars as pl
from msgspec import msgpack

from online.sources.base import Batch
from online.sources.kafka.messages import Messages
from online.sources.learning import Reread


def encode(batch: Batch, stream: str, controls: dict[str, Any] | None = None) -> bytes:
    """`stream` is the key of a batch without keys. `controls` are the source's settings for its streams."""
    events = batch.to_bytes() if isinstance(batch, Messages) else _tables(batch, stream)
    return msgpack.encode({"events": events, "reread": isinstance(batch, Reread), "controls": controls or {}})


def decode(body: bytes) -> tuple[Batch, dict[str, Any]]:
    entry = msgpack.decode(body)
    if not isinstance(entry, dict):  # format 1
        entry = {"events": entry, "reread": False, "controls": {}}
    if isinstance(events := entry["events"], bytes):
        return Messages.from_bytes(events), entry["controls"]
    roles, features = (table and pl.read_ipc(io.BytesIO(table)) for table in events[:2])
    columns: dict[str, Any] = {
        column.name: column if column.name in ("keys", "model_version") else column.to_numpy()
        for column in roles
    }
    kind = Reread if entry["reread"] else Batch
    batch = kind(columns.pop("y"), features, **columns, labels=events[2], position=json.loads(events[3]))
    return batch, entry["controls"]


def _tables(batch: Batch, stream: str) -> tuple[Any, ...]:
    columns = {
        "keys": pl.repeat(stream, len(batch), eager=True) if batch.keys is None else batch.keys,
        "y": batch.target,
        "prediction": batch.prediction,
        "time": batch.time,
        "offsets": batch.offsets,
        "model_version": batch.model_version,
    }
    roles = pl.DataFrame({name: column for name, column in columns.items() if column is not None})
    tables = [
        None if t is None or not t.width else t.write_ipc(None).getvalue() for t in (roles, batch.features)
    ]
    labels = {key: dict(values) for key, values in (batch.labels or {}).items()}
    return *tables, labels, json.dumps(batch.position)
