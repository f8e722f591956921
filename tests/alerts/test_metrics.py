"""What someone on call needs of a metric's alerts."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from benchmarks import estate_pages
from benchmarks.estates import DAY, HEALTHY, HISTORY, INCIDENTS, WEEK, calendar, sampled
from online import Fleet, Monitor

START = datetime(2026, 6, 1, tzinfo=UTC)  # a Monday


def at(minute):
    return START + timedelta(minutes=int(minute))


def seconds(events, step=1):
    return START.timestamp() + 60.0 * step * np.arange(events)


def traffic(minutes, seed=0):
    """From 40 a second at night to 200 at three in the afternoon."""
    cycle = 120 - 80 * np.cos(2 * np.pi * (np.arange(minutes) - 180) / DAY)
    return np.random.default_rng(seed).poisson(60 * cycle) / 60


def smoothed(values):
    return np.convolve(np.r_[[values[0]] * 4, values], np.ones(5) / 5, "valid")


def fed(y, time=None, step=1, **settings):
    monitor = Monitor(**settings)
    monitor.observe_many(None, y, time=seconds(len(y), step) if time is None else time)
    return monitor


def pages(monitor, since=0):
    return [alert for alert in monitor.alerts if alert.pages and alert.start >= since]


@pytest.mark.parametrize("step", [1, 5])
def test_a_healthy_estate_seldom_pages(step):
    counts = estate_pages.false_pages(7, step)
    assert sum(weeks[3:].sum() for weeks in counts.values()) <= 5
    assert sum(weeks[:2].sum() for weeks in counts.values()) <= 4 * len(HEALTHY)


@pytest.mark.parametrize(("step", "promptly"), [(1, 4), (5, 10)])
@pytest.mark.parametrize("incident", INCIDENTS)
def test_eight_incidents_page_in_minutes_and_resolve_soon(incident, step, promptly):
    found = np.array(
        [result for seed in (48, 49, 50) for result in estate_pages.results(incident, seed, step)]
    )
    assert np.isnan(found[:, 0]).sum() <= 1
    to_page, to_resolve, error = np.nanmedian(found, axis=0)
    assert to_page <= promptly
    assert to_resolve <= 15
    assert error <= 0.1


@pytest.mark.parametrize("step", [1, 5])
def test_a_missing_job_a_freeze_a_stall_a_leak_and_a_worse_incident_page(step):
    minutes = estate_pages.other_faults(50, step)
    assert [fault for fault, delay in minutes.items() if np.isnan(delay)] == []


@pytest.mark.parametrize("length", [10, 120])
@pytest.mark.parametrize("hours", [[12] * 5, [9, 14, 2, 16, 23]])
def test_the_same_outage_pages_as_promptly_each_time(hours, length):
    y, starts = traffic(31 * DAY), np.array([21, 23, 25, 28, 30]) * DAY + np.array(hours) * 60
    for start in starts:
        y[start : start + length] = 0
    assert [alert.paged_at for alert in pages(fed(smoothed(y)), 2 * WEEK)] == pytest.approx(starts + 2, abs=1)


def test_an_alert_tells_a_night_outage_as_the_graph_shows_it():
    y, start = traffic(9 * DAY), 8 * DAY + 180
    y[start : start + 45] = 0
    monitor = fed(y[: start + 20], timezone="Europe/Berlin")
    (firing,) = pages(monitor, WEEK)
    assert (firing.began, firing.began_time, firing.start_time) == (start, at(start), at(firing.start))
    assert (firing.observed, firing.expected) == (0, pytest.approx(40, rel=0.05))
    assert "down to 0," in firing.message
    assert "2026-06-09 05:00 CEST" in firing.message
    report = monitor.report()
    assert (report.value, report.expected) == (0, pytest.approx(40, rel=0.05))
    assert 30 < report.band[0] < 40 < report.band[1] < 50

    scores = monitor.score_many(None, y[start + 20 :], time=seconds(len(y))[start + 20 :])
    (ended,) = pages(monitor, WEEK)
    assert (ended.outcome, ended.end_time) == ("recovered", at(ended.end))
    assert (ended.back_time, "after 45 min" in ended.message) == (at(start + 45), True)
    assert start + 45 <= ended.end < start + 60
    assert scores.firing.dtype.kind == "i"
    assert np.mean((scores.band_lower <= y[start + 20 :]) & (y[start + 20 :] <= scores.band_upper)) > 0.95
    assert [alert for alert in monitor.alerts if alert.start >= start + 45] == []


def test_the_worst_figures_are_kept_up_to_date_and_saved(tmp_path):
    y = traffic(3 * DAY)
    y[4000:4020] *= np.linspace(0.6, 0.45, 20)
    monitor = fed(y[:4005])
    assert pages(monitor, 4000)[0].observed == y[4000:4005].min()
    monitor.observe_many(None, y[4005:4020], time=seconds(4020)[4005:])
    monitor.save(tmp_path / "state")
    assert pages(monitor, 4000)[0].observed == y[4000:4020].min()
    assert Monitor.load(tmp_path / "state").alerts == monitor.alerts


def test_a_worse_incident_pages_anew():
    y, start = traffic(9 * DAY), 8 * DAY + 600
    y[start : start + 200] *= np.repeat([2 / 3, 0], 100)
    first, second = pages(fed(y), WEEK)
    assert (first.outcome, first.end, second.outcome) == ("worsened", second.start, "recovered")
    assert (second.began, second.observed) == (start + 100, 0)
    assert second.paged_at < start + 104


def test_a_long_outage_is_one_page_though_the_day_makes_it_larger():
    y, start = traffic(10 * DAY), 8 * DAY + 120
    y[start : start + DAY] = 0
    (alert,) = pages(fed(y), WEEK)
    assert start + DAY <= alert.end < start + DAY + 15


def test_a_new_level_settles_once_and_the_next_outage_pages():
    y = traffic(6 * WEEK)
    y[2 * WEEK + 600 :] *= 2
    y[3 * WEEK : 3 * WEEK + 30] = 0
    change, outage = pages(fed(y), WEEK)
    assert (change.outcome, change.direction) == ("settled", "up")
    assert outage.paged_at < 3 * WEEK + 4


def test_a_metric_that_stays_at_zero_pages_once():
    y = traffic(3 * WEEK)
    y[9 * DAY :] = 0
    assert [alert.outcome for alert in pages(fed(y), WEEK)] == ["settled"]


def test_the_return_from_an_outage_that_had_settled_is_soon_normal_again():
    y = traffic(3 * WEEK)
    y[9 * DAY + 600 : 12 * DAY + 780] = y[14 * DAY + 600 : 14 * DAY + 630] = 0
    *_, back, outage = pages(fed(y), WEEK)
    assert back.end < 12 * DAY + 900
    assert (outage.direction, outage.paged_at) == ("down", 14 * DAY + 602)


def test_a_holiday_pages_once_and_the_next_day_not_at_all():
    y = traffic(3 * WEEK)
    y[16 * DAY + 180 : 17 * DAY + 180] = 40 + 0.5 * (y[16 * DAY + 180 : 17 * DAY + 180] - 40)
    assert [alert.end < 17 * DAY + 300 for alert in pages(fed(y), WEEK)] == [True]


@pytest.mark.parametrize("seed", [1, 5])
def test_hourly_weekends_are_never_taken_for_a_change_of_the_clocks(seed):
    y = np.random.default_rng(seed).normal(100, 3, 5000) * np.where(np.arange(5000) // 24 % 7 >= 5, 0.3, 1)
    assert len(pages(fed(y, step=60), 3 * 168)) <= 1


def test_a_huge_spike_hides_no_incident_weeks_later():
    y, start = 100 + 3 * np.random.default_rng(0).normal(size=33 * DAY), 32 * DAY + 300
    y[5760:5770] *= 50
    y[start : start + 5] *= 3
    assert [alert.paged_at for alert in pages(fed(y), WEEK)] == [start + 2]


@pytest.mark.parametrize(
    ("step", "events", "kind"),
    [
        (1, 1, "spike"),
        (1, 2, "spike"),
        (1, 3, "excess_loss"),
        (5, 1, "spike"),
        (5, 2, "excess_loss"),
        (60, 1, "excess_loss"),
    ],
)
def test_a_spike_is_one_or_two_events_and_under_ten_minutes(step, events, kind):
    y = np.random.default_rng(0).normal(100, 1, 3000)
    y[2500 : 2500 + events] = 0
    alert = fed(y, step=step).alerts[-1]
    assert (alert.kind, alert.began, alert.pages) == (kind, 2500, kind != "spike")


def test_a_message_has_digits_enough_to_differ():
    y = 38.5 + 0.0005 * np.random.default_rng(0).normal(size=1000)
    y[800] = 38.53
    (alert,) = fed(y).alerts
    assert "to 38.53, where 38.5 was" in alert.message


def local_cycle(start, days=42):
    time = pd.date_range(start, periods=288 * days, freq="5min", tz="UTC").tz_convert("Europe/Berlin")
    hour = np.array(time.hour + time.minute / 60)
    return 100 + 50 * np.sin((hour - 8) / 24 * 2 * np.pi) + 3 * np.random.default_rng(0).normal(
        size=len(time)
    ), time


@pytest.mark.parametrize("start", ["2024-03-03", "2024-09-29"])
@pytest.mark.parametrize("told", ["by the times", "by the setting"])
def test_daylight_saving_is_silent_when_the_zone_is_known(start, told):
    y, time = local_cycle(start)
    monitor = (
        fed(y, time) if told == "by the times" else fed(y, time.tz_convert(None), timezone="Europe/Berlin")
    )
    assert [alert for alert in monitor.alerts if alert.start > 2016] == []


@pytest.mark.parametrize("step", [1, 5])
@pytest.mark.parametrize("seed", [48, 49])
@pytest.mark.parametrize("kind", ["requests", "office", "job"])
def test_daylight_saving_in_an_unknown_zone_pages_at_most_once_and_is_learnt(kind, seed, step):
    when = calendar(seed)
    change = np.flatnonzero(abs(np.diff(when.hour) % 24 - 1 / 60) > 0.5)[0]
    found = estate_pages.pages_of(sampled(kind, seed, when, step), when, step, timezone=None)
    late = [alert.start * step for alert in found if alert.start * step > HISTORY]
    assert len(late) <= 1
    assert all(change < start < change + 2 * DAY for start in late)


def test_a_zone_can_be_set_on_a_learnt_stream(tmp_path):
    when = calendar(48)
    y = sampled("office", 48, when, 1)
    fed(y[:HISTORY], when.seconds[:HISTORY]).save(tmp_path / "state")
    monitor = Monitor.load(tmp_path / "state", timezone=when.zone)
    monitor.observe_many(None, y[HISTORY:], time=when.seconds[HISTORY:])
    assert pages(monitor, HISTORY) == []


@pytest.mark.parametrize(
    ("usual", "moved", "minutes", "paging"),
    [
        (0, 1 / 1200, 1, False),
        (0, 1, 1, False),
        (8e9, 8e9 + 4096, 600, False),
        (0, 0.3, 3, True),
        (0, 0.3, 120, True),
        (1, 0, 3, True),
    ],
)
def test_a_flat_metric_pages_only_for_a_change_that_matters(usual, moved, minutes, paging):
    y, start = np.full(23 * DAY, float(usual)), 21 * DAY + 720
    y[start : start + minutes] = moved
    delays = [alert.paged_at - start for alert in pages(fed(smoothed(y)))]
    assert delays == ([pytest.approx(3, abs=2)] if paging else [])


def test_a_gauge_that_has_flapped_still_pages_for_each_outage():
    y = np.ones(3 * WEEK)
    y[[3000, 9000, 9500]] = y[20_000:20_030] = y[25_000:25_030] = 0
    assert [alert.paged_at for alert in pages(fed(y))] == pytest.approx([20_005, 25_005], abs=5)


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("kind", ["ramp", "uptime", "counter"])
def test_what_only_rises_is_silent_through_a_reset_and_alerts_on_a_stall(kind, timed):
    steps = {
        "ramp": np.ones(6000),
        "uptime": np.full(6000, 60.0),
        "counter": np.random.default_rng(0).poisson(100, 6000),
    }
    y = np.cumsum(steps[kind] * (np.arange(6000) < 5000)) * 1.0
    y[3000:] -= y[2999]
    monitor = Monitor()
    monitor.observe_many(None, y, time=seconds(6000) if timed else None)
    (stall,) = [alert for alert in monitor.alerts if alert.kind != "spike"]
    assert (monitor.alerts[0].start, stall.began, stall.pages) == (5000, 5000, True)
    assert (stall.observed, stall.expected) == (
        y[-1],
        pytest.approx(y[-1] + steps[kind][5000:].sum(), rel=0.02),
    )
    assert "has stopped" in stall.message


@pytest.mark.parametrize("swing", [0, 20])
def test_a_metric_that_freezes_at_its_usual_value_alerts(swing):
    y = 50 + swing * np.sin(np.arange(9 * DAY) * np.pi / 30) + np.random.default_rng(0).normal(size=9 * DAY)
    y[8 * DAY : 8 * DAY + 300] = 50
    alert = pages(fed(y), WEEK)[-1]
    assert alert.paged_at < 8 * DAY + 100
    assert (alert.end, alert.outcome) == (pytest.approx(8 * DAY + 300, abs=60), "recovered")
    assert swing or "stuck at 50" in alert.message


@pytest.mark.parametrize(
    ("direction", "expected"), [("both", ["down", "up"]), ("up", ["up"]), ("down", ["down"])]
)
def test_direction_chooses_the_changes_and_no_recovery_is_one(direction, expected):
    y = traffic(10 * DAY)
    y[8 * DAY : 8 * DAY + 300] /= 2
    y[9 * DAY : 9 * DAY + 300] *= 2
    alerts = [alert for alert in fed(y, direction=direction).alerts if alert.start > WEEK]
    assert [alert.direction for alert in alerts if alert.pages] == expected
    assert {alert.direction for alert in alerts} == set(expected)


def test_min_change_passes_over_a_small_change_until_it_grows():
    y = traffic(10 * DAY)
    y[8 * DAY : 8 * DAY + 60] += 10
    y[9 * DAY : 9 * DAY + 120] += np.repeat([10, 30], 60)
    assert len(pages(fed(y), WEEK)) == 3
    (alert,) = [
        alert for alert in fed(y, min_change=20).alerts if alert.start > WEEK and alert.kind != "spike"
    ]
    assert alert.paged_at == pytest.approx(9 * DAY + 61, abs=2)


def test_a_stricter_budget_gives_fewer_pages():
    rng = np.random.default_rng(0)
    y = rng.normal(100, 1, 4 * WEEK)
    for start in range(WEEK, 4 * WEEK, 1000):
        y[start : start + rng.integers(3, 9)] += rng.uniform(6, 30)

    def count(budget):
        fleet = Fleet(pages_per_week=budget)
        fleet.observe_many(["k"] * len(y), None, y, time=seconds(len(y)))
        return sum(alert.pages for alert in fleet.alerts("k"))

    assert count(1) > count(1e-3) > count(1e-6)


def nightly_maintenance():
    y, windows = traffic(3 * WEEK), [(day * DAY + 120, day * DAY + 180) for day in range(8, 15)]
    for start, end in [*windows, (15 * DAY + 120, 15 * DAY + 180)]:
        y[start:end] = 0
    return y, windows


def test_an_ignored_period_is_silent_and_is_not_learnt(tmp_path):
    (y, windows), monitor = nightly_maintenance(), Monitor()
    for start, end in windows:
        monitor.ignore(at(start), at(end))
    monitor.save(tmp_path / "state")
    monitor = Monitor.load(tmp_path / "state")
    monitor.observe_many(None, y, time=seconds(len(y)))
    assert {alert.began for alert in monitor.alerts if alert.start > WEEK} == {15 * DAY + 120}
    assert len(pages(monitor, WEEK)) == 1


def test_a_period_can_be_ignored_after_the_fact():
    (y, windows), heard = nightly_maintenance(), []
    split = windows[-1][1]
    assert fed(y[: split + DAY - 50]).report().expected < 1  # a week of it is a schedule
    monitor = fed(y[:split])
    for start, end in windows:
        monitor.ignore(at(start), at(end))
    assert {alert.outcome for alert in monitor.alerts if windows[0][0] <= alert.start < windows[0][1]} == {
        "ignored"
    }
    monitor.on_alert = heard.append
    monitor.observe_many(None, y[split:], time=seconds(len(y))[split:])
    assert {alert.began for alert in heard if alert.pages} == {15 * DAY + 120}


def test_ignoring_the_present_ends_its_page_and_an_overrun_pages_again():
    y, start, heard = traffic(9 * DAY), 8 * DAY, []
    y[start : start + 120] = 0
    monitor = fed(y[: start + 10])
    monitor.on_alert = heard.append
    monitor.ignore(at(start), at(start + 60))
    assert {alert.outcome for alert in heard} == {"ignored"}
    assert monitor.report().status == "ok"
    monitor.observe_many(None, y[start + 10 :], time=seconds(len(y))[start + 10 :])
    assert [alert.paged_at for alert in pages(monitor, start + 10)] == [pytest.approx(start + 62, abs=2)]


def test_events_without_times_are_dated_and_ignored_by_the_clock():
    y, before = np.r_[np.random.default_rng(0).normal(100, 1, 1000), np.zeros(20)], datetime.now(UTC)
    plain, ignoring = Monitor(), Monitor()
    ignoring.observe_many(None, y[:1000])
    ignoring.ignore(before, before + timedelta(hours=1))
    ignoring.observe_many(None, y[1000:])
    plain.observe_many(None, y)
    assert ignoring.alerts == []
    assert before <= plain.alerts[-1].began_time <= plain.alerts[-1].start_time <= datetime.now(UTC)


@pytest.mark.parametrize(("start", "end"), [(at(5), at(5)), (at(5), at(1)), (None, at(1))])
def test_a_period_must_be_one(start, end):
    with pytest.raises(ValueError, match="period to ignore"):
        Monitor().ignore(start, end)


def test_an_unknown_zone_is_named():
    with pytest.raises(ValueError, match=r"timezone.*Europe/Berln"):
        Monitor(timezone="Europe/Berln")


@pytest.mark.parametrize("row", [0, 1, 500, 12_000])
@pytest.mark.parametrize("wrong", [0.0, at(60 * DAY).timestamp(), at(365 * DAY).timestamp(), 4.07e9])
def test_one_wrong_time_is_counted_and_harms_nothing(row, wrong):
    y, time = traffic(10 * DAY), seconds(10 * DAY)
    y[-100:-50] *= 2 / 3
    clean = fed(y, time)
    time[row] = wrong
    monitor = fed(y, time)
    report = monitor.report()
    assert (report.bad_times, report.last_time) == (1, at(len(y) - 1))
    assert report.expected == pytest.approx(clean.report().expected, rel=0.01)
    assert (
        [alert.paged_at for alert in pages(monitor, WEEK)]
        == [alert.paged_at for alert in pages(clean, WEEK)]
        != []
    )
    assert monitor.predict_one(time=at(len(y))) == pytest.approx(clean.predict_one(time=at(len(y))), rel=0.02)


def test_a_time_one_day_ahead_is_counted_too():
    y, time = traffic(10 * DAY), seconds(10 * DAY)
    time[12_000] += 86_400
    monitor = fed(y, time)
    assert (monitor.report().bad_times, pages(monitor, WEEK)) == (1, [])


def test_a_real_gap_is_no_wrong_time_and_keeps_the_season():
    y, time = traffic(3 * WEEK), seconds(3 * WEEK)
    y[-30:] = 0
    kept = np.r_[: 9 * DAY, 13 * DAY + 700 : 3 * WEEK]
    monitor = fed(y[kept], time[kept])
    assert (monitor.report().bad_times, monitor.report().longest_gap) == (
        0,
        (at(9 * DAY - 1), at(13 * DAY + 700)),
    )
    assert [alert.began_time for alert in monitor.alerts if alert.start > WEEK] == [at(3 * WEEK - 30)] * 2


def test_one_by_one_and_in_batches_tell_the_same_across_a_change_of_the_clocks():
    y, time = local_cycle("2024-03-24", 9)
    y[2300:2310] = 0
    whole, single = fed(y, time.tz_convert(None), timezone="Europe/Berlin"), Monitor(timezone="Europe/Berlin")
    for value, moment in zip(y, time, strict=True):
        single.observe(None, value, time=moment)
    assert single.alerts == whole.alerts != []
    assert single.report() == whole.report()
