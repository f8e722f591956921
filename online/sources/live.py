"""What sources on a network have in common: they outlast outages, and one bad event does not stop them."""

import logging
import time
from abc import abstractmethod
from collections.abc import Iterable
from math import inf
from threading import Event
from typing import Any

from online.sources.base import Batch, Source
from online.sources.files.tally import MATERIAL_RUN, MATERIAL_SHARE
from online.sources.learning import Learnt, learn
from online.tracking.fleet.fleet import Fleet

log = logging.getLogger("online")

REPEAT_SECONDS = 60.0  # between log lines about one kind of fault
_SHOWN = 300  # characters of what a server or a message said


class LiveSource(Source):
    keyed = live = True

    def __init__(self, name: str, secrets: Iterable[str] = ()) -> None:
        self.name = name
        self.reading = False  # whether the last attempt to read worked
        self.dropped_rows = self.skipped_steps = self._taken = 0
        self.secrets = set(secrets)
        self._faults: dict[str, tuple[int, str, float]] = {}  # count, first example, when last logged

    @property
    def up(self) -> bool:
        return self.reading

    def describe(self) -> dict[str, Any]:
        notes = [
            f"{kind}: {count:,} (first: {first})." for kind, (count, first, _) in self._faults.copy().items()
        ]
        counts = {"dropped_rows": self.dropped_rows, "skipped_steps": self.skipped_steps}
        return counts | {"notes": notes, "blind_spot": self._blind_spot()}

    def _blind_spot(self) -> str | None:
        if self.dropped_rows > MATERIAL_SHARE * (events := self._taken + self.dropped_rows):
            return f"{self.dropped_rows:,} of the {events:,} events could not be used."
        if self.skipped_steps >= MATERIAL_RUN:
            return f"The query failed at {self.skipped_steps:,} steps."
        return None

    def scrub(self, text: object) -> str:
        """Text from elsewhere as one short line without credentials, which a server may well echo."""
        line = str(text)
        for secret in sorted(filter(None, self.secrets), key=len, reverse=True):
            line = line.replace(secret, "***")
        line = " ".join(line[: 10 * _SHOWN].split())[:_SHOWN].rstrip(".")
        return "".join(character if character.isprintable() else "?" for character in line)

    def fault(self, kind: str, example: object, times: int = 1) -> None:
        """Count a fault for the summary, and log it, but not more than once a minute for each kind."""
        now = time.monotonic()
        count, first, logged = self._faults.get(kind) or (0, self.scrub(example), -inf)
        if now - logged >= REPEAT_SECONDS:
            log.warning("%s: %s: %s (%s so far).", self.name, kind, self.scrub(example), f"{count + times:,}")
            logged = now
        self._faults[kind] = count + times, first, logged

    def drop(self, reason: str, example: object, times: int = 1) -> None:
        self.dropped_rows += times
        self.fault(f"Events left out because {reason}", example, times)

    def skip(self, reason: str, example: object, steps: int) -> None:
        """Count times for which no stream got an event."""
        self.skipped_steps += steps
        self.fault(f"Steps left out because {reason}", example, steps)

    def check(self, position: Any) -> None:
        """Raise `SourceError` if this source cannot go on from a saved position."""

    def learn(self, fleet: Fleet, batch: Batch) -> Learnt:
        """For a caller that learns in its own thread."""
        self.begin(batch)
        learnt = self._learn(fleet, batch)
        self.count(batch, learnt.refused)
        return learnt

    def count(self, batch: Batch, refused: list[tuple[int, str]]) -> None:
        """Hear of a batch that was learnt."""
        self._taken += len(batch) - sum(count for count, _ in refused)
        for count, reason in refused:
            self.drop("their stream refused them", reason, count)

    def _learn(self, fleet: Fleet, batch: Batch) -> Learnt:
        return learn(fleet, batch)

    @abstractmethod
    def begin(self, batch: Batch) -> None:
        """Hear of a batch just before it is learnt."""

    @abstractmethod
    def in_the_past(self, key: str) -> bool:
        """Whether this source has told the stream only of the past, so that it must not page."""

    def deliver(self, position: Any, stop: Event) -> Any:
        """Send on what learning left in the position. Returns the position less what has arrived."""
        return position

    def close(self) -> None:
        """Let go of connections, after the last `saved`."""
