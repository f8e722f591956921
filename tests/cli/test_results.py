"""What a model's owner and a forecaster take away from a run."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from online import Monitor

RUN = ("run", "in.csv", "--target", "y")
WATCH = (*RUN, "--prediction", "guess")


def line_of(result, start):
    return next(line.split() for line in result.out.splitlines() if line.strip().startswith(start))


def test_the_summary_opens_with_the_errors(online, events):
    events.with_columns(time=1_700_000_000 + 60 * pl.int_range(2000)).write_csv("in.csv")
    result, errors = online(*WATCH), events["y"] - events["guess"]
    expected = [errors.abs().mean(), (errors**2).mean() ** 0.5, errors.mean()]
    _, count, *figures, wape = line_of(result, "all ")
    assert (count, [float(figure) for figure in figures]) == ("2,000", pytest.approx(expected, rel=1e-3))
    assert wape == f"{errors.abs().sum() / events['y'].abs().sum():.1%}"
    assert float(line_of(result, "last hour")[-2]) == pytest.approx(3, abs=0.5)
    assert result.out.index("WAPE") < result.out.index("would page") < result.out.index("floor")


def test_a_second_prediction_is_a_shadow_and_not_a_feature(online, events):
    events.with_columns(better=pl.col("y") + 0.1 * pl.col("a")).write_csv("in.csv")
    result = online(*WATCH, "--prediction", "better", "--json")
    shadow = result.streams["y"]["versions"]["better"]
    assert (shadow["role"], shadow["verdict"]) == ("shadow", "better")
    assert "Features: a, b." in result.err
    assert line_of(online(*WATCH, "--prediction", "better"), "better ")[-1] == "better"


def test_a_broken_input_is_named(online, events):
    broken = pl.when(pl.int_range(1500) < 1200).then("b")
    events.head(1500).with_columns(b=broken).write_csv("in.csv")
    assert "Broken inputs b is null" in online(*WATCH).words


def test_the_output_has_the_corrected_prediction(online, events):
    events.head(1500).with_columns(pl.col("guess") - 2 * pl.col("a")).write_csv("in.csv")
    online(*WATCH, "--output", "out.parquet")
    late = pl.read_parquet("out.parquet").tail(500)
    errors = {name: ((late["target"] - late[name]) ** 2).mean() for name in ("prediction", "corrected")}
    assert errors["corrected"] < 0.3 * errors["prediction"]
    assert 0.8 < late["target"].is_between(late["corrected_lower"], late["corrected_upper"]).mean() < 0.97


def test_an_output_with_fewer_columns_is_continued_with_the_same(online, events):
    flags = (*RUN, "--state", "state", "--output", "out.csv")
    events.head(100).write_csv("in.csv")
    online(*flags)
    pl.read_csv("out.csv", infer_schema=False)[:, :7].write_csv("out.csv")
    events.write_csv("in.csv")
    online(*flags)
    assert pl.read_csv("out.csv", infer_schema=False).shape == (2000, 7)


@pytest.fixture
def hourly():
    hours = np.arange(24 * 20)
    y = 100 + 30 * np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(size=len(hours))
    return pl.DataFrame(
        {"time": [datetime(2024, 1, 1) + timedelta(hours=int(hour)) for hour in hours], "y": y}
    )


@pytest.mark.parametrize("horizon", ["24", "1d"])
def test_a_forecast_is_the_one_that_python_gives(online, hourly, horizon):
    hourly.write_csv("in.csv")
    monitor = Monitor()
    monitor.observe_many(None, hourly["y"], time=hourly["time"])
    expected = monitor.forecast(24)
    given = online(*RUN, "--horizon", horizon, "--json").forecasts["y"]
    assert (given["prediction"], given["upper"]) == (expected.prediction.tolist(), expected.upper.tolist())
    assert given["time"][0] == "2024-01-21T00:00:00Z"
    result = online(*RUN, "--horizon", horizon, "--forecast", "next.csv")
    assert pl.read_csv("next.csv")["lower"].to_list() == expected.lower.tolist()
    assert line_of(result, "2024-01-21 23:00")[3] == f"{expected.prediction[-1]:.4g}"


def test_each_stream_gets_a_forecast_or_a_reason(online, hourly):
    parts = [hourly.with_columns(k=pl.lit(key), y=y) for key, y in (("=a", pl.col("y")), ("b", None))]
    pl.concat(parts, how="vertical_relaxed").write_csv("in.csv")
    result = online(*RUN, "--key", "k", "--horizon", 3, "--forecast", "next.csv")
    assert pl.read_csv("next.csv")["key"].to_list() == ["'=a"] * 3
    assert "There is no forecast for 'b'" in result.words


def test_a_horizon_in_hours_needs_times(online, hourly):
    hourly.drop("time").write_csv("in.csv")
    result = online(*RUN, "--horizon", "3h", "--forecast", "next.csv")
    assert (result.status, Path("next.csv").exists()) == (1, False)
    assert "There is no forecast for 'y'" in result.err
    assert line_of(online(*RUN, "--horizon", 3), "step 3")
