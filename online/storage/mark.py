"""A small file that says how far the log was answered.

SQLite drops a damaged write-ahead log from the damage on, and says nothing. Only a note outside it can tell.
It also holds the latest receipts, until an entry takes them into the log. It is never
flushed, so after a power loss it may be behind; if the log is flushed, it is never ahead.
"""

import logging
import struct
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from msgspec import msgpack

from online.storage.journal import Receipts, Settled

FILE_NAME = "state.answered"
_HEAD = struct.Struct("<QdQI")  # then a checksum of these, then the receipts

log = logging.getLogger("online")


class Mark(NamedTuple):
    position: int = 0
    time: float = 0.0
    settled: Settled | None = None


def read_mark(folder: Path) -> Mark:
    path = folder / FILE_NAME
    data = path.read_bytes() if path.exists() else b""
    head, checksum, rest = data[: _HEAD.size], data[_HEAD.size : _HEAD.size + 4], data[_HEAD.size + 4 :]
    if len(head) < _HEAD.size or crc32(head).to_bytes(4) != checksum:
        if data:
            log.warning("%s is damaged, so it cannot show whether the log is whole.", path)
        return Mark()
    position, time, size, checksum = _HEAD.unpack(head)
    if crc32(rest[:size]) != checksum:
        return Mark(position, time)
    return Mark(
        position,
        time,
        Settled(position, msgpack.decode(rest[:size], type=dict[int, Receipts]) if size else {}),
    )


class Marker:
    def __init__(self, folder: Path) -> None:
        (folder / FILE_NAME).touch(0o600)
        self._file = (folder / FILE_NAME).open("r+b", buffering=0)

    def write(self, settled: Settled, time: float) -> None:
        """The head goes last, so a crash leaves it telling of the entry before."""
        receipts = msgpack.encode(settled.receipts) if settled.receipts else b""
        head = _HEAD.pack(settled.position, time, len(receipts), crc32(receipts))
        try:
            if receipts:
                self._file.seek(_HEAD.size + 4)
                self._file.write(receipts)
            self._file.seek(0)
            self._file.write(head + crc32(head).to_bytes(4))
        except OSError as error:  # the entry is in the log and was applied, so it must still be answered
            log.warning("%s cannot be written: %s", self._file.name, error)

    def close(self) -> None:
        self._file.close()
