"""Where the loss is."""

import numpy as np
import pytest

CASES = {
    "city = Oslo": lambda X: X["city"] == "Oslo",
    "hour 7 to 9": lambda X: X["hour"].between(7, 9),
    "items = 3": lambda X: X["items"] == 3,
    "km 4 to 5": lambda X: X["km"].between(4, 5),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fall_in_one_segment_is_named(shop, name):
    fallen = shop.after() & CASES[name](shop.X)
    alerts = shop.alerts(shop.X[:3400], (shop.y - 4 * fallen)[:3400], shop.prediction[:3400])
    assert (alerts[-1].segment, alerts[-1].features, alerts[-1].direction) == (
        name,
        [name.split()[0]],
        "down",
    )
    assert name in alerts[-1].message


def test_the_hour_of_the_day_needs_no_feature(shop):
    times = 1.7e9 + 600.0 * np.arange(len(shop.y))
    fallen = shop.after() & np.isin((times // 3600 + 9) % 24, [7, 8, 9])
    alerts = shop.alerts(y=shop.y - 5 * fallen, time=times, settings={"timezone": "Asia/Tokyo"})
    assert (alerts[-1].segment, alerts[-1].features) == ("hour 7 to 9", [])


def test_standing_advice_does_not_hide_a_segment(shop):
    alerts = shop.alerts(y=shop.y + 1 - 5 * (shop.after() & (shop.X["city"] == "Oslo")))
    assert (alerts[0].segment, alerts[-1].segment, alerts[-1].end) == (None, "city = Oslo", None)


@pytest.mark.parametrize("change", [lambda X: 1.0, lambda X: 0.5 * (X["km"] - 5.5)])
def test_a_change_everywhere_names_no_segment(shop, change):
    alerts = shop.alerts(y=np.asarray(shop.y + shop.after() * change(shop.X)))
    assert alerts
    assert [alert.segment for alert in alerts] == [None] * len(alerts)


def test_the_report_lists_the_worst_segments(shop):
    oslo, rush = (shop.X["city"] == "Oslo").to_numpy(), shop.X["hour"].between(16, 18).to_numpy()
    errors = shop.noise * np.where(oslo, 4, 1) * np.where(rush, 2, 1)
    segments = shop.watch(y=shop.prediction + errors).report().segments
    assert [segment.name for segment in segments] == ["city = Oslo", "hour 16 to 18"]
    for segment, inside in zip(segments, (oslo, rush), strict=True):
        assert segment.event_share == pytest.approx(inside.mean(), rel=0.1)
        assert segment.mae == pytest.approx(abs(errors[inside]).mean(), rel=0.1)
        assert segment.error_share == pytest.approx(abs(errors[inside]).sum() / abs(errors).sum(), rel=0.1)


@pytest.mark.parametrize("step", [60, 600, 3600])
def test_a_change_in_time_is_not_blamed_on_the_hour_or_on_a_slow_feature(shop, step):
    X, heard = shop.X.assign(level=shop.rng.normal(size=len(shop.y)).cumsum()), []
    times = 1.7e9 + step * np.arange(len(shop.y))
    shop.watch(X, shop.y + 4 * shop.after(3000, 3500), time=times, settings={"on_alert": heard.append})
    assert {alert.segment for alert in heard} == {None}
