"""The SQLite file: a numbered log, numbered records, and the number of the record that roots the checkpoint."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal
from zlib import crc32

from online.state.archive import StateError

FORMAT_VERSION = 1
FILE_NAME = "state.db"
_APPLICATION_ID = int.from_bytes(b"onln")
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE log (number INTEGER PRIMARY KEY, crc INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE TABLE records (number INTEGER PRIMARY KEY, crc INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE TABLE checkpoint (root INTEGER);
    INSERT INTO checkpoint VALUES (NULL);
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""

TableName = Literal["log", "records"]
Row = tuple[int, bytes]


class Database:
    """For one thread at a time. While it is open, no other process can open the file."""

    def __init__(self, folder: Path, fsync: bool = True) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = folder / FILE_NAME
        with self.explaining():
            self._sql = sqlite3.connect(self.path, timeout=0.5, isolation_level=None, check_same_thread=False)
            try:
                self._open(fsync)
            except BaseException:
                self._sql.close()
                raise

    def _open(self, fsync: bool) -> None:
        self._sql.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = 8192")
        is_new = not self._value("SELECT count(*) FROM sqlite_master")
        if not is_new and self._value("PRAGMA application_id") != _APPLICATION_ID:
            raise StateError(f"{self.path} is another program's database")
        if (version := self._value("PRAGMA user_version")) > FORMAT_VERSION:
            raise StateError(
                f"{self.path} has database format {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade online"
            )
        self._sql.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"FULL" if fsync else "NORMAL"};
            PRAGMA fullfsync = {int(fsync)};
            PRAGMA secure_delete = FAST;
            PRAGMA journal_size_limit = {32 << 20};
            BEGIN EXCLUSIVE; COMMIT;
        """)
        if is_new:
            self._sql.executescript(_SCHEMA)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise StateError(f"{self.path} is in use by another server") from error
            raise StateError(f"{self.path} cannot be used: {error}") from error

    def close(self) -> None:
        self._sql.close()

    def root(self) -> int | None:
        return self._value("SELECT root FROM checkpoint")

    def sizes(self, table: TableName) -> dict[int, int]:
        """Bytes by number, in order."""
        return dict(self._sql.execute(f"SELECT number, length(data) FROM {table} ORDER BY number"))

    def read(self, table: TableName, number: int) -> bytes:
        row = self._sql.execute(f"SELECT crc, data FROM {table} WHERE number = ?", (number,)).fetchone()
        if row is None or crc32(row[1]) != row[0]:
            raise StateError(f"{self.path} is damaged: row {number} of {table} is missing or changed")
        return row[1]

    def append(self, number: int, data: bytes) -> None:
        """Add to the log and commit. It replaces an entry whose commit was reported as failed."""
        self._sql.execute("INSERT OR REPLACE INTO log VALUES (?, ?, ?)", (number, crc32(data), data))

    def write(self, rows: Iterable[Row], root: int | None = None) -> None:
        with self._sql:
            self._sql.execute("BEGIN")
            self._sql.executemany(
                "INSERT INTO records VALUES (?, ?, ?)", ((number, crc32(data), data) for number, data in rows)
            )
            if root is not None:
                self._sql.execute("UPDATE checkpoint SET root = ?", (root,))

    def delete(self, table: TableName, numbers: list[int]) -> None:
        self._sql.execute(f"DELETE FROM {table} WHERE number IN ({','.join(map(str, numbers))})")

    def _value(self, query: str) -> int:
        return self._sql.execute(query).fetchone()[0]
