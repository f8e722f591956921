"""Keeps the database bounded: when to checkpoint and what to delete, in steps that fit between two commits."""

import logging
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from math import inf

from online.storage.checkpoint import Checkpoint
from online.storage.database import Database, Row, TableName
from online.storage.state import State

STEP_BYTES = 1 << 20
STEP_ROWS = 2000
PACE = 4  # bytes of checkpoint for each byte of log, so that a checkpoint ends well before the next is due
REPLAY_SECONDS = 30.0  # of applying commands, however small their log
RETRY_SECONDS = 5.0
TICKET_BYTES = 250

log = logging.getLogger("online")


class Upkeep:
    def __init__(self, database: Database, position: int, records: set[int], checkpoint_bytes: int) -> None:
        """`position` and `records` are those of the checkpoint on disk."""
        self._database, self._checkpoint_bytes = database, checkpoint_bytes
        self._log, self._records = database.sizes("log"), database.sizes("records")
        self._numbers = count(max(self._records, default=0) + 1)
        self._garbage: dict[TableName, deque[tuple[int, int]]] = {"log": deque(), "records": deque()}
        self._checkpoint: Checkpoint | None = None
        self._rows: list[Row] = []
        self._deleting: tuple[TableName, list[tuple[int, int]]] | None = None
        self._seconds = self._not_before = 0.0
        self.position = max([position, *self._log])  # the last log entry
        self.checkpoints = self.log_bytes = 0
        self._keep(position, records)

    def note_entry(self, size: int, seconds: float) -> None:
        self.position += 1
        self._log[self.position] = size
        self.log_bytes += size
        self._seconds += seconds

    def hurry(self) -> None:
        """Make a checkpoint due."""
        self._seconds = inf

    def next_step(self, state: State, logged: int) -> Callable[[], None] | None:
        """A write to do, if any, after `logged` bytes of log. Tell `finish_step` how it went."""
        if time.monotonic() < self._not_before:
            return None
        size = STEP_BYTES + PACE * logged
        if not self._checkpoint:
            if step := self._delete(4 * size):
                return step
            if not self._is_due(state):
                return None
        return self._advance(state, size)

    def finish_step(self, fault: str | None) -> None:
        checkpoint, rows, deleting = self._checkpoint, self._rows, self._deleting
        self._rows, self._deleting = [], None
        self._records.update((number, len(data)) for number, data in rows)
        if fault:
            log.warning("A checkpoint failed and will be tried again: %s", fault)
            self._not_before = time.monotonic() + RETRY_SECONDS
            if deleting:
                self._garbage[deleting[0]].extend(deleting[1])
            # A failed commit may yet be on disk, so the rows under a root wait for the next checkpoint to go.
            if checkpoint and rows[-1][0] != checkpoint.root:
                self._discard({number for number in self._records if number > checkpoint.root})
        if checkpoint and (fault or rows[-1][0] == checkpoint.root):
            checkpoint.end(complete=not fault)
            self._checkpoint = None
            if not fault:
                self.checkpoints += 1
                self._keep(checkpoint.position, checkpoint.records)

    def checkpoint_now(self, state: State) -> None:
        """Save the present state and empty the log, with nothing else going on."""
        for _ in range(2 if self._checkpoint else 1):
            done = self.checkpoints + 1
            while self.checkpoints < done:
                self._advance(state, 16 * STEP_BYTES)()
                self.finish_step(None)
        while step := self._delete(64 * STEP_BYTES):
            step()
            self.finish_step(None)

    def _is_due(self, state: State) -> bool:
        fleet = state.fleet
        changed = max(1 - len(state.saved) / max(len(fleet), 1), 0)
        cost = changed * fleet.roster.bytes + TICKET_BYTES * len(fleet.pending.tickets)
        return self.log_bytes >= max(self._checkpoint_bytes, cost) or self._seconds > REPLAY_SECONDS

    def _advance(self, state: State, size: int) -> Callable[[], None]:
        if not self._checkpoint:
            self._checkpoint, self._seconds = Checkpoint(state, self.position, self._numbers), 0.0
        self._rows, root = self._checkpoint.take(size), self._checkpoint.root
        return partial(self._database.write, self._rows, root if self._rows[-1][0] == root else None)

    def _delete(self, size: int) -> Callable[[], None] | None:
        for table, garbage in self._garbage.items():
            rows: list[tuple[int, int]] = []
            while garbage and size > 0 and len(rows) < STEP_ROWS:
                rows.append(garbage.popleft())
                size -= rows[-1][1]
            if rows:
                self._deleting = table, rows
                return partial(self._database.delete, table, [number for number, _ in rows])
        return None

    def _keep(self, position: int, records: set[int]) -> None:
        """All but these records, and the log up to this position, may go."""
        self._discard(self._records.keys() - records)
        applied = [number for number in self._log if number <= position]
        self._garbage["log"].extend((number, self._log.pop(number)) for number in applied)
        self.log_bytes = sum(self._log.values())

    def _discard(self, records: set[int]) -> None:
        self._garbage["records"].extend((number, self._records.pop(number)) for number in sorted(records))
