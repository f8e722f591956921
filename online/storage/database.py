"""The SQLite file: a numbered log, numbered records, and the number of the record that roots the checkpoint."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal
from zlib import crc32

from online.state.archive import DamageError, StateError
from online.state.files import replacing

FORMAT_VERSION = 2
FILE_NAME = "state.db"
_APPLICATION_ID = int.from_bytes(b"onln")
_SCHEMA = f"""
    PRAGMA page_size = 8192;
    PRAGMA journal_mode = OFF;
    CREATE TABLE log (number INTEGER PRIMARY KEY, crc INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE TABLE records (number INTEGER PRIMARY KEY, crc INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE TABLE checkpoint (root INTEGER);
    INSERT INTO checkpoint VALUES (NULL);
    PRAGMA application_id = {_APPLICATION_ID};
"""
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR

TableName = Literal["log", "records"]
Row = tuple[int, bytes]


def create(path: Path) -> None:
    """In one step, so that a file without tables always means damage."""
    with replacing(path) as temporary, closing(sqlite3.connect(temporary, isolation_level=None)) as sql:
        sql.executescript(_SCHEMA)


class Database:
    """For one thread at a time. It changes no byte of the files until `begin_writing`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists() or not path.stat().st_size:  # SQLite would delete the write-ahead log
            raise DamageError(f"{path} is {'empty' if path.exists() else 'missing'}")
        with self.explaining():
            self._sql = self._connect("ro")
            try:
                self._check()
            except BaseException:
                self._sql.close()
                raise

    def _connect(self, mode: str) -> sqlite3.Connection:
        address = f"{self.path.resolve().as_uri()}?mode={mode}"
        return sqlite3.connect(address, 2.0, isolation_level=None, check_same_thread=False, uri=True)

    def _check(self) -> None:
        if self._value("PRAGMA application_id") != _APPLICATION_ID:
            if not self._value("SELECT count(*) FROM sqlite_master"):
                raise DamageError(f"{self.path} has lost its tables")
            raise StateError(f"{self.path} is another program's database")
        self.version = self._value("PRAGMA user_version")
        if self.version > FORMAT_VERSION:
            raise StateError(
                f"{self.path} has database format {self.version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade online"
            )

    def begin_writing(self, fsync: bool) -> None:
        self._sql.close()
        self._sql = self._connect("rw")
        self._sql.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"FULL" if fsync else "NORMAL"};
            PRAGMA fullfsync = {int(fsync)};
            PRAGMA secure_delete = FAST;
            PRAGMA journal_size_limit = {32 << 20};
        """)
        if self.version != FORMAT_VERSION:
            self._sql.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF  # bad UTF-8 has none
            if code == sqlite3.SQLITE_BUSY:
                raise StateError(f"{self.path} is in use by another server") from error
            raise (DamageError if code in _DAMAGE else StateError)(
                f"{self.path} cannot be used: {error}"
            ) from error

    def close(self) -> None:
        self._sql.close()

    def copy_to(self, path: Path) -> None:
        """All of it as of one commit, whoever is writing meanwhile."""
        self._sql.execute("VACUUM INTO ?", (str(path),))

    def root(self) -> int | None:
        """None only in a new database, since a checkpoint is the first thing to be written."""
        root = self._value("SELECT max(root) FROM checkpoint")
        if not root and (self.last_logged() or self._value("SELECT count(*) FROM records")):
            raise DamageError(f"{self.path} is damaged: it has lost its checkpoint")
        return root

    def last_logged(self) -> int:
        return self._value("SELECT coalesce(max(number), 0) FROM log")

    def sizes(self, table: TableName) -> dict[int, int]:
        """Bytes by number, in order."""
        return dict(self._sql.execute(f"SELECT number, length(data) FROM {table} ORDER BY number"))

    def read(self, table: TableName, number: int) -> bytes:
        with self.explaining():
            row = self._sql.execute(f"SELECT crc, data FROM {table} WHERE number = ?", (number,)).fetchone()
        if row is None or not isinstance(row[1], bytes) or crc32(row[1]) != row[0]:
            raise DamageError(f"{self.path} is damaged: row {number} of {table} is missing or changed")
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
