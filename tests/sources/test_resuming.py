"""Each row is learnt once, however the file grows, moves or is cut."""

import gzip
import os
import random
from contextlib import closing
from threading import Event
from types import SimpleNamespace

import polars as pl
import pytest

from online.sources.ahead import read_ahead
from online.sources.base import SourceError
from online.sources.files.feed import Feed
from online.sources.files.options import Roles
from online.sources.files.source import FileSource
from tests.sources.reading import read

HEADER = "x,y\n"


def rows(start, stop):
    return "".join(f"{row % 7}.5,{row}\n" for row in range(start, stop))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_file_that_grows_by_any_number_of_bytes(saved, form):
    draw, targets = random.Random(0), [100.25 + row for row in range(40)]
    line = "0.5,{}\r\n" if form == "csv" else '{{"x": 0.5, "y": {}}}\n'
    text = HEADER * (form == "csv") + "".join(map(line.format, targets))
    learnt, position, size = [], None, 40
    while size < len(text) + 30:
        result = read(saved(text[:size]), position=position, resumable=True)
        learnt, position, size = learnt + result.kept, result.position, size + draw.randint(0, 30)
    assert learnt + read(saved(text), position=position, resumable=True).kept == targets


def test_a_last_line_without_its_end_is_scored_at_once_and_learnt_once(saved):
    first = read(saved(HEADER + rows(0, 3).rstrip()), resumable=True)
    assert (first.y, first.kept) == ([0, 1, 2], [0, 1])
    second = read(saved(HEADER + rows(3, 5), "next.csv"), position=first.position, resumable=True)
    assert second.kept == [2, 3, 4]
    assert read(saved(HEADER + rows(0, 3).rstrip()), position=second.position, resumable=True).y == []


def test_a_file_is_known_by_its_contents(saved):
    position = read(saved(HEADER + rows(0, 100))).position
    position = read(saved("Y;X\n100;1,5\n", "another.csv"), position=position).position
    moved = saved(gzip.compress((HEADER + rows(0, 102)).replace("\n", "\r\n").encode()), "moved.gz")
    result = read(moved, position=position)
    assert result.frame.rows() == [(2.5, 100, 102), (3.5, 101, 103)]


def test_files_that_share_a_long_header_are_different_files(saved):
    header = ",".join(f"feature_{index}" for index in range(500)) + ",y\n"
    position = read(saved(header + "1," * 500 + "1\n")).position
    assert read(saved(header + "2," * 500 + "2\n", "next.csv"), position=position).y == [2]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (rows(0, 200).replace(",90\n", ",91\n"), "data.csv"),
        (rows(0, 200).replace(",90\n", ",91\n"), "copy.csv"),
        (rows(0, 60), "data.csv"),
        (rows(50, 150), "data.csv"),
    ],
    ids=["edited", "edited copy", "shortened", "sliding window"],
)
def test_a_rewritten_file_is_refused_unless_declared_new(saved, text, name):
    position = read(saved(HEADER + rows(0, 100))).position
    with pytest.raises(SourceError, match=r"rewritten.*--all-new"):
        read(saved(HEADER + text, name), position=position)
    result = read(saved(HEADER + text, name), position=position, all_new=True)
    assert len(result.y) == text.count("\n")
    assert read(saved(HEADER + text, name), position=result.position).y == []


def test_other_columns_are_refused(saved):
    path = saved("a,b,y\n1,2,3\n")
    position = read(path).position
    with pytest.raises(SourceError, match="another --target"):
        read(path, target="a", position=position)
    with pytest.raises(SourceError, match="another --exclude"):
        read(path, exclude=["a"], position=position)
    with pytest.raises(SourceError, match="'b', which earlier rows had, is gone"):
        read(saved("a,y\n1,3\n", "next.csv"), position=position)


def test_rotations_between_runs(saved):
    position = read(saved(HEADER + rows(0, 50))).position
    copies = {
        "data.csv.3": (HEADER + rows(900, 910)).encode(),
        "data.csv.2.gz": gzip.compress((HEADER + rows(0, 60)).encode()),
        "data.csv.1": (HEADER + rows(60, 70)).encode(),
    }
    for age, (name, contents) in enumerate(copies.items()):
        os.utime(saved(contents, name), (age, age))
    assert read(saved(HEADER + rows(70, 80)), position=position).y == list(range(50, 80))


