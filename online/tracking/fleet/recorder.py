"""What a fleet tells whoever keeps its streams' history."""

from typing import Protocol

from online.features.series import Indices
from online.kernels.compiler.records import Matrix
from online.tracking.alerts.model import Alert
from online.tracking.fleet.batch import FleetBatch
from online.tracking.tracker import Tracker


class Recorder(Protocol):
    """Each method is called under the fleet's lock, and changes no stream."""

    def took_event(self, key: str, tracker: Tracker, alerted: bool, now: float) -> None:
        """After an event or a scored label, which is still in the tracker's workspace."""

    def plan(self, batch: FleetBatch, now: float) -> Indices:
        """Before an admitted batch is learnt: the rows after which to call `paused`."""

    def paused(self, key: str, tracker: Tracker) -> None:
        """Called from the batch's threads."""

    def took_batch(
        self, batch: FleetBatch, scores: Matrix, changes: list[tuple[str, Alert]], now: float
    ) -> None:
        """`scores` has all the rows of `Scores`."""

    def forget(self, key: str) -> None:
        """The stream was removed."""

    def dump(self, key: str) -> bytes | None:
        """What to save with the stream."""

    def restore(self, key: str, data: bytes) -> None:
        """What `dump` gave, once the stream is in the fleet."""
