"""Files as dashboards, databases and meters export them."""

import json
import random
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest

from online.sources.base import SourceError
from online.sources.files import feed
from online.sources.files.options import Roles
from online.sources.files.source import FileSource
from tests.sources.reading import read


def column(cells):
    return "y\n" + "".join(f"{cell}\n" for cell in cells)


@pytest.mark.parametrize("block", [40, 1 << 20])
@pytest.mark.parametrize(
    ("usual", "other", "values"),
    [
        ("300 ms", "2.4 s", (300, 2400)),
        ("300ms", "1.1s", (300, 1100)),
        ("300 ms", "850 µs", (300, 0.85)),
        ("45 s", "1.5 mins", (45, 90)),
        ("2 hours", "1.5 days", (2, 36)),
        ("650", "1.30 K", (650, 1300)),
        ("650", "2.5 Mil", (650, 2.5e6)),
        ("900 kb/s", "1.2 Mb/s", (900, 1200)),
        ("900 MiB", "1.5 GiB", (900, 1536)),
        ("1.5 kB", "512 B", (1.5, 0.512)),
        ("950 req/s", "1.20K req/s", (950, 1200)),
        ("1.20K req/s", "950 req/s", (1200, 950)),
        ("$950", "$1.5B", (950, 1.5e9)),
        ("2 kg", "500 g", (2, 0.5)),
        ("300 ms", "0", (300, 0)),
        ("900 Mb/s", "1.2 MB/s", (900, None)),
        ("30 mph", "50 kph", (30, None)),
        ("30 s", "5 m", (30, None)),
    ],
)
def test_cells_that_scale_their_unit_come_in_one_unit(saved, monkeypatch, block, usual, other, values):
    monkeypatch.setattr(feed, "BLOCK_BYTES", block)
    result = read(saved(column([usual] * 40 + [other] * 10 + [usual])))
    assert result.y == [values[0]] * 40 + [values[1]] * 10 + [values[0]]
    assert bool(result.facts["blind_spot"]) == (values[1] is None)


def test_a_fall_below_a_thousand_is_a_fall(saved, monkeypatch):
    path = saved(column(["1.30 K"] * 40 + ["650"] * 40 + ["1.30 K"]))
    assert read(path).y[39:41] == [1300, 650]
    monkeypatch.setattr(feed, "BLOCK_BYTES", 50)  # now K has been taken for the unit
    result = read(path)
    assert result.y == [1.3] * 40 + [0.65] * 40 + [1.3]
    assert "converted to K" in result.notes


@pytest.mark.parametrize("cells", [("300 ms", "2.4 s", "17"), ("293 K", "295 K", "294")])
def test_a_cell_whose_unit_is_in_doubt_is_named(saved, cells):
    with pytest.raises(SourceError, match=f"such as '{cells[0]}'.*'{cells[2]}' at line 4"):
        read(saved(column(cells)))


def test_a_code_for_no_value_needs_no_unit(saved):
    assert read(saved(column(["300 ms", "310 ms", "2.4 s", "-1"])), missing=["-1"]).y == [
        300,
        310,
        2400,
        None,
    ]


def test_repeated_names_are_read(saved):
    path = saved("time,x,y,time,x\n2024-01-31,1.5,2,2024-01-31,3.5\n")
    result = read(path)
    assert result.frame.drop("line").rows() == [(1.5, 3.5, 2, datetime(2024, 1, 31))]
    assert read(path, target="x [2]", features=[]).y == [3.5]
    with pytest.raises(SourceError, match="'x' could be any of"):
        read(path, features=["x"])


def hourly(rows, name="timestamp"):
    return f"{name},y\n" + "".join(f"{time},{y}\n" for time, y in rows)


HOURS = [(1_700_000_000 + 3600 * row, row % 17 + 0.5) for row in range(300)]
WHEN = [datetime.fromtimestamp(time, UTC).replace(tzinfo=None) for time, _ in HOURS]


