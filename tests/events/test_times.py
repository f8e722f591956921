from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from online.features.times import as_json, offset_of, seconds_of, times_of
from online.sources.times import read_times, with_offsets

NEW_YEAR = 1_767_225_600
OSLO = ZoneInfo("Europe/Oslo")
# Each is the same instant, with the offset that it carries.
SPELLINGS = [
    *((NEW_YEAR * 1000**power, None) for power in range(4)),
    *((str(NEW_YEAR * 1000**power), None) for power in range(4)),
    ("2026-01-01", None),
    ("2026-01-01 00:00:00.000000000", None),
    ("2026-01-01T00:00:00Z", 0),
    ("2026-01-01 00:00:00 UTC", 0),
    ("2025-12-31T19:00:00-05:00", -5 * 3600),
    ("2026-01-01T05:30:00+0530", 5.5 * 3600),
    ("2026-01-01T01:00:00+01:00[Europe/Oslo]", 3600),
]
OBJECTS = [
    (date(2026, 1, 1), None),
    (np.datetime64("2026-01-01", "ns"), None),
    (datetime(2026, 1, 1, tzinfo=UTC), 0),
    (datetime(2026, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))), 7200),
    (datetime(2026, 1, 1, 1, tzinfo=OSLO), 3600),
    (pd.Timestamp("2026-01-01 01:00", tz="Europe/Oslo"), 3600),
]


def parts(times, row=0):
    offset = times.offsets[row] if len(times.offsets) else np.nan
    return times.seconds[row], None if np.isnan(offset) else offset


@pytest.mark.parametrize(("time", "offset"), SPELLINGS + OBJECTS)
def test_a_time_reads_the_same_alone_in_a_column_and_through_json(time, offset):
    for one in (time, as_json(time)):
        assert seconds_of(one) == NEW_YEAR
        np.testing.assert_equal(offset_of(one), np.nan if offset is None else offset)
        for column in (one, [one, one], [None, one]):
            assert parts(times_of(column, 2), 1) == (NEW_YEAR, offset)


@pytest.mark.parametrize(("time", "offset"), SPELLINGS)
def test_a_file_reads_it_alike(time, offset):
    cells = pl.Series("time", [str(time)] * 3)
    assert parts(with_offsets(read_times([cells], None)[0], cells)) == (NEW_YEAR, offset)


def test_units_are_judged_value_by_value():
    mixed = [NEW_YEAR, (NEW_YEAR + 1) * 10**3, (NEW_YEAR + 2) * 10**6, (NEW_YEAR + 3) * 10**9]
    expected = [NEW_YEAR + n for n in range(4)]
    assert times_of(np.array(mixed), 4).seconds.tolist() == expected
    assert read_times([pl.Series(mixed)], None)[0].dt.epoch("s").to_list() == expected


@pytest.mark.parametrize("kind", [list, pd.Series, pd.DatetimeIndex, pl.Series, pa.array])
def test_a_zoned_column_gives_each_rows_offset_as_the_clocks_go_back(kind):
    start = datetime(2026, 10, 24, 23, 30, tzinfo=UTC)
    instants = [start + timedelta(hours=n) for n in range(4)]
    local = [instant.astimezone(OSLO) for instant in instants]
    column = pl.Series(instants).dt.convert_time_zone(OSLO.key) if kind is pl.Series else kind(local)
    times = times_of(column, 4)
    assert times.seconds.tolist() == [instant.timestamp() for instant in instants]
    assert times.offsets.tolist() == [7200, 7200, 3600, 3600]
    assert times[np.array([3])].offsets.tolist() == [3600]
    assert [seconds_of(as_json(time)) for time in local] == times.seconds.tolist()


@pytest.mark.parametrize("kind", [np.float64, "datetime64[s]"])
def test_a_masked_time_is_missing(kind):
    column = np.ma.array(np.array([NEW_YEAR, 0]).astype(kind), mask=[False, True])
    np.testing.assert_equal(times_of(column, 2).seconds, [NEW_YEAR, np.nan])


@pytest.mark.parametrize(
    "time",
    ["yesterday", "", "20260101000000", "2026-01-01T00:00[Mars/Olympus]", "2026-01-01[../x]", 1e21, np.inf],
)
def test_what_is_no_time_is_refused_alone_and_in_a_column(time):
    with pytest.raises(ValueError, match="time"):
        seconds_of(time)
    with pytest.raises(ValueError, match="time"):
        times_of([NEW_YEAR, time], 2)
