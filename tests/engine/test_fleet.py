"""Many streams, their limits, and late labels."""

import numpy as np
import polars as pl
import pytest

from online import Fleet, Monitor
from online.tracking.fleet.roster import CapacityError
from tests.engine import naive


def mixed_table(seed, rows, streams):
    rng = np.random.default_rng(seed)
    X, y = naive.linear_stream(seed, rows, 2)
    keys = rng.choice([f"k{number}" for number in range(streams)], rows)
    y[rows // 2 :] += 5
    return keys, pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "city": rng.choice(list("pqrst"), rows)}), y


@pytest.mark.parametrize("alpha", [1, 2])
@pytest.mark.parametrize("columns", [["a", "b"], ["a", "city"], []])
def test_each_key_gets_what_it_would_alone(alpha, columns):
    keys, frame, y = mixed_table(0, 24_000, 9)
    special = {"categorical": ["b"], "lags": 1} if "b" in columns else {"model": "mean"}
    frame = frame.with_columns(pl.col("b").round())
    fleet, served = Fleet(alpha=alpha, overrides={"k1*": special}, threads=2), []
    for start, stop in ((0, 5), (5, 100), (100, 24_000)):
        served.extend(fleet.observe_many(keys[start:stop], frame.select(columns)[start:stop], y[start:stop]))
    for key in fleet:
        alone, rows = Monitor(alpha=alpha, **(special if key == "k1" else {})), keys == key
        expected = alone.observe_many(frame.filter(rows).select(columns), y[rows])
        np.testing.assert_array_equal(np.array(served)[rows], expected)
        assert fleet.report(key) == alone.report()
        assert [(a.kind, a.start, a.end) for a in fleet.alerts(key)] == [
            (a.kind, a.start, a.end) for a in alone.alerts
        ]


def test_single_events_and_batches_mix():
    keys, frame, y = mixed_table(1, 1500, 4)
    mixed, whole = Fleet(), Fleet()
    expected = whole.observe_many(keys, frame, y)
    for start in range(0, 1500, 100):
        middle, stop = start + 50, start + 100
        rows = zip(keys[start:middle], frame[start:middle].to_dicts(), y[start:middle], strict=True)
        found = [mixed.observe(*row) for row in rows]
        found.extend(mixed.observe_many(keys[middle:stop].tolist(), frame[middle:stop], y[middle:stop]))
        np.testing.assert_array_equal(found, expected[start:stop])


def test_streams_may_have_different_features():
    fleet = Fleet(model="regression")
    fleet.observe("b", {"z": 1.0}, 0.0)
    fleet.observe_many(["a", "b"] * 3, pl.DataFrame({"x": [0, 0, 1, 1, 2, 2]}), [0, 0, 2, 3, 4, 6])
    assert fleet.report("a").coefficients == pytest.approx({"x": 2})
    assert fleet.report("b").coefficients["x"] == pytest.approx(3)


@pytest.mark.parametrize("limit", [{"max_streams": 3}, {"max_bytes": 150_000}])
def test_a_full_fleet_refuses_the_whole_batch_and_evicts_nothing(limit):
    fleet = Fleet(**limit)
    fleet.observe_many(["a", "b"], np.ones((2, 1)), [1, 2])
    with pytest.raises(CapacityError, match=next(iter(limit))):
        fleet.observe_many(list("acdefg"), np.ones((6, 1)), np.ones(6))
    assert {key: fleet.report(key).events for key in fleet} == {"a": 1, "b": 1}


def test_new_columns_count_against_the_cap_in_bytes():
    fleet = Fleet(max_bytes=100_000)
    fleet.observe("a", {"x": 1}, 1)
    held = fleet.roster.bytes
    for key in "ab":
        with pytest.raises(CapacityError, match="max_bytes"):
            fleet.observe(key, {f"x{j}": 1 for j in range(200)}, 1)
    assert (fleet.keys(), fleet.roster.bytes) == (["a"], held)
    fleet.observe("a", {f"x{j}": 1 for j in range(9)}, 1)
    assert fleet.roster.bytes > held
    fleet.remove("a")
    assert fleet.roster.bytes == 0


def test_a_default_stream_of_eight_features_fits_64_kb():
    fleet = Fleet()
    fleet.observe_many(["a"] * 5000, *naive.linear_stream(0, 5000, 8))
    assert fleet.roster.bytes == fleet.roster.trackers[0].state.words.nbytes < 64_000


def test_idle_streams_expire_and_are_counted():
    fleet, now = Fleet(expire_after=60, model="mean"), 1000.0
    fleet.clock = lambda: now
    fleet.observe_many(["old", "busy"], None, [1, 5])
    now += 40
    fleet.observe("busy", None, 5)
    now += 40
    assert fleet.observe_many(["busy", "new"], None, [5, 0]).tolist() == [5, 0]
    assert (sorted(fleet), fleet.counts["expired_streams"]) == (["busy", "new"], 1)


def test_keys_are_text_and_bad_ones_are_refused():
    fleet = Fleet()
    fleet.observe_many(np.array([7, 8]), None, [1, 2])
    fleet.observe("7", None, 3)
    assert fleet.report(7).events == 2
    with pytest.raises(ValueError, match="row 1"):
        fleet.observe_many(["a", None], None, [1, 2])
    with pytest.raises(ValueError, match="characters"):
        fleet.observe("k" * 2000, None, 1)
    with pytest.raises(TypeError, match="y"):
        fleet.observe("fresh", None, "bad")
    fleet.predict("fresh", None)
    assert sorted(fleet) == ["7", "8"]


