"""A table saved in another way gives the same events, or a message that names the cause."""

import csv
import gzip
import io
import json
import random
from datetime import datetime

import polars as pl
import pytest

from online.sources.base import SourceError
from online.sources.files import feed
from tests.sources.reading import read

CLEAN = "price,city,y\n1250.5,Zürich,3.5\n-0.25,new york,4\n7,Zürich,1000\n"
EVENTS = [(1250.5, "Zürich", 3.5), (-0.25, "new york", 4.0), (7.0, "Zürich", 1000.0)]
RECORDS = [dict(zip(("price", "city", "y"), event, strict=True)) for event in EVENTS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def gzipped(data):
    return gzip.compress(data, mtime=0)  # the bytes name a test, so they must not hold the clock


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1250", "1.250").replace("1000", "1.000"),
    "thousands spaces": SEMICOLONS.replace("1250", "1\u00a0250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"').replace("1000", '"1,000"'),
    "currency": CLEAN.replace("1250.5", "$1250.5").replace("-0.25", "($0.25)"),
    "full-width digits and a minus sign": CLEAN.replace("7", "７").replace("-", "−"),
    "spaces after separators": CLEAN.replace(",", ", ").replace("new york", '"new york"'),
    "spaces after quotes": CLEAN.replace("new york", '"new york" '),
    "every cell quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "levels in any case": CLEAN.replace("7,Zürich", "7,ZÜRICH "),
    "header case and spaces": CLEAN.replace("price,city,y", " Price ,CITY,Y "),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "title": "Sales of y,,\n,,\n" + CLEAN,
    "title that names the target": "Target,y\n\n" + CLEAN,
    "comments": "# exported today\n" + CLEAN + "# the end\n",
    "numpy header": "# " + CLEAN,
    "declared separator": "sep=;\n" + SEMICOLONS,
    "units row": CLEAN.replace("y\n", "y\nCHF,,kg\n", 1),
    "empty rows": CLEAN.replace("3.5\n", "3.5\n\n  \n,,\n") + ",,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("y,\n", "y\n", 1),
    "totals": CLEAN + "Total,,1007.5\n",
    "two files joined": CLEAN.replace("4\n", "4\nprice,city,y\n"),
    "pandas index": "".join(
        f"{i},{line}\n" for i, line in zip(["", 0, 1, 2], CLEAN.splitlines(), strict=True)
    ),
    "gzip": gzipped(CLEAN.encode()),
    "json lines": JSON_LINES,
    "json lines, gzip": gzipped(JSON_LINES.encode()),
    "json numbers as text": JSON_LINES.replace("1250.5", '"1250.5"'),
    "json with comments and gaps": "// export\n" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "parquet": parquet(pl.DataFrame(RECORDS)),
    "parquet, gzip": gzipped(parquet(pl.DataFrame(RECORDS))),
    "parquet with other types": parquet(
        pl.DataFrame(RECORDS).cast({"city": pl.Categorical, "y": pl.Float32})
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_same_events(saved, name):
    assert read(saved(SAME[name], "data")).frame.drop("line").rows() == EVENTS


REFUSED = {
    "no rows of data": ["", "\n\n", "x,y\n", "x,y"],
    "no column 'y'.*The columns are 'a', 'b'": ["a,b\n1,2\n", '{"a": 1, "b": 2}\n'],
    "--header-line 0": ["1,2\n3,4\n"],
    r"'y' could be any of the columns 'y \[1\]', 'y \[2\]'": ["x,y,y\n1,2,3\n"],
    "header at line 1 has 2 cells, but most rows have 3": ["x,y\n1,2,5\n3,4,5\n"],
    "'1,234' in the column 'x' .line 3.*--decimal": ['x,y\n5,1\n"1,234",2\n'],
    "'1.234' in the column 'x' .line 2.*--decimal": ["x;y\n1.234;2\n950;3\n"],
    "target 'y' must hold numbers.*'high' at line 2": ["x,y\n1,high\n2,low\n"],
    "line 3 opens a quote": ['x,y\na,1\n"b,2\nc,3\n'],
    "quotes of the record at line 2": ['x,y\n"a,1\n"b,2\n'],
    "--encoding cp1252": [CLEAN.encode("cp1252"), CLEAN.encode("utf-16")],
    "unfinished gzip": [gzipped(CLEAN.encode())[:-12]],
    "cannot be read as Parquet": [SAME["parquet"][:-20]],
    "workbook": [b"PK\x03\x04rest"],
    "one object on each line": [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=1),
        json.dumps(RECORDS[0], indent=1),
    ],
    "the limit is 10,000": [",".join(f"x{i}" for i in range(10_001)) + ",y\n"],
}


@pytest.mark.parametrize(
    ("message", "text"), [(m, t) for m in REFUSED for t in REFUSED[m]], ids=lambda v: ascii(v)[:30]
)
def test_refusal_names_the_cause(saved, message, text):
    with pytest.raises(SourceError, match=message):
        read(saved(text))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x;y\n1.234;2\n", {"decimal": ","}, (1234.0, 2.0)),
        ("x;y\n1.234;2\n", {"decimal": "."}, (1.234, 2.0)),
        ("k,x,y\nä,1,2\n".encode("utf-16"), {"encoding": "utf-16"}, ("ä", 1.0, 2.0)),
        ("0.5,2\n", {"header_line": 0, "target": "column2"}, (0.5, 2.0)),
        ("a,y\nx,y\n1,2\n", {"header_line": 2}, (1.0, 2.0)),
        ("x   y\n 1.5 2\n", {"separator": " "}, (1.5, 2.0)),
    ],
)
def test_an_option_settles_it(saved, text, options, expected):
    assert read(saved(text), **options).frame.drop("line").rows() == [expected]


