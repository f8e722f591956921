"""What an executor does, without a JVM."""

import json

import numpy as np
import pandas as pd
import pytest

from online import Fleet
from online.tracking.settings import FleetSettings

pytestmark = pytest.mark.system  # needs the extra `spark`


def bucket(state=None, ignored=(), **settings):
    from online.spark.bucket import Bucket, Job

    return Bucket(Job(FleetSettings(**settings), (), 1, (), ignored), state)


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


def test_an_alert_that_a_later_window_ends_is_told_once_on_its_keys_next_row():
    times = 1_767_225_600.0 + 60 * np.arange(3002)
    y = np.where(np.arange(3002) < 2950, 100 + np.random.default_rng(0).normal(size=3002), 0)
    first, window = bucket(), (("a*", times[2940], times[-1] + 3600),)
    assert first.score(rows(y[:3000], time=times[:3000]))["firing"].iloc[-1]
    second = bucket(first.to_bytes(), window)
    assert second.score(rows([1.0], "other", time=times[:1]))["alerts"].isna().all()
    third = bucket(second.to_bytes(), window)
    scored = third.score(rows(y[3000:3001], first=3000, time=times[3000:3001]))
    assert (json.loads(scored["alerts"][0])[-1]["outcome"], scored["firing"][0]) == ("ignored", 0)
    assert (
        bucket(third.to_bytes(), window)
        .score(rows(y[3001:], first=3001, time=times[3001:]))["alerts"]
        .isna()
        .all()
    )
