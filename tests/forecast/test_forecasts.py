"""Forecasts as users ask for them."""

import tarfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from online import Fleet, Monitor

HOUR, DAY = 3600.0, 86400.0
START = datetime(2026, 1, 5, tzinfo=UTC).timestamp()  # a Monday


def grid(days, step=HOUR):
    return START + np.arange(0, days * DAY, step)


def traffic(times):
    weekend = (times - START) // DAY % 7 >= 5
    return (100 + 70 * np.sin(2 * np.pi * times / DAY)) * np.where(weekend, 0.6, 1)


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def fed(values, times=None, **settings):
    monitor = Monitor(**settings)
    monitor.observe_many(None, values, time=times)
    return monitor


def seconds(forecast):
    return forecast.time.astype(np.int64) / 1e6


def error(forecast, truth):
    return np.abs(forecast.prediction - truth).mean()


@pytest.mark.parametrize("step", [60, 300, 420, HOUR, 6 * HOUR])
def test_days_and_weekends_a_week_ahead(step):
    times = grid(30, step)
    forecast = fed(traffic(times) + noise(len(times)), times).forecast(timedelta(days=7))
    assert seconds(forecast)[:2] == pytest.approx(times[-1] + np.array([step, 2 * step]), abs=1e-3)
    assert error(forecast, traffic(seconds(forecast))) < 2.5


@pytest.mark.parametrize(
    "truth",
    [
        lambda t: 40 + (t - START) / DAY,
        lambda t: 900 - 10 * (t - START) / DAY + 30 * np.sin(2 * np.pi * t / DAY),
        lambda t: traffic(t) * (1 + (t - START) / DAY / 50),
    ],
    ids=["disk", "falling", "growing"],
)
def test_trends_go_on_for_a_month(truth):
    times, later = grid(28), grid(58)[-72:]
    forecast = fed(truth(times) + 0.3 * noise(len(times)), times).forecast(later)
    assert error(forecast, truth(later)) < 0.03 * truth(later).mean()


def test_a_step_is_kept_and_is_no_trend():
    times = grid(28)
    values = 50 + 30 * (times > START + 20 * DAY) + noise(len(times))
    assert fed(values, times).forecast(24 * 14).prediction == pytest.approx(80, abs=4)


def test_an_outage_yesterday_is_not_repeated():
    times = grid(24)
    values = traffic(times) + noise(len(times))
    values[-20:-14] = 0
    forecast = fed(values, times).forecast(24)
    assert np.abs(forecast.prediction - traffic(seconds(forecast))).max() < 8


def test_an_outage_days_ago_leaves_no_dip():
    times = grid(11, 300)
    values = traffic(times) + noise(len(times))
    values[-700:-664] = 0
    forecast = fed(values, times).forecast(288)
    assert np.abs(forecast.prediction - traffic(seconds(forecast))).max() < 8


def test_a_nightly_job_is_foreseen():
    def load(times):
        return 10 + 50.0 * (abs(times % DAY - 2.25 * HOUR + 30) < 900)

    times = grid(20, 60)
    forecast = fed(load(times) + noise(len(times)), times).forecast(1440)
    assert np.abs(forecast.prediction - load(seconds(forecast))).max() < 10


def test_a_counter_goes_on_from_its_last_value():
    times = grid(22, 60)
    totals = np.random.default_rng(0).poisson(traffic(times)).cumsum().astype(float)
    totals[5000:] -= totals[4999]
    prediction, lower, _ = fed(totals[:-1440], times[:-1440]).forecast(1440)
    assert np.abs(prediction - totals[-1440:]).max() < 0.02 * (totals[-1] - totals[-1441])
    assert abs(prediction[0] - totals[-1440]) < 50
    assert lower.min() >= totals[-1441]


def test_seasons_follow_the_clocks_when_they_change():
    index = pd.date_range("2026-03-01", "2026-04-01", freq="h", tz="Europe/Berlin")
    values, past = 10 + 90.0 * ((index.hour >= 9) & (index.hour < 17)), index < "2026-03-28 12:00+01:00"
    monitor = fed((values + noise(len(index)))[past], index[past], timezone="Europe/Berlin")
    assert np.abs(monitor.forecast(index[~past]).prediction - values[~past]).max() < 10


