import json

import numpy as np
import polars as pl
import pytest

from online import Fleet
from online.events.batches import Rows, learn_good_rows
from online.events.schema import BadEvent, checked, read
from online.features.times import times_of


def test_bad_rows_are_named_and_the_others_give_what_they_would_without_them():
    random, size, bad = np.random.default_rng(0), 300, [0, 17, 18, 299]
    cities = ["x" * 1001 if row in bad else "ab"[row % 2] for row in range(size)]
    batch = Rows(
        pl.Series(random.choice(["a", "b", "c"], size)),
        pl.DataFrame({"city": cities, "km": random.normal(size=size)}),
        random.normal(size=size),
        time=times_of(1.7e9 + 60 * np.arange(size), size),
    )
    scores, refused = learn_good_rows(Fleet(), batch)
    assert [row for refusal in refused for row in refusal.rows] == bad
    assert "1000" in str(refused[0].error).replace(",", "")
    good = np.delete(np.arange(size), bad)
    expected = Fleet().score_many(*batch[good].columns())
    np.testing.assert_equal([column[good] for column in scores], list(expected))
    assert np.isnan(scores.prediction[bad]).all()


def test_a_full_fleet_goes_on_with_the_streams_that_it_has():
    fleet = Fleet(max_streams=2)
    _, refused = learn_good_rows(fleet, Rows(pl.Series(list("abcdab")), None, np.ones(6)))
    assert [row for refusal in refused for row in refusal.rows] == [2, 3]
    assert sorted(fleet) == ["a", "b"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"y": "7"}, "y"),
        ({"key": ""}, "key"),
        ({"time": "soon"}, "time"),
        ({"time": True}, "time"),
        ({"x": {"a": [1]}}, "x"),
        ({"secret": 1}, "event"),
        ({"op": "label"}, "id"),
    ],
)
def test_text_and_decoded_json_are_refused_alike(change, field):
    event = {"key": "a", "y": 1} | change
    with pytest.raises(BadEvent) as decoded:
        checked("line", event)
    with pytest.raises(BadEvent) as text:
        read("line", json.dumps(event).encode())
    assert decoded.value.field == text.value.field == field
    assert str(decoded.value) == str(text.value)
