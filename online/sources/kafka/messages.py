"""A batch of Kafka events, and the records that learning it gives.

The records depend only on the batch and the state. They are kept in the position, and so saved with the
state, until the broker has them: a crash may repeat a record but cannot lose one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic_core import from_json, to_json

from online.events.batches import Rows
from online.features.series import Indices
from online.features.times import Times, times_of
from online.sources import learning
from online.sources.base import Batch
from online.sources.kafka.events import KafkaEvent
from online.tracking.alerts.model import Alert
from online.tracking.fleet.fleet import Fleet
from online.tracking.tracker import Scores

Record = Sequence[str]  # topic, key and value


@dataclass(frozen=True)
class Messages(Batch):
    events: Sequence[KafkaEvent] = ()
    output_topic: str | None = None
    alert_topic: str | None = None

    @classmethod
    def of(
        cls, events: Sequence[KafkaEvent], history: bool, position: Any, topics: Sequence[str | None]
    ) -> Self:
        given: dict[str, Any] = {"events": events, "output_topic": topics[0], "alert_topic": topics[1]}
        return cls(**_columns(events) | given, history=history, position=position)

    def to_bytes(self) -> bytes:
        return to_json([self.events, self.history, self.position, [self.output_topic, self.alert_topic]])

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        events, *rest = from_json(body)
        return cls.of([KafkaEvent(*event) for event in events], *rest)

    def learn(self, fleet: Fleet, before: Any) -> learning.Learnt:
        """`before` is the position that the previous batch was learnt to."""
        alerts: list[tuple[str, Alert]] = []
        callback = fleet.on_alert

        def on_alert(key: str, alert: Alert) -> None:
            alerts.append((key, alert))
            if callback:
                callback(key, alert)

        fleet.on_alert = on_alert
        try:
            learnt = learning.learn(fleet, self, _parts(self.events))
        finally:
            fleet.on_alert = callback
        held = set((before or {}).get("held", ()))  # streams with an alert from history, and no event since
        if self.history:
            held.update(key for key, _ in alerts)
            held -= {key for key in dict(alerts) if not any(_still_firing(fleet, {key}, []))}
        elif resumed := held.intersection(event.key for event in self.events):
            alerts, held = alerts + list(_still_firing(fleet, resumed, alerts)), held - resumed
        outbox = list(self._predictions(learnt.scores))
        outbox += [self._alert(fleet, *change) for change in alerts if self.alert_topic]
        return learnt._replace(position=self.position | {"outbox": outbox, "held": sorted(held)})

    def _predictions(self, scores: Scores) -> Iterator[Record]:
        if not self.output_topic:
            return
        rows = map(Scores._make, zip(*(column.tolist() for column in scores), strict=True))
        for event, score in zip(self.events, rows, strict=True):
            if score.prediction == score.prediction:  # else its stream refused it
                yield _record(
                    self.output_topic,
                    type="prediction",
                    key=event.key,
                    id=event.id,
                    y=event.y,
                    prediction=score.prediction,
                    interval=(score.lower, score.upper),
                    loss=score.loss,
                    expected=score.expected,
                    band=(score.band_lower, score.band_upper),
                    corrected=score.corrected,
                    corrected_interval=(score.corrected_lower, score.corrected_upper),
                    partition=event.partition,
                    offset=event.offset,
                )

    def _alert(self, fleet: Fleet, key: str, alert: Alert) -> Record:
        fields = alert.model_dump(mode="json") | {
            "pages": alert.pages and not self.history,
            "history": self.history,
        }
        return _record(self.alert_topic or "", type="alert", key=key, labels=fleet.labels(key), **fields)


def _record(topic: str, **fields: Any) -> Record:
    return [topic, fields["key"], to_json(fields, inf_nan_mode="null").decode()]


def _still_firing(fleet: Fleet, keys: set[str], told: list[tuple[str, Alert]]) -> Iterator[tuple[str, Alert]]:
    """An alert from history that a live event does not end speaks of the present, so it goes out again."""
    known = {(key, alert.kind, alert.start) for key, alert in told}
    for key in sorted(keys):
        for alert in fleet.alerts(key) if key in fleet else ():
            if alert.end is None and (key, alert.kind, alert.start) not in known:
                yield key, alert


def _parts(events: Sequence[KafkaEvent]) -> list[tuple[Indices, Rows]]:
    """Events may differ in their features. Those of one shape share a table, if that keeps each stream's order."""
    parts: list[list[int]] = []
    newest: dict[Any, int] = {}  # by shape
    reached: dict[str, int] = {}  # by key
    for row, event in enumerate(events):
        shape = tuple(event.x), tuple(map(type, event.x.values())), event.prediction is None
        part = newest.get(shape, -1)
        if part < reached.get(event.key, 0):
            part = newest[shape] = len(parts)
            parts.append([])
        parts[part].append(row)
        reached[event.key] = part
    return [(np.array(rows), _table([events[row] for row in rows])) for rows in parts]


def _columns(events: Sequence[KafkaEvent]) -> dict[str, Any]:
    return {
        "target": np.array([event.y for event in events]),
        "keys": pl.Series([event.key for event in events], dtype=pl.String),
        "time": _times(events).utc,
        "labels": {event.key: event.labels for event in events if event.labels},
    }


def _times(events: Sequence[KafkaEvent]) -> Times:
    return times_of([event.time for event in events], len(events))


def _table(events: Sequence[KafkaEvent]) -> Rows:
    first, versions = events[0], [event.version for event in events]
    return Rows(
        pl.Series([event.key for event in events], dtype=pl.String),
        pl.DataFrame({name: [event.x[name] for event in events] for name in first.x}) if first.x else None,
        np.array([event.y for event in events]),
        None if first.prediction is None else np.array([event.prediction for event in events]),
        _times(events),
        pl.Series(versions, dtype=pl.String) if any(versions) else None,
    )
