"""Events from a Kafka topic.

A stream's state lives in this process, so its partition must not be handed to another. The source therefore
joins no consumer group: it assigns itself its partitions, at the offsets that were saved with the state.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from threading import Event, Lock
from typing import Any

from online.sources.base import Batch, SourceError
from online.sources.kafka.events import BadMessage, Decoder
from online.sources.kafka.messages import Messages
from online.sources.kafka.settings import KafkaSettings, secrets_in
from online.sources.learning import Learnt
from online.sources.live import LiveSource, log
from online.tracking.fleet.fleet import Fleet

try:
    import confluent_kafka as kafka

    from online.sources.kafka import sink as kafka_sink
except ImportError:
    raise SourceError("Kafka needs the extra `kafka`: pip install confluent-kafka.") from None

MAX_MESSAGES = 5000  # in a batch
POLL_SECONDS = 0.1
ASK_SECONDS = 10.0
REFRESH_SECONDS = 30.0  # between looks for new partitions

_CONSUMER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",  # so that a jump is counted
    "session.timeout.ms": 3000,  # without a group's session, only how long `close` waits for a commit
}


class KafkaSource(LiveSource):
    """With `once`, stops where the partitions ended at the start.

    Unless `patient`, a cluster or a topic that is not there at the start is an error.
    """

    def __init__(
        self, settings: KafkaSettings, *, name: str = "", once: bool = False, patient: bool = False
    ) -> None:
        properties = settings.client_properties()
        super().__init__(name or settings.topic, secrets_in(properties))
        if settings.topic in (settings.output, settings.alerts):
            raise SourceError(f"The topic {settings.topic!r} cannot be both the input and the output.")
        self._settings, self._once, self._patient = settings, once, patient
        self._decoder = Decoder(settings)
        self._offsets: dict[int, int] = {}  # the next to read, by partition
        self._history: dict[int, int] = {}  # where the partitions ended when the state was new, until passed
        self._ends: dict[int, int] = {}  # where they ended at this start, until passed
        self._assigned: set[int] = set()
        self._last_error = ""
        self._in_use = Lock()  # the consumer, by the reading thread
        self._learnt: Any = None  # the position after the last batch that `learn` was given
        self._past: set[str] = set()  # streams whose last event was history
        self._topics = settings.output, settings.alerts or settings.output
        shared = properties | {"error_cb": self._hear, "logger": _Scrubbed(self), "log_level": 2}
        group = settings.group or properties.get("group.id")
        self._commits = bool(group)
        try:
            self._consumer: Any = kafka.Consumer(shared | _CONSUMER | {"group.id": group or "online"})
            self._producer = kafka.Producer(shared | kafka_sink.PRODUCER) if any(self._topics) else None
        except (kafka.KafkaException, TypeError, ValueError) as error:
            raise SourceError(f"Kafka's properties are wrong: {self.scrub(_text_of(error))}.") from None

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"features": list(self._decoder.features)}

    def batches(self, position: Any, stop: Event) -> Iterator[Batch]:
        self._resume(position)
        self._learnt = self.deliver(position, stop)
        refreshed, yielded = -REFRESH_SECONDS, None
        while not stop.is_set():
            if time.monotonic() - refreshed > (REFRESH_SECONDS if self.up else 1.0) or not self._assigned:
                with self._in_use:
                    self._refresh(new_state=position is None and not self._assigned)
                refreshed = time.monotonic()
                if not self._assigned:
                    stop.wait(1.0)
                    continue
            history = bool(self._history)
            with self._in_use:
                events = self._read()
            # An empty batch may move the position, or tell that the last records have arrived.
            if (reached := (self._position(), bool(events))) != yielded:
                yielded = reached
                yield Messages.of(events, history, reached[0], self._topics)
            if self._once and not self._ends:
                return

    def begin(self, batch: Batch) -> None:
        assert batch.keys is not None
        (self._past.update if batch.history else self._past.difference_update)(batch.keys.unique())

    def in_the_past(self, key: str) -> bool:
        return key in self._past

    def _learn(self, fleet: Fleet, batch: Batch) -> Learnt:
        assert isinstance(batch, Messages)
        learnt = batch.learn(fleet, self._learnt)
        self._learnt = learnt.position
        return learnt

    def deliver(self, position: Any, stop: Event) -> Any:
        if not position or not position.get("outbox"):
            return position
        if self._producer is None:
            raise SourceError(
                "The saved state holds records that were not delivered; name the output topic again."
            )
        try:
            arrived = kafka_sink.send(self._producer, position["outbox"], stop, self._note_waiting)
        except kafka.KafkaException as error:
            raise SourceError(f"Kafka refuses the output: {self.scrub(_text_of(error))}.") from None
        if arrived:
            return position | {"outbox": []}
        self.fault(
            "Records not delivered, which a restart on this state will send",
            "stopped",
            len(position["outbox"]),
        )
        return position

    def _note_waiting(self) -> None:
        self.fault("Seconds of waiting for Kafka to take the output", self._last_error or "no answer yet")

    def saved(self, position: Any) -> None:
        if self._commits and position and position["offsets"]:
            offsets = [self._place(int(number), offset) for number, offset in position["offsets"].items()]
            with suppress(kafka.KafkaException, RuntimeError):  # the state is what counts
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        if self._in_use.acquire(timeout=1.0):  # else it waits for a broker that is down, and ends by itself
            self._consumer.close()
            self._in_use.release()

    def _place(self, partition: int, offset: int = kafka.OFFSET_INVALID) -> Any:
        return kafka.TopicPartition(self._settings.topic, partition, offset)

    def _position(self) -> dict[str, Any]:
        offsets, history = (
            {str(n): offset for n, offset in d.items()} for d in (self._offsets, self._history)
        )
        return {"kafka": self._settings.topic, "offsets": offsets, "history": history}

    def _resume(self, position: Any) -> None:
        if position is None:
            return
        if not isinstance(position, dict) or position.get("kafka") != self._settings.topic:
            raise SourceError(f"The saved state was not learnt from the topic {self._settings.topic!r}.")
        self._offsets = {int(number): offset for number, offset in position["offsets"].items()}
        self._past = set(position.get("held", ()))
        wanted = self._settings.partitions or self._offsets
        self._history = {int(n): end for n, end in position["history"].items() if int(n) in wanted}

    def _refresh(self, new_state: bool) -> None:
        """Take on the partitions that are not assigned yet."""
        settings = self._settings
        try:
            topic = self._consumer.list_topics(settings.topic, ASK_SECONDS).topics[settings.topic]
            if topic.error:
                raise kafka.KafkaException(topic.error)
            if lacking := set(settings.partitions or ()) - topic.partitions.keys():
                raise SourceError(f"The topic {settings.topic!r} has no partition {min(lacking)}.")
            new = sorted(set(settings.partitions or topic.partitions) - self._assigned)
            marks = {number: self._marks(number) for number in new}
        except kafka.KafkaException as error:
            if not self._assigned:
                self._consumer.poll(0)  # serves `_hear`, which learns the cause
            self.up, cause = False, self.scrub(f"{_text_of(error)}. {self._last_error}")
            if not self._patient:
                raise SourceError(f"The topic {settings.topic!r} cannot be read: {cause}.") from None
            self.fault("Failed requests, to be tried again", cause)
            return
        self.up = self._patient = True
        for number, (low, high) in marks.items():
            if number not in self._offsets:
                self._offsets[number] = high if new_state and settings.start == "latest" else low
                if not self._assigned and self._offsets[number] < high:
                    self._history[number] = high
            self._stay_within(number, low, high)
            if self._offsets[number] < high:
                self._ends[number] = high
        if new:
            self._consumer.incremental_assign([self._place(number, self._offsets[number]) for number in new])
            self._assigned.update(new)

    def _marks(self, partition: int) -> tuple[int, int]:
        if marks := self._consumer.get_watermark_offsets(self._place(partition), ASK_SECONDS):
            return marks
        raise kafka.KafkaException(kafka.KafkaError(kafka.KafkaError._TIMED_OUT))

    def _stay_within(self, partition: int, low: int, high: int) -> None:
        offset = self._offsets[partition]
        if offset < low:
            self.drop(
                "Kafka deleted them first",
                f"partition {partition}, offsets {offset} to {low - 1}",
                low - offset,
            )
        elif offset > high:
            self.fault("Partitions read again, as they end before the saved offset", f"partition {partition}")
        else:
            return
        self._offsets[partition] = low

    def _read(self) -> list[Any]:
        events = []
        for message in self._consumer.consume(MAX_MESSAGES, POLL_SECONDS):
            partition, offset = message.partition(), message.offset()
            if (error := message.error()) is None:
                self._offsets[partition], self.up = offset + 1, True
                try:
                    events.append(self._decoder.decode(message.value(), message.key(), partition, offset))
                except BadMessage as bad:
                    self.drop(str(bad), f"partition {partition}, offset {offset}")
            elif error.code() == kafka.KafkaError._PARTITION_EOF:
                # Transaction markers take offsets, so the last message may lie before the end.
                self._offsets[partition] = max(offset, self._offsets[partition])
                self._history.pop(partition, None)
                self._ends.pop(partition, None)
            elif error.code() == kafka.KafkaError._AUTO_OFFSET_RESET:
                self._consumer.incremental_unassign([self._place(partition)])
                self._assigned.discard(partition)
                self.up = False  # `_refresh` finds where it now begins
            elif error.fatal():
                raise SourceError(f"Kafka failed: {self.scrub(error.str())}.")
            else:
                self._hear(error)
        for ends in self._history, self._ends:
            for partition in [number for number, end in ends.items() if self._offsets[number] >= end]:
                del ends[partition]
        return events

    def _hear(self, error: Any) -> None:
        if error.code() == kafka.KafkaError._ALL_BROKERS_DOWN:
            self.up = False
        else:
            self._last_error = error.str()
        if self._patient:
            self.fault("Errors from Kafka, which the client waits out", error.str())


class _Scrubbed:
    """Stands in for a logger, so that librdkafka's own lines lose any credentials too."""

    def __init__(self, source: LiveSource) -> None:
        self._source = source

    def log(self, level: int, template: str, *values: Any) -> None:
        log.log(level, "%s", self._source.scrub(template % values))


def _text_of(error: Exception) -> str:
    cause = error.args[0] if error.args else error
    return cause.str() if isinstance(cause, kafka.KafkaError) else str(error)
