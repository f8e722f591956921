"""Commands are logged in groups, committed, and only then applied. So no reader sees what a crash could undo."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from msgspec import msgpack

from online.state.archive import StateError
from online.storage.checkpoint import restore
from online.storage.database import Database
from online.storage.ids import RecentIds
from online.storage.state import State
from online.storage.upkeep import Upkeep
from online.tracking.fleet.fleet import Fleet
from online.tracking.settings import FleetSettings

Entry = tuple[str, str, bytes]  # a kind of command, a key and a body
Command = Callable[[State], Any]

GROUP_BYTES = 4 << 20  # larger groups would leave the loop idle while one is written
CHECKPOINT_BYTES = 32 << 20

log = logging.getLogger("online")


class WriteError(Exception):
    """The command could not be logged, and was not applied."""


def _replay(parse: Callable[..., Command], entry: Entry, state: State) -> None:
    try:
        parse(*entry)(state)
    except (ValueError, TypeError):
        pass  # it was refused the first time too
    except (MemoryError, OSError):
        raise  # it may well have been acknowledged
    except Exception:
        log.exception("A logged %r command failed, and is left out.", entry[0])


class Store:
    """Opening one recovers the state. Then `run` it on an event loop, and `submit` from that loop."""

    def __init__(
        self,
        folder: Path,
        settings: FleetSettings,
        parse: Callable[[str, str, bytes], Command],
        *,
        id_window: int,
        fsync: bool = True,
        checkpoint_bytes: int = CHECKPOINT_BYTES,
        kind: type[Fleet] = Fleet,
    ) -> None:
        self._kind = kind
        self.fault: str | None = None  # why the last commit failed
        self.commits = 0
        self._queue: list[tuple[Entry, Command, asyncio.Future[Any]]] = []
        self._wake = asyncio.Event()
        self._stopping = False
        self._thread = ThreadPoolExecutor(1, "online-database")
        self.database = Database(folder, fsync)
        try:
            with self.database.explaining():
                self._recover(settings, parse, id_window, checkpoint_bytes)
        except BaseException:
            self.database.close()
            raise

    def _recover(
        self, settings: FleetSettings, parse: Callable[..., Command], id_window: int, checkpoint_bytes: int
    ) -> None:
        fleet, root = self._kind(**settings.model_dump()), self.database.root()
        state, position, records = (
            restore(self.database, root, self._kind)
            if root
            else (State(fleet, RecentIds(id_window)), 0, set())
        )
        self.state, self.upkeep = state, Upkeep(self.database, position, records, checkpoint_bytes)
        # The log is replayed under the settings that it was written with.
        for number in range(position + 1, self.upkeep.position + 1):
            state.now, entries = msgpack.decode(self.database.read("log", number))
            for entry in entries:
                _replay(parse, entry, state)
        state.now = None
        if root and (state.fleet.settings, state.ids.window) == (settings, id_window):
            return
        if root:
            try:
                state.fleet.reconfigure(**settings.model_dump())
            except ValueError as error:
                raise StateError(
                    f"{self.database.path} does not fit these settings: {error}. "
                    "Put the setting back, or use another state folder."
                ) from None
            state.ids.window, state.saved = id_window, {}
        self.upkeep.checkpoint_now(state)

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
            while self._queue or not self._stopping:
                logged = await self._commit() if self._queue else 0
                if step := self.upkeep.next_step(self.state, logged):
                    self.upkeep.finish_step(await self._write(step))
                elif not self._queue and not self._stopping:
                    self._wake.clear()
                    await self._wake.wait()
            if self.upkeep.log_bytes:
                try:
                    self.upkeep.checkpoint_now(self.state)
                except sqlite3.Error as error:
                    log.warning("No last checkpoint (%s); the next start replays the log.", error)
        finally:
            self._thread.shutdown()
            self.database.close()

    async def _commit(self) -> int:
        size = count = 0
        while count < len(self._queue) and size < GROUP_BYTES:
            size += len(self._queue[count][0][2])
            count += 1
        group, self._queue = self._queue[:count], self._queue[count:]
        now = time.time()
        data = msgpack.encode((now, [entry for entry, _, _ in group]))
        fault = await self._write(lambda: self.database.append(self.upkeep.position + 1, data))
        if fault and not self.fault:
            log.error("Events are refused until %s can be written: %s", self.database.path, fault)
        self.fault = fault
        if fault:
            for _, _, future in group:
                if not future.done():
                    future.set_exception(
                        WriteError(f"nothing was applied: the state cannot be saved ({fault})")
                    )
            return 0
        self.commits += 1
        started, self.state.now = time.thread_time(), now
        for _, command, future in group:
            try:
                result = command(self.state)
            except Exception as error:
                if isinstance(error, MemoryError):  # a replay would not stop at the same place
                    self.upkeep.hurry()
                if not future.done():
                    future.set_exception(error)
            else:
                if not future.done():
                    future.set_result(result)
        self.state.now = None
        self.upkeep.note_entry(len(data), time.thread_time() - started)
        return len(data)

    async def _write(self, job: Callable[[], None]) -> str | None:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, job)
        except sqlite3.Error as error:
            return str(error)
        return None
