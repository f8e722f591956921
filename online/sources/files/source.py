"""Events from a file or a pipe: CSV, TSV, JSON Lines or Parquet, gzipped or not."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from online.sources.base import Batch, Source, SourceError
from online.sources.files.bookmarks import HEAD_BYTES, Bookmark, Bookmarks, rewritten, rotated_copies
from online.sources.files.delimited import Delimited
from online.sources.files.feed import MAX_RECORD_BYTES, STANDARD_INPUT, Feed, count_bytes
from online.sources.files.layouts import Layout, find_layout, restore_layout, store_layout
from online.sources.files.options import Roles, Spelling
from online.sources.files.order import Order, in_time_order
from online.sources.files.parquet import open_parquet
from online.sources.files.range_answer import is_range_answer, read_range_answer
from online.sources.files.table import TableReader
from online.sources.files.tally import Tally

_POLL_SECONDS = 0.1
_PARQUET = b"PAR1"
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zX": "compressed with xz",
    b"BZh9": "compressed with bzip2",
}


class FileSource(Source):
    """With `follow`, waits for more rows, through rotation.

    With `resumable`, a last line without a line end is provisional, since its writer may not have finished.
    With `all_new`, the file's rows count as new whatever was read before.
    """

    def __init__(
        self,
        path: str | Path,
        roles: Roles,
        spelling: Spelling | None = None,
        *,
        follow: bool = False,
        resumable: bool = False,
        all_new: bool = False,
    ) -> None:
        self._path, self._roles, self._spelling = Path(path), roles, spelling or Spelling()
        self._is_file = self._path != STANDARD_INPUT and self._path.is_file()
        if self._path != STANDARD_INPUT and (self._path.is_dir() or not self._path.exists()):
            raise SourceError(f"There is no file {str(path)!r}.")
        self._follow, self._resumable, self._all_new = follow and self._is_file, resumable, all_new
        self.name, self.keyed, self.live = roles.target, roles.key is not None, follow or not self._is_file
        # Rotated copies are bookmarked under this path too, so that a later run looks for their successors.
        self._place = str(self._path.resolve()) if self._is_file else ""
        self._tally = Tally()
        self._table = TableReader(roles, self._spelling, self._tally)
        self._bookmarks = Bookmarks()
        self._order = Order(self._tally)
        self._series: dict[str, int] = {}  # how far those in answers of Prometheus have been read
        self._stop = Event()

    def describe(self) -> dict[str, Any]:
        blind_spot = self._order.blind_spot() or self._tally.blind_spot(self._table.rows)
        title = {"title": self._path.name} if self._is_file else {}
        return self._table.describe() | title | {"blind_spot": blind_spot}

    def batches(self, position: Any, stop: Event) -> Iterator[Batch]:
        self._stop = stop
        if position is not None:
            if not isinstance(position, dict) or "files" not in position:
                raise SourceError(
                    "The saved state was learnt from another kind of source. Use a new --state."
                )
            self._table = TableReader(self._roles, self._spelling, self._tally, position["table"])
            self._bookmarks, self.name = Bookmarks(position["files"]), position["name"]
            self._order, self._series = (
                Order(self._tally, position.get("latest")),
                dict(position.get("series", {})),
            )
        batches = self._in_file_order(resumed=position is not None)
        for batch in batches if self.live else in_time_order(batches, self._tally):
            self._order.check(batch)
            yield replace(batch, position=batch.position | {"latest": self._order.latest})

    def _in_file_order(self, resumed: bool) -> Iterator[Batch]:
        with closing(Feed(self._path, self._spelling.encoding, self._follow)) as feed:
            magic = feed.magic()
            if magic in _OTHER_FORMATS:
                raise SourceError(f"{feed.name} is {_OTHER_FORMATS[magic]}. Save or unpack it as CSV.")
            if self._follow and (magic == _PARQUET or not feed.growing):
                raise SourceError("--follow needs a plain text file, not Parquet or gzip.")
            if magic == _PARQUET:
                yield from self._read_parquet(feed)
            elif self._all_new or not self._is_file:
                yield from self._read_text(feed)
            else:
                yield from self._read_what_is_new(rotating=False)
        while self._follow and not self._stop.wait(_POLL_SECONDS):
            with suppress(FileNotFoundError):  # rotation is still moving files; look again
                yield from self._read_what_is_new(rotating=True)
        if not (resumed or self._table.rows or self._series or self._stop.is_set()):
            raise SourceError(" ".join([f"{feed.name} has no rows of data.", *self._tally.notes()]))

    def _read_what_is_new(self, rotating: bool) -> Iterator[Batch]:
        """Read on in the file. If it is another one now, first finish what rotation moved away."""
        while self._follow and not (self._path.exists() and self._path.stat().st_size):
            if self._stop.wait(_POLL_SECONDS):
                return
        alike = self._alike(self._path)
        if (yield from self._read_on(self._path, alike)):
            return
        if alike and not rotating:
            raise rewritten(self._path, alike[0])
        if earlier := self._bookmarks.at(self._place):
            found = False
            for copy in rotated_copies(self._path):
                marks = [mark for mark in self._alike(copy) if found or mark is earlier]
                if (yield from self._read_on(copy, marks)):
                    found = True
                elif found:
                    with closing(self._open(copy)) as feed:
                        yield from self._read_text(feed)
            if not found and (alike or not rotating):
                raise rewritten(self._path, earlier)
        with closing(self._open(self._path)) as feed:
            yield from self._read_text(feed)

    def _open(self, path: Path) -> Feed:
        return Feed(path, self._spelling.encoding, growing=self._follow and path == self._path)

    def _alike(self, path: Path) -> list[Bookmark]:
        if not self._bookmarks.latest():
            return []
        with closing(Feed(path, self._spelling.encoding)) as feed:
            start = feed.read() + b"\n"
        return [mark for mark in self._bookmarks if mark.begins(start)]

    def _read_on(self, path: Path, bookmarks: list[Bookmark]) -> Generator[Batch, None, bool]:
        """Read on from the first of the bookmarks that fits the file. Returns whether one did."""
        for bookmark in sorted(bookmarks, key=lambda mark: -mark.length):
            with closing(self._open(path)) as feed:
                if (beyond := bookmark.skip_in(feed)) is not None:
                    yield from self._read_text(feed, bookmark, beyond)
                    return True
        return False

    def _turn_to(self, bookmark: Bookmark | None) -> Iterator[Batch]:
        """Leave the latest file for another. Its last line is then as finished as it will get."""
        latest = self._bookmarks.latest()
        if latest is None or latest is bookmark:
            return
        if latest.unfinished and (layout := restore_layout(latest.layout)):
            yield self._parse(latest.unfinished.encode() + b"\n", layout, latest, latest.path, last=True)[0]
        self._table.forget_spelling()

    def _read_text(self, feed: Feed, bookmark: Bookmark | None = None, text: bytes = b"") -> Iterator[Batch]:
        latest = self._bookmarks.latest()
        yield from self._turn_to(bookmark)
        layout = restore_layout(bookmark.layout) if bookmark else None
        may_change = self._resumable and self._is_file and not self._follow and feed.path == self._path
        while not self._stop.is_set():
            fresh = b"" if feed.ended else feed.read()
            text += fresh
            if feed.overwritten:
                return
            if layout is None and not self._follow and is_range_answer(text):
                self.keyed = True
                yield self._placed(read_range_answer(feed, text, self._series, self._tally))
                return
            is_only_line = layout is None and b"\n" not in text
            if feed.ended and text and not text.endswith(b"\n") and (is_only_line or not may_change):
                text += b"\n"
            if layout is None and (sample := text[: text.rfind(b"\n") + 1]).strip():
                previous = restore_layout(latest.layout) if latest else None
                layout, above = find_layout(sample, self._roles, self._spelling, previous)
                bookmark = Bookmark(self._place, store_layout(layout), head_limit=above + HEAD_BYTES)
                bookmark, text = bookmark.after(text[:above], text.count(b"\n", 0, above)), text[above:]
                if above:  # check the columns now, though no row may have come
                    self._table.read(layout.parse(b"", bookmark.lines + 1, (), self._tally))
            if layout and bookmark:
                while end := layout.whole_records(text):
                    block, text = text[:end], text[end:]
                    batch, bookmark = self._parse(
                        block, layout, bookmark, self._place, feed.ended and not text
                    )
                    yield replace(batch, progress=feed.progress)
                if feed.ended and text:
                    yield from self._read_unfinished(text, layout, bookmark)
            if feed.ended:
                return
            if len(text) > MAX_RECORD_BYTES:
                raise SourceError(
                    f"The record at line {(bookmark.lines if bookmark else 0) + 1:,} is longer than the limit "
                    f"of {MAX_RECORD_BYTES >> 20} MiB. A quote may be open."
                )
            if not fresh and feed.growing:
                self._stop.wait(_POLL_SECONDS)

    def _read_unfinished(self, text: bytes, layout: Layout, bookmark: Bookmark) -> Iterator[Batch]:
        if layout.whole_records(text + b"\n") <= len(text):
            raise SourceError(f"The record at line {bookmark.lines + 1:,} opens a quote and never closes it.")
        unfinished = replace(bookmark, path=self._place, unfinished=text.decode())
        self._bookmarks.move(bookmark, unfinished)
        yield self._placed(Batch(np.empty(0)))
        batch, _ = self._parse(text + b"\n", layout, unfinished, self._place, last=True)
        yield replace(batch, provisional=True)

    def _parse(
        self, block: bytes, layout: Layout, bookmark: Bookmark, path: str, last: bool
    ) -> tuple[Batch, Bookmark]:
        self._table.numbers.separator = getattr(layout, "separator", ",")
        frame = layout.parse(block, bookmark.lines + 1, self._table.plain_numbers, self._tally)
        moved = replace(
            bookmark.after(block, count_bytes(block, "\n")), path=path, layout=store_layout(layout)
        )
        return self._read_frame(frame, bookmark, moved, last and isinstance(layout, Delimited)), moved

    def _read_frame(self, frame: pl.DataFrame, before: Bookmark, after: Bookmark, last: bool) -> Batch:
        batch = self._table.read(frame, last)
        if after.path:  # a pipe has none
            self._bookmarks.move(before, after)
        return self._placed(batch)

    def _placed(self, batch: Batch) -> Batch:
        position = {"name": self.name, "table": self._table.memory(), "files": self._bookmarks.saved()}
        return replace(batch, position=position | ({"series": self._series} if self._series else {}))

    def _read_parquet(self, feed: Feed) -> Iterator[Batch]:
        with open_parquet(feed) as parquet:
            bookmark = None
            if self._is_file and not self._all_new:
                alike = [mark for mark in self._bookmarks if parquet.begins_like(mark)]
                bookmark = next((mark for mark in alike if parquet.continues(mark)), None)
                earlier = alike[0] if alike else self._bookmarks.at(self._place)
                if earlier and not bookmark:
                    raise rewritten(self._path, earlier)
            yield from self._turn_to(bookmark)
            bookmark = bookmark or parquet.start(self._place)
            for frame, moved in parquet.frames(replace(bookmark, path=self._place)):
                batch, bookmark = self._read_frame(frame, bookmark, moved, last=False), moved
                yield replace(batch, progress=moved.length / parquet.length)
