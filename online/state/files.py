"""Locking a state, and replacing a file in one step."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from online.state.archive import StateError


@contextmanager
def locked(lock: Path, refusal: str) -> Iterator[None]:
    """Hold this lock file, or raise `StateError(refusal)` at once. A process that dies lets go of it."""
    from filelock import FileLock, Timeout  # slow to import, and most runs save nothing

    try:
        held = FileLock(lock, thread_local=False).acquire(timeout=0)
    except Timeout:
        raise StateError(refusal) from None
    with held:
        yield


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty, private file that then takes the place of `path`. A crash leaves the old bytes or the new.

    Its name is always the same, so the next save clears what a killed one left.
    """
    from filelock import FileLock

    target = Path(path).resolve()
    temporary, lock = (target.with_name(f".{target.name}.{end}") for end in ("saving", "saving-lock"))
    target.parent.stat()  # the lock would create a missing folder
    with FileLock(lock):
        try:
            temporary.unlink(missing_ok=True)
            temporary.touch(0o600, exist_ok=False)
            yield temporary
            _flush(temporary, os.O_RDWR)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
            with suppress(PermissionError):  # on Windows, releasing the lock removes it
                lock.unlink()
    if os.name == "posix":
        _flush(target.parent, os.O_RDONLY)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: str | os.PathLike[str], fill: Callable[[IO[bytes]], None]) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        fill(file)
