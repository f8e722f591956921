"""The service's folder as a whole: its lock, a backup of it, and the way on after damage."""

import shutil
import tempfile
import time
from contextlib import AbstractContextManager, closing
from pathlib import Path

from online.state.archive import StateError
from online.state.files import locked, replacing
from online.storage import checkpoint, database, mark
from online.storage.database import Database
from online.storage.ids import RecentIds
from online.storage.journal import Parse
from online.storage.losses import Losses
from online.storage.replay import recover
from online.storage.state import State
from online.storage.upkeep import Upkeep
from online.tracking.fleet.fleet import Fleet

# In the order in which to delete them: while the mark is there, a half-changed folder is refused.
FILES = (f"{database.FILE_NAME}-shm", f"{database.FILE_NAME}-wal", database.FILE_NAME, mark.FILE_NAME)


def lock(folder: Path) -> AbstractContextManager[None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return locked(folder / "state.lock", f"{folder} is in use by another server")


def is_unused(folder: Path) -> bool:
    return not any((folder / name).exists() for name in FILES)


def back_up(folder: Path, target: Path) -> None:
    """One file with all that was acknowledged before the call. The service may be running."""
    _require_state(folder)
    if target.resolve().parent == folder.resolve():
        raise ValueError(f"a backup must go outside {folder}")
    answered = mark.read_mark(folder)
    with replacing(target) as copy:
        with closing(Database(folder / database.FILE_NAME)) as source, source.explaining():
            source.copy_to(copy)
        _verify(copy, answered, folder)


def _verify(path: Path, answered: mark.Mark, name: Path) -> None:
    """Without loading the streams, for which there may be no memory beside the service."""
    try:
        with closing(Database(path)) as copy, copy.explaining():
            position = checkpoint.verify(copy)
            last = max(position, copy.last_logged())
            for number in range(position + 1, last + 1):
                copy.read("log", number)
    except StateError as error:
        raise StateError(str(error).replace(str(path), str(name))) from error
    if last < answered.position:
        raise StateError(f"{name} is damaged: it lacks {answered.position - last:,} acknowledged writes")


def restore(folder: Path, backup: Path) -> Path | None:
    """Put a backup in the state's place. Returns where the files that were there are kept."""
    with lock(folder):
        with replacing(new := folder / "restored.db") as copy:
            shutil.copyfile(backup, copy)
            _verify(copy, mark.Mark(), backup)
        return _swap(folder, new)


def salvage(folder: Path, parse: Parse, kind: type[Fleet]) -> tuple[list[str], int, Path | None]:
    """Make a sound state of what can be read. Returns what is lost, the streams left, and where the old files are."""
    _require_state(folder)
    losses, state = Losses(accepted=True), State(kind(), RecentIds(1))
    with lock(folder):
        with losses.allowing("the whole database"), closing(Database(folder / database.FILE_NAME)) as damaged:
            state = recover(damaged, mark.read_mark(folder), parse, state, losses).state
        if not losses.found:
            return [], len(state.fleet), None
        database.create(new := folder / "restored.db")
        with closing(Database(new)) as sound, sound.explaining():
            sound.begin_writing(fsync=True)
            state.saved, state.bases = {}, {}
            Upkeep(sound, 0, set(), 0).checkpoint_now(state)
        return losses.found, len(state.fleet), _swap(folder, new)


def _swap(folder: Path, new: Path) -> Path | None:
    present, kept = [folder / name for name in FILES if (folder / name).exists()], None
    if present:
        kept = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-%H%M%S-"), dir=folder))
        for path in present:
            shutil.copy2(path, kept)
    for name in FILES[:2]:
        (folder / name).unlink(missing_ok=True)
    new.replace(folder / database.FILE_NAME)
    (folder / mark.FILE_NAME).unlink(missing_ok=True)
    return kept


def _require_state(folder: Path) -> None:
    if is_unused(folder):
        raise StateError(f"{folder} holds no state of the service")