KINDS = {
    "noise": lambda times, seed: 50 + noise(len(times), seed),
    "walk": lambda times, seed: noise(len(times), seed).cumsum(),
    "traffic": lambda times, seed: traffic(times) * (1 + 0.05 * noise(len(times), seed)),
    "latency": lambda times, seed: 20 + 5 * np.exp(noise(len(times), seed)),
}


@pytest.mark.parametrize("level", [0.5, 0.9])
@pytest.mark.parametrize("kind", KINDS)
def test_intervals_are_calibrated_near_and_far(kind, level):
    times, ahead, hits = grid(300), np.array([0, 5, 23, 71]), []
    values, monitor, start = KINDS[kind](times, 1), Monitor(), 0
    for origin in range(500, len(times) - 72, 17):
        monitor.observe_many(None, values[start:origin], time=times[start:origin])
        _, lower, upper = monitor.forecast(times[origin + ahead], level)
        hits.append((lower <= values[origin + ahead]) & (values[origin + ahead] <= upper))
        start = origin
    assert np.mean(hits, axis=0) == pytest.approx(level, abs=0.06 if level == 0.9 else 0.12)


@pytest.mark.parametrize("step", [10, 60])
def test_intervals_hold_single_events_and_not_means_of_them(step):
    times, count = grid(5, step), int(DAY / step)
    values = 50 + noise(len(times))
    _, lower, upper = fed(values[:-count], times[:-count]).forecast(count)
    assert 0.85 < np.mean((lower <= values[-count:]) & (values[-count:] <= upper)) < 0.96


def test_a_fast_stream_is_forecast_from_its_latest_events():
    times = grid(0.5, 1)
    values = noise(len(times)).cumsum()
    prediction, lower, upper = fed(values, times).forecast(600)
    assert abs(prediction[0] - values[-1]) < 1.5
    assert (upper - lower)[0] < 5 < 30 < (upper - lower)[-1]


def test_levels_nest_and_other_times_make_no_difference():
    times = grid(20)
    monitor = fed(KINDS["traffic"](times, 0), times)
    narrow, usual, wide = (monitor.forecast(500, level) for level in (0.5, 0.9, 0.9999))
    ordered = [wide.lower, usual.lower, narrow.lower, usual.prediction, narrow.upper, usual.upper, wide.upper]
    assert (np.diff(ordered, axis=0) > 0).all()
    for rows in ([0], [499], [30, 2, 30]):
        assert np.array([*monitor.forecast(usual.time[rows])]) == pytest.approx(np.array([*usual])[:, rows])


@pytest.mark.parametrize("period", [7, 12, 24, 52])
def test_without_times_the_season_is_found(period):
    steps = np.arange(700 + period)
    truth = 20 + 0.02 * steps + np.random.default_rng(period).uniform(-5, 5, period)[steps % period]
    values = truth + 0.3 * noise(len(steps))
    values[690] = np.nan  # a skipped event keeps its place
    forecast = fed(values[:700]).forecast(period)
    assert forecast.time is None
    assert error(forecast, truth[700:]) < 0.5


@pytest.mark.parametrize("frequency", ["MS", "ME", "QS", "YS", "W", "D"])
def test_calendar_steps(frequency):
    index = pd.date_range("1980-01-01", periods=96, freq=frequency)
    truth = 100 + np.arange(96) + 20.0 * (np.arange(96) % (7 if frequency == "D" else 12) == 3)
    forecast = fed(truth[:84] + 0.3 * noise(84), index[:84]).forecast(12)
    assert (forecast.time == index[84:].to_numpy()).all()
    assert error(forecast, truth[84:]) < 2


def test_daily_steps_keep_to_local_midnight():
    index = pd.date_range("2026-10-01", periods=40, freq="D", tz="Europe/Berlin")
    forecast = fed(noise(20), index[:20], timezone="Europe/Berlin").forecast(20)
    assert (forecast.time == index[20:].tz_convert(None).to_numpy()).all()


