"""A streaming query over made-up rows, whose checkpoint names no file and so can be moved.

checkpoint-1.tar.gz is its first micro-batch under release 0.1.0. It also holds that release's reports
and alerts, in `expected.json`.
"""

KEYS, STEPS = 3, 1000
COLUMNS = {"key": "host", "order": "at", "target": "y", "features": ["load", "zone"], "buckets": 2}


def with_columns(numbers):
    """Host 1 changes near the end of the first micro-batch, and stays so."""
    noise = "(pmod(xxhash64(value, {0}), 1000) + pmod(xxhash64({0}, value), 1000) - 999) / 400"
    shift = f"IF(value % {KEYS} = 1 AND value > {KEYS * (STEPS - 60)}, 8, 0)"
    return numbers.selectExpr(
        f"concat('host ', value % {KEYS}) AS host",
        f"timestamp_seconds(1767225600 + 60 * (value div {KEYS})) AS at",
        f"{noise.format(1)} AS load",
        "IF(pmod(xxhash64(value), 2) = 0, 'east', 'west') AS zone",
        f"2 * {noise.format(1)} + {noise.format(2)} + {shift} AS y",
    )


def run_one_batch(spark, cluster, checkpoint, out):
    numbers = spark.readStream.format("rate-micro-batch").option("rowsPerBatch", KEYS * STEPS).load()
    writer = cluster.score(with_columns(numbers)).writeStream.option("checkpointLocation", str(checkpoint))
    writer.trigger(once=True).foreachBatch(
        lambda rows, _: rows.write.parquet(str(out))
    ).start().awaitTermination()
