"""All that a fleet saves beside its streams. Files and the service's database hold the same."""

from collections.abc import Container
from itertools import compress
from typing import Any

import msgspec

from online.kernels.event import Served
from online.state.codec import Decoder
from online.tracking.fleet.pending import EarlyLabel, Name, Outcome, Ticket
from online.tracking.fleet.windows import Window
from online.tracking.status import STALE_SECONDS


class Contents(msgspec.Struct):
    """Each list is a copy. A new field needs a default."""

    keys: list[str]
    first_seen: list[float]
    last_seen: list[float]
    labelled: list[str]
    labels: list[dict[str, str]]
    waiting: list[Name]
    tickets: list[Ticket]
    closed: list[Name]
    outcomes: list[Outcome]
    issued: int
    expired: int
    counts: dict[str, int]
    rate: tuple[float, float, float]
    swept: float = 0.0
    last_served: list[float] = []
    longest_wait: list[float] = []
    controls: list[tuple[str, dict[str, Any]]] = []
    absent: list[tuple[str, float]] = []
    early: list[tuple[Name, EarlyLabel]] = []
    ignored: list[Window] = []

    def keep_only(self, keys: Container[str]) -> None:
        """Leave out the other streams, and their waiting predictions."""
        kept, waiting = [key in keys for key in self.keys], [key in keys for key, _ in self.waiting]
        for name in ("keys", "first_seen", "last_seen", "last_served", "longest_wait", "waiting", "tickets"):
            chosen = waiting if name in ("waiting", "tickets") else kept
            setattr(self, name, list(compress(getattr(self, name), chosen)))


def read_contents(saved: dict[str, Any], served_fields: dict[str, Any]) -> Contents:
    """Check what was saved, and give its tickets today's fields."""
    if "pending" in saved:
        saved = _from_file_of_format_1(saved)
    contents = msgspec.convert(saved, Contents)
    decoder = Decoder(Served, served_fields)
    for place, ticket in enumerate(contents.tickets):
        if (words := decoder.decode_head(ticket.words)) is not ticket.words:
            contents.tickets[place] = ticket._replace(words=words)
    if not contents.last_served:
        latest = {
            key: ticket.made for (key, _), ticket in zip(contents.waiting, contents.tickets, strict=True)
        }
        contents.last_served = [latest.get(key, 0.0) for key in contents.keys]
    if not contents.longest_wait:  # unknown, so assume a long one: an upgrade must not call a stream stale
        contents.longest_wait = [STALE_SECONDS] * len(contents.keys)
    return contents


def _from_file_of_format_1(header: dict[str, Any]) -> dict[str, Any]:
    pending = header["pending"]
    lists = {
        "labelled": list(header["labels"]),
        "labels": list(header["labels"].values()),
        "waiting": [row[:2] for row in pending["tickets"]],
        "tickets": [row[2:] for row in pending["tickets"]],
        "closed": [row[:2] for row in pending["closed"]],
        "outcomes": [row[2] for row in pending["closed"]],
    }
    return header | pending | lists
