"""Brokers that refuse, stall and forget: librdkafka's mock cluster, with errors injected through its C API."""

import ctypes
import json
import time
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

import numpy as np
import pytest

from online import Fleet
from online.sources.base import SourceError
from online.sources.kafka.settings import KafkaSettings

kafka = pytest.importorskip("confluent_kafka")
pytestmark = pytest.mark.system

PRODUCE, FETCH = 0, 1


class Broker:
    def __init__(self):
        libraries = Path(kafka.__file__).parents[1] / "confluent_kafka.libs"
        self.library = library = ctypes.CDLL(str(next(libraries.glob("librdkafka*"))))
        library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        client = ctypes.c_void_p(library.rd_kafka_new(0, None, ctypes.create_string_buffer(512), 512))
        self.cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(client, 1))
        self.address = library.rd_kafka_mock_cluster_bootstraps(self.cluster).decode()
        library.rd_kafka_mock_topic_create(self.cluster, b"events", 1, 1)
        self.producer = kafka.Producer({"bootstrap.servers": self.address, "log_level": 0})

    def send(self, values, first_stamp=None):
        for number, y in enumerate(values):
            stamp = {"timestamp": first_stamp + number} if first_stamp else {}
            self.producer.produce("events", json.dumps({"key": "a", "y": y}), **stamp)
        assert not self.producer.flush(30)
        return self

    def fail(self, request, code, times=10_000):
        codes = (ctypes.c_int * times)(*[code] * times)
        self.library.rd_kafka_mock_push_request_errors_array(
            self.cluster, ctypes.c_int16(request), ctypes.c_size_t(times), codes
        )

    def mend(self, request):
        self.library.rd_kafka_mock_clear_request_errors(self.cluster, ctypes.c_int16(request))

    def source(self, once=False, patient=False, **settings):
        from online.sources.kafka.source import KafkaSource

        settings = KafkaSettings(brokers=self.address, topic="events", **settings)
        return KafkaSource(settings, once=once, patient=patient)


def follow(source, fleet, position=None, stop=None):
    """Returns the last position, and the records that went out."""
    stop, records = stop or Event(), []
    try:
        for batch in source.batches(position, stop):
            position = source.learn(fleet, batch).position
            records += [json.loads(value) for _, _, value in position["outbox"]]
            position = source.deliver(position, stop)
    finally:
        source.close()
    return json.loads(json.dumps(position)), records


@contextmanager
def following(source):
    fleet, stop = Fleet(), Event()
    (thread := Thread(target=follow, args=(source, fleet, None, stop))).start()
    try:
        yield lambda: fleet.report("a").events if "a" in fleet else 0
    finally:
        stop.set()
        thread.join()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("request_kind", "error"),
    [(FETCH, "TOPIC_AUTHORIZATION_FAILED"), (FETCH, "KAFKA_STORAGE_ERROR"), (PRODUCE, "NOT_ENOUGH_REPLICAS")],
)
def test_a_source_is_down_while_it_cannot_read_or_write(request_kind, error, monkeypatch):
    monkeypatch.setattr("online.sources.kafka.source.REFRESH_SECONDS", 1.0)
    broker = Broker().send(range(50))
    source = broker.source(patient=True, output="out")
    with following(source) as events:
        until(lambda: events() == 50 and source.up)
        if request_kind == PRODUCE:  # let our own messages through first
            until(
                lambda: (
                    broker.producer.list_topics(timeout=10).topics.get("out") and not len(source._producer)
                )
            )
            broker.fail(PRODUCE, 0, times=1)
        broker.fail(request_kind, getattr(kafka.KafkaError, error))
        time.sleep(0.6)  # a fetch that was already waiting ends
        broker.send([1])
        until(lambda: not source.up)
        broker.mend(request_kind)
        until(lambda: events() == 51 and source.up)


def test_a_topic_that_may_not_be_read_stops_the_command():
    broker = Broker().send(range(5))
    broker.fail(FETCH, kafka.KafkaError.TOPIC_AUTHORIZATION_FAILED)
    with pytest.raises(SourceError, match=r"cannot be read: .*authorization failed"):
        follow(broker.source(), Fleet())


@pytest.mark.parametrize(
    "properties", [{"group.protocol": "consumer"}, {"queue.buffering.max.messages": "10"}]
)
def test_the_users_properties_work(properties):
    broker = Broker().send(range(50))
    position, records = follow(broker.source(once=True, output="out", properties=properties), Fleet())
    reader = kafka.Consumer({"bootstrap.servers": broker.address, "group.id": "test"})
    places = [kafka.TopicPartition("out", n) for n in reader.list_topics("out", 10).topics["out"].partitions]
    arrived = sum(reader.get_watermark_offsets(place, 10)[1] for place in places)
    reader.close()
    assert (position["outbox"], arrived) == ([], len(records))
    assert arrived >= 50


@pytest.mark.parametrize("stamped", [True, False], ids=["same timestamps", "new timestamps"])
def test_a_rewound_partition_pages_on_no_old_incident(stamped):
    values = np.random.default_rng(0).normal(size=3000)
    values[1000:1400] += 10
    fleet, first = Fleet(), 1_700_000_000_000
    position, _ = follow(Broker().send(values, first).source(once=True, output="out"), fleet)
    mirror = Broker().send(values[100:], first + 100 if stamped else None).send([0.0] * 5)
    position, records = follow(mirror.source(once=True, output="out"), fleet, position)
    assert not any(record.get("pages") for record in records)
    assert fleet.report("a").events == (3005 if stamped else 5905)
    _, records = follow(mirror.send([10.0] * 300).source(once=True, output="out"), fleet, position)
    assert any(record.get("pages") for record in records)


def test_a_run_that_can_use_no_message_fails_and_loses_none(online):
    arguments = f"kafka://{Broker().send(range(200)).address}/events", "--once", "--state", "state"
    result = online.run(*arguments, "--target", "minutes")
    assert result.returncode == 1
    assert "No message of 'events' could be used: they have no 'minutes'" in result.stderr
    assert online.json(*arguments)["streams"]["a"]["events"] == 200


def test_a_source_whose_messages_are_all_bad_is_down():
    broker = Broker().send(range(5))
    with following(source := broker.source(patient=True)):
        until(lambda: source.up)
        broker.send(["text"] * 100)
        until(lambda: not source.up)
        broker.send([1])
        until(lambda: source.up)
