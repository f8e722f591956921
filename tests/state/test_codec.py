"""Records load by the names of their fields."""

import json
from typing import Annotated

import numpy as np
import pytest

from online.kernels.compiler.jit import entry
from online.kernels.compiler.records import (
    Below,
    Flag,
    If,
    Integers,
    Matrix,
    Record,
    Singles,
    Size,
    Vector,
    Within,
)
from online.state.codec import Decoder, NewerState, describe
from online.state.upgrades import upgrade


class OldPart(Record):
    gone: float
    total: float
    table: Annotated[Matrix, "width", "width"]


class Before(Record):
    count: int
    part: OldPart
    members: Annotated[Vector, 2]
    hourly: Annotated[Vector, "width"]


class Moved(Record):
    table: Annotated[Matrix, "width", "width"]
    total: float


class Season(Record):
    slots: Annotated[int, Size("ring")]
    newest: Annotated[int, Below("ring")]
    ring: Annotated[Singles, "ring"] = np.nan
    grid: Annotated[Singles, 3, "ring"]
    visits: Annotated[Integers, 3, Within(0, "ring")]


class After(Record):
    rate: float = 0.25
    on: Flag = 1
    members: Annotated[Vector, 3] = -1
    season: Season
    moved: Moved
    count: int

    def is_sound(self, sizes):
        return self.count >= self.season.newest


@upgrade(Season, 1, sizes=lambda old: {"ring": 2 * old.sizes["width"] + old.settings})
def seed(season, old):
    season.ring[: len(old["hourly"])] = old["hourly"]


@upgrade(Moved, 1)
def move(moved, old):
    old.fill(moved, "part.")


def decoded(saved, words, sizes):
    return Decoder(After, json.loads(json.dumps(describe(saved)))).decode(words, sizes, settings=1)


def test_fields_are_found_by_name_and_new_ones_take_their_defaults():
    old = Before.allocate(width=3)
    old.count, old.part.total = 7, 1.5
    old.members[:], old.hourly[:], old.part.table[:] = (4, 5), (1, 2, 3), np.arange(9).reshape(3, 3)
    words, sizes = decoded(Before, old.words, {"width": 3})
    new = After(words)
    assert sizes == {"ring": 7, "width": 3}
    assert (new.count, new.rate, new.on, new.members.tolist()) == (7, 0.25, 1, [4, 5, -1])
    assert (new.moved.total, new.moved.table.tolist()) == (1.5, old.part.table.tolist())
    assert new.season.slots == 7
    np.testing.assert_array_equal(new.season.ring, [1, 2, 3] + [np.nan] * 4)
    assert decoded(After, words, sizes)[0] is words


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda record: setattr(record, "on", 2), "on is 2"),
        (lambda record: setattr(record.season, "newest", 5), "season.newest is 5"),
        (lambda record: setattr(record.season, "newest", -1), "season.newest is -1"),
        (lambda record: setattr(record.season, "newest", 4), "contradict"),
        (lambda record: setattr(record.season, "slots", 4), "shape"),
        (lambda record: record.season.visits.fill(6), "season.visits is 6"),
    ],
)
def test_a_value_outside_its_range_is_refused(damage, message):
    record = After.allocate(width=2, ring=5)
    damage(record)
    with pytest.raises(ValueError, match=message):
        decoded(After, record.words, {"width": 2, "ring": 5})


def test_a_part_of_a_later_version_is_refused():
    with pytest.raises(NewerState, match="season"):
        Decoder(After, describe(After) | {"versions": {"season.": 2}})


@entry("float64(float64[::1])")
def turn(words):
    season = Season(words)
    season.ring[season.slots - 1] = 0.1
    season.grid[2][season.slots - 1] = 2.5
    season.visits[2] += 3
    return np.float64(season.ring[0]) + season.visits[1]


def test_compiled_code_and_python_agree_on_singles_and_integers():
    season = Season.allocate(ring=11)
    season.ring[0], season.visits[1] = 0.5, 2
    assert turn.call(season.words) == 2.5
    larger = Season.allocate(ring=21)
    larger.copy_from(season)
    assert (larger.slots, larger.ring[10], larger.visits.tolist()) == (21, np.float32(0.1), [0, 2, 3])
    assert np.isnan(larger.ring[11:]).all()
    assert np.argwhere(larger.grid).tolist() == [[2, 10]]


class Sometimes(Record):
    first: float
    after: Annotated[After, If("there")]
    last: Annotated[Vector, "width"]


@entry("float64(float64[::1])")
def reach_in(words):
    after = Sometimes(words).after
    after.moved.table[1][2] = 9.0
    return after.rate


def test_an_optional_record_takes_room_only_if_it_is_there():
    absent, sizes = Sometimes.allocate(width=3, ring=99), {"there": 1, "width": 3, "ring": 2}
    assert absent.after is None
    assert len(absent.words) <= 16
    present = Sometimes.allocate(**sizes)
    present.last[:] = 1, 2, 3
    assert (reach_in.call(present.words), present.after.season.slots) == (0.25, 2)
    wider = Sometimes.allocate(there=1, width=9, ring=1)
    for copy in (wider, absent):
        copy.copy_from(present)
        assert copy.last[:3].tolist() == [1, 2, 3]
    assert (wider.after.moved.table[1, 2], wider.after.season.slots, absent.after) == (9, 1, None)

    saved = describe(Sometimes)
    older = Decoder(Sometimes, saved | {"fields": [["was", "f8"], *saved["fields"][1:]]})
    assert Sometimes(older.decode(present.words, sizes)[0]).after.moved.table[1, 2] == 9
    assert Sometimes(older.decode(absent.words, {"width": 3, "ring": 99})[0]).after is None
    present.after.on = 2
    with pytest.raises(ValueError, match=r"after\.on is 2"):
        Decoder(Sometimes, saved).decode(present.words, sizes)
