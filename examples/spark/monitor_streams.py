"""Monitor one stream per key in a folder of Parquet files, as the files arrive.

    spark-submit examples/spark/monitor_streams.py events/ out/ \\
        --key host --order at --target latency --features load zone --metrics-port 9464
"""

import argparse

from prometheus_client import start_http_server
from pyspark.sql import SparkSession

from online.spark import SparkFleet

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("events", help="a folder of Parquet files")
parser.add_argument("out", help="gets the folders scores and checkpoint")
for column in ("--key", "--order", "--target"):
    parser.add_argument(column, required=True)
parser.add_argument("--features", nargs="*", default=[])
parser.add_argument("--metrics-port", type=int)
parser.add_argument("--metrics-host", default="127.0.0.1")
parser.add_argument("--once", action="store_true", help="stop after the files that are there now")
parser.add_argument("--save", help="with --once: write the state of all streams to this file")
args = parser.parse_args()

spark = SparkSession.builder.appName("online").getOrCreate()
fleet = SparkFleet(key=args.key, order=args.order, target=args.target, features=args.features)
if args.metrics_port:
    fleet.register()
    start_http_server(args.metrics_port, args.metrics_host)

events = spark.readStream.schema(spark.read.parquet(args.events).schema).parquet(args.events)
checkpoint = f"{args.out}/checkpoint"
trigger = {"availableNow": True} if args.once else {"processingTime": "1 minute"}
writer = fleet.score(events).writeStream.option("checkpointLocation", checkpoint).trigger(**trigger)
writer.start(f"{args.out}/scores", "parquet").awaitTermination()

fleet.reports(checkpoint).select("key", "status", "events", "excess_loss", "firing").show()
if args.save:
    fleet.to_fleet(checkpoint).save(args.save)