@pytest.mark.parametrize(("separator", "late"), [(",", "1.5"), (";", "1,5"), (";", "1.5"), ("\t", "1,5")])
def test_a_fraction_after_many_blocks_of_integers(saved, monkeypatch, separator, late):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 50_000)
    text = f"x{separator}y\n" + f"3{separator}4\n" * 100_000 + f"{late}{separator}{late}\n"
    assert read(saved(text)).frame.row(-1) == (1.5, 1.5, 100_002)


def test_json_fraction_new_member_and_long_key_after_many_blocks(saved, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 2000)
    rows = ['{"k": 9007199254740993, "x": 3, "y": 4}\n'] * 500
    rows[300], rows[400] = '{"k": 1, "x": 1.5, "y": 4}\n', '{"k": 1, "z": 2.5, "y": 4}\n'
    frame = read(saved("".join(rows)), key="k").frame
    assert (frame["x"][300], frame["x"][400], frame["z"][400]) == (1.5, None, 2.5)
    assert set(frame["key"]) == {"9007199254740993", "1"}


@pytest.mark.parametrize("seed", range(8))
def test_json_in_small_blocks_reads_as_in_one(saved, monkeypatch, seed):
    draw = random.Random(seed)
    usual = {"x": {"a": 0.5, "deep": {"b": "null"}}, "c.d": 2.5, "y": 3}
    changes = [
        {"x": None},
        {"x": {"a": 2}},
        {"y": None},
        {"x": 4.5},
        {"x": usual["x"] | {"new": 7.5}},
        {"y": "NA"},
    ]
    records = [
        usual | (draw.choice(changes) if row > 9 and draw.random() < 0.03 else {}) for row in range(200)
    ]
    path = saved("".join(json.dumps(record) + "\n" for record in records))
    whole = read(path, categorical=["x.deep.b"]).frame
    monkeypatch.setattr(feed, "BLOCK_BYTES", 500)
    assert read(path, categorical=["x.deep.b"]).frame.sort("line").to_dicts() == whole.to_dicts()


def test_double_spaced_rows_keep_their_line_numbers(saved, monkeypatch):
    monkeypatch.setattr(feed, "BLOCK_BYTES", 101)
    result = read(saved("x,y\r\r\n" + "1.5,2\r\r\n" * 100))
    assert result.frame["line"].to_list() == list(range(3, 203, 2))
    assert result.facts["dropped_rows"] == 101


def test_missing_cells_and_sentinels(saved):
    cells = ["NA", "", "n/a", "#DIV/0!", "NaN", "-200", "-200.0", "broken", "2"]
    result = read(
        saved("x,y\n" + "".join(f"{cell},{cell or 'NA'}\n" for cell in cells)), missing=["-200", "broken"]
    )
    assert result.frame["x"].to_list() == result.y == [None] * 8 + [2.0]
    assert result.notes == ""


def test_no_bad_row_or_cell_goes_uncounted(saved):
    good = "1.5,a,2\n" * 20
    result = read(saved(f"x,k,y\n{good}1,5,a,2\n\noops,a,2\n1.5,,2\n1.5,a\n"), key="k")
    assert (len(result.y), result.facts["dropped_rows"]) == (22, 3)
    for note in (
        "header: 1 (line 22",
        "empty: 1 (line 23",
        "(line 24, 'oops')",
        "key: 1 (line 25",
        "(line 26",
    ):
        assert note in result.notes
    result = read(saved('{"y": 1}\n{"y": \n[1]\n{"y": NaN}\n{}\n'))
    assert result.y == [1.0, None, None]
    assert "not JSON objects: 2 (first at line 2" in result.notes


def test_magnitudes_and_trailing_minus_signs(saved):
    result = read(saved("x,y\n950,1\n1.2K,1\n35k,1\n2M,1\n4.50-,1\n"))
    assert (result.frame["x"].to_list(), result.notes) == ([950, 1200, 35_000, 2e6, -4.5], "")


def test_two_points_in_a_number_mark_thousands(saved):
    assert read(saved("x;y\n1.234.567;1\n2.500;1\n")).frame["x"].to_list() == [1_234_567, 2500]


