"""The run itself: batches from a source, through a fleet, to sinks."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from online.cli.periods import Period, check_clock
from online.sources.ahead import read_ahead
from online.sources.base import Batch, Source, SourceError, naming_file
from online.sources.files.options import match
from online.sources.live import LiveSource
from online.tracking.alerts.model import Alert
from online.tracking.fleet.fleet import Fleet
from online.tracking.tracker import Scores

SAVE_EVERY_SECONDS = 10.0


class Notice(NamedTuple):
    """An alert that fired or changed, and the line at which it did."""

    key: str
    alert: Alert
    line: int | None
    history: bool


class Sink:
    """Sees what a run does. Override what you need."""

    def start(self, saved: Any) -> None:
        """`saved` is what `checkpoint` returned when the state that this run resumes was saved, or None."""

    def take(self, batch: Batch, scores: Scores, notices: Sequence[Notice]) -> None:
        """A batch with at least one event has been learnt."""

    def checkpoint(self) -> Any:
        """The state is about to be saved. Make what you have taken durable, and return any JSON value."""

    def close(self) -> None:
        """The run has ended, perhaps with an error."""


class Run:
    def __init__(self, source: Source, fleet: Fleet, sinks: Sequence[Sink] = (), state: Path | None = None):
        self.source, self.fleet, self.sinks, self._state = source, fleet, sinks, state
        self.stop = threading.Event()
        self.interrupted = False
        self.rows = 0
        self._periods: Sequence[Period] = ()
        note = fleet.note if isinstance(fleet.note, dict) else {}
        self._position, self._saved_sinks = note.get("position"), note.get("sinks", {})
        self.resumed = self._position is not None
        self._unsaved, self._next_save = False, time.monotonic() + SAVE_EVERY_SECONDS
        crossed = [name for names in fleet.settings.interactions for name in names]
        self._names_in_settings = {str(name) for name in (*fleet.settings.categorical, *crossed)}

    def ignore(self, periods: Sequence[Period]) -> None:
        """They are saved even if no new row comes, since they may end an alert."""
        for period in periods:
            self.fleet.ignore(*period)
        self._periods, self._unsaved = periods, bool(periods) and self.resumed

    def to_the_end(self) -> None:
        """Learn until the source ends, `stop` is set, or a signal asks to stop."""
        with ExitStack() as stack:
            stack.enter_context(self._stopping_on_signals())
            for sink in self.sinks:
                sink.start(self._saved_sinks.get(type(sink).__name__))
                stack.callback(sink.close)
            batches = read_ahead(self.source.batches(self._position, self.stop), grace=2)
            stack.enter_context(closing(batches))
            stack.callback(self.stop.set)
            try:
                for batch in batches:
                    if self.stop.is_set():
                        break
                    if batch is not None:
                        self._take(batch)
                    if time.monotonic() >= self._next_save:
                        self._save()
            except SourceError:
                self._save()  # what came before the fault is sound
                raise
            self._save()

    def _take(self, batch: Batch) -> None:
        check_clock(self._periods, batch)
        if isinstance(self.source, LiveSource):
            return self._take_live(self.source, batch)
        if batch.provisional:
            self._save()
        for key, labels in (batch.labels or {}).items():
            self.fleet.set_labels(key, labels)
        if len(batch):
            keys = self.source.name if batch.keys is None else batch.keys
            features = None if batch.features is None else self._spelt_as_in_settings(batch.features)
            shadows = None if batch.shadows is None else batch.shadows.to_dict()
            try:
                scores, changes = self.fleet.score_with_alerts(
                    keys,
                    features,
                    batch.target,
                    batch.prediction,
                    batch.times,
                    batch.model_version,
                    shadows=shadows,
                )
            except (ValueError, TypeError) as error:  # a refused batch changes nothing
                raise SourceError(str(error)) from error
            self.rows += len(batch)
            notices = [
                Notice(key, alert, None if batch.lines is None else int(batch.lines[row]), batch.history)
                for key, alert, row in changes
            ]
            for sink in self.sinks:
                sink.take(batch, scores, notices)
        if not batch.provisional:
            self._position, self._unsaved = batch.position, True

    def _take_live(self, source: LiveSource, batch: Batch) -> None:
        notices: list[Notice] = []
        self.fleet.on_alert = lambda key, alert: notices.append(Notice(key, alert, None, batch.history))
        scores, _, self._position = source.learn(self.fleet, batch)
        self._unsaved = True
        self.rows += len(batch)
        for sink in self.sinks if len(batch) else ():
            sink.take(batch, scores, notices)
        self._position = source.deliver(self._position, self.stop)

    def _spelt_as_in_settings(self, features: pl.DataFrame) -> pl.DataFrame:
        columns = {match(name, features.columns): name for name in self._names_in_settings}
        return features.rename({column: name for column, name in columns.items() if column})

    def _save(self) -> None:
        began = time.monotonic()
        if self._state and self._unsaved:
            sinks = self._saved_sinks | {type(sink).__name__: sink.checkpoint() for sink in self.sinks}
            with naming_file(self._state):
                self.fleet.save(self._state, note={"position": self._position, "sinks": sinks})
            self.source.saved(self._position)
        self._unsaved = False
        # A large fleet is saved less often, so that saving takes at most a tenth of the time.
        self._next_save = time.monotonic() + max(SAVE_EVERY_SECONDS, 9 * (time.monotonic() - began))

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM end the run between batches. A second one acts as it usually does."""

        def restore() -> None:
            for number, handler in usual.items():
                signal.signal(number, handler)

        def interrupt(*_: object) -> None:
            self.interrupted = True
            self.stop.set()
            restore()

        is_main = threading.current_thread() is threading.main_thread()
        usual = {n: signal.signal(n, interrupt) for n in (signal.SIGINT, signal.SIGTERM)} if is_main else {}
        try:
            yield
        finally:
            restore()
