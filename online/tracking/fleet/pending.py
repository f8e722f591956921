"""Predictions that wait for their labels, and labels that wait for their predictions."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from math import isfinite, nan
from typing import Literal, NamedTuple

import numpy as np

from online.kernels.compiler.records import Vector
from online.kernels.event import Event, Served
from online.kernels.linear.columns import ABSENT
from online.tracking.fleet.roster import Roster

Outcome = Literal["scored", "duplicate", "unknown", "expired"]
Name = tuple[str, str]  # a stream's key and an event's id

_SERVED = slice(Event.FIELDS["served"].offset, Event.FIELDS["served"].offset + Served.WORDS)
NAME_BYTES = 350  # what Python adds to an id that is remembered
TICKET_BYTES = 200  # and to a ticket's words
EARLY_SECONDS = 3600.0  # that a label waits for its prediction, if there is no `label_timeout`


def or_none(number: float) -> float | None:
    """JSON has no NaN or infinity."""
    return number if isfinite(number) else None


def or_nan(number: float | None) -> float:
    return nan if number is None else number


class Ticket(NamedTuple):
    """All that was known and served when a prediction was made."""

    made: float  # by the clock
    time: float | None
    version: float
    words: bytes  # a `Served`, then the event's columns
    shadows: tuple[tuple[str, float | None], ...] = ()  # other versions' names and predictions
    offset: float | None = None  # of its time from UTC

    @classmethod
    def take(cls, event: Event, width: int, made: float, version: float, offset: float) -> "Ticket":
        words = event.words[_SERVED].tobytes() + event.raw[:width].tobytes()
        return cls(made, or_none(event.time), version, words, (), or_none(offset))

    @property
    def width(self) -> int:
        return len(self.words) // 8 - Served.WORDS

    def lay_out(self, event: Event) -> None:
        """Put the event back in the workspace. Columns added since were absent from it."""
        words: Vector = np.frombuffer(self.words)
        raw, width = Event(event.words, padded=True).raw, self.width
        event.words[_SERVED], raw[:width], raw[width:] = words[: Served.WORDS], words[Served.WORDS :], ABSENT
        event.given, event.version = Served(words).prediction, self.version
        event.time = or_nan(self.time)


class EarlyLabel(NamedTuple):
    came: float  # by the clock
    y: float | None


def _name_bytes(name: Name) -> int:
    return NAME_BYTES + len(name[0]) + len(name[1])


def _ticket_bytes(name: Name, ticket: Ticket) -> int:
    shadows = sum(TICKET_BYTES + len(version) for version, _ in ticket.shadows) if ticket.shadows else 0
    return _name_bytes(name) + TICKET_BYTES + len(ticket.words) + shadows


class Pending:
    """Holds up to `limit` tickets, as many early labels, and how as many closed tickets ended."""

    def __init__(self, roster: Roster, limit: int, timeout: float | None) -> None:
        self.roster, self.limit, self.timeout = roster, limit, timeout
        self.tickets: OrderedDict[Name, Ticket] = OrderedDict()
        self.closed: OrderedDict[Name, Outcome] = OrderedDict()
        self.early: OrderedDict[Name, EarlyLabel] = OrderedDict()
        self.issued = 0
        self.expired = 0
        self.witness: Callable[[Name, Served], None] | None = None  # may mend what a new ticket holds
        self._ids: defaultdict[str, set[str]] = defaultdict(set)  # by key: waiting, or closed by a label
        self._closed_bytes = self._early_bytes = 0

    def add(self, name: Name, ticket: Ticket) -> None:
        """Past a limit the oldest tickets expire: a few at a time, if the limit in bytes is newly passed."""
        self.put(name, ticket)
        self.expire(ticket.made)
        roster = self.roster
        if roster.waiting_bytes > (room := roster.room_to_wait()):
            enough = max(room, roster.waiting_bytes - 2 * _ticket_bytes(name, ticket))
            while roster.waiting_bytes > enough and len(self.tickets) > 1:
                self.close(next(iter(self.tickets)), "expired")

    def put(self, name: Name, ticket: Ticket) -> None:
        """A ticket that replaces another keeps its place in the queue."""
        if name in self.closed:
            self._forget(name)
        if before := self.tickets.get(name):
            self.roster.waiting_bytes -= _ticket_bytes(name, before)
        self.tickets[name] = ticket
        self._ids[name[0]].add(name[1])
        self.roster.waiting_bytes += _ticket_bytes(name, ticket)

    def expire(self, now: float) -> None:
        tickets, early = self.tickets, self.early
        while len(tickets) > self.limit or (
            self.timeout and tickets and now - next(iter(tickets.values())).made > self.timeout
        ):
            self.close(next(iter(tickets)), "expired")
        while early and now - next(iter(early.values())).came > (self.timeout or EARLY_SECONDS):
            self.claim(next(iter(early)))

    def close(self, name: Name, outcome: Outcome) -> None:
        """`outcome` is what a later label for it will be told."""
        self.roster.waiting_bytes -= _ticket_bytes(name, self.tickets.pop(name))
        self.expired += outcome == "expired"
        self.remember(name, outcome)
        room = self.roster.room_to_wait() // 4
        while len(self.closed) > self.limit or self._closed_bytes > room:
            self._forget(next(iter(self.closed)))

    def remember(self, name: Name, outcome: Outcome) -> None:
        self.closed[name] = outcome
        self._closed_bytes += (size := _name_bytes(name))
        self.roster.waiting_bytes += size
        if outcome == "expired":
            self._unlist(name)
        else:
            self._ids[name[0]].add(name[1])

    def hold(self, name: Name, label: EarlyLabel) -> None:
        """Keep the first label that came before its prediction."""
        if name not in self.early:
            self.early[name] = label
            self._early_bytes += (size := _name_bytes(name))
            self.roster.waiting_bytes += size
        room = self.roster.room_to_wait() // 4
        while len(self.early) > self.limit or self._early_bytes > room:
            self.claim(next(iter(self.early)))

    def claim(self, name: Name) -> EarlyLabel:
        self._early_bytes -= (size := _name_bytes(name))
        self.roster.waiting_bytes -= size
        return self.early.pop(name)

    def drop(self, key: str) -> None:
        """Expire this stream's tickets, and free its ids for a new stream of the same key."""
        for id in sorted(self._ids.pop(key, ())):
            if (key, id) in self.tickets:
                self.close((key, id), "expired")
            elif (key, id) in self.closed:
                self._forget((key, id))

    def _forget(self, name: Name) -> None:
        del self.closed[name]
        self._closed_bytes -= (size := _name_bytes(name))
        self.roster.waiting_bytes -= size
        self._unlist(name)

    def _unlist(self, name: Name) -> None:
        if ids := self._ids.get(name[0]):
            ids.discard(name[1])
