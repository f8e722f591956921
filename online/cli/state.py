"""The file behind --state."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from online.tracking.fleet.fleet import Fleet


@contextmanager
def open_fleet(state: Path | None, settings: dict[str, Any], kind: type[Fleet] = Fleet) -> Iterator[Fleet]:
    """The saved fleet, or a new one. No other run can use the same state meanwhile."""
    if state is None:
        yield kind(**settings)
        return
    if state.is_dir():
        raise ValueError(f"--state takes a file, and {state} is a folder.")
    state = state.resolve()
    state.parent.mkdir(parents=True, exist_ok=True)
    # The state itself is replaced at each save, so it cannot carry the lock.
    with state.with_name(f".{state.name}-lock").open("a") as lock:
        if os.name == "posix":
            import fcntl

            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(f"Another run is using the state {state}.") from None
        yield kind.load(state, **settings) if state.exists() else kind(**settings)
