"""What an executor does, without a JVM."""

import numpy as np
import pandas as pd
import pytest

from online import Fleet
from online.tracking.settings import FleetSettings

pytestmark = pytest.mark.system  # needs the extra `spark`


def bucket(state=None, **settings):
    from online.spark.bucket import Bucket, Job

    return Bucket(Job(FleetSettings(**settings), (), 1), state)


def rows(y, key="a", first=0, **columns):
    return pd.DataFrame({"key": key, "order": first + np.arange(len(y)), "valid": True, "y": y} | columns)


def test_a_bucket_stays_within_what_spark_can_keep():
    assert bucket().fleet.settings.max_bytes < 2 << 30
    with pytest.raises(ValueError, match=r"max_bytes = 100,000.*more buckets"):
        bucket(max_bytes=100_000).score(rows(np.ones(50), key=list(map(str, range(50)))))


def test_times_as_text_keep_their_offsets_and_a_bad_one_marks_its_row():
    times = [
        time.isoformat() for time in pd.date_range("2026-03-20", periods=400, freq="h", tz="Europe/Oslo")
    ]
    y = np.random.default_rng(0).normal(size=400) + 9 * np.array([time[11:13] == "08" for time in times])
    scored = bucket().score(rows(np.append(y, 1), time=[*times, "soon"]))
    assert scored["outcome"].tolist() == ["scored"] * 400 + ["invalid"]
    expected = Fleet().observe_many(["a"] * 400, None, y, time=times)
    np.testing.assert_array_equal(scored["prediction"][:400], expected)
