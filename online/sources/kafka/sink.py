"""Records out to Kafka."""

from collections.abc import Callable, Sequence
from threading import Event
from typing import Any

import confluent_kafka as kafka

from online.sources.kafka.messages import Record

# Records wait out an outage, in order. Keys go to the partitions that Java's producers would choose.
PRODUCER = {"enable.idempotence": True, "message.timeout.ms": 0, "partitioner": "murmur2_random"}
WAIT_SECONDS = 1.0


def send(producer: Any, records: Sequence[Record], stop: Event, waiting: Callable[[], None]) -> bool:
    """Wait until the broker has all the records, or until `stop`. Raises KafkaException if it refuses one."""
    errors = []

    def delivered(error: Any, _: Any) -> None:
        if error is not None:
            errors.append(error)

    def drained() -> bool:
        while producer.flush(WAIT_SECONDS):
            if stop.is_set():
                return False
            waiting()
        return True

    for topic, key, value in records:
        try:
            producer.produce(topic, value, key, on_delivery=delivered)
        except BufferError:  # the client's own queue is full
            if not drained():
                return False
            producer.produce(topic, value, key, on_delivery=delivered)
    if not drained():
        return False
    if errors:
        raise kafka.KafkaException(errors[0])
    return True
