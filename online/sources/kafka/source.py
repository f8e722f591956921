"""Events from a Kafka topic.

A stream's state lives in this process, so its partition must not be handed to another. The source therefore
joins no consumer group: it assigns itself its partitions, at the offsets that were saved with the state.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from math import inf
from threading import Event, Lock
from typing import Any

from online.sources.base import Batch, SourceError
from online.sources.kafka.events import BadMessage, Decoder, KafkaEvent
from online.sources.kafka.messages import Messages
from online.sources.kafka.partitions import Partitions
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
REFRESH_SECONDS = 30.0  # between looks for new partitions, and for ones that deliver nothing
UNUSABLE_RUN = 100  # bad messages in a row that mean a wrong setting, or a producer that has changed

_CONSUMER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",  # so that a jump is counted
}
# Without a group's session, only how long `close` waits for a commit. The newer protocol refuses the setting.
_CLASSIC_PROTOCOL = {"session.timeout.ms": 3000}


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
        self._partitions = Partitions(settings.topic, self)
        self._assigned: set[int] = set()
        self._failing: set[int] = set()  # partitions that are refused, or that keep their messages back
        self._lagging: dict[int, float] = {}  # since when each has had unread messages, and delivered none
        self._idle = True  # whether the last read emptied the client's queue
        self._blocked = False  # whether the output waits for the broker
        self._contacted = self._readable = False  # whether the cluster has answered, and any fetch
        self._usable = self._unusable_run = 0
        self._last_bad = ""
        self._last_error = ""
        self._in_use = Lock()  # the consumer, by the reading thread
        self._learnt: Any = None  # the position after the last batch that `learn` was given
        self._past: set[str] = set()  # streams whose last event was history
        self._topics = settings.output, settings.alerts or settings.output
        shared = properties | {"error_cb": self._hear, "logger": _Scrubbed(self), "log_level": 2}
        group = settings.group or properties.get("group.id")
        self._commits = bool(group)
        defaults = _CLASSIC_PROTOCOL if properties.get("group.protocol", "classic") == "classic" else {}
        try:
            self._consumer: Any = kafka.Consumer(
                defaults | shared | _CONSUMER | {"group.id": group or "online"}
            )
            self._producer = kafka.Producer(shared | kafka_sink.PRODUCER) if any(self._topics) else None
        except (kafka.KafkaException, TypeError, ValueError) as error:
            raise SourceError(f"Kafka's properties are wrong: {self.scrub(_text_of(error))}.") from None

    @property
    def up(self) -> bool:
        return self.reading and not (self._failing or self._blocked or self._unusable_run >= UNUSABLE_RUN)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"features": list(self._decoder.features)}

    def batches(self, position: Any, stop: Event) -> Iterator[Batch]:
        self.check(position)
        partitions = self._partitions
        if position is not None:
            partitions.resume(position, self._settings.partitions)
            self._past = set(position.get("held", ()))
        self._learnt = self.deliver(position, stop)
        refreshed, yielded, starting = -inf, None, True
        while not stop.is_set():
            if time.monotonic() - refreshed > (
                REFRESH_SECONDS if self.reading and not self._failing else 1.0
            ):
                with self._in_use:
                    self._refresh(starting, new_state=position is None)
                refreshed, starting = time.monotonic(), starting and not self._assigned
            if not self._assigned:
                stop.wait(POLL_SECONDS)
                continue
            history = bool(partitions.history)
            with self._in_use:
                events = self._read()
            finished = self._once and not partitions.ends
            if self._unusable_run and not self._usable:
                if finished:
                    raise SourceError(
                        f"No message of {self._settings.topic!r} could be used: {self._last_bad}."
                    )
                if position is None:
                    continue  # so that a start with mended settings reads these messages again
            # An empty batch may move the position, or tell that the last records have arrived.
            if (reached := (partitions.position(), bool(events))) != yielded:
                yielded = reached
                yield Messages.of(events, history, reached[0], self._topics)
            if finished:
                return

    def check(self, position: Any) -> None:
        topic = self._settings.topic
        if position is not None and not (isinstance(position, dict) and position.get("kafka") == topic):
            raise SourceError(f"The saved state was not learnt from the topic {topic!r}.")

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
        except (kafka.KafkaException, BufferError) as error:
            raise SourceError(f"Kafka refuses the output: {self.scrub(_text_of(error))}.") from None
        self._blocked = not arrived
        if arrived:
            return position | {"outbox": []}
        self.fault(
            "Records not delivered, which a restart on this state will send",
            "stopped",
            len(position["outbox"]),
        )
        return position

    def _note_waiting(self) -> None:
        self._blocked = True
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

    def _refresh(self, starting: bool, new_state: bool) -> None:
        """Take on the partitions that are not assigned, and look for those that keep their messages back."""
        settings, partitions = self._settings, self._partitions
        try:
            topic = self._consumer.list_topics(settings.topic, ASK_SECONDS).topics[settings.topic]
            if topic.error:
                raise kafka.KafkaException(topic.error)
            if lacking := set(settings.partitions or ()) - topic.partitions.keys():
                raise SourceError(f"The topic {settings.topic!r} has no partition {min(lacking)}.")
            numbers = set(settings.partitions or topic.partitions)
            new = sorted(numbers - self._assigned)
            lows, highs = self._marks(new, kafka.OFFSET_BEGINNING), self._marks(numbers, kafka.OFFSET_END)
        except kafka.KafkaException as error:
            if not self._assigned:
                self._consumer.poll(0)  # serves `_hear`, which learns the cause
            self.reading, cause = False, self.scrub(f"{_text_of(error)}. {self._last_error}")
            if starting and not self._patient:
                raise SourceError(f"The topic {settings.topic!r} cannot be read: {cause}.") from None
            self.fault("Failed requests, to be tried again", cause)
            return
        self.reading = self._contacted = True
        from_end = starting and new_state and settings.start == "latest"
        for number in new:
            partitions.take_on(number, lows[number], highs[number], from_end=from_end, is_past=starting)
        if new:
            self._consumer.incremental_assign([self._place(n, partitions.offsets[n]) for n in new])
            self._assigned.update(new)
        self._look_for_stuck(highs)

    def _marks(self, numbers: Collection[int], end: int) -> dict[int, int]:
        """The first or the next offset of each partition, with one request to each broker."""
        places = [self._place(number, end) for number in numbers]
        answers = self._consumer.offsets_for_times(places, ASK_SECONDS) if places else []
        if error := next((answer.error for answer in answers if answer.error), None):
            raise kafka.KafkaException(error)
        return {answer.partition: answer.offset for answer in answers}

    def _look_for_stuck(self, highs: dict[int, int]) -> None:
        """The client retries most failed fetches in silence, so ask whether anything came of them."""
        now, offsets = time.monotonic(), self._partitions.offsets
        for number, high in highs.items():
            if offsets[number] >= high:
                self._lagging.pop(number, None)
            elif now - self._lagging.setdefault(number, now) > REFRESH_SECONDS and self._idle:
                self._failing.add(number)
                self.fault("Partitions that have messages but deliver none", f"partition {number}")

    def _read(self) -> list[KafkaEvent]:
        events, partitions = [], self._partitions
        messages = self._consumer.consume(MAX_MESSAGES, POLL_SECONDS)
        self._idle = len(messages) < MAX_MESSAGES
        for message in messages:
            number, offset, error = message.partition(), message.offset(), message.error()
            if error is not None and error.code() != kafka.KafkaError._PARTITION_EOF:
                self._hear_of_partition(number, error)
                continue
            self.reading = self._readable = True
            self._failing.discard(number)
            self._lagging.pop(number, None)
            if error is not None:
                partitions.reach_end(number, offset)
            elif partitions.is_new(number, offset, message.timestamp()[1]):
                try:
                    events.append(self._decoder.decode(message.value(), message.key(), number, offset))
                    self._usable, self._unusable_run = self._usable + 1, 0
                except BadMessage as bad:
                    self._unusable_run, self._last_bad = self._unusable_run + 1, str(bad)
                    self.drop(str(bad), f"partition {number}, offset {offset}")
        partitions.note_ends()
        return events

    def _hear_of_partition(self, number: int | None, error: Any) -> None:
        """The partition is let go, and `_refresh` takes it on anew. So its next answer shows that it works."""
        moved = error.code() == kafka.KafkaError._AUTO_OFFSET_RESET
        refused = error.code() == kafka.KafkaError.TOPIC_AUTHORIZATION_FAILED
        if error.fatal() or (refused and (self._once or not (self._patient or self._readable))):
            raise SourceError(
                f"The topic {self._settings.topic!r} cannot be read: {self.scrub(error.str())}."
            )
        if not moved:
            self._hear(error)
        if number in self._assigned:
            self._consumer.incremental_unassign([self._place(number)])
            self._assigned.discard(number)
            self._failing.add(number)

    def _hear(self, error: Any) -> None:
        if error.code() == kafka.KafkaError._ALL_BROKERS_DOWN:
            self.reading = False
        else:
            self._last_error = error.str()
        if self._patient or self._contacted:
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
