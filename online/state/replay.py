"""An event that was once accepted is accepted again when a log is replayed, whatever the limits are by then."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_replaying = ContextVar("replaying", default=False)


def limits_apply() -> bool:
    """Ask just before refusing something for its size."""
    return not _replaying.get()


@contextmanager
def without_limits() -> Iterator[None]:
    token = _replaying.set(True)
    try:
        yield
    finally:
        _replaying.reset(token)
