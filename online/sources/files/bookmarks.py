"""How far each file has been read. A file is known by its contents, so it may be renamed or compressed."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from online.sources.base import SourceError
from online.sources.files.feed import Feed

MAX_BOOKMARKS = 1000
HEAD_BYTES = 256  # of rows, after the header


@dataclass(frozen=True)
class Bookmark:
    """Lengths and checksums are those of the text that a `Feed` gives. For Parquet, lengths are in rows."""

    path: str
    layout: dict[str, Any]
    length: int = 0
    lines: int = 0
    checksum: int = 0
    head_limit: int = 0  # the head is the header and the first rows; it tells an edited file from another
    head_checksum: int = 0
    unfinished: str = ""  # a last line without a line end, which the saved state has not learnt

    def after(self, data: bytes, lines: int) -> "Bookmark":
        return replace(
            self,
            length=self.length + len(data),
            lines=self.lines + lines,
            checksum=zlib.crc32(data, self.checksum),
            head_checksum=zlib.crc32(data[: max(self.head_limit - self.length, 0)], self.head_checksum),
            unfinished="",
        )

    def begins(self, start: bytes) -> bool:
        head = start[: min(self.length, self.head_limit)]
        return self.layout["format"] != "parquet" and zlib.crc32(head) == self.head_checksum

    def skip_in(self, feed: Feed) -> bytes | None:
        """Read up to here. Returns what was read beyond, or None if the text before has changed."""
        remaining, checksum, beyond = self.length, 0, b""
        while remaining > 0 and (data := feed.read()):
            checksum = zlib.crc32(data[:remaining], checksum)
            remaining, beyond = max(remaining - len(data), 0), data[remaining:]
        if remaining == 1:  # the line end that a last line was given
            remaining, checksum = 0, zlib.crc32(b"\n", checksum)
        return beyond if remaining == 0 and checksum == self.checksum else None


class Bookmarks:
    """The bookmarks of the latest files, newest first."""

    def __init__(self, saved: Sequence[dict[str, Any]] = ()) -> None:
        self._marks = [Bookmark(**mark) for mark in saved]

    def __iter__(self) -> Iterator[Bookmark]:
        return iter(self._marks)

    def saved(self) -> list[dict[str, Any]]:
        return [vars(mark) for mark in self._marks]

    def latest(self) -> Bookmark | None:
        return next(iter(self), None)

    def at(self, path: str) -> Bookmark | None:
        return next((mark for mark in self if mark.path == path), None)

    def move(self, old: Bookmark | None, new: Bookmark) -> None:
        others = [
            replace(mark, path="") if mark.path == new.path else mark for mark in self if mark is not old
        ]
        self._marks = [new, *others[: MAX_BOOKMARKS - 1]]


def rewritten(path: Path, bookmark: Bookmark) -> SourceError:
    return SourceError(
        f"{path} is not the file that the saved state has read, with rows added: it was rewritten or is an "
        f"edited copy{f' of {bookmark.path}' if bookmark.path not in ('', str(path.resolve())) else ''}. "
        "If all its rows are new, pass --all-new. To learn it afresh, use a new --state."
    )


def rotated_copies(path: Path) -> Iterator[Path]:
    """Files such as events.csv.1, events.csv-20240131.gz and events.2.csv, oldest first.

    The folder is listed anew for each, since rotation may go on while one is read.
    """
    number = r"[-._]\d[-_.T\d]*"
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    pattern = re.compile(rf"({name}{number}|{stem}{number}{suffix})(\.gz)?")
    reached = (-1, 0)
    while True:
        copies = (
            other for other in path.parent.iterdir() if pattern.fullmatch(other.name) and other.is_file()
        )
        ages = {((status := copy.stat()).st_mtime_ns, status.st_ino): copy for copy in copies}
        if not (later := [age for age in ages if age > reached]):
            return
        reached = min(later)
        yield ages[reached]
