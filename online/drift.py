"""The alerts' change detector, for use wherever river takes a `DriftDetector`."""

from collections import deque
from math import isfinite
from statistics import fmean

from river import base

from online.features.schema import as_number
from online.tracking.alerts.model import Alert
from online.tracking.monitor import Monitor

RECENT = 16


class LossDriftDetector(base.DriftDetector):
    """Detects a rise in a stream of losses, in any units, with a budget of false detections.

    It needs 200 losses to learn what is usual, and starts afresh after each detection. A fall in loss is no
    drift, but later rises are measured from it. A lone extreme loss is no drift either.

    Parameters
    ----------
    false_alert_every
        At most one false detection in this many updates.
    min_share
        A shift in the mean loss counts if it explains this share of the losses' variance.

    >>> detector = LossDriftDetector()
    >>> for step in range(600):
    ...     detector.update(step % 3 + (5 if step >= 500 else 0))
    ...     if detector.drift_detected:
    ...         print(500 < step < 530)
    True
    """

    def __init__(self, false_alert_every: float = 100_000, min_share: float = 0.05) -> None:
        super().__init__()
        self.false_alert_every, self.min_share = false_alert_every, min_share
        self._reset()

    def _reset(self) -> None:
        super()._reset()
        self._recent: deque[float] = deque(maxlen=RECENT)
        self._changes: list[Alert] = []
        self._monitor = Monitor(
            "mean",
            on_alert=self._note,
            false_alert_every=self.false_alert_every,
            min_share=self.min_share,
        )

    def _note(self, alert: Alert) -> None:
        """Not the list's own `append`: a deep copy of that would still fill the original's list."""
        self._changes.append(alert)

    def update(self, x: float) -> None:
        if self._drift_detected:
            self._reset()
        usual = self._monitor.observe(None, x)
        if isfinite(loss := as_number("x", x)):
            self._recent.append(loss)
        if self._changes:
            self._react(usual)

    def _react(self, usual: float) -> None:
        for alert in self._changes:
            if alert.kind == "excess_loss" and alert.direction == "down":
                self._reset()
                return
            # Losses that are mostly small show a rise first in their spread.
            if alert.kind != "spike" and alert.end is None and fmean(self._recent) > usual:
                self._drift_detected = True
        self._changes.clear()
