import json

import numpy as np
import pytest

from online import Fleet
from online.sources.base import SourceError
from online.sources.kafka.events import BadMessage, Decoder
from online.sources.kafka.messages import Messages
from online.sources.kafka.settings import KafkaSettings, settings_in


def decode(value, kafka_key=None, **settings):
    value = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
    return Decoder(KafkaSettings(brokers="b", topic="t", **settings)).decode(value, kafka_key, 0, 0)


def messages(records, history=False):
    return Messages.from_bytes(
        Messages.of(list(map(decode, records)), history, {}, ("out", "out")).to_bytes()
    )


def test_flat_and_nested_events_agree():
    flat = decode({"key": 7, "a": 1, "b": "t", "y": 2, "id": 9, "timestamp": 1_700_000_000_000})
    assert flat == decode({"x": {"a": 1, "b": "t"}, "y": 2, "id": 9, "time": 1_700_000_000_000}, b"7")
    assert flat[:3] == ("7", {"a": 1, "b": "t"}, 2)
    assert decode({"y": 1}).key == "y"
    assert decode({"y": 1}, b"order-1", stream="all").key == "all"


def test_times_are_read_as_everywhere():
    times = [1_700_000_000, 1_700_000_000_000, "2023-11-14T23:13:20+01:00", "1700000000", None]
    for order in times, times[::-1], times[2:] + times[:2]:
        read = messages([{"y": 1, "time": time} for time in order]).time.astype("datetime64[s]").astype(str)
        assert list(read) == ["2023-11-14T22:13:20" if time else "NaT" for time in order]


def test_nested_members_have_dotted_names():
    trip = {"trip": {"minutes": 20, "km": 3, "city": "rome"}, "meta": {"trace": {"id": "x"}}, "rain": True}
    event = decode(trip, target="trip.minutes", key="trip.city", exclude="meta")
    assert event[:3] == ("rome", {"trip.km": 3, "rain": 1}, 20)
    assert decode(trip, target="trip.minutes", features="trip.km").x == {"trip.km": 3}
    nested = {"x": {"a": 1, "b": {"c": 2}, "d": 3}, "y": 1}
    assert decode(nested, exclude="x.d").x == decode(nested, features="a,b.c").x == {"a": 1, "b.c": 2}
    assert decode({"x": 4, "y": 1, "labels": {"team": "maps"}}).x == {"x": 4}


@pytest.mark.parametrize("target", ["y", "payload.y"])
def test_kafka_connects_envelope_is_taken_off(target):
    schema = {"type": "struct", "fields": [{"field": "km", "type": "double"}]}
    key = b'{"schema":{"type":"string","optional":false},"payload":"rome"}'
    event = decode({"schema": schema, "payload": {"km": 3, "y": 20, "ts": 1.7e12}}, key, target=target)
    assert (*event[:3], event.time) == ("rome", {"km": 3}, 20, 1.7e12)


@pytest.mark.parametrize(
    "value",
    [
        *(None, b"", b"\xff", b"[1]", b"[" * 100_000, {"a": 1}, {"y": "1"}, {"y": 1, "a": [1]}),
        *(
            {"y": 1} | bad
            for bad in ({"key": 1.5}, {"time": "soon"}, {"time": 10**400}, {"labels": 3}, {"op": "label"})
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_messages(value):
    with pytest.raises(BadMessage):
        decode(value)


@pytest.mark.parametrize("seed", range(3))
def test_a_mixed_batch_equals_its_events_one_by_one(seed):
    rng, records = np.random.default_rng(seed), []
    for _ in range(600):
        key = int(rng.integers(4))
        x = {name: rng.normal() for name in "abcd"[: key + 1] if rng.random() < 0.9}
        if rng.random() < 0.05:
            x["a"] = [None, "text"][rng.integers(2)]
        record = {"key": key, "x": x, "y": None if rng.random() < 0.02 else rng.normal()}
        records.append(record | ({"prediction": rng.normal()} if (key == 3) ^ (rng.random() < 0.02) else {}))
    together, alone, expected = Fleet(), Fleet(), []
    for record in records:
        try:
            expected.append(alone.observe(**record))
        except (ValueError, TypeError):
            expected.append(np.nan)
    learnt = messages(records).learn(together, None)
    assert learnt.refused
    np.testing.assert_array_equal(learnt.scores.prediction, expected)
    assert all(together.report(key) == alone.report(key) for key in alone)


def test_an_alert_from_history_pages_only_if_it_outlasts_it():
    noise, rows = np.random.default_rng(0).normal(size=2000), np.arange(2000)
    shifts = {"over": (rows > 800) & (rows < 1100), "lasting": rows > 1700}
    records = [{"key": key, "y": y, "prediction": 0} for key in shifts for y in noise + 3 * shifts[key]]
    fleet = Fleet()

    def alerts(position):
        sent = [json.loads(value) for _, _, value in position["outbox"]]
        return {(a["key"], a["history"], a["pages"]) for a in sent if a.get("kind") == "excess_loss"}

    past = messages(records, history=True).learn(fleet, None).position
    assert alerts(past) == {("over", True, False), ("lasting", True, False)}
    idle = messages([]).learn(fleet, past).position
    assert (alerts(idle), idle["held"]) == (set(), ["lasting"])
    present = messages(records[-1:]).learn(fleet, idle).position
    assert alerts(present) == {("lasting", False, True)}
    assert not alerts(messages(records[-1:]).learn(fleet, present).position)


@pytest.mark.parametrize(
    "url", ["kafka://me:secret@b/t", "kafka://b/t?sasl.password=secret", "kafka://secret"]
)
def test_a_bad_url_is_not_quoted(url):
    with pytest.raises(SourceError) as error:
        settings_in(url)
    assert "secret" not in str(error.value)


def test_a_watched_models_record_has_its_correction():
    errors = np.random.default_rng(0).normal(5, 1, 1000)
    position = (
        messages([{"y": 10 + error, "prediction": 10} for error in errors]).learn(Fleet(), None).position
    )
    last = [record for _, _, value in position["outbox"] if "corrected" in (record := json.loads(value))][-1]
    assert (last["prediction"], last["corrected"]) == (10, pytest.approx(15, abs=0.5))
    assert last["corrected_interval"][0] < 15 < last["corrected_interval"][1]
