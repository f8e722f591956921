"""Predictions that wait for their labels."""

from base64 import b64decode, b64encode
from collections import OrderedDict
from typing import Any, Literal, NamedTuple

import numpy as np

from online.kernels.compiler.records import Vector
from online.kernels.event import Event, Served
from online.kernels.linear.columns import ABSENT
from online.state.codec import Decoder

Outcome = Literal["scored", "duplicate", "unknown", "expired"]
Name = tuple[str, str]  # a stream's key and an event's id


class Ticket(NamedTuple):
    """All that was known and served when a prediction was made."""

    made: float  # by the clock
    time: float
    version: float
    words: bytes  # a `Served`, then the event's columns

    @classmethod
    def take(cls, event: Event, width: int, made: float, version: float) -> "Ticket":
        start = event.served.start
        words = event.words[start : start + Served.WORDS].tobytes() + event.raw[:width].tobytes()
        return cls(made, event.time, version, words)

    def lay_out(self, event: Event) -> None:
        """Put the event back in the workspace. Columns added since were absent from it."""
        words: Vector = np.frombuffer(self.words)
        start, raw = event.served.start, Event(event.words, padded=True).raw
        event.words[start : start + Served.WORDS] = words[: Served.WORDS]
        raw[:] = ABSENT
        raw[: len(words) - Served.WORDS] = words[Served.WORDS :]
        event.given, event.time, event.version = event.served.prediction, self.time, self.version


class Pending:
    """Holds up to `limit` tickets, and remembers how as many closed ones ended."""

    def __init__(self, limit: int, timeout: float | None) -> None:
        self.limit, self.timeout = limit, timeout
        self.tickets: OrderedDict[Name, Ticket] = OrderedDict()
        self.closed: OrderedDict[Name, Outcome] = OrderedDict()
        self.issued = 0
        self.expired = 0

    def add(self, name: Name, ticket: Ticket) -> None:
        self.closed.pop(name, None)
        self.tickets[name] = ticket
        self.expire(ticket.made)

    def expire(self, now: float) -> None:
        tickets = self.tickets
        while len(tickets) > self.limit or (
            self.timeout and tickets and now - next(iter(tickets.values())).made > self.timeout
        ):
            self.close(next(iter(tickets)), "expired")

    def close(self, name: Name, outcome: Outcome) -> None:
        """`outcome` is what a later label for it will be told."""
        del self.tickets[name]
        self.expired += outcome == "expired"
        self.closed[name] = outcome
        while len(self.closed) > self.limit:
            self.closed.popitem(last=False)

    def keys_since(self, moment: float) -> set[str]:
        return {key for (key, _), ticket in self.tickets.items() if ticket.made >= moment}

    def drop(self, keys: set[str]) -> None:
        """Expire these streams' tickets, and free their ids for new streams of the same keys."""
        for name in [
            name for name, outcome in self.closed.items() if name[0] in keys and outcome != "expired"
        ]:
            del self.closed[name]
        for name in [name for name in self.tickets if name[0] in keys]:
            self.close(name, "expired")

    def dump(self) -> dict[str, Any]:
        tickets = [
            [*name, made, None if np.isnan(time) else time, version, b64encode(words).decode()]
            for name, (made, time, version, words) in self.tickets.items()
        ]
        closed = [[*name, outcome] for name, outcome in self.closed.items()]
        return {"tickets": tickets, "closed": closed, "issued": self.issued, "expired": self.expired}

    def adapt(self, fields: dict[str, Any]) -> None:
        """Check the tickets just loaded, whose `Served` had these fields, and give them today's."""
        decoder = Decoder(Served, fields)
        for name, ticket in self.tickets.items():
            words = decoder.decode_head(ticket.words)
            if words is not ticket.words:
                self.tickets[name] = ticket._replace(words=words)

    def absorb(self, saved: dict[str, Any]) -> None:
        for key, id, made, time, version, words in saved["tickets"]:
            self.tickets[key, id] = Ticket(made, np.nan if time is None else time, version, b64decode(words))
        self.closed.update(((key, id), outcome) for key, id, outcome in saved["closed"])
        self.issued, self.expired = max(self.issued, saved["issued"]), self.expired + saved["expired"]