def test_jitter_gaps_and_disorder():
    rng, times = np.random.default_rng(0), grid(25, 300)
    times = (times + rng.uniform(0, 5, len(times)))[rng.random(len(times)) > 0.1]
    times[100:-2:10], times[101:-1:10] = times[101:-1:10].copy(), times[100:-2:10].copy()
    forecast = fed(traffic(times) + noise(len(times)), times).forecast(288)
    assert np.diff(seconds(forecast)) == pytest.approx(300)
    assert error(forecast, traffic(seconds(forecast))) < 2


@pytest.mark.parametrize("seasons", [None, True])
@pytest.mark.parametrize("watched", [False, True])
def test_with_features_or_a_watched_model_it_is_the_targets_own_course(watched, seasons):
    times, monitor = grid(24), Monitor(seasons=seasons)
    values = traffic(times) + noise(len(times))
    monitor.observe_many({"x": noise(len(times), 1)}, values, values + 9 if watched else None, times)
    forecast = monitor.forecast(24)
    assert error(forecast, traffic(seconds(forecast))) < 6


def test_an_ignored_period_is_left_out():
    times = grid(6)
    monitor = fed(np.where(times < START + 2 * DAY, 50, 500) + noise(len(times)), times)
    monitor.ignore(START + 2 * DAY, START + 6 * DAY)
    forecast = monitor.forecast(3)
    assert forecast.prediction == pytest.approx(50, abs=5)
    assert seconds(forecast)[0] == START + 6 * DAY


@pytest.mark.parametrize("timed", [False, True])
def test_a_young_stream_answers_and_owns_up_to_what_it_does_not_know(timed):
    monitor = Monitor()
    for count, value in enumerate(noise(60) - 20, 1):
        monitor.observe({}, value, time=START + count * HOUR if timed else None)
        prediction, lower, upper = monitor.forecast(300)
        assert prediction[0] == pytest.approx(-20, abs=4)
        assert np.isfinite(prediction).all()
        assert np.isfinite(upper[0]) == np.isfinite(lower[0]) == (count >= 10)
        assert (lower[-1], upper[-1]) == (-np.inf, np.inf)


@pytest.mark.parametrize("value", [0.0, 7.0, -3.0, 1e15])
def test_a_constant(value):
    times = grid(20)
    assert np.array([*fed(np.full(len(times), value), times).forecast(48)]) == pytest.approx(value)


def test_never_negative_unless_it_has_been_and_inside_the_bounds():
    times = grid(20)
    falling = np.linspace(100, 5, len(times)) + noise(len(times))
    assert np.min([*fed(falling, times).forecast(400)]) == 0
    assert fed(falling - 10, times).forecast(400).prediction[-1] < -50
    rising = np.array([*fed(100 - falling, times, bounds=(None, 100)).forecast(400)])
    assert rising.max() == rising[0, -1] == 100


@pytest.mark.parametrize("seed", range(30))
def test_any_stream_gives_ordered_numbers(seed):
    rng = np.random.default_rng(seed)
    count = int(10 ** rng.uniform(0, 3.7))
    values = [rng.standard_cauchy(count), rng.poisson(0.02, count), rng.exponential(size=count).cumsum()][
        seed % 3
    ]
    gaps = rng.choice([0.01, 60, HOUR, DAY]) * (rng.pareto(1.5, count) if seed % 2 else np.ones(count))
    monitor = fed(values * 10.0 ** rng.integers(-30, 30), START + gaps.cumsum() if seed % 5 else None)
    prediction, lower, upper = monitor.forecast(1000)
    assert np.isfinite(prediction).all()
    assert ((lower <= prediction) & (prediction <= upper)).all()


def test_a_prediction_for_a_later_time_is_the_forecast():
    times = grid(20)
    monitor = fed(KINDS["traffic"](times, 0), times)
    later = times[-1] + 6 * HOUR
    prediction, lower, upper = monitor.forecast([later], 0.8)
    assert monitor.predict_one(time=later) == prediction[0]
    assert monitor.predict_interval(level=0.8, time=later) == (lower[0], upper[0])
    following = times[-1] + HOUR
    assert monitor.predict_one(time=following) == monitor.observe({}, 1.0, time=following)


