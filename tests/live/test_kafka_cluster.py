"""Against librdkafka's mock cluster, which lives in this process and speaks Kafka's protocol to others."""

import json
from functools import partial
from threading import Event

import numpy as np
import pytest

from deploy.stack import free_address
from online import Fleet

pytestmark = pytest.mark.system


class Cluster:
    def __init__(self):
        import confluent_kafka

        self.kafka = confluent_kafka
        self.producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self.producer.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
        self.consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": self.address, "group.id": "lag", "enable.partition.eof": True}
            | {"enable.auto.commit": False}
        )

    def send(self, events, **options):
        for event in events:
            key, value = (None, event) if isinstance(event, bytes) else (event["key"], json.dumps(event))
            self.producer.produce("events", value, key, **options)
        assert not self.producer.flush(30)

    def partitions(self, topic, *offset):
        numbers = self.producer.list_topics(topic, 10).topics[topic].partitions
        return [self.kafka.TopicPartition(topic, number, *offset) for number in numbers]

    def read(self, topic):
        self.consumer.assign(waiting := self.partitions(topic, self.kafka.OFFSET_BEGINNING))
        records = []
        while waiting:
            message = self.consumer.poll(30)
            waiting.pop() if message.error() else records.append(json.loads(message.value()))
        return records


@pytest.fixture
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.consumer.close()


def events(start, stop):
    """Six streams, of which the first shifts at its event 700."""
    for number in range(start, stop):
        x, noise = np.random.default_rng(number).normal(size=2)
        shift = 4 * (number % 6 == 0 and number >= 4200)
        yield {"key": f"k{number % 6}", "x": {"a": x}, "y": 2 * x + noise + shift, "id": number}


def expected(count):
    fleet = Fleet()
    return fleet, {e["id"]: fleet.observe(e["key"], e["x"], e["y"]) for e in events(0, count)}


def predictions(records):
    return {record["id"]: record["prediction"] for record in records if record["type"] == "prediction"}


def test_a_run_resumes_exactly_and_publishes(online, cluster):
    arguments = f"kafka://{cluster.address}/events?output=out&group=lag", "--state", "state", "--once"
    cluster.send([*events(0, 1000), b"not json", b'{"y": "high"}', *events(1000, 3000)])
    cluster.send([{"key": "k0", "x": {"a": "text"}, "y": 1}])
    said = online.json(*arguments)["said"]
    assert all(
        cause in said for cause in ("not JSON objects: 1", "target is not a number: 1", "refused them: 1")
    )
    cluster.send(events(3000, 5400))
    result, (fleet, served) = online.json(*arguments), expected(5400)
    assert {key: r["loss"] for key, r in result["streams"].items()} == {
        k: fleet.report(k).loss for k in fleet
    }
    records = cluster.read("out")
    assert predictions(records) == served
    assert sum(record["type"] == "prediction" for record in records) == 5400
    assert {(r["key"], r["kind"]) for r in records if r.get("pages")} == {("k0", "excess_loss")}
    assert sum(max(p.offset, 0) for p in cluster.consumer.committed(cluster.partitions("events"), 10)) == 5403


def test_a_killed_run_neither_skips_nor_repeats(online, cluster):
    arguments = f"kafka://{cluster.address}/events", "--state", "state"
    cluster.send(events(0, 600))
    with online.running(*arguments) as process:
        online.until((online.folder / "state").exists)
        cluster.send(events(600, 1800))
        online.until(lambda: online.metric("online_fleet_events_total") == 1800)
        process.kill()
    cluster.send(events(1800, 2400))
    streams, (fleet, _) = online.json(*arguments, "--once")["streams"], expected(2400)
    assert {key: (r["events"], r["loss"]) for key, r in streams.items()} == {
        key: (400, fleet.report(key).loss) for key in fleet
    }


def test_records_that_an_outage_held_back_go_out_after_a_restart(cluster):
    from online.sources.kafka.settings import KafkaSettings
    from online.sources.kafka.source import KafkaSource

    def source(address):
        return KafkaSource(KafkaSettings(brokers=address, topic="events", output="out"), once=True)

    cluster.send(events(0, 60))
    reader, cut_off, stopped = source(cluster.address), source(free_address()), Event()
    batch = next(batch for batch in reader.batches(None, Event()) if len(batch))
    stopped.set()
    position = cut_off.deliver(reader.learn(Fleet(), batch).position, stopped)
    assert cluster.read("out") == []
    later = sum(map(len, source(cluster.address).batches(json.loads(json.dumps(position)), Event())))
    assert (len(cluster.read("out")), later) == (len(batch), 60 - len(batch))


def test_two_runs_in_one_group_keep_their_partitions(online, cluster):
    for partition in range(2):
        cluster.send([{"key": f"p{partition}", "y": 1}] * 5, partition=partition)
    url = f"kafka://{cluster.address}/events?group=lag"
    with online.running(url):
        assert list(online.json(f"{url}&partitions=1", "--once")["streams"]) == ["p1"]
        cluster.send([{"key": "p1", "y": 1}], partition=1)
        online.until(lambda: online.metric("online_fleet_events_total") == 11)
    assert online.json(f"{url}&start=latest", "--once")["streams"] == {}
    assert "no partition 99" in online.run(f"{url}&partitions=99").stderr


def test_events_that_retention_took_are_counted(online, cluster):
    arguments = f"kafka://{cluster.address}/events", "--state", "state", "--once"
    event = {"key": "k", "x": {}, "y": 1, "padding": "." * 100_000}
    cluster.send([event], partition=0)
    online.json(*arguments)
    for _ in range(80):  # the mock keeps about 5 MB
        cluster.send([event], partition=0)
    low, _ = cluster.consumer.get_watermark_offsets(cluster.kafka.TopicPartition("events", 0))
    result = online.json(*arguments)
    assert f"Kafka deleted them first: {low - 1} " in result["said"]
    assert result["streams"]["k"]["events"] == 82 - low


def test_a_cluster_that_is_not_there_gets_one_line_without_the_password(online):
    properties = (
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=me\nsasl.password=hunter2"
    )
    (online.folder / "kafka.properties").write_text(properties)
    result = online.run(f"kafka://{free_address()}/events", "--kafka-config", "kafka.properties")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "Connection refused" in result.stderr
    assert "hunter2" not in result.stderr


def test_the_service_survives_kills_and_loses_no_record(online, cluster):
    toml = f"""
    [sources.orders]
    kind = "kafka"
    brokers = "{cluster.address}"
    topic = "events"
    output = "out"
    alerts = "alerts"
    properties = {{ssl.key.password = "hunter2"}}
    """
    learnt = partial(online.metric, "online_fleet_events_total")
    cluster.send(events(0, 600))
    for start in range(600, 5400, 1600):
        with online.serving(toml, kill=True):
            cluster.send(events(start, start + 1600))
            online.until(lambda start=start: learnt() > start)
    fleet, served = expected(5400)
    with online.serving(toml):
        online.until(lambda: learnt() >= 5400)
        cluster.send([b"not json"])
        online.until(lambda: online.metric("online_source_dropped_events_total", source="orders") == 1)
        online.until(lambda: predictions(cluster.read("out")) == served)
        assert {k: online.metric("online_loss_total", stream=k) for k in fleet} == {
            k: fleet.report(k).loss for k in fleet
        }
        assert online.metric("online_alert_paging", stream="k0") == 1
    assert any(alert["key"] == "k0" and alert["pages"] for alert in cluster.read("alerts"))
    assert b"hunter2" not in online.files()
