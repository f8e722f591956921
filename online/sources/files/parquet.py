"""Parquet files, a few rows at a time."""

import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from online.sources.base import SourceError, naming_file
from online.sources.files.bookmarks import Bookmark
from online.sources.files.feed import Feed
from online.sources.files.options import LINE

_BATCH_CELLS = 500_000
_HEAD_ROWS, _TAIL_ROWS = 20, 200  # Parquet is rewritten whenever it grows, so it is known by these rows


class Parquet:
    def __init__(self, path: Path) -> None:
        self._rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        self.length: int = self._rows.select(pl.len()).collect().item()

    def begins_like(self, bookmark: Bookmark) -> bool:
        is_parquet = bookmark.layout["format"] == "parquet"
        return is_parquet and self._checksum(0, bookmark.head_limit) == bookmark.head_checksum

    def continues(self, bookmark: Bookmark) -> bool:
        return self._checksum(bookmark.length - bookmark.lines, bookmark.lines) == bookmark.checksum

    def start(self, path: str) -> Bookmark:
        rows = min(self.length, _HEAD_ROWS)
        return Bookmark(path, {"format": "parquet"}, head_limit=rows, head_checksum=self._checksum(0, rows))

    def frames(self, bookmark: Bookmark) -> Iterator[tuple[pl.DataFrame, Bookmark]]:
        size = max(_BATCH_CELLS // max(len(self._rows.collect_schema()), 1), 100)
        for frame in self._rows.slice(bookmark.length).collect_batches(chunk_size=size):
            start, tail = bookmark.length, frame.tail(_TAIL_ROWS)
            bookmark = replace(bookmark, length=start + len(frame), lines=len(tail), checksum=_checksum(tail))
            yield frame.with_columns(pl.int_range(start + 1, bookmark.length + 1).alias(LINE)), bookmark

    def _checksum(self, start: int, rows: int) -> int:
        return _checksum(self._rows.slice(start, rows).collect())


def _checksum(frame: pl.DataFrame) -> int:
    flat = [column for column in frame if not column.dtype.is_nested() and column.dtype != pl.Binary]
    return zlib.crc32(pl.DataFrame(flat).write_ndjson().encode())


@contextmanager
def open_parquet(feed: Feed) -> Iterator[Parquet]:
    try:
        with TemporaryDirectory() as folder:
            path = feed.path
            if not feed.is_seekable:  # Parquet is read from its end
                path = Path(folder, "input.parquet")
                with naming_file(path), path.open("wb") as copy:
                    shutil.copyfileobj(feed.stream, copy)
            yield Parquet(path)
    except (pl.exceptions.PolarsError, EOFError) as error:
        raise SourceError(f"{feed.name} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
