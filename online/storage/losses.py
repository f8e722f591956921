"""Whether damage stops a recovery, and what a recovery that goes on has lost."""

from collections.abc import Iterator
from contextlib import contextmanager

from online.state.archive import DamageError


class Losses:
    def __init__(self, accepted: bool = False) -> None:
        self.accepted = accepted
        self.found: list[str] = []

    @contextmanager
    def allowing(self, what: str) -> Iterator[None]:
        """If losses are accepted, damage ends the block, and `what` is noted as lost."""
        try:
            yield
        except DamageError:
            if not self.accepted:
                raise
            self.found.append(what)
