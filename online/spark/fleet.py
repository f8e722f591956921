"""`SparkFleet`: what runs on the driver."""

import os
import time as clock
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from prometheus_client import REGISTRY, CollectorRegistry
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.streaming import StatefulProcessor

from online.export.collector import DEFAULT_NAME, MAX_ALERTS
from online.export.labels import as_text, exportable
from online.features.times import as_json
from online.spark import parcels
from online.spark.bucket import FURTHER_RESULTS, RESULTS, Bucket, Job, each_bucket
from online.spark.columns import Roles, prepared, quoted, restored, spark_type
from online.spark.metrics import Collector, LatestByBucket, Summary, samples_of
from online.tracking.alerts.model import KINDS, Alert
from online.tracking.fleet.fleet import Fleet
from online.tracking.intervals import checked_level
from online.tracking.report.report import Report
from online.tracking.settings import FleetSettings, validated

Source = DataFrame | str | os.PathLike[str]

_FORECASTS = pa.schema(
    {"key": pa.string(), "step": pa.int32(), "time": pa.timestamp("us", "UTC")}
    | dict.fromkeys(("prediction", "lower", "upper"), pa.float64())
    | {"refused": pa.string()}
)
_FORECASTS_DDL = (
    "key string, step int, time timestamp, prediction double, lower double, upper double, refused string"
)
_STATE = "fleet"
_STORE = "spark.sql.streaming.stateStore.providerClass"
_ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"


class SparkFleet:
    """One monitored stream per key of a DataFrame, each with the result that a local `Fleet` would give it.

    Parameters
    ----------
    key, order, target, features
        Column names. A key's rows are learnt by ascending `order`, which holds numbers or times.
    prediction, time, model_version
        Optional columns, as in `Fleet.observe`. `time` is by default `order`, if that holds times.
    shadows
        Columns that hold other models' predictions, to compare with `prediction`.
    keep
        More input columns to repeat in the output.
    buckets
        Keys are hashed into this many fleets. It is fixed for the life of a checkpoint.
    settings
        See `FleetSettings`. `max_streams` and `max_bytes` apply to each bucket, which holds under 2 GiB.
    """

    def __init__(
        self,
        *,
        key: str,
        order: str,
        target: str,
        features: Sequence[str] = (),
        prediction: str | None = None,
        time: str | None = None,
        model_version: str | None = None,
        shadows: Sequence[str] = (),
        keep: Sequence[str] = (),
        buckets: int = 32,
        **settings: Any,
    ) -> None:
        features, shadows, keep = (
            (names,) if isinstance(names, str) else tuple(names) for names in (features, shadows, keep)
        )
        if shadows and not prediction:
            raise ValueError("shadows are compared with your own model; name its column as `prediction`")
        if not isinstance(buckets, int) or not 1 <= buckets <= 1_000_000:
            raise ValueError(f"buckets must be a whole number from 1 to 1,000,000, not {buckets!r}")
        if target in features:
            raise ValueError(f"the target {target!r} cannot also be a feature")
        self.settings = validated(FleetSettings, settings)
        self._roles = Roles(key, order, target, features, prediction, time, model_version, shadows, keep)
        self._job = Job(self.settings, features, buckets, shadows)
        self._collector: Collector | None = None
        self._streaming = False

    def register(
        self,
        registry: CollectorRegistry | None = None,
        *,
        name: str = DEFAULT_NAME,
        labels: Mapping[str, str] | None = None,
        max_alerts: int = MAX_ALERTS,
    ) -> None:
        """Export a streaming query's totals and firing alerts on the driver, as `online.export.register` would."""
        if self._streaming or self._collector:
            raise ValueError("call register once, before score")
        summaries = SparkSession.active().sparkContext.accumulator({}, LatestByBucket())
        base = exportable(labels or {}) | {"fleet": as_text(name)}
        collector = Collector(summaries, base, max_alerts, self.settings.stale_after)
        (REGISTRY if registry is None else registry).register(collector)
        self._collector = collector

    def ignore(self, pattern: str, start: Any, end: Any) -> None:
        """`Fleet.ignore`, for the queries and results that are made from now on."""
        if self._streaming:
            raise ValueError("a stream that is being scored cannot change; call ignore before score")
        Fleet().ignore(pattern, start, end)  # so that a wrong window is refused on the driver
        window = pattern, as_json(start), as_json(end)
        self._job = replace(self._job, ignored=(*self._job.ignored, window))

    def score(self, rows: DataFrame, history: DataFrame | None = None) -> DataFrame:
        """Each row's prediction, loss, interval and alerts, for a batch or a stream.

        A stream first learns `history`, a batch of earlier rows, when its checkpoint is new.
        """
        shown = self._roles.shown
        taken = {name.lower() for name in shown}
        if clashes := sorted(RESULTS.keys() & taken):
            raise ValueError(f"the output has its own column {clashes[0]!r}; rename yours")
        inputs = prepared(rows, self._roles, self._job.buckets)
        schema = T.StructType(
            [T.StructField(f.name, f.dataType) for f in inputs.schema if f.name.startswith("shown")]
            + [
                T.StructField(name, T.DataType.fromDDL(kind))
                for name, kind in (RESULTS | FURTHER_RESULTS).items()
            ]
        )
        if rows.isStreaming:
            self._streaming = True
            rows.sparkSession.conf.set(_STORE, _ROCKSDB)  # the only store that transformWithState takes
            parcelled = inputs.mapInArrow(parcels.packed, parcels.SCHEMA)
            scored = parcelled.groupBy("bucket").transformWithStateInPandas(
                _Processor(self._job, self._collector),
                schema,
                "Append",
                "None",
                None if history is None else self._states(history).groupBy("bucket"),
            )
        elif history is not None:
            raise ValueError("history is for a stream; for a batch, score the union of the two")
        else:
            scored = _sorted(inputs).mapInPandas(partial(_batch_scores, self._job), schema)

        kinds = [F.when(F.col("firing").bitwiseAND(1 << bit) > 0, kind) for bit, kind in enumerate(KINDS)]
        alerts = F.coalesce(F.from_json("alerts", f"array<{spark_type(Alert)}>"), F.array())
        scored = scored.withColumns({"firing": F.array_compact(F.array(*kinds)), "alerts": alerts})
        further = [F.col(name).alias(f"online_{name}" if name in taken else name) for name in FURTHER_RESULTS]
        return scored.select(*restored(rows, self._roles), *RESULTS, *further)

    def reports(self, source: Source) -> DataFrame:
        """A row for each key: the key as text, then the fields of its `Report`.

        `source` is a batch of rows, or a streaming query's checkpoint folder, which may be in use.
        """
        texts = self._states(source).mapInPandas(partial(_reports, self._job), "key string, report string")
        reports = texts.withColumn("report", F.from_json("report", spark_type(Report)))
        fields = [F.col(f"report.{quoted(name)}") for name in Report.model_fields]
        return reports.select("key", *fields)

    def forecast(self, source: Source, times: Any, level: float = 0.9) -> DataFrame:
        """`Fleet.forecast` for every key, with a row for each step or time.

        A key that cannot answer, as for a time before its last event, has one row, which says why.
        """
        return self._states(source).mapInArrow(
            partial(_forecasts, self._job, times, checked_level(level)), _FORECASTS_DDL
        )

    def to_fleet(self, source: Source) -> Fleet:
        """Gather every stream of a batch or a checkpoint into one local `Fleet`, to save or to go on with."""
        fleet = Fleet(**self.settings.model_dump())
        for row in self._states(source).toLocalIterator():
            fleet.merge(Bucket(self._job, row.state).fleet)
        return fleet

    def _states(self, source: Source) -> DataFrame:
        if not isinstance(source, DataFrame):
            reader = SparkSession.active().read.format("statestore").option("stateVarName", _STATE)
            return reader.load(os.fspath(source)).select("key.bucket", "value.state")
        if source.isStreaming:
            raise TypeError("a stream's state is in its query's checkpoint; pass that folder")
        inputs = _sorted(prepared(source, self._roles, self._job.buckets))
        return inputs.mapInPandas(partial(_batch_states, self._job), "bucket int, state binary")