def test_another_unit_is_not_read_as_the_usual_one(saved):
    result = read(saved("x,y\n" + "2 kg,1\n" * 9 + "5 lb,1\n"))
    assert result.frame["x"].to_list() == [2.0] * 9 + [None]
    assert "not numbers in kg, taken as missing: 1 (line 11, '5 lb')" in result.notes


@pytest.mark.parametrize("seed", range(6))
def test_any_block_size_reads_what_the_csv_module_wrote(saved, monkeypatch, seed):
    draw = random.Random(seed)
    words = ["plain", "a,b", 'say "hi"', "two\nlines", "é;ü", "x^", "a\n\nb,1"]
    rows = [(draw.choice(words), draw.choice([None, draw.uniform(-9, 9)]), float(i % 7)) for i in range(150)]
    rows[0] = ("plain", 0.5, 0.0)
    text = io.StringIO()
    csv.writer(text, delimiter=",;\t"[seed % 3]).writerows([("word", "x", "y"), *rows])
    monkeypatch.setattr(feed, "BLOCK_BYTES", draw.randint(40, 900))
    assert read(saved(text.getvalue())).frame.drop("line").rows() == rows


def test_a_stray_quote_is_text(saved):
    assert read(saved('size,y\npipe 5",1\nrod,2\n')).frame["size"].to_list() == ['pipe 5"', "rod"]


def test_an_endless_record_is_refused(saved):
    with pytest.raises(SourceError, match="line 3 is longer than the limit"):
        read(saved("x,y\n1,2\n" + "9" * (feed.MAX_RECORD_BYTES + 2 * feed.BLOCK_BYTES)))


WHEN = datetime(2024, 1, 31, 15, 4)


@pytest.mark.parametrize(
    "cells",
    [
        "2024-01-31 15:04:00",
        "2024-01-31T15:04",
        "2024-01-31T15:04:00.000Z",
        "2024-01-31T17:04:00+02:00",
        "2024-01-31 15:04:00 UTC",
        "2024/01/31 15:04",
        "31/01/2024 15:04",
        "1/31/24 3:04 PM",
        "31.01.2024 15:04:00",
        "31 Jan 2024 15:04",
        "January 31, 2024 15:04",
        "Wed, 31 Jan 2024 15:04:00 GMT",
        "Wed Jan 31 15:04:00 2024",
        "Wednesday, January 31, 2024 3:04PM",
        "31/Jan/2024:16:04:00 +0100",
        "Jan 31, 2024 @ 15:04:00.000",
        "20240131T150400Z",
        "2024年01月31日 15:04",
        "202401311504",
        "20240131150400",
        "1706713440",
        "1706713440000",
        "1706713440000000000",
        "31/01/2024;15.04.00",
        "2024-01-31;3:04 pm",
        "20240131;15:04",
        "2024-01-31;15;4",
        "2024;1;31;15;4",
    ],
)
def test_times(saved, cells):
    names = [f"t{index}" for index in range(cells.count(";") + 1)]
    assert read(saved(f"{';'.join(names)};y\n{cells};1\n"), time=names).frame["when"][0] == WHEN


def test_a_date_with_its_hour_is_not_a_unix_time(saved):
    assert read(saved("date,y\n2024013115,1\n")).frame["when"][0] == WHEN.replace(minute=0)


def test_times_of_mixed_spelling_and_a_bad_one(saved):
    result = read(saved("t,y\n2024-01-31,1\n2024-01-31 15:04,2\n2024-02-31,3\n"), time=["t"])
    assert result.frame["when"].to_list() == [datetime(2024, 1, 31), WHEN, None]
    assert "without a readable time: 1 (line 4, '2024-02-31')" in result.notes


def test_parquet_times(saved):
    zoned = pl.Series([WHEN]).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    for columns in ({"t": zoned}, {"day": [WHEN.date()], "clock": [WHEN.time()]}):
        assert read(saved(parquet(pl.DataFrame(columns | {"y": [1]})))).frame["when"][0] == WHEN


@pytest.mark.parametrize(
    ("cell", "date_format", "expected"),
    [
        ("01/02/2024", "day-first", datetime(2024, 2, 1)),
        ("01/02/2024", "month-first", datetime(2024, 1, 2)),
        ("45322.5", "spreadsheet", datetime(2024, 1, 31, 12)),
        ("60", "unix", datetime(1970, 1, 1, 0, 1)),
        ("2024 day 031", "%Y day %j", datetime(2024, 1, 31)),
    ],
)
def test_doubtful_dates_need_the_option(saved, cell, date_format, expected):
    path = saved(f"t,y\n{cell},1\n")
    with pytest.raises(SourceError, match="--date-format"):
        read(path, time=["t"])
    assert read(path, time=["t"], date_format=date_format).frame["when"][0] == expected


def test_the_order_of_day_and_month_is_remembered(saved):
    first = read(saved("t,y\n31/01/2024,1\n"))
    later = read(saved("t,y\n01/02/2024,1\n", "next.csv"), position=first.position)
    assert later.frame["when"][0] == datetime(2024, 2, 1)
