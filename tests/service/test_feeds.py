import numpy as np
import polars as pl
import pytest

from online import Fleet
from online.service import runners
from online.sources.base import Batch
from online.storage.ids import RecentIds
from online.storage.state import State
from tests.service.harness import Server, until


@pytest.mark.system
def test_a_followed_file_counts_each_row_once_across_a_kill(tmp_path):
    def rows(count):
        return "".join(f"{'ab'[n % 2]},{n % 13},{n % 7}\n" for n in range(count))

    (path := tmp_path / "rides.csv").write_text("city,km,minutes\n" + rows(200))
    config = f"[sources.rides]\nkind = 'file'\npath = '{path}'\ntarget = 'minutes'\nkey = 'city'"
    with Server(tmp_path, config) as server:
        until(lambda: server.metric("online_fleet_events_total") == 200)
        server.kill()
        with path.open("a") as file:
            file.write(rows(100) + "last,1,1\n")
        server.start()
        until(lambda: server.http.get("/v1/streams/last").status_code == 200)
        assert [server.report(key)["events"] for key in "ab"] == [150, 150]
        assert server.metric("online_source_up", source="rides") == 1
        assert server.stop() == 0
        with path.open("a") as file:
            file.write("later,1,1\n")
        server.start()
        until(lambda: server.http.get("/v1/streams/later").status_code == 200)
        assert server.metric("online_fleet_events_total") == 302


def test_a_refused_row_does_not_take_its_batch_with_it():
    state = State(Fleet(max_streams=1), RecentIds(1))
    batch = Batch(
        np.array([1.0, 2.0, 3.0]),
        pl.DataFrame({"a": [1.0, None, 2.0]}),
        pl.Series(["k", "too many", "k"]),
        time=np.array(["2026-01-01", "NaT", "2026-01-02"], "datetime64[us]"),
        labels={"k": {"team": "maps"}},
        position={"row": 3},
    )
    assert "max_streams" in runners.apply("s", runners.encode(batch, ""), state)[0][1]
    assert (state.fleet.report("k").events, state.fleet.labels("k")) == (2, {"team": "maps"})
    assert (state.positions, state.counts["refused_lines"]) == ({"s": {"row": 3}}, 1)


def test_a_batch_without_events_moves_the_position():
    state = State(Fleet(), RecentIds(1))
    assert runners.apply("s", runners.encode(Batch(np.empty(0), position=7), "y"), state) == []
    assert (state.positions, len(state.fleet)) == ({"s": 7}, 0)


def test_a_sources_controls_yield_to_a_pattern_and_can_be_taken_back():
    state = State(Fleet(min_change=1, overrides={"b": {"direction": "up"}}), RecentIds(1))
    batch, controls = (
        Batch(np.ones(2), keys=pl.Series(["a", "b"])),
        {"direction": "down", "timezone": "Asia/Tokyo"},
    )

    def settings():
        return [
            (s.direction, s.timezone, s.min_change)
            for s in (state.fleet.tracker(key).settings for key in "ab")
        ]

    runners.apply("s", runners.encode(batch, "", controls), state)
    assert settings() == [("down", "Asia/Tokyo", 1), ("up", "Asia/Tokyo", 1)]
    runners.apply("s", runners.encode(batch, ""), state)
    assert settings() == [("both", None, 1), ("up", None, 1)]


def test_the_log_keeps_each_times_offset():
    offsets = np.array([3600.0, np.nan])
    batch = Batch(np.ones(2), time=np.array(["2026-01-01", "NaT"], "datetime64[us]"), offsets=offsets)
    np.testing.assert_array_equal(runners.decode(runners.encode(batch, "y"))[0].times.offsets, offsets)


def test_kafka_events_in_a_log_of_format_1_are_replayed():
    body = (
        b'\xc4\xad[[["a",{"km":2.0},1.0,null,NaN,null,null,null,0,0],["a",{"km":3.0},2.0,null,1700000000.0,null,'
        b'null,null,0,1]],false,{"kafka":"t","offsets":{"0":2},"history":{}},[null,null]]'
    )
    state = State(Fleet(), RecentIds(1))
    assert runners.apply("s", body, state) == []
    assert (state.fleet.report("a").events, state.positions["s"]["offsets"]) == (2, {"0": 2})
