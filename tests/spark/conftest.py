import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """Two executors, each a JVM of its own."""
    import pyspark
    from pyspark.sql import SparkSession

    from online import Fleet

    Fleet().score_many(["a"], None, [1.0])  # so that executors find the kernels compiled
    scratch = tmp_path_factory.mktemp("spark")
    home = scratch / "home"  # workers write their logs under SPARK_HOME
    home.mkdir()
    for part in Path(pyspark.__file__).parent.iterdir():
        if part.name != "work":
            (home / part.name).symlink_to(part)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
        quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        session = (
            SparkSession.builder.master("local-cluster[2,1,1024]")
            .config("spark.ui.enabled", False)
            .config("spark.ui.showConsoleProgress", False)
            .config("spark.driver.extraJavaOptions", quick)
            .config("spark.executor.extraJavaOptions", quick)
            .config("spark.local.dir", str(scratch))
            .config("spark.sql.warehouse.dir", str(scratch / "warehouse"))
            .config("spark.sql.shuffle.partitions", 2)
            .config("spark.sql.adaptive.enabled", False)  # it would put these small inputs in one task
            .config("spark.sql.execution.arrow.maxRecordsPerBatch", 700)
            .config("spark.sql.session.timeZone", "Asia/Kolkata")
            .getOrCreate()
        )
        jvm = session.sparkContext._gateway.proc
        try:
            yield session
        finally:
            session.stop()
            jvm.stdin.close()
            jvm.wait(60)
