"""What runs on an executor: the keys of one hash bucket, in one `Fleet`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from online.features.times import Times, readable_times
from online.state.archive import StateError
from online.tracking.fleet.batch import AlertChange
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.roster import CapacityError
from online.tracking.settings import FleetSettings
from online.tracking.tracker import Scores

CODEC = "lz4"  # a state is mostly zeros, and crosses to the JVM and back in every micro-batch
MAX_BYTES = (2 << 30) - (128 << 20)  # a state value is one JVM array, and also holds keys and alerts
OUTCOMES = np.array(["scored", "skipped", "late", "invalid"], object)
RESULTS = {
    "event": "bigint",
    "prediction": "double",
    "loss": "double",
    "lower": "double",
    "upper": "double",
    "firing": "int",
    "alerts": "string",
    "outcome": "string",
}
FURTHER_RESULTS = {name: "double" for name in Scores._fields if name not in RESULTS}


@dataclass(frozen=True)
class Job:
    settings: FleetSettings
    features: tuple[str, ...]
    buckets: int
    shadows: tuple[str, ...] = ()
    ignored: tuple[tuple[str, float | str, float | str], ...] = ()  # the arguments of `Fleet.ignore`


class Bucket:
    """The fleet's note holds each key's latest order and its count of rows, so that the state is one file.

    It also holds the alerts that an ignored window ended, until their key has a row to show them on.
    """

    def __init__(self, job: Job, state: bytes | None = None) -> None:
        self.job = job
        options: dict[str, Any] = job.settings.model_dump() | {
            "pages_per_week": job.settings.pages_per_week / job.buckets,
            "max_bytes": min(job.settings.max_bytes, MAX_BYTES),
            "threads": 1,  # Spark gives a task one core
        }
        if state is None:
            self.fleet = Fleet(**options)
        else:
            self.fleet = Fleet.load(pa.input_stream(pa.py_buffer(state), CODEC).read(), **options)
        note = self.fleet.note or {"buckets": job.buckets, "marks": {}}
        if note["buckets"] != job.buckets:
            raise StateError(
                f"the checkpoint was written with buckets = {note['buckets']}, not {job.buckets}"
            )
        self.marks: dict[str, list[Any]] = note["marks"]
        self._untold: dict[str, list[str]] = note.get("untold", {})
        self.fleet.on_alert = lambda key, alert: self._untold.setdefault(key, []).append(
            alert.model_dump_json()
        )
        for window in job.ignored:
            self.fleet.ignore(*window)
        self.fleet.on_alert = None

    def to_bytes(self) -> bytes:
        state = self.fleet.to_bytes(
            {"buckets": self.job.buckets, "marks": self.marks, "untold": self._untold}
        )
        return pa.compress(state, CODEC, asbytes=True)

    def score(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Learn rows that are sorted by order. Returns their shown columns and their results."""
        if self.job.settings.expire_after:
            self.fleet.expire()
            self.marks = {key: mark for key, mark in self.marks.items() if key in self.fleet}
            self._untold = {key: texts for key, texts in self._untold.items() if key in self.fleet}
        valid, order = rows["valid"].to_numpy(bool), rows["order"].to_numpy()
        times = None
        if "time" in rows:
            times, readable = readable_times(_column(rows, "time"))
            valid = valid & readable
        codes, names = pd.factorize(rows["key"].where(valid, ""))
        keys = names.tolist()
        unseen = [order[0].item(), 0]
        latest, counts = map(np.array, zip(*(self.marks.get(key, unseen) for key in keys), strict=True))
        late = valid & (order < latest[codes])
        taken = valid & ~late
        self.fleet.counts.update(late_rows=int(late.sum()), invalid_rows=int((~valid).sum()))

        scores, events = np.full((len(Scores._fields), len(rows)), np.nan), np.full(len(rows), -1)
        alerts = np.full(len(rows), None, object)
        if taken.any():
            scores[:, taken], changes = self._learn(
                rows if taken.all() else rows[taken], times and times[taken]
            )
            # Each key's rows in a run of their own, still in order.
            grouped = np.flatnonzero(taken)[np.argsort(codes[taken], kind="stable")]
            sizes = np.bincount(codes[taken], minlength=len(keys))
            starts = np.cumsum(sizes) - sizes
            events[grouped] = np.arange(len(grouped)) + (counts - starts)[codes[grouped]]
            moved = np.flatnonzero(sizes)
            ends = order[grouped[(starts + sizes - 1)[moved]]].tolist()
            for code, end, count in zip(moved.tolist(), ends, (counts + sizes)[moved].tolist(), strict=True):
                self.marks[keys[code]] = [end, count]
            told = {
                grouped[starts[code]]: self._untold.pop(keys[code])
                for code in (moved.tolist() if self._untold else ())
                if keys[code] in self._untold
            }
            places = np.flatnonzero(taken)
            latest_changes = {(c.key, c.alert.kind, c.alert.start): c for c in changes}
            for change in latest_changes.values():
                told.setdefault(places[change.row], []).append(change.alert.model_dump_json())
            for row, texts in told.items():
                alerts[row] = f"[{','.join(texts)}]"

        scored = dict(zip(Scores._fields, scores, strict=True))
        outcome = np.select([~valid, late, np.isnan(scored["loss"])], [3, 2, 1], 0)
        results = scored | {
            "event": pd.arrays.IntegerArray(events, ~taken),
            "firing": pd.arrays.IntegerArray(np.nan_to_num(scored["firing"]).astype(np.int32), ~taken),
            "alerts": alerts,
            "outcome": OUTCOMES[outcome],
        }
        shown = {name: rows[name].array for name in rows.columns if name.startswith("shown")}
        return pd.DataFrame(shown | {name: results[name] for name in RESULTS | FURTHER_RESULTS}, copy=False)

    def _learn(self, rows: pd.DataFrame, times: Times | None) -> tuple[Scores, list[AlertChange]]:
        features = {name: _column(rows, f"x{place}") for place, name in enumerate(self.job.features)}
        X = pl.DataFrame(features) if features else None
        keys, y, given, versions = (_column(rows, name) for name in ("key", "y", "given", "version"))
        shadows = {name: _column(rows, f"shadow{place}") for place, name in enumerate(self.job.shadows)}
        try:
            return self.fleet.score_with_alerts(keys, X, y, given, times, versions, shadows or None)
        except CapacityError as error:
            advice = f"Spark keeps at most {MAX_BYTES:,} bytes for a bucket; past that, use more buckets"
            raise CapacityError(f"a bucket is full: {error}. {advice}") from None


def _column(rows: pd.DataFrame, name: str) -> pl.Series | None:
    return pl.Series(pa.array(rows[name].array, from_pandas=True)) if name in rows else None


def each_bucket(
    job: Job, chunks: Iterable[pd.DataFrame]
) -> Iterator[tuple[int, Bucket, pd.DataFrame | None]]:
    """Score chunks that are sorted by bucket and order. A bucket's last item has None for its scores."""
    number, bucket = -1, None
    for chunk in chunks:
        for current, rows in chunk.groupby("bucket", sort=False):
            if bucket is None or current != number:
                if bucket:
                    yield number, bucket, None
                number, bucket = current, Bucket(job)
            yield number, bucket, bucket.score(rows)
    if bucket:
        yield number, bucket, None