@pytest.mark.parametrize("options", [{}, {"resumable": True}])
@pytest.mark.parametrize(
    "rows", [HOURS[::-1], random.Random(0).sample(HOURS, 300), HOURS[150:] + HOURS[:150]]
)
def test_a_finished_file_is_sorted(saved, monkeypatch, rows, options):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 700)
    result = read(saved(hourly(rows)), **options)
    assert result.frame.drop("line").equals(read(saved(hourly(HOURS), "sorted.csv")).frame.drop("line"))
    assert [rows[line - 2] for line in result.frame["line"]] == HOURS
    assert (result.notes, result.facts["blind_spot"]) == (
        "The rows were not in time order, so they were sorted.",
        None,
    )
    assert read(saved(hourly(rows)), position=result.position).y == []


def test_newest_first_reverses_the_rows_of_one_day_too(saved):
    rows = [(f"2024-01-{1 + row // 3:02}", row) for row in range(60)]
    assert read(saved(hourly(rows[::-1]))).y == list(range(60))


def test_a_feature_that_comes_late_survives_sorting(saved, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 700)
    records = [{"time": time, "y": y} | ({"x": y} if time < HOURS[9][0] else {}) for time, y in HOURS[::-1]]
    frame = read(saved("\n".join(map(json.dumps, records)))).frame
    assert frame["x"].to_list() == [y for _, y in HOURS[:9]] + [None] * 291


def test_streams_that_follow_each_other_keep_their_order(saved):
    text = "k,time,y\n" + "".join(f"{key},{time},{y}\n" for key in "ab" for time, y in HOURS)
    result = read(saved(text), key="k")
    assert (result.frame["line"].is_sorted(), result.notes) == (True, "")


def test_rows_that_cannot_be_sorted_are_a_blind_spot(saved):
    source, stop = FileSource(saved(hourly(HOURS[::-1])), Roles("y"), follow=True), Event()
    assert len(next(source.batches(None, stop))) == 300
    assert "299 of the 300 rows came out of time order" in source.describe()["blind_spot"]
    later = read(saved(hourly(HOURS[150:]), "later.csv"))
    assert "older than one" in read(saved(hourly(HOURS[:150]), "earlier.csv"), position=later.position).notes


@pytest.mark.parametrize("name", ["timestamp", "zeit"])
def test_unix_times_that_change_their_unit(saved, name):
    rows = HOURS[:140] + [(time * 1000, y) for time, y in HOURS[140:]]
    assert read(saved(hourly(rows, name))).frame["when"].to_list() == WHEN


@pytest.mark.parametrize("name", ["timestamp", "zeit"])
@pytest.mark.parametrize(
    ("row", "wrong"), [(0, 0), (70, 0), (70, 1e30), (0, 1_732_000_000), (70, 1_732_000_000), (299, 1.6e9)]
)
def test_one_wrong_time_is_counted_and_moves_no_row(saved, name, row, wrong):
    rows = [(wrong if place == row else time, y) for place, (time, y) in enumerate(HOURS)]
    result = read(saved(hourly(rows, name)))
    assert (result.facts["features"], result.y) == ([], [y for _, y in HOURS])
    assert result.frame["when"].to_list() == [*WHEN[:row], None, *WHEN[row + 1 :]]
    assert f": 1 (line {row + 2}" in result.notes


def test_offsets_stay_with_their_rows(saved):
    path = saved("t,y\n2024-03-31T03:00+02:00,2\n2024-03-31T01:00+01:00,1\n")
    [batch] = FileSource(path, Roles("y")).batches(None, Event())
    assert (batch.target.tolist(), batch.times.offsets.tolist()) == ([1, 2], [3600, 7200])
    assert batch.time[1] - batch.time[0] == timedelta(hours=1)


def test_levels_ignore_case_and_keys_do_not(saved):
    text = "k,city,y\na,Oslo,1\nA,oslo,2\na,OSLO ,3\na,New  York,4\na,new york,5\n"
    result = read(saved(text), key="k")
    assert result.frame["city"].to_list() == ["Oslo"] * 3 + ["New  York"] * 2
    assert result.frame["key"].to_list() == list("aAaaa")
    later = read(saved("k,city,y\na,oSLO,1\n", "next.csv"), key="k", position=result.position)
    assert later.frame["city"].to_list() == ["Oslo"]


