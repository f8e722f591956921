"""The text of a file or a pipe, in pieces. Whatever was saved, it comes as UTF-8 with "\\n" line ends."""

import codecs
import gzip
import io
import os
import stat
import sys
import time
import zlib
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from online.sources.ahead import read_ahead
from online.sources.base import SourceError

BLOCK_BYTES = 4 << 20
MAX_RECORD_BYTES = 16 << 20
STANDARD_INPUT = Path("-")
_GATHER_SECONDS = 0.05


def count_bytes(data: bytes, text: str) -> int:
    """The places at which a short text starts. Several times faster than `bytes.count`."""
    codes, places = np.frombuffer(data, np.uint8), max(len(data) - len(text) + 1, 0)
    matches = (codes[shift : shift + places] == code for shift, code in enumerate(text.encode()))
    return int(np.count_nonzero(reduce(np.logical_and, matches)))


class Feed:
    """An open input. With `growing`, the end of a file is only a pause."""

    def __init__(self, path: Path, encoding: str, growing: bool = False) -> None:
        self.path, self._encoding = path, encoding
        try:
            "".encode(encoding)  # refuses codecs, such as hex, that are not for text
            decoder = codecs.getincrementaldecoder(encoding)()
        except LookupError:
            raise SourceError(f"--encoding {encoding!r} is not an encoding that Python knows.") from None
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        self._file = io.BufferedReader(
            io.FileIO(os.dup(sys.stdin.fileno()) if path == STANDARD_INPUT else path)
        )
        self._status = os.fstat(self._file.fileno())
        self.is_pipe = not stat.S_ISREG(self._status.st_mode)
        self.growing = growing and not self.is_pipe
        self.stream: Any = self._file
        if self._file.peek(2)[:2] == b"\x1f\x8b":
            self.stream, self.growing = gzip.GzipFile(fileobj=self._file), False
        self._pieces: Iterator[bytes | None] | None = None
        self._last_bytes, self._at_start = b"", True
        self.ended = self.overwritten = False

    @property
    def name(self) -> str:
        return "Standard input" if self.path == STANDARD_INPUT else str(self.path)

    @property
    def is_seekable(self) -> bool:
        return self.stream is self._file and not self.is_pipe and self.path != STANDARD_INPUT

    def close(self) -> None:
        if self._pieces is None:  # else a thread may be waiting in a read, and closing would wait with it
            self._file.close()

    def magic(self) -> bytes:
        return self._guarded(self.stream.peek, 4)[:4]

    @property
    def progress(self) -> float | None:
        return None if self.is_pipe or self.growing else self._file.tell() / max(self._status.st_size, 1)

    def read(self) -> bytes:
        """About a block; less, or nothing, if no more has come yet. Sets `ended` at the end."""
        text = self._read_text(BLOCK_BYTES)
        # A writer that keeps its offset when its file is truncated leaves zeros before its next line.
        while self._at_start and text.startswith("\0"):
            text = text.lstrip("\0") or ("" if self.ended else self._read_text(BLOCK_BYTES))
        self._at_start &= not text
        return text.encode()

    def _read_text(self, size: int) -> str:
        if self.is_pipe:
            raw = self._gather(size)
        else:
            # Look before reading: the writer may add its last lines to this file just before it moves on.
            finished = not self.growing or self._replaced()
            raw = self._guarded(self.stream.read, size)
            # But look for this afterwards, or a read could land in the middle of the new contents.
            if self.growing and self._was_overwritten(len(raw)):
                self.ended = self.overwritten = True
                return ""
            self._last_bytes = (self._last_bytes + raw[-256:])[-256:]
            self.ended = finished and len(raw) < size
        try:
            return self._decoder.decode(raw, final=self.ended)
        except UnicodeError as error:
            encoding = self._encoding.removesuffix("-sig")
            raise SourceError(
                f"{self.name} is not {encoding} text ({getattr(error, 'reason', error)}). Name its encoding, "
                "such as --encoding cp1252 or --encoding utf-16."
            ) from None

    def _guarded(self, read: Any, size: int) -> bytes:
        try:
            return read(size)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise SourceError(f"{self.name} is a damaged or unfinished gzip file ({error}).") from None

    def _gather(self, size: int) -> bytes:
        if self._pieces is None:
            pieces = iter(lambda: self._guarded(self.stream.read1, size), b"")
            self._pieces = read_ahead(pieces, depth=64, patience=_GATHER_SECONDS, grace=0)
        gathered, deadline = bytearray(), time.monotonic() + 10 * _GATHER_SECONDS
        for piece in self._pieces:
            gathered += piece or b""
            if piece is None or len(gathered) >= size or time.monotonic() > deadline:
                break
        else:
            self.ended = True
        return bytes(gathered)

    def _was_overwritten(self, fresh: int) -> bool:
        """Whether the bytes before the `fresh` ones are gone, as after logrotate's copytruncate."""
        start = self._file.tell() - fresh - len(self._last_bytes)
        return os.pread(self._file.fileno(), len(self._last_bytes), start) != self._last_bytes

    def _replaced(self) -> bool:
        """Whether the writer has moved on to a new file of the same name."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return False
        return not os.path.samestat(status, self._status) and status.st_size > 0
