"""An entry of the log: a group of requests, and the receipts of earlier groups.

A request is logged before it is applied, so what became of it is known only later. That is its receipt.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import convert, msgpack

from online.state.archive import StateError
from online.storage.state import Receipt, State

VERSION = 2

Entry = tuple[str, str, bytes]  # a kind of command, a key and a body
Command = Callable[[State], Any]
Parse = Callable[..., Command]  # of an entry, and in a replay of its receipt too
Receipts = dict[int, Receipt]  # by place in the group; a request without one was taken in whole

_PLAIN = Receipt()


class Settled(NamedTuple):
    """Groups up to `position` have been applied. Of those with receipts, it holds the ones not yet in the log."""

    position: int
    receipts: dict[int, Receipts]


class Group(NamedTuple):
    time: float
    entries: list[Entry]
    settled: Settled | None  # format 1 kept no receipts


def pack_group(group: Group) -> bytes:
    return msgpack.encode((VERSION, *group))


def unpack_group(data: bytes) -> Group:
    parts = msgpack.decode(data)
    if len(parts) == 2:
        return Group(parts[0], parts[1], None)
    if parts[0] > VERSION:
        raise StateError(
            f"the log has format {parts[0]}, and this release reads up to {VERSION}; upgrade online"
        )
    return Group(parts[1], parts[2], convert(parts[3], Settled))


def apply_group(state: State, now: float, commands: list[Command]) -> tuple[list[Any], Receipts]:
    """Each command's result or the exception that it raised, and the receipts."""
    results, receipts, counts = [], {}, state.counts
    state.now = now
    state.fleet.tick()  # so that what is due does not hang on a request that a replay leaves out
    for place, command in enumerate(commands):
        receipt = state.receipt = Receipt()
        before = counts["refused_lines"]
        try:
            results.append(command(state))
        except Exception as error:
            results.append(error)
            receipt.refused = not receipt.lines
        receipt.left_out = counts["refused_lines"] - before
        if receipt != _PLAIN:
            receipts[place] = receipt
    state.now, state.receipt = None, Receipt()
    return results, receipts
