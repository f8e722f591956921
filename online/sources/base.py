"""What every source offers: batches of events, and a position to resume from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np
import polars as pl


class SourceError(ValueError):
    """Input that cannot be read. The message is one line that names the cause and, if there is one, the fix."""


@dataclass(frozen=True)
class Batch:
    """Events in the order of their arrival. A batch without events only moves the position."""

    target: np.ndarray  # float64; NaN where missing
    features: pl.DataFrame | None = None  # numeric, boolean or text columns, with nulls
    keys: pl.Series | None = None  # text, without nulls; given if and only if the source is keyed
    prediction: np.ndarray | None = None  # float64
    time: np.ndarray | None = None  # datetime64[us]; NaT where missing
    model_version: pl.Series | None = None  # text
    labels: Mapping[str, Mapping[str, str]] | None = None  # by key
    lines: np.ndarray | None = None  # where a user would look for each event
    history: bool = False  # the past: learn from it, but page nobody
    position: Any = None  # JSON-able, and never changed afterwards: where to resume after this batch
    provisional: bool = False  # the last batch, and it may yet change: score it, but save the state before it
    progress: float | None = None  # the share of a finite source that has been read

    def __len__(self) -> int:
        return len(self.target)


class Source(ABC):
    name: str  # of the one stream of a source without keys
    keyed: bool = False
    live: bool = False  # events come as they happen, so results should not wait for the end

    @abstractmethod
    def batches(self, position: Any, stop: Event) -> Iterator[Batch]:
        """Yield what comes after `position`, which is None or that of an earlier batch.

        This runs in a thread of its own, a batch or two ahead of learning. It waits with `stop.wait`,
        and returns soon after `stop` is set.
        """

    def saved(self, position: Any) -> None:  # noqa: B027
        """Hear, in the learning thread, that the state is on disk up to `position`."""

    def describe(self) -> dict[str, Any]:
        """JSON-able facts about what was read. The user sees a "title" and a list of "notes"."""
        return {}


class Tally:
    """Counts what was wrong with the input, by kind, and keeps the first example of each."""

    def __init__(self) -> None:
        self.dropped_rows = 0
        self._kinds: dict[str, tuple[int, str]] = {}

    def say(self, sentence: str) -> None:
        self._kinds[sentence] = (0, "")

    def count(self, kind: str, line: int, example: object = None, times: int = 1) -> None:
        where = f"line {line:,}" + ("" if example is None else f", {str(example)[:60]!r}")
        before, first = self._kinds.get(kind, (0, where))
        self._kinds[kind] = (before + times, first)

    def drop(self, reason: str, line: int, example: object = None, times: int = 1) -> None:
        self.dropped_rows += times
        self.count(f"Rows left out because {reason}", line, example, times)

    def notes(self) -> list[str]:
        """One sentence for each kind, in the order of their first appearance."""
        return [
            f"{kind}: {count:,} ({'first at ' if count > 1 else ''}{first})." if count else kind
            for kind, (count, first) in self._kinds.copy().items()
        ]