def test_it_changes_nothing_and_is_the_same_however_the_events_came(tmp_path):
    times = grid(15)
    values = KINDS["traffic"](times, 0)
    batch, single, fleet = fed(values, times), Monitor(), Fleet()
    for time, value in zip(times.tolist(), values.tolist(), strict=True):
        single.observe({}, value, time=time)
        single.forecast(2)
        fleet.observe("a", {}, value, time=time)
    batch.save(tmp_path / "state")
    expected = np.array([*batch.forecast(50)])
    for forecast in (
        single.forecast(50),
        Monitor.load(tmp_path / "state").forecast(50),
        fleet.forecast("a", 50),
    ):
        assert np.array_equal([*forecast], expected)
    assert single.predict_one() == batch.predict_one()


def test_times_in_any_form():
    monitor = fed(traffic(grid(10)), grid(10))
    noon = datetime(2026, 1, 15, 13, tzinfo=ZoneInfo("Europe/Oslo"))
    expected = monitor.forecast(np.int64(13)).prediction[-1]
    for times in (
        noon,
        [noon],
        "2026-01-15T12:00Z",
        [noon.timestamp() * 1000],
        pd.Series([noon]),
        iter([noon]),
    ):
        assert monitor.forecast(times).prediction == pytest.approx([expected])


@pytest.mark.parametrize(
    ("times", "level", "message"),
    [
        (0, 0.9, "1 to 100,000 steps"),
        (int(START) + 10**6, 0.9, "Unix time in a list"),
        (timedelta(hours=-1), 0.9, "1 to 100,000"),
        ([], 0.9, "1 to 100,000 times"),
        ([START], 0.9, "2026-01-05T00:00:00Z, which is before the last event"),
        ([START + 9 * DAY, None], 0.9, "missing"),
        ("tomorrow", 0.9, "ISO 8601"),
        (None, 0.9, "number of steps"),
        (3, 90, "level"),
    ],
)
def test_a_bad_request_names_its_fault(times, level, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fed(noise(48), grid(2)).forecast(times, level)


def test_what_cannot_be_forecast():
    for monitor in Monitor(), fed([np.nan]):
        with pytest.raises(ValueError, match="observe an event first"):
            monitor.forecast(1)
    for times in [START], timedelta(hours=1):
        with pytest.raises(ValueError, match="number of steps"):
            fed(noise(50)).forecast(times)


def test_compound_growth():
    months = np.arange(144)
    truth = 110 * 1.01**months * (1 + 0.2 * np.sin(months * np.pi / 6))
    forecast = fed((truth * (1 + 0.02 * noise(144)))[:120]).forecast(24)
    assert forecast.prediction == pytest.approx(truth[120:], rel=0.06)


def test_a_sawtooth_does_not_climb_for_ever():
    times = grid(10, 60)
    values = 100 + times % 2820 / 10 + noise(len(times))
    assert error(fed(values[:-200], times[:-200]).forecast(200), values[-200:]) < 20


def test_a_ratio_that_is_mostly_zero():
    times = grid(20, 60)
    prediction, lower, upper = fed(np.random.default_rng(0).poisson(0.05, len(times)) / 100, times).forecast(
        1440
    )
    assert prediction.max() < 0.002
    assert lower.max() == 0
    assert upper.max() < 0.03


def test_state_of_the_first_format_forecasts(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    fleet = Fleet.load(tmp_path / "fleet.state")
    assert len(fleet) > 1
    for key in fleet:
        prediction, _, upper = fleet.forecast(key, 3)
        assert np.isfinite(prediction).all()
        assert np.isinf(upper).all()  # no error has been measured yet


def test_office_hours():
    def rate(times):
        return 2 + 300.0 * ((abs(times % DAY - 13 * HOUR + 30) < 4 * HOUR) & ((times - START) // DAY % 7 < 5))

    times = grid(20, 60)
    forecast = fed(np.random.default_rng(0).poisson(rate(times)), times).forecast(timedelta(days=3))
    assert np.abs(forecast.prediction - rate(seconds(forecast))).max() < 40
