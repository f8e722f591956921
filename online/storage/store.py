"""Commands are logged in groups, committed, and only then applied. So no reader sees what a crash could undo."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from online.state.archive import DamageError, StateError
from online.storage import database, journal
from online.storage import folder as folders
from online.storage.database import Database
from online.storage.ids import RecentIds
from online.storage.journal import Command, Entry, Group, Parse, Settled
from online.storage.losses import Losses
from online.storage.mark import Marker, read_mark
from online.storage.patches import Base
from online.storage.replay import recover
from online.storage.state import State
from online.storage.upkeep import Upkeep
from online.tracking.fleet.fleet import Fleet
from online.tracking.settings import FleetSettings

GROUP_BYTES = 4 << 20  # larger groups would leave the loop idle while one is written
CHECKPOINT_BYTES = 32 << 20

log = logging.getLogger("online")


class WriteError(Exception):
    """The command could not be logged, and was not applied."""


Request = tuple[Entry, Command, "asyncio.Future[Any]"]


class Commit(NamedTuple):
    """A group on its way to the log."""

    requests: list[Request]
    group: Group
    size: int
    fault: Awaitable[str | None]


class Store:
    """Opening one recovers the state. Then `run` it on an event loop, and `submit` from that loop."""

    def __init__(
        self,
        folder: Path,
        settings: FleetSettings,
        parse: Parse,
        *,
        id_window: int,
        fsync: bool = True,
        checkpoint_bytes: int = CHECKPOINT_BYTES,
        kind: type[Fleet] = Fleet,
    ) -> None:
        self._kind = kind
        self.fault: str | None = None  # why the last commit failed
        self.commits = 0
        self._queue: list[Request] = []
        self._next: Commit | None = None
        self._wake = asyncio.Event()
        self._stopping = False
        self._thread = ThreadPoolExecutor(1, "online-database")
        blank = State(kind(**settings.model_dump()), RecentIds(id_window))
        with ExitStack() as opened:
            opened.enter_context(folders.lock(folder))
            if folders.is_unused(folder):
                database.create(folder / database.FILE_NAME)
            try:
                self.database = opened.enter_context(closing(Database(folder / database.FILE_NAME)))
                mark = read_mark(folder)
                self.state, position, records, self._receipts = recover(
                    self.database, mark, parse, blank, Losses()
                )
            except DamageError as error:
                raise DamageError(
                    f"{error}. Nothing was changed. `online recover --state {folder}` goes on with what is left; "
                    "with `--from FILE` it restores a backup."
                ) from error
            changed = self._adopt(settings, id_window)
            with self.database.explaining():
                self.upkeep = Upkeep(self.database, position, records, checkpoint_bytes)
                self.database.begin_writing(fsync)
                if changed or not records or self.database.version < database.FORMAT_VERSION:
                    self.upkeep.checkpoint_now(self.state)
            Base.of(0, np.zeros(0))  # so that no checkpoint waits for the compiler
            self._marker = opened.enter_context(closing(Marker(folder)))
            self._marker.write(self._settled(), mark.time)
            self.close = opened.pop_all().close

    def _adopt(self, settings: FleetSettings, id_window: int) -> bool:
        """Whether these differ from the settings that the log was written, and has been replayed, under."""
        state = self.state
        if (state.fleet.settings, state.ids.window) == (settings, id_window):
            return False
        try:
            state.fleet.reconfigure(**settings.model_dump())
        except ValueError as error:
            raise StateError(
                f"{self.database.path} does not fit these settings: {error}. "
                "Put the setting back, or use another state folder."
            ) from None
        state.ids.window, state.saved = id_window, {}
        return True

    def start_from(self, saved: Path) -> None:
        """Before `run`: take the streams of a saved Fleet, unless this state has ever had any."""
        fleet = self.state.fleet
        if len(fleet) or fleet.counts["events"]:
            log.info("The state is in use already, so %s is not read.", saved)
            return
        fleet.merge(self._kind.load(saved, **fleet.settings.model_dump()))
        with self.database.explaining():
            self.upkeep.checkpoint_now(self.state)

    def submit(self, entry: Entry, command: Command) -> "asyncio.Future[Any]":
        """The command's result, once it is durable. `command` is what `parse` makes of `entry`."""
        future = asyncio.get_running_loop().create_future()
        self._queue.append((entry, command, future))
        self._wake.set()
        return future

    def stop(self) -> None:
        """Have `run` finish what is queued, write a checkpoint and close the database."""
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        try:
            while self._queue or self._next or not self._stopping:
                logged = await self._commit() if self._queue or self._next else 0
                if step := self.upkeep.next_step(self.state, logged):
                    self.upkeep.finish_step(await self._write(step))
                elif not (self._queue or self._next or self._stopping):
                    self._wake.clear()
                    await self._wake.wait()
            if self.upkeep.log_bytes:
                try:
                    self.upkeep.checkpoint_now(self.state)
                except sqlite3.Error as error:
                    log.warning("No last checkpoint (%s); the next start replays the log.", error)
        finally:
            self._thread.shutdown()
            self.close()

    def _settled(self) -> Settled:
        return Settled(self.upkeep.position, dict(self._receipts))

    def _begin_commit(self, number: int) -> Commit:
        size = count = 0
        while count < len(self._queue) and size < GROUP_BYTES:
            size += len(self._queue[count][0][2])
            count += 1
        requests, self._queue = self._queue[:count], self._queue[count:]
        group = Group(time.time(), [entry for entry, _, _ in requests], self._settled())
        data = journal.pack_group(group)
        return Commit(requests, group, len(data), self._write(lambda: self.database.append(number, data)))

    async def _commit(self) -> int:
        number = self.upkeep.position + 1
        commit, self._next = self._next or self._begin_commit(number), None
        fault = await commit.fault
        if fault and not self.fault:
            log.error("Events are refused until %s can be written: %s", self.database.path, fault)
        self.fault = fault
        if fault:
            refusal = f"nothing was applied: the state cannot be saved ({fault})"
            _answer(commit.requests, [WriteError(refusal) for _ in commit.requests])
            return 0
        self.commits += 1
        for logged in commit.group.settled.receipts if commit.group.settled else ():
            del self._receipts[logged]
        if self._queue:  # the disk then works while this group is learnt
            self._next = self._begin_commit(number + 1)
        _answer(commit.requests, self._apply(commit, number))
        return commit.size

    def _apply(self, commit: Commit, number: int) -> list[Any]:
        started, now = time.thread_time(), commit.group.time
        results, receipts = journal.apply_group(
            self.state, now, [command for _, command, _ in commit.requests]
        )
        self.upkeep.note_entry(commit.size, time.thread_time() - started)
        if receipts:
            self._receipts[number] = receipts
            # A command that broke may have been applied in part, and a replay would leave it out.
            if any(isinstance(r, Exception) and not isinstance(r, (ValueError, TypeError)) for r in results):
                self.upkeep.hurry()
        self._marker.write(self._settled(), now)
        return results

    def _write(self, job: Callable[[], None]) -> Awaitable[str | None]:
        """Start the job at once, in the database's thread. It gives why it failed, if it did."""

        def attempt() -> str | None:
            try:
                job()
            except sqlite3.Error as error:
                return str(error)
            return None

        return asyncio.get_running_loop().run_in_executor(self._thread, attempt)


def _answer(requests: list[Request], results: list[Any]) -> None:
    for (_, _, future), result in zip(requests, results, strict=True):
        if not future.done():
            (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
