"""Loads the checkpoint and replays the log. What was acknowledged is all there afterwards, or it says what is not."""

import logging
from collections import defaultdict, deque
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from online.state.archive import DamageError, StateError
from online.state.replay import without_limits
from online.storage import journal
from online.storage.checkpoint import restore
from online.storage.database import Database
from online.storage.journal import Entry, Group, Parse, Receipts
from online.storage.losses import Losses
from online.storage.mark import Mark
from online.storage.state import Receipt, State

# A stream of format 1 takes up to this many times the room now, and its log must still fit.
FORMAT_1_GROWTH = 4
RECEIPT_LAG = 2  # a group's receipts are in the next group or the one after

log = logging.getLogger("online")


class Recovered(NamedTuple):
    state: State
    checkpointed: int  # the checkpoint's position in the log
    records: set[int]
    receipts: dict[int, Receipts]  # that the log may lack


def recover(database: Database, mark: Mark, parse: Parse, blank: State, losses: Losses) -> Recovered:
    """`blank` is the state of a database without a checkpoint. It also gives the kind of fleet."""
    state, position, records = blank, 0, set[int]()
    with losses.allowing("the checkpoint, and so every stream"), database.explaining():
        if root := database.root():
            state, position, records = restore(database, root, type(blank.fleet), losses)
    last = position
    with losses.allowing("the log"), database.explaining():
        last = max(position, database.last_logged())
    if last < mark.position:
        _note_missing_end(database, mark, last, losses)

    def read(number: int) -> Group | None:
        with losses.allowing(f"the requests of write {number}"):
            return journal.unpack_group(database.read("log", number))
        return None

    first = position + 1 if records else last + 1  # a log means nothing without its checkpoint
    settled, known = mark.settled or (0, {})
    unlogged, ahead = dict(known), deque[Group | None]()
    for reading in range(first, last + 1 + RECEIPT_LAG):
        ahead.append(read(reading) if reading <= last else None)
        if (later := ahead[-1]) and later.settled:
            settled, known = max(settled, later.settled.position), known | later.settled.receipts
        number = reading - RECEIPT_LAG
        if number < first or not (group := ahead.popleft()):
            continue
        if group.settled and number <= settled:
            _replay(state, group, known.pop(number, {}), parse, losses)
        elif receipts := _replay_unknown(state, group, parse):
            unlogged[number] = receipts
    return Recovered(state, position, records, unlogged)


def _note_missing_end(database: Database, mark: Mark, last: int, losses: Losses) -> None:
    missing = f"the last {mark.position - last:,} of {mark.position:,} acknowledged writes, up to {_when(mark.time)}"
    with losses.allowing(missing):
        raise DamageError(f"{database.path} is damaged: it lacks {missing}")


def _when(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _replay(state: State, group: Group, receipts: Receipts, parse: Parse, losses: Losses) -> None:
    """Apply what was accepted the first time, and nothing else."""
    pairs = [(entry, receipts.get(place) or Receipt()) for place, entry in enumerate(group.entries)]
    pairs = [(entry, receipt) for entry, receipt in pairs if not receipt.refused]
    commands: list[Any] = [partial(_again, parse, *pair) for pair in pairs]
    for ((kind, key, _), _), error in zip(
        pairs, journal.apply_group(state, group.time, commands)[0], strict=True
    ):
        if isinstance(error, (MemoryError, OSError)):
            raise error
        if isinstance(error, Exception):
            request = f"the acknowledged {kind!r} request{key and f' for {key!r:.60}'} of {_when(group.time)}"
            with losses.allowing(f"all or part of {request}"):
                raise DamageError(
                    f"this release cannot replay {request}: {error}. To lose nothing, start the release that "
                    "wrote it once more, and stop it with SIGTERM"
                ) from error


def _again(parse: Parse, entry: Entry, receipt: Receipt, state: State) -> None:
    state.served = defaultdict(deque)
    for key, id, *served in receipt.served:
        state.served[key, id].append(served)
    before = state.counts["refused_lines"]
    try:
        # A receipt does not say which rows of a source's batch were left out. The same checks find them.
        with nullcontext() if receipt.left_out and not receipt.lines else without_limits():
            parse(*entry, receipt)(state)
    finally:
        state.served = None
    if (more := state.counts["refused_lines"] - before - receipt.left_out) > 0:
        raise ValueError(f"{more:,} of its events are refused")


def _replay_unknown(state: State, group: Group, parse: Parse) -> Receipts:
    """A group without receipts, being unanswered or of format 1, is taken as if it had just come."""
    commands: list[Any] = [
        partial(lambda entry, state: parse(*entry)(state), entry) for entry in group.entries
    ]
    roster = state.fleet.roster
    roster.max_bytes *= 1 if group.settled else FORMAT_1_GROWTH
    results, receipts = journal.apply_group(state, group.time, commands)
    roster.max_bytes = state.fleet.settings.max_bytes
    for place, ((kind, key, _), result) in enumerate(zip(group.entries, results, strict=True)):
        if isinstance(result, StateError):
            raise DamageError(str(result)) from result
        if isinstance(result, (MemoryError, OSError)):
            raise result
        left_out = receipts[place].left_out if place in receipts else 0
        if isinstance(result, Exception) or left_out:
            log.warning(
                "The logged %r request for %.60r of %s is refused, as it probably was then: %s",
                *(kind, key, _when(group.time), f"{left_out:,} of its events" if left_out else result),
            )
    return receipts
