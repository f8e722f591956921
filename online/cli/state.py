"""The file behind --state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from online.state.files import locked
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
    with locked(state.with_name(f".{state.name}-lock"), f"Another run is using the state {state}."):
        yield kind.load(state, **settings) if state.exists() else kind(**settings)
