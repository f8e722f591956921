"""What a run says while it goes, on standard error."""

import logging
import sys
from collections.abc import Sequence
from typing import Any

from online.cli.episodes import Episodes, place
from online.cli.loop import Notice, Sink
from online.cli.summary import input_lines
from online.cli.wording import printable
from online.sources.base import Batch, Source
from online.sources.live import LiveSource
from online.tracking.tracker import Scores


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class Console(Sink):
    """Shows the log and, on a terminal, progress. For a live source, also columns, notes and alerts as they come."""

    def __init__(self, source: Source, episodes: Episodes) -> None:
        self._source, self._episodes, self._handler = source, episodes, _Saying()
        self._progress: Any = None
        self._rows = self._notes = 0
        self._told: set[str] = set()
        self._held: dict[tuple[str, str], Notice] = {}  # alerts from history that fire, by key and kind

    def start(self, saved: Any) -> None:
        logging.getLogger("online").addHandler(self._handler)
        logging.getLogger("online").setLevel(logging.INFO)
        if sys.stderr.isatty():
            from rich import console, progress

            self._progress = progress.Progress(
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TextColumn("{task.description}"),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=5,
            )
            self._task = self._progress.add_task("waiting for rows", total=None)
            self._progress.start()

    def take(self, batch: Batch, scores: Scores, notices: Sequence[Notice]) -> None:
        self._rows += len(batch)
        if self._progress:
            self._progress.update(
                self._task,
                description=f"{self._rows:,} rows, {self._episodes.counts.total():,} alerts",
                total=None if batch.progress is None else 1,
                completed=batch.progress,
            )
        if not self._source.live:
            return
        if not isinstance(self._source, LiveSource):  # which logs its own faults
            self._tell_of_input()
        for notice in self._news(batch, notices):
            alert = notice.alert
            if alert.end is None:  # it may have fired earlier, and only now page or have another cause
                line = self._episodes.latest.get((notice.key, alert.kind, alert.start), notice).line
                verb, where = (
                    "FIRING",
                    f"{place(alert, line)}, and {'pages' if alert.pages else 'does not page'}",
                )
            else:
                verb, where = "ENDED", place(alert, notice.line, of_end=True)
            say(f"{verb} {alert.kind} in {notice.key} at {where}. {alert.message}")

    def _news(self, batch: Batch, notices: Sequence[Notice]) -> list[Notice]:
        """An alert from history is news only if it outlasts its stream's first live event."""
        news = []
        for notice in notices:
            name = notice.key, notice.alert.kind
            held, firing = self._held.pop(name, None), notice.alert.end is None
            if notice.history and firing:
                self._held[name] = notice
            elif not notice.history and (firing or not held):
                news.append(notice)
        if batch.history or not self._held:
            return news
        present = {self._source.name} if batch.keys is None else set(batch.keys.unique())
        return [self._held.pop(name) for name in list(self._held) if name[0] in present] + news

    def _tell_of_input(self) -> None:
        facts = self._source.describe()
        notes = facts.pop("notes", [])
        # A note's count changes, so it is known by its place.
        for line in input_lines(facts | {"notes": notes[self._notes :]}):
            if line not in self._told:
                self._told.add(line)
                say(line)
        self._notes = len(notes)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
        logging.getLogger("online").removeHandler(self._handler)
