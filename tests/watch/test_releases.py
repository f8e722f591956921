"""Releases, canaries and shadows."""

import numpy as np
import pytest

from online import Monitor
from online.features import inputs


def worse(shop, factor=1.5):
    return shop.prediction + shop.rng.normal(0, 2 * np.sqrt(factor**2 - 1), len(shop.y))


def released(shop, new, prediction, **rest):
    versions = np.where(new, "v2", "v1")
    return shop.watch(prediction=np.where(new, prediction, shop.prediction), model_version=versions, **rest)


def test_a_bad_release_pages_once_and_a_rollback_ends_it(shop):
    monitor = released(shop, shop.after(3000, 5000), worse(shop))
    (alert,) = [alert for alert in monitor.alerts if alert.pages]
    assert monitor.report().firing == []
    assert (alert.kind, alert.model_version, alert.began, alert.outcome) == (
        "version",
        "v2",
        3000,
        "replaced",
    )
    assert alert.paged_at < 3200
    assert 5000 < alert.end < 5200
    assert alert.observed / alert.expected == pytest.approx(1.5, abs=0.2)
    assert "v2" in alert.message
    assert "v1" in alert.message
    v1, v2 = monitor.report().versions.values()
    assert (v1.role, v2.role, v2.against, v2.verdict, v2.events) == ("serving", "other", "v1", "worse", 2000)


@pytest.mark.parametrize("share", [1, 0.5, 0.05])
def test_an_equal_release_is_silent_and_loses_no_alert(shop, share):
    new = shop.after() & (shop.rng.random(len(shop.y)) < share)
    assert released(shop, new, worse(shop, 1.01)).alerts == []
    alerts = released(shop, new, worse(shop, 1.01), y=shop.y + 4 * shop.after(2000)).alerts
    assert [(alert.kind, alert.pages, alert.end) for alert in alerts] == [("excess_loss", True, None)]


def test_a_bad_canary_is_blamed_and_the_champion_is_not(shop):
    monitor = released(shop, shop.after() & (shop.rng.random(len(shop.y)) < 0.05), worse(shop, 3))
    alerts = [alert for alert in monitor.alerts if alert.kind != "spike"]
    assert [(alert.kind, alert.model_version, alert.end) for alert in alerts] == [("version", "v2", None)]


def test_a_fault_that_strikes_both_arms_blames_neither(shop):
    new = shop.after(2800) & (shop.rng.random(len(shop.y)) < 0.5)
    monitor = released(shop, new, shop.prediction, y=shop.y + 6 * shop.after(3000, 4000))
    assert {alert.kind for alert in monitor.alerts} - {"spike"} == {"excess_loss"}


def test_a_good_release_replaces_the_alert(shop):
    (alert,) = released(shop, shop.after(4000), shop.prediction + 4, y=shop.y + 4 * shop.after(2000)).alerts
    assert (alert.model_version, alert.outcome) == ("v1", "replaced")
    assert alert.end < 4400


def test_a_second_bad_release_is_held_to_the_last_good_one(shop):
    versions = np.select([shop.after(4000), shop.after()], ["v3", "v2"], "v1")
    monitor = shop.watch(
        prediction=np.where(shop.after(), worse(shop, 2), shop.prediction), model_version=versions
    )
    last = [alert for alert in monitor.alerts if alert.kind == "version"][-1]
    assert (last.model_version, last.end) == ("v3", None)
    assert monitor.report().versions["v3"].against == "v1"


def test_a_model_that_is_retrained_all_the_time_is_still_watched(shop):
    monitor = shop.watch(y=shop.y + 4 * shop.after(), model_version=np.arange(len(shop.y)) // 20)
    assert any(alert.pages and 3000 < alert.start < 3200 for alert in monitor.alerts)
    assert len(monitor.report().versions) == 8


def test_names_come_back_as_text_in_another_process(one_shop, tmp_path, monkeypatch):
    names = ["größe <b>\n", "x" * 200 + "-build-7"]
    monitor = one_shop.watch(model_version=np.where(one_shop.after(), names[1], names[0]))
    monitor.save(tmp_path / "state")
    monkeypatch.setattr("online.tracking.watch.versions.version_name", lambda code: None)
    assert inputs.version_name(inputs.version_code(names[0])) == names[0]
    first, long = Monitor.load(tmp_path / "state").report().versions
    assert first == names[0]
    assert long.startswith("xxx")
    assert long.endswith("-build-7")


def test_shadows_are_compared_on_the_same_labels(shop):
    served = worse(shop, 1.1)
    shadows = {
        "good": shop.prediction,
        "bad": worse(shop),
        "same": served,
        "gappy": np.where(shop.after(), served, np.nan),
    }
    versions = shop.watch(prediction=served, model_version="live", shadows=shadows).report().versions
    assert [versions[name].verdict for name in shadows] == ["better", "worse", "undecided", "undecided"]
    assert (versions["good"].role, versions["good"].against, versions["gappy"].events) == (
        "shadow",
        "live",
        3000,
    )
    assert versions["good"].confidence > 0.99
    weights = (1 - 1 / 1024) ** np.arange(len(shop.y))[::-1]
    assert versions["bad"].mae == pytest.approx(np.average(abs(shop.y - shadows["bad"]), weights=weights))
    assert versions["bad"].ratio == pytest.approx(versions["bad"].mae / versions["live"].mae)


def test_equal_shadows_are_seldom_told_apart():
    rng, decided = np.random.default_rng(0), 0
    for _ in range(40):
        monitor, (y, served, shadow) = Monitor(), rng.standard_t(3, (3, 1000))
        monitor.observe_many(None, y, prediction=served, shadows={"twin": shadow})
        decided += monitor.report().versions["twin"].verdict != "undecided"
    assert decided <= 2


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"shadows": {"a": 1.0}}, "needs a watched model"),
        ({"prediction": 1.0, "shadows": [1.0]}, "must be a dict"),
        ({"prediction": 1.0, "shadows": {"a": "high"}}, "shadow 'a' must be a number"),
        ({"prediction": 1.0, "shadows": dict.fromkeys("abcde", 1.0)}, "the limit is 4"),
    ],
)
def test_a_bad_shadow_is_refused_before_anything_is_learnt(given, error):
    monitor = Monitor()
    with pytest.raises((TypeError, ValueError), match=error):
        monitor.observe({"km": 1}, 2.0, **given)
    assert monitor.report().events == 0
