"""What every source offers: batches of events, and a position to resume from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from online.features.times import Times, times_of

_PER_EVENT = (
    "target",
    "features",
    "keys",
    "prediction",
    "shadows",
    "time",
    "offsets",
    "model_version",
    "lines",
)


class SourceError(ValueError):
    """Input that cannot be read. The message is one line that names the cause and, if there is one, the fix."""


@dataclass(frozen=True)
class Batch:
    """Events in the order of their arrival. A batch without events only moves the position."""

    target: np.ndarray  # float64; NaN where missing
    features: pl.DataFrame | None = None  # numeric, boolean or text columns, with nulls
    keys: pl.Series | None = None  # text, without nulls; given if and only if the source is keyed
    prediction: np.ndarray | None = None  # float64
    time: np.ndarray | None = None  # datetime64[us]; NaT where missing; UTC if written with an offset
    model_version: pl.Series | None = None  # text
    labels: Mapping[str, Mapping[str, str]] | None = None  # by key
    lines: np.ndarray | None = None  # where a user would look for each event
    history: bool = False  # the past: learn from it, but page nobody
    position: Any = None  # JSON-able, and never changed afterwards: where to resume after this batch
    provisional: bool = False  # the last batch, and it may yet change: score it, but save the state before it
    progress: float | None = None  # the share of a finite source that has been read
    offsets: np.ndarray | None = None  # of each time from UTC, in seconds; NaN where it had none
    shadows: pl.DataFrame | None = None  # other models' predictions, a column for each

    def __len__(self) -> int:
        return len(self.target)

    @property
    def times(self) -> Times | None:
        """The times with their offsets, as a fleet takes them."""
        if self.time is None:
            return None
        times = times_of(self.time, len(self))
        return times if self.offsets is None else replace(times, offsets=self.offsets)

    def rows(self, rows: np.ndarray) -> "Batch":
        """These of its events, in this order."""
        columns = {name: column for name in _PER_EVENT if (column := getattr(self, name)) is not None}
        return replace(self, **{name: column[rows] for name, column in columns.items()})

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        """One batch, with the position of the last. A feature that came late is missing before that."""
        filled, columns = [batch for batch in batches if len(batch)], dict[str, Any]()
        for name in _PER_EVENT:
            parts = [getattr(batch, name) for batch in filled]
            if (some := next((part for part in parts if part is not None), None)) is None:
                continue
            is_array = isinstance(some, np.ndarray)
            blank = partial(np.full, fill_value=None, dtype=some.dtype) if is_array else some.clear
            parts = [
                blank(len(batch)) if part is None else part for batch, part in zip(filled, parts, strict=True)
            ]
            how: Any = "diagonal_relaxed" if isinstance(some, pl.DataFrame) else "vertical"
            columns[name] = np.concatenate(parts) if is_array else pl.concat(parts, how=how)
        return replace(batches[-1], **columns)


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
        """JSON-able facts about what was read. The user sees a "title" and a list of "notes".

        A "blind_spot" is a sentence on what could not be used. With one, no verdict says that all is well.
        """
        return {}


@contextmanager
def naming_file(path: object) -> Iterator[None]:
    """A failed write, as on a full disk, does not say which file it was. Make it say so."""
    try:
        yield
    except OSError as error:
        error.filename, error.strerror = str(path), error.strerror or str(error)
        raise