def test_labels_that_come_out_of_order_twice_or_never():
    X, y = naive.linear_stream(0, 300, 1)
    fleet = Fleet(max_pending=3)
    fleet.observe_many(["s"] * 300, X, y)
    before = fleet.report("s").loss
    served = {
        id: fleet.predict("s", {"x0": value}, id=id) for id, value in zip("ABC", (1, 2, 3), strict=True)
    }
    assert fleet.predict("s", {"x0": 9}, id="A") == served["A"]
    assert [fleet.label("s", id, 4.0) for id in "CAAZ"] == ["scored", "scored", "duplicate", "unknown"]
    assert fleet.report("s").loss - before == pytest.approx((4 - served["C"]) ** 2 + (4 - served["A"]) ** 2)
    for id in range(3):
        fleet.predict("s", {"x0": 0}, id=id)
    assert (fleet.label("s", "B", 1.0), len(fleet.pending.tickets), fleet.pending.expired) == (
        "expired",
        3,
        1,
    )
    assert [fleet.counts[f"{outcome}_labels"] for outcome in ("duplicate", "unknown", "expired")] == [1, 1, 1]


@pytest.mark.parametrize("watched", [False, True])
def test_a_label_that_comes_at_once_equals_observing(watched):
    y = np.cumsum(np.random.default_rng(1).normal(size=400))
    late, prompt = Fleet(), Fleet()
    for id, target in enumerate(y):
        given = target + np.sin(id) if watched else None
        assert late.predict("s", None, id=id, prediction=given) == prompt.observe(
            "s", None, target, prediction=given
        )
        late.label("s", id, target)
    assert late.report("s") == prompt.report("s")


def test_late_labels_learn_from_the_lags_known_when_predicting():
    y, delay = np.random.default_rng(2).normal(size=1000), 5
    y = np.tile(y[:delay], 200) * np.repeat((-1.0) ** np.arange(200), delay)  # y[t] = −y[t − delay]
    fleet = Fleet(model="regression", lags=1)
    for t in range(1000):
        if t >= delay:
            fleet.label("s", t - delay, y[t - delay])
        served = fleet.predict("s", None, id=t)
    assert served == pytest.approx(y[-1], abs=0.05)


def test_under_delay_the_adaptive_model_does_not_trust_a_stale_last_value():
    rng, delay = np.random.default_rng(3), 24
    y = 10 * np.sin(np.arange(3000) * np.pi / delay) + rng.normal(
        size=3000
    )  # the last label has the wrong sign
    fleet, errors = Fleet(lags=0), []
    for t in range(3000):
        if t >= delay:
            fleet.label("s", t - delay, y[t - delay])
        errors.append(fleet.predict("s", None, id=t) - y[t])
    assert np.mean(np.square(errors[300:])) < 1.15 * np.var(y)


def test_a_waiting_event_survives_new_columns_and_times_out():
    fleet, now = Fleet(model="regression", label_timeout=10), 0.0
    fleet.clock = lambda: now
    fleet.predict("s", {"a": 1}, id="first")
    fleet.predict("s", {"a": 1}, id="slow")
    fleet.observe("s", dict.fromkeys("bcdefgh", 3), 5)
    assert fleet.label("s", "first", 2) == "scored"
    assert fleet.predict("s", {"a": 1}) == pytest.approx(2)
    now = 11.0
    assert fleet.label("s", "slow", 2) == "expired"


def test_a_stream_whose_labels_stop_lives_while_it_serves():
    fleet, now = Fleet(stale_after=60, expire_after=100), 0.0
    fleet.clock = lambda: now
    fleet.observe("s", None, 1.0)
    for id in range(10):
        now += 50
        fleet.predict("s", None, id=id)
    assert (fleet.report("s").status, fleet.report("s").events) == ("warming_up", 1)
    assert (fleet.label("s", 0, 1.0), fleet.report("s").status) == ("scored", "warming_up")
    now += 101
    assert fleet.expire() == ["s"]


def test_a_removed_stream_can_be_replayed_with_the_same_ids():
    fleet = Fleet()
    for _ in range(2):
        fleet.predict("s", None, id=1)
        assert fleet.label("s", 1, 1.0) == "scored"
        fleet.remove("s")


def test_an_id_that_timed_out_can_wait_again():
    fleet, now = Fleet(label_timeout=10), 0.0
    fleet.clock = lambda: now
    fleet.predict("s", None, id=1)
    now = 11.0
    fleet.predict("s", None, id=1)
    assert fleet.label("s", 1, 1.0) == "scored"


def test_a_refused_level_leaves_nothing_waiting():
    fleet = Fleet()
    with pytest.raises(ValueError, match="level"):
        fleet.serve("s", None, id=1, level=90)
    assert (fleet.keys(), fleet.label("s", 1, 1.0)) == ([], "unknown")


@pytest.mark.parametrize("alpha", [1, 2])
@pytest.mark.parametrize("delay", [24, 500])
def test_predictions_served_before_any_learning_stay_out_of_the_ledger(delay, alpha):
    y, fleet, served = 1e6 + np.random.default_rng(0).normal(size=4000), Fleet(alpha=alpha), []
    for number in range(len(y) + delay):
        if number >= delay:
            fleet.label("k", number - delay, y[number - delay])
        if number < len(y):
            served.append(fleet.predict("k", None, id=number))
    report = fleet.report("k")
    assert report.warmup == max(200, delay + 99)
    assert report.loss == pytest.approx(np.sum(np.abs(y - served)[report.warmup :] ** alpha))
    assert abs(report.excess_loss) < 0.05 * report.loss
    assert not fleet.alerts("k")


def test_labels_for_a_stream_that_never_came_can_be_taken_back():
    fleet = Fleet(max_streams=1)
    fleet.set_labels("ghost", {"team": "a"})
    fleet.set_labels("ghost", {})
    fleet.set_labels("real", {"team": "b"})
    assert fleet.labels("real") == {"team": "b"}
