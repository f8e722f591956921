import numpy as np
import pytest

from online import Fleet
from online.tracking.fleet.overview import overview


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_each_report(seed):
    rng, now = np.random.default_rng(seed), [0.0]
    fleet = Fleet(overrides={"1*": {"stale_after": 50, "alpha": 1.5}})
    fleet.clock = lambda: now[0]
    for key in range(40):
        rows = int(rng.choice([1, 5, 150, 900]))
        y = rng.normal(size=rows) + rng.choice([0, 6]) * (np.arange(rows) > 700)
        if rng.random() < 0.2:
            y[-120:] = np.nan
        times = np.arange(rows).astype("datetime64[D]") if key % 3 == 0 else None
        fleet.observe_many([key] * rows, rng.normal(size=(rows, 2)), y, time=times)
        now[0] += 150
    fleet.remove(3)
    for column in range(30):  # the stream's record moves as it widens
        fleet.observe(39, {f"new{column}": 1.0}, 0.0)
    streams = overview(fleet).page(limit=100).streams
    assert sorted(s.key for s in streams) == sorted(fleet)
    assert {"no_data", "ok", "warming_up"} <= {s.status for s in streams}
    shared = {"status", "events", "skipped", "firing", "correctable_share"}
    for summary in streams:
        assert summary.model_dump(include=shared) == fleet.report(summary.key).model_dump(include=shared)


def test_worst_comes_first_and_silent_streams_do_not_page():
    fleet, now = Fleet(model="mean", stale_after=10), [0.0]
    fleet.clock = lambda: now[0]
    fleet.observe("silent", None, 1.0)
    now[0] = 100.0
    fleet.observe_many(["ok"] * 600, None, np.arange(600) % 2)
    fleet.observe_many(["new", "spike", "Firing", "paging"], None, np.ones(4))
    for key, bits in {"silent": (1, 1), "spike": (4, 4), "Firing": (2, 0), "paging": (1, 1)}.items():
        alarm = fleet.roster.trackers[fleet.roster.slots[key]].stream.alarm
        alarm.firing, alarm.paging = bits
    view = overview(fleet)
    assert [s.key for s in view.page().streams] == ["paging", "Firing", "spike", "silent", "ok", "new"]
    assert [s.key for s in view.page().streams if s.paging] == ["paging"]
    assert view.statuses() == {"no_data": 1, "warming_up": 1, "ok": 1, "alerting": 3}
    page = view.page(offset=1, limit=1, status="alerting")
    assert (page.total, [s.key for s in page.streams]) == (3, ["Firing"])
    assert [s.key for s in view.page(search="fIR").streams] == ["Firing"]
    with pytest.raises(ValueError, match="status must be"):
        view.page(status="bad")


def test_an_empty_fleet():
    assert overview(Fleet()).page(search="a").model_dump() == {"total": 0, "streams": []}
