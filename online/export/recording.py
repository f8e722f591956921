"""A `Fleet` that keeps the history from which its charts are drawn."""

from typing import Any

from online.export.history import LIVE, History, Limits
from online.tracking.fleet.fleet import Fleet


class RecordingFleet(Fleet):
    """Its results are those of a plain `Fleet`. Its history is saved and loaded with its state."""

    def __init__(self, *, history: Limits = LIVE, **options: Any) -> None:
        super().__init__(**options)
        self.recorder = self.history = History(history)

    def look_at(self, key: str) -> None:
        """From now on the stream has a history, and a detailed one."""
        with self.lock:
            self.history.focus(key, self.tracker(key))
