"""Which columns become features."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from online.sources.base import SourceError
from online.sources.files import feed
from tests.sources.reading import read


@pytest.fixture
def table(saved):
    random, rows = np.random.default_rng(0), np.arange(100)
    columns = {
        "n": rows + 1,
        "ID": random.permutation(rows),
        "created_at": 1_700_000_000 + 60 * rows,
        "request": [f"r-{row:x}-q" for row in rows],
        "host": ["web"] * 100,
        "unused": [None] * 100,
        "Response Time": random.exponential(size=100),
        "NO": random.integers(0, 50, 100),
        "region": random.choice(["NA", "EU"], 100),
        "rooms": random.choice(["1", "2", "3+"], 100),
        "open": random.random(100) < 0.5,
        "y": random.normal(size=100),
    }
    return saved(pl.DataFrame(columns).write_csv())


def test_only_measurements_and_categories_become_features(table):
    result = read(table)
    assert result.facts["features"] == ["Response Time", "NO", "region", "rooms", "open"]
    assert result.facts["text_features"] == ["region", "rooms"]
    assert result.facts["time"] == ["created_at"]
    assert list(result.facts["left_out"]) == ["n", "ID", "request", "host", "unused"]
    assert set(result.frame["region"]) == {"NA", "EU"}
    assert set(result.frame["open"]) == {0.0, 1.0}


def test_the_user_has_the_last_word(table):
    assert read(table, features=["n", "response_time"]).facts["features"] == ["n", "Response Time"]
    assert read(table, features=[]).facts["features"] == []
    assert read(table, exclude=["no", "rooms", "open"]).facts["features"] == ["Response Time", "region"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": ["regoin"]}, "'regoin' .--exclude.. Did you mean 'region'"),
        ({"crossed": ["nope"]}, "--interactions"),
        ({"features": ["y"]}, "is the target"),
        ({"prediction": "y"}, "cannot play another part"),
        ({"prediction": "region"}, "prediction 'region' must hold numbers"),
    ],
)
def test_wrong_parts_are_refused(table, options, message):
    with pytest.raises(SourceError, match=message):
        read(table, **options)


def test_keys_stay_text(saved):
    assert read(saved("k,y\n007,1\n7,2\nNA,3\n7.0,4\n"), key="k").frame["key"].to_list() == [
        "007",
        "7",
        "NA",
        "7.0",
    ]


def test_a_column_whose_values_come_late(saved, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 200)
    frame = read(saved("a,b,y\n" + ",NA,1\n" * 100 + "2.5,red,1\n" * 3)).frame
    assert frame.select("a", "b").row(-1) == (2.5, "red")


def test_numbers_in_a_column_that_began_with_text_are_pointed_out(saved, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 20)
    assert "'x' began with text" in read(saved("x,y\npending,1\nlater,2\n" + "1.5,2\n" * 5)).notes


def test_json_nesting_and_absent_members(saved):
    lines = [
        '{"x": {"size": 2.5, "paris": 1}, "y": 1}',
        '{"x": {"size": 3.5, "rome": true}, "y": 2}',
        '{"y": 3}',
    ]
    frame = read(saved("\n".join(lines))).frame
    assert frame.select("x.size", "x.paris", "x.rome").rows() == [(2.5, 1, 0), (3.5, 0, 1), (None, 0, 0)]


def test_a_target_that_the_features_give_away(saved):
    frame = pl.DataFrame(np.random.default_rng(1).integers(0, 99, (60, 3)), schema=["a", "b", "c"])
    exact = frame.with_columns(y=pl.col("a") + pl.col("c"))
    assert "exact linear function of 'a', 'c' in" in read(saved(exact.write_csv())).notes
    assert read(saved(exact.drop("c").write_csv())).notes == ""


def column(saved, name, cell, rows=60):
    return saved(f"{name},x,y\n" + "".join(f'"{cell(row)}",{row % 7}.5,{row % 3}\n' for row in range(rows)))


@pytest.mark.parametrize(
    ("name", "rows"), [("@timestamp", 1), ("eventTime", 1), ("createdAt", 1), ("t", 1), ("zeit", 60)]
)
def test_unix_times_are_not_features(saved, name, rows):
    facts = read(column(saved, name, lambda row: 1_700_000_000_000 + 60_000 * row, rows)).facts
    assert (facts["time"], facts["features"]) == ([name], ["x"])


@pytest.mark.parametrize(
    ("name", "cell", "role"),
    [
        ("order_id", lambda row: 1000 + 3 * row, "left_out"),
        ("list", lambda row: [row % 2, 1], "left_out"),
        ("store_id", lambda row: row % 4, "text_features"),
        ("sent_bytes", lambda row: 1_700_000_000 + 999 * row, "features"),
        ("address", lambda row: f"192.168.100.{100 + row % 3}", "text_features"),
        ("time_of_day", lambda row: ("morning", "night")[row % 2], "text_features"),
    ],
)
def test_columns_that_resemble_others(saved, name, cell, role):
    assert name in read(column(saved, name, cell)).facts[role]


def test_dates_that_cannot_be_used_are_pointed_out(saved):
    result = read(column(saved, "date", lambda row: f"2024 week {1 + row // 7}"))
    assert result.facts["features"] == ["x"]
    assert "'2024 week 1' in the column 'date' is in no known spelling" in result.notes
    assert "Choose among 'a', 'b' with --time" in read(saved("a,b,y\n2024-01-31,2024-02-01,1\n")).notes


def test_a_category_with_very_many_levels_is_not_an_identifier(saved):
    levels = np.random.default_rng(0).integers(100_000, size=60_000)
    frame = pl.DataFrame({"store": [f"s{level}" for level in levels], "item_id": levels, "y": 1.5})
    assert read(saved(frame.write_csv())).facts["text_features"] == ["store", "item_id"]


def test_a_forgotten_key_or_prediction_is_pointed_out(saved):
    rows = "".join(f"2024-01-{day + 1:02},{host},{day % 5},{day % 3}\n" for host in "ab" for day in range(28))
    path = saved("date,host,y_hat,y\n" + rows)
    assert "pass --key host." in read(path).notes
    assert "pass --prediction y_hat." in read(path).notes
    assert read(path, key="host", prediction="y_hat").notes == ""


def test_months_can_be_categories(saved):
    path = column(saved, "month", lambda row: f"2024-0{1 + row // 30}")
    assert read(path, categorical=["month"]).facts["text_features"] == ["month"]


@pytest.mark.parametrize(
    ("header", "row", "time", "features"),
    [
        ("date,hr", "2024-01-31,{}", ["date", "hr"], []),
        ("date,Hour,x", "2024-01-31,{},0.5", ["date", "Hour"], ["Hour", "x"]),
        ("year,month,day,hour,x", "2024,1,31,{},0.5", ["year", "month", "day", "hour"], ["hour", "x"]),
    ],
)
def test_a_time_in_several_columns_is_found(saved, header, row, time, features):
    result = read(saved(f"{header},y\n" + "".join(f"{row.format(hour)},1\n" for hour in range(16))))
    assert (result.facts["time"], result.facts["features"]) == (time, features)
    assert result.frame["when"][-1] == datetime(2024, 1, 31, 15)


@pytest.mark.parametrize("rows", ["2024-01-30,2,1\n2024-01-31,0,1\n", "2024-01-31,72,1\n2024-01-31,80,1\n"])
def test_home_runs_and_heart_rates_are_not_hours(saved, rows):
    assert read(saved("date,hr,y\n" + rows)).facts["time"] == ["date"]


def test_constant_text_stays_out_however_the_rows_arrive(saved, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 6)
    rows = "host,y\n" + "web,1\n" * 5
    first = read(saved(rows))
    assert first.facts["left_out"] == {"host": "always the same"}
    monkeypatch.undo()
    assert read(saved(rows + "db,1\n"), position=first.position).facts["features"] == ["host"]


def test_a_code_for_no_value_is_pointed_out(saved):
    path = column(saved, "co", lambda row: row / 10 if row % 9 else -200)
    assert "pass --missing -200." in read(path).notes
    assert read(path, missing=["-200"]).notes == ""
    assert read(column(saved, "depth", lambda row: -10 * (row % 21))).notes == ""
