"""A streaming query over 10,000 keys: `SparkFleet` against a river pipeline per key, on the same Spark.

    python -m benchmarks.spark [--keys N] [--repeats N] [--only ours|river]

Both read the same Parquet files, one per micro-batch, and keep their state in RocksDB. Two sizes of micro-batch
separate the cost of a key from that of a row, for the projection. The first of each size warms the JVM, untimed.
"""

import argparse
import os
import pickle
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from pyspark.sql import SparkSession
from pyspark.sql.streaming import StatefulProcessor

from online import Fleet
from online.spark import SparkFleet

FEATURES = [f"x{j}" for j in range(8)]
ROWS_PER_KEY = 10, 100
TARGET = 5
STREAMS, EVENTS_PER_SECOND = 10_000_000, 10_000_000  # to project for


class RiverPerKey(StatefulProcessor):
    """StandardScaler | LinearRegression, with ADWIN on the absolute error."""

    def init(self, handle):
        self.state = handle.getValueState("models", "models binary")

    def handleInputRows(self, key, rows, timerValues):
        from river import drift, linear_model, preprocessing

        if saved := self.state.get():
            model, detector = pickle.loads(saved[0])
        else:
            model, detector = preprocessing.StandardScaler() | linear_model.LinearRegression(), drift.ADWIN()
        frame = pd.concat(rows).sort_values("step")
        predictions, drifts = [], []
        targets = frame["y"].to_numpy()
        for values, y in zip(frame[FEATURES].to_numpy().tolist(), targets.tolist(), strict=True):
            x = dict(zip(FEATURES, values, strict=True))
            predictions.append(model.predict_one(x))
            model.learn_one(x, y)
            detector.update(abs(y - predictions[-1]))
            drifts.append(detector.drift_detected)
        self.state.update((pickle.dumps((model, detector)),))
        loss = (targets - predictions) ** 2
        steps = frame["step"].to_numpy()
        yield pd.DataFrame(
            {"key": key[0], "step": steps, "prediction": predictions, "loss": loss, "drift": drifts}
        )


def ours(rows):
    return SparkFleet(key="key", order="step", target="y", features=FEATURES).score(rows)


def river(rows):
    schema = "key string, step bigint, prediction double, loss double, drift boolean"
    return rows.groupBy("key").transformWithStateInPandas(RiverPerKey(), schema, "Append", "None")


def micro_batch(keys, first_step, steps):
    rng = np.random.default_rng(first_step)
    step, key = np.divmod(rng.permutation(keys * steps), keys)
    frame = pd.DataFrame(rng.normal(size=(len(key), len(FEATURES))), columns=FEATURES)
    y = frame.to_numpy() @ np.linspace(-1, 1, len(FEATURES)) + rng.normal(size=len(key))
    return frame.assign(key=np.char.add("key-", key.astype(str)), step=first_step + step, y=y)


def cpu_seconds():
    """Of the JVM and its Python workers, also those that have ended."""
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))


def measure(spark, method, folder, keys, repeats):
    """For each size of micro-batch, its median seconds by the clock and of CPU."""
    inbox = folder / "in"
    inbox.mkdir(parents=True)
    schema = ", ".join([*(f"{name} double" for name in FEATURES), "key string, step bigint, y double"])
    writer = method(spark.readStream.schema(schema).parquet(str(inbox))).writeStream.format("noop")
    query = writer.option("checkpointLocation", str(folder / "checkpoint")).start()
    first_step, costs = 0, {steps: [] for steps in ROWS_PER_KEY}
    for steps in ROWS_PER_KEY * (1 + repeats):
        micro_batch(keys, first_step, steps).to_parquet(inbox / ".next")
        started, used = time.perf_counter(), cpu_seconds()
        (inbox / ".next").rename(inbox / f"{first_step}.parquet")
        # It can return on a listing of the folder that began before the file came.
        while sum(progress.numInputRows for progress in query.recentProgress) < keys * (first_step + steps):
            query.processAllAvailable()
        costs[steps].append((time.perf_counter() - started, cpu_seconds() - used))
        first_step += steps
    written = (progress.sink.numOutputRows for progress in query.recentProgress if progress.numInputRows)
    assert sum(written) == keys * first_step
    query.stop()
    return {steps: np.median(samples[1:], axis=0) for steps, samples in costs.items()}


def project(costs, keys):
    few, many = ROWS_PER_KEY
    per_row = (costs[many][1] - costs[few][1]) / (keys * (many - few))
    per_key = costs[few][1] / keys - few * per_row
    fleet = Fleet()
    fleet.observe_many(["key"], np.ones((1, len(FEATURES))), [1.0])
    print(f"\nCPU: {1e6 * per_row:.1f} µs per row, and {1e6 * per_key:.0f} µs per key and micro-batch.")
    print(f"Projection for {STREAMS:,} streams and {EVENTS_PER_SECOND:,} events/s:")
    print(f"  state: {fleet.roster.bytes * STREAMS / 1e9:.0f} GB before compression")
    for seconds in (10, 60, 300):
        cores = EVENTS_PER_SECOND * per_row + STREAMS * per_key / seconds
        print(f"  a micro-batch every {seconds} s: {cores:.0f} busy cores")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["ours", "river"])
    args = parser.parse_args()

    Fleet().score_many(["key"], None, [1.0])  # so that the workers find the kernels compiled
    root = str(Path(__file__).parents[1])
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", PYTHONPATH=root)
    rocksdb = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
    with tempfile.TemporaryDirectory() as scratch:
        settings = {
            "spark.driver.memory": "4g",
            "spark.local.dir": scratch,
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.streaming.stateStore.providerClass": rocksdb,
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
        }
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
            spark.sparkContext.setLogLevel("ERROR")  # it warns of every new key
            methods = [method for method in (ours, river) if args.only in (None, method.__name__)]
            costs = {
                method.__name__: measure(
                    spark, method, Path(scratch, method.__name__), args.keys, args.repeats
                )
                for method in methods
            }

    for steps in ROWS_PER_KEY:
        rows = args.keys * steps
        print(f"{args.keys:,} keys, {steps} rows for each in a micro-batch:")
        for name, cost in costs.items():
            print(
                f"  {name:6}{rows / cost[steps][0]:10,.0f} rows/s{rows / cost[steps][1]:10,.0f} rows per CPU second"
            )
        if len(costs) == 2:
            by_clock, by_cpu = costs["river"][steps] / costs["ours"][steps]
            print(f"  ratio {by_clock:.1f} by the clock, {by_cpu:.1f} by CPU time; the target is {TARGET}")
    if "ours" in costs:
        project(costs["ours"], args.keys)


if __name__ == "__main__":
    main()