@pytest.mark.parametrize("options", [{}, {"key": "c"}, {"model_version": "c"}])
def test_a_row_with_overlong_text_is_left_out_and_counted(saved, options):
    rows = ["1,a\n", "2,b\n"] * 100
    result = read(saved("".join(["y,c\n", *rows, f"3,{'z' * 1001}\n", "4,a\n"])), **options)
    assert (len(result.y), result.y[-1]) == (201, 4)
    assert "their 'c' is longer than 1,000 characters: 1 (line 202)" in result.notes


def test_a_member_with_an_overlong_name_is_left_out(saved):
    result = read(saved('{"x": 0.5, "y": 1}\n' + json.dumps({"x": 1.5, "y": 2, "z" * 1001: 2.5})))
    assert (result.y, result.facts["features"]) == ([1, 2], ["x"])
    assert list(result.facts["left_out"].values()) == ["too long a name"]


def test_json_has_no_row_of_totals(saved):
    assert read(saved('{"kind": "a", "y": 0}\n{"kind": "total", "y": 1}\n')).y == [0, 1]


@pytest.mark.parametrize("block", [30, 1 << 20])
@pytest.mark.parametrize("bad", ["1,2,3", "1,broken", "1,"])
def test_a_run_of_unusable_rows_is_a_blind_spot(saved, monkeypatch, block, bad):
    monkeypatch.setattr(feed, "BLOCK_BYTES", block)
    text = "x,y\n" + "1,2\n" * 700
    assert read(saved(text + f"{bad}\n" * 4 + "\n" * 20)).facts["blind_spot"] is None
    assert (
        read(saved(text + f"{bad}\n" * 6)).facts["blind_spot"]
        == "6 rows in a row could not be used, from line 702."
    )


def test_a_share_of_lost_rows_and_a_run_in_one_stream_are_blind_spots(saved):
    assert read(saved(('{"y": 1}\n' * 9 + "oops\n") * 3)).facts["blind_spot"].startswith("3 of the 30 rows")
    text = "k,y\n" + "a,1\nb,2\n" * 500 + "a,1\nb,\n" * 5
    assert (
        read(saved(text), key="k").facts["blind_spot"]
        == "5 rows in a row could not be used, from line 1,003."
    )


def answer(steps, **form):
    result = [
        {
            "metric": {"__name__": "up", "job": job},
            "values": [[1_700_000_000 + 60 * step, f"{step + y}"] for step in steps],
        }
        for job, y in (("api", 0.5), ("db", 100))
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}}, **form)


@pytest.mark.parametrize(("form", "target"), [({}, ""), ({"indent": 2}, "value"), ({"sort_keys": True}, "")])
def test_an_answer_of_prometheus_has_a_stream_for_each_series(saved, monkeypatch, form, target):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 100)
    result = read(saved(answer(range(2), **form)), target)
    assert result.frame["key"].to_list() == ['up{job="api"}', 'up{job="db"}'] * 2
    assert (result.y, result.frame["when"][0]) == ([0.5, 100, 1.5, 101], WHEN[0])
    assert read(saved(answer(range(3), **form)), target, position=result.position).y == [2.5, 102]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"status":"error","errorType":"bad_data","error":"parse error"}', "holds the error 'parse error'"),
        ('{"status":"success","data":{"resultType":"vector","result":[]}}', "Ask /api/v1/query_range"),
        ('{"status":"success","data":{"resultType":"matrix","result":[]}}', "matched no series"),
        (answer(range(3))[:-9], "cannot be read as an answer of Prometheus"),
    ],
)
def test_another_answer_of_prometheus_is_explained(saved, text, message):
    with pytest.raises(SourceError, match=message):
        read(saved(text), "")