@pytest.mark.parametrize("restart", [False, True])
def test_a_rotation_while_the_run_catches_up_on_another(saved, restart):
    position = read(saved(HEADER + rows(0, 50))).position
    os.utime(old := saved(HEADER + rows(0, 60), "data.csv.1"), (1, 1))
    path = saved(HEADER + rows(60, 70))
    with closing(FileSource(path, Roles("y")).batches(position, Event())) as batches:
        first = next(batches)
        old.rename(old.with_suffix(".2"))
        path.rename(old)
        saved(HEADER + rows(70, 80))
        rest = read(path, position=first.position).y if restart else [y for b in batches for y in b.target]
    assert [*first.target, *rest] == list(range(50, 80))


def test_parquet_that_grows(tmp_path):
    path, frame = tmp_path / "data.parquet", pl.DataFrame({"y": [float(row) for row in range(500)]})
    frame.head(300).write_parquet(path)
    position = read(path).position
    frame.write_parquet(path)
    result = read(path, position=position)
    assert result.y == list(range(300, 500))
    assert read(path, position=result.position).y == []
    frame.reverse().write_parquet(path)
    with pytest.raises(SourceError, match="rewritten"):
        read(path, position=result.position)


@pytest.fixture
def following(saved):
    """A followed file, and a function that waits for the next so many targets."""
    path, stop = saved(""), Event()
    source = FileSource(path, Roles("y"), follow=True)
    with closing(read_ahead(source.batches(None, stop), patience=20)) as batches:

        def next_targets(count):
            targets = []
            while len(targets) < count:
                batch = next(batches)
                assert batch is not None, f"only {targets} came"
                targets += batch.target.tolist()
            return targets

        yield path, next_targets
        stop.set()


def test_following_waits_for_whole_lines(following):
    path, next_targets = following
    append(path, HEADER + "0.5,1\n0.5,2")
    assert next_targets(1) == [1]
    append(path, "5\n")
    assert next_targets(1) == [25]


@pytest.mark.parametrize("header", [HEADER, ""])
def test_following_through_renaming(following, header):
    path, next_targets = following
    append(path, HEADER + rows(0, 5))
    assert next_targets(5) == list(range(5))
    old = path.rename(path.with_suffix(".old"))
    path.touch()
    append(old, rows(5, 8))
    append(path, header + rows(8, 10))
    assert next_targets(5) == list(range(5, 10))


def test_following_through_copying_and_truncating(following):
    path, next_targets = following
    append(path, HEADER + rows(0, 5))
    assert next_targets(5) == list(range(5))
    path.with_name("data.csv.1").write_text(HEADER + rows(0, 8))
    path.write_text(rows(8, 30))  # already longer than it was
    assert next_targets(25) == list(range(5, 30))


def test_following_a_writer_that_keeps_its_offset_through_truncation(following):
    path, next_targets = following
    with path.open("w", buffering=1) as writer:
        writer.write(HEADER + rows(0, 5))
        assert next_targets(5) == list(range(5))
        os.truncate(path, 0)
        writer.write(rows(5, 8))
        assert next_targets(3) == [5, 6, 7]


def test_following_a_file_that_is_saved_anew_with_more_rows(following):
    path, next_targets = following
    append(path, HEADER + rows(0, 5))
    assert next_targets(5) == list(range(5))
    append(path.with_suffix(".new"), HEADER + rows(0, 7))
    path.with_suffix(".new").replace(path)
    assert next_targets(2) == [5, 6]


def test_a_file_that_is_overwritten_just_before_a_read_gives_none_of_its_new_bytes(saved):
    path = saved(HEADER + rows(0, 5))
    with closing(Feed(path, "utf-8", growing=True)) as growing:
        growing.read()

        def overwrite_and_read(size, read=growing.stream.read):
            path.write_text(rows(8, 30))
            return read(size)

        growing.stream = SimpleNamespace(read=overwrite_and_read)
        assert (growing.read(), growing.overwritten) == (b"", True)