def _sorted(inputs: DataFrame) -> DataFrame:
    """Spark sorts, and spills if it must, so that Python holds one chunk of a backfill at a time."""
    return inputs.repartition("bucket").sortWithinPartitions("bucket", "order", "tie")


def _batch_scores(job: Job, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    return (scores for _, _, scores in each_bucket(job, chunks) if scores is not None)


def _batch_states(job: Job, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    for number, bucket, scores in each_bucket(job, chunks):
        if scores is None:
            yield pd.DataFrame({"bucket": [number], "state": [bucket.to_bytes()]})


def _reports(job: Job, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    for chunk in chunks:
        for state in chunk["state"]:
            fleet = Bucket(job, state).fleet
            texts = [(key, fleet.report(key).model_dump_json()) for key in fleet]
            yield pd.DataFrame(texts, columns=["key", "report"])


def _forecasts(
    job: Job, times: Any, level: float, chunks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for chunk in chunks:
        for state in chunk["state"]:
            fleet = Bucket(job, state.as_py()).fleet
            parts = [_forecast(fleet, key, times, level) for key in fleet]
            yield from pa.Table.from_batches(parts, _FORECASTS).combine_chunks().to_batches()


def _forecast(fleet: Fleet, key: str, times: Any, level: float) -> pa.RecordBatch:
    try:
        forecast = fleet.forecast(key, times, level)
    except ValueError as error:
        return pa.RecordBatch.from_pylist([{"key": key, "refused": str(error)}], _FORECASTS)
    size = len(forecast.prediction)
    time = [None] * size if forecast.time is None else forecast.time
    return pa.record_batch(
        [[key] * size, range(1, size + 1), time, *forecast, [None] * size], schema=_FORECASTS
    )


class _Processor(StatefulProcessor):
    def __init__(self, job: Job, collector: Collector | None) -> None:
        self.job, self.collector = job, collector

    def init(self, handle: Any) -> None:
        self.state = handle.getValueState(_STATE, T.StructType().add("state", T.BinaryType()))

    def handleInitialState(self, key: Any, initialState: pd.DataFrame, timerValues: Any) -> None:
        self.state.update((initialState["state"].iloc[0],))

    def handleInputRows(
        self, key: Any, rows: Iterator[pd.DataFrame], timerValues: Any
    ) -> Iterator[pd.DataFrame]:
        gathered = parcels.unpacked(rows)
        saved = self.state.get()
        bucket = Bucket(self.job, saved[0] if saved else None)
        collector = self.collector
        before = samples_of(bucket.fleet, 0) if collector else {}
        scores = bucket.score(gathered)
        if collector:
            after = samples_of(bucket.fleet, collector.max_alerts)
            collector.summaries.add({key[0]: Summary(before, after, clock.time())})
        self.state.update((bucket.to_bytes(),))
        yield scores
