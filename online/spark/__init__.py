"""A `Fleet` spread over a Spark cluster. Needs the extra `spark`."""

from online.spark.fleet import SparkFleet

__all__ = ["SparkFleet"]
